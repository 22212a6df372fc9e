#include "formats/rows/encoding.h"

#include <math.h>
#include <string.h>

/* Sums that do not wait for each other, so that the compiler can use vectors without reordering any. */
enum { LANES = 8 };

struct lane_sums {
    float error[LANES], signal[LANES];
};

static struct pt_error_sums total(const struct lane_sums *lanes)
{
    struct pt_error_sums sums = {0};
    for (size_t lane = 0; lane < LANES; lane++) {
        sums.error += (double)lanes->error[lane];
        sums.signal += (double)lanes->signal[lane];
    }
    return sums;
}

/* In these two, `count` is a multiple of LANES. */
static struct pt_error_sums sum_plainly(const float *values, const float *changes, size_t count)
{
    struct lane_sums sums = {0};
    for (size_t at = 0; at < count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            sums.error[lane] += changes[at + lane] * changes[at + lane];
            sums.signal[lane] += values[at + lane] * values[at + lane];
        }
    }
    return total(&sums);
}

static struct pt_error_sums sum_weighted(const float *values, const float *changes, const float *importance,
                                         size_t count)
{
    struct lane_sums sums = {0};
    for (size_t at = 0; at < count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            sums.error[lane] += importance[at + lane] * changes[at + lane] * changes[at + lane];
            sums.signal[lane] += importance[at + lane] * values[at + lane] * values[at + lane];
        }
    }
    return total(&sums);
}

/* Turns decoded values into the magnitudes of their changes. Those order as their bits do, and a NaN comes
 * last, so the largest is found with integers. */
static float find_changes(const float *values, float *decoded, size_t count)
{
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = 0;
        decoded[i] = fabsf(decoded[i] - values[i]);
        memcpy(&bits, &decoded[i], sizeof bits);
        largest = bits > largest ? bits : largest;
    }
    float change = 0;
    memcpy(&change, &largest, sizeof change);
    return isnan(change) ? INFINITY : change;
}

void pt_encode_and_compare(struct pt_encoding how, const float *values, size_t count, uint8_t *target,
                           struct pt_encoding_error *error)
{
    size_t blocks = count / pt_type_info(how.type)->block_elements;
    pt_search_fn *search = how.encoders->search[how.type];
    bool holds = search ? search(values, how.emphasis, target, blocks)
                        : !isinf(how.encoders->encode[how.type](values, target, blocks));
    float changes[PT_ENCODING_CHUNK];
    struct pt_encoding_error own = {.largest = INFINITY};
    if (holds) {
        how.decoders->decode[how.type](target, changes, blocks);
        own.largest = find_changes(values, changes, count);
    }
    if (!isinf(own.largest)) {
        count -= count % LANES;
        own.plain = sum_plainly(values, changes, count);
        own.weighted = how.emphasis.importance ? sum_weighted(values, changes, how.emphasis.importance, count)
                                               : own.plain;
    }
    pt_add_errors(error, &own);
}

void pt_add_errors(struct pt_encoding_error *error, const struct pt_encoding_error *more)
{
    error->largest = fmaxf(error->largest, more->largest);
    error->plain.error += more->plain.error;
    error->plain.signal += more->plain.signal;
    error->weighted.error += more->weighted.error;
    error->weighted.signal += more->weighted.signal;
}

double pt_relative_error(struct pt_error_sums sums)
{
    return sums.signal > 0 ? sqrt(sums.error / sums.signal) : 0;
}
