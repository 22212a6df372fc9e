#include "formats/rows/codec.h"

#include <math.h>

const struct pt_value_codec *pt_value_codec(const struct pt_tensor *tensor)
{
    static const struct pt_value_codec none = {0};
    static const struct pt_value_codec *const codecs[PT_CODEC_COUNT] = {
        [PT_CODEC_PLAIN] = &pt_block_values,
        [PT_CODEC_GGML] = &pt_block_values,
        [PT_CODEC_OPAQUE] = &none,
        [PT_CODEC_AFFINE] = &pt_affine_values,
        [PT_CODEC_SCALED] = &pt_scaled_values,
        [PT_CODEC_TABLE] = &pt_table_values,
        [PT_CODEC_TRELLIS] = &pt_trellis_values,
        [PT_CODEC_NESTED] = &pt_nested_values,
    };
    return codecs[tensor->codec];
}

void pt_decode_plane(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders,
                     uint64_t first, size_t count, float *values)
{
    enum pt_type type = piece->tensor->type;
    decoders->decode[type](piece->planes[plane].bytes + first * pt_type_info(type)->block_bytes, values,
                           count);
}

bool pt_plane_has_large(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders,
                        float limit)
{
    uint64_t count = piece->planes[plane].size / pt_type_info(piece->tensor->type)->block_bytes;
    unsigned large = 0;
    for (uint64_t at = 0; at < count; at += PT_SCALE_BATCH) {
        float values[PT_SCALE_BATCH];
        size_t taken = PT_MIN(count - at, (uint64_t)PT_SCALE_BATCH);
        pt_decode_plane(piece, plane, decoders, at, taken, values);
        for (size_t i = 0; i < taken; i++)
            large |= !(fabsf(values[i]) < limit);
    }
    return large;
}

void pt_decode_with_offsets(const struct pt_decoders *decoders, const uint8_t *codes, const float *scales,
                            const float *offsets, size_t group, size_t groups, float *values)
{
    static const uint8_t no_zero_points[PT_SCALE_BATCH] = {0};
    decoders->affine(codes, no_zero_points, scales, group, groups, values);
    for (size_t index = 0; index < groups; index++) {
        float offset = offsets[index];
        for (size_t done = 0; done < group; done += PT_AFFINE_GRAIN, values += PT_AFFINE_GRAIN) {
            for (size_t i = 0; i < PT_AFFINE_GRAIN; i++)
                values[i] += offset;
        }
    }
}

static void decode_blocks(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *values)
{
    const struct pt_type_info *type = pt_type_info(piece->tensor->type);
    const uint8_t *blocks = piece->planes[0].bytes + first / type->block_elements * type->block_bytes;
    decoders->decode[piece->tensor->type](blocks, values, count / type->block_elements);
}

static bool screen_blocks(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    pt_screen_fn *screen = decoders->may_be_nonfinite[piece->tensor->type];
    return screen &&
           screen(piece->planes[0].bytes, piece->count / pt_type_info(piece->tensor->type)->block_elements);
}

const struct pt_value_codec pt_block_values = {.decode = decode_blocks, .may_be_nonfinite = screen_blocks};
