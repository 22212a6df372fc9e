/* How a download keeps a file: where its bytes lie, the lock that its downloader takes, and the link or the
 * record that follows the file. */
#ifndef PT_PIPELINE_REPAIR_KEEPING_H
#define PT_PIPELINE_REPAIR_KEEPING_H

#include "formats/rows/jobs.h"
#include "pipeline/open/comparison.h"

/* All paths are absolute. */
struct pt_keeping {
    const struct pt_comparison *comparison;
    const struct pt_compared_file *file;
    struct pt_arena *arena;

    const char *path;   /* by which the pack knows the file */
    const char *target; /* where its bytes lie: in the cache, the blob */
    const char *draft_folder, *draft_prefix;
    const char *lock_path, *metadata; /* either may be NULL */
    const char *link_text;            /* what `path` should say, if it is to be the cache's link */
    double downloaded;                /* when, in seconds; 0 if that is not known */
    int lock;
};

/* Touches nothing. If the file is a link and not the cache's, `follows_link` mends what that leads to, and
 * else the link is replaced. */
bool pt_find_keeping(struct pt_keeping *keeping, const struct pt_comparison *comparison,
                     const struct pt_compared_file *file, bool follows_link, struct pt_arena *arena);
/* Makes the folders that the file needs, and waits for its lock. */
bool pt_begin_keeping(struct pt_keeping *keeping, const struct pt_run *run);
/* For a file that is whole: whether its link or record is as its downloader would have left it. Removes a
 * record that a killed run had written aside. */
bool pt_check_keeping(const struct pt_keeping *keeping, const struct pt_file *file);
/* Once `target` is whole: writes the link or the record. */
bool pt_record_keeping(const struct pt_keeping *keeping);
void pt_end_keeping(struct pt_keeping *keeping);

#endif
