#include "formats/model/modules.h"

/* Older releases have a switch for each mode, and newer ones its name. */
static enum pt_pooling read_pooling(const struct pt_pack *pack, const char *name)
{
    static const char *const modes[][2] = {[PT_POOLING_MEAN] = {"pooling_mode_mean_tokens", "mean"},
                                           [PT_POOLING_FIRST] = {"pooling_mode_cls_token", "cls"},
                                           [PT_POOLING_LAST] = {"pooling_mode_lasttoken", "lasttoken"}};
    cJSON *config = pt_parse_side(pack, name, PT_BAD_SIDE_FILE);
    if (!config)
        return PT_POOLING_NONE;
    const cJSON *named = pt_json_member(config, "pooling_mode");
    named = pt_unless_null(pt_setting_length(named) == 1 ? named->child : named);
    int switched_on = 0;
    enum pt_pooling pooling = PT_POOLING_NONE;
    for (const cJSON *member = config->child; member; member = member->next)
        switched_on += pt_after_prefix(member->string, "pooling_mode_") && cJSON_IsTrue(member);
    for (enum pt_pooling mode = PT_POOLING_MEAN; mode <= PT_POOLING_LAST; mode++) {
        if (named ? cJSON_IsString(named) && pt_equal(named->valuestring, modes[mode][1])
                  : cJSON_IsTrue(pt_json_member(config, modes[mode][0])))
            pooling = mode;
    }
    if (pooling == PT_POOLING_NONE || (!named && switched_on != 1))
        pt_report(
            pack->findings, PT_IGNORED_SETTING, name, NULL,
            "pools otherwise than by the mean, the first token or the last alone, which llama.cpp cannot");
    else if (pooling == PT_POOLING_MEAN && cJSON_IsFalse(pt_json_member(config, "include_prompt")))
        pt_report(pack->findings, PT_IGNORED_SETTING, name, NULL,
                  "include_prompt is false, and llama.cpp pools over the prompt too");
    cJSON_Delete(config);
    return pooling;
}

struct pt_vector_defaults pt_read_vector_defaults(const struct pt_pack *pack, struct pt_arena *arena)
{
    cJSON *config = pt_parse_side(pack, PT_VECTOR_DEFAULTS_FILE, PT_BAD_SIDE_FILE);
    const char *name = pt_json_string(config, "default_prompt_name");
    const char *prompt = name ? pt_json_string(pt_json_member(config, "prompts"), name) : NULL;
    prompt = prompt ? pt_arena_string(arena, prompt) : NULL;
    struct pt_vector_defaults defaults = {.prompt = prompt ? prompt : ""};
    pt_json_count(pt_json_member(config, "truncate_dim"), &defaults.length);
    cJSON_Delete(config);
    return defaults;
}

static void check_defaults(const struct pt_pack *pack, struct pt_arena *arena)
{
    struct pt_vector_defaults defaults = pt_read_vector_defaults(pack, arena);
    if (*defaults.prompt)
        pt_report_advised(pack->findings, PT_IGNORED_SETTING,
                          "Give --allow ignored-setting, and put that prompt before each text yourself.",
                          PT_VECTOR_DEFAULTS_FILE, NULL,
                          "puts the prompt \"%s\" before every text, and GGUF has no key for that",
                          defaults.prompt);
    if (defaults.length)
        pt_report(pack->findings, PT_IGNORED_SETTING, PT_VECTOR_DEFAULTS_FILE, NULL,
                  "has truncate_dim, and llama.cpp gives whole vectors");
}

enum pt_pooling pt_read_modules(const struct pt_pack *pack, bool for_gguf, struct pt_arena *arena)
{
    enum pt_pooling pooling = PT_POOLING_NONE;
    cJSON *modules = pt_parse_modules(pack);
    for (const cJSON *module = modules ? modules->child : NULL; module; module = module->next) {
        const char *type = pt_json_string(module, "type");
        const char *path = pt_module_folder(module);
        if (!path)
            continue;
        const char *config = pt_arena_format(arena, "%s/config.json", path);
        if (pt_folder_was_left_out(pack, path))
            pt_report(pack->findings, PT_DROPPED_FILE, PT_MODULES_FILE, NULL,
                      "needs the folder %s, which was taken for another model and left out", path);
        else if (for_gguf && !pt_ends_with(type, ".Pooling"))
            pt_report(pack->findings, PT_DROPPED_FILE, PT_MODULES_FILE, NULL,
                      "runs %s from %s after the model, and llama.cpp would not", type, path);
        else if (for_gguf && config && pt_has_side(pack, config))
            pooling = read_pooling(pack, config);
    }
    if (modules && for_gguf)
        check_defaults(pack, arena);
    cJSON_Delete(modules);
    return pooling;
}
