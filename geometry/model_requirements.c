/* What a family demands of its settings. */
#include "geometry/model.h"

/* "{FORMULA}" gives a value. */
static void give_reason(const struct pt_scope *scope, const struct pt_requirement *requirement,
                        struct pt_text *text)
{
    const struct pt_model *model = scope->owner;
    if (!requirement->reason) {
        pt_text_format(text, "a %s model needs ", model->family->model_type);
        pt_spell_formula(scope, requirement->formula, false, text);
        pt_text_add(text, ", but ");
        pt_spell_formula(scope, requirement->formula, true, text);
        pt_text_add(text, " is false");
        return;
    }
    for (const char *at = requirement->reason; *at;) {
        size_t length = strcspn(at, *at == '{' ? "}" : "{");
        const char *formula =
            *at == '{' ? pt_arena_format(&scope->memory->arena, "%.*s", (int)length - 1, at + 1) : NULL;
        if (formula)
            pt_describe_result(pt_evaluate(formula, scope), text);
        else
            pt_text_append(text, at, length);
        at += length + (*at == '{');
    }
}

/* Leaves `scope` where it first fails. */
static struct pt_result try_requirement(const struct pt_model *model,
                                        const struct pt_requirement *requirement, struct pt_scope *scope)
{
    struct pt_result result = pt_switch(true);
    for (uint64_t layer = 0; pt_is_true(result) && layer < (requirement->each_layer ? model->layers : 1);
         layer++) {
        *scope = requirement->each_layer ? pt_layer_scope(model, layer) : pt_model_scope(model);
        struct pt_result applies = requirement->when ? pt_scope_evaluate(scope, requirement->when) : result;
        result = pt_is_true(applies) ? pt_scope_evaluate(scope, requirement->formula)
                 : applies.kind      ? result
                                     : applies;
    }
    return result;
}

static enum pt_occasion occasion_of(const struct pt_requirement *requirement)
{
    return requirement->code == PT_BAD_CONFIG ? PT_ON_READING
           : requirement->on_way_back         ? PT_TO_SAFETENSORS
                                              : PT_TO_GGUF;
}

static void check_fixed(const struct pt_model *model, const struct pt_variable *setting)
{
    struct pt_scope scope;
    struct pt_result value = pt_result_of(setting->fixed->child);
    for (uint64_t layer = 0; pt_result_is_in(value, setting->fixed); layer++) {
        if (layer == (setting->each_layer ? model->layers : 1))
            return;
        scope = pt_layer_scope(model, layer);
        value = pt_scope_evaluate(&scope, setting->name);
    }
    model->memory->has_failed |= model->memory->is_quiet;
    if (!value.kind || model->memory->is_quiet)
        return;
    struct pt_text text = {.findings = model->pack->findings};
    pt_describe_result(value, &text);
    pt_text_format(&text, "%s, and llama.cpp always runs %s with ",
                   pt_unless_null(pt_model_find_setting(model, setting)) ? "" : " by default",
                   model->family->model_type);
    pt_describe_result(pt_result_of(setting->fixed->child), &text);
    pt_report(model->pack->findings, PT_IGNORED_SETTING, "config.json", NULL, "%s is %s",
              setting->key_in_config, pt_text_string(&text));
    pt_text_free(&text);
}

bool pt_model_check_requirements(const struct pt_model *model, enum pt_occasion occasion)
{
    for (size_t i = 0; occasion == PT_TO_GGUF && i < model->family->variable_count; i++) {
        if (model->family->variables[i].fixed)
            check_fixed(model, &model->family->variables[i]);
    }
    bool can_go_on = true;
    for (const struct pt_requirement *each = model->family->requirements; each; each = each->next) {
        struct pt_scope scope;
        struct pt_result result =
            occasion_of(each) == occasion ? try_requirement(model, each, &scope) : pt_switch(true);
        if (pt_is_true(result))
            continue;
        can_go_on &= !each->stops;
        model->memory->has_failed |= model->memory->is_quiet ? each->code != PT_ASSUMED_SETTING : each->stops;
        if (!result.kind || model->memory->is_quiet)
            continue;
        struct pt_text text = {.findings = model->pack->findings};
        give_reason(&scope, each, &text);
        pt_report_advised(model->pack->findings, each->code,
                          occasion == PT_TO_SAFETENSORS
                              ? "--to gguf keeps every key. For transformers, get the original checkpoint."
                          : each->code == PT_UNLOADABLE ? "Use --to safetensors."
                                                        : NULL,
                          occasion == PT_TO_GGUF ? "config.json" : model->config->file, NULL, "%s",
                          pt_text_string(&text));
        pt_text_free(&text);
    }
    return can_go_on;
}

bool pt_model_suits_gguf(const struct pt_model *model)
{
    bool was_quiet = model->memory->is_quiet;
    model->memory->is_quiet = true;
    pt_model_check_requirements(model, PT_TO_GGUF);
    model->memory->is_quiet = was_quiet;
    return !model->memory->has_failed;
}
