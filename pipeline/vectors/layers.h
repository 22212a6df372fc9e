/* The layer that an operation is about, as its family's rules describe it. Each function chooses the layer,
 * and puts it among the parameters. */
#ifndef PT_PIPELINE_VECTORS_LAYERS_H
#define PT_PIPELINE_VECTORS_LAYERS_H

#include "geometry/ngram.h"
#include "golden/ops/attention_keys.h"
#include "golden/ops/rope.h"
#include "pipeline/vectors/job.h"

/* Of a family whose attention has compressors. */
struct pt_attention_layer {
    uint64_t number;
    struct pt_rule_name compressor[4]; /* as PT_FOR_COMPRESSOR orders them; with --indexer, the indexer's */
    uint64_t hidden_size, head_dim;
    uint64_t index_head_dim; /* 0 if it has no indexer */
    bool overlaps;
    double epsilon;
    struct pt_key_rules keys;
    struct pt_rotation rotation;
};

/* Without --layer it is the first with an indexer, which has the most to get wrong. */
bool pt_choose_attention_layer(struct pt_vector_job *job, struct pt_attention_layer *layer);
void pt_put_rotation(struct pt_vector_job *job, const struct pt_rotation *rotation);

/* Of a family that has an n-gram table. */
struct pt_ple_layer {
    struct pt_ngram ngram;
    const struct pt_tensor *table; /* NULL if packtool cannot decode it */
    struct pt_rule_name convolution;
};

bool pt_choose_ple_layer(struct pt_vector_job *job, struct pt_ple_layer *layer);

#endif
