#include "geometry/model.h"

#include <inttypes.h>

/* A dimension as the settings give it, before the shapes have had their say. */
struct stated {
    struct pt_fact *fact;
    const char *formula; /* if it is a default */
    bool from_shapes;    /* nothing states it */
};

struct reading {
    struct pt_model *model;
    uint64_t named_layers, named_experts; /* one more than the highest number in a tensor's name */
    struct stated stated[PT_MAX_VARIABLES];
};

static bool take_default(struct pt_model *model, const struct pt_dimension *dimension, struct stated *stated,
                         const char *formula, uint64_t *value)
{
    stated->formula = formula;
    if (!pt_formula_evaluate(formula, &model->variables, value))
        return false; /* a dimension that it needs was refused */
    if ((*value == 0 && !dimension->may_be_zero) || *value > PT_MAX_DIMENSION)
        return pt_model_refuse(model, "%s is not stated, and its default, %s, comes to %" PRIu64,
                               dimension->name, formula, *value);
    pt_witness_add(stated->fact, (struct pt_witness){
                                     PT_DEFAULT_WITNESS, {.kind = PT_VALUE_COUNT, .count = *value}, formula});
    return true;
}

static bool state_from_config(struct pt_model *model, const struct pt_dimension *dimension,
                              struct stated *stated, uint64_t *value)
{
    const cJSON *own = pt_model_stated(model, dimension->name);
    const cJSON *alias = dimension->alias ? pt_model_stated(model, dimension->alias) : NULL;
    const cJSON *settings[] = {alias, own};
    for (size_t i = 0; i < PT_COUNT(settings); i++) {
        if (settings[i] && !pt_model_read_count(model, settings[i], !dimension->may_be_zero, value))
            return false;
        if (settings[i])
            pt_witness_count(stated->fact, own && i == 0 ? dimension->alias : "config", *value);
    }
    if (own || alias)
        return true;
    bool is_null = pt_model_setting(model, dimension->name) != NULL;
    return take_default(model, dimension, stated,
                        is_null && dimension->if_null ? dimension->if_null : dimension->absent, value);
}

/* Ollama's converter keeps the token for an image, which a model without sight has no row for. */
static bool lists_rowless_token(const struct pt_model *model, const struct pt_dimension *dimension,
                                uint64_t tokens)
{
    if (!model->family->has_rowless_token)
        return false;
    const struct pt_tensor *embedding = pt_model_tensor(
        model, (struct pt_place){.rule = pt_family_rule(model->family, dimension->shown_by.rule)});
    if (!embedding || embedding->shape.rank != 2 || embedding->shape.dims[0] + 1 != tokens)
        return false;
    pt_report(model->pack->findings, PT_NONSTANDARD_GGUF, model->config->file, NULL,
              "lists %" PRIu64 " tokens, which is one more than its embedding has rows", tokens);
    return true;
}

static bool state_from_gguf(struct pt_model *model, const struct pt_dimension *dimension,
                            struct stated *stated, uint64_t *value)
{
    bool ok = true;
    bool known = false;
    for (size_t i = 0; i < PT_COUNT(dimension->gguf_keys) && dimension->gguf_keys[i]; i++) {
        /* Only the llama architecture must rotate its whole head. */
        if (i > 0 && pt_after_prefix(dimension->gguf_keys[i], "rope.") &&
            !model->family->gguf_interleaves_rope)
            continue;
        const cJSON *setting = pt_model_setting(model, dimension->gguf_keys[i]);
        uint64_t size = 0;
        if (setting && pt_model_read_count(model, setting, !dimension->may_be_zero, &size))
            pt_witness_count(stated->fact, setting->string, size);
        else if (setting)
            ok = false;
        else if (i == 0 && dimension->gguf_absent)
            ok = take_default(model, dimension, stated, dimension->gguf_absent, &size);
        if (i == 0) {
            *value = size;
            known = setting || dimension->gguf_absent;
        }
    }
    const cJSON *tokens = pt_config_find(model->config, "tokenizer.ggml.tokens");
    uint64_t listed = pt_setting_length(tokens);
    if (dimension->role == PT_DIMENSION_VOCABULARY && cJSON_IsArray(tokens) &&
        !lists_rowless_token(model, dimension, listed)) {
        pt_witness_count(stated->fact, "token list", listed);
        *value = known ? *value : listed;
        known = *value != 0;
    }
    stated->from_shapes = !known;
    return ok;
}

static void read_names(struct reading *reading)
{
    const struct pt_model *model = reading->model;
    for (size_t i = 0; i < model->pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &model->pack->tensors.items[i];
        if (tensor->slice)
            continue;
        struct pt_place place = pt_family_match(model->family, model->prefix, tensor->name);
        if (!place.rule || place.rule->scope != PT_SCOPE_LAYER)
            continue;
        reading->named_layers = PT_MAX(reading->named_layers, place.layer + 1);
        if (pt_rule_is_per_expert(place.rule))
            reading->named_experts = PT_MAX(reading->named_experts, place.expert + 1);
    }
}

/* What the tensors say of a dimension, before any division. `was_cut` is set if that is only the config's
 * size, to which the reader cut a trellis. */
static bool measure(const struct reading *reading, const struct pt_dimension *dimension, uint64_t *size,
                    bool *was_cut)
{
    *was_cut = false;
    const struct pt_model *model = reading->model;
    if (dimension->role == PT_DIMENSION_LAYERS) {
        *size = reading->named_layers;
        return !model->pack->incomplete;
    }
    struct pt_place place = {.rule = pt_family_rule(model->family, dimension->shown_by.rule)};
    const struct pt_tensor *tensor = place.rule ? pt_model_tensor(model, place) : NULL;
    while (place.rule && !tensor && ++place.layer < PT_MIN(reading->named_layers, PT_MAX_LAYERS))
        tensor = pt_model_tensor(model, place);
    if (!tensor || dimension->shown_by.axis >= tensor->shape.rank)
        return false;
    *size = tensor->shape.dims[dimension->shown_by.axis];
    *was_cut = tensor->codec == PT_CODEC_TRELLIS && *size % PT_TRELLIS_SIDE != 0;
    return true;
}

/* A head size that defaults to width / heads cannot then witness the number of heads. */
static bool is_circular(const struct reading *reading, const struct pt_dimension *dimension)
{
    const struct pt_dimension *dimensions = reading->model->family->dimensions;
    for (size_t i = 0; dimensions[i].name; i++) {
        if (pt_equal(dimensions[i].name, dimension->shown_by.per))
            return reading->stated[i].formula && strstr(reading->stated[i].formula, dimension->name);
    }
    return false;
}

static void add_tensor_witnesses(const struct reading *reading, size_t index)
{
    struct pt_model *model = reading->model;
    struct pt_fact *fact = reading->stated[index].fact;
    const struct pt_dimension *dimension = &model->family->dimensions[index];
    const char *witness = dimension->role == PT_DIMENSION_LAYERS ? "tensor names" : "tensor shapes";
    const char *per = dimension->shown_by.per;
    uint64_t divisor = per ? pt_model_value(model, per) : 1;
    uint64_t size = 0;
    bool was_cut = false;
    if (dimension->role == PT_DIMENSION_EXPERTS && reading->named_experts && !model->pack->incomplete)
        pt_witness_count(fact, model->gguf ? "stacked experts" : "tensor names", reading->named_experts);
    if (!measure(reading, dimension, &size, &was_cut) || divisor == 0 ||
        (per && is_circular(reading, dimension)))
        return;
    if (was_cut)
        pt_witness_abstain(fact, witness, "abstained: they are padded");
    else if (size % divisor == 0)
        pt_witness_count(fact, witness, size / divisor);
    else
        pt_witness_abstain(fact, witness,
                           pt_arena_format(&model->pack->arena,
                                           "abstained: %" PRIu64 " rows are no multiple of %s", size, per));
}

static void set_dimension(struct pt_model *model, const struct pt_dimension *dimension, uint64_t value)
{
    pt_variables_set(&model->variables, dimension->name, value);
    if (dimension->role == PT_DIMENSION_LAYERS)
        model->layers = value;
    if (dimension->role == PT_DIMENSION_EXPERTS) {
        model->experts = value;
        pt_variables_set(&model->variables, "experts", value); /* for the rules that families share */
    }
}

static bool state_dimension(struct reading *reading, size_t index)
{
    struct pt_model *model = reading->model;
    const struct pt_dimension *dimension = &model->family->dimensions[index];
    struct stated *stated = &reading->stated[index];
    uint64_t value = 0;
    if (!(model->gguf ? state_from_gguf : state_from_config)(model, dimension, stated, &value))
        return false;
    if (stated->from_shapes) {
        bool was_cut = false;
        bool shown = !dimension->shown_by.per && measure(reading, dimension, &value, &was_cut);
        if (shown && (value > PT_MAX_DIMENSION || (value == 0 && !dimension->may_be_zero)))
            return !model->pack->incomplete &&
                   pt_model_refuse(
                       model, "has no key %s.%s, and its tensors show %" PRIu64 ", which cannot be %s",
                       model->family->gguf_architecture, dimension->gguf_keys[0], value, dimension->name);
        if (!shown && !dimension->may_be_zero)
            return !model->pack->incomplete &&
                   pt_model_refuse(model, "has no key %s.%s, and no tensor that shows it",
                                   model->family->gguf_architecture, dimension->gguf_keys[0]);
    }
    set_dimension(model, dimension, value);
    return true;
}

bool pt_model_check_limits(const struct pt_model *model, uint64_t layers, uint64_t experts)
{
    struct pt_findings *findings = model->pack->findings;
    if (layers > PT_MAX_LAYERS)
        return pt_fail(findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "the model has %" PRIu64 " layers, and the limit is %" PRIu64, layers, PT_MAX_LAYERS);
    if (experts > PT_MAX_EXPERTS || experts * layers > PT_MAX_TENSORS / 3)
        return pt_fail(findings, PT_LIMIT_EXCEEDED, model->config->file, NULL,
                       "the model has %" PRIu64 " experts in each of %" PRIu64
                       " layers, and the limits are %" PRIu64 " in a layer and %" PRIu64 " in all",
                       experts, layers, PT_MAX_EXPERTS, PT_MAX_TENSORS / 3);
    return true;
}

static bool derive(struct pt_model *model)
{
    return pt_model_check_limits(model, model->layers, model->experts) &&
           (!model->family->derive || model->family->derive(model));
}

/* MTP blocks that are numbered on from the layers are none of them. */
static void discount_draft_blocks(struct reading *reading)
{
    const struct pt_model *model = reading->model;
    for (const struct pt_submodel *submodel = model->family->submodels; submodel && submodel->rule_sets;
         submodel++) {
        if (!submodel->prefixes[0] &&
            reading->named_layers == model->layers + pt_model_value(model, submodel->layer_count))
            reading->named_layers = model->layers;
    }
}

bool pt_model_read_dimensions(struct pt_model *model)
{
    struct pt_pack *pack = model->pack;
    const struct pt_dimension *dimensions = model->family->dimensions;
    struct reading reading = {.model = model};
    read_names(&reading);
    bool ok = true;
    for (size_t i = 0; dimensions[i].name; i++) {
        reading.stated[i].fact = pt_add_fact(pack, dimensions[i].name);
        ok &= reading.stated[i].fact && state_dimension(&reading, i);
    }
    ok &= pt_model_read_others(model);
    discount_draft_blocks(&reading);
    for (size_t i = 0; dimensions[i].name; i++) {
        add_tensor_witnesses(&reading, i);
        pt_fact_settle(reading.stated[i].fact, PT_WITNESS_CONFLICT, model->config->file, pack->findings);
    }
    if (!ok || !derive(model))
        return false;
    if (model->family->witness)
        model->family->witness(model);
    return true;
}

bool pt_model_recall(struct pt_model *model, const struct pt_pack *pack, const struct pt_config *config)
{
    /* Nothing from here on changes the pack. */
    *model = (struct pt_model){(struct pt_pack *)pack, pt_family_of_source(pack->family, config->is_gguf),
                               .config = config, .gguf = config->is_gguf};
    model->prefix = model->family ? pt_family_prefix(model->family, pack) : NULL;
    if (!model->prefix)
        return false;
    for (const struct pt_dimension *dimension = model->family->dimensions; dimension->name; dimension++) {
        uint64_t value = pt_ledger_value(&pack->ledger, dimension->name).count;
        if (value > PT_MAX_DIMENSION || (value == 0 && !dimension->may_be_zero))
            return false;
        set_dimension(model, dimension, value);
    }
    size_t errors = pack->findings->errors;
    return pt_model_read_others(model) && derive(model) && pack->findings->errors == errors;
}
