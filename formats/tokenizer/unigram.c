/* Unigram in tokenizer.json. llama.cpp has SentencePiece's three settings: the character map, whether a space
 * is put before a text, and whether spaces are trimmed and collapsed. The file spells them as steps. */
#include "formats/tokenizer/base64.h"
#include "formats/tokenizer/reading.h"

/* What the steps do to spaces. */
struct spacing {
    bool collapses, trims_end;
};

static bool replaces(const cJSON *step, const char *regex, const char *content)
{
    return pt_step_is(step, "Replace") && pt_json_says(pt_json_member(step, "pattern"), "Regex", regex) &&
           pt_json_says(step, "content", content);
}

static bool read_charsmap(struct pt_tokenizer_reading *reading, const cJSON *step)
{
    struct pt_charsmap *map = &reading->vocabulary.charsmap;
    const char *encoded = pt_json_string(step, "precompiled_charsmap");
    char *bytes = pt_arena_string(&reading->vocabulary.arena, encoded ? encoded : "");
    if (!bytes)
        return false;
    map->bytes = (const uint8_t *)bytes;
    return (pt_decode_base64(bytes, &map->size) && pt_charsmap_is_whole(*map)) ||
           pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL,
                   "has a broken precompiled_charsmap");
}

static bool read_normalizer(struct pt_tokenizer_reading *reading, const cJSON *step, struct spacing *spacing)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    if (pt_step_is(step, "Precompiled") && !vocabulary->charsmap.size)
        return read_charsmap(reading, step);
    if (replaces(step, " {2,}", " ") || replaces(step, " {2,}", PT_SPACE_MARK))
        spacing->collapses = true;
    else if (replaces(step, PT_OUTER_SPACES, "") ||
             (pt_step_is(step, "Strip") && pt_json_flag(step, "strip_right", false)))
        spacing->trims_end = true;
    else if (pt_is_space_prefix(step))
        vocabulary->adds_space = true;
    /* llama.cpp applies NFC to this kind, and it too adds its space before a leading one. */
    else if (!pt_is_space_replacement(step) && !pt_step_is(step, "NFC") &&
             !replaces(step, "\\A" PT_SPACE_MARK, PT_SPACE_MARK PT_SPACE_MARK))
        pt_report_normalizer(reading, step);
    return true;
}

bool pt_has_token_across_words(const struct pt_vocabulary *vocabulary)
{
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (!token->text || !*token->text || token->type != PT_TOKEN_NORMAL)
            continue;
        bool needs_two_spaces = strstr(token->text, PT_SPACE_MARK PT_SPACE_MARK) != NULL;
        if (strstr(token->text + 1, PT_SPACE_MARK) && !(needs_two_spaces && vocabulary->trims_spaces))
            return true;
    }
    return false;
}

static void read_splitters(struct pt_tokenizer_reading *reading, const struct pt_steps *splitters,
                           struct spacing *spacing)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    bool by_words = splitters->count > 0 && pt_step_is(splitters->items[0], "WhitespaceSplit");
    bool splits = by_words;
    spacing->trims_end |= by_words;
    spacing->collapses |= by_words;
    vocabulary->trims_spaces = spacing->collapses;
    for (size_t i = by_words; i < splitters->count; i++) {
        const cJSON *step = splitters->items[i];
        if (pt_is_space_replacement(step) && !(by_words && pt_json_says(step, "prepend_scheme", "first"))) {
            splits |= pt_json_flag(step, "split", true);
            pt_read_metaspace(reading, step);
        } else {
            pt_report_splitter(reading, step);
        }
    }
    if (by_words && !pt_charsmap_blanks_breaks(vocabulary->charsmap))
        pt_report(
            reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
            "WhitespaceSplit drops tabs and line breaks, and llama.cpp keeps those that no character map "
            "turns into spaces");
    if (splits && pt_has_token_across_words(vocabulary))
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "splits at each space, and llama.cpp finds the tokens that cross one");
}

bool pt_read_unigram(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                     const struct pt_steps *splitters)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    const cJSON *model = pt_json_member(reading->root, "model");
    if (!pt_replaces_spaces(normalizers) && !pt_replaces_spaces(splitters))
        return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                       "holds a Unigram without SentencePiece's mark for a space");
    struct spacing spacing = {0};
    for (size_t i = 0; i < normalizers->count; i++) {
        if (!read_normalizer(reading, normalizers->items[i], &spacing))
            return false;
    }
    read_splitters(reading, splitters, &spacing);
    if (spacing.collapses != spacing.trims_end)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "a space at the end of a text is %s here, and llama.cpp does the opposite",
                  spacing.trims_end ? "dropped" : "kept");
    uint64_t unknown = 0;
    if (pt_json_count(pt_json_member(model, "unk_id"), &unknown) && unknown < vocabulary->count)
        vocabulary->roles[PT_UNK] = (int64_t)unknown;
    pt_check_unigram(reading, pt_json_flag(model, "byte_fallback", false));
    return true;
}

void pt_check_unigram(const struct pt_tokenizer_reading *reading, bool falls_back_to_bytes)
{
    if (falls_back_to_bytes)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "byte_fallback is true, and llama.cpp's Unigram gives the unknown token instead of bytes");
    if (reading->vocabulary.trims_spaces && !reading->vocabulary.adds_space)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "puts no space before a text, and llama.cpp always does where it collapses spaces");
}
