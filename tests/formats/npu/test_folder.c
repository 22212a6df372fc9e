/* The pack as a folder: its configs and metadata, what may be absent, and the lines that cannot be read. */
#include "tests/formats/npu/builder/onnx.h"
#include "tests/formats/npu/fixture.h"

#define GENAI "pack/genai_config.json"
#define CONFIG "pack/config.json"
#define LFS_POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 2900000\n"

static struct fixture *build_usual(void)
{
    return build(small(NPU_1_9, NPU_NO_NORMS));
}

static void expect_readable(const struct fixture *pack)
{
    expect_weights(expect_clean(measure("pack")), &pack->spec);
}

TEST(the_second_copy_is_left_out_and_listed)
{
    build_usual();
    write_text("pack/tokenizer.json", "{}");
    const struct outcome *outcome = expect_clean(expect_restores());
    expect_text(left_out_of(outcome), "model.bin");
    expect(exists("restored/tokenizer.json") && !exists("restored/model.bin"));
    expect_contains(packtool("measure", "pack")->out, "second copy");
    expect_contains(left_out_of((build(small(NPU_1_8, NPU_NO_NORMS)), measure("pack"))), "Llm_Prefill");
}

TEST(keep_all_keeps_every_file)
{
    build(small(NPU_1_8, NPU_NO_NORMS));
    write_text("pack/cache/other/program.ctrlpkt", "instructions");
    write_text("pack/empty.super", "");
    const char *id = content_id(verify("pack"));
    struct command *command =
        expect_exit(packtool("import", "pack", "-o", "all.pack", "--keep-all", "--json"), 0);
    expect_json(command, "left_out", "[]");
    expect_json(command, "content_id", id);
    expect_clean(restore("all.pack", "restored"));
    expect_same_files("restored", "pack");
}

TEST(a_partial_download_has_the_same_weights)
{
    const struct fixture *pack = build_usual();
    const char *id = content_id(verify("pack"));
    const char *optional[] = {"pack/model.bin", "pack/cache", pack->state, CONFIG};
    for (size_t i = 0; i < COUNT(optional); i++) {
        remove_tree(optional[i]);
        expect_text(content_id(expect_clean(verify("pack"))), id);
    }
    pack = build_usual();
    remove_tree(GENAI);
    expect_text(content_id(expect_imports(pack)), id);
}

TEST(each_needed_file_is_named_when_it_is_missing)
{
    const struct fixture *pack = build_usual();
    const char *needed[] = {pack->graph, pack->graph_data, pack->fconst};
    for (size_t i = 0; i < COUNT(needed); i++) {
        move_file(needed[i], "aside");
        expect_refusal("missing-file", i < 2 ? needed[i] + strlen("pack/") : "dd_metastate_Llm_Token_");
        move_file("aside", needed[i]);
    }
}

TEST(git_lfs_pointers_are_called_that)
{
    const struct fixture *pack = build_usual();
    const char *large[] = {pack->graph, pack->graph_data, pack->fconst};
    for (size_t i = 0; i < COUNT(large); i++) {
        move_file(large[i], "aside");
        write_text(large[i], LFS_POINTER);
        expect_refusal("not-weights", large[i] + strlen("pack/"), "LFS");
        move_file("aside", large[i]);
    }
    write_text("pack/model.bin", LFS_POINTER);
    write_text(pack->state, LFS_POINTER);
    expect_readable(pack);
}

TEST(files_may_be_links_and_any_of_them_names_the_pack)
{
    const struct fixture *pack = build_usual();
    const char *id = content_id(verify("pack"));
    move_file(pack->fconst, "blob");
    make_link("../blob", pack->fconst);
    const char *names[] = {"pack", pack->fconst, pack->graph, pack->graph_data, GENAI};
    for (size_t i = 0; i < COUNT(names); i++)
        expect_text(content_id(verify(names[i])), id);
    remove_tree("blob");
    expect_refusal("missing-file", pack->built.fconst);
}

TEST(the_graph_and_the_token_file_may_be_in_a_subfolder)
{
    const struct fixture *pack = build_usual();
    const char *moved[] = {pack->built.graph, pack->built.graph_data, pack->built.fconst, "cache"};
    make_folder("pack/decoder");
    edit_text(GENAI, "\"model.onnx", "\"./decoder/model.onnx");
    for (size_t i = 0; i < COUNT(moved); i++) {
        move_file(text("pack/%s", moved[i]), text("pack/decoder/%s", moved[i]));
        if (i > 0)
            expect_readable(pack);
    }
    expect_contains(witnesses_of(expect_imports(pack), "qk_order"), "metadata=q, k, v");
}

TEST(a_graph_outside_the_folder_is_refused)
{
    build_usual();
    edit_text(GENAI, "\"model.onnx", "\"../pack/model.onnx");
    expect_refusal("unsafe-path", "../pack/model.onnx");
    edit_text(GENAI, "\"../pack", "\"/pack");
    expect_refusal("unsafe-path", "/pack/model.onnx");
}

TEST(a_second_token_file_needs_a_preferred_name)
{
    const struct fixture *pack = build(small(NPU_1_8, NPU_NO_NORMS));
    write_text("pack/dd_metastate_Llm_Token_Aother.fconst", "other");
    expect_readable(pack);
    build_usual();
    write_text("pack/dd_metastate_Llm_Token_Aother.fconst", "other");
    expect_refusal("unsupported-line", "second Token file");
}

TEST(the_two_configs_must_agree)
{
    static const char *const rows[][3] = {
        {"hidden_size\": 256", "hidden_size\": 512", "hidden_size"},
        {"attention_heads\": 4", "attention_heads\": 8", "num_attention_heads"},
        {"value_heads\": 2", "value_heads\": 4", "num_key_value_heads"},
        {"layers\": 5", "layers\": 6", "num_hidden_layers"},
        {"head_dim\": 96", "head_dim\": 64", "head_dim"},
        {"vocab_size\": 200", "vocab_size\": 201", "vocab_size"},
        {"intermediate_size\": 640", "intermediate_size\": 768", "intermediate_size"},
        {"1e-06", "1e-05", "rms_norm_eps"},
        {"\"model_type", "\"use_qk_norm\": true, \"model_type", "qk_norms"},
    };
    build_usual();
    for (size_t i = 0; i < COUNT(rows); i++) {
        edit_text(CONFIG, rows[i][0], rows[i][1]);
        expect_refusal("witness-conflict", rows[i][2]);
        edit_text(CONFIG, rows[i][1], rows[i][0]);
    }
    expect_clean(measure("pack"));
}

TEST(a_dimension_must_be_a_count_within_its_limit)
{
    build_usual();
    const char *config = read_text(CONFIG);
    static const char *const bad[] = {"0", "-256", "256.5", "\"256\"", "[256]"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        write_text(CONFIG, replaced(config, "256", bad[i]));
        expect_refusal("bad-config", "hidden_size");
    }
    write_text(CONFIG, replaced(config, "256", "4194305"));
    expect_refusal("limit-exceeded", "hidden_size", "4194304");
    write_text(CONFIG, replaced(config, "256", "null"));
    expect_clean(measure("pack"));
    write_text(CONFIG, "{");
    expect_refusal("bad-config", "config.json");
}

TEST(dimensions_may_be_nested_or_defaulted_but_not_absent)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims.kv_heads = 4;
    spec.dims.head_dim = 64;
    const struct fixture *pack = build(spec);
    remove_tree(GENAI);
    const char *least = "{\"num_hidden_layers\": 5, \"num_attention_heads\": 4, \"head_dim\": null}";
    write_text(CONFIG, text("{\"text_config\": %s}", least));
    expect_readable(pack);
    write_text(CONFIG, "{}");
    expect_refusal("bad-config", "num_hidden_layers");
    expect_text(fact_of(measure("pack"), "stride"), decimal(pack->built.stride));
    write_text("pack/model_config.json",
               text("{\"config\": {\"model_attributes\": {\"text_config\": %s}}}", least));
    expect_readable(pack);
}

static void drop_nodes(struct npu_graph *graph)
{
    for (struct npu_node *node = graph->nodes; node; node = node->next)
        node->scope = NPU_DROPPED;
}

TEST(the_file_alone_gives_the_mlp_width)
{
    for (int row = 0; row < 6; row++) {
        name_row("%d", row);
        struct npu_spec spec =
            bare(small(row % 2 ? NPU_1_8 : NPU_1_9, row / 2 == 1 ? NPU_SPLIT_NORMS : NPU_NO_NORMS));
        spec.dims.layers = row < 4 ? 3 : 1;
        spec.edit_graph = drop_nodes;
        const struct fixture *pack = build(spec);
        expect_readable(pack);
        expect_text(witnesses_of(measure("pack"), "intermediate_size"), "block length=640");
        expect_contains(witnesses_of(measure("pack"), "stride"), "dimensions=?");
        resize_file(pack->fconst, pack->built.stride - 1);
        expect_refusal("missing-anchor", "intermediate_size");
    }
}

TEST(a_familys_norms_must_be_there)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.family = "qwen3";
    build(spec);
    expect_refusal("missing-tensor", "q_norm");
}

TEST(operators_must_have_the_derived_shapes)
{
    const struct fixture *pack = build_usual();
    const char *metadata = read_text(pack->metadata);
    write_text(pack->metadata, replaced(metadata, "[\"192\"]", "[192]"));
    expect_clean(measure("pack"));
    write_text(pack->metadata, replaced(metadata, "[\"192\"]", "[128]"));
    expect_refusal("shape-mismatch", "k_proj", "128", "192");
    write_text(pack->metadata, replaced(metadata, "[\"256\"]", "[\"384\"]"));
    expect_refusal("shape-mismatch", "q_proj", "K = 384");
    write_text(pack->metadata, replaced(metadata, "[\"200\"]", "[\"262144\"]"));
    expect_clean(measure("pack"));
    write_text(pack->metadata, replaced(metadata, "[\"200\"]", "[\"199\"]"));
    expect_refusal("shape-mismatch", "lm_head");
    write_text(pack->metadata, replaced(metadata, "[\"128\"]", "[\"32\"]"));
    expect_refusal("witness-conflict", "group_size", "128", "32");
    write_text(pack->metadata, replaced(metadata, "layers.4/mlp/down", "layers.5/mlp/down"));
    expect_refusal("witness-conflict", "num_hidden_layers", "metadata");
}

TEST(other_widths_and_groups_are_unsupported)
{
    const struct fixture *pack = build_usual();
    edit_text(pack->metadata, "[\"4\"]", "[\"8\"]");
    expect_refusal("unsupported-line", "8-bit");
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.group = 64;
    build(spec);
    expect_refusal("unsupported-line", "groups of 64");
}

TEST(unreadable_metadata_only_warns)
{
    const struct fixture *pack = build_usual();
    resize_file(pack->metadata, 500);
    expect_weights(expect_codes(expect_restores(), "unreadable-witness"), &pack->spec);
}

TEST(matrices_that_are_not_whole_tiles_are_unsupported)
{
    build(bare(small(NPU_1_9, NPU_NO_NORMS)));
    edit_text(GENAI, "\"head_size\": 96", "\"head_size\": 80");
    expect_refusal("unsupported-line", "not whole tiles");
}

TEST(a_bias_in_groups_of_32_is_unsupported)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.group = 32;
    spec.qkv_bias = false;
    const struct fixture *pack = build(spec);
    expect_clean(measure("pack"));
    flip_bits(pack->fconst, offset_of(pack, NPU_V, 4) + 2 * 12800 + 2559, 1);
    expect_refusal("unsupported-line", "layers.4.self_attn.v_proj", "lead");
}

static const struct outcome *expect_line(const char *name)
{
    const struct outcome *outcome = expect_codes(measure("pack"), "unsupported-line");
    expect_finding(outcome, "unsupported-line", name);
    expect_exit(packtool("import", "pack", "-o", "out.pack"), 3);
    expect(!exists("out.pack"));
    return outcome;
}

TEST(the_1_6_form_is_measured_and_named)
{
    struct npu_spec spec = small(NPU_1_6, NPU_NO_NORMS);
    spec.config = NPU_EMPTY_CONFIG;
    const struct fixture *pack = build(spec);
    const struct outcome *outcome = expect_line("1.6");
    expect_text(outcome->pack.variant, "1.6");
    expect_text(fact_of(outcome, "token_file_bytes"), decimal(pack->built.fconst_bytes));
    spec.fconst_tag = "Token_renamed";
    build(spec);
    expect_line("1.6");

    name_row("an empty file, and nothing that gives a size");
    spec.edit_graph = drop_nodes;
    resize_file(build(bare(spec))->fconst, 0);
    expect_lacks(codes_of(measure("pack")), "unsupported-line");
    expect_contains(codes_of(measure("pack")), "truncated");
}

static void empty_the_matrices(struct npu_graph *graph)
{
    for (struct npu_initializer *tensor = graph->initializers; tensor; tensor = tensor->next) {
        if (strstr(tensor->name, "MatMulNBits"))
            *tensor->location = '\0';
    }
}

TEST(the_1_8_hybrid_line_is_named)
{
    struct npu_spec spec = small(NPU_HYBRID, NPU_NO_NORMS);
    spec.edit_graph = empty_the_matrices;
    build(spec);
    move_file("pack/model_jit.bin", "pack/model.bin");
    expect_text(expect_line("model.bin")->pack.variant, "1.8 hybrid");
}

static void add_packed_blob(struct npu_graph *graph)
{
    npu_add_filled(graph, "model.layers.0.attn.q_proj.MatMulNBits.qweight.packed", NPU_ONNX_U8,
                   (uint64_t[]){384 * 3 * 68, 0}, 1);
}

static void pack_the_matrices(struct npu_graph *graph)
{
    empty_the_matrices(graph);
    add_packed_blob(graph);
}

TEST(the_1_9_eager_line_is_named)
{
    struct npu_spec spec = small(NPU_HYBRID, NPU_NO_NORMS);
    spec.edit_graph = pack_the_matrices;
    build(spec);
    expect_text(expect_line("qweight.packed")->pack.variant, "1.9 eager");
}

TEST(the_1_9_composite_line_is_named)
{
    const struct fixture *pack = build_usual();
    make_folder("pack/decoder");
    move_file(pack->graph, "pack/decoder/model.onnx");
    move_file(pack->graph_data, "pack/decoder/model.onnx.data");
    edit_text(GENAI, "\"model.onnx", "\"decoder/model.onnx");
    struct bytes old = read_file(pack->fconst), unequal = {0};
    for (uint64_t layer = 0; layer < pack->spec.dims.layers; layer++) {
        add_bytes(&unequal, old.data, pack->built.stride);
        add_bytes(&unequal, NULL, layer * 4096);
    }
    write_file(pack->fconst, unequal);
    expect_line("1.9 composite");
    edit_text(CONFIG, "qwen2", "gemma4");
    expect_finding(expect_line("1.9 composite"), "unsupported-line", "gemma4");
}

TEST(families_whose_weights_would_come_out_wrong_are_named)
{
    static const char *const families[] = {"gemma2", "nemotron", "qwen3_5_text", "qwen3_moe", "gptoss"};
    for (size_t i = 0; i < COUNT(families); i++) {
        struct npu_spec spec = small(i % 2 ? NPU_1_9 : NPU_HYBRID, NPU_NO_NORMS);
        spec.family = families[i];
        build(i < 2 ? spec : bare(spec));
        expect_line(families[i]);
    }
}

TEST(the_real_1_6_configs_give_the_real_size)
{
    const char *metadata = read_text(shared_file("vectors/npu/qwen2.5-1.5b-1.6-meta.json"));
    const char *genai = read_text(shared_file("vectors/npu/qwen2.5-1.5b-1.6-genai_config.json"));
    struct npu_spec spec = bare(small(NPU_1_6, NPU_NO_NORMS));
    spec.dims = (struct npu_dimensions){1536, 12, 2, 128, 8960, 28, 151936};
    spec.sparse = true;
    spec.edit_graph = drop_nodes;
    write_text(build(spec)->metadata, metadata);
    write_text(GENAI, genai);
    expect_text(witnesses_of(expect_line("1.6"), "token_file_bytes"),
                "dimensions, in the 1.6 form=867870208, file length=867870208");
}

TEST(packed_blobs_beside_readable_weights_are_no_obstacle)
{
    struct npu_spec spec = small(NPU_HYBRID, NPU_NO_NORMS);
    spec.edit_graph = add_packed_blob;
    expect_imports(build(spec));
}

RUN(CASE(the_second_copy_is_left_out_and_listed), CASE(keep_all_keeps_every_file),
    CASE(a_partial_download_has_the_same_weights), CASE(each_needed_file_is_named_when_it_is_missing),
    CASE(git_lfs_pointers_are_called_that), CASE(files_may_be_links_and_any_of_them_names_the_pack),
    CASE(the_graph_and_the_token_file_may_be_in_a_subfolder), CASE(a_graph_outside_the_folder_is_refused),
    CASE(a_second_token_file_needs_a_preferred_name), CASE(the_two_configs_must_agree),
    CASE(a_dimension_must_be_a_count_within_its_limit),
    CASE(dimensions_may_be_nested_or_defaulted_but_not_absent), CASE(the_file_alone_gives_the_mlp_width),
    CASE(a_familys_norms_must_be_there), CASE(operators_must_have_the_derived_shapes),
    CASE(other_widths_and_groups_are_unsupported), CASE(unreadable_metadata_only_warns),
    CASE(matrices_that_are_not_whole_tiles_are_unsupported), CASE(a_bias_in_groups_of_32_is_unsupported),
    CASE(the_1_6_form_is_measured_and_named), CASE(the_1_8_hybrid_line_is_named),
    CASE(the_1_9_eager_line_is_named), CASE(the_1_9_composite_line_is_named),
    CASE(families_whose_weights_would_come_out_wrong_are_named),
    CASE(the_real_1_6_configs_give_the_real_size), CASE(packed_blobs_beside_readable_weights_are_no_obstacle))
