/* Input files, opened read-only and read by position, so that threads can share one. A mapping would turn
 * a file that shrinks into a crash. */
#ifndef PT_BASE_FILE_H
#define PT_BASE_FILE_H

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/findings.h"

struct pt_file {
    const char *name; /* relative to the pack's folder */
    uint64_t size;
    int fd; /* -1 for a file that is only described, as a container describes its source */
    dev_t device;
    ino_t inode;
    struct timespec modified;
};

/* `name` is relative to the folder `folder_fd`, and must outlive the file. */
bool pt_file_open(struct pt_file *file, int folder_fd, const char *name, struct pt_findings *findings);
void pt_file_close(struct pt_file *file);

/* All `size` bytes, which the caller knows to lie within the file. */
bool pt_file_read(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                  struct pt_findings *findings);
/* The same into a new buffer with a NUL after it, for the caller to free. */
char *pt_file_load(const struct pt_file *file, uint64_t offset, size_t size, struct pt_findings *findings);

/* Fails if the file was written since it was opened. */
bool pt_file_check_unchanged(const struct pt_file *file, struct pt_findings *findings);

#endif
