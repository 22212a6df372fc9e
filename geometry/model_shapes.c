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
        for (unsigned axis = 0; axis < PT_MAX_RULE_RANK && rule->shape[axis]; axis++) {
            pt_text_add(text, axis ? ", " : "");
            if (substituted)
                pt_formula_substitute(rule->shape[axis], &context->variables, text);
            else
                pt_text_add(text, rule->shape[axis]);
        }
        pt_text_add(text, "]");
    }
}

/* "ratio == 4 (here 128 == 4)" */
static void describe_condition(const struct pt_layer_context *context, const char *condition,
                               struct pt_text *text)
{
    pt_text_format(text, "%s (here ", condition);
    pt_formula_substitute(condition, &context->variables, text);
    pt_text_add(text, ")");
}

/* MLX keeps a convolution's input channels last. */
static bool is_channels_last(const struct pt_rule *rule, struct pt_shape shape, struct pt_shape expected)
{
    bool moved =
        shape.rank == expected.rank && (shape.rank >= 4 || pt_ends_with(rule->name, ".conv1d.weight"));
    for (unsigned axis = 0; moved && axis < shape.rank; axis++)
        moved = shape.dims[axis] == expected.dims[axis == 0 ? 0 : axis + 1 < shape.rank ? axis + 1 : 1];
    return moved;
}

/* llama.cpp also takes the norm of several streams with a row for each, and a leading 1 means nothing to it.
 */
static bool is_in_rows(const struct pt_model *model, struct pt_shape shape, struct pt_shape expected)
{
    return model->family->keeps_gguf_names && expected.rank == 1 && shape.rank == 2 &&
           shape.dims[1] == pt_model_value(model, "hidden_size") &&
           shape.dims[0] * shape.dims[1] == expected.dims[0];
}

static void check_shape(const struct pt_layer_context *context, const struct pt_rule *rule,
                        const struct pt_tensor *tensor, struct pt_shape expected)
{
    const struct pt_model *model = context->model;
    if (expected.rank == 0 || pt_shape_equal(tensor->shape, expected) ||
        is_in_rows(model, tensor->shape, expected) ||
        (model->may_be_padded && pt_cut_padding(model->pack, tensor, expected)))
        return;
    if (is_channels_last(rule, tensor->shape, expected)) {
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

static const struct pt_tensor *find_by_scope(const struct pt_model *model, enum pt_rule_scope scope)
{
    for (const struct pt_rule *rule = model->family->rule_sets->forms[0]; rule->name; rule++) {
        if (rule->scope == scope)
            return pt_model_tensor(model, (struct pt_place){.rule = rule});
    }
    return NULL;
}

static bool is_required(const struct pt_model *model, const struct pt_rule_set *set,
                        const struct pt_rule *rule)
{
    if (model->pack->incomplete)
        return false;
    if (rule->scope == PT_SCOPE_HEAD)
        return model->needs_head && !pt_model_value(model, "tie_word_embeddings");
    if (rule->scope == PT_SCOPE_EMBEDDING)
        return !pt_model_value(model, "tie_word_embeddings") || !find_by_scope(model, PT_SCOPE_HEAD);
    if (model->biases_optional && pt_ends_with(rule->name, ".bias"))
        return false;
    return !set->optional;
}

/* For the experts from `first` up to `end`; a rule without experts has the one numbered 0. */
static void report_missing(const struct pt_layer_context *context, const struct pt_rule_set *set,
                           const struct pt_rule *rule, uint64_t first, uint64_t end)
{
    const struct pt_model *model = context->model;
    if (first == end || !is_required(model, set, rule))
        return;
    struct pt_text text = {.findings = model->pack->findings};
    if (model->gguf && rule->gguf_name)
        pt_text_format(&text, "(%s) ", pt_place_gguf_name((struct pt_place){rule, context->layer, 0}).text);
    pt_text_add(&text, "is missing");
    if (end - first > 1)
        pt_text_format(&text, ", as it is for each expert up to number %" PRIu64, end - 1);
    pt_text_format(&text, "; the %s rules need it", model->family->model_type);
    if (set->only_if && model->gguf) {
        pt_text_add(&text, " because its layer has the biases that go with it");
    } else if (set->only_if) {
        pt_text_format(&text, " because %s is true", set->only_if);
    } else if (set->when) {
        pt_text_add(&text, " where ");
        describe_condition(context, set->when, &text);
    }
    if (rule->scope == PT_SCOPE_HEAD)
        pt_text_add(&text, " because tie_word_embeddings is false");
    pt_text_add(&text, ", with shape ");
    describe_rule(context, rule, &text);
    pt_report(model->pack->findings, PT_MISSING_TENSOR, NULL, pt_context_name(context, rule, first).text,
              "%s", pt_text_string(&text));
    pt_text_free(&text);
}

static void check_rule(const struct pt_layer_context *context, const struct pt_rule_set *set,
                       const struct pt_rule *rule)
{
    uint64_t count = pt_context_count(context, rule);
    if (count == 0)
        return;
    uint64_t dims[PT_MAX_RULE_RANK];
    struct pt_shape expected = pt_context_shape(context, rule, dims);
    uint64_t first_missing = 0;
    for (uint64_t expert = 0; expert < count; expert++) {
        struct pt_holding holding = pt_find_holding(context->model, pt_context_name(context, rule, expert));
        if (!mark_expected(context, holding))
            continue;
        report_missing(context, set, rule, first_missing, expert);
        first_missing = expert + 1;
        if (!holding.tensor)
            continue;
        check_shape(context, rule, holding.tensor, expected);
        if (expected.rank > 0 && set->use != PT_USE_CONSTANT && !context->model->gguf)
            pt_mark_integer_weight(context->model->pack, holding.tensor);
    }
    report_missing(context, set, rule, first_missing, count);
}

/* The share of the form's tensors that the pack has. */
static double share_stored(const struct pt_layer_context *context, const struct pt_rule *form)
{
    uint64_t stored = 0;
    uint64_t all = 0;
    for (const struct pt_rule *rule = form; rule->name; rule++) {
        uint64_t count = pt_context_count(context, rule);
        for (uint64_t expert = 0; expert < count; expert++)
            stored += pt_context_holds(context, rule, expert);
        all += count;
    }
    return stored ? (double)stored / (double)all : 0;
}

static size_t choose_form(const struct pt_layer_context *context, const struct pt_rule_set *set)
{
    size_t best = 0;
    double most = 0;
    for (size_t form = 1; form < PT_MAX_FORMS && set->forms[form]; form++) {
        double share = share_stored(context, set->forms[form]);
        best = share > most ? form : best;
        most = PT_MAX(share, most);
    }
    return best && share_stored(context, set->forms[0]) < most ? best : 0;
}

/* Refuses the tensors of a form that the layer may not have: it is in the form `chosen`, or in none. */
static void refuse_form(const struct pt_layer_context *context, const struct pt_rule_set *set,
                        const struct pt_rule *form, const struct pt_rule *chosen)
{
    struct pt_pack *pack = context->model->pack;
    struct pt_text why = {.findings = pack->findings};
    for (const struct pt_rule *rule = form; rule->name; rule++) {
        for (uint64_t expert = 0; expert < pt_context_count(context, rule); expert++) {
            struct pt_holding holding =
                pt_find_holding(context->model, pt_context_name(context, rule, expert));
            if (holding.tensor && *expected_flag(context, holding.tensor))
                continue; /* two forms share it */
            const struct pt_tensor *tensor = mark_expected(context, holding);
            if (!tensor)
                continue;
            pt_text_clear(&why);
            if (chosen) {
                pt_text_format(&why, "its layer holds these weights in another form, as %s",
                               pt_context_name(context, chosen, 0).text);
            } else {
                pt_text_format(&why, "the %s rules have it only where ", context->model->family->model_type);
                describe_condition(context, set->when, &why);
            }
            pt_report(pack->findings, PT_MISPLACED_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is stored, but %s", pt_text_string(&why));
        }
    }
    pt_text_free(&why);
}

static bool is_switched_off(const struct pt_layer_context *context, const struct pt_rule_set *set)
{
    const struct pt_model *model = context->model;
    if (!set->only_if || model->biases_optional)
        return false;
    return model->gguf ? share_stored(context, set->forms[0]) == 0 : !pt_model_value(model, set->only_if);
}

static void check_layer(const struct pt_layer_context *context)
{
    for (const struct pt_rule_set *set = context->rule_sets; set->forms[0]; set++) {
        if (is_switched_off(context, set))
            continue;
        bool applies = pt_context_has(context, set);
        const struct pt_rule *chosen = applies ? set->forms[choose_form(context, set)] : NULL;
        for (const struct pt_rule *rule = chosen; rule && rule->name; rule++)
            check_rule(context, set, rule);
        if (chosen && chosen != set->forms[0] && set->others_are_foreign)
            pt_report(context->model->pack->findings, PT_FOREIGN_LAYOUT, NULL,
                      pt_context_name(context, chosen, 0).text,
                      "and its neighbours are cut otherwise than the publisher's %s", set->forms[0]->name);
        for (size_t form = 0; (applies || set->never_else) && form < PT_MAX_FORMS; form++) {
            if (set->forms[form] && set->forms[form] != chosen)
                refuse_form(context, set, set->forms[form], chosen);
        }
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
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (!expected[i] && tensor->slice == 0 && !pt_ends_with(tensor->name, ".position_ids"))
            pt_report(pack->findings, PT_EXTRA_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is no part of a %s model with these settings; it is kept%s", family->model_type,
                      tensor->codec == PT_CODEC_TRELLIS ? ", with any padding that EXL3 gave it" : "");
    }
    free(expected);

    const struct pt_tensor *head = find_by_scope(model, PT_SCOPE_HEAD);
    const struct pt_tensor *embedding = find_by_scope(model, PT_SCOPE_EMBEDDING);
    if (head && embedding && pt_model_value(model, "tie_word_embeddings")) {
        pack->tied_head = head->name;
        pack->tied_embedding = embedding->name;
    }
    pack->family_rules = true;
}
