#include "golden/ops/tolerance.h"

#include <math.h>

const struct pt_precision_info *pt_precision_info(enum pt_precision precision)
{
    static const struct pt_precision_info table[PT_PRECISION_COUNT] = {
        [PT_PRECISION_F32] = {"f32", 24, 0x1p-126},
        [PT_PRECISION_F16] = {"f16", 11, 0x1p-14},
        [PT_PRECISION_BF16] = {"bf16", 8, 0x1p-126},
    };
    return &table[precision];
}

/* An error spread evenly over [-u, u] has the variance u^2 / 3, and independent errors add as variances. */
double pt_tolerance(enum pt_precision precision, uint64_t steps)
{
    double stored = ldexp(1, -pt_precision_info(precision)->bits);
    double variance = (PT_TOLERANCE_ROUNDINGS * pt_square(stored) + (double)steps * pt_square(0x1p-24)) / 3;
    return PT_TOLERANCE_DEVIATIONS * sqrt(variance);
}
