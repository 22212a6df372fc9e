/* The seam of byte sources: where a pack's folders and files come from. base/folder.h and base/file.h call
 * these. */
#ifndef PT_BASE_BYTE_SOURCE_H
#define PT_BASE_BYTE_SOURCE_H

#include "base/folder.h"

/* A `name` may lie in a subfolder, or go through "..". Each function reports its own failure. */
struct pt_byte_source {
    struct pt_entry (*look)(const struct pt_folder *folder, const char *name);
    /* What the link says, unresolved; NULL if it is none. */
    const char *(*read_link)(const struct pt_folder *folder, const char *name, struct pt_arena *arena);
    /* Calls pt_folder_add_entry() for each name at the top level. `path` is for messages. */
    bool (*list)(struct pt_folder *folder, const char *path, struct pt_arena *arena);
    /* Sets the members of `inner` that are the source's own. It is closed even if this fails. */
    bool (*enter)(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                  struct pt_arena *arena);
    void (*close)(struct pt_folder *folder);
    /* Gives the file its size, its device and inode, and a descriptor or `ops`. `opened` must be what
     * examining it gives while it is unchanged. */
    bool (*open_file)(const struct pt_folder *folder, const char *name, struct pt_file *file,
                      struct pt_findings *findings);
};

extern const struct pt_byte_source pt_disk_source, pt_archive_source, pt_hub_source;

bool pt_folder_add_entry(struct pt_folder *folder, const char *name, struct pt_arena *arena);

#endif
