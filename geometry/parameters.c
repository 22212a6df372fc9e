#include "geometry/parameters.h"

#include "geometry/layer_context.h"

static enum pt_part part_of(const struct pt_submodel *submodel)
{
    return submodel->drafts_tokens ? PT_PART_DRAFT : submodel->part;
}

static bool counts(const struct pt_layer_context *context, const struct pt_group *group)
{
    if (group->forms->side == PT_FORM_GGUF || group->use == PT_USE_CONSTANT ||
        group->role == PT_FOR_ROPE_TABLE ||
        (group->role == PT_FOR_HEAD && pt_model_value(context->model, "tie_word_embeddings")) ||
        !pt_context_has(context, group))
        return false;
    bool may_be_absent = group->optional || group->only_if || group->role == PT_FOR_HEAD ||
                         group->forms->rules[0]->scope == PT_SCOPE_OUTER;
    return !may_be_absent || pt_context_holds_group(context, group);
}

static void count_rule(const struct pt_layer_context *context, const struct pt_rule *rule)
{
    struct pt_parameters *parameters = context->state;
    enum pt_part part = part_of(context->submodel);
    uint64_t dims[PT_MAX_RULE_RANK];
    struct pt_shape shape;
    uint64_t elements = 0;
    if (rule->rank == 0 || !pt_context_shape(context, rule, dims, &shape) ||
        !pt_shape_elements(shape, &elements))
        return;
    elements *= pt_context_count(context, rule);
    parameters->of[part] += elements;
    parameters->embedding += rule->group->role == PT_FOR_EMBEDDING ? elements : 0;
    if (part == PT_PART_TRUNK && rule->group->use != PT_USE_ALWAYS)
        *(rule->group->use == PT_USE_ROUTED ? &parameters->routed : &parameters->table) += elements;
}

static void count_layer(const struct pt_layer_context *context)
{
    struct pt_parameters *parameters = context->state;
    for (const struct pt_group *group = context->submodel->groups; group; group = group->next) {
        unsigned rules = counts(context, group) ? group->forms->count : 0;
        for (unsigned i = 0; i < rules; i++)
            count_rule(context, group->forms->rules[i]);
    }
    if (context->submodel->groups || context->scope.in_layer || context->submodel->part != PT_PART_VISION)
        return;
    size_t count = 0;
    const struct pt_named_tensor *members =
        pt_pack_find_prefix(context->model->pack, context->prefix->model, &count);
    for (size_t i = 0; i < count; i++)
        parameters->of[part_of(context->submodel)] += members[i].tensor->elements;
}

struct pt_parameters pt_model_parameters(const struct pt_model *model)
{
    struct pt_parameters parameters = {.routed = 0};
    pt_visit_layers(model, count_layer, &parameters);
    uint64_t chosen = pt_model_value(model, "num_experts_per_tok");
    if (parameters.routed == 0 || chosen > 0)
        parameters.active = parameters.of[PT_PART_TRUNK] - parameters.table - parameters.routed +
                            (model->experts ? parameters.routed / model->experts * chosen : 0);
    return parameters;
}
