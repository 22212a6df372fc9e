#include "pipeline/open/hub_cache.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/hub/name.h"
#include "base/hub/settings.h"
#include "base/text.h"
#include "formats/files/paths.h"

static bool is_absent(const char *path)
{
    struct stat status;
    return lstat(path, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

static const char *snapshot_path(const char *entry_path, const char *revision, const char *given,
                                 struct pt_arena *arena)
{
    struct pt_folder entry;
    const char *path = NULL;
    if (pt_folder_open(&entry, entry_path, arena)) {
        const char *commit = pt_is_safe_name(revision) ? pt_hub_commit(&entry, revision, arena) : NULL;
        path = pt_arena_format(arena, "%s/snapshots/%s", entry_path, commit ? commit : revision);
    }
    pt_folder_close(&entry);
    if (!path || (pt_is_safe_name(revision) && !is_absent(path)))
        return path;
    pt_report_advised(arena->findings, PT_IO_ERROR,
                      "Name a branch or tag in its refs/, or a whole commit id in its snapshots/.", given,
                      NULL, "cannot open it: %s has no such revision", entry_path);
    return NULL;
}

const char *pt_resolve_path(const char *path, struct pt_arena *arena)
{
    struct pt_hub_name name;
    if (pt_is_hub_name(path))
        return pt_parse_hub_name(path, &name, arena) ? pt_hub_name_text(name, arena) : NULL;
    /* A few old repositories have no ORG. */
    int first = (int)strspn(path, PT_HUB_NAME_CHARACTERS);
    int second = path[first] == '/' ? (int)strspn(path + first + 1, PT_HUB_NAME_CHARACTERS) : 0;
    const char *rest = path + first + (second ? second + 1 : 0);
    bool is_repository = first > 0 && *path != '.' && (*rest == '\0' || *rest == '@');
    if (!is_repository || !is_absent(path))
        return path;
    const char *repository = pt_arena_format(arena, "%.*s", (int)(rest - path), path);
    const char *entry = repository ? pt_hub_cache_entry(repository, arena) : NULL;
    const char *owner = pt_arena_format(arena, "%.*s", first, path);
    if (!entry || !owner)
        return NULL;
    if (!is_absent(entry))
        return *rest ? snapshot_path(entry, rest + 1, path, arena) : entry;
    if (!second || !is_absent(owner))
        return path; /* likelier a mistyped path */
    pt_report_advised(arena->findings, PT_IO_ERROR,
                      "Check the path. Only a name with hf:// uses the network.", path, NULL,
                      "cannot open it: there is no such path, and no such model in the Hub cache at %.*s; on "
                      "the Hub it is hf://%s",
                      (int)(pt_last_name(entry) - entry - 1), entry, path);
    return NULL;
}

bool pt_is_hub_cache(const struct pt_folder *folder)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        if (pt_after_prefix(folder->entries.items[i].name, PT_HUB_ENTRY_PREFIX))
            return true;
    }
    return false;
}

bool pt_is_other_part_of_cache(const struct pt_folder *folder, const char *name)
{
    return (pt_equal(name, "blobs") && pt_is_hub_cache(folder)) || pt_after_prefix(name, "datasets--") ||
           pt_after_prefix(name, "spaces--");
}

const char *pt_hub_commit(const struct pt_folder *entry, const char *ref, struct pt_arena *arena)
{
    char *commit = pt_read_small_file(entry, pt_arena_format(arena, "refs/%s", ref), arena);
    if (!commit)
        return NULL;
    commit[strcspn(commit, " \r\n")] = '\0';
    bool is_name = pt_is_safe_name(commit) && !strchr(commit, '/');
    return is_name && pt_look_in(entry, "snapshots/", commit, arena).kind == PT_ENTRY_FOLDER ? commit : NULL;
}

const char *pt_hub_short_name(const char *name)
{
    const char *rest = pt_after_prefix(name, PT_HUB_ENTRY_PREFIX);
    return rest && *rest && *rest != '/' ? rest : name;
}

void pt_add_repository_path(struct pt_text *text, const char *path)
{
    const char *inner = strstr(path, "/" PT_HUB_ENTRY_PREFIX);
    const char *name = pt_after_prefix(inner ? inner + 1 : path, PT_HUB_ENTRY_PREFIX);
    const char *joint = name ? strstr(name, "--") : NULL;
    if (joint)
        pt_text_format(text, "%.*s/%s", (int)(joint - name), name, joint + strlen("--"));
    else
        pt_text_add(text, path);
    if (joint && inner)
        pt_text_format(text, " in %.*s", (int)(inner - path), path);
}

bool pt_is_in_path(const char *part, const char *path)
{
    char entry[NAME_MAX + 1];
    const char *slash = strchr(part, '/');
    return strcasestr(path, part) || (slash &&
                                      snprintf(entry, sizeof entry, PT_HUB_ENTRY_PREFIX "%.*s--%s",
                                               (int)(slash - part), part, slash + 1) < (int)sizeof entry &&
                                      strcasestr(path, entry));
}

const char *pt_shorten_entry_path(const char *path, struct pt_arena *arena)
{
    if (!pt_after_prefix(pt_last_name(path), PT_HUB_ENTRY_PREFIX))
        return path;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena scratch = {.findings = &quiet};
    struct pt_text name = {.findings = &quiet};
    pt_add_repository_path(&name, pt_last_name(path));
    const char *entry = name.failed ? NULL : pt_resolve_path(name.data, &scratch);
    struct stat meant;
    struct stat found;
    bool is_same = entry && stat(path, &meant) == 0 && stat(entry, &found) == 0 &&
                   meant.st_dev == found.st_dev && meant.st_ino == found.st_ino;
    const char *shortened = is_same ? pt_arena_string(arena, name.data) : NULL;
    pt_text_free(&name);
    pt_arena_free(&scratch);
    pt_findings_free(&quiet);
    return shortened ? shortened : path;
}

const char *pt_hub_entry_of_snapshot(const char *path, struct pt_arena *arena)
{
    char *entry = pt_arena_format(arena, "%.*s", (int)(strrchr(path, '/') - path), path);
    if (!entry || !pt_ends_with(entry, "/snapshots"))
        return NULL;
    *strrchr(entry, '/') = '\0';
    const char *slash = strrchr(entry, '/');
    return slash && pt_after_prefix(slash + 1, PT_HUB_ENTRY_PREFIX) ? slash + 1 : NULL;
}
