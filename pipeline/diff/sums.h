/* What comparing two runs of numbers adds up to. */
#ifndef PT_PIPELINE_DIFF_SUMS_H
#define PT_PIPELINE_DIFF_SUMS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Start it zeroed. A long double holds any 64-bit integer, and the square of any double. */
struct pt_sums {
    long double aa, bb, ab, squared_error, largest_error; /* over the places where both are finite */
    long double weighted_aa, weighted_error;
    uint64_t differing;  /* in value; a NaN equals a NaN */
    uint64_t unmeasured; /* of those, where either is not finite */
    uint64_t nonfinite[2];
    bool bits_differ;
};

void pt_sum_floats(struct pt_sums *sums, const float *a, const float *b, size_t count);
/* Leaves `bits_differ` to the caller. */
void pt_sum_pair(struct pt_sums *sums, long double a, long double b);
/* These add to the two weighted sums, which mean nothing if any place is `unmeasured`. */
void pt_weigh_floats(struct pt_sums *sums, const float *a, const float *b, const float *importance,
                     size_t count);
void pt_weigh_pair(struct pt_sums *sums, long double a, long double b, float importance);
void pt_merge_sums(struct pt_sums *sums, const struct pt_sums *more);

#endif
