#ifndef PT_FORMATS_ROWS_STRIDED_H
#define PT_FORMATS_ROWS_STRIDED_H

#include "geometry/pack.h"

/* Reads `size` bytes from byte `at` of the plane of a segment that has strides. Both are whole elements. */
bool pt_read_strided(const struct pt_pack *pack, const struct pt_segment *segment, uint64_t at, size_t size,
                     uint8_t *bytes);

#endif
