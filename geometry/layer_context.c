#include "geometry/layer_context.h"

#include "geometry/quantised.h"

static bool has_prefix(const struct pt_pack *pack, const char *prefix)
{
    size_t count = 0;
    pt_pack_find_prefix(pack, prefix, &count);
    return count > 0;
}

struct pt_holding pt_find_holding(const struct pt_model *model, struct pt_rule_name name)
{
    struct pt_holding holding = {.tensor = pt_pack_find(model->pack, name.text)};
    bool is_bias = pt_ends_with(name.text, ".bias");
    if (model->gguf || (holding.tensor && holding.tensor->codec != PT_CODEC_OPAQUE && !is_bias))
        return holding;
    /* The members of "up_proj.weight" start with "up_proj.", those of stacked experts with their name. */
    char *dot = strrchr(name.text, '.');
    if (dot && (is_bias || pt_equal(dot, ".weight")))
        dot[1] = '\0';
    size_t count = 0;
    const struct pt_named_tensor *members = pt_pack_find_prefix(model->pack, name.text, &count);
    /* Shards that could not be joined were reported then, unless each is quantised by itself. */
    bool in_shards =
        count > 0 && !holding.tensor && pt_after_prefix(members->name + strlen(name.text), "shard_");
    if (in_shards || (count > 0 && pt_module_is_packed(model->pack, name.text)))
        holding = (struct pt_holding){NULL, members, count};
    return holding;
}

const struct pt_tensor *pt_model_tensor(const struct pt_model *model, struct pt_place place)
{
    return pt_find_holding(model, pt_place_name(model->prefix, place)).tensor;
}

struct pt_rule_name pt_model_name_for(const struct pt_model *model, enum pt_tensor_role role, uint64_t layer)
{
    const struct pt_rule *rule = pt_family_rule(model->family, model->family->rule_for[role]);
    return pt_place_name(model->prefix, (struct pt_place){rule, layer, 0});
}

struct pt_rule_name pt_context_name(const struct pt_layer_context *context, const struct pt_rule *rule,
                                    uint64_t expert)
{
    return pt_place_name(context->prefix, (struct pt_place){rule, context->layer, expert});
}

bool pt_context_holds(const struct pt_layer_context *context, const struct pt_rule *rule, uint64_t expert)
{
    struct pt_holding holding = pt_find_holding(context->model, pt_context_name(context, rule, expert));
    return holding.tensor || holding.member_count;
}

uint64_t pt_context_count(const struct pt_layer_context *context, const struct pt_rule *rule)
{
    if (context->in_layer != (rule->scope == PT_SCOPE_LAYER))
        return 0;
    return pt_rule_is_per_expert(rule) ? context->model->experts : 1;
}

struct pt_shape pt_context_shape(const struct pt_layer_context *context, const struct pt_rule *rule,
                                 uint64_t dims[PT_MAX_RULE_RANK])
{
    struct pt_shape shape = {0, dims};
    for (; shape.rank < PT_MAX_RULE_RANK && rule->shape[shape.rank]; shape.rank++) {
        if (!pt_formula_evaluate(rule->shape[shape.rank], &context->variables, &dims[shape.rank]))
            dims[shape.rank] = UINT64_MAX;
    }
    return shape;
}

bool pt_context_has(const struct pt_layer_context *context, const struct pt_rule_set *set)
{
    return !set->when || pt_formula_value(set->when, &context->variables);
}

static void visit_part(struct pt_layer_context context, void (*visit)(const struct pt_layer_context *),
                       uint64_t first, uint64_t count)
{
    context.variables = context.model->variables;
    visit(&context);
    context.in_layer = true;
    for (context.layer = first; context.layer < first + count; context.layer++) {
        context.variables = pt_model_layer_variables(context.model, context.part, context.layer);
        visit(&context);
    }
}

static bool find_submodel(const struct pt_model *model, const struct pt_submodel *submodel,
                          struct pt_prefix *prefix)
{
    if (!submodel->prefixes[0]) {
        const struct pt_rule any = {"", .scope = PT_SCOPE_LAYER};
        return has_prefix(model->pack, pt_place_name(prefix, (struct pt_place){&any, model->layers, 0}).text);
    }
    for (size_t i = 0; i < PT_COUNT(submodel->prefixes) && submodel->prefixes[i]; i++) {
        prefix->model = submodel->prefixes[i];
        if (has_prefix(model->pack, prefix->model))
            return true;
    }
    return false;
}

static void visit_submodel(struct pt_layer_context context, void (*visit)(const struct pt_layer_context *),
                           const struct pt_submodel *submodel)
{
    struct pt_model model = *context.model;
    struct pt_prefix prefix = {model.prefix->model, model.prefix->head, submodel->layers};
    if (!find_submodel(&model, submodel, &prefix) || !pt_model_read_numbers(&model, submodel->numbers, true))
        return;
    uint64_t count = submodel->layer_count ? pt_model_value(&model, submodel->layer_count) : 0;
    if (!pt_model_check_limits(&model, count, submodel->part == PT_PART_DRAFT ? model.experts : 0))
        return;
    context = (struct pt_layer_context){&model, submodel->part, submodel->rule_sets, &prefix,
                                        .state = context.state};
    if (count > 0 || !submodel->layer_count)
        visit_part(context, visit, submodel->prefixes[0] ? 0 : model.layers, count);
}

void pt_visit_layers(const struct pt_model *model, void (*visit)(const struct pt_layer_context *context),
                     void *state)
{
    const struct pt_family *family = model->family;
    const struct pt_layer_context context = {model, PT_PART_TRUNK, family->rule_sets, model->prefix,
                                             .state = state};
    visit_part(context, visit, 0, model->layers);
    for (const struct pt_submodel *submodel = family->submodels;
         submodel && submodel->rule_sets && !model->gguf; submodel++)
        visit_submodel(context, visit, submodel);
}
