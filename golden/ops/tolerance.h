/* How far an engine's rounding may take it from an answer in double precision. docs/golden.md derives it. */
#ifndef PT_GOLDEN_OPS_TOLERANCE_H
#define PT_GOLDEN_OPS_TOLERANCE_H

#include <stdint.h>

/* An engine's value passes if it is within tolerance * scale of `value`. The scale is the root sum of squares
 * of all that is rounded on the way to the value, each weighted by its effect on it. A sum that cancels keeps
 * the errors of its terms, so |value| alone would not do. */
struct pt_answer {
    double value, scale;
};

/* What an engine keeps its weights and activations in. It sums in float32 in any case. */
enum pt_precision { PT_PRECISION_F32, PT_PRECISION_F16, PT_PRECISION_BF16, PT_PRECISION_COUNT };

struct pt_precision_info {
    const char *name;
    int bits;            /* of the significand: one rounding has a relative error of at most 2^-bits */
    double least_normal; /* below it errors stop shrinking, so no scale is smaller */
};

enum {
    PT_TOLERANCE_DEVIATIONS = 6,
    PT_TOLERANCE_ROUNDINGS = 3,       /* of any one quantity, to the engine's precision */
    PT_TOLERANCE_FUNCTION_STEPS = 32, /* float32 roundings allowed for exp, sqrt, division and their like */
};

const struct pt_precision_info *pt_precision_info(enum pt_precision precision);

/* For a result that took `steps` float32 roundings: the terms of its sums, and the allowance above. */
double pt_tolerance(enum pt_precision precision, uint64_t steps);

static inline double pt_square(double value)
{
    return value * value;
}

#endif
