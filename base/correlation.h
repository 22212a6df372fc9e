/* Pearson's correlation of pairs of numbers. Start it zeroed. */
#ifndef PT_BASE_CORRELATION_H
#define PT_BASE_CORRELATION_H

struct pt_correlation {
    double count, x, y, xx, yy, xy;
};

/* A pair that is not finite is left out. */
void pt_correlation_add(struct pt_correlation *sums, double x, double y);

/* NaN if either side is constant. */
double pt_correlation_r(const struct pt_correlation *sums);
/* The factor that best turns x into y. */
double pt_correlation_slope(const struct pt_correlation *sums);
double pt_correlation_x_variance(const struct pt_correlation *sums);

#endif
