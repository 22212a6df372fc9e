/* Weights in the ONNX graph, and faults of the graph. */
#include <stdio.h>

#include "tests/formats/npu/builder/onnx.h"
#include "tests/formats/npu/fixture.h"

#define EMBEDDING "model.embed_tokens.weight"
#define Q "model.layers.1.attn.q_proj.MatMulNBits"
#define Q_NODE "/model/layers.1/attn/q_proj/MatMulNBits"
#define DOWN "model.layers.1.mlp.down_proj.MatMulNBits"
#define HEAD "lm_head.MatMulNBits"

/* Defines an edit of the graph, in which these macros stand. */
#define EDIT(name) static void name(struct npu_graph *graph)
#define TENSOR(name) npu_find_initializer(graph, name)
#define NODE(name) npu_find_node(graph, name)
#define SET(field, value) snprintf(field, sizeof(field), "%s", value)

static struct npu_spec edited(enum npu_line line, void (*edit)(struct npu_graph *))
{
    struct npu_spec spec = small(line, NPU_NO_NORMS);
    spec.dims.layers = 2;
    spec.edit_graph = edit;
    return spec;
}

static void expect_readable(struct npu_spec spec)
{
    build(spec);
    expect_weights(expect_clean(verify("pack")), &spec);
}

TEST(the_graph_cut_at_every_length_is_refused)
{
    struct npu_spec spec = bare(small(NPU_1_9, NPU_NO_NORMS));
    spec.dims = (struct npu_dimensions){128, 4, 2, 32, 128, 1, 70};
    spec.head = NPU_HEAD_IN_GRAPH;
    const struct fixture *pack = build(spec);
    enum { OPSET_BYTES = 4 }; /* the last field, which nothing reads */
    for (uint64_t whole = file_size(pack->graph), size = whole; size-- > 0;) {
        const void *mark = scratch_mark();
        name_row("%" PRIu64 " of %" PRIu64, size, whole);
        resize_file(pack->graph, size);
        expect_count(measure("pack")->findings.status,
                     size == whole - OPSET_BYTES ? PT_STATUS_OK : PT_STATUS_DAMAGED);
        scratch_release(mark);
    }
}

/* Names and unused fields may change unnoticed, but the reader must never blame itself. */
TEST(a_flipped_byte_of_a_graph_gets_a_verdict)
{
    struct npu_spec spec = bare(small(NPU_HYBRID, NPU_SPLIT_NORMS));
    spec.dims = (struct npu_dimensions){64, 4, 2, 8, 96, 1, 7};
    spec.group = 32;
    spec.fused_qkv = true;
    const struct fixture *pack = build(spec);
    for (uint64_t offset = 0, size = file_size(pack->graph); offset < size; offset++) {
        const void *mark = scratch_mark();
        name_row("byte %" PRIu64, offset);
        flip_bits(pack->graph, offset, (uint8_t)(1 << offset % 8));
        struct outcome *outcome = verify("pack");
        expect(outcome->findings.status != PT_STATUS_ERROR);
        flip_bits(pack->graph, offset, (uint8_t)(1 << offset % 8));
        scratch_release(mark);
    }
}

EDIT(pack_dims_and_slash_names)
{
    graph->packed_dims = true;
    SET(TENSOR(Q ".scales")->name, "/model/layers.1/attn/q_proj/MatMulNBits/scales");
    SET(NODE(Q_NODE)->inputs[1], "/model/layers.1/attn/q_proj/MatMulNBits/qweight");
    SET(TENSOR(DOWN ".qzeros")->location, "./model_jit.onnx.data");
    SET(TENSOR(EMBEDDING)->offset, "");
    SET(TENSOR(HEAD ".bias")->length, "");
    npu_add_filled(graph, "/model/constants/shape", NPU_ONNX_I32, (uint64_t[]){2, 0}, 1);
}

TEST(every_spelling_of_a_graph_reads_alike)
{
    expect_readable(edited(NPU_HYBRID, pack_dims_and_slash_names));
}

EDIT(leave_stale_external_keys)
{
    struct npu_initializer *norm = TENSOR("model.layers.1.input_layernorm.weight");
    expect(norm->raw);
    SET(norm->location, TENSOR(EMBEDDING)->location);
    SET(norm->offset, TENSOR(EMBEDDING)->offset);
    SET(norm->length, text("%" PRIu64, norm->size));
}

TEST(external_keys_count_only_where_the_data_is_external)
{
    struct npu_spec spec = edited(NPU_HYBRID, leave_stale_external_keys);
    spec.inline_bytes = 1024;
    expect_readable(spec);
}

EDIT(swap_branches)
{
    for (struct npu_initializer *tensor = graph->initializers; tensor; tensor = tensor->next)
        tensor->scope = tensor->scope == NPU_THEN ? NPU_ELSE : NPU_THEN;
}

EDIT(add_a_prompt_embedding)
{
    graph->scope = NPU_ELSE;
    npu_add_filled(graph, EMBEDDING, NPU_ONNX_F16, (uint64_t[]){200, 256, 0}, 1);
}

TEST(the_branch_with_bytes_wins_and_then_the_one_token_branch)
{
    expect_readable(edited(NPU_1_9, swap_branches));
    expect_readable(edited(NPU_1_9, add_a_prompt_embedding));
}

EDIT(nest_16_deep)
{
    graph->extra_depth = 14;
}

EDIT(nest_17_deep)
{
    graph->extra_depth = 15;
}

TEST(nesting_has_a_limit)
{
    expect_readable(edited(NPU_1_9, nest_16_deep));
    build(edited(NPU_1_9, nest_17_deep));
    expect_refusal("limit-exceeded", "16");
}

/* clang-format off */
EDIT(drop_embedding) { TENSOR(EMBEDDING)->scope = NPU_DROPPED; }
EDIT(integer_embedding) { TENSOR(EMBEDDING)->data_type = NPU_ONNX_I8; }
EDIT(wider_embedding) { TENSOR(EMBEDDING)->data_type = NPU_ONNX_F32; }
EDIT(reshaped_embedding) { TENSOR(EMBEDDING)->dims[0] = 100, TENSOR(EMBEDDING)->dims[1] = 512; }
EDIT(huge_embedding) { TENSOR(EMBEDDING)->dims[0] = UINT64_MAX; }
EDIT(parent_location) { SET(TENSOR(EMBEDDING)->location, "../pack/model.onnx.data"); }
EDIT(absolute_location) { SET(TENSOR(EMBEDDING)->location, "/model.onnx.data"); }
EDIT(negative_offset) { SET(TENSOR(EMBEDDING)->offset, "-1"); }
EDIT(far_offset) { SET(TENSOR(EMBEDDING)->offset, "999999999999999999"); }
EDIT(far_rope_table) { SET(TENSOR("sin_cache")->offset, "99999999"); }
EDIT(overlap) { SET(TENSOR(Q ".qzeros")->offset, TENSOR(Q ".scales")->offset); }
EDIT(signed_codes) { TENSOR(Q ".qweight")->data_type = NPU_ONNX_I8; }
EDIT(integer_scales) { TENSOR(Q ".scales")->data_type = NPU_ONNX_I32; }
EDIT(float_zeros) { TENSOR(DOWN ".qzeros")->data_type = NPU_ONNX_F16; }
EDIT(integer_bias) { TENSOR(Q ".bias")->data_type = NPU_ONNX_I32; }
EDIT(eight_bits) { npu_set_attribute(NODE(Q_NODE), "bits", 8); }
EDIT(other_group) { npu_set_attribute(NODE(Q_NODE), "block_size", 64); }
EDIT(odd_group) { npu_set_attribute(NODE(Q_NODE), "block_size", 127); }
EDIT(group_index) { SET(NODE(Q_NODE)->inputs[4], "cos_cache"); }
EDIT(drop_zeros) { TENSOR(Q ".qzeros")->scope = NPU_DROPPED; }
EDIT(drop_scales) { TENSOR(DOWN ".scales")->scope = NPU_DROPPED; }
EDIT(drop_norm) { TENSOR("model.layers.1.input_layernorm.weight")->scope = NPU_DROPPED; }
/* clang-format on */

TEST(each_fault_of_a_graph_is_refused_alone)
{
    static const struct {
        enum npu_line line;
        void (*edit)(struct npu_graph *);
        const char *code, *part;
    } rows[] = {
        {NPU_1_9, drop_embedding, "missing-tensor", EMBEDDING},
        {NPU_1_9, integer_embedding, "unsupported-type", "data type 3"},
        {NPU_1_9, wider_embedding, "size-mismatch", "204800"},
        {NPU_1_9, reshaped_embedding, "witness-conflict", "hidden_size"},
        {NPU_1_9, huge_embedding, "bad-graph", "impossible shape"},
        {NPU_1_9, parent_location, "unsafe-path", "../pack"},
        {NPU_1_9, absolute_location, "unsafe-path", "/model.onnx.data"},
        {NPU_1_9, negative_offset, "bad-graph", "decimal"},
        {NPU_1_9, far_offset, "truncated", EMBEDDING},
        {NPU_1_9, far_rope_table, "truncated", "sin_cache"},
        {NPU_HYBRID, overlap, "bad-offset", "overlaps"},
        {NPU_HYBRID, signed_codes, "unsupported-type", "qweight"},
        {NPU_HYBRID, integer_scales, "unsupported-type", "scales"},
        {NPU_HYBRID, float_zeros, "unsupported-type", "qzeros"},
        {NPU_HYBRID, integer_bias, "unsupported-type", "bias"},
        {NPU_HYBRID, eight_bits, "unsupported-type", "8-bit"},
        {NPU_HYBRID, other_group, "size-mismatch", "groups of 64"},
        {NPU_HYBRID, odd_group, "size-mismatch", "no 4-bit matrix"},
        {NPU_HYBRID, group_index, "unsupported-type", "group index"},
        {NPU_HYBRID, drop_zeros, "missing-tensor", "zero points"},
        {NPU_HYBRID, drop_scales, "missing-tensor", "no scales"},
        {NPU_HYBRID, drop_norm, "missing-tensor", "input_layernorm"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%zu", i);
        build(edited(rows[i].line, rows[i].edit));
        expect_refusal(rows[i].code, rows[i].part);
    }
}

TEST(a_cut_data_file_is_reported_once)
{
    const struct fixture *pack = build(edited(NPU_HYBRID, NULL));
    resize_file(pack->graph_data, file_size(pack->graph_data) / 2);
    expect_count(count_findings(expect_codes(measure("pack"), "truncated"), "truncated"), 1);
}

TEST(fused_rows_must_add_up)
{
    struct npu_spec spec = bare(edited(NPU_HYBRID, NULL));
    spec.fused_qkv = true;
    build(spec);
    edit_text("pack/genai_config.json", "value_heads\": 2", "value_heads\": 1");
    expect_refusal("shape-mismatch", "768", "576");
}

/* With as many tokens as rows of q, the first matmul has the head's shape. */
EDIT(add_a_matmul_like_the_head)
{
    struct npu_node *first = NODE("/length"), *head = NODE("/lm_head/MatMulNBits");
    struct npu_node *next = first->next;
    *first = *head;
    first->next = next;
    graph->scope = NPU_THEN;
    SET(first->name, Q_NODE);
    SET(first->inputs[1], Q ".qweight");
    npu_add_filled(graph, Q ".qweight", NPU_ONNX_U8, (uint64_t[]){384, 2, 64, 0}, 0x77);
}

TEST(the_head_is_not_just_the_first_matmul)
{
    struct npu_spec spec = edited(NPU_1_9, add_a_matmul_like_the_head);
    spec.dims.vocab = 384;
    spec.head = NPU_HEAD_IN_GRAPH;
    expect_readable(spec);
}

EDIT(drop_matmuls)
{
    for (struct npu_node *node = graph->nodes; node; node = node->next)
        node->scope = NPU_DROPPED;
    for (struct npu_initializer *tensor = graph->initializers; tensor; tensor = tensor->next)
        tensor->scope = strstr(tensor->name, "MatMul") ? NPU_DROPPED : tensor->scope;
}

TEST(another_kind_of_onnx_model_is_unsupported_and_not_damaged)
{
    const struct fixture *pack = build(edited(NPU_ONNX, drop_matmuls));
    expect_refusal("unsupported-format", "without MatMulNBits");
    remove_tree("pack/genai_config.json");
    write_text(pack->graph, "\xff\xff something else");
    expect_refusal("unsupported-format", "not an ONNX model");
}

EDIT(widen_to_eight_bits)
{
    TENSOR(DOWN ".qweight")->scope = NPU_DROPPED;
    npu_add_filled(graph, DOWN ".qweight", NPU_ONNX_U8, (uint64_t[]){256, 5, 128, 0}, 0x78);
}

TEST(a_matrix_without_a_node_takes_its_width_from_the_dimensions)
{
    struct npu_spec spec = edited(NPU_HYBRID, widen_to_eight_bits);
    spec.family = "unknown";
    spec.symmetric = true;
    build(spec);
    expect_refusal("shape-mismatch", "down_proj", "1280", "640");
    spec = edited(NPU_HYBRID, NULL);
    spec.dims.intermediate = 600;
    expect_readable(spec);
}

/* clang-format off */
EDIT(drop_nodeless_zeros) { TENSOR(DOWN ".qzeros")->scope = NPU_DROPPED; }
EDIT(drop_first_zeros) { TENSOR("model.layers.0.mlp.up_proj.MatMulNBits.qzeros")->scope = NPU_DROPPED; }
EDIT(drop_codes) { TENSOR(Q ".qweight")->scope = NPU_DROPPED; }
EDIT(name_placeholder_zeros) { SET(NODE(Q_NODE)->inputs[3], Q ".qzeros.empty"); }
/* clang-format on */

TEST(no_part_of_a_matrix_is_lost_silently_in_any_family)
{
    struct npu_spec spec = edited(NPU_HYBRID, name_placeholder_zeros);
    spec.family = "unknown";
    expect_readable(spec);
    void (*const edits[])(struct npu_graph *) = {drop_nodeless_zeros, drop_first_zeros, drop_codes};
    for (size_t i = 0; i < COUNT(edits); i++) {
        spec.edit_graph = edits[i];
        build(spec);
        expect_refusal("missing-tensor", i < 2 ? "qzeros" : "codes");
    }
}

/* clang-format off */
EDIT(drop_bias) { TENSOR(Q ".bias")->scope = NPU_DROPPED; }
/* clang-format on */

TEST(a_familys_biases_may_be_zeros_but_not_absent)
{
    struct npu_spec spec = edited(NPU_HYBRID, drop_bias);
    build(spec);
    expect_refusal("missing-tensor", "layers.1.self_attn.q_proj.bias");
    spec = edited(NPU_HYBRID, NULL);
    spec.qkv_bias = false;
    expect_readable(spec);
}

EDIT(list_the_zeros)
{
    TENSOR(Q ".qzeros")->scope = NPU_DROPPED;
    graph->inline_bytes = 384;
    npu_add_filled(graph, Q ".qzeros", NPU_ONNX_U8, (uint64_t[]){384, 0}, 0x77)->as_numbers = true;
}

TEST(a_list_of_numbers_is_not_taken_for_raw_bytes)
{
    build(edited(NPU_HYBRID, list_the_zeros));
    expect_refusal("unsupported-format", "qzeros", "raw data");
}

EDIT(leave_the_head_unquantised)
{
    for (struct npu_initializer *tensor = graph->initializers; tensor; tensor = tensor->next)
        tensor->scope = pt_after_prefix(tensor->name, "lm_head") ? NPU_DROPPED : tensor->scope;
    NODE("/lm_head/MatMul_Q4")->scope = NPU_DROPPED;
    FILE *stream = npu_begin_tensor(graph, "lm_head.MatMul.weight", NPU_ONNX_F32, (uint64_t[]){256, 200, 0});
    for (int i = 0; i < 256 * 200; i++)
        fwrite(&(float){(float)i}, sizeof(float), 1, stream);
    npu_end_tensor(graph, stream);
}

TEST(an_unquantised_matmul_is_transposed_back)
{
    build(edited(NPU_ONNX, leave_the_head_unquantised));
    const float *head = floats_of(expect_clean(expect_restores()), "lm_head.weight");
    for (int row = 0; row < 200; row++) {
        for (int column = 0; column < 256; column++)
            expect(head[row * 256 + column] == (float)(column * 200 + row));
    }
}

EDIT(number_the_initializers)
{
    struct npu_node *node = NODE("/model/layers.1/mlp/up_proj/MatMul_Q4");
    static const char *const names[] = {"", "onnx::MatMul_7_Q4", "onnx::MatMul_7_scales",
                                        "onnx::MatMul_7_zero_points"};
    for (int i = 1; i <= 3; i++) {
        SET(TENSOR(node->inputs[i])->name, names[i]);
        SET(node->inputs[i], names[i]);
    }
}

TEST(a_numbered_initializer_takes_its_nodes_name)
{
    expect_readable(edited(NPU_ONNX, number_the_initializers));
}

/* clang-format off */
EDIT(slide_embedding) { SET(TENSOR(EMBEDDING)->offset, "9016"); }
EDIT(share_rope_table) { SET(TENSOR("sin_cache")->offset, TENSOR("cos_cache")->offset); }
/* clang-format on */

TEST(an_offset_may_not_run_into_a_tensor_that_is_not_imported)
{
    expect_readable(edited(NPU_1_9, share_rope_table));
    build(edited(NPU_1_9, slide_embedding));
    expect_refusal("bad-offset", EMBEDDING, "9016", "sin_cache", "9216");
}

EDIT(lose_the_placeholder_s_zeros)
{
    name_placeholder_zeros(graph);
    TENSOR(Q ".qzeros")->scope = NPU_DROPPED;
}

TEST(a_placeholder_does_not_excuse_lost_zero_points)
{
    build(edited(NPU_HYBRID, lose_the_placeholder_s_zeros));
    expect_refusal("missing-tensor", Q ".qzeros", "although");
}

EDIT(name_as_neural_compressor)
{
    static const char *const names[][2] = {{"qweight", "Q4G128"}, {"scales", "scale"}, {"qzeros", "zp"}};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *name = text("model.layers.1.attn.q_proj.MatMul.weight_%s", names[i][1]);
        SET(TENSOR(text(Q ".%s", names[i][0]))->name, name);
        SET(NODE(Q_NODE)->inputs[1 + i], name);
    }
}

TEST(codes_may_have_their_group_size_in_their_name)
{
    expect_readable(edited(NPU_HYBRID, name_as_neural_compressor));
}

EDIT(add_gemma_s_norm)
{
    npu_add_filled(graph, "model.layers.0.pre_feedforward_layernorm.weight", NPU_ONNX_F16,
                   (uint64_t[]){256, 0}, 1);
}

TEST(gemma_is_known_by_its_norms)
{
    build(edited(NPU_HYBRID, add_gemma_s_norm));
    expect_refusal("unsupported-line", "gemma", "plus 1");
}

EDIT(drop_the_embedding)
{
    TENSOR(EMBEDDING)->scope = NPU_DROPPED;
}

EDIT(embed_by_the_head)
{
    drop_the_embedding(graph);
    SET(npu_add_node(graph, "Reshape", "/model/embed_tokens/Reshape")->inputs[0], HEAD ".qweight");
}

TEST(a_graph_shows_that_its_head_is_its_embedding)
{
    build(bare(edited(NPU_HYBRID, drop_the_embedding)));
    expect_refusal("missing-tensor", EMBEDDING);
    build(bare(edited(NPU_HYBRID, embed_by_the_head)));
    expect_clean(verify("pack"));
}

EDIT(turn_a_float_head)
{
    leave_the_head_unquantised(graph);
    drop_the_embedding(graph);
    SET(npu_add_node(graph, "Transpose", "/turn")->inputs[0], "lm_head.MatMul.weight");
}

EDIT(embed_by_a_float_head)
{
    turn_a_float_head(graph);
    SET(npu_add_node(graph, "Gather", "/embed")->inputs[0], "/turn/output_0");
}

TEST(a_float_head_is_the_embedding_if_its_transpose_is_gathered)
{
    build(bare(edited(NPU_ONNX, turn_a_float_head)));
    expect_refusal("missing-tensor", EMBEDDING);
    build(bare(edited(NPU_ONNX, embed_by_a_float_head)));
    expect_clean(expect_restores());
}

#define UP_NODE "/model/layers.1/mlp/up_proj/MatMul_Q4"

EDIT(prepack)
{
    npu_set_attribute(NODE(UP_NODE), "weight_prepacked", 1);
}

EDIT(say_that_nothing_is_prepacked)
{
    npu_set_attribute(NODE(UP_NODE), "weight_prepacked", 0);
}

TEST(prepacked_codes_are_kept_and_not_exported)
{
    build(edited(NPU_ONNX, say_that_nothing_is_prepacked));
    expect_exit(packtool("export", "pack", "--to=safetensors", "-o", "plain"), 0);
    build(edited(NPU_ONNX, prepack));
    expect_finding(expect_restores(), "own-runtime", "weight_prepacked");
    expect_contains(expect_exit(packtool("export", "pack", "--to=safetensors", "-o", "out"), 3)->err,
                    "own-runtime");
    expect_exit(packtool("export", "out.pack", "--to=safetensors", "-o", "out"), 3);
    expect(!exists("out"));
}

RUN(CASE(the_graph_cut_at_every_length_is_refused), CASE(a_flipped_byte_of_a_graph_gets_a_verdict),
    CASE(every_spelling_of_a_graph_reads_alike), CASE(external_keys_count_only_where_the_data_is_external),
    CASE(the_branch_with_bytes_wins_and_then_the_one_token_branch), CASE(nesting_has_a_limit),
    CASE(each_fault_of_a_graph_is_refused_alone), CASE(a_cut_data_file_is_reported_once),
    CASE(fused_rows_must_add_up), CASE(the_head_is_not_just_the_first_matmul),
    CASE(another_kind_of_onnx_model_is_unsupported_and_not_damaged),
    CASE(a_matrix_without_a_node_takes_its_width_from_the_dimensions),
    CASE(no_part_of_a_matrix_is_lost_silently_in_any_family),
    CASE(a_familys_biases_may_be_zeros_but_not_absent), CASE(a_list_of_numbers_is_not_taken_for_raw_bytes),
    CASE(an_unquantised_matmul_is_transposed_back), CASE(a_numbered_initializer_takes_its_nodes_name),
    CASE(an_offset_may_not_run_into_a_tensor_that_is_not_imported),
    CASE(a_placeholder_does_not_excuse_lost_zero_points), CASE(codes_may_have_their_group_size_in_their_name),
    CASE(gemma_is_known_by_its_norms), CASE(a_graph_shows_that_its_head_is_its_embedding),
    CASE(a_float_head_is_the_embedding_if_its_transpose_is_gathered),
    CASE(prepacked_codes_are_kept_and_not_exported))
