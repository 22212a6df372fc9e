/* EXL3, a 128 x 128 block at a time: trellis bits to states, to codebook values, through a Hadamard transform
 * on each side, times a scale on each side. docs/formats/exl3.md has the definitions.
 *
 * There are three kinds of stage, each a function of a thread's index. The threads of one stage touch
 * different elements, so they may run in any order; a stage must end before the next begins:
 *
 *     work[t] = ref_trellis_inner(job, block, t)               for t < PT_REF_BLOCK_ELEMENTS
 *     ref_trellis_butterfly(work, stage, t)                    for t < PT_REF_BLOCK_ELEMENTS / 2, each stage
 *     values[t] = ref_trellis_weight(job, block, t, work[t])   for t < PT_REF_BLOCK_ELEMENTS
 *
 * Codebook values are multiples of 2^-17 below 4, so no sum in `work` is ever rounded. */
#ifndef PT_GOLDEN_TRELLIS_H
#define PT_GOLDEN_TRELLIS_H

#include "golden/affine.h"

#define PT_REF_BLOCK_ELEMENTS 16384U
#define PT_REF_BUTTERFLY_STAGES 14U

/* A tile is a ring of little-endian 32-bit words, each read from its top bit down. The state at `position`
 * is the 16 bits that end at bit (position + 1) * rate / 16; it lies within two neighbouring words. */
PT_REF_FUNCTION uint32_t ref_trellis_state(const uint8_t *tile, unsigned rate, unsigned position)
{
    struct ref_block ring = {tile, false};
    unsigned words = rate / 2, last_bit = (position + 1) * rate / 16 - 1, word = last_bit / 32;
    uint64_t earlier = ref_u32(ring, 4 * (word == 0 ? words - 1 : word - 1));
    return (uint32_t)((earlier << 32 | ref_u32(ring, 4 * word)) >> (31 - last_bit % 32) & 0xFFFF);
}

/* What is rounded to binary16 is exact in float32. */
PT_REF_FUNCTION float ref_codebook_value(enum pt_codebook codebook, uint32_t state)
{
    if (codebook == PT_CODEBOOK_MUL1) {
        uint32_t x = state * 0x83DCD12DU;
        int sum = 1024 + ref_bits(x, 0, 8) + ref_bits(x, 8, 8) + ref_bits(x, 16, 8) + ref_bits(x, 24, 8);
        return ref_round_to_f16((float)(887 * sum - 1360896) / 131072.0F);
    }
    uint32_t x = codebook == PT_CODEBOOK_MCG ? state * 0xCBAC1FEDU : state * 89226354U + 64248484U;
    x = (x & 0x8FFF8FFFU) ^ 0x3B603B60U;
    return ref_round_to_f16(ref_half(x & 0xFFFF) + ref_half(x >> 16));
}

/* The position that holds a tile's element. From the top, its bits are output 2 1 0, input 2 1, output 3,
 * input 3, input 0: the fragment order of a tensor core. */
PT_REF_FUNCTION unsigned ref_trellis_position(unsigned input, unsigned output)
{
    return output % 8 * 32 + input % 8 / 2 * 8 + output / 8 * 4 + input / 8 * 2 + input % 2;
}

/* The tile that holds output `row` and input `column`. */
PT_REF_FUNCTION const uint8_t *ref_trellis_tile(const struct pt_reference_job *job, uint64_t row,
                                                uint64_t column)
{
    uint64_t tile = job->order == PT_REFERENCE_TRELLIS
                        ? column / 16 * (job->rows / 16) + row / 16
                        : (row / 128 * (job->columns / 16) + column / 16) * 8 + row % 128 / 16;
    return job->source + tile * 2 * job->rate;
}

PT_REF_FUNCTION uint64_t ref_block_row(const struct pt_reference_job *job, uint64_t block, unsigned thread)
{
    return block / (job->columns / 128) * 128 + thread / 128;
}

PT_REF_FUNCTION uint64_t ref_block_column(const struct pt_reference_job *job, uint64_t block, unsigned thread)
{
    return block % (job->columns / 128) * 128 + thread % 128;
}

PT_REF_FUNCTION float ref_trellis_inner(const struct pt_reference_job *job, uint64_t block, unsigned thread)
{
    uint64_t row = ref_block_row(job, block, thread), column = ref_block_column(job, block, thread);
    unsigned position = ref_trellis_position(column % 16, row % 16);
    return ref_codebook_value(job->codebook,
                              ref_trellis_state(ref_trellis_tile(job, row, column), job->rate, position));
}

/* Stages 0 to 6 transform along the block's rows, and 7 to 13 down its columns. */
PT_REF_FUNCTION void ref_trellis_butterfly(double *work, unsigned stage, unsigned thread)
{
    unsigned stride = 1U << stage, first = (thread >> stage << (stage + 1)) + (thread & (stride - 1));
    double a = work[first], b = work[first + stride];
    work[first] = a + b;
    work[first + stride] = a - b;
}

/* A set bit of a legacy sign word is -1. */
PT_REF_FUNCTION double ref_trellis_scale(const uint8_t *scales, bool signs, uint64_t index)
{
    if (signs)
        return ref_bits(PT_REF_READ(scales, index / 8), index % 8, 1) ? -1.0 : 1.0;
    return ref_scale(scales, PT_F16, index);
}

PT_REF_FUNCTION float ref_trellis_weight(const struct pt_reference_job *job, uint64_t block, unsigned thread,
                                         double transformed)
{
    double input = ref_trellis_scale(job->scales, job->input_signs, ref_block_column(job, block, thread));
    double output = ref_trellis_scale(job->offsets, job->output_signs, ref_block_row(job, block, thread));
    return ref_canonical_nan((float)(transformed * (input * output / 128)));
}

#endif
