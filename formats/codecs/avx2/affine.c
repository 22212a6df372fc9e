#include "formats/codecs/avx2/codes.h"

/* In the low byte of the float 2^23 a low nibble adds its own value, and in that of 2^19 a high one does. So
 * a shuffle widens codes, and subtracting the same power plus the zero point centres them exactly.
 *
 * Eight bytes are repeated through a register. Each half keeps the low nibbles of the four bytes that it will
 * widen, then their high nibbles, and holds the powers' top bytes in places that are left. */
void pt_vector_affine(const uint8_t *restrict codes, const uint8_t *restrict zeros,
                      const float *restrict scales, size_t group, size_t groups, float *restrict values)
{
    const __m256 powers =
        _mm256_setr_ps(0x1p23F, 0x1p19F, 0x1p23F, 0x1p19F, 0x1p23F, 0x1p19F, 0x1p23F, 0x1p19F);
    const __m256i kept = _mm256_setr_epi16(0x0F0F, 0, 0x0F0F, 0, ~0x0F0F, 0, ~0x0F0F, 0, /* low half */
                                           0, 0x0F0F, 0, 0x0F0F, 0, ~0x0F0F, 0, ~0x0F0F);
    const __m256i top_bytes = _mm256_setr_epi16(0, 0x494B, 0, 0, 0, 0, 0, 0, 0x494B, 0, 0, 0, 0, 0, 0, 0);
    const __m256i first_eight =
        _mm256_setr_epi32(0x02808000, 0x03808008, 0x02808001, 0x03808009, /* low half */
                          0x00808002, 0x0180800A, 0x00808003, 0x0180800B);
    const __m256i second_eight = _mm256_add_epi32(first_eight, _mm256_set1_epi32(4));
    for (size_t index = 0; index < groups; index++) {
        __m256i zero = _mm256_srli_epi32(_mm256_set1_epi8((char)zeros[index]), 24);
        __m256 bias = _mm256_add_ps(_mm256_cvtepi32_ps(zero), powers);
        __m256 scale = _mm256_set1_ps(scales[index]);
        for (size_t i = 0; i < group; i += 16, codes += 8, values += 16) {
            __m256i bytes = _mm256_set1_epi64x((long long)load_u64(codes));
            __m256i parts = _mm256_or_si256(_mm256_and_si256(bytes, kept), top_bytes);
            __m256 first = _mm256_castsi256_ps(_mm256_shuffle_epi8(parts, first_eight));
            __m256 second = _mm256_castsi256_ps(_mm256_shuffle_epi8(parts, second_eight));
            _mm256_storeu_ps(values, _mm256_mul_ps(_mm256_sub_ps(first, bias), scale));
            _mm256_storeu_ps(values + 8, _mm256_mul_ps(_mm256_sub_ps(second, bias), scale));
        }
    }
}
