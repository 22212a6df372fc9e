#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "formats/gguf/gguf.h"
#include "formats/gguf/head_keys.h"
#include "geometry/rope.h"

#define KEEP_THE_KEYS "--to gguf keeps every key. For transformers, get the original checkpoint."

enum { MAX_KEY_BYTES = 256, GGML_NAME_BYTES = 63, GGML_AXES = 4 };

static void put_if_absent(struct pt_gguf_keys *keys, const char *name, const char *ollamas_name, double value)
{
    if (ollamas_name)
        pt_gguf_get_number(keys, ollamas_name, &value);
    if (!pt_gguf_has(keys, name))
        pt_gguf_put_number(keys, name, PT_GGUF_F32, value);
}

void pt_translate_ollama_keys(const struct pt_weights *weights, struct pt_gguf_keys *keys)
{
    static const char *const marks[] = {
        "gemma3.rope.global.freq_base",     "gemma3.rope.local.freq_base",      "gemma3.mm.tokens_per_image",
        "tokenizer.ggml.add_padding_token", "tokenizer.ggml.add_unknown_token", NULL};
    enum { LONG_CONTEXT = 131072 };
    if (!weights->family || !pt_equal(weights->model.architecture, "gemma3"))
        return;
    size_t towers = 0;
    pt_pack_find_prefix(weights->pack, "v.", &towers);
    bool is_ollamas = towers > 0;
    for (const char *const *mark = marks; *mark; mark++)
        is_ollamas |= pt_gguf_has(keys, *mark);
    if (!is_ollamas)
        return;
    put_if_absent(keys, "gemma3.attention.layer_norm_rms_epsilon", NULL, 1e-6);
    put_if_absent(keys, "gemma3.rope.freq_base", marks[0], 1e6);
    put_if_absent(keys, "gemma3.rope.freq_base_swa", marks[1], 1e4);
    /* Ollama's files of 4B and more leave out the scaling that the published models have. */
    double context = 0;
    if (pt_gguf_get_number(keys, "gemma3.context_length", &context) && context >= LONG_CONTEXT &&
        !pt_gguf_has(keys, "gemma3.rope.scaling.type") && !pt_gguf_has(keys, "gemma3.rope.scaling.factor")) {
        pt_gguf_put_string(keys, "gemma3.rope.scaling.type", "linear");
        pt_gguf_put_number(keys, "gemma3.rope.scaling.factor", PT_GGUF_F32, 8);
    }
}

/* `key` is under the architecture. */
static bool goes_into_config(const struct pt_family *family, const char *key)
{
    static const char *const by_all[] = {"attention.causal",
                                         "rope.freq_base",
                                         "rope.global.freq_base",
                                         "rope.local.freq_base",
                                         "rope.dimension_count",
                                         "rope.scale_linear",
                                         "rope.scaling.type",
                                         "rope.scaling.factor",
                                         "rope.scaling.attn_factor",
                                         "rope.scaling.original_context_length",
                                         "vocab_size",
                                         NULL};
    const char *main = family->rope.main.gguf_key;
    const char *local = family->rope.local.gguf_key;
    return pt_matches_any(key, by_all) || pt_family_has_key(family, key) ||
           pt_lists_word(family->gguf_keys_read, key) || (main && pt_equal(key, main)) ||
           (local && pt_equal(key, local)) || (family->draft && pt_equal(key, "nextn_predict_layers"));
}

/* What llama.cpp takes for the key, in a layer or for the model; null if the description does not say. */
static struct pt_result read_key(const struct pt_scope *scope, const struct pt_key *key)
{
    if (key->read)
        return pt_scope_evaluate(scope, key->read);
    const cJSON *stated = pt_model_key(scope->owner, key);
    if (key->by_layer && cJSON_IsArray(stated))
        return pt_result_of(pt_setting_item(stated, scope->layer));
    return stated || !key->absent ? pt_result_of(stated) : pt_scope_evaluate(scope, key->absent);
}

/* The settings that came back must give the key that the file has. */
static void check_key(struct pt_plan *plan, const struct pt_key *key)
{
    const struct pt_model *model = &plan->weights.model;
    for (uint64_t layer = 0; layer < (key->by_layer ? pt_model_gguf_blocks(model) : 1); layer++) {
        struct pt_scope scope = key->by_layer ? pt_layer_scope(model, layer) : pt_model_scope(model);
        struct pt_result taken = read_key(&scope, key);
        struct pt_result given = taken.kind > PT_NULL ? pt_scope_evaluate(&scope, key->formula) : taken;
        if (given.kind == PT_NULL && key->absent)
            given = pt_scope_evaluate(&scope, key->absent);
        if (key->type == PT_KEY_BOOL && pt_is_number(given))
            given = pt_switch(pt_is_true(given));
        if (!given.kind || pt_results_equal(taken, given) || (given.kind == PT_NULL && !pt_is_true(taken)))
            continue;
        struct pt_text text = {.findings = plan->pack->findings};
        pt_describe_result(taken, &text);
        if (key->by_layer)
            pt_text_format(&text, " in layer %" PRIu64, layer);
        pt_text_add(&text, ", and a config can only give ");
        pt_describe_result(given, &text);
        pt_report_advised(plan->pack->findings, PT_IGNORED_SETTING, KEEP_THE_KEYS, NULL, NULL,
                          "the key %s is %s", key->name, pt_text_string(&text));
        pt_text_free(&text);
        return;
    }
}

static bool names_a_tensor(const struct pt_pack *pack, struct pt_gguf_value value)
{
    for (struct pt_gguf_string text; pt_gguf_next_string(&value, &text);) {
        for (size_t i = 0; i < pack->tensors.count; i++) {
            if (pt_gguf_string_is(text, pt_stored_name(&pack->tensors.items[i])))
                return true;
        }
    }
    return false;
}

/* NULL if the key may change what the model computes. */
static const struct pt_reason *why_left_out(const struct pt_plan *plan, const char *name, const char *own,
                                            struct pt_gguf_value value)
{
    static const struct pt_reason label = {"a label", NULL};
    static const struct pt_reason unused = {"llama.cpp does not apply it to this family's text", NULL};
    static const struct pt_reason for_sound = {"it is of the audio tower", NULL};
    static const char *const of_sound[] = {"has_audio_encoder", "audio.*", NULL};
    static const char *const labels[] = {"general.*", "quantize.*", "split.*", NULL};
    static const char *const unapplied[] = {"rope.scaling.finetuned", "tensor_data_layout", "vision.*",
                                            "mm.*", NULL};
    /* A built-in family has these wherever llama.cpp applies them. */
    static const char *const described_if_applied[] = {
        "attention.sliding_window", "attention.sliding_window_pattern", "attn_logit_softcapping", NULL};
    if (!own)
        return pt_matches_any(name, labels) ||
                       (value.kind == PT_GGUF_STRING && !names_a_tensor(plan->pack, value))
                   ? &label
                   : NULL;
    const struct pt_model *model = &plan->weights.model;
    if (pt_is_projector(model->family))
        return pt_matches_any(own, of_sound) ? &for_sound : NULL;
    /* What llama.cpp takes without the key. It reads YaRN's three in few families. */
    const struct {
        const char *key;
        double value;
    } usual[] = {{"expert_count", 0},
                 {"expert_used_count", 0},
                 {"pooling_type", 0},
                 {"nextn_predict_layers", 0},
                 {"rope.scaling.yarn_beta_fast", 32},
                 {"rope.scaling.yarn_beta_slow", 1},
                 {"rope.scaling.yarn_truncate", 1},
                 {"rope.freq_base_swa", pt_read_rope(model, &model->family->rope.main, 0).base}};
    double number = NAN;
    pt_gguf_next_number(&value, &number);
    bool is_off = pt_matches_any(own, unapplied) ||
                  (!model->family->is_supplied && pt_is_one_of(own, described_if_applied)) ||
                  (pt_equal(own, "rope.scaling.yarn_truncate") && model->family->rope.untruncated);
    for (size_t i = 0; i < PT_COUNT(usual); i++)
        is_off |= pt_equal(own, usual[i].key) && number == usual[i].value;
    return is_off ? &unused : NULL;
}

void pt_account_for_keys(struct pt_plan *plan, const struct pt_gguf_keys *keys)
{
    static const struct pt_reason lost = {"a config cannot state it", "settings that may change the model"};
    const struct pt_family *family = plan->weights.family;
    pt_model_check_requirements(&plan->weights.model, PT_TO_SAFETENSORS);
    for (const struct pt_key *key = family->keys; key; key = key->next) {
        if (key->is_compared)
            check_key(plan, key);
    }
    for (const struct pt_variable *each = family->variables;
         each < family->variables + family->variable_count; each++) {
        for (const struct pt_key *key = each->keys && !each->is_size ? each->keys->next : NULL; key;
             key = key->next) {
            struct pt_key further = *key;
            further.formula = each->name;
            check_key(plan, &further);
        }
    }
    for (size_t i = 0; i < keys->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        char name[MAX_KEY_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)PT_MIN(value.name.size, sizeof name), value.name.data);
        const char *own = pt_after_prefix(name, plan->weights.model.architecture);
        own = own && *own == '.' ? own + 1 : NULL;
        if (pt_is_head_key(&plan->modules, name, own))
            continue;
        if (own ? goes_into_config(family, own)
                : pt_after_prefix(name, "tokenizer.") || pt_family_has_whole_key(family, name))
            continue;
        const struct pt_reason *reason = why_left_out(plan, name, own, value);
        if (!reason)
            pt_report_advised(plan->pack->findings, PT_IGNORED_SETTING, KEEP_THE_KEYS, NULL, NULL,
                              "the key %s may change what the model computes, and a config cannot state it",
                              name);
        pt_plan_omit(plan, PT_OMITTED_SETTING, name, reason ? reason : &lost);
    }
}

#define refuse(plan, ...) pt_report((plan)->pack->findings, PT_UNLOADABLE, NULL, __VA_ARGS__)

static void check_tokenizer(const struct pt_plan *plan, const struct pt_gguf_keys *keys, bool is_known)
{
    static const char advice[] = "Get a file with a whole tokenizer, or give --no-tokenizer.";
    struct pt_gguf_string model = {0};
    struct pt_gguf_value tokens = {0};
    bool has_model = pt_gguf_get_string(keys, "tokenizer.ggml.model", &model);
    bool has_tokens = pt_gguf_find(keys, PT_TOKENS_KEY, &tokens);
    uint64_t rows = is_known ? pt_token_count(&plan->weights) : tokens.left;
    const char *absent = NULL;
    if (pt_gguf_string_is(model, "gpt2") && !pt_gguf_has(keys, "tokenizer.ggml.merges"))
        absent = "merges";
    else if (is_known && !pt_gguf_string_is(model, "none") && !pt_gguf_string_is(model, "no_vocab"))
        absent = !has_model ? "model" : !has_tokens ? "tokens" : NULL;
    if (absent)
        pt_report_advised(plan->pack->findings, PT_UNLOADABLE, advice, NULL, NULL,
                          "the key tokenizer.ggml.%s is missing, and llama.cpp needs it", absent);
    else if (has_tokens && tokens.left != rows)
        pt_report_advised(plan->pack->findings, PT_UNLOADABLE,
                          "Export it --to safetensors, and that folder --to gguf.", NULL, NULL,
                          "the tokenizer has %" PRIu64 " tokens for %" PRIu64
                          " rows, which llama.cpp does not load",
                          tokens.left, rows);
}

static void need_key(const struct pt_plan *plan, const struct pt_gguf_keys *keys, const char *key)
{
    struct pt_rule_name name = pt_architecture_key(plan->weights.model.architecture, key);
    if (!pt_gguf_has(keys, name.text))
        refuse(plan, NULL, "the key %s is missing, and llama.cpp needs it", name.text);
}

/* llama.cpp fails on a tensor that it did not ask for. It asks for a few that the rules do not have. */
static void check_tensors(const struct pt_plan *plan, bool is_known)
{
    static const char *const optional[] = {"cls.*", "*.scale", "*.input_scale", NULL};
    for (size_t i = 0; i < plan->targets.count; i++) {
        const char *name = plan->targets.items[i].name;
        if (strlen(name) > GGML_NAME_BYTES || plan->targets.items[i].shape.rank > GGML_AXES) {
            refuse(plan, name, "has a name of over %d bytes or more than %d axes, which ggml does not load",
                   GGML_NAME_BYTES, GGML_AXES);
            return;
        }
        if (fnmatch("blk.*.ffn_*.[0-9]*.weight", name, 0) == 0) {
            refuse(plan, name, "holds one expert, and llama.cpp loads experts only in stacks");
            return;
        }
        bool is_unloaded_head =
            is_known && plan->weights.family->gguf_head == PT_HEAD_NEVER && pt_equal(name, "output.weight");
        if (is_known && (is_unloaded_head || !pt_has_gguf_rule(plan->weights.family, name)) &&
            !strstr(name, ".nextn.") && !pt_matches_any(name, optional)) {
            refuse(plan, name, "is no part of a %s model, and llama.cpp refuses a file with such a tensor",
                   plan->weights.family->model_type);
            return;
        }
    }
}

void pt_check_gguf_loads(const struct pt_plan *plan, const struct pt_gguf_keys *keys)
{
    const struct pt_family *family = plan->weights.family;
    bool is_known = family != NULL;
    check_tokenizer(plan, keys, is_known);
    check_tensors(plan, is_known);
    for (size_t i = 0; i < keys->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        if (value.is_array && value.kind == PT_GGUF_ARRAY)
            refuse(plan, NULL, "the key %.*s is an array of arrays, which ggml does not load",
                   (int)PT_MIN(value.name.size, (size_t)MAX_KEY_BYTES), value.name.data);
    }
    if (!is_known)
        return;
    need_key(plan, keys, "block_count");
    need_key(plan, keys, "embedding_length");
    for (const struct pt_variable *each = family->variables;
         each < family->variables + family->variable_count; each++) {
        if (each->keys && !each->keys->is_whole_name && !each->is_size && !each->back && !each->absent)
            need_key(plan, keys, each->keys->name);
    }
}
