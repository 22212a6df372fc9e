#include <immintrin.h>

#include "formats/codecs/fields.h"
#include "formats/codecs/kernels.h"

/* Eight codes are one little-endian word, so each lane shifts out its own. */
static void decode_affine(const uint8_t *restrict codes, const uint8_t *restrict zeros,
                          const float *restrict scales, size_t group, size_t groups, float *restrict values)
{
    const __m256i shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    const __m256i nibble = _mm256_set1_epi32(15);
    for (size_t index = 0; index < groups; index++) {
        __m256i zero = _mm256_set1_epi32(zeros[index]);
        __m256 scale = _mm256_set1_ps(scales[index]);
#pragma GCC unroll 4
        for (size_t i = 0; i < group; i += 8, codes += 4, values += 8) {
            __m256i word = _mm256_set1_epi32((int)load_u32(codes));
            __m256i centred =
                _mm256_sub_epi32(_mm256_and_si256(_mm256_srlv_epi32(word, shifts), nibble), zero);
            _mm256_storeu_ps(values, _mm256_mul_ps(_mm256_cvtepi32_ps(centred), scale));
        }
    }
}

void pt_install_avx2_affine(struct pt_decoders *decoders)
{
    decoders->affine = decode_affine;
}
