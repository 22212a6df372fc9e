/* Where the Token file ends. */
#include "tests/formats/npu/builder/fconst.h"
#include "tests/formats/npu/fixture.h"

/* Each cut is tried with all the witnesses and with the file alone, in both generations. */
static struct fixture *build_row(int row)
{
    name_row("%d", row);
    struct npu_spec spec = small(row % 2 ? NPU_1_8 : NPU_1_9, NPU_NO_NORMS);
    return build(row < 2 ? spec : bare(spec));
}

TEST(a_file_cut_in_a_block)
{
    for (int row = 0; row < 4; row++) {
        const struct fixture *pack = build_row(row);
        resize_file(pack->fconst, offset_of(pack, NPU_DOWN, 3) + 1);
        expect_refusal("truncated", "in a block", "3 of its 5 blocks");
        resize_file(pack->fconst, offset_of(pack, NPU_V, 0));
        expect_refusal("truncated", "in a block", "0 of its 5 blocks");
        resize_file(pack->fconst, 63);
        expect_refusal("truncated", "63 bytes");
    }
}

TEST(a_file_cut_at_a_block_boundary)
{
    for (int row = 0; row < 4; row++) {
        const struct fixture *pack = build_row(row);
        resize_file(pack->fconst, 5 * pack->built.stride);
        expect_refusal("truncated", "5 of its 5 blocks");
        resize_file(pack->fconst, 4 * pack->built.stride);
        expect_refusal("truncated", "at a block boundary", "4 of its 5 blocks");
    }
}

TEST(a_file_cut_in_the_head)
{
    for (int row = 0; row < 4; row++) {
        const struct fixture *pack = build_row(row);
        uint64_t head = offset_of(pack, NPU_HEAD, 0), whole = pack->built.fconst_bytes;
        const uint64_t sizes[] = {whole - 1, head + 3 * npu_tile(256, 128, false).bytes, head + 1};
        for (size_t i = 0; i < COUNT(sizes); i++) {
            resize_file(pack->fconst, sizes[i]);
            expect_refusal("truncated", "lm_head.weight", decimal(sizes[i]), decimal(whole));
        }
        resize_file(pack->fconst, head);
        expect_refusal("truncated", "lm_head.weight", "the graph has no head");
        resize_file(pack->fconst, head - 1);
        expect_refusal("truncated", "in the final norm");
    }
}

TEST(a_head_cut_to_the_size_of_the_other_group_is_still_cut)
{
    struct npu_spec spec = bare(small(NPU_1_9, NPU_NO_NORMS));
    spec.dims.hidden = 512;
    spec.head_group = 32;
    const struct fixture *pack = build(spec);
    resize_file(pack->fconst, offset_of(pack, NPU_HEAD, 0) + 4 * npu_tile(512, 128, false).bytes);
    expect_refusal("truncated", "groups of 32");
}

TEST(only_zeros_may_follow_the_head)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.zero_run = 200000;
    const struct fixture *pack = build(spec);
    expect_clean(measure("pack"));
    flip_bits(pack->fconst, pack->built.fconst_bytes - 1, 1);
    expect_refusal("trailing-bytes", decimal(pack->built.fconst_bytes - 1));
}

TEST(the_state_file_knows_the_length_of_the_zero_run)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.zero_run = 1000;
    const struct fixture *pack = build(spec);
    uint64_t size = pack->built.fconst_bytes;
    resize_file(pack->fconst, size + 1);
    expect_refusal("witness-conflict", decimal(size), decimal(size + 1));
    resize_file(pack->fconst, size - 1);
    expect_refusal("truncated", decimal(size), decimal(size - 1));

    /* One that does not parse, or that describes another file, abstains. */
    struct bytes saved = read_file(pack->state);
    resize_file(pack->state, saved.size - 1);
    expect_clean(measure("pack"));
    saved.data[saved.size - 12] ^= 1;
    write_file(pack->state, saved);
    expect_clean(measure("pack"));
}

TEST(metadata_that_contradicts_the_heads_group_is_refused)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    const char *metadata = read_text(build(spec)->metadata);
    spec.head_group = 32;
    write_text(build(spec)->metadata, metadata);
    expect_refusal("witness-conflict", "head_group_size", "128", "32");
}

TEST(a_head_group_that_does_not_divide_the_width_is_unknown)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims.hidden = 320;
    spec.group = 32;
    spec.qkv_bias = false;
    const struct fixture *pack = build(spec);
    expect_clean(measure("pack"));
    edit_text(pack->metadata, "\"32\"]}}}\n]", "\"128\"]}}}\n]");
    put_zeros(pack->fconst, offset_of(pack, NPU_HEAD, 0), 4 * npu_tile(320, 32, false).bytes);
    resize_file(pack->fconst, offset_of(pack, NPU_HEAD, 0) + 1);
    expect_refusal("unsupported-line", "groups of 128", "hidden_size");
}

/* A block starts as the final norm does, so every header that such a config predicts is there. */
TEST(a_config_with_too_few_layers_is_refused)
{
    struct npu_spec spec = bare(small(NPU_1_9, NPU_NO_NORMS));
    spec.head = NPU_HEAD_IN_GRAPH;
    build(spec);
    edit_text("pack/genai_config.json", "\"num_hidden_layers\": 5", "\"num_hidden_layers\": 4");
    expect_refusal("witness-conflict", "num_hidden_layers", "4", "5");
    edit_text("pack/genai_config.json", "\"num_hidden_layers\": 4", "\"num_hidden_layers\": 6");
    expect_refusal("truncated", "5 of its 6 blocks");
}

TEST(a_lost_head_is_noticed_even_if_the_graph_has_a_copy)
{
    struct npu_spec spec = small(NPU_1_8, NPU_NO_NORMS);
    spec.head = NPU_HEAD_IN_BOTH;
    spec.state = false;
    const struct fixture *pack = build(spec);
    resize_file(pack->fconst, offset_of(pack, NPU_HEAD, 0));
    expect_refusal("truncated", "lm_head.weight", "operator list");
    remove_tree(pack->metadata);
    expect_clean(measure("pack"));
}

RUN(CASE(a_file_cut_in_a_block), CASE(a_file_cut_at_a_block_boundary), CASE(a_file_cut_in_the_head),
    CASE(a_head_cut_to_the_size_of_the_other_group_is_still_cut), CASE(only_zeros_may_follow_the_head),
    CASE(the_state_file_knows_the_length_of_the_zero_run),
    CASE(metadata_that_contradicts_the_heads_group_is_refused),
    CASE(a_head_group_that_does_not_divide_the_width_is_unknown),
    CASE(a_config_with_too_few_layers_is_refused), CASE(a_lost_head_is_noticed_even_if_the_graph_has_a_copy))
