/* The steps that files and folders share. */
#ifndef PT_BASE_OUTPUT_STEPS_H
#define PT_BASE_OUTPUT_STEPS_H

#include <sys/stat.h>

#include "base/output.h"

bool pt_sink_sync(const struct pt_sink *sink, struct pt_findings *findings);
bool pt_sink_close(struct pt_sink *sink, struct pt_findings *findings);

bool pt_output_is_input(const struct pt_destination *destination, const struct stat *status);
/* Where `path` leads, through any links that it ends in, even to a file that is not there yet. But a link
 * into a Hub cache, an Ollama store or git-annex is replaced itself: other names share what it leads to. */
const char *pt_output_find_target(const char *path, struct pt_arena *arena);
/* Fails unless `path` is free, or is a file that `destination` allows to be replaced. */
bool pt_output_check_replaceable(const struct pt_destination *destination, const char *path,
                                 struct pt_findings *findings);
/* The folder that holds `path`. */
const char *pt_output_parent(const char *path, struct pt_arena *arena);
const char *pt_output_join(const char *folder, const char *name, struct pt_arena *arena);
/* pt_aside_init() for what is to be renamed to `path`. */
bool pt_output_aside_beside(struct pt_aside *aside, const char *path, struct pt_arena *arena);
/* Fails if a subfolder of `root` that `name` lies in is no folder: a link could lead outside. */
bool pt_output_subfolders(const char *root, const char *name, bool create, struct pt_arena *arena);
/* Without `replace`, an output that appeared in the meantime is kept and reported. */
bool pt_output_rename(const char *from, const char *to, bool replace, struct pt_findings *findings);
/* Makes the folder's new names durable, where the filesystem can. */
void pt_output_sync_folder(const char *path);

/* Turns lstat()'s answer into stat()'s, unless the link leads nowhere. */
bool pt_output_follow_link(const char *path, struct stat *status, struct pt_findings *findings);

/* An output that replaces a file may be read by no one who could not read that file (output_access.c). */

/* The mode to create the file with that is to become `path`: private, if it will inherit its access. 0
 * after a failure. */
mode_t pt_output_first_mode(const struct pt_destination *destination, const char *folder, const char *path,
                            struct pt_arena *arena);
/* Gives the sink the owner, mode and access list of the file at `path`; or if there is none, those of the
 * first file in `folder` that the destination supersedes. */
bool pt_output_inherit_access(const struct pt_sink *sink, const struct pt_destination *destination,
                              const char *folder, const char *path, struct pt_arena *arena);

#endif
