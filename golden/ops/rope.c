#include "golden/ops/rope.h"

#include <math.h>

/* The pair, as a real number, that makes `turns` turns over the original context. */
static double pair_that_turns(const struct pt_rotation *rotation, double turns)
{
    return (double)rotation->width * log(rotation->original_length / (2 * M_PI * turns)) /
           (2 * log(rotation->base));
}

/* YaRN keeps the fast pairs, slows the slow ones by its factor, and blends those between. */
double pt_rotation_frequency(const struct pt_rotation *rotation, uint64_t pair)
{
    double frequency = pow(rotation->base, -2 * (double)pair / (double)rotation->width);
    if (rotation->factor == 0)
        return frequency;
    double low = fmax(floor(pair_that_turns(rotation, rotation->beta_fast)), 0);
    double high = fmin(ceil(pair_that_turns(rotation, rotation->beta_slow)), (double)rotation->width - 1);
    double ramp = high == low ? (double)pair > low : ((double)pair - low) / (high - low);
    ramp = fmin(fmax(ramp, 0), 1);
    return frequency * (1 - ramp) + frequency / rotation->factor * ramp;
}

/* In roundings: two a pair for an engine that multiplies its way from pair to pair, ln(base) for one that
 * rounds the exponent instead, the factor for YaRN's rounded ramp, and the functions' allowance. */
double pt_frequency_tolerance(const struct pt_rotation *rotation)
{
    double roundings = (double)rotation->width + ceil(log(rotation->base)) + rotation->factor;
    return (roundings + PT_TOLERANCE_FUNCTION_STEPS) * 0x1p-24;
}

void pt_rotate(const struct pt_rotation *rotation, uint64_t position, double tolerance,
               struct pt_answer *values)
{
    for (uint64_t pair = 0; pair < rotation->width / 2; pair++) {
        double angle = (double)position * pt_rotation_frequency(rotation, pair);
        double cosine = cos(angle);
        double sine = sin(angle);
        struct pt_answer a = values[2 * pair];
        struct pt_answer b = values[2 * pair + 1];
        double drift = angle * pt_frequency_tolerance(rotation) / tolerance;
        double own = (pt_square(a.value) + pt_square(b.value)) * (1 + pt_square(drift));
        values[2 * pair] = (struct pt_answer){
            a.value * cosine - b.value * sine,
            sqrt(pt_square(a.scale * cosine) + pt_square(b.scale * sine) + own),
        };
        values[2 * pair + 1] = (struct pt_answer){
            a.value * sine + b.value * cosine,
            sqrt(pt_square(a.scale * sine) + pt_square(b.scale * cosine) + own),
        };
    }
}
