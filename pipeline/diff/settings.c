/* Where two configs differ. Some differences make them two models. */
#include <math.h>

#include "formats/files/sides.h"
#include "formats/model/account.h"
#include "formats/model/config.h"
#include "pipeline/diff/diff.h"

/* A header may hold a real number as a float32. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static bool same_value(const cJSON *a, const cJSON *b, bool as_floats)
{
    if (cJSON_IsNumber(a) && cJSON_IsNumber(b)) {
        double x = a->valuedouble;
        double y = b->valuedouble;
        return x == y || (isnan(x) && isnan(y)) || (as_floats && fabs(x - y) <= ldexp(fabs(x), -23));
    }
    if ((a->type & 0xFF) != (b->type & 0xFF) || cJSON_GetArraySize(a) != cJSON_GetArraySize(b))
        return false;
    /* A string, or the NaN or Infinity that is read as an empty array. */
    if (a->valuestring || b->valuestring)
        return a->valuestring && b->valuestring && pt_equal(a->valuestring, b->valuestring);
    for (const cJSON *x = a->child, *y = b->child; x && y; x = x->next, y = y->next) {
        const cJSON *match = !x->string || pt_equal(x->string, y->string) ? y : pt_json_member(b, x->string);
        if (!match || !same_value(x, match, as_floats))
            return false;
    }
    return true;
}

static bool has_item(const cJSON *list, const cJSON *wanted)
{
    for (const cJSON *item = cJSON_IsArray(list) ? list->child : NULL; item; item = item->next) {
        if (same_value(item, wanted, false))
            return true;
    }
    return false;
}

/* Such as the several names of GELU's approximation. */
static bool are_synonyms(const struct pt_family *family, const char *key, const cJSON *a, const cJSON *b)
{
    const struct pt_variable *setting = family ? pt_family_setting(family, key) : NULL;
    return setting && pt_result_is_in(pt_result_of(a), setting->fixed) &&
           pt_result_is_in(pt_result_of(b), setting->fixed);
}

/* Whether `config` has LongRoPE, and derives another attention factor than `stated`. */
static bool derives_other_attention(const cJSON *config, const cJSON *stated)
{
    const cJSON *scaling = pt_config_value(config, "rope_scaling");
    scaling = scaling ? scaling : pt_config_value(config, "rope_parameters");
    const cJSON *original = pt_config_value(config, "original_max_position_embeddings");
    original = original ? original : pt_config_value(scaling, "original_max_position_embeddings");
    const cJSON *context = pt_config_value(config, "max_position_embeddings");
    if (!stated || !context || !pt_config_value(scaling, "long_factor"))
        return false;
    double length = (original ? original : context)->valuedouble;
    const cJSON *factor = pt_config_value(scaling, "factor");
    double derived =
        pt_longrope_attention(factor ? factor->valuedouble : context->valuedouble / length, length);
    return fabs(stated->valuedouble - derived) > ldexp(derived, -23);
}

/* Whether the other side, which lacks the key, then computes something else than `side`. */
static bool absence_counts(const struct pt_diff *diff, const char *key, size_t side, const cJSON *value)
{
    const struct pt_family *family = diff->weights[side].family;
    if (!family || !diff->weights[!side].family || !diff->configs[!side]->child)
        return false;
    const struct pt_variable *others = pt_family_setting(diff->weights[!side].family, key);
    if (pt_equal(key, "is_causal") && others && pt_result_is_in(pt_result_of(value), others->fixed))
        return false;
    if (pt_equal(key, "rope_scaling.rope_type") || pt_equal(key, "is_causal"))
        return !cJSON_IsTrue(pt_config_value(diff->configs[side], key));
    if (pt_equal(key, "rope_scaling.attention_factor"))
        return derives_other_attention(pt_text_config(diff->configs[!side]), value);
    if (!pt_converts(family) || diff->weights[!side].pack->source_reader->config_place == PT_CONFIG_INFERRED)
        return false;
    if (pt_equal(key, "sliding_window") && family->ignored_window) {
        const cJSON *context =
            pt_config_value(pt_text_config(diff->configs[!side]), "max_position_embeddings");
        double window = pt_ignored_window(&diff->weights[side]);
        return window > 0 && context && window < context->valuedouble;
    }
    /* One that a header carries has a value on each side, unless that is null. */
    const struct pt_variable *setting = pt_family_setting(family, key);
    return setting && pt_family_setting(diff->weights[!side].family, key) &&
           (setting->absent || setting->back) && !setting->is_size && pt_equal(key, setting->key_in_config) &&
           !pt_equal(key, "sliding_window");
}

/* A rebuilt config has only what its format states, and in that format's terms. */
static bool differs_across_formats(const struct pt_diff *diff, const char *key, const cJSON *a,
                                   const cJSON *b)
{
    const struct pt_family *x = diff->weights[0].family;
    const struct pt_family *y = diff->weights[1].family;
    if (!a || !b)
        return absence_counts(diff, key, !a, a ? a : b);
    if ((pt_equal(key, "model_type") || pt_equal(key, "architectures")) && pt_share_architecture(x, y))
        return false;
    return !same_value(a, b, true) && !are_synonyms(x, key, a, b) &&
           !(pt_equal(key, "eos_token_id") && (has_item(a, b) || has_item(b, a)));
}

static bool has_equal_tied_head(const struct pt_diff *diff)
{
    for (size_t i = 0; i < diff->pairs.count; i++) {
        if (diff->pairs.items[i].is_tied)
            return diff->pairs.items[i].likeness >= PT_VALUES_EQUAL;
    }
    return false;
}

static bool has_runtimes(const struct pt_diff *diff)
{
    const struct pt_family *x = diff->weights[0].family;
    const struct pt_family *y = diff->weights[1].family;
    return pt_converts(x) && pt_converts(y);
}

static bool is_switched_off(const struct pt_diff *diff, const char *key)
{
    static const char *const of_window[] = {"sliding_window", "use_sliding_window", "max_window_layers",
                                            "layer_types", NULL};
    bool is_off = pt_is_one_of(key, of_window);
    for (size_t side = 0; side < 2; side++)
        is_off &= diff->weights[side].family->ignored_window && pt_ignored_window(&diff->weights[side]) == 0;
    return is_off;
}

/* As pt_find_unlike_key(). */
static const char *compare_keys(const struct pt_diff *diff)
{
    bool are_told = has_runtimes(diff);
    for (size_t side = 0; side < 2; side++)
        are_told &= diff->weights[side].pack->source_reader->config_place != PT_CONFIG_INFERRED;
    return are_told ? pt_find_unlike_key(&diff->weights[0].model, &diff->weights[1].model) : "";
}

/* A difference changes the results unless something is known of the key that says otherwise. The tensors
 * speak for how they are stored and tied, and for the class's head. */
static bool decides(struct pt_diff *diff, const struct pt_config flats[2], const char *key, const cJSON *a,
                    const cJSON *b, bool across_formats)
{
    static const char *const harmless[] = {
        "*quantization*",   "*compression_config*", "architectures",         "*tie_word_embeddings",
        "*pad_token_id",    "*bos_token_id",        "*nextn_predict_layers", "*_version",
        "*.context_length", "quantize.*",           "tokenizer.*",           NULL};
    static const char *const of_rope[] = {"rope_scaling.*", "partial_rotary_factor", "num_experts_per_tok",
                                          "auto_map.AutoModel*", NULL};
    const char *last = strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
    /* Where a family is known, the pattern has become a list of layers. */
    if (pt_ends_with(key, "sliding_window_pattern"))
        return !has_runtimes(diff);
    if (pt_is_inert_setting(last) || pt_matches_any(key, harmless))
        return false;
    /* Only a scaled rope depends on the longest context. */
    if (pt_ends_with(key, "max_position_embeddings") && !pt_config_find(&flats[0], "rope_scaling.rope_type"))
        return false;
    const struct pt_format *format = diff->weights[0].pack->source_reader;
    if (!has_runtimes(diff))
        return across_formats ? differs_across_formats(diff, key, a, b)
                              : !format->is_label || !format->is_label(diff->configs[0], key, a ? a : b);
    const struct pt_family *family = diff->weights[0].family;
    const char *top = pt_arena_format(&diff->arena, "%.*s", (int)strcspn(key, "."), key);
    if (!top || !(pt_is_setting_of(family, top) || pt_is_setting_of(diff->weights[1].family, top)) ||
        is_switched_off(diff, key) || pt_equal(key, "eos_token_id"))
        return false;
    /* Between two checkpoints a setting may also go into the weights' moves, so there each one counts. */
    const struct pt_variable *setting = pt_family_setting(family, top);
    if (diff->keys_agree && across_formats && setting && !setting->is_size &&
        !pt_equal(key, "max_position_embeddings") &&
        !(family->ignored_window && pt_equal(key, "sliding_window")))
        return false;
    if (pt_equal(key, "max_position_embeddings"))
        return !across_formats && !pt_config_find(&flats[0], "rope_scaling.factor");
    bool is_one = pt_setting_real(a ? a : b, 0) == 1 && pt_equal(key, "partial_rotary_factor");
    return differs_across_formats(diff, key, a, b) ||
           (!across_formats && (!a || !b) && pt_matches_any(key, of_rope) && !is_one &&
            !pt_ends_with(key, "max_position_embeddings"));
}

enum task { LIST = 1, JUDGE = 2 };

static bool walk_differences(struct pt_diff *diff, const struct pt_config flats[2], bool across_formats,
                             unsigned tasks)
{
    for (size_t at[2] = {0}; at[0] < flats[0].index.count || at[1] < flats[1].index.count;) {
        int order = at[0] == flats[0].index.count ? 1
                    : at[1] == flats[1].index.count
                        ? -1
                        : strcmp(flats[0].index.items[at[0]].path, flats[1].index.items[at[1]].path);
        const char *key = flats[order > 0].index.items[at[order > 0]].path;
        const cJSON *a = order <= 0 ? flats[0].index.items[at[0]++].value : NULL;
        const cJSON *b = order >= 0 ? flats[1].index.items[at[1]++].value : NULL;
        bool differs =
            across_formats ? differs_across_formats(diff, key, a, b) : !a || !b || !same_value(a, b, false);
        /* Without the key, the tensors say, and they are compared anyway. */
        differs &= (a && b) || !pt_equal(key, "dtype");
        if (!differs || (pt_equal(key, "tie_word_embeddings") && has_equal_tied_head(diff)))
            continue;
        if (tasks & JUDGE && decides(diff, flats, key, a, b, across_formats) && !pt_add_deciding(diff, key))
            return false;
        if (tasks & LIST &&
            !PT_PUSH(&diff->settings, diff->arena.findings, (struct pt_setting_difference){key, {a, b}}))
            return false;
    }
    return true;
}

static bool compare_configs(struct pt_diff *diff, bool as_header_keys, bool across_formats, unsigned tasks)
{
    struct pt_config flats[2] = {{0}};
    bool ok = true;
    for (size_t side = 0; side < 2 && ok; side++)
        ok = pt_lay_flat(&flats[side], diff, side, as_header_keys);
    ok = ok && walk_differences(diff, flats, across_formats, tasks);
    pt_config_free(&flats[0]);
    pt_config_free(&flats[1]);
    return ok;
}

bool pt_compare_settings(struct pt_diff *diff)
{
    size_t in_headers = 0;
    size_t stated = 0;
    for (size_t side = 0; side < 2; side++) {
        const struct pt_pack *pack = diff->weights[side].pack;
        bool in_header = pt_has_config_in_header(pack);
        in_headers += in_header;
        stated += !in_header && pack->source_reader->config_place != PT_CONFIG_INFERRED &&
                  pt_has_side(pack, "config.json");
    }
    if (in_headers == 1 && !diff->configs[0]->child != !diff->configs[1]->child)
        pt_report(
            diff->arena.findings, PT_LEFT_OUT, NULL, NULL,
            "the settings are not compared: one side has no config, and none that packtool can rebuild");
    const char *differing_key = compare_keys(diff);
    diff->keys_agree = !differing_key;
    /* Converters write different keys for one model, so the rebuilt configs judge where there are any. */
    bool ok = in_headers < 2 ? compare_configs(diff, false, stated < 2, LIST | JUDGE)
              : has_runtimes(diff)
                  ? compare_configs(diff, false, true, JUDGE) && compare_configs(diff, true, false, LIST)
                  : compare_configs(diff, true, false, LIST | JUDGE);
    return ok && (diff->deciding.count || !differing_key || !*differing_key ||
                  pt_add_deciding(diff, differing_key));
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
void pt_write_setting(struct pt_json_writer *json, const char *key, const cJSON *value)
{
    uint64_t count = 0;
    if (pt_json_count(value, &count)) {
        pt_json_put_count(json, key, count);
    } else if (cJSON_IsNumber(value)) {
        pt_json_put_real(json, key, value->valuedouble);
    } else if (cJSON_IsBool(value)) {
        pt_json_put_bool(json, key, cJSON_IsTrue(value));
    } else if (!value || value->valuestring || cJSON_IsNull(value)) {
        pt_json_put_string(json, key, value ? value->valuestring : NULL);
    } else {
        (cJSON_IsArray(value) ? pt_json_open_array : pt_json_open_object)(json, key);
        for (const cJSON *child = value->child; child; child = child->next)
            pt_write_setting(json, cJSON_IsArray(value) ? NULL : child->string, child);
        (cJSON_IsArray(value) ? pt_json_close_array : pt_json_close_object)(json);
    }
}
