/* Every readable form of pack gives the builder's own weights, and restores. */
#include "formats/files/format.h"
#include "tests/formats/npu/fixture.h"

static void expect_variant(struct npu_spec spec, const char *variant)
{
    const struct outcome *outcome = expect_imports(build(spec));
    expect_text(outcome->pack.format, "npu");
    expect_text(outcome->pack.variant, variant);
    expect_text(outcome->pack.family, spec.family);
}

static struct npu_spec llama(enum npu_line line)
{
    struct npu_spec spec = small(line, NPU_NO_NORMS);
    spec.family = "llama";
    spec.qkv_bias = false;
    spec.epsilon = 1e-5;
    return spec;
}

TEST(two_header_blocks_of_1_9)
{
    expect_variant(small(NPU_1_9, NPU_NO_NORMS), "1.9");
}

TEST(two_header_blocks_of_1_8)
{
    expect_variant(small(NPU_1_8, NPU_NO_NORMS), "1.8");
}

TEST(split_norms_of_1_8)
{
    expect_variant(small(NPU_1_8, NPU_SPLIT_NORMS), "1.8");
}

TEST(split_norms_before_the_marker)
{
    expect_variant(small(NPU_1_9, NPU_SPLIT_NORMS), "1.9");
}

TEST(split_norms_after_the_marker)
{
    struct npu_spec spec = small(NPU_1_9, NPU_SPLIT_NORMS);
    spec.marker = NPU_MARKER_BEFORE_NORMS;
    expect_variant(spec, "1.9");
}

TEST(packed_norms)
{
    expect_variant(small(NPU_1_9, NPU_PACKED_NORMS), "1.9");
}

TEST(no_biases_and_another_epsilon)
{
    expect_variant(llama(NPU_1_9), "1.9");
}

TEST(groups_of_32)
{
    for (enum npu_line line = NPU_1_9; line <= NPU_1_8; line++) {
        struct npu_spec spec = llama(line);
        spec.group = 32;
        spec.dims.hidden = 320;
        expect_imports(build(spec));
    }
}

TEST(every_block_reads_with_no_metadata_and_an_empty_config)
{
    for (int row = 0; row < 10; row++) {
        name_row("%d", row);
        struct npu_spec spec = bare(small(row % 2 ? NPU_1_8 : NPU_1_9, (enum npu_norms)(row % 5 / 2)));
        if (spec.norms == NPU_PACKED_NORMS)
            spec.line = NPU_1_9;
        if (row >= 5) {
            spec.group = 32;
            spec.qkv_bias = false;
            spec.family = spec.norms ? spec.family : "llama";
        }
        build(spec);
        expect_weights(expect_clean(measure("pack")), &spec);
    }
}

TEST(one_layer_and_two)
{
    for (uint64_t layers = 1; layers <= 2; layers++) {
        for (enum npu_line line = NPU_1_9; line <= NPU_1_8; line++) {
            name_row("%" PRIu64 " layers, line %d", layers, line);
            struct npu_spec spec = bare(small(line, NPU_NO_NORMS));
            spec.dims.layers = layers;
            expect_imports(build(spec));
        }
    }
}

/* Then only the order, and no size, tells q from k. */
TEST(as_many_key_heads_as_query_heads)
{
    for (enum npu_line line = NPU_1_9; line <= NPU_1_8; line++) {
        struct npu_spec spec = small(line, NPU_NO_NORMS);
        spec.dims.kv_heads = spec.dims.heads;
        expect_imports(build(spec));
    }
}

TEST(negative_scales)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.symmetric = true;
    expect_imports(build(spec));
}

TEST(codes_and_zero_points_are_unsigned)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.full_range = true;
    build(spec);
    expect_weights(expect_restores(), &spec);
    expect_weights(measure("out.pack"), &spec);
}

TEST(matrices_longer_than_a_slab)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims = (struct npu_dimensions){512, 4, 2, 96, 8320, 1, 17001};
    expect_imports(build(spec));
}

TEST(a_head_of_whole_tiles)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims.vocab = 320;
    expect_imports(build(spec));
}

TEST(a_head_in_groups_of_32_before_a_zero_run)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.head_group = 32;
    spec.zero_run = 7 * 12800;
    expect_imports(build(spec));
    expect_imports(build(bare(spec)));
}

/* The run makes the tail just as long as a head in groups of 32 would be. */
TEST(a_zero_run_does_not_pass_for_the_other_group)
{
    struct npu_spec spec = bare(small(NPU_1_9, NPU_NO_NORMS));
    spec.dims.hidden = 384;
    spec.dims.head_dim = 64;
    spec.zero_run = 4 * ((2560 + 40 * 384) - (4352 + 34 * 384));
    expect_imports(build(spec));
    spec.zero_run = 100001;
    expect_imports(build(spec));
}

TEST(a_head_in_groups_of_128_over_layers_of_32)
{
    struct npu_spec spec = bare(llama(NPU_1_9));
    spec.group = 32;
    spec.head_group = 128;
    expect_imports(build(spec));
}

TEST(a_head_in_the_graph)
{
    struct npu_spec spec = small(NPU_1_9, NPU_SPLIT_NORMS);
    spec.head = NPU_HEAD_IN_GRAPH;
    expect_imports(build(spec));
    spec.head_group = 32;
    expect_imports(build(bare(spec)));
}

TEST(a_head_in_both_places)
{
    struct npu_spec spec = small(NPU_1_8, NPU_NO_NORMS);
    spec.head = NPU_HEAD_IN_BOTH;
    expect_imports(build(spec));
}

TEST(the_embedding_keeps_its_type)
{
    static const enum pt_type types[] = {PT_F16, PT_BF16, PT_F32};
    for (size_t i = 0; i < COUNT(types); i++) {
        struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
        spec.float_type = types[i];
        const struct outcome *outcome = expect_imports(build(spec));
        expect_count(pt_pack_find(&outcome->pack, "model.embed_tokens.weight")->type, types[i]);
    }
}

TEST(generations_share_a_content_id)
{
    for (enum npu_norms norms = NPU_NO_NORMS; norms <= NPU_SPLIT_NORMS; norms++) {
        build(small(NPU_1_9, norms));
        const char *id = content_id(verify("pack"));
        struct npu_spec spec = small(NPU_1_8, norms);
        build(spec);
        expect_text(content_id(verify("pack")), id);
        spec.seed++;
        build(spec);
        expect(!pt_equal(content_id(verify("pack")), id));
    }
}

TEST(the_head_has_one_content_id_wherever_it_is)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.scale_type = PT_BF16;
    spec.symmetric = true;
    build(spec);
    const char *id = content_id(verify("pack"));
    spec.head = NPU_HEAD_IN_GRAPH;
    build(spec);
    expect_text(content_id(verify("pack")), id);
}

TEST(a_hybrid_pack)
{
    expect_variant(small(NPU_HYBRID, NPU_NO_NORMS), "hybrid");
}

TEST(a_hybrid_pack_drops_its_biases_of_zeros)
{
    expect_variant(bare(llama(NPU_HYBRID)), "hybrid");
}

TEST(a_plain_graph_with_biases_in_add_nodes)
{
    struct npu_spec spec = small(NPU_ONNX, NPU_NO_NORMS);
    spec.symmetric = true;
    expect_variant(spec, "onnx");
}

TEST(a_plain_graph_with_zero_points)
{
    expect_variant(small(NPU_ONNX, NPU_SPLIT_NORMS), "onnx");
}

TEST(fused_qkv_comes_apart)
{
    for (enum npu_line line = NPU_HYBRID; line <= NPU_ONNX; line++) {
        struct npu_spec spec = small(line, NPU_NO_NORMS);
        build(spec);
        const char *id = content_id(verify("pack"));
        spec.fused_qkv = true;
        expect_text(content_id(expect_imports(build(spec))), id);
    }
}

TEST(every_group_and_type_of_scale_in_a_graph)
{
    static const enum pt_type types[] = {PT_F32, PT_BF16, PT_F16};
    for (size_t i = 0; i < 4; i++) {
        name_row("%zu", i);
        struct npu_spec spec = small(NPU_ONNX, NPU_NO_NORMS);
        spec.dims.layers = 1;
        spec.group = (uint64_t)16 << i;
        spec.scale_type = spec.float_type = types[i % 3];
        expect_imports(build(spec));
    }
}

TEST(rows_that_end_inside_a_group)
{
    struct npu_spec spec = small(NPU_ONNX, NPU_NO_NORMS);
    spec.dims = (struct npu_dimensions){200, 4, 2, 36, 333, 3, 77};
    spec.group = 32;
    expect_imports(build(spec));
}

TEST(tensors_inside_the_graph_file)
{
    struct npu_spec spec = small(NPU_ONNX, NPU_NO_NORMS);
    spec.inline_bytes = 2048;
    expect_imports(build(spec));
    spec.inline_bytes = UINT64_MAX;
    const struct fixture *pack = build(spec);
    remove_tree(pack->graph_data);
    expect_imports(pack);
}

TEST(a_4_bit_embedding_in_its_own_graph)
{
    struct npu_spec spec = small(NPU_ONNX, NPU_SPLIT_NORMS);
    spec.embedding_graph = spec.symmetric = true;
    spec.scale_type = PT_F32;
    const struct fixture *pack = build(spec);
    expect_imports(pack);
    edit_text("pack/genai_config.json", "\"embedding\"", "\"unknown\"");
    expect_imports(pack);
    spec.line = NPU_1_9;
    expect_imports(build(spec));
    /* No weight comes from this file, but model.onnx refers to it. */
    expect(pt_file_map_find(&measure("pack")->pack.map, "model.onnx.data"));
}

RUN(CASE(two_header_blocks_of_1_9), CASE(two_header_blocks_of_1_8), CASE(split_norms_of_1_8),
    CASE(split_norms_before_the_marker), CASE(split_norms_after_the_marker), CASE(packed_norms),
    CASE(no_biases_and_another_epsilon), CASE(groups_of_32),
    CASE(every_block_reads_with_no_metadata_and_an_empty_config), CASE(one_layer_and_two),
    CASE(as_many_key_heads_as_query_heads), CASE(negative_scales), CASE(codes_and_zero_points_are_unsigned),
    CASE(matrices_longer_than_a_slab), CASE(a_head_of_whole_tiles),
    CASE(a_head_in_groups_of_32_before_a_zero_run), CASE(a_zero_run_does_not_pass_for_the_other_group),
    CASE(a_head_in_groups_of_128_over_layers_of_32), CASE(a_head_in_the_graph), CASE(a_head_in_both_places),
    CASE(the_embedding_keeps_its_type), CASE(generations_share_a_content_id),
    CASE(the_head_has_one_content_id_wherever_it_is), CASE(a_hybrid_pack),
    CASE(a_hybrid_pack_drops_its_biases_of_zeros), CASE(a_plain_graph_with_biases_in_add_nodes),
    CASE(a_plain_graph_with_zero_points), CASE(fused_qkv_comes_apart),
    CASE(every_group_and_type_of_scale_in_a_graph), CASE(rows_that_end_inside_a_group),
    CASE(tensors_inside_the_graph_file), CASE(a_4_bit_embedding_in_its_own_graph))
