/* Where two tokenizers differ. What their common form cannot say is compared in their files. */
#include "formats/files/sides.h"
#include "formats/tokenizer_diff.h"
#include "pipeline/diff/diff.h"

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

/* NULL if the pack has no tokenizer.json, or that has no such list. */
static cJSON *parse_added_tokens(const struct pt_pack *pack)
{
    size_t size = 0;
    char *text = pt_has_side(pack, "tokenizer.json") ? pt_load_side(pack, "tokenizer.json", &size) : NULL;
    if (!text)
        return NULL;
    cJSON *tokens = NULL;
    /* Bad text is left to the conversion, so the scan is not finished, which would report it. */
    struct pt_json_origin origin = {pack->findings, PT_BAD_SIDE_FILE, "tokenizer.json", "the file"};
    struct pt_json_scanner json = pt_json_scan(text, size, PT_JSON_TOKENS, origin);
    pt_json_enter(&json, '{');
    for (const char *key; !tokens && (key = pt_json_next_key(&json));) {
        if (pt_equal(key, "added_tokens"))
            tokens = pt_json_take_tree(&json);
        else
            pt_json_skip(&json);
    }
    free(text);
    return tokens;
}

/* The common form does not say how an added token is matched. Both lists are in the order of their ids. */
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
    bool in_files = !pt_has_config_in_header(packs[0]) && !pt_has_config_in_header(packs[1]);
    if (in_files && !pt_find_other_file(diff, packs, is_of_tokenizer))
        return true;
    struct pt_tokenizer_diff found;
    bool ok = pt_diff_tokenizers(diff->weights, diff->configs, &found);
    if (!ok || !found.both_exist)
        return ok;
    for (size_t i = 0; ok && i < found.count; i++)
        ok = pt_add_deciding(diff, found.differing[i]);
    if (in_files && found.both_convert) {
        ok = ok && (added_tokens_match_alike(packs) || pt_add_deciding(diff, "how added tokens are matched"));
    } else if (in_files) {
        const char *other = pt_find_other_file(diff, packs, is_vocabulary);
        ok = (!other || pt_add_deciding(diff, other)) && compare_switches(diff, packs);
    }
    return ok && (!found.templates_differ || pt_add_deciding(diff, "the chat template"));
}
