/* The types with a handful of levels: one bit, two bits, trits and FP4. */
#include "formats/codecs/vector/codes.h"

/* (trit - 1) * d, from runs of 32 and 16 bytes of five trits, then 4 bytes of four. A run gives the first
 * trit of every byte, then the second, and so on. */
static void decode_tq1_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += TQ1_0_BYTES, values += 256) {
        floats_8 d = broadcast_half(block + TQ1_0_D);
        bytes_32 fractions = load_32_bytes(block + TQ1_0_FIVES);
        for (int trit = 0; trit < 5; trit++, fractions = drop_trit(fractions))
            store_scaled(first_trit(fractions), d, values + 32 * trit);

        /* The run of 16 goes two trits at a time. */
        fractions = load_fractions_twice(block + TQ1_0_FIVES + 32);
        for (int pair = 0; pair < 2; pair++, fractions = drop_trit(drop_trit(fractions)))
            store_scaled(first_trit(fractions), d, values + 160 + 32 * pair);

        /* Its fifth trits go with the last run. */
        store_scaled(first_trit(append_four_fractions(fractions, block + TQ1_0_FOURS)), d, values + 224);
    }
}

/* (two bits - 1) * d, in Q2_K's order */
static void decode_tq2_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += TQ2_0_BYTES, values += 256) {
        floats_8 d = broadcast_half(block + TQ2_0_D);
        UNROLLED
        for (int run = 0; run < 8; run++)
            store_scaled(subtract_zero(load_bit_pairs(block + TQ2_0_CODES, run, 0), 1), d, values + 32 * run);
    }
}

/* d for a set bit and -d for a clear one, lowest bit first */
static void decode_q1_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q1_0_BYTES, values += 128) {
        floats_8 d = broadcast_half(block + Q1_0_D);
        for (int run = 0; run < 4; run++)
            store_signs(block + Q1_0_BITS + 4 * run, d, values + 32 * run);
    }
}

/* (two bits - 1) * d, with four neighbours to a byte, lowest pair first */
static void decode_q2_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q2_0_BYTES, values += 64) {
        floats_8 d = broadcast_half(block + Q2_0_D);
        for (int run = 0; run < 2; run++)
            store_scaled(load_centred_pairs(block + Q2_0_CODES + 8 * run), d, values + 32 * run);
    }
}

/* E2M1 nibble * 2^(scale - 127), in Q4_0's order */
static void decode_mxfp4(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += MXFP4_BYTES, values += 32) {
        floats_8 scale = broadcast(float_from_bits(mxfp4_scale_bits(block[MXFP4_SCALE])));
        store_scaled(look_up(doubled_fp4_levels, load_nibbles(block + MXFP4_CODES)), scale, values);
    }
}

/* E2M1 nibble * scale, with 8 bytes of nibbles and an unsigned E4M3 scale for each 16 values; 0x7F is 0.
 * Moved up seven bits, a scale is an f16 that is 2^8 too small, or 2^7 for doubled levels. */
static void decode_nvfp4(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += NVFP4_BYTES, values += 64) {
        struct group_scales scales;
        set_8_scales(&scales, 0, multiply(widen_nvfp4_scales(block + NVFP4_SCALES), broadcast(0x1p7F)));
        for (int run = 0; run < 2; run++) {
            bytes_32 nibbles = load_nibbles_by_eight(block + NVFP4_CODES + 16 * run);
            store_scaled_halves(widen_32(look_up(doubled_fp4_levels, nibbles)), group_scale(&scales, 2 * run),
                                group_scale(&scales, 2 * run + 1), values + 32 * run);
        }
    }
}

void pt_install_vector_ternary_fp4(struct pt_decoders *decoders)
{
    decoders->decode[PT_TQ1_0] = decode_tq1_0;
    decoders->decode[PT_TQ2_0] = decode_tq2_0;
    decoders->decode[PT_Q1_0] = decode_q1_0;
    decoders->decode[PT_Q2_0] = decode_q2_0;
    decoders->decode[PT_MXFP4] = decode_mxfp4;
    decoders->decode[PT_NVFP4] = decode_nvfp4;
}
