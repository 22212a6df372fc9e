/* Tokens into their rows: the base vocabulary, then the added ones from each place that lists them. */
#include <ctype.h>
#include <inttypes.h>

#include "formats/tokenizer/llama_cpp.h"
#include "formats/tokenizer/reading.h"

static bool add_rowless(struct pt_tokenizer_reading *reading, uint64_t id, const struct pt_token *token)
{
    bool is_added = pt_is_added(token) || token->type == PT_TOKEN_UNUSED;
    return PT_PUSH(&reading->rowless, reading->findings,
                   (struct pt_rowless_token){token->text, id, is_added});
}

bool pt_put_token(struct pt_tokenizer_reading *reading, uint64_t id, struct pt_token token)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    if (id >= vocabulary->count)
        return add_rowless(reading, id, &token);
    const char *held = vocabulary->tokens[id].text;
    if (held && !pt_equal(held, token.text))
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                       "gives id %" PRIu64 " to both \"%.60s\" and \"%.60s\"", id, held, token.text);
    size_t slots_used = vocabulary->slots_used;
    if (!pt_name_token(vocabulary, (uint32_t)id, token.text))
        return false;
    reading->repeats += !held && vocabulary->slots_used == slots_used;
    vocabulary->tokens[id] = token;
    return true;
}

bool pt_put_control(struct pt_tokenizer_reading *reading, uint64_t id, const char *text)
{
    return text && pt_put_token(reading, id, (struct pt_token){.text = text, .type = PT_TOKEN_CONTROL});
}

/* `entry` holds the token's flags, and may be NULL. */
static bool lay_token(struct pt_tokenizer_reading *reading, const char *file, uint64_t id, const char *text,
                      const cJSON *entry)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    bool is_control = pt_json_flag(entry, "special", false) || pt_looks_special(text);
    bool spaces_count = vocabulary->kind != PT_WORDPIECE && !vocabulary->trims_spaces;
    struct pt_token token = {
        .text = pt_arena_string(&vocabulary->arena, text),
        .type = is_control ? PT_TOKEN_CONTROL : PT_TOKEN_USER_DEFINED,
        .strips_right = spaces_count && pt_json_flag(entry, "rstrip", false),
        .has_other_rule = (spaces_count && pt_json_flag(entry, "lstrip", false)) ||
                          pt_json_flag(entry, "single_word", false),
    };
    if (!token.text)
        return false;
    if (!reading->normalised && pt_json_flag(entry, "normalized", false))
        reading->normalised = token.text;
    if (!reading->normalised_word && pt_json_flag(entry, "normalized", !is_control) &&
        !ispunct((uint8_t)*text))
        reading->normalised_word = token.text;
    /* `tokenizers` gives a text that it has already the id that it has already. */
    int64_t known = pt_find_token(vocabulary, text);
    reading->repeats += known != PT_NO_TOKEN && (uint64_t)known != id;
    id = known == PT_NO_TOKEN ? id : (uint64_t)known;
    if (id >= vocabulary->count)
        return add_rowless(reading, id, &token);
    struct pt_token *row = &vocabulary->tokens[id];
    if (known == PT_NO_TOKEN && row->text && reading->root) {
        pt_report(reading->findings, PT_IGNORED_SETTING, file, NULL,
                  "gives \"%.60s\" id %" PRIu64 ", which is \"%.60s\" in %s; the added token takes the id",
                  text, id, row->text, reading->file);
    }
    token.score = known != PT_NO_TOKEN && pt_equal(file, PT_TOKENIZER_JSON) ? row->score : PT_ADDED_SCORE;
    *row = token;
    return pt_name_token(vocabulary, (uint32_t)id, token.text);
}

static bool refuse_entry(const struct pt_tokenizer_reading *reading, const char *file)
{
    return pt_fail(reading->findings, PT_BAD_TOKENIZER, file, NULL,
                   "has an added token with no id or no text");
}

/* {"text": id} */
static bool read_added_tokens_json(struct pt_tokenizer_reading *reading)
{
    static const char name[] = "added_tokens.json";
    cJSON *root = NULL;
    bool ok = pt_read_small_json(reading, name, &root);
    for (const cJSON *entry = root ? root->child : NULL; entry && ok; entry = entry->next) {
        uint64_t id = 0;
        ok = pt_json_count(entry, &id) ? lay_token(reading, name, id, entry->string, NULL)
                                       : refuse_entry(reading, name);
    }
    cJSON_Delete(root);
    return ok;
}

/* {"id": {"content": ...}} or [{"id": ..., "content": ...}] */
static bool read_entries(struct pt_tokenizer_reading *reading, const char *file, const cJSON *entries)
{
    for (const cJSON *entry = entries ? entries->child : NULL; entry; entry = entry->next) {
        uint64_t id = 0;
        bool has_id = entry->string ? pt_parse_count(entry->string, 0, UINT64_MAX, &id)
                                    : pt_json_count(pt_json_member(entry, "id"), &id);
        const char *text = pt_json_string(entry, "content");
        if (!has_id || !text)
            return refuse_entry(reading, file);
        if (!lay_token(reading, file, id, text, entry))
            return false;
    }
    return true;
}

bool pt_read_added_tokens(struct pt_tokenizer_reading *reading)
{
    return read_added_tokens_json(reading) &&
           read_entries(reading, PT_TOKENIZER_JSON, pt_json_member(reading->root, "added_tokens")) &&
           read_entries(reading, PT_TOKENIZER_CONFIG,
                        pt_json_member(reading->config, "added_tokens_decoder"));
}

bool pt_refuse_rowless(const struct pt_tokenizer_reading *reading)
{
    uint64_t last_id = 0;
    for (size_t i = 0; i < reading->rowless.count; i++)
        last_id = PT_MAX(last_id, reading->rowless.items[i].id);
    return pt_fail_advised(reading->findings, PT_BAD_TOKENIZER, PT_ADVICE_RESIZE, reading->file, NULL,
                           "has ids up to %" PRIu64 ", but the embedding has %" PRIu32 " rows", last_id,
                           reading->vocabulary.count);
}

/* Gemma 3's text models list an image token past their last row. No text that the model can take has it. */
bool pt_settle_rowless(struct pt_tokenizer_reading *reading)
{
    struct pt_rowless_token *rowless = reading->rowless.items;
    size_t count = reading->rowless.count;
    pt_sort(rowless, count, sizeof *rowless, pt_compare_names);
    size_t texts = 0;
    bool all_added = true;
    for (size_t first = 0, end = 0; first < count; first = end, texts++) {
        bool is_added = false;
        for (; end < count && pt_equal(rowless[end].text, rowless[first].text); end++)
            is_added |= rowless[end].is_added;
        all_added &= is_added;
    }
    if (!all_added)
        return pt_refuse_rowless(reading);
    if (count)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "the embedding's %" PRIu32 " rows leave out %zu added token%s, such as \"%.60s\"",
                  reading->vocabulary.count, texts, pt_plural(texts), rowless[0].text);
    return true;
}

/* llama.cpp looks for a user-defined token in the text as typed, before it marks the spaces. */
static bool unmark_spaces(struct pt_vocabulary *vocabulary, uint32_t id)
{
    const char *marked = vocabulary->tokens[id].text;
    char *text = pt_arena_string(&vocabulary->arena, marked);
    if (!text)
        return false;
    char *out = text;
    while (*marked) {
        const char *after = pt_after_prefix(marked, PT_SPACE_MARK);
        *out++ = (char)(after ? ' ' : *marked);
        marked = after ? after : marked + 1;
    }
    *out = '\0';
    return pt_find_token(vocabulary, text) != PT_NO_TOKEN || pt_name_token(vocabulary, id, text);
}

bool pt_settle_tokens(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    if (!pt_settle_rowless(reading))
        return false;
    uint64_t with_nul = 0;
    uint64_t kept = 0;
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        struct pt_token *token = &vocabulary->tokens[id];
        if (!token->text)
            continue;
        bool has_nul = strchr(token->text, PT_JSON_NUL_MARK) != NULL;
        with_nul += has_nul;
        if (has_nul || !*token->text)
            *token = (struct pt_token){0};
        else if (pt_kind_has_scores(vocabulary->kind) && token->type == PT_TOKEN_USER_DEFINED &&
                 !unmark_spaces(vocabulary, id))
            return false;
        kept += token->text != NULL;
    }
    if (!kept)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "has no tokens");
    if (with_nul)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp ends a token at a NUL, so %" PRIu64 " token%s with one will be unused", with_nul,
                  pt_plural(with_nul));
    if (reading->repeats)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "a text is given more than one id; llama.cpp allows one, so those that no text gets are "
                  "left out");
    return true;
}

void pt_check_has_row(const struct pt_tokenizer_reading *reading, const char *file, const char *use,
                      bool (*is_used)(const struct pt_rowless_token *token, const void *user),
                      const void *user)
{
    for (size_t i = 0; i < reading->rowless.count; i++) {
        const struct pt_rowless_token *token = &reading->rowless.items[i];
        if (!is_used(token, user))
            continue;
        pt_report_advised(reading->findings, PT_IGNORED_SETTING, PT_ADVICE_RESIZE, file, NULL,
                          "%s \"%.60s\", whose id %" PRIu64 " has no row in the embedding", use, token->text,
                          token->id);
        return;
    }
}
