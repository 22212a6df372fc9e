#include "formats/rows/piece.h"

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

static void decode_plane(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders,
                         uint64_t first, size_t count, float *values)
{
    enum pt_type type = piece->tensor->type;
    decoders->decode[type](piece->planes[plane].bytes + first * pt_type_info(type)->block_bytes, values,
                           count);
}

static float float_at(const uint8_t *bytes, uint64_t index)
{
    float value = 0;
    memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

/* Whether any value of a plane of the tensor's type is `limit` or more in size, or NaN. */
static bool has_large(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders,
                      float limit)
{
    uint64_t count = piece->planes[plane].size / pt_type_info(piece->tensor->type)->block_bytes;
    unsigned large = 0;
    for (uint64_t at = 0; at < count; at += SCALE_BATCH) {
        float values[SCALE_BATCH];
        size_t taken = PT_MIN(count - at, (uint64_t)SCALE_BATCH);
        decode_plane(piece, plane, decoders, at, taken, values);
        for (size_t i = 0; i < taken; i++)
            large |= !(fabsf(values[i]) < limit);
    }
    return large;
}

/* Decodes from `column` of `row`, at most `count` values that are all in that row. Returns how many it did.
 */
typedef size_t run_fn(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t row,
                      uint64_t column, size_t count, float *values);

static void decode_runs(run_fn *run, const struct pt_piece *piece, const struct pt_decoders *decoders,
                        uint64_t first, size_t count, float *values)
{
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    for (size_t done = 0; done < count;) {
        uint64_t column = (first + done) % columns;
        done += run(piece, decoders, (first + done) / columns, column, PT_MIN(count - done, columns - column),
                    values + done);
    }
}

static int code_at(const uint8_t *row, unsigned bits, uint64_t column)
{
    uint64_t bit = column * bits;
    return (row[bit / 8] | row[(bit + bits - 1) / 8] << 8) >> bit % 8 & ((1 << bits) - 1);
}

/* Columns that share the scale and zero point `index` of their planes. */
static void decode_affine_group(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                const uint8_t *codes, uint64_t index, uint64_t column, size_t count,
                                float *values)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    const uint8_t *zeros = piece->planes[PT_PLANE_ZEROS].bytes;
    float scale = 0;
    decode_plane(piece, PT_PLANE_SCALES, decoders, index, 1, &scale);
    int zero = affine->offsets ? 0 : affine->bits == 8 ? (int)pt_load_le(zeros + 2 * index, 2) : zeros[index];
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(code_at(codes, affine->bits, column + i) - zero) * scale;
    if (!affine->offsets)
        return;
    float offset = 0;
    decode_plane(piece, PT_PLANE_ZEROS, decoders, index, 1, &offset);
    for (size_t i = 0; i < count; i++)
        values[i] += offset;
}

static size_t decode_affine_run(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t count, float *values)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    size_t group = affine->group;
    uint64_t row_groups = row * pt_divide_up(columns, group);
    const uint8_t *codes =
        piece->planes[PT_PLANE_CODES].bytes + row * pt_divide_up(columns * affine->bits, 8);
    if (affine->shuffled) {
        const uint8_t *groups = piece->planes[PT_PLANE_GROUPS].bytes + 4 * column;
        for (size_t i = 0; i < count; i++)
            decode_affine_group(piece, decoders, codes, row_groups + pt_load_le(groups + 4 * i, 4),
                                column + i, 1, values + i);
        return count;
    }
    uint64_t index = row_groups + column / group;
    if (pt_is_plain_4_bit(piece->tensor) && column % group == 0 && count >= group &&
        group % PT_AFFINE_GRAIN == 0) {
        float scales[SCALE_BATCH];
        size_t groups = PT_MIN(count / group, (size_t)SCALE_BATCH);
        decode_plane(piece, PT_PLANE_SCALES, decoders, index, groups, scales);
        decoders->affine(codes + column / 2, piece->planes[PT_PLANE_ZEROS].bytes + index, scales, group,
                         groups, values);
        return groups * group;
    }
    count = PT_MIN(count, group - column % group);
    decode_affine_group(piece, decoders, codes, index, column, count, values);
    return count;
}

static void decode_affine(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                          size_t count, float *values)
{
    decode_runs(decode_affine_run, piece, decoders, first, count, values);
}

/* A code lies within 2^16 of its zero point. */
static bool screen_affine(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    return has_large(piece, PT_PLANE_SCALES, decoders, FLT_MAX / 0x1p17F) ||
           (piece->tensor->affine.offsets && has_large(piece, PT_PLANE_ZEROS, decoders, FLT_MAX / 2));
}

static size_t decode_scaled_run(const struct pt_piece *piece, const struct pt_decoders *decoders,
                                uint64_t row, uint64_t column, size_t count, float *values)
{
    const struct pt_scaled *scaled = &piece->tensor->scaled;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    size_t width = scaled->block_columns ? scaled->block_columns : columns;
    size_t per_byte = pt_type_info(scaled->code_type)->block_elements;
    count = PT_MIN(count, SCALE_BATCH * width - column % width);
    decoders->decode[scaled->code_type](
        piece->planes[PT_PLANE_CODES].bytes + (row * columns + column) / per_byte, values, count / per_byte);

    float scales[SCALE_BATCH];
    size_t blocks = pt_divide_up(column % width + count, width);
    uint64_t scale_row = scaled->block_rows ? row / scaled->block_rows : 0;
    decode_plane(piece, PT_PLANE_SCALES, decoders, scale_row * pt_divide_up(columns, width) + column / width,
                 blocks, scales);
    float global = scaled->global ? float_at(piece->planes[PT_PLANE_GLOBAL].bytes, 0) : 1;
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
    decode_runs(decode_scaled_run, piece, decoders, first, count, values);
}

/* No finite code reaches 2^16. */
static bool screen_scaled(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    const struct pt_scaled *scaled = &piece->tensor->scaled;
    pt_screen_fn *screen = decoders->may_be_nonfinite[scaled->code_type];
    float global = scaled->global ? fabsf(float_at(piece->planes[PT_PLANE_GLOBAL].bytes, 0)) : 1;
    return scaled->use == PT_SCALE_DIVIDES || !(global > 0x1p-50F && global < 0x1p50F) ||
           has_large(piece, PT_PLANE_SCALES, decoders, 0x1p60F) ||
           (screen && screen(piece->planes[PT_PLANE_CODES].bytes, piece->planes[PT_PLANE_CODES].size));
}

/* To the nearest value of a narrower float, ties to even. Adding and removing a power of two whose last place
 * is the narrow type's does that; in a double it neither overflows nor rounds twice. */
static float round_to(enum pt_type type, float value)
{
    if (type == PT_F32 || !isfinite(value))
        return value;
    int exponent = 0;
    frexpf(value, &exponent);
    int last_place = type == PT_F16 ? PT_MAX(exponent - 11, -24) : PT_MAX(exponent - 8, -133);
    double lever = ldexp(1, last_place + DBL_MANT_DIG - 1);
    double size = (double)fabsf(value) + lever - lever;
    return copysignf(size > (type == PT_F16 ? 65504 : FLT_MAX) ? INFINITY : (float)size, value);
}

static float table_scale(const struct pt_piece *piece, uint64_t block)
{
    const struct pt_table *table = &piece->tensor->table;
    const uint8_t *scales = piece->planes[PT_PLANE_SCALES].bytes;
    if (!table->nested_block)
        return float_at(scales, block);
    return float_at(piece->planes[PT_PLANE_NESTED_TABLE].bytes, scales[block]) *
               float_at(piece->planes[PT_PLANE_NESTED_SCALES].bytes, block / table->nested_block) +
           table->nested_offset;
}

/* A block has only 16 values. The even element is in the high nibble. */
static void decode_table(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                         size_t count, float *values)
{
    (void)decoders;
    uint64_t block = piece->tensor->table.block;
    const uint8_t *codes = piece->planes[PT_PLANE_CODES].bytes;
    for (uint64_t at = first; at < first + count;) {
        float scale = table_scale(piece, at / block);
        float choices[16];
        for (size_t code = 0; code < PT_COUNT(choices); code++)
            choices[code] =
                round_to(piece->tensor->type, float_at(piece->planes[PT_PLANE_TABLE].bytes, code) * scale);
        for (uint64_t end = PT_MIN(first + count, at - at % block + block); at < end; at++)
            *values++ = choices[at % 2 ? codes[at / 2] & 15 : codes[at / 2] >> 4];
    }
}

static bool screen_table(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    (void)decoders;
    bool suspect = false;
    for (size_t code = 0; code < 16; code++)
        suspect |= !(fabsf(float_at(piece->planes[PT_PLANE_TABLE].bytes, code)) <= 8);
    for (uint64_t block = 0; block < pt_divide_up(piece->count, piece->tensor->table.block); block++)
        suspect |= !(fabsf(table_scale(piece, block)) < 65504.0F / 8);
    return suspect;
}

static void decode_trellis(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                           size_t count, float *values)
{
    const struct pt_trellis *trellis = &piece->tensor->trellis;
    uint64_t across = trellis->columns / PT_TRELLIS_SIDE;
    for (uint64_t index = first / PT_TRELLIS_BLOCK; count > 0;
         index++, count -= PT_TRELLIS_BLOCK, values += PT_TRELLIS_BLOCK) {
        const struct pt_trellis_block block = {
            piece->planes[PT_PLANE_CODES].bytes + index * PT_TRELLIS_SIDE * trellis->rate,
            trellis->rate,
            trellis->codebook,
            piece->planes[PT_PLANE_SCALES].bytes + index % across * 2 * PT_TRELLIS_SIDE,
            piece->planes[PT_PLANE_OUTPUT_SCALES].bytes + index / across * 2 * PT_TRELLIS_SIDE,
        };
        decoders->trellis(&block, values);
    }
}

/* Codebook values are below 4, so finite scales give finite weights. */
static bool screen_trellis(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    return has_large(piece, PT_PLANE_SCALES, decoders, INFINITY) ||
           has_large(piece, PT_PLANE_OUTPUT_SCALES, decoders, INFINITY);
}

static const struct {
    void (*decode)(const struct pt_piece *, const struct pt_decoders *, uint64_t, size_t, float *);
    bool (*screen)(const struct pt_piece *, const struct pt_decoders *);
} codecs[PT_CODEC_COUNT] = {
    [PT_CODEC_PLAIN] = {decode_blocks, screen_blocks},  [PT_CODEC_GGML] = {decode_blocks, screen_blocks},
    [PT_CODEC_AFFINE] = {decode_affine, screen_affine}, [PT_CODEC_SCALED] = {decode_scaled, screen_scaled},
    [PT_CODEC_TABLE] = {decode_table, screen_table},    [PT_CODEC_TRELLIS] = {decode_trellis, screen_trellis},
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
