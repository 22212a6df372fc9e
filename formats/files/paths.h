/* Looking at the files around a pack. */
#ifndef PT_FORMATS_FILES_PATHS_H
#define PT_FORMATS_FILES_PATHS_H

#include "base/folder.h"
#include "base/json.h"

bool pt_is_dangling_path(const char *path);
/* Without links, but for the last component if `is_file`: a Hub cache file is known by its link. A name on
 * the Hub gives a path that is on no disk and ends as its snapshot's would, so that the two give the same
 * names. */
const char *pt_absolute_path(const char *path, bool is_file, struct pt_arena *arena);

/* pt_folder_look() at `prefix` followed by `name`. The entry's name is the two together. */
struct pt_entry pt_look_in(const struct pt_folder *folder, const char *prefix, const char *name,
                           struct pt_arena *arena);
/* A file of at most 64 KiB with a NUL after it. NULL if `name` is, if there is no such file, or after a
 * reported failure. */
char *pt_read_small_file(const struct pt_folder *folder, const char *name, struct pt_arena *arena);

/* For the caller to cJSON_Delete(); NULL if the folder has no such file that parses. */
cJSON *pt_peek_at_json(const struct pt_folder *folder, const char *name);

#endif
