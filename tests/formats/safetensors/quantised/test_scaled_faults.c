/* Each fault of an FP8, FP4 or bitsandbytes pack, alone, beside a pack that passes. */
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/checks.h"

#define CONFIG "quantization_config"
#define STATE WEIGHT ".quant_state.bitsandbytes__nf4"

static struct model pack_of(const char *config, struct scaled design, struct spelling spelling)
{
    struct scaled layer = random_scaled(LAYER, design);
    struct model model = {0};
    set_config(&model, CONFIG, config);
    add_scaled(&model, LAYER, &layer, spelling);
    return model;
}

static struct model fp8(void)
{
    return pack_of("{\"quant_method\": \"fp8\", \"weight_block_size\": [128, 128]}",
                   (struct scaled){200, 300, 128, 128, "F8_E4M3", .scale_type = "F32"},
                   (struct spelling){.scales = "weight_scale_inv"});
}

static struct model int8(void)
{
    return pack_of(
        "{\"quant_method\": \"compressed-tensors\", \"format\": \"int-quantized\", \"config_groups\": "
        "{\"a\": {\"weights\": {\"num_bits\": 8, \"symmetric\": true}}}}",
        (struct scaled){24, 64, 1, 32, "I8", .scale_type = "F16"}, (struct spelling){0});
}

static struct model nvfp4(void)
{
    return pack_of("{\"quant_method\": \"modelopt\"}",
                   (struct scaled){24, 64, 1, 16, "F4", "F8_E4M3", .global_scale = 2},
                   (struct spelling){.global_scale = "weight_scale_2", .code_type = "U8"});
}

static struct model packed_nvfp4(void)
{
    return pack_of(
        "{\"quant_method\": \"compressed-tensors\"}",
        (struct scaled){24, 64, 1, 16, "F4", "F8_E4M3", 2, .divides = true},
        (struct spelling){"weight_packed", .global_scale = "weight_global_scale", .code_type = "U8"});
}

static struct model deepseek_expert(void)
{
    struct model model =
        pack_of("{\"quant_method\": \"fp8\"}", (struct scaled){24, 64, 1, 32, "F4", .scale_type = "F8_E8M0"},
                (struct spelling){.scales = "scale", .code_type = "I8"});
    set_config(&model, "expert_dtype", "\"fp4\"");
    return model;
}

static struct model gpt_oss(void)
{
    struct scaled layer =
        random_scaled(LAYER, (struct scaled){3 * 5, 64, 1, 32, "F4", .scale_type = "F8_E8M0"});
    struct model model = {0};
    set_config(&model, CONFIG, "{\"quant_method\": \"mxfp4\"}");
    add_experts(&model, LAYER ".down_proj", &layer, 3);
    return model;
}

static struct model bnb(void)
{
    struct model model = {0};
    set_config(&model, CONFIG, "{\"quant_method\": \"bitsandbytes\"}");
    add_bnb(&model, LAYER, (struct bnb){24, 80, 64, "BF16", .nested_group = 256});
    return model;
}

TEST(every_missing_part_is_named)
{
    const struct {
        struct model (*pack)(void);
        const char *parts[7];
    } rows[] = {
        {fp8, {"weight", "weight_scale_inv"}},
        {int8, {"weight_scale"}},
        {nvfp4, {"weight", "weight_scale", "weight_scale_2"}},
        {packed_nvfp4, {"weight_packed", "weight_scale", "weight_global_scale"}},
        {deepseek_expert, {"scale"}},
        {gpt_oss, {"down_proj_blocks", "down_proj_scales"}},
        {bnb,
         {"weight", "weight.absmax", "weight.quant_map", "weight.nested_absmax", "weight.nested_quant_map",
          "weight.quant_state.bitsandbytes__nf4"}},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct model model = rows[i].pack();
        expect_sound(&model);
        for (const char *const *part = rows[i].parts; *part; part++) {
            name_row("%zu, %s", i, *part);
            model = rows[i].pack();
            remove_tensor(&model, text(LAYER ".%s", *part));
            expect_fault(&model, "missing-tensor", LAYER, *part);
        }
    }
}

TEST(parts_whose_sizes_disagree)
{
    const struct {
        struct model (*pack)(void);
        const char *part;
        struct shape shape;
    } rows[] = {
        {fp8, "weight_scale_inv", SHAPE(3, 2)},
        {fp8, "weight_scale_inv", SHAPE(25, 75)},
        {fp8, "weight_scale_inv", SHAPE(300)},
        {int8, "weight_scale", SHAPE(24, 3)},
        {nvfp4, "weight_scale", SHAPE(24, 2)},
        {nvfp4, "weight_scale_2", SHAPE(2)},
        {deepseek_expert, "scale", SHAPE(24, 1)},
        {gpt_oss, "down_proj_scales", SHAPE(5, 3, 2)},
        {bnb, "weight", SHAPE(959, 1)},
        {bnb, "weight.absmax", SHAPE(31)},
        {bnb, "weight.quant_map", SHAPE(15)},
        {bnb, "weight.nested_absmax", SHAPE(2)},
        {bnb, "weight.nested_quant_map", SHAPE(16)},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%zu", i);
        struct model model = rows[i].pack();
        reshape_tensor(&model, text(LAYER ".%s", rows[i].part), rows[i].shape);
        expect_fault(&model, "size-mismatch", text(LAYER ".%s ", rows[i].part));
    }
    struct model model = bnb();
    retype(&model, WEIGHT ".quant_map", "I32");
    expect_fault(&model, "size-mismatch", "quant_map is I32");
}

TEST(partial_blocks_need_the_config)
{
    struct model model = fp8();
    set_config(&model, CONFIG, "{\"quant_method\": \"fp8\"}");
    expect_fault(&model, "size-mismatch", "whole block");
    set_config(&model, CONFIG, NULL);
    expect_undecoded(&model);
    reshape_tensor(&model, WEIGHT, SHAPE(256, 384));
    expect_sound(&model);
}

TEST(an_unusable_quant_state)
{
    const char *const edits[][2] = {{"}", ""},       {"\"shape\"", "\"size\""}, {"bfloat16", "int8"},
                                    {": 64", ": 0"}, {": 64", ": 63"},          {": 256", ": 0"},
                                    {"[24", "[-24"}, {"nested_offset", "other"}};
    for (size_t i = 0; i < COUNT(edits); i++) {
        name_row("%s", edits[i][0]);
        struct model model = bnb();
        struct tensor *stored = find_tensor(&model, STATE);
        char *json =
            replaced(text("%.*s", (int)stored->size, (char *)stored->data), edits[i][0], edits[i][1]);
        *stored = (struct tensor){STATE, stored->type, SHAPE(strlen(json)), (uint8_t *)json, strlen(json)};
        expect_fault(&model, "bad-quantisation", STATE);
    }
}

TEST(an_asymmetric_int8_layer_needs_its_zero_points)
{
    struct model model = int8();
    edit_config(&model, CONFIG, "true", "false");
    expect_fault(&model, "missing-tensor", "weight_zero_point");
}

TEST(a_tensor_that_would_change_the_decode_prevents_it)
{
    struct model (*const packs[])(void) = {fp8, int8, nvfp4, packed_nvfp4};
    const char *parts[] = {"weight_zero_point", "weight_g_idx", "pre_quant_scale"};
    for (size_t i = 0; i < COUNT(packs) * COUNT(parts); i++) {
        name_row("%zu", i);
        struct model model = packs[i / COUNT(parts)]();
        add_tensor(&model, text(LAYER ".%s", parts[i % COUNT(parts)]), "I32", SHAPE(64));
        expect_undecoded(&model);
    }
    struct model model = fp8();
    add_tensor(&model, LAYER ".weight_scale", "F32", SCALAR);
    expect_undecoded(&model);
}

TEST(unknown_methods_and_types_are_not_decoded)
{
    struct model model = fp8();
    edit_config(&model, CONFIG, "fp8", "quark");
    expect_finding(expect_undecoded(&model), "unknown-convention", "quark");
    model = fp8();
    retype(&model, WEIGHT, "F8_E4M3FNUZ");
    expect_undecoded(&model);
}

TEST(an_mlx_module_has_its_own_mode)
{
    struct model model =
        pack_of(NULL, (struct scaled){24, 64, 1, 32, "F8_E4M3", .scale_type = "F8_E8M0"},
                (struct spelling){.scales = "scales", .code_type = "U32", .scale_type = "U8"});
    set_config(&model, "quantization", "{\"mode\": \"mxfp4\", \"" LAYER "\": {\"mode\": \"mxfp6\"}}");
    expect_undecoded(&model);
    set_config(&model, "quantization", "{\"mode\": \"mxfp4\", \"" LAYER "\": {\"mode\": \"mxfp8\"}}");
    expect_sound(&model);
    reshape_tensor(&model, WEIGHT, SHAPE(24, 8));
    set_config(&model, "quantization", "{\"mode\": \"affine\", \"" LAYER "\": {\"mode\": \"mxfp4\"}}");
    expect_sound(&model);
}

TEST(a_scale_or_code_that_is_not_finite_is_noticed)
{
    const struct {
        struct model (*pack)(void);
        const char *part;
        unsigned width;
        uint32_t bits;
    } rows[] = {{fp8, "weight", 1, 0x7F},
                {fp8, "weight_scale_inv", 4, 0x7F800000},
                {deepseek_expert, "scale", 1, 0xFF},
                {packed_nvfp4, "weight_global_scale", 4, 0},
                {bnb, "weight.nested_absmax", 4, 0x7FC00000}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%zu", i);
        struct model model = rows[i].pack();
        struct tensor *part = find_tensor(&model, text(LAYER ".%s", rows[i].part));
        store_number(part->data + part->size - rows[i].width, rows[i].width, rows[i].bits);
        expect_count(verify(written(&model, 1))->findings.status, PT_STATUS_DAMAGED);
        expect_codes(expect_round_trip_allowing("pack", "non-finite"), "non-finite");
    }
}

TEST(one_scale_is_not_the_config_s_blocks)
{
    struct model model = fp8();
    reshape_tensor(&model, WEIGHT "_scale_inv", SHAPE(1, 1));
    expect_fault(&model, "size-mismatch", "[1, 1]", "the config's blocks");
    set_config(&model, CONFIG, "{\"quant_method\": \"fp8\"}");
    expect_sound(&model);
}

TEST(modelopt_s_block_scales_have_four_axes)
{
    struct scaled layer =
        random_scaled(LAYER, (struct scaled){96, 320, 32, 64, "F8_E4M3", .scale_type = "F32"});
    struct model model = {0};
    set_config(&model, CONFIG, "{\"quant_method\": \"modelopt\"}");
    struct weights weights = add_scaled(&model, LAYER, &layer, (struct spelling){0});
    find_tensor(&model, WEIGHT "_scale")->shape = SHAPE(3, 1, 5, 1);
    expect_pack(&model, 1, weights);
    find_tensor(&model, WEIGHT "_scale")->shape = SHAPE(1, 3, 1, 5);
    expect_fault(&model, "size-mismatch", "[1, 3, 1, 5]");
}

RUN(CASE(every_missing_part_is_named), CASE(parts_whose_sizes_disagree), CASE(partial_blocks_need_the_config),
    CASE(an_unusable_quant_state), CASE(an_asymmetric_int8_layer_needs_its_zero_points),
    CASE(a_tensor_that_would_change_the_decode_prevents_it), CASE(unknown_methods_and_types_are_not_decoded),
    CASE(an_mlx_module_has_its_own_mode), CASE(a_scale_or_code_that_is_not_finite_is_noticed),
    CASE(one_scale_is_not_the_config_s_blocks), CASE(modelopt_s_block_scales_have_four_axes))
