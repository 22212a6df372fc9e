/* y = W x + b, one element at a time, from any number of runs of its row. */
#ifndef PT_GOLDEN_OPS_LINEAR_H
#define PT_GOLDEN_OPS_LINEAR_H

#include <stddef.h>

#include "golden/ops/tolerance.h"

/* Start it zeroed. */
struct pt_dot {
    double sum, squares; /* of the terms */
};

void pt_dot_add(struct pt_dot *dot, const double *weights, const double *x, size_t count);
struct pt_answer pt_dot_answer(struct pt_dot dot, double bias);

#endif
