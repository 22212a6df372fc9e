/* Numbers out of bytes: bit fields, integers of either byte order, and floats narrower than 32 bits. */
#ifndef PT_GOLDEN_SCALARS_H
#define PT_GOLDEN_SCALARS_H

#include "golden/qualifiers.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PT_REF_INFINITY_BITS 0x7F800000U
#define PT_REF_NAN_BITS 0x7FC00000U

/* One block of any type; for most dtypes that is one element. */
struct ref_block {
    const uint8_t *bytes;
    bool big_endian;
};

/* `count` bits of `word`, from bit `first` up. */
PT_REF_FUNCTION int ref_bits(uint32_t word, unsigned first, unsigned count)
{
    return (int)(word >> first & ((1U << count) - 1));
}

PT_REF_FUNCTION uint8_t ref_u8(struct ref_block block, unsigned offset)
{
    return PT_REF_READ(block.bytes, offset);
}

PT_REF_FUNCTION int8_t ref_i8(struct ref_block block, unsigned offset)
{
    return (int8_t)ref_u8(block, offset);
}

PT_REF_FUNCTION uint16_t ref_u16(struct ref_block block, unsigned offset)
{
    unsigned first = ref_u8(block, offset), second = ref_u8(block, offset + 1);
    return (uint16_t)(block.big_endian ? first << 8 | second : second << 8 | first);
}

PT_REF_FUNCTION uint32_t ref_u32(struct ref_block block, unsigned offset)
{
    uint32_t first = ref_u16(block, offset), second = ref_u16(block, offset + 2);
    return block.big_endian ? first << 16 | second : second << 16 | first;
}

PT_REF_FUNCTION uint64_t ref_u64(struct ref_block block, unsigned offset)
{
    uint64_t first = ref_u32(block, offset), second = ref_u32(block, offset + 4);
    return block.big_endian ? first << 32 | second : second << 32 | first;
}

/* Field `index` of an array of `width`-bit fields at `offset`, each byte filled from its lowest bit. */
PT_REF_FUNCTION int ref_packed(struct ref_block block, unsigned offset, unsigned width, unsigned index)
{
    return ref_bits(ref_u8(block, offset + index * width / 8), index * width % 8, width);
}

/* Field `index` of an array of `width`-bit fields at `offset`, stored in runs of `run` bytes: the lowest
 * fields of a run's bytes come first, then their next fields, and so on before the next run starts. */
PT_REF_FUNCTION int ref_striped(struct ref_block block, unsigned offset, unsigned width, unsigned run,
                                unsigned index)
{
    unsigned fields_per_byte = 8 / width, stripe = index / run;
    unsigned byte = stripe / fields_per_byte * run + index % run;
    return ref_bits(ref_u8(block, offset + byte), stripe % fields_per_byte * width, width);
}

PT_REF_FUNCTION float ref_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

PT_REF_FUNCTION uint32_t ref_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PT_REF_FUNCTION float ref_nan(void)
{
    return ref_float_from_bits(PT_REF_NAN_BITS);
}

/* Processors differ in the sign and payload that they give a NaN. */
PT_REF_FUNCTION float ref_canonical_nan(float value)
{
    return (ref_bits_of_float(value) & 0x7FFFFFFFU) > PT_REF_INFINITY_BITS ? ref_nan() : value;
}

/* -value if `negative` is 1, value if it is 0. Weights' signs are random, so a branch would be slow. */
PT_REF_FUNCTION float ref_negate_if(int negative, float value)
{
    return ref_float_from_bits(ref_bits_of_float(value) ^ (uint32_t)negative << 31);
}

/* For exponents from -149 to 127; those under -126 give subnormals. */
PT_REF_FUNCTION float ref_power_of_two(int exponent)
{
    return ref_float_from_bits(exponent < -126 ? 1U << (exponent + 149) : (uint32_t)(exponent + 127) << 23);
}

/* Sign, exponent e and mantissa m, from the top bit down; every code is taken as finite.
 * 1.m * 2^(e - bias), or 0.m * 2^(1 - bias) if e is 0. */
PT_REF_FUNCTION float ref_finite_float(uint32_t code, unsigned exponent_bits, unsigned mantissa_bits,
                                       int bias)
{
    int significand = ref_bits(code, 0, mantissa_bits);
    int exponent = ref_bits(code, mantissa_bits, exponent_bits);
    if (exponent == 0)
        exponent = 1;
    else
        significand += 1 << mantissa_bits;
    float magnitude = (float)significand * ref_power_of_two(exponent - bias - (int)mantissa_bits);
    return ref_negate_if(ref_bits(code, mantissa_bits + exponent_bits, 1), magnitude);
}

/* IEEE binary16: E5M10, bias 15. Exponent 31 is infinity with a zero mantissa, else NaN. */
PT_REF_FUNCTION float ref_half(uint32_t code)
{
    if (ref_bits(code, 10, 5) != 31)
        return ref_finite_float(code, 5, 10, 15);
    if (ref_bits(code, 0, 10) != 0)
        return ref_nan();
    return ref_negate_if(ref_bits(code, 15, 1), ref_float_from_bits(PT_REF_INFINITY_BITS));
}

/* Clears the `dropped` lowest bits of the mantissa, rounding to nearest, ties to even. Not for NaN. */
PT_REF_FUNCTION float ref_round_mantissa(float value, unsigned dropped)
{
    uint32_t bits = ref_bits_of_float(value);
    bits += (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return ref_float_from_bits(bits >> dropped << dropped);
}

PT_REF_FUNCTION float ref_round_to_bf16(float value)
{
    return ref_bits_of_float(ref_canonical_nan(value)) == PT_REF_NAN_BITS ? value
                                                                          : ref_round_mantissa(value, 16);
}

/* Binary16's subnormals are multiples of 2^-24, as the floats just above 0.5 are. */
PT_REF_FUNCTION float ref_round_to_f16(float value)
{
    int negative = ref_bits(ref_bits_of_float(value), 31, 1);
    float magnitude = ref_negate_if(negative, value);
    if (magnitude >= 65520.0F)
        magnitude = ref_float_from_bits(PT_REF_INFINITY_BITS);
    else if (magnitude >= ref_power_of_two(-14))
        magnitude = ref_round_mantissa(magnitude, 13);
    else
        magnitude = (magnitude + 0.5F) - 0.5F;
    return ref_negate_if(negative, magnitude);
}

PT_REF_FUNCTION float ref_f16(struct ref_block block, unsigned offset)
{
    return ref_half(ref_u16(block, offset));
}

PT_REF_FUNCTION float ref_f32(struct ref_block block, unsigned offset)
{
    return ref_float_from_bits(ref_u32(block, offset));
}

#endif
