#include "pipeline/open/hub_cache.h"

#include <errno.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "formats/files/paths.h"

#define ENTRY_PREFIX "models--"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define NAME_CHARACTERS WORD_CHARACTERS "-."

/* Python's os.path.expanduser(): a leading ~ or ~USER. What has no home stays as it is. */
static const char *expand_home(const char *path, struct pt_arena *arena)
{
    if (*path != '~')
        return path;
    size_t length = strcspn(path, "/");
    const char *home = length == 1 ? getenv("HOME") : NULL;
    const char *user = pt_arena_format(arena, "%.*s", (int)length - 1, path + 1);
    if (!user)
        return NULL;
    const struct passwd *account = home ? NULL : *user ? getpwnam(user) : getpwuid(getuid());
    home = account ? account->pw_dir : home;
    return home ? pt_arena_format(arena, "%s%s", home, path + length) : path;
}

/* Python's os.path.expandvars(): $NAME and ${NAME}. One that is not set stays as it is. */
static const char *expand_variables(const char *path, struct pt_arena *arena)
{
    for (const char *sign = strchr(path, '$'); sign; sign = strchr(sign, '$')) {
        const char *brace = sign[1] == '{' ? strchr(sign, '}') : NULL;
        const char *start = sign + (brace ? 2 : 1);
        const char *end = brace ? brace : start + strspn(start, WORD_CHARACTERS);
        const char *rest = end + (brace != NULL);
        const char *name = pt_arena_format(arena, "%.*s", (int)(end - start), start);
        const char *value = name ? getenv(name) : NULL;
        if (value)
            path = pt_arena_format(arena, "%.*s%s%s", (int)(sign - path), path, value, rest);
        if (!name || !path)
            return NULL;
        sign = path + strlen(path) - strlen(rest);
    }
    return path;
}

static const char *expand(const char *path, struct pt_arena *arena)
{
    path = path ? expand_home(path, arena) : NULL;
    return path ? expand_variables(path, arena) : NULL;
}

/* In the order in which huggingface_hub reads them. It expands its home folder, and then again the cache's
 * path that it makes from that. */
static const char *cache_path(struct pt_arena *arena)
{
    static const struct {
        const char *variable, *rest;
    } places[] = {{"HF_HUB_CACHE", ""},
                  {"HUGGINGFACE_HUB_CACHE", ""},
                  {"HF_HOME", "/hub"},
                  {"XDG_CACHE_HOME", "/huggingface/hub"}};
    for (size_t i = 0; i < PT_COUNT(places); i++) {
        const char *value = getenv(places[i].variable);
        if (!value || !*value)
            continue;
        const char *path = expand(pt_arena_format(arena, "%s%s", value, places[i].rest), arena);
        return *places[i].rest ? expand(path, arena) : path;
    }
    return expand("~/.cache/huggingface/hub", arena);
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
    /* A few old repositories have no ORG. */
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
