/* Small errands among the files around a pack. */
#ifndef PT_FORMATS_SOURCE_PATHS_H
#define PT_FORMATS_SOURCE_PATHS_H

#include "base/folder.h"

/* Whether the path that opened a folder is a file, and so an archive if the folder names no file. */
bool pt_is_file_path(const char *path);
/* Without links, but for the last component if `is_file`: a Hub cache file is known by its link. */
const char *pt_absolute_path(const char *path, bool is_file, struct pt_arena *arena);

/* pt_folder_look() at `prefix` followed by `name`. The entry's name is the two together. */
struct pt_entry pt_look_in(const struct pt_folder *folder, const char *prefix, const char *name,
                           struct pt_arena *arena);
/* A file of at most 64 KiB with a NUL after it. NULL if `name` is, if there is no such file, or after a
 * reported failure. `opened` may be NULL, and gets the file's description. */
char *pt_read_small_file(const struct pt_folder *folder, const char *name, struct pt_file *opened,
                         struct pt_arena *arena);

#endif
