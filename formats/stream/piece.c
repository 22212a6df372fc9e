#include "formats/stream/piece.h"

#include <float.h>
#include <math.h>

enum { SCALE_BATCH = 256 };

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

static void decode_scales(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *scales)
{
    enum pt_type type = piece->tensor->type;
    decoders->decode[type](piece->planes[PT_PLANE_SCALES].bytes + first * pt_type_info(type)->block_bytes,
                           scales, count);
}

/* Decodes from `column` of a row: as many whole groups as it can, or else up to the end of one. Returns how
 * many values that was. */
static size_t decode_affine_run(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t most, float *values)
{
    uint64_t columns = piece->tensor->shape.dims[1];
    size_t group = piece->tensor->affine.group;
    uint64_t first_group = row * pt_divide_up(columns, group) + column / group;
    const uint8_t *codes = piece->planes[PT_PLANE_CODES].bytes + row * pt_divide_up(columns, 2);
    const uint8_t *zeros = piece->planes[PT_PLANE_ZEROS].bytes + first_group;
    size_t count = PT_MIN(most, columns - column);
    float scales[SCALE_BATCH];
    if (column % group == 0 && count >= group && group % PT_AFFINE_GRAIN == 0) {
        size_t groups = PT_MIN(count / group, (size_t)SCALE_BATCH);
        decode_scales(piece, decoders, first_group, groups, scales);
        decoders->affine(codes + column / 2, zeros, scales, group, groups, values);
        return groups * group;
    }
    count = PT_MIN(count, group - column % group);
    decode_scales(piece, decoders, first_group, 1, scales);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)((codes[(column + i) / 2] >> (column + i) % 2 * 4 & 15) - *zeros) * scales[0];
    return count;
}

static void decode_affine(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *values)
{
    uint64_t columns = piece->tensor->shape.dims[1];
    for (size_t done = 0; done < count;)
        done += decode_affine_run(piece, decoders, (first + done) / columns, (first + done) % columns,
                                  count - done, values + done);
}

/* A code lies within 255 of its zero point. */
static bool screen_affine(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    uint64_t count = piece->planes[PT_PLANE_ZEROS].size;
    unsigned large = 0;
    for (uint64_t at = 0; at < count; at += SCALE_BATCH) {
        float scales[SCALE_BATCH];
        size_t taken = PT_MIN(count - at, (uint64_t)SCALE_BATCH);
        decode_scales(piece, decoders, at, taken, scales);
        for (size_t i = 0; i < taken; i++)
            large |= !(fabsf(scales[i]) < FLT_MAX / 256);
    }
    return large;
}

static const struct {
    void (*decode)(const struct pt_piece *, const struct pt_decoders *, uint64_t, size_t, float *);
    bool (*screen)(const struct pt_piece *, const struct pt_decoders *);
} codecs[PT_CODEC_COUNT] = {
    [PT_CODEC_PLAIN] = {decode_blocks, screen_blocks},
    [PT_CODEC_GGML] = {decode_blocks, screen_blocks},
    [PT_CODEC_AFFINE] = {decode_affine, screen_affine},
};

void pt_piece_decode(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                     size_t count, float *values)
{
    codecs[piece->tensor->codec].decode(piece, decoders, first, count, values);
}

bool pt_piece_may_be_nonfinite(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    return codecs[piece->tensor->codec].screen(piece, decoders);
}
