/* A model's sizes, each with its witnesses. */
#include <inttypes.h>

#include "geometry/model.h"
#include "geometry/ngram.h"

/* A size as the settings give it, before the shapes have had their say. */
struct reading {
    const struct pt_model *model;
    const struct pt_variable *size;
    size_t index;
    struct pt_fact *fact; /* NULL for a model that is recalled */
    uint64_t value;
};

static struct reading reading_of(const struct pt_model *model, const struct pt_variable *size)
{
    size_t index = (size_t)(size - model->family->variables);
    return (struct reading){model, size, index, model->memory->facts[index], 0};
}

static bool is(const struct pt_variable *size, const char *name)
{
    return pt_equal(size->name, name);
}

static bool fits(const struct pt_variable *size, struct pt_result value)
{
    return pt_is_count(value) && value.number >= !size->may_be_zero &&
           value.number <= (double)PT_MAX_DIMENSION;
}

static bool take_formula(struct reading *reading, const char *formula, struct pt_result value,
                         const char *witness)
{
    const struct pt_model *model = reading->model;
    struct pt_scope scope = pt_model_scope(model);
    struct pt_text text = {.findings = model->pack->findings};
    bool is_default = pt_equal(witness, PT_DEFAULT_WITNESS);
    pt_spell_formula(&scope, formula, false, &text);
    const char *spelt = reading->fact ? pt_arena_string(&model->pack->arena, pt_text_string(&text)) : NULL;
    pt_text_add(&text, ", comes to ");
    pt_describe_result(value, &text);
    bool ok = value.kind &&
              (fits(reading->size, value) ||
               pt_model_refuse(model, "%s is not stated, and %s, %s", reading->size->key_in_config,
                               is_default ? "its default" : "what stands for it", pt_text_string(&text)));
    pt_text_free(&text);
    model->memory->defaults[reading->index] = is_default ? spelt : NULL;
    reading->value = ok ? (uint64_t)value.number : 0;
    if (ok)
        pt_witness_add(reading->fact, (struct pt_witness){witness,
                                                          {.kind = PT_VALUE_COUNT, .count = reading->value},
                                                          is_default ? spelt : NULL});
    return ok;
}

static bool take_default(struct reading *reading, const char *formula)
{
    return take_formula(reading, formula, pt_model_evaluate(reading->model, formula), PT_DEFAULT_WITNESS);
}

static bool state_from_config(struct reading *reading)
{
    const struct pt_model *model = reading->model;
    const struct pt_variable *size = reading->size;
    const cJSON *own = pt_model_find_setting(model, size);
    if (!pt_unless_null(own)) {
        struct pt_result spelt = size->from ? pt_model_evaluate(model, size->from) : pt_result_of(NULL);
        return spelt.kind != PT_NULL
                   ? take_formula(reading, size->from, spelt, "config")
                   : take_default(reading, own && size->if_null ? size->if_null : size->formula);
    }
    for (const cJSON *key = size->also ? size->also->child : NULL; key; key = key->next) {
        const cJSON *other = pt_model_stated(model, key->valuestring);
        if (other && other != own && !pt_model_read_count(model, other, !size->may_be_zero, &reading->value))
            return false;
        if (other && other != own)
            pt_witness_count(reading->fact, key->valuestring, reading->value);
    }
    if (!pt_model_read_count(model, own, !size->may_be_zero, &reading->value))
        return false;
    pt_witness_count(reading->fact, "config", reading->value);
    return true;
}

/* What the tensors say of a size, before any division. `was_cut` is set if that is only the config's size, to
 * which the reader cut a trellis. */
static bool measure(const struct pt_model *model, const struct pt_variable *size, uint64_t *value,
                    bool *was_cut)
{
    *was_cut = false;
    if (is(size, "num_hidden_layers")) {
        *value = model->named_layers;
        return !model->pack->incomplete;
    }
    struct pt_place place = {.rule = pt_family_rule(model->family, size->shown_by.rule)};
    const struct pt_tensor *tensor = place.rule ? pt_model_tensor(model, place) : NULL;
    while (place.rule && !tensor && ++place.layer < PT_MIN(model->named_layers, PT_MAX_LAYERS))
        tensor = pt_model_tensor(model, place);
    if (!tensor || size->shown_by.axis >= tensor->shape.rank)
        return false;
    *value = tensor->shape.dims[size->shown_by.axis];
    *was_cut = tensor->codec == PT_CODEC_TRELLIS && *value % PT_TRELLIS_SIDE != 0;
    return true;
}

/* Ollama's converter keeps the token for an image, which a model without sight has no row for. */
static bool lists_rowless_token(const struct reading *reading, uint64_t tokens)
{
    const struct pt_model *model = reading->model;
    uint64_t rows = 0;
    if (!model->family->has_rowless_token || !measure(model, reading->size, &rows, &(bool){0}) ||
        rows + 1 != tokens)
        return false;
    if (reading->fact)
        pt_report(model->pack->findings, PT_NONSTANDARD_GGUF, model->config->file, NULL,
                  "lists %" PRIu64 " tokens, which is one more than its embedding has rows", tokens);
    return true;
}

static bool take_from_shapes(struct reading *reading)
{
    const struct pt_model *model = reading->model;
    const struct pt_variable *size = reading->size;
    bool shown = !size->shown_by.per && measure(model, size, &reading->value, &(bool){0});
    if (shown ? fits(size, pt_whole(reading->value)) : size->may_be_zero)
        return true;
    if (!size->keys && !size->back && !shown)
        return take_default(reading, size->formula);
    const char *key = size->keys ? size->keys->name : size->name;
    model->memory->has_failed = true;
    if (shown && !model->pack->incomplete)
        (void)pt_model_refuse(model, "has no key %s.%s, and its tensors show %" PRIu64 ", which cannot be %s",
                              model->architecture, key, reading->value, size->key_in_config);
    else if (!model->pack->incomplete)
        (void)pt_model_refuse(model, "has no key %s.%s, and no tensor that shows it", model->architecture,
                              key);
    return false;
}

static bool state_from_keys(struct reading *reading, bool *known)
{
    const struct pt_model *model = reading->model;
    const struct pt_variable *size = reading->size;
    if (size->back) {
        struct pt_result value = pt_model_evaluate(model, size->back);
        *known = value.kind != PT_NULL;
        return !*known || take_formula(reading, size->back, value, "keys");
    }
    bool ok = true;
    for (const struct pt_key *key = size->keys; key; key = key->next) {
        const cJSON *setting = pt_model_key(model, key);
        uint64_t value = 0;
        if (setting && pt_model_read_count(model, setting, !size->may_be_zero, &value)) {
            value = is(size, "num_hidden_layers") ? value - PT_MIN(value, model->drafts) : value;
            pt_witness_count(reading->fact, setting->string, value);
        } else if (setting) {
            ok = false;
        }
        if (key != size->keys)
            continue;
        *known = setting || size->absent;
        reading->value = value;
        ok = setting || !size->absent ? ok : take_default(reading, size->absent);
    }
    return ok;
}

static bool state_from_gguf(struct reading *reading)
{
    bool known = false;
    bool ok = state_from_keys(reading, &known);
    const cJSON *tokens = pt_config_find(reading->model->config, "tokenizer.ggml.tokens");
    uint64_t listed = pt_setting_length(tokens);
    if (is(reading->size, "vocab_size") && !reading->size->back && cJSON_IsArray(tokens) &&
        !lists_rowless_token(reading, listed)) {
        pt_witness_count(reading->fact, "token list", listed);
        reading->value = known ? reading->value : listed;
        known = reading->value != 0;
    }
    return ok && (known || take_from_shapes(reading));
}

struct pt_result pt_model_resolve_size(const struct pt_model *model, const struct pt_variable *size)
{
    struct reading reading = reading_of(model, size);
    return (model->gguf ? state_from_gguf : state_from_config)(&reading) ? pt_whole(reading.value)
                                                                         : (struct pt_result){0};
}

static void read_names(struct pt_model *model)
{
    for (size_t i = 0; i < model->pack->tensors.count; i++) {
        const struct pt_tensor *tensor = pt_tensor_in_turn(model->pack, i);
        if (tensor->slice)
            continue;
        struct pt_place place = pt_family_match(model->family, model->prefix, tensor->name);
        place = place.rule || !model->gguf ? place : pt_match_gguf(&model->family->trunk, tensor->name);
        if (!place.rule || place.rule->scope != PT_SCOPE_LAYER ||
            (model->drafts && place.layer >= model->layers))
            continue;
        model->named_layers = PT_MAX(model->named_layers, place.layer + 1);
        if (place.rule->count && place.rule->group->use == PT_USE_ROUTED)
            model->named_experts = PT_MAX(model->named_experts, place.expert + 1);
    }
}

/* A head size that defaults to width / heads cannot then witness the number of heads. */
static bool is_circular(const struct pt_model *model, const struct pt_variable *size)
{
    const struct pt_variable *per = pt_family_variable(model->family, size->shown_by.per);
    const char *formula = per ? model->memory->defaults[per - model->family->variables] : NULL;
    return formula && strstr(formula, size->key_in_config);
}

static void add_tensor_witnesses(const struct pt_model *model, const struct pt_variable *size,
                                 struct pt_fact *fact)
{
    const char *witness = is(size, "num_hidden_layers") ? "tensor names" : "tensor shapes";
    const char *per = size->shown_by.per;
    uint64_t divisor = per ? pt_model_value(model, per) : 1;
    uint64_t value = 0;
    bool was_cut = false;
    if (is(size, "num_experts") && model->named_experts && !model->pack->incomplete)
        pt_witness_count(fact, model->gguf ? "stacked experts" : "tensor names", model->named_experts);
    if (!measure(model, size, &value, &was_cut) || divisor == 0 || (per && is_circular(model, size)))
        return;
    if (was_cut)
        pt_witness_abstain(fact, witness, "abstained: they are padded");
    else if (value % divisor == 0)
        pt_witness_count(fact, witness, value / divisor);
    else
        pt_witness_abstain(fact, witness,
                           pt_arena_format(&model->pack->arena,
                                           "abstained: %" PRIu64 " rows are no multiple of %s", value, per));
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

/* Other sizes may loop over the layers, so those come first. */
static bool read_sizes(struct pt_model *model)
{
    uint64_t layers = 0;
    struct pt_scope scope = pt_model_scope(model);
    bool ok = pt_scope_count(&scope, "num_hidden_layers", &layers);
    model->layers = PT_MIN(layers, PT_MAX_LAYERS);
    if (ok)
        pt_model_count_drafts(model);
    for (size_t i = 0; i < model->family->variable_count; i++) {
        if (model->family->variables[i].is_size)
            ok &= pt_model_evaluate(model, model->family->variables[i].name).kind != PT_NO_VALUE;
    }
    model->experts = pt_model_value(model, "num_experts");
    return ok && pt_model_check_limits(model, layers, model->experts) &&
           (model->drafts == 0 || pt_model_check_limits(model, model->drafts, model->experts));
}

static bool check_others(struct pt_model *model)
{
    bool ok = pt_model_check_settings(model);
    ok &= pt_model_check_requirements(model, PT_ON_READING);
    return ok && (!model->family->has_ngram_hook || pt_ngram_check(model));
}

bool pt_model_read_dimensions(struct pt_model *model)
{
    const struct pt_family *family = model->family;
    struct pt_fact **facts = model->memory->facts;
    read_names(model);
    for (size_t i = 0; i < family->variable_count; i++) {
        facts[i] = family->variables[i].is_size ? pt_add_fact(model->pack, family->variables[i].key_in_config)
                                                : NULL;
        if (family->variables[i].is_size && !facts[i])
            return false;
    }
    bool ok = read_sizes(model);
    for (size_t i = 0; i < family->variable_count; i++) {
        if (!facts[i])
            continue;
        add_tensor_witnesses(model, &family->variables[i], facts[i]);
        pt_fact_settle(facts[i], PT_WITNESS_CONFLICT, model->config->file, model->pack->findings);
    }
    if (!ok || !check_others(model))
        return false;
    pt_model_witness_drafts(model);
    if (family->has_ngram_hook)
        pt_ngram_witness(model);
    return true;
}

bool pt_model_recall(struct pt_model *model, const struct pt_pack *pack, const struct pt_config *config)
{
    *model = (struct pt_model){0};
    const struct pt_family *family = pt_applied_family(pack);
    if (!family || !pt_model_begin(model, pack, family, config))
        return false;
    size_t errors = pack->findings->errors;
    if (model->gguf) {
        pt_model_count_gguf_drafts(model);
        read_names(model);
    } else {
        const struct pt_prefix *prefix = pt_family_prefix(family, pack);
        model->prefix = prefix ? prefix : model->prefix;
    }
    /* Not every format has a config that states the sizes, and an adapter may change one. */
    for (size_t i = 0; (!model->gguf || pack->unmerged) && i < family->variable_count; i++) {
        const struct pt_variable *size = &family->variables[i];
        struct pt_value fact =
            size->is_size ? pt_ledger_value(&pack->ledger, size->key_in_config) : (struct pt_value){0};
        if (fact.kind == PT_VALUE_COUNT && fits(size, pt_whole(fact.count)))
            pt_model_set(model, size->name, pt_whole(fact.count));
    }
    return read_sizes(model) && (!family->has_ngram_hook || check_others(model)) &&
           pack->findings->errors == errors;
}
