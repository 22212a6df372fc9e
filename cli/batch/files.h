/* The small files that a batch keeps beside its outputs. */
#ifndef PT_CLI_BATCH_FILES_H
#define PT_CLI_BATCH_FILES_H

#include "base/memory.h"
#include "base/text.h"

/* Without links, or as it is if it leads nowhere. NULL if `path` is, or if memory ran out. */
const char *pt_real_path(const char *path, struct pt_arena *arena);
/* With the folders on the way, as mkdir -p does. */
bool pt_make_folders(const char *path, struct pt_arena *arena);
/* Whole or not at all. Faults go to the text's findings. */
bool pt_replace_file(const char *path, bool is_swept, const struct pt_text *text);

/* Keeps other processes away from a file, which itself cannot be locked because it gets replaced. */
struct pt_guard {
    const char *path; /* of a hidden file beside it */
    int fd;           /* -1 unless held */
};

/* Waits for its turn; if `interruptible`, only until a signal is caught. Sets errno if it fails. Release it
 * in either case. */
bool pt_guard_take(struct pt_guard *guard, const char *path, bool interruptible, struct pt_arena *arena);
void pt_guard_release(struct pt_guard *guard);

#endif
