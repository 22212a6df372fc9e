#include "geometry/model.h"

#include <inttypes.h>

#define MAX_DIMENSION ((uint64_t)UINT32_MAX) /* so that the product of two cannot overflow */

/* A dimension as the settings give it, before the shapes have had their say. */
struct stated {
    struct pt_fact *fact;
    const char *formula; /* if it is a default */
    bool from_shapes;    /* nothing states it */
};

static bool read_size(const struct pt_model *model, const struct pt_setting *setting, uint64_t *value)
{
    *value = setting->count;
    if (setting->kind == PT_SETTING_COUNT && *value > 0 && *value <= MAX_DIMENSION)
        return true;
    if (setting->kind == PT_SETTING_COUNT || setting->kind == PT_SETTING_REAL)
        return pt_fail(model->pack->findings, PT_BAD_CONFIG, model->settings->file, NULL,
                       "%s is %.15g, but must be a whole number from 1 to %" PRIu64, setting->key,
                       setting->real, MAX_DIMENSION);
    return pt_fail(model->pack->findings, PT_BAD_CONFIG, model->settings->file, NULL,
                   "%s is %s, but must be a number", setting->key,
                   setting->kind == PT_SETTING_TEXT ? "a string" : "not a number");
}

static bool take_default(struct pt_model *model, struct stated *stated, const char *formula, uint64_t *value)
{
    stated->formula = formula;
    if (!pt_formula_evaluate(formula, &model->variables, value))
        return false; /* a dimension that it needs was refused */
    if (*value == 0 || *value > MAX_DIMENSION)
        return pt_fail(model->pack->findings, PT_BAD_CONFIG, model->settings->file, NULL,
                       "%s is not stated, and its default, %s, comes to %" PRIu64, stated->fact->name,
                       formula, *value);
    pt_witness_add(stated->fact,
                   (struct pt_witness){"family default", {.kind = PT_VALUE_COUNT, .count = *value}, formula});
    return true;
}

static const struct pt_default *find_default(const struct pt_family *family, const char *name)
{
    const struct pt_default *found = family->defaults;
    while (found->name && !pt_equal(found->name, name))
        found++;
    return found;
}

static bool state_from_config(struct pt_model *model, const struct pt_dimension *dimension,
                              struct stated *stated, uint64_t *value)
{
    const struct pt_setting *setting = pt_settings_find(model->settings, dimension->name);
    if (setting && setting->kind != PT_SETTING_NULL) {
        if (!read_size(model, setting, value))
            return false;
        pt_witness_count(stated->fact, "config", *value);
        return true;
    }
    const struct pt_default *fallback = find_default(model->family, dimension->name);
    return take_default(model, stated, setting && fallback->if_null ? fallback->if_null : fallback->absent,
                        value);
}

static bool state_from_gguf(struct pt_model *model, const struct pt_dimension *dimension,
                            struct stated *stated, uint64_t *value)
{
    bool ok = true;
    for (size_t i = 0; i < PT_COUNT(dimension->gguf_keys) && dimension->gguf_keys[i]; i++) {
        /* Only the llama architecture must rotate its whole head. */
        if (pt_after_prefix(dimension->gguf_keys[i], "rope.") && !model->family->gguf_interleaves_rope)
            continue;
        const struct pt_setting *setting = pt_settings_find_under(
            model->settings, model->family->gguf_architecture, dimension->gguf_keys[i]);
        uint64_t size = 0;
        if (setting && read_size(model, setting, &size))
            pt_witness_count(stated->fact, setting->key, size);
        else if (setting)
            ok = false;
        else if (i == 0 && dimension->gguf_absent)
            ok = take_default(model, stated, dimension->gguf_absent, &size);
        if (i == 0)
            *value = size;
    }
    const struct pt_setting *tokens = pt_settings_find(model->settings, "tokenizer.ggml.tokens");
    if (dimension->role == PT_DIMENSION_VOCABULARY && tokens && tokens->kind == PT_SETTING_LIST) {
        pt_witness_count(stated->fact, "token list", tokens->count);
        *value = *value ? *value : tokens->count;
    }
    stated->from_shapes = *value == 0;
    return ok;
}

/* One more than the highest layer number. */
static bool count_layers(const struct pt_model *model, uint64_t *layers)
{
    *layers = 0;
    for (size_t i = 0; i < model->pack->tensors.count; i++) {
        uint64_t layer = 0;
        const struct pt_rule *rule =
            pt_family_match(model->family, model->prefix, model->pack->tensors.items[i].name, &layer);
        if (rule && rule->scope == PT_SCOPE_LAYER)
            *layers = PT_MAX(*layers, layer + 1);
    }
    return !model->pack->incomplete;
}

/* What the tensors say of a dimension, before any division. */
static bool measure(const struct pt_model *model, const struct pt_dimension *dimension, uint64_t *size)
{
    if (dimension->role == PT_DIMENSION_LAYERS)
        return count_layers(model, size);
    const struct pt_rule *rule = pt_family_rule(model->family, dimension->shown_by.rule);
    const struct pt_tensor *tensor = rule ? pt_model_tensor(model, rule, 0) : NULL;
    if (!tensor || dimension->shown_by.axis >= tensor->shape.rank)
        return false;
    *size = tensor->shape.dims[dimension->shown_by.axis];
    return true;
}

/* A head size that defaults to width / heads cannot then witness the number of heads. */
static bool is_circular(const struct pt_model *model, const struct stated *all,
                        const struct pt_dimension *dimension)
{
    const struct pt_dimension *dimensions = model->family->dimensions;
    for (size_t i = 0; dimensions[i].name; i++) {
        if (pt_equal(dimensions[i].name, dimension->shown_by.per))
            return all[i].formula && strstr(all[i].formula, dimension->name);
    }
    return false;
}

static void add_shape_witness(struct pt_model *model, const struct stated *all, size_t index)
{
    const struct pt_dimension *dimension = &model->family->dimensions[index];
    const char *witness = dimension->role == PT_DIMENSION_LAYERS ? "tensor names" : "tensor shapes";
    const char *per = dimension->shown_by.per;
    uint64_t size = 0;
    uint64_t divisor = 1;
    if (!measure(model, dimension, &size))
        return;
    if (per && (is_circular(model, all, dimension) || !pt_formula_evaluate(per, &model->variables, &divisor)))
        return;
    if (size % divisor == 0)
        pt_witness_count(all[index].fact, witness, size / divisor);
    else
        pt_witness_abstain(all[index].fact, witness,
                           pt_arena_format(&model->pack->arena,
                                           "abstained: %" PRIu64 " rows are no multiple of %s", size, per));
}

static bool read_switches(struct pt_model *model)
{
    bool ok = true;
    for (const struct pt_default *fallback = model->family->defaults; fallback->name; fallback++) {
        bool is_dimension = false;
        for (const struct pt_dimension *dimension = model->family->dimensions; dimension->name; dimension++)
            is_dimension |= pt_equal(dimension->name, fallback->name);
        if (is_dimension)
            continue;
        const struct pt_setting *setting = pt_settings_find(model->settings, fallback->name);
        uint64_t value = setting ? setting->count : 0;
        if (!setting || setting->kind == PT_SETTING_NULL)
            pt_formula_evaluate(fallback->absent, &model->variables, &value);
        else if (setting->kind != PT_SETTING_BOOL && setting->kind != PT_SETTING_COUNT)
            ok = pt_fail(model->pack->findings, PT_BAD_CONFIG, model->settings->file, NULL,
                         "%s must be true or false", fallback->name);
        pt_variables_set(&model->variables, fallback->name, value != 0);
    }
    return ok;
}

static bool state_dimension(struct pt_model *model, const struct pt_dimension *dimension,
                            struct stated *stated)
{
    uint64_t value = 0;
    if (!(model->gguf ? state_from_gguf : state_from_config)(model, dimension, stated, &value))
        return false;
    if (stated->from_shapes && (!measure(model, dimension, &value) || value > MAX_DIMENSION)) {
        if (!model->pack->incomplete)
            pt_report(model->pack->findings, PT_BAD_CONFIG, model->settings->file, NULL,
                      "has no key %s.%s, and no tensor that shows it", model->family->gguf_architecture,
                      dimension->gguf_keys[0]);
        return false;
    }
    pt_variables_set(&model->variables, dimension->name, value);
    if (dimension->role == PT_DIMENSION_LAYERS)
        model->layers = value;
    return true;
}

bool pt_model_read_dimensions(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    const struct pt_dimension *dimensions = model->family->dimensions;
    struct stated stated[PT_MAX_VARIABLES] = {0};
    bool ok = true;
    for (size_t i = 0; dimensions[i].name; i++) {
        stated[i].fact = pt_ledger_add(&pack->ledger, dimensions[i].name, &pack->arena);
        ok &= stated[i].fact && state_dimension(model, &dimensions[i], &stated[i]);
    }
    for (size_t i = 0; dimensions[i].name; i++) {
        add_shape_witness(model, stated, i);
        pt_fact_settle(stated[i].fact, PT_WITNESS_CONFLICT, model->settings->file, pack->findings);
    }
    if (model->layers > PT_MAX_LAYERS)
        ok = pt_fail(pack->findings, PT_LIMIT_EXCEEDED, model->settings->file, NULL,
                     "the model has %" PRIu64 " layers, and the limit is %" PRIu64, model->layers,
                     PT_MAX_LAYERS);
    return (model->gguf || read_switches(model)) && ok;
}
