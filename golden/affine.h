/* 4-bit codes with a zero point and a scale for each group of columns, in their three arrangements. */
#ifndef PT_GOLDEN_AFFINE_H
#define PT_GOLDEN_AFFINE_H

#include "golden/plain_dtypes.h"
#include "golden/reference.h"

/* Nibble `index` of an array, the even one in the low bits of its byte. */
PT_REF_FUNCTION int ref_nibble(const uint8_t *bytes, uint64_t index)
{
    return ref_bits(bytes[index / 2], index % 2 == 0 ? 0 : 4, 4);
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

/* The container's planes: a row's codes are padded to whole bytes, and a zero point is a byte. */
PT_REF_FUNCTION float ref_planes_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    uint64_t group = row * ref_groups_in_row(job) + column / job->group;
    return ref_affine(ref_nibble(job->source + row * ((job->columns + 1) / 2), column), job->zeros[group],
                      ref_scale(job->scales, job->type, group));
}

#endif
