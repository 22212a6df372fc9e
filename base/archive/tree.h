/* An archive as a tree of folders, for base/folder.c. No name or link in it is ever given to the system, so
 * none can lead outside. A `place` is a folder's path with "/" after it, or "" for the top. */
#ifndef PT_BASE_ARCHIVE_TREE_H
#define PT_BASE_ARCHIVE_TREE_H

#include "base/archive/kind.h"
#include "base/folder.h"

/* Takes the file over, even if it fails and gives NULL. */
struct pt_archive *pt_archive_open(struct pt_file *file, const struct pt_archive_kind *kind,
                                   struct pt_findings *findings);
/* Opening holds it once; the last release closes it. */
struct pt_archive *pt_archive_hold(struct pt_archive *archive);
void pt_archive_release(struct pt_archive *archive);

/* These are base/folder.h's functions, for a folder that lies in an archive. */
struct pt_entry pt_archive_look(const struct pt_folder *folder, const char *name);
bool pt_archive_open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                          struct pt_findings *findings);
const char *pt_archive_read_link(const struct pt_folder *folder, const char *name);
/* The place of a subfolder, or NULL after a failure. */
const char *pt_archive_enter(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
/* Fills in the folder's entries, unsorted. */
bool pt_archive_list(struct pt_folder *folder, struct pt_arena *arena);

#endif
