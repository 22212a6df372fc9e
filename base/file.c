#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

bool pt_file_open(struct pt_file *file, int folder_fd, const char *name, struct pt_findings *findings)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    *file = (struct pt_file){.name = name, .fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0) {
        pt_report_errno(findings, name, "open it");
    } else if (!S_ISREG(status.st_mode)) {
        pt_report(findings, PT_NOT_A_PACK, name, NULL, "is not a regular file");
    } else {
        file->size = (uint64_t)status.st_size;
        file->device = status.st_dev;
        file->inode = status.st_ino;
        file->modified = status.st_mtim;
        return true;
    }
    pt_file_close(file);
    return false;
}

void pt_file_close(struct pt_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

bool pt_file_read(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                  struct pt_findings *findings)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return pt_fail(findings, PT_SOURCE_CHANGED, file->name, NULL, "shrank while it was being read");
        if (got < 0 && errno != EINTR)
            return pt_fail_errno(findings, file->name, "read it");
        if (got > 0)
            done += (size_t)got;
    }
    return true;
}

char *pt_file_load(const struct pt_file *file, uint64_t offset, size_t size, struct pt_findings *findings)
{
    char *bytes = pt_alloc(findings, size + 1, 1);
    if (bytes && !pt_file_read(file, offset, bytes, size, findings)) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

bool pt_file_check_unchanged(const struct pt_file *file, struct pt_findings *findings)
{
    struct stat status;
    if (fstat(file->fd, &status) != 0)
        return pt_fail_errno(findings, file->name, "examine it");
    if ((uint64_t)status.st_size != file->size || status.st_mtim.tv_sec != file->modified.tv_sec ||
        status.st_mtim.tv_nsec != file->modified.tv_nsec)
        return pt_fail(findings, PT_SOURCE_CHANGED, file->name, NULL, "changed while it was being read");
    return true;
}
