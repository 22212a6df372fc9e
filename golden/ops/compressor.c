#include "golden/ops/compressor.h"

#include <math.h>
#include <stddef.h>

void pt_compressor_add_ape(const struct pt_compressor *compressor, uint64_t position, struct pt_answer *row)
{
    uint64_t width = pt_compressor_row_width(compressor);
    const double *ape = compressor->ape + position % compressor->ratio * width;
    for (uint64_t column = 0; column < width; column++) {
        double score = row[column].value + ape[column];
        double squares = pt_square(row[column].scale) + pt_square(ape[column]) + pt_square(score);
        row[column] = (struct pt_answer){score, sqrt(squares)};
    }
}

/* Where a column of the entry finds its share of a row. The previous group's rows are the negative ones. */
static ptrdiff_t place(const struct pt_compressor *compressor, ptrdiff_t row, uint64_t column)
{
    uint64_t half = compressor->overlaps && row >= 0 ? compressor->width : 0;
    return row * (ptrdiff_t)pt_compressor_row_width(compressor) + (ptrdiff_t)(half + column);
}

/* Each column has a softmax of its own: y = sum of w * value. An error in a value moves y by w times as much,
 * and one in a score by w * (value - y) times. */
static struct pt_answer pool_column(const struct pt_compressor *compressor, ptrdiff_t first, uint64_t column,
                                    const struct pt_answer *values, const struct pt_answer *scores)
{
    ptrdiff_t end = (ptrdiff_t)compressor->ratio;
    double most = -INFINITY;
    for (ptrdiff_t row = first; row < end; row++)
        most = fmax(most, scores[place(compressor, row, column)].value);

    double total = 0;
    double pooled = 0;
    for (ptrdiff_t row = first; row < end; row++) {
        ptrdiff_t at = place(compressor, row, column);
        double weight = exp(scores[at].value - most);
        total += weight;
        pooled += weight * values[at].value;
    }
    pooled /= total;

    double squares = pt_square(pooled);
    for (ptrdiff_t row = first; row < end; row++) {
        ptrdiff_t at = place(compressor, row, column);
        double weight = exp(scores[at].value - most) / total;
        squares += pt_square(weight) * (pt_square(values[at].scale) + pt_square(values[at].value) +
                                        pt_square((values[at].value - pooled) * scores[at].scale));
    }
    return (struct pt_answer){pooled, sqrt(squares)};
}

void pt_compressor_pool(const struct pt_compressor *compressor, uint64_t group,
                        const struct pt_answer *values, const struct pt_answer *scores,
                        struct pt_answer *entry)
{
    ptrdiff_t first = compressor->overlaps && group > 0 ? -(ptrdiff_t)compressor->ratio : 0;
    for (uint64_t column = 0; column < compressor->width; column++)
        entry[column] = pool_column(compressor, first, column, values, scores);
}

/* The gain is the stored weight itself. An error in one column reaches the others through the mean square. */
void pt_compressor_normalise(const struct pt_compressor *compressor, struct pt_answer *entry)
{
    double width = (double)compressor->width;
    double mean_square = compressor->epsilon;
    for (uint64_t column = 0; column < compressor->width; column++)
        mean_square += pt_square(entry[column].value) / width;
    double shared = 0;
    for (uint64_t column = 0; column < compressor->width; column++)
        shared += pt_square(entry[column].value * entry[column].scale / (width * mean_square));

    for (uint64_t column = 0; column < compressor->width; column++) {
        double factor = compressor->gain[column] / sqrt(mean_square);
        double value = entry[column].value * factor;
        double squares = pt_square(entry[column].scale * factor) + pt_square(value) * (1 + shared);
        entry[column] = (struct pt_answer){value, sqrt(squares)};
    }
}
