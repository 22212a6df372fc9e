#include "formats/tokenizer/json_writing.h"

#include <stdio.h>

#include "formats/tokenizer/base64.h"

void pt_put_quoted_json(struct pt_json_writer *json, const char *literal)
{
    if (json->needs_comma)
        pt_text_add(&json->text, ",");
    for (; *literal; literal++)
        pt_text_append(&json->text, *literal == '\'' ? "\"" : literal, 1);
    json->needs_comma = true;
}

static void put_added_tokens(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    pt_json_open_array(json, "added_tokens");
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (!pt_is_added(token))
            continue;
        pt_json_open_object(json, NULL);
        pt_json_put_count(json, "id", id);
        pt_json_put_string(json, "content", token->text);
        pt_put_quoted_json(json, "'single_word':false,'lstrip':false");
        pt_json_put_bool(json, "rstrip", token->strips_right);
        pt_json_put_bool(json, "normalized", false);
        pt_json_put_bool(json, "special", token->type != PT_TOKEN_USER_DEFINED);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void open_step(struct pt_json_writer *json, const char *key, const char *type)
{
    pt_json_open_object(json, key);
    pt_json_put_string(json, "type", type);
}

static void open_sequence(struct pt_json_writer *json, const char *stage, const char *list)
{
    open_step(json, stage, "Sequence");
    pt_json_open_array(json, list);
}

static void close_array_and_object(struct pt_json_writer *json)
{
    pt_json_close_array(json);
    pt_json_close_object(json);
}

static void put_byte_level(struct pt_json_writer *json, const char *key, bool use_regex)
{
    open_step(json, key, "ByteLevel");
    pt_put_quoted_json(json, "'add_prefix_space':false,'trim_offsets':false");
    pt_json_put_bool(json, "use_regex", use_regex);
    pt_json_close_object(json);
}

static void put_regex(struct pt_json_writer *json, const char *regex)
{
    pt_json_open_object(json, "pattern");
    pt_json_put_string(json, "Regex", regex);
    pt_json_close_object(json);
}

static void put_split_step(struct pt_json_writer *json, const struct pt_split_step *step)
{
    if (pt_equal(step->type, "ByteLevel")) {
        put_byte_level(json, NULL, step->flag);
        return;
    }
    open_step(json, NULL, step->type);
    if (step->regex)
        put_regex(json, step->regex);
    if (step->behavior)
        pt_json_put_string(json, "behavior", step->behavior);
    else
        pt_json_put_bool(json, "individual_digits", step->flag);
    if (step->regex)
        pt_json_put_bool(json, "invert", false);
    pt_json_close_object(json);
}

static void put_byte_level_stages(struct pt_json_writer *json, struct pt_splitting splitting, bool composes)
{
    pt_put_quoted_json(json, composes ? "'normalizer':{'type':'NFC'}" : "'normalizer':null");
    open_sequence(json, "pre_tokenizer", "pretokenizers");
    for (size_t i = 0; i < splitting.count; i++)
        put_split_step(json, &splitting.steps[i]);
    close_array_and_object(json);
    put_byte_level(json, "decoder", false);
}

static void put_wordpiece_stages(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    open_step(json, "normalizer", "BertNormalizer");
    pt_put_quoted_json(json, "'clean_text':true,'handle_chinese_chars':true");
    pt_json_put_bool(json, "strip_accents", vocabulary->strips_accents);
    pt_json_put_bool(json, "lowercase", vocabulary->lowercases);
    pt_json_close_object(json);
    pt_put_quoted_json(json, "'pre_tokenizer':{'type':'BertPreTokenizer'},"
                             "'decoder':{'type':'WordPiece','prefix':'##','cleanup':true}");
}

static void put_replacement(struct pt_json_writer *json, const char *regex, const char *content)
{
    open_step(json, NULL, "Replace");
    put_regex(json, regex);
    pt_json_put_string(json, "content", content);
    pt_json_close_object(json);
}

static void put_metaspace(struct pt_json_writer *json, const char *stage, bool prepends, bool splits)
{
    open_step(json, stage, "Metaspace");
    pt_json_put_string(json, "replacement", PT_SPACE_MARK);
    pt_json_put_string(json, "prepend_scheme", prepends ? "always" : "never");
    pt_json_put_bool(json, "split", splits);
    pt_json_close_object(json);
}

static void put_unigram_stages(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    open_sequence(json, "normalizer", "normalizers");
    if (vocabulary->composes)
        pt_put_quoted_json(json, "{'type':'NFC'}");
    if (vocabulary->charsmap.size) {
        pt_put_quoted_json(json, "{'type':'Precompiled','precompiled_charsmap':'");
        pt_encode_base64(&json->text, vocabulary->charsmap.bytes, vocabulary->charsmap.size);
        pt_text_add(&json->text, "\"}");
    }
    if (vocabulary->trims_spaces) {
        put_replacement(json, PT_OUTER_SPACES, "");
        put_replacement(json, " {2,}", " ");
    } else if (vocabulary->adds_space) {
        pt_put_quoted_json(json, "{'type':'Prepend','prepend':'" PT_SPACE_MARK "'}");
    }
    close_array_and_object(json);
    /* Where it changes no id, the split tells callers which word a token belongs to. */
    put_metaspace(json, "pre_tokenizer", vocabulary->trims_spaces, !pt_has_token_across_words(vocabulary));
    put_metaspace(json, "decoder", vocabulary->trims_spaces || vocabulary->adds_space, true);
}

/* Prepend acts on each stretch between added tokens, as llama.cpp does. Metaspace would skip a leading space.
 */
static void put_sentencepiece_stages(struct pt_json_writer *json, bool adds_space)
{
    open_sequence(json, "normalizer", "normalizers");
    if (adds_space)
        pt_put_quoted_json(json, "{'type':'Prepend','prepend':'" PT_SPACE_MARK "'}");
    pt_put_quoted_json(json, "{'type':'Replace','pattern':{'String':' '},'content':'" PT_SPACE_MARK "'}");
    close_array_and_object(json);
    pt_put_quoted_json(json, "'pre_tokenizer':null");
    open_sequence(json, "decoder", "decoders");
    pt_put_quoted_json(json, "{'type':'Replace','pattern':{'String':'" PT_SPACE_MARK "'},'content':' '}");
    pt_put_quoted_json(json, "{'type':'ByteFallback'},{'type':'Fuse'}");
    if (adds_space)
        pt_put_quoted_json(json, "{'type':'Strip','content':' ','start':1,'stop':0}");
    close_array_and_object(json);
}

static void put_template_item(struct pt_json_writer *json, const char *kind, const char *id,
                              unsigned sequence)
{
    pt_json_open_object(json, NULL);
    pt_json_open_object(json, kind);
    pt_json_put_string(json, "id", id);
    pt_json_put_count(json, "type_id", sequence);
    pt_json_close_object(json);
    pt_json_close_object(json);
}

/* Where an EOS or a SEP parts the two texts of a pair, the second has no BOS. */
static void put_template(struct pt_json_writer *json, const char *key, const struct pt_vocabulary *vocabulary,
                         unsigned sequences)
{
    pt_json_open_array(json, key);
    for (unsigned i = 0; i < sequences; i++) {
        /* The models that part them with a further SEP, as RoBERTa does, have only one type of segment. */
        unsigned segment = vocabulary->adds_sep ? 0 : i;
        if (i && vocabulary->adds_sep)
            put_template_item(json, "SpecialToken", pt_role_text(vocabulary, PT_SEP), segment);
        else if (vocabulary->adds_bos && !(i && vocabulary->adds_eos))
            put_template_item(json, "SpecialToken", pt_role_text(vocabulary, PT_BOS), segment);
        put_template_item(json, "Sequence", i ? "B" : "A", segment);
        if (vocabulary->adds_eos)
            put_template_item(json, "SpecialToken", pt_role_text(vocabulary, PT_EOS), segment);
    }
    pt_json_close_array(json);
}

static void put_template_token(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                               enum pt_role role)
{
    const char *text = pt_role_text(vocabulary, role);
    pt_json_open_object(json, text);
    pt_json_put_string(json, "id", text);
    pt_json_put_counts(json, "ids", &(uint64_t){(uint64_t)vocabulary->roles[role]}, 1);
    pt_json_open_array(json, "tokens");
    pt_json_put_string(json, NULL, text);
    close_array_and_object(json);
}

static void put_post_processor(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    open_step(json, "post_processor", "TemplateProcessing");
    put_template(json, "single", vocabulary, 1);
    put_template(json, "pair", vocabulary, 2);
    pt_json_open_object(json, "special_tokens");
    const int64_t *roles = vocabulary->roles;
    int64_t bos = vocabulary->adds_bos ? roles[PT_BOS] : PT_NO_TOKEN;
    int64_t eos = vocabulary->adds_eos ? roles[PT_EOS] : PT_NO_TOKEN;
    if (vocabulary->adds_bos)
        put_template_token(json, vocabulary, PT_BOS);
    if (vocabulary->adds_eos && eos != bos)
        put_template_token(json, vocabulary, PT_EOS);
    if (vocabulary->adds_sep && roles[PT_SEP] != bos && roles[PT_SEP] != eos)
        put_template_token(json, vocabulary, PT_SEP);
    pt_json_close_object(json);
    pt_json_close_object(json);
}

/* The fillers that pad a vocabulary to the embedding's rows were no part of it. */
static uint32_t count_without_padding(const struct pt_vocabulary *vocabulary)
{
    int64_t last_named = 0;
    for (size_t role = 0; role < PT_ROLE_COUNT; role++)
        last_named = PT_MAX(last_named, vocabulary->roles[role]);
    uint32_t count = vocabulary->count;
    while (count > last_named + 1 && vocabulary->tokens[count - 1].type == PT_TOKEN_UNUSED &&
           pt_after_prefix(vocabulary->tokens[count - 1].text, "[PAD"))
        count--;
    return count;
}

/* Added tokens stay in the vocab too: `tokenizers` would number them itself otherwise, closing any gap. */
static void put_vocab(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    pt_json_open_object(json, "vocab");
    for (uint32_t id = 0, count = count_without_padding(vocabulary); id < count; id++)
        pt_json_put_count(json, vocabulary->tokens[id].text, id);
    pt_json_close_object(json);
}

static void put_wordpiece(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    open_step(json, "model", "WordPiece");
    pt_json_put_string(json, "unk_token", pt_role_text(vocabulary, PT_UNK));
    pt_put_quoted_json(json, "'continuing_subword_prefix':'##','max_input_chars_per_word':100");
    put_vocab(json, vocabulary);
    pt_json_close_object(json);
}

/* `tokenizers` adds scores as doubles, so all the digits of the double decide a tie. */
static void put_score(struct pt_json_writer *json, double score)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.16g", score);
    if (strtod(digits, NULL) != score)
        snprintf(digits, sizeof digits, "%.17g", score);
    pt_json_put_literal(json, NULL, digits);
}

static void put_unigram(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary)
{
    open_step(json, "model", "Unigram");
    pt_json_put_count(json, "unk_id", (uint64_t)vocabulary->roles[PT_UNK]);
    pt_json_put_bool(json, "byte_fallback", false);
    pt_json_open_array(json, "vocab");
    for (uint32_t id = 0, count = count_without_padding(vocabulary); id < count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        pt_json_open_array(json, NULL);
        pt_json_put_string(json, NULL, token->text);
        /* The lowest score sets that of the unknown token, and llama.cpp counts no added token's. */
        put_score(json, pt_is_added(token) ? 0 : (double)token->score);
        pt_json_close_array(json);
    }
    close_array_and_object(json);
}

static void put_bpe(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                    const struct pt_pre_tokenizer *pre)
{
    open_step(json, "model", "BPE");
    pt_put_quoted_json(json, "'dropout':null,'continuing_subword_prefix':null,'end_of_word_suffix':null");
    pt_json_put_string(json, "unk_token", pre ? NULL : pt_role_text(vocabulary, PT_UNK));
    pt_json_put_bool(json, "fuse_unk", !pre);
    pt_json_put_bool(json, "byte_fallback", !pre);
    pt_json_put_bool(json, "ignore_merges", pre && pre->ignores_merges);
    put_vocab(json, vocabulary);
    pt_json_open_array(json, "merges");
    for (size_t i = 0; i < vocabulary->merges.count; i++) {
        pt_json_open_array(json, NULL);
        pt_json_put_string(json, NULL, vocabulary->merges.items[i].left);
        pt_json_put_string(json, NULL, vocabulary->merges.items[i].right);
        pt_json_close_array(json);
    }
    close_array_and_object(json);
}

void pt_put_tokenizer_json(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                           const struct pt_pre_tokenizer *pre)
{
    pt_put_quoted_json(json, "'version':'1.0','truncation':null,'padding':null");
    put_added_tokens(json, vocabulary);
    if (pre)
        put_byte_level_stages(json, pre->splitting, vocabulary->composes);
    else if (vocabulary->kind == PT_WORDPIECE)
        put_wordpiece_stages(json, vocabulary);
    else if (vocabulary->kind == PT_UNIGRAM)
        put_unigram_stages(json, vocabulary);
    else
        put_sentencepiece_stages(json, vocabulary->adds_space);
    put_post_processor(json, vocabulary);
    if (vocabulary->kind == PT_WORDPIECE)
        put_wordpiece(json, vocabulary);
    else if (vocabulary->kind == PT_UNIGRAM)
        put_unigram(json, vocabulary);
    else
        put_bpe(json, vocabulary, pre);
}
