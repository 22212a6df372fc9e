/* Bytes that are in no tensor come back too, and a container notices damage to them. */
#include "tests/formats/npu/builder/fconst.h"
#include "tests/formats/npu/fixture.h"

static struct npu_spec one_layer(uint64_t group)
{
    struct npu_spec spec = bare(small(NPU_1_9, NPU_NO_NORMS));
    spec.dims = (struct npu_dimensions){128, 4, 2, 32, 128, 1, 70};
    spec.positions = 2;
    spec.group = group;
    spec.qkv_bias = group == 128;
    spec.family = spec.qkv_bias ? "qwen2" : "llama";
    return spec;
}

/* The patch is reported, changes neither a weight nor the id, and survives a second container. */
static void expect_patch_kept(const struct fixture *pack, uint64_t offset)
{
    const void *mark = scratch_mark();
    const char *id = content_id(expect_clean(verify("pack")));
    flip_bits(pack->fconst, offset, 0x5A);
    struct outcome *outcome = expect_codes(expect_restores(), "nonzero-padding");
    expect_text(content_id(outcome), id);
    expect_weights(measure("out.pack"), &pack->spec);
    remove_tree("again.pack");
    expect_text(content_id(import("out.pack", "again.pack")), id);
    expect_same_files("again.pack", "out.pack");
    flip_bits(pack->fconst, offset, 0x5A);
    scratch_release(mark);
}

static void for_each_tile_kind(uint64_t (*place)(struct npu_tile tile, bool last))
{
    static const enum npu_role roles[] = {NPU_Q, NPU_GATE, NPU_DOWN, NPU_HEAD};
    for (uint64_t group = 32; group <= 128; group *= 4) {
        const struct fixture *pack = build(one_layer(group));
        for (size_t i = 0; i < 2 * COUNT(roles); i++) {
            name_row("group %" PRIu64 ", row %zu", group, i);
            struct npu_tile tile = npu_tile(128, group, roles[i / 2] == NPU_GATE);
            uint64_t offset = place(tile, i % 2);
            if (offset)
                expect_patch_kept(pack, offset_of(pack, roles[i / 2], 0) + i % 2 * tile.bytes + offset);
        }
    }
}

static uint64_t after_the_zero_points(struct npu_tile tile, bool last)
{
    return last ? tile.bytes - 2 * tile.slots - 1 : tile.lead + tile.codes + tile.slots / 2;
}

TEST(zero_point_padding_is_kept)
{
    for_each_tile_kind(after_the_zero_points);
}

static uint64_t after_the_biases(struct npu_tile tile, bool last)
{
    return tile.group != 128 ? 0 : last ? tile.lead - 1 : 2 * tile.slots;
}

TEST(the_rest_of_the_lead_is_kept)
{
    for_each_tile_kind(after_the_biases);
}

/* Of 70 rows, the second tile has 6. Slots 6 and 7 share a byte of codes, and another of zero points. */
TEST(the_heads_padding_rows_are_kept)
{
    for (uint64_t group = 32; group <= 128; group *= 4) {
        const struct fixture *pack = build(one_layer(group));
        struct npu_tile tile = npu_tile(128, group, false);
        const uint64_t offsets[] = {3, tile.codes + 3, tile.codes + 64 + 12, tile.cell,
                                    tile.bytes - tile.lead - 1};
        for (size_t i = 0; i < COUNT(offsets); i++) {
            name_row("group %" PRIu64 ", row %zu", group, i);
            expect_patch_kept(pack, offset_of(pack, NPU_HEAD, 0) + tile.bytes + tile.lead + offsets[i]);
        }
    }
}

TEST(a_padding_row_that_shares_its_bytes_with_a_real_one_is_kept)
{
    struct npu_spec spec = one_layer(128);
    spec.dims.vocab = 65;
    const struct fixture *pack = build(spec);
    struct npu_tile tile = npu_tile(128, 128, false);
    flip_bits(pack->fconst, offset_of(pack, NPU_HEAD, 0) + tile.bytes + tile.lead, 0xF0);
    flip_bits(pack->fconst, offset_of(pack, NPU_HEAD, 0) + tile.bytes + tile.lead + tile.codes, 0xF0);
    expect_weights(expect_codes(expect_restores(), "nonzero-padding"), &spec);
}

TEST(the_spacer_is_kept_and_not_required)
{
    const struct fixture *pack = build(one_layer(128));
    patch_file(pack->fconst, pack->built.spacer, "\x02\x00\x07", 3);
    expect_weights(expect_restores(), &pack->spec);
}

/* Three groups a row leave half a byte of zero points over. */
TEST(a_graphs_padding_is_kept)
{
    struct npu_spec spec = small(NPU_ONNX, NPU_NO_NORMS);
    spec.dims = (struct npu_dimensions){72, 4, 2, 16, 96, 1, 33};
    spec.group = 32;
    const struct fixture *pack = build(spec);
    const char *id = content_id(verify("pack"));
    uint64_t zeros = file_size(pack->graph_data) - 33 * 2, codes = zeros - 33 * 3 * 2 - 33 * 48;
    flip_bits(pack->graph_data, zeros + 1, 0x80);
    flip_bits(pack->graph_data, codes + 47, 0xFF);
    expect_text(content_id(expect_weights(expect_codes(expect_restores(), ""), &spec)), id);
}

TEST(a_container_imports_as_itself)
{
    for (int row = 0; row < 2; row++) {
        begin_row("%d", row);
        struct npu_spec spec = small(row ? NPU_HYBRID : NPU_1_9, NPU_NO_NORMS);
        spec.fused_qkv = spec.symmetric = row;
        build(spec);
        expect_clean(import("pack", "first.pack"));
        expect_clean(run_job(
            (struct job){IMPORT, .path = "first.pack", .output = "second.pack", .run.compare_all = true}));
        expect_same_files("second.pack", "first.pack");
    }
}

TEST(the_container_is_the_same_on_any_threads_and_decoders)
{
    build(small(NPU_1_9, NPU_SPLIT_NORMS));
    expect_exit(
        packtool("import", "pack", "-o", "a.pack", "--threads", "1", "--cpu", "portable", "--verify", "full"),
        0);
    expect_exit(packtool("import", "pack", "-o", "b.pack", "--threads", "5"), 0);
    expect_same_files("a.pack", "b.pack");
}

/* Planes are sampled, as one digest covers each; the reserved entries at the end are tried more closely. */
TEST(a_flipped_byte_of_a_patched_container_is_noticed)
{
    const struct fixture *pack = build(one_layer(128));
    flip_bits(pack->fconst, offset_of(pack, NPU_O, 0) + 4352 + 2048 + 20, 0x5A);
    flip_bits(pack->fconst, offset_of(pack, NPU_GATE, 0) + 300, 0x5A);
    expect_codes(import("pack", "out.pack"), "nonzero-padding");
    struct bytes container = read_file("out.pack");
    for (uint64_t offset = 0; offset < container.size; offset++) {
        bool is_patch = container.data[offset] == 0x5A &&
                        (container.data[offset - 1] == 0 || container.data[offset + 1] == 0);
        if (!is_patch && offset % (offset + 30000 < container.size ? 509 : 61) != 0)
            continue;
        const void *mark = scratch_mark();
        flip_bits("out.pack", offset, (uint8_t)(1 << offset % 8));
        name_row("byte %" PRIu64 " of %zu", offset, container.size);
        expect(!pt_findings_ok(&verify("out.pack")->findings));
        expect(!pt_findings_ok(&restore("out.pack", "restored")->findings));
        flip_bits("out.pack", offset, (uint8_t)(1 << offset % 8));
        scratch_release(mark);
    }
    expect(!exists("restored"));
}

RUN(CASE(zero_point_padding_is_kept), CASE(the_rest_of_the_lead_is_kept),
    CASE(the_heads_padding_rows_are_kept), CASE(a_padding_row_that_shares_its_bytes_with_a_real_one_is_kept),
    CASE(the_spacer_is_kept_and_not_required), CASE(a_graphs_padding_is_kept),
    CASE(a_container_imports_as_itself), CASE(the_container_is_the_same_on_any_threads_and_decoders),
    CASE(a_flipped_byte_of_a_patched_container_is_noticed))
