/* Where an output is written until it is whole. */
#ifndef PT_BASE_OUTPUT_ASIDE_H
#define PT_BASE_OUTPUT_ASIDE_H

#include <sys/types.h>

#include "base/memory.h"

/* A hidden file or folder, ".packtool-KEY-RANDOM.partial". Its writer holds a lock on it, so one with no lock
 * was left by a run that was killed. KEY stands for the output: where locks do not reach across machines,
 * only a rival for that same output can be taken for dead, and it then fails. */
struct pt_aside {
    struct pt_arena *arena;
    const char *folder; /* that it lies in */
    const char *stem;   /* its name up to RANDOM */
    const char *path;   /* NULL while there is none */
    int lock;           /* open while `path` is set */
};

bool pt_aside_init(struct pt_aside *aside, const char *folder, const char *key, struct pt_arena *arena);
/* Removes what killed runs left there under the same key. It lists the whole folder. */
bool pt_aside_sweep(const struct pt_aside *aside);
/* False if the folder holds an aside of any key, or cannot be listed. */
bool pt_is_swept(const char *folder);
/* A file with no name, which not even SIGKILL leaves behind; or -1 if the system has none. */
int pt_aside_open_nameless(const struct pt_aside *aside, mode_t mode);

/* These set errno when they fail. */

/* Names a nameless file `path`, or creates a file of that mode there if `*fd` is -1. */
bool pt_name_file(int *fd, const char *path, mode_t mode);
/* The same, as the aside itself. */
bool pt_aside_make_file(struct pt_aside *aside, int *fd, mode_t mode);
bool pt_aside_make_folder(struct pt_aside *aside);
/* Takes over what a killed run of this user left at `path`. It stays where it is. */
bool pt_aside_adopt(struct pt_aside *aside, const char *path);

/* These may be called when there is none. */
void pt_aside_remove(struct pt_aside *aside);
void pt_aside_release(struct pt_aside *aside);

#endif
