/* DeepSeek-V4's rotary embedding: adjacent pairs, and YaRN without a correction of the magnitude. */
#ifndef PT_GOLDEN_OPS_ROPE_H
#define PT_GOLDEN_OPS_ROPE_H

#include "golden/ops/tolerance.h"

struct pt_rotation {
    uint64_t width; /* even */
    double base;
    double factor; /* 0 without YaRN, which alone needs the rest */
    double original_length, beta_fast, beta_slow;
};

/* In radians a position, for the values 2 * pair and 2 * pair + 1. */
double pt_rotation_frequency(const struct pt_rotation *rotation, uint64_t pair);
/* The relative error of a frequency that is computed in float32, at worst. */
double pt_frequency_tolerance(const struct pt_rotation *rotation);

/* Rotates `width` values in place. The scales also take in the error of a float32 angle, which grows with the
 * position, as a multiple of the `tolerance` that they will be used with. */
void pt_rotate(const struct pt_rotation *rotation, uint64_t position, double tolerance,
               struct pt_answer *values);

#endif
