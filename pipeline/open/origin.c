#include "pipeline/open/origin.h"

#include "base/json.h"
#include "base/sha.h"
#include "formats/files/format.h"
#include "formats/files/paths.h"
#include "pipeline/open/git_clone.h"

enum { MAX_LINKS = 8 };

static const struct {
    const char *name, *text;
} keepers[] = {[PT_KEEPER_HUB_CACHE] = {"hub-cache", "the Hub cache"},
               [PT_KEEPER_LOCAL_DIR] = {"local-dir", "the --local-dir download"},
               [PT_KEEPER_GIT] = {"git-lfs", "the Git clone"},
               [PT_KEEPER_OLLAMA] = {"ollama", "Ollama"},
               [PT_KEEPER_HUB] = {"hub", "the Hub"}};

const char *pt_keeper_name(enum pt_keeper keeper)
{
    return keepers[keeper].name;
}

const char *pt_keeper_text(enum pt_keeper keeper)
{
    return keepers[keeper].text;
}

bool pt_first_ancestor(struct pt_ancestor *ancestor, const char *where, struct pt_arena *arena)
{
    where += strspn(where, "/");
    const char *whole = pt_arena_format(arena, "%s%s", where, !*where || pt_ends_with(where, "/") ? "" : "/");
    *ancestor = (struct pt_ancestor){"", whole ? whole + strlen(whole) : NULL, whole};
    return whole != NULL;
}

bool pt_next_ancestor(struct pt_ancestor *ancestor, struct pt_arena *arena)
{
    if (ancestor->down == ancestor->whole)
        return false;
    do
        ancestor->down--;
    while (ancestor->down > ancestor->whole && ancestor->down[-1] != '/');
    ancestor->up = pt_arena_format(arena, "%s../", ancestor->up);
    return ancestor->up != NULL;
}

struct lookup {
    const struct pt_folder *folder;
    const struct pt_file *files;
    struct pt_origin_record *records;
    size_t count;
    struct pt_arena *arena;
    struct pt_ancestor ancestor; /* whose records are being read */
};

struct pt_origin_record pt_record_of_etag(const char *etag, enum pt_keeper keeper)
{
    enum pt_record_kind kind = !etag                               ? PT_RECORD_NONE
                               : pt_is_hex(etag, PT_SHA256_DIGITS) ? PT_RECORD_SHA256
                               : pt_is_hex(etag, PT_SHA1_DIGITS)   ? PT_RECORD_BLOB_ID
                                                                   : PT_RECORD_NONE;
    return (struct pt_origin_record){kind, keeper, etag, false};
}

/* A blob is named by its digest. The first such name on the way counts: a Hub blob may itself be a link, into
 * a store whose names look alike but are other hashes. */
static struct pt_origin_record record_of_blob(const struct lookup *lookup, const char *name)
{
    for (int links = 0; name && links < MAX_LINKS; links++) {
        const char *base = pt_last_name(name);
        const char *parent = pt_arena_format(lookup->arena, "%.*s", (int)(base - name), name);
        if (!parent)
            break;
        if (pt_after_prefix(base, "sha256") && (base[6] == '-' || base[6] == ':') &&
            pt_is_hex(base + 7, PT_SHA256_DIGITS))
            return (struct pt_origin_record){PT_RECORD_SHA256, PT_KEEPER_OLLAMA, base + 7, false};
        struct pt_origin_record record = pt_record_of_etag(base, PT_KEEPER_HUB_CACHE);
        if (record.kind &&
            pt_look_in(lookup->folder, parent, "../snapshots", lookup->arena).kind == PT_ENTRY_FOLDER)
            return record;
        const char *target = pt_folder_read_link(lookup->folder, name, lookup->arena);
        name = target && *target != '/' ? pt_arena_format(lookup->arena, "%s%s", parent, target) : target;
    }
    return (struct pt_origin_record){0};
}

struct pt_local_dir_record pt_read_local_dir_record(const struct pt_folder *folder, const char *name,
                                                    struct pt_arena *arena)
{
    char *text = pt_read_small_file(folder, name, arena);
    char *rest = NULL;
    const char *commit = text ? strtok_r(text, "\r\n", &rest) : NULL;
    const char *etag = commit ? strtok_r(NULL, "\r\n\"", &rest) : NULL;
    const char *time = etag ? strtok_r(NULL, "\r\n\"", &rest) : NULL;
    return (struct pt_local_dir_record){commit && pt_is_hex(commit, PT_SHA1_DIGITS) ? commit : NULL, etag,
                                        time ? strtod(time, NULL) : 0};
}

static struct pt_origin_record record_of_metadata(const struct lookup *lookup, const char *home,
                                                  const struct pt_file *file)
{
    const char *name = pt_arena_format(lookup->arena, "%s%s/%s%s" PT_METADATA_SUFFIX, lookup->ancestor.up,
                                       home, lookup->ancestor.down, file->name);
    struct pt_local_dir_record metadata = pt_read_local_dir_record(lookup->folder, name, lookup->arena);
    struct pt_origin_record record = pt_record_of_etag(metadata.etag, PT_KEEPER_LOCAL_DIR);
    /* huggingface_hub drops the record of a younger file. We keep it: copying makes a file younger too. */
    record.written_since = pt_was_written_after(file, metadata.seconds);
    return record;
}

static void read_local_dir(const struct lookup *lookup)
{
    for (const char *const *home = pt_download_folders; *home; home++) {
        if (pt_look_in(lookup->folder, lookup->ancestor.up, *home, lookup->arena).kind != PT_ENTRY_FOLDER)
            continue;
        for (size_t i = 0; i < lookup->count; i++) {
            if (!lookup->records[i].kind)
                lookup->records[i] = record_of_metadata(lookup, *home, &lookup->files[i]);
        }
    }
}

/* Where there are no links, a snapshot holds plain files, and only the commit's file list has their digests.
 */
static void read_tree(const struct lookup *lookup)
{
    const char *commit = pt_after_prefix(lookup->ancestor.down, "snapshots/");
    const char *inner = commit ? strchr(commit, '/') : NULL;
    const char *name = inner ? pt_arena_format(lookup->arena, "%strees/%.*s.json", lookup->ancestor.up,
                                               (int)(inner - commit), commit)
                             : NULL;
    if (!name || pt_folder_look(lookup->folder, name).kind != PT_ENTRY_FILE)
        return;
    struct pt_findings *findings = lookup->arena->findings;
    struct pt_file file;
    cJSON *root = pt_folder_open_file(lookup->folder, name, &file, findings)
                      ? pt_json_parse_file(&file, PT_BAD_INDEX, findings)
                      : NULL;
    pt_file_close(&file);
    for (size_t i = 0; root && i < lookup->count; i++) {
        const char *path = lookup->records[i].kind
                               ? NULL
                               : pt_arena_format(lookup->arena, "%s%s", inner + 1, lookup->files[i].name);
        const cJSON *entry = path ? pt_json_member(pt_json_member(root, "files"), path) : NULL;
        const char *etag = pt_json_string(entry, "lfs_sha256");
        etag = etag ? etag : pt_json_string(entry, "blob_id");
        if (etag)
            lookup->records[i] = pt_record_of_etag(pt_arena_string(lookup->arena, etag), PT_KEEPER_HUB_CACHE);
    }
    cJSON_Delete(root);
}

/* A pointer that was never replaced has its own id in the index, and would pass for the file. */
static bool is_pointer(const struct pt_file *file, struct pt_findings *findings)
{
    struct pt_file_ends ends;
    return pt_read_file_ends(file, &ends, findings) &&
           pt_after_prefix((const char *)ends.head, PT_LFS_POINTER_START);
}

static void read_clone(const struct lookup *lookup)
{
    struct pt_git_clone clone;
    bool is_clone = pt_git_clone_open(&clone, lookup->folder, lookup->ancestor.up, lookup->arena);
    for (size_t i = 0; is_clone && i < lookup->count; i++) {
        const struct pt_file *file = &lookup->files[i];
        if (lookup->records[i].kind || is_pointer(file, lookup->arena->findings))
            continue;
        const char *path = pt_arena_format(lookup->arena, "%s%s", lookup->ancestor.down, file->name);
        if (path)
            lookup->records[i] = pt_git_record(&clone, path, file->size, lookup->arena);
    }
    pt_git_clone_close(&clone);
}

static bool lacks_a_record(const struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->count; i++) {
        if (!lookup->records[i].kind)
            return true;
    }
    return false;
}

/* The nearest record of a file counts. */
static void look_up(struct lookup lookup, const char *where)
{
    for (size_t i = 0; i < lookup.count; i++)
        lookup.records[i] = lookup.files[i].listed_digest
                                ? pt_record_of_etag(lookup.files[i].listed_digest, PT_KEEPER_HUB)
                                : record_of_blob(&lookup, lookup.files[i].name);
    for (bool more = pt_first_ancestor(&lookup.ancestor, where, lookup.arena);
         more && lacks_a_record(&lookup); more = pt_next_ancestor(&lookup.ancestor, lookup.arena)) {
        read_local_dir(&lookup);
        read_tree(&lookup);
        read_clone(&lookup);
    }
}

void pt_find_origin(struct pt_pack *pack, const struct pt_folder *folder, const char *where, bool skip)
{
    size_t count = pack->map.files.count;
    struct pt_origin *origin = pt_arena_alloc(&pack->arena, 1, sizeof *origin);
    struct pt_origin_record *records = pt_arena_alloc(&pack->arena, count, sizeof *records);
    if (!origin || !records)
        return;
    *origin = (struct pt_origin){skip, .records = records};
    pack->origin = origin;
    if (skip)
        return;
    /* A record that cannot be read is no fault of the pack's. */
    struct pt_findings faults = PT_FINDINGS_INIT;
    struct pt_arena arena = {&faults, pack->arena.blocks};
    look_up((struct lookup){folder, pack->map.files.items, records, count, .arena = &arena}, where);
    pack->arena.blocks = arena.blocks;
    for (const struct pt_finding *fault = faults.first; fault; fault = fault->next) {
        if (fault->code == PT_OUT_OF_MEMORY)
            pt_report_no_memory(pack->findings);
        else
            pt_report(pack->findings, PT_UNREADABLE_WITNESS, NULL, NULL,
                      "the download's record is not used: %s", fault->message);
    }
    pt_findings_free(&faults);
}

void pt_files_at_issue(const struct pt_pack *pack, const char *file, size_t *first, size_t *end)
{
    const struct pt_file *named = file ? pt_file_map_find(&pack->map, file) : NULL;
    *first = named ? (size_t)(named - pack->map.files.items) : 0;
    *end = named ? *first + 1 : !file || pack->container ? pack->map.files.count : 0;
}

static enum pt_vouching could_vouch(const void *context, const char *file)
{
    const struct pt_pack *pack = context;
    size_t first = 0;
    size_t end = 0;
    pt_files_at_issue(pack, file, &first, &end);
    bool recorded = pack->origin && first < end;
    for (size_t i = first; recorded && i < end; i++)
        recorded = pack->origin->records[i].kind != PT_RECORD_NONE;
    return recorded ? PT_NOT_CHECKED_YET : PT_NOT_VOUCHED;
}

void pt_settle_unrecorded_signs(const struct pt_pack *pack)
{
    pt_settle_signs(pack->findings, could_vouch, pack);
}
