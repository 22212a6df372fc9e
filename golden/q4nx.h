/* FastFlowLM's q4nx chunks, and the container's planes of the nested codec, which its K chunks become. */
#ifndef PT_GOLDEN_Q4NX_H
#define PT_GOLDEN_Q4NX_H

#include "golden/affine.h"

/* A chunk holds 32 rows of 256 columns, and its size tells its kind. */
enum {
    PT_REF_CHUNK_SHORT_SIGNED = 4608,
    PT_REF_CHUNK_K = 4736,
    PT_REF_CHUNK_F32 = 6144,
    PT_REF_CHUNK_INT8 = 8704,
};

/* The index of a code within its chunk. Column order is [column][row], and half order is
 * [row / 16][column][row % 16]. The two nibbles of a byte are therefore neighbouring rows. */
PT_REF_FUNCTION uint64_t ref_chunk_code_index(bool column_order, uint64_t row, uint64_t column)
{
    return column_order ? 32 * column + row : 4096 * (row / 16) + 16 * column + row % 16;
}

/* The nibble is in two's complement. This is not ggml's code - 8. */
PT_REF_FUNCTION float ref_signed_nibble_weight(int nibble, float scale)
{
    return (float)(nibble < 8 ? nibble : nibble - 16) * scale;
}

/* A group's scale and offset are bytes, each in units of a float that 256 columns share. */
PT_REF_FUNCTION float ref_nested(int code, uint8_t scale, uint8_t offset, float block_scale,
                                 float block_offset)
{
    return (block_scale * (float)scale) * (float)code + block_offset * (float)offset;
}

/* Chunks are in row-major order. Within one, scales and minima are indexed [column / 32][row].
 *   4608  bf16 scales@0, signed nibbles@512
 *   4736  u8 scales@0, u8 offsets@256, nibbles@512, a bf16 scale for each row@4608, and an offset@4672
 *   5120  bf16 scales@0, bf16 minima or zero points@512, nibbles@1024
 *   6144  f32 scales@0, f32 minima@1024, nibbles@2048
 *   8704  bf16 scales@0, int8 codes@512 */
PT_REF_FUNCTION float ref_chunk_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    const uint8_t *chunk = job->source + (row / 32 * job->chunks_across + column / 256) * job->chunk_bytes;
    uint64_t group = column % 256 / 32 * 32 + row % 32;
    uint64_t code_index = ref_chunk_code_index(job->column_order, row % 32, column % 256);
    switch (job->chunk_bytes) {
    case PT_REF_CHUNK_SHORT_SIGNED:
        return ref_signed_nibble_weight(ref_nibble(chunk + 512, code_index),
                                        ref_scale(chunk, PT_BF16, group));
    case PT_REF_CHUNK_K:
        return ref_nested(ref_nibble(chunk + 512, code_index), PT_REF_READ(chunk, group),
                          PT_REF_READ(chunk, 256 + group), ref_scale(chunk + 4608, PT_BF16, row % 32),
                          ref_scale(chunk + 4672, PT_BF16, row % 32));
    case PT_REF_CHUNK_F32:
        return (float)ref_nibble(chunk + 2048, code_index) * ref_scale(chunk, PT_F32, group) +
               ref_scale(chunk + 1024, PT_F32, group);
    case PT_REF_CHUNK_INT8:
        return (float)(int8_t)PT_REF_READ(chunk, 512 + code_index) * ref_scale(chunk, PT_BF16, group);
    default:
        break;
    }
    int code = ref_nibble(chunk + 1024, code_index);
    float scale = ref_scale(chunk, PT_BF16, group);
    if (job->is_signed)
        return ref_signed_nibble_weight(code, scale);
    float minimum_or_zero = ref_scale(chunk + 512, PT_BF16, group);
    return job->float_zeros ? ((float)code - minimum_or_zero) * scale : (float)code * scale + minimum_or_zero;
}

/* Every plane is row-major. `columns` is a multiple of 32, so only a row's last block may be short. */
PT_REF_FUNCTION float ref_nested_weight(const struct pt_reference_job *job, uint64_t row, uint64_t column)
{
    uint64_t element = row * job->columns + column;
    uint64_t block = row * ((job->columns + 255) / 256) + column / 256;
    return ref_nested(ref_nibble(job->source, element), PT_REF_READ(job->scales, element / 32),
                      PT_REF_READ(job->offsets, element / 32), ref_scale(job->block_scales, PT_BF16, block),
                      ref_scale(job->block_offsets, PT_BF16, block));
}

#endif
