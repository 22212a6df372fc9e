/* Input files, opened read-only and read by position, so that threads can share one. A mapping would turn
 * a file that shrinks into a crash. */
#ifndef PT_BASE_FILE_H
#define PT_BASE_FILE_H

#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>

#include "base/findings.h"

/* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
#define PT_OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

struct pt_crc {
    bool known;
    uint32_t value;
    bool is_confirmed; /* by a pass over the whole file */
};

/* What the last of its holders closes: a descriptor, or whatever starts with this and has `dispose`. */
struct pt_shared {
    atomic_uint holders;
    int fd;
    void (*dispose)(struct pt_shared *shared);
};
/* Takes `fd` over, even if it fails. */
struct pt_shared *pt_share_fd(int fd, struct pt_findings *findings);
/* Takes NULL too. */
void pt_release_shared(struct pt_shared *shared);
/* Whether `fd` lies in the upper half of what the process may open, where none should be held for long. */
bool pt_fd_is_scarce(int fd);

struct pt_file;

/* For a file that has no descriptor of its own. */
struct pt_file_ops {
    bool (*read)(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                 struct pt_findings *findings);
    bool (*examine)(const struct pt_file *file, struct stat *status, struct pt_findings *findings);
    /* Only a file that is fetched has these three. A size of 0 takes back all that was expected of it. */
    void (*expect)(const struct pt_file *file, uint64_t offset, uint64_t size);
    bool (*peek)(const struct pt_file *file, uint64_t offset, void *bytes, size_t size, uint64_t likely_end,
                 struct pt_findings *findings);
    void (*keep)(const struct pt_file *file, uint64_t offset, uint64_t size, bool keeps);
};

struct pt_file {
    const char *name; /* relative to the pack's folder */
    uint64_t size;
    int fd;       /* -1 for a file that is only described, as a container describes its source */
    dev_t device; /* with `inode`, the file on disk: for an archive's member, the archive */
    ino_t inode;
    struct timespec modified;
    uint64_t start;    /* where it lies in `fd`: 0, but for a member */
    struct pt_crc crc; /* of a zip's member that is read in place */
    struct {
        uint64_t size;
        struct timespec modified;
    } opened;                 /* all of `fd`, as it was found */
    struct pt_shared *shared; /* holds `fd` for all members of an archive, or what `ops` need; may be NULL */
    const struct pt_file_ops *ops; /* if set, `fd` is -1 */
    const char *location;          /* where those find the file */
    struct pt_remote_file *remote; /* the same, for one that is fetched */
    const char *listed_digest;     /* as its source lists it: a SHA-256, or Git's id; may be NULL */
    uint8_t *held;                 /* all of it, if its pack keeps that in memory */
};

/* `name` is relative to the folder `folder_fd`, and must outlive the file. */
bool pt_file_open(struct pt_file *file, int folder_fd, const char *name, struct pt_findings *findings);
/* The same for a descriptor, which is the file's from here on. */
bool pt_file_adopt(struct pt_file *file, int fd, const char *name, struct pt_findings *findings);
/* Lets the file's copies use its descriptor, in place of one each. */
bool pt_file_share(struct pt_file *file, struct pt_findings *findings);
/* A copy that is closed on its own. */
bool pt_file_reopen(struct pt_file *copy, const struct pt_file *file, struct pt_findings *findings);
/* Turns the file into a part of itself. */
void pt_file_narrow(struct pt_file *file, const char *name, uint64_t start, uint64_t size);
void pt_file_close(struct pt_file *file);

/* All `size` bytes, which the caller knows to lie within the file. */
bool pt_file_read(const struct pt_file *file, uint64_t offset, void *bytes, size_t size,
                  struct pt_findings *findings);
/* The same into a new buffer with a NUL after it, for the caller to free. */
char *pt_file_load(const struct pt_file *file, uint64_t offset, size_t size, struct pt_findings *findings);

/* Whether its bytes come over the network, so that each unexpected read waits for a request. */
static inline bool pt_file_is_fetched(const struct pt_file *file)
{
    return file->ops && file->ops->expect && !file->held;
}

/* Says that each of these bytes will be read once, after those that were expected before. A fetched file gets
 * them ahead of time, and keeps them until then. Other files need nothing. The range is cut to the file. */
void pt_file_expect(const struct pt_file *file, uint64_t offset, uint64_t size);
/* Takes back what was expected and has not been read, of all files that are fetched with this one. */
void pt_file_expect_nothing(const struct pt_file *file);
/* Keeps these bytes for peeks, even after their expected read, until it is called again with `keeps` false.
 */
void pt_file_keep(const struct pt_file *file, uint64_t offset, uint64_t size, bool keeps);
/* A read that is not the expected one, so the bytes are still kept for that. It will probably be followed by
 * others, up to `likely_end`. */
bool pt_file_peek(const struct pt_file *file, uint64_t offset, void *bytes, size_t size, uint64_t likely_end,
                  struct pt_findings *findings);

/* Of the file on disk, as it is now. */
bool pt_file_examine(const struct pt_file *file, struct stat *status, struct pt_findings *findings);
/* Reads all of a file that has a CRC. */
bool pt_file_check_crc(const struct pt_file *file, struct pt_findings *findings);
/* Fails if the file was written since it was opened, or has changed since its CRC was taken. */
bool pt_file_check_unchanged(const struct pt_file *file, struct pt_findings *findings);

#endif
