/* Each fault of an affine pack, alone, beside a pack that passes; and what is kept without being decoded. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/checks.h"

#define CONFIG "quantization_config"

static const struct affine usual = {64, 384, 128, .bits = 4};
static const struct affine symmetric = {64, 384, 128, 4, .symmetric = true};
static const struct affine shuffled = {64, 384, 128, 4, .shuffled = true};

static struct model gptq(struct affine design, unsigned version)
{
    struct affine layer = random_affine(LAYER, design);
    struct model model = {0};
    add_gptq(&model, LAYER, &layer, version);
    set_config(&model, CONFIG, gptq_config(&layer, version));
    return model;
}

static struct model compressed(struct affine design)
{
    struct affine layer = random_affine(LAYER, design);
    struct model model = {0};
    add_compressed(&model, LAYER, &layer, false);
    set_config(&model, CONFIG, compressed_config(&layer));
    return model;
}

static struct model usual_gptq(void)
{
    return gptq(usual, 1);
}

static struct model shuffled_gptq(void)
{
    return gptq(shuffled, 1);
}

static struct model usual_compressed(void)
{
    return compressed(usual);
}

static struct model shuffled_compressed(void)
{
    return compressed(shuffled);
}

static struct model awq(void)
{
    struct affine layer = random_affine(LAYER, usual);
    struct model model = {0};
    add_awq(&model, LAYER, &layer);
    set_config(&model, CONFIG, awq_config(&layer));
    return model;
}

static struct model mlx(void)
{
    struct affine layer = random_affine(LAYER, usual);
    struct model model = {0};
    add_mlx(&model, LAYER, &layer);
    set_config(&model, "quantization", mlx_config(&layer));
    return model;
}

TEST(every_missing_part_is_named)
{
    struct model (*const packs[])(void) = {shuffled_gptq, awq, shuffled_compressed, mlx};
    for (size_t pack = 0; pack < COUNT(packs); pack++) {
        struct model whole = packs[pack]();
        expect_sound(&whole);
        for (size_t i = 0; i < whole.count; i++) {
            name_row("%s", whole.tensors[i].name);
            struct model model = packs[pack]();
            remove_tensor(&model, whole.tensors[i].name);
            expect_fault(&model, "missing-tensor", text("%s is missing", whole.tensors[i].name));
        }
    }
}

TEST(parts_whose_sizes_disagree)
{
    const struct {
        struct model (*pack)(void);
        const char *part;
        struct shape shape;
        const char *says;
    } rows[] = {
        {usual_gptq, "qzeros", SHAPE(3, 7), "qzeros has shape [3, 7], which gives no bit width"},
        {usual_gptq, "qzeros", SHAPE(3, 2), "no bit width"},
        {usual_gptq, "qzeros", SHAPE(2, 8), "qzeros has shape [2, 8], but must have [3, 8]"},
        {usual_gptq, "scales", SHAPE(3, 56), "scales has shape [3, 56], but qweight [48, 64]"},
        {usual_gptq, "qweight", SHAPE(32, 64), "g_idx has shape [384], but must have [256]"},
        {usual_gptq, "g_idx", SHAPE(383), "g_idx has shape [383]"},
        {awq, "qzeros", SHAPE(3, 9), "qzeros has shape [3, 9], but must have [3, 8]"},
        {awq, "qweight", SHAPE(385, 8), "scales has 3 groups"},
        {usual_compressed, "weight_shape", SHAPE(3), "weight_shape has shape [3]"},
        {usual_compressed, "weight_packed", SHAPE(63, 48), "weight_shape holds [64, 384]"},
        {usual_compressed, "weight_packed", SHAPE(64, 96), "at no one width that the config has"},
        {usual_compressed, "weight_scale", SHAPE(63, 3), "weight_scale has shape [63, 3]"},
        {usual_compressed, "weight_zero_point", SHAPE(7, 3), "must have [8, 3]"},
        {shuffled_compressed, "weight_g_idx", SHAPE(128), "weight_g_idx has shape [128]"},
        {mlx, "weight", SHAPE(64, 47), "not whole groups of 128"},
        {mlx, "scales", SHAPE(64, 6), "scales has shape [64, 6]"},
        {mlx, "biases", SHAPE(3, 64), "biases has shape [3, 64]"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].says);
        struct model model = rows[i].pack();
        reshape_tensor(&model, text(LAYER ".%s", rows[i].part), rows[i].shape);
        expect_fault(&model, "size-mismatch", rows[i].says);
    }
}

TEST(rows_have_a_limit)
{
    struct model model = awq();
    set_config(&model, CONFIG, NULL);
    model.hollow = true;
    reshape_tensor(&model, LAYER ".qweight", SHAPE(3 << 17, 8));
    expect_sound(&model);
    reshape_tensor(&model, LAYER ".qweight", SHAPE(3 << 21, 8));
    expect_fault(&model, "limit-exceeded", "6291456 columns");
}

TEST(all_faults_come_in_one_run)
{
    struct affine layer = random_affine(LAYER, usual);
    struct model model = usual_gptq();
    add_gptq(&model, "a", &layer, 1);
    add_gptq(&model, "b", &layer, 1);
    remove_tensor(&model, "a.scales");
    remove_tensor(&model, "a.qzeros");
    reshape_tensor(&model, "b.qzeros", SHAPE(2, 8));
    store_number(find_tensor(&model, LAYER ".g_idx")->data, 4, 3);
    struct outcome *outcome =
        expect_codes(measure(written(&model, 2)), "bad-quantisation missing-tensor size-mismatch");
    expect_count(outcome->findings.errors, 4);
    expect_exit(packtool("import", "pack", "-o", "out.pack"), PT_STATUS_DAMAGED);
    expect(!exists("out.pack"));
}

TEST(a_group_index_must_name_the_groups)
{
    struct model model = shuffled_gptq();
    struct tensor *index = find_tensor(&model, LAYER ".g_idx");
    store_number(index->data + 4 * 383, 4, 2);
    expect_sound(&model);
    store_number(index->data + 4 * 383, 4, 3);
    expect_fault(&model, "bad-quantisation", "g_idx puts column 383 in none of the 3 groups");
    store_number(index->data + 4 * 383, 4, UINT32_MAX);
    expect_fault(&model, "bad-quantisation", "column 383");

    /* As a hole in a download leaves it. */
    memset(index->data, 0, index->size);
    expect_fault(&model, "bad-quantisation", "g_idx puts no column in group 1");
}

TEST(an_index_that_was_never_filled_in_is_no_order)
{
    struct model model = usual_compressed();
    const char *id = content_id(verify(written(&model, 1)));
    memset(add_part(&model, LAYER, "weight_g_idx", "I32", SHAPE(384))->data, 0xFF, 4 * 384);
    expect_text(content_id(expect_clean(expect_round_trip(written(&model, 1)))), id);
}

TEST(some_act_orders_need_no_index)
{
    struct model model = usual_gptq();
    remove_tensor(&model, LAYER ".g_idx");
    edit_config(&model, CONFIG, "\"desc_act\": false", "\"desc_act\": true, \"static_groups\": true");
    expect_sound(&model);
    model = gptq((struct affine){64, 384, 384, 4, .shuffled = true}, 1);
    remove_tensor(&model, LAYER ".g_idx");
    expect_sound(&model);
    model = usual_compressed();
    edit_config(&model, CONFIG, "\"actorder\": null", "\"actorder\": \"weight\"");
    expect_sound(&model);
}

TEST(a_damaged_index_in_a_container_is_not_followed)
{
    struct model model = shuffled_gptq();
    expect_clean(import(written(&model, 1), "out.pack"));
    const struct tensor *index = find_tensor(&model, LAYER ".g_idx");
    struct bytes file = read_file("out.pack");
    const uint8_t *found = memmem(file.data, file.size, index->data, index->size);
    expect(found);
    flip_bits("out.pack", (uint64_t)(found - file.data) + 3, 0x40);
    expect_exit(packtool("verify", "out.pack"), PT_STATUS_DAMAGED);
    expect_exit(packtool("dump", "out.pack", WEIGHT), PT_STATUS_DAMAGED);
}

TEST(symmetric_zero_points_witness_the_gptq_version)
{
    const unsigned widths[] = {2, 3, 4, 8};
    for (unsigned row = 0; row < 2 * COUNT(widths); row++) {
        name_row("%u", row);
        unsigned version = 1 + row % 2;
        struct affine design = symmetric;
        design.bits = widths[row / 2];
        struct model model = gptq(design, version);
        expect_text(witnesses_of(expect_sound(&model), "gptq_version"),
                    text("config=%u, symmetric zero points=%u", version, version));
        const char *id = content_id(verify("pack"));
        set_config(&model, CONFIG, gptq_config(&design, 3 - version));
        expect_fault(&model, "witness-conflict", "qzeros", text("GPTQ version %u", version));
        set_config(&model, CONFIG, NULL);
        expect_text(content_id(expect_clean(verify(written(&model, 1)))), id);
    }
}

TEST(the_gptq_version_may_be_in_either_config)
{
    struct model model = gptq(usual, 2);
    const char *id = content_id(verify(written(&model, 1)));
    write_text("pack/quantize_config.json", "{\"bits\": 4, \"format\": \"gptq_v2\"}");
    expect_text(content_id(verify("pack")), id);
    remove_tree("pack/config.json");
    expect_text(content_id(verify("pack")), id);

    written(&model, 1);
    write_text("pack/quantize_config.json", "{\"bits\": 4, \"checkpoint_format\": \"gptq\"}");
    expect_finding(expect_codes(measure("pack"), "witness-conflict"), "witness-conflict", "gptq_v2");
    edit_config(&model, CONFIG, "{", "{\"format\": \"gptq\", ");
    expect_fault(&model, "witness-conflict", "gptq_v2");
}

TEST(a_version_1_field_of_all_ones_is_counted)
{
    for (unsigned bits = 4; bits <= 8; bits += 4) {
        struct affine layer = random_affine(LAYER, (struct affine){64, 384, 128, .bits = bits});
        layer.zeros[5] = layer.zeros[191] = (uint16_t)(1 << bits);
        struct model model = {0};
        struct weights weights = add_gptq(&model, LAYER, &layer, 1);
        set_config(&model, CONFIG, gptq_config(&layer, 1));
        expect_finding(expect_codes(expect_round_trip(written(&model, 1)), "ambiguous-zeros"),
                       "ambiguous-zeros", "2 of 192");
        expect_decodes(WEIGHT, weights);
    }
}

TEST(the_config_witnesses_the_width_and_the_method)
{
    struct model model = usual_gptq();
    expect_text(witnesses_of(expect_sound(&model), "bits"), "tensors=4, config=4");
    edit_config(&model, CONFIG, "\"bits\": 4", "\"bits\": 8");
    expect_fault(&model, "witness-conflict", "bits");
    model = awq();
    set_config(&model, CONFIG, gptq_config(&usual, 1));
    expect_fault(&model, "witness-conflict", "awq", "gptq");
}

TEST(widths_and_conventions_may_differ_by_layer)
{
    struct affine narrow = random_affine("a", (struct affine){64, 96, 32, .bits = 3});
    struct affine wide = random_affine("b", (struct affine){40, 128, 64, .bits = 8});
    struct affine nibbles = random_affine("c", usual);
    struct scaled bytes = random_scaled("d", (struct scaled){24, 56, 1, 0, "F8_E4M3", .scale_type = "F32"});
    struct model model = usual_gptq();
    struct weights weights[] = {add_gptq(&model, "0", &narrow, 1), add_gptq(&model, "1", &wide, 1),
                                add_awq(&model, "2", &nibbles), add_compressed(&model, "3", &wide, false),
                                add_scaled(&model, "4", &bytes, (struct spelling){0})};
    expect_text(expect_clean(expect_round_trip(written(&model, 3)))->pack.variant,
                "gptq+awq+compressed-tensors+fp8");
    for (size_t i = 0; i < COUNT(weights); i++)
        expect_decodes(text("%zu.weight", i), weights[i]);

    /* 8 bits in groups of 64 have the shapes of the default, 4 bits in groups of 128. */
    model = mlx();
    weights[0] = add_mlx(&model, "model.head", &wide);
    edit_config(&model, "quantization", "{",
                text("{\"model.head\": %s, \"model.norm\": false, ", mlx_config(&wide)));
    expect_clean(expect_round_trip(written(&model, 1)));
    expect_decodes("model.head.weight", weights[0]);
}

TEST(measure_gives_the_true_bits_per_weight)
{
    struct model model = awq();
    /* 4 bits, and 16 + 4 for every 128. */
    expect_contains(expect_exit(packtool("measure", written(&model, 1), "--json", "--tensors"), 0)->out,
                    "4.156");
}

TEST(zero_points_are_needed_by_the_scheme_of_the_layers_width)
{
    const char *schemes =
        "\"config_groups\": {\"a\": {\"weights\": {\"num_bits\": 8, \"symmetric\": true}}, ";
    struct model model = usual_compressed();
    edit_config(&model, CONFIG, "\"config_groups\": {", schemes);
    struct affine wide = random_affine("b", (struct affine){40, 128, 64, 8, .symmetric = true});
    add_compressed(&model, "b", &wide, false);
    expect_sound(&model);
    remove_tensor(&model, LAYER ".weight_zero_point");
    expect_fault(&model, "missing-tensor", LAYER ".weight_zero_point");
}

TEST(spare_bits_of_a_word_are_kept)
{
    struct model model = compressed((struct affine){21, 75, 75, .bits = 4});
    const char *id = content_id(verify(written(&model, 1)));
    find_tensor(&model, LAYER ".weight_packed")->data[39] = 0x80;
    find_tensor(&model, LAYER ".weight_zero_point")->data[11] = 0x80;
    expect_text(content_id(expect_codes(expect_round_trip(written(&model, 1)), "nonzero-padding")), id);
}

TEST(other_layouts_under_the_same_names_are_not_decoded)
{
    const struct {
        struct model (*pack)(void);
        const char *from, *to, *says;
    } rows[] = {
        {usual_gptq, "\"checkpoint_format\": \"gptq\"", "\"checkpoint_format\": \"marlin\"", "marlin"},
        {usual_gptq, "\"checkpoint_format\": \"gptq\"", "\"format\": \"gptq_p\"", "gptq_p"},
        {usual_gptq, "{", "{\"is_marlin_format\": true, ", "gptq"},
        {usual_gptq, "\"gptq\"", "\"auto-round\"", "auto-round"},
        {awq, "gemm", "gemv", "gemv"},
        {awq, "\"version\": \"gemm\"", "\"format\": \"gemv_fast\"", "gemv_fast"},
        {usual_compressed, "pack-quantized", "marlin-24", "marlin-24"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].to);
        struct model model = rows[i].pack();
        edit_config(&model, CONFIG, rows[i].from, rows[i].to);
        expect_finding(expect_undecoded(&model), "unknown-convention", rows[i].says);
    }
}

TEST(what_nothing_settles_is_not_decoded)
{
    name_row("asymmetric GPTQ of no stated version");
    struct model model = usual_gptq();
    set_config(&model, CONFIG, NULL);
    expect_undecoded(&model);
    name_row("MLX of no stated width");
    model = mlx();
    set_config(&model, "quantization", "{\"group_size\": 128}");
    expect_undecoded(&model);
    name_row("GPTQ at 6 bits, which is in bit planes");
    model = gptq((struct affine){64, 384, 128, .bits = 6}, 1);
    expect_undecoded(&model);
    name_row("AWQ with a group index");
    model = awq();
    add_part(&model, LAYER, "g_idx", "I32", SHAPE(384));
    expect_undecoded(&model);
    name_row("zero points that are not words");
    model = usual_compressed();
    retype(&model, LAYER ".weight_zero_point", "F32");
    expect_undecoded(&model);
}

TEST(lost_zero_points_are_noticed_wherever_the_config_keeps_its_scheme)
{
    static const char *const places[][3] = {{"quantization_config", "", ""},
                                            {"compression_config", "", ""},
                                            {"compression_config", "{\"quantization_config\": ", "}"},
                                            {"text_config", "{\"quantization_config\": ", "}"}};
    struct affine layer = random_affine(LAYER, (struct affine){24, 160, 32, .bits = 4});
    for (size_t i = 0; i < COUNT(places); i++) {
        begin_row("%s", places[i][0]);
        struct model model = {0};
        add_compressed(&model, LAYER, &layer, false);
        set_config(&model, places[i][0],
                   text("%s%s%s", places[i][1], compressed_config(&layer), places[i][2]));
        expect_sound(&model);
        remove_tensor(&model, WEIGHT "_zero_point");
        expect_fault(&model, "missing-tensor", "asymmetric");
    }
}

TEST(a_container_repeats_the_doubts_about_its_weights)
{
    struct affine layer = random_affine(LAYER, (struct affine){24, 160, 32, .bits = 4});
    struct model model = {0};
    set_config(&model, "quantization_config", gptq_config(&layer, 1));
    add_gptq(&model, "a", &layer, 1);
    add_gptq(&model, "b", &layer, 1);
    expect_clean(import(written(&model, 1), "sound.pack"));
    expect_exit(packtool("verify", "sound.pack", "--strict"), 0);
    find_tensor(&model, "a.qzeros")->data[0] = find_tensor(&model, "b.qzeros")->data[5] = 0xFF;
    expect_codes(import(written(&model, 1), "m.pack"), "ambiguous-zeros");
    expect_finding(expect_codes(import("m.pack", "again.pack"), "ambiguous-zeros"), "ambiguous-zeros",
                   "m.pack: tensor a.qzeros has all bits set", "the first of 2");
    expect_same_files("again.pack", "m.pack");
    expect_exit(packtool("export", "m.pack", "--to", "safetensors", "-o", "out", "--strict"), 1);
}

RUN(CASE(every_missing_part_is_named), CASE(parts_whose_sizes_disagree), CASE(rows_have_a_limit),
    CASE(all_faults_come_in_one_run), CASE(a_group_index_must_name_the_groups),
    CASE(an_index_that_was_never_filled_in_is_no_order), CASE(some_act_orders_need_no_index),
    CASE(a_damaged_index_in_a_container_is_not_followed),
    CASE(symmetric_zero_points_witness_the_gptq_version), CASE(the_gptq_version_may_be_in_either_config),
    CASE(a_version_1_field_of_all_ones_is_counted), CASE(the_config_witnesses_the_width_and_the_method),
    CASE(widths_and_conventions_may_differ_by_layer), CASE(measure_gives_the_true_bits_per_weight),
    CASE(zero_points_are_needed_by_the_scheme_of_the_layers_width), CASE(spare_bits_of_a_word_are_kept),
    CASE(other_layouts_under_the_same_names_are_not_decoded), CASE(what_nothing_settles_is_not_decoded),
    CASE(lost_zero_points_are_noticed_wherever_the_config_keeps_its_scheme),
    CASE(a_container_repeats_the_doubts_about_its_weights))
