#include "formats/codecs/search/search.h"

#include "formats/codecs/search/scaling.h"

/* A block of 256 values has no positive offset. Where a fit wants one, it becomes the best line through 0. */
static void forbid_positive_offset(const struct groups *groups, struct fit *fit)
{
    lanes offset = best_offset(groups, fit, fit->step);
    lane_mask positive = less(all(0), offset);
    if (!any_lane(positive))
        return;
    lanes lever = multiply(groups->weight, fit->mean_level);
    lanes share = divide(offset, add(fit->spread, multiply(lever, fit->mean_level)));
    lanes step = add(fit->step, multiply(lever, share));
    lanes error = add(fit->error, multiply(multiply(groups->weight, offset), multiply(fit->spread, share)));
    fit->step = choose(positive, step, fit->step);
    fit->error = choose(positive, error, fit->error);
    fit->mean_level = choose(positive, multiply(groups->mean, inverse_step(step)), fit->mean_level);
}

/* Takes the step and the offset from the best fit. Those from `first_new` on have not been seen before. */
static void keep_best(const struct batch *batch, struct set *set, size_t first_new)
{
    for (size_t i = first_new; batch->one_block && batch->type->has_offset && i < batch->fit_count; i++)
        forbid_positive_offset(&set->groups, &set->fits[i]);
    struct fit best = set->fits[0];
    for (size_t i = 1; i < batch->fit_count; i++) {
        lane_mask better = less(set->fits[i].error, best.error);
        best.error = lesser(set->fits[i].error, best.error);
        best.step = choose(better, set->fits[i].step, best.step);
        best.mean_level = choose(better, set->fits[i].mean_level, best.mean_level);
    }
    set->step = best.step;
    set->offset = best_offset(&set->groups, &best, best.step);
}

static void search_set(struct batch *batch, struct set *set)
{
    batch->fit_count = try_list(batch->type, &set->groups, set->fits);
    keep_best(batch, set, 0);
    if (!batch->type->retries_best)
        return;
    try_step(batch->type, &set->groups, set->step, set->offset, &set->fits[batch->fit_count++]);
    keep_best(batch, set, batch->fit_count - 1);
}

/* The index is estimated as in near_iq4_level(), and the two levels around it are compared. */
INLINED lanes nearest_iq4_code(lanes place)
{
    lanes u = clamp(add(place, all(3)), -118, 110);
    lanes slope = subtract(all(0.0901F), multiply(all(0.000236F), magnitude(u)));
    lanes below = nearest(add(all(7.168F), multiply(u, slope)));
    lanes above = add(below, all(1));
    lanes twice_midpoint = add(nearest_entry(iq4_levels, below), nearest_entry(iq4_levels, above));
    return choose(less(twice_midpoint, add(place, place)), above, below);
}

static void take_codes(const struct batch *batch, const float *values, uint8_t *restrict codes)
{
    const struct pt_block_type *type = batch->type;
    float inverses[16] = {0};
    float offsets[16] = {0};
    for (size_t s = 0; s < batch->sets; s++) {
        store_lanes(inverse_step(batch->set[s].step), inverses + 8 * s);
        store_lanes(batch->set[s].offset, offsets + 8 * s);
    }
    bool has_iq4_levels = type->has_iq4_levels;
    lanes least = all(type->least_level);
    float top = type->greatest_level - type->least_level;
    for (size_t i = 0; i < 256; i += 16) {
        size_t group = i * batch->sets / 32;
        lanes inverse = all(inverses[group]);
        lanes offset = all(offsets[group]);
        lanes first = multiply(subtract(load_lanes(values + i), offset), inverse);
        lanes second = multiply(subtract(load_lanes(values + i + 8), offset), inverse);
        if (has_iq4_levels)
            store_bytes(nearest_iq4_code(first), nearest_iq4_code(second), codes + i);
        else
            store_bytes(clamp(subtract(first, least), 0, top), clamp(subtract(second, least), 0, top),
                        codes + i);
    }
}

static void finish_block_of_256(struct batch *batch, const float *values, uint8_t *target)
{
    struct scaling scalings[PT_MOST_DIVISORS];
    struct scaling *scaling = choose_scaling(batch, scalings);
    apply_scaling(batch, scaling);
    if (batch->type->refits_d) {
        refit(batch, scaling);
        apply_scaling(batch, scaling);
    }
    uint8_t codes[256];
    take_codes(batch, values, codes);
    struct pt_block_fields fields;
    fields.codes = codes;
    fields.d = (uint16_t)float_to_half(scaling->d);
    fields.dmin = (uint16_t)float_to_half(scaling->dmin);
    for (size_t s = 0; s < batch->sets; s++) {
        store_integers(scaling->scales[s], fields.scales + 8 * s);
        store_integers(scaling->minimums[s], fields.minimums + 8 * s);
    }
    batch->type->pack(&fields, target);
}

static void round_to_f16(const struct batch *batch, struct set *set, uint16_t steps[8], uint16_t offsets[8])
{
    lanes step = nonzero_step(set->step);
    set->step = choose(worth_a_step(batch->type, &set->groups, all(LEAST_HALF)), step, all(0));
    set->offset = finite_half(set->offset);
    store_halves(set->step, steps);
    store_halves(set->offset, offsets);
}

/* What is too small for the search to have fitted becomes 0, as it does in f16. */
static lanes store_bf16(lanes values, uint16_t bits[8])
{
    float each[8];
    store_lanes(choose(less(magnitude(values), all(0x1p-30F)), all(0), values), each);
    for (size_t i = 0; i < 8; i++) {
        bits[i] = (uint16_t)float_to_bf16(each[i]);
        each[i] = bf16_to_float(bits[i]);
    }
    return load_lanes(each);
}

/* With 8 bits, rounding the step moves the group's mean by enough to fit the offset again. */
static void round_to_bf16(const struct batch *batch, struct set *set, uint16_t steps[8], uint16_t offsets[8])
{
    lanes mean_level = multiply(subtract(set->groups.mean, set->offset), inverse_step(set->step));
    set->step = store_bf16(set->step, steps);
    set->offset = store_bf16(
        batch->type->has_offset ? subtract(set->groups.mean, multiply(set->step, mean_level)) : all(0),
        offsets);
}

/* The codes are chosen for the step and the offset as they are stored. */
static void finish_blocks_of_32(struct batch *batch, const float *values, uint8_t *target, size_t blocks)
{
    uint16_t steps[8];
    uint16_t offsets[8];
    if (batch->type->has_bf16_steps)
        round_to_bf16(batch, batch->set, steps, offsets);
    else
        round_to_f16(batch, batch->set, steps, offsets);
    uint8_t codes[256];
    take_codes(batch, values, codes);
    struct pt_block_fields fields;
    for (size_t i = 0; i < blocks; i++) {
        fields.codes = codes + 32 * i;
        fields.d = steps[i];
        fields.dmin = offsets[i];
        batch->type->pack(&fields, target + i * batch->type->bytes);
    }
}

static bool search_batch(struct batch *batch, const float *values, struct pt_emphasis emphasis,
                         uint8_t *target, size_t blocks)
{
    if (!load_batch(batch, values, emphasis))
        return false;
    for (size_t s = 0; s < batch->sets; s++)
        search_set(batch, &batch->set[s]);
    if (batch->one_block)
        finish_block_of_256(batch, values, target);
    else
        finish_blocks_of_32(batch, values, target, blocks);
    return true;
}

bool AT_LEVEL(search)(const struct pt_block_type *type, const float *values, struct pt_emphasis emphasis,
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
