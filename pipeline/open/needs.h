/* Which files of a repository a folder should have, by their names and by what the folder has of them. */
#ifndef PT_PIPELINE_OPEN_NEEDS_H
#define PT_PIPELINE_OPEN_NEEDS_H

#include "pipeline/open/comparison.h"

/* These take a path. An index is no weight file. */
bool pt_names_weights(const char *name);
bool pt_names_index(const char *name);

/* Sets each file's `need` and `set`, and the comparison's `named`. `named` is the one that the user named, or
 * NULL. */
bool pt_find_needs(struct pt_comparison *comparison, struct pt_compared_file *named);

#endif
