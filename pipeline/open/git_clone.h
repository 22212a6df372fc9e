/* A Git clone that uses LFS. Its index has the id of each file's pointer, and a pointer follows from the
 * file's SHA-256 and size; so a file is checked without Git's objects, and after `git lfs prune`. */
#ifndef PT_PIPELINE_OPEN_GIT_CLONE_H
#define PT_PIPELINE_OPEN_GIT_CLONE_H

#include "base/sha.h"
#include "pipeline/open/origin.h"

struct pt_git_entry {
    const char *name;
    uint8_t id[PT_SHA1_BYTES];
};

struct pt_git_clone {
    PT_LIST(struct pt_git_entry) entries;   /* sorted */
    PT_LIST(struct pt_named_bytes) objects; /* of LFS, by SHA-256; only where there is no index to use */
};

/* False unless `prefix`, which is empty or ends with a slash, leads to the top of such a clone. Close it in
 * either case. */
bool pt_git_clone_open(struct pt_git_clone *clone, const struct pt_folder *folder, const char *prefix,
                       struct pt_arena *arena);
void pt_git_clone_close(struct pt_git_clone *clone);

/* `path` is from the top of the clone. */
struct pt_origin_record pt_git_record(const struct pt_git_clone *clone, const char *path, uint64_t size,
                                      struct pt_arena *arena);
bool pt_lfs_pointer_id(const char *sha256, uint64_t size, struct pt_sha_text *id,
                       struct pt_findings *findings);

/* For these two, `git` leads to the .git folder, and ends with a slash. */

/* ORG/NAME of the first remote that is on the Hub; NULL if there is none. */
const char *pt_git_hub_repository(const struct pt_folder *folder, const char *git, struct pt_arena *arena);
/* The commit that is checked out; NULL if it cannot be told. */
const char *pt_git_head(const struct pt_folder *folder, const char *git, struct pt_arena *arena);

#endif
