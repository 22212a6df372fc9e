/* The types with a handful of levels: one bit, two bits, trits and FP4. */
#include "formats/codecs/portable/codes.h"

/* A byte is a fraction of 256 whose base-3 digits are the trits. The result is the first trit of every byte,
 * then the second, and so on. */
static inline void unpack_trits(const uint8_t *restrict packed, int bytes, int trits, int8_t *restrict codes)
{
    uint8_t power = 1;
    for (int trit = 0; trit < trits; trit++, power *= 3, codes += bytes) {
        KEEP_LOOP
        for (int i = 0; i < bytes; i++)
            codes[i] = (int8_t)((uint8_t)(packed[i] * power) * 3 >> 8);
    }
}

/* (trit - 1) * d, from runs of 32 and 16 bytes of five trits, then 4 bytes of four */
static void decode_tq1_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += TQ1_0_BYTES, values += 256) {
        int8_t codes[256];
        unpack_trits(block + TQ1_0_FIVES, 32, 5, codes);
        unpack_trits(block + TQ1_0_FIVES + 32, 16, 5, codes + 160);
        unpack_trits(block + TQ1_0_FOURS, 4, 4, codes + 240);
        scale_codes(codes, 256, 1, load_half(block + TQ1_0_D), values);
    }
}

/* (two bits - 1) * d, in Q2_K's order */
static void decode_tq2_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += TQ2_0_BYTES, values += 256) {
        int8_t codes[256];
        unpack_bit_pairs(block + TQ2_0_CODES, codes);
        scale_codes(codes, 256, 1, load_half(block + TQ2_0_D), values);
    }
}

/* d for a set bit and -d for a clear one, lowest bit first */
static void decode_q1_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q1_0_BYTES, values += 128) {
        int8_t codes[128];
        for (int i = 0; i < 16; i++)
            store_eight_codes(codes + 8 * i, 2 * SPREAD_BITS(block[Q1_0_BITS + i]));
        scale_codes(codes, 128, 1, load_half(block + Q1_0_D), values);
    }
}

/* (two bits - 1) * d, with four neighbours to a byte, lowest pair first */
static void decode_q2_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q2_0_BYTES, values += 64) {
        int8_t codes[64];
        KEEP_LOOP
        for (int i = 0; i < 16; i++) {
            uint8_t byte = block[Q2_0_CODES + i];
            codes[4 * i] = (int8_t)(byte & 3);
            codes[4 * i + 1] = (int8_t)(byte >> 2 & 3);
            codes[4 * i + 2] = (int8_t)(byte >> 4 & 3);
            codes[4 * i + 3] = (int8_t)(byte >> 6);
        }
        scale_codes(codes, 64, 1, load_half(block + Q2_0_D), values);
    }
}

/* E2M1 nibble * 2^(scale - 127), in Q4_0's order */
static void decode_mxfp4(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += MXFP4_BYTES, values += 32)
        scale_levels(block + MXFP4_CODES, 16, doubled_fp4_levels,
                     float_from_bits(mxfp4_scale_bits(block[MXFP4_SCALE])), values);
}

/* E2M1 nibble * scale, with 8 bytes of nibbles and an E4M3 scale for each 16 values. ggml ignores the scale's
 * sign bit, and reads 0x7F as 0 but 0xFF as 480. A bias of 8 for E4M3's 7 halves it. */
static void decode_nvfp4(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += NVFP4_BYTES, values += 64) {
        for (int group = 0; group < 4; group++) {
            uint32_t byte = block[NVFP4_SCALES + group];
            float scale = float_from_bits(widen_magnitude(byte & 0x7F, 3, 8) & mask_if(byte != 0x7F));
            scale_levels(block + NVFP4_CODES + 8 * group, 8, doubled_fp4_levels, scale, values + 16 * group);
        }
    }
}

void pt_install_portable_ternary_fp4(struct pt_decoders *decoders)
{
    decoders->decode[PT_TQ1_0] = decode_tq1_0;
    decoders->decode[PT_TQ2_0] = decode_tq2_0;
    decoders->decode[PT_Q1_0] = decode_q1_0;
    decoders->decode[PT_Q2_0] = decode_q2_0;
    decoders->decode[PT_MXFP4] = decode_mxfp4;
    decoders->decode[PT_NVFP4] = decode_nvfp4;
}
