#include <fnmatch.h>
#include <strings.h>

#include "formats/model/account.h"
#include "geometry/quantised.h"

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
          "image_token_index", "image_token_id", "video_token_id", "audio_token_id", "vision_*_token_id",
          "[be]o[ia]_token_id", "audio_config"}},
    };
    for (size_t i = 0; i < PT_COUNT(kinds); i++) {
        if (pt_matches_any(key, kinds[i].patterns))
            return &kinds[i].reason;
    }
    return NULL;
}

/* Whether the family takes the value at this path whole. */
static bool takes(const struct pt_family *family, const char *path)
{
    static const char *const by_all[] = {"model_type",   "architectures", "auto_map",
                                         "text_config",  "is_causal",     "bos_token_id",
                                         "eos_token_id", "pad_token_id",  NULL};
    static const char *const by_rope[] = {"rope_parameters",
                                          "rope_scaling",
                                          "rope_theta",
                                          "original_max_position_embeddings",
                                          "partial_rotary_factor",
                                          NULL};
    return pt_is_one_of(path, by_all) || pt_is_one_of(path, pt_quantisation_roots) ||
           pt_family_setting(family, path) || pt_lists_word(family->keys_read, path) ||
           (family->rope.main.base > 0 &&
            (pt_is_one_of(path, by_rope) || pt_equal(path, family->rope.main.base_key))) ||
           (family->rope.local.base_key && pt_equal(path, family->rope.local.base_key));
}

static bool lies_in(const char *inner, const char *path)
{
    return pt_after_prefix(pt_after_prefix(inner, path), ".") != NULL;
}

static bool takes_part_of(const struct pt_family *family, const char *path)
{
    bool taken = lies_in(family->rope.main.base_key, path);
    for (const cJSON *key = family->keys_read ? family->keys_read->child : NULL; key; key = key->next)
        taken |= lies_in(key->valuestring, path);
    for (size_t i = 0; i < family->variable_count; i++)
        taken |= lies_in(family->variables[i].key_in_config, path);
    return taken && !why_inert(path);
}

bool pt_is_setting_of(const struct pt_family *family, const char *key)
{
    return takes(family, key) || takes_part_of(family, key);
}

bool pt_is_inert_setting(const char *key)
{
    return why_inert(key) != NULL;
}

/* NULL unless the description says that the key changes nothing. */
static const struct pt_reason *why_left_out(struct pt_plan *plan, const char *key)
{
    const cJSON *inert = plan->weights.family->inert;
    const cJSON *member = inert ? inert->child : NULL;
    while (member && (fnmatch(member->string, key, 0) != 0 || pt_equal(member->string, "note")))
        member = member->next;
    if (!member)
        return NULL;
    /* A report groups omissions by the address of their reason. */
    for (size_t i = 0; i < plan->omissions.count; i++) {
        if (plan->omissions.items[i].reason->text == member->valuestring)
            return plan->omissions.items[i].reason;
    }
    return pt_arena_copy(&plan->arena, &(struct pt_reason){member->valuestring, NULL}, 1,
                         sizeof(struct pt_reason));
}

/* The interop checks walk the class of each built-in family in transformers, and fail if it reads a key that
 * gets the reason `unread`. No such check stands behind a user's description. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds a config's depth */
void pt_account_for_settings(struct pt_plan *plan, const cJSON *object, const char *prefix)
{
    static const struct pt_reason unread = {"the family's class does not read it", NULL};
    static const struct pt_reason unknown = {"the description does not know it",
                                             "settings that may change the model"};
    const struct pt_family *family = plan->weights.family;
    for (const cJSON *member = object->child; member; member = member->next) {
        const char *path =
            pt_arena_format(&plan->arena, "%s%s%s", prefix, *prefix ? "." : "", member->string);
        if (!path || takes(family, path) || pt_equal(member->string, "model_type"))
            continue;
        if (takes_part_of(family, path)) {
            if (cJSON_IsObject(member))
                pt_account_for_settings(plan, member, path);
            continue;
        }
        const struct pt_reason *reason =
            why_inert(member->string) ? why_inert(member->string) : why_left_out(plan, path);
        if (!reason && family->is_supplied)
            pt_report_advised(plan->pack->findings, PT_IGNORED_SETTING,
                              "Make it one of the description's settings, or list it under \"inert\" if it "
                              "changes nothing.",
                              "config.json", NULL, "has %.100s, which %s does not know", path,
                              family->sources->name);
        pt_plan_omit(plan, PT_OMITTED_SETTING, path,
                     reason                ? reason
                     : family->is_supplied ? &unknown
                                           : &unread);
    }
}

static bool is_published(const struct pt_family *family, const char *code)
{
    const cJSON *start = family->published_code ? family->published_code->child : NULL;
    while (start && !strstr(code, start->valuestring))
        start = start->next;
    return start != NULL;
}

static void check_own_code(const struct pt_plan *plan, const cJSON *config)
{
    const cJSON *map = pt_config_value(config, "auto_map");
    for (const cJSON *entry = cJSON_IsObject(map) ? map->child : NULL; entry; entry = entry->next) {
        if (!pt_after_prefix(entry->string, "AutoModel") || !cJSON_IsString(entry) ||
            is_published(plan->weights.family, entry->valuestring))
            continue;
        pt_report_advised(plan->pack->findings, PT_IGNORED_SETTING,
                          "If that code computes what the family does, give --allow ignored-setting. --to "
                          "safetensors keeps it.",
                          "config.json", NULL, "auto_map runs the model as %.100s, and %s would run it as %s",
                          entry->valuestring, plan->options.writer->runtime,
                          plan->weights.family->model_type);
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
    const char *own = plan->weights.family->model_class;
    const char *end = strstr(own, "For")      ? strstr(own, "For")
                      : strstr(own, "LMHead") ? strstr(own, "LMHead")
                                              : strstr(own, "Model");
    size_t stem = end ? (size_t)(end - own) : strlen(own);
    if (name && !pt_matches_any(name, generators) &&
        (strncasecmp(name, own, stem) != 0 || !pt_matches_any(name + stem, after_stem)))
        pt_report(plan->pack->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "architectures names %.100s, and %s would run the model as %s", name,
                  plan->options.writer->runtime, own);
}

void pt_check_model_class(const struct pt_plan *plan, const cJSON *config)
{
    check_own_code(plan, config);
    check_class(plan, config);
}

void pt_account_for_config(struct pt_plan *plan, const cJSON *config)
{
    pt_check_model_class(plan, config);
    pt_account_for_settings(plan, config, "");
    if (pt_text_config(config) != config)
        pt_account_for_settings(plan, pt_text_config(config), "");
}
