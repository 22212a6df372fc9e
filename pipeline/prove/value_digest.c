#include "pipeline/prove/value_digest.h"

#include <string.h>

#define NAN_BITS 0x7FC00000
#define INFINITY_BITS 0x7F800000

void pt_value_digester_init(struct pt_value_digester *digester, enum pt_cpu_level level)
{
    *digester = (struct pt_value_digester){.level = level};
    for (unsigned position = 0; position < PT_GPU_CHUNK; position++) {
        digester->keys[position] = pt_gpu_digest_key(position);
        digester->key_sum += digester->keys[position];
    }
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

#define AVX2 __attribute__((target("avx2")))

/* Four sums of two products. The multiplication takes the even lanes, so the odd ones are moved down. */
AVX2 static inline __m256i products(__m256 eight, const uint32_t *keys)
{
    __m256i bits = _mm256_castps_si256(eight);
    __m256i even_keys = _mm256_load_si256((const void *)keys);
    return _mm256_add_epi64(_mm256_mul_epu32(bits, even_keys),
                            _mm256_mul_epu32(_mm256_srli_epi64(bits, 32), _mm256_srli_epi64(even_keys, 32)));
}

/* For a whole chunk. The 1s add up to the sum of the keys, and a chunk with a NaN is done again. */
AVX2 static uint64_t digest_with_avx2(const struct pt_value_digester *digester, const float *values)
{
    __m256i first_sum = _mm256_setzero_si256();
    __m256i second_sum = first_sum;
    __m256 nans = _mm256_setzero_ps();
    for (size_t at = 0; at < PT_GPU_CHUNK; at += 16) {
        __m256 first = _mm256_loadu_ps(values + at);
        __m256 second = _mm256_loadu_ps(values + at + 8);
        nans = _mm256_or_ps(nans, _mm256_cmp_ps(first, second, _CMP_UNORD_Q));
        first_sum = _mm256_add_epi64(first_sum, products(first, digester->keys + at));
        second_sum = _mm256_add_epi64(second_sum, products(second, digester->keys + at + 8));
    }
    if (_mm256_movemask_ps(nans))
        return digest_portably(digester->keys, values, PT_GPU_CHUNK);
    uint64_t sums[4];
    _mm256_storeu_si256((void *)sums, _mm256_add_epi64(first_sum, second_sum));
    return sums[0] + sums[1] + sums[2] + sums[3] + digester->key_sum;
}
#endif

uint64_t pt_digest_values(const struct pt_value_digester *digester, const float *values, size_t count)
{
#if defined(__x86_64__)
    if (digester->level == PT_CPU_AVX2 && count == PT_GPU_CHUNK)
        return digest_with_avx2(digester, values);
#endif
    return digest_portably(digester->keys, values, count);
}
