#include "formats/rows/carry.h"

#include <math.h>

#include "formats/codecs/fields.h"
#include "formats/rows/carry_groups.h"

enum { BLOCK = PT_CARRY_BLOCK, HALF_BLOCK = BLOCK / 2 };

#define LEAST_NORMAL_HALF 0x1p-14F

const enum pt_type pt_carrying_types[] = {PT_MXFP4,         PT_Q4_0,      PT_Q4_1,         PT_Q5_0,
                                          PT_Q5_1,          PT_Q8_0,      PT_SIGNED_GROUP, PT_AFFINE_GROUP,
                                          PT_FLOAT32_GROUP, PT_TYPE_COUNT};

static bool is_mxfp4(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_SCALED && tensor->scaled.code_type == PT_F4 &&
           tensor->type == PT_F8_E8M0 && tensor->scaled.block_rows == 1 &&
           tensor->scaled.block_columns == BLOCK && !tensor->scaled.global;
}

static pt_types block_candidates(const struct pt_tensor *tensor)
{
    if (tensor->codec != PT_CODEC_AFFINE && tensor->codec != PT_CODEC_SCALED)
        return 0;
    uint64_t columns = pt_tensor_row_length(tensor);
    if (columns % BLOCK != 0)
        return 0;
    if (is_mxfp4(tensor))
        return PT_TYPE_BIT(PT_MXFP4);
    if (tensor->codec == PT_CODEC_SCALED) {
        const struct pt_scaled *scaled = &tensor->scaled;
        bool fits = scaled->code_type == PT_I8 && scaled->block_columns % BLOCK == 0 && !scaled->global &&
                    scaled->use == PT_SCALE_MULTIPLIES;
        return fits ? PT_TYPE_BIT(PT_Q8_0) : 0;
    }
    const struct pt_affine *affine = &tensor->affine;
    if (affine->shuffled || affine->float_zeros || (affine->group % BLOCK != 0 && affine->group < columns))
        return 0;
    if (affine->offsets)
        return (affine->bits <= 4 ? PT_TYPE_BIT(PT_Q4_1) : 0) |
               (affine->bits <= 5 ? PT_TYPE_BIT(PT_Q5_1) : 0);
    return PT_TYPE_BIT(PT_Q4_0) | PT_TYPE_BIT(PT_Q5_0) | PT_TYPE_BIT(PT_Q8_0);
}

pt_types pt_carry_candidates(const struct pt_tensor *tensor, bool for_chunks)
{
    return for_chunks ? pt_group_candidates(tensor) : block_candidates(tensor);
}

/* 32 values, as scale * level + offset. */
struct run {
    int16_t levels[BLOCK];
    int least, most;
    float scale, offset;
};

static void read_affine(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t element,
                        struct run *run)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    uint64_t group =
        element / columns * pt_divide_up(columns, affine->group) + element % columns / affine->group;
    const uint8_t *zeros = piece->planes[PT_PLANE_ZEROS].bytes;
    const uint8_t *codes = piece->planes[PT_PLANE_CODES].bytes + element / 8 * affine->bits;
    int zero = affine->offsets ? 0 : affine->bits == 8 ? load_u16(zeros + 2 * group) : zeros[group];
    run->scale = pt_plane_value(piece, decoders, PT_PLANE_SCALES, group);
    run->offset = affine->offsets ? pt_plane_value(piece, decoders, PT_PLANE_ZEROS, group) : 0;
    if (affine->bits == 4) {
        for (size_t i = 0; i < HALF_BLOCK; i++) {
            run->levels[2 * i] = (int16_t)((codes[i] & 15) - zero);
            run->levels[2 * i + 1] = (int16_t)((codes[i] >> 4) - zero);
        }
        return;
    }
    for (size_t eighth = 0; eighth < BLOCK / 8; eighth++) {
        uint64_t word = pt_load_le(codes + eighth * affine->bits, affine->bits);
        for (size_t i = 0; i < 8; i++, word >>= affine->bits)
            run->levels[8 * eighth + i] = (int16_t)((int)(word & ((1U << affine->bits) - 1)) - zero);
    }
}

static void read_int8(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t element,
                      struct run *run)
{
    const struct pt_scaled *scaled = &piece->tensor->scaled;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    uint64_t width = scaled->block_columns ? scaled->block_columns : columns;
    uint64_t scale_row = scaled->block_rows ? element / columns / scaled->block_rows : 0;
    const uint8_t *codes = piece->planes[PT_PLANE_CODES].bytes + element;
    run->scale = pt_plane_value(piece, decoders, PT_PLANE_SCALES,
                                scale_row * pt_divide_up(columns, width) + element % columns / width);
    run->offset = 0;
    for (size_t i = 0; i < BLOCK; i++)
        run->levels[i] = (int16_t)((codes[i] ^ 128) - 128);
}

static void read_run(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t element,
                     struct run *run)
{
    (piece->tensor->codec == PT_CODEC_AFFINE ? read_affine : read_int8)(piece, decoders, element, run);
    /* A dead group is zeros whichever of the two says so, and the other then need not fit. */
    if (run->scale == 0)
        memset(run->levels, 0, sizeof run->levels);
    int16_t least = INT16_MAX;
    int16_t most = INT16_MIN;
    for (size_t i = 0; i < BLOCK; i++) {
        least = PT_MIN(least, run->levels[i]);
        most = PT_MAX(most, run->levels[i]);
    }
    run->least = least;
    run->most = most;
    if (least == 0 && most == 0 && isfinite(run->scale) &&
        half_to_float(float_to_half(run->scale)) != run->scale)
        run->scale = 0;
}

/* A symmetric type's levels run from -reach to reach - 1. */
static int reach_of(enum pt_type type)
{
    return type == PT_Q4_0 ? 8 : type == PT_Q5_0 ? 16 : 128;
}

/* Negating the scale and the levels moves the range up by one. */
static bool reaches(const struct run *run, int reach)
{
    return run->least >= -reach && run->most <= reach && run->most - run->least < 2 * reach;
}

static bool fits_half(float value, bool *rounds)
{
    if (isfinite(value) && half_to_float(float_to_half(value)) == value)
        return true;
    *rounds |= fabsf(value) < LEAST_NORMAL_HALF;
    return fabsf(value) < LEAST_NORMAL_HALF;
}

pt_types pt_carry_survey(const struct pt_piece *piece, const struct pt_decoders *decoders, pt_types asked,
                         bool *rounds)
{
    static const enum pt_type symmetric[] = {PT_Q4_0, PT_Q5_0, PT_Q8_0};
    if (asked & PT_CHUNK_GROUP_TYPES)
        return pt_groups_hold(piece, decoders, (enum pt_type)__builtin_ctzll(asked), rounds) ? asked : 0;
    pt_types holding = asked;
    /* The scale 255 is NaN here, and 2^127 to ggml. */
    if (is_mxfp4(piece->tensor))
        return memchr(piece->planes[PT_PLANE_SCALES].bytes, 255, piece->planes[PT_PLANE_SCALES].size)
                   ? 0
                   : holding;
    for (uint64_t element = 0; element < piece->count && holding; element += BLOCK) {
        struct run run;
        read_run(piece, decoders, element, &run);
        if (!fits_half(run.scale, rounds) || (run.offset != 0 && !fits_half(run.offset, rounds)))
            return 0;
        for (size_t i = 0; i < PT_COUNT(symmetric) && !reaches(&run, reach_of(symmetric[i])); i++)
            holding &= ~PT_TYPE_BIT(symmetric[i]);
    }
    return holding;
}

/* Byte t has code t in its low nibble, and code t + 16 in its high one. */
static void pair_nibbles(const uint8_t *restrict codes, uint8_t *restrict target)
{
    for (size_t i = 0; i < HALF_BLOCK; i++)
        target[i] = (uint8_t)((codes[i] & 15) | codes[i + HALF_BLOCK] << 4);
}

/* Bit t is the fifth bit of code t. The product gathers one bit from each of eight bytes. */
static uint32_t fifth_bits(const uint8_t *codes)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < BLOCK; i += 8)
        bits |= (uint32_t)((load_u64(codes + i) >> 4 & EACH_BYTE(1)) * UINT64_C(0x0102040810204080) >> 56)
                << i;
    return bits;
}

static void write_run(const struct run *run, enum pt_type type, uint8_t *block)
{
    bool has_offset = type == PT_Q4_1 || type == PT_Q5_1;
    int16_t sign = !has_offset && run->most == reach_of(type) ? -1 : 1;
    int16_t bias = (int16_t)(has_offset || type == PT_Q8_0 ? 0 : reach_of(type));
    uint8_t codes[BLOCK];
    for (size_t i = 0; i < BLOCK; i++)
        codes[i] = (uint8_t)(sign * run->levels[i] + bias);
    pt_store_le(block, 2, float_to_half((float)sign * run->scale));
    block += 2;
    if (has_offset) {
        pt_store_le(block, 2, float_to_half(run->offset));
        block += 2;
    }
    if (type == PT_Q5_0 || type == PT_Q5_1) {
        pt_store_le(block, 4, fifth_bits(codes));
        block += 4;
    }
    if (type == PT_Q8_0)
        memcpy(block, codes, BLOCK);
    else
        pair_nibbles(codes, block);
}

static void write_mxfp4(const struct pt_piece *piece, uint64_t element, uint8_t *block)
{
    const uint8_t *pairs = piece->planes[PT_PLANE_CODES].bytes + element / 2;
    uint8_t codes[BLOCK];
    for (size_t i = 0; i < HALF_BLOCK; i++) {
        codes[2 * i] = pairs[i] & 15;
        codes[2 * i + 1] = pairs[i] >> 4;
    }
    block[0] = piece->planes[PT_PLANE_SCALES].bytes[element / BLOCK];
    pair_nibbles(codes, block + 1);
}

void pt_carry(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first, size_t count,
              enum pt_type type, uint8_t *target)
{
    if (pt_is_chunk_group(type)) {
        pt_carry_to_groups(piece, decoders, first, count, type, target);
        return;
    }
    size_t block_bytes = pt_type_info(type)->block_bytes;
    for (uint64_t element = first; element < first + count; element += BLOCK, target += block_bytes) {
        struct run run;
        if (type == PT_MXFP4) {
            write_mxfp4(piece, element, target);
        } else {
            read_run(piece, decoders, element, &run);
            write_run(&run, type, target);
        }
    }
}
