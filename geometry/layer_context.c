#include "geometry/layer_context.h"

#include <inttypes.h>

#include "geometry/quantised.h"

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
    struct pt_layer_context context = pt_context_at(pt_layer_scope(model, layer));
    const struct pt_group *group = pt_family_group(model->family, role);
    const struct pt_form *form = pt_context_form(&context, group);
    return pt_context_name(&context, (form ? form : group->forms)->rules[0], 0);
}

struct pt_rule_name pt_context_name(const struct pt_layer_context *context, const struct pt_rule *rule,
                                    uint64_t index)
{
    uint64_t first = 0;
    if (rule->first)
        pt_scope_count(&context->scope, rule->first, &first);
    return pt_place_name(
        context->prefix,
        (struct pt_place){rule, rule->is_gguf ? context->scope.layer : context->layer, first + index});
}

static bool holds(const struct pt_layer_context *context, const struct pt_rule *rule, uint64_t index)
{
    struct pt_holding holding = pt_find_holding(context->model, pt_context_name(context, rule, index));
    return holding.tensor || holding.member_count;
}

uint64_t pt_context_count(const struct pt_layer_context *context, const struct pt_rule *rule)
{
    uint64_t count = 1;
    if (rule->count && pt_scope_count(&context->scope, rule->count, &count) && count > PT_MAX_EXPERTS) {
        if (!context->model->memory->has_failed)
            (void)pt_model_refuse(context->model, "gives more than %" PRIu64 " tensors the name %s",
                                  PT_MAX_EXPERTS, rule->name);
        return 0;
    }
    context->scope.memory->steps += count / 2;
    return count;
}

bool pt_context_shape(const struct pt_layer_context *context, const struct pt_rule *rule,
                      uint64_t dims[PT_MAX_RULE_RANK], struct pt_shape *shape)
{
    *shape = (struct pt_shape){rule->rank, dims};
    bool ok = true;
    for (unsigned axis = 0; axis < rule->rank; axis++)
        ok &= pt_scope_count(&context->scope, rule->shape[axis], &dims[axis]);
    return ok;
}

bool pt_context_has(const struct pt_layer_context *context, const struct pt_group *group)
{
    return group->in_layer == context->scope.in_layer &&
           (!group->when || pt_is_true(pt_scope_evaluate(&context->scope, group->when)));
}

bool pt_context_allows(const struct pt_layer_context *context, const struct pt_form *form)
{
    return context->model->gguf == (form->side >= PT_FORM_READ);
}

bool pt_context_holds_group(const struct pt_layer_context *context, const struct pt_group *group)
{
    for (const struct pt_form *form = group->forms; form; form = form->next) {
        for (unsigned i = 0; pt_context_allows(context, form) && i < form->count; i++) {
            if (holds(context, form->rules[i], 0))
                return true;
        }
    }
    return false;
}

const struct pt_tensor *pt_context_tensor(const struct pt_layer_context *context, const struct pt_rule *rule)
{
    const struct pt_tensor *tensor =
        pt_find_holding(context->model, pt_context_name(context, rule, 0)).tensor;
    return tensor || rule->undoing != PT_RENAME
               ? tensor
               : pt_find_holding(context->model, pt_context_name(context, rule->becomes[0], 0)).tensor;
}

bool pt_context_switches_on(const struct pt_layer_context *context, const struct pt_group *group)
{
    const struct pt_model *model = context->model;
    if (!group->only_if || model->biases_optional)
        return true;
    if (!model->gguf || !pt_can_be_made(group))
        return pt_is_true(pt_scope_evaluate(&context->scope, group->only_if));
    const struct pt_group *other = context->submodel->groups;
    while (other && (other->bundle != group->bundle || other->in_layer != group->in_layer ||
                     !pt_context_holds_group(context, other)))
        other = other->next;
    return other != NULL;
}

static struct pt_shape without_leading_ones(struct pt_shape shape)
{
    while (shape.rank > 1 && shape.dims[0] == 1)
        shape = (struct pt_shape){shape.rank - 1, shape.dims + 1};
    return shape;
}

bool pt_shape_fits(const struct pt_rule *rule, struct pt_shape shape, struct pt_shape expected)
{
    return expected.rank == 0 || pt_shape_equal(shape, expected) ||
           (shape.rank == 0 && pt_shape_equal(expected, PT_SHAPE(1))) ||
           (rule->is_gguf && pt_shape_equal(without_leading_ones(shape), without_leading_ones(expected)));
}

/* The share of the form's tensors that the pack has. Forms may differ in their shapes alone, so those that
 * fit count a little more. */
static double score(const struct pt_layer_context *context, const struct pt_form *form)
{
    uint64_t stored = 0;
    uint64_t all = 0;
    unsigned fitting = 0;
    for (unsigned i = 0; i < form->count; i++) {
        const struct pt_rule *rule = form->rules[i];
        uint64_t count = pt_context_count(context, rule);
        for (uint64_t index = 0; index < count; index++)
            stored += holds(context, rule, index);
        all += count;
        uint64_t dims[PT_MAX_RULE_RANK];
        struct pt_shape expected;
        const struct pt_tensor *first =
            pt_find_holding(context->model, pt_context_name(context, rule, 0)).tensor;
        fitting += first && pt_context_shape(context, rule, dims, &expected) &&
                   pt_shape_fits(rule, first->shape, expected);
    }
    return stored ? (double)stored / (double)all + 0x1p-30 * fitting / form->count : 0;
}

/* A container from before its family had rules holds a GGUF form as it was stored. */
const struct pt_form *pt_context_form(const struct pt_layer_context *context, const struct pt_group *group)
{
    const struct pt_form *best = pt_group_form(group, context->model->gguf ? PT_FORM_READ : PT_FORM_LOADED);
    const struct pt_form *usual = best;
    double most = 0;
    for (const struct pt_form *form = group->forms; usual && form; form = form->next) {
        double own = form != usual && pt_context_allows(context, form) ? score(context, form) : 0;
        if (own > most ||
            (own > 0 && own == most && form->side == PT_FORM_READ && best->side == PT_FORM_GGUF)) {
            best = form;
            most = own;
        }
    }
    return best != usual && score(context, usual) < most ? best : usual;
}

const struct pt_prefix *pt_submodel_prefix(const struct pt_model *model, const struct pt_submodel *submodel)
{
    for (const struct pt_prefix *prefix = submodel->prefixes; prefix; prefix = prefix->next) {
        size_t count = 0;
        pt_pack_find_prefix(model->pack, prefix->model, &count);
        if (count > 0)
            return prefix;
    }
    return NULL;
}

struct pt_layer_context pt_context_at(struct pt_scope scope)
{
    const struct pt_model *model = scope.owner;
    const struct pt_submodel *draft = model->family->draft;
    if (!draft || !scope.in_layer || scope.layer < model->layers)
        return (struct pt_layer_context){model, &model->family->trunk, model->prefix, scope.layer, scope,
                                         NULL};
    const struct pt_prefix *prefix = model->gguf ? NULL : pt_submodel_prefix(model, draft);
    prefix = prefix ? prefix : draft->prefixes;
    return (struct pt_layer_context){
        model, draft, prefix ? prefix : model->prefix, scope.layer - (prefix ? model->layers : 0),
        scope, NULL};
}

/* From the context of its first layer. */
static void visit_submodel(struct pt_layer_context context, void (*visit)(const struct pt_layer_context *),
                           uint64_t count, void *state)
{
    context.state = state;
    context.scope.in_layer = false;
    visit(&context);
    context.scope.in_layer = true;
    for (uint64_t i = 0; i < count; i++, context.layer++, context.scope.layer++)
        visit(&context);
}

void pt_visit_layers(const struct pt_model *model, void (*visit)(const struct pt_layer_context *context),
                     void *state)
{
    visit_submodel(pt_context_at(pt_model_scope(model)), visit, model->layers, state);
    for (const struct pt_submodel *submodel = model->family->trunk.next; submodel;
         submodel = submodel->next) {
        if (submodel->part == PT_PART_DRAFT) {
            struct pt_layer_context context = pt_context_at(pt_layer_scope(model, model->layers));
            /* A GGUF file may count the blocks and not have them. */
            bool is_there = !model->gguf;
            for (const struct pt_group *group = submodel->groups;
                 model->drafts && submodel->in_gguf && group && !is_there; group = group->next)
                is_there = pt_context_holds_group(&context, group);
            if (model->drafts && is_there)
                visit_submodel(context, visit, model->drafts, state);
            continue;
        }
        struct pt_layer_context context = {model, submodel,
                                           model->gguf ? NULL : pt_submodel_prefix(model, submodel),
                                           .scope = pt_model_scope(model)};
        uint64_t count = 0;
        if (context.prefix &&
            (!submodel->layer_count || pt_scope_count(&context.scope, submodel->layer_count, &count)) &&
            pt_model_check_limits(model, count, 0) && (count > 0 || !submodel->layer_count))
            visit_submodel(context, visit, count, state);
    }
}

bool pt_model_has_switched(const struct pt_model *model, const char *name)
{
    for (const struct pt_group *group = model->family->trunk.groups; group; group = group->next) {
        for (uint64_t layer = 0; group->only_if == name && layer < model->layers; layer++) {
            struct pt_layer_context context = pt_context_at(pt_layer_scope(model, layer));
            if (pt_context_holds_group(&context, group))
                return true;
        }
    }
    return false;
}

bool pt_model_has_role(const struct pt_model *model, enum pt_tensor_role role)
{
    const struct pt_group *group = pt_family_group(model->family, role);
    struct pt_layer_context context = pt_context_at(pt_model_scope(model));
    return group && pt_context_holds_group(&context, group);
}
