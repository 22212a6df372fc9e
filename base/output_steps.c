#include "base/output_steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

bool pt_sink_write(const struct pt_sink *sink, uint64_t offset, const void *bytes, size_t size,
                   struct pt_findings *findings)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(sink->fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put < 0 && errno != EINTR)
            return pt_fail_errno(findings, sink->name, "write it");
        if (put > 0)
            done += (size_t)put;
    }
    return true;
}

bool pt_output_check_replaceable(const struct pt_destination *destination, const char *path,
                                 struct pt_findings *findings)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || pt_fail_errno(findings, path, "create it");
    if (stat(path, &status) == 0) {
        for (size_t i = 0; i < destination->input_count; i++) {
            const struct pt_file *input = &destination->inputs[i];
            if (input->device == status.st_dev && input->inode == status.st_ino)
                return pt_fail(findings, PT_BAD_OUTPUT, path, NULL,
                               "is an input, and inputs are never replaced");
        }
        if (!S_ISREG(status.st_mode))
            return pt_fail(findings, PT_BAD_OUTPUT, path, NULL, "is %s, and the output is a file",
                           S_ISDIR(status.st_mode) ? "a folder" : "a device, pipe or socket");
    }
    return destination->force || pt_fail(findings, PT_OUTPUT_EXISTS, path, NULL, "already exists");
}

/* Root may use the reserved blocks. A filesystem that states no size is given the benefit of the doubt. */
bool pt_output_check_space(const char *path, uint64_t bytes, struct pt_arena *arena)
{
    const char *parent = pt_output_parent(path, arena);
    struct statvfs disk;
    if (!parent)
        return false;
    if (statvfs(path, &disk) != 0 && statvfs(parent, &disk) != 0)
        return pt_fail_errno(arena->findings, path, "create it");
    uint64_t room = (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
    return disk.f_blocks == 0 || bytes <= room ||
           pt_fail(arena->findings, PT_NO_SPACE, path, NULL,
                   "needs %" PRIu64 " bytes, and its disk has %" PRIu64 " free", bytes, room);
}

const char *pt_output_parent(const char *path, struct pt_arena *arena)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length ? pt_arena_format(arena, "%.*s", (int)length, path) : ".";
}

const char *pt_output_temporary_name(const char *folder, struct pt_arena *arena)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != (ssize_t)sizeof random)
        random = (uint64_t)getpid(); /* still safe: the name is created exclusively */
    return pt_arena_format(arena, "%s/.packtool-%016" PRIx64 ".partial", folder, random);
}

bool pt_output_rename(const char *from, const char *to, bool replace, struct pt_findings *findings)
{
    int result = replace ? rename(from, to) : renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    if (result != 0 && !replace && (errno == EINVAL || errno == ENOSYS)) {
        /* NFS and some FUSE filesystems lack the flag. */
        struct stat status;
        if (lstat(to, &status) == 0)
            errno = EEXIST;
        else
            result = rename(from, to);
    }
    if (result != 0 && errno == EEXIST)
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
