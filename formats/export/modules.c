#include "formats/export/modules.h"

#include "formats/container/entries.h"

/* The parser takes only an object, and the file is a list. */
static cJSON *parse_list(const struct pt_pack *pack)
{
    size_t size = 0;
    char *list = pt_load_side(pack, PT_MODULES_FILE, &size);
    struct pt_text object = {.findings = pack->findings};
    if (list)
        pt_text_format(&object, "{\"\":%s}", list + (pt_after_prefix(list, PT_BYTE_ORDER_MARK) ? 3 : 0));
    struct pt_json_origin origin = {pack->findings, PT_BAD_SIDE_FILE, PT_MODULES_FILE, "the file"};
    cJSON *root =
        list && !object.failed ? pt_json_parse(object.data, object.size, PT_JSON_CONFIG, origin) : NULL;
    free(list);
    pt_text_free(&object);
    return root;
}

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
    named = cJSON_IsArray(named) && cJSON_GetArraySize(named) == 1 ? named->child : named;
    named = cJSON_IsNull(named) ? NULL : named;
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

static bool has_folder(const struct pt_pack *pack, const char *path)
{
    const struct pt_file_map *map = pt_source_map(pack);
    for (size_t i = 0; i < map->files.count; i++) {
        const char *rest = pt_after_prefix(map->files.items[i].name, path);
        if (rest && *rest == '/')
            return true;
    }
    return false;
}

static void check_defaults(const struct pt_pack *pack)
{
    static const char file[] = "config_sentence_transformers.json";
    cJSON *config = pt_has_side(pack, file) ? pt_parse_side(pack, file, PT_BAD_SIDE_FILE) : NULL;
    const char *name = pt_json_string(config, "default_prompt_name");
    const char *prompt = name ? pt_json_string(pt_json_member(config, "prompts"), name) : NULL;
    if (prompt && *prompt)
        pt_report_advised(pack->findings, PT_IGNORED_SETTING,
                          "Give --allow ignored-setting, and put that prompt before each text yourself.",
                          file, NULL, "puts the prompt %s before every text, and GGUF has no key for that",
                          name);
    if (cJSON_IsNumber(pt_json_member(config, "truncate_dim")))
        pt_report(pack->findings, PT_IGNORED_SETTING, file, NULL,
                  "has truncate_dim, and llama.cpp gives whole vectors");
    cJSON_Delete(config);
}

enum pt_pooling pt_read_modules(const struct pt_pack *pack, bool for_gguf, struct pt_arena *arena)
{
    enum pt_pooling pooling = PT_POOLING_NONE;
    cJSON *root = pt_equal(pt_source_format(pack), "safetensors") && pt_has_side(pack, PT_MODULES_FILE)
                      ? parse_list(pack)
                      : NULL;
    for (const cJSON *module = root ? root->child->child : NULL; module; module = module->next) {
        const char *type = pt_json_string(module, "type");
        const char *path = pt_json_string(module, "path");
        /* llama.cpp normalises a vector unless it is told not to, and that module has no files. */
        if (!type || !path || !*path || pt_ends_with(type, ".Normalize"))
            continue;
        const char *config = pt_arena_format(arena, "%s/config.json", path);
        if (!has_folder(pack, path))
            pt_report_advised(pack->findings, PT_DROPPED_FILE,
                              "Export a whole download, with its subfolders.", PT_MODULES_FILE, NULL,
                              "needs the folder %s, which the pack lacks", path);
        else if (for_gguf && !pt_ends_with(type, ".Pooling"))
            pt_report(pack->findings, PT_DROPPED_FILE, PT_MODULES_FILE, NULL,
                      "runs %s from %s after the model, and llama.cpp would not", type, path);
        else if (for_gguf && config)
            pooling = read_pooling(pack, config);
    }
    if (root && for_gguf)
        check_defaults(pack);
    cJSON_Delete(root);
    return pooling;
}
