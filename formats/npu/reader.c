/* An AMD Ryzen AI pack, or a plain ONNX Runtime GenAI model: which line it is of, and its files. */
#include "formats/model/plan.h"
#include "formats/npu/npu.h"

#define TOKEN_PREFIX "dd_metastate_Llm_Token_"

static enum pt_claim claims(const char *name)
{
    if (pt_equal(name, "genai_config.json") || pt_after_prefix(name, "dd_metastate_"))
        return PT_CLAIM_FIRM;
    return pt_ends_with(name, ".onnx") || pt_ends_with(name, ".onnx.data") ? PT_CLAIM_WEAK : PT_CLAIM_NONE;
}

static const char *find_entry(const struct pt_folder *folder, const char *prefix, const char *suffix)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        if (name[0] != '.' && pt_after_prefix(name, prefix) && pt_ends_with(name, suffix))
            return name;
    }
    return NULL;
}

static bool refuse_line(struct pt_npu *npu, const char *file, const char *variant, const char *what)
{
    npu->pack->variant = variant;
    npu->pack->incomplete = true;
    return pt_fail(npu->pack->findings, PT_UNSUPPORTED_LINE, file, NULL, "%s", what);
}

/* One named Llm_Token_Token_ comes first; apart from that, there must be just one. */
static bool choose_token(struct pt_npu *npu, const struct pt_folder *folder, const char *prefix)
{
    const char *chosen = NULL;
    bool preferred_exists = find_entry(folder, TOKEN_PREFIX "Token_", ".fconst") != NULL;
    for (size_t i = 0; i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        if (!pt_after_prefix(name, preferred_exists ? TOKEN_PREFIX "Token_" : TOKEN_PREFIX) ||
            !pt_ends_with(name, ".fconst"))
            continue;
        if (chosen)
            return pt_fail(npu->pack->findings, PT_UNSUPPORTED_LINE, name, NULL,
                           "is a second Token file beside %s, and nothing says which the graph uses", chosen);
        chosen = name;
    }
    npu->token_name = chosen ? pt_arena_format(&npu->pack->arena, "%s%s", prefix, chosen) : NULL;
    return !chosen || npu->token_name;
}

/* It lies in the pack's folder or in the graph's. */
static bool find_token(struct pt_npu *npu, const char *graph)
{
    const struct pt_folder *root = npu->source->folder;
    struct pt_arena *arena = &npu->pack->arena;
    const char *slash = strrchr(graph, '/');
    if (!choose_token(npu, root, ""))
        return false;
    const char *prefix = slash ? pt_arena_format(arena, "%.*s", (int)(slash + 1 - graph), graph) : NULL;
    if (npu->token_name || !prefix || pt_folder_look(root, prefix).kind != PT_ENTRY_FOLDER)
        return true;
    struct pt_folder inner;
    bool ok = pt_folder_open_inner(&inner, root, prefix, arena) && choose_token(npu, &inner, prefix);
    pt_folder_close(&inner);
    return ok;
}

static bool open_needed(struct pt_npu *npu, const char *name, const char *why, uint32_t *file)
{
    return pt_need_file(npu->source->folder, name, why, &npu->pack->arena) &&
           pt_pack_open_file(npu->pack, npu->source->folder, name, file);
}

static const char *graph_name(struct pt_npu *npu, const char *key, const char *fallback)
{
    const char *name = pt_config_text(&npu->genai, key);
    while (name && pt_after_prefix(name, "./"))
        name += 2;
    if (!name || pt_is_safe_name(name))
        return name ? pt_arena_string(&npu->pack->arena, name) : fallback;
    pt_report(npu->pack->findings, PT_UNSAFE_PATH, npu->genai.file, NULL,
              "names the graph \"%s\", which is not a path inside the pack's folder", name);
    return NULL;
}

/* Nothing but its name says that a lone .onnx file is meant for us, so one that does not parse is not
 * damaged. */
static void read_graph(struct pt_npu *npu, const char *name, struct pt_graph *graph)
{
    struct pt_pack *pack = npu->pack;
    uint32_t index = 0;
    struct pt_file_ends ends;
    struct pt_findings ignored = PT_FINDINGS_INIT;
    bool ours = npu->genai.file || npu->token_name;
    bool ok =
        open_needed(npu, name, "it is the pack's graph", &index) &&
        pt_read_file_ends(&pack->map.files.items[index], &ends, pack->findings) &&
        !pt_report_wrong_format(name, &ends, pack->findings) &&
        pt_graph_read(graph, &pack->map.files.items[index], &pack->arena, ours ? pack->findings : &ignored);
    if (!pt_findings_ok(&ignored))
        pt_report(pack->findings, PT_UNSUPPORTED_FORMAT, name, NULL,
                  "is not an ONNX model that packtool can read");
    pt_findings_free(&ignored);
    pack->incomplete |= !ok;
}

static void read_embedding_graph(struct pt_npu *npu, const char *main_graph)
{
    bool exists = pt_folder_look(npu->source->folder, "embedding.onnx").kind == PT_ENTRY_FILE;
    const char *name = graph_name(npu, "model.embedding.filename", exists ? "embedding.onnx" : NULL);
    if (name && !pt_equal(name, main_graph))
        read_graph(npu, name, &npu->embedding_graph);
}

static bool check_family_support(struct pt_npu *npu)
{
    static const struct {
        const char *word, *why;
    } refused[] = {
        {"gemma", "its gains are stored plus 1, and its blocks have further norms"},
        {"nemotron", "its gains are stored plus 1"},
        {"qwen3_5", "its gains are stored plus 1"},
        {"qwen3.5", "its gains are stored plus 1"},
        {"moe", "the layout of a mixture of experts is not known"},
        {"mixtral", "the layout of a mixture of experts is not known"},
        {"gptoss", "the layout of a mixture of experts is not known"},
        {"gpt_oss", "the layout of a mixture of experts is not known"},
    };
    bool has_gemma_norm = pt_graph_find(&npu->graph, "model.layers.0.pre_feedforward_layernorm.weight");
    const char *names[] = {pt_config_text(&npu->config, "model_type"),
                           pt_config_text(&npu->genai, "model.type"),
                           has_gemma_norm ? "gemma, by its norms" : NULL};
    bool composite = npu->token_name && npu->graph.name && strchr(npu->graph.name, '/');
    for (size_t n = 0; n < PT_COUNT(names); n++) {
        for (size_t i = 0; names[n] && i < PT_COUNT(refused); i++) {
            if (strcasestr(names[n], refused[i].word))
                return pt_fail(
                    npu->pack->findings, PT_UNSUPPORTED_LINE, NULL, NULL,
                    "this %s pack is of the family %s, which packtool does not read in this format: %s",
                    composite ? "1.9 composite" : "ONNX Runtime GenAI", names[n], refused[i].why);
        }
    }
    return true;
}

/* For a pack without a Token file: whether its graph has the weights, and if not, which line it is of. */
static bool check_graph_line(struct pt_npu *npu)
{
    const struct pt_graph *graph = &npu->graph;
    const struct pt_folder *folder = npu->source->folder;
    if (pt_npu_graph_has_layers(npu))
        return true;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        if (pt_ends_with(graph->initializers.items[i].name, ".packed"))
            return refuse_line(npu, graph->name, "1.9 eager",
                               "is of the 1.9 eager line: its weights are *.qweight.packed blobs, whose "
                               "layout is not settled");
    }
    bool has_programs = find_entry(folder, "dd_metastate_", "") != NULL;
    bool has_blob = pt_folder_look(folder, "model.bin").kind == PT_ENTRY_FILE;
    npu->pack->incomplete = true;
    if (has_programs || (graph->has_branches && npu->genai.file && !has_blob))
        return pt_fail(npu->pack->findings, PT_MISSING_FILE, TOKEN_PREFIX "*.fconst", NULL,
                       "is missing; it holds the layers, for which %s has only placeholders", graph->name);
    if (has_blob || graph->matmuls.count > 0)
        return refuse_line(
            npu, graph->name, "1.8 hybrid",
            "is of the 1.8 hybrid line: it has only placeholders, and the layout of model.bin is not known");
    return pt_fail(npu->pack->findings, PT_UNSUPPORTED_FORMAT, graph->name, NULL,
                   "is an ONNX model without MatMulNBits weights, and packtool reads no other");
}

static void read_weights(struct pt_npu *npu)
{
    struct pt_pack *pack = npu->pack;
    bool supported = check_family_support(npu);
    pack->incomplete |= !supported;
    if (!npu->token_name && (!npu->graph.name || !check_graph_line(npu) || !supported))
        return;
    if (supported)
        pt_npu_add_embedding(npu);
    pt_npu_complete_dims(npu);
    if (npu->token_name) {
        pt_npu_read_token(npu, !supported);
    } else {
        bool hybrid = strstr(npu->graph.name, "_jit") || npu->graph.fused_mlp_width ||
                      pt_config_find(&npu->genai, "model.decoder.session_options.external_data_file");
        pack->variant = hybrid ? "hybrid" : "onnx";
        pt_npu_add_graph_tensors(npu);
    }
    pt_npu_check_data_files(npu, &npu->graph);
    pt_npu_check_data_files(npu, &npu->embedding_graph);
    if (supported)
        pt_npu_settle_dims(npu);
    if (pt_findings_ok(pack->findings))
        pt_npu_compare_copies(npu);
}

/* What the graphs and their data files hold beside tensors: nodes, rope tables, unused copies. */
static void account_for_graphs(struct pt_npu *npu, size_t first_graph_file)
{
    struct pt_pack *pack = npu->pack;
    pt_range_list residue = {0};
    bool ok = pt_file_map_residue(&pack->map, &residue, PT_BAD_OFFSET, pack->findings);
    uint64_t bytes = 0;
    for (size_t i = 0; ok && i < residue.count; i++)
        bytes += residue.items[i].file >= first_graph_file ? residue.items[i].size : 0;
    free(residue.items);
    for (size_t i = 0; i < pack->overhead.count; i++) {
        if (pt_equal(pack->overhead.items[i].name, "second head"))
            bytes -= PT_MIN(bytes, pack->overhead.items[i].bytes);
    }
    if (ok)
        pt_pack_add_overhead(pack, "graph", bytes);
}

/* Last of all, as the copies of a tensor are matched by its Llama-style name. */
static bool take_family_names(struct pt_pack *pack)
{
    for (size_t i = 0; pack->family && i < pack->tensors.count; i++) {
        const char *name = pt_name_in_family(pack->tensors.items[i].name, pack->family, &pack->arena);
        if (!name)
            return false;
        pack->tensors.items[i].name = name;
    }
    return true;
}

static void read_files(struct pt_npu *npu)
{
    struct pt_pack *pack = npu->pack;
    const struct pt_folder *folder = npu->source->folder;
    const char *other =
        pt_ends_with(npu->source->file, ".onnx") ? npu->source->file : find_entry(folder, "", ".onnx");
    bool usual = !other || (!folder->named && pt_folder_look(folder, "model.onnx").kind == PT_ENTRY_FILE);
    const char *graph = pt_npu_read_configs(npu)
                            ? graph_name(npu, "model.decoder.filename", usual ? "model.onnx" : other)
                            : NULL;
    if (!graph || !find_token(npu, graph))
        return;
    if (npu->token_name && (!open_needed(npu, npu->token_name, "it holds the layers", &npu->token) ||
                            !pt_npu_read_metadata(npu)))
        return;
    size_t first_graph_file = pack->map.files.count;
    read_graph(npu, graph, &npu->graph);
    read_embedding_graph(npu, graph);
    read_weights(npu);
    pack->stored_tensor_count = npu->graph.initializers.count + npu->embedding_graph.initializers.count;
    if (!take_family_names(pack) || !pt_pack_index(pack))
        return;
    if (!pack->incomplete)
        pt_npu_check_family(npu);
    if (pt_findings_ok(pack->findings))
        account_for_graphs(npu, first_graph_file);
    pt_add_side_files(pack, npu->source, pt_npu_is_second_copy);
}

static void read_pack(struct pt_pack *pack, struct pt_source *source)
{
    struct pt_npu npu = {.pack = pack, .source = source};
    read_files(&npu);
    pt_config_free(&npu.config);
    pt_config_free(&npu.genai);
    pt_config_free(&npu.model_config);
    pt_graph_free(&npu.graph);
    pt_graph_free(&npu.embedding_graph);
    free(npu.operators.items);
}

static void check_loadable(const struct pt_plan *plan)
{
    if (!plan->weights.family)
        pt_report_advised(
            plan->pack->findings, PT_UNLOADABLE,
            "With --allow unloadable, check that transformers reports no missing or unused weights.", NULL,
            NULL,
            "the tensors are named and split as Llama's, and no rules confirm that the model's class takes "
            "them so");
}

const struct pt_format pt_npu_format = {
    .name = "npu",
    .claims = claims,
    .read = read_pack,
    .config_place = PT_CONFIG_INFERRED,
    .rebuild_config = pt_rebuild_from_npu,
    .check_loadable = check_loadable,
};
