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

bool pt_config_switch(const struct pt_family *family, const cJSON *config, const char *name)
{
    return pt_family_switch(family, name, pt_config_value(pt_text_config(config), name));
}

double pt_ignored_window(const struct pt_family *family, const cJSON *config)
{
    const struct pt_runtime *runtime = family->runtime;
    const char *only_if = runtime->ignored_window.only_if;
    if (!runtime->ignored_window.exists || (only_if && !pt_config_switch(family, config, only_if)))
        return 0;
    const cJSON *stated = pt_json_member(pt_text_config(config), "sliding_window");
    return stated ? stated->valuedouble : runtime->ignored_window.absent;
}

double pt_longrope_attention(double factor, double original_context)
{
    return factor > 1 && original_context > 1 ? sqrt(1 + log(factor) / log(original_context)) : 1;
}

cJSON *pt_fixed_value(const char *spelling)
{
    bool is_switch = pt_equal(spelling, "true") || pt_equal(spelling, "false");
    return is_switch ? cJSON_CreateBool(*spelling == 't') : cJSON_CreateString(spelling);
}

cJSON *pt_rebuild_set(const struct pt_rebuild *rebuild, const char *key, cJSON *value)
{
    return pt_config_set(rebuild->pack->findings, rebuild->config, key, value);
}

static void fill_dimension(const struct pt_rebuild *rebuild, const char *name)
{
    uint64_t value = pt_weights_dimension(rebuild->weights, name);
    if (value > 0 && !pt_config_value(rebuild->config, name))
        pt_rebuild_set(rebuild, name, pt_config_count(value));
}

static bool has_any(const struct pt_weights *weights, const struct pt_rule *rules)
{
    for (const struct pt_rule *rule = rules; rule->name; rule++) {
        for (uint64_t layer = 0; layer < weights->layers; layer++) {
            if (pt_weight_at(weights, (struct pt_place){rule, layer, 0}))
                return true;
        }
    }
    return false;
}

static void set_switches(const struct pt_rebuild *rebuild)
{
    const struct pt_weights *weights = rebuild->weights;
    for (const struct pt_rule_set *set = weights->family->rule_sets; set->forms[0]; set++) {
        bool on = set->only_if && has_any(weights, set->forms[0]);
        if (on || (set->only_if && !pt_config_value(rebuild->config, set->only_if)))
            pt_rebuild_set(rebuild, set->only_if, cJSON_CreateBool(on));
    }
    if (!pt_config_value(rebuild->config, "tie_word_embeddings"))
        pt_rebuild_set(rebuild, "tie_word_embeddings",
                       cJSON_CreateBool(!pt_weight_in_scope(weights, PT_SCOPE_HEAD) ||
                                        !pt_weight_in_scope(weights, PT_SCOPE_EMBEDDING)));
}

void pt_rebuild_from_tensors(const struct pt_rebuild *rebuild)
{
    const struct pt_family *family = rebuild->weights->family;
    if (rebuild->runtime && !pt_config_value(rebuild->config, "architectures"))
        pt_config_set(rebuild->pack->findings, pt_rebuild_set(rebuild, "architectures", cJSON_CreateArray()),
                      NULL, cJSON_CreateString(rebuild->runtime->model_class));
    if (rebuild->pack->family && !pt_config_value(rebuild->config, "model_type"))
        pt_rebuild_set(rebuild, "model_type", cJSON_CreateString(rebuild->pack->family));
    const struct pt_family *shaped_like =
        family ? family : pt_family_by_model_type("llama"); /* as NPU packs are */
    for (const struct pt_dimension *dimension = shaped_like->dimensions; dimension->name; dimension++)
        fill_dimension(rebuild, dimension->name);
    if (family)
        set_switches(rebuild);
}

cJSON *pt_model_config(const struct pt_weights *weights, bool to_run)
{
    const struct pt_pack *pack = weights->pack;
    const struct pt_format *format = pack->source_reader;
    bool stated = format->config_place != PT_CONFIG_IN_HEADER && pt_has_side(pack, "config.json");
    size_t errors = pack->findings->errors;
    struct pt_rebuild rebuild = {
        weights, pack, weights->family ? weights->family->runtime : NULL,
        stated ? pt_parse_side(pack, "config.json", PT_BAD_CONFIG) : cJSON_CreateObject(), to_run};
    if (!rebuild.config && !stated)
        pt_report_no_memory(pack->findings);
    if (rebuild.config && format->rebuild_config)
        format->rebuild_config(&rebuild);
    if (pack->findings->errors == errors && !pack->findings->out_of_memory.message)
        return rebuild.config;
    cJSON_Delete(rebuild.config);
    return NULL;
}
