/* The types with a handful of levels: one bit, two bits, trits and FP4. */
#include "formats/codecs/avx2/codes.h"

/* A byte is a fraction of 256 whose base-3 digits are the trits. Tripling it drops the first. */
static inline __m256i drop_trit(__m256i fractions)
{
    return _mm256_add_epi8(_mm256_add_epi8(fractions, fractions), fractions);
}

/* The first trit, less 1: -1 below 86, and 1 above 170. Only signed bytes can be compared. */
static inline __m256i first_trit(__m256i fractions)
{
    __m256i centred = _mm256_xor_si256(fractions, _mm256_set1_epi8(-128));
    return _mm256_sub_epi8(_mm256_cmpgt_epi8(_mm256_set1_epi8(86 - 128), centred),
                           _mm256_cmpgt_epi8(centred, _mm256_set1_epi8(170 - 128)));
}

/* (trit - 1) * d, from runs of 32 and 16 bytes of five trits, then 4 bytes of four. A run gives the first
 * trit of every byte, then the second, and so on. */
static void decode_tq1_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += TQ1_0_BYTES, values += 256) {
        __m256 d = broadcast_half(block + TQ1_0_D);
        __m256i fractions = load_32_bytes(block + TQ1_0_FIVES);
        for (int trit = 0; trit < 5; trit++, fractions = drop_trit(fractions))
            store_scaled(first_trit(fractions), d, values + 32 * trit);

        /* The run of 16 goes two trits at a time. */
        fractions = broadcast_16_bytes(block + TQ1_0_FIVES + 32);
        fractions = _mm256_blend_epi32(fractions, drop_trit(fractions), 0xF0);
        for (int pair = 0; pair < 2; pair++, fractions = drop_trit(drop_trit(fractions)))
            store_scaled(first_trit(fractions), d, values + 160 + 32 * pair);

        /* Its fifth trits share a register with four copies of the last run, less 0, 1, 2 and 3 trits. */
        __m256i fours = broadcast_u32(block + TQ1_0_FOURS);
        fours = _mm256_blend_epi32(fours, drop_trit(fours), 0xA0);
        fours = _mm256_blend_epi32(fours, drop_trit(drop_trit(fours)), 0xC0);
        store_scaled(first_trit(_mm256_blend_epi32(fractions, fours, 0xF0)), d, values + 224);
    }
}

/* (two bits - 1) * d, in Q2_K's order */
static void decode_tq2_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += TQ2_0_BYTES, values += 256) {
        __m256 d = broadcast_half(block + TQ2_0_D);
#pragma GCC unroll 8
        for (int run = 0; run < 8; run++)
            store_scaled(subtract_zero(load_bit_pairs(block + TQ2_0_CODES, run, 0), 1), d, values + 32 * run);
    }
}

/* d for a set bit and -d for a clear one, lowest bit first. Each bit is shifted onto the sign of -d. */
static void decode_q1_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    const __m256i sign = _mm256_set1_epi32(INT32_MIN);
    for (; blocks > 0; blocks--, block += Q1_0_BYTES, values += 128) {
        __m256i minus_d = _mm256_xor_si256(_mm256_castps_si256(broadcast_half(block + Q1_0_D)), sign);
        for (int i = 0; i < 16; i++) {
            __m256i up = _mm256_sub_epi32(_mm256_set1_epi32(31 - 8 * (i % 4)),
                                          _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            __m256i flips =
                _mm256_and_si256(_mm256_sllv_epi32(broadcast_u32(block + Q1_0_BITS + 4 * (i / 4)), up), sign);
            _mm256_storeu_ps(values + 8 * i, _mm256_castsi256_ps(_mm256_xor_si256(minus_d, flips)));
        }
    }
}

/* (two bits - 1) * d, with four neighbours to a byte, lowest pair first. Each byte is copied to its four
 * places and cut down to the right pair, which leaves code c as c in even places and 4 * c in odd ones. */
static void decode_q2_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    static const int8_t levels[16] = {[0] = -1, [2] = 1, [3] = 2, [8] = 1, [12] = 2};
    const __m256i owner = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi8(1));
    for (; blocks > 0; blocks--, block += Q2_0_BYTES, values += 64) {
        __m256 d = broadcast_half(block + Q2_0_D);
        for (int run = 0; run < 2; run++) {
            __m256i copies = _mm256_shuffle_epi8(
                _mm256_set1_epi64x((long long)load_u64(block + Q2_0_CODES + 8 * run)), owner);
            __m256i lowered = _mm256_blend_epi16(copies, _mm256_srli_epi16(copies, 4), 0xAA);
            store_scaled(look_up(levels, _mm256_and_si256(lowered, _mm256_set1_epi16(0x0C03))), d,
                         values + 32 * run);
        }
    }
}

/* E2M1 nibble * 2^(scale - 127), in Q4_0's order */
static void decode_mxfp4(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += MXFP4_BYTES, values += 32) {
        __m256 scale = _mm256_set1_ps(float_from_bits(mxfp4_scale_bits(block[MXFP4_SCALE])));
        store_scaled(look_up(doubled_fp4_levels, load_nibbles(block + MXFP4_CODES)), scale, values);
    }
}

/* E2M1 nibble * scale, with 8 bytes of nibbles and an unsigned E4M3 scale for each 16 values; 0x7F is 0.
 * Moved up seven bits, a scale is an f16 that is 2^8 too small, or 2^7 for doubled levels. */
static void decode_nvfp4(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += NVFP4_BYTES, values += 64) {
        struct group_scales scales;
        __m128i bytes = _mm_cvtepu8_epi16(_mm_cvtsi32_si128((int)load_u32(block + NVFP4_SCALES)));
        __m128i kept = _mm_andnot_si128(_mm_cmpeq_epi16(bytes, _mm_set1_epi16(0x7F)), _mm_set1_epi16(0x7F));
        __m256 halves = _mm256_cvtph_ps(_mm_slli_epi16(_mm_and_si128(bytes, kept), 7));
        set_8_scales(&scales, 0, _mm256_mul_ps(halves, _mm256_set1_ps(0x1p7F)));
        for (int run = 0; run < 2; run++) {
            __m256i nibbles = _mm256_permute4x64_epi64(load_nibbles(block + NVFP4_CODES + 16 * run),
                                                       _MM_SHUFFLE(3, 1, 2, 0));
            store_scaled_halves(look_up(doubled_fp4_levels, nibbles), group_scale(&scales, 2 * run),
                                group_scale(&scales, 2 * run + 1), values + 32 * run);
        }
    }
}

void pt_install_avx2_ternary_fp4(struct pt_decoders *decoders)
{
    decoders->decode[PT_TQ1_0] = decode_tq1_0;
    decoders->decode[PT_TQ2_0] = decode_tq2_0;
    decoders->decode[PT_Q1_0] = decode_q1_0;
    decoders->decode[PT_Q2_0] = decode_q2_0;
    decoders->decode[PT_MXFP4] = decode_mxfp4;
    decoders->decode[PT_NVFP4] = decode_nvfp4;
}
