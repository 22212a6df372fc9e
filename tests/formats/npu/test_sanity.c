/* What the reports say, and the witnesses that only warn. */
#include "tests/formats/npu/builder/fconst.h"
#include "tests/formats/npu/builder/onnx.h"
#include "tests/formats/npu/fixture.h"

static struct npu_spec two_layers(enum npu_line line, enum npu_norms norms)
{
    struct npu_spec spec = small(line, norms);
    spec.dims.layers = 2;
    return spec;
}

TEST(every_tile_is_counted)
{
    build(small(NPU_1_9, NPU_NO_NORMS));
    expect_contains(packtool("verify", "pack", "-v")->out,
                    "80/80 attention tiles and 70/70 MLP groups survive decode and encode byte for byte");
    struct command *command = expect_exit(packtool("verify", "pack", "--json", "--strict"), 0);
    expect_json(command, "bytes.proof", "round-trip");
    expect_json(command, "bytes.units.2", "{\"name\":\"head tiles\",\"survived\":4,\"total\":4}");
}

TEST(measure_shows_the_block_and_where_the_bytes_go)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_SPLIT_NORMS));
    const uint64_t *at = pack->built.at;
    const struct {
        const char *name;
        uint64_t offset, tiles;
    } records[] = {{"input norm", 0, 0},
                   {"q", at[NPU_Q], 6},
                   {"k", at[NPU_K], 3},
                   {"v", at[NPU_V], 3},
                   {"k norm", at[NPU_K_NORM], 0},
                   {"q norm", at[NPU_Q_NORM], 0},
                   {"marker", pack->built.marker, 0},
                   {"o", at[NPU_O], 4},
                   {"post-attention norm", at[NPU_POST_NORM], 0},
                   {"gate and up", at[NPU_GATE], 10},
                   {"spacer", pack->built.spacer, 0},
                   {"down", at[NPU_DOWN], 4}};
    struct command *command = expect_exit(packtool("measure", "pack", "--json", "--keep-all"), 0);
    const char *report = expect_exit(packtool("measure", "pack", "-v"), 0)->out;
    for (size_t i = 0; i < COUNT(records); i++) {
        expect_json(command, text("block_map.%zu.record", i), records[i].name);
        expect_json(command, text("block_map.%zu.offset", i), decimal(records[i].offset));
        expect_json(command, text("block_map.%zu.tiles", i), decimal(records[i].tiles));
        expect_contains(report, records[i].name);
    }
    static const char *const words[] = {"header_off",     "stride_without_marker", "second_header",
                                        "marker spacing", "epsilon vote",          "second copy"};
    for (size_t i = 0; i < COUNT(words); i++)
        expect_contains(report, words[i]);

    double unaccounted = 0;
    const cJSON *item;
    cJSON_ArrayForEach (item, json_at(command->json, "files"))
        unaccounted += json_at(item, "bytes")->valuedouble;
    cJSON_ArrayForEach (item, json_at(command->json, "account"))
        unaccounted -= json_at(item, "bytes")->valuedouble;
    expect(unaccounted == 0);
}

TEST(dump_gives_the_builders_values)
{
    struct npu_spec spec = two_layers(NPU_1_8, NPU_NO_NORMS);
    build(spec);
    struct npu_tensor up = npu_tensor(&spec, NPU_UP, 1);
    expect_json(expect_exit(packtool("dump", "pack", up.name, "-o", "up.npy", "--json"), 0), "tensor.codec",
                "affine");
    float last_row[256];
    npu_expected_row(&spec, &up, up.rows - 1, last_row);
    struct bytes dumped = read_file("up.npy");
    assert_memory_equal(dumped.data + dumped.size - sizeof last_row, last_row, sizeof last_row);
}

TEST(a_bias_exists_if_any_of_its_values_is_not_zero)
{
    const struct fixture *pack = build(two_layers(NPU_1_9, NPU_SPLIT_NORMS));
    struct npu_tile tile = npu_tile(256, 128, true);
    patch_file(pack->fconst, offset_of(pack, NPU_GATE, 1) + 9 * tile.bytes + tile.cell + 2 * 63, "\x20\xc0",
               2);
    const struct outcome *outcome = expect_clean(expect_restores());
    expect_count(outcome->pack.tensors.count, 2 * 11 + 3 + 1);
    float expected[640] = {[639] = -2.5F};
    assert_memory_equal(floats_of(outcome, "model.layers.1.mlp.up_proj.bias"), expected, sizeof expected);
}

TEST(scales_and_gains_must_be_finite_and_gains_not_zero)
{
    struct npu_spec spec = two_layers(NPU_1_9, NPU_NO_NORMS);
    const struct fixture *pack = build(spec);
    patch_file(pack->fconst, offset_of(pack, NPU_INPUT_NORM, 1) - 2, "\x80\x7f", 2);
    patch_file(pack->fconst, offset_of(pack, NPU_FINAL_NORM, 0) + 64, "\xc1\x7f", 2);
    expect_count(verify("pack")->findings.status, PT_STATUS_DAMAGED);
    const struct outcome *outcome = expect_codes(expect_restores_allowing("non-finite"), "non-finite");
    expect_finding(outcome, "non-finite", "layers.0.mlp.down_proj");
    expect_finding(outcome, "non-finite", "model.norm.weight");

    pack = build(spec);
    put_zeros(pack->fconst, offset_of(pack, NPU_POST_NORM, 1) + 64, 2 * 255);
    expect_clean(verify("pack"));
    put_zeros(pack->fconst, offset_of(pack, NPU_POST_NORM, 1) + 64, 2 * 256);
    expect_refusal("all-zero", "layers.1.post_attention_layernorm");
}

/* Changes the codes or zero points of each cell of the first layer's o. */
static void change_cells(const struct fixture *pack, void (*change)(uint8_t *cell))
{
    struct bytes file = read_file(pack->fconst);
    struct npu_tile tile = npu_tile(384, 128, false);
    for (uint64_t i = 0; i < 4 * 6; i++)
        change(file.data + offset_of(pack, NPU_O, 0) + i / 6 * tile.bytes + tile.lead + i % 6 * tile.cell);
    write_file(pack->fconst, file);
}

static void make_signed(uint8_t *cell)
{
    for (size_t i = 0; i < 2048 + 16; i++)
        cell[i] ^= 0x88;
}

static void mispair_zero_points(uint8_t *cell)
{
    for (uint8_t *pair = cell + 2048; pair < cell + 2048 + 16; pair++)
        *pair = (uint8_t)(*pair << 4 | *pair >> 4);
}

TEST(signed_codes_and_mispaired_zero_points_warn)
{
    struct npu_spec spec = two_layers(NPU_1_9, NPU_NO_NORMS);
    change_cells(build(spec), mispair_zero_points);
    expect_finding(expect_codes(verify("pack"), "odd-codes"), "odd-codes", "layers.0.self_attn.o_proj",
                   "correlate");
    spec.symmetric = true;
    change_cells(build(spec), make_signed);
    expect_finding(expect_codes(verify("pack"), "odd-codes"), "odd-codes", "layers.0.self_attn.o_proj",
                   "signed");
}

TEST(a_tied_head_must_follow_the_embedding)
{
    struct npu_spec spec = two_layers(NPU_1_9, NPU_NO_NORMS);
    for (int tied = 0; tied < 2; tied++) {
        spec.tied = tied;
        build(bare(spec));
        expect_text(fact_of(expect_clean(verify("pack")), "tie_word_embeddings"), tied ? "true" : "false");
    }
    build(spec);
    expect(expect_clean(verify("pack"))->proof.tied_head_correlation > 0.999);
    spec.tied = false;
    build(spec);
    edit_text("pack/config.json", "false", "true");
    expect_codes(verify("pack"), "tied-head-differs");
}

TEST(the_prefill_files_final_norm_is_compared)
{
    build(two_layers(NPU_1_8, NPU_NO_NORMS));
    const struct outcome *outcome = expect_clean(measure("pack"));
    expect_text(fact_of(outcome, "second_copies"), "1/1");
    const char *prefill = text("pack/%s", left_out_of(outcome));
    flip_bits(prefill, file_size(prefill) - 1, 0x80);
    expect_refusal("second-copy-differs", "model.norm.weight", "1 of its 256");
    expect_count(verify("pack")->findings.status, PT_STATUS_DAMAGED);
}

TEST(the_graphs_packed_gains_are_compared)
{
    const struct fixture *pack = build(two_layers(NPU_1_9, NPU_PACKED_NORMS));
    expect_text(fact_of(expect_clean(measure("pack")), "second_copies"), "4/4");
    flip_bits(pack->graph_data, file_size(pack->graph_data) - 1, 0x80);
    expect_refusal("second-copy-differs", "layers.1.self_attn.k_norm");
}

TEST(the_graphs_head_is_compared_and_the_tails_is_imported)
{
    struct npu_spec spec = two_layers(NPU_1_9, NPU_NO_NORMS);
    spec.head = NPU_HEAD_IN_BOTH;
    const struct fixture *pack = build(spec);
    expect_text(fact_of(expect_clean(measure("pack")), "second_copies"), "1/1");
    put_zeros(pack->graph_data, file_size(pack->graph_data) - 20000, 10000);
    expect_count(verify("pack")->findings.status, PT_STATUS_DAMAGED);
    expect_weights(expect_codes(expect_restores_allowing("second-copy-differs"), "second-copy-differs"),
                   &spec);
}

static void spoil_the_copies(struct npu_graph *graph)
{
    npu_find_initializer(graph, "lm_head.MatMulNBits.qzeros")->data_type = NPU_ONNX_F16;
    npu_find_initializer(graph, "model.layers.0.attn.q_norm.layernorm.weight")->data_type = NPU_ONNX_F32;
}

TEST(a_second_copy_that_cannot_be_read_only_warns)
{
    struct npu_spec spec = two_layers(NPU_1_9, NPU_PACKED_NORMS);
    spec.head = NPU_HEAD_IN_BOTH;
    spec.edit_graph = spoil_the_copies;
    build(spec);
    const struct outcome *outcome =
        expect_weights(expect_codes(expect_restores(), "unreadable-witness"), &spec);
    expect_finding(outcome, "unreadable-witness", "qzeros");
    expect_finding(outcome, "unreadable-witness", "q_norm");
    expect_text(fact_of(outcome, "second_copies"), "3/3");
}

RUN(CASE(every_tile_is_counted), CASE(measure_shows_the_block_and_where_the_bytes_go),
    CASE(dump_gives_the_builders_values), CASE(a_bias_exists_if_any_of_its_values_is_not_zero),
    CASE(scales_and_gains_must_be_finite_and_gains_not_zero),
    CASE(signed_codes_and_mispaired_zero_points_warn), CASE(a_tied_head_must_follow_the_embedding),
    CASE(the_prefill_files_final_norm_is_compared), CASE(the_graphs_packed_gains_are_compared),
    CASE(the_graphs_head_is_compared_and_the_tails_is_imported),
    CASE(a_second_copy_that_cannot_be_read_only_warns))
