/* Eight groups side by side, one to a lane, and the trials of where their values lie among the levels.
 *
 * A value's place is where a trial puts it, and its level is the nearest to that. Both are counted in ticks.
 * A trial works in 16-bit integers, which go twice as many to a register. It sums misses, the distances from
 * the places to their levels, since sums of the levels themselves would need far more bits to give an error.
 */
#ifndef PT_FORMATS_CODECS_SEARCH_TRIALS_H
#define PT_FORMATS_CODECS_SEARCH_TRIALS_H

#include "formats/codecs/layouts.h"
#include "formats/codecs/search/block_types.h"
#include "formats/codecs/search/common.h"

enum {
    WHOLE = 32767,    /* the fraction of the value at the end of the extent, and the greatest weight */
    LEAST_WEIGHT = 8, /* so that no value is ignored */
    TICKS = 512,      /* in the distance from one integer level to the next */
    IQ4_TICKS = 32,   /* fewer, since its levels are 11 to 24 apart */
    MISS_SHIFT = 4,
    /* A miss stays below this, so that it can be shifted, and so that 32 products fit in 32 bits. */
    MISS_LIMIT = 32768 >> MISS_SHIFT,
};

/* Sums and means are weighted. Without an offset, the start and the mean are taken as 0. */
struct groups {
    pairs fractions[16]; /* (value - mean) / extent, times 2^15 */
    pairs weights[16], weighted_fractions[16];
    lanes start, extent;          /* the values run from the start to start + extent */
    lanes mean, mean_fraction;    /* mean = start + extent * mean_fraction */
    lanes weight, inverse_weight; /* of the whole group */
    lanes weight_unit;            /* what a weight of 1 here stands for */
    lanes spread;                 /* the sum of ((value - mean) / extent)^2 */
};

/* The mean is placed at `centre`, and the extent covers `span`. These and the misses are in ticks. */
struct trial {
    lanes centre, span;
    totals misses, squares, times_fractions;
};

/* What is kept of a trial's codes. At any step and offset, their error is
 *
 *     error + spread * (step - this step)^2 + the group's weight * (offset + step * mean_level - its mean)^2
 */
struct fit {
    lanes step, error;
    lanes mean_level, spread; /* of the levels */
};

INLINED float ticks_of(const struct pt_block_type *type)
{
    return type->has_iq4_levels ? IQ4_TICKS : TICKS;
}

/* The start and the extent must be set. */
static inline void set_fractions(struct groups *groups, const lanes *values, size_t length)
{
    lanes start = groups->start;
    lanes scale = multiply(inverse_step(groups->extent), all(WHOLE));
    for (size_t i = 0; i < length / 2; i++)
        groups->fractions[i] = pair_up(multiply(subtract(values[2 * i], start), scale),
                                       multiply(subtract(values[2 * i + 1], start), scale));
    groups->extent = choose(equal(scale, all(0)), all(0), multiply(groups->extent, all(0x1p15F / WHOLE)));
}

/* `weights` is NULL if all are equal. */
static inline void set_weights(struct groups *groups, const lanes *weights, size_t length)
{
    groups->weight_unit = all(1);
    if (!weights) {
        for (size_t i = 0; i < length / 2; i++)
            groups->weights[i] = all_pairs(WHOLE);
        return;
    }
    lanes greatest = weights[0];
    for (size_t i = 0; i < length; i += 2)
        greatest = greater(greatest, greater(weights[i], weights[i + 1]));
    groups->weight_unit = greatest;
    lanes scale = divide(all(WHOLE), greatest);
    for (size_t i = 0; i < length / 2; i++) {
        pairs weight = pair_up(multiply(weights[2 * i], scale), multiply(weights[2 * i + 1], scale));
        groups->weights[i] = greater_pairs(weight, all_pairs(LEAST_WEIGHT));
    }
}

static inline void subtract_mean(struct groups *groups, size_t length)
{
    totals weight = no_totals();
    totals sum = no_totals();
    for (size_t i = 0; i < length / 2; i++) {
        weight = add_products(weight, groups->weights[i], all_pairs(1));
        sum = add_products(sum, scale_pairs(groups->weights[i], groups->fractions[i]), all_pairs(1));
    }
    groups->weight = totals_to_lanes(weight);
    groups->inverse_weight = divide(all(1), groups->weight);
    lanes mean = multiply(multiply(totals_to_lanes(sum), all(0x1p15F)), groups->inverse_weight);
    mean = nearest(lesser(mean, all(WHOLE)));
    for (size_t i = 0; i < length / 2; i++)
        groups->fractions[i] = subtract_pairs(groups->fractions[i], pair_up(mean, mean));
    groups->mean_fraction = multiply(mean, all(0x1p-15F));
    groups->mean = add(groups->start, multiply(groups->extent, groups->mean_fraction));
}

/* The fractions and the weights must be set. */
static inline void sum_groups(struct groups *groups, size_t length, bool has_offset)
{
    groups->weight = groups->inverse_weight = groups->mean = groups->mean_fraction = all(0);
    if (has_offset)
        subtract_mean(groups, length);
    lanes squares = all(0);
    for (size_t i = 0; i < length / 2; i++) {
        pairs weighted = scale_pairs(groups->weights[i], groups->fractions[i]);
        groups->weighted_fractions[i] = weighted;
        squares = add(squares, totals_to_lanes(add_products(no_totals(), weighted, groups->fractions[i])));
    }
    groups->spread = multiply(squares, all(0x1p-15F));
}

INLINED pairs clamp_pairs(pairs value, pairs least, pairs most)
{
    return lesser_pairs(greater_pairs(value, least), most);
}

INLINED pairs nearest_level(pairs place, pairs least, pairs greatest)
{
    return mask_pairs(clamp_pairs(add_pairs(place, all_pairs(TICKS / 2)), least, greatest),
                      all_pairs(-TICKS));
}

/* The index of a place p among IQ4's levels is within 0.06 of 7.668 + u * (0.0901 - 0.000236 * |u|), where
 * u = p + 3. Here it is computed in 256ths, with a half added, so that its high byte is the nearest. */
INLINED pairs near_iq4_level(pairs place)
{
    pairs u = clamp_pairs(add_pairs(place, all_pairs(3 * IQ4_TICKS)), all_pairs(-124 * IQ4_TICKS),
                          all_pairs(116 * IQ4_TICKS));
    pairs slope = subtract_pairs(all_pairs(11810), scale_pairs(magnitude_pairs(u), all_pairs(31640)));
    pairs index = add_pairs(scale_pairs(u, add_pairs(slope, slope)), all_pairs(2091));
    return shift_down(look_up_pairs(iq4_levels, index), 3); /* from 256ths to ticks */
}

INLINED void sum_misses(const struct pt_block_type *type, const struct groups *groups, struct trial *trials,
                        size_t count, bool has_offset, bool has_iq4_levels)
{
    pairs least = all_pairs((int16_t)(type->least_level * ticks_of(type)));
    pairs greatest = all_pairs((int16_t)(type->greatest_level * ticks_of(type)));
    size_t length = type->group_length;
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        pairs centre = has_offset ? pair_up(trial->centre, trial->centre) : all_pairs(0);
        pairs span = pair_up(trial->span, trial->span);
        totals misses = no_totals(), squares = no_totals(), times_fractions = no_totals();
        KEEP_LOOP
        for (size_t i = 0; i < length / 2; i++) {
            pairs place = scale_pairs(groups->fractions[i], span);
            if (has_offset)
                place = add_pairs(place, centre);
            pairs level = has_iq4_levels ? near_iq4_level(place) : nearest_level(place, least, greatest);
            pairs miss = subtract_pairs(place, level);
            if (has_offset)
                misses = add_products(misses, miss, groups->weights[i]);
            squares =
                add_products(squares, miss, scale_pairs(shift_up(miss, MISS_SHIFT), groups->weights[i]));
            times_fractions = add_products(times_fractions, miss, groups->weighted_fractions[i]);
        }
        trial->misses = misses;
        trial->squares = squares;
        trial->times_fractions = times_fractions;
    }
}

/* The line through a trial's levels and the values, by least squares. */
INLINED struct fit fit_trial(const struct groups *groups, const struct trial *trial, float ticks,
                             bool has_offset)
{
    lanes miss_spread = multiply(totals_to_lanes(trial->squares), all(32768 >> MISS_SHIFT));
    lanes mean_level = all(0);
    if (has_offset) {
        lanes misses = totals_to_lanes(trial->misses);
        lanes mean_miss = multiply(misses, groups->inverse_weight);
        miss_spread = subtract(miss_spread, multiply(mean_miss, misses));
        mean_level = multiply(subtract(trial->centre, mean_miss), all(1 / ticks));
    }
    lanes place_spread = multiply(groups->spread, square(trial->span));
    lanes times_places = multiply(totals_to_lanes(trial->times_fractions), trial->span);
    lanes times_levels = subtract(times_places, miss_spread);
    /* Levels that are all equal have no spread but that of rounding, and must not stretch the step. */
    lanes least_spread = has_offset ? multiply(groups->weight, all(TICKS * TICKS / 1024.0F))
                                    : all(LEAST_WEIGHT * TICKS * TICKS);
    lanes spread = greater(subtract(subtract(place_spread, times_places), times_levels), least_spread);
    lanes growth = divide(times_levels, spread);
    lanes tick = divide(groups->extent, trial->span);
    return (struct fit){
        .step = multiply(tick, add(all(ticks), multiply(growth, all(ticks)))),
        .error = multiply(subtract(miss_spread, multiply(growth, times_levels)), square(tick)),
        .mean_level = mean_level,
        .spread = multiply(spread, all(1 / (ticks * ticks))),
    };
}

/* Sets the centre so that each group's start is placed at `from`. */
INLINED void place_start(const struct groups *groups, lanes from, struct trial *trial)
{
    trial->centre = nearest(add(from, multiply(trial->span, groups->mean_fraction)));
}

/* Every miss must stay below MISS_LIMIT. */
static void run_trials(const struct pt_block_type *type, const struct groups *groups, struct trial *trials,
                       size_t count, struct fit *restrict fits)
{
    if (type->has_offset) {
        sum_misses(type, groups, trials, count, true, false);
        for (size_t i = 0; i < count; i++)
            fits[i] = fit_trial(groups, &trials[i], TICKS, true);
        return;
    }
    if (type->has_iq4_levels)
        sum_misses(type, groups, trials, count, false, true);
    else
        sum_misses(type, groups, trials, count, false, false);
    float ticks = ticks_of(type);
    for (size_t i = 0; i < count; i++)
        fits[i] = fit_trial(groups, &trials[i], ticks, false);
}

/* Runs the type's list, and returns its length. */
static size_t try_list(const struct pt_block_type *type, const struct groups *groups, struct fit *fits)
{
    struct trial trials[PT_MOST_TRIALS];
    lanes ticks = all(ticks_of(type));
    size_t count = 0;
    for (; type->to[count] != 0; count++) {
        trials[count].span = nearest(multiply(all(type->to[count] - type->from[count]), ticks));
        if (type->has_offset)
            place_start(groups, multiply(all(type->from[count]), ticks), &trials[count]);
    }
    run_trials(type, groups, trials, count, fits);
    return count;
}

/* Tries this step and offset, or the nearest that keep the misses within their limit. */
static void try_step(const struct pt_block_type *type, const struct groups *groups, lanes step, lanes offset,
                     struct fit *fit)
{
    const float slack = MISS_LIMIT - 4;
    float top = type->greatest_level * ticks_of(type);
    lanes inverse = multiply(inverse_step(step), all(ticks_of(type)));
    lanes from = all(0);
    lanes span = multiply(groups->extent, inverse);
    if (type->has_offset) {
        from = clamp(multiply(subtract(groups->start, offset), inverse), -slack, top);
        span = lesser(greater(span, all(1)), subtract(all(top + slack), from));
    } else {
        span = clamp(span, -top - slack, top + slack);
    }
    span = nearest(span);
    struct trial trial;
    trial.span = choose(equal(span, all(0)), all(1), span);
    place_start(groups, from, &trial);
    run_trials(type, groups, &trial, 1, fit);
}

INLINED lanes best_offset(const struct groups *groups, const struct fit *fit, lanes step)
{
    return subtract(groups->mean, multiply(step, fit->mean_level));
}

#endif
