/* Eight lanes of float32, as two of the compiler's own vectors. avx2/ and neon/ give the same names. */
#ifndef PT_FORMATS_CODECS_PORTABLE_LANES_H
#define PT_FORMATS_CODECS_PORTABLE_LANES_H

#include <math.h>
#include <stddef.h>

#include "formats/codecs/fields.h"
#include "formats/codecs/unrolling.h"

typedef float four_floats __attribute__((vector_size(16)));
typedef int32_t four_ints __attribute__((vector_size(16)));

typedef struct {
    four_floats low, high;
} lanes;

/* The result of a comparison: all of a lane's bits are set where it holds. */
typedef struct {
    four_ints low, high;
} lane_mask;

INLINED lanes all(float value)
{
    four_floats four = {value, value, value, value};
    return (lanes){four, four};
}

INLINED lanes load_lanes(const float *source)
{
    lanes value;
    memcpy(&value.low, source, sizeof value.low);
    memcpy(&value.high, source + 4, sizeof value.high);
    return value;
}

INLINED void store_lanes(lanes value, float *target)
{
    memcpy(target, &value.low, sizeof value.low);
    memcpy(target + 4, &value.high, sizeof value.high);
}

/* The lanes must hold whole numbers. */
INLINED void store_integers(lanes value, int32_t *target)
{
    four_ints low = __builtin_convertvector(value.low, four_ints);
    four_ints high = __builtin_convertvector(value.high, four_ints);
    memcpy(target, &low, sizeof low);
    memcpy(target + 4, &high, sizeof high);
}

INLINED float first_lane(lanes value)
{
    return value.low[0];
}

INLINED lanes add(lanes a, lanes b)
{
    return (lanes){a.low + b.low, a.high + b.high};
}

INLINED lanes subtract(lanes a, lanes b)
{
    return (lanes){a.low - b.low, a.high - b.high};
}

INLINED lanes multiply(lanes a, lanes b)
{
    return (lanes){a.low * b.low, a.high * b.high};
}

INLINED lanes divide(lanes a, lanes b)
{
    return (lanes){a.low / b.low, a.high / b.high};
}

INLINED lanes square_root(lanes value)
{
    for (int i = 0; i < 4; i++) {
        value.low[i] = sqrtf(value.low[i]);
        value.high[i] = sqrtf(value.high[i]);
    }
    return value;
}

INLINED lanes magnitude(lanes value)
{
    return (lanes){(four_floats)((four_ints)value.low & INT32_MAX),
                   (four_floats)((four_ints)value.high & INT32_MAX)};
}

INLINED lane_mask less(lanes a, lanes b)
{
    return (lane_mask){a.low < b.low, a.high < b.high};
}

INLINED lane_mask equal(lanes a, lanes b)
{
    return (lane_mask){a.low == b.low, a.high == b.high};
}

INLINED bool any_lane(lane_mask mask)
{
    four_ints either = mask.low | mask.high;
    return (either[0] | either[1] | either[2] | either[3]) != 0;
}

INLINED lanes choose(lane_mask mask, lanes if_set, lanes if_clear)
{
    return (lanes){
        (four_floats)((mask.low & (four_ints)if_set.low) | (~mask.low & (four_ints)if_clear.low)),
        (four_floats)((mask.high & (four_ints)if_set.high) | (~mask.high & (four_ints)if_clear.high))};
}

INLINED lanes lesser(lanes a, lanes b)
{
    return choose(less(a, b), a, b);
}

INLINED lanes greater(lanes a, lanes b)
{
    return choose(less(b, a), a, b);
}

/* Lane i changes places with lane i ^ 4, i ^ 2 or i ^ 1. */
INLINED lanes swap_fours(lanes value)
{
    return (lanes){value.high, value.low};
}

INLINED lanes swap_twos(lanes v)
{
    return (lanes){{v.low[2], v.low[3], v.low[0], v.low[1]}, {v.high[2], v.high[3], v.high[0], v.high[1]}};
}

INLINED lanes swap_ones(lanes v)
{
    return (lanes){{v.low[1], v.low[0], v.low[3], v.low[2]}, {v.high[1], v.high[0], v.high[3], v.high[2]}};
}

/* The nearest value that f16 holds, ties to even; infinite if there is none. */
static inline lanes nearest_half(lanes value)
{
    for (int i = 0; i < 4; i++) {
        value.low[i] = half_to_float(float_to_half(value.low[i]));
        value.high[i] = half_to_float(float_to_half(value.high[i]));
    }
    return value;
}

/* The same, as the bits of an f16. */
static inline void store_halves(lanes value, uint16_t *target)
{
    for (int i = 0; i < 4; i++) {
        target[i] = (uint16_t)float_to_half(value.low[i]);
        target[i + 4] = (uint16_t)float_to_half(value.high[i]);
    }
}

/* Lane j of columns[i] becomes source[j * stride + i], for i below 4. */
INLINED void load_four_columns(const float *source, size_t stride, lanes columns[4])
{
    const float *high = source + 4 * stride;
    for (size_t i = 0; i < 4; i++)
        columns[i] = (lanes){{source[i], source[stride + i], source[2 * stride + i], source[3 * stride + i]},
                             {high[i], high[stride + i], high[2 * stride + i], high[3 * stride + i]}};
}

/* Sixteen numbers from 0 to 127, each to the nearest byte, ties to even. */
INLINED void store_bytes(lanes first, lanes second, uint8_t *target)
{
    int32_t integers[16];
    memcpy(integers, (lanes[]){add(first, all(0x1.8p23F)), add(second, all(0x1.8p23F))}, sizeof integers);
    for (int i = 0; i < 16; i++)
        target[i] = (uint8_t)integers[i];
}

/* The entry whose index is nearest, ties to even. That must be one of the sixteen. */
INLINED lanes nearest_entry(const int8_t table[16], lanes index)
{
    four_ints low = (four_ints)(index.low + 0x1.8p23F) & 15;
    four_ints high = (four_ints)(index.high + 0x1.8p23F) & 15;
    low = (four_ints){table[low[0]], table[low[1]], table[low[2]], table[low[3]]};
    high = (four_ints){table[high[0]], table[high[1]], table[high[2]], table[high[3]]};
    return (lanes){__builtin_convertvector(low, four_floats), __builtin_convertvector(high, four_floats)};
}

/* Lane j of columns[i] takes the bits of table[starts[j] + i], for i below 4. They are no number: only
 * choose() and masked_integer() may be given them. */
INLINED void gather_four_columns(const uint32_t *table, const int32_t starts[8], lanes columns[4])
{
    float rows[8][4];
    UNROLLED
    for (size_t j = 0; j < 8; j++)
        memcpy(rows[j], table + starts[j], sizeof rows[j]);
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        columns[i] = (lanes){{rows[0][i], rows[1][i], rows[2][i], rows[3][i]},
                             {rows[4][i], rows[5][i], rows[6][i], rows[7][i]}};
}

/* The integer that each lane's bits make under a mask, which must be below 2^24. */
INLINED lanes masked_integer(lanes bits, int32_t mask)
{
    return (lanes){__builtin_convertvector((four_ints)bits.low & mask, four_floats),
                   __builtin_convertvector((four_ints)bits.high & mask, four_floats)};
}

#endif
