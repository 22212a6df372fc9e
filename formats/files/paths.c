#include "formats/files/paths.h"

#include "base/text.h"
#include "geometry/config.h"

#include "base/hub/name.h"
#include "base/hub/settings.h"
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

enum { MAX_SMALL_BYTES = 65536 };

bool pt_is_dangling_path(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && stat(path, &status) != 0 && errno == ENOENT;
}

static const char *path_as_if_cached(const char *text, struct pt_arena *arena)
{
    struct pt_hub_name name;
    if (!pt_parse_hub_name(text, &name, arena))
        return NULL;
    const char *entry = pt_hub_cache_entry(name.repository, arena);
    const char *revision = pt_percent_encode(name.revision ? name.revision : "main", false, arena);
    return entry && revision ? pt_arena_format(arena, "/hf:/%s/snapshots/%s%s%s", pt_last_name(entry),
                                               revision, *name.path ? "/" : "", name.path)
                             : NULL;
}

const char *pt_absolute_path(const char *path, bool is_file, struct pt_arena *arena)
{
    if (pt_is_hub_name(path))
        return path_as_if_cached(path, arena);
    const char *name = is_file ? pt_last_name(path) : "";
    const char *folder = is_file ? pt_arena_format(arena, "%.*s.", (int)(name - path), path) : path;
    char resolved[PATH_MAX];
    if (!folder)
        return NULL;
    if (realpath(folder, resolved))
        return pt_arena_format(arena, "%s%s%s", resolved, is_file && resolved[1] ? "/" : "", name);
    pt_report_errno(arena->findings, path, "find its full path");
    return NULL;
}

struct pt_entry pt_look_in(const struct pt_folder *folder, const char *prefix, const char *name,
                           struct pt_arena *arena)
{
    const char *path = pt_arena_format(arena, "%s%s", prefix, name);
    return path ? pt_folder_look(folder, path) : (struct pt_entry){0};
}

char *pt_read_small_file(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    struct pt_entry entry = name ? pt_folder_look(folder, name) : (struct pt_entry){0};
    if (entry.kind != PT_ENTRY_FILE || entry.size > MAX_SMALL_BYTES)
        return NULL;
    struct pt_file file;
    char *text = pt_folder_open_file(folder, name, &file, arena->findings)
                     ? pt_arena_alloc(arena, entry.size + 1, 1)
                     : NULL;
    bool ok = text && pt_file_read(&file, 0, text, entry.size, arena->findings);
    pt_file_close(&file);
    return ok ? text : NULL;
}

cJSON *pt_peek_at_json(const struct pt_folder *folder, const char *name)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_file file = {.fd = -1};
    bool is_open = pt_folder_look(folder, name).kind == PT_ENTRY_FILE &&
                   pt_folder_open_file(folder, name, &file, &quiet);
    cJSON *root =
        is_open ? pt_json_parse_file_within(&file, PT_MAX_CONFIG_VALUES, PT_BAD_CONFIG, &quiet) : NULL;
    pt_file_close(&file);
    pt_pass_on_machine_faults(&quiet, folder->findings);
    pt_findings_free(&quiet);
    return root;
}
