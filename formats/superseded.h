/* What an older model leaves where a new one is written: the same weights' name in other parts, and the files
 * that a loader would take for the new model's. */
#ifndef PT_FORMATS_SUPERSEDED_H
#define PT_FORMATS_SUPERSEDED_H

#include "base/output.h"

/* Whether both names are forms of one set of weights: NAME.gguf or NAME.safetensors, whole, as a part of any
 * count, or as an index. */
bool pt_are_forms_of_one_name(const char *a, const char *b);

/* Sets `destination->superseded` to what must leave `folder` when `files` are written there: under `force`,
 * the other forms of their names, and those of `known`, which is NULL or ends with NULL. Fails if a file
 * would stay that could be loaded in the new model's place, or as a part of it. */
bool pt_find_superseded(struct pt_destination *destination, const char *folder, const struct pt_file *files,
                        size_t count, const char *const *known, struct pt_arena *arena);

#endif
