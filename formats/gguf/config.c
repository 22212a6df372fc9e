/* The config that makes transformers compute what llama.cpp does with these keys. */
#include <stdio.h>

#include "formats/gguf/gguf.h"
#include "formats/model/config.h"

struct pt_rule_name pt_architecture_key(const struct pt_family *family, const char *key)
{
    struct pt_rule_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", family->gguf_architecture, key);
    return name;
}

double pt_architecture_number(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys,
                              const char *key)
{
    double number = 0;
    pt_gguf_get_number(keys, pt_architecture_key(rebuild->weights->family, key).text, &number);
    return number > 0 && number < 0x1p53 ? number : 0;
}

static void refuse_unstated(const struct pt_rebuild *rebuild, const char *key, const char *name)
{
    if (rebuild->to_run)
        pt_report_advised(rebuild->pack->findings, PT_NOT_EXPORTABLE,
                          "Get a GGUF file that has the key, or the original checkpoint.", NULL, NULL,
                          "the key %s.%s is missing or not above 0, so nothing states %s",
                          rebuild->weights->family->gguf_architecture, key, name);
}

/* What GGUF neither states nor shows is 0, where a config would fall back on the family's default. */
static void add_absent_dimensions(const struct pt_rebuild *rebuild)
{
    const struct pt_family *family = rebuild->weights->family;
    const struct pt_dimension *experts = pt_family_expert_count(family);
    bool has_experts = experts && pt_weights_dimension(rebuild->weights, experts->name) > 0;
    for (const struct pt_dimension *dimension = family->dimensions; dimension->name; dimension++) {
        if (!dimension->may_be_zero || pt_weights_dimension(rebuild->weights, dimension->name) > 0)
            continue;
        if (has_experts && pt_equal(dimension->name, "num_experts_per_tok"))
            refuse_unstated(rebuild, dimension->gguf_keys[0], dimension->name);
        else
            pt_rebuild_set(rebuild, dimension->name, pt_config_count(0));
    }
}

static void add_scalar(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys,
                       const struct pt_scalar *scalar)
{
    double value = pt_architecture_number(rebuild, keys, scalar->gguf_key);
    value = value > 0 ? value : scalar->gguf_absent;
    if (value == 0 && !scalar->optional) {
        refuse_unstated(rebuild, scalar->gguf_key, scalar->name);
        return;
    }
    pt_rebuild_set(rebuild, scalar->name,
                   value == 0 || value == scalar->gguf_null ? cJSON_CreateNull()
                   : scalar->whole                          ? pt_config_count((uint64_t)value)
                                                            : pt_config_real((float)value));
}

static void add_fixed(const struct pt_rebuild *rebuild, const struct pt_fixed_setting *fixed)
{
    const char *value = fixed->values[0];
    bool is_switch = pt_equal(value, "true") || pt_equal(value, "false");
    if (!is_switch || !pt_equal(value, fixed->absent))
        pt_rebuild_set(rebuild, fixed->name, pt_fixed_value(value));
}

/* The pattern is a period, or a list that is true for each windowed layer. */
static void add_layer_types(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys)
{
    static const char key[] = "attention.sliding_window_pattern";
    struct pt_gguf_value list;
    bool listed =
        pt_gguf_find(keys, pt_architecture_key(rebuild->weights->family, key).text, &list) && list.is_array;
    uint64_t period = (uint64_t)pt_architecture_number(rebuild, keys, key);
    period = period ? period : rebuild->runtime->global_period;
    if (!pt_config_value(rebuild->config, "sliding_window")) {
        pt_config_remove(rebuild->config, "sliding_window"); /* transformers builds the mask in any case */
        period = 1;
        listed = false;
    }
    cJSON *types = pt_rebuild_set(rebuild, "layer_types", cJSON_CreateArray());
    for (uint64_t layer = 0; layer < rebuild->weights->layers; layer++) {
        double windowed = (layer + 1) % period != 0;
        if (listed)
            pt_gguf_next_number(&list, &windowed);
        pt_config_set(rebuild->pack->findings, types, NULL,
                      cJSON_CreateString(windowed != 0 ? "sliding_attention" : "full_attention"));
    }
}

static void add_token_id(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys, const char *name,
                         const char *key)
{
    double id = -1;
    bool stated = pt_gguf_get_number(keys, key, &id) && id >= 0 &&
                  id < (double)pt_weights_dimension(rebuild->weights, "vocab_size");
    pt_rebuild_set(rebuild, name, stated ? pt_config_count((uint64_t)id) : cJSON_CreateNull());
}

static void add_settings(const struct pt_rebuild *rebuild, const struct pt_gguf_keys *keys)
{
    const struct pt_runtime *runtime = rebuild->runtime;
    for (const struct pt_scalar *scalar = runtime->scalars; scalar->name; scalar++)
        add_scalar(rebuild, keys, scalar);
    for (const struct pt_fixed_setting *fixed = runtime->fixed; fixed->name; fixed++)
        add_fixed(rebuild, fixed);
    double causal = 1;
    pt_gguf_get_number(keys, pt_architecture_key(rebuild->weights->family, "attention.causal").text, &causal);
    if (causal == 0)
        pt_rebuild_set(rebuild, "is_causal", cJSON_CreateFalse());
    if (runtime->global_period)
        add_layer_types(rebuild, keys);
    if (runtime->layers_of_odd_scale)
        pt_rebuild_set(rebuild, "query_pre_attn_scalar",
                       pt_config_count(pt_gguf_query_scalar(rebuild->weights)));
    if (rebuild->weights->family->attention.rope_base > 0)
        pt_rebuild_rope_from_gguf(rebuild, keys);
    add_token_id(rebuild, keys, "bos_token_id", "tokenizer.ggml.bos_token_id");
    add_token_id(rebuild, keys, "eos_token_id", "tokenizer.ggml.eos_token_id");
    add_token_id(rebuild, keys, "pad_token_id", "tokenizer.ggml.padding_token_id");
}

void pt_rebuild_from_gguf(const struct pt_rebuild *rebuild)
{
    if (!rebuild->runtime)
        return;
    struct pt_gguf_keys keys;
    if (pt_load_gguf_keys(rebuild->pack, &keys)) {
        pt_translate_ollama_keys(rebuild->weights, &keys);
        pt_rebuild_from_tensors(rebuild);
        add_absent_dimensions(rebuild);
        add_settings(rebuild, &keys);
    }
    pt_gguf_keys_free(&keys);
}
