#include <math.h>

#include "golden/ops/ple_conv.h"
#include "pipeline/vectors/job.h"
#include "pipeline/vectors/layers.h"

enum { USUAL_LENGTH = 24 };

struct vectors {
    struct pt_vector *x, *mask, *state, *y, *next_state;
};

/* Masked positions alone and in a row, early enough to reach later outputs and late enough to reach the
 * state. */
static double seeded_mask(const struct pt_vector_job *job, const struct pt_vector *vector, uint64_t index)
{
    (void)job;
    (void)vector;
    return index % 16 != 2 && index % 16 != 3 && index % 16 != 10;
}

static struct vectors declare(struct pt_vector_job *job, const struct pt_ple_conv *conv, uint64_t length)
{
    uint64_t kept = pt_ple_state_length(conv);
    pt_put_count(job, "taps", conv->taps);
    pt_put_count(job, "dilation", conv->dilation);
    pt_put_count(job, "state_length", kept);
    pt_derive_tolerance(
        job, conv->taps,
        "The scale of a sum is the root sum of squares of its terms and itself. That of y is the root "
        "sum of squares of y and of the sum's scale times SiLU's slope. The state's is its magnitude.");
    struct vectors vectors;
    vectors.x = pt_declare_input(job, "x", PT_F32, PT_SHAPE(length, conv->channels),
                                 "[length, channels]: the convolution's input, after norm_conv");
    vectors.x->generate = pt_random_activation;
    vectors.mask = pt_declare_input(job, "mask", PT_BOOL, PT_SHAPE(length),
                                    "[length]: false where a position is padding");
    vectors.mask->generate = seeded_mask;
    vectors.mask->absent = 1;
    vectors.mask->limit = 2;
    vectors.mask->limit_name = "true or false";
    vectors.state = pt_declare_input(
        job, "state", PT_F32, PT_SHAPE(kept, conv->channels),
        "[state_length, channels]: the inputs before those, oldest first; zeros at a sequence's start");
    vectors.state->generate = pt_random_activation;
    vectors.y = pt_declare_rounded(job, "y", PT_SHAPE(length, conv->channels),
                                   "[length, channels]: after SiLU; the result");
    vectors.y->shows = 1;
    vectors.next_state = pt_declare_rounded(job, "next_state", PT_SHAPE(kept, conv->channels),
                                            "[state_length, channels]: the state for the next call");
    return vectors;
}

static bool convolve(struct pt_vector_job *job, const struct pt_ple_conv *conv, const struct vectors *vectors)
{
    uint64_t channels = conv->channels;
    uint64_t kept = pt_ple_state_length(conv);
    double *state = pt_buffer(job, kept, channels, sizeof *state);
    double *x = state ? pt_buffer(job, 1, channels, sizeof *x) : NULL;
    struct pt_answer *answers = x ? pt_buffer(job, 1, channels, sizeof *answers) : NULL;
    bool ok = answers && pt_begin(job) && pt_fetch(job, vectors->state, 0, kept * channels, state);
    for (uint64_t position = 0; ok && position < vectors->x->dims[0]; position++) {
        double keep = 0;
        if (!pt_fetch(job, vectors->x, position * channels, channels, x) ||
            !pt_fetch(job, vectors->mask, position, 1, &keep))
            return false;
        pt_ple_conv_step(conv, state, x, keep == 0, answers);
        ok = pt_emit_answers(job, vectors->y, position * channels, channels, answers);
    }
    for (uint64_t first = 0; ok && first < kept * channels; first += channels) {
        for (uint64_t channel = 0; channel < channels; channel++)
            answers[channel] = (struct pt_answer){state[first + channel], fabs(state[first + channel])};
        ok = pt_emit_answers(job, vectors->next_state, first, channels, answers);
    }
    return ok;
}

static bool run(struct pt_vector_job *job)
{
    struct pt_ple_layer layer;
    if (!pt_choose_ple_layer(job, &layer))
        return false;
    const struct pt_tensor *weights =
        pt_need_weight(job, layer.convolution.text, layer.ngram.channels, layer.ngram.taps);
    struct pt_ple_conv conv = {layer.ngram.channels, layer.ngram.taps, layer.ngram.size,
                               pt_load_weights(job, weights, 0, layer.ngram.channels * layer.ngram.taps)};
    uint64_t length = 0;
    if (!conv.weights || !pt_choose_length(job, "x", conv.channels, USUAL_LENGTH, &length))
        return false;
    struct vectors vectors = declare(job, &conv, length);
    return convolve(job, &conv, &vectors);
}

const struct pt_operation pt_ple_conv_operation = {
    .name = "ple-conv",
    .formula =
        "u is the rows of `state` followed by those of x, with zeros for a masked position. y[t][c] = "
        "silu(sum over k < taps of w[c][k] * u[state_length + t - (taps - 1 - k) * dilation][c]), also at a "
        "masked position. There is no bias. next_state is the last state_length rows of u.",
    .input = "x",
    .rounded = {"y", "next_state"},
    .takes = PT_TAKES_LAYER | PT_TAKES_SEED | PT_TAKES_ROUNDING,
    .run = run,
};
