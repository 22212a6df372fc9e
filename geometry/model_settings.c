/* A model's settings, wherever its pack keeps them. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "geometry/layer_context.h"
#include "geometry/rope.h"

const cJSON *pt_model_setting(const struct pt_model *model, const char *key)
{
    if (model->gguf)
        return pt_config_find_under(model->config, model->architecture, key);
    const cJSON *outer = pt_config_find(model->config, key);
    /* The head belongs to the whole model, as a projector does. */
    if (pt_is_projector(model->family) || !cJSON_IsObject(pt_config_find(model->config, "text_config")) ||
        (outer && pt_equal(key, "tie_word_embeddings")))
        return outer;
    return pt_config_find_under(model->config, "text_config", key);
}

const cJSON *pt_model_stated(const struct pt_model *model, const char *key)
{
    return pt_unless_null(pt_model_setting(model, key));
}

const cJSON *pt_model_key(const struct pt_model *model, const struct pt_key *key)
{
    return key->is_whole_name ? pt_config_find(model->config, key->name) : pt_model_setting(model, key->name);
}

static const cJSON *find_under_key(const struct pt_model *model, const char *key)
{
    const struct pt_rope_rules *rope = &model->family->rope;
    if (pt_after_prefix(key, "rope.") || pt_after_prefix(key, "local_rope."))
        return pt_rope_setting(model, *key == 'r' ? &rope->main : &rope->local, strchr(key, '.') + 1);
    const cJSON *found = pt_model_setting(model, key);
    return found || !strchr(key, '.') ? found : pt_config_find(model->config, key);
}

const cJSON *pt_model_find_setting(const struct pt_model *model, const struct pt_variable *setting)
{
    const cJSON *found = find_under_key(model, setting->key_in_config);
    for (const cJSON *key = setting->also ? setting->also->child : NULL; key && !pt_unless_null(found);
         key = key->next) {
        const cJSON *other = find_under_key(model, key->valuestring);
        found = other ? other : found;
    }
    return found;
}

const cJSON *pt_model_stated_setting(const struct pt_model *model, const struct pt_variable *setting)
{
    if (model->gguf)
        return setting->keys ? pt_unless_null(pt_model_key(model, setting->keys)) : NULL;
    return pt_unless_null(pt_model_find_setting(model, setting));
}

bool pt_model_read_count(const struct pt_model *model, const cJSON *setting, uint64_t least, uint64_t *value)
{
    *value = pt_setting_count(setting, 0);
    if (pt_setting_is_count(setting) && *value >= least && *value <= PT_MAX_DIMENSION)
        return true;
    if (cJSON_IsNumber(setting))
        return pt_model_refuse(model, "%s is %.15g, but must be a whole number from %" PRIu64 " to %" PRIu64,
                               pt_model_path(model, setting), setting->valuedouble, least, PT_MAX_DIMENSION);
    return pt_model_refuse(model, "%s is %s, but must be a number", pt_model_path(model, setting),
                           cJSON_IsString(setting) ? "a string" : "not a number");
}

bool pt_model_check_counts(const struct pt_model *model, const cJSON *list)
{
    return !list || (cJSON_IsArray(list) && pt_setting_counts(list) == pt_setting_length(list)) ||
           pt_model_refuse(model, "%s must be a list of up to %d whole numbers, none negative",
                           pt_model_path(model, list), PT_MAX_SETTING_ITEMS);
}

/* `stated` is the value, or the list that has it. */
static bool check_type(const struct pt_model *model, const struct pt_variable *setting, const cJSON *stated,
                       const cJSON *item)
{
    struct pt_result value = pt_result_of(item);
    bool is_number = value.kind == PT_WHOLE || value.kind == PT_REAL;
    const char *wanted = NULL;
    switch (setting->type) {
    case PT_SETTING_COUNT:
        if (stated == item)
            return pt_model_read_count(model, item, 0, &(uint64_t){0});
        wanted = pt_is_count(value) && value.number <= (double)PT_MAX_DIMENSION
                     ? NULL
                     : "a whole number, none negative,";
        break;
    case PT_SETTING_COUNTS:
        return stated != item || pt_model_check_counts(model, item);
    case PT_SETTING_REAL:
        wanted = is_number && !isnan(value.number) ? NULL : "a number";
        break;
    case PT_SETTING_POSITIVE:
        wanted = is_number && value.number >= FLT_MIN && value.number <= FLT_MAX ? NULL : "a number above 0";
        break;
    case PT_SETTING_SWITCH:
        wanted = pt_is_count(value) ? NULL : "true or false";
        break;
    case PT_SETTING_WORD:
        wanted = value.kind == PT_WORD ? NULL : "a string";
        break;
    case PT_SETTING_ANY:
        break;
    }
    return !wanted || pt_model_refuse(model, "%s must be %s%s", pt_model_path(model, stated), wanted,
                                      stated == item ? "" : " for each layer");
}

static struct pt_result take_stated(const struct pt_scope *scope, const struct pt_variable *setting,
                                    const cJSON *stated, const cJSON *item)
{
    const struct pt_model *model = scope->owner;
    if (!check_type(model, setting, stated, item))
        return PT_NO_RESULT;
    const cJSON *respelt = cJSON_IsString(item) ? pt_json_member(setting->respell, item->valuestring) : NULL;
    struct pt_result value = pt_result_of(respelt ? respelt : item);
    if (!setting->one_of || pt_result_is_in(value, setting->one_of))
        return value;
    struct pt_text text = {.findings = model->pack->findings};
    pt_text_add(&text, value.kind == PT_WORD ? "\"" : "");
    pt_describe_result(value, &text);
    pt_text_add(&text, value.kind == PT_WORD ? "\"" : "");
    if (setting->each_layer)
        pt_text_format(&text, " for layer %" PRIu64, scope->layer);
    (void)pt_model_refuse(model, "%s has %s, which no %s model has", pt_model_path(model, stated),
                          pt_text_string(&text), model->family->model_type);
    pt_text_free(&text);
    return PT_NO_RESULT;
}

/* One number stands for every layer. A list need not reach to the MTP blocks. */
static const cJSON *item_for(const struct pt_scope *scope, const struct pt_variable *setting,
                             const cJSON *stated)
{
    scope->memory->steps += setting->each_layer ? scope->layer / 16 : 0;
    return setting->each_layer && cJSON_IsArray(stated) ? pt_setting_item(stated, scope->layer) : stated;
}

static struct pt_result from_config(const struct pt_scope *scope, const struct pt_variable *setting)
{
    const struct pt_model *model = scope->owner;
    struct pt_result overriding = setting->is ? pt_evaluate(setting->is, scope) : pt_result_of(NULL);
    if (overriding.kind != PT_NULL)
        return overriding;
    const cJSON *stated = pt_model_find_setting(model, setting);
    const cJSON *item = item_for(scope, setting, stated);
    if (pt_unless_null(item))
        return take_stated(scope, setting, stated, item);
    if (item && setting->if_null)
        return pt_evaluate(setting->if_null, scope);
    struct pt_result spelt = setting->from ? pt_evaluate(setting->from, scope) : pt_result_of(NULL);
    return spelt.kind != PT_NULL ? spelt : pt_evaluate(setting->formula, scope);
}

/* A GGUF file with a key of 0 where a number above 0 is due has, to llama.cpp, no such key. */
static struct pt_result from_gguf(const struct pt_scope *scope, const struct pt_variable *setting)
{
    const struct pt_model *model = scope->owner;
    if (setting->back)
        return pt_evaluate(setting->back, scope);
    if (!setting->keys)
        return setting->fixed ? pt_result_of(setting->fixed->child) : pt_evaluate(setting->formula, scope);
    const cJSON *stated = pt_model_key(model, setting->keys);
    const cJSON *item = item_for(scope, setting, stated);
    if (item &&
        (setting->type != PT_SETTING_POSITIVE || (item->valuedouble > 0 && item->valuedouble < PT_MAX_WHOLE)))
        return take_stated(scope, setting, stated, item);
    return setting->absent ? pt_evaluate(setting->absent, scope) : pt_result_of(NULL);
}

struct pt_result pt_model_resolve_setting(const struct pt_scope *scope, const struct pt_variable *setting)
{
    const struct pt_model *model = scope->owner;
    scope->memory->local_reads++;
    if (setting->each_layer && !scope->in_layer)
        return PT_NO_RESULT;
    if (setting->switches_rules && !setting->back && (model->gguf || model->biases_optional)) {
        bool is_on = pt_model_has_switched(model, setting->name);
        if (is_on || model->gguf)
            return pt_switch(is_on);
    }
    if (model->gguf && !setting->back && pt_equal(setting->name, "tie_word_embeddings"))
        return pt_switch(!pt_model_has_role(model, PT_FOR_HEAD));
    struct pt_scope outside = pt_model_scope(model);
    struct pt_result value =
        (model->gguf ? from_gguf : from_config)(setting->each_layer ? scope : &outside, setting);
    if (setting->type == PT_SETTING_SWITCH && pt_is_number(value))
        return pt_switch(pt_is_true(value));
    value.kind = setting->is_real && pt_is_number(value) ? PT_REAL : value.kind;
    return value;
}

static bool check_each_layer(const struct pt_model *model, const struct pt_variable *setting)
{
    const cJSON *list = pt_model_stated_setting(model, setting);
    bool has_names = cJSON_IsString(setting->one_of->child);
    if (list &&
        (has_names ? pt_setting_texts(list) : pt_setting_length(list)) < PT_MAX(model->layers, (uint64_t)1))
        return pt_model_refuse(model, "%s must be a list with a %s for each of the %" PRIu64 " layers",
                               pt_model_path(model, list), has_names ? "name" : "number", model->layers);
    uint64_t count = PT_MIN(pt_setting_length(list), (uint64_t)PT_MAX_SETTING_ITEMS);
    bool ok = true;
    for (uint64_t layer = 0; ok && layer < count; layer++) {
        struct pt_scope scope = pt_layer_scope(model, layer);
        ok = pt_scope_evaluate(&scope, setting->name).kind;
    }
    return ok;
}

bool pt_model_check_settings(const struct pt_model *model)
{
    bool ok = true;
    for (size_t i = 0; i < model->family->variable_count; i++) {
        const struct pt_variable *setting = &model->family->variables[i];
        if (setting->each_layer)
            ok &= !setting->one_of || check_each_layer(model, setting);
        else if (setting->one_of || setting->switches_rules || setting->type == PT_SETTING_COUNTS ||
                 pt_equal(setting->name, "tie_word_embeddings"))
            ok &= pt_model_evaluate(model, setting->name).kind != PT_NO_VALUE;
    }
    return ok;
}
