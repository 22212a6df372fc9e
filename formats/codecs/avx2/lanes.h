/* The operations of portable/lanes.h in AVX2. */
#ifndef PT_FORMATS_CODECS_AVX2_LANES_H
#define PT_FORMATS_CODECS_AVX2_LANES_H

#include <immintrin.h>
#include <stddef.h>

#include "formats/codecs/fields.h"
#include "formats/codecs/unrolling.h"

typedef __m256 lanes;
typedef __m256 lane_mask;

INLINED lanes all(float value)
{
    return _mm256_set1_ps(value);
}

INLINED lanes load_lanes(const float *source)
{
    return _mm256_loadu_ps(source);
}

INLINED void store_lanes(lanes value, float *target)
{
    _mm256_storeu_ps(target, value);
}

INLINED void store_integers(lanes value, int32_t *target)
{
    _mm256_storeu_si256((void *)target, _mm256_cvttps_epi32(value));
}

INLINED float first_lane(lanes value)
{
    return _mm256_cvtss_f32(value);
}

INLINED lanes add(lanes a, lanes b)
{
    return _mm256_add_ps(a, b);
}

INLINED lanes subtract(lanes a, lanes b)
{
    return _mm256_sub_ps(a, b);
}

INLINED lanes multiply(lanes a, lanes b)
{
    return _mm256_mul_ps(a, b);
}

INLINED lanes divide(lanes a, lanes b)
{
    return _mm256_div_ps(a, b);
}

INLINED lanes square_root(lanes value)
{
    return _mm256_sqrt_ps(value);
}

INLINED lanes magnitude(lanes value)
{
    return _mm256_andnot_ps(all(-0.0F), value);
}

INLINED lane_mask less(lanes a, lanes b)
{
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

INLINED lane_mask equal(lanes a, lanes b)
{
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

INLINED bool any_lane(lane_mask mask)
{
    return _mm256_movemask_ps(mask) != 0;
}

INLINED lanes choose(lane_mask mask, lanes if_set, lanes if_clear)
{
    return _mm256_blendv_ps(if_clear, if_set, mask);
}

INLINED lanes lesser(lanes a, lanes b)
{
    return _mm256_min_ps(a, b);
}

INLINED lanes greater(lanes a, lanes b)
{
    return _mm256_max_ps(a, b);
}

INLINED lanes swap_fours(lanes value)
{
    return _mm256_permute2f128_ps(value, value, 1);
}

INLINED lanes swap_twos(lanes value)
{
    return _mm256_permute_ps(value, 0x4E);
}

INLINED lanes swap_ones(lanes value)
{
    return _mm256_permute_ps(value, 0xB1);
}

INLINED lanes nearest_half(lanes value)
{
    return _mm256_cvtph_ps(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

/* Transposes the low halves of four rows, and their high halves. */
INLINED void transpose_halves(const lanes rows[4], lanes columns[4])
{
    lanes low_01 = _mm256_unpacklo_ps(rows[0], rows[1]);
    lanes low_23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    lanes high_01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    lanes high_23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    columns[0] = _mm256_shuffle_ps(low_01, low_23, 0x44);
    columns[1] = _mm256_shuffle_ps(low_01, low_23, 0xEE);
    columns[2] = _mm256_shuffle_ps(high_01, high_23, 0x44);
    columns[3] = _mm256_shuffle_ps(high_01, high_23, 0xEE);
}

INLINED void store_halves(lanes value, uint16_t *target)
{
    _mm_storeu_si128((void *)target, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

INLINED void load_four_columns(const float *source, size_t stride, lanes columns[4])
{
    lanes rows[4];
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        rows[j] = _mm256_loadu2_m128(source + (j + 4) * stride, source + j * stride);
    transpose_halves(rows, columns);
}

INLINED void store_bytes(lanes first, lanes second, uint8_t *target)
{
    __m256i words = _mm256_packs_epi32(_mm256_cvtps_epi32(first), _mm256_cvtps_epi32(second));
    __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128((void *)target, _mm_shuffle_epi32(bytes, 0xD8));
}

INLINED lanes nearest_entry(const int8_t table[16], lanes index)
{
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    __m256i found = _mm256_shuffle_epi8(entries, _mm256_slli_epi32(_mm256_cvtps_epi32(index), 24));
    return _mm256_cvtepi32_ps(_mm256_srai_epi32(found, 24));
}

INLINED void gather_four_columns(const uint32_t *table, const int32_t starts[8], lanes columns[4])
{
    lanes rows[4];
    UNROLLED
    for (size_t j = 0; j < 4; j++)
        rows[j] = _mm256_castsi256_ps(
            _mm256_loadu2_m128i((const void *)(table + starts[j + 4]), (const void *)(table + starts[j])));
    transpose_halves(rows, columns);
}

INLINED lanes masked_integer(lanes bits, int32_t mask)
{
    return _mm256_cvtepi32_ps(_mm256_and_si256(_mm256_castps_si256(bits), _mm256_set1_epi32(mask)));
}

#endif
