/* The file that a repair builds aside. It outlasts a run that is stopped, and the next goes on from it. */
#ifndef PT_PIPELINE_REPAIR_DRAFT_H
#define PT_PIPELINE_REPAIR_DRAFT_H

#include "base/output.h"
#include "pipeline/repair/zeros.h"

struct pt_draft {
    /* Set by the caller. */
    const char *folder; /* on the disk of the file that it will become */
    const char *prefix; /* of its name, before the digest */
    const char *digest;
    const struct pt_file *truth; /* the Hub's */
    mode_t mode;
    const struct pt_run *run;
    struct pt_arena *arena;

    struct pt_aside aside;
    struct pt_sink sink;
    uint64_t size;
    bool is_fetched; /* all of it came from the Hub, and none from a damaged file */
    bool matches;
};

/* Takes over what an earlier run left, if one of `traces` is that. They are paths on disk. */
bool pt_draft_resume(struct pt_draft *draft, const char *const *traces, size_t count);
/* Keeps what it can of `seed`, and fetches the rest: the tail, and then the runs of zeros. Without a seed, or
 * if the draft is a whole fetch already, this is pt_draft_fetch(). */
bool pt_draft_patch(struct pt_draft *draft, const struct pt_file *seed);
/* Fetches all of it. */
bool pt_draft_fetch(struct pt_draft *draft);
/* Unless it was renamed, it stays for another run or is removed. */
void pt_draft_close(struct pt_draft *draft, bool keep);

/* Whether a path is named as a draft is. */
bool pt_names_draft(const char *path);

#endif
