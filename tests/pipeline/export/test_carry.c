/* Which block type a quantised matrix is carried into, and that its values arrive unchanged. */
#include <math.h>

#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/pipeline/export/exports.h"

/* Its rows are interleaved on the way, too. */
#define MODULE "model.layers.1.self_attn.k_proj"
#define TARGET "blk.1.attn_k.weight"

/* Random codes do not gather round their zero points, as real ones do. */
#define ANY_CODES "--allow=odd-codes"

enum { ROWS = 64, COLUMNS = 96 };

static struct model without_matrix(void)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    remove_tensor(&model, MODULE ".weight");
    return model;
}

static struct affine layer_of(unsigned bits, uint64_t group, const char *scale_type)
{
    return random_affine("layer", (struct affine){ROWS, COLUMNS, group, bits, .scale_type = scale_type});
}

static void set_scale(struct tensor *scales, size_t index, float value)
{
    size_t width = scales->type->block_bytes;
    store_number(scales->data + index * width, (unsigned)width, bits_of(value) >> (32 - 8 * width));
}

/* For F32 and BF16, whose random values need not be f16s. */
static struct affine with_short_scales(struct affine layer)
{
    for (size_t i = 0; i < layer.rows * layer.groups; i++) {
        set_scale(&layer.scales, i, (float)(i % 97 + 1) * (i % 2 ? 0x1p-12F : -0x1p-12F));
        set_scale(&layer.offsets, i, (float)(i % 89) * -0x1p-9F);
    }
    return layer;
}

static void write_gptq(const struct affine *layer)
{
    struct model model = without_matrix();
    add_gptq(&model, MODULE, layer, 2);
    set_config(&model, "quantization_config", gptq_config(layer, 2));
    write_model(&model);
}

static void expect_carried(const char *type)
{
    expect_text(planned(expect_exit(to_gguf("pack", ANY_CODES, "--dry-run"), 0), TARGET),
                text("%s exact", type));
    expect_text(planned(expect_exit(to_gguf("pack", ANY_CODES, "--exact"), 0), TARGET),
                text("%s exact", type));
    expect_equal_values(GGUF, "pack", MODULE ".weight");
}

static void expect_no_block_type(void)
{
    expect_text(planned(expect_exit(to_gguf("pack", ANY_CODES), 0), TARGET), "F16 rounded");
    expect_text(planned(expect_exit(to_gguf("pack", ANY_CODES, "--exact"), 0), TARGET), "F32 exact");
    expect_equal_values(GGUF, "pack", MODULE ".weight");
}

static void set_zeros(struct affine *layer, uint16_t even, uint16_t odd)
{
    for (size_t i = 0; i < layer->rows * layer->groups; i++)
        layer->zeros[i] = i % 2 ? odd : even;
}

TEST(zero_points_decide_the_type)
{
    const struct {
        unsigned bits;
        uint16_t zeros[2];
        const char *type;
    } rows[] = {{2, {0, 3}, "Q4_0"},   {3, {0, 7}, "Q4_0"},  {4, {8, 8}, "Q4_0"},  {4, {7, 8}, "Q4_0"},
                {4, {8, 9}, "Q5_0"},   {4, {6, 8}, "Q5_0"},  {4, {0, 15}, "Q5_0"}, {8, {128, 127}, "Q8_0"},
                {8, {128, 129}, NULL}, {8, {126, 128}, NULL}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%u bits, zeros %u and %u", rows[i].bits, rows[i].zeros[0], rows[i].zeros[1]);
        struct affine layer = layer_of(rows[i].bits, 32, "F16");
        set_zeros(&layer, rows[i].zeros[0], rows[i].zeros[1]);
        layer.codes[32] = 0;
        layer.codes[33] = layer.codes[0] = (uint8_t)((1U << rows[i].bits) - 1);
        write_gptq(&layer);
        if (rows[i].type)
            expect_carried(rows[i].type);
        else
            expect_no_block_type();
    }
}

TEST(the_codes_that_occur_decide_and_the_last_block_counts)
{
    struct affine layer = layer_of(4, 32, "F16");
    set_zeros(&layer, 3, 3);
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++)
        layer.codes[i] %= 11;
    write_gptq(&layer);
    expect_carried("Q4_0");
    layer.codes[ROWS * COLUMNS - 1] = 12;
    write_gptq(&layer);
    expect_carried("Q5_0");
}

TEST(each_run_of_32_needs_one_scale)
{
    const uint64_t groups[] = {32, 64, 96, 16};
    for (size_t i = 0; i < COUNT(groups); i++) {
        name_row("group %zu", (size_t)groups[i]);
        struct affine layer = layer_of(4, groups[i], "F16");
        write_gptq(&layer);
        if (groups[i] % 32 == 0)
            expect_carried("Q5_0");
        else
            expect_no_block_type();
    }
    name_row("act-order");
    struct affine layer = random_affine("layer", (struct affine){ROWS, COLUMNS, 32, 4, .shuffled = true});
    write_gptq(&layer);
    expect_no_block_type();
}

TEST(a_scale_must_be_an_f16)
{
    struct affine layer = with_short_scales(layer_of(4, 32, "F32"));
    write_gptq(&layer);
    expect_carried("Q5_0");
    set_scale(&layer.scales, 100, 0x1.002p-14F);
    write_gptq(&layer);
    expect_no_block_type();

    set_scale(&layer.scales, 100, 0x1p16F);
    write_gptq(&layer);
    expect_text(planned(expect_written(to_gguf("pack", NULL)), TARGET), "BF16 rounded");
}

TEST(one_tiny_scale_keeps_the_block_type)
{
    struct affine layer = with_short_scales(layer_of(4, 32, "BF16"));
    set_scale(&layer.scales, 0, 0x1.8p-27F);
    layer.zeros[0] = 1;
    layer.codes[0] = 15;
    write_gptq(&layer);
    struct command *command = expect_written(to_gguf("pack", NULL));
    expect_text(planned(command, TARGET), "Q5_0 rounded");
    expect_json(command, "export.rounded_tensors", "1");
    expect(fabs(json_at(command->json, "export.largest_error")->valuedouble / (14 * 0x1.8p-27) - 1) < 1e-8);
    expect_contains(packtool("export", "pack", "--to", "gguf", "--no-tokenizer", "--dry-run")->out,
                    "rounded; a scale is too small for f16: " TARGET);
    expect_text(planned(expect_written(to_gguf("pack", "--exact")), TARGET), "F32 exact");
    expect_equal_values(GGUF, "pack", MODULE ".weight");

    name_row("its codes are all its zero point");
    memset(layer.codes, 1, 32);
    write_gptq(&layer);
    expect_carried("Q5_0");
}

TEST(float_offsets_go_into_the_types_that_have_one)
{
    const char *const types[] = {[3] = "Q4_1", [4] = "Q4_1", [5] = "Q5_1", [6] = NULL};
    for (unsigned bits = 3; bits < COUNT(types); bits++) {
        name_row("%u bits", bits);
        struct affine layer = with_short_scales(layer_of(bits, 32, "F32"));
        set_scale(&layer.scales, 5, 0x1.004p0F); /* so that F16 cannot hold the values */
        for (int spoilt = 0; spoilt < 2; spoilt++) {
            struct model model = without_matrix();
            add_mlx(&model, MODULE, &layer);
            set_config(&model, "quantization", mlx_config(&layer));
            write_model(&model);
            if (types[bits] && !spoilt)
                expect_carried(types[bits]);
            else
                expect_no_block_type();
            set_scale(&layer.offsets, 7, 0x1.0002p0F);
        }
    }
}

static void write_scaled(const struct scaled *layer, const char *config, struct spelling spelling)
{
    struct model model = without_matrix();
    add_scaled(&model, MODULE, layer, spelling);
    set_config(&model, "quantization_config", config);
    write_model(&model);
}

#define COMPRESSED(format, weights) \
    "{\"quant_method\": \"compressed-tensors\", \"format\": \"" format \
    "\", \"config_groups\": {\"g\": {\"weights\": " weights "}}}"

TEST(mxfp4_keeps_its_codes_and_scales)
{
    static const char config[] =
        COMPRESSED("mxfp4-pack-quantized", "{\"num_bits\": 4, \"type\": \"float\", \"group_size\": 32}");
    const struct spelling spelling = {"weight_packed", .code_type = "U8", .scale_type = "U8"};
    struct scaled layer =
        random_scaled("layer", (struct scaled){ROWS, COLUMNS, 1, 32, "F4", .scale_type = "F8_E8M0"});
    layer.scales.data[1] = 0;
    layer.scales.data[2] = 252;
    write_scaled(&layer, config, spelling);
    expect_carried("MXFP4");

    name_row("a NaN scale, which ggml would take for a number");
    layer.scales.data[1] = layer.scales.data[2] = 127;
    struct model model = without_matrix();
    add_scaled(&model, MODULE, &layer, spelling);
    find_tensor(&model, MODULE ".weight_scale")->data[2] = 255;
    set_config(&model, "quantization_config", config);
    write_model(&model);
    expect_text(planned(expect_exit(to_gguf("pack", "--allow", "non-finite"), 0), TARGET), "F16 exact");
    expect_equal_values(GGUF, "pack", MODULE ".weight");
}

TEST(int8_goes_into_q8_0_and_fp8_into_none)
{
    struct scaled layer =
        random_scaled("layer", (struct scaled){ROWS, COLUMNS, 1, 0, "I8", .scale_type = "F16"});
    write_scaled(
        &layer,
        COMPRESSED("int-quantized", "{\"num_bits\": 8, \"type\": \"int\", \"strategy\": \"channel\"}"),
        (struct spelling){0});
    expect_carried("Q8_0");
    layer = random_scaled("layer", (struct scaled){ROWS, COLUMNS, 1, 0, "F8_E4M3", .scale_type = "F32"});
    write_scaled(
        &layer,
        COMPRESSED("float-quantized", "{\"num_bits\": 8, \"type\": \"float\", \"strategy\": \"channel\"}"),
        (struct spelling){0});
    expect_no_block_type();
}

TEST(codes_that_were_not_decoded_are_refused)
{
    struct affine layer = layer_of(4, 32, "F16");
    write_gptq(&layer);
    edit_text("pack/config.json", "\"gptq\"", "\"unheard-of\"");
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    expect_refused(to_gguf("m.pack", NULL), 3, "undecodable", MODULE ".qweight");
    expect_refused(to_folder("m.pack", NULL), 3, "undecodable", MODULE ".qweight");
}

static void add_to_quantisation(const char *members)
{
    edit_text("pack/config.json", "\"quant_method\"", text("%s, \"quant_method\"", members));
}

#define TRANSFORM_AT(location) \
    "\"transform_config\": {\"config_groups\": {\"R\": {\"apply\": [{\"location\": \"weight_input\"}, " \
    "{\"location\": \"" location "\"}]}}}"

TEST(weights_that_need_their_activations_rotated_are_refused)
{
    struct affine layer = layer_of(4, 32, "F16");
    write_gptq(&layer);
    add_to_quantisation(TRANSFORM_AT("weight_output"));
    expect_written(to_gguf("pack", NULL));
    write_gptq(&layer);
    add_to_quantisation(TRANSFORM_AT("input"));
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    expect_refused(to_gguf("pack", NULL), 3, "not-exportable", "rotates activations at \"input\"");
    expect_refused(to_folder("m.pack", NULL), 3, "not-exportable", "transform_config");
}

TEST(awq_s_scaled_activations_are_refused)
{
    struct affine layer = layer_of(4, 32, "F16");
    struct model model = {0};
    add_awq(&model, "h.0.mlp.fc", &layer);
    set_config(&model, "quantization_config", awq_config(&layer));
    write_model(&model);
    expect_written(to_folder("pack", NULL));
    add_tensor(&model, "h.0.mlp.act.scales", "F16", SHAPE(ROWS));
    write_model(&model);
    expect_refused(to_folder("pack", NULL), 3, "not-exportable", "h.0.mlp.act.scales");
    set_config(&model, "quantization_config", NULL);
    set_config(&model, "model_type", "\"falcon\"");
    write_model(&model);
    expect_refused(to_folder("pack", NULL), 3, "not-exportable", "h.0.mlp.act.scales");
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    expect_refused(to_folder("m.pack", NULL), 3, "not-exportable", "h.0.mlp.act.scales");
}

TEST(an_unknown_method_over_plain_weights_is_kept_or_refused)
{
    struct design design = runnable_design("llama");
    struct model model = build_model(&design);
    set_config(&model, "quantization_config", "{\"quant_method\": \"bitnet\"}");
    write_model(&model);
    expect_refused(to_gguf("pack", NULL), 3, "ignored-setting", "method is bitnet");
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("quantization_config.quant_method"), "bitnet");
    edit_text("pack/config.json", "bitnet", "fp8");
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("quantization_config"), NULL);
}

TEST(decoding_any_weight_to_f32_makes_that_the_dtype)
{
    struct affine layer = layer_of(4, 32, "F16");
    struct model model = {0};
    add_tensor(&model, "embedding.weight", "F16", SHAPE(300, COLUMNS));
    add_gptq(&model, MODULE, &layer, 2);
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    set_config(&model, "dtype", "\"float16\"");
    write_model(&model);
    expect_written(to_folder("pack", NULL));
    expect_text(config_of("dtype"), "float16");
    expect_written(to_folder("pack", "--exact"));
    expect_text(config_of("dtype"), "float32");
}

TEST(gpt2_s_codes_go_to_gguf_as_they_lie_and_to_safetensors_turned)
{
    const char *name = "h.1.mlp.c_fc.weight";
    struct design design = runnable_design("gpt2");
    struct model model = build_model(&design);
    remove_tensor(&model, name);
    struct affine layer =
        random_affine("m", (struct affine){design.mlp_width, design.width, 32, 4, .symmetric = true});
    add_gptq(&model, "h.1.mlp.c_fc", &layer, 2);
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    write_model(&model);
    expect_text(planned(expect_written(to_gguf("pack", "--exact")), "blk.1.ffn_up.weight"), "Q4_0 exact");
    expect_equal_values(GGUF, "pack", name);
    expect_written(to_folder("pack", "--exact"));
    expect_equal_values(FOLDER, "pack", name);
}

TEST(settings_that_say_nothing_declare_no_method)
{
    static const struct {
        const char *key, *json;
        bool declares;
    } rows[] = {
        {"quantization_config", "{}", false},
        {"quantization_config", "{\"bits\": 4}", true},
        {"compression_config", "{\"sparsity_config\": {\"format\": \"dense\", \"global_sparsity\": 0.5}}",
         false},
        {"compression_config", "{\"sparsity_config\": {\"format\": \"sparse-bitmask\"}}", true},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].json);
        struct model model = without_matrix();
        add_tensor(&model, MODULE ".weight", "F16", SHAPE(ROWS, COLUMNS));
        set_config(&model, rows[i].key, rows[i].json);
        write_model(&model);
        expect_count(strstr(expect_exit(to_gguf("pack", NULL), rows[i].declares ? 3 : 0)->out,
                            "method is unnamed") != NULL,
                     rows[i].declares);
    }
}

RUN(CASE(zero_points_decide_the_type), CASE(the_codes_that_occur_decide_and_the_last_block_counts),
    CASE(each_run_of_32_needs_one_scale), CASE(a_scale_must_be_an_f16),
    CASE(one_tiny_scale_keeps_the_block_type), CASE(float_offsets_go_into_the_types_that_have_one),
    CASE(mxfp4_keeps_its_codes_and_scales), CASE(int8_goes_into_q8_0_and_fp8_into_none),
    CASE(codes_that_were_not_decoded_are_refused),
    CASE(weights_that_need_their_activations_rotated_are_refused), CASE(awq_s_scaled_activations_are_refused),
    CASE(an_unknown_method_over_plain_weights_is_kept_or_refused),
    CASE(decoding_any_weight_to_f32_makes_that_the_dtype),
    CASE(gpt2_s_codes_go_to_gguf_as_they_lie_and_to_safetensors_turned),
    CASE(settings_that_say_nothing_declare_no_method))
