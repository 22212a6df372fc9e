/* The Hugging Face Hub's cache. An entry, models--ORG--NAME, has refs/BRANCH, which holds a commit id;
 * snapshots/COMMIT/PATH, which is a link to blobs/ETAG; and perhaps trees/COMMIT.json. */
#ifndef PT_PIPELINE_OPEN_HUB_CACHE_H
#define PT_PIPELINE_OPEN_HUB_CACHE_H

#include "base/folder.h"
#include "base/text.h"

/* `path` itself, unless there is no such path and it is a cached ORG/NAME or ORG/NAME@REVISION. NULL, with
 * the cause reported, if it looks like a repository and is neither. A name on the Hub comes back as hf://...
 */
const char *pt_resolve_path(const char *path, struct pt_arena *arena);

bool pt_is_hub_cache(const struct pt_folder *folder);
/* Whether the subfolder `name` is a cache's data set or Space, or the store of blobs that its entries share.
 */
bool pt_is_other_part_of_cache(const struct pt_folder *folder, const char *name);
/* The commit that the entry's ref names, if it has a snapshot of it; else NULL. */
const char *pt_hub_commit(const struct pt_folder *entry, const char *ref, struct pt_arena *arena);

/* What follows "models--" in an entry's name. Any other name is returned whole. */
const char *pt_hub_short_name(const char *name);
/* Whether `part` is in `path`, in upper or lower case. ORG/NAME is also in its entry's name. */
bool pt_is_in_path(const char *part, const char *path);
/* Adds `path`. One that leads through a cache entry is put as "ORG/NAME/REST in FOLDERS". */
void pt_add_repository_path(struct pt_text *text, const char *path);
/* ORG/NAME if pt_resolve_path() takes that to the entry at `path`; else `path`. */
const char *pt_shorten_entry_path(const char *path, struct pt_arena *arena);
/* The entry's name, if the absolute `path` is one of its snapshots; else NULL. */
const char *pt_hub_entry_of_snapshot(const char *path, struct pt_arena *arena);

#endif
