/* The K types: 256 values in groups of 16 or 32, each group with an integer scale under the block's d. The
 * loops are unrolled so that every shift is a constant. */
#include "formats/codecs/avx2/codes.h"

static inline __m128i scales_to_bytes(struct six_bit_scales scales)
{
    return _mm_set_epi64x((long long)scales.second, (long long)scales.first);
}

/* Bit `run` of 32 bytes, moved to bit `place`. */
static inline __m256i load_high_bits(const uint8_t *high, int run, int place)
{
    return byte_fields(load_32_bytes(high), run - place, 1 << place);
}

/* Each 32 bytes hold two runs of 32 codes. */
static inline __m256i load_nibble_run(const uint8_t *packed, int run)
{
    return byte_fields(load_32_bytes(packed + 32 * (run / 2)), 4 * (run % 2), 15);
}

/* Q4_K and Q5_K begin alike. Entries 0-7 become d * scale, and 8-15 -(dmin * minimum). */
static inline void set_scales_and_offsets(struct group_scales *scales, const uint8_t *block)
{
    struct six_bit_scales packed = q4_k_scales_and_minimums(block + Q4_K_SCALES);
    __m256 minus_dmin = broadcast_half_bits(load_u16(block + Q4_K_DMIN) ^ 0x8000);
    set_8_scales(scales, 0,
                 _mm256_mul_ps(broadcast_half(block + Q4_K_D), widen_8(load_8_bytes(&packed.first))));
    set_8_scales(scales, 8, _mm256_mul_ps(minus_dmin, widen_8(load_8_bytes(&packed.second))));
}

/* d * scale * two bits - dmin * minimum. Each 16 values have a byte: the scale under the minimum. */
static void decode_q2_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q2_K_BYTES, values += 256) {
        struct group_scales scales;
        struct group_scales minimums;
        __m256i nibbles = load_nibbles(block + Q2_K_SCALES);
        set_16_scales(&scales, broadcast_half(block + Q2_K_D), _mm256_castsi256_si128(nibbles));
        set_16_scales(&minimums, broadcast_half(block + Q2_K_DMIN), _mm256_extracti128_si256(nibbles, 1));
#pragma GCC unroll 8
        for (int run = 0; run < 8; run++) {
            struct floats_32 wide = widen_32(load_bit_pairs(block + Q2_K_CODES, run, 0));
            for (int i = 0; i < 4; i++) {
                int group = 2 * run + i / 2;
                _mm256_storeu_ps(values + 32 * run + 8 * i,
                                 _mm256_fmsub_ps(wide.eights[i], group_scale(&scales, group),
                                                 group_scale(&minimums, group)));
            }
        }
    }
}

/* d * (scale - 32) * (two bits + 4 * high bit - 4), with a 6-bit scale for each 16 values */
static void decode_q3_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q3_K_BYTES, values += 256) {
        struct group_scales scales;
        __m128i biased = scales_to_bytes(q3_k_scales(block + Q3_K_SCALES));
        set_16_scales(&scales, broadcast_half(block + Q3_K_D), _mm_sub_epi8(biased, _mm_set1_epi8(32)));
#pragma GCC unroll 8
        for (int run = 0; run < 8; run++) {
            __m256i codes = _mm256_or_si256(load_bit_pairs(block + Q3_K_CODES, run, 0),
                                            load_high_bits(block + Q3_K_HIGH, run, 2));
            store_scaled_halves(subtract_zero(codes, 4), group_scale(&scales, 2 * run),
                                group_scale(&scales, 2 * run + 1), values + 32 * run);
        }
    }
}

/* d * scale * nibble - dmin * minimum, with a 6-bit scale and minimum for each 32 values */
static void decode_q4_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_K_BYTES, values += 256) {
        struct group_scales scales;
        set_scales_and_offsets(&scales, block);
#pragma GCC unroll 4
        for (int run = 0; run < 8; run += 2) {
            for (int i = 0; i < 32; i += 8) {
                struct nibble_floats codes = widen_nibbles(block + Q4_K_CODES + 16 * run + i);
                _mm256_storeu_ps(values + 32 * run + i, _mm256_fmadd_ps(codes.low, group_scale(&scales, run),
                                                                        group_scale(&scales, 8 + run)));
                _mm256_storeu_ps(values + 32 * run + 32 + i,
                                 _mm256_fmadd_ps(codes.high, group_scale(&scales, run + 1),
                                                 group_scale(&scales, 9 + run)));
            }
        }
    }
}

/* d * scale * (nibble + 16 * high bit) - dmin * minimum, with Q4_K's scales */
static void decode_q5_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_K_BYTES, values += 256) {
        struct group_scales scales;
        set_scales_and_offsets(&scales, block);
#pragma GCC unroll 8
        for (int run = 0; run < 8; run++) {
            __m256i codes = _mm256_or_si256(load_nibble_run(block + Q5_K_CODES, run),
                                            load_high_bits(block + Q5_K_HIGH, run, 4));
            store_scaled_and_offset(codes, group_scale(&scales, run), group_scale(&scales, 8 + run),
                                    values + 32 * run);
        }
    }
}

/* d * scale * (nibble + 16 * two high bits - 32), with the nibbles in runs of 64 bytes and a signed byte of
 * scale for each 16 values */
static void decode_q6_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q6_K_BYTES, values += 256) {
        struct group_scales scales;
        set_16_scales(&scales, broadcast_half(block + Q6_K_D), load_16_bytes(block + Q6_K_SCALES));
#pragma GCC unroll 8
        for (int run = 0; run < 8; run++) {
            __m256i bytes = load_32_bytes(block + Q6_K_CODES + 64 * (run / 4) + 32 * (run % 2));
            __m256i codes = _mm256_or_si256(byte_fields(bytes, 4 * (run / 2 % 2), 15),
                                            load_bit_pairs(block + Q6_K_HIGH, run, 4));
            store_scaled_halves(subtract_zero(codes, 32), group_scale(&scales, 2 * run),
                                group_scale(&scales, 2 * run + 1), values + 32 * run);
        }
    }
}

/* d * signed byte, with an f32 d */
static void decode_q8_k(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_K_BYTES, values += 256) {
        __m256 d = _mm256_castsi256_ps(broadcast_u32(block + Q8_K_D));
#pragma GCC unroll 8
        for (int run = 0; run < 8; run++)
            store_scaled_bytes(block + Q8_K_CODES + 32 * run, 32, d, values + 32 * run);
    }
}

void pt_install_avx2_k(struct pt_decoders *decoders)
{
    decoders->decode[PT_Q2_K] = decode_q2_k;
    decoders->decode[PT_Q3_K] = decode_q3_k;
    decoders->decode[PT_Q4_K] = decode_q4_k;
    decoders->decode[PT_Q5_K] = decode_q5_k;
    decoders->decode[PT_Q6_K] = decode_q6_k;
    decoders->decode[PT_Q8_K] = decode_q8_k;
}
