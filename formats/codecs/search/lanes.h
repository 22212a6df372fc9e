/* The searches of this folder are written once, over eight lanes, and compiled once for each CPU
 * level. portable/lanes.h and pairs.h define the operations; the other levels give the same bits, except that
 * `lesser` and `greater` may differ in the sign of a zero, and must never meet a NaN. */
#ifndef PT_FORMATS_CODECS_SEARCH_LANES_H
#define PT_FORMATS_CODECS_SEARCH_LANES_H

#if !defined(PT_VECTOR_LEVEL)
#include "formats/codecs/portable/pairs.h"
#elif defined(__aarch64__)
#include "formats/codecs/neon/pairs.h"
#else
#include "formats/codecs/avx2/pairs.h"
#endif

/* The name that a file exports at this level. */
#if defined(PT_VECTOR_LEVEL)
#define AT_LEVEL(name) pt_vector_##name
#else
#define AT_LEVEL(name) pt_portable_##name
#endif

INLINED lanes clamp(lanes value, float least, float most)
{
    return lesser(greater(value, all(least)), all(most));
}

/* a / b, or 0 where b is 0. */
INLINED lanes divide_or_zero(lanes a, lanes b)
{
    return choose(equal(b, all(0)), all(0), divide(a, b));
}

/* To the nearest integer, ties to even, for magnitudes below 2^22. */
INLINED lanes nearest(lanes value)
{
    return subtract(add(value, all(0x1.8p23F)), all(0x1.8p23F));
}

/* Every lane gets the sum of all eight, added in one fixed order. */
INLINED lanes sum_across(lanes value)
{
    value = add(value, swap_fours(value));
    value = add(value, swap_twos(value));
    return add(value, swap_ones(value));
}

INLINED lanes greatest_across(lanes value)
{
    value = greater(value, swap_fours(value));
    value = greater(value, swap_twos(value));
    return greater(value, swap_ones(value));
}

#endif
