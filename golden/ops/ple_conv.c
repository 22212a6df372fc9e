#include "golden/ops/ple_conv.h"

#include <math.h>
#include <string.h>

#include "golden/ops/linear.h"

static struct pt_answer silu(struct pt_answer sum)
{
    double sigmoid = 1 / (1 + exp(-sum.value));
    double slope = sigmoid * (1 + sum.value * (1 - sigmoid));
    double value = sum.value * sigmoid;
    return (struct pt_answer){value, sqrt(pt_square(slope * sum.scale) + pt_square(value))};
}

void pt_ple_conv_step(const struct pt_ple_conv *conv, double *state, const double *x, bool masked,
                      struct pt_answer *y)
{
    uint64_t channels = conv->channels;
    for (uint64_t channel = 0; channel < channels; channel++) {
        struct pt_dot dot = {0};
        for (uint64_t tap = 0; tap < conv->taps; tap++) {
            double input = tap + 1 < conv->taps ? state[tap * conv->dilation * channels + channel]
                           : masked             ? 0
                                                : x[channel];
            pt_dot_add(&dot, &conv->weights[channel * conv->taps + tap], &input, 1);
        }
        y[channel] = silu(pt_dot_answer(dot, 0));
    }

    uint64_t length = pt_ple_state_length(conv);
    if (length == 0)
        return;
    memmove(state, state + channels, (length - 1) * channels * sizeof *state);
    for (uint64_t channel = 0; channel < channels; channel++)
        state[(length - 1) * channels + channel] = masked ? 0 : x[channel];
}
