/* Where two packs differ beside their weights and configs: in the tokenizer, the chat templates, an adapter
 * or a module. Tokenizers are compared as GGUF's keys, which every spelling of one comes down to. */
#include "formats/container/entries.h"
#include "formats/diff/diff.h"
#include "formats/export/config.h"
#include "formats/export/modules.h"
#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/vocabulary.h"

#define KEY(name) "tokenizer.ggml." name

static bool is_gguf(const struct pt_pack *pack)
{
    return pt_equal(pt_source_format(pack), "gguf");
}

static bool have_same_bytes(const struct pt_pack *const packs[2], const char *name)
{
    struct pt_file files[2] = {{.fd = -1}, {.fd = -1}};
    bool same = pt_open_side(packs[0], name, &files[0]) && pt_open_side(packs[1], name, &files[1]) &&
                files[0].size == files[1].size;
    uint8_t blocks[2][64 << 10];
    for (uint64_t at = 0; same && at < files[0].size; at += sizeof *blocks) {
        size_t size = PT_MIN(files[0].size - at, sizeof *blocks);
        same = pt_file_read(&files[0], at, blocks[0], size, packs[0]->findings) &&
               pt_file_read(&files[1], at, blocks[1], size, packs[1]->findings) &&
               memcmp(blocks[0], blocks[1], size) == 0;
    }
    pt_file_close(&files[0]);
    pt_file_close(&files[1]);
    return same;
}

/* But for its encoding and its white space. */
static bool have_same_json(const struct pt_pack *const packs[2], const char *name)
{
    char *texts[2];
    for (size_t side = 0; side < 2; side++) {
        size_t size = 0;
        texts[side] = pt_load_side(packs[side], name, &size);
        if (texts[side] && pt_after_prefix(texts[side], PT_BYTE_ORDER_MARK))
            memset(texts[side], ' ', strlen(PT_BYTE_ORDER_MARK));
        cJSON_Minify(texts[side]);
    }
    bool same = texts[0] && texts[1] && pt_equal(texts[0], texts[1]);
    free(texts[0]);
    free(texts[1]);
    return same;
}

static bool have_same_file(const struct pt_pack *const packs[2], const char *name)
{
    return pt_has_side(packs[0], name) && pt_has_side(packs[1], name) &&
           (have_same_bytes(packs, name) || (pt_ends_with(name, ".json") && have_same_json(packs, name)));
}

typedef bool wants_fn(const struct pt_pack *const packs[2], const char *name);

/* The first wanted companion that the other pack lacks, or has with other bytes; or NULL. */
static const char *find_other_file(struct pt_diff *diff, const struct pt_pack *const packs[2],
                                   wants_fn *wants)
{
    for (size_t side = 0; side < 2; side++) {
        const struct pt_file_map *map = pt_source_map(packs[side]);
        const bool *companions = pt_find_companions(packs[side], &diff->arena);
        for (size_t i = 0; companions && i < map->files.count; i++) {
            const char *name = map->files.items[i].name;
            bool was_compared = side == 1 && pt_has_side(packs[0], name);
            if (companions[i] && !was_compared && wants(packs, name) && !have_same_file(packs, name))
                return name;
        }
    }
    return NULL;
}

static bool is_of_tokenizer(const struct pt_pack *const packs[2], const char *name)
{
    (void)packs;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): every file has a name */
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

/* GGUF has a key for the pooling, and an NPU pack's other files are its runtime's. */
static bool changes_the_model(const struct pt_pack *const packs[2], const char *name)
{
    enum pt_companion kind = pt_companion_kind(name);
    if (!pt_equal(pt_source_format(packs[0]), "safetensors") ||
        !pt_equal(pt_source_format(packs[1]), "safetensors"))
        return kind == PT_COMPANION_ADAPTER;
    return kind >= PT_COMPANION_ADAPTER ||
           pt_matches_any(name, (const char *const[]){"*Pooling/config.json", PT_MODULES_FILE,
                                                      "sentence_bert_config.json", NULL});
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

/* False if there is one. */
static bool pass_on_machine_faults(const struct pt_findings *quiet, struct pt_findings *findings)
{
    for (const struct pt_finding *finding = quiet->first; finding; finding = finding->next) {
        if (pt_code_info(finding->code)->status == PT_STATUS_ERROR)
            pt_report_again(findings, finding, finding->file, NULL, pt_finding_text(finding));
    }
    return quiet->status != PT_STATUS_ERROR;
}

/* That llama.cpp could not run a tokenizer is no fault here, so the conversion has findings of its own. */
static bool read_tokenizer(const struct pt_diff *diff, size_t side, struct tokenizer *tokenizer)
{
    const struct pt_weights *weights = &diff->weights[side];
    const struct pt_pack *pack = weights->pack;
    if (is_gguf(pack)) {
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
    tokenizer->is_in_keys = converts && (pt_findings_ok(&quiet) || is_gguf(diff->weights[!side].pack));
    if (tokenizer->exists && !converts)
        pt_templates_to_gguf(&view, &tokenizer->keys);
    bool ok = pass_on_machine_faults(&quiet, pack->findings);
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

/* Two folders' keys were made alike, so a stop token that one lacks is a difference. */
static bool stop_alike(const struct tokenizer sides[2])
{
    bool same = true;
    for (const char *const *key = (const char *const[]){KEY("eot_token_id"), KEY("eom_token_id"), NULL}; *key;
         key++) {
        double ids[2] = {-1, -1};
        for (size_t side = 0; side < 2; side++)
            pt_gguf_get_number(&sides[side].keys, *key, &ids[side]);
        same &= ids[0] == ids[1];
    }
    return same;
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
static bool compare_tokenizers(struct pt_diff *diff, const struct pt_pack *const packs[2])
{
    bool in_files = !is_gguf(packs[0]) && !is_gguf(packs[1]);
    if (in_files && !find_other_file(diff, packs, is_of_tokenizer))
        return true;
    struct tokenizer sides[2] = {0};
    bool ok = read_tokenizer(diff, 0, &sides[0]) && read_tokenizer(diff, 1, &sides[1]);
    if (ok && sides[0].exists && sides[1].exists) {
        if (sides[0].is_in_keys && sides[1].is_in_keys) {
            ok = compare_vocabularies(diff, sides) &&
                 (!in_files || stop_alike(sides) || pt_add_deciding(diff, "the stop tokens"));
        } else if (in_files) {
            const char *other = find_other_file(diff, packs, is_vocabulary);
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

static double pooling_of(struct pt_diff *diff, const struct pt_pack *pack)
{
    struct pt_findings quiet;
    pt_findings_init(&quiet, NULL);
    struct pt_pack view = *pack;
    view.findings = &quiet;
    double pooling = pt_read_modules(&view, true, &diff->arena);
    pass_on_machine_faults(&quiet, pack->findings);
    pt_findings_free(&quiet);
    struct pt_settings keys = {0};
    const char *architecture = is_gguf(pack) && pt_load_settings(pack, &keys, &diff->arena)
                                   ? pt_settings_text(&keys, "general.architecture")
                                   : NULL;
    const struct pt_setting *stated =
        architecture ? pt_settings_find_under(&keys, architecture, "pooling_type") : NULL;
    pooling = stated ? stated->real : pooling;
    pt_settings_free(&keys);
    return pooling;
}

bool pt_compare_companions(struct pt_diff *diff)
{
    const struct pt_pack *const packs[] = {diff->weights[0].pack, diff->weights[1].pack};
    const char *other = find_other_file(diff, packs, changes_the_model);
    if (!other && (is_gguf(packs[0]) || is_gguf(packs[1])) &&
        pooling_of(diff, packs[0]) != pooling_of(diff, packs[1]))
        other = "the pooling";
    return (!other || pt_add_deciding(diff, other)) && compare_tokenizers(diff, packs) &&
           pt_findings_ok(packs[0]->findings) && pt_findings_ok(packs[1]->findings);
}
