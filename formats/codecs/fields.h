/* Scalar reads of unaligned little-endian fields, and the small floats. Nothing here branches, so loops over
 * these functions vectorise. */
#ifndef PT_FORMATS_CODECS_FIELDS_H
#define PT_FORMATS_CODECS_FIELDS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the decoders need a little-endian host");

/* A byte repeated through a 64-bit word. */
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Byte j of the result is bit j of `byte`. */
#define SPREAD_BITS(byte) \
    (((EACH_BYTE(byte) & UINT64_C(0x8040201008040201)) + EACH_BYTE(0x7F)) >> 7 & EACH_BYTE(1))

static inline uint16_t load_u16(const uint8_t *source)
{
    uint16_t value;
    memcpy(&value, source, sizeof value);
    return value;
}

static inline uint32_t load_u32(const uint8_t *source)
{
    uint32_t value;
    memcpy(&value, source, sizeof value);
    return value;
}

static inline uint64_t load_u64(const uint8_t *source)
{
    uint64_t value;
    memcpy(&value, source, sizeof value);
    return value;
}

static inline int bit_field(uint32_t word, int first, int count)
{
    return (int)(word >> first & ((1U << count) - 1));
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#define QUIET_NAN_BITS 0x7FC00000U

/* Processors differ in the sign and payload of the NaNs that they make, so none of theirs is written out. */
static inline float canonical_nan(float value)
{
    uint32_t bits = float_bits(value);
    return float_from_bits((int32_t)(bits & INT32_MAX) > 0x7F800000 ? QUIET_NAN_BITS : bits);
}

static inline uint32_t mask_if(bool condition)
{
    return 0U - condition;
}

/* The float32 bits of a small float's exponent and mantissa, with every exponent taken as finite. */
static inline uint32_t widen_magnitude(uint32_t magnitude, int mantissa_bits, int bias)
{
    uint32_t normal = (magnitude << (23 - mantissa_bits)) + ((uint32_t)(127 - bias) << 23);
    float least = float_from_bits((uint32_t)(128 - bias - mantissa_bits) << 23);
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * least);
    uint32_t is_subnormal = mask_if(magnitude >> mantissa_bits == 0);
    return (subnormal & is_subnormal) | (normal & ~is_subnormal);
}

static inline float half_to_float(uint32_t half)
{
    uint32_t top_exponent = mask_if((half & 0x7C00) == 0x7C00) & 0x7F800000;
    return float_from_bits((half & 0x8000) << 16 | widen_magnitude(half & 0x7FFF, 10, 15) | top_exponent);
}

/* To nearest, ties to even, with the NaN that F16C gives. Below 2^-14, adding 0.5 leaves the rounded value in
 * the last bits of the sum. */
static inline uint32_t float_to_half(float value)
{
    uint32_t size = float_bits(value) & 0x7FFFFFFF;
    uint32_t normal = (size - ((127 - 15) << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t subnormal = float_bits(float_from_bits(size) + 0.5F) & 0x7FF;
    uint32_t beyond = 0x7C00 | (mask_if(size > 0x7F800000) & (0x200 | (size >> 13 & 0x3FF)));
    uint32_t is_small = mask_if(size < (127 - 14) << 23);
    uint32_t is_large = mask_if(size >= (127 + 16) << 23);
    return (float_bits(value) >> 16 & 0x8000) | (subnormal & is_small) | (beyond & is_large) |
           (normal & ~(is_small | is_large));
}

static inline float bf16_to_float(uint32_t bits)
{
    return float_from_bits(bits << 16);
}

/* To nearest, ties to even. */
static inline uint32_t float_to_bf16(float value)
{
    uint32_t bits = float_bits(canonical_nan(value));
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static inline float nearest_bf16(float value)
{
    return bf16_to_float(float_to_bf16(value));
}

/* Added with a value's sign before cutting to an integer, this rounds as roundf() does. */
#define JUST_UNDER_HALF 0x1.fffffep-2F

#endif
