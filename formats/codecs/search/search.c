/* The search for the types whose codes stand each for one value. docs/encoders.md describes the method. */
#include "formats/codecs/search/trials.h"

#include <math.h>

#include "formats/codecs/encoders.h"

/* 256 values: one block, or eight blocks of 32. */
struct batch {
    const struct pt_block_type *type;
    bool one_block;
    size_t sets; /* of eight groups */
    size_t fit_count;
    struct set {
        struct groups groups;
        struct fit fits[PT_MOST_TRIALS + 1];
        lanes step, offset; /* the best so far */
    } set[2];
};

/* The fields of a block of 256 values. Every lane has the same d and dmin. */
struct scaling {
    lanes d, dmin;
    lanes scales[2], minimums[2];
};

/* Returns each group's sum of squares. */
static lanes load_values(struct groups *groups, const float *values, size_t length)
{
    load_columns(values, length, groups->values);
    lanes least = groups->values[0];
    lanes greatest = least;
    lanes squares = all(0);
    for (size_t i = 0; i < length; i++) {
        least = lesser(least, groups->values[i]);
        greatest = greater(greatest, groups->values[i]);
        squares = add(squares, square(groups->values[i]));
    }
    groups->least = least;
    groups->greatest = greatest;
    return squares;
}

static void centre(struct groups *groups, size_t length, bool has_offset)
{
    lanes weight = all(0);
    lanes sum = all(0);
    lanes spread = all(0);
    for (size_t i = 0; has_offset && i < length; i++) {
        weight = add(weight, groups->weights[i]);
        sum = add(sum, multiply(groups->weights[i], groups->values[i]));
    }
    groups->weight = weight;
    groups->inverse_weight = divide_or_zero(all(1), weight);
    lanes mean = multiply(sum, groups->inverse_weight);
    for (size_t i = 0; i < length; i++) {
        groups->values[i] = subtract(groups->values[i], mean);
        spread = add(spread, multiply(groups->weights[i], square(groups->values[i])));
    }
    groups->mean = mean;
    groups->spread = spread;
}

/* Whether the levels reach every value when d and dmin are as large as f16 allows. */
static bool within_reach(const struct batch *batch, const struct groups *groups)
{
    const struct pt_block_type *type = batch->type;
    if (!type->has_offset) {
        float reach = LARGEST_HALF * -type->least_level * (batch->one_block ? -type->least_scale : 1);
        return !any_lane(less(all(reach), greater(groups->greatest, magnitude(groups->least))));
    }
    float largest_step = LARGEST_HALF * (batch->one_block ? type->greatest_scale : 1);
    lanes offset = lesser(groups->least, all(batch->one_block ? 0 : LARGEST_HALF));
    return !any_lane(less(offset, all(-largest_step))) &&
           !any_lane(less(all(largest_step * type->greatest_level), subtract(groups->greatest, offset)));
}

static bool load_batch(struct batch *batch, const float *values, struct pt_emphasis emphasis)
{
    size_t length = batch->type->group_length;
    lanes squares = all(0);
    for (size_t s = 0; s < batch->sets; s++)
        squares = add(squares, load_values(&batch->set[s].groups, values + 128 * s, length));
    lanes total = sum_across(squares);
    if (!isfinite(first_lane(total)))
        return false;
    lanes mean_square =
        batch->one_block ? multiply(total, all(1.0F / 256)) : multiply(squares, all(1.0F / 32));
    for (size_t s = 0; s < batch->sets; s++) {
        struct groups *groups = &batch->set[s].groups;
        if (!within_reach(batch, groups))
            return false;
        load_weights(emphasis, 128 * s, groups->values, length, mean_square, groups->weights);
        centre(groups, length, batch->type->has_offset);
    }
    return true;
}

static void keep_best(struct set *set, size_t count)
{
    struct fit best = set->fits[0];
    for (size_t i = 1; i < count; i++) {
        lane_mask better = less(set->fits[i].error, best.error);
        best.error = choose(better, set->fits[i].error, best.error);
        best.step = choose(better, set->fits[i].step, best.step);
        best.mean_level = choose(better, set->fits[i].mean_level, best.mean_level);
    }
    set->step = best.step;
    set->offset = best_offset(&set->groups, &best, best.step);
}

static void run_trials(struct batch *batch, struct set *set)
{
    const struct pt_block_type *type = batch->type;
    const struct groups *groups = &set->groups;
    lanes start = all(0);
    lanes extent;
    if (type->has_offset) {
        start = lesser(groups->least, all(batch->one_block ? 0 : LARGEST_HALF));
        extent = subtract(groups->greatest, start);
    } else {
        extent = choose(less(magnitude(groups->least), groups->greatest), groups->greatest, groups->least);
    }
    size_t count = 0;
    for (const struct pt_trial *trial = type->trials; trial->to != 0; trial++) {
        lanes step = multiply(extent, all(1 / (trial->to - trial->from)));
        set->fits[count++] = try_step(type, groups, step, subtract(start, multiply(step, all(trial->from))));
    }
    keep_best(set, count);
    if (type->refinements) {
        set->fits[count++] = try_step(type, groups, set->step, set->offset);
        keep_best(set, count);
    }
    batch->fit_count = count;
}

/* Gives each group the integers and the fit with the least error under this d and dmin. Returns that error.
 */
static float choose_integers(const struct batch *batch, struct scaling *scaling)
{
    const struct pt_block_type *type = batch->type;
    lanes inverse_d = divide_or_zero(all(1), scaling->d);
    lanes inverse_dmin = divide_or_zero(all(-1), scaling->dmin);
    lanes total = all(0);
    for (size_t s = 0; s < batch->sets; s++) {
        const struct set *set = &batch->set[s];
        lanes least_error = all(INFINITY);
        lanes best_scale = all(0);
        lanes best_minimum = all(0);
        for (const struct fit *fit = set->fits; fit < set->fits + batch->fit_count; fit++) {
            lanes scale =
                nearest(clamp(multiply(fit->step, inverse_d), type->least_scale, type->greatest_scale));
            lanes step = multiply(scale, scaling->d);
            lanes error = add(fit->error, multiply(fit->spread, square(subtract(step, fit->step))));
            lanes minimum = all(0);
            if (type->has_offset) {
                lanes offset = best_offset(&set->groups, fit, step);
                minimum = nearest(clamp(multiply(offset, inverse_dmin), 0, type->greatest_scale));
                lanes shift = add(offset, multiply(minimum, scaling->dmin));
                error = add(error, multiply(set->groups.weight, square(shift)));
            }
            lane_mask better = less(error, least_error);
            least_error = lesser(error, least_error);
            best_scale = choose(better, scale, best_scale);
            best_minimum = choose(better, minimum, best_minimum);
        }
        scaling->scales[s] = best_scale;
        scaling->minimums[s] = best_minimum;
        total = add(total, least_error);
    }
    return first_lane(sum_across(total));
}

static struct scaling choose_scaling(const struct batch *batch)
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
    deepest = greatest_across(deepest);
    lanes largest = choose(less(upward, downward), subtract(all(0), downward), upward);

    struct scaling best = {0};
    float least_error = INFINITY;
    for (const float *divisor = batch->type->divisors; *divisor != 0; divisor++) {
        struct scaling scaling = {.d = stored_step(multiply(largest, all(1 / *divisor))),
                                  .dmin = stored_step(multiply(deepest, all(1 / *divisor)))};
        float error = choose_integers(batch, &scaling);
        if (error < least_error) {
            least_error = error;
            best = scaling;
        }
    }
    return best;
}

static void apply_scaling(struct batch *batch, const struct scaling *scaling)
{
    for (size_t s = 0; s < batch->sets; s++) {
        batch->set[s].step = multiply(scaling->d, scaling->scales[s]);
        batch->set[s].offset = subtract(all(0), multiply(scaling->dmin, scaling->minimums[s]));
    }
}

/* Takes the codes that the scaling gives, and moves d and dmin to where those codes have the least error. */
static void refit(const struct batch *batch, struct scaling *scaling)
{
    /* A move by (u, v) adds dd * u^2 - 2 * dm * u * v + mm * v^2 - 2 * (pull_d * u + pull_m * v). */
    lanes dd = all(0), dm = all(0), mm = all(0), pull_d = all(0), pull_m = all(0);
    for (size_t s = 0; s < batch->sets; s++) {
        const struct set *set = &batch->set[s];
        struct fit fit = try_step(batch->type, &set->groups, set->step, set->offset);
        lanes scale = scaling->scales[s];
        lanes lift = multiply(scale, fit.mean_level);
        lanes weighted_lift = multiply(set->groups.weight, lift);
        lanes weighted_minimum = multiply(set->groups.weight, scaling->minimums[s]);
        lanes shift = subtract(best_offset(&set->groups, &fit, set->step), set->offset);
        lanes stretch = multiply(fit.spread, scale);
        dd = add(dd, add(multiply(stretch, scale), multiply(weighted_lift, lift)));
        dm = add(dm, multiply(weighted_minimum, lift));
        mm = add(mm, multiply(weighted_minimum, scaling->minimums[s]));
        pull_d = add(pull_d,
                     add(multiply(stretch, subtract(fit.step, set->step)), multiply(weighted_lift, shift)));
        pull_m = subtract(pull_m, multiply(weighted_minimum, shift));
    }
    dd = sum_across(dd), dm = sum_across(dm), mm = sum_across(mm);
    pull_d = sum_across(pull_d), pull_m = sum_across(pull_m);

    lanes coupling = divide_or_zero(dm, mm);
    lanes stiffness = greater(subtract(dd, multiply(coupling, dm)), multiply(dd, all(0x1p-12F)));
    lanes d =
        finite_half(add(scaling->d, divide_or_zero(add(pull_d, multiply(coupling, pull_m)), stiffness)));
    lanes u = subtract(d, scaling->d);
    lanes dmin = finite_half(add(scaling->dmin, add(divide_or_zero(pull_m, mm), multiply(coupling, u))));
    lanes v = subtract(dmin, scaling->dmin);
    lanes cost = add(multiply(dd, square(u)), multiply(mm, square(v)));
    lanes gain = add(multiply(u, add(pull_d, multiply(dm, v))), multiply(pull_m, v));
    if (first_lane(cost) < 2 * first_lane(gain)) {
        scaling->d = d;
        scaling->dmin = dmin;
    }
}

INLINED lanes nearest_code(const struct pt_block_type *type, lanes place)
{
    if (!type->has_iq4_levels)
        return subtract(nearest(clamp(place, type->least_level, type->greatest_level)),
                        all(type->least_level));
    lanes below = nearest(clamp(subtract(iq4_index(place), all(0.5F)), 0, 14));
    lanes above = add(below, all(1));
    lanes twice_midpoint = add(nearest_entry(iq4_levels, below), nearest_entry(iq4_levels, above));
    return choose(less(twice_midpoint, add(place, place)), above, below);
}

static void take_codes(const struct batch *batch, const float *values, uint8_t *restrict codes)
{
    const struct pt_block_type *type = batch->type;
    float inverses[16];
    float offsets[16];
    for (size_t s = 0; s < batch->sets; s++) {
        store_lanes(inverse_step(batch->set[s].step), inverses + 8 * s);
        store_lanes(batch->set[s].offset, offsets + 8 * s);
    }
    for (size_t i = 0; i < 256; i += 16) {
        size_t group = i * batch->sets / 32;
        lanes inverse = all(inverses[group]);
        lanes offset = all(offsets[group]);
        lanes first = multiply(subtract(load_lanes(values + i), offset), inverse);
        lanes second = multiply(subtract(load_lanes(values + i + 8), offset), inverse);
        store_bytes(nearest_code(type, first), nearest_code(type, second), codes + i);
    }
}

static void finish_block_of_256(struct batch *batch, const float *values, uint8_t *target)
{
    struct scaling scaling = choose_scaling(batch);
    apply_scaling(batch, &scaling);
    if (batch->type->refits) {
        refit(batch, &scaling);
        apply_scaling(batch, &scaling);
    }
    uint8_t codes[256];
    take_codes(batch, values, codes);
    struct pt_block_fields fields = {.codes = codes,
                                     .d = (uint16_t)float_to_half(first_lane(scaling.d)),
                                     .dmin = (uint16_t)float_to_half(first_lane(scaling.dmin))};
    for (size_t s = 0; s < batch->sets; s++) {
        store_integers(scaling.scales[s], fields.scales + 8 * s);
        store_integers(scaling.minimums[s], fields.minimums + 8 * s);
    }
    batch->type->pack(&fields, target);
}

static void finish_blocks_of_32(struct batch *batch, const float *values, uint8_t *target, size_t blocks)
{
    struct set *set = batch->set;
    set->step = stored_step(set->step);
    set->offset = finite_half(set->offset);
    uint8_t codes[256];
    take_codes(batch, values, codes);
    float steps[8];
    float offsets[8];
    store_lanes(set->step, steps);
    store_lanes(set->offset, offsets);
    struct pt_block_fields fields = {0};
    for (size_t i = 0; i < blocks; i++) {
        fields.codes = codes + 32 * i;
        fields.d = (uint16_t)float_to_half(steps[i]);
        fields.dmin = (uint16_t)float_to_half(offsets[i]);
        batch->type->pack(&fields, target + i * batch->type->bytes);
    }
}

static bool search_batch(struct batch *batch, const float *values, struct pt_emphasis emphasis,
                         uint8_t *target, size_t blocks)
{
    if (!load_batch(batch, values, emphasis))
        return false;
    for (size_t s = 0; s < batch->sets; s++)
        run_trials(batch, &batch->set[s]);
    if (batch->one_block)
        finish_block_of_256(batch, values, target);
    else
        finish_blocks_of_32(batch, values, target, blocks);
    return true;
}

static bool search(const struct pt_block_type *type, const float *values, struct pt_emphasis emphasis,
                   uint8_t *target, size_t blocks)
{
    struct batch batch;
    batch.type = type;
    batch.one_block = type->greatest_scale != 0;
    batch.sets = type->group_length == 16 ? 2 : 1;
    size_t together = batch.one_block ? 1 : 8;
    for (; blocks >= together; blocks -= together) {
        if (!search_batch(&batch, values, emphasis, target, together))
            return false;
        values += 256;
        target += together * type->bytes;
        if (emphasis.importance)
            emphasis.importance += 256;
    }
    if (blocks == 0)
        return true;

    /* The last few blocks of 32 values repeat to fill the lanes. */
    float last_values[256];
    float last_importance[256];
    for (size_t i = 0; i < 8; i++) {
        memcpy(last_values + 32 * i, values + 32 * (i % blocks), 32 * sizeof(float));
        if (emphasis.importance)
            memcpy(last_importance + 32 * i, emphasis.importance + 32 * (i % blocks), 32 * sizeof(float));
    }
    if (emphasis.importance)
        emphasis.importance = last_importance;
    return search_batch(&batch, last_values, emphasis, target, blocks);
}

#define DEFINE_SEARCH(name, type) \
    static bool name(const float *restrict values, struct pt_emphasis emphasis, uint8_t *restrict target, \
                     size_t blocks) \
    { \
        return search(&(type), values, emphasis, target, blocks); \
    }

DEFINE_SEARCH(search_q4_0, pt_q4_0_blocks)
DEFINE_SEARCH(search_q4_1, pt_q4_1_blocks)
DEFINE_SEARCH(search_q5_0, pt_q5_0_blocks)
DEFINE_SEARCH(search_q5_1, pt_q5_1_blocks)
DEFINE_SEARCH(search_q2_k, pt_q2_k_blocks)
DEFINE_SEARCH(search_q3_k, pt_q3_k_blocks)
DEFINE_SEARCH(search_q4_k, pt_q4_k_blocks)
DEFINE_SEARCH(search_q5_k, pt_q5_k_blocks)
DEFINE_SEARCH(search_q6_k, pt_q6_k_blocks)
DEFINE_SEARCH(search_iq4_nl, pt_iq4_nl_blocks)
DEFINE_SEARCH(search_iq4_xs, pt_iq4_xs_blocks)

void AT_LEVEL(install_searches)(struct pt_encoders *encoders)
{
    encoders->search[PT_Q4_0] = search_q4_0;
    encoders->search[PT_Q4_1] = search_q4_1;
    encoders->search[PT_Q5_0] = search_q5_0;
    encoders->search[PT_Q5_1] = search_q5_1;
    encoders->search[PT_Q2_K] = search_q2_k;
    encoders->search[PT_Q3_K] = search_q3_k;
    encoders->search[PT_Q4_K] = search_q4_k;
    encoders->search[PT_Q5_K] = search_q5_k;
    encoders->search[PT_Q6_K] = search_q6_k;
    encoders->search[PT_IQ4_NL] = search_iq4_nl;
    encoders->search[PT_IQ4_XS] = search_iq4_xs;
}
