#include "formats/tokenizer_diff.h"

#include "formats/gguf/gguf.h"
#include "formats/gguf/head_keys.h"
#include "formats/gguf/tokenizer_keys.h"
#include "formats/tokenizer/pre_tokenizers.h"

#define KEY(name) "tokenizer.ggml." name

struct tokenizer {
    struct pt_gguf_keys keys;
    bool exists;
    bool is_in_keys; /* all of it, and not only its templates */
};

/* That llama.cpp could not run a tokenizer is no fault here, so the conversion has findings of its own. */
static bool read_tokenizer(const struct pt_weights *weights, const cJSON *config, bool other_is_gguf,
                           struct tokenizer *tokenizer)
{
    const struct pt_pack *pack = weights->pack;
    if (pack->source_reader == &pt_gguf_format) {
        bool ok = pt_load_gguf_keys(pack, &tokenizer->keys);
        tokenizer->exists = tokenizer->is_in_keys = ok && pt_gguf_has(&tokenizer->keys, KEY("tokens"));
        return ok;
    }
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack view = *pack;
    view.findings = &quiet;
    tokenizer->keys.bytes.findings = &quiet;
    tokenizer->exists = pt_side_of_kind(pack, PT_COMPANION_VOCABULARY);
    struct pt_tokenizer_request request = {pack->family ? pack->family : "",
                                           pt_weights_dimension(weights, "vocab_size"), NULL,
                                           pt_config_token_ids(config)};
    pt_gguf_put_string(&tokenizer->keys, "general.name", "");
    bool converts =
        tokenizer->exists && request.rows && pt_tokenizer_to_gguf(&view, request, &tokenizer->keys);
    /* Against GGUF, the keys say all that can be compared. */
    tokenizer->is_in_keys = converts && (pt_findings_ok(&quiet) || other_is_gguf);
    if (tokenizer->exists && !converts)
        pt_templates_to_gguf(&view, &tokenizer->keys);
    if (converts && other_is_gguf) {
        struct pt_arena arena = {.findings = &quiet};
        struct pt_modules modules = pt_read_modules(&view, &arena);
        pt_put_rerank_prompt(&modules, false, &tokenizer->keys);
        pt_arena_free(&arena);
    }
    bool ok = pt_pass_on_machine_faults(&quiet, pack->findings);
    tokenizer->keys.bytes.findings = pack->findings;
    pt_findings_free(&quiet);
    return ok;
}

static bool same_text(struct pt_gguf_string a, struct pt_gguf_string b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static bool same_items(struct pt_gguf_value a, struct pt_gguf_value b)
{
    bool same = a.left == b.left;
    while (same && a.left) {
        struct pt_gguf_string texts[2];
        double numbers[2];
        if (pt_gguf_next_string(&a, &texts[0]))
            same = pt_gguf_next_string(&b, &texts[1]) && same_text(texts[0], texts[1]);
        else
            same = pt_gguf_next_number(&a, &numbers[0]) && pt_gguf_next_number(&b, &numbers[1]) &&
                   numbers[0] == numbers[1];
    }
    return same;
}

/* Converters name the rows that no text reaches as they like. */
static bool is_filler(struct pt_gguf_string text)
{
    return pt_gguf_string_starts(text, "[PAD") || pt_gguf_string_starts(text, PT_SPACE_MARK "[PAD") ||
           pt_gguf_string_starts(text, "<dum");
}

static bool same_tokens(const struct tokenizer sides[2])
{
    struct pt_gguf_value tokens[2] = {0};
    for (size_t side = 0; side < 2; side++)
        pt_gguf_find(&sides[side].keys, KEY("tokens"), &tokens[side]);
    struct pt_gguf_string texts[2];
    while (pt_gguf_next_string(&tokens[0], &texts[0]) && pt_gguf_next_string(&tokens[1], &texts[1])) {
        if (!same_text(texts[0], texts[1]) && !(is_filler(texts[0]) && is_filler(texts[1])))
            return false;
    }
    return true;
}

/* A key that one side lacks is left to llama.cpp's default, which is the usual value. */
static bool stated_alike(const struct tokenizer sides[2], const char *name)
{
    struct pt_gguf_value values[2];
    return !pt_gguf_find(&sides[0].keys, name, &values[0]) ||
           !pt_gguf_find(&sides[1].keys, name, &values[1]) || same_items(values[0], values[1]);
}

static bool split_alike(const struct tokenizer sides[2], struct pt_findings *findings)
{
    const struct pt_pre_tokenizer *known[2];
    for (size_t side = 0; side < 2; side++) {
        struct pt_gguf_string stated;
        char name[64] = "";
        if (pt_gguf_get_string(&sides[side].keys, KEY("pre"), &stated) && stated.size < sizeof name)
            memcpy(name, stated.data, stated.size);
        known[side] = pt_pre_tokenizer_named(name);
    }
    if (!known[0] || !known[1])
        return stated_alike(sides, KEY("pre"));
    return pt_same_splitting(known[0]->splitting, known[1]->splitting) &&
           (known[0]->ignores_merges == known[1]->ignores_merges ||
            pt_merges_make_every_token(&sides[0].keys, findings));
}

static bool are_of_kind(const struct tokenizer sides[2], enum pt_tokenizer_kind kind)
{
    bool are = true;
    for (size_t side = 0; side < 2; side++) {
        struct pt_gguf_string model;
        are &= pt_gguf_get_string(&sides[side].keys, KEY("model"), &model) &&
               pt_gguf_string_is(model, pt_kind_names[kind]);
    }
    return are;
}

static bool flag_of(const struct tokenizer *tokenizer, const char *name, bool otherwise)
{
    double number = otherwise;
    pt_gguf_get_number(&tokenizer->keys, name, &number);
    return number != 0;
}

/* A file without these keys is lowercased by llama.cpp, whatever it was made from. */
static bool same_case(const struct tokenizer sides[2])
{
    bool lowercases[2];
    bool strips[2];
    for (size_t side = 0; side < 2; side++) {
        lowercases[side] = flag_of(&sides[side], KEY("normalizer.lowercase"), true);
        strips[side] = flag_of(&sides[side], KEY("normalizer.strip_accents"), lowercases[side]);
    }
    return lowercases[0] == lowercases[1] && strips[0] == strips[1];
}

/* The map may be stored as signed or unsigned bytes. */
static bool same_unigram_normalizer(const struct tokenizer sides[2])
{
    struct pt_gguf_string maps[2] = {{"", 0}, {"", 0}};
    for (size_t side = 0; side < 2; side++) {
        struct pt_gguf_value map;
        if (pt_gguf_find(&sides[side].keys, KEY("precompiled_charsmap"), &map) &&
            pt_gguf_width(map.kind) == 1)
            maps[side] = (struct pt_gguf_string){(const char *)map.next, map.left};
    }
    return same_text(maps[0], maps[1]) && flag_of(&sides[0], KEY("remove_extra_whitespaces"), false) ==
                                              flag_of(&sides[1], KEY("remove_extra_whitespaces"), false);
}

/* Only the scores of ordinary tokens decide a Unigram's ids. */
static bool same_scores(const struct tokenizer sides[2])
{
    struct pt_gguf_value scores[2] = {0};
    struct pt_gguf_value types[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        if (!pt_gguf_find(&sides[side].keys, KEY("scores"), &scores[side]))
            return false;
        if (!pt_gguf_find(&sides[side].keys, KEY("token_type"), &types[side]))
            types[side].left = 0;
    }
    for (double score[2];
         pt_gguf_next_number(&scores[0], &score[0]) && pt_gguf_next_number(&scores[1], &score[1]);) {
        double type[2] = {PT_TOKEN_NORMAL, PT_TOKEN_NORMAL};
        for (size_t side = 0; side < 2; side++)
            pt_gguf_next_number(&types[side], &type[side]);
        if (score[0] != score[1] && type[0] == PT_TOKEN_NORMAL && type[1] == PT_TOKEN_NORMAL)
            return false;
    }
    return true;
}

static bool has_templates_of(const struct pt_gguf_keys *keys, const struct pt_gguf_keys *other)
{
    for (size_t i = 0; i < other->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(other, i);
        struct pt_gguf_value own;
        char name[256] = "";
        memcpy(name, value.name.data, PT_MIN(value.name.size, sizeof name - 1));
        if (pt_after_prefix(name, PT_TEMPLATE_KEY) && !value.is_array &&
            !(pt_gguf_find(keys, name, &own) && same_items(own, value)))
            return false;
    }
    return true;
}

/* Two folders' keys were made alike, so a number that one lacks is a difference. */
static bool numbers_alike(const struct tokenizer sides[2], const char *const *keys)
{
    bool same = true;
    for (const char *const *key = keys; *key; key++) {
        double ids[2] = {-1, -1};
        for (size_t side = 0; side < 2; side++)
            pt_gguf_get_number(&sides[side].keys, *key, &ids[side]);
        same &= ids[0] == ids[1];
    }
    return same;
}

static void expect_alike(struct pt_tokenizer_diff *found, bool alike, const char *part)
{
    if (!alike)
        found->differing[found->count++] = part;
}

static void compare_vocabularies(const struct tokenizer sides[2], bool in_files, struct pt_findings *findings,
                                 struct pt_tokenizer_diff *found)
{
    static const char *const parts[][2] = {
        {KEY("model"), "the tokenizer's kind"},         {KEY("merges"), "the tokenizer's merges"},
        {KEY("eos_token_id"), "the end-of-text token"}, {KEY("add_bos_token"), "add_bos_token"},
        {KEY("add_eos_token"), "add_eos_token"},        {KEY("add_space_prefix"), "add_space_prefix"},
        {KEY("add_sep_token"), "add_sep_token"}};
    static const char *const stops[] = {KEY("eot_token_id"), KEY("eom_token_id"), NULL};
    static const char *const normalisers[] = {KEY("normalizer.nfc"), NULL};
    expect_alike(found, same_tokens(sides), "the tokenizer's tokens");
    bool is_wordpiece = are_of_kind(sides, PT_WORDPIECE);
    bool is_unigram = are_of_kind(sides, PT_UNIGRAM);
    expect_alike(found, !are_of_kind(sides, PT_BYTE_BPE) || split_alike(sides, findings),
                 "the pre-tokenizer");
    expect_alike(found, !is_unigram || same_scores(sides), "the tokenizer's scores");
    expect_alike(found, !(is_wordpiece || is_unigram) || stated_alike(sides, KEY("unknown_token_id")),
                 "the unknown token");
    for (size_t i = 0; i < PT_COUNT(parts); i++)
        expect_alike(found, stated_alike(sides, parts[i][0]), parts[i][1]);
    bool adds_bos = flag_of(&sides[0], KEY("add_bos_token"), false);
    expect_alike(found, !adds_bos || stated_alike(sides, KEY("bos_token_id")), "the start-of-text token");
    expect_alike(found, !in_files || numbers_alike(sides, stops), "the stop tokens");
    expect_alike(found,
                 (!in_files || numbers_alike(sides, normalisers)) && (!is_wordpiece || same_case(sides)) &&
                     (!is_unigram || same_unigram_normalizer(sides)),
                 "the normaliser");
}

bool pt_diff_tokenizers(const struct pt_weights weights[2], cJSON *const configs[2],
                        struct pt_tokenizer_diff *found)
{
    bool is_gguf[] = {weights[0].pack->source_reader == &pt_gguf_format,
                      weights[1].pack->source_reader == &pt_gguf_format};
    bool in_files = !is_gguf[0] && !is_gguf[1];
    struct tokenizer sides[2] = {0};
    bool ok = read_tokenizer(&weights[0], configs[0], is_gguf[1], &sides[0]) &&
              read_tokenizer(&weights[1], configs[1], is_gguf[0], &sides[1]);
    *found = (struct pt_tokenizer_diff){.both_exist = ok && sides[0].exists && sides[1].exists,
                                        .both_convert = sides[0].is_in_keys && sides[1].is_in_keys};
    if (found->both_exist && found->both_convert)
        compare_vocabularies(sides, in_files, weights[0].pack->findings, found);
    else if (found->both_exist && !in_files)
        pt_report(weights[0].pack->findings, PT_LEFT_OUT, NULL, NULL,
                  "the vocabularies are not compared: packtool cannot put one of them into GGUF's form");
    found->templates_differ = found->both_exist && !(has_templates_of(&sides[0].keys, &sides[1].keys) &&
                                                     has_templates_of(&sides[1].keys, &sides[0].keys));
    pt_gguf_keys_free(&sides[0].keys);
    pt_gguf_keys_free(&sides[1].keys);
    return ok;
}
