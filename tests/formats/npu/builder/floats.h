/* Finite floats in the three widths that a pack has. Narrowing rounds to nearest, ties to even. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_FLOATS_H
#define PT_TESTS_FORMATS_NPU_BUILDER_FLOATS_H

#include <math.h>

#include "base/bytes.h"
#include "geometry/types.h"

static inline uint32_t npu_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float npu_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t npu_drop_bits(uint32_t bits, unsigned count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static inline uint16_t npu_bf16(float value)
{
    return (uint16_t)npu_drop_bits(npu_bits(value), 16);
}

/* Saturates. Adding 0.5 leaves a subnormal's bits, rounded, at the bottom of the sum. */
static inline uint16_t npu_f16(float value)
{
    float magnitude = fabsf(value) < 65504 ? fabsf(value) : 65504;
    uint32_t bits = magnitude < 0x1p-14F ? npu_bits(magnitude + 0.5F) - npu_bits(0.5F)
                                         : npu_drop_bits(npu_bits(magnitude) - (112U << 23), 13);
    return (uint16_t)(bits | npu_bits(value) >> 31 << 15);
}

static inline float npu_round_to(enum pt_type type, float value)
{
    if (type == PT_BF16)
        return npu_from_bits((uint32_t)npu_bf16(value) << 16);
    if (type == PT_F16)
        return copysignf(npu_from_bits((npu_f16(value) & 0x7FFFU) << 13) * 0x1p112F, value);
    return value;
}

static inline size_t npu_width(enum pt_type type)
{
    return type == PT_F32 ? 4 : 2;
}

static inline void npu_store_floats(uint8_t *bytes, enum pt_type type, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (type == PT_F32)
            pt_store_le(bytes + 4 * i, 4, npu_bits(values[i]));
        else
            pt_store_le(bytes + 2 * i, 2, type == PT_F16 ? npu_f16(values[i]) : npu_bf16(values[i]));
    }
}

#endif
