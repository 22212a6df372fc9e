/* Qwen4Exp's PLE convolution: causal, depthwise, dilated, without a bias, and followed by SiLU. */
#ifndef PT_GOLDEN_OPS_PLE_CONV_H
#define PT_GOLDEN_OPS_PLE_CONV_H

#include <stdbool.h>

#include "golden/ops/tolerance.h"

struct pt_ple_conv {
    uint64_t channels, taps, dilation;
    const double *weights; /* [channel][tap]; the last tap reads the present position */
};

/* In positions. */
static inline uint64_t pt_ple_state_length(const struct pt_ple_conv *conv)
{
    return (conv->taps - 1) * conv->dilation;
}

/* One position. `state` has the inputs before it, [position][channel] and oldest first, and is moved on by
 * one. A masked position's input counts as zeros, there too; it keeps its place, and still has an output. */
void pt_ple_conv_step(const struct pt_ple_conv *conv, double *state, const double *x, bool masked,
                      struct pt_answer *y);

#endif
