/* A folder beside a repository of the Hub: which of its files stand for which, and which of the absent ones
 * the pack needs. */
#ifndef PT_PIPELINE_OPEN_COMPARISON_H
#define PT_PIPELINE_OPEN_COMPARISON_H

#include "base/hub/repository.h"
#include "pipeline/open/traces.h"

enum pt_need {
    PT_NEED_NONE,     /* the user did not choose it, or it is no part of the pack that was named */
    PT_NEED_USED,     /* the model runs without it, though perhaps in another way */
    PT_NEED_REQUIRED, /* so is all that the user chose */
};

struct pt_compared_file {
    const char *name; /* its path from the folder, as the repository has it */
    const struct pt_hub_file *listed;
    const char *local; /* the name that it has in the folder; NULL if it is absent */
    /* From the folder, a file that may hold some of it: a partial download, or a copy whose name the pack
     * cannot use. May be NULL. */
    const char *trace;
    enum pt_need need;
    bool is_hashed;                     /* it is a file of the pack that was opened */
    const struct pt_compared_file *set; /* the same for an index and its parts; else NULL */
};

struct pt_comparison {
    struct pt_arena arena;
    struct pt_download download;
    struct pt_trace_finder finder;
    struct pt_hub_repository *repository;
    const char *title;                      /* ORG/NAME at the start of its commit id */
    bool is_pinned;                         /* the commit is that of the download's record */
    PT_LIST(struct pt_compared_file) files; /* those in and under the folder, sorted by name */
    const struct pt_compared_file *named;   /* the weights that the user named; may be NULL */
};

/* The repository is that of `against`, or if that is NULL the one that the download recorded. NULL after a
 * reported failure. */
struct pt_comparison *pt_compare_with_hub(const char *path, const char *select, const char *against,
                                          bool to_mend, struct pt_findings *findings);
/* Takes NULL too. */
void pt_comparison_free(struct pt_comparison *comparison);

/* Gives the files of a pack the Hub's digests, in place of any other record. Weights that the Hub has no file
 * for are an error. `where` is as for pt_find_origin(). */
void pt_take_hub_records(struct pt_pack *pack, const struct pt_comparison *comparison, const char *where);
/* What the digests of the pack's files do not show: the files that the folder lacks, but for those that have
 * a finding already; text files that are cut; and the other files of the repository, by their sizes. */
void pt_report_comparison(const struct pt_comparison *comparison, struct pt_findings *findings);

#endif
