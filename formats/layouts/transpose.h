#ifndef PT_FORMATS_LAYOUTS_TRANSPOSE_H
#define PT_FORMATS_LAYOUTS_TRANSPOSE_H

#include <stddef.h>
#include <stdint.h>

/* From `rows` by `columns` items of `width` bytes to `columns` by `rows`. */
void pt_transpose(uint8_t *to, const uint8_t *from, size_t rows, size_t columns, size_t width);

#endif
