/* The small floats. All but BF16 are first made into f16s, which the processor converts. */
#include "formats/codecs/avx2/codes.h"

typedef void decode_16_fn(const uint8_t *source, float *values);

/* Runs `decode_16` over `bytes` of source. A short end goes through buffers, to stay within both arrays. */
static inline __attribute__((always_inline)) void decode_in_steps(decode_16_fn *decode_16, size_t step_bytes,
                                                                  const uint8_t *source, size_t bytes,
                                                                  float *values)
{
#pragma GCC unroll 2
    for (; bytes >= step_bytes; bytes -= step_bytes, source += step_bytes, values += 16)
        decode_16(source, values);
    if (bytes > 0) {
        uint8_t last_source[32] = {0};
        float last_values[16];
        memcpy(last_source, source, bytes);
        decode_16(last_source, last_values);
        memcpy(values, last_values, bytes * 16 / step_bytes * sizeof *values);
    }
}

static inline void store_halves(__m256i halves, float factor, float *values)
{
    __m256 scale = _mm256_set1_ps(factor);
    _mm256_storeu_ps(values, _mm256_mul_ps(_mm256_cvtph_ps(_mm256_castsi256_si128(halves)), scale));
    _mm256_storeu_ps(values + 8, _mm256_mul_ps(_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)), scale));
}

/* 16 bytes, each at the top of a 16-bit lane. */
static inline __m256i load_top_bytes(const uint8_t *source)
{
    return _mm256_slli_epi16(_mm256_cvtepu8_epi16(load_16_bytes(source)), 8);
}

/* An E4M3 with a zero bit put after its sign is an f16, of bias 15 in place of its own. */
static inline __m256i e4m3_as_halves(__m256i top_bytes)
{
    return _mm256_andnot_si256(_mm256_set1_epi16(0x4000), _mm256_srai_epi16(top_bytes, 1));
}

/* The FNUZ kinds have NaN in the place of -0. An f16 of all ones is a NaN. */
static inline __m256i fnuz_nans(__m256i top_bytes)
{
    return _mm256_cmpeq_epi16(top_bytes, _mm256_set1_epi16(INT16_MIN));
}

static inline void decode_16_f16(const uint8_t *source, float *values)
{
    for (int i = 0; i < 2; i++)
        _mm256_storeu_ps(values + 8 * i, _mm256_cvtph_ps(load_16_bytes(source + 16 * i)));
}

/* The top half of a float32. */
static inline void decode_16_bf16(const uint8_t *source, float *values)
{
    __m256i to_top = _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8, 9,
                                      -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
    for (int i = 0; i < 2; i++)
        _mm256_storeu_ps(values + 8 * i, _mm256_castsi256_ps(_mm256_shuffle_epi8(
                                             broadcast_16_bytes(source + 16 * i), to_top)));
}

/* The top byte of an f16. */
static inline void decode_16_e5m2(const uint8_t *source, float *values)
{
    store_halves(load_top_bytes(source), 1, values);
}

/* Bias 7; 0x7F and 0xFF are NaN. */
static inline void decode_16_e4m3(const uint8_t *source, float *values)
{
    __m256i halves = e4m3_as_halves(load_top_bytes(source));
    __m256i largest = _mm256_set1_epi16(0x7F << 7);
    __m256i nans = _mm256_cmpeq_epi16(_mm256_and_si256(halves, largest), largest);
    store_halves(_mm256_or_si256(halves, nans), 0x1p8F, values);
}

/* Bias 8. */
static inline void decode_16_e4m3fnuz(const uint8_t *source, float *values)
{
    __m256i bytes = load_top_bytes(source);
    store_halves(_mm256_or_si256(e4m3_as_halves(bytes), fnuz_nans(bytes)), 0x1p7F, values);
}

/* Bias 16, and the top exponent is finite, so the f16 must be halved before it is converted: by taking 1 from
 * the exponent or, where the result is subnormal, half from the bits. */
static inline void decode_16_e5m2fnuz(const uint8_t *source, float *values)
{
    __m256i bytes = load_top_bytes(source);
    __m256i half_magnitude = _mm256_srli_epi16(_mm256_and_si256(bytes, _mm256_set1_epi16(0x7FFF)), 1);
    __m256i halves = _mm256_sub_epi16(bytes, _mm256_min_epi16(half_magnitude, _mm256_set1_epi16(0x0400)));
    store_halves(_mm256_or_si256(halves, fnuz_nans(bytes)), 1, values);
}

/* 2^(byte - 127). The top mantissa bit makes byte 0 the subnormal 2^-127, and byte 255 a NaN. */
static inline void decode_16_e8m0(const uint8_t *source, float *values)
{
    for (int i = 0; i < 2; i++) {
        __m256i bytes = _mm256_cvtepu8_epi32(load_8_bytes(source + 8 * i));
        __m256i top_bit = _mm256_set1_epi32(0x00400000);
        __m256i nans = _mm256_and_si256(_mm256_cmpeq_epi32(bytes, _mm256_set1_epi32(255)), top_bit);
        __m256i bits = _mm256_max_epi32(_mm256_slli_epi32(bytes, 23), top_bit);
        _mm256_storeu_ps(values + 8 * i, _mm256_castsi256_ps(_mm256_or_si256(bits, nans)));
    }
}

/* Two E2M1 elements a byte, the even one in the low nibble. The table has the top byte of each as an f16. */
static inline void decode_16_f4(const uint8_t *source, float *values)
{
    static const uint8_t top_bytes[16] = {0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46,
                                          0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6};
    __m128i bytes = load_8_bytes(source);
    __m128i nibbles = _mm_and_si128(_mm_unpacklo_epi8(bytes, _mm_srli_epi16(bytes, 4)), _mm_set1_epi8(15));
    __m128i tops = _mm_shuffle_epi8(load_16_bytes(top_bytes), nibbles);
    _mm256_storeu_ps(values, _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), tops)));
    _mm256_storeu_ps(values + 8, _mm256_cvtph_ps(_mm_unpackhi_epi8(_mm_setzero_si128(), tops)));
}

#define STEPPED_DECODER(name, decode_16, block_bytes, block_elements) \
    static void name(const uint8_t *restrict source, float *restrict values, size_t blocks) \
    { \
        decode_in_steps(decode_16, 16 * (block_bytes) / (block_elements), source, (block_bytes)*blocks, \
                        values); \
    }

STEPPED_DECODER(decode_f16, decode_16_f16, 2, 1)
STEPPED_DECODER(decode_bf16, decode_16_bf16, 2, 1)
STEPPED_DECODER(decode_e5m2, decode_16_e5m2, 1, 1)
STEPPED_DECODER(decode_e4m3, decode_16_e4m3, 1, 1)
STEPPED_DECODER(decode_e4m3fnuz, decode_16_e4m3fnuz, 1, 1)
STEPPED_DECODER(decode_e5m2fnuz, decode_16_e5m2fnuz, 1, 1)
STEPPED_DECODER(decode_e8m0, decode_16_e8m0, 1, 1)
STEPPED_DECODER(decode_f4, decode_16_f4, 1, 2)

void pt_install_avx2_plain(struct pt_decoders *decoders)
{
    decoders->decode[PT_F4] = decode_f4;
    decoders->decode[PT_F8_E5M2] = decode_e5m2;
    decoders->decode[PT_F8_E4M3] = decode_e4m3;
    decoders->decode[PT_F8_E8M0] = decode_e8m0;
    decoders->decode[PT_F8_E4M3FNUZ] = decode_e4m3fnuz;
    decoders->decode[PT_F8_E5M2FNUZ] = decode_e5m2fnuz;
    decoders->decode[PT_F16] = decode_f16;
    decoders->decode[PT_BF16] = decode_bf16;
}
