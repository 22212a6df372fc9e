/* Byte-level BPE that is stored as ranks, with no merges: tiktoken's lines, and Mistral's tekken.json. */
#include <inttypes.h>

#include "formats/tokenizer/base64.h"
#include "formats/tokenizer/reading.h"

/* GPT-2's alphabet keeps the printable bytes of Latin-1, and numbers the others from U+0100. */
static unsigned character_for(uint8_t byte)
{
    if (byte <= ' ')
        return 0x100U + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121U + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

static bool put_bytes(struct pt_tokenizer_reading *reading, uint64_t id, const char *bytes, size_t size)
{
    char *text = pt_arena_alloc(&reading->vocabulary.arena, size + 1, 2);
    char *out = text;
    for (size_t i = 0; text && i < size; i++) {
        unsigned character = character_for((uint8_t)bytes[i]);
        if (character >= 0x80)
            *out++ = (char)(0xC0 | character >> 6);
        *out++ = (char)(character >= 0x80 ? 0x80 | (character & 0x3F) : character);
    }
    return text && pt_put_token(reading, id, (struct pt_token){.text = text, .type = PT_TOKEN_NORMAL});
}

static bool finish_ranks(struct pt_tokenizer_reading *reading, const struct pt_pre_tokenizer *row)
{
    reading->vocabulary.kind = PT_BYTE_BPE;
    reading->splitting = row;
    reading->ignores_merges = true;
    return pt_merges_from_ranks(&reading->vocabulary);
}

/* The classes number their special tokens from the end of the ranks, and name some of the first few. */
static bool check_last_rank(const struct pt_tokenizer_reading *reading, uint64_t count)
{
    enum { RESERVED_TOKENS = 256 };
    const cJSON *added = pt_json_member(reading->config, "added_tokens_decoder");
    uint64_t first = UINT64_MAX;
    for (const cJSON *entry = cJSON_IsObject(added) ? added->child : NULL; entry; entry = entry->next) {
        uint64_t id = 0;
        if (pt_parse_count(entry->string, 0, UINT64_MAX, &id))
            first = PT_MIN(first, id);
    }
    return first == UINT64_MAX || first <= count + RESERVED_TOKENS ||
           pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                   "is cut: it has %" PRIu64 " tokens, and the added ones start at id %" PRIu64, count,
                   first);
}

/* The regex is in the Python file that the config names. */
static bool is_kimis(const cJSON *config)
{
    const cJSON *names = pt_json_member(pt_json_member(config, "auto_map"), "AutoTokenizer");
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(names, 0));
    return name && pt_ends_with(name, "tokenization_kimi.TikTokenTokenizer");
}

bool pt_read_tiktoken(struct pt_tokenizer_reading *reading)
{
    char *next = reading->vocabulary_text = pt_load_lines(reading, reading->file);
    uint64_t count = 0;
    if (!next)
        return false;
    for (size_t number = 1; next; number++) {
        char *rank = pt_take_line(&next);
        rank += strspn(rank, " \t");
        if (!*rank)
            continue;
        char *bytes = strsep(&rank, " \t");
        uint64_t id = 0;
        size_t size = 0;
        if (!rank || !pt_parse_count(rank + strspn(rank, " \t"), 0, UINT64_MAX, &id) ||
            !pt_decode_base64(bytes, &size))
            return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                           "line %zu is not a token in base64 and its rank", number);
        if (!put_bytes(reading, id, bytes, size))
            return false;
        count++;
    }
    if (!count)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "has no tokens");
    if (!check_last_rank(reading, count))
        return false;
    const struct pt_pre_tokenizer *row = is_kimis(reading->config) ? pt_pre_tokenizer_named("kimi-k2") : NULL;
    if (!row && !reading->request.pre)
        return pt_fail(reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
                       "holds tiktoken's ranks, which do not say how text is split; give llama.cpp's name "
                       "with --pre");
    return finish_ranks(reading, row);
}

struct tekken {
    cJSON *config, *specials;
    PT_LIST(struct tekken_token {
        const char *bytes;
        size_t size;
    })
    tokens;
};

/* [{"rank": 0, "token_bytes": "AA==", "token_str": ...}] */
static void take_tekken_vocab(struct tekken *tekken, struct pt_json_scanner *json)
{
    for (pt_json_enter(json, '['); pt_json_next_item(json);) {
        char *bytes = NULL;
        bool is_in_order = false;
        pt_json_enter(json, '{');
        for (const char *key; (key = pt_json_next_key(json));) {
            uint64_t rank = 0;
            if (pt_equal(key, "token_bytes"))
                bytes = pt_json_take_string(json);
            else if (pt_equal(key, "rank"))
                is_in_order = pt_json_take_count(json, &rank) && rank == tekken->tokens.count;
            else
                pt_json_skip(json);
        }
        size_t size = 0;
        if (!is_in_order)
            pt_refuse_json(json, "a token whose rank is not its place in the list, as a whole number");
        else if (!bytes || !pt_decode_base64(bytes, &size))
            pt_refuse_json(json, "a token whose token_bytes are not base64");
        else if (!PT_PUSH(&tekken->tokens, json->origin.findings, (struct tekken_token){bytes, size}))
            pt_json_stop(json);
    }
}

static bool scan_tekken(struct pt_tokenizer_reading *reading, struct tekken *tekken, char **text,
                        bool config_only)
{
    struct pt_json_scanner json;
    if (!pt_start_scan(reading, PT_TEKKEN_JSON, text, &json))
        return false;
    pt_json_enter(&json, '{');
    for (const char *key; (key = pt_json_next_key(&json));) {
        cJSON **tree = pt_equal(key, "config")           ? &tekken->config
                       : pt_equal(key, "special_tokens") ? &tekken->specials
                                                         : NULL;
        if (tree) {
            cJSON_Delete(*tree);
            *tree = pt_json_take_tree(&json);
        } else if (pt_equal(key, "vocab") && !config_only) {
            take_tekken_vocab(tekken, &json);
        } else {
            pt_json_skip(&json);
        }
        if (config_only && tekken->config)
            return true;
    }
    return pt_json_finish(&json);
}

static void free_tekken(struct tekken *tekken)
{
    cJSON_Delete(tekken->config);
    cJSON_Delete(tekken->specials);
    free(tekken->tokens.items);
}

static bool put_tekken_specials(struct pt_tokenizer_reading *reading, const cJSON *listed, uint64_t count)
{
    /* Older files leave these to mistral-common. */
    static const char *const unlisted[] = {"<unk>",
                                           "<s>",
                                           "</s>",
                                           "[INST]",
                                           "[/INST]",
                                           "[AVAILABLE_TOOLS]",
                                           "[/AVAILABLE_TOOLS]",
                                           "[TOOL_RESULTS]",
                                           "[/TOOL_RESULTS]",
                                           "[TOOL_CALLS]",
                                           "[IMG]",
                                           "<pad>",
                                           "[IMG_BREAK]",
                                           "[IMG_END]",
                                           "[PREFIX]",
                                           "[MIDDLE]",
                                           "[SUFFIX]",
                                           "[SYSTEM_PROMPT]",
                                           "[/SYSTEM_PROMPT]",
                                           "[TOOL_CONTENT]"};
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    for (const cJSON *entry = listed ? listed->child : NULL; entry; entry = entry->next) {
        uint64_t id = 0;
        const char *text = pt_json_string(entry, "token_str");
        if (!text || !pt_json_count(pt_json_member(entry, "rank"), &id) || id >= count)
            return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                           "has a special token with no text, or with no rank below %" PRIu64, count);
        if (!pt_put_control(reading, id, pt_arena_string(&vocabulary->arena, text)))
            return false;
    }
    for (uint64_t id = 0; id < count; id++) {
        if (!vocabulary->tokens[id].text &&
            !pt_put_control(reading, id,
                            !listed && id < PT_COUNT(unlisted)
                                ? unlisted[id]
                                : pt_arena_format(&vocabulary->arena, "<SPECIAL_%" PRIu64 ">", id)))
            return false;
    }
    static const char *const roles[] = {
        [PT_BOS] = "<s>", [PT_EOS] = "</s>", [PT_PAD] = "<pad>", [PT_UNK] = "<unk>"};
    for (size_t role = 0; role < PT_COUNT(roles); role++)
        vocabulary->roles[role] = pt_find_token(vocabulary, roles[role]);
    vocabulary->adds_bos = true;
    return true;
}

/* The special tokens come first. The file may hold more ranks than its model uses. */
static bool put_tekken(struct pt_tokenizer_reading *reading, const struct tekken *tekken)
{
    const cJSON *listed = cJSON_IsArray(tekken->specials) ? tekken->specials : NULL;
    const char *pattern = pt_json_string(tekken->config, "pattern");
    uint64_t specials = (uint64_t)cJSON_GetArraySize(listed);
    pt_json_count(pt_json_member(tekken->config, "default_num_special_tokens"), &specials);
    uint64_t count = specials + tekken->tokens.count;
    pt_json_count(pt_json_member(tekken->config, "default_vocab_size"), &count);
    if (!pattern || !tekken->tokens.count)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "has no %s",
                       pattern ? "vocab" : "config.pattern");
    if (count < specials || count - specials > tekken->tokens.count)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                       "has a default_vocab_size of %" PRIu64 ", but %" PRIu64
                       " special tokens and %zu others",
                       count, specials, tekken->tokens.count);
    if (count > reading->vocabulary.count)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                       "has %" PRIu64 " tokens, but the embedding has %" PRIu32 " rows", count,
                       reading->vocabulary.count);
    const struct pt_pre_tokenizer *row = pt_pre_tokenizer_for_regex(pattern);
    if (!row && !reading->request.pre)
        return pt_fail(
            reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
            "its pattern (%.400s) is none that packtool has llama.cpp's name for; give one with --pre",
            pattern);
    bool ok = put_tekken_specials(reading, listed, specials);
    for (uint64_t rank = 0; ok && rank < count - specials; rank++)
        ok = put_bytes(reading, specials + rank, tekken->tokens.items[rank].bytes,
                       tekken->tokens.items[rank].size);
    return ok && finish_ranks(reading, row);
}

bool pt_read_tekken(struct pt_tokenizer_reading *reading)
{
    struct tekken tekken = {0};
    bool ok = scan_tekken(reading, &tekken, &reading->vocabulary_text, false) && put_tekken(reading, &tekken);
    free_tekken(&tekken);
    return ok;
}

bool pt_read_tekken_splitting(struct pt_tokenizer_reading *reading, const struct pt_pre_tokenizer **row)
{
    struct tekken tekken = {0};
    char *text = NULL;
    bool ok = !pt_has_side(reading->pack, PT_TEKKEN_JSON) || scan_tekken(reading, &tekken, &text, true);
    const char *pattern = pt_json_string(tekken.config, "pattern");
    *row = pattern ? pt_pre_tokenizer_for_regex(pattern) : NULL;
    free_tekken(&tekken);
    free(text);
    return ok;
}
