/* A model's settings, wherever its pack keeps them. */
#include <inttypes.h>

#include "geometry/model.h"

const cJSON *pt_model_setting(const struct pt_model *model, const char *key)
{
    if (model->gguf)
        return pt_config_find_under(model->config, model->family->gguf_architecture, key);
    const cJSON *nest = model->family->nests_config ? pt_config_find(model->config, "text_config") : NULL;
    const cJSON *outer = pt_config_find(model->config, key);
    /* The head belongs to the whole model. */
    if (!cJSON_IsObject(nest) || (outer && pt_equal(key, "tie_word_embeddings")))
        return outer;
    return pt_config_find_under(model->config, "text_config", key);
}

const cJSON *pt_model_stated(const struct pt_model *model, const char *key)
{
    return pt_unless_null(pt_model_setting(model, key));
}

uint64_t pt_model_count_or(const struct pt_model *model, const char *key, uint64_t otherwise)
{
    return pt_setting_count(pt_model_setting(model, key), otherwise);
}

uint64_t pt_model_value(const struct pt_model *model, const char *formula)
{
    return pt_formula_value(formula, &model->variables);
}

struct pt_variables pt_model_layer_variables(const struct pt_model *model, enum pt_part part, uint64_t layer)
{
    struct pt_variables variables = model->variables;
    pt_variables_set(&variables, "layer", layer);
    if (model->family->derive_layer)
        model->family->derive_layer(model, part, layer, &variables);
    return variables;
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

bool pt_model_read_number(struct pt_model *model, const char *name, const char *gguf_key, uint64_t least,
                          uint64_t fallback)
{
    const char *key = model->gguf ? gguf_key : name;
    const cJSON *setting = pt_model_stated(model, key);
    uint64_t value = fallback;
    bool ok = setting ? pt_model_read_count(model, setting, least, &value)
                      : fallback >= least ||
                            pt_model_refuse(model, "%s is not stated, and the other settings need it", key);
    pt_variables_set(&model->variables, name, value);
    return ok;
}

bool pt_model_demand(const struct pt_model *model, const char *formula)
{
    if (pt_model_value(model, formula))
        return true;
    struct pt_text values = {.findings = model->pack->findings};
    pt_formula_substitute(formula, &model->variables, &values);
    (void)pt_model_refuse(model, "a %s model needs %s, but %s is false", model->family->model_type, formula,
                          pt_text_string(&values));
    pt_text_free(&values);
    return false;
}

bool pt_model_read_numbers(struct pt_model *model, const struct pt_default *numbers, bool at_top)
{
    bool ok = true;
    for (const struct pt_default *number = numbers; number && number->name; number++) {
        const cJSON *setting =
            at_top ? pt_config_find(model->config, number->name) : pt_model_setting(model, number->name);
        uint64_t value = pt_model_value(model, setting && number->if_null ? number->if_null : number->absent);
        if (pt_unless_null(setting))
            ok &= pt_model_read_count(model, setting, 0, &value);
        pt_variables_set(&model->variables, number->name, value);
    }
    return ok;
}

bool pt_model_read_others(struct pt_model *model)
{
    bool ok = true;
    for (const struct pt_switch *each = model->family->switches; !model->gguf && each->name; each++) {
        const cJSON *setting = pt_model_stated(model, each->name);
        if (setting && !cJSON_IsBool(setting) && !pt_setting_is_count(setting))
            ok = pt_model_refuse(model, "%s must be true or false", pt_model_path(model, setting));
        pt_variables_set(&model->variables, each->name, pt_family_switch(model->family, each->name, setting));
    }
    return pt_model_read_numbers(model, model->family->numbers, false) && ok;
}
