/* An output that replaces a file may be read by no one who could not read that file. */
#ifndef PT_BASE_OUTPUT_ACCESS_H
#define PT_BASE_OUTPUT_ACCESS_H

#include "base/output.h"

/* The mode to create the file with that is to become `path`: private, if it will inherit its access. */
mode_t pt_output_first_mode(const struct pt_destination *destination, const char *folder, const char *path,
                            struct pt_arena *arena);
/* Gives the sink the owner, mode and access list of the file at `path`; or if there is none, those of the
 * first file in `folder` that the destination supersedes. */
bool pt_output_inherit_access(const struct pt_sink *sink, const struct pt_destination *destination,
                              const char *folder, const char *path, struct pt_arena *arena);

#endif
