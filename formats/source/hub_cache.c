#include "formats/source/hub_cache.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"
#include "formats/source/paths.h"

#define ENTRY_PREFIX "models--"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

const char *const pt_download_folders[] = {".cache/huggingface/download", ".huggingface/download", NULL};

/* In the order in which huggingface_hub reads them. */
static const char *cache_path(struct pt_arena *arena)
{
    static const struct {
        const char *variable, *rest;
    } places[] = {{"HF_HUB_CACHE", ""},
                  {"HUGGINGFACE_HUB_CACHE", ""},
                  {"HF_HOME", "/hub"},
                  {"XDG_CACHE_HOME", "/huggingface/hub"},
                  {"HOME", "/.cache/huggingface/hub"}};
    const char *home = getenv("HOME");
    for (size_t i = 0; i < PT_COUNT(places); i++) {
        const char *value = getenv(places[i].variable);
        if (!value || !*value)
            continue;
        bool in_home = home && (pt_equal(value, "~") || pt_after_prefix(value, "~/"));
        return pt_arena_format(arena, "%s%s%s", in_home ? home : "", value + in_home, places[i].rest);
    }
    return NULL;
}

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
    /* A few old repositories, such as gpt2, have no ORG. */
    int first = (int)strspn(path, NAME_CHARACTERS);
    int second = path[first] == '/' ? (int)strspn(path + first + 1, NAME_CHARACTERS) : 0;
    const char *rest = path + first + (second ? second + 1 : 0);
    bool is_repository = first > 0 && *path != '.' && (*rest == '\0' || *rest == '@');
    const char *cache = is_repository && is_absent(path) ? cache_path(arena) : NULL;
    if (!cache)
        return path;
    const char *entry = pt_arena_format(arena, "%s/" ENTRY_PREFIX "%.*s%s%.*s", cache, first, path,
                                        second ? "--" : "", second, rest - second);
    const char *owner = pt_arena_format(arena, "%.*s", first, path);
    if (!entry || !owner)
        return NULL;
    if (!is_absent(entry))
        return *rest ? snapshot_path(entry, rest + 1, path, arena) : entry;
    if (!second || !is_absent(owner))
        return path; /* likelier a mistyped path */
    pt_report_advised(arena->findings, PT_IO_ERROR,
                      "Check the path, or download the model first: packtool never uses the network.", path,
                      NULL, "cannot open it: there is no such path, and no such model in the Hub cache at %s",
                      cache);
    return NULL;
}

bool pt_is_hub_entry(const struct pt_folder *folder, const char *prefix, struct pt_arena *arena)
{
    return pt_look_in(folder, prefix, "snapshots", arena).kind == PT_ENTRY_FOLDER &&
           (pt_look_in(folder, prefix, "blobs", arena).kind == PT_ENTRY_FOLDER ||
            pt_look_in(folder, prefix, "refs", arena).kind == PT_ENTRY_FOLDER);
}

bool pt_is_other_part_of_cache(const struct pt_folder *folder, const char *name)
{
    for (size_t i = 0; pt_equal(name, "blobs") && i < folder->entries.count; i++) {
        if (pt_after_prefix(folder->entries.items[i].name, ENTRY_PREFIX))
            return true;
    }
    return pt_after_prefix(name, "datasets--") || pt_after_prefix(name, "spaces--");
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
    const char *rest = pt_after_prefix(name, ENTRY_PREFIX);
    return rest && *rest && *rest != '/' ? rest : name;
}

const char *pt_hub_entry_of_snapshot(const char *path, struct pt_arena *arena)
{
    char *entry = pt_arena_format(arena, "%.*s", (int)(strrchr(path, '/') - path), path);
    if (!entry || !pt_ends_with(entry, "/snapshots"))
        return NULL;
    *strrchr(entry, '/') = '\0';
    const char *slash = strrchr(entry, '/');
    return slash && pt_after_prefix(slash + 1, ENTRY_PREFIX) ? slash + 1 : NULL;
}
