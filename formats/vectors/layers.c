#include "formats/vectors/layers.h"

bool pt_choose_attention_layer(struct pt_vector_job *job, struct pt_attention_layer *layer)
{
    (void)layer;
    return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL, "%s needs the rules of deepseek_v4",
                   job->operation->name);
}

void pt_put_rotation(struct pt_vector_job *job, const struct pt_rotation *rotation)
{
    pt_put_count(job, "rope_width", rotation->width);
    pt_put_real(job, "rope_base", rotation->base);
    if (rotation->factor == 0)
        return;
    pt_put_real(job, "yarn_factor", rotation->factor);
    pt_put_real(job, "yarn_original_length", rotation->original_length);
    pt_put_real(job, "yarn_beta_fast", rotation->beta_fast);
    pt_put_real(job, "yarn_beta_slow", rotation->beta_slow);
}

bool pt_choose_ple_layer(struct pt_vector_job *job, struct pt_ple_layer *layer)
{
    (void)layer;
    return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL, "%s needs the rules of qwen4_exp",
                   job->operation->name);
}
