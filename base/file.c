#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"

enum { CRC_BLOCK_BYTES = 256 << 10 };

struct pt_shared *pt_share_fd(int fd, struct pt_findings *findings)
{
    struct pt_shared *shared = pt_alloc(findings, 1, sizeof *shared);
    if (shared)
        *shared = (struct pt_shared){1, fd, NULL};
    else
        close(fd);
    return shared;
}

void pt_release_shared(struct pt_shared *shared)
{
    if (!shared || atomic_fetch_sub(&shared->holders, 1) > 1)
        return;
    if (shared->dispose) {
        shared->dispose(shared);
        return;
    }
    close(shared->fd);
    free(shared);
}

/* The system gives out the lowest free number, so a high one means that all below it are in use. */
bool pt_fd_is_scarce(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd >= limit.rlim_cur / 2;
}

bool pt_file_open(struct pt_file *file, int folder_fd, const char *name, struct pt_findings *findings)
{
    return pt_file_adopt(file, openat(folder_fd, name, PT_OPEN_FLAGS), name, findings);
}

bool pt_file_adopt(struct pt_file *file, int fd, const char *name, struct pt_findings *findings)
{
    *file = (struct pt_file){.name = name, .fd = fd};
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0) {
        pt_report_errno(findings, name, "open it");
    } else if (!S_ISREG(status.st_mode)) {
        pt_report(findings, PT_NOT_A_PACK, name, NULL, "is not a regular file");
    } else {
        file->size = file->opened.size = (uint64_t)status.st_size;
        file->device = status.st_dev;
        file->inode = status.st_ino;
        file->modified = file->opened.modified = status.st_mtim;
        return true;
    }
    pt_file_close(file);
    return false;
}

bool pt_file_share(struct pt_file *file, struct pt_findings *findings)
{
    file->shared = pt_share_fd(file->fd, findings);
    if (!file->shared)
        file->fd = -1;
    return file->shared != NULL;
}

bool pt_file_reopen(struct pt_file *copy, const struct pt_file *file, struct pt_findings *findings)
{
    *copy = *file;
    if (file->shared)
        atomic_fetch_add(&file->shared->holders, 1);
    if (file->shared || file->ops)
        return true;
    copy->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    return copy->fd >= 0 || pt_fail_errno(findings, file->name, "open it");
}

void pt_file_narrow(struct pt_file *file, const char *name, uint64_t start, uint64_t size)
{
    file->name = name;
    file->start += start;
    file->size = size;
}

void pt_file_close(struct pt_file *file)
{
    if (file->fd >= 0 && !file->shared)
        close(file->fd);
    pt_release_shared(file->shared);
    file->fd = -1;
    file->shared = NULL;
    file->ops = NULL;
}

bool pt_file_read(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                  struct pt_findings *findings)
{
    /* What lies past a member's end is its neighbour's. */
    bool inside = offset <= file->size && size <= file->size - offset;
    if (inside && file->held) {
        memcpy(bytes, file->held + offset, size);
        return true;
    }
    if (inside && file->ops)
        return file->ops->read(file, offset, bytes, size, findings);
    for (size_t done = 0; done < size;) {
        off_t at = (off_t)(file->start + offset + done);
        ssize_t got = inside ? pread(file->fd, (char *)bytes + done, size - done, at) : 0;
        if (got == 0)
            return pt_fail(findings, PT_SOURCE_CHANGED, file->name, NULL, "shrank while it was being read");
        if (got < 0 && errno != EINTR)
            return pt_fail_errno(findings, file->name, "read it");
        if (got > 0)
            done += (size_t)got;
    }
    return true;
}

void pt_file_expect(const struct pt_file *file, uint64_t offset, uint64_t size)
{
    if (pt_file_is_fetched(file) && offset < file->size && size > 0)
        file->ops->expect(file, offset, PT_MIN(size, file->size - offset));
}

void pt_file_expect_nothing(const struct pt_file *file)
{
    if (pt_file_is_fetched(file))
        file->ops->expect(file, 0, 0);
}

void pt_file_keep(const struct pt_file *file, uint64_t offset, uint64_t size, bool keeps)
{
    if (pt_file_is_fetched(file) && offset < file->size)
        file->ops->keep(file, offset, PT_MIN(size, file->size - offset), keeps);
}

bool pt_file_peek(const struct pt_file *file, uint64_t offset, void *bytes, size_t size, uint64_t likely_end,
                  struct pt_findings *findings)
{
    return pt_file_is_fetched(file) && offset <= file->size && size <= file->size - offset
               ? file->ops->peek(file, offset, bytes, size, PT_MIN(likely_end, file->size), findings)
               : pt_file_read(file, offset, bytes, size, findings);
}

bool pt_file_examine(const struct pt_file *file, struct stat *status, struct pt_findings *findings)
{
    return file->ops ? file->ops->examine(file, status, findings)
                     : fstat(file->fd, status) == 0 || pt_fail_errno(findings, file->name, "examine it");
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

bool pt_file_check_crc(const struct pt_file *file, struct pt_findings *findings)
{
    if (!file->crc.known || file->crc.is_confirmed)
        return true;
    size_t most = PT_MIN(file->size, (uint64_t)CRC_BLOCK_BYTES);
    uint8_t *block = pt_alloc(findings, most, 1);
    bool ok = block != NULL;
    uLong crc = 0;
    for (uint64_t at = 0; ok && at < file->size; at += most) {
        size_t size = PT_MIN(file->size - at, most);
        ok = pt_file_read(file, at, block, size, findings);
        crc = crc32_z(crc, block, size);
    }
    free(block);
    return ok && (crc == file->crc.value ||
                  pt_fail(findings, PT_BAD_ARCHIVE, file->name, NULL,
                          "is corrupt: its CRC-32 is %08lx, and its zip archive records %08" PRIx32, crc,
                          file->crc.value));
}

bool pt_file_check_unchanged(const struct pt_file *file, struct pt_findings *findings)
{
    struct stat status;
    if (!pt_file_examine(file, &status, findings))
        return false;
    if ((uint64_t)status.st_size != file->opened.size ||
        status.st_mtim.tv_sec != file->opened.modified.tv_sec ||
        status.st_mtim.tv_nsec != file->opened.modified.tv_nsec)
        return pt_fail(findings, PT_SOURCE_CHANGED, file->name, NULL, "changed while it was being read");
    return pt_file_check_crc(file, findings);
}
