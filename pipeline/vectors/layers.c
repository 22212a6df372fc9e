#include "pipeline/vectors/layers.h"

#include <inttypes.h>
#include <math.h>

#include "geometry/description/catalogue.h"
#include "geometry/rope.h"

/* For a family that has a tensor in that role. */
static bool open_model(struct pt_vector_job *job, enum pt_tensor_role role)
{
    struct pt_open_model *opened = &job->opened;
    const struct pt_pack *pack = job->pack;
    const char *operation = job->operation->name;
    const struct pt_family *usual =
        pt_family_group(pack->rules, role) ? pack->rules : pt_family_with(role, &job->scratch);
    if (!usual)
        return false;
    const char *family = usual->model_type;
    if (!pack->family || (usual != pack->rules && !pack->rules_waived))
        return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL,
                       "%s is an operation of %s, and this pack's family is %s", operation, family,
                       pack->family ? pack->family : "not stated");
    if (!pt_open_model(opened, pack) || usual != pack->rules)
        return pt_findings_ok(job->findings) &&
               pt_fail_advised(
                   job->findings, PT_NOT_APPLICABLE,
                   pack->rules_waived ? "The widths come from the rules. Use a source that passes them, "
                                        "without --no-family-rules."
                                      : NULL,
                   NULL, NULL,
                   "%s needs a pack that has passed the rules of %s, and they were not applied to this one",
                   operation, family);
    struct pt_given_count layer = job->request.layer;
    return !layer.given || layer.value < opened->model.layers ||
           pt_fail(job->findings, PT_USAGE, NULL, NULL,
                   "there is no layer %" PRIu64 ": the model's are 0 to %" PRIu64, layer.value,
                   opened->model.layers - 1);
}

static uint64_t usual_attention_layer(const struct pt_model *model)
{
    uint64_t chosen = 0;
    for (uint64_t number = model->layers; number > 0; number--) {
        struct pt_layer_kind layer = pt_model_layer(model, number - 1);
        if (layer.top_k || (layer.ratio && !pt_model_layer(model, chosen).top_k))
            chosen = number - 1;
    }
    return chosen;
}

static bool is_above(double value, double bound)
{
    return value > bound && isfinite(value);
}

static bool take_rope(const struct pt_model *model, const struct pt_rope *rope, struct pt_rotation *rotation)
{
    struct pt_findings *findings = model->pack->findings;
    const char *file = model->config->file;
    *rotation = (struct pt_rotation){rope->width,     rope->base,     rope->factor, rope->original_context,
                                     rope->beta_fast, rope->beta_slow};
    if (!pt_check_rope_numbers(model))
        return false;
    if (!is_above(rope->base, 1))
        return pt_model_refuse(model, "gives the rope the base %g, and it must be above 1", rope->base);
    if (!rope->scaling)
        return true;
    if (!pt_equal(rope->scaling, "yarn"))
        return pt_fail(findings, PT_NOT_APPLICABLE, file, NULL,
                       "scales the rope by \"%s\", and golden knows only YaRN", rope->scaling);
    const char *variant = pt_find_yarn_variant(model);
    if (variant)
        return pt_fail(findings, PT_NOT_APPLICABLE, file, NULL,
                       "sets %s, and golden knows only the publisher's YaRN", variant);
    return (is_above(rope->factor, 0) && is_above(rope->original_context, 0) &&
            is_above(rope->beta_fast, 0) && is_above(rope->beta_slow, 0)) ||
           pt_model_refuse(model,
                           "gives YaRN the factor %g, the original length %g and the betas %g and %g, and "
                           "each must be above 0",
                           rope->factor, rope->original_context, rope->beta_fast, rope->beta_slow);
}

bool pt_choose_attention_layer(struct pt_vector_job *job, struct pt_attention_layer *layer)
{
    if (!open_model(job, PT_FOR_COMPRESSOR))
        return false;
    const struct pt_model *model = &job->opened.model;
    uint64_t number = job->request.layer.given ? job->request.layer.value : usual_attention_layer(model);
    struct pt_layer_kind facts = pt_model_layer(model, number);
    *layer = (struct pt_attention_layer){
        .number = number,
        .hidden_size = pt_model_value(model, "hidden_size"),
        .head_dim = facts.entry_values,
        .index_head_dim = facts.index_values,
        .overlaps = facts.overlaps,
        .keys = {facts.window, facts.ratio, facts.top_k},
    };
    enum pt_tensor_role first = job->request.indexer ? PT_FOR_INDEXER_COMPRESSOR : PT_FOR_COMPRESSOR;
    for (unsigned i = 0; i < PT_COUNT(layer->compressor); i++)
        layer->compressor[i] = pt_model_name_for(model, first + i, number);
    pt_put_count(job, "layer", number);
    return take_rope(model, &facts.rope, &layer->rotation) && pt_read_norm_epsilon(model, &layer->epsilon);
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
    if (!open_model(job, PT_FOR_NGRAM_TABLE))
        return false;
    const struct pt_model *model = &job->opened.model;
    uint64_t number = 0;
    while (number < model->layers && !pt_model_ngram(model, number, &layer->ngram))
        number++;
    if (number == model->layers)
        return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL,
                       "the model has no layer with an n-gram table");
    struct pt_given_count asked = job->request.layer;
    if (asked.given && !pt_model_ngram(model, asked.value, &layer->ngram))
        return pt_fail(job->findings, PT_NOT_APPLICABLE, NULL, NULL,
                       "layer %" PRIu64
                       " has no n-gram table; counted from 0, the first that has one is layer %" PRIu64,
                       asked.value, number);
    number = asked.given ? asked.value : number;
    pt_put_count(job, "layer", number);

    layer->convolution = pt_model_name_for(model, PT_FOR_NGRAM_CONVOLUTION, number);
    const struct pt_tensor *table =
        pt_pack_find(job->pack, pt_model_name_for(model, PT_FOR_NGRAM_TABLE, number).text);
    bool readable = table && pt_tensor_is_decodable(table) && table->shape.rank == 2 &&
                    table->shape.dims[0] >= layer->ngram.used_rows;
    layer->table = readable ? table : NULL;
    return true;
}
