/* What a quantiser's settings do to a model beyond the codes that we decode. */
#include "formats/checkpoint/conventions/conventions.h"
#include "formats/files/sides.h"
#include "geometry/family.h"
#include "geometry/quantised.h"

/* clang-format off */
static const char *const applied_keys[] = {
    "quant_method", "method", "format", "checkpoint_format", "packing_format", "version", "mode", "fmt",
    "scale_fmt", "bits", "w_bit", "group_size", "q_group_size", "sym", "zero_point", "desc_act",
    "static_groups", "is_marlin_format", "pack_dtype", "pack_method", "data_type", "dynamic", "extra_config",
    "weight_block_size", "weight_scale_method", "weight_scale_semantics", "weight_per_tensor", "expert_dtype",
    "config_groups", "quant_algo", "quantized_layers", "sparsity_config", "transform_config", "scale_dtype",
    "bnb_4bit_*", "*load_in_[48]bit", NULL};

/* The tensors show which modules were quantised. Activations and the cache are left unrounded. */
static const char *const idle_keys[] = {
    /* while quantising */
    "meta", "producer", "provider", "*_version", "damp_*", "true_sequential", "act_group_aware", "mse", "dataset",
    "tokenizer", "batch_size", "*seqlen", "pad_token_id", "cache_block_outputs", "model_name_or_path",
    "model_file_base_name", "pack_impl", "iters", "*lr", "nsamples", "amp", "enable_*_tuning",
    "enable_quanted_input", "gradient_accumulate_steps", "low_*_mem_usage", "supported_types", "regex_config",
    "global_compression_ratio", "quantization_status", "quant_dtype", "duo_scaling",
    /* which modules */
    "lm_head", "modules_*", "module_name_*", "*block_name*", "quant_block_list", "ignore", "ignored_layers",
    "exclude*", "llm_int8_*",
    /* which kernel */
    "backend", "use_exllama", "disable_exllama", "exllama_config", "use_cuda_fp16", "max_input_length",
    "do_fuse", "fuse_max_seq_len", "run_compressed", "dequantize", "use_optimized_inference",
    /* activations and the cache */
    "activation", "activation_scheme", "act_bits", "act_data_type", "act_dynamic", "act_group_size", "act_sym",
    "act_per_tensor", "kv_cache_*", "static_kv_*", "static_attention_*", NULL};

/* Decoded codes are right under these, and yet no other runtime's model. */
static const char *const runtime_keys[] = {"rotation", "rotation_config*", "hadamard_config", "adapter", NULL};
/* clang-format on */

static bool is_on(const cJSON *setting)
{
    const char *text = pt_setting_text(setting);
    return text ? strcasecmp(text, "none") != 0 : pt_setting_is_on(setting);
}

const char *pt_quant_key_of(const char *path)
{
    for (const char *const *root = pt_quantisation_roots; *root; root++) {
        const char *rest = pt_after_prefix(path, *root);
        if (rest && *rest == '.')
            return rest + 1;
    }
    return NULL;
}

static bool starts_with_one_of(const char *key, const char *const *patterns)
{
    char first[128] = "";
    memcpy(first, key, PT_MIN(strcspn(key, "."), sizeof first - 1));
    return pt_matches_any(first, patterns);
}

static const char *find_key(const struct pt_config *config, const struct pt_config *own,
                            bool (*is_wanted)(const char *key, const cJSON *setting))
{
    for (size_t i = 0; i < config->index.count + own->index.count; i++) {
        bool is_own = i >= config->index.count;
        const struct pt_config_entry *entry =
            is_own ? &own->index.items[i - config->index.count] : &config->index.items[i];
        const char *key = pt_quant_key_of(entry->path);
        key = !key && is_own ? entry->path : key;
        if (key && is_on(entry->value) && is_wanted(key, entry->value))
            return key;
    }
    return NULL;
}

static bool is_unknown(const char *key, const cJSON *setting)
{
    (void)setting;
    return !starts_with_one_of(key, applied_keys) && !starts_with_one_of(key, idle_keys) &&
           !starts_with_one_of(key, runtime_keys);
}

/* MLX has an entry for any module: a switch, or its own settings. */
static bool is_unknown_to_mlx(const char *key, const cJSON *setting)
{
    return !(strchr(key, '.') && cJSON_IsBool(setting)) && is_unknown(pt_last_part(key), setting);
}

const char *pt_find_unknown_quant_key(const struct pt_config *config, const struct pt_config *own,
                                      bool is_mlx)
{
    return find_key(config, own, is_mlx ? is_unknown_to_mlx : is_unknown);
}

static bool needs_runtime(const char *key, const cJSON *setting)
{
    (void)setting;
    return starts_with_one_of(key, runtime_keys);
}

/* mlx-lm puts a convolution's channels last, and cuts the latent attention's up-projection in two. */
static const struct pt_tensor *find_mlx_layout(const struct pt_pack *pack)
{
    enum { LONGEST_KERNEL = 7 };
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        const uint64_t *dims = tensor->shape.dims;
        if (tensor->shape.rank == 3 && (pt_ends_with(tensor->name, ".embed_q.weight") ||
                                        (pt_ends_with(tensor->name, ".conv1d.weight") && dims[1] > 1 &&
                                         dims[1] <= LONGEST_KERNEL && dims[2] == 1)))
            return tensor;
    }
    return NULL;
}

void pt_check_own_runtime(const struct pt_pack *pack, const struct pt_config *config,
                          const struct pt_config *own)
{
    static const char *const shifted_by_mlx[] = {"qwen3_next", "qwen3_5*", "step3p5", NULL};
    const char *key = find_key(config, own, needs_runtime);
    const char *type = pt_config_text(config, "model_type");
    const char *method = pt_declared_method(config);
    const struct pt_tensor *moved = type ? find_mlx_layout(pack) : NULL;
    bool is_undone = moved && pack->rules && pack->rules->mlx == PT_MLX_ADDS_ONE && !pack->rules_waived &&
                     (!pack->container || pack->family_rules);
    if (key)
        pt_report(pack->findings, PT_OWN_RUNTIME, config->file, NULL,
                  "the quantisation setting %s has the quantiser's runtime change the model as it runs", key);
    else if (type && !is_undone && pt_matches_any(type, shifted_by_mlx) &&
             (moved || (method && pt_equal(method, "mlx"))))
        pt_report(pack->findings, PT_OWN_RUNTIME, config->file, NULL,
                  "mlx-lm stores the norms of a %s model plus 1, and other runtimes would add 1 again", type);
    else if (moved && (!pack->rules ||
                       (pack->container && !pack->family_rules))) /* rules either move it back, or say so */
        pt_report(pack->findings, PT_OWN_RUNTIME, NULL, moved->name, "is laid out as only mlx-lm loads it");
}

static bool says(const struct pt_config *config, const char *key, const char *value)
{
    const char *text = pt_setting_text(pt_config_find_under(config, "quantization_config", key));
    return text && pt_equal(text, value);
}

/* Release 0.1.0 passed over these settings. */
static const char *find_unapplied(const struct pt_pack *pack, const struct pt_config *config)
{
    static const struct pt_config none;
    const struct pt_file_map *source = pt_source_map(pack);
    const char *method = pt_declared_method(config);
    bool divides = says(config, "weight_scale_semantics", "inverse");
    bool in_order = says(config, "pack_method", "order");
    bool decodes = false;
    for (size_t i = 0; i < source->segments.count; i++) {
        const struct pt_segment *segment = &source->segments.items[i];
        const struct pt_tensor *tensor = &pack->tensors.items[segment->first_tensor];
        decodes |= tensor->codec > PT_CODEC_OPAQUE && tensor->codec != PT_CODEC_TRELLIS;
        if (divides && tensor->codec == PT_CODEC_SCALED && tensor->scaled.use != PT_SCALE_DIVIDES)
            return "weight_scale_semantics";
        if (in_order && segment->layout == PT_LAYOUT_AWQ && !(segment->params[1] & PT_AWQ_IN_ORDER))
            return "pack_method";
    }
    return decodes && method ? pt_find_unknown_quant_key(config, &none, pt_equal(method, "mlx")) : NULL;
}

void pt_check_container_reading(const struct pt_pack *pack)
{
    if (pack->stored_findings.of[PT_OWN_RUNTIME].text)
        return;
    struct pt_config config;
    bool ok = pt_load_config(pack, &config);
    const char *key = ok ? find_unapplied(pack, &config) : NULL;
    if (key)
        pt_report_advised(pack->findings, PT_OWN_RUNTIME,
                          "Restore the container, and import that folder again.", config.file, NULL,
                          "has the quantisation setting %s, which the import did not apply", key);
    else if (ok)
        pt_check_own_runtime(pack, &config, &(struct pt_config){0});
    pt_config_free(&config);
}
