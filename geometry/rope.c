#include "geometry/rope.h"

#include <stdio.h>

struct path {
    char text[256];
};

static const cJSON *member_of(const struct pt_model *model, const char *object, const char *key)
{
    struct path whole;
    return snprintf(whole.text, sizeof whole.text, "%s.%s", object, key) < (int)sizeof whole.text
               ? pt_model_stated(model, whole.text)
               : NULL;
}

/* A holder that has no member for each rope is the main one's. */
static struct path path_of(const struct pt_model *model, const struct pt_rope_keys *keys, const char *holder)
{
    const char *other = keys->is_local ? NULL : model->family->rope.local.group;
    struct path path = {""};
    if (keys->group && member_of(model, holder, keys->group))
        snprintf(path.text, sizeof path.text, "%s.%.100s", holder, keys->group);
    else if (!keys->is_local && !(other && member_of(model, holder, other)))
        snprintf(path.text, sizeof path.text, "%s", holder);
    return path;
}

/* The object of rope_parameters or of rope_scaling that is for this rope; NULL if there is none. */
static const cJSON *object_of(const struct pt_model *model, const struct pt_rope_keys *keys,
                              const char *holder)
{
    struct path path = path_of(model, keys, holder);
    return *path.text ? pt_model_stated(model, path.text) : NULL;
}

static const cJSON *find_in(const struct pt_model *model, const struct pt_rope_keys *keys, const char *holder,
                            const char *key)
{
    struct path path = path_of(model, keys, holder);
    const char *local_key = model->family->rope.local.base_key;
    /* Where rope_theta is the local rope's, a holder for both repeats that one. */
    if (pt_equal(key, "rope_theta") && pt_equal(path.text, holder) && local_key && pt_equal(local_key, key) &&
        !pt_equal(keys->base_key, key))
        return NULL;
    const cJSON *found = *path.text ? member_of(model, path.text, key) : NULL;
    return found || !*path.text || !pt_equal(key, "rope_type") ? found : member_of(model, path.text, "type");
}

const cJSON *pt_rope_setting(const struct pt_model *model, const struct pt_rope_keys *keys, const char *key)
{
    const struct pt_rope_rules *rules = &model->family->rope;
    if (model->gguf || keys->base == 0)
        return NULL;
    const cJSON *found = find_in(model, keys, "rope_scaling", key);
    found = found ? found : find_in(model, keys, "rope_parameters", key);
    if (!found && pt_equal(key, "rope_theta") && keys->base_key) {
        found = pt_model_stated(model, keys->base_key);
        if (!found && keys->is_local && pt_equal(keys->base_key, key))
            found = member_of(model, "rope_parameters", key);
    }
    if (!found &&
        (pt_equal(key, "partial_rotary_factor") || pt_equal(key, "original_max_position_embeddings")))
        found = pt_model_stated(model, key);
    bool states_none = !pt_model_stated(model, "rope_scaling") && !pt_model_stated(model, "rope_parameters");
    return found || keys->is_local || !states_none ? found : pt_config_value(rules->absent, key);
}

struct pt_result pt_rotated_width(const struct pt_scope *scope)
{
    const struct pt_model *model = scope->owner;
    const struct pt_rope_rules *rules = &model->family->rope;
    const cJSON *key = model->gguf ? pt_model_setting(model, "rope.dimension_count") : NULL;
    if (!rules->width || pt_setting_is_count(key))
        return rules->width ? pt_result_of(key) : pt_whole(0);
    struct pt_result width = pt_evaluate(rules->width, scope);
    if (model->gguf || rules->partial == 0 || !pt_is_count(width))
        return width;
    double share =
        pt_setting_real(pt_rope_setting(model, &rules->main, "partial_rotary_factor"), rules->partial);
    return share >= 0 && share < 2 ? pt_whole((uint64_t)(width.number * share)) : width;
}

static const char *scaling_named(const cJSON *type)
{
    static const char *const none[] = {"default", "none", "", NULL};
    const char *name = pt_setting_text(type);
    return name && !pt_is_one_of(name, none) ? name : NULL;
}

bool pt_has_settings(const struct pt_model *model)
{
    return model->gguf || pt_config_text(model->config, "model_type");
}

static void read_gguf_rope(const struct pt_model *model, const struct pt_rope_keys *keys,
                           struct pt_rope *rope)
{
    const struct pt_rope_rules *rules = &model->family->rope;
    const char *ollamas = keys->is_local ? "rope.local.freq_base" : "rope.global.freq_base";
    rope->base = pt_setting_real(pt_model_stated(model, keys->gguf_key ? keys->gguf_key : "rope.freq_base"),
                                 pt_setting_real(pt_model_stated(model, ollamas), rope->base));
    if (keys->is_local)
        return;
    const cJSON *type = member_of(model, "rope.scaling", "type");
    rope->scaling = scaling_named(type);
    if (pt_pack_find(model->pack, "rope_factors_long.weight"))
        rope->scaling = "longrope";
    else if (pt_pack_find(model->pack, "rope_freqs.weight") &&
             pt_family_group(model->family, PT_FOR_ROPE_TABLE))
        rope->scaling = "llama3";
    rope->factor = pt_setting_real(member_of(model, "rope.scaling", "factor"),
                                   pt_setting_real(pt_model_stated(model, "rope.scale_linear"), 0));
    if (!type && !rope->scaling && rope->factor > 1)
        rope->scaling = !pt_lists_word(rules->scalings, "linear") &&
                                member_of(model, "rope.scaling", "original_context_length")
                            ? "yarn"
                            : "linear";
    rope->original_context = pt_setting_real(member_of(model, "rope.scaling", "original_context_length"), 0);
    rope->beta_fast = pt_setting_real(member_of(model, "rope.scaling", "yarn_beta_fast"), rope->beta_fast);
    rope->beta_slow = pt_setting_real(member_of(model, "rope.scaling", "yarn_beta_slow"), rope->beta_slow);
}

static void read_config_rope(const struct pt_model *model, const struct pt_rope_keys *keys,
                             struct pt_rope *rope)
{
    rope->base = pt_setting_real(pt_rope_setting(model, keys, "rope_theta"), rope->base);
    const char *formula = keys->is_local ? NULL : model->family->rope.base_formula;
    struct pt_scope scope = pt_model_scope(model);
    double derived = formula ? pt_evaluate(formula, &scope).number : 0;
    rope->base = derived > 0 ? derived : rope->base;
    rope->scaling = scaling_named(pt_rope_setting(model, keys, "rope_type"));
    rope->factor = pt_setting_real(pt_rope_setting(model, keys, "factor"), 0);
    rope->original_context =
        pt_setting_real(pt_rope_setting(model, keys, "original_max_position_embeddings"), 0);
    rope->beta_fast = pt_setting_real(pt_rope_setting(model, keys, "beta_fast"), rope->beta_fast);
    rope->beta_slow = pt_setting_real(pt_rope_setting(model, keys, "beta_slow"), rope->beta_slow);
}

struct pt_rope pt_read_rope(const struct pt_model *model, const struct pt_rope_keys *keys, uint64_t width)
{
    struct pt_rope rope = {width, pt_has_settings(model) ? keys->base : 0, .beta_fast = 32, .beta_slow = 1};
    (model->gguf ? read_gguf_rope : read_config_rope)(model, keys, &rope);
    if (!rope.scaling || pt_lists_word(model->family->rope.own, rope.scaling))
        return (struct pt_rope){width, .base = rope.base};
    if (!pt_equal(rope.scaling, "yarn"))
        rope.beta_fast = rope.beta_slow = 0;
    return rope;
}

bool pt_check_rope_numbers(const struct pt_model *model)
{
    static const char *const endings[] = {"rope_theta", "freq_base", "partial_rotary_factor", "beta_fast",
                                          "beta_slow"};
    for (size_t i = 0; i < model->config->index.count; i++) {
        const struct pt_config_entry *entry = &model->config->index.items[i];
        for (size_t ending = 0; ending < PT_COUNT(endings); ending++) {
            if (!cJSON_IsNumber(entry->value) && !cJSON_IsNull(entry->value) &&
                pt_ends_with(entry->path, endings[ending]))
                return pt_model_refuse(model, "%s must be a number", entry->path);
        }
    }
    return true;
}

static const char *type_in(const cJSON *object)
{
    const cJSON *type = pt_config_value(object, "rope_type");
    const char *name = scaling_named(type ? type : pt_config_value(object, "type"));
    return name ? name : "default";
}

static bool numbers_differ(const cJSON *a, const cJSON *b)
{
    return a && b && (cJSON_IsNumber(a) ? a->valuedouble != b->valuedouble : !cJSON_Compare(a, b, true));
}

static void refuse_two_readings(const char *old_key, struct pt_findings *findings)
{
    pt_report_advised(
        findings, PT_IGNORED_SETTING,
        "transformers 4 and 5 read the two differently. Keep in config.json the one that you mean.",
        "config.json", NULL, "%s and rope_parameters disagree", old_key);
}

void pt_check_one_reading(const struct pt_model *model, const struct pt_rope_keys *keys,
                          struct pt_findings *findings)
{
    const cJSON *parameters = object_of(model, keys, "rope_parameters");
    const cJSON *scaling = object_of(model, keys, "rope_scaling");
    if (keys->base_key &&
        numbers_differ(pt_rope_setting(model, keys, "rope_theta"), pt_model_stated(model, keys->base_key)))
        refuse_two_readings(keys->base_key, findings);
    for (const cJSON *member = cJSON_IsObject(parameters) ? parameters->child : NULL; member;
         member = member->next) {
        if (cJSON_IsObject(member))
            pt_report(findings, PT_IGNORED_SETTING, "config.json", NULL,
                      "rope_parameters has a rope for %.60s, which the runtime lacks in this family",
                      member->string);
    }
    if (!cJSON_IsObject(parameters) || !cJSON_IsObject(scaling))
        return;
    bool differ = !pt_equal(type_in(parameters), type_in(scaling)) &&
                  !pt_lists_word(model->family->rope.own, type_in(scaling));
    for (const cJSON *member = scaling->child; member; member = member->next)
        differ |=
            !cJSON_IsNull(member) && numbers_differ(member, pt_config_value(parameters, member->string));
    if (differ)
        refuse_two_readings("rope_scaling", findings);
}

void pt_note_assumed_base(const struct pt_model *model, struct pt_findings *findings)
{
    const struct pt_rope_keys *keys = &model->family->rope.main;
    pt_report(findings, PT_ASSUMED_SETTING, "config.json", NULL,
              "states no %s, so the base is %.0f, as transformers takes it for %s", keys->base_key,
              keys->base, model->family->model_type);
}

const char *pt_find_yarn_variant(const struct pt_model *model)
{
    static const char *const keys[] = {"attention_factor", "truncate"};
    for (size_t i = 0; i < PT_COUNT(keys); i++) {
        const cJSON *setting = pt_rope_setting(model, &model->family->rope.main, keys[i]);
        if (setting && !cJSON_IsTrue(setting) && pt_setting_real(setting, 0) != 1)
            return pt_model_path(model, setting);
    }
    return NULL;
}
