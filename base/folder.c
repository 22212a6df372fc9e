#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/archive/tree.h"
#include "base/text.h"

static bool means_absent(int error)
{
    return error == ENOENT || error == ENOTDIR || error == ELOOP || error == ENAMETOOLONG;
}

/* A disk that fails must not make a folder look like a file, or a link like none. */
static void report_failed_look(const struct pt_folder *folder, const char *name)
{
    if (!means_absent(errno) && errno != EACCES && errno != EPERM)
        pt_report_errno(folder->findings, name, "examine it");
}

/* NULL if the folder has aliases, and none of that name. */
static const char *real_name(const struct pt_folder *folder, const char *name)
{
    const struct pt_alias *alias =
        pt_search(&name, folder->aliases, folder->alias_count, sizeof *alias, pt_compare_names);
    return alias ? alias->target : folder->aliases ? NULL : name;
}

static struct pt_entry look_at(const struct pt_folder *folder, const char *name)
{
    if (folder->archive)
        return pt_archive_look(folder, name);
    struct pt_entry entry = {.name = name};
    struct stat status;
    bool seen = fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    entry.is_link = seen && S_ISLNK(status.st_mode);
    if (!seen || (entry.is_link && fstatat(folder->fd, name, &status, 0) != 0)) {
        /* A file that we may not examine is there: opening it will say what is wrong. */
        entry.kind = means_absent(errno) ? PT_ENTRY_ABSENT : PT_ENTRY_FILE;
        report_failed_look(folder, name);
    } else if (S_ISREG(status.st_mode)) {
        entry.kind = PT_ENTRY_FILE;
        entry.size = (uint64_t)status.st_size;
    } else {
        entry.kind = S_ISDIR(status.st_mode) ? PT_ENTRY_FOLDER : PT_ENTRY_OTHER;
    }
    return entry;
}

struct pt_entry pt_folder_look(const struct pt_folder *folder, const char *name)
{
    const char *real = real_name(folder, name);
    struct pt_entry entry = real ? look_at(folder, real) : (struct pt_entry){0};
    entry.name = name;
    entry.is_link |= real && folder->aliases;
    return entry;
}

static bool add_entry(struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    const char *kept = pt_arena_string(arena, name);
    struct pt_entry *entry = kept ? PT_APPEND(&folder->entries, arena->findings) : NULL;
    if (entry)
        *entry = pt_folder_look(folder, kept);
    return entry != NULL;
}

static bool list_on_disk(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing && fd >= 0)
        close(fd);
    if (!listing && errno == EACCES && folder->named)
        return add_entry(folder, folder->named, arena); /* the folder can be entered, but not listed */
    if (!listing)
        return pt_fail_errno(arena->findings, path, "list the folder");
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *found = readdir(listing);
        if (!found) {
            ok = errno == 0 || pt_fail_errno(arena->findings, path, "list the folder");
            break;
        }
        if (!pt_equal(found->d_name, ".") && !pt_equal(found->d_name, ".."))
            ok = add_entry(folder, found->d_name, arena);
    }
    closedir(listing);
    return ok;
}

static bool list_entries(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    bool ok = folder->archive ? pt_archive_list(folder, arena) : list_on_disk(folder, path, arena);
    pt_sort(folder->entries.items, folder->entries.count, sizeof(struct pt_entry), pt_compare_names);
    return ok;
}

/* If the named file is an archive, the folder becomes the top of that. */
static bool enter_if_archive(struct pt_folder *folder, struct pt_findings *findings)
{
    struct pt_file file;
    const struct pt_archive_kind *kind = NULL;
    bool ok = pt_file_open(&file, folder->fd, folder->named, findings) &&
              pt_find_archive_kind(&file, &kind, findings);
    if (!kind) {
        pt_file_close(&file);
        return ok;
    }
    pt_folder_close(folder);
    folder->archive = pt_archive_open(&file, kind, findings);
    folder->place = "";
    folder->findings = findings;
    return folder->archive != NULL;
}

static bool open_on_disk(struct pt_folder *folder, int parent, const char *path)
{
    int fd = openat(parent, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return pt_fail_errno(folder->findings, path, "open the folder");
    folder->shared = pt_share_fd(fd, folder->findings);
    folder->fd = folder->shared ? fd : -1;
    return folder->shared != NULL;
}

bool pt_folder_open(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    *folder = (struct pt_folder){.fd = -1, .findings = arena->findings};
    struct stat status;
    if (stat(path, &status) != 0)
        return pt_fail_errno(arena->findings, path, "open it");
    if (!S_ISDIR(status.st_mode)) {
        if (!S_ISREG(status.st_mode))
            return pt_fail(arena->findings, PT_NOT_A_PACK, path, NULL, "is neither a file nor a folder");
        const char *slash = strrchr(path, '/');
        folder->named = pt_arena_string(arena, slash ? slash + 1 : path);
        path = slash ? pt_arena_format(arena, "%.*s", (int)(slash - path + 1), path) : ".";
        if (!folder->named || !path)
            return false;
    }
    return open_on_disk(folder, AT_FDCWD, path) &&
           (!folder->named || enter_if_archive(folder, arena->findings)) && list_entries(folder, path, arena);
}

bool pt_folder_open_inner(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                          struct pt_arena *arena)
{
    if (folder->archive) {
        *inner = (struct pt_folder){.fd = -1,
                                    .archive = pt_archive_hold(folder->archive),
                                    .place = pt_archive_enter(folder, name, arena),
                                    .findings = arena->findings};
        return inner->place && list_entries(inner, name, arena);
    }
    *inner = (struct pt_folder){.fd = -1, .findings = arena->findings};
    return open_on_disk(inner, folder->fd, name) && list_entries(inner, name, arena);
}

bool pt_folder_use_aliases(struct pt_folder *folder, const struct pt_alias *aliases, size_t count,
                           struct pt_arena *arena)
{
    folder->aliases = aliases;
    folder->alias_count = count;
    folder->entries.count = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_entry(folder, aliases[i].name, arena);
    return ok;
}

void pt_folder_close(struct pt_folder *folder)
{
    pt_release_fd(folder->shared);
    pt_archive_release(folder->archive);
    free(folder->entries.items);
    *folder = (struct pt_folder){.fd = -1};
}

bool pt_folder_open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                         struct pt_findings *findings)
{
    const char *real = real_name(folder, name) ? real_name(folder, name) : name;
    if (folder->archive ? !pt_archive_open_file(folder, real, file, findings)
                        : !pt_file_open(file, folder->fd, real, findings))
        return false;
    /* A pack keeps all its files, and may have more than the process may hold open. */
    if (!folder->archive && pt_fd_is_scarce(file->fd))
        pt_file_park(file, folder->shared);
    file->name = name;
    return true;
}

const char *pt_folder_read_link(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    if (folder->aliases)
        return real_name(folder, name);
    if (folder->archive) {
        const char *written = pt_archive_read_link(folder, name);
        return written ? pt_arena_string(arena, written) : NULL;
    }
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder->fd, name, target, sizeof target);
    if (length < 0 && errno != EINVAL)
        report_failed_look(folder, name);
    return length < 0 ? NULL : pt_arena_format(arena, "%.*s", (int)length, target);
}

bool pt_is_safe_name(const char *name)
{
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") >= length)
            return false;
        part += length;
        if (*part == '\0')
            return true;
    }
}
