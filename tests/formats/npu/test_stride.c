/* The witnesses of the block's shape: dimensions, markers, epsilon headers, and the order of q and k. */
#include "tests/formats/npu/builder/fconst.h"
#include "tests/formats/npu/fixture.h"

static void expect_stride(const struct outcome *outcome, uint64_t dimensions, uint64_t markers, uint64_t vote)
{
    expect_text(witnesses_of(outcome, "stride"),
                text("dimensions=%s, marker spacing=%s, epsilon vote=%s",
                     dimensions ? decimal(dimensions) : "?", markers ? decimal(markers) : "?",
                     vote ? decimal(vote) : "?"));
}

/* The first code of a matrix in groups of 128. */
static uint64_t codes_of_matrix(const struct fixture *pack, enum npu_role role, uint64_t layer)
{
    return offset_of(pack, role, layer) + npu_tile(0, 128, role == NPU_GATE).lead;
}

TEST(three_witnesses_agree)
{
    for (enum npu_norms norms = NPU_NO_NORMS; norms <= NPU_SPLIT_NORMS; norms++) {
        const struct npu_built *built = &build(small(NPU_1_9, norms))->built;
        const struct outcome *outcome = expect_clean(measure("pack"));
        expect_stride(outcome, built->stride, built->stride, built->stride);
        expect_text(fact_of(outcome, "stride_without_marker"), decimal(built->stride - 16));
        expect_text(fact_of(outcome, "header_off"), decimal(built->marker));
        expect_text(fact_of(outcome, "second_header"),
                    decimal(built->at[norms ? NPU_K_NORM : NPU_POST_NORM]));
        /* The marker follows the k norm, so it does not move it. */
        expect_text(fact_of(outcome, "second_header_without_marker"),
                    decimal(norms ? built->at[NPU_K_NORM] : built->at[NPU_POST_NORM] - 16));
        expect_text(fact_of(outcome, "anchors"), "10/10");
    }
}

TEST(without_a_marker_the_vote_is_the_cross_check)
{
    for (enum npu_norms norms = NPU_NO_NORMS; norms <= NPU_PACKED_NORMS; norms++) {
        const struct fixture *pack = build(small(norms == NPU_PACKED_NORMS ? NPU_1_9 : NPU_1_8, norms));
        expect_stride(expect_clean(measure("pack")), pack->built.stride, 0, pack->built.stride);
    }
}

/* Whole headers, at multiples of 4, that no rule of shape can tell from real ones. No two blocks are alike.
 */
static void expect_crowded_pack_to_import(enum npu_norms norms)
{
    const struct fixture *pack = build(small(NPU_1_9, norms));
    static const enum npu_role crowded[] = {NPU_V, NPU_O, NPU_DOWN};
    for (uint64_t layer = 0; layer < pack->spec.dims.layers; layer++) {
        for (uint64_t i = 0; i < 2 + layer; i++)
            put_header(pack,
                       codes_of_matrix(pack, crowded[i % 3], layer) + 4 * (i * i * 9 + layer * (7 + layer)));
    }
    const struct outcome *outcome = expect_clean(expect_restores());
    expect_stride(outcome, pack->built.stride, pack->built.stride, 0);
    expect_text(fact_of(outcome, "anchors"), "10/10");
    expect_text(fact_of(outcome, "second_header"),
                decimal(pack->built.at[norms ? NPU_K_NORM : NPU_POST_NORM]));

    /* Everything that the strays did not overwrite is the builder's. */
    for (enum npu_role role = NPU_GATE; role <= NPU_FINAL_NORM; role++) {
        struct npu_tensor tensor = npu_tensor(&pack->spec, role, 4);
        if (role == NPU_DOWN || !npu_has_role(&pack->spec, role))
            continue;
        float *expected = scratch_alloc(tensor.columns * sizeof *expected);
        npu_expected_row(&pack->spec, &tensor, 0, expected);
        assert_memory_equal(floats_of(outcome, tensor.name), expected, tensor.columns * sizeof *expected);
    }
}

TEST(a_vote_lost_among_strays_abstains_with_two_headers)
{
    expect_crowded_pack_to_import(NPU_NO_NORMS);
}

TEST(a_vote_lost_among_strays_abstains_with_four_headers)
{
    expect_crowded_pack_to_import(NPU_SPLIT_NORMS);
}

/* A cell's last four zero points can spell the epsilon, and 48 zeros follow them. */
TEST(zero_points_that_spell_the_epsilon_get_no_vote)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_NO_NORMS));
    for (uint64_t layer = 0; layer < pack->spec.dims.layers; layer++)
        patch_file(pack->fconst, codes_of_matrix(pack, NPU_O, layer) + 2048 + 14, "\x86\x35", 2);
    expect_stride(expect_clean(expect_restores()), pack->built.stride, pack->built.stride,
                  pack->built.stride);
}

TEST(a_stray_marker_is_no_reason_to_refuse)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_NO_NORMS));
    put_marker(pack, codes_of_matrix(pack, NPU_DOWN, 1));
    expect_text(fact_of(expect_clean(expect_restores()), "stride"), decimal(pack->built.stride));
    pack = build(small(NPU_1_8, NPU_NO_NORMS));
    put_marker(pack, codes_of_matrix(pack, NPU_DOWN, 1));
    expect_text(expect_clean(expect_restores())->pack.variant, "1.8");
}

TEST(markers_and_anchors_that_disagree_are_refused_with_both_numbers)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_NO_NORMS));
    uint64_t stride = pack->built.stride;
    for (uint64_t layer = 1; layer < pack->spec.dims.layers; layer++) {
        put_zeros(pack->fconst, layer * stride + pack->built.marker, 16);
        put_marker(pack, layer * (stride + 256) + pack->built.marker);
    }
    const struct outcome *outcome = measure("pack");
    expect_finding(outcome, "witness-conflict", decimal(stride), decimal(stride + 256));
    expect_text(fact_of(outcome, "stride"), "conflict");
}

TEST(dimensions_that_disagree_with_the_file_are_refused_with_both_numbers)
{
    for (enum npu_line line = NPU_1_9; line <= NPU_1_8; line++) {
        struct npu_spec spec = small(line, NPU_NO_NORMS);
        uint64_t claimed = build(spec)->built.stride;
        const char *config = read_text("pack/config.json");
        struct bytes graph = read_file("pack/model.onnx");
        spec.dims.intermediate += 128;
        uint64_t stride = build(bare(spec))->built.stride;
        write_text("pack/config.json", config);
        write_file("pack/model.onnx", graph);
        expect_finding(measure("pack"), "witness-conflict", decimal(claimed), decimal(stride));
    }
}

TEST(one_lost_anchor_is_counted)
{
    for (int row = 0; row < 4; row++) {
        name_row("%d", row);
        const struct fixture *pack = build(small(row / 2 ? NPU_1_8 : NPU_1_9, NPU_NO_NORMS));
        flip_bits(pack->fconst, offset_of(pack, row % 2 ? NPU_INPUT_NORM : NPU_POST_NORM, 3) + (row ? 0 : 63),
                  1);
        expect_refusal("missing-anchor", "9 of the 10 epsilon headers",
                       decimal(offset_of(pack, row % 2 ? NPU_INPUT_NORM : NPU_POST_NORM, 3)));
    }
}

TEST(every_header_and_marker_is_required)
{
    for (enum npu_norms norms = NPU_SPLIT_NORMS; norms <= NPU_PACKED_NORMS; norms++) {
        const struct fixture *pack = build(small(NPU_1_9, norms));
        for (uint64_t layer = 0; layer < pack->spec.dims.layers; layer += 2) {
            const uint64_t offsets[] = {
                offset_of(pack, NPU_INPUT_NORM, layer), offset_of(pack, NPU_Q_NORM, layer),
                offset_of(pack, NPU_K_NORM, layer),     offset_of(pack, NPU_POST_NORM, layer),
                offset_of(pack, NPU_FINAL_NORM, 0),     layer * pack->built.stride + pack->built.marker};
            for (size_t i = 0; i < COUNT(offsets); i++) {
                name_row("norms %d, layer %" PRIu64 ", record %zu", norms, layer, i);
                flip_bits(pack->fconst, offsets[i] + 15, 1);
                expect_count(measure("pack")->findings.status, PT_STATUS_DAMAGED);
                flip_bits(pack->fconst, offsets[i] + 15, 1);
            }
        }
        expect_clean(measure("pack"));
    }
}

TEST(an_unknown_count_of_headers_is_refused)
{
    for (int row = 0; row < 4; row++) {
        name_row("%d", row);
        const struct fixture *pack =
            build(small(row / 2 ? NPU_1_8 : NPU_1_9, row % 2 ? NPU_SPLIT_NORMS : NPU_NO_NORMS));
        put_header(pack, codes_of_matrix(pack, NPU_DOWN, 0));
        expect_clean(measure("pack"));
        for (uint64_t layer = 1; layer < pack->spec.dims.layers; layer++)
            put_header(pack, codes_of_matrix(pack, NPU_DOWN, layer));
        expect_refusal("unsupported-line", row % 2 ? "5 epsilon headers" : "3 epsilon headers");
    }
}

TEST(a_stride_too_large_for_the_scan_leaves_the_vote_out)
{
    for (enum npu_line line = NPU_1_9; line <= NPU_1_8; line++) {
        struct npu_spec spec = small(line, NPU_NO_NORMS);
        spec.dims = (struct npu_dimensions){8192, 64, 8, 128, 40960, 3, 200};
        spec.sparse = true;
        uint64_t stride = build(spec)->built.stride;
        expect(2 * stride > 1 << 30);
        const struct outcome *outcome = expect_clean(measure("pack"));
        expect_text(fact_of(outcome, "stride"), decimal(stride));
        expect_contains(witnesses_of(outcome, "stride"), "epsilon vote=?");
        expect_text(fact_of(outcome, "anchors"), "6/6");
    }
}

TEST(metadata_that_contradicts_the_order_of_q_and_k_is_refused)
{
    for (int row = 0; row < 3; row++) {
        name_row("%d", row);
        struct npu_spec spec = small(row ? NPU_1_9 : NPU_1_8, row == 2 ? NPU_PACKED_NORMS : NPU_NO_NORMS);
        build(spec);
        expect_text(fact_of(expect_clean(measure("pack")), "qk_order"), row ? "q, k, v" : "k, q, v");
        spec.swap_qk = true;
        build(spec);
        expect_refusal("witness-conflict", "q, k, v", "k, q, v");
    }
}

TEST(metadata_decides_the_order_when_nothing_else_does)
{
    struct npu_spec spec = small(NPU_1_8, NPU_NO_NORMS);
    spec.fconst_tag = "other";
    expect_imports(build(spec));
    spec.swap_qk = true;
    expect_imports(build(spec));
}

TEST(an_order_that_nothing_states_is_not_guessed)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.marker = NPU_NO_MARKER;
    spec.metadata = false;
    build(spec);
    expect_refusal("unsupported-line", "can tell q from k");
}

TEST(another_programs_metadata_has_no_say_in_the_order)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.swap_qk = true;
    const char *swapped = read_text(build(spec)->metadata);
    spec.swap_qk = false;
    const struct fixture *pack = build(spec);
    write_text("pack/cache/Prefill_meta.json", swapped);
    write_text("pack/cache/zzz_meta.json", swapped);
    expect_imports(pack);
    remove_tree(pack->metadata);
    expect_imports(pack);
}

TEST(the_marker_outranks_a_1_8_name)
{
    struct npu_spec spec = bare(small(NPU_1_9, NPU_NO_NORMS));
    spec.fconst_tag = "Token_first";
    expect_imports(build(spec));
}

/* Here the third header is a norm's, so no known layout has the stride. */
TEST(a_block_with_a_further_norm_is_unknown_and_not_damaged)
{
    for (enum npu_line line = NPU_1_9; line <= NPU_1_8; line++) {
        const struct fixture *pack = build(small(line, NPU_NO_NORMS));
        struct bytes old = read_file(pack->fconst), longer = {0};
        uint64_t stride = pack->built.stride, blocks_end = pack->spec.dims.layers * stride;
        for (uint64_t start = 0; start < blocks_end; start += stride) {
            add_bytes(&longer, old.data + start, stride);
            add_bytes(&longer, old.data, pack->built.at[line == NPU_1_8 ? NPU_K : NPU_Q]);
        }
        add_bytes(&longer, old.data + blocks_end, old.size - blocks_end);
        write_file(pack->fconst, longer);
        expect_refusal("unsupported-line", "3 epsilon headers", decimal(stride));
    }
}

TEST(a_lost_first_header_is_one_lost_anchor)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_NO_NORMS));
    put_zeros(pack->fconst, 0, 2);
    expect_refusal("missing-anchor", "9 of the 10", "at byte 0");
    put_zeros(pack->fconst, offset_of(pack, NPU_POST_NORM, 0), 2);
    expect_refusal("missing-anchor", "no epsilon header at byte 0");
}

TEST(a_lost_marker_and_a_lost_final_header_are_named)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_NO_NORMS));
    flip_bits(pack->fconst, offset_of(pack, NPU_FINAL_NORM, 0), 1);
    expect_refusal("missing-anchor", "final norm", decimal(offset_of(pack, NPU_FINAL_NORM, 0)));
    flip_bits(pack->fconst, offset_of(pack, NPU_FINAL_NORM, 0), 1);
    put_zeros(pack->fconst, 4 * pack->built.stride + pack->built.marker, 16);
    expect_refusal("missing-anchor", "4 of the 5 markers");
}

TEST(markers_of_another_length_contradict_the_heads)
{
    const struct fixture *pack = build(small(NPU_1_9, NPU_NO_NORMS));
    for (uint64_t layer = 0; layer < pack->spec.dims.layers; layer++)
        put_marker(pack, layer * pack->built.stride + pack->built.marker + 4);
    expect_refusal("witness-conflict", "num_attention_heads", "marker length");
}

TEST(markers_in_every_block_of_a_layout_without_them_are_refused)
{
    const struct fixture *pack = build(small(NPU_1_8, NPU_NO_NORMS));
    for (uint64_t layer = 0; layer < pack->spec.dims.layers; layer++)
        put_marker(pack, codes_of_matrix(pack, NPU_O, layer));
    expect_refusal("witness-conflict", "header_off", "no marker");
}

/* The scan reads 256 KiB at a time. A stray shows in the vote's share, and in the count of markers. */
TEST(the_scan_sees_records_that_straddle_its_reads)
{
    const struct fixture *pack = build(small(NPU_1_8, NPU_NO_NORMS));
    put_header(pack, (3 << 18) - 8);
    put_marker(pack, (5 << 18) - 4);
    put_header(pack, (7 << 18) - 8);
    flip_bits(pack->fconst, (7 << 18) + 55, 1); /* no header, as only the next read shows */
    struct command *command = expect_exit(packtool("measure", "pack", "--json"), 0);
    expect_contains(command->out, "70.0% at lag 2");
    expect_contains(command->out, "one marker");
}

/* Renames two of a layer's operators as each other. */
static void swap_operators(const struct fixture *pack, int layer, const char *a, const char *b)
{
    const char *stem = text("layers.%d/attn/", layer);
    edit_text(pack->metadata, text("%s%s", stem, a), "the first");
    edit_text(pack->metadata, text("%s%s", stem, b), text("%s%s", stem, a));
    edit_text(pack->metadata, "the first", text("%s%s", stem, b));
}

TEST(metadata_that_moves_v_or_varies_by_layer_is_refused)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims.kv_heads = spec.dims.heads;
    for (int marked = 0; marked < 2; marked++) {
        spec.marker = marked ? NPU_USUAL_MARKER : NPU_NO_MARKER;
        const struct fixture *pack = build(spec);
        for (int layer = 0; layer < 5; layer++) {
            swap_operators(pack, layer, "k_proj", "v_proj");
            const struct outcome *outcome =
                expect_codes(measure("pack"), marked ? "witness-conflict" : "unsupported-line");
            expect_contains(witnesses_of(outcome, "qk_order"), layer < 4 ? "several orders" : "q, v, k");
        }
    }
}

TEST(where_both_groups_fit_the_headers_the_padding_decides)
{
    struct npu_spec spec = bare(small(NPU_1_8, NPU_NO_NORMS));
    spec.dims = (struct npu_dimensions){256, 6, 1, 64, 3584, 2, 200};
    spec.family = "llama";
    spec.qkv_bias = false;
    uint64_t stride = build(spec)->built.stride;
    expect_weights(expect_clean(measure("pack")), &spec);
    spec.group = 32;
    expect_count(build(spec)->built.stride, stride);
    expect_weights(expect_clean(measure("pack")), &spec);
    spec.sparse = true;
    build(spec);
    expect_refusal("unsupported-line", "two layouts");
}

RUN(CASE(three_witnesses_agree), CASE(without_a_marker_the_vote_is_the_cross_check),
    CASE(a_vote_lost_among_strays_abstains_with_two_headers),
    CASE(a_vote_lost_among_strays_abstains_with_four_headers),
    CASE(zero_points_that_spell_the_epsilon_get_no_vote), CASE(a_stray_marker_is_no_reason_to_refuse),
    CASE(markers_and_anchors_that_disagree_are_refused_with_both_numbers),
    CASE(dimensions_that_disagree_with_the_file_are_refused_with_both_numbers),
    CASE(one_lost_anchor_is_counted), CASE(every_header_and_marker_is_required),
    CASE(an_unknown_count_of_headers_is_refused), CASE(a_stride_too_large_for_the_scan_leaves_the_vote_out),
    CASE(metadata_that_contradicts_the_order_of_q_and_k_is_refused),
    CASE(metadata_decides_the_order_when_nothing_else_does),
    CASE(an_order_that_nothing_states_is_not_guessed),
    CASE(another_programs_metadata_has_no_say_in_the_order), CASE(the_marker_outranks_a_1_8_name),
    CASE(a_block_with_a_further_norm_is_unknown_and_not_damaged),
    CASE(a_lost_first_header_is_one_lost_anchor), CASE(a_lost_marker_and_a_lost_final_header_are_named),
    CASE(markers_of_another_length_contradict_the_heads),
    CASE(markers_in_every_block_of_a_layout_without_them_are_refused),
    CASE(the_scan_sees_records_that_straddle_its_reads),
    CASE(metadata_that_moves_v_or_varies_by_layer_is_refused),
    CASE(where_both_groups_fit_the_headers_the_padding_decides))
