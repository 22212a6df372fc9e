#include "formats/codecs/encoders.h"

#include <math.h>

#include "base/bytes.h"
#include "formats/codecs/fields.h"

/* Of a value that is not finite and stays so, the difference is NaN, which compares as no change. */
static float larger_change(float so_far, float before, float after)
{
    float change = fabsf(after - before);
    return change > so_far ? change : so_far;
}

static float encode_f32(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    for (size_t i = 0; i < blocks; i++)
        memcpy(target + i * sizeof *values, &(float){canonical_nan(values[i])}, sizeof *values);
    return 0;
}

float pt_portable_encode_f16(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    float change = 0;
    for (size_t i = 0; i < blocks; i++) {
        uint32_t half = float_to_half(canonical_nan(values[i]));
        pt_store_le(target + 2 * i, 2, half);
        change = larger_change(change, values[i], half_to_float(half));
    }
    return change;
}

float pt_portable_encode_bf16(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    float change = 0;
    for (size_t i = 0; i < blocks; i++) {
        uint32_t top = float_to_bf16(values[i]);
        pt_store_le(target + 2 * i, 2, top);
        change = larger_change(change, values[i], bf16_to_float(top));
    }
    return change;
}

/* As ggml's reference has it: d = max|x| / 127, and code = x * (1 / d), with halves away from zero. The codes
 * come from d before it is rounded to f16. */
static float encode_q8_0_block(const float *values, uint8_t *block)
{
    float largest = 0;
    bool finite = true;
    for (size_t i = 0; i < 32; i++) {
        largest = larger_change(largest, 0, values[i]);
        finite &= isfinite(values[i]) != 0;
    }
    float step = largest / 127;
    uint32_t half = float_to_half(step);
    if (!finite || isinf(half_to_float(half))) {
        memset(block, 0, 34);
        return INFINITY;
    }
    float inverse = isfinite(1 / step) ? 1 / step : 0;
    float change = 0;
    pt_store_le(block, 2, half);
    for (size_t i = 0; i < 32; i++) {
        int code = (int)(values[i] * inverse + copysignf(JUST_UNDER_HALF, values[i]));
        block[2 + i] = (uint8_t)code;
        change = larger_change(change, values[i], (float)code * half_to_float(half));
    }
    return change;
}

float pt_portable_encode_q8_0(const float *restrict values, uint8_t *restrict target, size_t blocks)
{
    float change = 0;
    for (size_t i = 0; i < blocks; i++)
        change = larger_change(change, 0, encode_q8_0_block(values + 32 * i, target + 34 * i));
    return change;
}

void pt_encoders_init(struct pt_encoders *encoders, enum pt_cpu_level level)
{
    *encoders = (struct pt_encoders){pt_portable_compare_values, .encode = {
                                                                     [PT_F32] = encode_f32,
                                                                     [PT_F16] = pt_portable_encode_f16,
                                                                     [PT_BF16] = pt_portable_encode_bf16,
                                                                     [PT_Q8_0] = pt_portable_encode_q8_0,
                                                                 }};
    pt_portable_install_searches(encoders);
    pt_portable_install_iq3_searches(encoders);
#if PT_CPU_HAS_VECTOR_LEVEL
    if (level != PT_CPU_PORTABLE) {
        encoders->compare = pt_vector_compare_values;
        encoders->encode[PT_F16] = pt_vector_encode_f16;
        encoders->encode[PT_BF16] = pt_vector_encode_bf16;
        encoders->encode[PT_Q8_0] = pt_vector_encode_q8_0;
        pt_vector_install_searches(encoders);
        pt_vector_install_iq3_searches(encoders);
    }
#else
    (void)level;
#endif
}
