/* A config's index, under one spelling of the keys that have several, and with its family's defaults. */
#include "formats/files/sides.h"
#include "formats/model/config.h"
#include "geometry/rope.h"
#include "pipeline/diff/diff.h"

/* Applied in turn. A spelling that ends with a dot is a prefix. */
static const char *respell(const char *key, const char *main_rope, struct pt_arena *arena)
{
    const char *const spellings[][2] = {
        {"text_config.", ""},
        {"rope_parameters.sliding_attention.rope_theta", "rope_local_base_freq"},
        {main_rope, "rope_scaling."},
        {"rope_parameters.", "rope_scaling."},
        {"rope_scaling.rope_theta", "rope_theta"},
        {"rope_scaling.partial_rotary_factor", "partial_rotary_factor"},
        {"rope_scaling.type", "rope_scaling.rope_type"},
        {"torch_dtype", "dtype"},
    };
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
static bool respell_index(struct pt_config *flat, const struct pt_family *family, struct pt_arena *arena)
{
    const char *group = family ? family->rope.main.group : NULL;
    const char *main_rope = pt_arena_format(arena, "rope_parameters.%s.", group ? group : "full_attention");
    if (!main_rope)
        return false;
    struct pt_config_entry *entries = flat->index.items;
    size_t count = 0;
    for (size_t i = 0; i < flat->index.count; i++) {
        /* The differences outlive the index. */
        entries[i].path = respell(pt_arena_string(arena, entries[i].path), main_rope, arena);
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

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds a config's depth */
static void remove_rope_keys(cJSON *object, const struct pt_rope_rules *rules, bool is_rope)
{
    static const char *const holders[] = {"rope_scaling", "rope_parameters", NULL};
    const char *const bases[] = {"rope_theta", rules->main.base_key ? rules->main.base_key : "",
                                 rules->local.base_key, NULL};
    for (cJSON *member = object->child, *next = NULL; member; member = next) {
        const char *key = member->string;
        next = member->next;
        bool is_own_type = is_rope && pt_ends_with(key, "type") && cJSON_IsString(member) &&
                           pt_lists_word(rules->own, member->valuestring);
        if (is_own_type || pt_is_one_of(key, bases) ||
            (rules->partial > 0 && pt_equal(key, "partial_rotary_factor")))
            cJSON_Delete(cJSON_DetachItemViaPointer(object, member));
        else if (cJSON_IsObject(member) &&
                 (is_rope || pt_is_one_of(key, holders) || pt_equal(key, "text_config")))
            remove_rope_keys(member, rules, !pt_equal(key, "text_config"));
    }
}

/* The ropes' bases and width have many spellings, so they are stated anew, as the family reads them. */
static bool restate_ropes(cJSON *config, const struct pt_model *model)
{
    const struct pt_rope_rules *rules = &model->family->rope;
    if (rules->main.base == 0)
        return true;
    remove_rope_keys(config, rules, false);
    const char *local_key = pt_keeps_ropes_apart(rules) ? "rope_local_base_freq" : rules->local.base_key;
    struct pt_scope scope = pt_model_scope(model);
    double width = rules->partial > 0 ? pt_evaluate(rules->width, &scope).number : 0;
    return cJSON_AddNumberToObject(config, rules->main.base_key ? rules->main.base_key : "rope_theta",
                                   pt_read_rope(model, &rules->main, 0).base) &&
           (rules->local.base == 0 || !local_key ||
            cJSON_AddNumberToObject(config, local_key, pt_read_rope(model, &rules->local, 0).base)) &&
           (width <= 0 || cJSON_AddNumberToObject(config, "partial_rotary_factor",
                                                  pt_rotated_width(&scope).number / width));
}

/* What transformers takes for the settings that decide the results, where the config leaves them out or
 * spells them otherwise. A config that was rebuilt from a header has them all. */
static bool add_defaults(cJSON *config, const struct pt_weights *weights, bool beside_rebuilt)
{
    const struct pt_family *family = weights->family;
    if (!pt_converts(family) || weights->pack->source_reader->config_place == PT_CONFIG_INFERRED)
        return true;
    weights->model.memory->is_quiet = true;
    bool ok = restate_ropes(config, &weights->model);
    double window = pt_ignored_window(weights);
    for (const struct pt_variable *each = family->variables;
         ok && !pt_has_config_in_header(weights->pack) && each < family->variables + family->variable_count;
         each++) {
        bool decides = each->key_in_config && !each->is_size &&
                       !pt_equal(each->name, "tie_word_embeddings") && !each->switches_rules &&
                       (!beside_rebuilt || each->keys || each->back || each->fixed ||
                        (window > 0 && pt_equal(each->name, "sliding_window")));
        cJSON *value =
            decides && !strchr(each->key_in_config, '.') ? pt_setting_as_json(&weights->model, each) : NULL;
        ok = !value || add_default(config, each->key_in_config, value);
    }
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
                           : !diff->weights[!side].family ||
                                 add_defaults(config, &diff->weights[side],
                                              !diff->weights[!side].pack->source_reader->is_checkpoint)) &&
           pt_config_index(flat, config, "quantization_config", diff->arena.findings) &&
           respell_index(flat, diff->weights[side].family, &diff->arena);
}
