/* The vocabulary and the merges, from tokenizer.json or from vocab.json with merges.txt. */
#include <float.h>
#include <math.h>

#include "formats/tokenizer/reading.h"

bool pt_read_small_json(const struct pt_tokenizer_reading *reading, const char *name, cJSON **root)
{
    *root = NULL;
    if (!pt_has_side(reading->pack, name))
        return true;
    size_t size = 0;
    char *text = pt_load_side_as(reading->pack, name, PT_BAD_TOKENIZER, &size);
    if (text)
        *root = pt_json_parse(text, size, PT_JSON_TOKENS,
                              (struct pt_json_origin){reading->findings, PT_BAD_TOKENIZER, name, "the file"});
    free(text);
    return *root != NULL;
}

bool pt_start_scan(const struct pt_tokenizer_reading *reading, const char *name, char **text,
                   struct pt_json_scanner *json)
{
    size_t size = 0;
    *text = pt_load_side_as(reading->pack, name, PT_BAD_TOKENIZER, &size);
    if (!*text)
        return false;
    *json = pt_json_scan(*text, size, PT_JSON_TOKENS,
                         (struct pt_json_origin){reading->findings, PT_BAD_TOKENIZER, name, "the file"});
    return true;
}

char *pt_load_lines(const struct pt_tokenizer_reading *reading, const char *name)
{
    size_t size = 0;
    char *text = pt_load_side_as(reading->pack, name, PT_BAD_TOKENIZER, &size);
    if (!text)
        return NULL;
    if (strlen(text) != size || !pt_is_utf8(text, size)) {
        pt_report(reading->findings, PT_BAD_TOKENIZER, name, NULL, "is not UTF-8 text");
        free(text);
        return NULL;
    }
    /* Lines may end with carriage returns alone. */
    for (char *end = strchr(text, '\n') ? NULL : strchr(text, '\r'); end; end = strchr(end, '\r'))
        *end = '\n';
    return text;
}

char *pt_take_line(char **rest)
{
    char *line = strsep(rest, "\n");
    for (char *end = line + strlen(line); end > line && strchr(" \t\r", end[-1]);)
        *--end = '\0';
    return line;
}

void pt_refuse_json(struct pt_json_scanner *json, const char *problem)
{
    if (!json->failed)
        pt_report(json->origin.findings, PT_BAD_TOKENIZER, json->origin.file, NULL,
                  "cannot be parsed: %s, before its byte %zu", problem, (size_t)(json->at - json->start));
    pt_json_stop(json);
}

static void take_vocab(struct pt_tokenizer_reading *reading, struct pt_json_scanner *json)
{
    pt_json_enter(json, '{');
    for (size_t count = PT_LOOK_AHEAD; count == PT_LOOK_AHEAD;) {
        const char *texts[PT_LOOK_AHEAD];
        uint64_t ids[PT_LOOK_AHEAD];
        for (count = 0; count < PT_LOOK_AHEAD && (texts[count] = pt_json_next_key(json)); count++) {
            if (!pt_json_take_count(json, &ids[count]))
                pt_refuse_json(json, "an id that is no whole number");
            pt_expect_token(&reading->vocabulary, texts[count]);
        }
        for (size_t i = 0; i < count && !json->failed; i++) {
            if (!pt_put_token(reading, ids[i], (struct pt_token){.text = texts[i], .type = PT_TOKEN_NORMAL}))
                pt_json_stop(json);
        }
    }
}

/* Unigram's vocab: [["text", score]], by id. */
static void take_pieces(struct pt_tokenizer_reading *reading, struct pt_json_scanner *json)
{
    pt_json_enter(json, '[');
    for (uint64_t id = 0; pt_json_next_item(json); id++) {
        pt_json_enter(json, '[');
        const char *text = pt_json_next_item(json) ? pt_json_take_string(json) : NULL;
        cJSON *number = text && pt_json_next_item(json) ? pt_json_take_tree(json) : NULL;
        double score = cJSON_GetNumberValue(number);
        cJSON_Delete(number);
        if (!(fabs(score) <= FLT_MAX) || pt_json_next_item(json))
            pt_refuse_json(json, "a piece that is not a text and a score");
        else if (!pt_put_token(
                     reading, id,
                     (struct pt_token){.text = text, .score = (float)score, .type = PT_TOKEN_NORMAL}))
            pt_json_stop(json);
    }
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

static void take_merges(struct pt_tokenizer_reading *reading, struct pt_json_scanner *json)
{
    for (pt_json_enter(json, '['); pt_json_next_item(json);) {
        char *left = NULL;
        char *right = NULL;
        if (pt_json_peek(json) == '[') {
            pt_json_enter(json, '[');
            left = pt_json_next_item(json) ? pt_json_take_string(json) : NULL;
            right = left && pt_json_next_item(json) ? pt_json_take_string(json) : NULL;
            right = right && !pt_json_next_item(json) ? right : NULL;
        } else {
            left = pt_json_take_string(json);
            if (is_version_line(left))
                continue;
            right = split_merge(left);
        }
        if (!right || json->failed)
            pt_refuse_json(json, "a merge that is not of two tokens");
        else if (!pt_add_merge(&reading->vocabulary, left, right))
            pt_json_stop(json);
    }
}

/* The vocab and the merges go straight into the vocabulary, and are left empty in the tree, where they would
 * take seven times the file's size. */
static cJSON *take_model_member(struct pt_tokenizer_reading *reading, struct pt_json_scanner *json,
                                const char *key)
{
    char bracket = pt_json_peek(json);
    if (pt_equal(key, "vocab") && bracket == '{')
        take_vocab(reading, json);
    else if (pt_equal(key, "merges") && bracket == '[')
        take_merges(reading, json);
    else if (pt_equal(key, "vocab") && bracket == '[')
        take_pieces(reading, json);
    else
        return pt_json_take_tree(json);
    return bracket == '{' ? cJSON_CreateObject() : cJSON_CreateArray();
}

static cJSON *take_model(struct pt_tokenizer_reading *reading, struct pt_json_scanner *json)
{
    cJSON *model = cJSON_CreateObject();
    pt_json_enter(json, '{');
    for (const char *key; model && (key = pt_json_next_key(json));)
        pt_json_attach(json, model, key, take_model_member(reading, json, key));
    return model;
}

static bool check_model(struct pt_tokenizer_reading *reading)
{
    const cJSON *model = pt_json_member(reading->root, "model");
    const cJSON *vocab = pt_json_member(model, "vocab");
    bool has_merges = cJSON_IsArray(pt_json_member(model, "merges"));
    const char *type = pt_json_string(model, "type");
    if (!type) /* older files leave it to the members */
        type = has_merges || !vocab                                 ? "BPE"
               : cJSON_IsArray(vocab)                               ? "Unigram"
               : pt_json_member(model, "continuing_subword_prefix") ? "WordPiece"
                                                                    : "WordLevel";
    bool is_bpe = pt_equal(type, "BPE");
    bool is_unigram = pt_equal(type, "Unigram");
    if (!is_bpe && !is_unigram && !pt_equal(type, "WordPiece"))
        return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                       "holds a %.40s tokenizer, and only BPE, WordPiece and Unigram are exported", type);
    bool has_vocab = is_unigram ? cJSON_IsArray(vocab) : cJSON_IsObject(vocab);
    if (!has_vocab || (is_bpe && !has_merges))
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "has no model.%s",
                       has_vocab ? "merges" : "vocab");
    if (!is_bpe) {
        reading->vocabulary.kind = is_unigram ? PT_UNIGRAM : PT_WORDPIECE;
        reading->vocabulary.merges.count = 0;
        return true;
    }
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
    struct pt_json_scanner json;
    if (!pt_start_scan(reading, reading->file, &reading->vocabulary_text, &json))
        return false;
    reading->root = cJSON_CreateObject();
    pt_json_enter(&json, '{');
    for (const char *key; (key = pt_json_next_key(&json));) {
        bool is_model = pt_equal(key, "model") && pt_json_peek(&json) == '{';
        pt_json_attach(&json, reading->root, key,
                       is_model ? take_model(reading, &json) : pt_json_take_tree(&json));
    }
    return pt_json_finish(&json) && check_model(reading);
}

static bool read_merges_txt(struct pt_tokenizer_reading *reading)
{
    static const char name[] = "merges.txt";
    char *next = reading->merges_text = pt_load_lines(reading, name);
    if (!next)
        return false;
    for (size_t number = 1; next; number++) {
        char *line = pt_take_line(&next);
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
    struct pt_json_scanner json;
    if (!pt_start_scan(reading, reading->file, &reading->vocabulary_text, &json))
        return false;
    take_vocab(reading, &json);
    return pt_json_finish(&json) && read_merges_txt(reading);
}
