/* DeepSeek-V4's compressor, between its two projections (linear.h) and its rope (rope.h). */
#ifndef PT_GOLDEN_OPS_COMPRESSOR_H
#define PT_GOLDEN_OPS_COMPRESSOR_H

#include <stdbool.h>

#include "golden/ops/tolerance.h"

struct pt_compressor {
    uint64_t ratio; /* positions in a group; each finished group gives one entry */
    uint64_t width; /* of an entry */
    bool overlaps;  /* a position's row is twice as wide: its lower half is for the next group's entry */
    double epsilon;
    const double *ape;  /* `ratio` rows */
    const double *gain; /* `width` values */
};

static inline uint64_t pt_compressor_row_width(const struct pt_compressor *compressor)
{
    return compressor->overlaps ? 2 * compressor->width : compressor->width;
}

/* Turns a position's row of wgate * x into its scores. */
void pt_compressor_add_ape(const struct pt_compressor *compressor, uint64_t position, struct pt_answer *row);

/* `values` and `scores` point at the first row of group `group`. Unless that is 0, an overlapping compressor
 * also reads the rows of the group before it. */
void pt_compressor_pool(const struct pt_compressor *compressor, uint64_t group,
                        const struct pt_answer *values, const struct pt_answer *scores,
                        struct pt_answer *entry);

/* RMSNorm, in place. */
void pt_compressor_normalise(const struct pt_compressor *compressor, struct pt_answer *entry);

#endif
