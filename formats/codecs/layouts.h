/* Where the fields of ggml's blocks lie, and the scale packings that every CPU level undoes the same way.
 * D, M and DMIN are f16 unless marked. Each portable decoder says how the fields become values. */
#ifndef PT_FORMATS_CODECS_LAYOUTS_H
#define PT_FORMATS_CODECS_LAYOUTS_H

#include "formats/codecs/fields.h"

/* 32 values */
enum { Q4_0_D = 0, Q4_0_CODES = 2, Q4_0_BYTES = 18 };
enum { Q4_1_D = 0, Q4_1_M = 2, Q4_1_CODES = 4, Q4_1_BYTES = 20 };
enum { FLOAT32_GROUP_D = 0, FLOAT32_GROUP_M = 4, FLOAT32_GROUP_CODES = 8, FLOAT32_GROUP_BYTES = 24 };
enum { Q5_0_D = 0, Q5_0_HIGH = 2, Q5_0_CODES = 6, Q5_0_BYTES = 22 };
enum { Q5_1_D = 0, Q5_1_M = 2, Q5_1_HIGH = 4, Q5_1_CODES = 8, Q5_1_BYTES = 24 };
enum { Q8_0_D = 0, Q8_0_CODES = 2, Q8_0_BYTES = 34 };
enum { Q8_1_D = 0, Q8_1_CODES = 4, Q8_1_BYTES = 36 };
enum { IQ4_NL_D = 0, IQ4_NL_CODES = 2, IQ4_NL_BYTES = 18 };
enum { MXFP4_SCALE = 0, MXFP4_CODES = 1, MXFP4_BYTES = 17 };

/* 64 values */
enum { NVFP4_SCALES = 0, NVFP4_CODES = 4, NVFP4_BYTES = 36 };
enum { Q2_0_D = 0, Q2_0_CODES = 2, Q2_0_BYTES = 18 };

/* 128 values */
enum { Q1_0_D = 0, Q1_0_BITS = 2, Q1_0_BYTES = 18 };

/* 256 values */
enum { Q2_K_SCALES = 0, Q2_K_CODES = 16, Q2_K_D = 80, Q2_K_DMIN = 82, Q2_K_BYTES = 84 };
enum { Q3_K_HIGH = 0, Q3_K_CODES = 32, Q3_K_SCALES = 96, Q3_K_D = 108, Q3_K_BYTES = 110 };
enum { Q4_K_D = 0, Q4_K_DMIN = 2, Q4_K_SCALES = 4, Q4_K_CODES = 16, Q4_K_BYTES = 144 };
enum { Q5_K_D = 0, Q5_K_DMIN = 2, Q5_K_SCALES = 4, Q5_K_HIGH = 16, Q5_K_CODES = 48, Q5_K_BYTES = 176 };
enum { Q6_K_CODES = 0, Q6_K_HIGH = 128, Q6_K_SCALES = 192, Q6_K_D = 208, Q6_K_BYTES = 210 };
enum { Q8_K_D = 0 /* f32 */, Q8_K_CODES = 4, Q8_K_BYTES = 292 };
enum { IQ1_S_D = 0, IQ1_S_ROWS = 2, IQ1_S_WORDS = 34, IQ1_S_BYTES = 50 };
enum { IQ1_M_ROWS = 0, IQ1_M_HIGH = 32, IQ1_M_SCALES = 48, IQ1_M_BYTES = 56 };
enum { IQ2_XXS_D = 0, IQ2_XXS_GROUPS = 2, IQ2_XXS_BYTES = 66 };
enum { IQ2_XS_D = 0, IQ2_XS_WORDS = 2, IQ2_XS_SCALES = 66, IQ2_XS_BYTES = 74 };
enum { IQ2_S_D = 0, IQ2_S_ROWS = 2, IQ2_S_SIGNS = 34, IQ2_S_HIGH = 66, IQ2_S_SCALES = 74, IQ2_S_BYTES = 82 };
enum { IQ3_XXS_D = 0, IQ3_XXS_ROWS = 2, IQ3_XXS_WORDS = 66, IQ3_XXS_BYTES = 98 };
enum {
    IQ3_S_D = 0,
    IQ3_S_ROWS = 2,
    IQ3_S_HIGH = 66,
    IQ3_S_SIGNS = 74,
    IQ3_S_SCALES = 106,
    IQ3_S_BYTES = 110
};
enum { IQ4_XS_D = 0, IQ4_XS_SCALE_HIGH = 2, IQ4_XS_SCALE_LOW = 4, IQ4_XS_CODES = 8, IQ4_XS_BYTES = 136 };
enum { TQ1_0_FIVES = 0, TQ1_0_FOURS = 48, TQ1_0_D = 52, TQ1_0_BYTES = 54 };
enum { TQ2_0_CODES = 0, TQ2_0_D = 64, TQ2_0_BYTES = 66 };

/* What the 4-bit codes of IQ4_NL and IQ4_XS stand for. */
static const int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

/* Twice E2M1, so that the levels are integers; the scales are halved to match. ggml reads code 8 as +0. */
static const int8_t doubled_fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* Sixteen 6-bit numbers, one a byte. */
struct six_bit_scales {
    uint64_t first, second;
};

static inline int six_bit_scale(struct six_bit_scales scales, int index)
{
    return (int)((index < 8 ? scales.first : scales.second) >> 8 * (index % 8) & 63);
}

/* Bytes 0-7 hold the low nibbles of scales 0-7, under those of scales 8-15. Byte 8 + s % 4 holds the top two
 * bits of scale s, in pair s / 4. */
static inline struct six_bit_scales q3_k_scales(const uint8_t *packed)
{
    uint64_t low = load_u64(packed);
    uint64_t bit_pairs = load_u32(packed + 8);
    uint64_t high = bit_pairs | bit_pairs >> 2 << 32;
    return (struct six_bit_scales){(low & EACH_BYTE(0x0F)) | (high << 4 & EACH_BYTE(0x30)),
                                   (low >> 4 & EACH_BYTE(0x0F)) | (high & EACH_BYTE(0x30))};
}

/* Eight scales, then eight minimums, for Q4_K and Q5_K. Bytes 0-3 hold scales 0-3 and bytes 4-7 minimums 0-3,
 * each under the top two bits of the number four places on. Bytes 8-11 hold the low nibbles of scales 4-7,
 * under those of minimums 4-7. */
static inline struct six_bit_scales q4_k_scales_and_minimums(const uint8_t *packed)
{
    uint64_t scales = load_u32(packed);
    uint64_t minimums = load_u32(packed + 4);
    uint64_t low = load_u32(packed + 8);
    return (struct six_bit_scales){
        (scales & 0x3F3F3F3F) | ((low & 0x0F0F0F0F) | (scales >> 2 & 0x30303030)) << 32,
        (minimums & 0x3F3F3F3F) | ((low >> 4 & 0x0F0F0F0F) | (minimums >> 2 & 0x30303030)) << 32};
}

/* IQ1_M's f16 d is the top nibbles of its four scale words, lowest first. */
static inline uint16_t iq1_m_d_bits(const uint8_t *block)
{
    uint64_t words = load_u64(block + IQ1_M_SCALES);
    return (uint16_t)((words >> 12 & 0xF) | (words >> 24 & 0xF0) | (words >> 36 & 0xF00) |
                      (words >> 48 & 0xF000));
}

/* 2^(byte - 128): bytes 0 and 1 are subnormal, and 255 is no NaN. */
static inline uint32_t mxfp4_scale_bits(uint32_t byte)
{
    return byte < 2 ? 0x00200000U << byte : (byte - 1) << 23;
}

#endif
