/* The keys of a tokenizer or a chat template that replaces the source's. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/gguf/edits.h"
#include "formats/gguf/head_keys.h"

#define TYPES "tokenizer.ggml.token_type"

bool pt_is_tokenizer_key(struct pt_gguf_string key)
{
    return pt_gguf_string_starts(key, "tokenizer.") && !pt_gguf_string_is(key, TYPES "_count");
}

static bool drop_tokenizer(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    static const struct pt_reason replaced = {"it was replaced", NULL};
    bool ok = !keys->bytes.failed;
    for (size_t i = 0; ok && i < keys->starts.count;) {
        struct pt_gguf_string key = pt_gguf_key_at(keys, i).name;
        if (!pt_is_tokenizer_key(key) || memchr(key.data, '\0', key.size)) {
            i++;
            continue;
        }
        const char *name = pt_copy_gguf_string(&plan->arena, key);
        ok = name && pt_plan_omit(plan, PT_OMITTED_SETTING, name, &replaced);
        if (ok)
            pt_gguf_replace_key(keys, name, &(struct pt_gguf_keys){0});
    }
    return ok;
}

/* Up to the last that is no padding. Older converters mark that only by its text. */
static uint64_t count_tokens(const struct pt_gguf_keys *keys)
{
    struct pt_gguf_value tokens;
    struct pt_gguf_value types;
    bool has_tokens = pt_gguf_find(keys, PT_TOKENS_KEY, &tokens);
    bool has_types = pt_gguf_find(keys, TYPES, &types);
    uint64_t count = 0;
    struct pt_gguf_string text;
    for (uint64_t id = 0; has_tokens && pt_gguf_next_string(&tokens, &text); id++) {
        double type = PT_TOKEN_NORMAL;
        if (has_types)
            pt_gguf_next_number(&types, &type);
        bool is_numbered = pt_gguf_string_starts(text, "[PAD") && !pt_gguf_string_is(text, "[PAD]");
        count = type == PT_TOKEN_UNUSED || is_numbered ? count : id + 1;
    }
    return count;
}

/* Models that share a tokenizer pad their embeddings differently. */
static void put_for_each_row(struct pt_gguf_keys *keys, const char *name, struct pt_gguf_value list,
                             uint64_t rows)
{
    pt_gguf_put_array(keys, name, list.kind, rows);
    for (uint64_t id = 0; id < rows; id++) {
        char padding[32];
        struct pt_gguf_string text = {padding, 0};
        double number = pt_equal(name, TYPES) ? PT_TOKEN_UNUSED : -10000;
        if (list.kind != PT_GGUF_STRING) {
            pt_gguf_next_number(&list, &number);
            pt_gguf_append_number(&keys->bytes, list.kind, number);
            continue;
        }
        if (!pt_gguf_next_string(&list, &text))
            text.size = (size_t)snprintf(padding, sizeof padding, "[PAD%" PRIu64 "]", id);
        pt_gguf_append_string(&keys->bytes, text.data, text.size);
    }
}

void pt_check_new_pre(const struct pt_gguf_keys *source, const char *pre)
{
    struct pt_gguf_string stated;
    char name[64] = "";
    if (pt_gguf_get_string(source, PT_PRE_KEY, &stated) && stated.size < sizeof name)
        memcpy(name, stated.data, stated.size);
    if (!pt_equal(name, pre))
        pt_check_given_pre(pre, pt_pre_tokenizer_named(name), NULL, source->bytes.findings);
}

void pt_replace_pre(const struct pt_plan *plan, const struct pt_gguf_keys *source, struct pt_gguf_keys *keys)
{
    pt_check_new_pre(source, plan->options.pre);
    pt_gguf_put_string(keys, PT_PRE_KEY, plan->options.pre);
}

static bool copy_tokenizer(const struct pt_plan *plan, const struct pt_gguf_keys *donor,
                           struct pt_gguf_keys *keys)
{
    static const struct {
        const char *name;
        enum pt_gguf_kind kind;
    } lists[] = {
        {PT_TOKENS_KEY, PT_GGUF_STRING}, {TYPES, PT_GGUF_I32}, {"tokenizer.ggml.scores", PT_GGUF_F32}};
    const char *file = pt_source_map(&plan->replacement->donor)->files.items[0].name;
    uint64_t rows = pt_embedding_rows(plan);
    uint64_t tokens = count_tokens(donor);
    if (tokens == 0)
        return pt_fail_advised(plan->pack->findings, PT_BAD_EDIT, "Give --tokenizer a file that has one.",
                               file, NULL, "has no tokenizer");
    if (tokens > rows)
        return pt_fail_advised(plan->pack->findings, PT_BAD_TOKENIZER, PT_ADVICE_RESIZE, file, NULL,
                               "has ids up to %" PRIu64 ", but the embedding has %" PRIu64 " rows",
                               tokens - 1, rows);
    for (size_t i = 0; i < donor->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(donor, i);
        size_t list = 0;
        while (list < PT_COUNT(lists) && !pt_gguf_string_is(value.name, lists[list].name))
            list++;
        if (list < PT_COUNT(lists) && value.is_array && value.kind == lists[list].kind)
            put_for_each_row(keys, lists[list].name, value, rows);
        else if (pt_is_tokenizer_key(value.name) &&
                 !(plan->options.pre && pt_gguf_string_is(value.name, PT_PRE_KEY)))
            pt_gguf_copy_key(keys, donor, i);
    }
    if (plan->options.pre)
        pt_replace_pre(plan, donor, keys);
    pt_name_for_tokenizer(keys, pt_is_named_as_phi3(donor));
    return !keys->bytes.failed;
}

static struct pt_gguf_string token_at(const struct pt_gguf_keys *keys, double id)
{
    struct pt_gguf_value tokens = {0};
    struct pt_gguf_string text = {"", 0};
    bool is_there = pt_gguf_find(keys, PT_TOKENS_KEY, &tokens) && id >= 0 && id < (double)tokens.left;
    for (uint64_t left = is_there ? (uint64_t)id + 1 : 0; left > 0; left--)
        pt_gguf_next_string(&tokens, &text);
    return text;
}

/* A checkpoint has these in its configs and with its head, so no tokenizer's files bring them. An id stays
 * only if it still has its text. */
static bool keep_keys_of_weights(const struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    static const char *const ids[] = {"tokenizer.ggml.bos_token_id", "tokenizer.ggml.eot_token_id",
                                      "tokenizer.ggml.eom_token_id"};
    struct pt_gguf_keys source;
    bool ok = pt_load_gguf_keys(plan->pack, &source);
    for (size_t i = 0; ok && i < PT_COUNT(ids); i++) {
        double id = 0;
        if (pt_gguf_has(keys, ids[i]) || !pt_gguf_get_number(&source, ids[i], &id))
            continue;
        struct pt_gguf_string old = token_at(&source, id);
        struct pt_gguf_string new = token_at(keys, id);
        if (old.size > 0 && old.size == new.size && memcmp(old.data, new.data, old.size) == 0)
            pt_gguf_put_number(keys, ids[i], PT_GGUF_U32, id);
    }
    for (size_t i = 0; ok && !pt_gguf_has(keys, PT_RERANK_KEY) && i < source.starts.count; i++) {
        if (pt_gguf_string_is(pt_gguf_key_at(&source, i).name, PT_RERANK_KEY))
            pt_gguf_copy_key(keys, &source, i);
    }
    pt_gguf_keys_free(&source);
    return ok;
}

bool pt_put_new_tokenizer(struct pt_plan *plan, struct pt_tokenizer_request request,
                          struct pt_gguf_keys *keys)
{
    request.rows = pt_embedding_rows(plan);
    if (request.rows == 0 || request.rows > PT_MAX_TOKENS)
        return pt_fail_advised(plan->pack->findings, PT_BAD_EDIT, "Leave --tokenizer out.", NULL, NULL,
                               "the pack has no embedding that a tokenizer could be for");
    struct pt_gguf_keys donor = {0};
    bool ok = drop_tokenizer(plan, keys) && (plan->replacement->is_in_donors_header
                                                 ? pt_load_gguf_keys(&plan->replacement->donor, &donor) &&
                                                       copy_tokenizer(plan, &donor, keys)
                                                 : pt_tokenizer_to_gguf(plan->pack, request, keys));
    pt_gguf_keys_free(&donor);
    ok = ok && (!pt_has_config_in_header(plan->pack) || keep_keys_of_weights(plan, keys));
    if (ok && !keys->bytes.failed)
        pt_check_rows_are_used(plan, count_tokens(keys));
    return ok;
}

bool pt_put_new_template(const struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    if (!plan->replacement || !plan->replacement->template)
        return true;
    if (!keys->bytes.failed && !pt_gguf_has(keys, PT_TOKENS_KEY))
        return pt_fail_advised(plan->pack->findings, PT_BAD_EDIT,
                               "Give it to the model that has the tokenizer.", NULL, NULL,
                               "--chat-template has no use, as the output has no tokenizer");
    pt_gguf_replace_string(keys, PT_TEMPLATE_KEY, plan->replacement->template);
    if (pt_gguf_has(keys, PT_TEMPLATE_KEY "s"))
        pt_note_named_templates(plan->pack->findings);
    return !keys->bytes.failed;
}
