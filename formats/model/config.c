#include <math.h>

#include "formats/files/sides.h"
#include "formats/model/config.h"

static int64_t token_id(const cJSON *config, const char *key)
{
    const cJSON *value = pt_config_value(pt_text_config(config), key);
    value = value ? value : pt_config_value(config, key);
    uint64_t id = 0;
    return pt_json_count(pt_setting_first(value), &id) ? (int64_t)id : PT_NO_TOKEN;
}

struct pt_token_ids pt_config_token_ids(const cJSON *config)
{
    return (struct pt_token_ids){token_id(config, "bos_token_id"), token_id(config, "eos_token_id"),
                                 token_id(config, "pad_token_id")};
}

double pt_ignored_window(const struct pt_weights *weights)
{
    const char *formula = weights->family ? weights->family->ignored_window : NULL;
    return formula ? fmax(pt_model_evaluate(&weights->model, formula).number, 0) : 0;
}

double pt_longrope_attention(double factor, double original_context)
{
    return factor > 1 && original_context > 1 ? sqrt(1 + log(factor) / log(original_context)) : 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parsers bound the depth */
static cJSON *result_as_json(const struct pt_model *model, struct pt_result result)
{
    if (result.kind == PT_NO_VALUE || !isfinite(result.number))
        return NULL;
    const char *spelling =
        result.word ? pt_arena_format(&model->memory->formulas.arena, "%.*s", (int)result.size, result.word)
        : result.kind == PT_WHOLE ? pt_arena_format(&model->memory->formulas.arena, "%.0f", result.number)
                                  : "";
    cJSON *json = !spelling                     ? NULL
                  : result.kind == PT_NULL      ? cJSON_CreateNull()
                  : result.kind == PT_SWITCH    ? cJSON_CreateBool(result.number != 0)
                  : result.kind == PT_WHOLE     ? pt_json_number(spelling)
                  : result.kind == PT_REAL      ? pt_config_real((float)result.number)
                  : result.kind == PT_WORD      ? cJSON_CreateString(spelling)
                  : cJSON_IsObject(result.list) ? cJSON_CreateObject()
                                                : cJSON_CreateArray();
    if (!json)
        pt_report_no_memory(model->pack->findings);
    for (const cJSON *item = json && result.list ? result.list->child : NULL; item; item = item->next) {
        cJSON *own = result_as_json(model, pt_result_of(item));
        pt_config_set(model->pack->findings, json, item->string, own ? own : cJSON_CreateNull());
    }
    return json;
}

cJSON *pt_setting_as_json(const struct pt_model *model, const struct pt_variable *setting)
{
    struct pt_result list = {.kind = PT_LIST};
    for (uint64_t layer = 0; setting->each_layer && layer < model->layers; layer++) {
        struct pt_scope scope = pt_layer_scope(model, layer);
        pt_result_append(&list, pt_scope_evaluate(&scope, setting->name), &model->memory->formulas.arena);
    }
    struct pt_result value = setting->each_layer ? list : pt_model_evaluate(model, setting->name);
    return result_as_json(
        model, setting->zero_is_null && pt_is_count(value) && value.number == 0 ? pt_result_of(NULL) : value);
}

cJSON *pt_rebuild_set(const struct pt_rebuild *rebuild, const char *key, cJSON *value)
{
    return pt_config_set(rebuild->pack->findings, rebuild->config, key, value);
}

void pt_rebuild_from_tensors(const struct pt_rebuild *rebuild)
{
    static const char *const of_any_decoder[] = {
        "hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads",
        "head_dim",    "intermediate_size", "vocab_size"};
    const struct pt_family *family = rebuild->weights->family;
    if (rebuild->family && !pt_config_value(rebuild->config, "architectures"))
        pt_config_set(rebuild->pack->findings, pt_rebuild_set(rebuild, "architectures", cJSON_CreateArray()),
                      NULL, cJSON_CreateString(family->model_class));
    if (rebuild->pack->family && !pt_config_value(rebuild->config, "model_type"))
        pt_rebuild_set(rebuild, "model_type", cJSON_CreateString(rebuild->pack->family));
    for (size_t i = 0; !family && i < PT_COUNT(of_any_decoder); i++) {
        uint64_t value = pt_weights_dimension(rebuild->weights, of_any_decoder[i]);
        if (value > 0 && !pt_config_value(rebuild->config, of_any_decoder[i]))
            pt_rebuild_set(rebuild, of_any_decoder[i], pt_config_count(value));
    }
    for (size_t i = 0; family && !rebuild->weights->model.gguf && i < family->variable_count; i++) {
        const struct pt_variable *setting = &family->variables[i];
        bool is_shown =
            setting->is_size || setting->switches_rules || pt_equal(setting->name, "tie_word_embeddings");
        if (!is_shown ||
            (pt_config_value(rebuild->config, setting->key_in_config) && !setting->switches_rules))
            continue;
        cJSON *value = pt_setting_as_json(&rebuild->weights->model, setting);
        if (value)
            pt_rebuild_set(rebuild, setting->key_in_config, value);
    }
}

cJSON *pt_model_config(struct pt_weights *weights, bool to_run)
{
    const struct pt_pack *pack = weights->pack;
    const struct pt_format *format = pack->source_reader;
    bool stated = format->config_place != PT_CONFIG_IN_HEADER && pt_has_side(pack, "config.json");
    size_t errors = pack->findings->errors;
    struct pt_rebuild rebuild = {
        weights, pack, pt_converts(weights->family) ? weights->family : NULL,
        stated ? pt_parse_side(pack, "config.json", PT_BAD_CONFIG) : cJSON_CreateObject(), to_run};
    if (!rebuild.config && !stated)
        pt_report_no_memory(pack->findings);
    if (rebuild.config && format->rebuild_config)
        format->rebuild_config(&rebuild);
    if (rebuild.config && weights->family && format->rebuild_config && !pt_has_config_in_header(pack) &&
        pack->findings->errors == errors)
        pt_weights_take_config(weights, rebuild.config);
    if (pack->findings->errors == errors && !pack->findings->out_of_memory.message)
        return rebuild.config;
    cJSON_Delete(rebuild.config);
    return NULL;
}
