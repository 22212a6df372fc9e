#include "pipeline/diff/flat_config.h"

#include <inttypes.h>

#include "base/hash.h"
#include "formats/files/sides.h"
#include "formats/gguf/gguf.h"
#include "formats/model/config.h"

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
    static const char *const off_by_default[] = {"is_decoder", "add_cross_attention", "tie_encoder_decoder",
                                                 NULL};
    return cJSON_IsNull(value) || (cJSON_IsFalse(value) && pt_is_one_of(key, off_by_default)) ||
           (cJSON_IsString(value) && pt_equal(key, "position_embedding_type") &&
            pt_equal(value->valuestring, "absolute")) ||
           pt_is_one_of(key, of_the_file) || pt_is_one_of(key, of_training) ||
           (pt_ends_with(key, ".rope_type") && cJSON_IsString(value) &&
            pt_equal(value->valuestring, "default"));
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static bool flatten(struct pt_flat_config *flat, const cJSON *object, const char *prefix)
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
        struct pt_flat_setting *setting = PT_APPEND(&flat->settings, flat->arena->findings);
        if (!setting)
            return false;
        *setting = (struct pt_flat_setting){key, member, flat->settings.count};
    }
    return true;
}

static int compare_settings(const void *first, const void *second)
{
    const struct pt_flat_setting *a = first;
    const struct pt_flat_setting *b = second;
    int order = strcmp(a->key, b->key);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static bool lay_flat(struct pt_flat_config *flat, const cJSON *config)
{
    if (!flatten(flat, config, ""))
        return false;
    struct pt_flat_setting *settings = flat->settings.items;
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
    if (!runtime || weights->pack->source_reader->config_place == PT_CONFIG_INFERRED)
        return true;
    bool ok = runtime->rope_theta == 0 ||
              add_default(config, "rope_theta", cJSON_CreateNumber(runtime->rope_theta));
    for (const struct pt_scalar *scalar = runtime->scalars; scalar->name && ok; scalar++)
        ok = scalar->absent == 0 || add_default(config, scalar->name, cJSON_CreateNumber(scalar->absent));
    for (const struct pt_fixed_setting *fixed = runtime->fixed; fixed->name && ok; fixed++)
        ok = pt_equal(fixed->absent, "null") ||
             add_default(config, fixed->name, pt_fixed_value(fixed->absent));
    ok = ok && (!runtime->global_period || add_window_defaults(config, weights));
    double window = pt_has_config_in_header(weights->pack) ? 0 : pt_ignored_window(weights->family, config);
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

bool pt_lay_flat(struct pt_flat_config *flat, struct pt_diff *diff, size_t side, bool as_gguf_keys)
{
    return (as_gguf_keys ? take_gguf_keys(diff, side)
                         : add_defaults(diff->configs[side], &diff->weights[side])) &&
           lay_flat(flat, diff->configs[side]);
}
