#include "geometry/model.h"

#include <inttypes.h>

#include "geometry/layer_context.h"
#include "geometry/padding.h"
#include "geometry/quantised.h"

/* A context's state says, for each of the pack's tensors, whether a rule has it. */
static bool *expected_flag(const struct pt_layer_context *context, const struct pt_tensor *tensor)
{
    return (bool *)context->state + pt_pack_index_of(context->model->pack, tensor);
}

/* Returns the tensor, or one of its members; NULL if there is none. */
static const struct pt_tensor *mark_expected(const struct pt_layer_context *context,
                                             struct pt_holding holding)
{
    for (size_t i = 0; i < holding.member_count; i++)
        *expected_flag(context, holding.members[i].tensor) = true;
    if (holding.tensor)
        *expected_flag(context, holding.tensor) = true;
    return holding.member_count ? holding.members->tensor : holding.tensor;
}

/* "[A*B, C] = [2*3, 4]" */
static void describe_rule(const struct pt_layer_context *context, const struct pt_rule *rule,
                          struct pt_text *text)
{
    for (int substituted = 0; substituted < 2; substituted++) {
        pt_text_add(text, substituted ? " = [" : "[");
        for (unsigned axis = 0; axis < rule->rank; axis++) {
            pt_text_add(text, axis ? ", " : "");
            pt_spell_formula(&context->scope, rule->shape[axis], substituted, text);
        }
        pt_text_add(text, "]");
    }
}

/* "ratio == 4 (here 128 == 4)" */
static void describe_condition(const struct pt_layer_context *context, const char *condition,
                               struct pt_text *text)
{
    pt_spell_formula(&context->scope, condition, false, text);
    pt_text_add(text, " (here ");
    pt_spell_formula(&context->scope, condition, true, text);
    pt_text_add(text, ")");
}

/* MLX keeps a convolution's input channels last. */
static bool is_channels_last(const struct pt_rule *rule, struct pt_shape shape, struct pt_shape expected)
{
    bool moved = shape.rank == expected.rank && (shape.rank >= 4 || strstr(rule->name, "conv"));
    for (unsigned axis = 0; moved && axis < shape.rank; axis++)
        moved = shape.dims[axis] == expected.dims[axis == 0 ? 0 : axis + 1 < shape.rank ? axis + 1 : 1];
    return moved;
}

static void check_shape(const struct pt_layer_context *context, const struct pt_rule *rule,
                        const struct pt_tensor *tensor, struct pt_shape expected)
{
    const struct pt_model *model = context->model;
    if (pt_shape_fits(rule, tensor->shape, expected) ||
        (model->may_be_padded && pt_cut_padding(model->pack, tensor, expected)))
        return;
    if (!model->gguf && is_channels_last(rule, tensor->shape, expected)) {
        model->memory->is_from_mlx |= context->submodel->part == PT_PART_TRUNK;
        pt_report(model->pack->findings, PT_FOREIGN_LAYOUT, pt_pack_file_of(model->pack, tensor),
                  tensor->name, "has its channels last, as MLX keeps them, where the publisher has %s",
                  pt_shape_text(expected).text);
        return;
    }
    struct pt_text text = {.findings = model->pack->findings};
    if (tensor->stored_name)
        pt_text_format(&text, "(stored as %s) ", tensor->stored_name);
    pt_text_format(&text, "has shape %s, but the %s rules give %s, from ", pt_shape_text(tensor->shape).text,
                   model->family->model_type, pt_shape_text(expected).text);
    describe_rule(context, rule, &text);
    pt_report(model->pack->findings, PT_SHAPE_MISMATCH, pt_pack_file_of(model->pack, tensor), tensor->name,
              "%s", pt_text_string(&text));
    pt_text_free(&text);
}

static const struct pt_tensor *find_by_role(const struct pt_model *model, enum pt_tensor_role role)
{
    return pt_family_group(model->family, role)
               ? pt_find_holding(model, pt_model_name_for(model, role, 0)).tensor
               : NULL;
}

static bool is_required(const struct pt_model *model, const struct pt_rule *rule)
{
    const struct pt_group *group = rule->group;
    if (model->pack->incomplete || group->optional)
        return false;
    if (group->role == PT_FOR_HEAD)
        return model->needs_head && !pt_model_value(model, "tie_word_embeddings");
    if (group->role == PT_FOR_EMBEDDING)
        return model->gguf || !pt_model_value(model, "tie_word_embeddings") ||
               !find_by_role(model, PT_FOR_HEAD);
    if (rule->scope == PT_SCOPE_OUTER && !model->gguf)
        return model->needs_head;
    return !model->biases_optional || !pt_ends_with(rule->name, ".bias");
}

/* For the tensors from `first` up to `end`; a rule that has one numbers it 0. */
static void report_missing(const struct pt_layer_context *context, const struct pt_form *form, unsigned which,
                           uint64_t first, uint64_t end)
{
    const struct pt_model *model = context->model;
    const struct pt_rule *rule = form->rules[which];
    const struct pt_group *group = rule->group;
    if (first == end || !is_required(model, rule))
        return;
    struct pt_text text = {.findings = model->pack->findings};
    if (form->stored[which] && form->stored[which] != rule)
        pt_text_format(&text, "(%s) ", pt_context_name(context, form->stored[which], 0).text);
    pt_text_add(&text, "is missing");
    if (end - first > 1)
        pt_text_format(&text, ", as it is for each %s up to number %" PRIu64,
                       group->use == PT_USE_ROUTED ? "expert" : "one", end - 1);
    pt_text_format(&text, "; the %s rules need it", model->family->model_type);
    if (group->only_if && model->gguf) {
        pt_text_add(&text, pt_can_be_made(group) ? " because its layer has the biases that go with it"
                                                 : " because others of its kind are there");
    } else if (group->only_if) {
        pt_text_format(&text, " because %s is true",
                       pt_family_variable(model->family, group->only_if)->key_in_config);
    } else if (group->when) {
        pt_text_add(&text, " where ");
        describe_condition(context, group->when, &text);
    }
    if (group->role == PT_FOR_HEAD)
        pt_text_add(&text, " because tie_word_embeddings is false");
    pt_text_add(&text, ", with shape ");
    describe_rule(context, rule, &text);
    pt_report(model->pack->findings, PT_MISSING_TENSOR, NULL, pt_context_name(context, rule, first).text,
              "%s", pt_text_string(&text));
    pt_text_free(&text);
}

static void check_rule(const struct pt_layer_context *context, const struct pt_form *form, unsigned which)
{
    const struct pt_rule *rule = form->rules[which];
    uint64_t count = pt_context_count(context, rule);
    uint64_t dims[PT_MAX_RULE_RANK];
    struct pt_shape expected;
    bool has_shape = pt_context_shape(context, rule, dims, &expected);
    uint64_t first_missing = 0;
    for (uint64_t index = 0; index < count; index++) {
        struct pt_holding holding = pt_find_holding(context->model, pt_context_name(context, rule, index));
        if (!mark_expected(context, holding))
            continue;
        report_missing(context, form, which, first_missing, index);
        first_missing = index + 1;
        if (!holding.tensor || !has_shape)
            continue;
        check_shape(context, rule, holding.tensor, expected);
        if (expected.rank > 0 && rule->group->use != PT_USE_CONSTANT && rule->group->type != PT_I32 &&
            !context->model->gguf && !rule->is_of_projector)
            pt_mark_integer_weight(context->model->pack, holding.tensor);
    }
    report_missing(context, form, which, first_missing, count);
}

/* Refuses the tensors of a form that the layer may not have: it is in the form `chosen`, or in none. */
static void refuse_form(const struct pt_layer_context *context, const struct pt_form *form,
                        const struct pt_form *chosen)
{
    struct pt_pack *pack = context->model->pack;
    struct pt_text why = {.findings = pack->findings};
    for (unsigned i = 0; i < form->count; i++) {
        const struct pt_rule *rule = form->rules[i];
        if (!chosen && rule->scope == PT_SCOPE_FILE)
            continue; /* it may be another layer's */
        for (uint64_t index = 0, count = pt_context_count(context, rule); index < count; index++) {
            struct pt_holding holding =
                pt_find_holding(context->model, pt_context_name(context, rule, index));
            const struct pt_tensor *tensor = holding.member_count ? holding.members->tensor : holding.tensor;
            if (!tensor || *expected_flag(context, tensor))
                continue; /* two forms may share it */
            mark_expected(context, holding);
            pt_text_clear(&why);
            if (chosen) {
                pt_text_format(&why, "its layer holds these weights in another form, as %s",
                               pt_context_name(context, chosen->rules[0], 0).text);
            } else {
                pt_text_format(&why, "the %s rules have it only where ", context->model->family->model_type);
                describe_condition(context, rule->group->when, &why);
            }
            pt_report(pack->findings, PT_MISPLACED_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is stored, but %s", pt_text_string(&why));
        }
    }
    pt_text_free(&why);
}

static void check_group(const struct pt_layer_context *context, const struct pt_group *group)
{
    const struct pt_form *chosen = pt_context_form(context, group);
    for (unsigned i = 0; chosen && i < chosen->count; i++)
        check_rule(context, chosen, i);
    for (const struct pt_form *form = group->forms; chosen && form; form = form->next) {
        if (form != chosen && pt_context_allows(context, form))
            refuse_form(context, form, chosen);
    }
}

static void check_layer(const struct pt_layer_context *context)
{
    size_t unchecked = 0;
    const struct pt_named_tensor *members =
        context->submodel->groups
            ? NULL
            : pt_pack_find_prefix(context->model->pack, context->prefix->model, &unchecked);
    if (context->submodel->part == PT_PART_VISION)
        mark_expected(context, (struct pt_holding){NULL, members, unchecked});
    for (const struct pt_group *group = context->submodel->groups; group; group = group->next) {
        if (pt_context_has(context, group) && pt_context_switches_on(context, group))
            check_group(context, group);
    }
    for (const struct pt_group *group = context->submodel->groups; group; group = group->next) {
        bool forbids = group->never_else && group->when && group->in_layer == context->scope.in_layer &&
                       !pt_context_has(context, group) && !context->model->memory->has_failed;
        for (const struct pt_form *form = group->forms; forbids && form; form = form->next) {
            if (pt_context_allows(context, form))
                refuse_form(context, form, NULL);
        }
    }
}

/* mlx-lm's norms multiply by their weight, so it stores the sum, as GGUF does. */
static void mark_added_ones(const struct pt_layer_context *context)
{
    struct pt_pack *pack = context->model->pack;
    for (const struct pt_group *group = context->submodel->groups; group; group = group->next) {
        struct pt_tensor *norm =
            group->step == PT_STEP_PLUS_ONE && pt_context_has(context, group)
                ? pt_pack_find(pack, pt_context_name(context, group->forms->rules[0], 0).text)
                : NULL;
        if (norm && context->submodel->part == PT_PART_TRUNK && pt_is_unquantised(norm))
            norm->plus_one = true;
        else if (norm && !pt_find_finding(pack->findings, PT_OWN_RUNTIME))
            pt_report(pack->findings, PT_OWN_RUNTIME, NULL, norm->name,
                      "is in a pack of mlx-lm's, which may or may not have added 1 to it");
    }
}

void pt_model_check_shapes(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    const struct pt_family *family = model->family;
    bool *expected = pt_alloc(pack->findings, pack->tensors.count, sizeof *expected);
    if (!expected)
        return;
    pt_visit_layers(model, check_layer, expected);
    if (model->memory->is_from_mlx && family->mlx == PT_MLX_ADDS_ONE)
        pt_visit_layers(model, mark_added_ones, NULL);
    /* A projector's rules are applied only by an export, which accounts for the other tensors. */
    for (size_t i = 0; !pt_is_projector(family) && i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (!expected[i] && tensor->slice == 0 && !pt_ends_with(tensor->name, ".position_ids"))
            pt_report(pack->findings, PT_EXTRA_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is no part of a %s model with these settings; it is kept%s", family->model_type,
                      tensor->codec == PT_CODEC_TRELLIS ? ", with any padding that EXL3 gave it" : "");
    }
    free(expected);

    const struct pt_tensor *head = find_by_role(model, PT_FOR_HEAD);
    const struct pt_tensor *embedding = find_by_role(model, PT_FOR_EMBEDDING);
    if (head && embedding && !model->gguf && pt_model_value(model, "tie_word_embeddings")) {
        pack->tied_head = head->name;
        pack->tied_embedding = embedding->name;
    }
    pack->family_rules = true;
}
