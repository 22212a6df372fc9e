/* The folder that a pack lies in, on disk, in an archive or on the Hub. Reach its files only through these
 * functions. */
#ifndef PT_BASE_FOLDER_H
#define PT_BASE_FOLDER_H

#include <stdint.h>

#include "base/file.h"
#include "base/memory.h"

enum pt_entry_kind { PT_ENTRY_ABSENT, PT_ENTRY_FILE, PT_ENTRY_FOLDER, PT_ENTRY_OTHER };

struct pt_entry {
    const char *name;
    enum pt_entry_kind kind; /* of a link's target, so a dangling link is absent */
    bool is_link;
    uint64_t size;
};

/* A name that a manifest gives to a file of the folder. */
struct pt_alias {
    const char *name, *target;
};

struct pt_folder {
    const struct pt_byte_source *source;
    struct pt_shared *on_disk;
    struct pt_archive *archive;
    struct pt_hub_repository *repository;
    const char *place;              /* within the archive or the repository; empty at its top */
    const struct pt_alias *aliases; /* if set, the folder holds these alone, as links; sorted by name */
    size_t alias_count;
    PT_LIST(struct pt_entry) entries; /* the top level, sorted bytewise */
    const char *named;                /* the file that the path named, or NULL if it named the folder */
    struct pt_findings *findings;     /* for a look that fails */
};

/* Opens the folder `path`, or the one that holds the file `path`. A link to a file is not resolved first: the
 * siblings of a Hub cache file lie beside the link. An archive opens as its top folder, with `named` NULL.
 * Close the folder even if this fails; its files and inner folders stay usable. */
bool pt_folder_open(struct pt_folder *folder, const char *path, struct pt_arena *arena);
/* The same on disk, for names that are known already. It has no `entries`, and an archive is just a file. */
bool pt_folder_open_unlisted(struct pt_folder *folder, const char *path, struct pt_arena *arena);
/* Opens and lists the subfolder `name`. */
bool pt_folder_open_inner(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                          struct pt_arena *arena);
/* Shows the folder as a manifest describes it. The aliases must outlive every file that is opened. */
bool pt_folder_use_aliases(struct pt_folder *folder, const struct pt_alias *aliases, size_t count,
                           struct pt_arena *arena);
void pt_folder_close(struct pt_folder *folder);

/* For these, `name` may lie in a subfolder or go through "..". Whatever leads out of an archive is absent. */
struct pt_entry pt_folder_look(const struct pt_folder *folder, const char *name);
bool pt_folder_open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                         struct pt_findings *findings);
/* What the link `name` says, unresolved. NULL if it is no link, or after a failed allocation. */
const char *pt_folder_read_link(const struct pt_folder *folder, const char *name, struct pt_arena *arena);

/* Opens the one file that a user has named, whatever it holds. One on the Hub is first read whole, and
 * checked. `path` becomes its name. */
bool pt_open_named_file(struct pt_file *file, const char *path, struct pt_findings *findings);

/* Whether the `length` bytes at `part`, which lie between slashes of a path, are "", "." or "..". */
bool pt_is_dot_part(const char *part, size_t length);
/* Whether a name that came from a file stays inside its folder: relative, with no empty, "." or ".." part. */
bool pt_is_safe_name(const char *name);

#endif
