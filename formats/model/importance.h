/* How much each column of a target counts when it is quantised: from an imatrix, or estimated. */
#ifndef PT_FORMATS_MODEL_IMPORTANCE_H
#define PT_FORMATS_MODEL_IMPORTANCE_H

#include "formats/model/target_values.h"

/* The columns of a matrix with longer rows all count alike. */
enum { PT_MOST_WEIGHED_COLUMNS = 1 << 18 };

/* One thread's copy of one matrix's importance. It goes on for a chunk past the row's end, as the next rows
 * do. Start it zeroed. */
struct pt_importance_row {
    struct pt_importance of;
    uint64_t matrix;
    float values[PT_MOST_WEIGHED_COLUMNS + PT_ENCODING_CHUNK];
};

/* For up to a chunk of the target's elements from `first`, all in one matrix. */
bool pt_emphasis_at(struct pt_importance_row *row, const struct pt_plan *plan, const struct pt_target *target,
                    uint64_t first, struct pt_emphasis *emphasis);

/* Gives the targets, which have their roles, their sources of importance. It refuses an imatrix of another
 * model. The layers from `first_draft` on are MTP blocks. */
bool pt_choose_importance(struct pt_plan *plan, struct pt_target *const *ordered, uint64_t first_draft,
                          bool has_rms_norms);

/* estimate.c */

/* The norm whose output the matrix multiplies, if its family says. */
const struct pt_target *pt_input_norm(const struct pt_plan *plan, struct pt_target *const *ordered,
                                      const struct pt_target *target);
/* Marks the targets that have no importance, and are of a kind whose importance can be estimated. */
void pt_choose_estimates(struct pt_plan *plan, struct pt_target *const *ordered);
/* Reads what it must of the weights, unless an earlier plan of the pass has. */
bool pt_make_estimates(struct pt_plan *plan);

#endif
