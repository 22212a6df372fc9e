/* Integer codes with a zero point and a scale for each group of columns, in all their arrangements. */
#ifndef PT_GOLDEN_AFFINE_H
#define PT_GOLDEN_AFFINE_H

#include "golden/plain_dtypes.h"
#include "golden/reference.h"

/* Nibble `index` of an array, the even one in the low bits of its byte. */
PT_REF_FUNCTION int ref_nibble(const uint8_t *bytes, uint64_t index)
{
    return ref_bits(PT_REF_READ(bytes, index / 2), index % 2 == 0 ? 0 : 4, 4);
}

/* Element `index` of a little-endian array of F32, F16 or BF16. */
PT_REF_FUNCTION float ref_scale(const uint8_t *bytes, enum pt_type type, uint64_t index)
{
    struct ref_block element = {bytes + index * (type == PT_F32 ? 4 : 2), false};
    if (type == PT_F32)
        return ref_f32(element, 0);
    return type == PT_F16 ? ref_f16(element, 0) : ref_bf16(element);
}

/* Codes and zero points are unsigned; a scale may be negative or zero. */
PT_REF_FUNCTION float ref_affine(int code, int zero, float scale)
{
    return (float)(code - zero) * scale;
}

/* A tile of a Ryzen AI .fconst holds 64 rows: a lead, then for each group of columns a cell for rows 0-31 and
 * one for rows 32-63. A cell has a slot for each of its rows; a fused one has gate's 32, then up's 32.
 * It holds the codes, 64 bytes for the zero points, and a bf16 scale for each slot. */
struct ref_tile {
    uint64_t code_bytes, cell_bytes, lead_bytes, bytes;
};

PT_REF_FUNCTION struct ref_tile ref_tile_of(const struct pt_reference_job *job)
{
    uint64_t slots = job->fused ? 64 : 32;
    struct ref_tile tile;
    tile.code_bytes = job->group * slots / 2;
    tile.cell_bytes = tile.code_bytes + 64 + 2 * slots;
    tile.lead_bytes = (job->group == 32 ? 4 : 2) * tile.cell_bytes;
    tile.bytes = tile.lead_bytes + 2 * (job->columns / job->group) * tile.cell_bytes;
    return tile;
}

PT_REF_FUNCTION uint64_t ref_tile_slot(const struct pt_reference_job *job, uint64_t row)
{
    return (job->fused && job->up ? 32 : 0) + row % 32;
}

/* The codes of a cell are indexed [slot / 8][column][slot % 8]. */
PT_REF_FUNCTION float ref_tile_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    struct ref_tile tile = ref_tile_of(job);
    uint64_t slot = ref_tile_slot(job, row), cell_index = 2 * (column / job->group) + row % 64 / 32;
    const uint8_t *cell =
        job->source + row / 64 * tile.bytes + tile.lead_bytes + cell_index * tile.cell_bytes;
    return ref_affine(ref_nibble(cell, (slot / 8 * job->group + column % job->group) * 8 + slot % 8),
                      ref_nibble(cell + tile.code_bytes, slot),
                      ref_scale(cell + tile.code_bytes + 64, PT_BF16, slot));
}

/* The lead has a bf16 for each slot, those of rows 32-63 one cell further on. Known for groups of 128 only.
 */
PT_REF_FUNCTION float ref_tile_bias(const struct pt_reference_job *job, uint64_t row)
{
    struct ref_tile tile = ref_tile_of(job);
    const uint8_t *biases = job->source + row / 64 * tile.bytes + row % 64 / 32 * tile.cell_bytes;
    return ref_scale(biases, PT_BF16, ref_tile_slot(job, row));
}

PT_REF_FUNCTION uint64_t ref_groups_in_row(const struct pt_reference_job *job)
{
    return (job->columns + job->group - 1) / job->group;
}

/* ONNX MatMulNBits: a row's codes are padded to whole groups, and its zero points to whole bytes. */
PT_REF_FUNCTION float ref_nbits_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    uint64_t groups = ref_groups_in_row(job), group = column / job->group;
    int zero = job->zeros ? ref_nibble(job->zeros + row * ((groups + 1) / 2), group) : 8;
    return ref_affine(ref_nibble(job->source + row * groups * (job->group / 2), column), zero,
                      ref_scale(job->scales, job->type, row * groups + group));
}

PT_REF_FUNCTION unsigned ref_code_bits(const struct pt_reference_job *job)
{
    return job->bits ? job->bits : 4;
}

PT_REF_FUNCTION uint64_t ref_group_of(const struct pt_reference_job *job, uint64_t column)
{
    if (!job->group_index)
        return column / job->group;
    struct ref_block entry = {job->group_index + 4 * column, false};
    return ref_u32(entry, 0);
}

/* `count` bits, at most 8, from bit `first` of a little-endian stream of 32-bit words that lie `stride` words
 * apart. No byte is read that holds none of them. */
PT_REF_FUNCTION int ref_stream_bits(const uint8_t *words, uint64_t stride, uint64_t first, unsigned count)
{
    uint64_t last = first + count - 1;
    uint32_t low = PT_REF_READ(words, first / 32 * stride * 4 + first % 32 / 8);
    uint32_t high = PT_REF_READ(words, last / 32 * stride * 4 + last % 32 / 8);
    return ref_bits(high << 8 | low, first % 8, count);
}

/* The container's planes: a row's codes are padded to whole bytes. A zero point is a byte, but two for 8-bit
 * codes, where GPTQ's may be 256, or else a float of the scales' type. With float offsets this is also MLX's
 * form. */
PT_REF_FUNCTION float ref_planes_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    unsigned bits = ref_code_bits(job);
    uint64_t group = row * ref_groups_in_row(job) + ref_group_of(job, column);
    int code = ref_stream_bits(job->source + row * ((job->columns * bits + 7) / 8), 1, column * bits, bits);
    float scale = ref_scale(job->scales, job->type, group);
    if (job->offsets)
        return (float)code * scale + ref_scale(job->offsets, job->type, group);
    if (job->float_zeros)
        return ((float)code - ref_scale(job->zeros, job->type, group)) * scale;
    struct ref_block zero = {job->zeros + group * (bits == 8 ? 2 : 1), false};
    return ref_affine(code, bits == 8 ? ref_u16(zero, 0) : ref_u8(zero, 0), scale);
}

/* GPTQ: qweight is [columns * bits / 32, rows], a stream down each of its columns; qzeros is
 * [groups, rows * bits / 32], a stream along each of its rows; scales are [groups, rows]. */
PT_REF_FUNCTION float ref_gptq_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    unsigned bits = ref_code_bits(job);
    uint64_t group = ref_group_of(job, column), zero_words = (job->rows * bits + 31) / 32;
    int code = ref_stream_bits(job->source + 4 * row, job->rows, column * bits, bits);
    int stored = ref_stream_bits(job->zeros + 4 * group * zero_words, 1, row * bits, bits);
    int zero = stored + (int)job->zero_bias;
    if (job->adds_by_word) {
        struct ref_block word = {job->zeros + 4 * (group * zero_words + row * bits / 32), false};
        uint32_t sum = ref_u32(word, 0) + 0xFFFFFFFFU / ((1U << bits) - 1);
        zero = (int)(sum >> row * bits % 32 & ((1U << bits) - 1));
    }
    return ref_affine(code, zero, ref_scale(job->scales, job->type, group * job->rows + row));
}

/* AWQ GEMM: qweight is [columns, rows / 8], qzeros [groups, rows / 8] and scales [groups, rows].
 * The nibbles of a word hold rows 0, 2, 4, 6, 1, 3, 5, 7. */
PT_REF_FUNCTION float ref_awq_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    uint64_t group = ref_group_of(job, column);
    uint64_t nibble = job->in_order ? row : row / 8 * 8 + row % 8 / 2 + 4 * (row % 2);
    int code = ref_nibble(job->source, column * job->rows + nibble);
    int zero = ref_nibble(job->zeros, group * job->rows + nibble);
    if (job->is_signed) {
        code -= code >= 8 ? 16 : 0;
        zero -= zero >= 8 ? 16 : 0;
    }
    return ref_affine(code, zero, ref_scale(job->scales, job->type, group * job->rows + row));
}

/* Where a field starts. Older compressed-tensors leave the top of a word empty rather than split a field. */
PT_REF_FUNCTION uint64_t ref_compressed_bit(const struct pt_reference_job *job, uint64_t field)
{
    if (job->fields_per_word == 0)
        return field * ref_code_bits(job);
    return field / job->fields_per_word * 32 + field % job->fields_per_word * ref_code_bits(job);
}

/* compressed-tensors: weight_packed is [rows, words], a stream along each of its rows; weight_zero_point is
 * [words, groups], a stream down each of its columns; weight_scale is [rows, groups]. */
PT_REF_FUNCTION float ref_compressed_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    unsigned bits = ref_code_bits(job);
    uint64_t groups = ref_groups_in_row(job), group = ref_group_of(job, column);
    uint64_t row_words = (ref_compressed_bit(job, job->columns - 1) + bits + 31) / 32;
    int code = ref_stream_bits(job->source + 4 * row * row_words, 1, ref_compressed_bit(job, column), bits);
    int zero = job->zeros
                   ? ref_stream_bits(job->zeros + 4 * group, groups, ref_compressed_bit(job, row), bits)
                   : 1 << (bits - 1);
    return ref_affine(code, zero, ref_scale(job->scales, job->type, row * groups + group));
}

#endif
