#include "formats/rows/carry_groups.h"

#include "formats/codecs/layouts.h"

enum { GROUP = PT_CARRY_BLOCK, CODE_BYTES = GROUP / 2, SIGNED_ZERO = 8, BATCH = 64 };
enum { GROUPS_IN_256 = 256 / GROUP };

static bool is_blocks_of(const struct pt_tensor *tensor, enum pt_type type)
{
    return tensor->codec == PT_CODEC_GGML && tensor->type == type;
}

pt_types pt_group_candidates(const struct pt_tensor *tensor)
{
    const struct pt_affine *affine = &tensor->affine;
    uint64_t columns = pt_tensor_row_length(tensor);
    bool is_affine = tensor->codec == PT_CODEC_AFFINE && affine->bits <= 4 && !affine->shuffled &&
                     columns % GROUP == 0 && (affine->group % GROUP == 0 || affine->group >= columns);
    bool fits = is_affine || tensor->codec == PT_CODEC_NESTED || is_blocks_of(tensor, PT_Q4_0) ||
                is_blocks_of(tensor, PT_Q4_1) || is_blocks_of(tensor, PT_Q4_K);
    return fits ? PT_CHUNK_GROUP_TYPES : 0;
}

/* Of consecutive groups. A value is code * scale + term, or (code - term) * scale. */
struct factors {
    bool has_zero_points;
    float scales[BATCH], terms[BATCH];
};

static void read_legacy(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                        size_t count, struct factors *factors)
{
    size_t bytes = pt_type_info(piece->tensor->type)->block_bytes;
    const uint8_t *block = piece->planes[0].bytes + first * bytes;
    uint16_t halves[2][BATCH];
    factors->has_zero_points = piece->tensor->type == PT_Q4_0;
    for (size_t i = 0; i < count; i++, block += bytes) {
        halves[0][i] = load_u16(block + Q4_1_D);
        halves[1][i] =
            factors->has_zero_points ? (uint16_t)float_to_half(SIGNED_ZERO) : load_u16(block + Q4_1_M);
    }
    decoders->decode[PT_F16]((const uint8_t *)halves[0], factors->scales, count);
    decoders->decode[PT_F16]((const uint8_t *)halves[1], factors->terms, count);
}

static void read_q4_k(const struct pt_piece *piece, uint64_t first, size_t count, struct factors *factors)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *block = piece->planes[0].bytes + (first + i) / GROUPS_IN_256 * Q4_K_BYTES;
        struct six_bit_scales small = q4_k_scales_and_minimums(block + Q4_K_SCALES);
        int within = (int)((first + i) % GROUPS_IN_256);
        factors->scales[i] = half_to_float(load_u16(block + Q4_K_D)) * (float)six_bit_scale(small, within);
        factors->terms[i] = -(half_to_float(load_u16(block + Q4_K_DMIN)) *
                              (float)six_bit_scale(small, GROUPS_IN_256 + within));
    }
}

static void read_nested(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                        size_t count, struct factors *factors)
{
    uint64_t across = pt_tensor_row_length(piece->tensor) / GROUP;
    for (size_t i = 0; i < count; i++) {
        uint64_t block =
            (first + i) / across * pt_divide_up(across, GROUPS_IN_256) + (first + i) % across / GROUPS_IN_256;
        factors->scales[i] = pt_plane_value(piece, decoders, PT_PLANE_BLOCK_SCALES, block) *
                             (float)piece->planes[PT_PLANE_SCALES].bytes[first + i];
        factors->terms[i] = pt_plane_value(piece, decoders, PT_PLANE_BLOCK_OFFSETS, block) *
                            (float)piece->planes[PT_PLANE_OFFSETS].bytes[first + i];
    }
}

/* A wider group gives its factors to each 32 of its columns. */
static void read_affine(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                        size_t count, struct factors *factors)
{
    const struct pt_affine *affine = &piece->tensor->affine;
    uint64_t columns = pt_tensor_row_length(piece->tensor);
    factors->has_zero_points = !affine->offsets;
    for (size_t done = 0; done < count;) {
        uint64_t element = (first + done) * GROUP;
        uint64_t column = element % columns;
        uint64_t index = element / columns * pt_divide_up(columns, affine->group) + column / affine->group;
        uint64_t left = PT_MIN(affine->group - column % affine->group, columns - column) / GROUP;
        float scale = pt_plane_value(piece, decoders, PT_PLANE_SCALES, index);
        float term = affine->offsets || affine->float_zeros
                         ? pt_plane_value(piece, decoders, PT_PLANE_ZEROS, index)
                         : (float)piece->planes[PT_PLANE_ZEROS].bytes[index];
        for (size_t end = PT_MIN(count, done + left); done < end; done++) {
            factors->scales[done] = scale;
            factors->terms[done] = term;
        }
    }
}

static void read_factors(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                         size_t count, struct factors *factors)
{
    factors->has_zero_points = false;
    if (piece->tensor->codec == PT_CODEC_AFFINE)
        read_affine(piece, decoders, first, count, factors);
    else if (piece->tensor->codec == PT_CODEC_NESTED)
        read_nested(piece, decoders, first, count, factors);
    else if (piece->tensor->type == PT_Q4_K)
        read_q4_k(piece, first, count, factors);
    else
        read_legacy(piece, decoders, first, count, factors);
}

static unsigned code_bits(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_AFFINE ? tensor->affine.bits : 4;
}

/* Byte t gets code t in its low nibble, and code t + 16 in its high one, as Q4_0 and Q4_1 have them. */
static void read_codes(const struct pt_piece *piece, uint64_t group, uint8_t codes[restrict CODE_BYTES])
{
    const uint8_t *plane = piece->planes[PT_PLANE_CODES].bytes;
    unsigned bits = code_bits(piece->tensor);
    uint8_t each[GROUP];
    if (piece->tensor->codec == PT_CODEC_GGML) {
        const uint8_t *run =
            plane + group / GROUPS_IN_256 * Q4_K_BYTES + Q4_K_CODES + group % GROUPS_IN_256 / 2 * GROUP;
        for (size_t i = 0; i < GROUP; i++)
            each[i] = run[i] >> group % 2 * 4 & 15;
    } else if (bits == 4) {
        for (size_t i = 0; i < CODE_BYTES; i++) {
            each[2 * i] = plane[group * CODE_BYTES + i] & 15;
            each[2 * i + 1] = plane[group * CODE_BYTES + i] >> 4;
        }
    } else {
        for (size_t i = 0; i < GROUP; i++)
            each[i] = (uint8_t)(pt_load_le(plane + (group * GROUP + i) / 8 * bits, bits) >> i % 8 * bits &
                                ((1U << bits) - 1));
    }
    for (size_t i = 0; i < CODE_BYTES; i++)
        codes[i] = (uint8_t)(each[i] | each[i + CODE_BYTES] << 4);
}

/* What brings a group's zero point to 8. Negative if its codes would not fit, or it has no such zero point.
 */
static int shift_to_signed(const struct factors *factors, size_t index, unsigned bits)
{
    float scale = factors->scales[index];
    float term = factors->terms[index];
    if (scale == 0)
        return factors->has_zero_points || term == 0 ? 0 : -1;
    for (int shift = 0; shift <= 16 - (1 << bits); shift++) {
        float zero = (float)(SIGNED_ZERO - shift);
        if (term == (factors->has_zero_points ? zero : -zero * scale))
            return shift;
    }
    return -1;
}

static bool is_rounded(const struct factors *factors, size_t index, enum pt_type type)
{
    float scale = factors->scales[index];
    float offset = factors->has_zero_points ? -factors->terms[index] * scale : factors->terms[index];
    /* A code times a scale of more than 20 bits is rounded before the offset is added. */
    if (type == PT_FLOAT32_GROUP)
        return factors->has_zero_points && (float_bits(scale) & 15) != 0;
    return nearest_bf16(scale) != scale || (type == PT_AFFINE_GROUP && nearest_bf16(offset) != offset);
}

bool pt_groups_hold(const struct pt_piece *piece, const struct pt_decoders *decoders, enum pt_type type,
                    bool *rounds)
{
    bool holds_any = type != PT_SIGNED_GROUP || is_blocks_of(piece->tensor, PT_Q4_0);
    for (uint64_t first = 0; first < piece->count / GROUP && !(holds_any && *rounds); first += BATCH) {
        struct factors factors;
        size_t count = PT_MIN(piece->count / GROUP - first, (uint64_t)BATCH);
        read_factors(piece, decoders, first, count, &factors);
        for (size_t i = 0; i < count; i++) {
            if (!holds_any && shift_to_signed(&factors, i, code_bits(piece->tensor)) < 0)
                return false;
            *rounds |= is_rounded(&factors, i, type);
        }
    }
    return true;
}

/* The 1bit engine takes a matrix for signed only if it has a negative scale, and symmetric quantisers give
 * none. So a group that lacks the code -8 changes both signs. Returns the scale. */
static float make_signed(uint8_t codes[CODE_BYTES], int shift, float scale)
{
    bool has_lowest = false;
    for (size_t i = 0; i < CODE_BYTES; i++) {
        codes[i] = (uint8_t)(codes[i] + 0x11 * shift);
        has_lowest |= (codes[i] & 0x0F) == 0 || (codes[i] & 0xF0) == 0;
    }
    if (has_lowest || !(scale > 0))
        return scale;
    for (size_t i = 0; i < CODE_BYTES; i++)
        codes[i] = (uint8_t)(0x110 - codes[i]);
    return -scale;
}

static void copy_codes(const struct pt_piece *piece, uint64_t first, size_t count, size_t stride,
                       uint8_t *target)
{
    bool is_legacy = is_blocks_of(piece->tensor, PT_Q4_0) || is_blocks_of(piece->tensor, PT_Q4_1);
    size_t block_bytes = pt_type_info(piece->tensor->type)->block_bytes;
    const uint8_t *plane = piece->planes[0].bytes;
    for (uint64_t group = first; group < first + count; group++, target += stride) {
        if (is_legacy)
            memcpy(target, plane + (group + 1) * block_bytes - CODE_BYTES, CODE_BYTES);
        else
            read_codes(piece, group, target);
    }
}

/* An offset is made from the scale as it is stored, so that the zero point stays at zero. */
static void store_factors(struct factors *factors, size_t count, enum pt_type type, uint8_t *target)
{
    for (size_t i = 0; factors->has_zero_points && i < count; i++)
        factors->terms[i] *=
            type == PT_FLOAT32_GROUP ? -factors->scales[i] : -nearest_bf16(factors->scales[i]);
    if (type == PT_FLOAT32_GROUP) {
        for (size_t i = 0; i < count; i++)
            memcpy(target + i * FLOAT32_GROUP_BYTES, (const float[]){factors->scales[i], factors->terms[i]},
                   FLOAT32_GROUP_CODES);
        return;
    }
    uint32_t pairs[BATCH];
    for (size_t i = 0; i < count; i++)
        pairs[i] = float_to_bf16(factors->scales[i]) | float_to_bf16(factors->terms[i]) << 16;
    for (size_t i = 0; i < count; i++) {
        if (type == PT_AFFINE_GROUP)
            memcpy(target + i * Q4_1_BYTES, &pairs[i], Q4_1_CODES);
        else
            memcpy(target + i * Q4_0_BYTES, &pairs[i], Q4_0_CODES);
    }
}

void pt_carry_to_groups(const struct pt_piece *piece, const struct pt_decoders *decoders, uint64_t first,
                        size_t count, enum pt_type type, uint8_t *target)
{
    size_t stride = pt_type_info(type)->block_bytes;
    for (uint64_t group = first / GROUP, end = group + count / GROUP; group < end;
         group += BATCH, target += BATCH * stride) {
        struct factors factors;
        size_t groups = PT_MIN(end - group, (uint64_t)BATCH);
        uint8_t *codes = target + stride - CODE_BYTES;
        read_factors(piece, decoders, group, groups, &factors);
        copy_codes(piece, group, groups, stride, codes);
        for (size_t i = 0; type == PT_SIGNED_GROUP && i < groups; i++)
            factors.scales[i] =
                make_signed(codes + i * stride, shift_to_signed(&factors, i, code_bits(piece->tensor)),
                            factors.scales[i]);
        store_factors(&factors, groups, type, target);
    }
}
