/* The vocabulary and the merges, from tokenizer.json or from vocab.json with merges.txt. */
#include "formats/tokenizer/bulk_json.h"
#include "formats/tokenizer/reading.h"

static char *after_bom(char *text)
{
    return pt_after_prefix(text, PT_BYTE_ORDER_MARK) ? text + 3 : text;
}

bool pt_read_small_json(const struct pt_tokenizer_reading *reading, const char *name, cJSON **root)
{
    *root = NULL;
    if (!pt_has_side(reading->pack, name))
        return true;
    size_t size = 0;
    char *text = pt_load_side(reading->pack, name, &size);
    if (text)
        *root = pt_json_parse(text, size, PT_JSON_TOKENS,
                              (struct pt_json_origin){reading->findings, PT_BAD_TOKENIZER, name, "the file"});
    free(text);
    return *root != NULL;
}

static bool start_walk(struct pt_tokenizer_reading *reading, struct pt_bulk_json *json)
{
    size_t size = 0;
    char *text = reading->vocabulary_text = pt_load_side(reading->pack, reading->file, &size);
    if (text)
        *json = (struct pt_bulk_json){.at = after_bom(text), .end = text + size};
    return text != NULL;
}

static bool end_walk(const struct pt_tokenizer_reading *reading, struct pt_bulk_json *json)
{
    pt_bulk_peek(json);
    if (json->at != json->end)
        pt_bulk_refuse(json, "more text after the object");
    return !json->problem || pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                                     "cannot be parsed: %s, at its byte %zu", json->problem,
                                     (size_t)(json->at - reading->vocabulary_text));
}

static bool walk_vocab(struct pt_tokenizer_reading *reading, struct pt_bulk_json *json)
{
    pt_bulk_open(json, '{');
    for (size_t count = PT_LOOK_AHEAD; count == PT_LOOK_AHEAD;) {
        const char *texts[PT_LOOK_AHEAD];
        uint64_t ids[PT_LOOK_AHEAD];
        for (count = 0; count < PT_LOOK_AHEAD && pt_bulk_more(json, '}'); count++) {
            texts[count] = pt_bulk_key(json);
            ids[count] = pt_bulk_count(json);
            pt_expect_token(&reading->vocabulary, texts[count]);
        }
        for (size_t i = 0; i < count && !json->problem; i++) {
            if (!pt_put_token(reading, ids[i], (struct pt_token){.text = texts[i], .type = PT_TOKEN_NORMAL}))
                return false;
        }
    }
    return true;
}

/* Cuts "left right" at its only space. Gives the right part, or NULL. */
static char *split_merge(char *merge)
{
    char *space = strchr(merge, ' ');
    if (!space || strchr(space + 1, ' '))
        return NULL;
    *space = '\0';
    return space + 1;
}

static bool is_version_line(const char *merge)
{
    return pt_after_prefix(merge, "#version") != NULL;
}

static bool walk_merges(struct pt_tokenizer_reading *reading, struct pt_bulk_json *json)
{
    for (pt_bulk_open(json, '['); pt_bulk_more(json, ']');) {
        char *left = NULL;
        char *right = NULL;
        if (pt_bulk_peek(json) == '[') {
            pt_bulk_open(json, '[');
            left = pt_bulk_more(json, ']') ? pt_bulk_string(json) : NULL;
            right = left && pt_bulk_more(json, ']') ? pt_bulk_string(json) : NULL;
            right = right && !pt_bulk_more(json, ']') ? right : NULL;
        } else {
            left = pt_bulk_string(json);
            if (is_version_line(left))
                continue;
            right = split_merge(left);
        }
        if (!right)
            pt_bulk_refuse(json, "a merge that is not of two tokens");
        else if (!pt_add_merge(&reading->vocabulary, left, right))
            return false;
    }
    return true;
}

/* Walks the vocab and the merges, and copies all else to `rest`. */
static bool walk_model(struct pt_tokenizer_reading *reading, struct pt_bulk_json *json, struct pt_text *rest,
                       const char **copied)
{
    for (pt_bulk_open(json, '{'); pt_bulk_more(json, '}');) {
        const char *key = pt_bulk_skip_key(json);
        bool is_vocab = pt_after_prefix(key, "\"vocab\"") && pt_bulk_peek(json) == '{';
        bool is_merges = pt_after_prefix(key, "\"merges\"") && pt_bulk_peek(json) == '[';
        bool is_unigram = pt_after_prefix(key, "\"vocab\"") && pt_bulk_peek(json) == '[';
        if (!is_vocab && !is_merges && !is_unigram) {
            pt_bulk_skip_value(json);
            continue;
        }
        pt_text_append(rest, *copied, (size_t)(json->at - *copied));
        pt_text_add(rest, is_vocab ? "{}" : "[]");
        if (is_unigram)
            pt_bulk_skip_value(json);
        else if (!(is_vocab ? walk_vocab : walk_merges)(reading, json))
            return false;
        *copied = json->at;
    }
    return true;
}

static bool check_model(const struct pt_tokenizer_reading *reading)
{
    const cJSON *model = pt_json_member(reading->root, "model");
    const cJSON *vocab = pt_json_member(model, "vocab");
    bool has_merges = cJSON_IsArray(pt_json_member(model, "merges"));
    const char *type = pt_json_string(model, "type");
    if (!type && vocab) /* older files leave it to the members */
        type = has_merges ? "BPE" : cJSON_IsArray(vocab) ? "Unigram" : "WordPiece or WordLevel";
    if (type && !pt_equal(type, "BPE"))
        return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                       "holds a %.40s tokenizer, and only BPE is exported", type);
    if (!cJSON_IsObject(vocab) || !has_merges)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "has no model.%s",
                       cJSON_IsObject(vocab) ? "merges" : "vocab");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < PT_COUNT(affixes); i++) {
        const char *affix = pt_json_string(model, affixes[i]);
        if (affix && *affix)
            return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                           "sets model.%s, which llama.cpp's BPE does not have", affixes[i]);
    }
    return true;
}

bool pt_read_tokenizer_json(struct pt_tokenizer_reading *reading)
{
    struct pt_bulk_json json;
    if (!start_walk(reading, &json))
        return false;
    struct pt_text rest = {.findings = reading->findings};
    const char *copied = json.at;
    bool ok = true;
    for (pt_bulk_open(&json, '{'); ok && pt_bulk_more(&json, '}');) {
        if (pt_after_prefix(pt_bulk_skip_key(&json), "\"model\"") && pt_bulk_peek(&json) == '{')
            ok = walk_model(reading, &json, &rest, &copied);
        else
            pt_bulk_skip_value(&json);
    }
    ok = ok && end_walk(reading, &json);
    if (ok)
        pt_text_append(&rest, copied, (size_t)(json.end - copied));
    if (ok && !rest.failed)
        reading->root =
            pt_json_parse(rest.data, rest.size, PT_JSON_TOKENS,
                          (struct pt_json_origin){reading->findings, PT_BAD_TOKENIZER, reading->file,
                                                  "the file, less its vocab and merges,"});
    pt_text_free(&rest);
    return reading->root && check_model(reading);
}

static bool read_merges_txt(struct pt_tokenizer_reading *reading)
{
    static const char name[] = "merges.txt";
    size_t size = 0;
    char *text = reading->merges_text = pt_load_side(reading->pack, name, &size);
    if (!text)
        return false;
    if (strlen(text) != size || !pt_is_utf8(text, size))
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, name, NULL, "is not UTF-8 text");
    char *next = after_bom(text);
    for (size_t number = 1; next; number++) {
        char *line = strsep(&next, "\n");
        if (pt_ends_with(line, "\r"))
            line[strlen(line) - 1] = '\0';
        if (!*line || is_version_line(line))
            continue;
        const char *right = split_merge(line);
        if (!right)
            return pt_fail(reading->findings, PT_BAD_TOKENIZER, name, NULL, "line %zu is not two tokens",
                           number);
        if (!pt_add_merge(&reading->vocabulary, line, right))
            return false;
    }
    return true;
}

bool pt_read_vocab_and_merges(struct pt_tokenizer_reading *reading)
{
    struct pt_bulk_json json;
    return start_walk(reading, &json) && walk_vocab(reading, &json) && end_walk(reading, &json) &&
           read_merges_txt(reading);
}
