/* The steps that output_file.c and output_folder.c share. */
#ifndef PT_BASE_OUTPUT_STEPS_H
#define PT_BASE_OUTPUT_STEPS_H

#include "base/output.h"

/* Fails unless `path` is free, or is a file that `destination` allows to be replaced. */
bool pt_output_check_replaceable(const struct pt_destination *destination, const char *path,
                                 struct pt_findings *findings);
/* The folder that holds `path`. */
const char *pt_output_parent(const char *path, struct pt_arena *arena);
/* A hidden name in `folder` that no other writer will choose. */
const char *pt_output_temporary_name(const char *folder, struct pt_arena *arena);
/* Without `replace`, an output that appeared in the meantime is kept and reported. */
bool pt_output_rename(const char *from, const char *to, bool replace, struct pt_findings *findings);
/* Makes the folder's new names durable, where the filesystem can. */
void pt_output_sync_folder(const char *path);

#endif
