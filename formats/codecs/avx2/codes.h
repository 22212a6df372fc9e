/* AVX2's loads, arithmetic and stores, under the names that neon/codes.h also gives. */
#ifndef PT_FORMATS_CODECS_AVX2_CODES_H
#define PT_FORMATS_CODECS_AVX2_CODES_H

#include <immintrin.h>

#include "formats/codecs/kernels.h"
#include "formats/codecs/layouts.h"
#include "formats/codecs/unrolling.h"

typedef __m256i bytes_32;
typedef __m256 floats_8;

struct floats_32 {
    floats_8 eights[4];
};

/* One register of 16-bit lanes, which takes C's operators. */
typedef int16_t shorts __attribute__((vector_size(32)));

static inline __m128i load_8_bytes(const void *source)
{
    return _mm_loadu_si64(source);
}

static inline __m128i load_16_bytes(const void *source)
{
    return _mm_loadu_si128(source);
}

static inline bytes_32 load_32_bytes(const void *source)
{
    return _mm256_loadu_si256(source);
}

static inline __m256i broadcast_16_bytes(const void *source)
{
    return _mm256_broadcastsi128_si256(load_16_bytes(source));
}

static inline __m256i broadcast_u32(const uint8_t *source)
{
    return _mm256_set1_epi32((int)load_u32(source));
}

/* The field of each byte under `mask`, moved `down` bits; up if that is negative. */
static inline bytes_32 byte_fields(bytes_32 bytes, int down, int mask)
{
    __m256i moved = down >= 0 ? _mm256_srli_epi16(bytes, down) : _mm256_slli_epi16(bytes, -down);
    return _mm256_and_si256(moved, _mm256_set1_epi8((char)mask));
}

static inline bytes_32 join_bits(bytes_32 a, bytes_32 b)
{
    return _mm256_or_si256(a, b);
}

/* `bits` in each byte whose mask is clear, else 0. */
static inline bytes_32 bits_unless(bytes_32 masks, int bits)
{
    return _mm256_andnot_si256(masks, _mm256_set1_epi8((char)bits));
}

static inline bytes_32 subtract_zero(bytes_32 codes, int zero)
{
    return _mm256_add_epi8(codes, _mm256_set1_epi8((char)-zero));
}

static inline bytes_32 look_up(const int8_t levels[16], bytes_32 nibbles)
{
    return _mm256_shuffle_epi8(broadcast_16_bytes(levels), nibbles);
}

static inline floats_8 broadcast(float value)
{
    return _mm256_set1_ps(value);
}

static inline floats_8 broadcast_half_bits(uint16_t half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)half));
}

static inline floats_8 add(floats_8 a, floats_8 b)
{
    return _mm256_add_ps(a, b);
}

static inline floats_8 multiply(floats_8 a, floats_8 b)
{
    return _mm256_mul_ps(a, b);
}

/* a * b + c, rounded once */
static inline floats_8 multiply_add(floats_8 a, floats_8 b, floats_8 c)
{
    return _mm256_fmadd_ps(a, b, c);
}

static inline void store_8(floats_8 eight, float *values)
{
    _mm256_storeu_ps(values, eight);
}

/* The first eight signed bytes. */
static inline floats_8 widen_8(__m128i codes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(codes));
}

static inline floats_8 widen_8_bytes(const void *codes)
{
    return widen_8(load_8_bytes(codes));
}

static inline struct floats_32 widen_32(bytes_32 codes)
{
    __m128i first = _mm256_castsi256_si128(codes);
    __m128i second = _mm256_extracti128_si256(codes, 1);
    return (struct floats_32){{widen_8(first), widen_8(_mm_unpackhi_epi64(first, first)), widen_8(second),
                               widen_8(_mm_unpackhi_epi64(second, second))}};
}

/* Straight from memory, which saves the shuffles. */
static inline struct floats_32 widen_32_bytes(const uint8_t *codes)
{
    return (struct floats_32){{widen_8_bytes(codes), widen_8_bytes(codes + 8), widen_8_bytes(codes + 16),
                               widen_8_bytes(codes + 24)}};
}

static inline floats_8 widen_8_halves(const uint8_t *source)
{
    return _mm256_cvtph_ps(load_16_bytes(source));
}

/* A byte at the top of each lane. */
static inline shorts load_top_bytes(const uint8_t *source)
{
    return (shorts)_mm256_slli_epi16(_mm256_cvtepu8_epi16(load_16_bytes(source)), 8);
}

static inline shorts smaller_shorts(shorts a, shorts b)
{
    return (shorts)_mm256_min_epi16((__m256i)a, (__m256i)b);
}

static inline shorts larger_shorts(shorts a, shorts b)
{
    return (shorts)_mm256_max_epi16((__m256i)a, (__m256i)b);
}

static inline bool any_bit(shorts lanes)
{
    return !_mm256_testz_si256((__m256i)lanes, (__m256i)lanes);
}

/* Each lane as an f16, times `factor`. */
static inline void store_f16_lanes(shorts lanes, float factor, float *values)
{
    __m256i halves = (__m256i)lanes;
    store_8(multiply(_mm256_cvtph_ps(_mm256_castsi256_si128(halves)), broadcast(factor)), values);
    store_8(multiply(_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)), broadcast(factor)), values + 8);
}

/* Each lane as the top half of a float32. */
static inline void store_bf16_lanes(shorts lanes, float *values)
{
    __m256i tops = _mm256_permute4x64_epi64((__m256i)lanes, 0xD8);
    store_8(_mm256_castsi256_ps(_mm256_unpacklo_epi16(_mm256_setzero_si256(), tops)), values);
    store_8(_mm256_castsi256_ps(_mm256_unpackhi_epi16(_mm256_setzero_si256(), tops)), values + 8);
}

/* 16 bytes, with each 32-bit word reversed. */
static inline void copy_swapped_words(const uint8_t *from, uint8_t *to)
{
    __m128i reversed = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
    _mm_storeu_si128((void *)to, _mm_shuffle_epi8(load_16_bytes(from), reversed));
}

#endif
