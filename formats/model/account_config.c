#include <strings.h>

#include "formats/model/account.h"
#include "geometry/quantised.h"

bool pt_is_setting_of(const struct pt_family *family, const char *key)
{
    static const char *const by_all[] = {"model_type",   "architectures", "auto_map",
                                         "text_config",  "is_causal",     "bos_token_id",
                                         "eos_token_id", "pad_token_id",  NULL};
    static const char *const by_rope[] = {"rope_parameters", "rope_scaling", "rope_theta",
                                          "original_max_position_embeddings", NULL};
    static const char *const by_window[] = {"sliding_window", "use_sliding_window", "max_window_layers",
                                            "layer_types", NULL};
    const struct pt_runtime *runtime = family->runtime;
    bool taken =
        pt_is_one_of(key, by_all) || pt_is_one_of(key, pt_quantisation_roots) ||
        (family->attention.rope_base > 0 && pt_is_one_of(key, by_rope)) ||
        ((runtime->ignored_window.exists || runtime->global_period) && pt_is_one_of(key, by_window)) ||
        (runtime->partial_rotary && pt_equal(key, "partial_rotary_factor")) ||
        (runtime->layers_of_odd_scale && pt_equal(key, "query_pre_attn_scalar")) ||
        (pt_family_expert_count(family) && pt_equal(key, "mlp_only_layers")) ||
        (runtime->local_rope_theta > 0 &&
         (pt_equal(key, "rope_local_base_freq") || pt_ends_with(key, "sliding_window_pattern")));
    for (const struct pt_dimension *each = family->dimensions; each->name; each++)
        taken |= pt_equal(key, each->name) || (each->alias && pt_equal(key, each->alias));
    for (const struct pt_switch *each = family->switches; each->name; each++)
        taken |= pt_equal(key, each->name);
    for (const struct pt_default *number = family->numbers; number && number->name; number++)
        taken |= pt_equal(key, number->name);
    for (const struct pt_scalar *scalar = runtime->scalars; scalar->name; scalar++)
        taken |= pt_equal(key, scalar->name);
    for (const struct pt_fixed_setting *fixed = runtime->fixed; fixed->name; fixed++)
        taken |= pt_equal(key, fixed->name);
    return taken;
}

static const struct pt_reason *why_inert(const char *key)
{
    static const struct {
        struct pt_reason reason;
        const char *patterns[16];
    } kinds[] = {
        {{"only training uses it", NULL},
         {"*_dropout", "*_pdrop", "initializer_range", "pretraining_tp", "router_aux_loss_coef",
          "router_jitter_noise", "gradient_checkpointing", "*_dropout_prob", "problem_type"}},
        {{"it chooses how transformers works, and not what it computes", NULL},
         {"_name_or_path", "transformers_version", "dtype", "torch_dtype", "use_cache", "return_dict",
          "output_attentions", "output_hidden_states", "output_router_logits", "chunk_size_feed_forward",
          "reorder_and_upcast_attn", "cache_implementation", "is_encoder_decoder"}},
        {{"it is of a head or a tower, whose tensors are accounted for", NULL},
         {"id2label", "label2id", "summary_*", "vision_config", "mm_tokens_per_image", "[be]oi_token_index",
          "image_token_index"}},
    };
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (pt_matches_any(key, kinds[i].patterns))
            return &kinds[i].reason;
    }
    return NULL;
}

bool pt_is_inert_setting(const char *key)
{
    return why_inert(key) != NULL;
}

/* The interop checks walk each family's class in transformers, and fail on a field that gets the last reason.
 */
static const struct pt_reason *why_left_out(const struct pt_family *family, const char *key)
{
    static const struct pt_reason unused = {"the family's class keeps it, and never applies it", NULL};
    static const struct pt_reason unread = {"the family's class does not read it", NULL};
    if (why_inert(key))
        return why_inert(key);
    return family->runtime->unused_field && pt_equal(key, family->runtime->unused_field) ? &unused : &unread;
}

static void list_settings(struct pt_plan *plan, const cJSON *object)
{
    const struct pt_family *family = plan->weights.family;
    for (const cJSON *member = object->child; member; member = member->next) {
        if (!pt_is_setting_of(family, member->string))
            pt_plan_omit(plan, PT_OMITTED_SETTING, member->string, why_left_out(family, member->string));
    }
}

static void check_own_code(const struct pt_plan *plan, const cJSON *config)
{
    const char *published = plan->weights.family->runtime->published_code;
    const cJSON *map = pt_config_value(config, "auto_map");
    for (const cJSON *entry = cJSON_IsObject(map) ? map->child : NULL; entry; entry = entry->next) {
        if (!pt_after_prefix(entry->string, "AutoModel") || !cJSON_IsString(entry) ||
            (published && strstr(entry->valuestring, published)))
            continue;
        pt_report_advised(plan->pack->findings, PT_IGNORED_SETTING,
                          "If that code computes what the family does, give --allow ignored-setting. --to "
                          "safetensors keeps it.",
                          "config.json", NULL,
                          "auto_map runs the model as %.100s, and llama.cpp would run it as %s",
                          entry->valuestring, plan->weights.family->model_type);
        return;
    }
}

/* A class with another head shows by its tensors. One with another body, such as LlamaBiModel, does not. */
static void check_class(const struct pt_plan *plan, const cJSON *config)
{
    static const char *const generators[] = {"*ForCausalLM", "*LMHeadModel", "*ForConditionalGeneration",
                                             NULL};
    static const char *const after_stem[] = {"Model", "TextModel", "For*", "DoubleHeadsModel", NULL};
    const cJSON *classes = pt_config_value(config, "architectures");
    const char *name = cJSON_IsArray(classes) ? cJSON_GetStringValue(classes->child) : NULL;
    const char *own = plan->weights.family->runtime->model_class;
    size_t stem =
        (size_t)((strstr(own, "ForCausalLM") ? strstr(own, "ForCausalLM") : strstr(own, "LMHead")) - own);
    if (name && !pt_matches_any(name, generators) &&
        (strncasecmp(name, own, stem) != 0 || !pt_matches_any(name + stem, after_stem)))
        pt_report(plan->pack->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "architectures names %.100s, and llama.cpp would run the model as %s", name, own);
}

void pt_account_for_config(struct pt_plan *plan, const cJSON *config)
{
    check_own_code(plan, config);
    check_class(plan, config);
    list_settings(plan, config);
    if (pt_text_config(config) != config)
        list_settings(plan, pt_text_config(config));
}
