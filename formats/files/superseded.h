/* What an older model leaves where a new one is written: the same weights' name in other parts, and the files
 * that a loader would take for the new model's. */
#ifndef PT_FORMATS_FILES_SUPERSEDED_H
#define PT_FORMATS_FILES_SUPERSEDED_H

#include "base/output.h"

/* The files that a batch wrote before. */
struct pt_earlier_files {
    const char *const *names; /* NULL, or ends with NULL */
    bool spares_unlisted;     /* no other file goes, even under `force` */
};

/* Sets `destination->superseded` to what must leave `folder` when `files` are written there: under `force`,
 * the other forms of their names, and the earlier files. Fails if a file
 * would stay that could be loaded in the new model's place, or as a part of it. */
bool pt_find_superseded(struct pt_destination *destination, const char *folder, const struct pt_file *files,
                        size_t count, struct pt_earlier_files earlier, struct pt_arena *arena);

#endif
