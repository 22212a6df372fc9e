/* The byte source of archives. No name or link in it is ever given to the system, so none can lead outside. A
 * `place` is a folder's path with "/" after it, or "" for the top. */
#ifndef PT_BASE_ARCHIVE_TREE_H
#define PT_BASE_ARCHIVE_TREE_H

#include "base/archive/kind.h"
#include "base/folder.h"

/* Takes the file over, even if it fails and gives NULL. The folder that gets the archive closes it. */
struct pt_archive *pt_archive_open(struct pt_file *file, const struct pt_archive_kind *kind,
                                   struct pt_findings *findings);

#endif
