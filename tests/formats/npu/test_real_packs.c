/* The layout against every published measurement of a real pack. */
#include <stdlib.h>

#include "geometry/npu_block.h"
#include "tests/formats/npu/fixture.h"
#include "tests/formats/npu/real_packs.h"

static struct pt_npu_dims product_dims(struct npu_dimensions dims)
{
    return (struct pt_npu_dims){dims.hidden,       dims.heads,  dims.kv_heads, dims.head_dim,
                                dims.intermediate, dims.layers, dims.vocab};
}

static uint64_t derived(const struct real_pack *pack, const char *name)
{
    static const enum pt_npu_norms norms[] = {PT_NPU_NO_NORMS, PT_NPU_SPLIT_NORMS, PT_NPU_PACKED_NORMS};
    bool marked = pack->line == NPU_1_9 && pack->norms != NPU_PACKED_NORMS;
    const struct pt_npu_dims dims = product_dims(pack->dims);
    const struct pt_npu_variant variant = {pack->group, norms[pack->norms],
                                           marked ? PT_NPU_MARKER_AFTER_NORMS : PT_NPU_NO_MARKER,
                                           pack->line == NPU_1_8};
    const struct pt_npu_block block = pt_npu_block(&dims, &variant);
    expect(pt_npu_dims_fit(&dims, pack->group));
    expect_count(pt_npu_solve_intermediate(&dims, &variant, block.stride), dims.intermediate);

    uint64_t layers = dims.layers, envelope = pt_npu_envelope_bytes(dims.hidden);
    uint64_t plain = pt_npu_tile(pack->group, false, dims.hidden).bytes;
    uint64_t fused = pt_npu_tile(pack->group, true, dims.hidden).bytes;
    uint64_t o_tile = pt_npu_tile(pack->group, false, dims.heads * dims.head_dim).bytes;
    uint64_t head_tile = pt_npu_tile(pack->head_group ? pack->head_group : 128, false, dims.hidden).bytes;
    uint64_t head = pack->head_group ? pt_npu_head_bytes(&dims, pack->head_group) : 0;
    uint64_t size = pt_npu_head_offset(&dims, &block) + head + pack->zero_run;
    uint64_t attention = (block.o - envelope) / plain + (block.post_norm - block.o) / o_tile;
    uint64_t gate_up = (block.spacer - block.gate_up) / fused;
    uint64_t down = (block.stride - block.down) / pt_npu_tile(pack->group, false, dims.intermediate).bytes;
    const struct figure figures[] = {
        {"envelope", envelope},
        {"plain_tile", plain},
        {"fused_tile", fused},
        {"o_tile", o_tile},
        {"head_tile", head_tile},
        {"q_off", block.q},
        {"k_off", block.k},
        {"v_off", block.v},
        {"k_norm_header", block.k_norm},
        {"q_norm_header", block.q_norm},
        {"q_gain_off", block.q_norm + PT_NPU_HEADER_BYTES},
        {"k_gain_off", block.k_norm + PT_NPU_HEADER_BYTES},
        {"marker_off", block.marker},
        {"marker_bytes", block.marker_bytes},
        {"all_marker_bytes", layers * block.marker_bytes},
        {"o_off", block.o},
        {"post", block.post_norm},
        {"post_without_marker", block.post_norm - block.marker_bytes},
        {"attn_section_bytes", block.post_norm - envelope},
        {"gu_off", block.gate_up},
        {"down_off", block.down},
        {"stride", block.stride},
        {"stride_without_marker", block.stride - block.marker_bytes},
        {"all_block_bytes", layers * block.stride},
        {"head_off", pt_npu_head_offset(&dims, &block)},
        {"head_tiles", head / head_tile},
        {"tail_bytes", size - layers * block.stride},
        {"file_size", size},
        {"file_size_without_markers", size - layers * block.marker_bytes},
        {"attn_tiles_per_layer", attention},
        {"attn_tiles", layers * attention},
        {"fused_tiles_per_layer", gate_up},
        {"down_tiles_per_layer", down},
        {"mlp_groups", layers * (gate_up + down)},
    };
    for (size_t i = 0; i < COUNT(figures); i++) {
        if (pt_equal(figures[i].name, name))
            return figures[i].value;
    }
    return 0;
}

static uint64_t count_tensors(const struct outcome *outcome, const char *part, const char *ending)
{
    uint64_t count = 0;
    for (size_t i = 0; i < outcome->pack.tensors.count; i++) {
        const char *name = outcome->pack.tensors.items[i].name;
        count += strstr(name, part) && pt_ends_with(name, ending);
    }
    return count;
}

static uint64_t fact_number(const struct outcome *outcome, const char *name)
{
    return fact_of(outcome, name) ? strtoull(fact_of(outcome, name), NULL, 10) : 0;
}

/* 0 for a figure that a report does not have. */
static uint64_t measured(const struct fixture *pack, const struct outcome *outcome, const char *name)
{
    uint64_t matmuls = 0;
    for (const char *at = read_text(pack->metadata); (at = strstr(at + 1, "MladfMatMul")) != NULL;)
        matmuls++;
    const struct figure figures[] = {
        {"stride", fact_number(outcome, "stride")},
        {"stride_without_marker", fact_number(outcome, "stride_without_marker")},
        {"marker_off", fact_number(outcome, "header_off")},
        {"post_without_marker", fact_number(outcome, "second_header_without_marker")},
        {pack->spec.norms == NPU_SPLIT_NORMS ? "k_norm_header" : "post",
         fact_number(outcome, "second_header")},
        {"file_size", fact_number(outcome, "token_file_bytes")},
        {"norm_anchors", fact_number(outcome, "anchors")},
        {"attn_matrices", count_tensors(outcome, "self_attn", "proj.weight")},
        {"mlp_matrices", count_tensors(outcome, "mlp", "proj.weight")},
        {"bias_tensors", count_tensors(outcome, "", ".bias")},
        {"tensors", outcome->pack.tensors.count},
        {"matmul_ops", matmuls},
    };
    for (size_t i = 0; i < COUNT(figures); i++) {
        if (pt_equal(figures[i].name, name))
            return figures[i].value;
    }
    return 0;
}

static struct npu_spec sparse_spec(const struct real_pack *pack)
{
    struct npu_spec spec = small(pack->line, pack->norms);
    spec.dims = pack->dims;
    spec.qkv_bias = pack->qkv_bias;
    spec.family = pack->qkv_bias || pack->norms ? spec.family : "llama";
    spec.group = pack->group;
    spec.head_group = pack->head_group;
    spec.head = pack->head_group ? NPU_HEAD_IN_TAIL : NPU_HEAD_IN_GRAPH;
    spec.zero_run = pack->zero_run;
    spec.sparse = true;
    return spec;
}

/* Counts of tensors and operators are no part of the layout, so they come from measuring a sparse pack. */
TEST(every_published_figure_is_derived_or_measured)
{
    size_t checked = 0;
    for (const struct real_pack *real = real_packs; real < real_packs + COUNT(real_packs); real++) {
        const void *mark = scratch_mark();
        name_row("%s", real->name);
        const struct fixture *pack = real->dims.intermediate ? build(sparse_spec(real)) : NULL;
        const struct outcome *outcome = pack ? expect_clean(measure("pack")) : NULL;
        for (const struct figure *figure = real->figures; figure->name; figure++, checked++) {
            name_row("%s of %s", figure->name, real->name);
            uint64_t by_layout = derived(real, figure->name),
                     by_measure = pack ? measured(pack, outcome, figure->name) : 0;
            expect_count(by_layout ? by_layout : by_measure, figure->value);
            expect_count(by_measure ? by_measure : by_layout, figure->value);
        }
        scratch_release(mark);
    }
    expect_count(checked, 98);
}

TEST(the_rotation_table_follows_from_swapping_q_and_k)
{
    for (const struct rotation *row = rotations; row < rotations + COUNT(rotations); row++) {
        name_row("%s", row->model);
        const struct pt_npu_dims dims = product_dims(row->dims);
        struct pt_npu_block old =
            pt_npu_block(&dims, &(struct pt_npu_variant){.group = row->group, .k_first = true});
        /* The twins first differ where a lead of zeros ends. */
        expect_count(old.k + (row->qkv_bias ? 0 : pt_npu_tile(row->group, false, dims.hidden).lead_bytes),
                     row->prefix);
        expect_count(old.q - old.k, row->rot * row->unit);
        expect_count(old.v - old.k, row->n * row->unit);
    }
}

TEST(qwen2_7b_has_the_published_report)
{
    build(sparse_spec(&real_packs[0]));
    const struct outcome *outcome = expect_clean(measure("pack"));
    expect_text(witnesses_of(outcome, "stride"),
                "dimensions=126098736, marker spacing=126098736, epsilon vote=126098736");
    expect_text(fact_of(outcome, "header_off"), "9094208");
    expect_text(fact_of(outcome, "second_header"), "16161968");
    expect_text(fact_of(outcome, "stride_without_marker"), "126098624");
    expect_text(fact_of(outcome, "second_header_without_marker"), "16161856");
    expect_text(fact_of(outcome, "anchors"), "56/56");
    expect_count(outcome->pack.tensors.count, 339);
}

TEST(the_1_6_form_has_the_published_size)
{
    expect_count(pt_npu_version_1_6_bytes(&(struct pt_npu_dims){1536, 12, 2, 128, 8960, 28, 151936}, 128),
                 867870208);
}

TEST(real_bias_bytes_give_the_published_values)
{
    cJSON *json = cJSON_Parse(read_text(shared_file("vectors/npu/qwen2.5-0.5b-1.8-q-bias.json")));
    struct npu_spec spec = sparse_spec(&real_packs[3]);
    spec.qkv_bias = false;
    spec.dims.layers = 1;
    const struct fixture *pack = build(spec);
    const cJSON *run;
    cJSON_ArrayForEach (run, json_at(json, "runs")) {
        uint64_t offset = (uint64_t)json_at(run, "file_offset")->valuedouble;
        for (const char *hex = json_text(run, "hex"); *hex; hex += 2)
            patch_file(pack->fconst, offset++, &(uint8_t){(uint8_t)strtoul(text("%.2s", hex), NULL, 16)}, 1);
    }
    float expected[896] = {0};
    for (int i = 0; i < 64; i++)
        expected[i] = (float)json_at(json, text("values.%d", i))->valuedouble;
    cJSON_Delete(json);
    const struct outcome *outcome = expect_clean(measure("pack"));
    assert_memory_equal(floats_of(outcome, "model.layers.0.self_attn.q_proj.bias"), expected,
                        sizeof expected);
    expect(!pt_pack_find(&outcome->pack, "model.layers.0.self_attn.k_proj.bias"));
}

RUN(CASE(every_published_figure_is_derived_or_measured),
    CASE(the_rotation_table_follows_from_swapping_q_and_k), CASE(qwen2_7b_has_the_published_report),
    CASE(the_1_6_form_has_the_published_size), CASE(real_bias_bytes_give_the_published_values))
