#include "golden/ops/linear.h"

#include <math.h>

/* Several running sums, so that one addition need not wait for the last. Their number is fixed, which makes
 * the result the same on every machine. */
enum { LANES = 4 };

void pt_dot_add(struct pt_dot *dot, const double *weights, const double *x, size_t count)
{
    double sums[LANES] = {0};
    double squares[LANES] = {0};
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            double term = weights[i + lane] * x[i + lane];
            sums[lane] += term;
            squares[lane] += term * term;
        }
    }
    for (size_t i = whole; i < count; i++) {
        dot->sum += weights[i] * x[i];
        dot->squares += pt_square(weights[i] * x[i]);
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        dot->sum += sums[lane];
        dot->squares += squares[lane];
    }
}

/* The bias is one more term, and the result is rounded too. */
struct pt_answer pt_dot_answer(struct pt_dot dot, double bias)
{
    double value = dot.sum + bias;
    return (struct pt_answer){value, sqrt(dot.squares + pt_square(bias) + pt_square(value))};
}
