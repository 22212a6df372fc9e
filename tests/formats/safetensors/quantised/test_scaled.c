/* FP8, MXFP4, NVFP4 and bitsandbytes packs decode to the numbers that were packed. */
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/checks.h"

#define FP8 "{\"quant_method\": \"fp8\", \"activation_scheme\": \"dynamic\"}"
#define FP8_BLOCKS(size) "{\"quant_method\": \"fp8\", \"weight_block_size\": " size "}"
#define DEEPSEEK \
    "{\"quant_method\": \"fp8\", \"fmt\": \"e4m3\", \"scale_fmt\": \"ue8m0\", \"weight_block_size\": [128, " \
    "128]}"
#define COMPRESSED(format, weights) \
    "{\"quant_method\": \"compressed-tensors\", \"format\": \"" format \
    "\", \"config_groups\": {\"group_0\": " \
    "{\"targets\": [\"Linear\"], \"weights\": {\"symmetric\": true, " weights "}}}}"
#define FLOAT8 "\"type\": \"float\", \"num_bits\": 8, "
#define FLOAT4 "\"type\": \"float\", \"num_bits\": 4, "
#define BNB "{\"quant_method\": \"bitsandbytes\", \"load_in_4bit\": true}"

struct form {
    const char *name, *config;
    struct scaled layer; /* less its size */
    struct spelling spelling;
};

#define LAYER_OF(block_rows, group, ...) \
    { \
        0, 0, block_rows, group, __VA_ARGS__ \
    }

static const struct form forms[] = {
    {"FP8 by tensor", FP8, LAYER_OF(0, 0, "F8_E4M3", .scale_type = "F32"), {0}},
    {"FP8 E5M2", FP8, LAYER_OF(0, 0, "F8_E5M2", .scale_type = "F16"), {0}},
    {"FP8 by channel",
     COMPRESSED("float-quantized", FLOAT8 "\"strategy\": \"channel\""),
     LAYER_OF(1, 0, "F8_E4M3", .scale_type = "BF16"),
     {0}},
    {"FP8 by block",
     FP8_BLOCKS("[128, 128]"),
     LAYER_OF(128, 128, "F8_E4M3", .scale_type = "F32"),
     {.scales = "weight_scale_inv"}},
    {"FP8 by oblong block",
     FP8_BLOCKS("[48, 64]"),
     LAYER_OF(48, 64, "F8_E4M3", .scale_type = "BF16"),
     {.scales = "weight_scale_inv"}},
    {"FP8 by block, compressed-tensors",
     COMPRESSED("float-quantized", FLOAT8 "\"strategy\": \"block\", \"block_structure\": [64, 128]"),
     LAYER_OF(64, 128, "F8_E4M3", .scale_type = "F32"),
     {0}},
    {"FP8 with E8M0 scales",
     DEEPSEEK,
     LAYER_OF(128, 128, "F8_E4M3", .scale_type = "F8_E8M0"),
     {.scales = "scale"}},
    {"FP8 with U8 exponents",
     DEEPSEEK,
     LAYER_OF(128, 128, "F8_E4M3", .scale_type = "F8_E8M0"),
     {.scales = "weight_scale_inv", .scale_type = "U8"}},
    {"MXFP8",
     FP8_BLOCKS("[1, 32]"),
     LAYER_OF(1, 32, "F8_E4M3", .scale_type = "F8_E8M0"),
     {.scales = "weight_scale_inv", .scale_type = "U8"}},
    {"INT8 by channel",
     COMPRESSED("int-quantized", "\"type\": \"int\", \"num_bits\": 8, \"strategy\": \"channel\""),
     LAYER_OF(1, 0, "I8", .scale_type = "F16"),
     {0}},
    {"MXFP4, DeepSeek-V4",
     DEEPSEEK,
     LAYER_OF(1, 32, "F4", .scale_type = "F8_E8M0"),
     {.scales = "scale", .code_type = "I8"}},
    {"MXFP4, compressed-tensors",
     COMPRESSED("mxfp4-pack-quantized", FLOAT4 "\"strategy\": \"group\", \"group_size\": 32"),
     LAYER_OF(1, 32, "F4", .scale_type = "F8_E8M0"),
     {"weight_packed", .code_type = "U8", .scale_type = "U8"}},
    {"MXFP4, MLX",
     "{\"group_size\": 32, \"bits\": 4, \"mode\": \"mxfp4\"}",
     LAYER_OF(1, 32, "F4", .scale_type = "F8_E8M0"),
     {.scales = "scales", .code_type = "U32", .scale_type = "U8"}},
    {"NVFP4, ModelOpt",
     "{\"quant_method\": \"modelopt\", \"quant_algo\": \"NVFP4\"}",
     LAYER_OF(1, 16, "F4", "F8_E4M3", .global_scale = 0.00123F),
     {.global_scale = "weight_scale_2", .code_type = "U8"}},
    {"NVFP4, compressed-tensors",
     COMPRESSED("nvfp4-pack-quantized", FLOAT4 "\"strategy\": \"tensor_group\", \"group_size\": 16"),
     LAYER_OF(1, 16, "F4", "F8_E4M3", 813.7F, .divides = true),
     {"weight_packed", .global_scale = "weight_global_scale", .code_type = "U8"}},
};

static struct weights add_form(struct model *model, const char *module, const struct form *form,
                               uint64_t rows, uint64_t columns)
{
    name_row("%s", form->name);
    struct scaled layer = form->layer;
    layer.rows = rows;
    layer.columns = columns;
    layer = random_scaled(module, layer);
    set_config(model, strstr(form->name, "MLX") ? "quantization" : "quantization_config", form->config);
    return add_scaled(model, module, &layer, form->spelling);
}

/* Gives the content id. */
static const char *check_form(const struct form *form, uint64_t rows, uint64_t columns, size_t shards)
{
    struct model model = {0};
    struct weights weights = add_form(&model, LAYER, form, rows, columns);
    return content_id(expect_pack(&model, shards, weights));
}

TEST(every_form_with_partial_blocks)
{
    for (const struct form *form = forms; form < forms + COUNT(forms); form++) {
        uint64_t columns = same(form->layer.code_type, "F4") ? 288 : 301;
        expect_text(check_form(form, 139, columns, 2), check_form(form, 139, columns, 1));
    }
}

TEST(every_form_over_several_slabs)
{
    for (const struct form *form = forms; form < forms + COUNT(forms); form++) {
        const void *mark = scratch_mark();
        const char *id = same(form->layer.code_type, "F4") ? check_form(form, 503, 1120, 1)
                                                           : check_form(form, 301, 1003, 1);
        expect_text(content_id(run_job((struct job){VERIFY, "pack", .run.threads = 3})), id);
        scratch_release(mark);
    }
}

TEST(one_content_id_for_every_spelling)
{
    for (const struct form *form = forms + 1; form < forms + COUNT(forms); form++) {
        if (same(form->name, "FP8 with U8 exponents") ||
            (strstr(form->name, "MXFP4") && strstr(form[-1].name, "MXFP4")))
            expect_text(check_form(form, 139, 288, 1), check_form(form - 1, 139, 288, 1));
    }
}

TEST(scales_of_fewer_axes)
{
    const struct {
        const struct form *form;
        struct shape shape;
    } rows[] = {{&forms[0], SCALAR}, {&forms[0], SHAPE(1)}, {&forms[2], SHAPE(24)}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct model model = {0};
        struct weights weights = add_form(&model, LAYER, rows[i].form, 24, 40);
        const char *id = content_id(expect_pack(&model, 1, weights));
        find_tensor(&model, LAYER ".weight_scale")->shape = rows[i].shape;
        expect_text(content_id(expect_pack(&model, 1, weights)), id);
    }
}

/* 192 x 320 in 2 x 5 blocks divides evenly as 96 x 64, which is not what the config says. */
TEST(the_block_size_comes_from_the_config)
{
    const struct form form = {"",
                              FP8_BLOCKS("[128, 64]"),
                              LAYER_OF(128, 64, "F8_E4M3", .scale_type = "F32"),
                              {.scales = "weight_scale_inv"}};
    check_form(&form, 192, 320, 1);
}

TEST(activation_scales_are_no_part_of_the_weight)
{
    struct model model = {0};
    struct weights weights = add_form(&model, LAYER, &forms[0], 24, 40);
    const char *names[] = {"input_scale", "activation_scale", "k_scale", "v_scale", "bias"};
    for (size_t i = 0; i < COUNT(names); i++)
        add_tensor(&model, text(LAYER ".%s", names[i]), "F32", same(names[i], "bias") ? SHAPE(24) : SHAPE(1));
    expect_pack(&model, 1, weights);
    for (size_t i = 0; i < COUNT(names); i++) {
        const struct tensor *tensor = find_tensor(&model, text(LAYER ".%s", names[i]));
        expect_decodes(tensor->name, ((struct weights){tensor->shape, floats_of(tensor)}));
    }
}

TEST(gpt_oss_experts_come_out_as_transformers_has_them)
{
    const uint64_t sizes[][3] = {{3, 10, 96}, {5, 178, 832}, {2, 1002, 544}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        name_row("%zu", i);
        uint64_t experts = sizes[i][0];
        struct model model = {0};
        set_config(&model, "quantization_config", "{\"quant_method\": \"mxfp4\"}");
        struct scaled up = random_scaled(
            "up", (struct scaled){experts * sizes[i][1], sizes[i][2], 1, 32, "F4", .scale_type = "F8_E8M0"});
        struct scaled down =
            random_scaled("down", (struct scaled){experts * 7, 64, 1, 32, "F4", .scale_type = "F8_E8M0"});
        struct weights gate_up = add_experts(&model, "model.layers.0.mlp.experts.gate_up_proj", &up, experts);
        struct weights down_weights =
            add_experts(&model, "model.layers.0.mlp.experts.down_proj", &down, experts);
        expect_clean(expect_round_trip(written(&model, 1 + i)));
        expect_decodes("model.layers.0.mlp.experts.gate_up_proj", gate_up);
        expect_decodes("model.layers.0.mlp.experts.down_proj", down_weights);
    }
}

static void check_bnb(struct bnb layer, size_t shards)
{
    name_row("[%" PRIu64 ", %" PRIu64 "] %s, nested by %" PRIu64, layer.rows, layer.columns, layer.type,
             layer.nested_group);
    struct model model = {0};
    set_config(&model, "quantization_config", BNB);
    struct weights weights = add_bnb(&model, LAYER, layer);
    expect_pack(&model, shards, weights);
}

/* An odd number of weights, in blocks that cross rows and end short. */
TEST(bitsandbytes_in_every_dtype)
{
    const char *types[] = {"F32", "F16", "BF16"};
    for (unsigned row = 0; row < 4 * COUNT(types); row++)
        check_bnb((struct bnb){173, 211, 64, types[row / 4], NULL, row & 1 ? 256 : 0, row & 2}, 1 + row % 4);
}

TEST(bitsandbytes_in_other_storage_and_block_sizes)
{
    check_bnb((struct bnb){24, 200, 128, "BF16", "BF16", .nested_group = 256}, 1);
    check_bnb((struct bnb){24, 200, 4096, "F16", .storage = "F32"}, 1);
    check_bnb((struct bnb){3, 5, 64, "F16", .nested_group = 256}, 1);
}

TEST(bitsandbytes_over_several_slabs)
{
    check_bnb((struct bnb){513, 1117, 64, "BF16", .nested_group = 256}, 1);
    check_bnb((struct bnb){513, 1117, 4096, "F16", .nested_group = 256}, 1);
    check_bnb((struct bnb){513, 1117, 256, .type = "F32"}, 1);
}

TEST(deepseek_mixes_fp8_and_fp4_under_one_suffix)
{
    struct model model = {0};
    struct weights attention = add_form(&model, "layers.0.attn.wkv", &forms[6], 160, 288);
    struct weights expert = add_form(&model, "layers.0.ffn.experts.0.w1", &forms[10], 96, 288);
    set_config(&model, "expert_dtype", "\"fp4\"");
    expect_clean(expect_round_trip(written(&model, 1)));
    expect_decodes("layers.0.attn.wkv.weight", attention);
    expect_decodes("layers.0.ffn.experts.0.w1.weight", expert);
}

RUN(CASE(every_form_with_partial_blocks), CASE(every_form_over_several_slabs),
    CASE(one_content_id_for_every_spelling), CASE(scales_of_fewer_axes),
    CASE(the_block_size_comes_from_the_config), CASE(activation_scales_are_no_part_of_the_weight),
    CASE(gpt_oss_experts_come_out_as_transformers_has_them), CASE(bitsandbytes_in_every_dtype),
    CASE(bitsandbytes_in_other_storage_and_block_sizes), CASE(bitsandbytes_over_several_slabs),
    CASE(deepseek_mixes_fp8_and_fp4_under_one_suffix))
