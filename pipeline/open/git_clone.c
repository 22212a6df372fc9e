#include "pipeline/open/git_clone.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/hub/name.h"
#include "formats/files/format.h"
#include "formats/files/paths.h"

#define MAX_INDEX_BYTES (16 * PT_MIB) /* and as much again for the names, which version 4 abbreviates */

/* An index is "DIRC", a version and a count; then the entries; then extensions, and the SHA-1 of it all. An
 * entry is 40 bytes of status, the id, 16 bits of flags, perhaps 16 more, and the name. All is big-endian. */
enum { HEADER_BYTES = 12, MODE_AT = 24, ID_AT = 40, FLAGS_AT = 60, FIXED_BYTES = 62 };
enum { EXTENDED = 0x4000, STAGE = 0x3000, INTENT_TO_ADD = 0x2000, TYPE_SHIFT = 12, REGULAR = 8 };

struct parser {
    const uint8_t *at, *end;
    uint32_t version;
    char name[PATH_MAX]; /* of the last entry */
    size_t length;
};

static uint32_t load_be(const uint8_t *bytes, unsigned size)
{
    return __builtin_bswap32((uint32_t)pt_load_le(bytes, size)) >> 8 * (4 - size);
}

/* From version 4 a name starts with how many bytes of the last one to drop. */
static bool drop_from_name(struct parser *parser)
{
    size_t dropped = 0;
    for (bool more = true; more;) {
        if (parser->at == parser->end || dropped > parser->length)
            return false;
        more = *parser->at & 0x80;
        dropped = (dropped << 7 | (*parser->at++ & 0x7F)) + more;
    }
    if (dropped > parser->length)
        return false;
    parser->length -= dropped;
    return true;
}

/* `counts` says whether the entry has a file's content. */
static bool parse_entry(struct parser *parser, bool *counts)
{
    const uint8_t *entry = parser->at;
    if (parser->end - entry < FIXED_BYTES + 2)
        return false;
    uint32_t flags = load_be(entry + FLAGS_AT, 2);
    uint32_t more_flags = flags & EXTENDED ? load_be(entry + FIXED_BYTES, 2) : 0;
    *counts = load_be(entry + MODE_AT, 4) >> TYPE_SHIFT == REGULAR && !(flags & STAGE) &&
              !(more_flags & INTENT_TO_ADD);
    parser->at += FIXED_BYTES + (flags & EXTENDED ? 2 : 0);
    if (parser->version < 4)
        parser->length = 0;
    else if (!drop_from_name(parser))
        return false;
    const uint8_t *nul = memchr(parser->at, 0, (size_t)(parser->end - parser->at));
    size_t added = nul ? (size_t)(nul - parser->at) : sizeof parser->name;
    if (added >= sizeof parser->name - parser->length)
        return false;
    memcpy(parser->name + parser->length, parser->at, added + 1);
    parser->length += added;
    size_t size = pt_round_up((size_t)(nul + 1 - entry), parser->version < 4 ? 8 : 1);
    if (size > (size_t)(parser->end - entry))
        return false;
    parser->at = entry + size;
    return true;
}

/* Adds the regular files of an index of version 2 to 4, given without its checksum. False if it is none. */
static bool parse_index(struct pt_git_clone *clone, const uint8_t *bytes, size_t size, struct pt_arena *arena)
{
    if (size < HEADER_BYTES || memcmp(bytes, "DIRC", 4) != 0)
        return false;
    struct parser parser = {bytes + HEADER_BYTES, bytes + size, .version = load_be(bytes + 4, 4)};
    if (parser.version < 2 || parser.version > 4)
        return false;
    uint64_t name_bytes = 0;
    for (uint32_t left = load_be(bytes + 8, 4); left > 0; left--) {
        const uint8_t *start = parser.at;
        bool counts = false;
        if (!parse_entry(&parser, &counts))
            return false;
        name_bytes += parser.length;
        if (name_bytes > MAX_INDEX_BYTES)
            return false;
        if (!counts)
            continue;
        struct pt_git_entry entry = {.name = pt_arena_string(arena, parser.name)};
        memcpy(entry.id, start + ID_AT, sizeof entry.id);
        if (!entry.name || !PT_PUSH(&clone->entries, arena->findings, entry))
            return false;
    }
    pt_sort(clone->entries.items, clone->entries.count, sizeof *clone->entries.items, pt_compare_names);
    return true;
}

/* Git may leave it zero. A repository that names things by SHA-256 fails here. */
static bool has_its_checksum(const uint8_t *bytes, size_t size, struct pt_findings *findings)
{
    struct pt_sha sha = pt_sha1_begin();
    struct pt_sha_text digest;
    pt_sha_add(&sha, bytes, size);
    return pt_sha_finish(&sha, &digest, findings) &&
           (pt_all_zero(bytes + size, PT_SHA1_BYTES) ||
            pt_equal(digest.text, pt_hex(bytes + size, PT_SHA1_BYTES).text));
}

static void read_index(struct pt_git_clone *clone, const struct pt_folder *folder, struct pt_entry index,
                       struct pt_arena *arena)
{
    struct pt_file file;
    if (index.size > MAX_INDEX_BYTES || !pt_folder_open_file(folder, index.name, &file, arena->findings))
        return;
    uint8_t *bytes =
        index.size > PT_SHA1_BYTES ? (uint8_t *)pt_file_load(&file, 0, index.size, arena->findings) : NULL;
    size_t size = index.size - PT_SHA1_BYTES;
    if (!bytes || !has_its_checksum(bytes, size, arena->findings) || !parse_index(clone, bytes, size, arena))
        clone->entries.count = 0;
    free(bytes);
    pt_file_close(&file);
}

/* They lie in AA/BB/SHA256. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by `levels` */
static void list_objects(struct pt_git_clone *clone, const struct pt_folder *folder, const char *name,
                         int levels, struct pt_arena *arena)
{
    struct pt_folder inner;
    bool ok = pt_folder_open_inner(&inner, folder, name, arena);
    for (size_t i = 0; ok && i < inner.entries.count; i++) {
        const struct pt_entry *entry = &inner.entries.items[i];
        if (levels > 0 && entry->kind == PT_ENTRY_FOLDER)
            list_objects(clone, &inner, entry->name, levels - 1, arena);
        if (levels == 0 && entry->kind == PT_ENTRY_FILE && pt_is_hex(entry->name, PT_SHA256_DIGITS))
            (void)PT_PUSH(&clone->objects, arena->findings,
                          (struct pt_named_bytes){entry->name, entry->size});
    }
    pt_folder_close(&inner);
}

static bool uses_lfs(const struct pt_folder *folder, const char *prefix, struct pt_arena *arena)
{
    if (pt_look_in(folder, prefix, ".git/lfs", arena).kind == PT_ENTRY_FOLDER)
        return true;
    const char *attributes =
        pt_read_small_file(folder, pt_arena_format(arena, "%s.gitattributes", prefix), arena);
    return attributes && strstr(attributes, "filter=lfs");
}

bool pt_git_clone_open(struct pt_git_clone *clone, const struct pt_folder *folder, const char *prefix,
                       struct pt_arena *arena)
{
    *clone = (struct pt_git_clone){0};
    if (pt_look_in(folder, prefix, ".git", arena).kind != PT_ENTRY_FOLDER || !uses_lfs(folder, prefix, arena))
        return false;
    struct pt_entry index = pt_look_in(folder, prefix, ".git/index", arena);
    struct pt_entry objects = pt_look_in(folder, prefix, ".git/lfs/objects", arena);
    if (index.kind == PT_ENTRY_FILE)
        read_index(clone, folder, index, arena);
    if (clone->entries.count == 0 && objects.kind == PT_ENTRY_FOLDER)
        list_objects(clone, folder, objects.name, 2, arena);
    return true;
}

void pt_git_clone_close(struct pt_git_clone *clone)
{
    free(clone->entries.items);
    free(clone->objects.items);
}

struct pt_origin_record pt_git_record(const struct pt_git_clone *clone, const char *path, uint64_t size,
                                      struct pt_arena *arena)
{
    const struct pt_git_entry *entry =
        pt_search(&path, clone->entries.items, clone->entries.count, sizeof *entry, pt_compare_names);
    const char *id = entry ? pt_arena_string(arena, pt_hex(entry->id, sizeof entry->id).text) : NULL;
    if (id)
        return (struct pt_origin_record){PT_RECORD_GIT_ENTRY, PT_KEEPER_GIT, id, false};
    /* Nothing gives an object's name, so a file must be one of those of its size. */
    struct pt_text ids = {.findings = arena->findings};
    for (size_t i = 0; i < clone->objects.count; i++) {
        if (clone->objects.items[i].bytes == size)
            pt_text_format(&ids, "%s%s", ids.size ? " or " : "", clone->objects.items[i].name);
    }
    id = ids.size ? pt_arena_string(arena, ids.data) : NULL;
    pt_text_free(&ids);
    return (struct pt_origin_record){id ? PT_RECORD_SHA256 : PT_RECORD_NONE, PT_KEEPER_GIT, id, false};
}

bool pt_lfs_pointer_id(const char *sha256, uint64_t size, struct pt_sha_text *id,
                       struct pt_findings *findings)
{
    char pointer[192];
    size_t length = (size_t)snprintf(
        pointer, sizeof pointer,
        PT_LFS_POINTER_START ".github.com/spec/v1\noid sha256:%s\nsize %" PRIu64 "\n", sha256, size);
    struct pt_sha sha = pt_blob_id_begin(length);
    pt_sha_add(&sha, pointer, length);
    return pt_sha_finish(&sha, id, findings);
}

/* A remote may have a user and a token before its host, or be for SSH, as git@HOST:ORG/NAME is. */
static const char *repository_of_remote(const char *url, struct pt_arena *arena)
{
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + 3 : url;
    const char *user_end = memrchr(host, '@', strcspn(host, "/"));
    if (!scheme_end && !user_end)
        return NULL;
    char *text = pt_arena_format(arena, "%s://%s", pt_after_prefix(url, "http://") ? "http" : "https",
                                 user_end ? user_end + 1 : host);
    if (!text)
        return NULL;
    char *colon = scheme_end ? NULL : strchr(text + strlen("https:"), ':');
    if (colon)
        *colon = '/';
    if (pt_ends_with(text, ".git"))
        *strrchr(text, '.') = '\0';
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena scratch = {.findings = &quiet};
    struct pt_hub_name name;
    const char *repository = pt_is_hub_name(text) && pt_parse_hub_name(text, &name, &scratch)
                                 ? pt_arena_string(arena, name.repository)
                                 : NULL;
    pt_arena_free(&scratch);
    pt_findings_free(&quiet);
    return repository;
}

const char *pt_git_hub_repository(const struct pt_folder *folder, const char *git, struct pt_arena *arena)
{
    char *rest = pt_read_small_file(folder, pt_arena_format(arena, "%sconfig", git), arena);
    const char *repository = NULL;
    for (char *line; !repository && (line = strsep(&rest, "\r\n"));) {
        const char *value = pt_after_prefix(line + strspn(line, " \t"), "url");
        value = value ? pt_after_prefix(value + strspn(value, " \t"), "=") : NULL;
        repository = value ? repository_of_remote(value + strspn(value, " \t"), arena) : NULL;
    }
    return repository;
}

/* HEAD is a commit or "ref: NAME". A ref is a file, or a line "COMMIT NAME" of packed-refs. */
const char *pt_git_head(const struct pt_folder *folder, const char *git, struct pt_arena *arena)
{
    char *rest = pt_read_small_file(folder, pt_arena_format(arena, "%sHEAD", git), arena);
    const char *commit = strsep(&rest, "\r\n");
    const char *ref = pt_after_prefix(commit, "ref: ");
    if (ref && pt_is_safe_name(ref)) {
        rest = pt_read_small_file(folder, pt_arena_format(arena, "%s%s", git, ref), arena);
        commit = strsep(&rest, "\r\n");
        rest =
            commit ? NULL : pt_read_small_file(folder, pt_arena_format(arena, "%spacked-refs", git), arena);
        for (char *line; !commit && (line = strsep(&rest, "\r\n"));) {
            const char *id = strsep(&line, " ");
            commit = line && pt_equal(line, ref) ? id : NULL;
        }
    }
    return commit && pt_is_hex(commit, PT_SHA1_DIGITS) ? commit : NULL;
}
