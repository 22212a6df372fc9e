/* 256 values as the search holds them: one block, or eight blocks of 32. */
#ifndef PT_FORMATS_CODECS_SEARCH_BATCH_H
#define PT_FORMATS_CODECS_SEARCH_BATCH_H

#include <math.h>

#include "formats/codecs/search/trials.h"

/* Eight groups, and what is known of them. */
struct set {
    struct groups groups;
    struct fit fits[PT_MOST_TRIALS + 1];
    lanes step, offset; /* the best so far */
};

struct batch {
    struct set set[2];
    size_t sets; /* two if a group has 16 values */
    size_t fit_count;
    const struct pt_block_type *type;
    bool one_block;
};

/* Sets each group's start and extent. Returns its sum of squares. */
static lanes measure_groups(const struct batch *batch, const lanes *values, struct groups *groups)
{
    lanes least = values[0];
    lanes greatest = least;
    lanes squares = all(0);
    for (size_t i = 0; i < batch->type->group_length; i += 2) {
        least = lesser(least, lesser(values[i], values[i + 1]));
        greatest = greater(greatest, greater(values[i], values[i + 1]));
        squares = add(squares, add(square(values[i]), square(values[i + 1])));
    }
    if (batch->type->has_offset) {
        groups->start = lesser(least, all(batch->one_block ? 0 : LARGEST_HALF));
        groups->extent = subtract(greatest, groups->start);
    } else {
        groups->start = all(0);
        groups->extent = choose(less(magnitude(least), greatest), greatest, least);
    }
    return squares;
}

/* Whether the levels reach every value when d and dmin are as large as f16 allows. */
static bool within_reach(const struct batch *batch, const struct groups *groups)
{
    const struct pt_block_type *type = batch->type;
    float step = LARGEST_HALF;
    if (batch->one_block)
        step *= type->has_offset ? type->greatest_scale : -type->least_scale;
    float extent = step * (type->has_offset ? type->greatest_level : -type->least_level);
    return !any_lane(less(groups->start, all(-step))) &&
           !any_lane(less(all(extent), magnitude(groups->extent)));
}

/* False if a value is not finite, or is out of reach. */
static bool load_batch(struct batch *batch, const float *values, struct pt_emphasis emphasis)
{
    size_t length = batch->type->group_length;
    lanes columns[32];
    lanes squares = all(0);
    for (size_t s = 0; s < batch->sets; s++) {
        load_columns(values + 128 * s, length, columns + 16 * s);
        squares = add(squares, measure_groups(batch, columns + 16 * s, &batch->set[s].groups));
    }
    lanes total = sum_across(squares);
    if (!isfinite(first_lane(total)))
        return false;
    lanes mean_square =
        batch->one_block ? multiply(total, all(1.0F / 256)) : multiply(squares, all(1.0F / 32));
    bool is_weighted = emphasis.importance || emphasis.favours_large;
    for (size_t s = 0; s < batch->sets; s++) {
        struct groups *groups = &batch->set[s].groups;
        if (!within_reach(batch, groups))
            return false;
        lanes weights[32];
        if (is_weighted)
            load_weights(emphasis, 128 * s, columns + 16 * s, length, mean_square, weights);
        set_fractions(groups, columns + 16 * s, length);
        set_weights(groups, is_weighted ? weights : NULL, length);
        sum_groups(groups, length, batch->type->has_offset);
    }
    return true;
}

#endif
