/* Values of 4-bit codes whose scales and offsets are bytes, with scales of their own. */
#include <float.h>

#include "formats/rows/codec.h"

enum { GROUPS_IN_BLOCK = PT_NESTED_BLOCK / PT_NESTED_GROUP };

/* Whole groups, as far as the end of their block. */
static size_t decode_nested_run(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t count, float *values)
{
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    uint64_t first = (row * columns + column) / PT_NESTED_GROUP;
    uint64_t block = row * pt_divide_up(columns, PT_NESTED_BLOCK) + column / PT_NESTED_BLOCK;
    size_t groups = PT_MIN(count, PT_NESTED_BLOCK - column % PT_NESTED_BLOCK) / PT_NESTED_GROUP;
    float factors[2][GROUPS_IN_BLOCK];
    for (unsigned which = 0; which < 2; which++) {
        float of_block = pt_plane_value(piece, decoders, PT_PLANE_BLOCK_SCALES + which, block);
        for (size_t i = 0; i < groups; i++)
            factors[which][i] = of_block * (float)piece->planes[PT_PLANE_SCALES + which].bytes[first + i];
    }
    pt_decode_with_offsets(decoders, piece->planes[PT_PLANE_CODES].bytes + first * PT_NESTED_GROUP / 2,
                           factors[0], factors[1], PT_NESTED_GROUP, groups, values);
    return groups * PT_NESTED_GROUP;
}

static void decode_nested(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *values)
{
    pt_decode_by_rows(decode_nested_run, piece, decoders, first, count, values);
}

/* A byte times a code is below 2^12. */
static bool screen_nested(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    return pt_plane_has_large(piece, PT_PLANE_BLOCK_SCALES, decoders, FLT_MAX / 0x1p13F) ||
           pt_plane_has_large(piece, PT_PLANE_BLOCK_OFFSETS, decoders, FLT_MAX / 0x1p13F);
}

const struct pt_value_codec pt_nested_values = {.decode = decode_nested, .may_be_nonfinite = screen_nested};
