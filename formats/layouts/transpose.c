#include "formats/layouts/transpose.h"

#include <string.h>

#include "base/memory.h"
#include "formats/layouts/shuffles.h"

enum { CACHE_LINE = 64, BAND_ROWS = 16, MOST_SIDE = 16 };

struct matrices {
    uint8_t *to;
    const uint8_t *from;
    size_t rows, columns, to_stride;
};

static inline void move_items(struct matrices both, size_t top, size_t bottom, size_t left, size_t right,
                              size_t width)
{
    for (size_t column = left; column < right; column++) {
        for (size_t row = top; row < bottom; row++)
            memcpy(both.to + (column * both.to_stride + row) * width,
                   both.from + (row * both.columns + column) * width, width);
    }
}

/* A square whose rows are one vector each. An interleave rotates the bits of each item's index by one, so
 * log2(side) of them exchange row and column. */
static inline __attribute__((always_inline)) void move_square(struct matrices both, size_t top, size_t left,
                                                              size_t width)
{
    const size_t side = sizeof(bytes16) / width;
    bytes16 vectors[MOST_SIDE];
    bytes16 mixed[MOST_SIDE];
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        memcpy(&vectors[i], both.from + ((top + i) * both.columns + left) * width, sizeof(bytes16));
#pragma GCC unroll 4
    for (size_t done = 1; done < side; done *= 2) {
#pragma GCC unroll 8
        for (size_t i = 0; i < side / 2; i++)
            interleave_items(vectors[i], vectors[i + side / 2], width, &mixed[2 * i]);
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            vectors[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        memcpy(both.to + ((left + i) * both.to_stride + top) * width, &vectors[i], sizeof(bytes16));
}

/* In bands of rows that fill one cache line of each column. */
static inline __attribute__((always_inline)) void transpose_in_squares(struct matrices both, size_t width)
{
    const size_t side = sizeof(bytes16) / width;
    size_t rows = both.rows - both.rows % side;
    size_t columns = both.columns - both.columns % side;
    for (size_t band = 0; band < rows; band += CACHE_LINE / width) {
        size_t bottom = PT_MIN(rows, band + CACHE_LINE / width);
        for (size_t left = 0; left < columns; left += side) {
            for (size_t top = band; top < bottom; top += side)
                move_square(both, top, left, width);
        }
    }
    move_items(both, 0, rows, columns, both.columns, width);
    move_items(both, rows, both.rows, 0, both.columns, width);
}

void pt_transpose_into(uint8_t *to, size_t to_stride, const uint8_t *from, size_t rows, size_t columns,
                       size_t width)
{
    struct matrices both = {.from = from, .rows = rows, .columns = columns, .to_stride = to_stride};
    both.to = to;
    if (width == 1) {
        transpose_in_squares(both, 1);
    } else if (width == 2) {
        transpose_in_squares(both, 2);
    } else if (width == 4) {
        transpose_in_squares(both, 4);
    } else {
        for (size_t top = 0; top < rows; top += BAND_ROWS)
            move_items(both, top, PT_MIN(rows, top + BAND_ROWS), 0, columns, width);
    }
}
