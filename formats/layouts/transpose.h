#ifndef PT_FORMATS_LAYOUTS_TRANSPOSE_H
#define PT_FORMATS_LAYOUTS_TRANSPOSE_H

#include <stddef.h>
#include <stdint.h>

/* From `rows` by `columns` items of `width` bytes to `columns` rows that lie `to_stride` items apart. */
void pt_transpose_into(uint8_t *to, size_t to_stride, const uint8_t *from, size_t rows, size_t columns,
                       size_t width);

static inline void pt_transpose(uint8_t *to, const uint8_t *from, size_t rows, size_t columns, size_t width)
{
    pt_transpose_into(to, rows, from, rows, columns, width);
}

#endif
