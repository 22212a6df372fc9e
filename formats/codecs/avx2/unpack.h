/* The packings that each level undoes in a way of its own, under the names that neon/unpack.h also gives. */
#ifndef PT_FORMATS_CODECS_AVX2_UNPACK_H
#define PT_FORMATS_CODECS_AVX2_UNPACK_H

#include "formats/codecs/avx2/codes.h"

static inline __m256i lane_numbers(void)
{
    return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
}

/* The low nibbles of 16 bytes, then their high nibbles. */
static inline bytes_32 load_nibbles(const uint8_t *packed)
{
    __m256i moved = _mm256_srlv_epi64(broadcast_16_bytes(packed), _mm256_setr_epi64x(0, 0, 4, 4));
    return byte_fields(moved, 0, 15);
}

/* The same for each 8 of the 16 bytes. */
static inline bytes_32 load_nibbles_by_eight(const uint8_t *packed)
{
    return _mm256_permute4x64_epi64(load_nibbles(packed), _MM_SHUFFLE(3, 1, 2, 0));
}

/* In load_nibbles()'s order. Widening before splitting halves the shuffles. */
static inline struct floats_32 widen_nibbles(const uint8_t *packed)
{
    struct floats_32 wide;
    UNROLLED
    for (int i = 0; i < 2; i++) {
        __m256i bytes = _mm256_cvtepu8_epi32(load_8_bytes(packed + 8 * i));
        wide.eights[i] = _mm256_cvtepi32_ps(_mm256_and_si256(bytes, _mm256_set1_epi32(15)));
        wide.eights[2 + i] = _mm256_cvtepi32_ps(_mm256_srli_epi32(bytes, 4));
    }
    return wide;
}

/* (nibble - 8) * d. With its top bit flipped, a nibble at the top of an int32 is (nibble - 8) * 2^28. */
static inline void store_centred_nibbles(const uint8_t *packed, floats_8 d, float *values)
{
    __m256i top_bytes = _mm256_slli_epi32(lane_numbers(), 24);
    __m256 scale = multiply(d, broadcast(0x1p-28F));
    __m256i flipped = _mm256_xor_si256(broadcast_16_bytes(packed), _mm256_set1_epi8((char)0x88));
    for (int i = 0; i < 16; i += 8) {
        __m256i bytes =
            _mm256_shuffle_epi8(flipped, _mm256_or_si256(top_bytes, _mm256_set1_epi32(i << 24 | 0xFFFFFF)));
        __m256i low = _mm256_slli_epi32(bytes, 4);
        __m256i high = _mm256_and_si256(bytes, _mm256_set1_epi8(-16));
        store_8(multiply(_mm256_cvtepi32_ps(low), scale), values + i);
        store_8(multiply(_mm256_cvtepi32_ps(high), scale), values + 16 + i);
    }
}

/* Byte i is -1 if bit i of the four bytes is set, else 0. */
static inline bytes_32 load_bit_masks(const uint8_t *bits)
{
    __m256i owner = _mm256_setr_epi64x(0, EACH_BYTE(1), EACH_BYTE(2), EACH_BYTE(3));
    __m256i bit = _mm256_set1_epi64x((long long)0x8040201008040201);
    return _mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(broadcast_u32(bits), owner), bit), bit);
}

/* d for each set bit of four bytes, and -d for each clear one. A bit is shifted onto the sign of -d. */
static inline void store_signs(const uint8_t *bits, floats_8 d, float *values)
{
    __m256i sign = _mm256_set1_epi32(INT32_MIN);
    __m256i minus_d = _mm256_xor_si256(_mm256_castps_si256(d), sign);
    for (int i = 0; i < 32; i += 8) {
        __m256i up = _mm256_sub_epi32(_mm256_set1_epi32(31 - i), lane_numbers());
        __m256i flips = _mm256_and_si256(_mm256_sllv_epi32(broadcast_u32(bits), up), sign);
        store_8(_mm256_castsi256_ps(_mm256_xor_si256(minus_d, flips)), values + i);
    }
}

/* Two bits - 1, for the four neighbours in each of eight bytes. Each byte is copied to its four places and
 * cut down to the right pair, which leaves code c as c in even places and 4 * c in odd ones. */
static inline bytes_32 load_centred_pairs(const uint8_t *packed)
{
    static const int8_t levels[16] = {[0] = -1, [2] = 1, [3] = 2, [8] = 1, [12] = 2};
    __m256i owner = _mm256_mullo_epi32(lane_numbers(), _mm256_set1_epi8(1));
    __m256i copies = _mm256_shuffle_epi8(_mm256_set1_epi64x((long long)load_u64(packed)), owner);
    __m256i lowered = _mm256_blend_epi16(copies, _mm256_srli_epi16(copies, 4), 0xAA);
    return look_up(levels, _mm256_and_si256(lowered, _mm256_set1_epi16(0x0C03)));
}

/* A byte is a fraction of 256 whose base-3 digits are the trits. Tripling it drops the first. */
static inline bytes_32 drop_trit(bytes_32 fractions)
{
    return _mm256_add_epi8(_mm256_add_epi8(fractions, fractions), fractions);
}

/* The first trit, less 1: -1 below 86, and 1 above 170. Only signed bytes can be compared. */
static inline bytes_32 first_trit(bytes_32 fractions)
{
    __m256i centred = _mm256_xor_si256(fractions, _mm256_set1_epi8(-128));
    return _mm256_sub_epi8(_mm256_cmpgt_epi8(_mm256_set1_epi8(86 - 128), centred),
                           _mm256_cmpgt_epi8(centred, _mm256_set1_epi8(170 - 128)));
}

/* 16 fractions, then the same less one trit. */
static inline bytes_32 load_fractions_twice(const uint8_t *packed)
{
    __m256i fractions = broadcast_16_bytes(packed);
    return _mm256_blend_epi32(fractions, drop_trit(fractions), 0xF0);
}

/* The first 16 of `fractions`, then four copies of four more, less 0, 1, 2 and 3 trits. */
static inline bytes_32 append_four_fractions(bytes_32 fractions, const uint8_t *packed)
{
    __m256i fours = broadcast_u32(packed);
    fours = _mm256_blend_epi32(fours, drop_trit(fours), 0xA0);
    fours = _mm256_blend_epi32(fours, drop_trit(drop_trit(fours)), 0xC0);
    return _mm256_blend_epi32(fractions, fours, 0xF0);
}

/* Four unsigned E4M3 bytes, moved up seven bits and read as f16s; 0x7F is 0. */
static inline floats_8 widen_nvfp4_scales(const uint8_t *packed)
{
    __m128i bytes = _mm_cvtepu8_epi16(_mm_cvtsi32_si128((int)load_u32(packed)));
    __m128i kept = _mm_andnot_si128(_mm_cmpeq_epi16(bytes, _mm_set1_epi16(0x7F)), _mm_set1_epi16(0x7F));
    return _mm256_cvtph_ps(_mm_slli_epi16(_mm_and_si128(bytes, kept), 7));
}

/* 16 nibbles, the low one of a byte first. Each chooses the top byte of an f16. */
static inline void store_chosen_halves(const uint8_t *packed, const uint8_t top_bytes[16], float *values)
{
    __m128i bytes = load_8_bytes(packed);
    __m128i nibbles = _mm_and_si128(_mm_unpacklo_epi8(bytes, _mm_srli_epi16(bytes, 4)), _mm_set1_epi8(15));
    __m128i tops = _mm_shuffle_epi8(load_16_bytes(top_bytes), nibbles);
    store_8(_mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), tops)), values);
    store_8(_mm256_cvtph_ps(_mm_unpackhi_epi8(_mm_setzero_si128(), tops)), values + 8);
}

/* The first eight fields of a word. */
static inline floats_8 widen_fields(uint32_t word, int width)
{
    __m256i down = _mm256_mullo_epi32(_mm256_set1_epi32(width), lane_numbers());
    __m256i moved = _mm256_srlv_epi32(_mm256_set1_epi32((int)word), down);
    return _mm256_cvtepi32_ps(_mm256_and_si256(moved, _mm256_set1_epi32((1 << width) - 1)));
}

/* The top nibbles of eight u32s. */
static inline floats_8 widen_top_nibbles(const uint8_t *words)
{
    return _mm256_cvtepi32_ps(_mm256_srli_epi32(load_32_bytes(words), 28));
}

/* Bits 12 to 14 of eight u16s. */
static inline floats_8 widen_iq1_s_scales(const uint8_t *words)
{
    return _mm256_cvtepi32_ps(byte_fields(_mm256_cvtepu16_epi32(load_16_bytes(words)), 12, 7));
}

/* 16 bytes, each under a ninth bit from the u16 at `high`. */
static inline void join_ninth_bits(const uint8_t *low, const uint8_t *high, uint16_t *indices)
{
    __m256i bit =
        _mm256_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, INT16_MIN);
    __m256i set = _mm256_cmpeq_epi16(_mm256_and_si256(_mm256_set1_epi16((short)load_u16(high)), bit), bit);
    __m256i whole = _mm256_or_si256(_mm256_cvtepu8_epi16(load_16_bytes(low)),
                                    _mm256_and_si256(set, _mm256_set1_epi16(256)));
    memcpy(indices, &whole, sizeof whole);
}

/* A row of an IQ grid. */
typedef __m128i grid_row;

static inline grid_row load_row(const uint64_t *row)
{
    return load_8_bytes(row);
}

static inline grid_row join_rows(const uint32_t *first, const uint32_t *second)
{
    return _mm_insert_epi32(_mm_cvtsi32_si128((int)*first), (int)*second, 1);
}

/* The masked bytes are negated as ~x + 1. */
static inline floats_8 widen_signed_row(grid_row magnitudes, grid_row masks)
{
    return widen_8(_mm_sub_epi8(_mm_xor_si128(magnitudes, masks), masks));
}

#endif
