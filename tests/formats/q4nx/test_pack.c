/* A q4nx pack's headers, files and shapes. */
#include "tests/formats/q4nx/fixture.h"
#include "tests/support/safetensors.h"

TEST(every_form_of_header_gives_the_same_model)
{
    const enum q4nx_header_form forms[] = {Q4NX_HEADER_DENSE, Q4NX_HEADER_GRID, Q4NX_HEADER_1BIT_GGUF,
                                           Q4NX_HEADER_1BIT_FCONST};
    const char *id = NULL;
    for (size_t i = 0; i < COUNT(forms); i++) {
        begin_row("form %zu", i);
        struct q4nx_options options = q4nx_tiny_options("qwen3", Q4NX_AFFINE);
        options.header_form = forms[i];
        struct q4nx_pack pack = q4nx_build(&options);
        const char *own =
            content_id(expect_q4nx_values(expect_clean(expect_round_trip(written(&pack))), &pack));
        expect_text(own, id = id ? id : own);
    }
}

TEST(only_the_gaps_of_alignment_are_allowed_and_only_in_q4nx)
{
    struct q4nx_pack pack = tiny_q4nx("qwen3", Q4NX_AFFINE);
    pack.alignment = 64;
    expect_clean(measure(written(&pack)));
    move_file(WEIGHTS, "pack/model.safetensors");
    expect_finding(measure("pack"), "bad-offset", "leaves a hole");
    pack.alignment = 1024;
    expect_finding(expect_codes(measure(written(&pack)), "bad-offset"), "bad-offset", "leaves a hole");
}

TEST(the_dtypes_are_those_of_fastflowlm)
{
    struct q4nx_pack pack = tiny_q4nx("qwen3", Q4NX_AFFINE);
    q4nx_write_with_header("pack", &pack, replaced(q4nx_header(&pack), "BF16", "FP16"));
    expect_text(type_of(expect_clean(measure("pack")), pack.model.tensors->name), "F16");
    q4nx_write_with_header("pack", &pack, replaced(q4nx_header(&pack), "BF16", "Q4NY"));
    expect_finding(measure("pack"), "unsupported-type", "Q4NY");
}

TEST(a_file_that_is_cut_or_is_something_else_is_named_so)
{
    struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
    written(&pack);
    resize_file(WEIGHTS, file_size(WEIGHTS) - 1);
    expect_codes(measure("pack"), "truncated");
    resize_file(WEIGHTS, 200000);
    expect_codes(measure("pack"), "truncated");
    write_text(WEIGHTS, "version https://git-lfs.github.com/spec/v1\n");
    expect_codes(measure("pack"), "not-weights");
    written(&pack);
    write_text("pack/config.json", "{");
    expect_codes(measure("pack"), "bad-config");
}

TEST(a_file_of_any_name_stands_for_its_folder)
{
    struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
    written(&pack);
    write_text("pack/film.mkv", "film");
    expect_text(left_out_of(expect_clean(measure(WEIGHTS))), "film.mkv");
    copy_file(WEIGHTS, "pack/tuned.q4nx");
    expect_q4nx_values(expect_clean(measure("pack/tuned.q4nx")), &pack);
    expect_codes(measure("pack"), "several-packs");
}

TEST(sizes_that_the_config_lacks_have_their_defaults)
{
    struct q4nx_options options = q4nx_tiny_options("llama", Q4NX_AFFINE);
    options.design.kv_heads = options.design.heads;
    options.design.head_size = options.design.width / options.design.heads;
    struct q4nx_pack pack = q4nx_build(&options);
    set_config(&pack.model, "head_dim", NULL);
    set_config(&pack.model, "num_key_value_heads", NULL);
    expect_q4nx_values(expect_clean(measure(written(&pack))), &pack);
}

TEST(a_config_of_another_model_is_damage)
{
    static const struct {
        const char *key, *value, *tensor, *part;
    } changes[] = {
        {"intermediate_size", "192", GATE_PROJ, "[192, 288], which takes 6 by 2 chunks"},
        {"num_key_value_heads", "8", "v_proj", "is stored as [6, 5120]"},
        {"hidden_size", "256", Q_PROJ, "[192, 256]"},
        {"vocab_size", "194", HEAD, "has weights beyond [194, 288]"},
    };
    for (size_t i = 0; i < COUNT(changes); i++) {
        begin_row("%s", changes[i].key);
        struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
        set_config(&pack.model, changes[i].key, changes[i].value);
        expect_finding(measure(written(&pack)), "shape-mismatch", changes[i].tensor, changes[i].part);
        expect_exit(packtool("import", "pack", "-o", "m.pack", "--no-family-rules"), 0);
    }
}

/* Qwen2's padding gives both widths the same chunks. */
TEST(weights_in_what_the_config_takes_for_padding_are_damage)
{
    struct q4nx_pack pack = tiny_q4nx("qwen2", Q4NX_SIGNED);
    set_config(&pack.model, "intermediate_size", "128");
    struct outcome *outcome = expect_codes(measure(written(&pack)), "shape-mismatch");
    expect_finding(outcome, "shape-mismatch", GATE_PROJ, "has weights beyond [128, 288]");
    expect_finding(outcome, "shape-mismatch", DOWN_PROJ, "has weights beyond [288, 128]");
}

TEST(a_transposed_grid_is_damage)
{
    struct q4nx_options options = q4nx_tiny_options("llama", Q4NX_AFFINE);
    options.header_form = Q4NX_HEADER_GRID;
    struct q4nx_pack pack = q4nx_build(&options);
    find_tensor(&pack.model, GATE_PROJ)->shape = SHAPE(2, 5, 5120);
    expect_finding(expect_codes(measure(written(&pack)), "shape-mismatch"), "shape-mismatch", GATE_PROJ);
}

TEST(a_missing_tensor_is_damage)
{
    struct q4nx_pack pack = tiny_q4nx("qwen2", Q4NX_SIGNED);
    remove_tensor(&pack.model, DOWN_PROJ);
    expect_finding(expect_codes(measure(written(&pack)), "missing-tensor"), "missing-tensor", DOWN_PROJ);
}

TEST(what_the_config_does_not_vouch_for_is_kept)
{
    static const struct {
        const char *key, *value, *why;
    } changes[] = {
        {"model_type", NULL, "no config.json beside the weights gives"},
        {"model_type", "\"zaya\"", "not known for the family zaya"},
        {"q4nx_weight_layout", "\"t2s\"", "\"t2s\" is not known"},
        {"q4nx_source", "{\"layout\": \"q4nx-3\"}", "\"q4nx-3\""},
    };
    for (size_t i = 0; i < COUNT(changes); i++) {
        begin_row("%s", changes[i].why);
        struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
        set_config(&pack.model, "q4nx_weight_layout", "\"b8\"");
        expect_clean(measure(written(&pack)));
        set_config(&pack.model, changes[i].key, changes[i].value);
        written(&pack);
        expect_kept(HEAD, changes[i].why);
    }
    remove_tree("pack/config.json");
    expect_kept(HEAD, "copy the stock model's there");

    struct q4nx_pack early = tiny_q4nx("llama", Q4NX_ZERO_POINT);
    early.metadata = "{\"group_size\":128}";
    written(&early);
    expect_kept(HEAD, "metadata describes other chunks");
}

TEST(chunks_of_other_kinds_are_named_and_kept)
{
    const struct {
        struct shape shape;
        const char *why;
    } others[] = {
        {SHAPE(6, 3, 2560), "gpt-oss's chunks"},
        {SHAPE(48, 1280), "small chunks"},
        {SHAPE(12, 2176), "ternary"},
        {SHAPE(12, 9216), "an empty plane"},
        {SHAPE(6, 3, 5120), "early 8-bit"},
        {SHAPE(192, 288), "no known chunks"},
    };
    for (size_t i = 0; i < COUNT(others); i++) {
        begin_row("%s", others[i].why);
        struct q4nx_pack pack = tiny_q4nx("llama", Q4NX_AFFINE);
        remove_tensor(&pack.model, Q_PROJ);
        add_tensor(&pack.model, Q_PROJ, "I8", others[i].shape);
        written(&pack);
        expect_kept(Q_PROJ, others[i].why);
    }
}

TEST(another_family_is_decoded_as_it_is_stored_and_is_not_exported)
{
    struct q4nx_options options = q4nx_tiny_options("qwen3", Q4NX_K);
    struct q4nx_pack pack = q4nx_build(&options);
    struct q4nx_matrix own = q4nx_quantise(Q4NX_INT8, q4nx_random_weights(96, 512, 3), 96, 512);
    q4nx_set_matrix(&pack, "model.layers.0.linear_attn.qkv_proj.weight", &own);
    own = q4nx_quantise(Q4NX_K, q4nx_random_weights(384, 256, 4), 384, 256);
    own.order = Q4NX_COLUMN_ORDER;
    q4nx_set_matrix(&pack, Q_PROJ, &own);
    set_config(&pack.model, "model_type", "\"qwen3_5\"");
    struct outcome *outcome = expect_q4nx_values(expect_clean(expect_round_trip(written(&pack))), &pack);
    expect(!outcome->pack.family_rules);
    expect_contains(notes_of(outcome), "unknown-family");
    const char *packs[] = {"pack", "round.pack"};
    for (size_t i = 0; i < COUNT(packs); i++) {
        expect_contains(expect_exit(packtool("export", packs[i], "--to", "safetensors", "-o", "out"), 3)->err,
                        "only for llama");
        expect_contains(expect_exit(packtool("export", packs[i], "-o", "out.gguf"), 3)->err,
                        "only for llama, qwen2 and qwen3");
    }
}

TEST(rows_of_int8_are_joined_with_their_scales)
{
    struct q4nx_pack pack = tiny_q4nx("qwen3", Q4NX_AFFINE);
    set_config(&pack.model, "model_type", "\"gemma4\"");
    const int8_t *codes = (const int8_t *)add_tensor(&pack.model, "table.weight", "I8", SHAPE(3, 64))->data;
    const float scales[] = {0.5F, 2, 0.25F, 3, -1, 8};
    memcpy(add_tensor(&pack.model, "table.weight.scale", "F32", SHAPE(3, 2))->data, scales, sizeof scales);
    struct outcome *outcome = expect_clean(expect_round_trip(written(&pack)));
    float expected[3 * 64];
    for (size_t i = 0; i < COUNT(expected); i++)
        expected[i] = (float)codes[i] * scales[i / 32];
    expect_bytes(values_of(outcome, "table.weight"), copy_bytes(expected, sizeof expected));
    expect(!type_of(outcome, "table.weight.scale"));
}

TEST(a_tower_that_the_config_names_belongs_to_the_pack)
{
    struct q4nx_pack pack = tiny_q4nx("qwen3", Q4NX_AFFINE);
    set_config(&pack.model, "model_type", "\"qwen3_vl\"");
    set_config(&pack.model, "vision_model_weight", "\"vision_weight.q4nx\"");
    expect_finding(expect_codes(measure(written(&pack)), "missing-file"), "missing-file",
                   "vision_weight.q4nx");
    struct model tower = {0};
    add_tensor(&tower, "model.visual.patch.weight", "BF16", SHAPE(5, 7));
    write_safetensors("pack/vision_weight.q4nx", &tower);
    expect_text(files_of(expect_clean(expect_round_trip("pack"))),
                "model.q4nx vision_weight.q4nx config.json");
    expect_text(files_of(expect_clean(measure("pack/vision_weight.q4nx"))), "vision_weight.q4nx");
    resize_file("pack/vision_weight.q4nx", file_size("pack/vision_weight.q4nx") - 2);
    expect_codes(measure("pack"), "truncated");
    set_config(&pack.model, "vision_model_weight", "\"../vision_weight.q4nx\"");
    expect_codes(measure(written(&pack)), "unsafe-path");
}

TEST(kernels_belong_to_the_pack)
{
    struct q4nx_pack pack = tiny_q4nx("qwen3", Q4NX_AFFINE);
    written(&pack);
    write_text("pack/layer.xclbin", "kernel");
    expect_text(files_of(expect_clean(expect_round_trip("pack"))), "model.q4nx layer.xclbin config.json");
    expect_exit(packtool("export", "round.pack", "--to", "safetensors", "-o", "out"), 0);
    expect_text(list_files("out"), "config.json model.safetensors");
}

TEST(a_note_says_what_keeps_fastflowlm_from_a_folder)
{
    static const struct {
        enum q4nx_kind kind;
        const char *version, *tokenizer_config, *note;
    } rows[] = {
        {Q4NX_AFFINE, "\"0.9.22\"", "{\"eos_token_id\":[1]}", NULL},
        {Q4NX_AFFINE, "\"0.9.22\"", NULL, "has no tokenizer.json"},
        {Q4NX_AFFINE, "\"0.9.22\"", "{}", "needs an eos_token_id"},
        {Q4NX_AFFINE, "\"0.9.21\"", "{\"eos_token_id\":[1]}", "would delete"},
        {Q4NX_AFFINE, NULL, "{\"eos_token_id\":[1]}", "would delete"},
        {Q4NX_AFFINE, "\"99.0.0\"", "{\"eos_token_id\":[1]}", "written without --like"},
        {Q4NX_AFFINE_F32, "\"0.9.22\"", "{\"eos_token_id\":[1]}", "reads float32 chunks"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct q4nx_options options = q4nx_least_options("qwen3", rows[i].kind);
        struct q4nx_pack pack = q4nx_build(&options);
        set_config(&pack.model, "flm_version", rows[i].version);
        written(&pack);
        if (rows[i].tokenizer_config) {
            write_text("pack/tokenizer.json", "{}");
            write_text("pack/tokenizer_config.json", rows[i].tokenizer_config);
        }
        const char *printed = expect_exit(packtool("verify", "pack", "--strict"), 0)->out;
        if (rows[i].note)
            expect_contains(printed, rows[i].note);
        else
            expect_lacks(printed, "[runtime]");
    }
}

RUN(CASE(kernels_belong_to_the_pack), CASE(a_note_says_what_keeps_fastflowlm_from_a_folder),
    CASE(every_form_of_header_gives_the_same_model),
    CASE(only_the_gaps_of_alignment_are_allowed_and_only_in_q4nx), CASE(the_dtypes_are_those_of_fastflowlm),
    CASE(a_file_that_is_cut_or_is_something_else_is_named_so), CASE(a_file_of_any_name_stands_for_its_folder),
    CASE(sizes_that_the_config_lacks_have_their_defaults), CASE(a_config_of_another_model_is_damage),
    CASE(weights_in_what_the_config_takes_for_padding_are_damage), CASE(a_transposed_grid_is_damage),
    CASE(a_missing_tensor_is_damage), CASE(what_the_config_does_not_vouch_for_is_kept),
    CASE(chunks_of_other_kinds_are_named_and_kept),
    CASE(another_family_is_decoded_as_it_is_stored_and_is_not_exported),
    CASE(rows_of_int8_are_joined_with_their_scales), CASE(a_tower_that_the_config_names_belongs_to_the_pack))
