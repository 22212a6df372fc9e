/* The K types: 256 values in groups of 16 or 32, each group with an integer scale under the block's d. */
#include "formats/codecs/portable/codes.h"

/* Adds `weight` to code i if bit i / 32 of byte i % 32 is set. */
static inline void add_high_bits(const uint8_t *restrict high, int weight, int8_t *restrict codes)
{
    for (int group = 0; group < 8; group++, codes += 32) {
        uint8_t bit = (uint8_t)(1 << group);
        for (int i = 0; i < 32; i++)
            codes[i] = (int8_t)(codes[i] + (high[i] & bit ? weight : 0));
    }
}

/* Q4_K and Q5_K begin alike: d, dmin, then a 6-bit scale and minimum for each 32 values. */
static inline void scale_groups_of_32(const uint8_t *block, const int8_t *codes, float *values)
{
    float d = load_half(block + Q4_K_D);
    float dmin = load_half(block + Q4_K_DMIN);
    struct six_bit_scales scales = q4_k_scales_and_minimums(block + Q4_K_SCALES);
    for (int group = 0; group < 8; group++)
        scale_and_offset_codes(codes + 32 * group, 32, d * (float)six_bit_scale(scales, group),
                               -(dmin * (float)six_bit_scale(scales, 8 + group)), values + 32 * group);
}

/* d * scale * two bits - dmin * minimum. Each 16 values have a byte: the scale under the minimum. */
static void decode_q2_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q2_K_BYTES, values += 256) {
        int8_t codes[256];
        unpack_bit_pairs(block + Q2_K_CODES, codes);
        float d = load_half(block + Q2_K_D);
        float dmin = load_half(block + Q2_K_DMIN);
        for (int group = 0; group < 16; group++) {
            int byte = block[Q2_K_SCALES + group];
            scale_and_offset_codes(codes + 16 * group, 16, d * (float)(byte & 15),
                                   -(dmin * (float)(byte >> 4)), values + 16 * group);
        }
    }
}

/* d * (scale - 32) * (two bits + 4 * high bit - 4), with a 6-bit scale for each 16 values */
static void decode_q3_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q3_K_BYTES, values += 256) {
        int8_t codes[256];
        unpack_bit_pairs(block + Q3_K_CODES, codes);
        add_high_bits(block + Q3_K_HIGH, 4, codes);
        float d = load_half(block + Q3_K_D);
        struct six_bit_scales scales = q3_k_scales(block + Q3_K_SCALES);
        for (int group = 0; group < 16; group++)
            scale_codes(codes + 16 * group, 16, 4, d * (float)(six_bit_scale(scales, group) - 32),
                        values + 16 * group);
    }
}

/* d * scale * nibble - dmin * minimum, with the nibbles in runs of 32 bytes */
static void decode_q4_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_K_BYTES, values += 256) {
        int8_t codes[256];
        for (int run = 0; run < 4; run++)
            unpack_nibbles(block + Q4_K_CODES + 32 * run, 32, codes + 64 * run);
        scale_groups_of_32(block, codes, values);
    }
}

/* d * scale * (nibble + 16 * high bit) - dmin * minimum, with the nibbles in runs of 32 bytes */
static void decode_q5_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_K_BYTES, values += 256) {
        int8_t codes[256];
        for (int run = 0; run < 4; run++)
            unpack_nibbles(block + Q5_K_CODES + 32 * run, 32, codes + 64 * run);
        add_high_bits(block + Q5_K_HIGH, 16, codes);
        scale_groups_of_32(block, codes, values);
    }
}

/* d * scale * (nibble + 16 * two high bits - 32), with the nibbles in runs of 64 bytes and a signed byte of
 * scale for each 16 values */
static void decode_q6_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q6_K_BYTES, values += 256) {
        int8_t codes[256];
        int8_t high[256];
        for (int run = 0; run < 2; run++)
            unpack_nibbles(block + Q6_K_CODES + 64 * run, 64, codes + 128 * run);
        unpack_bit_pairs(block + Q6_K_HIGH, high);
        for (int i = 0; i < 256; i++)
            codes[i] = (int8_t)(codes[i] + 16 * high[i]);
        float d = load_half(block + Q6_K_D);
        for (int group = 0; group < 16; group++)
            scale_codes(codes + 16 * group, 16, 32, d * (float)(int8_t)block[Q6_K_SCALES + group],
                        values + 16 * group);
    }
}

/* d * signed byte, with an f32 d. The sums that end the block are no part of any value. */
static void decode_q8_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_K_BYTES, values += 256)
        scale_codes((const int8_t *)block + Q8_K_CODES, 256, 0, float_from_bits(load_u32(block + Q8_K_D)),
                    values);
}

void pt_install_portable_k(struct pt_decoders *decoders)
{
    decoders->decode[PT_Q2_K] = decode_q2_k;
    decoders->decode[PT_Q3_K] = decode_q3_k;
    decoders->decode[PT_Q4_K] = decode_q4_k;
    decoders->decode[PT_Q5_K] = decode_q5_k;
    decoders->decode[PT_Q6_K] = decode_q6_k;
    decoders->decode[PT_Q8_K] = decode_q8_k;
}
