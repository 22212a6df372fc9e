/* The config that makes transformers compute what llama.cpp does with these keys. */
#include <stdio.h>

#include "formats/gguf/gguf.h"
#include "formats/model/config.h"
#include "geometry/rope.h"

struct pt_rule_name pt_architecture_key(const char *architecture, const char *key)
{
    struct pt_rule_name name;
    snprintf(name.text, sizeof name.text, "%.100s.%.150s", architecture, key);
    return name;
}

double pt_architecture_number(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys,
                              const char *key)
{
    double number = 0;
    pt_gguf_get_number(keys, pt_architecture_key(rebuild->weights->model.architecture, key).text, &number);
    return number > 0 && number < 0x1p53 ? number : 0;
}

static void refuse_unstated(const struct pt_rebuild *rebuild, const struct pt_variable *setting)
{
    if (rebuild->to_run)
        pt_report_advised(rebuild->pack->findings, PT_NOT_EXPORTABLE,
                          "Get a GGUF file that has the key, or the original checkpoint.", NULL, NULL,
                          "the key %s.%s is missing or not above 0, so nothing states %s",
                          rebuild->weights->model.architecture, setting->keys->name, setting->key_in_config);
}

static cJSON *object_in(const struct pt_rebuild *rebuild, cJSON *parent, const char *key)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(parent, key);
    return cJSON_IsObject(object) ? object
                                  : pt_config_set(rebuild->pack->findings, parent, key, cJSON_CreateObject());
}

/* The object that pt_rebuild_rope_from_gguf() wrote for a rope, or else a new one. */
static cJSON *rope_object(const struct pt_rebuild *rebuild, bool is_local)
{
    const struct pt_rope_rules *rules = &rebuild->family->rope;
    if (pt_keeps_ropes_apart(rules))
        return object_in(rebuild, object_in(rebuild, rebuild->config, "rope_parameters"),
                         (is_local ? rules->local : rules->main).group);
    cJSON *scaling = object_in(rebuild, rebuild->config, "rope_scaling");
    if (!pt_json_member(scaling, "rope_type") && !pt_json_member(scaling, "type"))
        pt_config_set(rebuild->pack->findings, scaling, "rope_type", cJSON_CreateString("default"));
    return scaling;
}

static bool is_of_rope(const char *path)
{
    return pt_after_prefix(path, "rope.") || pt_after_prefix(path, "local_rope.");
}

/* A path with dots leads through objects. One into a tower's config starts at the top. */
static void put_setting(const struct pt_rebuild *rebuild, cJSON *top, const char *path, cJSON *value)
{
    cJSON *object = is_of_rope(path) ? rope_object(rebuild, *path == 'l')
                    : strstr(path, "_config.") && !pt_after_prefix(path, "text_") ? top
                                                                                  : rebuild->config;
    path = is_of_rope(path) ? strchr(path, '.') + 1 : path;
    for (const char *dot = NULL; object && (dot = strchr(path, '.')); path = dot + 1) {
        char key[PT_MAX_FORMULA_NAME];
        snprintf(key, sizeof key, "%.*s", (int)(dot - path), path);
        object = object_in(rebuild, object, key);
    }
    pt_config_set(rebuild->pack->findings, object, path, value);
}

static bool comes_back(const struct pt_variable *setting)
{
    return setting->is_size || setting->keys || setting->back || setting->fixed || setting->switches_rules ||
           pt_equal(setting->name, "tie_word_embeddings");
}

static void add_setting(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys, cJSON *top,
                        const struct pt_variable *setting)
{
    const struct pt_model *model = &rebuild->weights->model;
    cJSON *value = pt_setting_as_json(model, setting);
    bool is_needed = pt_needs_key(setting);
    bool is_unstated = cJSON_IsNull(value) || (pt_equal(setting->name, "num_experts_per_tok") &&
                                               model->experts && value && value->valuedouble == 0);
    /* The keys may have one that the file's own header lacks. */
    double supplied =
        is_needed && is_unstated ? pt_architecture_number(rebuild, keys, setting->keys->name) : 0;
    /* A null or a fixed switch that is the default anyway is not written. */
    struct pt_scope scope = pt_model_scope(model);
    bool says_nothing = cJSON_IsNull(value) ? !setting->if_null
                                            : setting->fixed && cJSON_IsBool(value) &&
                                                  pt_results_equal(pt_result_of(value),
                                                                   pt_evaluate(setting->formula, &scope));
    if (supplied > 0)
        put_setting(rebuild, top, setting->key_in_config, pt_config_real((float)supplied));
    else if (is_needed && is_unstated)
        refuse_unstated(rebuild, setting);
    else if (value && !says_nothing)
        put_setting(rebuild, top, setting->key_in_config, cJSON_Duplicate(value, true));
    cJSON_Delete(value);
}

static void add_token_id(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys, const char *name,
                         const char *key)
{
    double id = -1;
    bool stated = pt_gguf_get_number(keys, key, &id) && id >= 0 &&
                  id < (double)pt_weights_dimension(rebuild->weights, "vocab_size");
    pt_rebuild_set(rebuild, name, stated ? pt_config_count((uint64_t)id) : cJSON_CreateNull());
}

static void add_settings(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys, cJSON *top)
{
    const struct pt_family *family = rebuild->family;
    for (int of_rope = 0; of_rope < 2; of_rope++) {
        if (of_rope && family->rope.main.base > 0)
            pt_rebuild_rope_from_gguf(rebuild, keys);
        for (const struct pt_variable *each = family->variables;
             each < family->variables + family->variable_count; each++) {
            if (each->key_in_config && comes_back(each) && is_of_rope(each->key_in_config) == of_rope)
                add_setting(rebuild, keys, top, each);
        }
    }
    if (pt_is_projector(family))
        return;
    double causal = 1;
    pt_gguf_get_number(
        keys, pt_architecture_key(rebuild->weights->model.architecture, "attention.causal").text, &causal);
    if (causal == 0 && !pt_family_has_key(family, "attention.causal"))
        pt_rebuild_set(rebuild, "is_causal", cJSON_CreateFalse());
    static const char *const ids[][2] = {{"bos_token_id", "tokenizer.ggml.bos_token_id"},
                                         {"eos_token_id", "tokenizer.ggml.eos_token_id"},
                                         {"pad_token_id", "tokenizer.ggml.padding_token_id"}};
    for (size_t i = 0; i < PT_COUNT(ids); i++) {
        if (!pt_config_value(rebuild->config, ids[i][0]))
            add_token_id(rebuild, keys, ids[i][0], ids[i][1]);
    }
}

void pt_rebuild_from_gguf(const struct pt_rebuild *rebuild)
{
    if (!rebuild->family)
        return;
    struct pt_gguf_keys keys;
    struct pt_model_memory *memory = rebuild->weights->model.memory;
    memory->is_quiet = !rebuild->to_run;
    if (pt_load_gguf_keys(rebuild->pack, &keys)) {
        pt_translate_ollama_keys(rebuild->weights, &keys);
        pt_rebuild_from_tensors(rebuild);
        if (rebuild->family->class_type && rebuild->to_run)
            pt_rebuild_set(rebuild, "model_type", cJSON_CreateString(rebuild->family->class_type));
        struct pt_rebuild inner = *rebuild;
        if (rebuild->family->nests_config)
            inner.config = object_in(rebuild, rebuild->config, "text_config");
        if (inner.config)
            add_settings(&inner, &keys, rebuild->config);
        const cJSON *tied = pt_json_member(inner.config, "tie_word_embeddings");
        if (inner.config != rebuild->config && tied)
            pt_rebuild_set(rebuild, "tie_word_embeddings", cJSON_Duplicate(tied, false));
    }
    pt_gguf_keys_free(&keys);
}
