#include "formats/layouts/transpose.h"

#include <string.h>

#include "base/memory.h"

/* In bands of rows, so that both sides use whole cache lines. */
static inline void transpose_as(uint8_t *to, const uint8_t *from, size_t rows, size_t columns, size_t width)
{
    enum { SIDE = 16 };
    for (size_t top = 0; top < rows; top += SIDE) {
        size_t height = PT_MIN(rows - top, (size_t)SIDE);
        for (size_t column = 0; column < columns; column++) {
            for (size_t row = top; row < top + height; row++)
                memcpy(to + (column * rows + row) * width, from + (row * columns + column) * width, width);
        }
    }
}

void pt_transpose(uint8_t *to, const uint8_t *from, size_t rows, size_t columns, size_t width)
{
    /* Constant widths let the compiler drop the calls. */
    if (width == 2)
        transpose_as(to, from, rows, columns, 2);
    else if (width == 4)
        transpose_as(to, from, rows, columns, 4);
    else
        transpose_as(to, from, rows, columns, width);
}
