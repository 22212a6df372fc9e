/* An NPU pack's config.json may be whole, empty or absent. What it lacks comes from the other witnesses. */
#include "formats/model/config.h"
#include "formats/files/sides.h"
#include "formats/npu/npu.h"

static void fill(const struct pt_rebuild *rebuild, const char *key, const cJSON *value)
{
    if (value && !pt_json_member(rebuild->config, key))
        pt_rebuild_set(rebuild, key, cJSON_Duplicate(value, true));
}

static void fill_from_files(const struct pt_rebuild *rebuild)
{
    static const char *const ids[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    cJSON *other = pt_parse_side(rebuild->pack, "model_config.json", PT_BAD_CONFIG);
    const cJSON *attributes = pt_config_value(pt_config_value(other, "config"), "model_attributes");
    const cJSON *text = pt_config_value(attributes, "text_config");
    for (const cJSON *member = cJSON_IsObject(text) ? text->child : NULL; member; member = member->next)
        fill(rebuild, member->string, member);
    cJSON_Delete(other);

    cJSON *genai = pt_parse_side(rebuild->pack, "genai_config.json", PT_BAD_CONFIG);
    const cJSON *model = pt_config_value(genai, "model");
    fill(rebuild, "max_position_embeddings", pt_config_value(model, "context_length"));
    for (size_t i = 0; i < PT_COUNT(ids); i++) {
        fill(rebuild, ids[i], pt_config_value(model, ids[i]));
        if (!pt_json_member(rebuild->config, ids[i]))
            pt_rebuild_set(rebuild, ids[i], cJSON_CreateNull());
    }
    cJSON_Delete(genai);
}

static bool states_base(const cJSON *config)
{
    return pt_config_value(config, "rope_theta") ||
           pt_config_value(pt_config_value(config, "rope_parameters"), "rope_theta");
}

/* False if a graph's table of cosines fits no rope that we know. */
static bool fill_from_graphs(const struct pt_rebuild *rebuild)
{
    const struct pt_pack *pack = rebuild->pack;
    const struct pt_file_map *map = pt_source_map(pack);
    bool agrees = true;
    for (size_t i = 0; i < map->files.count; i++) {
        bool needs_epsilon = !pt_config_value(rebuild->config, "rms_norm_eps");
        bool needs_base = !states_base(rebuild->config) && !pt_config_value(rebuild->config, "rope_scaling");
        if (!pt_ends_with(map->files.items[i].name, ".onnx") || (!needs_epsilon && !needs_base))
            continue;
        struct pt_arena arena = {.findings = pack->findings};
        struct pt_graph graph = {0};
        struct pt_file file;
        if (pt_open_side(pack, map->files.items[i].name, &file) &&
            pt_graph_read(&graph, &file, &arena, pack->findings)) {
            if (needs_epsilon && graph.epsilon > 0 && graph.epsilon < 1)
                pt_rebuild_set(rebuild, "rms_norm_eps", pt_config_real(graph.epsilon));
            agrees &= !needs_base || pt_rebuild_rope_from_table(rebuild, &graph);
        }
        pt_graph_free(&graph);
        pt_file_close(&file);
        pt_arena_free(&arena);
    }
    return agrees;
}

#define COPY_CONFIG "Copy the original model's config.json into the pack's folder."

static void require(const struct pt_rebuild *rebuild, const char *key, const char *why)
{
    if (rebuild->to_run && !pt_config_value(rebuild->config, key))
        pt_report_advised(rebuild->pack->findings, PT_NOT_EXPORTABLE, COPY_CONFIG, NULL, NULL,
                          "no config states %s%s", key, why);
}

/* A config that transformers wrote leaves a key out only where the default is meant. */
void pt_rebuild_from_npu(const struct pt_rebuild *rebuild)
{
    cJSON *config = rebuild->config;
    bool whole = pt_config_value(config, "model_type") && pt_config_value(config, "hidden_size");
    fill_from_files(rebuild);
    pt_rebuild_from_tensors(rebuild);

    struct pt_value epsilon = pt_ledger_value(&rebuild->pack->ledger, "rms_norm_eps");
    if (!pt_config_value(config, "rms_norm_eps") && epsilon.kind == PT_VALUE_TEXT)
        pt_rebuild_set(rebuild, "rms_norm_eps", pt_config_real(strtof(epsilon.text, NULL)));
    bool table_agrees = fill_from_graphs(rebuild);
    if (!states_base(config) && (!whole || !table_agrees))
        require(rebuild, "rope_theta",
                table_agrees ? ", and the graph has no table of cosines to show it"
                             : ", and no base fits the graph's table of cosines");
    if (whole)
        return;
    require(rebuild, "model_type", "");
    /* Granite's multipliers, for one, would silently be 1. */
    if (rebuild->to_run && !rebuild->family && rebuild->pack->family)
        pt_report_advised(
            rebuild->pack->findings, PT_NOT_EXPORTABLE, COPY_CONFIG, NULL, NULL,
            "no config.json describes the model, and packtool does not know which settings %s needs",
            rebuild->pack->family);
    require(rebuild, "rms_norm_eps", "");
    require(rebuild, "max_position_embeddings", "");
    if (rebuild->family && rebuild->family->ignored_window &&
        pt_weights_dimension(rebuild->weights, "sliding_window") > 0 &&
        !pt_json_member(config, "sliding_window")) {
        pt_rebuild_set(rebuild, "sliding_window", cJSON_CreateNull());
        if (rebuild->to_run)
            pt_report(rebuild->pack->findings, PT_ASSUMED_SETTING, NULL, NULL,
                      "no config states a sliding window, so the export has none");
    }
}
