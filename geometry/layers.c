#include "geometry/layers.h"

#include <math.h>
#include <stdio.h>

#include "geometry/model.h"

enum { MLA_VALUES = 512, MLA_ROTATED = 64, MLA_BYTES = 584 };
enum { INDEX_VALUES = 128, INDEX_FP8_BYTES = 132, INDEX_MXFP4_BYTES = 68 };

static const cJSON *member_of(const struct pt_model *model, const char *object, const char *key)
{
    char whole[128];
    snprintf(whole, sizeof whole, "%s.%s", object, key);
    return pt_model_stated(model, whole);
}

static const char *scaling_named(const cJSON *type)
{
    static const char *const none[] = {"default", "none", "", NULL};
    const char *name = pt_setting_text(type);
    return name && !pt_is_one_of(name, none) ? name : NULL;
}

/* An NPU pack may have an empty config.json, which is no sign that the family's defaults hold. */
static bool has_settings(const struct pt_model *model)
{
    return model->gguf || pt_config_text(model->config, "model_type");
}

static void read_gguf_rope(const struct pt_model *model, const struct pt_rope_keys *keys,
                           struct pt_rope *rope)
{
    for (size_t i = PT_COUNT(keys->gguf_base); i > 0; i--) {
        if (keys->gguf_base[i - 1])
            rope->base = pt_setting_real(pt_model_stated(model, keys->gguf_base[i - 1]), rope->base);
    }
    if (keys->unscaled)
        return;
    const cJSON *type = member_of(model, "rope.scaling", "type");
    rope->scaling = scaling_named(type);
    if (pt_pack_find(model->pack, "rope_factors_long.weight"))
        rope->scaling = "longrope";
    else if (pt_pack_find(model->pack, "rope_freqs.weight"))
        rope->scaling = "llama3";
    rope->factor = pt_setting_real(member_of(model, "rope.scaling", "factor"),
                                   pt_setting_real(pt_model_stated(model, "rope.scale_linear"), 0));
    if (!type && !rope->scaling && rope->factor > 1)
        rope->scaling = keys->untyped_is_yarn && member_of(model, "rope.scaling", "original_context_length")
                            ? "yarn"
                            : "linear";
    rope->original_context = pt_setting_real(member_of(model, "rope.scaling", "original_context_length"), 0);
    rope->beta_fast = pt_setting_real(member_of(model, "rope.scaling", "yarn_beta_fast"), rope->beta_fast);
    rope->beta_slow = pt_setting_real(member_of(model, "rope.scaling", "yarn_beta_slow"), rope->beta_slow);
}

static void read_config_rope(const struct pt_model *model, const struct pt_rope_keys *keys,
                             struct pt_rope *rope)
{
    char own[64];
    snprintf(own, sizeof own, "rope_parameters.%s", keys->group);
    if (!pt_model_stated(model, own))
        snprintf(own, sizeof own, "rope_scaling.%s", keys->group);
    const char *object = pt_model_stated(model, own)              ? own
                         : keys->unscaled                         ? NULL
                         : pt_model_stated(model, "rope_scaling") ? "rope_scaling"
                                                                  : "rope_parameters";
    rope->base = pt_setting_real(pt_model_stated(model, keys->base), rope->base);
    if (!object)
        return;
    if (object == own || pt_equal(keys->base, "rope_theta"))
        rope->base = pt_setting_real(member_of(model, object, "rope_theta"), rope->base);
    const cJSON *type = member_of(model, object, "rope_type");
    rope->scaling = scaling_named(type ? type : member_of(model, object, "type"));
    rope->factor = pt_setting_real(member_of(model, object, "factor"), 0);
    rope->original_context =
        pt_setting_real(member_of(model, object, "original_max_position_embeddings"),
                        pt_setting_real(pt_model_stated(model, "original_max_position_embeddings"), 0));
    rope->beta_fast = pt_setting_real(member_of(model, object, "beta_fast"), rope->beta_fast);
    rope->beta_slow = pt_setting_real(member_of(model, object, "beta_slow"), rope->beta_slow);
}

struct pt_rope pt_read_rope(const struct pt_model *model, const struct pt_rope_keys *keys, uint64_t width)
{
    struct pt_rope rope = {width, has_settings(model) ? keys->default_base : 0, .beta_fast = 32,
                           .beta_slow = 1, .group = keys->group};
    (model->gguf ? read_gguf_rope : read_config_rope)(model, keys, &rope);
    if (!rope.scaling)
        return (struct pt_rope){width, .base = rope.base};
    if (!pt_equal(rope.scaling, "yarn"))
        rope.beta_fast = rope.beta_slow = 0;
    return rope;
}

bool pt_check_rope_numbers(const struct pt_model *model)
{
    static const char *const endings[] = {"rope_theta", "freq_base", "partial_rotary_factor", "beta_fast",
                                          "beta_slow"};
    for (size_t i = 0; i < model->config->index.count; i++) {
        const struct pt_config_entry *entry = &model->config->index.items[i];
        for (size_t ending = 0; ending < PT_COUNT(endings); ending++) {
            if (!cJSON_IsNumber(entry->value) && !cJSON_IsNull(entry->value) &&
                pt_ends_with(entry->path, endings[ending]))
                return pt_model_refuse(model, "%s must be a number", entry->path);
        }
    }
    return true;
}

const char *pt_find_yarn_variant(const struct pt_model *model, const struct pt_rope *rope)
{
    static const char *const keys[] = {"attention_factor", "truncate"};
    for (size_t i = 0; i < 4 * PT_COUNT(keys); i++) {
        size_t object = i / PT_COUNT(keys);
        char path[64];
        snprintf(path, sizeof path, "%s%s%s", object % 2 ? "rope_parameters" : "rope_scaling",
                 object < 2 ? "" : ".", object < 2 ? "" : rope->group);
        const cJSON *setting = member_of(model, path, keys[i % PT_COUNT(keys)]);
        if (setting && !cJSON_IsTrue(setting) && pt_setting_real(setting, 0) != 1)
            return pt_model_path(model, setting);
    }
    return NULL;
}

bool pt_read_norm_epsilon(const struct pt_model *model, double *epsilon)
{
    const cJSON *setting =
        pt_model_stated(model, model->gguf ? "attention.layer_norm_rms_epsilon" : "rms_norm_eps");
    *epsilon = setting ? pt_setting_real(setting, 0) : model->family->attention.epsilon;
    return !setting || (*epsilon > 0 && isfinite(*epsilon)) ||
           pt_model_refuse(model, "%s must be a number above 0", pt_model_path(model, setting));
}

uint64_t pt_rotated_width(const struct pt_model *model, uint64_t head_dim)
{
    if (model->gguf)
        return pt_model_count_or(model, "rope.dimension_count", head_dim);
    double share = pt_setting_real(member_of(model, "rope_parameters", "partial_rotary_factor"),
                                   pt_setting_real(pt_model_stated(model, "partial_rotary_factor"), 1));
    return share >= 0 && share < 1 ? (uint64_t)((double)head_dim * share) : head_dim;
}

static uint64_t window_of(const struct pt_model *model, uint64_t layer)
{
    const char *slides = model->family->attention.slides;
    const char *key = model->gguf ? "attention.sliding_window" : "sliding_window";
    if (!slides || !has_settings(model))
        return 0;
    uint64_t window =
        pt_model_count_or(model, key, pt_model_setting(model, key) ? 0 : model->family->attention.window);
    const cJSON *types = pt_model_stated(model, "layer_types");
    if (layer < pt_setting_texts(types))
        return pt_equal(pt_setting_item(types, layer)->valuestring, "sliding_attention") ? window : 0;
    struct pt_variables variables = {0};
    pt_variables_set(&variables, "layer", layer);
    pt_variables_set(&variables, "use_sliding_window",
                     pt_setting_is_on(pt_model_setting(model, "use_sliding_window")));
    pt_variables_set(&variables, "max_window_layers", pt_model_count_or(model, "max_window_layers", 28));
    pt_variables_set(
        &variables, "sliding_window_pattern",
        pt_model_count_or(model, model->gguf ? "attention.sliding_window_pattern" : "sliding_window_pattern",
                          6));
    return pt_formula_value(slides, &variables) ? window : 0;
}

struct pt_layer_kind pt_decoder_layer(const struct pt_model *model, uint64_t layer)
{
    uint64_t window = window_of(model, layer);
    const struct pt_rope_keys keys = {window ? "sliding_attention" : "full_attention",
                                      "rope_theta",
                                      {"rope.freq_base", "rope.global.freq_base"},
                                      .default_base = model->family->attention.rope_base};
    return (struct pt_layer_kind){
        window ? PT_ATTENTION_SLIDING : PT_ATTENTION_FULL, window,
        .rope = pt_read_rope(model, &keys, pt_rotated_width(model, pt_model_value(model, "head_dim"))),
        .entry_values = pt_model_value(model, "2*num_key_value_heads*head_dim")};
}

struct pt_layer_kind pt_model_layer(const struct pt_model *model, uint64_t layer)
{
    return (model->family->attention.layer ? model->family->attention.layer : pt_decoder_layer)(model, layer);
}

bool pt_layers_alike(const struct pt_layer_kind *a, const struct pt_layer_kind *b)
{
    const struct pt_rope *x = &a->rope;
    const struct pt_rope *y = &b->rope;
    return a->attention == b->attention && a->window == b->window && a->ratio == b->ratio &&
           a->top_k == b->top_k && x->width == y->width && x->base == y->base && x->factor == y->factor &&
           pt_equal(x->scaling ? x->scaling : "", y->scaling ? y->scaling : "");
}

const char *pt_attention_name(enum pt_attention attention)
{
    static const char *const names[] = {"full", "sliding", "latent", "compressed", "indexed", "linear"};
    return names[attention];
}

const char *pt_cache_storage_name(enum pt_cache_storage storage)
{
    static const char *const names[] = {"bf16", "fp8_ds_mla", "fp8_ds_mla_mxfp4"};
    return names[storage];
}

static bool add_entries(uint64_t *bytes, uint64_t entries, uint64_t values, uint64_t bytes_each)
{
    uint64_t product = 0;
    return pt_multiply(entries, values, &product) && pt_multiply(product, bytes_each, &product) &&
           !__builtin_add_overflow(*bytes, product, bytes);
}

bool pt_model_cache_bytes(const struct pt_model *model, enum pt_cache_storage storage, uint64_t tokens,
                          uint64_t *bytes)
{
    *bytes = 0;
    bool ok = storage == PT_CACHE_BF16 || model->family->attention.has_mla_cache;
    for (uint64_t number = 0; ok && number < model->layers; number++) {
        struct pt_layer_kind layer = pt_model_layer(model, number);
        uint64_t compressed = layer.attention == PT_ATTENTION_COMPRESSED ? tokens / layer.ratio : 0;
        uint64_t entries = (layer.window ? PT_MIN(tokens, layer.window) : tokens) + compressed;
        if (storage == PT_CACHE_BF16)
            ok = add_entries(bytes, entries, layer.entry_values, 2) &&
                 add_entries(bytes, compressed, layer.index_values, 2);
        else
            ok = layer.entry_values == MLA_VALUES && layer.rope.width == MLA_ROTATED &&
                 (layer.index_values == 0 || layer.index_values == INDEX_VALUES) &&
                 add_entries(bytes, entries, 1, MLA_BYTES) &&
                 add_entries(bytes, compressed, layer.index_values > 0,
                             storage == PT_CACHE_FP8_DS_MLA ? INDEX_FP8_BYTES : INDEX_MXFP4_BYTES);
    }
    return ok;
}
