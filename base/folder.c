#include "base/folder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/archive/tree.h"
#include "base/byte_source.h"
#include "base/hub/repository.h"
#include "base/hub/source.h"

/* NULL if the folder has aliases, and none of that name. */
static const char *real_name(const struct pt_folder *folder, const char *name)
{
    const struct pt_alias *alias =
        pt_search(&name, folder->aliases, folder->alias_count, sizeof *alias, pt_compare_names);
    return alias ? alias->target : folder->aliases ? NULL : name;
}

struct pt_entry pt_folder_look(const struct pt_folder *folder, const char *name)
{
    const char *real = real_name(folder, name);
    struct pt_entry entry = real ? folder->source->look(folder, real) : (struct pt_entry){0};
    entry.name = name;
    entry.is_link |= real && folder->aliases;
    return entry;
}

bool pt_folder_add_entry(struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    const char *kept = pt_arena_string(arena, name);
    return kept && PT_PUSH(&folder->entries, arena->findings, pt_folder_look(folder, kept));
}

static bool list_entries(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    bool ok = folder->source->list(folder, path, arena);
    pt_sort(folder->entries.items, folder->entries.count, sizeof(struct pt_entry), pt_compare_names);
    return ok;
}

/* If the named file is an archive, the folder becomes the top of that. */
static bool enter_if_archive(struct pt_folder *folder, struct pt_findings *findings)
{
    struct pt_file file;
    const struct pt_archive_kind *kind = NULL;
    bool ok = (folder->repository ? pt_folder_open_file(folder, folder->named, &file, findings)
                                  : pt_file_open(&file, folder->on_disk->fd, folder->named, findings)) &&
              pt_find_archive_kind(&file, &kind, findings);
    if (!kind || folder->repository) {
        pt_file_close(&file);
        /* The Hub's digest covers a whole archive, so a member that is fetched alone cannot be checked. */
        return ok && (!kind || pt_fail_advised(findings, PT_UNSUPPORTED_ARCHIVE,
                                               "Download it, and name the file.", folder->named, NULL,
                                               "is an archive, and those are not read from the Hub"));
    }
    pt_folder_close(folder);
    *folder = (struct pt_folder){&pt_archive_source, .archive = pt_archive_open(&file, kind, findings),
                                 .place = "", .findings = findings};
    return folder->archive != NULL;
}

/* `path` becomes the folder's. */
static bool enter_disk(struct pt_folder *folder, const char **path, struct pt_arena *arena)
{
    struct stat status;
    if (stat(*path, &status) != 0)
        return pt_fail_errno(arena->findings, *path, "open it");
    if (!S_ISDIR(status.st_mode)) {
        if (!S_ISREG(status.st_mode))
            return pt_fail(arena->findings, PT_NOT_A_PACK, *path, NULL, "is neither a file nor a folder");
        const char *slash = strrchr(*path, '/');
        folder->named = pt_arena_string(arena, slash ? slash + 1 : *path);
        *path = slash ? pt_arena_format(arena, "%.*s", (int)(slash - *path + 1), *path) : ".";
        if (!folder->named || !*path)
            return false;
    }
    return pt_disk_source.enter(folder, &(struct pt_folder){0}, *path, arena);
}

bool pt_folder_open(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    *folder = (struct pt_folder){&pt_disk_source, .findings = arena->findings};
    return (pt_is_hub_name(path) ? pt_enter_hub(folder, path, arena) : enter_disk(folder, &path, arena)) &&
           (!folder->named || enter_if_archive(folder, arena->findings)) && list_entries(folder, path, arena);
}

bool pt_folder_open_unlisted(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    *folder = (struct pt_folder){&pt_disk_source, .findings = arena->findings};
    return enter_disk(folder, &path, arena);
}

bool pt_folder_open_inner(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                          struct pt_arena *arena)
{
    *inner = (struct pt_folder){folder->source, .findings = arena->findings};
    return folder->source->enter(inner, folder, name, arena) && list_entries(inner, name, arena);
}

bool pt_folder_use_aliases(struct pt_folder *folder, const struct pt_alias *aliases, size_t count,
                           struct pt_arena *arena)
{
    folder->aliases = aliases;
    folder->alias_count = count;
    folder->entries.count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = pt_folder_add_entry(folder, aliases[i].name, arena);
    return ok;
}

void pt_folder_close(struct pt_folder *folder)
{
    if (folder->source)
        folder->source->close(folder);
    free(folder->entries.items);
    *folder = (struct pt_folder){0};
}

bool pt_folder_open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                         struct pt_findings *findings)
{
    const char *real = real_name(folder, name) ? real_name(folder, name) : name;
    bool ok = folder->source->open_file(folder, real, file, findings);
    file->name = name;
    return ok;
}

const char *pt_folder_read_link(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    return folder->aliases ? real_name(folder, name) : folder->source->read_link(folder, name, arena);
}

bool pt_open_named_file(struct pt_file *file, const char *path, struct pt_findings *findings)
{
    if (!pt_is_hub_name(path))
        return pt_file_open(file, AT_FDCWD, path, findings);
    *file = (struct pt_file){path, .fd = -1};
    struct pt_arena arena = {.findings = findings};
    struct pt_folder folder = {0};
    bool ok = pt_enter_hub(&folder, path, &arena) &&
              (folder.named ||
               pt_fail(findings, PT_USAGE, path, NULL, "is a folder, and one of its files is needed")) &&
              pt_folder_open_file(&folder, folder.named, file, findings);
    file->name = path;
    ok = ok && pt_check_listed_digest(file, findings);
    if (!ok)
        pt_file_close(file);
    pt_folder_close(&folder);
    pt_arena_free(&arena);
    return ok;
}

bool pt_is_dot_part(const char *part, size_t length)
{
    return length <= 2 && strspn(part, ".") >= length;
}

bool pt_is_safe_name(const char *name)
{
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (pt_is_dot_part(part, length))
            return false;
        part += length;
        if (*part == '\0')
            return true;
    }
}
