/* The screens for the three common floats. An element is NaN or infinite if its exponent is all ones. */
#include "formats/codecs/avx2/codes.h"

#define STEP_BYTES 128

/* Each exponent lies within one 16-bit lane, so one running maximum serves all three types. */
static inline __m256i raise_to_exponents(__m256i largest, const uint8_t *source, __m256i exponents)
{
    __m256i fields[4];
    for (int i = 0; i < 4; i++)
        fields[i] = _mm256_and_si256(load_32_bytes(source + 32 * i), exponents);
    return _mm256_max_epu16(largest, _mm256_max_epu16(_mm256_max_epu16(fields[0], fields[1]),
                                                      _mm256_max_epu16(fields[2], fields[3])));
}

/* `exponent_bits` marks the exponents in four bytes of source. */
static bool any_exponent_is_full(const uint8_t *source, size_t bytes, uint32_t exponent_bits)
{
    __m256i exponents = _mm256_set1_epi32((int)exponent_bits);
    __m256i largest = _mm256_setzero_si256();
    for (; bytes >= STEP_BYTES; bytes -= STEP_BYTES, source += STEP_BYTES)
        largest = raise_to_exponents(largest, source, exponents);
    if (bytes > 0) {
        uint8_t last[STEP_BYTES] = {0};
        memcpy(last, source, bytes);
        largest = raise_to_exponents(largest, last, exponents);
    }
    return !_mm256_testz_si256(_mm256_cmpeq_epi16(largest, exponents), exponents);
}

static bool screen_f16(const uint8_t *source, size_t count)
{
    return any_exponent_is_full(source, 2 * count, 0x7C007C00);
}

static bool screen_bf16(const uint8_t *source, size_t count)
{
    return any_exponent_is_full(source, 2 * count, 0x7F807F80);
}

static bool screen_f32(const uint8_t *source, size_t count)
{
    return any_exponent_is_full(source, 4 * count, 0x7F800000);
}

void pt_install_avx2_screens(struct pt_decoders *decoders)
{
    decoders->may_be_nonfinite[PT_F16] = screen_f16;
    decoders->may_be_nonfinite[PT_BF16] = screen_bf16;
    decoders->may_be_nonfinite[PT_F32] = screen_f32;
}
