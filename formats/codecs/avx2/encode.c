#include "formats/codecs/encoders.h"

#include <immintrin.h>
#include <math.h>

#include "formats/codecs/fields.h"

static inline __m256 size_of(__m256 values)
{
    return _mm256_andnot_ps(_mm256_set1_ps(-0.0F), values);
}

static inline __m256 canonical_nans(__m256 values)
{
    return _mm256_blendv_ps(values, _mm256_set1_ps(float_from_bits(QUIET_NAN_BITS)),
                            _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

/* Given a NaN, the instruction returns its second operand. */
static inline __m256 larger_change(__m256 so_far, __m256 before, __m256 after)
{
    return _mm256_max_ps(size_of(_mm256_sub_ps(after, before)), so_far);
}

/* For sizes, whose bits are in the order of their values, with the NaNs above infinity. */
static inline __m256 larger_bits(__m256 a, __m256 b)
{
    return _mm256_castsi256_ps(_mm256_max_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
}

static inline float largest_lane(__m256 sizes)
{
    sizes = larger_bits(sizes, _mm256_permute2f128_ps(sizes, sizes, 1));
    sizes = larger_bits(sizes, _mm256_permute_ps(sizes, 0x4E));
    return _mm256_cvtss_f32(larger_bits(sizes, _mm256_permute_ps(sizes, 0xB1)));
}

float pt_vector_encode_f16(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    __m256 changes[2] = {_mm256_setzero_ps(), _mm256_setzero_ps()};
    for (; blocks >= 16; blocks -= 16, values += 16, target += 32) {
        for (size_t i = 0; i < 2; i++) {
            __m256 before = _mm256_loadu_ps(values + 8 * i);
            __m128i halves = _mm256_cvtps_ph(canonical_nans(before), _MM_FROUND_TO_NEAREST_INT);
            _mm_storeu_si128((void *)(target + 16 * i), halves);
            changes[i] = larger_change(changes[i], before, _mm256_cvtph_ps(halves));
        }
    }
    __m256 end = _mm256_set1_ps(pt_portable_encode_f16(values, target, blocks));
    return largest_lane(larger_bits(larger_bits(changes[0], changes[1]), end));
}

float pt_vector_encode_bf16(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    __m256 change = _mm256_setzero_ps();
    for (; blocks >= 16; blocks -= 16, values += 16, target += 32) {
        __m256i tops[2];
        for (size_t i = 0; i < 2; i++) {
            __m256 before = _mm256_loadu_ps(values + 8 * i);
            __m256i bits = _mm256_castps_si256(canonical_nans(before));
            __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
            __m256i rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
            tops[i] = _mm256_srli_epi32(rounded, 16);
            change = larger_change(change, before, _mm256_castsi256_ps(_mm256_slli_epi32(tops[i], 16)));
        }
        _mm256_storeu_si256((void *)target,
                            _mm256_permute4x64_epi64(_mm256_packus_epi32(tops[0], tops[1]), 0xD8));
    }
    return largest_lane(larger_bits(change, _mm256_set1_ps(pt_portable_encode_bf16(values, target, blocks))));
}

/* The four lanes of the result are the largest sizes of four blocks. */
static inline __m128 largest_of_blocks(const float *values)
{
    __m128 tops[4];
    for (size_t block = 0; block < 4; block++) {
        __m256 top = size_of(_mm256_loadu_ps(values + 32 * block));
        for (size_t i = 1; i < 4; i++)
            top = larger_bits(top, size_of(_mm256_loadu_ps(values + 32 * block + 8 * i)));
        tops[block] = _mm256_castps256_ps128(larger_bits(top, _mm256_permute2f128_ps(top, top, 1)));
    }
    _MM_TRANSPOSE4_PS(tops[0], tops[1], tops[2], tops[3]);
    __m256 both = larger_bits(_mm256_set_m128(tops[0], tops[1]), _mm256_set_m128(tops[2], tops[3]));
    return _mm256_castps256_ps128(larger_bits(both, _mm256_permute2f128_ps(both, both, 1)));
}

/* Returns the changes. */
static inline __m256 encode_codes(const float *values, __m256 inverse, __m256 step, uint8_t *target)
{
    __m256i codes[4];
    __m256 change = _mm256_setzero_ps();
    for (size_t i = 0; i < 4; i++) {
        __m256 before = _mm256_loadu_ps(values + 8 * i);
        __m256 half =
            _mm256_or_ps(_mm256_and_ps(before, _mm256_set1_ps(-0.0F)), _mm256_set1_ps(JUST_UNDER_HALF));
        codes[i] = _mm256_cvttps_epi32(_mm256_add_ps(_mm256_mul_ps(before, inverse), half));
        change = larger_change(change, before, _mm256_mul_ps(_mm256_cvtepi32_ps(codes[i]), step));
    }
    __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(codes[0], codes[1]), _mm256_packs_epi32(codes[2], codes[3]));
    _mm256_storeu_si256((void *)target,
                        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    return change;
}

/* Four blocks at a time, so that they share the two divisions. */
float pt_vector_encode_q8_0(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    __m256 change = _mm256_setzero_ps();
    for (; blocks >= 4; blocks -= 4, values += 128, target += 136) {
        __m128 exact = _mm_div_ps(largest_of_blocks(values), _mm_set1_ps(127));
        if (_mm_movemask_ps(_mm_cmplt_ps(exact, _mm_set1_ps(65504))) != 15) {
            change = larger_bits(change, _mm256_set1_ps(pt_portable_encode_q8_0(values, target, 4)));
            continue;
        }
        __m128 inverse = _mm_div_ps(_mm_set1_ps(1), exact);
        __m128i rounded = _mm_cvtps_ph(exact, _MM_FROUND_TO_NEAREST_INT);
        float inverses[4];
        float steps[4];
        uint16_t halves[8];
        _mm_storeu_ps(inverses, _mm_and_ps(inverse, _mm_cmplt_ps(inverse, _mm_set1_ps(INFINITY))));
        _mm_storeu_ps(steps, _mm_cvtph_ps(rounded));
        _mm_storeu_si128((void *)halves, rounded);
        for (size_t i = 0; i < 4; i++) {
            memcpy(target + 34 * i, &halves[i], sizeof *halves);
            change = larger_bits(change, encode_codes(values + 32 * i, _mm256_set1_ps(inverses[i]),
                                                      _mm256_set1_ps(steps[i]), target + 34 * i + 2));
        }
    }
    return largest_lane(larger_bits(change, _mm256_set1_ps(pt_portable_encode_q8_0(values, target, blocks))));
}
