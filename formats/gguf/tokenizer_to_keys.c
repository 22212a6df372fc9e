#include <inttypes.h>

#include "formats/gguf/edits.h"
#include "formats/model/edits.h"
#include "formats/tokenizer/llama_cpp.h"
#include "formats/tokenizer/vocabulary.h"

/* Comes before the added tokens, which are no part of the merges. */
static bool check_merges(struct pt_tokenizer_reading *reading)
{
    const struct pt_merge *stray = NULL;
    if (!pt_resolve_merges(&reading->vocabulary, true, &stray))
        return false;
    if (stray && reading->rowless.count)
        return pt_refuse_rowless(reading);
    if (stray)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                       "lacks a token that the merge of \"%.60s\" and \"%.60s\" takes or makes", stray->left,
                       stray->right);
    if (reading->vocabulary.kind == PT_PIECE_BPE && reading->root)
        pt_scores_from_merges(&reading->vocabulary);
    return true;
}

/* Its own kind holds the merges as they are, where scores only come near them. */
static void choose_gemma4(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    pt_type_gemma4_markers(vocabulary, PT_TOKEN_USER_DEFINED);
    if (!pt_fits_gemma4(vocabulary))
        return;
    vocabulary->kind = PT_GEMMA4_BPE;
    reading->pre = "gemma4";
    if (!vocabulary->adds_bos)
        pt_report(
            reading->findings, PT_ASSUMED_SETTING, reading->file, NULL,
            "adds no BOS, but llama.cpp starts every text of Gemma 4 with one, as its chat template does");
    vocabulary->adds_bos = true;
}

static bool finish_sentencepiece(struct pt_tokenizer_reading *reading)
{
    if (pt_has_gemma4_tokens(&reading->vocabulary))
        choose_gemma4(reading);
    if (pt_count_byte_pieces(&reading->vocabulary) < 256)
        pt_report(
            reading->findings, PT_LEFT_OUT, reading->file, NULL,
            "lacks byte pieces, so llama.cpp will fail on a character that is no token, and not give the "
            "unknown token");
    if (reading->normalised && pt_steps_of(reading->root, "normalizer").count)
        pt_report(
            reading->findings, PT_LEFT_OUT, reading->file, NULL,
            "added tokens such as \"%.60s\" are matched after the normaliser, and llama.cpp matches them "
            "before it, so a word that follows one may get a leading space",
            reading->normalised);
    return !reading->root || !pt_has_side(reading->pack, PT_TOKENIZER_MODEL) || pt_borrow_scores(reading);
}

/* Leaves one token for each row, spelt as llama.cpp looks for it, and the name of the pre-tokenizer. */
static bool finish_vocabulary(struct pt_tokenizer_reading *reading)
{
    enum pt_tokenizer_kind kind = reading->vocabulary.kind;
    reading->pre = "default";
    if (kind != PT_BYTE_BPE && reading->request.pre && !pt_equal(reading->request.pre, reading->pre))
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "--pre is left out, as only byte-level BPE has a pre-tokenizer");
    return (kind != PT_PIECE_BPE || finish_sentencepiece(reading)) && pt_settle_tokens(reading) &&
           (kind != PT_BYTE_BPE || pt_choose_pre(reading)) &&
           (kind != PT_WORDPIECE || pt_mark_word_starts(reading)) && pt_fill_vocabulary(&reading->vocabulary);
}

/* How many added tokens treat the text round them otherwise in llama.cpp, and the first of them. */
static size_t count_other_rules(const struct pt_vocabulary *vocabulary, bool as_phi3, const char **first)
{
    size_t count = 0;
    for (uint32_t id = vocabulary->count; id-- > 0;) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (token->has_other_rule || token->strips_right != (as_phi3 && pt_phi3_strips_right(token))) {
            *first = token->text;
            count++;
        }
    }
    return count;
}

bool pt_is_named_as_phi3(const struct pt_gguf_keys *keys)
{
    struct pt_gguf_string name = {0};
    return pt_gguf_get_string(keys, "general.name", &name) && pt_find_phi3(name.data, name.size) &&
           pt_gguf_token_id(keys, "</s>") != PT_NO_TOKEN &&
           pt_gguf_token_id(keys, "<|endoftext|>") != PT_NO_TOKEN;
}

bool pt_name_for_tokenizer(struct pt_gguf_keys *keys, bool as_phi3)
{
    struct pt_gguf_string name = {"", 0};
    pt_gguf_get_string(keys, "general.name", &name);
    if (as_phi3 == (pt_find_phi3(name.data, name.size) != 0))
        return false;
    struct pt_text changed = {.findings = keys->bytes.findings};
    for (size_t at = pt_find_phi3(name.data, name.size); at; at = pt_find_phi3(name.data, name.size)) {
        pt_text_append(&changed, name.data, name.data[at - 1] == '-' ? at - 1 : at);
        pt_text_add(&changed, " ");
        name = (struct pt_gguf_string){name.data + at, name.size - at};
    }
    pt_text_append(&changed, name.data, name.size);
    pt_text_add(&changed, as_phi3 ? " (Phi-3)" : "");
    keys->bytes.failed |= changed.failed;
    pt_gguf_replace_string(keys, "general.name", pt_text_string(&changed));
    pt_text_free(&changed);
    return true;
}

static void settle_name(const struct pt_tokenizer_reading *reading, struct pt_gguf_keys *keys)
{
    const struct pt_vocabulary *vocabulary = &reading->vocabulary;
    const char *first = NULL;
    bool as_phi3 = pt_gguf_has(keys, "general.name") && pt_has_phi3_tokens(vocabulary) &&
                   count_other_rules(vocabulary, true, &first) < count_other_rules(vocabulary, false, &first);
    pt_name_for_tokenizer(keys, as_phi3);
    size_t count = count_other_rules(vocabulary, as_phi3, &first);
    if (count)
        pt_report(
            reading->findings, PT_LEFT_OUT, reading->file, NULL,
            "llama.cpp does not follow lstrip, rstrip or single_word on %zu added token%s, such as \"%.60s\"",
            count, pt_plural(count), first);
}

/* A space separates the parts, so one inside a part is written as the byte alphabet has it. */
static void add_merge_part(struct pt_text *merge, const char *part)
{
    for (const char *space = strchr(part, ' '); space; part = space + 1, space = strchr(part, ' ')) {
        pt_text_append(merge, part, (size_t)(space - part));
        pt_text_add(merge, "\u0120");
    }
    pt_text_add(merge, part);
}

static void put_merges(const struct pt_vocabulary *vocabulary, struct pt_gguf_keys *keys)
{
    struct pt_text merge = {.findings = keys->bytes.findings};
    pt_gguf_put_array(keys, "tokenizer.ggml.merges", PT_GGUF_STRING, vocabulary->merges.count);
    for (size_t i = 0; i < vocabulary->merges.count; i++) {
        pt_text_clear(&merge);
        add_merge_part(&merge, vocabulary->merges.items[i].left);
        pt_text_add(&merge, " ");
        add_merge_part(&merge, vocabulary->merges.items[i].right);
        pt_gguf_append_string(&keys->bytes, pt_text_string(&merge), merge.size);
    }
    keys->bytes.failed |= merge.failed;
    pt_text_free(&merge);
}

static void put_flag(struct pt_gguf_keys *keys, const char *name, bool value)
{
    pt_gguf_put_number(keys, name, PT_GGUF_BOOL, value);
}

static void put_settings(const struct pt_vocabulary *vocabulary, struct pt_gguf_keys *keys)
{
    put_flag(keys, "tokenizer.ggml.add_bos_token", vocabulary->adds_bos);
    put_flag(keys, "tokenizer.ggml.add_eos_token", vocabulary->adds_eos);
    if (vocabulary->roles[PT_SEP] != PT_NO_TOKEN)
        put_flag(keys, "tokenizer.ggml.add_sep_token", vocabulary->adds_sep);
    put_flag(keys, "tokenizer.ggml.add_space_prefix", vocabulary->adds_space);
    if (vocabulary->composes)
        put_flag(keys, "tokenizer.ggml.normalizer.nfc", true);
    if (vocabulary->kind == PT_WORDPIECE) {
        put_flag(keys, "tokenizer.ggml.normalizer.lowercase", vocabulary->lowercases);
        put_flag(keys, "tokenizer.ggml.normalizer.strip_accents", vocabulary->strips_accents);
    }
    if (vocabulary->kind == PT_UNIGRAM)
        put_flag(keys, "tokenizer.ggml.remove_extra_whitespaces", vocabulary->trims_spaces);
    if (vocabulary->charsmap.size) {
        pt_gguf_put_array(keys, "tokenizer.ggml.precompiled_charsmap", PT_GGUF_U8, vocabulary->charsmap.size);
        pt_text_append(&keys->bytes, vocabulary->charsmap.bytes, vocabulary->charsmap.size);
    }
    if (vocabulary->suppressed.count)
        pt_gguf_put_array(keys, "tokenizer.ggml.suppress_tokens", PT_GGUF_I32, vocabulary->suppressed.count);
    for (size_t i = 0; i < vocabulary->suppressed.count; i++)
        pt_gguf_append_number(&keys->bytes, PT_GGUF_I32, vocabulary->suppressed.items[i]);
}

static void put_keys(const struct pt_vocabulary *vocabulary, const char *pre, struct pt_gguf_keys *keys)
{
    const struct pt_token *tokens = vocabulary->tokens;
    pt_gguf_put_string(keys, "tokenizer.ggml.model", pt_kind_names[vocabulary->kind]);
    pt_gguf_put_string(keys, PT_PRE_KEY, pre);
    pt_gguf_put_array(keys, PT_TOKENS_KEY, PT_GGUF_STRING, vocabulary->count);
    for (uint32_t id = 0; id < vocabulary->count; id++)
        pt_gguf_append_text(&keys->bytes, tokens[id].text);
    pt_gguf_put_array(keys, "tokenizer.ggml.token_type", PT_GGUF_I32, vocabulary->count);
    for (uint32_t id = 0; id < vocabulary->count; id++)
        pt_gguf_append_number(&keys->bytes, PT_GGUF_I32, tokens[id].type);
    if (pt_kind_has_merges(vocabulary->kind))
        put_merges(vocabulary, keys);
    if (pt_kind_has_scores(vocabulary->kind)) {
        pt_gguf_put_array(keys, "tokenizer.ggml.scores", PT_GGUF_F32, vocabulary->count);
        for (uint32_t id = 0; id < vocabulary->count; id++)
            pt_gguf_append_number(&keys->bytes, PT_GGUF_F32, (double)tokens[id].score);
    }
    for (size_t role = 0; role < PT_ROLE_COUNT; role++) {
        if (vocabulary->roles[role] != PT_NO_TOKEN)
            pt_gguf_put_number(keys, pt_role_names[role].gguf_key, PT_GGUF_U32,
                               (double)vocabulary->roles[role]);
    }
    put_settings(vocabulary, keys);
}

static bool is_in_template(const struct pt_rowless_token *token, const void *keys)
{
    for (size_t i = 0; *token->text && i < ((const struct pt_gguf_keys *)keys)->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(keys, i);
        struct pt_gguf_string text;
        if (pt_gguf_string_starts(value.name, PT_TEMPLATE_KEY) && pt_gguf_next_string(&value, &text) &&
            memmem(text.data, text.size, token->text, strlen(token->text)))
            return true;
    }
    return false;
}

static void check_templates(const struct pt_tokenizer_reading *reading, const struct pt_gguf_keys *keys)
{
    pt_check_has_row(reading, NULL, "the chat template has", is_in_template, keys);
    if (reading->displaced_eos != PT_NO_TOKEN &&
        is_in_template(&(struct pt_rowless_token){.text = "eos_token"}, keys))
        pt_report(
            reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
            "its post-processor puts another token than the eos_token after a text, and the chat template "
            "uses the eos_token; llama.cpp has one key for both");
}

/* Spare rows may be for sounds or pictures, so the id with which the model ends a text decides, where it has
 * one. */
static void check_is_the_models_own(const struct pt_tokenizer_reading *reading)
{
    const struct pt_vocabulary *vocabulary = &reading->vocabulary;
    uint64_t rows = reading->request.rows;
    int64_t end = reading->request.ids.eos;
    uint64_t tokens = 0;
    for (uint32_t id = 0; id < vocabulary->count; id++)
        tokens += vocabulary->tokens[id].text != NULL;
    const struct pt_token *token = end >= 0 && end < vocabulary->count ? &vocabulary->tokens[end] : NULL;
    bool is_short = pt_leaves_rows_unused(tokens, rows);
    if (token && (!token->text || (is_short && token->type != PT_TOKEN_CONTROL)))
        pt_report(reading->findings, PT_WRONG_TOKENIZER, reading->file, NULL,
                  "has only %" PRIu64 " tokens for the embedding's %" PRIu64
                  " rows, and the config's eos_token_id %" PRId64 " is none of its special tokens",
                  tokens, rows, end);
    else if (!token && is_short && tokens < rows / 2)
        pt_report(reading->findings, PT_WRONG_TOKENIZER, reading->file, NULL,
                  "has only %" PRIu64 " tokens for the embedding's %" PRIu64 " rows", tokens, rows);
}

bool pt_tokenizer_to_gguf(const struct pt_pack *pack, struct pt_tokenizer_request request,
                          struct pt_gguf_keys *keys)
{
    if (request.rows > PT_MAX_TOKENS)
        return pt_fail(pack->findings, PT_LIMIT_EXCEEDED, NULL, NULL,
                       "the embedding has %" PRIu64 " rows, and the limit for a tokenizer is %d",
                       request.rows, PT_MAX_TOKENS);
    struct pt_tokenizer_reading reading;
    bool ok = pt_begin_reading(&reading, pack, request) && pt_read_vocabulary(&reading) &&
              check_merges(&reading) && pt_read_added_tokens(&reading) && pt_read_roles(&reading);
    if (ok)
        check_is_the_models_own(&reading);
    ok = ok && pt_read_stops(&reading) && finish_vocabulary(&reading) && !keys->bytes.failed;
    if (ok) {
        settle_name(&reading, keys);
        put_keys(&reading.vocabulary, reading.pre, keys);
        ok = pt_put_template_keys(&reading, keys) && !keys->bytes.failed;
    }
    if (ok)
        check_templates(&reading, keys);
    pt_end_reading(&reading);
    return ok;
}

bool pt_templates_to_gguf(const struct pt_pack *pack, struct pt_gguf_keys *keys)
{
    struct pt_tokenizer_reading reading = {
        .pack = pack, .findings = pack->findings, .vocabulary.arena.findings = pack->findings};
    bool ok = pt_read_small_json(&reading, PT_TOKENIZER_CONFIG, &reading.config) &&
              pt_put_template_keys(&reading, keys) && !keys->bytes.failed;
    pt_end_reading(&reading);
    return ok;
}
