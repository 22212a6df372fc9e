/* Writes a vocabulary as the files that transformers loads. */
#include "formats/gguf/gguf.h"

#include <stdio.h>

#include "formats/tokenizer/json_writing.h"
#include "formats/tokenizer/llama_cpp.h"

/* For Qwen's model types, transformers 5 puts Qwen's pre-tokenizer in place of the file's, whatever class is
 * named, unless the config has an auto_map. An empty one names no code. */
static void keep_pre_tokenizer(struct pt_json_writer *json, const struct pt_pre_tokenizer *pre,
                               struct pt_gguf_string architecture)
{
    const char *imposed =
        pt_gguf_string_is(architecture, "qwen2") ? "qwen2"
        : pt_gguf_string_starts(architecture, "qwen35") || pt_gguf_string_is(architecture, "qwen4exp")
            ? "qwen35"
            : NULL;
    if (!imposed || (pre && pt_equal(pre->name, imposed)))
        return;
    pt_put_quoted_json(json, "'auto_map':{'AutoTokenizer':[null,null]}");
    pt_report(
        json->text.findings, PT_ASSUMED_SETTING, NULL, NULL,
        "this %s model's tokenizer is not Qwen's, so an empty auto_map stops transformers from assuming "
        "that it is; load it without trust_remote_code",
        imposed);
}

/* An encoder fails on a text that is longer than its table of positions, so callers truncate to this. */
static void put_max_length(struct pt_json_writer *json, const struct pt_gguf_keys *keys,
                           struct pt_gguf_string architecture)
{
    char key[128];
    double length = 0;
    snprintf(key, sizeof key, "%.*s.context_length", (int)PT_MIN(architecture.size, 100), architecture.data);
    if (pt_gguf_get_number(keys, key, &length) && length >= 1 && length <= UINT32_MAX)
        pt_json_put_count(json, "model_max_length", (uint64_t)length);
}

/* To name an ordinary token would cut it out of every text. A null overrides a class's default. */
static void put_role(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary, enum pt_role role,
                     const char *key)
{
    const char *text = pt_role_text(vocabulary, role);
    if (text && !pt_is_added(&vocabulary->tokens[vocabulary->roles[role]]))
        text = NULL;
    if (text || role <= PT_UNK)
        pt_json_put_string(json, key, text);
}

static bool put_config(struct pt_json_writer *json, struct pt_vocabulary *vocabulary,
                       const struct pt_pre_tokenizer *pre, const struct pt_gguf_keys *keys)
{
    /* The one class that takes tokenizer.json as it stands, in transformers 4 and 5 alike. */
    pt_put_quoted_json(json,
                       "'tokenizer_class':'PreTrainedTokenizerFast','clean_up_tokenization_spaces':false");
    bool is_wordpiece = vocabulary->kind == PT_WORDPIECE;
    double segments = 2;
    pt_gguf_get_number(keys, "tokenizer.ggml.token_type_count", &segments);
    pt_put_quoted_json(json, is_wordpiece && segments >= 2
                                 ? "'model_input_names':['input_ids','token_type_ids','attention_mask']"
                                 : "'model_input_names':['input_ids','attention_mask']");
    struct pt_gguf_string architecture = {"", 0};
    pt_gguf_get_string(keys, "general.architecture", &architecture);
    keep_pre_tokenizer(json, pre, architecture);
    for (enum pt_role role = is_wordpiece ? PT_PAD : PT_BOS; role <= PT_MASK; role++)
        put_role(json, vocabulary, role, pt_role_names[role].config_key);
    if (vocabulary->adds_bos && vocabulary->adds_eos &&
        vocabulary->roles[PT_SEP] == vocabulary->roles[PT_EOS]) {
        put_role(json, vocabulary, PT_BOS, "cls_token");
        put_max_length(json, keys, architecture);
    }
    if (is_wordpiece) {
        pt_json_put_bool(json, "do_lower_case", vocabulary->lowercases);
        pt_json_put_bool(json, "strip_accents", vocabulary->strips_accents);
    }
    return pt_put_template_member(keys, json, &vocabulary->arena);
}

static bool is_stop(const struct pt_vocabulary *vocabulary, uint32_t id)
{
    const struct pt_token *token = &vocabulary->tokens[id];
    return id == vocabulary->roles[PT_EOS] || id == vocabulary->roles[PT_EOT] ||
           id == vocabulary->roles[PT_EOM] ||
           (token->type == PT_TOKEN_CONTROL && pt_stop_by_text(vocabulary, token->text) != PT_STOPS_NEVER);
}

/* config.json names one stop token. Without the rest, a chat model such as Gemma runs on past its turn. */
static bool has_further_stops(const struct pt_vocabulary *vocabulary)
{
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (id != vocabulary->roles[PT_EOS] && is_stop(vocabulary, id))
            return true;
    }
    return false;
}

static void put_generation_config(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    const int64_t *roles = vocabulary->roles;
    if (roles[PT_BOS] != PT_NO_TOKEN)
        pt_json_put_count(json, "bos_token_id", (uint64_t)roles[PT_BOS]);
    if (roles[PT_PAD] != PT_NO_TOKEN)
        pt_json_put_count(json, "pad_token_id", (uint64_t)roles[PT_PAD]);
    pt_json_open_array(json, "eos_token_id");
    if (roles[PT_EOS] != PT_NO_TOKEN)
        pt_json_put_count(json, NULL, (uint64_t)roles[PT_EOS]);
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (id != roles[PT_EOS] && is_stop(vocabulary, id))
            pt_json_put_count(json, NULL, id);
    }
    pt_json_close_array(json);
    if (!vocabulary->suppressed.count)
        return;
    pt_json_open_array(json, "suppress_tokens");
    for (size_t i = 0; i < vocabulary->suppressed.count; i++)
        pt_json_put_count(json, NULL, vocabulary->suppressed.items[i]);
    pt_json_close_array(json);
}

static bool add_file(pt_made_files *files, const char *name, struct pt_json_writer *json)
{
    pt_json_close_object(json);
    pt_json_end_line(json);
    bool ok =
        !json->text.failed && PT_PUSH(files, json->text.findings, (struct pt_made_file){name, json->text});
    if (!ok)
        pt_text_free(&json->text);
    return ok;
}

bool pt_write_tokenizer_files(struct pt_vocabulary *vocabulary, const struct pt_pre_tokenizer *pre,
                              const struct pt_gguf_keys *keys, pt_made_files *files)
{
    struct pt_json_writer tokenizer = {.text.findings = vocabulary->arena.findings};
    struct pt_json_writer config = tokenizer;
    struct pt_json_writer generation = tokenizer;
    pt_json_open_object(&tokenizer, NULL);
    pt_put_tokenizer_json(&tokenizer, vocabulary, pre);
    if (!add_file(files, PT_TOKENIZER_JSON, &tokenizer))
        return false;
    pt_json_open_object(&config, NULL);
    if (!put_config(&config, vocabulary, pre, keys))
        config.text.failed = true;
    if (!add_file(files, PT_TOKENIZER_CONFIG, &config))
        return false;
    if (!has_further_stops(vocabulary) && !vocabulary->suppressed.count)
        return true;
    pt_json_open_object(&generation, NULL);
    put_generation_config(&generation, vocabulary);
    return add_file(files, "generation_config.json", &generation);
}
