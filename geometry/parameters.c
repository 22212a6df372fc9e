#include "geometry/parameters.h"

#include "geometry/layer_context.h"

static bool counts(const struct pt_layer_context *context, const struct pt_rule_set *set,
                   const struct pt_rule *rule)
{
    const struct pt_model *model = context->model;
    if (rule->scope == PT_SCOPE_HEAD && pt_model_value(model, "tie_word_embeddings"))
        return false;
    return (rule->scope != PT_SCOPE_HEAD && !set->only_if) || pt_context_holds(context, rule, 0);
}

static void count_layer(const struct pt_layer_context *context)
{
    struct pt_parameters *parameters = context->state;
    for (const struct pt_rule_set *set = context->rule_sets; set->forms[0]; set++) {
        if (set->optional || set->use == PT_USE_CONSTANT || !pt_context_has(context, set))
            continue;
        for (const struct pt_rule *rule = set->forms[0]; rule->name; rule++) {
            uint64_t dims[PT_MAX_RULE_RANK];
            uint64_t elements = 0;
            uint64_t count = pt_context_count(context, rule);
            if (count == 0 || !counts(context, set, rule) ||
                !pt_shape_elements(pt_context_shape(context, rule, dims), &elements))
                continue;
            parameters->of[context->part] += count * elements;
            parameters->embedding += rule->scope == PT_SCOPE_EMBEDDING ? elements : 0;
            if (context->part == PT_PART_TRUNK && set->use != PT_USE_ALWAYS)
                *(set->use == PT_USE_ROUTED ? &parameters->routed : &parameters->table) += count * elements;
        }
    }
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
