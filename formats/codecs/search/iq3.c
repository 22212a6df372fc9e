/* The search for IQ3_XXS and IQ3_S, in which four magnitudes are one row of a grid. A lane is one of a
 * block's eight groups of 32 values, and a group's step is d times an odd multiple. docs/encoders.md
 * describes the method. */
#include <math.h>

#include "formats/codecs/encoders.h"
#include "formats/codecs/layouts.h"
#include "formats/codecs/search/common.h"
#include "formats/codecs/search/neighbours.h"

/* The last fit comes from fit_flat_rows(). */
enum { TRIALS = 7, FITS = TRIALS + 1, TRIAL_NEIGHBOURS = 8, DIVISORS = 8, GREATEST_MULTIPLE = 31 };

/* Element i of a table entry is read by a mask alone, which leaves its level times this. Values are kept
 * times the same factor and weights over its square, so that each weighted product is unchanged. */
static const float element_factors[4] = {1, 1 << PT_LEVEL_BITS, 1 << 2 * PT_LEVEL_BITS,
                                         1 << 3 * PT_LEVEL_BITS};

struct block {
    const uint32_t *neighbours;
    lanes values[32]; /* magnitudes, doubled to match the levels; negative where the stored sign is wrong */
    lanes weights[32];
    int32_t signs[4][8]; /* a byte for each eight values */
};

/* What a trial keeps of its rows. At any step, their error is error + squares * (step - this step)^2. */
struct step_fit {
    lanes step, error;
    lanes squares; /* the weighted sum of the levels' squares */
};

/* The fields of a block, by group. */
struct fields {
    uint16_t d;
    int32_t scales[8];
    int32_t signs[4][8];
    uint32_t entries[8][8];
};

struct grid_type {
    size_t bytes;
    float greatest_level;
    bool has_even_signs;
    const uint32_t *(*neighbours)(void);
    void (*pack)(const struct fields *fields, uint8_t *restrict block);
};

INLINED lanes scaled_level(lanes entries, int element)
{
    return masked_integer(entries, ((1 << PT_LEVEL_BITS) - 1) << PT_LEVEL_BITS * element);
}

/* Where each lane's cell starts in the table. */
INLINED void find_cells(const lanes places[4], int32_t starts[8])
{
    lanes start = all(0);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        lanes rank = subtract(multiply(places[i], all(1 / (PT_LEVEL_SPACING * element_factors[i]))),
                              all((float)PT_LEAST_LEVEL / PT_LEVEL_SPACING));
        start = add(start, multiply(nearest(clamp(rank, 0, 7)), all((float)(PT_NEIGHBOURS << 3 * i))));
    }
    store_integers(start, starts);
}

INLINED lanes distance(lanes entries, const lanes places[4], const lanes weights[4])
{
    lanes terms[4];
    UNROLLED
    for (int i = 0; i < 4; i++) {
        lanes miss = subtract(scaled_level(entries, i), places[i]);
        terms[i] = multiply(multiply(miss, weights[i]), miss);
    }
    return add(add(terms[0], terms[1]), add(terms[2], terms[3]));
}

/* Gives each four values the best of the `count` rows nearest to their cell, and fits a step to those rows.
 */
static struct step_fit try_rows(const struct block *block, lanes step, int count, lanes entries[8])
{
    lanes inverse = inverse_step(step);
    lanes places[32];
    int32_t starts[8][8];
    for (size_t row = 0; row < 8; row++) {
        UNROLLED
        for (size_t i = 4 * row; i < 4 * row + 4; i++)
            places[i] = multiply(block->values[i], inverse);
        find_cells(places + 4 * row, starts[row]);
    }
    lanes error = all(0);
    lanes squares = all(0);
    lanes products = all(0);
    for (size_t row = 0; row < 8; row++) {
        const lanes *weights = block->weights + 4 * row;
        lanes least = all(INFINITY);
        lanes best = all(0);
        for (int first = 0; first < count; first += 4) {
            lanes candidates[4];
            gather_four_columns(block->neighbours + first, starts[row], candidates);
            UNROLLED
            for (int i = 0; i < 4; i++) {
                lanes candidate_error = distance(candidates[i], places + 4 * row, weights);
                best = choose(less(candidate_error, least), candidates[i], best);
                least = lesser(candidate_error, least);
            }
        }
        entries[row] = best;
        error = add(error, least);
        UNROLLED
        for (int i = 0; i < 4; i++) {
            lanes level = scaled_level(best, i);
            lanes weighted = multiply(level, weights[i]);
            squares = add(squares, multiply(weighted, level));
            products = add(products, multiply(weighted, block->values[4 * row + i]));
        }
    }
    lanes fitted = greater(divide(products, squares), all(0));
    lanes gain = multiply(squares, square(subtract(fitted, step)));
    return (struct step_fit){fitted, subtract(multiply(error, square(step)), gain), squares};
}

/* False if a value is not finite. */
static bool load_block(struct block *block, const float *values, struct pt_emphasis emphasis)
{
    load_columns(values, 32, block->values);
    lanes squares = all(0);
    for (size_t i = 0; i < 32; i++)
        squares = add(squares, square(block->values[i]));
    squares = sum_across(squares);
    if (!isfinite(first_lane(squares)))
        return false;
    load_weights(emphasis, 0, block->values, 32, multiply(squares, all(1.0F / 256)), block->weights);
    for (size_t byte = 0; byte < 4; byte++) {
        lanes signs = all(0);
        for (size_t bit = 0; bit < 8; bit++) {
            lanes *value = &block->values[8 * byte + bit];
            signs = add(signs, choose(less(*value, all(0)), all((float)(1 << bit)), all(0)));
            *value = multiply(magnitude(*value), all(2));
        }
        store_integers(signs, block->signs[byte]);
    }
    return true;
}

struct step_range {
    lanes least, greatest;
};

/* The shortest step clips the largest value a little, or a lot if its weight is small. The longest leaves the
 * top levels unused, since the grid has few rows there, and fewer still in which all four are high. */
static struct step_range steps_to_try(const struct block *block, lanes peak)
{
    lanes weight = all(0);
    lanes squares = all(0);
    for (size_t i = 0; i < 32; i++) {
        weight = add(weight, block->weights[i]);
        squares = add(squares, multiply(block->weights[i], square(block->values[i])));
    }
    lanes small_weight = multiply(weight, all(0.1F / 32));
    lanes weighted_peak = all(0);
    for (size_t i = 0; i < 32; i++) {
        lanes share = divide(block->weights[i], add(block->weights[i], small_weight));
        weighted_peak = greater(weighted_peak, multiply(block->values[i], share));
    }
    lanes root_mean_square = square_root(divide(squares, weight));
    return (struct step_range){
        multiply(weighted_peak, all(1.0F / 34)),
        greater(multiply(peak, all(1.0F / 22)), multiply(root_mean_square, all(1.0F / 11)))};
}

/* IQ3_XXS stores an even number of minus signs in each eight. Where it is odd, the value that loses least
 * gets the wrong sign, and so at best the least level. */
static void make_signs_even(struct block *block, lanes step)
{
    lanes level = multiply(step, all(PT_LEAST_LEVEL));
    for (size_t byte = 0; byte < 4; byte++) {
        lanes *values = block->values + 8 * byte;
        lanes least_loss = all(INFINITY);
        lanes cheapest = all(0);
        for (size_t bit = 0; bit < 8; bit++) {
            lanes usual_miss = lesser(magnitude(subtract(values[bit], level)), level);
            lanes loss = multiply(block->weights[8 * byte + bit],
                                  subtract(square(add(values[bit], level)), square(usual_miss)));
            cheapest = choose(less(loss, least_loss), all((float)(1 << bit)), cheapest);
            least_loss = lesser(loss, least_loss);
        }
        int32_t *signs = block->signs[byte];
        int32_t flips[8];
        float wrong_bits[8];
        store_integers(cheapest, flips);
        for (size_t group = 0; group < 8; group++) {
            int32_t flip = flips[group] * __builtin_parity(signs[group]);
            signs[group] ^= flip;
            wrong_bits[group] = (float)flip;
        }
        for (size_t bit = 0; bit < 8; bit++) {
            lane_mask is_wrong = equal(load_lanes(wrong_bits), all((float)(1 << bit)));
            values[bit] = choose(is_wrong, subtract(all(0), values[bit]), values[bit]);
        }
    }
}

/* Puts every value on the least level. IQ3_S has no other row of four equal levels, so only this can keep a
 * constant. */
static struct step_fit fit_flat_rows(const struct block *block)
{
    lanes weight = all(0);
    lanes sum = all(0);
    for (size_t i = 0; i < 32; i++) {
        weight = add(weight, block->weights[i]);
        sum = add(sum, multiply(block->weights[i], block->values[i]));
    }
    lanes mean = greater(divide(sum, weight), all(0));
    lanes error = all(0);
    for (size_t i = 0; i < 32; i++)
        error = add(error, multiply(block->weights[i], square(subtract(block->values[i], mean))));
    return (struct step_fit){divide(mean, all(PT_LEAST_LEVEL)), error,
                             multiply(weight, all(PT_LEAST_LEVEL * PT_LEAST_LEVEL))};
}

static void apply_element_factors(struct block *block)
{
    for (size_t i = 0; i < 32; i++) {
        float factor = element_factors[i % 4];
        block->values[i] = multiply(block->values[i], all(factor));
        block->weights[i] = multiply(block->weights[i], all(1 / (factor * factor)));
    }
}

static void run_trials(const struct block *block, struct step_range range, struct step_fit fits[TRIALS])
{
    lanes stride = multiply(subtract(range.greatest, range.least), all(1.0F / (TRIALS - 1)));
    for (int i = 0; i < TRIALS; i++) {
        lanes entries[8];
        lanes step = add(range.least, multiply(stride, all((float)i)));
        fits[i] = try_rows(block, step, TRIAL_NEIGHBOURS, entries);
    }
}

/* The longest of the groups' best steps, in every lane. */
static lanes longest_best_step(const struct step_fit *fits, int count)
{
    lanes least_error = fits[0].error;
    lanes best_step = fits[0].step;
    for (int i = 1; i < count; i++) {
        best_step = choose(less(fits[i].error, least_error), fits[i].step, best_step);
        least_error = lesser(fits[i].error, least_error);
    }
    return greatest_across(best_step);
}

/* Every lane has the same d. */
struct scaling {
    lanes d, scales;
    float error;
};

INLINED lanes odd_multiples(lanes scales)
{
    return add(add(scales, scales), all(1));
}

/* Gives each group the scale and the fit with the least error under this d. */
static struct scaling choose_scales(const struct step_fit fits[FITS], lanes d)
{
    lanes inverse = inverse_step(add(d, d));
    lanes least_error = all(INFINITY);
    lanes best_scales = all(0);
    for (const struct step_fit *fit = fits; fit < fits + FITS; fit++) {
        lanes scales = nearest(clamp(subtract(multiply(fit->step, inverse), all(0.5F)), 0, 15));
        lanes miss = subtract(multiply(d, odd_multiples(scales)), fit->step);
        lanes error = add(fit->error, multiply(fit->squares, square(miss)));
        best_scales = choose(less(error, least_error), scales, best_scales);
        least_error = lesser(error, least_error);
    }
    return (struct scaling){d, best_scales, first_lane(sum_across(least_error))};
}

/* Tries each d that gives this step one of the greatest multiples. */
static void improve_scaling(const struct step_fit fits[FITS], lanes longest_step, struct scaling *best)
{
    for (int i = 0; i < DIVISORS; i++) {
        float divisor = GREATEST_MULTIPLE + 1 - 0.5F * (float)i;
        struct scaling scaling = choose_scales(fits, stored_step(divide(longest_step, all(divisor))));
        if (scaling.error < best->error)
            *best = scaling;
    }
}

/* Takes the rows from a wider search at the chosen steps, and then fits d to them. */
static void finish(const struct block *block, const struct scaling *scaling, struct fields *fields)
{
    lanes multiples = odd_multiples(scaling->scales);
    lanes entries[8];
    struct step_fit fit = try_rows(block, multiply(scaling->d, multiples), PT_NEIGHBOURS, entries);
    lanes weighted = multiply(fit.squares, multiples);
    lanes d = divide(sum_across(multiply(weighted, fit.step)), sum_across(multiply(weighted, multiples)));
    fields->d = (uint16_t)float_to_half(first_lane(finite_half(d)));
    store_integers(scaling->scales, fields->scales);
    memcpy(fields->signs, block->signs, sizeof fields->signs);
    memcpy(fields->entries, entries, sizeof fields->entries);
}

static bool search_block(const struct grid_type *type, struct block *block, struct fields *fields)
{
    lanes peak = all(0);
    for (size_t i = 0; i < 32; i++)
        peak = greater(peak, block->values[i]);
    if (any_lane(less(all(LARGEST_HALF * GREATEST_MULTIPLE * type->greatest_level), peak)))
        return false;
    struct step_range range = steps_to_try(block, peak);
    if (type->has_even_signs)
        make_signs_even(block, square_root(multiply(range.least, range.greatest)));
    struct step_fit fits[FITS];
    fits[TRIALS] = fit_flat_rows(block);
    apply_element_factors(block);
    run_trials(block, range, fits);

    lanes longest_step = longest_best_step(fits, TRIALS);
    if (first_lane(longest_step) > LARGEST_HALF * GREATEST_MULTIPLE)
        return false;
    struct scaling scaling = {all(0), all(0), INFINITY};
    improve_scaling(fits, longest_step, &scaling);
    /* A flat group's step is several times longer, which may cost the other groups more than it gains. */
    lanes longest_with_flat = longest_best_step(fits, FITS);
    if (first_lane(longest_with_flat) > first_lane(longest_step))
        improve_scaling(fits, longest_with_flat, &scaling);
    finish(block, &scaling, fields);
    return true;
}

static bool search(const struct grid_type *type, const float *values, struct pt_emphasis emphasis,
                   uint8_t *target, size_t blocks)
{
    struct block block;
    block.neighbours = type->neighbours();
    for (; blocks > 0; blocks--, values += 256, target += type->bytes) {
        struct fields fields;
        if (!load_block(&block, values, emphasis) || !search_block(type, &block, &fields))
            return false;
        type->pack(&fields, target);
        if (emphasis.importance)
            emphasis.importance += 256;
    }
    return true;
}

/* Each packing undoes the portable decoder of its type, which describes the layout. */
static void pack_iq3_xxs(const struct fields *fields, uint8_t *restrict block)
{
    memcpy(block + IQ3_XXS_D, &fields->d, sizeof fields->d);
    for (size_t group = 0; group < 8; group++) {
        for (size_t row = 0; row < 8; row++)
            block[IQ3_XXS_ROWS + 8 * group + row] = (uint8_t)(fields->entries[row][group] >> PT_ROW_SHIFT);
        uint32_t word = (uint32_t)fields->scales[group] << 28;
        for (size_t byte = 0; byte < 4; byte++)
            word |= (uint32_t)(fields->signs[byte][group] & 127) << 7 * byte;
        memcpy(block + IQ3_XXS_WORDS + 4 * group, &word, sizeof word);
    }
}

static void pack_iq3_s(const struct fields *fields, uint8_t *restrict block)
{
    memcpy(block + IQ3_S_D, &fields->d, sizeof fields->d);
    for (size_t group = 0; group < 8; group++) {
        uint32_t high = 0;
        for (size_t row = 0; row < 8; row++) {
            uint32_t index = fields->entries[row][group] >> PT_ROW_SHIFT;
            block[IQ3_S_ROWS + 8 * group + row] = (uint8_t)index;
            high |= index >> 8 << row;
        }
        block[IQ3_S_HIGH + group] = (uint8_t)high;
        for (size_t byte = 0; byte < 4; byte++)
            block[IQ3_S_SIGNS + 4 * group + byte] = (uint8_t)fields->signs[byte][group];
    }
    for (size_t i = 0; i < 4; i++)
        block[IQ3_S_SCALES + i] = (uint8_t)(fields->scales[2 * i] | fields->scales[2 * i + 1] << 4);
}

static bool search_iq3_xxs(const float *restrict values, struct pt_emphasis emphasis,
                           uint8_t *restrict target, size_t blocks)
{
    static const struct grid_type type = {.bytes = IQ3_XXS_BYTES,
                                          .greatest_level = 31,
                                          .has_even_signs = true,
                                          .neighbours = pt_iq3_xxs_neighbours,
                                          .pack = pack_iq3_xxs};
    return search(&type, values, emphasis, target, blocks);
}

static bool search_iq3_s(const float *restrict values, struct pt_emphasis emphasis, uint8_t *restrict target,
                         size_t blocks)
{
    static const struct grid_type type = {
        .bytes = IQ3_S_BYTES, .greatest_level = 30, .neighbours = pt_iq3_s_neighbours, .pack = pack_iq3_s};
    return search(&type, values, emphasis, target, blocks);
}

void AT_LEVEL(install_iq3_searches)(struct pt_encoders *encoders)
{
    encoders->search[PT_IQ3_XXS] = search_iq3_xxs;
    encoders->search[PT_IQ3_S] = search_iq3_s;
}
