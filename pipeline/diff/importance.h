/* The steps of a diff that has an importance matrix. */
#ifndef PT_PIPELINE_DIFF_IMPORTANCE_H
#define PT_PIPELINE_DIFF_IMPORTANCE_H

#include "pipeline/diff/diff.h"

/* Checks that the imatrix is A's, and gives each pair that will be compared its entry. */
bool pt_assign_entries(struct pt_diff *diff);

/* One job's view of a pair's entry. Set the first two members, and free() `importance`. */
struct pt_weigher {
    const struct pt_imatrix *imatrix;
    const struct pt_pair *pair;
    float *importance; /* of the columns of `matrix` */
    uint64_t matrix;
};

/* The importance of the values from `position` on. `count` is cut to the end of their row. NULL on failure.
 */
const float *pt_importance_at(struct pt_weigher *weigher, uint64_t position, size_t *count);

/* Sets `overall`. */
void pt_sum_up_importance(struct pt_diff *diff);

#endif
