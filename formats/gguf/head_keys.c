#include "formats/gguf/head_keys.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/gguf/gguf.h"
#include "formats/model/edits.h"
#include "formats/model/heads.h"

#define LABELS "classifier.output_labels"
#define OWN(name) "sentence_transformers." name

enum { MAX_TEXTS = 1 << 16 };

static const char *const answers[] = {"yes", "no"};

/* What the user asks for takes the place of the pack's own pooling. */
static bool follow_option(struct pt_plan *plan)
{
    struct pt_modules *modules = &plan->modules;
    enum pt_pooling asked = plan->options.pooling;
    bool classifies = pt_classifies(&plan->weights);
    if (asked != PT_POOLING_NONE)
        modules->pooling = asked;
    else if (modules->pooling == PT_POOLING_NONE && classifies)
        modules->pooling = PT_POOLING_RANK;
    if (modules->pooling != PT_POOLING_RANK) {
        modules->answer_count = 0;
        return true;
    }
    const char *problem = NULL;
    if (modules->dense_count)
        problem = "has dense layers, which llama.cpp would apply to the scores";
    else if (!classifies && !pt_weights_dimension(&plan->weights, "takes_softmax"))
        problem = "has no classifier that llama.cpp runs for its family";
    else if (!classifies && !modules->answer_count && plan->options.no_tokenizer)
        problem = "needs its tokenizer to find the tokens \"yes\" and \"no\"";
    return !problem || pt_fail_advised(plan->pack->findings, PT_NOT_EXPORTABLE,
                                       "docs/embedders.md lists the rerankers that llama.cpp runs.", NULL,
                                       NULL, "--pooling rank was given, and this %s model %s",
                                       plan->weights.family->model_type, problem);
}

bool pt_choose_modules(struct pt_plan *plan)
{
    pt_check_module_folders(plan->pack);
    plan->modules = pt_read_modules(plan->pack, &plan->arena);
    const char *step = pt_has_side(plan->pack, "1_Pooling/config.json") ? "1_Pooling/config.json"
                                                                        : PT_TRANSFORMER_MODULE_FILE;
    if (!plan->modules.is_stated && !plan->options.pooling && pt_has_side(plan->pack, step))
        pt_report_advised(plan->pack->findings, PT_DROPPED_FILE,
                          "Download all of the model, or give --pooling.", step, NULL,
                          "is a step of an embedder, and the pack lacks the " PT_MODULES_FILE
                          " that lists its steps");
    return follow_option(plan) && pt_add_dense_weights(&plan->weights, &plan->modules, PT_FORM_GGUF) &&
           pt_add_zero_row(&plan->weights);
}

static bool find_answers(const struct pt_metadata *metadata)
{
    struct pt_modules *modules = &metadata->plan->modules;
    for (; modules->answer_count < PT_COUNT(answers); modules->answer_count++) {
        const char *answer = answers[modules->answer_count];
        int64_t id = pt_gguf_token_id(metadata->keys, answer);
        if (id < 0)
            return pt_fail_advised(
                metadata->findings, PT_NOT_EXPORTABLE,
                "Save the model as a CrossEncoder of sentence-transformers, which names its "
                "tokens.",
                NULL, NULL, "--pooling rank scores by the token \"%s\", and the tokenizer lacks it", answer);
        modules->answers[modules->answer_count] = (uint64_t)id;
    }
    return true;
}

static bool add_answers(const struct pt_metadata *metadata)
{
    struct pt_plan *plan = metadata->plan;
    return (plan->modules.answer_count || find_answers(metadata)) &&
           pt_add_answer_rows(&plan->weights, &plan->modules, PT_FORM_GGUF) &&
           pt_add_zero_row(&plan->weights) &&
           pt_plan_add_weight(plan, pt_weight_of_rule(&plan->weights, PT_SCORES_RULE));
}

/* llama.cpp takes the number of scores from the labels. */
static void put_labels(const struct pt_metadata *metadata)
{
    struct pt_plan *plan = metadata->plan;
    const struct pt_weight *scores = pt_weight_of_rule(&plan->weights, PT_SCORES_RULE);
    if (!scores)
        return;
    size_t answer_count = PT_MIN(plan->modules.answer_count, PT_COUNT(answers));
    uint64_t own = answer_count ? answer_count : pt_weights_dimension(&plan->weights, "label_count");
    const char **stated = pt_arena_alloc(&plan->arena, own + 1, sizeof *stated);
    const cJSON *names = pt_config_find(metadata->model->config, "id2label");
    if (!stated)
        return;
    for (const cJSON *name = cJSON_IsObject(names) ? names->child : NULL; name; name = name->next) {
        char *end = NULL;
        uint64_t id = strtoull(name->string, &end, 10);
        if (id < own && *name->string && !*end)
            stated[id] = cJSON_GetStringValue(name);
    }
    pt_gguf_put_array(metadata->keys, pt_architecture_key(metadata->architecture, LABELS).text,
                      PT_GGUF_STRING, scores->shape.dims[0]);
    for (uint64_t i = 0; i < scores->shape.dims[0]; i++) {
        char usual[32];
        snprintf(usual, sizeof usual, "LABEL_%" PRIu64, i);
        const char *label = i >= own ? PT_ZERO_LABEL : answer_count ? answers[i] : stated[i];
        pt_gguf_append_text(&metadata->keys->bytes, label ? label : usual);
    }
}

static void put_own_keys(const struct pt_modules *modules, struct pt_gguf_keys *keys)
{
    pt_gguf_put_number(keys, OWN("normalize"), PT_GGUF_BOOL, modules->normalises);
    if (modules->max_length)
        pt_gguf_put_number(keys, OWN("max_seq_length"), PT_GGUF_U32, (double)modules->max_length);
    if (modules->similarity)
        pt_gguf_put_string(keys, OWN("similarity_fn_name"), modules->similarity);
    for (int are_texts = 0; modules->prompt_count && are_texts < 2; are_texts++) {
        pt_gguf_put_array(keys, are_texts ? OWN("prompts") : OWN("prompt_names"), PT_GGUF_STRING,
                          modules->prompt_count);
        for (size_t i = 0; i < modules->prompt_count; i++)
            pt_gguf_append_text(&keys->bytes,
                                are_texts ? modules->prompts[i].text : modules->prompts[i].name);
    }
}

/* Older releases of sentence-transformers keep it in config.json. */
static void put_activation(const struct pt_metadata *metadata)
{
    const struct pt_config *config = metadata->model->config;
    const char *name = metadata->plan->modules.activation;
    name = name ? name : pt_json_string(pt_config_find(config, "sentence_transformers"), "activation_fn");
    name = name ? name : pt_config_text(config, "sbert_ce_default_activation_function");
    if (name && pt_after_prefix(name, "torch.nn."))
        pt_gguf_put_string(metadata->keys, OWN("activation_fn"), name);
    else if (name)
        pt_report(metadata->findings, PT_LEFT_OUT, NULL, NULL,
                  "the scores' activation %.100s is left out, as it is no class of torch", name);
}

static double number_of(const struct pt_metadata *metadata, const char *key)
{
    double number = -1;
    pt_gguf_get_number(metadata->keys, key, &number);
    return number;
}

/* What sentence-transformers does to a text before the model, and to a vector after it. */
static void check_defaults(const struct pt_metadata *metadata, bool has_prompt)
{
    const struct pt_modules *modules = &metadata->plan->modules;
    struct pt_findings *findings = metadata->findings;
    bool takes_text = !metadata->plan->options.no_tokenizer;
    if (modules->default_prompt && !has_prompt)
        pt_report_advised(findings, PT_IGNORED_SETTING,
                          "Give --allow ignored-setting, and put that prompt before each text yourself.",
                          PT_VECTOR_DEFAULTS_FILE, NULL,
                          "puts the prompt \"%s\" before every text, and llama.cpp would not",
                          modules->default_prompt);
    if (modules->vector_length)
        pt_report(findings, PT_IGNORED_SETTING, PT_VECTOR_DEFAULTS_FILE, NULL,
                  "has truncate_dim, and llama.cpp gives whole vectors");
    if (takes_text && modules->lowercases && number_of(metadata, "tokenizer.ggml.normalizer.lowercase") != 1)
        pt_report(findings, PT_IGNORED_SETTING, PT_TRANSFORMER_MODULE_FILE, NULL,
                  "has do_lower_case, and llama.cpp would keep the case with this tokenizer");
    if (takes_text && modules->applies_chat_template && modules->pooling != PT_POOLING_RANK)
        pt_report(findings, PT_IGNORED_SETTING, PT_TRANSFORMER_MODULE_FILE, NULL,
                  "puts each text through the chat template, and llama.cpp embeds it as it is");
    if (modules->max_length &&
        (double)modules->max_length <
            number_of(metadata, pt_architecture_key(metadata->architecture, "context_length").text))
        pt_report(findings, PT_ASSUMED_SETTING, NULL, NULL,
                  "sentence-transformers cuts a text at %" PRIu64 " tokens, and llama.cpp does not",
                  modules->max_length);
}

/* transformers scores a decoder's last token that is no padding. */
static void check_last_token(const struct pt_metadata *metadata)
{
    if (number_of(metadata, pt_architecture_key(metadata->architecture, "attention.causal").text) == 0)
        pt_report(metadata->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "is_causal is false, so llama.cpp would score the first token, and transformers the last");
    const cJSON *padding = pt_model_stated(metadata->model, "pad_token_id");
    if (padding && pt_classifies(&metadata->plan->weights) &&
        number_of(metadata, "tokenizer.ggml.add_eos_token") == 1 &&
        number_of(metadata, "tokenizer.ggml.eos_token_id") == padding->valuedouble)
        pt_report(metadata->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "pad_token_id is the token that ends every text, so transformers scores the one before it, "
                  "and llama.cpp the last");
}

bool pt_write_head_keys(const struct pt_metadata *metadata)
{
    struct pt_plan *plan = metadata->plan;
    const struct pt_modules *modules = &plan->modules;
    bool ranks = modules->pooling == PT_POOLING_RANK;
    bool classifies = pt_classifies(&plan->weights);
    bool is_asked = ranks && !classifies && modules->answer_count == 0;
    if (ranks && (is_asked || modules->answer_count) && !add_answers(metadata))
        return false;
    if (modules->pooling != PT_POOLING_NONE)
        pt_metadata_count(metadata, "pooling_type", modules->pooling);
    put_labels(metadata);
    if (ranks && classifies)
        put_activation(metadata);
    if (modules->is_stated && pt_pools_vectors(modules->pooling))
        put_own_keys(modules, metadata->keys);
    if (ranks && pt_weights_dimension(&plan->weights, "takes_softmax"))
        check_last_token(metadata);
    bool has_prompt = ranks && (plan->options.no_tokenizer || pt_is_edited(plan, PT_RERANK_KEY) ||
                                pt_put_rerank_prompt(modules, is_asked, metadata->keys));
    if (modules->is_stated)
        check_defaults(metadata, has_prompt);
    return true;
}

/* The key's list of texts; NULL if it has none. */
static const char **read_texts(const struct pt_gguf_keys *keys, const char *name, size_t *count,
                               struct pt_arena *arena)
{
    struct pt_gguf_value value;
    *count = 0;
    if (!pt_gguf_find(keys, name, &value) || value.left == 0)
        return NULL;
    uint64_t all = value.left;
    const char **texts =
        value.is_array && all <= MAX_TEXTS ? pt_arena_alloc(arena, all, sizeof *texts) : NULL;
    size_t read = 0;
    for (struct pt_gguf_string text; texts && pt_gguf_next_string(&value, &text); read++) {
        texts[read] = pt_gguf_string_is_text(text) ? pt_copy_gguf_string(arena, text) : NULL;
        if (!texts[read])
            break;
    }
    *count = read == all ? read : 0;
    if (read != all && !arena->findings->out_of_memory.message)
        pt_report(arena->findings, PT_BAD_CONFIG, NULL, NULL, "the key %s must list up to %d texts in UTF-8",
                  name, MAX_TEXTS);
    return *count ? texts : NULL;
}

static void read_own_keys(const struct pt_gguf_keys *keys, struct pt_modules *modules, struct pt_arena *arena)
{
    double number = 0;
    modules->is_stated = pt_gguf_get_number(keys, OWN("normalize"), &number);
    modules->normalises = number != 0;
    if (pt_gguf_get_number(keys, OWN("max_seq_length"), &number) && number >= 1 && number <= UINT32_MAX)
        modules->max_length = (uint64_t)number;
    struct pt_gguf_string text;
    if (pt_gguf_get_string(keys, OWN("similarity_fn_name"), &text))
        modules->similarity = pt_copy_gguf_string(arena, text);
    /* A loader imports what this names. */
    if (pt_gguf_get_string(keys, OWN("activation_fn"), &text) && pt_gguf_string_starts(text, "torch.nn.") &&
        pt_is_utf8(text.data, text.size))
        modules->activation = pt_copy_gguf_string(arena, text);
    size_t counts[2];
    const char **names = read_texts(keys, OWN("prompt_names"), &counts[0], arena);
    const char **texts = read_texts(keys, OWN("prompts"), &counts[1], arena);
    if (counts[0] != counts[1])
        pt_report(arena->findings, PT_BAD_CONFIG, NULL, NULL,
                  "the key " OWN("prompts") " must have a text for each item of " OWN("prompt_names"));
    else if (names && texts)
        modules->prompts = pt_arena_alloc(arena, *counts, sizeof *modules->prompts);
    for (size_t i = 0; names && texts && modules->prompts && i < *counts; i++)
        modules->prompts[modules->prompt_count++] = (struct pt_prompt){names[i], texts[i]};
}

void pt_gguf_read_modules(const struct pt_pack *pack, struct pt_modules *modules, struct pt_arena *arena)
{
    struct pt_gguf_keys keys;
    struct pt_gguf_string stated;
    const char *architecture =
        pt_load_gguf_keys(pack, &keys) && pt_gguf_get_string(&keys, "general.architecture", &stated)
            ? pt_copy_gguf_string(arena, stated)
            : NULL;
    if (architecture) {
        double pooling = 0;
        pt_gguf_get_number(&keys, pt_architecture_key(architecture, "pooling_type").text, &pooling);
        for (enum pt_pooling each = PT_POOLING_MEAN; each <= PT_POOLING_RANK; each++)
            modules->pooling = pooling == (double)each ? each : modules->pooling;
        modules->labels =
            read_texts(&keys, pt_architecture_key(architecture, LABELS).text, &modules->label_count, arena);
        read_own_keys(&keys, modules, arena);
    }
    pt_gguf_keys_free(&keys);
}

bool pt_is_head_key(const struct pt_modules *modules, const char *name, const char *own)
{
    static const char *const of_vectors[] = {
        OWN("normalize"),    OWN("max_seq_length"), OWN("similarity_fn_name"),
        OWN("prompt_names"), OWN("prompts"),        NULL};
    return own ? pt_equal(own, LABELS) ||
                     (pt_equal(own, "pooling_type") && modules->pooling != PT_POOLING_NONE)
               : (pt_pools_vectors(modules->pooling) && pt_is_one_of(name, of_vectors)) ||
                     (modules->activation && pt_equal(name, OWN("activation_fn")));
}
