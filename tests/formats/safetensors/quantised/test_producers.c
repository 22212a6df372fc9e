/* Settings by which a producer gives the same tensors another meaning. tests/interop runs the producers. */
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/formats/safetensors/quantised/checks.h"

#define CONFIG "quantization_config"
#define AWQ \
    "{\"quant_method\": \"awq\", \"bits\": 4, \"group_size\": 32, \"zero_point\": %s, \"pack_method\": " \
    "\"%s\"}"

static struct affine layer_of(unsigned bits)
{
    return random_affine("layer", (struct affine){64, 96, 32, bits, .scale_type = "F16"});
}

/* Random codes are not gathered round their zero points, which is all that may be said of them. */
static void expect_read_as(const struct model *model, struct weights expected)
{
    const char *codes = codes_of(expect_round_trip(written(model, 1)));
    expect(pt_equal(codes, "") || pt_equal(codes, "odd-codes"));
    expect_decodes(WEIGHT, expected);
}

static struct command *export_it(const struct model *model)
{
    remove_tree("out");
    return packtool("export", written(model, 1), "--to", "safetensors", "-o", "out", "--allow=odd-codes");
}

TEST(gptqmodels_fp8_scales_divide)
{
    struct model model = {0};
    struct scaled layer =
        random_scaled("layer", (struct scaled){24, 64, 1, 0, "F8_E4M3", .scale_type = "F32"});
    struct weights expected =
        add_scaled(&model, LAYER, &layer, (struct spelling){.scales = "weight_scale_inv"});
    set_config(&model, CONFIG, "{\"quant_method\": \"fp8\"}");
    expect_pack(&model, 1, expected);
    const float *codes = floats_of(&layer.codes);
    const float *scales = floats_of(&layer.scales);
    for (size_t i = 0; i < (size_t)24 * 64; i++)
        expected.values[i] = codes[i] / scales[i / 64];
    set_config(&model, CONFIG, "{\"quant_method\": \"fp8\", \"weight_scale_semantics\": \"inverse\"}");
    expect_pack(&model, 1, expected);
    edit_config(&model, CONFIG, "inverse", "logarithmic");
    expect_undecoded(&model);
}

TEST(gptqmodel_takes_one_from_whole_words_of_zero_points)
{
    for (unsigned bits = 2; bits <= 8; bits *= 2) {
        name_row("%u bits", bits);
        struct affine layer = layer_of(bits);
        layer.zeros[0] = layer.zeros[layer.groups] = layer.zeros[31 * layer.groups + 1] = 0;
        struct model model = {0};
        struct weights expected = add_gptq(&model, LAYER, &layer, 2);
        struct tensor *zeros = find_tensor(&model, LAYER ".qzeros");
        for (uint64_t at = 0; at < zeros->size; at += 4)
            store_number(zeros->data + at, 4,
                         pt_load_le(zeros->data + at, 4) - UINT32_MAX / ((1U << bits) - 1));
        set_config(&model, CONFIG, gptq_config(&layer, 1));
        expect_contains(expect_exit(export_it(&model), 3)->err, "ambiguous-zeros");
        edit_config(&model, CONFIG, "{", "{\"meta\": {\"quantizer\": [\"gptqmodel:7.3.4\"]}, ");
        expect_read_as(&model, expected);
    }
}

/* From AutoAWQ's order of a word's nibbles to Quark's other one, and perhaps to two's complement. */
static void repack_as_quark(struct tensor *words, bool in_order, bool is_signed)
{
    for (uint64_t at = 0; at < words->size; at += 4) {
        uint64_t word = pt_load_le(words->data + at, 4);
        uint64_t ordered = 0;
        for (unsigned row = 0; row < 8; row++)
            ordered |= (word >> 4 * (row / 2 + 4 * (row % 2)) & 15) << 4 * row;
        store_number(words->data + at, 4, (in_order ? ordered : word) ^ (is_signed ? 0x88888888U : 0));
    }
}

TEST(quarks_awq_may_be_signed_or_in_order)
{
    for (unsigned form = 0; form < 8; form++) {
        bool in_order = form & 1;
        bool symmetric = form & 2;
        bool is_signed = symmetric && form & 4;
        name_row("form %u", form);
        struct affine layer =
            random_affine("layer", (struct affine){40, form & 4 ? 99 : 96, 32, 4, .symmetric = symmetric});
        struct model model = {0};
        struct weights expected = add_awq(&model, LAYER, &layer);
        repack_as_quark(find_tensor(&model, LAYER ".qweight"), in_order, is_signed);
        repack_as_quark(find_tensor(&model, LAYER ".qzeros"), in_order, is_signed);
        set_config(&model, CONFIG, text(AWQ, symmetric ? "false" : "true", in_order ? "order" : "reorder"));
        expect_read_as(&model, expected);
    }
}

TEST(autorounds_packing_format_says_which_convention)
{
    static const char *const formats[] = {"auto_round:auto_awq", "auto_round:auto_gptq",
                                          "auto_round:gptqmodel"};
    struct affine layer = layer_of(4);
    for (unsigned version = 0; version < COUNT(formats); version++) {
        struct model model = {0};
        struct weights expected =
            version ? add_gptq(&model, LAYER, &layer, version) : add_awq(&model, LAYER, &layer);
        set_config(
            &model, CONFIG,
            text(
                "{\"quant_method\": \"auto-round\", \"bits\": 4, \"iters\": 200, \"packing_format\": \"%s\"}",
                formats[version]));
        expect_read_as(&model, expected);
        edit_config(&model, CONFIG, "auto_round:", "auto_round:later_");
        expect_contains(expect_exit(export_it(&model), 3)->err, "later_");
    }
}

TEST(a_setting_is_applied_or_idle_or_stops_the_export)
{
    static const char *const rows[][2] = {
        {"\"damp_percent\": 0.1, \"exllama_config\": {\"version\": 1}", NULL},
        {"\"rotation\": null, \"smoothing\": false, \"later\": {\"mode\": \"none\"}", NULL},
        {"\"rotation\": \"hadamard\"", "own-runtime"},
        {"\"adapter\": {\"path\": \"eora\"}", "own-runtime"},
        {"\"smoothing\": true", "with the setting smoothing"},
        {"\"later\": {\"shift\": 0.5}", "with the setting later.shift"},
    };
    struct affine layer = layer_of(4);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        struct model model = {0};
        add_gptq(&model, LAYER, &layer, 2);
        set_config(&model, CONFIG, text("{%s, %s", rows[i][0], gptq_config(&layer, 2) + 1));
        expect_contains(expect_exit(export_it(&model), rows[i][1] ? 3 : 0)->err,
                        rows[i][1] ? rows[i][1] : "");
        expect_round_trip("pack");
        expect_exit(packtool("export", "round.pack", "--to=safetensors", "--dry-run", "--allow=odd-codes"),
                    rows[i][1] ? 3 : 0);
    }
}

TEST(what_only_mlx_runs_is_not_exported)
{
    struct affine layer = layer_of(4);
    struct model model = {0};
    add_mlx(&model, LAYER, &layer);
    add_tensor(&model, "model.mixer.conv1d.weight", "F32", SHAPE(64, 1, 4));
    set_config(&model, "quantization", mlx_config(&layer));
    set_config(&model, "model_type", "\"zamba\"");
    expect_exit(export_it(&model), 0);
    set_config(&model, "model_type", "\"step3p5\"");
    expect_contains(expect_exit(export_it(&model), 3)->err, "plus 1");
    expect_exit(packtool("verify", "pack"), 0);
    set_config(&model, "model_type", "\"zamba\"");
    reshape_tensor(&model, "model.mixer.conv1d.weight", SHAPE(64, 4, 1));
    expect_contains(expect_exit(export_it(&model), 3)->err, "only mlx-lm");
}

TEST(modelopt_has_groups_of_32_and_partial_blocks)
{
    struct model model = {0};
    struct scaled layer =
        random_scaled("layer", (struct scaled){24, 128, 1, 32, "F4", "F8_E4M3", .global_scale = 0.25F});
    struct weights expected = add_scaled(
        &model, LAYER, &layer, (struct spelling){.global_scale = "weight_scale_2", .code_type = "U8"});
    set_config(&model, CONFIG, "{\"quant_method\": \"modelopt\"}");
    expect_fault(&model, "size-mismatch", "must have [24, 8]");
    set_config(&model, CONFIG, "{\"quant_method\": \"modelopt\", \"group_size\": 32}");
    expect_pack(&model, 1, expected);

    model = (struct model){0};
    layer = random_scaled("layer", (struct scaled){300, 200, 128, 128, "F8_E4M3", .scale_type = "F32"});
    expected = add_scaled(&model, LAYER, &layer, (struct spelling){0});
    set_config(&model, CONFIG, "{\"quant_method\": \"modelopt\"}");
    expect_fault(&model, "size-mismatch", "whole block");
    find_tensor(&model, LAYER ".weight_scale")->shape = SHAPE(3, 1, 2, 1);
    expect_pack(&model, 1, expected);
}

TEST(mlx_stacks_experts_in_each_of_its_float_modes)
{
    static const struct {
        const char *mode;
        struct scaled layer;
    } rows[] = {{"mxfp4", {72, 64, 1, 32, "F4", .scale_type = "F8_E8M0"}},
                {"nvfp4", {72, 64, 1, 16, "F4", .scale_type = "F8_E4M3"}},
                {"mxfp8", {72, 64, 1, 32, "F8_E4M3", .scale_type = "F8_E8M0"}}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].mode);
        struct model model = {0};
        struct scaled layer = random_scaled("layer", rows[i].layer);
        struct weights all =
            add_scaled(&model, "m.switch_mlp.up_proj", &layer,
                       (struct spelling){.scales = "scales", .code_type = "U32", .scale_type = "U8"});
        for (size_t at = 0; at < model.count; at++)
            model.tensors[at].shape = SHAPE(3, 24, model.tensors[at].shape.dims[1]);
        set_config(&model, "quantization", text("{\"mode\": \"%s\"}", rows[i].mode));
        expect_clean(expect_round_trip(written(&model, 1)));
        expect_decodes("m.experts.2.up_proj.weight",
                       ((struct weights){SHAPE(24, 64), all.values + (size_t)2 * 24 * 64}));
    }
}

TEST(a_stack_of_fp8_experts_has_a_scale_for_each_expert_row_or_column)
{
    static const uint64_t blocks[][2] = {{24, 0}, {1, 0}, {24, 1}};
    for (size_t i = 0; i < COUNT(blocks); i++) {
        name_row("row %zu", i);
        struct scaled layer = random_scaled(
            "layer", (struct scaled){72, 40, blocks[i][0], blocks[i][1], "F8_E4M3", .scale_type = "F32"});
        struct model model = {0};
        struct weights expected =
            add_scaled(&model, "m", &layer, (struct spelling){"down_proj", .scales = "down_proj_scale"});
        expected.shape = find_tensor(&model, "m.down_proj")->shape = SHAPE(3, 24, 40);
        find_tensor(&model, "m.down_proj_scale")->shape =
            i ? SHAPE(3, 24 / blocks[i][0], blocks[i][1] ? 40 : 1) : SHAPE(3);
        set_config(&model, CONFIG, "{\"quant_method\": \"fp8\"}");
        expect_clean(expect_round_trip(written(&model, 1)));
        expect_decodes("m.down_proj", expected);
    }
}

TEST(bitsandbytes_int8_is_read_only_in_rows)
{
    struct model model = {0};
    struct scaled layer = random_scaled("layer", (struct scaled){24, 64, 1, 0, "I8", .scale_type = "F32"});
    struct weights expected = add_scaled(&model, LAYER, &layer, (struct spelling){.scales = "SCB"});
    for (size_t i = 0; i < (size_t)24 * 64; i++)
        expected.values[i] *= 1 / 127.0F;
    find_tensor(&model, LAYER ".SCB")->shape = SHAPE(24);
    uint8_t *order = add_part(&model, LAYER, "weight_format", "U8", SCALAR)->data;
    set_config(&model, CONFIG, "{\"quant_method\": \"bitsandbytes\", \"load_in_8bit\": true}");
    expect_pack(&model, 1, expected);
    *order = 2;
    expect_undecoded(&model);
}

TEST(exl3_under_another_label_is_read_by_its_tensors)
{
    struct model model = {0};
    add_trellis(&model, LAYER, (struct trellis){128, 256, .rate = 32});
    set_config(&model, CONFIG, EXL3_CONFIG);
    const char *id = content_id(verify(written(&model, 1)));
    set_config(&model, CONFIG, "{\"quant_method\": \"modelopt\", \"quant_algo\": \"NVFP4\"}");
    struct outcome *outcome = expect_clean(verify(written(&model, 1)));
    expect_text(content_id(outcome), id);
    expect_finding(outcome, "assumed-setting", "names the method modelopt");
}

RUN(CASE(gptqmodels_fp8_scales_divide), CASE(gptqmodel_takes_one_from_whole_words_of_zero_points),
    CASE(quarks_awq_may_be_signed_or_in_order), CASE(autorounds_packing_format_says_which_convention),
    CASE(a_setting_is_applied_or_idle_or_stops_the_export), CASE(what_only_mlx_runs_is_not_exported),
    CASE(modelopt_has_groups_of_32_and_partial_blocks), CASE(mlx_stacks_experts_in_each_of_its_float_modes),
    CASE(a_stack_of_fp8_experts_has_a_scale_for_each_expert_row_or_column),
    CASE(bitsandbytes_int8_is_read_only_in_rows), CASE(exl3_under_another_label_is_read_by_its_tensors))
