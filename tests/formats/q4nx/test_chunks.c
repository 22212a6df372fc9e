/* Every kind of chunk decodes to the builder's values, and comes back byte for byte. */
#include "tests/formats/q4nx/fixture.h"

static const struct {
    const char *family, *type, *variant, *warning;
} kinds[Q4NX_KIND_COUNT] = {
    [Q4NX_AFFINE] = {"llama", "U4g32-BF16-offset", "affine", ""},
    [Q4NX_SIGNED] = {"qwen2", "U4g32-BF16", "signed", ""},
    [Q4NX_ZERO_POINT] = {"qwen3", "U4g32-BF16-floatzero", "zero-point", "foreign-codec"},
    [Q4NX_AFFINE_F32] = {"qwen2", "U4g32-F32-offset", "float32", ""},
    [Q4NX_SHORT_SIGNED] = {"qwen3", "U4g32-BF16", "short signed", "foreign-codec"},
    [Q4NX_K] = {"qwen3", "U4g32-U8g256-BF16", "K", "foreign-codec"},
    [Q4NX_INT8] = {"llama", "I8-1x32-BF16", "8-bit", "foreign-codec"},
};

TEST(every_kind_decodes_and_restores)
{
    for (enum q4nx_kind kind = 0; kind < Q4NX_KIND_COUNT; kind++) {
        begin_row("%s", kinds[kind].variant);
        struct q4nx_pack pack = tiny_q4nx(kinds[kind].family, kind);
        struct outcome *outcome = expect_codes(expect_round_trip(written(&pack)), kinds[kind].warning);
        expect_q4nx_values(outcome, &pack);
        expect_q4nx_values(measure("round.pack"), &pack);
        expect_text(outcome->pack.format, "q4nx");
        expect_text(outcome->pack.variant, kinds[kind].variant);
        expect_text(type_of(outcome, DOWN_PROJ), kinds[kind].type);
        expect(outcome->pack.family_rules);
        expect_exit(packtool("verify", "pack", "--verify", "full", "--cpu", "portable"), 0);
    }
}

TEST(the_kinds_that_have_two_orders_decode_in_column_order)
{
    const enum q4nx_kind both[] = {Q4NX_AFFINE, Q4NX_SIGNED, Q4NX_INT8};
    for (size_t i = 0; i < COUNT(both); i++) {
        begin_row("%s", kinds[both[i]].variant);
        struct q4nx_options options = q4nx_tiny_options(kinds[both[i]].family, both[i]);
        options.order = Q4NX_COLUMN_ORDER;
        struct q4nx_pack pack = q4nx_build(&options);
        struct outcome *outcome = expect_q4nx_values(expect_round_trip(written(&pack)), &pack);
        expect_finding(expect_codes(outcome, "foreign-codec"), "foreign-codec",
                       both[i] == Q4NX_INT8 ? "8-bit" : "in column order");
    }
}

TEST(a_matrix_of_several_slabs_with_an_odd_number_of_rows)
{
    for (enum q4nx_kind kind = 0; kind < Q4NX_KIND_COUNT; kind++) {
        begin_row("%s", kinds[kind].variant);
        struct q4nx_options options = q4nx_tiny_options(kinds[kind].family, kind);
        options.design.vocabulary = 1013;
        options.design.layers = 1;
        struct q4nx_pack pack = q4nx_build(&options);
        expect_q4nx_values(expect_codes(expect_round_trip(written(&pack)), kinds[kind].warning), &pack);
    }
}

/* In a chunk that no sample reads. */
static uint8_t *unsampled_chunk(const struct q4nx_pack *pack, size_t column)
{
    return find_tensor(&pack->model, HEAD)->data + (2 + column) * q4nx_chunk_bytes(pack->options.kind);
}

TEST(data_where_only_padding_should_be_is_kept_and_stops_an_export)
{
    static const struct {
        enum q4nx_kind kind;
        size_t column, offset;
        const char *what;
    } places[] = {
        {Q4NX_AFFINE, 1, 64, "a scale of a padded column"},
        {Q4NX_AFFINE, 1, 512 + 64, "its offset"},
        {Q4NX_AFFINE, 1, 1024 + 8 * 32, "its code"},
        {Q4NX_SIGNED, 0, 512 + 7, "an offset in the signed codec"},
        {Q4NX_K, 1, 512 + 16 * 32, "a code in column order"},
        {Q4NX_INT8, 1, 512 + 4096 + 16 * 32, "an 8-bit code"},
        {Q4NX_K, 10, 4608 + 2 * 8, "the block scale of a padded row"},
        {Q4NX_AFFINE, 10, 1024 + 4, "the code of a padded row"},
    };
    for (size_t i = 0; i < COUNT(places); i++) {
        begin_row("%s", places[i].what);
        struct q4nx_pack pack = tiny_q4nx(kinds[places[i].kind].family, places[i].kind);
        unsampled_chunk(&pack, places[i].column)[places[i].offset] = 0x31;
        struct outcome *outcome = expect_q4nx_values(expect_round_trip(written(&pack)), &pack);
        expect_finding(outcome, "odd-codes", HEAD, "1 byte of data where a [200, 288] matrix");
        expect_contains(
            expect_exit(packtool("export", "round.pack", "--to", "safetensors", "-o", "out"), 3)->err,
            "odd-codes");
    }
}

TEST(a_scale_that_is_not_finite_is_found_in_every_kind)
{
    for (enum q4nx_kind kind = 0; kind < Q4NX_KIND_COUNT; kind++) {
        begin_row("%s", kinds[kind].variant);
        struct q4nx_pack pack = tiny_q4nx(kinds[kind].family, kind);
        memset(unsampled_chunk(&pack, 0) + (kind == Q4NX_K ? 4608 : 0) + 20, 0xFF, 4);
        expect_finding(verify(written(&pack)), "non-finite", HEAD);
    }
}

TEST(a_hole_that_a_download_left_is_damage_and_padding_is_not)
{
    struct q4nx_options options = q4nx_tiny_options("qwen2", Q4NX_SIGNED);
    options.design.mlp_width = 1056;
    for (int is_kept = 0; is_kept < 2; is_kept++) {
        begin_row(is_kept ? "kept as bytes" : "decoded");
        struct q4nx_pack pack = q4nx_build(&options);
        if (is_kept)
            set_config(&pack.model, "q4nx_weight_layout", "\"t2s\"");
        expect_codes(verify(written(&pack)), is_kept ? "unknown-convention" : "");
        memset(find_tensor(&pack.model, GATE_PROJ)->data + 3 * 10240 + 2000, 0, 7 * 10240 - 2000);
        struct outcome *outcome = verify(written(&pack));
        expect_finding(outcome, "zero-run", GATE_PROJ, "as a download leaves them");
        expect_count(outcome->findings.status, PT_STATUS_DAMAGED);
    }
}

RUN(CASE(every_kind_decodes_and_restores), CASE(the_kinds_that_have_two_orders_decode_in_column_order),
    CASE(a_matrix_of_several_slabs_with_an_odd_number_of_rows),
    CASE(data_where_only_padding_should_be_is_kept_and_stops_an_export),
    CASE(a_scale_that_is_not_finite_is_found_in_every_kind),
    CASE(a_hole_that_a_download_left_is_damage_and_padding_is_not))
