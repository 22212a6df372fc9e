/* Where two configs differ. Each is laid flat, under one spelling of the keys that have several. */
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "formats/diff/diff.h"
#include "formats/export/account.h"
#include "formats/export/config.h"
#include "formats/source/sides.h"

struct setting {
    const char *key;
    const cJSON *value;
    size_t position; /* of two with one key, the later counts */
};

struct flat_config {
    struct pt_arena *arena;
    PT_LIST(struct setting) settings;
};

/* Applied in turn. A spelling that ends with a dot is a prefix. */
static const char *const spellings[][2] = {
    {"text_config.", ""},
    {"rope_parameters.sliding_attention.rope_theta", "rope_local_base_freq"},
    {"rope_parameters.full_attention.", "rope_scaling."},
    {"rope_parameters.", "rope_scaling."},
    {"rope_scaling.rope_theta", "rope_theta"},
    {"rope_scaling.partial_rotary_factor", "partial_rotary_factor"},
    {"rope_scaling.type", "rope_scaling.rope_type"},
    {"torch_dtype", "dtype"},
};

static const char *respell(const char *key, struct pt_arena *arena)
{
    for (size_t i = 0; i < PT_COUNT(spellings) && key; i++) {
        const char *rest = pt_after_prefix(key, spellings[i][0]);
        if (rest && (!*rest || rest[-1] == '.'))
            key = pt_arena_format(arena, "%s%s", spellings[i][1], rest);
    }
    return key;
}

/* Null and the default kind of rope say what an absent key says. The rest tell who saved the file, or how the
 * model was trained. */
static bool says_nothing(const char *key, const cJSON *value)
{
    static const char *const of_the_file[] = {"transformers_version", "_name_or_path",       "split.no",
                                              "split.count",          "split.tensors.count", NULL};
    static const char *const of_training[] = {"use_cache", "initializer_range", "attention_dropout",
                                              "pretraining_tp", NULL};
    return cJSON_IsNull(value) || pt_is_one_of(key, of_the_file) || pt_is_one_of(key, of_training) ||
           (pt_ends_with(key, ".rope_type") && cJSON_IsString(value) &&
            pt_equal(value->valuestring, "default"));
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static bool flatten(struct flat_config *flat, const cJSON *object, const char *prefix)
{
    for (const cJSON *member = object->child; member; member = member->next) {
        bool descends = cJSON_IsObject(member) && !pt_equal(member->string, "quantization_config");
        const char *path =
            pt_arena_format(flat->arena, "%s%s%s", prefix, member->string, descends ? "." : "");
        const char *key = descends ? path : respell(path, flat->arena);
        if (!key || (descends && !flatten(flat, member, path)))
            return false;
        if (descends || says_nothing(key, member))
            continue;
        struct setting *setting = PT_APPEND(&flat->settings, flat->arena->findings);
        if (!setting)
            return false;
        *setting = (struct setting){key, member, flat->settings.count};
    }
    return true;
}

static int compare_settings(const void *first, const void *second)
{
    const struct setting *a = first;
    const struct setting *b = second;
    int order = strcmp(a->key, b->key);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static bool lay_flat(struct flat_config *flat, const cJSON *config)
{
    if (!flatten(flat, config, ""))
        return false;
    struct setting *settings = flat->settings.items;
    pt_sort(settings, flat->settings.count, sizeof *settings, compare_settings);
    size_t kept = 0;
    for (size_t i = 0; i < flat->settings.count; i++) {
        if (i + 1 == flat->settings.count || !pt_equal(settings[i].key, settings[i + 1].key))
            settings[kept++] = settings[i];
    }
    flat->settings.count = kept;
    return true;
}

/* It goes first, so that another spelling of its key counts for more. */
static bool add_default(cJSON *config, const char *key, cJSON *value)
{
    if (!value || pt_json_member(pt_text_config(config), key)) {
        cJSON_Delete(value);
        return value != NULL;
    }
    cJSON_AddItemToObjectCS(config, key, value);
    return cJSON_InsertItemInArray(config, 0, cJSON_DetachItemViaPointer(config, value));
}

static bool add_window_defaults(cJSON *config, const struct pt_weights *weights)
{
    const struct pt_runtime *runtime = weights->family->runtime;
    const cJSON *stated = pt_config_value(pt_text_config(config), "sliding_window_pattern");
    uint64_t period = runtime->global_period;
    if (runtime->local_rope_theta > 0 && (!pt_json_count(stated, &period) || period == 0))
        period = runtime->global_period;
    cJSON *types = cJSON_CreateArray();
    bool ok = types != NULL;
    for (uint64_t layer = 1; ok && layer <= weights->layers; layer++)
        ok = cJSON_AddItemToArray(
            types, cJSON_CreateString(layer % period ? "sliding_attention" : "full_attention"));
    return add_default(config, "layer_types", types) && ok &&
           add_default(config, "query_pre_attn_scalar", cJSON_CreateNumber(PT_USUAL_QUERY_SCALAR)) &&
           (runtime->local_rope_theta == 0 ||
            add_default(config, "rope_local_base_freq", cJSON_CreateNumber(runtime->local_rope_theta)));
}

/* What transformers takes for the settings that decide the results, where the config leaves them out. */
static bool add_defaults(cJSON *config, const struct pt_weights *weights)
{
    const struct pt_runtime *runtime = weights->family ? weights->family->runtime : NULL;
    if (!runtime || pt_equal(pt_source_format(weights->pack), "npu"))
        return true;
    bool ok = runtime->rope_theta == 0 ||
              add_default(config, "rope_theta", cJSON_CreateNumber(runtime->rope_theta));
    for (const struct pt_scalar *scalar = runtime->scalars; scalar->name && ok; scalar++)
        ok = scalar->absent == 0 || add_default(config, scalar->name, cJSON_CreateNumber(scalar->absent));
    for (const struct pt_fixed_setting *fixed = runtime->fixed; fixed->name && ok; fixed++)
        ok = pt_equal(fixed->absent, "null") ||
             add_default(config, fixed->name, pt_fixed_value(fixed->absent));
    ok = ok && (!runtime->global_period || add_window_defaults(config, weights));
    double window =
        pt_equal(pt_source_format(weights->pack), "gguf") ? 0 : pt_ignored_window(weights->family, config);
    ok = ok && (window == 0 || add_default(config, "sliding_window", cJSON_CreateNumber(window)));
    if (!ok)
        pt_report_no_memory(weights->pack->findings);
    return ok;
}

/* An array may be a whole vocabulary, so its digest stands for it. */
static cJSON *describe_key(const struct pt_gguf_keys *keys, size_t index, struct pt_arena *arena)
{
    struct pt_gguf_value value = pt_gguf_key_at(keys, index);
    double number = 0;
    struct pt_gguf_string string;
    const char *text = NULL;
    if (value.is_array) {
        size_t end = index + 1 < keys->starts.count ? keys->starts.items[index + 1] : keys->bytes.size;
        struct pt_digest digest =
            pt_hash(value.next, (size_t)((const uint8_t *)keys->bytes.data + end - value.next));
        text = pt_arena_format(arena, "%" PRIu64 " items, digest %016" PRIx64, value.left, digest.low);
    } else if (pt_gguf_next_string(&value, &string)) {
        text = pt_arena_format(arena, "%.*s", (int)PT_MIN(string.size, INT32_MAX / 2), string.data);
    } else if (pt_gguf_next_number(&value, &number)) {
        return value.kind == PT_GGUF_BOOL ? cJSON_CreateBool(number != 0) : cJSON_CreateNumber(number);
    }
    return text ? cJSON_CreateString(text) : NULL;
}

/* Two GGUF files are compared key by key, in place of the rebuilt configs. */
static bool take_gguf_keys(struct pt_diff *diff, size_t side)
{
    const struct pt_pack *pack = diff->weights[side].pack;
    cJSON *config = diff->configs[side];
    while (config->child)
        cJSON_DeleteItemFromArray(config, 0);
    struct pt_gguf_keys keys;
    bool ok = pt_load_gguf_keys(pack, &keys);
    for (size_t i = 0; ok && i < keys.starts.count; i++) {
        struct pt_gguf_string name = pt_gguf_key_at(&keys, i).name;
        const char *key =
            pt_arena_format(&diff->arena, "%.*s", (int)PT_MIN(name.size, PT_MAX_NAME_BYTES), name.data);
        cJSON *value = key ? describe_key(&keys, i, &diff->arena) : NULL;
        ok = value && cJSON_AddItemToObjectCS(config, key, value);
        if (!ok)
            pt_report_no_memory(pack->findings);
    }
    pt_gguf_keys_free(&keys);
    return ok;
}

/* GGUF holds a real number as a float32. */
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
    if (!family || !family->runtime || !cJSON_IsString(a) || !cJSON_IsString(b))
        return false;
    const struct pt_fixed_setting *fixed = family->runtime->fixed;
    while (fixed->name && !pt_equal(fixed->name, key))
        fixed++;
    return pt_is_one_of(a->valuestring, fixed->values) && pt_is_one_of(b->valuestring, fixed->values);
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
    if (!family || !diff->weights[!side].family)
        return false;
    if (pt_equal(key, "rope_scaling.rope_type") || pt_equal(key, "is_causal"))
        return !cJSON_IsTrue(pt_config_value(diff->configs[side], key));
    if (pt_equal(key, "rope_scaling.attention_factor"))
        return derives_other_attention(pt_text_config(diff->configs[!side]), value);
    if (!family->runtime || pt_equal(pt_source_format(diff->weights[!side].pack), "npu"))
        return false;
    if (pt_equal(key, "sliding_window") && family->runtime->ignored_window.exists) {
        const cJSON *context =
            pt_config_value(pt_text_config(diff->configs[!side]), "max_position_embeddings");
        double window = pt_ignored_window(family, diff->configs[side]);
        return window > 0 && context && window < context->valuedouble;
    }
    const struct pt_scalar *scalar = family->runtime->scalars;
    while (scalar->name && !pt_equal(scalar->name, key))
        scalar++;
    return scalar->optional && pt_ends_with(key, "softcapping");
}

/* A rebuilt config has only what its format states, and in that format's terms. */
static bool differs_across_formats(const struct pt_diff *diff, const char *key, const cJSON *a,
                                   const cJSON *b)
{
    const struct pt_family *x = diff->weights[0].family;
    const struct pt_family *y = diff->weights[1].family;
    if (!a || !b)
        return absence_counts(diff, key, !a, a ? a : b);
    if (pt_equal(key, "model_type") || pt_equal(key, "architectures")) {
        if (x && y && x->gguf_architecture && y->gguf_architecture &&
            pt_equal(x->gguf_architecture, y->gguf_architecture))
            return false;
    }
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

static bool states(const struct flat_config *flat, const char *key)
{
    return pt_search(&key, flat->settings.items, flat->settings.count, sizeof(struct setting),
                     pt_compare_names);
}

static bool has_runtimes(const struct pt_diff *diff)
{
    const struct pt_family *x = diff->weights[0].family;
    const struct pt_family *y = diff->weights[1].family;
    return x && y && x->runtime && y->runtime;
}

static bool is_switched_off(const struct pt_diff *diff, const char *key)
{
    static const char *const of_window[] = {"sliding_window", "use_sliding_window", "max_window_layers",
                                            "layer_types", NULL};
    bool is_off = pt_is_one_of(key, of_window);
    for (size_t side = 0; side < 2; side++)
        is_off &= diff->weights[side].family->runtime->ignored_window.exists &&
                  pt_ignored_window(diff->weights[side].family, diff->configs[side]) == 0;
    return is_off;
}

/* A difference changes the results unless something is known of the key that says otherwise. The tensors
 * speak for how they are stored and tied, and for the class's head. */
static bool decides(const struct pt_diff *diff, const struct flat_config flats[2], const char *key,
                    const cJSON *a, const cJSON *b, bool across_formats)
{
    static const char *const harmless[] = {"*quantization*",
                                           "*compression_config*",
                                           "architectures",
                                           "*tie_word_embeddings",
                                           "*pad_token_id",
                                           "*bos_token_id",
                                           "*sliding_window_pattern",
                                           "*_version",
                                           "*.context_length",
                                           "quantize.*",
                                           "tokenizer.*",
                                           NULL};
    static const char *const of_rope[] = {"rope_scaling.*", "partial_rotary_factor", "num_experts_per_tok",
                                          "auto_map.AutoModel*", NULL};
    const char *last = strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
    bool is_of_gguf = pt_equal(pt_source_format(diff->weights[0].pack), "gguf") && !across_formats;
    if (pt_is_inert_setting(last) ||
        (pt_matches_any(key, harmless) && !pt_ends_with(key, "attention.sliding_window_pattern")))
        return !has_runtimes(diff) && pt_equal(last, "sliding_window_pattern");
    /* Only a scaled rope depends on the longest context. */
    if (pt_ends_with(key, "max_position_embeddings") && !states(&flats[0], "rope_scaling.rope_type"))
        return false;
    if (!has_runtimes(diff)) {
        bool is_label =
            is_of_gguf && !pt_equal(key, "general.architecture") &&
            (pt_after_prefix(key, "general.") || (cJSON_IsString(a ? a : b) && !pt_ends_with(key, ".type") &&
                                                  !strstr((a ? a : b)->valuestring, " items, digest ")));
        return !is_label && (!across_formats || differs_across_formats(diff, key, a, b));
    }
    const struct pt_family *family = diff->weights[0].family;
    const char *top = pt_arena_format(flats->arena, "%.*s", (int)strcspn(key, "."), key);
    if (!top || !(pt_is_setting_of(family, top) || pt_is_setting_of(diff->weights[1].family, top)) ||
        is_switched_off(diff, key) || pt_equal(key, "eos_token_id"))
        return false;
    if (pt_equal(key, "max_position_embeddings"))
        return !across_formats && !states(&flats[0], "rope_scaling.factor");
    bool is_one = (a ? a : b)->valuedouble == 1 && pt_equal(key, "partial_rotary_factor");
    return differs_across_formats(diff, key, a, b) ||
           (!across_formats && (!a || !b) && pt_matches_any(key, of_rope) && !is_one &&
            !pt_ends_with(key, "max_position_embeddings"));
}

enum task { LIST = 1, JUDGE = 2 };

static bool walk_differences(struct pt_diff *diff, const struct flat_config flats[2], bool across_formats,
                             unsigned tasks)
{
    for (size_t at[2] = {0}; at[0] < flats[0].settings.count || at[1] < flats[1].settings.count;) {
        int order = at[0] == flats[0].settings.count ? 1
                    : at[1] == flats[1].settings.count
                        ? -1
                        : strcmp(flats[0].settings.items[at[0]].key, flats[1].settings.items[at[1]].key);
        const char *key = flats[order > 0].settings.items[at[order > 0]].key;
        const cJSON *a = order <= 0 ? flats[0].settings.items[at[0]++].value : NULL;
        const cJSON *b = order >= 0 ? flats[1].settings.items[at[1]++].value : NULL;
        bool differs =
            across_formats ? differs_across_formats(diff, key, a, b) : !a || !b || !same_value(a, b, false);
        /* Without the key, the tensors say, and they are compared anyway. */
        differs &= (a && b) || !pt_equal(key, "dtype");
        if (!differs || (pt_equal(key, "tie_word_embeddings") && has_equal_tied_head(diff)))
            continue;
        if (tasks & JUDGE && decides(diff, flats, key, a, b, across_formats) && !pt_add_deciding(diff, key))
            return false;
        if (!(tasks & LIST))
            continue;
        struct pt_setting_difference *added = PT_APPEND(&diff->settings, diff->arena.findings);
        if (!added)
            return false;
        *added = (struct pt_setting_difference){key, {a, b}};
    }
    return true;
}

static bool compare_configs(struct pt_diff *diff, bool as_gguf_keys, bool across_formats, unsigned tasks)
{
    struct flat_config flats[2] = {{.arena = &diff->arena}, {.arena = &diff->arena}};
    bool ok = true;
    for (size_t side = 0; side < 2 && ok; side++)
        ok = (as_gguf_keys ? take_gguf_keys(diff, side)
                           : add_defaults(diff->configs[side], &diff->weights[side])) &&
             lay_flat(&flats[side], diff->configs[side]);
    ok = ok && walk_differences(diff, flats, across_formats, tasks);
    free(flats[0].settings.items);
    free(flats[1].settings.items);
    return ok;
}

bool pt_compare_settings(struct pt_diff *diff)
{
    size_t from_gguf = 0;
    size_t stated = 0;
    for (size_t side = 0; side < 2; side++) {
        const struct pt_pack *pack = diff->weights[side].pack;
        bool is_gguf = pt_equal(pt_source_format(pack), "gguf");
        from_gguf += is_gguf;
        stated += !is_gguf && !pt_equal(pt_source_format(pack), "npu") && pt_has_side(pack, "config.json");
    }
    if (from_gguf < 2)
        return compare_configs(diff, false, stated < 2, LIST | JUDGE);
    /* Converters write different keys for one model, so the rebuilt configs judge where there are any. */
    return has_runtimes(diff)
               ? compare_configs(diff, false, true, JUDGE) && compare_configs(diff, true, false, LIST)
               : compare_configs(diff, true, false, LIST | JUDGE);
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
