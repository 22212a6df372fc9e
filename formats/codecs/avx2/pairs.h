/* The operations of portable/pairs.h in AVX2. */
#ifndef PT_FORMATS_CODECS_AVX2_PAIRS_H
#define PT_FORMATS_CODECS_AVX2_PAIRS_H

#include "formats/codecs/avx2/lanes.h"

typedef __m256i pairs;
typedef __m256i totals;

INLINED pairs all_pairs(int16_t value)
{
    return _mm256_set1_epi16(value);
}

INLINED pairs pair_up(lanes first, lanes second)
{
    __m256i moved = _mm256_slli_epi32(_mm256_cvtps_epi32(second), 16);
    return _mm256_blend_epi16(_mm256_cvtps_epi32(first), moved, 0xAA);
}

INLINED pairs add_pairs(pairs a, pairs b)
{
    return _mm256_add_epi16(a, b);
}

INLINED pairs subtract_pairs(pairs a, pairs b)
{
    return _mm256_sub_epi16(a, b);
}

INLINED pairs lesser_pairs(pairs a, pairs b)
{
    return _mm256_min_epi16(a, b);
}

INLINED pairs greater_pairs(pairs a, pairs b)
{
    return _mm256_max_epi16(a, b);
}

INLINED pairs magnitude_pairs(pairs value)
{
    return _mm256_abs_epi16(value);
}

INLINED pairs mask_pairs(pairs value, pairs mask)
{
    return _mm256_and_si256(value, mask);
}

INLINED pairs shift_up(pairs value, int bits)
{
    return _mm256_slli_epi16(value, bits);
}

INLINED pairs shift_down(pairs value, int bits)
{
    return _mm256_srai_epi16(value, bits);
}

INLINED pairs scale_pairs(pairs a, pairs b)
{
    return _mm256_mulhrs_epi16(a, b);
}

INLINED pairs look_up_pairs(const int8_t table[16], pairs index)
{
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return _mm256_shuffle_epi8(entries, _mm256_or_si256(index, all_pairs(0x80)));
}

INLINED totals no_totals(void)
{
    return _mm256_setzero_si256();
}

INLINED totals add_products(totals sum, pairs a, pairs b)
{
    return _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
}

INLINED lanes totals_to_lanes(totals sum)
{
    return _mm256_cvtepi32_ps(sum);
}

#endif
