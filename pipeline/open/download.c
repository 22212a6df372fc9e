#include "pipeline/open/download.h"

#include "formats/files/file_names.h"
#include "formats/files/paths.h"
#include "pipeline/open/choice.h"
#include "pipeline/open/git_clone.h"
#include "pipeline/open/hub_cache.h"

enum { MAX_DEPTH = 16 };

/* ORG/NAME, if `entry` leads to a folder that is named models--ORG--NAME. */
static const char *repository_of_entry(const struct pt_download *download, const char *entry,
                                       struct pt_arena *arena)
{
    char *path = pt_arena_string(arena, download->where);
    for (const char *rest = entry; path && (rest = pt_after_prefix(rest, "../"));)
        path[PT_MAX(pt_last_name(path) - path, 1) - 1] = '\0';
    const char *name = path ? pt_last_name(path) : "";
    const char *own = pt_hub_short_name(name);
    const char *joint = strstr(own, "--");
    if (own == name || !joint)
        return NULL;
    return pt_arena_format(arena, "%.*s/%s", (int)(joint - own), own, joint + 2);
}

/* `up` leads to a folder above, and `down` back. */
static bool find_in_cache(struct pt_download *download, const char *up, const char *down,
                          struct pt_arena *arena)
{
    const char *snapshot = pt_after_prefix(down, "snapshots/");
    const char *commit =
        snapshot ? pt_arena_format(arena, "%.*s", (int)strcspn(snapshot, "/"), snapshot) : NULL;
    bool is_blob = pt_equal(down, "blobs/") && download->named;
    if (!(is_blob || (commit && pt_is_hex(commit, PT_SHA1_DIGITS))) ||
        !pt_is_hub_entry(&download->folder, up, arena))
        return false;
    download->repository = repository_of_entry(download, up, arena);
    if (is_blob) {
        /* It is a file under another name, which the main branch probably has. */
        const char *ref = pt_arena_format(arena, "%srefs/main", up);
        commit = pt_read_small_file(&download->folder, ref, arena);
        download->commit = commit && pt_is_hex(commit, PT_SHA1_DIGITS) ? commit : NULL;
        return true;
    }
    download->commit = commit;
    download->keeper = PT_KEEPER_HUB_CACHE;
    download->inner = snapshot + PT_SHA1_DIGITS + 1;
    download->home = up;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static void find_newest_record(const struct pt_folder *folder, const char *name, int depth,
                               struct pt_local_dir_record *newest, struct pt_arena *arena)
{
    struct pt_folder inner;
    bool ok = pt_folder_open_inner(&inner, folder, name, arena);
    for (size_t i = 0; ok && i < inner.entries.count; i++) {
        const struct pt_entry *entry = &inner.entries.items[i];
        if (entry->kind == PT_ENTRY_FOLDER && depth < MAX_DEPTH)
            find_newest_record(&inner, entry->name, depth + 1, newest, arena);
        if (!pt_ends_with(entry->name, PT_METADATA_SUFFIX))
            continue;
        struct pt_local_dir_record record = pt_read_local_dir_record(&inner, entry->name, arena);
        if (record.commit && (!newest->commit || record.seconds > newest->seconds))
            *newest = record;
    }
    pt_folder_close(&inner);
}

/* Each file has its own record, and so its own commit. The newest speaks for a folder. */
static bool find_in_local_dir(struct pt_download *download, const char *up, const char *down,
                              struct pt_arena *arena)
{
    const struct pt_folder *folder = &download->folder;
    for (const char *const *home = pt_download_folders; *home; home++) {
        const char *records = pt_arena_format(arena, "%s%s/%s.", up, *home, down);
        if (!records || pt_folder_look(folder, records).kind != PT_ENTRY_FOLDER)
            continue;
        struct pt_local_dir_record record = {0};
        if (download->named)
            record = pt_read_local_dir_record(
                folder, pt_arena_format(arena, "%s/%s" PT_METADATA_SUFFIX, records, download->named), arena);
        else
            find_newest_record(folder, records, 0, &record, arena);
        if (download->named && !record.commit)
            continue;
        download->commit = record.commit;
        download->keeper = PT_KEEPER_LOCAL_DIR;
        download->inner = down;
        download->home = pt_arena_format(arena, "%s%s/", up, *home);
        return true;
    }
    return false;
}

static bool find_in_clone(struct pt_download *download, const char *up, const char *down,
                          struct pt_arena *arena)
{
    const char *home = pt_arena_format(arena, "%s.git/", up);
    download->repository = home ? pt_git_hub_repository(&download->folder, home, arena) : NULL;
    if (!download->repository)
        return false;
    download->commit = pt_git_head(&download->folder, home, arena);
    download->keeper = PT_KEEPER_GIT;
    download->inner = down;
    download->home = home;
    return true;
}

/* The nearest counts. */
static bool find_record(struct pt_download *download, struct pt_arena *arena)
{
    struct pt_ancestor at;
    for (bool more = pt_first_ancestor(&at, download->where, arena); more;
         more = pt_next_ancestor(&at, arena)) {
        if (find_in_cache(download, at.up, at.down, arena) ||
            find_in_local_dir(download, at.up, at.down, arena) ||
            find_in_clone(download, at.up, at.down, arena))
            return true;
    }
    return false;
}

static bool open_path(struct pt_download *download, const char *path, struct pt_arena *arena)
{
    pt_folder_close(&download->folder);
    if (!path)
        return false;
    bool is_dangling = pt_is_dangling_path(path);
    const char *name = pt_last_name(path);
    const char *parent = pt_arena_format(arena, "%.*s.", (int)(name - path), path);
    if (!parent || !pt_folder_open(&download->folder, is_dangling ? parent : path, arena))
        return false;
    download->named = is_dangling ? name : download->folder.named;
    download->where = download->folder.archive
                          ? download->folder.place
                          : pt_absolute_path(download->named ? parent : path, false, arena);
    return download->where != NULL;
}

/* `name` is empty, or ends with a slash. */
static bool enter(struct pt_download *download, const char *name, struct pt_arena *arena)
{
    if (!name || !*name)
        return name != NULL;
    if (!download->folder.archive)
        return open_path(download, pt_arena_format(arena, "%s/%s", download->where, name), arena);
    struct pt_folder outer = download->folder;
    const char *inner = pt_arena_format(arena, "%.*s", (int)strlen(name) - 1, name);
    if (!inner)
        return false;
    bool ok = pt_folder_open_inner(&download->folder, &outer, inner, arena);
    download->where = download->folder.place;
    pt_folder_close(&outer);
    return ok;
}

static bool enter_snapshot(struct pt_download *download, const char *given, struct pt_arena *arena)
{
    const char *commit = pt_hub_commit(&download->folder, "main", arena);
    struct pt_folder snapshots;
    if (pt_folder_open_inner(&snapshots, &download->folder, "snapshots", arena) && !commit &&
        snapshots.entries.count == 1)
        commit = snapshots.entries.items->name;
    pt_folder_close(&snapshots);
    return commit ? enter(download, pt_arena_format(arena, "snapshots/%s/", commit), arena)
                  : pt_fail_advised(arena->findings, PT_SEVERAL_PACKS,
                                    "Name ORG/NAME@REVISION, or one folder in its snapshots/.", given, NULL,
                                    "has no snapshot of the main branch");
}

/* Goes to the pack that `select` means, or to the only one. A folder of several, or of none, stays. */
/* NOLINTNEXTLINE(misc-no-recursion): an archive within an archive is not opened */
static bool enter_pack(struct pt_download *download, const char *given, const char *select,
                       struct pt_arena *arena)
{
    if (select && !strchr(select, '/') && pt_folder_look(&download->folder, select).kind == PT_ENTRY_FILE &&
        !pt_is_archive_name(select)) {
        download->named = select;
        return true;
    }
    pt_choices choices = {0};
    bool ok = pt_list_choices(&download->folder, given, select != NULL, &choices, arena) &&
              (!select || pt_select_choices(&choices, given, select, arena->findings));
    size_t count = ok ? pt_count_offered(&choices) : 0;
    if (select && count > 1) {
        pt_report_several(&choices, given, select, NULL, arena->findings);
        ok = false;
    }
    for (size_t i = 0; ok && i < choices.count; i++) {
        const struct pt_choice *choice = &choices.items[i];
        download->is_ollama |= choice->offered && choice->is_tagged;
        if (!choice->offered || count > 1)
            continue;
        if (choice->is_archive && !download->folder.archive) {
            ok = open_path(download,
                           pt_arena_format(arena, "%s/%s%s", download->where, choice->folder, choice->file),
                           arena) &&
                 (download->named || enter_pack(download, given, NULL, arena));
        } else {
            ok = enter(download, choice->folder, arena);
            download->named = select && !strchr(choice->file, '/') ? choice->file : NULL;
        }
    }
    free(choices.items);
    return ok;
}

bool pt_find_download(struct pt_download *download, const char *path, const char *select,
                      struct pt_arena *arena)
{
    *download = (struct pt_download){0};
    bool ok = open_path(download, pt_resolve_path(path, arena), arena);
    if (ok && !download->named) {
        if (!select && pt_is_hub_entry(&download->folder, "", arena))
            ok = enter_snapshot(download, path, arena);
        else if (!select && find_record(download, arena))
            return pt_findings_ok(arena->findings);
        else if (select || !pt_has_model_sides(&download->folder))
            ok = enter_pack(download, path, select, arena);
    }
    if (ok) {
        download->is_ollama |= download->named && pt_after_prefix(download->named, "sha256-");
        find_record(download, arena);
    }
    return ok && pt_findings_ok(arena->findings);
}

void pt_close_download(struct pt_download *download)
{
    pt_folder_close(&download->folder);
}
