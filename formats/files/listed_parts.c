#include "formats/files/listed_parts.h"

cJSON *pt_parse_modules(const struct pt_pack *pack)
{
    if (!pack->source_reader->is_checkpoint || !pt_has_side(pack, PT_MODULES_FILE))
        return NULL;
    size_t size = 0;
    char *list = pt_load_side(pack, PT_MODULES_FILE, &size);
    struct pt_json_origin origin = {pack->findings, PT_BAD_SIDE_FILE, PT_MODULES_FILE, "the file"};
    cJSON *modules = list ? pt_json_parse_value(list, size, PT_JSON_CONFIG, origin) : NULL;
    free(list);
    return modules;
}

const char *pt_module_folder(const cJSON *module)
{
    const char *type = pt_json_string(module, "type");
    const char *path = pt_json_string(module, "path");
    return type && path && *path && !pt_ends_with(type, ".Normalize") ? path : NULL;
}

static bool lies_in(const char *name, const char *folder)
{
    const char *rest = pt_after_prefix(name, folder);
    return rest && *rest == '/';
}

bool pt_folder_was_left_out(const struct pt_pack *pack, const char *path)
{
    for (size_t i = 0; i < pack->left_out.count; i++) {
        const char *rest = pt_after_prefix(pack->left_out.items[i].name, path);
        if (rest && pt_equal(rest, "/"))
            return true;
    }
    return false;
}

static bool has_file_in(const struct pt_pack *pack, const char *folder, enum pt_companion least)
{
    struct pt_arena arena = {.findings = pack->findings};
    const struct pt_file *const *sides = pt_list_sides(pack, &arena);
    while (sides && *sides &&
           !(lies_in((*sides)->name, folder) && pt_companion_kind((*sides)->name) >= least))
        sides++;
    bool has = !sides || *sides;
    pt_arena_free(&arena);
    return has;
}

bool pt_is_file_of_modules(const cJSON *modules, const char *name)
{
    static const char *const at_top[] = {PT_MODULES_FILE, "config_sentence_transformers.json",
                                         "sentence_*_config.json", NULL};
    bool is = modules && pt_matches_any(name, at_top);
    for (const cJSON *module = modules ? modules->child : NULL; module; module = module->next) {
        const char *path = pt_json_string(module, "path");
        is |= path && *path && lies_in(name, path);
    }
    return is;
}

void pt_check_modules_arrived(const struct pt_pack *pack)
{
    static const char *const with_weights[] = {
        "*.Dense", "*.LayerNorm", "*.CNN", "*.LSTM", "*Embedding", "*Embeddings", "*.WeightedLayerPooling",
        NULL};
    cJSON *modules = pt_parse_modules(pack);
    for (const cJSON *module = modules ? modules->child : NULL; module; module = module->next) {
        const char *path = pt_module_folder(module);
        if (!path || pt_folder_was_left_out(pack, path))
            continue;
        bool has_weights = pt_matches_any(pt_json_string(module, "type"), with_weights);
        if (!has_file_in(pack, path, has_weights ? PT_COMPANION_WEIGHTS : PT_COMPANION_PAPER))
            pt_report_advised(pack->findings, PT_BAD_SIDE_FILE,
                              "Download the model again, with its subfolders.", path, NULL,
                              "is a module in " PT_MODULES_FILE ", and the pack lacks its %s",
                              has_weights ? "weights" : "files");
    }
    cJSON_Delete(modules);
}

/* A merged model may keep the config, so this is no damage. */
void pt_check_adapter_arrived(const struct pt_pack *pack)
{
    const struct pt_file_map *map = pt_source_map(pack);
    bool is_whole = !pt_has_side(pack, PT_ADAPTER_CONFIG);
    for (size_t i = 0; i < map->files.count; i++)
        is_whole |= pt_after_prefix(map->files.items[i].name, "adapter") &&
                    pt_companion_kind(map->files.items[i].name) == PT_COMPANION_ADAPTER &&
                    !pt_ends_with(map->files.items[i].name, ".json");
    if (!is_whole && !pt_find_finding(pack->findings, PT_UNMERGED_ADAPTER))
        pt_report_advised(
            pack->findings, PT_UNMERGED_ADAPTER,
            "If the weights have it merged already, give --allow unmerged-adapter. If not, give "
            "--adapter the folder that has the adapter's weights.",
            PT_ADAPTER_CONFIG, NULL, "describes an adapter whose weights the pack lacks");
}
