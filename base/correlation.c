#include "base/correlation.h"

#include <math.h>

void pt_correlation_add(struct pt_correlation *sums, double x, double y)
{
    if (!isfinite(x) || !isfinite(y))
        return;
    sums->count++;
    sums->x += x;
    sums->y += y;
    sums->xx += x * x;
    sums->yy += y * y;
    sums->xy += x * y;
}

/* Rounding leaves a constant with a trace of variance, which must not count as any. */
static double variance(double count, double sum, double squares)
{
    double spread = count * squares - sum * sum;
    return spread > 1e-10 * count * squares ? spread / (count * count) : 0;
}

static double covariance(const struct pt_correlation *sums)
{
    return (sums->count * sums->xy - sums->x * sums->y) / (sums->count * sums->count);
}

double pt_correlation_x_variance(const struct pt_correlation *sums)
{
    return variance(sums->count, sums->x, sums->xx);
}

double pt_correlation_r(const struct pt_correlation *sums)
{
    double spread = pt_correlation_x_variance(sums) * variance(sums->count, sums->y, sums->yy);
    return spread > 0 ? covariance(sums) / sqrt(spread) : NAN;
}

double pt_correlation_slope(const struct pt_correlation *sums)
{
    double spread = pt_correlation_x_variance(sums);
    return spread > 0 ? covariance(sums) / spread : NAN;
}
