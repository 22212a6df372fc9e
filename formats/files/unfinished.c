/* The traces that a download leaves when it stops. */
#include "formats/files/file_names.h"
#include "formats/files/format.h"
#include "formats/files/paths.h"

const char *const pt_download_folders[] = {".cache/huggingface/download", ".huggingface/download", NULL};

bool pt_is_hub_entry(const struct pt_folder *folder, const char *prefix, struct pt_arena *arena)
{
    return pt_look_in(folder, prefix, "snapshots", arena).kind == PT_ENTRY_FOLDER &&
           (pt_look_in(folder, prefix, "blobs", arena).kind == PT_ENTRY_FOLDER ||
            pt_look_in(folder, prefix, "refs", arena).kind == PT_ENTRY_FOLDER);
}

static const char *find_incomplete(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    if (pt_folder_look(folder, name).kind != PT_ENTRY_FOLDER)
        return NULL;
    struct pt_folder inner;
    const char *found = NULL;
    bool ok = pt_folder_open_inner(&inner, folder, name, arena);
    for (size_t i = 0; ok && !found && i < inner.entries.count; i++) {
        if (pt_ends_with(inner.entries.items[i].name, ".incomplete"))
            found = pt_arena_format(arena, "%s/%s", name, inner.entries.items[i].name);
    }
    pt_folder_close(&inner);
    return found;
}

const char *pt_find_incomplete(const struct pt_folder *folder, struct pt_arena *arena)
{
    for (const char *const *home = pt_download_folders; *home; home++) {
        const char *found = find_incomplete(folder, *home, arena);
        if (found)
            return found;
    }
    return pt_is_hub_entry(folder, "../../", arena) ? find_incomplete(folder, "../../blobs", arena) : NULL;
}

static const char *find_partial_twin(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    for (const char *const *suffix = pt_unfinished_suffixes; *suffix; suffix++) {
        struct pt_entry twin = pt_look_in(folder, name, *suffix, arena);
        if (twin.kind == PT_ENTRY_FILE)
            return twin.name;
    }
    return NULL;
}

bool pt_need_file(const struct pt_folder *folder, const char *name, const char *why_needed,
                  struct pt_arena *arena)
{
    struct pt_entry entry = pt_folder_look(folder, name);
    /* aria2 gives a file its name and size at once, and Firefox its name. */
    struct pt_entry control = pt_look_in(folder, name, ".aria2", arena);
    const char *trace = control.kind == PT_ENTRY_FILE ? control.name
                        : entry.size == 0             ? find_partial_twin(folder, name, arena)
                                                      : NULL;
    if (trace)
        return pt_fail(arena->findings, PT_UNFINISHED_DOWNLOAD, name, NULL,
                       "is an unfinished download: %s lies beside it", trace);
    if (entry.kind == PT_ENTRY_FILE)
        return true;
    if (entry.kind == PT_ENTRY_ABSENT && entry.is_link) {
        const char *target = pt_folder_read_link(folder, name, arena);
        return pt_fail_advised(
            arena->findings, PT_MISSING_FILE,
            folder->archive ? "Make the archive again with `tar -h`, which stores what links lead to." : NULL,
            name, NULL, PT_DANGLING ": %s is gone", target ? target : "its target");
    }
    trace = pt_find_incomplete(folder, arena);
    return pt_fail(arena->findings, PT_MISSING_FILE, name, NULL, "is missing; %s%s%s", why_needed,
                   trace ? "; an unfinished download left " : "", trace ? trace : "");
}
