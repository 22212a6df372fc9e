#include "formats/tokenizer_diff.h"

#include "formats/gguf/gguf.h"
#include "formats/tokenizer/pre_tokenizers.h"

#define KEY(name) "tokenizer.ggml." name

struct tokenizer {
    struct pt_gguf_keys keys;
    bool exists;
    bool is_in_keys; /* all of it, and not only its templates */
};

static bool has_vocabulary(const struct pt_pack *pack)
{
    const struct pt_file_map *map = pt_source_map(pack);
    bool has = false;
    for (size_t i = 0; i < map->files.count; i++)
        has |= !strchr(map->files.items[i].name, '/') &&
               pt_companion_kind(map->files.items[i].name) == PT_COMPANION_VOCABULARY;
    return has;
}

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
    tokenizer->exists = has_vocabulary(pack);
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
static bool same_tokens(const struct tokenizer sides[2])
{
    struct pt_gguf_value tokens[2] = {0};
    for (size_t side = 0; side < 2; side++)
        pt_gguf_find(&sides[side].keys, KEY("tokens"), &tokens[side]);
    struct pt_gguf_string texts[2];
    while (pt_gguf_next_string(&tokens[0], &texts[0]) && pt_gguf_next_string(&tokens[1], &texts[1])) {
        bool are_fillers = true;
        for (size_t side = 0; side < 2; side++)
            are_fillers &= texts[side].size > 4 && (memcmp(texts[side].data, "[PAD", 4) == 0 ||
                                                    memcmp(texts[side].data, "<dum", 4) == 0);
        if (!same_text(texts[0], texts[1]) && !are_fillers)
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

static bool split_alike(const struct tokenizer sides[2])
{
    const struct pt_pre_tokenizer *known[2];
    for (size_t side = 0; side < 2; side++) {
        struct pt_gguf_string stated;
        char name[64] = "";
        if (pt_gguf_get_string(&sides[side].keys, KEY("pre"), &stated) && stated.size < sizeof name)
            memcpy(name, stated.data, stated.size);
        known[side] = pt_pre_tokenizer_named(name);
    }
    return stated_alike(sides, KEY("pre")) || (known[0] && known[0] == known[1]);
}

static bool has_templates_of(const struct pt_gguf_keys *keys, const struct pt_gguf_keys *other)
{
    for (size_t i = 0; i < other->starts.count; i++) {
        struct pt_gguf_value value = pt_gguf_key_at(other, i);
        struct pt_gguf_value own;
        char name[256] = "";
        memcpy(name, value.name.data, PT_MIN(value.name.size, sizeof name - 1));
        if (pt_after_prefix(name, "tokenizer.chat_template") && !value.is_array &&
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

static void compare_vocabularies(const struct tokenizer sides[2], bool in_files,
                                 struct pt_tokenizer_diff *found)
{
    static const char *const parts[][2] = {
        {KEY("model"), "the tokenizer's kind"},         {KEY("merges"), "the tokenizer's merges"},
        {KEY("eos_token_id"), "the end-of-text token"}, {KEY("add_bos_token"), "add_bos_token"},
        {KEY("add_eos_token"), "add_eos_token"},        {KEY("add_space_prefix"), "add_space_prefix"}};
    static const char *const stops[] = {KEY("eot_token_id"), KEY("eom_token_id"), NULL};
    static const char *const normalisers[] = {KEY("normalizer.nfc"), NULL};
    expect_alike(found, same_tokens(sides), "the tokenizer's tokens");
    expect_alike(found, split_alike(sides), "the pre-tokenizer");
    for (size_t i = 0; i < PT_COUNT(parts); i++)
        expect_alike(found, stated_alike(sides, parts[i][0]), parts[i][1]);
    double adds_bos = 0;
    pt_gguf_get_number(&sides[0].keys, KEY("add_bos_token"), &adds_bos);
    expect_alike(found, adds_bos == 0 || stated_alike(sides, KEY("bos_token_id")), "the start-of-text token");
    expect_alike(found, !in_files || numbers_alike(sides, stops), "the stop tokens");
    expect_alike(found, !in_files || numbers_alike(sides, normalisers), "the normaliser");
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
        compare_vocabularies(sides, in_files, found);
    else if (found->both_exist && !in_files)
        pt_report(weights[0].pack->findings, PT_LEFT_OUT, NULL, NULL,
                  "the vocabularies are not compared: packtool cannot put one of them into GGUF's form");
    found->templates_differ = found->both_exist && !(has_templates_of(&sides[0].keys, &sides[1].keys) &&
                                                     has_templates_of(&sides[1].keys, &sides[0].keys));
    pt_gguf_keys_free(&sides[0].keys);
    pt_gguf_keys_free(&sides[1].keys);
    return ok;
}
