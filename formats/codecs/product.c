/* An adapter's product, added to weights. It is compiled once for each CPU level. */
#include "formats/codecs/kernels.h"
#include "formats/codecs/search/lanes.h"

enum { ROWS = 4, COLUMNS = 16 };

INLINED void add_block(const struct pt_product *product, size_t top, size_t rows, size_t column)
{
    lanes sums[ROWS][2];
    UNROLLED
    for (size_t row = 0; row < rows; row++)
        sums[row][0] = sums[row][1] = all(0);
    const float *left = product->left + top * product->rank;
    const float *right = product->right + column;
    for (size_t k = 0; k < product->rank; k++, right += product->stride) {
        lanes low = load_lanes(right);
        lanes high = load_lanes(right + 8);
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            lanes factor = all(left[row * product->rank + k]);
            sums[row][0] = add(sums[row][0], multiply(factor, low));
            sums[row][1] = add(sums[row][1], multiply(factor, high));
        }
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        float *values = product->values + (top + row) * product->stride + column;
        store_lanes(add(load_lanes(values), sums[row][0]), values);
        store_lanes(add(load_lanes(values + 8), sums[row][1]), values + 8);
    }
}

INLINED void add_rows(const struct pt_product *product, size_t top, size_t rows)
{
    size_t whole = product->columns - product->columns % COLUMNS;
    for (size_t column = 0; column < whole; column += COLUMNS)
        add_block(product, top, rows, column);
    for (size_t row = top; row < top + rows; row++) {
        for (size_t column = whole; column < product->columns; column++) {
            float sum = 0;
            for (size_t k = 0; k < product->rank; k++)
                sum += product->left[row * product->rank + k] * product->right[k * product->stride + column];
            product->values[row * product->stride + column] += sum;
        }
    }
}

void AT_LEVEL(add_product)(const struct pt_product *product)
{
    size_t top = 0;
    for (; top + ROWS <= product->rows; top += ROWS)
        add_rows(product, top, ROWS);
    for (; top < product->rows; top++)
        add_rows(product, top, 1);
}
