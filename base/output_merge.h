/* Moving a set of files into a folder that exists, which no single rename can do. */
#ifndef PT_BASE_OUTPUT_MERGE_H
#define PT_BASE_OUTPUT_MERGE_H

#include "base/output.h"

/* Where file `index` is to be, in the aside folder. */
const char *pt_merge_new_path(const struct pt_aside *aside, size_t index);

/* Moves the files to the aside's parent. Those that they replace or supersede all leave first, so the folder
 * never holds a mix of old and new. After a failure it is as it was. */
bool pt_merge_files(struct pt_aside *aside, const struct pt_file *files, size_t count,
                    const struct pt_destination *destination);
/* Puts the folder back as it was, if a run was killed in the middle of that. */
bool pt_undo_killed_merge(const struct pt_aside *aside);

#endif
