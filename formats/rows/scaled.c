/* Values of narrow floats, or of 8-bit integers, that have a scale for each block. */
#include <math.h>

#include "formats/rows/codec.h"

static size_t decode_scaled_run(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t count, float *values)
{
    const struct pt_scaled *scaled = &piece->tensor->scaled;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    size_t width = scaled->block_columns ? scaled->block_columns : columns;
    size_t per_byte = pt_type_info(scaled->code_type)->block_elements;
    count = PT_MIN(count, PT_SCALE_BATCH * width - column % width);
    decoders->decode[scaled->code_type](
        piece->planes[PT_PLANE_CODES].bytes + (row * columns + column) / per_byte, values, count / per_byte);

    float scales[PT_SCALE_BATCH];
    size_t blocks = pt_divide_up(column % width + count, width);
    uint64_t scale_row = scaled->block_rows ? row / scaled->block_rows : 0;
    pt_decode_plane(piece, PT_PLANE_SCALES, decoders,
                    scale_row * pt_divide_up(columns, width) + column / width, blocks, scales);
    float global = scaled->global ? pt_float_at(piece->planes[PT_PLANE_GLOBAL].bytes, 0) : 1;
    for (size_t block = 0, done = 0; block < blocks; block++) {
        float scale = scaled->global == PT_GLOBAL_OVER ? scales[block] / global : scales[block] * global;
        size_t end = PT_MIN(count, (block + 1) * width - column % width);
        for (; scaled->use == PT_SCALE_DIVIDES && done < end; done++)
            values[done] /= scale;
        for (; done < end; done++)
            values[done] *= scale;
    }
    for (size_t i = 0; scaled->use == PT_SCALE_IS_ABSMAX && i < count; i++)
        values[i] *= PT_ONE_127TH;
    return count;
}

static void decode_scaled(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *values)
{
    pt_decode_by_rows(decode_scaled_run, piece, decoders, first, count, values);
}

/* No finite code reaches 2^16. */
static bool screen_scaled(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    const struct pt_scaled *scaled = &piece->tensor->scaled;
    pt_screen_fn *screen = decoders->may_be_nonfinite[scaled->code_type];
    float global = scaled->global ? fabsf(pt_float_at(piece->planes[PT_PLANE_GLOBAL].bytes, 0)) : 1;
    return scaled->use == PT_SCALE_DIVIDES || !(global > 0x1p-50F && global < 0x1p50F) ||
           pt_plane_has_large(piece, PT_PLANE_SCALES, decoders, 0x1p60F) ||
           (screen && screen(piece->planes[PT_PLANE_CODES].bytes, piece->planes[PT_PLANE_CODES].size));
}

const struct pt_value_codec pt_scaled_values = {.decode = decode_scaled, .may_be_nonfinite = screen_scaled};
