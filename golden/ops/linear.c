#include "golden/ops/linear.h"

#include <math.h>

/* Several running sums, so that one addition need not wait for the last. Their number is fixed, which makes
 * the result the same on every machine. */
enum { LANES = 8 };
typedef double pair __attribute__((vector_size(2 * sizeof(double))));

static pair pair_at(const double *values)
{
    return (pair){values[0], values[1]};
}

void pt_dot_add(struct pt_dot *dot, const double *weights, const double *x, size_t count)
{
    pair sums[LANES / 2] = {0};
    pair squares[LANES / 2] = {0};
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES) {
        for (size_t lane = 0; lane < LANES; lane += 2) {
            pair terms = pair_at(weights + i + lane) * pair_at(x + i + lane);
            sums[lane / 2] += terms;
            squares[lane / 2] += terms * terms;
        }
    }
    for (size_t i = whole; i < count; i++) {
        dot->sum += weights[i] * x[i];
        dot->squares += pt_square(weights[i] * x[i]);
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        dot->sum += sums[lane / 2][lane % 2];
        dot->squares += squares[lane / 2][lane % 2];
    }
}

/* The bias is one more term, and the result is rounded too. */
struct pt_answer pt_dot_answer(struct pt_dot dot, double bias)
{
    double value = dot.sum + bias;
    return (struct pt_answer){value, sqrt(dot.squares + pt_square(bias) + pt_square(value))};
}
