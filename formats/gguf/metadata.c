#include "formats/gguf/metadata.h"
#include "formats/gguf/gguf.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "formats/model/modules.h"

enum { LLAMA_CPP_LAYERS = 512 };

static void put(const struct pt_metadata *metadata, const char *key, enum pt_gguf_kind kind, double number)
{
    struct pt_rule_name name = pt_architecture_key(metadata->family, key);
    if (kind == PT_GGUF_U32 && (number > UINT32_MAX || number != floor(number)))
        pt_report(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "gives %.15g for %s, which must be a whole number below 2^32", number, name.text);
    else
        pt_gguf_put_number(metadata->keys, name.text, kind, number);
}

void pt_metadata_count(const struct pt_metadata *metadata, const char *key, double count)
{
    put(metadata, key, PT_GGUF_U32, count);
}

void pt_metadata_real(const struct pt_metadata *metadata, const char *key, double real)
{
    put(metadata, key, PT_GGUF_F32, real);
}

double pt_metadata_number(const struct pt_metadata *metadata, const cJSON *object, const char *key,
                          double absent)
{
    const cJSON *value = pt_config_value(object, key);
    if (!value)
        return absent;
    if (cJSON_IsNumber(value) && value->valuedouble >= FLT_MIN && value->valuedouble <= FLT_MAX)
        return value->valuedouble;
    pt_report(metadata->findings, PT_BAD_CONFIG, "config.json", NULL, "%s must be a number above 0", key);
    return 1;
}

static uint64_t dimension(const struct pt_metadata *metadata, const char *name)
{
    return pt_weights_dimension(&metadata->plan->weights, name);
}

static void write_dimensions(const struct pt_metadata *metadata)
{
    for (const struct pt_dimension *each = metadata->family->dimensions; each->name; each++) {
        for (size_t i = 0; i < PT_COUNT(each->gguf_keys) && each->gguf_keys[i]; i++) {
            if (!pt_after_prefix(each->gguf_keys[i], "rope."))
                pt_metadata_count(metadata, each->gguf_keys[i], (double)dimension(metadata, each->name));
        }
    }
    uint64_t layers = metadata->plan->weights.layers;
    uint64_t width = dimension(metadata, "num_attention_heads") * dimension(metadata, "head_dim");
    if (layers > LLAMA_CPP_LAYERS)
        pt_report(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "the model has %" PRIu64 " layers, and llama.cpp loads at most %d", layers,
                  LLAMA_CPP_LAYERS);
    if (metadata->family->runtime->heads_fill_width && width != dimension(metadata, "hidden_size"))
        pt_report(metadata->findings, PT_NOT_EXPORTABLE, "config.json", NULL,
                  "num_attention_heads * head_dim is %" PRIu64
                  ", and llama.cpp loads a %s model only where that "
                  "is hidden_size, %" PRIu64,
                  width, metadata->family->model_type, dimension(metadata, "hidden_size"));
}

/* 0 for none. */
static double scalar_value(const struct pt_metadata *metadata, const struct pt_scalar *scalar)
{
    if (scalar->optional && cJSON_IsNull(pt_json_member(metadata->config, scalar->name)))
        return scalar->gguf_null;
    return pt_metadata_number(metadata, metadata->config, scalar->name, scalar->absent);
}

static const char *spelling_of(const cJSON *value)
{
    return value->valuestring     ? value->valuestring
           : cJSON_IsTrue(value)  ? "true"
           : cJSON_IsFalse(value) ? "false"
                                  : "no single value";
}

static void check_fixed(const struct pt_metadata *metadata, const struct pt_fixed_setting *fixed)
{
    const cJSON *stated = pt_config_value(metadata->config, fixed->name);
    const char *value = stated ? spelling_of(stated) : fixed->absent;
    if (!pt_is_one_of(value, fixed->values))
        pt_report(metadata->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "%s is %s%s, and llama.cpp always runs %s with %s", fixed->name, value,
                  stated ? "" : " by default", metadata->family->model_type, fixed->values[0]);
}

/* Within the window, attention is the same with it and without. */
static double cap_at_ignored_window(const struct pt_metadata *metadata, double context)
{
    bool stated = pt_json_member(metadata->config, "sliding_window");
    double window = floor(pt_ignored_window(metadata->family, metadata->config));
    if (window < 1 || window >= context)
        return context;
    pt_report(metadata->findings, PT_ASSUMED_SETTING, "config.json", NULL,
              "sliding_window is %.0f%s, and llama.cpp has no window for %s, so context_length is that and "
              "not %.0f",
              window, stated ? "" : " by default", metadata->family->model_type, context);
    return window;
}

static bool is_global(const cJSON *layer_type)
{
    return cJSON_IsString(layer_type) && pt_equal(layer_type->valuestring, "full_attention");
}

/* llama.cpp makes the last layer of each period global, and aborts if no layer has a window. */
static void write_window_pattern(const struct pt_metadata *metadata)
{
    const struct pt_runtime *runtime = metadata->family->runtime;
    const cJSON *types = pt_config_value(metadata->config, "layer_types");
    const cJSON *type = cJSON_IsArray(types) ? types->child : NULL;
    double stated = type ? 1 : runtime->global_period;
    if (!type && runtime->local_rope_theta > 0)
        stated = pt_metadata_number(metadata, metadata->config, "sliding_window_pattern", stated);
    for (const cJSON *each = type; each && !is_global(each); each = each->next)
        stated++;
    uint64_t period = stated >= 2 ? (uint64_t)PT_MIN(stated, UINT32_MAX) : runtime->global_period;
    for (uint64_t layer = 0; type && is_global(type) == ((layer + 1) % period == 0); layer++)
        type = type->next;
    if (type || stated < 2)
        pt_report(metadata->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "%s gives an order of layers that llama.cpp lacks: it makes the last of every %" PRIu64
                  " global, and gives the others the window",
                  type ? "layer_types" : "sliding_window_pattern", period);
    if (period > metadata->plan->weights.layers)
        pt_report_advised(
            metadata->findings, PT_UNLOADABLE, "Use --to safetensors.", "config.json", NULL,
            "gives every layer the window, and llama.cpp aborts on a model with no global layer");
    if (period != runtime->global_period)
        pt_metadata_count(metadata, "attention.sliding_window_pattern", (double)period);
}

static void check_query_scalar(const struct pt_metadata *metadata)
{
    double stated =
        pt_metadata_number(metadata, metadata->config, "query_pre_attn_scalar", PT_USUAL_QUERY_SCALAR);
    uint64_t taken = pt_gguf_query_scalar(&metadata->plan->weights);
    if (stated != (double)taken)
        pt_report(metadata->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "query_pre_attn_scalar is %g, and llama.cpp takes %" PRIu64 " for a model of this size",
                  stated, taken);
}

void pt_write_model_keys(const struct pt_metadata *metadata)
{
    const struct pt_runtime *runtime = metadata->family->runtime;
    double context = 0;
    write_dimensions(metadata);
    for (const struct pt_scalar *scalar = runtime->scalars; scalar->name; scalar++) {
        double value = scalar_value(metadata, scalar);
        if (pt_equal(scalar->gguf_key, "context_length")) {
            context = value;
            value = cap_at_ignored_window(metadata, context);
        }
        if (value > 0 || scalar->whole)
            put(metadata, scalar->gguf_key, scalar->whole ? PT_GGUF_U32 : PT_GGUF_F32, value);
    }
    for (const struct pt_fixed_setting *fixed = runtime->fixed; fixed->name; fixed++)
        check_fixed(metadata, fixed);
    if (cJSON_IsFalse(pt_config_value(metadata->config, "is_causal")))
        put(metadata, "attention.causal", PT_GGUF_BOOL, 0);
    enum pt_pooling pooling = pt_read_modules(metadata->plan->pack, true, &metadata->plan->arena);
    if (pooling != PT_POOLING_NONE)
        pt_metadata_count(metadata, "pooling_type", pooling);
    if (runtime->global_period)
        write_window_pattern(metadata);
    if (runtime->layers_of_odd_scale)
        check_query_scalar(metadata);
    if (metadata->family->attention.rope_base > 0)
        pt_write_rope_keys(metadata, context);
}

/* Rules of generate() that are on, and that llama.cpp has no key for. */
static void list_other_rules(struct pt_plan *plan, const cJSON *config)
{
    static const struct pt_reason reason = {"a default of generation that GGUF has no key for",
                                            "some defaults of generation"};
    static const char *const rules[] = {"*suppress_tokens", "*ngram_size",   "bad_words_ids",
                                        "forced_*",         "sequence_bias", "min_*length",
                                        "min_new_tokens",   "stop_strings",  NULL};
    for (const cJSON *member = config ? config->child : NULL; member; member = member->next) {
        bool is_on = member->child || cJSON_IsString(member) || member->valuedouble != 0;
        if (pt_matches_any(member->string, rules)
                ? is_on
                : pt_equal(member->string, "num_beams") && member->valuedouble > 1)
            pt_plan_omit(plan, PT_OMITTED_SETTING, member->string, &reason);
    }
}

void pt_write_sampling_keys(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    static const struct {
        const char *name, *key;
        enum pt_gguf_kind kind;
    } defaults[] = {{"top_k", "general.sampling.top_k", PT_GGUF_I32},
                    {"top_p", "general.sampling.top_p", PT_GGUF_F32},
                    {"min_p", "general.sampling.min_p", PT_GGUF_F32},
                    {"temperature", "general.sampling.temp", PT_GGUF_F32},
                    {"repetition_penalty", "general.sampling.penalty_repeat", PT_GGUF_F32}};
    cJSON *config = pt_parse_side(plan->pack, "generation_config.json", PT_BAD_SIDE_FILE);
    for (size_t i = 0; i < PT_COUNT(defaults); i++) {
        const cJSON *value = pt_config_value(config, defaults[i].name);
        if (value && cJSON_IsNumber(value) && fabs(value->valuedouble) <= INT32_MAX)
            pt_gguf_put_number(keys, defaults[i].key, defaults[i].kind, value->valuedouble);
    }
    list_other_rules(plan, config);
    cJSON_Delete(config);
}
