/* ggml's first block types: 32 values under one scale. Byte i of the nibbles holds values i and i + 16. */
#include "formats/codecs/avx2/codes.h"

/* Bit i of the four bytes at `high` is the fifth bit of code i. */
static inline __m256i load_five_bits(const uint8_t *nibbles, const uint8_t *high)
{
    return _mm256_or_si256(load_nibbles(nibbles), byte_fields(load_bit_masks(high), 0, 16));
}

/* (nibble - 8) * d. With its top bit flipped, a nibble at the top of an int32 is (nibble - 8) * 2^28. */
static void decode_q4_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    const __m256i top_bytes = _mm256_slli_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), 24);
    for (; blocks > 0; blocks--, block += Q4_0_BYTES, values += 32) {
        __m256 scale = _mm256_mul_ps(broadcast_half(block + Q4_0_D), _mm256_set1_ps(0x1p-28F));
        __m256i flipped =
            _mm256_xor_si256(broadcast_16_bytes(block + Q4_0_CODES), _mm256_set1_epi8((char)0x88));
        for (int i = 0; i < 16; i += 8) {
            __m256i bytes = _mm256_shuffle_epi8(
                flipped, _mm256_or_si256(top_bytes, _mm256_set1_epi32(i << 24 | 0xFFFFFF)));
            __m256i low = _mm256_slli_epi32(bytes, 4);
            __m256i high = _mm256_and_si256(bytes, _mm256_set1_epi8(-16));
            _mm256_storeu_ps(values + i, _mm256_mul_ps(_mm256_cvtepi32_ps(low), scale));
            _mm256_storeu_ps(values + 16 + i, _mm256_mul_ps(_mm256_cvtepi32_ps(high), scale));
        }
    }
}

/* nibble * d + m */
static void decode_q4_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q4_1_BYTES, values += 32) {
        __m256 d = broadcast_half(block + Q4_1_D);
        __m256 m = broadcast_half(block + Q4_1_M);
        for (int i = 0; i < 16; i += 8) {
            struct nibble_floats codes = widen_nibbles(block + Q4_1_CODES + i);
            _mm256_storeu_ps(values + i, _mm256_fmadd_ps(codes.low, d, m));
            _mm256_storeu_ps(values + 16 + i, _mm256_fmadd_ps(codes.high, d, m));
        }
    }
}

/* (five bits - 16) * d. That is the nibble, under four set bits if the fifth bit is clear. */
static void decode_q5_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_0_BYTES, values += 32) {
        __m256i sign = _mm256_andnot_si256(load_bit_masks(block + Q5_0_HIGH), _mm256_set1_epi8(-16));
        store_scaled(_mm256_or_si256(load_nibbles(block + Q5_0_CODES), sign), broadcast_half(block + Q5_0_D),
                     values);
    }
}

/* five bits * d + m */
static void decode_q5_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q5_1_BYTES, values += 32)
        store_scaled_and_offset(load_five_bits(block + Q5_1_CODES, block + Q5_1_HIGH),
                                broadcast_half(block + Q5_1_D), broadcast_half(block + Q5_1_M), values);
}

/* signed byte * d */
static void decode_q8_0(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_0_BYTES, values += 32)
        store_scaled_bytes(block + Q8_0_CODES, 32, broadcast_half(block + Q8_0_D), values);
}

/* signed byte * d */
static void decode_q8_1(const uint8_t *restrict block, float *restrict values, size_t blocks)
{
    for (; blocks > 0; blocks--, block += Q8_1_BYTES, values += 32)
        store_scaled_bytes(block + Q8_1_CODES, 32, broadcast_half(block + Q8_1_D), values);
}

void pt_install_avx2_legacy(struct pt_decoders *decoders)
{
    decoders->decode[PT_Q4_0] = decode_q4_0;
    decoders->decode[PT_Q4_1] = decode_q4_1;
    decoders->decode[PT_Q5_0] = decode_q5_0;
    decoders->decode[PT_Q5_1] = decode_q5_1;
    decoders->decode[PT_Q8_0] = decode_q8_0;
    decoders->decode[PT_Q8_1] = decode_q8_1;
}
