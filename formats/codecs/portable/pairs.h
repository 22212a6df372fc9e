/* Two 16-bit integers in each of eight lanes. avx2/ and neon/ give the same names. No operation may overflow.
 */
#ifndef PT_FORMATS_CODECS_PORTABLE_PAIRS_H
#define PT_FORMATS_CODECS_PORTABLE_PAIRS_H

#include "formats/codecs/portable/lanes.h"

typedef int16_t eight_shorts __attribute__((vector_size(16)));
typedef uint16_t eight_words __attribute__((vector_size(16)));
typedef uint32_t four_doublewords __attribute__((vector_size(16)));

typedef struct {
    eight_shorts low, high;
} pairs;

/* One 32-bit integer in each lane. */
typedef struct {
    four_ints low, high;
} totals;

INLINED pairs all_pairs(int16_t value)
{
    eight_shorts eight = (eight_shorts){0} + value;
    return (pairs){eight, eight};
}

/* Adding 1.5 * 2^23 leaves the nearest integer in a float's last bits. */
INLINED eight_shorts pair_up_four(four_floats first, four_floats second)
{
    return (eight_shorts)(((four_doublewords)(first + 0x1.8p23F) & 0xFFFF) |
                          (four_doublewords)(second + 0x1.8p23F) << 16);
}

/* To the nearest integers, ties to even. */
INLINED pairs pair_up(lanes first, lanes second)
{
    return (pairs){pair_up_four(first.low, second.low), pair_up_four(first.high, second.high)};
}

INLINED pairs add_pairs(pairs a, pairs b)
{
    return (pairs){a.low + b.low, a.high + b.high};
}

INLINED pairs subtract_pairs(pairs a, pairs b)
{
    return (pairs){a.low - b.low, a.high - b.high};
}

INLINED pairs lesser_pairs(pairs a, pairs b)
{
    return (pairs){b.low ^ ((a.low ^ b.low) & (a.low < b.low)),
                   b.high ^ ((a.high ^ b.high) & (a.high < b.high))};
}

INLINED pairs greater_pairs(pairs a, pairs b)
{
    return (pairs){a.low ^ ((a.low ^ b.low) & (a.low < b.low)),
                   a.high ^ ((a.high ^ b.high) & (a.high < b.high))};
}

INLINED pairs magnitude_pairs(pairs value)
{
    return greater_pairs(value, subtract_pairs(all_pairs(0), value));
}

INLINED pairs mask_pairs(pairs value, pairs mask)
{
    return (pairs){value.low & mask.low, value.high & mask.high};
}

INLINED pairs shift_up(pairs value, int bits)
{
    return (pairs){(eight_shorts)((eight_words)value.low << bits),
                   (eight_shorts)((eight_words)value.high << bits)};
}

INLINED pairs shift_down(pairs value, int bits)
{
    return (pairs){value.low >> bits, value.high >> bits};
}

INLINED four_ints firsts(eight_shorts value)
{
    return (four_ints)((four_doublewords)value << 16) >> 16;
}

INLINED four_ints seconds(eight_shorts value)
{
    return (four_ints)value >> 16;
}

INLINED eight_shorts scale_eight(eight_shorts a, eight_shorts b)
{
    four_doublewords first = (four_doublewords)((firsts(a) * firsts(b) + 0x4000) >> 15);
    four_doublewords second = (four_doublewords)((seconds(a) * seconds(b) + 0x4000) >> 15);
    return (eight_shorts)((first & 0xFFFF) | second << 16);
}

/* a * b / 2^15, with halves rounded up. */
INLINED pairs scale_pairs(pairs a, pairs b)
{
    return (pairs){scale_eight(a.low, b.low), scale_eight(a.high, b.high)};
}

/* 256 times the entry whose index is each number's high byte. That must be one of the sixteen. */
static inline pairs look_up_pairs(const int8_t table[16], pairs index)
{
    for (int i = 0; i < 8; i++) {
        index.low[i] = (int16_t)(256 * table[index.low[i] >> 8]);
        index.high[i] = (int16_t)(256 * table[index.high[i] >> 8]);
    }
    return index;
}

INLINED totals no_totals(void)
{
    return (totals){{0}, {0}};
}

/* Adds both of each lane's products. */
INLINED totals add_products(totals sum, pairs a, pairs b)
{
    return (totals){sum.low + firsts(a.low) * firsts(b.low) + seconds(a.low) * seconds(b.low),
                    sum.high + firsts(a.high) * firsts(b.high) + seconds(a.high) * seconds(b.high)};
}

INLINED lanes totals_to_lanes(totals sum)
{
    return (lanes){__builtin_convertvector(sum.low, four_floats),
                   __builtin_convertvector(sum.high, four_floats)};
}

#endif
