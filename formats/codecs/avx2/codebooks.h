/* EXL3's codebooks, computed for 16 states at a time. */
#ifndef PT_FORMATS_CODECS_AVX2_CODEBOOKS_H
#define PT_FORMATS_CODECS_AVX2_CODEBOOKS_H

#include "formats/codecs/avx2/ring.h"

/* The halves of 32-bit hashes. Three 16-bit multiplications cost less than two 32-bit ones. */
struct hashes {
    __m256i low, high;
};

static inline struct hashes multiply_states(__m256i states, uint32_t multiplier)
{
    __m256i low = splat_16(multiplier), high = splat_16(multiplier >> 16);
    return (struct hashes){
        _mm256_mullo_epi16(states, low),
        _mm256_add_epi16(_mm256_mulhi_epu16(states, low), _mm256_mullo_epi16(states, high))};
}

static inline struct hashes add_to_hashes(struct hashes hashes, uint32_t increment)
{
    __m256i low = _mm256_add_epi16(hashes.low, splat_16(increment));
    __m256i no_carry = _mm256_cmpeq_epi16(_mm256_max_epu16(low, hashes.low), low);
    __m256i high = _mm256_add_epi16(hashes.high, splat_16((increment >> 16) + 1));
    return (struct hashes){low, _mm256_add_epi16(high, no_carry)};
}

static inline __m256i round_like_half(__m256 units)
{
    __m256 spread = _mm256_mul_ps(units, _mm256_set1_ps(HALF_SPLITTER));
    return _mm256_cvttps_epi32(_mm256_sub_ps(spread, _mm256_sub_ps(spread, units)));
}

/* The halves' exponents are 12 to 15, so there is room to raise them by 13. */
static inline __m256i halves_in_units(__m256i hashes)
{
    __m256i halves = _mm256_xor_si256(_mm256_and_si256(hashes, splat_16(HALF_KEPT)), splat_16(HALF_FLIPPED));
    return _mm256_add_epi16(halves, splat_16(13 << 10));
}

static inline __m256i add_halves(__m128i low, __m128i high)
{
    return round_like_half(_mm256_add_ps(_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)));
}

/* `biased` holds the bits of the floats 2^23 + sum. The offset is exact, and the result is not rounded. */
static inline __m256i scale_byte_sums(__m256i biased)
{
    return round_like_half(_mm256_fmadd_ps(_mm256_castsi256_ps(biased), _mm256_set1_ps(MUL1_SLOPE),
                                           _mm256_set1_ps(MUL1_OFFSET - MUL1_SLOPE * 0x1p23F)));
}

/* Values in the codebook's units. units[0] has the first four states of each half, and units[1] the rest. */
static inline __attribute__((always_inline)) void look_up_states(enum pt_codebook codebook, __m256i states,
                                                                 __m256i units[2])
{
    if (codebook == PT_CODEBOOK_MUL1) {
        struct hashes hashes = multiply_states(states, MULTIPLIER_MUL1);
        __m256i ones = _mm256_set1_epi8(1), bias = splat_16(float_bits(0x1p23F) >> 16);
        __m256i sums =
            _mm256_add_epi16(_mm256_maddubs_epi16(hashes.low, ones), _mm256_maddubs_epi16(hashes.high, ones));
        units[0] = scale_byte_sums(_mm256_unpacklo_epi16(sums, bias));
        units[1] = scale_byte_sums(_mm256_unpackhi_epi16(sums, bias));
        return;
    }
    states = _mm256_permute4x64_epi64(states, 0xD8);
    struct hashes hashes = codebook == PT_CODEBOOK_MCG
                               ? multiply_states(states, MULTIPLIER_MCG)
                               : add_to_hashes(multiply_states(states, MULTIPLIER_3INST), INCREMENT_3INST);
    __m256i low = halves_in_units(hashes.low), high = halves_in_units(hashes.high);
    units[0] = add_halves(_mm256_castsi256_si128(low), _mm256_castsi256_si128(high));
    units[1] = add_halves(_mm256_extracti128_si256(low, 1), _mm256_extracti128_si256(high, 1));
}

#endif
