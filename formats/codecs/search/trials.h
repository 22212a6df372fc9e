/* Eight groups side by side, one to a lane, and the trial of a step and an offset on them. */
#ifndef PT_FORMATS_CODECS_SEARCH_TRIALS_H
#define PT_FORMATS_CODECS_SEARCH_TRIALS_H

#include "formats/codecs/layouts.h"
#include "formats/codecs/search/block_types.h"
#include "formats/codecs/search/common.h"

/* Sums and means are weighted. A type without an offset takes the mean as 0. */
struct groups {
    lanes values[32]; /* less their mean */
    lanes weights[32];
    lanes least, greatest, mean;
    lanes weight, inverse_weight; /* of the whole group */
    lanes spread;                 /* the sum of the squares of `values` */
};

/* What a trial keeps of its codes. At any step and offset, their error is
 *
 *     error + spread * (step - this step)^2 + the group's weight * (offset + step * mean_level - its mean)^2
 */
struct fit {
    lanes step, error;
    lanes mean_level, spread; /* of the levels */
};

/* Where a value lies among IQ4's levels, to within a fifth of an index. */
INLINED lanes iq4_index(lanes place)
{
    place = clamp(place, -127, 113);
    return add(all(7.86F), multiply(place, subtract(all(0.0868F), multiply(all(0.0002F), magnitude(place)))));
}

/* Of the distances from the values to their levels, in steps. */
struct misses {
    lanes sum, squares, times_values;
};

INLINED struct misses sum_misses(const struct pt_block_type *type, const struct groups *groups, lanes inverse,
                                 lanes mean_place, bool has_offset, bool has_iq4_levels)
{
    struct misses misses = {all(0), all(0), all(0)};
    for (size_t i = 0; i < type->group_length; i++) {
        lanes place = multiply(groups->values[i], inverse);
        if (has_offset)
            place = add(place, mean_place);
        lanes level = has_iq4_levels ? nearest_entry(iq4_levels, iq4_index(place))
                                     : nearest(clamp(place, type->least_level, type->greatest_level));
        lanes miss = subtract(place, level);
        lanes weighted = multiply(miss, groups->weights[i]);
        if (has_offset)
            misses.sum = add(misses.sum, weighted);
        misses.squares = add(misses.squares, multiply(weighted, miss));
        misses.times_values = add(misses.times_values, multiply(weighted, groups->values[i]));
    }
    return misses;
}

/* Rounds each value to a level, and fits a line to those levels by least squares. The sums are of misses and
 * not of levels, since an error of a millionth of the values' squares would be lost in rounding. */
static inline struct fit try_step(const struct pt_block_type *type, const struct groups *groups, lanes step,
                                  lanes offset)
{
    lanes inverse = inverse_step(step);
    lanes mean_place = multiply(subtract(groups->mean, offset), inverse);
    struct misses misses = type->has_offset ? sum_misses(type, groups, inverse, mean_place, true, false)
                           : type->has_iq4_levels
                               ? sum_misses(type, groups, inverse, mean_place, false, true)
                               : sum_misses(type, groups, inverse, mean_place, false, false);
    lanes mean_miss = multiply(misses.sum, groups->inverse_weight);
    lanes miss_spread = subtract(misses.squares, multiply(mean_miss, misses.sum));
    lanes place_spread = multiply(groups->spread, square(inverse));
    lanes times_places = multiply(misses.times_values, inverse);
    lanes times_levels = subtract(times_places, miss_spread);
    /* If all the levels are equal, their spread is only rounding. The floor then keeps the step as it is. */
    lanes floor = add(multiply(add(place_spread, misses.squares), all(0x1p-12F)), all(0x1p-60F));
    lanes spread = greater(subtract(subtract(place_spread, times_places), times_levels), floor);
    lanes growth = divide(times_levels, spread);
    return (struct fit){
        .step = add(step, multiply(step, growth)),
        .error = multiply(subtract(miss_spread, multiply(growth, times_levels)), square(step)),
        .mean_level = subtract(mean_place, mean_miss),
        .spread = spread,
    };
}

INLINED lanes best_offset(const struct groups *groups, const struct fit *fit, lanes step)
{
    return subtract(groups->mean, multiply(step, fit->mean_level));
}

#endif
