/* The byte source of folders on disk. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/byte_source.h"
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

static struct pt_entry look(const struct pt_folder *folder, const char *name)
{
    struct pt_entry entry = {.name = name};
    struct stat status;
    bool seen = fstatat(folder->on_disk->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    entry.is_link = seen && S_ISLNK(status.st_mode);
    if (!seen || (entry.is_link && fstatat(folder->on_disk->fd, name, &status, 0) != 0)) {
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

static const char *read_link(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder->on_disk->fd, name, target, sizeof target);
    if (length < 0 && errno != EINVAL)
        report_failed_look(folder, name);
    return length < 0 ? NULL : pt_arena_format(arena, "%.*s", (int)length, target);
}

static bool list(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    int fd = openat(folder->on_disk->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing && fd >= 0)
        close(fd);
    if (!listing && errno == EACCES && folder->named)
        return pt_folder_add_entry(folder, folder->named,
                                   arena); /* the folder can be entered, but not listed */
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
            ok = pt_folder_add_entry(folder, found->d_name, arena);
    }
    closedir(listing);
    return ok;
}

static bool enter(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                  struct pt_arena *arena)
{
    int fd = openat(folder->on_disk ? folder->on_disk->fd : AT_FDCWD, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return pt_fail_errno(arena->findings, name, "open the folder");
    inner->on_disk = pt_share_fd(fd, arena->findings);
    return inner->on_disk != NULL;
}

static void close_folder(struct pt_folder *folder)
{
    pt_release_shared(folder->on_disk);
}

/* A pack keeps all its files, and may have more than the process may hold open. Those are parked: each read
 * opens the name again. */

/* The name of a parked file may have gone to another since. */
static bool check_same_file(const struct pt_file *file, const struct stat *status,
                            struct pt_findings *findings)
{
    return (status->st_dev == file->device && status->st_ino == file->inode) ||
           pt_fail(findings, PT_SOURCE_CHANGED, file->name, NULL, "was replaced while it was being read");
}

static bool read_parked(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                        struct pt_findings *findings)
{
    struct pt_file open = {file->name, file->size,
                           .fd = openat(file->shared->fd, file->location, PT_OPEN_FLAGS)};
    struct stat status;
    bool ok = ((open.fd >= 0 && fstat(open.fd, &status) == 0) ||
               pt_fail_errno(findings, file->name, "open it again")) &&
              check_same_file(file, &status, findings) && pt_file_read(&open, offset, bytes, size, findings);
    pt_file_close(&open);
    return ok;
}

static bool examine_parked(const struct pt_file *file, struct stat *status, struct pt_findings *findings)
{
    return (fstatat(file->shared->fd, file->location, status, 0) == 0 ||
            pt_fail_errno(findings, file->name, "examine it")) &&
           check_same_file(file, status, findings);
}

static bool open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                      struct pt_findings *findings)
{
    static const struct pt_file_ops parked = {.read = read_parked, .examine = examine_parked};
    if (!pt_file_open(file, folder->on_disk->fd, name, findings))
        return false;
    if (pt_fd_is_scarce(file->fd)) {
        pt_file_close(file);
        atomic_fetch_add(&folder->on_disk->holders, 1);
        file->shared = folder->on_disk;
        file->ops = &parked;
        file->location = name;
    }
    return true;
}

const struct pt_byte_source pt_disk_source = {look, read_link, list, enter, close_folder, open_file};
