#include "pipeline/diff/sums.h"

#include <math.h>
#include <string.h>

/* Sums that do not wait for each other, so that the compiler can use vectors without reordering any. */
enum { LANES = 4 };

void pt_sum_pair(struct pt_sums *sums, long double a, long double b)
{
    if (!isfinite(a) || !isfinite(b)) {
        bool differs = a != b && !(isnan(a) && isnan(b));
        sums->nonfinite[0] += !isfinite(a);
        sums->nonfinite[1] += !isfinite(b);
        sums->differing += differs;
        sums->unmeasured += differs;
        return;
    }
    long double error = fabsl(a - b);
    sums->aa += a * a;
    sums->bb += b * b;
    sums->ab += a * b;
    sums->squared_error += error * error;
    sums->largest_error = error > sums->largest_error ? error : sums->largest_error;
    sums->differing += a != b;
}

void pt_merge_sums(struct pt_sums *sums, const struct pt_sums *more)
{
    sums->aa += more->aa;
    sums->bb += more->bb;
    sums->ab += more->ab;
    sums->squared_error += more->squared_error;
    sums->weighted_aa += more->weighted_aa;
    sums->weighted_error += more->weighted_error;
    sums->largest_error = fmaxl(sums->largest_error, more->largest_error);
    sums->differing += more->differing;
    sums->unmeasured += more->unmeasured;
    sums->nonfinite[0] += more->nonfinite[0];
    sums->nonfinite[1] += more->nonfinite[1];
    sums->bits_differ |= more->bits_differ;
}

/* In these two, `count` is a multiple of 2 * LANES. */
static struct pt_sums sum_same(const float *a, size_t count)
{
    double aa[2 * LANES] = {0};
    for (size_t at = 0; at < count; at += 2 * LANES) {
        for (size_t lane = 0; lane < 2 * LANES; lane++)
            aa[lane] += (double)a[at + lane] * (double)a[at + lane];
    }
    struct pt_sums sums = {0};
    for (size_t lane = 0; lane < 2 * LANES; lane++)
        sums.aa += aa[lane];
    sums.bb = sums.ab = sums.aa;
    return sums;
}

static struct pt_sums sum_different(const float *a, const float *b, size_t count)
{
    double aa[LANES] = {0};
    double bb[LANES] = {0};
    double ab[LANES] = {0};
    double squared[LANES] = {0};
    double largest[LANES] = {0};
    for (size_t at = 0; at < count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            double x = (double)a[at + lane];
            double y = (double)b[at + lane];
            double error = fabs(x - y);
            aa[lane] += x * x;
            bb[lane] += y * y;
            ab[lane] += x * y;
            squared[lane] += error * error;
            largest[lane] = error > largest[lane] ? error : largest[lane];
        }
    }
    struct pt_sums sums = {0};
    for (size_t lane = 0; lane < LANES; lane++)
        pt_merge_sums(&sums, &(struct pt_sums){aa[lane], bb[lane], ab[lane], squared[lane],
                                               .largest_error = largest[lane]});
    for (size_t i = 0; i < count; i++)
        sums.differing += a[i] != b[i];
    return sums;
}

void pt_sum_floats(struct pt_sums *sums, const float *a, const float *b, size_t count)
{
    bool bits_differ = memcmp((const void *)a, (const void *)b, count * sizeof *a) != 0;
    sums->bits_differ |= bits_differ;
    size_t done = count - count % (2 * LANES);
    struct pt_sums fast = bits_differ ? sum_different(a, b, done) : sum_same(a, done);
    /* No squares of finite floats overflow a double, so the sums show whether there was any other. */
    if (isfinite(fast.aa + fast.bb))
        pt_merge_sums(sums, &fast);
    else
        done = 0;
    for (; done < count; done++)
        pt_sum_pair(sums, a[done], b[done]);
}

void pt_weigh_pair(struct pt_sums *sums, long double a, long double b, float importance)
{
    if (isfinite(a) && isfinite(b)) {
        sums->weighted_aa += importance * a * a;
        sums->weighted_error += importance * (a - b) * (a - b);
    }
}

void pt_weigh_floats(struct pt_sums *sums, const float *a, const float *b, const float *importance,
                     size_t count)
{
    double aa[LANES] = {0};
    double squared[LANES] = {0};
    size_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            double x = (double)a[done + lane];
            double error = x - (double)b[done + lane];
            aa[lane] += (double)importance[done + lane] * x * x;
            squared[lane] += (double)importance[done + lane] * error * error;
        }
    }
    for (size_t lane = 1; lane < LANES; lane++) {
        aa[0] += aa[lane];
        squared[0] += squared[lane];
    }
    if (isfinite(aa[0] + squared[0])) {
        sums->weighted_aa += aa[0];
        sums->weighted_error += squared[0];
    } else {
        done = 0;
    }
    for (; done < count; done++)
        pt_weigh_pair(sums, a[done], b[done], importance[done]);
}
