#include "geometry/model.h"

#include <inttypes.h>

#include "geometry/quantised.h"

/* The start of the names in a rule's module: "model.layers.0.mlp.up_proj." */
static struct pt_rule_name module_of(const struct pt_model *model, const struct pt_rule *rule, uint64_t layer)
{
    struct pt_rule_name name = pt_rule_name(model->family, model->prefix, rule, layer);
    char *dot = strrchr(name.text, '.');
    if (dot)
        dot[1] = '\0';
    return name;
}

static bool is_packed(const struct pt_model *model, const struct pt_rule *rule, uint64_t layer)
{
    return !model->gguf && rule->shape[0] &&
           pt_module_is_packed(model->pack, module_of(model, rule, layer).text);
}

static const struct pt_tensor *find(const struct pt_model *model, const struct pt_rule *rule, uint64_t layer)
{
    return pt_pack_find(model->pack, pt_rule_name(model->family, model->prefix, rule, layer).text);
}

const struct pt_tensor *pt_model_tensor(const struct pt_model *model, const struct pt_rule *rule,
                                        uint64_t layer)
{
    return is_packed(model, rule, layer) ? NULL : find(model, rule, layer);
}

/* "[A*B, C] = [2*3, 4]" */
static void describe_rule(const struct pt_model *model, const struct pt_rule *rule, struct pt_text *text)
{
    for (int substituted = 0; substituted < 2; substituted++) {
        pt_text_add(text, substituted ? " = [" : "[");
        for (unsigned axis = 0; axis < PT_MAX_RULE_RANK && rule->shape[axis]; axis++) {
            pt_text_add(text, axis ? ", " : "");
            if (substituted)
                pt_formula_substitute(rule->shape[axis], &model->variables, text);
            else
                pt_text_add(text, rule->shape[axis]);
        }
        pt_text_add(text, "]");
    }
}

static void check_shape(const struct pt_model *model, const struct pt_rule *rule,
                        const struct pt_tensor *tensor)
{
    uint64_t dims[PT_MAX_RULE_RANK] = {0};
    struct pt_shape expected = {0, dims};
    for (; expected.rank < PT_MAX_RULE_RANK && rule->shape[expected.rank]; expected.rank++)
        pt_formula_evaluate(rule->shape[expected.rank], &model->variables, &dims[expected.rank]);
    if (expected.rank == 0 || pt_shape_equal(tensor->shape, expected))
        return;

    struct pt_text text = {.findings = model->pack->findings};
    if (tensor->stored_name)
        pt_text_format(&text, "(stored as %s) ", tensor->stored_name);
    pt_text_format(&text, "has shape %s, but the %s rules give %s, from ", pt_shape_text(tensor->shape).text,
                   model->family->model_type, pt_shape_text(expected).text);
    describe_rule(model, rule, &text);
    pt_report(model->pack->findings, PT_SHAPE_MISMATCH, pt_pack_file_of(model->pack, tensor), tensor->name,
              "%s", pt_text_string(&text));
    pt_text_free(&text);
}

static bool is_on(const struct pt_model *model, const char *name)
{
    uint64_t value = 0;
    return pt_formula_evaluate(name, &model->variables, &value) && value;
}

static const struct pt_tensor *find_by_scope(const struct pt_model *model, enum pt_rule_scope scope)
{
    for (const struct pt_rule *rule = model->family->rule_sets[0].rules; rule->name; rule++) {
        if (rule->scope == scope)
            return pt_model_tensor(model, rule, 0);
    }
    return NULL;
}

static bool is_required(const struct pt_model *model, const struct pt_rule_set *set,
                        const struct pt_rule *rule)
{
    bool tied = is_on(model, "tie_word_embeddings");
    if (rule->scope == PT_SCOPE_HEAD)
        return model->needs_head && !tied;
    if (rule->scope == PT_SCOPE_EMBEDDING)
        return !tied || !find_by_scope(model, PT_SCOPE_HEAD);
    if (model->biases_optional && pt_ends_with(rule->name, ".bias"))
        return false;
    return !set->optional && !(model->gguf && set->only_if);
}

static void report_missing(const struct pt_model *model, const struct pt_rule_set *set,
                           const struct pt_rule *rule, uint64_t layer)
{
    struct pt_text text = {.findings = model->pack->findings};
    if (model->gguf && rule->scope == PT_SCOPE_LAYER)
        pt_text_format(&text, "(blk.%" PRIu64 ".%s) ", layer, rule->gguf_name);
    else if (model->gguf)
        pt_text_format(&text, "(%s) ", rule->gguf_name);
    pt_text_format(&text, "is missing; the %s rules need it", model->family->model_type);
    if (set->only_if)
        pt_text_format(&text, " because %s is true", set->only_if);
    if (rule->scope == PT_SCOPE_HEAD)
        pt_text_add(&text, " because tie_word_embeddings is false");
    pt_text_add(&text, ", with shape ");
    describe_rule(model, rule, &text);
    pt_report(model->pack->findings, PT_MISSING_TENSOR, NULL,
              pt_rule_name(model->family, model->prefix, rule, layer).text, "%s", pt_text_string(&text));
    pt_text_free(&text);
}

static void check_rule(const struct pt_model *model, const struct pt_rule_set *set,
                       const struct pt_rule *rule, uint64_t layer, bool *expected)
{
    struct pt_pack *pack = model->pack;
    if (is_packed(model, rule, layer)) {
        size_t count = 0;
        const struct pt_named_tensor *members =
            pt_pack_find_prefix(pack, module_of(model, rule, layer).text, &count);
        for (size_t i = 0; i < count; i++)
            expected[pt_pack_index_of(pack, members[i].tensor)] = true;
        return;
    }
    const struct pt_tensor *tensor = find(model, rule, layer);
    if (tensor) {
        expected[pt_pack_index_of(pack, tensor)] = true;
        check_shape(model, rule, tensor);
    } else if (!pack->incomplete && is_required(model, set, rule)) {
        report_missing(model, set, rule, layer);
    }
}

static void check_rules(const struct pt_model *model, bool in_layer, uint64_t layer, bool *expected)
{
    for (const struct pt_rule_set *set = model->family->rule_sets; set->rules; set++) {
        if (set->only_if && !model->gguf && !model->biases_optional && !is_on(model, set->only_if))
            continue;
        for (const struct pt_rule *rule = set->rules; rule->name; rule++) {
            if (in_layer == (rule->scope == PT_SCOPE_LAYER))
                check_rule(model, set, rule, layer, expected);
        }
    }
}

void pt_model_check_shapes(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    bool *expected = pt_alloc(pack->findings, pack->tensors.count, sizeof *expected);
    if (!expected)
        return;
    check_rules(model, false, 0, expected);
    for (uint64_t layer = 0; layer < model->layers; layer++)
        check_rules(model, true, layer, expected);
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (!expected[i] && tensor->slice == 0 && !pt_ends_with(tensor->name, ".position_ids"))
            pt_report(pack->findings, PT_EXTRA_TENSOR, pt_pack_file_of(pack, tensor), tensor->name,
                      "is no part of a %s model with these settings; it is kept", model->family->model_type);
    }
    free(expected);

    const struct pt_tensor *head = find_by_scope(model, PT_SCOPE_HEAD);
    const struct pt_tensor *embedding = find_by_scope(model, PT_SCOPE_EMBEDDING);
    if (head && embedding && is_on(model, "tie_word_embeddings")) {
        pack->tied_head = head->name;
        pack->tied_embedding = embedding->name;
    }
    pack->family_rules = true;
}
