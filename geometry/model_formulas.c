/* What the names in a family's formulas mean for one model. */
#include "geometry/layer_context.h"
#include "geometry/ngram.h"
#include "geometry/rope.h"

enum built_in { DRAFT, DRAFTS, ROTATED, IN_GGUF, NO_BUILT_IN };

static enum built_in find_built_in(const char *name)
{
    static const char *const names[] = {"draft", "drafts", "rotated", "in_gguf"};
    enum built_in found = DRAFT;
    while (found < NO_BUILT_IN && !pt_equal(names[found], name))
        found++;
    return found;
}

static bool is_stored_value(const char *name)
{
    return pt_after_prefix(name, "config.") || pt_after_prefix(name, "text.") ||
           pt_after_prefix(name, "gguf.") || pt_after_prefix(name, "file.");
}

bool pt_model_knows_name(const struct pt_family *family, const char *name)
{
    return pt_family_variable(family, name) || find_built_in(name) != NO_BUILT_IN || is_stored_value(name) ||
           (pt_is_projector(family) && pt_after_prefix(name, "model.")) ||
           (family->has_ngram_hook && pt_ngram_has_name(name));
}

static struct pt_result stored_value(const struct pt_model *model, const char *name)
{
    const char *key = strchr(name, '.') + 1;
    if (model->gguf != (*name == 'g' || *name == 'f'))
        return pt_result_of(NULL);
    return pt_result_of(*name == 'g' || *name == 't' ? pt_model_setting(model, key)
                                                     : pt_config_find(model->config, key));
}

static struct pt_result value_of(const struct pt_scope *scope, const struct pt_variable *variable)
{
    const struct pt_model *model = scope->owner;
    struct pt_model_memory *memory = model->memory;
    size_t index = (size_t)(variable - model->family->variables);
    if (memory->is_known[index])
        return memory->values[index];
    uint64_t local_reads = memory->formulas.local_reads;
    struct pt_result value = !variable->key_in_config ? pt_evaluate(variable->formula, scope)
                             : variable->is_size      ? pt_model_resolve_size(model, variable)
                                                      : pt_model_resolve_setting(scope, variable);
    /* A setting that was refused is not asked again, so it is reported once. */
    bool is_settled = variable->key_in_config && (!variable->each_layer || (!value.kind && scope->in_layer));
    memory->formulas.local_reads = is_settled ? local_reads : memory->formulas.local_reads;
    memory->is_known[index] = memory->formulas.local_reads == local_reads;
    memory->values[index] = value;
    return value;
}

static struct pt_result value_in_language_model(const struct pt_model *language, const char *name)
{
    if (!language || !pt_family_variable(language->family, name))
        return pt_result_of(NULL);
    struct pt_scope scope = pt_model_scope(language);
    return pt_evaluate(name, &scope);
}

static struct pt_result look_up(const struct pt_scope *scope, const char *name)
{
    const struct pt_model *model = scope->owner;
    const struct pt_variable *variable = pt_family_variable(model->family, name);
    if (variable)
        return value_of(scope, variable);
    if (is_stored_value(name))
        return stored_value(model, name);
    if (pt_after_prefix(name, "model."))
        return value_in_language_model(model->language, strchr(name, '.') + 1);
    switch (find_built_in(name)) {
    case DRAFT:
        scope->memory->local_reads++;
        return pt_switch(scope->in_layer && scope->layer >= model->layers);
    case DRAFTS:
        return pt_whole(model->drafts);
    case ROTATED:
        return pt_rotated_width(scope);
    case IN_GGUF:
        return pt_switch(model->gguf);
    default:
        return model->family->has_ngram_hook ? pt_ngram_value(scope, name) : (struct pt_result){0};
    }
}

static struct pt_result list_values(const struct pt_model *model, const struct pt_tensor *tensor)
{
    struct pt_model_memory *memory = model->memory;
    if (!memory->read_values || tensor->elements > PT_MAX_SETTING_ITEMS || !pt_tensor_is_decodable(tensor))
        return pt_result_of(NULL);
    float values[PT_MAX_SETTING_ITEMS];
    struct pt_result list = {.kind =
                                 memory->read_values(model->pack, tensor, values) ? PT_LIST : PT_NO_VALUE};
    memory->formulas.steps += tensor->elements * sizeof(cJSON);
    for (uint64_t i = 0; list.kind && i < tensor->elements; i++)
        pt_result_append(&list, (struct pt_result){PT_REAL, .number = values[i]}, &memory->formulas.arena);
    return list;
}

static struct pt_result ask_in(const struct pt_layer_context *context, const char *function, const char *name,
                               uint64_t axis)
{
    for (const struct pt_group *group = context->submodel->groups; group; group = group->next) {
        const struct pt_rule *rule = pt_group_rule(group, name);
        context->scope.memory->steps += 4;
        if (!rule || (group->in_layer && !context->scope.in_layer))
            continue;
        if (*function == 'h' && pt_context_holds_group(context, group))
            return pt_switch(true);
        const struct pt_tensor *tensor = *function == 'h' ? NULL : pt_context_tensor(context, rule);
        if (tensor && *function == 'v')
            return list_values(context->model, tensor);
        if (tensor && axis < tensor->shape.rank && tensor->shape.dims[axis] <= PT_MAX_DIMENSION)
            return pt_whole(tensor->shape.dims[axis]);
    }
    return *function == 'h' ? pt_switch(false) : pt_result_of(NULL);
}

/* Outside a layer, the first layer that has the tensor answers. */
static struct pt_result ask_of_tensor(const struct pt_scope *scope, const char *function, const char *name,
                                      uint64_t axis)
{
    const struct pt_model *model = scope->owner;
    struct pt_layer_context context = pt_context_at(*scope);
    struct pt_result answer = ask_in(&context, function, name, axis);
    for (uint64_t layer = 0;
         !scope->in_layer && answer.kind && !pt_is_true(answer) && layer < model->layers + model->drafts;
         layer++) {
        context = pt_context_at(pt_layer_scope(model, layer));
        answer = ask_in(&context, function, name, axis);
    }
    return answer;
}

struct pt_scope pt_model_scope(const struct pt_model *model)
{
    return (struct pt_scope){model, look_up, ask_of_tensor, .memory = &model->memory->formulas};
}

struct pt_scope pt_layer_scope(const struct pt_model *model, uint64_t layer)
{
    struct pt_scope scope = pt_model_scope(model);
    scope.in_layer = true;
    scope.layer = layer;
    return scope;
}

bool pt_model_begin(struct pt_model *model, const struct pt_pack *pack, const struct pt_family *family,
                    const struct pt_config *config)
{
    /* Only the reading of a pack changes it. */
    *model = (struct pt_model){(struct pt_pack *)pack,
                               family,
                               family->trunk.prefixes,
                               config,
                               config->is_gguf ? pt_config_text(config, "general.architecture") : NULL,
                               .gguf = config->is_gguf,
                               .memory = pt_alloc(pack->findings, 1, sizeof *model->memory)};
    if (model->gguf && !model->architecture)
        model->architecture = "";
    if (model->memory)
        model->memory->formulas.arena.findings = pack->findings;
    return model->memory != NULL;
}

void pt_model_free(struct pt_model *model)
{
    if (model->memory)
        pt_arena_free(&model->memory->formulas.arena);
    free(model->memory);
    model->memory = NULL;
}

static void refuse_formula(const struct pt_scope *scope, const char *formula, const char *wanted)
{
    const struct pt_model *model = scope->owner;
    if (model->memory->has_failed)
        return;
    if (model->memory->formulas.is_spent && pt_model_fails(model))
        pt_report(model->pack->findings, model->family->is_supplied ? PT_BAD_DESCRIPTION : PT_LIMIT_EXCEEDED,
                  model->family->sources->name, NULL,
                  "takes too many steps by the formula %.200s; a value may depend on itself", formula);
    if (model->memory->formulas.is_spent)
        return;
    bool is_quiet = model->memory->is_quiet;
    struct pt_text text = {.findings = model->pack->findings};
    model->memory->is_quiet = true;
    pt_spell_formula(scope, formula, false, &text);
    pt_text_format(&text, " to %s, and here it is ", wanted);
    pt_spell_formula(scope, formula, true, &text);
    model->memory->is_quiet = is_quiet;
    (void)pt_model_refuse(model, "the %s rules need %s", model->family->model_type, pt_text_string(&text));
    pt_text_free(&text);
}

struct pt_result pt_scope_evaluate(const struct pt_scope *scope, const char *formula)
{
    struct pt_result result = pt_evaluate(formula, scope);
    if (!result.kind)
        refuse_formula(scope, formula, "have a value");
    return result;
}

struct pt_result pt_model_evaluate(const struct pt_model *model, const char *formula)
{
    struct pt_scope scope = pt_model_scope(model);
    return pt_scope_evaluate(&scope, formula);
}

bool pt_scope_count(const struct pt_scope *scope, const char *formula, uint64_t *count)
{
    struct pt_result result = pt_evaluate(formula, scope);
    *count = pt_is_count(result) ? (uint64_t)result.number : 0;
    if (!pt_is_count(result))
        refuse_formula(scope, formula, "be a whole number below 2^53");
    return pt_is_count(result);
}

uint64_t pt_model_value(const struct pt_model *model, const char *formula)
{
    struct pt_scope scope = pt_model_scope(model);
    struct pt_result result = pt_evaluate(formula, &scope);
    return pt_is_count(result) ? (uint64_t)result.number : 0;
}

uint64_t pt_model_gguf_blocks(const struct pt_model *model)
{
    return model->layers + (model->drafts && model->family->draft->in_gguf ? model->drafts : 0);
}

struct pt_result pt_model_key_value(const struct pt_model *model, const struct pt_key *key,
                                    const char *formula)
{
    if (!key->by_layer)
        return pt_model_evaluate(model, formula);
    struct pt_result list = {.kind = PT_LIST};
    bool is_null = true;
    for (uint64_t layer = 0; layer < pt_model_gguf_blocks(model); layer++) {
        struct pt_scope scope = pt_layer_scope(model, layer);
        struct pt_result item = pt_scope_evaluate(&scope, formula);
        is_null &= item.kind == PT_NULL;
        pt_result_append(&list, item, &model->memory->formulas.arena);
    }
    return is_null ? pt_result_of(NULL) : list;
}

void pt_model_set(const struct pt_model *model, const char *name, struct pt_result value)
{
    const struct pt_variable *variable = pt_family_variable(model->family, name);
    if (!variable)
        return;
    model->memory->is_known[variable - model->family->variables] = true;
    model->memory->values[variable - model->family->variables] = value;
}

/* A name for a size, or for a short condition, tells a user less than what it stands for. */
static bool is_abbreviation(const struct pt_scope *scope, const struct pt_variable *variable)
{
    enum { LONGEST_CONDITION = 60 };
    if (!variable || variable->key_in_config || strchr(variable->formula, '?'))
        return false;
    return (*variable->name >= 'A' && *variable->name <= 'Z') ||
           (strlen(variable->formula) <= LONGEST_CONDITION && !strchr(variable->formula, '(') &&
            pt_evaluate(variable->name, scope).kind == PT_SWITCH);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it */
static void spell(const struct pt_scope *scope, const char *formula, bool with_values, unsigned depth,
                  struct pt_text *text)
{
    enum { MAX_NESTING = 4, LONGEST_TEXT = 2000 };
    const struct pt_model *model = scope->owner;
    for (const char *at = formula; *at && text->size < LONGEST_TEXT;) {
        size_t length = *at == '\'' ? strcspn(at + 1, "'") + 1 : pt_name_length(at);
        length += *at == '\'' && at[length];
        char name[PT_MAX_FORMULA_NAME] = "";
        if (*at != '\'' && length < sizeof name && at[length] != '(' &&
            (at == formula || !strchr("0123456789.", at[-1])))
            memcpy(name, at, length);
        const struct pt_variable *variable = pt_family_variable(model->family, name);
        length = PT_MAX(length, (size_t)1);
        if (depth < MAX_NESTING && is_abbreviation(scope, variable)) {
            bool needs_brackets = strpbrk(variable->formula, "+-/%<>=&|") && length < strlen(formula);
            pt_text_add(text, needs_brackets ? "(" : "");
            spell(scope, variable->formula, with_values, depth + 1, text);
            pt_text_add(text, needs_brackets ? ")" : "");
        } else if (with_values && (pt_model_knows_name(model->family, name) || pt_equal(name, "layer"))) {
            pt_describe_result(pt_evaluate(name, scope), text);
        } else if (variable && variable->key_in_config) {
            pt_text_add(text, variable->key_in_config);
        } else {
            pt_text_append(text, at, length);
        }
        at += length;
    }
}

void pt_spell_formula(const struct pt_scope *scope, const char *formula, bool with_values,
                      struct pt_text *text)
{
    spell(scope, formula, with_values, 0, text);
}
