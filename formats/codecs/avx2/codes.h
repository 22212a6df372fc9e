/* The AVX2 block decoders gather 32 codes, a byte each, in a register, and widen and scale them on
 * the way out. Where a term is added the products are exact, so a fused multiply-add changes no bit. */
#ifndef PT_FORMATS_CODECS_AVX2_CODES_H
#define PT_FORMATS_CODECS_AVX2_CODES_H

#include <immintrin.h>

#include "formats/codecs/kernels.h"
#include "formats/codecs/layouts.h"

static inline __m128i load_8_bytes(const void *source)
{
    return _mm_loadu_si64(source);
}

static inline __m128i load_16_bytes(const void *source)
{
    return _mm_loadu_si128(source);
}

static inline __m256i load_32_bytes(const void *source)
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

static inline __m256 broadcast_half_bits(uint16_t half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)half));
}

static inline __m256 broadcast_half(const uint8_t *source)
{
    return broadcast_half_bits(load_u16(source));
}

/* The field of each byte under `mask`, moved `down` bits; up if that is negative. */
static inline __m256i byte_fields(__m256i bytes, int down, int mask)
{
    __m256i moved = down >= 0 ? _mm256_srli_epi16(bytes, down) : _mm256_slli_epi16(bytes, -down);
    return _mm256_and_si256(moved, _mm256_set1_epi8((char)mask));
}

static inline __m256i subtract_zero(__m256i codes, int zero)
{
    return _mm256_add_epi8(codes, _mm256_set1_epi8((char)-zero));
}

/* The low nibbles of 16 bytes, then their high nibbles. */
static inline __m256i load_nibbles(const uint8_t *packed)
{
    __m256i moved = _mm256_srlv_epi64(broadcast_16_bytes(packed), _mm256_setr_epi64x(0, 0, 4, 4));
    return byte_fields(moved, 0, 15);
}

/* A run of 32 two-bit codes, moved to bit `place`. Each 32 bytes hold four runs, lowest pair first. */
static inline __m256i load_bit_pairs(const uint8_t *packed, int run, int place)
{
    return byte_fields(load_32_bytes(packed + 32 * (run / 4)), 2 * (run % 4) - place, 3 << place);
}

static inline __m256i look_up(const int8_t levels[16], __m256i nibbles)
{
    return _mm256_shuffle_epi8(broadcast_16_bytes(levels), nibbles);
}

/* Byte i is -1 if bit i of the four bytes is set, else 0. */
static inline __m256i load_bit_masks(const uint8_t *bits)
{
    __m256i owner = _mm256_setr_epi64x(0, EACH_BYTE(1), EACH_BYTE(2), EACH_BYTE(3));
    __m256i bit = _mm256_set1_epi64x((long long)0x8040201008040201);
    return _mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(broadcast_u32(bits), owner), bit), bit);
}

/* The first eight signed bytes. */
static inline __m256 widen_8(__m128i codes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(codes));
}

struct floats_32 {
    __m256 eights[4];
};

static inline struct floats_32 widen_32(__m256i codes)
{
    __m128i first = _mm256_castsi256_si128(codes);
    __m128i second = _mm256_extracti128_si256(codes, 1);
    return (struct floats_32){{widen_8(first), widen_8(_mm_unpackhi_epi64(first, first)), widen_8(second),
                               widen_8(_mm_unpackhi_epi64(second, second))}};
}

struct nibble_floats {
    __m256 low, high;
};

/* The nibbles of eight bytes. Where nothing is joined to them, widening before splitting halves the shuffles.
 */
static inline struct nibble_floats widen_nibbles(const uint8_t *packed)
{
    __m256i bytes = _mm256_cvtepu8_epi32(load_8_bytes(packed));
    return (struct nibble_floats){_mm256_cvtepi32_ps(_mm256_and_si256(bytes, _mm256_set1_epi32(15))),
                                  _mm256_cvtepi32_ps(_mm256_srli_epi32(bytes, 4))};
}

/* code * scale, with one scale for the first 16 codes and one for the rest */
static inline void store_scaled_halves(__m256i codes, __m256 first_scale, __m256 second_scale, float *values)
{
    struct floats_32 wide = widen_32(codes);
    for (int i = 0; i < 4; i++)
        _mm256_storeu_ps(values + 8 * i, _mm256_mul_ps(wide.eights[i], i < 2 ? first_scale : second_scale));
}

static inline void store_scaled(__m256i codes, __m256 scale, float *values)
{
    store_scaled_halves(codes, scale, scale, values);
}

/* code * scale + offset */
static inline void store_scaled_and_offset(__m256i codes, __m256 scale, __m256 offset, float *values)
{
    struct floats_32 wide = widen_32(codes);
    for (int i = 0; i < 4; i++)
        _mm256_storeu_ps(values + 8 * i, _mm256_fmadd_ps(wide.eights[i], scale, offset));
}

/* Codes that are stored as signed bytes widen straight from memory. */
static inline void store_scaled_bytes(const uint8_t *codes, int count, __m256 scale, float *values)
{
    for (int i = 0; i < count; i += 8)
        _mm256_storeu_ps(values + i, _mm256_mul_ps(widen_8(load_8_bytes(codes + i)), scale));
}

/* A block's group scales, worked out together. They are kept in memory, where a broadcast costs a load and
 * no shuffle. */
struct group_scales {
    _Alignas(32) float of[16];
};

static inline void set_8_scales(struct group_scales *scales, int first, __m256 eight)
{
    _mm256_store_ps(scales->of + first, eight);
    __asm__("" : "+m"(*scales)); /* or the compiler turns the loads back into shuffles */
}

/* unit * each signed byte */
static inline void set_16_scales(struct group_scales *scales, __m256 unit, __m128i multiples)
{
    set_8_scales(scales, 0, _mm256_mul_ps(unit, widen_8(multiples)));
    set_8_scales(scales, 8, _mm256_mul_ps(unit, widen_8(_mm_unpackhi_epi64(multiples, multiples))));
}

static inline __m256 group_scale(const struct group_scales *scales, int group)
{
    return _mm256_set1_ps(scales->of[group]);
}

#endif
