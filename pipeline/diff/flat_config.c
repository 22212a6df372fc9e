/* A config's index, under one spelling of the keys that have several, and with its family's defaults. */
#include "formats/files/sides.h"
#include "formats/model/config.h"
#include "pipeline/diff/diff.h"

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
    static const char *const of_the_file[] = {"transformers_version", "_name_or_path", NULL};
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

/* Leaves one entry for each value that says something. Of two that come to one path, the later counts. */
static bool respell_index(struct pt_config *flat, struct pt_arena *arena)
{
    struct pt_config_entry *entries = flat->index.items;
    size_t count = 0;
    for (size_t i = 0; i < flat->index.count; i++) {
        /* The differences outlive the index. */
        entries[i].path = respell(pt_arena_string(arena, entries[i].path), arena);
        if (!entries[i].path)
            return false;
        if (!entries[i].has_entries && !says_nothing(entries[i].path, entries[i].value))
            entries[count++] = entries[i];
    }
    flat->index.count = count;
    pt_config_sort(flat);
    flat->index.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || !pt_equal(entries[i].path, entries[i + 1].path))
            entries[flat->index.count++] = entries[i];
    }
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
    double base = weights->family->attention.rope_base;
    bool ok = base == 0 || add_default(config, "rope_theta", cJSON_CreateNumber(base));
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

bool pt_lay_flat(struct pt_config *flat, struct pt_diff *diff, size_t side, bool as_header_keys)
{
    const struct pt_pack *pack = diff->weights[side].pack;
    cJSON *config = diff->configs[side];
    while (as_header_keys && config->child)
        cJSON_DeleteItemFromArray(config, 0);
    return (as_header_keys ? pack->source_reader->describe_keys(pack, config, &diff->arena)
                           : add_defaults(config, &diff->weights[side])) &&
           pt_config_index(flat, config, "quantization_config", diff->arena.findings) &&
           respell_index(flat, &diff->arena);
}
