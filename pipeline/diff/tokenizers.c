/* Tokenizers are compared as GGUF's keys, which every spelling of one comes down to. */
#include "formats/container/entries.h"
#include "formats/model/config.h"
#include "formats/tokenizer/bulk_json.h"
#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/vocabulary.h"
#include "pipeline/diff/companions.h"

#define KEY(name) "tokenizer.ggml." name

static bool is_of_tokenizer(const struct pt_pack *const packs[2], const char *name)
{
    (void)packs;
    return !strchr(name, '/') &&
           (pt_is_of_tokenizer(pt_companion_kind(name)) || pt_equal(name, "generation_config.json"));
}

/* transformers loads tokenizer.json where there is one. */
static bool is_vocabulary(const struct pt_pack *const packs[2], const char *name)
{
    if (pt_has_side(packs[0], "tokenizer.json") && pt_has_side(packs[1], "tokenizer.json"))
        return pt_equal(name, "tokenizer.json");
    return !strchr(name, '/') &&
           (pt_companion_kind(name) == PT_COMPANION_VOCABULARY || pt_equal(name, "merges.txt"));
}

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
static bool read_tokenizer(const struct pt_diff *diff, size_t side, struct tokenizer *tokenizer)
{
    const struct pt_weights *weights = &diff->weights[side];
    const struct pt_pack *pack = weights->pack;
    if (pt_is_from_gguf(pack)) {
        bool ok = pt_load_gguf_keys(pack, &tokenizer->keys);
        tokenizer->exists = tokenizer->is_in_keys =
            ok && pt_gguf_find(&tokenizer->keys, KEY("tokens"), &(struct pt_gguf_value){0});
        return ok;
    }
    struct pt_findings quiet;
    pt_findings_init(&quiet, NULL);
    struct pt_pack view = *pack;
    view.findings = &quiet;
    tokenizer->keys.bytes.findings = &quiet;
    tokenizer->exists = has_vocabulary(pack);
    struct pt_tokenizer_request request = {pack->family ? pack->family : "",
                                           pt_weights_dimension(weights, "vocab_size"), NULL,
                                           pt_config_token_ids(diff->configs[side])};
    pt_gguf_put_string(&tokenizer->keys, "general.name", "");
    bool converts =
        tokenizer->exists && request.rows && pt_tokenizer_to_gguf(&view, request, &tokenizer->keys);
    /* Against GGUF, the keys say all that can be compared. */
    tokenizer->is_in_keys =
        converts && (pt_findings_ok(&quiet) || pt_is_from_gguf(diff->weights[!side].pack));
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

static bool compare_vocabularies(struct pt_diff *diff, const struct tokenizer sides[2])
{
    static const char *const parts[][2] = {
        {KEY("model"), "the tokenizer's kind"},         {KEY("merges"), "the tokenizer's merges"},
        {KEY("eos_token_id"), "the end-of-text token"}, {KEY("add_bos_token"), "add_bos_token"},
        {KEY("add_eos_token"), "add_eos_token"},        {KEY("add_space_prefix"), "add_space_prefix"}};
    bool ok = (same_tokens(sides) || pt_add_deciding(diff, "the tokenizer's tokens")) &&
              (split_alike(sides) || pt_add_deciding(diff, "the pre-tokenizer"));
    for (size_t i = 0; ok && i < PT_COUNT(parts); i++)
        ok = stated_alike(sides, parts[i][0]) || pt_add_deciding(diff, parts[i][1]);
    double adds_bos = 0;
    pt_gguf_get_number(&sides[0].keys, KEY("add_bos_token"), &adds_bos);
    return ok && (adds_bos == 0 || stated_alike(sides, KEY("bos_token_id")) ||
                  pt_add_deciding(diff, "the start-of-text token"));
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

/* NULL if the pack has no tokenizer.json, or that has no such list. */
static cJSON *parse_added_tokens(const struct pt_pack *pack)
{
    size_t size = 0;
    char *text = pt_has_side(pack, "tokenizer.json") ? pt_load_side(pack, "tokenizer.json", &size) : NULL;
    if (!text)
        return NULL;
    cJSON *tokens = NULL;
    struct pt_bulk_json json = {.at = text + strcspn(text, "{"), .end = text + size};
    for (pt_bulk_open(&json, '{'); !tokens && pt_bulk_more(&json, '}'); pt_bulk_skip_value(&json)) {
        if (pt_equal(pt_bulk_key(&json), "added_tokens"))
            tokens = cJSON_ParseWithLength(json.at, (size_t)(json.end - json.at));
    }
    free(text);
    return tokens;
}

/* GGUF has no keys for how an added token is matched. Both lists are in the order of their ids. */
static bool added_tokens_match_alike(const struct pt_pack *const packs[2])
{
    cJSON *lists[] = {parse_added_tokens(packs[0]), parse_added_tokens(packs[1])};
    bool same = true;
    const cJSON *a = lists[0] ? lists[0]->child : NULL;
    const cJSON *b = lists[1] ? lists[1]->child : NULL;
    while (a && b) {
        uint64_t ids[2] = {0};
        pt_json_count(pt_json_member(a, "id"), &ids[0]);
        pt_json_count(pt_json_member(b, "id"), &ids[1]);
        for (const char *const *flag = (const char *const[]){"lstrip", "rstrip", "single_word", NULL};
             ids[0] == ids[1] && *flag; flag++)
            same &= cJSON_IsTrue(pt_json_member(a, *flag)) == cJSON_IsTrue(pt_json_member(b, *flag));
        a = ids[0] <= ids[1] ? a->next : a;
        b = ids[1] <= ids[0] ? b->next : b;
    }
    cJSON_Delete(lists[0]);
    cJSON_Delete(lists[1]);
    return same;
}

static bool compare_between_folders(struct pt_diff *diff, const struct pt_pack *const packs[2],
                                    const struct tokenizer sides[2])
{
    static const char *const stops[] = {KEY("eot_token_id"), KEY("eom_token_id"), NULL};
    static const char *const normalisers[] = {KEY("normalizer.nfc"), NULL};
    return (numbers_alike(sides, stops) || pt_add_deciding(diff, "the stop tokens")) &&
           (numbers_alike(sides, normalisers) || pt_add_deciding(diff, "the normaliser")) &&
           (added_tokens_match_alike(packs) || pt_add_deciding(diff, "how added tokens are matched"));
}

/* transformers lets these overrule tokenizer.json. */
static bool compare_switches(struct pt_diff *diff, const struct pt_pack *const packs[2])
{
    static const char file[] = "tokenizer_config.json";
    static const char *const switches[] = {"do_lower_case", "strip_accents", "tokenize_chinese_chars",
                                           "add_prefix_space", NULL};
    cJSON *configs[2];
    for (size_t side = 0; side < 2; side++)
        configs[side] =
            pt_has_side(packs[side], file) ? pt_parse_side(packs[side], file, PT_BAD_SIDE_FILE) : NULL;
    bool ok = true;
    for (const char *const *name = switches; ok && *name; name++) {
        const cJSON *a = pt_json_member(configs[0], *name);
        const cJSON *b = pt_json_member(configs[1], *name);
        ok = !cJSON_IsBool(a) || !cJSON_IsBool(b) || cJSON_IsTrue(a) == cJSON_IsTrue(b) ||
             pt_add_deciding(diff, *name);
    }
    cJSON_Delete(configs[0]);
    cJSON_Delete(configs[1]);
    return ok;
}

/* A pack without a tokenizer says nothing of it. */
bool pt_compare_tokenizers(struct pt_diff *diff, const struct pt_pack *const packs[2])
{
    bool in_files = !pt_is_from_gguf(packs[0]) && !pt_is_from_gguf(packs[1]);
    if (in_files && !pt_find_other_file(diff, packs, is_of_tokenizer))
        return true;
    struct tokenizer sides[2] = {0};
    bool ok = read_tokenizer(diff, 0, &sides[0]) && read_tokenizer(diff, 1, &sides[1]);
    if (ok && sides[0].exists && sides[1].exists) {
        if (sides[0].is_in_keys && sides[1].is_in_keys) {
            ok = compare_vocabularies(diff, sides) &&
                 (!in_files || compare_between_folders(diff, packs, sides));
        } else if (in_files) {
            const char *other = pt_find_other_file(diff, packs, is_vocabulary);
            ok = (!other || pt_add_deciding(diff, other)) && compare_switches(diff, packs);
        } else {
            pt_report(packs[0]->findings, PT_LEFT_OUT, NULL, NULL,
                      "the vocabularies are not compared: packtool cannot put one of them into GGUF's form");
        }
        ok = ok && ((has_templates_of(&sides[0].keys, &sides[1].keys) &&
                     has_templates_of(&sides[1].keys, &sides[0].keys)) ||
                    pt_add_deciding(diff, "the chat template"));
    }
    pt_gguf_keys_free(&sides[0].keys);
    pt_gguf_keys_free(&sides[1].keys);
    return ok;
}
