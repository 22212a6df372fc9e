/* The fields that give the groups of a 256-value block their steps and offsets. They are chosen from the fits
 * of the trials, without reading a value. */
#ifndef PT_FORMATS_CODECS_SEARCH_SCALING_H
#define PT_FORMATS_CODECS_SEARCH_SCALING_H

#include "formats/codecs/search/batch.h"

#define LEAST_HALF 0x1p-24F

struct scaling {
    float d, dmin;
    lanes scales[2], minimums[2];
};

/* As stored_step(), but only 0 gives 0. */
static inline lanes nonzero_step(lanes step)
{
    lanes least =
        choose(less(step, all(0)), all(-LEAST_HALF), choose(less(all(0), step), all(LEAST_HALF), all(0)));
    return stored_step(choose(less(magnitude(step), all(LEAST_HALF)), least, step));
}

/* Whether the groups are better off with this step than with none. IQ4 has no level 0, and its next are far.
 */
INLINED lane_mask worth_a_step(const struct pt_block_type *type, const struct groups *groups, lanes step)
{
    return less(multiply(magnitude(step), all(type->has_iq4_levels ? 8 : 0.5F)), magnitude(groups->extent));
}

/* Gives each group of a set the integers with the least error under d and dmin, and returns that error. Every
 * fit competes, since the one that was best may lie between two integers. */
INLINED lanes choose_integers(const struct batch *batch, size_t s, struct scaling *restrict scaling,
                              bool has_offset)
{
    const struct pt_block_type *type = batch->type;
    const struct set *set = &batch->set[s];
    lanes d = all(scaling->d);
    lanes dmin = all(scaling->dmin);
    lanes inverse_d = all(scaling->d != 0 ? 1 / scaling->d : 0);
    lanes inverse_dmin = all(scaling->dmin != 0 ? -1 / scaling->dmin : 0);
    lanes least_error = all(INFINITY);
    lanes best_scale = all(0);
    lanes best_minimum = all(0);
    for (const struct fit *fit = set->fits; fit < set->fits + batch->fit_count; fit++) {
        lanes scale = nearest(clamp(multiply(fit->step, inverse_d), type->least_scale, type->greatest_scale));
        lanes step = multiply(scale, d);
        lanes error = add(fit->error, multiply(fit->spread, square(subtract(step, fit->step))));
        lanes minimum = all(0);
        if (has_offset) {
            lanes offset = best_offset(&set->groups, fit, step);
            minimum = nearest(clamp(multiply(offset, inverse_dmin), 0, type->greatest_scale));
            error = add(error, multiply(set->groups.weight, square(add(offset, multiply(minimum, dmin)))));
        }
        lane_mask better = less(error, least_error);
        least_error = lesser(error, least_error);
        best_scale = choose(better, scale, best_scale);
        if (has_offset)
            best_minimum = choose(better, minimum, best_minimum);
    }
    scaling->scales[s] = best_scale;
    scaling->minimums[s] = best_minimum;
    return multiply(least_error, set->groups.weight_unit);
}

/* Lane i of `d` and `dmin` is for the type's divisor i. */
static void list_block_steps(const struct batch *batch, float d[8], float dmin[8])
{
    lanes upward = all(0);
    lanes downward = all(0);
    lanes deepest = all(0);
    for (size_t s = 0; s < batch->sets; s++) {
        upward = greater(upward, batch->set[s].step);
        downward = greater(downward, subtract(all(0), batch->set[s].step));
        deepest = greater(deepest, subtract(all(0), batch->set[s].offset));
    }
    upward = greatest_across(upward);
    downward = greatest_across(downward);
    lanes longest = choose(less(upward, downward), subtract(all(0), downward), upward);
    lanes inverses = divide_or_zero(all(1), load_lanes(batch->type->divisors));
    store_lanes(nonzero_step(multiply(longest, inverses)), d);
    store_lanes(batch->type->has_offset ? nonzero_step(multiply(greatest_across(deepest), inverses)) : all(0),
                dmin);
}

/* Fills one scaling for each divisor, and returns the best. */
static struct scaling *choose_scaling(const struct batch *batch, struct scaling scalings[PT_MOST_DIVISORS])
{
    float d[8];
    float dmin[8];
    list_block_steps(batch, d, dmin);
    size_t best = 0;
    float least_error = INFINITY;
    for (size_t i = 0; i == 0 || batch->type->divisors[i] != 0; i++) {
        scalings[i].d = d[i];
        scalings[i].dmin = dmin[i];
        lanes errors = all(0);
        for (size_t s = 0; s < batch->sets; s++)
            errors = add(errors, batch->type->has_offset ? choose_integers(batch, s, &scalings[i], true)
                                                         : choose_integers(batch, s, &scalings[i], false));
        float error = first_lane(sum_across(errors));
        best = error < least_error ? i : best;
        least_error = error < least_error ? error : least_error;
    }
    /* A group far smaller than the block's largest rounds to scale 0, but can still use its lowest levels. */
    for (size_t s = 0; s < batch->sets; s++) {
        lanes *scales = &scalings[best].scales[s];
        lanes least = choose(worth_a_step(batch->type, &batch->set[s].groups, all(d[best])), all(1), all(0));
        *scales = choose(equal(*scales, all(0)), least, *scales);
    }
    return &scalings[best];
}

static void apply_scaling(struct batch *batch, const struct scaling *scaling)
{
    for (size_t s = 0; s < batch->sets; s++) {
        batch->set[s].step = multiply(all(scaling->d), scaling->scales[s]);
        batch->set[s].offset = multiply(all(-scaling->dmin), scaling->minimums[s]);
    }
}

/* With the codes held, adding u to d and v to dmin adds this to the error:
 * dd * u^2 - 2 * dm * u * v + mm * v^2 - 2 * (pull_d * u + pull_m * v). */
struct quadratic {
    lanes dd, dm, mm, pull_d, pull_m;
};

/* Makes one more trial, for the codes that the scaling gives. */
static struct quadratic error_near(const struct batch *batch, const struct scaling *scaling)
{
    struct quadratic sum = {all(0), all(0), all(0), all(0), all(0)};
    for (size_t s = 0; s < batch->sets; s++) {
        const struct set *set = &batch->set[s];
        struct fit fit;
        try_step(batch->type, &set->groups, set->step, set->offset, &fit);
        lanes scale = scaling->scales[s];
        lanes minimum = scaling->minimums[s];
        lanes weight = multiply(set->groups.weight, set->groups.weight_unit);
        lanes lift = multiply(scale, fit.mean_level);
        lanes stretch = multiply(multiply(fit.spread, set->groups.weight_unit), scale);
        lanes pull = multiply(weight, subtract(best_offset(&set->groups, &fit, set->step), set->offset));
        sum.dd = add(sum.dd, add(multiply(stretch, scale), multiply(weight, square(lift))));
        sum.dm = add(sum.dm, multiply(weight, multiply(minimum, lift)));
        sum.mm = add(sum.mm, multiply(weight, square(minimum)));
        sum.pull_d =
            add(sum.pull_d, add(multiply(stretch, subtract(fit.step, set->step)), multiply(pull, lift)));
        sum.pull_m = subtract(sum.pull_m, multiply(pull, minimum));
    }
    return (struct quadratic){sum_across(sum.dd), sum_across(sum.dm), sum_across(sum.mm),
                              sum_across(sum.pull_d), sum_across(sum.pull_m)};
}

/* Moves d and dmin to where the error is least, if it still falls once they are rounded to f16. */
static void refit(const struct batch *batch, struct scaling *scaling)
{
    struct quadratic error = error_near(batch, scaling);
    lanes coupling = divide_or_zero(error.dm, error.mm);
    lanes stiffness =
        greater(subtract(error.dd, multiply(coupling, error.dm)), multiply(error.dd, all(0x1p-12F)));
    lanes u = divide_or_zero(add(error.pull_d, multiply(coupling, error.pull_m)), stiffness);
    lanes d = finite_half(add(all(scaling->d), u));
    u = subtract(d, all(scaling->d));
    lanes v = add(divide_or_zero(error.pull_m, error.mm), multiply(coupling, u));
    lanes dmin = finite_half(add(all(scaling->dmin), v));
    v = subtract(dmin, all(scaling->dmin));
    lanes cost = add(multiply(error.dd, square(u)), multiply(error.mm, square(v)));
    lanes gain = add(multiply(u, add(error.pull_d, multiply(error.dm, v))), multiply(error.pull_m, v));
    if (first_lane(cost) < 2 * first_lane(gain)) {
        scaling->d = first_lane(d);
        scaling->dmin = first_lane(dmin);
    }
}

#endif
