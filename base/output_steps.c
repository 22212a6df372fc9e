#include "base/output_steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.h"

enum { MAX_LINKS = 40 };

bool pt_sink_write(const struct pt_sink *sink, uint64_t offset, const void *bytes, size_t size,
                   struct pt_findings *findings)
{
    int fd = sink->parked_at ? open(sink->parked_at, O_WRONLY | O_CLOEXEC) : sink->fd;
    bool ok = fd >= 0;
    for (size_t done = 0; ok && done < size;) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        ok = put >= 0 || errno == EINTR;
        if (put > 0)
            done += (size_t)put;
    }
    if (!ok)
        pt_report_errno(findings, sink->name, "write it");
    if (sink->parked_at && fd >= 0)
        ok &= pt_sink_close(&(struct pt_sink){sink->name, .fd = fd}, findings);
    return ok;
}

bool pt_sink_sync(const struct pt_sink *sink, struct pt_findings *findings)
{
    return fsync(sink->fd) == 0 || pt_fail_errno(findings, sink->name, "write it");
}

bool pt_sink_close(struct pt_sink *sink, struct pt_findings *findings)
{
    int closed = close(sink->fd);
    sink->fd = -1;
    return closed == 0 || pt_fail_errno(findings, sink->name, "write it");
}

bool pt_output_follow_link(const char *path, struct stat *status, struct pt_findings *findings)
{
    struct stat target;
    if (!S_ISLNK(status->st_mode))
        return true;
    if (stat(path, &target) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES ||
               pt_fail_errno(findings, path, "examine it");
    *status = target;
    return true;
}

static const char *resolve_links(const char *path, struct pt_arena *arena)
{
    char target[PATH_MAX];
    for (int links = 0; path && links < MAX_LINKS; links++) {
        ssize_t length = readlink(path, target, sizeof target);
        if (length < 0)
            return path;
        /* The system may forbid following a link, as it does another user's in /tmp. */
        struct stat status;
        if (stat(path, &status) != 0 && errno != ENOENT) {
            pt_report_errno(arena->findings, path, "follow the link");
            return NULL;
        }
        const char *slash = *target == '/' ? NULL : strrchr(path, '/');
        path = pt_arena_format(arena, "%.*s%.*s", slash ? (int)(slash + 1 - path) : 0, path, (int)length,
                               target);
    }
    return path;
}

const char *pt_output_find_target(const char *path, struct pt_arena *arena)
{
    const char *target = resolve_links(path, arena);
    return target && pt_matches_any(target, PT_PATTERNS("blobs/*", "*/blobs/*", "*/annex/objects/*"))
               ? path
               : target;
}

bool pt_output_is_input(const struct pt_destination *destination, const struct stat *status)
{
    for (size_t i = 0; i < destination->input_count; i++) {
        if (destination->inputs[i].device == status->st_dev && destination->inputs[i].inode == status->st_ino)
            return true;
    }
    return false;
}

bool pt_output_check_replaceable(const struct pt_destination *destination, const char *path,
                                 struct pt_findings *findings)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || pt_fail_errno(findings, path, "create it");
    if (!pt_output_follow_link(path, &status, findings))
        return false;
    if (pt_output_is_input(destination, &status))
        return pt_fail_advised(
            findings, PT_BAD_OUTPUT,
            "Nothing is changed in place. Give -o another name, and then move that over the input.", path,
            NULL, "is an input, and inputs are never replaced");
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return pt_fail(findings, PT_BAD_OUTPUT, path, NULL, "is %s, and the output is a file",
                       S_ISDIR(status.st_mode) ? "a folder" : "a device, pipe or socket");
    return destination->force || pt_fail(findings, PT_OUTPUT_EXISTS, path, NULL, "already exists");
}

/* Root may use the reserved blocks. A filesystem that states no size is given the benefit of the doubt. */
static bool check_room(const struct statvfs *disk, const char *path, uint64_t bytes,
                       struct pt_findings *findings)
{
    uint64_t room = (uint64_t)(geteuid() == 0 ? disk->f_bfree : disk->f_bavail) * disk->f_frsize;
    return disk->f_blocks == 0 || bytes <= room ||
           pt_fail(findings, PT_NO_SPACE, path, NULL,
                   "needs %" PRIu64 " bytes, and its disk has %" PRIu64 " free", bytes, room);
}

bool pt_output_check_space(const char *path, uint64_t bytes, struct pt_arena *arena)
{
    const char *parent = pt_output_parent(path, arena);
    struct statvfs disk;
    if (!parent)
        return false;
    if (statvfs(path, &disk) != 0 && statvfs(parent, &disk) != 0)
        return errno == ENOSYS || pt_fail_errno(arena->findings, path, "create it");
    return check_room(&disk, path, bytes, arena->findings);
}

bool pt_sink_check_space(const struct pt_sink *sink, uint64_t bytes, struct pt_findings *findings)
{
    struct statvfs disk;
    return fstatvfs(sink->fd, &disk) != 0 || check_room(&disk, sink->name, bytes, findings);
}

/* Where the last name in `path` starts and ends. */
static size_t find_last_name(const char *path, size_t *end)
{
    size_t start = strlen(path);
    while (start > 1 && path[start - 1] == '/')
        start--;
    *end = start;
    while (start > 0 && path[start - 1] != '/')
        start--;
    return start;
}

const char *pt_output_parent(const char *path, struct pt_arena *arena)
{
    size_t end = 0;
    size_t length = find_last_name(path, &end);
    return length ? pt_arena_format(arena, "%.*s", (int)length, path) : ".";
}

const char *pt_output_join(const char *folder, const char *name, struct pt_arena *arena)
{
    return pt_arena_format(arena, "%s%s%s", folder, pt_ends_with(folder, "/") ? "" : "/", name);
}

bool pt_output_aside_beside(struct pt_aside *aside, const char *path, struct pt_arena *arena)
{
    size_t end = 0;
    size_t start = find_last_name(path, &end);
    const char *name = pt_arena_format(arena, "%.*s", (int)(end - start), path + start);
    const char *parent = name ? pt_output_parent(path, arena) : NULL;
    return parent && pt_aside_init(aside, parent, name, arena);
}

bool pt_output_subfolders(const char *root, const char *name, bool create, struct pt_arena *arena)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *path = pt_arena_format(arena, "%s/%.*s", root, (int)(slash - name), name);
        if (!path)
            return false;
        struct stat status;
        bool exists = lstat(path, &status) == 0;
        if (!exists && errno != ENOENT)
            return pt_fail_errno(arena->findings, path, "examine it");
        if (exists && !S_ISDIR(status.st_mode))
            return pt_fail(arena->findings, PT_BAD_OUTPUT, path, NULL,
                           "is a file or a link, and the output has a folder there");
        if (create && mkdir(path, 0777) != 0 && errno != EEXIST)
            return pt_fail_errno(arena->findings, path, "create the folder");
    }
    return true;
}

bool pt_output_rename(const char *from, const char *to, bool replace, struct pt_findings *findings)
{
    int result = replace ? rename(from, to) : renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    if (result != 0 && !replace && (errno == EINVAL || errno == ENOSYS)) {
        /* NFS and some FUSE filesystems lack the flag. */
        struct stat status;
        if (lstat(to, &status) == 0)
            errno = EEXIST;
        else if (errno == ENOENT)
            result = rename(from, to);
    }
    if (result != 0 && (errno == EEXIST || errno == ENOTEMPTY))
        return pt_fail(findings, PT_OUTPUT_EXISTS, to, NULL,
                       "was created by another program in the meantime");
    return result == 0 || pt_fail_errno(findings, to, "create it");
}

void pt_output_sync_folder(const char *path)
{
    /* The output is complete and named by now, so a failure here must not make the run look failed. */
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}
