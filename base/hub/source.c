#include "base/hub/source.h"

#include <limits.h>

#include "base/byte_source.h"
#include "base/hub/fetcher.h"
#include "base/hub/repository.h"

struct path {
    char text[PATH_MAX];
    size_t length;
    bool is_inside;
};

/* From the repository's top, with no "." or "..". */
static struct path path_of(const struct pt_folder *folder, const char *name)
{
    struct path path = {.is_inside = *name != '/'};
    const char *const parts[] = {folder->place, name};
    for (size_t i = 0; i < PT_COUNT(parts); i++) {
        size_t size = 0;
        for (const char *part = parts[i]; *part && path.is_inside; part += size + (part[size] != '\0')) {
            size = strcspn(part, "/");
            bool is_dots = pt_is_dot_part(part, size);
            path.is_inside =
                is_dots ? size < 2 || path.length > 0 : path.length + size + 2 < sizeof path.text;
            if (is_dots && size == 2) {
                const char *slash = strrchr(path.text, '/');
                path.length = slash ? (size_t)(slash - path.text) : 0;
            } else if (!is_dots && path.is_inside) {
                path.text[path.length] = '/';
                path.length += path.length > 0;
                memcpy(path.text + path.length, part, size);
                path.length += size;
            }
            path.text[path.length] = '\0';
        }
    }
    return path;
}

/* Makes the path a prefix of what lies in it, and returns the index of the first such file, if there is one.
 */
static size_t first_within(const struct pt_hub_repository *repository, struct path *path)
{
    if (path->length > 0)
        path->text[path->length++] = '/';
    path->text[path->length] = '\0';
    size_t low = 0;
    for (size_t high = repository->files.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(repository->files.items[middle].path, path->text) >= 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The rest of that file's path; NULL if it lies elsewhere, or there is none. */
static const char *within(const struct pt_hub_repository *repository, size_t index, const struct path *prefix)
{
    return index < repository->files.count
               ? pt_after_prefix(repository->files.items[index].path, prefix->text)
               : NULL;
}

static struct pt_entry look(const struct pt_folder *folder, const char *name)
{
    struct path path = path_of(folder, name);
    const struct pt_hub_file *file = path.is_inside ? pt_hub_find(folder->repository, path.text) : NULL;
    if (file)
        return (struct pt_entry){name, PT_ENTRY_FILE, .size = file->size};
    bool is_folder =
        path.is_inside &&
        (path.length == 0 || within(folder->repository, first_within(folder->repository, &path), &path));
    return (struct pt_entry){name, .kind = is_folder ? PT_ENTRY_FOLDER : PT_ENTRY_ABSENT};
}

static const char *read_link(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    (void)folder, (void)name, (void)arena;
    return NULL;
}

/* The files of one subfolder follow each other. */
static bool list(struct pt_folder *folder, const char *shown, struct pt_arena *arena)
{
    (void)shown;
    struct path prefix = path_of(folder, "");
    const char *previous = "";
    const char *rest = NULL;
    bool ok = true;
    for (size_t i = first_within(folder->repository, &prefix);
         ok && (rest = within(folder->repository, i, &prefix)); i++) {
        size_t length = strcspn(rest, "/");
        if (strncmp(rest, previous, length + 1) == 0)
            continue;
        previous = rest;
        const char *name = pt_arena_format(arena, "%.*s", (int)length, rest);
        ok = name && pt_folder_add_entry(folder, name, arena);
    }
    return ok;
}

static bool enter(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                  struct pt_arena *arena)
{
    if (look(folder, name).kind != PT_ENTRY_FOLDER)
        return pt_fail(arena->findings, PT_NOT_ON_HUB, folder->repository->name, NULL, "has no folder %s",
                       name);
    inner->repository = folder->repository;
    atomic_fetch_add(&inner->repository->shared.holders, 1);
    struct path path = path_of(folder, name);
    inner->place = pt_arena_string(arena, path.text);
    return inner->place != NULL;
}

/* Some files are read only in case they matter, and their faults are not heard. That a fetch failed must be.
 */
static void close_folder(struct pt_folder *folder)
{
    if (folder->repository)
        pt_fetcher_check(folder->repository->fetcher, folder->findings);
    pt_hub_close(folder->repository);
}

static bool open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                      struct pt_findings *findings)
{
    *file = (struct pt_file){name, .fd = -1};
    struct path path = path_of(folder, name);
    const struct pt_hub_file *listed = path.is_inside ? pt_hub_find(folder->repository, path.text) : NULL;
    return listed ? pt_hub_open_nearest(folder->repository, listed, file, findings)
                  : pt_fail(findings, PT_NOT_ON_HUB, folder->repository->name, NULL, "has no file %s", name);
}

const struct pt_byte_source pt_hub_source = {look, read_link, list, enter, close_folder, open_file};

bool pt_enter_hub(struct pt_folder *folder, const char *text, struct pt_arena *arena)
{
    struct pt_hub_name name;
    if (!pt_parse_hub_name(text, &name, arena))
        return false;
    *folder = (struct pt_folder){&pt_hub_source, .repository = pt_hub_open(name, arena->findings),
                                 .place = "", .findings = arena->findings};
    if (!folder->repository)
        return false;
    enum pt_entry_kind kind = look(folder, name.path).kind;
    if (kind == PT_ENTRY_ABSENT)
        return pt_fail_advised(arena->findings, PT_NOT_ON_HUB,
                               "Check its spelling. `packtool measure` of the repository lists its packs.",
                               name.repository, NULL, "has no file or folder %s at the revision %s",
                               name.path, name.revision ? name.revision : "main");
    folder->named = kind == PT_ENTRY_FILE ? pt_last_name(name.path) : NULL;
    size_t length = folder->named ? (size_t)(folder->named - name.path) : strlen(name.path) + 1;
    folder->place = pt_arena_format(arena, "%.*s", length ? (int)length - 1 : 0, name.path);
    return folder->place != NULL;
}

const char *pt_pinned_hub_name(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    struct path path = path_of(folder, name);
    return pt_hub_name_text(
        (struct pt_hub_name){folder->repository->name, folder->repository->commit, path.text}, arena);
}
