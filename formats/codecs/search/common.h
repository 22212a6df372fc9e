/* What the searches share: the loading of groups into lanes, and the rounding of steps to f16. */
#ifndef PT_FORMATS_CODECS_SEARCH_COMMON_H
#define PT_FORMATS_CODECS_SEARCH_COMMON_H

#include "formats/codecs/encoders.h"
#include "formats/codecs/search/lanes.h"

#define LARGEST_HALF 65504.0F

INLINED lanes square(lanes value)
{
    return multiply(value, value);
}

/* 1 / step, or 0 for a step that is far below anything that a block can store. */
INLINED lanes inverse_step(lanes step)
{
    return choose(less(magnitude(step), all(0x1p-40F)), all(0), divide(all(1), step));
}

static inline void load_columns(const float *source, size_t length, lanes *columns)
{
    for (size_t i = 0; i < length; i += 4)
        load_four_columns(source + i, length, columns + i);
}

/* The weights of eight groups of `length` values, which start at value `first`. */
static inline void load_weights(struct pt_emphasis emphasis, size_t first, const lanes *values, size_t length,
                                lanes mean_square, lanes *weights)
{
    if (emphasis.importance)
        load_columns(emphasis.importance + first, length, weights);
    else
        for (size_t i = 0; i < length; i++)
            weights[i] = all(1);
    if (!emphasis.favours_large)
        return;
    lanes inverse = divide(all(1), add(mean_square, all(0x1p-100F)));
    for (size_t i = 0; i < length; i++)
        weights[i] = multiply(weights[i], square_root(add(all(2), multiply(square(values[i]), inverse))));
}

/* Adding 0 turns -0 into 0, on which the CPU levels could disagree. */
static inline lanes finite_half(lanes value)
{
    return add(nearest_half(clamp(value, -LARGEST_HALF, LARGEST_HALF)), all(0));
}

/* A subnormal f16 is coarse, so it is rounded away from zero: too short a step clips the largest values. */
static inline lanes stored_step(lanes step)
{
    lanes nudge = choose(less(step, all(0)), all(-0x1.Cp-26F), all(0x1.Cp-26F));
    return finite_half(choose(less(magnitude(step), all(0x1p-14F)), add(step, nudge), step));
}

#endif
