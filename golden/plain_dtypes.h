/* The safetensors dtypes that take more than a read and a cast. */
#ifndef PT_GOLDEN_PLAIN_DTYPES_H
#define PT_GOLDEN_PLAIN_DTYPES_H

#include "golden/scalars.h"

/* Any byte but 0 is true. */
PT_REF_FUNCTION float ref_bool(struct ref_block element)
{
    return ref_u8(element, 0) != 0 ? 1.0F : 0.0F;
}

/* Two E2M1 codes a byte, the even element in the low nibble. Bias 1, all finite; code 8 is -0. */
PT_REF_FUNCTION float ref_f4(struct ref_block block, unsigned i)
{
    return ref_finite_float(ref_packed(block, 0, 4, i), 2, 1, 1);
}

/* The top byte of an f16. */
PT_REF_FUNCTION float ref_f8_e5m2(struct ref_block element)
{
    return ref_half((uint32_t)ref_u8(element, 0) << 8);
}

/* Bias 7, no infinity; 0x7F and 0xFF are NaN. */
PT_REF_FUNCTION float ref_f8_e4m3(struct ref_block element)
{
    uint8_t code = ref_u8(element, 0);
    return ref_bits(code, 0, 7) == 0x7F ? ref_nan() : ref_finite_float(code, 4, 3, 7);
}

/* 2^(code - 127); 0xFF is NaN. */
PT_REF_FUNCTION float ref_f8_e8m0(struct ref_block element)
{
    uint8_t code = ref_u8(element, 0);
    return code == 0xFF ? ref_nan() : ref_power_of_two(code - 127);
}

/* Bias 8, no infinity; NaN takes the place of -0. */
PT_REF_FUNCTION float ref_f8_e4m3fnuz(struct ref_block element)
{
    uint8_t code = ref_u8(element, 0);
    return code == 0x80 ? ref_nan() : ref_finite_float(code, 4, 3, 8);
}

/* Bias 16, no infinity; NaN takes the place of -0. */
PT_REF_FUNCTION float ref_f8_e5m2fnuz(struct ref_block element)
{
    uint8_t code = ref_u8(element, 0);
    return code == 0x80 ? ref_nan() : ref_finite_float(code, 5, 2, 16);
}

/* The top half of an f32. */
PT_REF_FUNCTION float ref_bf16(struct ref_block element)
{
    return ref_float_from_bits((uint32_t)ref_u16(element, 0) << 16);
}

/* IEEE binary64, rounded to nearest even. */
PT_REF_FUNCTION float ref_f64(struct ref_block element)
{
    uint64_t bits = ref_u64(element, 0);
    double value;
    memcpy(&value, &bits, sizeof value);
    return (float)value;
}

#endif
