/* WordPiece, as BERT has it. Its files mark a token that continues a word with "##". GGUF marks the others
 * instead, with SentencePiece's sign for a space. */
#include <inttypes.h>

#include "formats/tokenizer/reading.h"

/* transformers' classes build the normaliser from these keys, whatever tokenizer.json says. */
static void read_case(struct pt_tokenizer_reading *reading, const cJSON *normalizer)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    bool by_class = reading->class->file && pt_equal(reading->class->file, PT_VOCAB_TXT);
    const cJSON *config = by_class ? reading->config : NULL;
    bool lowercases = pt_json_flag(normalizer, "lowercase", true);
    bool strips_accents = pt_json_flag(normalizer, "strip_accents", lowercases);
    vocabulary->lowercases = pt_json_flag(config, "do_lower_case", lowercases);
    vocabulary->strips_accents = pt_json_flag(
        config, "strip_accents", pt_json_flag(normalizer, "strip_accents", vocabulary->lowercases));
    if (normalizer && (lowercases != vocabulary->lowercases || strips_accents != vocabulary->strips_accents))
        pt_report(reading->findings, PT_ASSUMED_SETTING, PT_TOKENIZER_CONFIG, NULL,
                  "%s differs from the normaliser of %s, and is followed as transformers follows it",
                  lowercases != vocabulary->lowercases ? "do_lower_case" : "strip_accents", reading->file);
    if (!pt_json_flag(config, "tokenize_chinese_chars",
                      pt_json_flag(normalizer, "handle_chinese_chars", true)))
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "keeps Chinese characters together, and llama.cpp makes a word of each");
    if (!vocabulary->lowercases || !vocabulary->strips_accents)
        pt_report(
            reading->findings, PT_ASSUMED_SETTING, reading->file, NULL,
            "keeps %s, which needs a llama.cpp later than b9222: that one gives other ids without a warning",
            vocabulary->lowercases ? "accents" : "letter case");
}

bool pt_read_wordpiece(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                       const struct pt_steps *splitters)
{
    const cJSON *model = pt_json_member(reading->root, "model");
    const char *prefix = pt_json_string(model, "continuing_subword_prefix");
    if (prefix && !pt_equal(prefix, "##"))
        return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                       "holds a WordPiece whose continuing_subword_prefix is \"%.20s\", and not \"##\"",
                       prefix);
    if (splitters->count != 1 || !pt_step_is(splitters->items[0], "BertPreTokenizer") ||
        !pt_has_step(normalizers, "BertNormalizer"))
        return pt_fail(
            reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
            "holds a WordPiece without BertNormalizer and BertPreTokenizer, which llama.cpp always "
            "applies");
    const cJSON *bert = NULL;
    for (size_t i = 0; i < normalizers->count; i++) {
        if (!bert && pt_step_is(normalizers->items[i], "BertNormalizer"))
            bert = normalizers->items[i];
        else
            pt_report_normalizer(reading, normalizers->items[i]);
    }
    if (!pt_json_flag(bert, "clean_text", true))
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "clean_text is false, and llama.cpp drops control characters");
    read_case(reading, bert);
    return true;
}

bool pt_read_vocab_txt(struct pt_tokenizer_reading *reading)
{
    if (!pt_json_flag(reading->config, "do_basic_tokenize", true))
        pt_report(reading->findings, PT_IGNORED_SETTING, PT_TOKENIZER_CONFIG, NULL,
                  "do_basic_tokenize is false, and llama.cpp always splits at punctuation");
    reading->vocabulary.kind = PT_WORDPIECE;
    read_case(reading, NULL);
    char *next = reading->vocabulary_text = pt_load_lines(reading, reading->file);
    bool ok = next != NULL;
    for (uint64_t id = 0; ok && next; id++) {
        const char *text = pt_take_line(&next);
        ok = !*text || pt_put_token(reading, id, (struct pt_token){.text = text, .type = PT_TOKEN_NORMAL});
    }
    return ok;
}

/* Whether a token joins anything to a Hangul vowel or to one of Devanagari's spacing vowel signs. llama.cpp
 * strips those with the accents, and `tokenizers` keeps them. */
static bool joins_lost_vowel(const char *text)
{
    static const char *const vowels[] = {"\u1161", "\u1175", "\u093E", "\u093F", "\u0940"};
    text += strspn(text, "#");
    bool joins = false;
    for (size_t i = 0; i < PT_COUNT(vowels); i++)
        joins |= strstr(text, vowels[i]) && !pt_equal(text, vowels[i]);
    return joins;
}

/* A vocabulary of letters alone for those scripts is of a model that was not trained on them. */
static void check_accents(const struct pt_tokenizer_reading *reading)
{
    const struct pt_vocabulary *vocabulary = &reading->vocabulary;
    bool is_trained = false;
    for (uint32_t id = 0; id < vocabulary->count; id++)
        is_trained |= vocabulary->tokens[id].text && joins_lost_vowel(vocabulary->tokens[id].text);
    pt_report(
        reading->findings, is_trained ? PT_IGNORED_SETTING : PT_LEFT_OUT, reading->file, NULL,
        "llama.cpp strips the vowels of Korean and of Indic scripts with the accents, so such text gets "
        "other ids%s",
        is_trained ? ", and this vocabulary has words in them" : "");
}

/* A continuation that starts with the mark would pass for the start of a word. It keeps its "##", which no
 * word has, since # is punctuation. */
static const char *marked_text(struct pt_vocabulary *vocabulary, const struct pt_token *token)
{
    const char *rest = pt_after_prefix(token->text, "##");
    if (token->type != PT_TOKEN_NORMAL || pt_after_prefix(rest, PT_SPACE_MARK))
        return token->text;
    return rest && *rest ? rest : pt_arena_format(&vocabulary->arena, PT_SPACE_MARK "%s", token->text);
}

static const char *unmarked_text(struct pt_vocabulary *vocabulary, const struct pt_token *token)
{
    const char *rest = pt_after_prefix(token->text, PT_SPACE_MARK);
    if (rest && *rest)
        return rest;
    bool is_kept = token->type != PT_TOKEN_NORMAL || pt_after_prefix(token->text, "##" PT_SPACE_MARK);
    return is_kept ? token->text : pt_arena_format(&vocabulary->arena, "##%s", token->text);
}

/* All lose their text first, since one's new text may be another's old one. An added token keeps a text that
 * an ordinary one would get too: it is cut out of a text before any word is looked up. */
static bool rename_tokens(struct pt_vocabulary *vocabulary,
                          const char *(*new_text)(struct pt_vocabulary *, const struct pt_token *))
{
    const char **texts = pt_alloc(vocabulary->arena.findings, vocabulary->count, sizeof *texts);
    bool ok = texts != NULL;
    for (uint32_t id = 0; ok && id < vocabulary->count; id++) {
        struct pt_token *token = &vocabulary->tokens[id];
        if (!token->text || pt_is_added(token))
            continue;
        texts[id] = new_text(vocabulary, token);
        ok = texts[id] != NULL;
        token->text = NULL;
    }
    for (uint32_t id = 0; ok && id < vocabulary->count; id++) {
        if (texts[id] && pt_find_token(vocabulary, texts[id]) == PT_NO_TOKEN)
            ok = pt_name_token(vocabulary, id, texts[id]);
    }
    free(texts);
    return ok;
}

bool pt_mark_word_starts(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    if (!vocabulary->adds_bos || !vocabulary->adds_eos)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "does not put CLS before a text and SEP after it, and llama.cpp always does");
    if (vocabulary->strips_accents)
        check_accents(reading);
    uint64_t longest = 100;
    pt_json_count(pt_json_member(pt_json_member(reading->root, "model"), "max_input_chars_per_word"),
                  &longest);
    /* No ordinary word has 40 letters. */
    pt_report(reading->findings, longest < 40 ? PT_IGNORED_SETTING : PT_LEFT_OUT, reading->file, NULL,
              "gives the unknown token for a word of over %" PRIu64
              " characters, and llama.cpp spells it out",
              longest);
    if (vocabulary->lowercases && reading->normalised_word)
        pt_report(
            reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
            "added words such as \"%.60s\" are matched in any letter case, and llama.cpp matches them only "
            "as they are spelt",
            reading->normalised_word);
    return rename_tokens(vocabulary, marked_text);
}

bool pt_unmark_word_starts(struct pt_vocabulary *vocabulary)
{
    /* llama.cpp's converter marks added words too, which llama.cpp then finds only as it finds ordinary ones.
     */
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        struct pt_token *token = &vocabulary->tokens[id];
        if (token->type == PT_TOKEN_USER_DEFINED && pt_after_prefix(token->text, PT_SPACE_MARK))
            token->type = PT_TOKEN_NORMAL;
    }
    return rename_tokens(vocabulary, unmarked_text);
}
