#include "formats/stream/value_digest.h"

#include <string.h>

#define NAN_BITS 0x7FC00000
#define INFINITY_BITS 0x7F800000

void pt_value_digester_init(struct pt_value_digester *digester, enum pt_cpu_level level)
{
    *digester = (struct pt_value_digester){.level = level};
    for (unsigned position = 0; position < PT_GPU_CHUNK; position++)
        digester->keys[position] = pt_gpu_digest_key(position);
}

static uint64_t digest_portably(const uint32_t *keys, const float *values, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        bits = (int32_t)(bits & INT32_MAX) > INFINITY_BITS ? NAN_BITS : bits;
        sum += (uint64_t)(bits + 1) * keys[i];
    }
    return sum;
}

#if defined(__x86_64__)
#include <immintrin.h>

/* The multiplication takes the even lanes, so the odd keys are loaded from one place further on. */
__attribute__((target("avx2"))) static uint64_t digest_with_avx2(const uint32_t *keys, const float *values,
                                                                 size_t count)
{
    const __m256 nan = _mm256_castsi256_ps(_mm256_set1_epi32(NAN_BITS));
    __m256i even = _mm256_setzero_si256();
    __m256i odd = even;
    size_t at = 0;
    for (; at + 8 <= count; at += 8) {
        __m256 eight = _mm256_loadu_ps(values + at);
        eight = _mm256_blendv_ps(eight, nan, _mm256_cmp_ps(eight, eight, _CMP_UNORD_Q));
        __m256i terms = _mm256_add_epi32(_mm256_castps_si256(eight), _mm256_set1_epi32(1));
        even = _mm256_add_epi64(even, _mm256_mul_epu32(terms, _mm256_loadu_si256((const void *)(keys + at))));
        odd = _mm256_add_epi64(odd, _mm256_mul_epu32(_mm256_srli_epi64(terms, 32),
                                                     _mm256_loadu_si256((const void *)(keys + at + 1))));
    }
    uint64_t sums[4];
    _mm256_storeu_si256((void *)sums, _mm256_add_epi64(even, odd));
    return sums[0] + sums[1] + sums[2] + sums[3] + digest_portably(keys + at, values + at, count - at);
}
#endif

uint64_t pt_digest_values(const struct pt_value_digester *digester, const float *values, size_t count)
{
#if defined(__x86_64__)
    if (digester->level == PT_CPU_AVX2)
        return digest_with_avx2(digester->keys, values, count);
#endif
    return digest_portably(digester->keys, values, count);
}
