/* golden linear: the product in every codec, against the weights that the builders packed. */
#include <math.h>

#include "tests/formats/npu/builder/builder.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/pipeline/vectors/arrays.h"
#include "tests/support/families.h"
#include "tests/support/packs.h"
#include "tests/support/types.h"

struct matrix {
    const float *weights, *bias;
    uint64_t outputs, inputs;
    bool input_major;
};

static void expect_product(struct matrix matrix)
{
    struct array x = read_array(WANT, "x");
    uint64_t length = x.shape.dims[0];
    expect_count(x.shape.dims[1], matrix.inputs);
    struct array y = new_array(SHAPE(length, matrix.outputs));
    struct array scales = new_array(y.shape);
    double largest = 0;
    for (size_t i = 0; i < y.count; i++) {
        uint64_t out = i % matrix.outputs;
        long double sum = matrix.bias ? matrix.bias[out] : 0;
        long double squares = sum * sum;
        for (uint64_t in = 0; in < matrix.inputs; in++) {
            double term =
                x.values[i / matrix.outputs * matrix.inputs + in] *
                matrix.weights[matrix.input_major ? in * matrix.outputs + out : out * matrix.inputs + in];
            sum += term;
            squares += term * term;
        }
        y.values[i] = (double)sum;
        scales.values[i] = sqrt((double)(squares + sum * sum));
        largest = fmax(largest, scales.values[i]);
    }
    expect(largest > 0);
    expect_close(read_array(WANT, "y"), y, 1e-13 * largest, 0);
    expect_close(read_array(WANT, "y.scale"), scales, 1e-37, 1e-7);
}

/* From the pack, and with the same bytes from its container and on other threads. */
static void expect_module(const struct model *model, const char *module, struct weights weights)
{
    write_pack("p", model, 1);
    expect_exit(golden("p", "linear", "--tensor", module, "--length", "3", "--threads", "3", "-o", WANT), 0);
    expect_product(
        (struct matrix){weights.values, NULL, weights.shape.dims[0], weights.shape.dims[1], false});
    expect_exit(packtool("import", "p", "-o", "p.pack"), 0);
    expect_exit(golden("p.pack", "linear", "--tensor", text("%s.weight", module), "--length", "3",
                       "--threads", "1", "--cpu", "portable", "-o", MINE),
                0);
    expect_same_files(MINE, WANT);
}

/* Each has more weights than one tile, which ends inside a block of the codec. */
TEST(quantised_safetensors)
{
    begin_row("GPTQ");
    struct model model = {0};
    struct affine affine = random_affine("m", (struct affine){1376, 384, 64, 4, .shuffled = true});
    set_config(&model, "quantization_config", gptq_config(&affine, 2));
    expect_module(&model, "m", add_gptq(&model, "m", &affine, 2));

    begin_row("FP8");
    model = (struct model){0};
    struct scaled scaled =
        random_scaled("m", (struct scaled){1000, 600, 128, 128, "F8_E4M3", .scale_type = "F32"});
    set_config(&model, "quantization_config",
               "{\"quant_method\": \"fp8\", \"weight_block_size\": [128, 128]}");
    expect_module(&model, "m",
                  add_scaled(&model, "m", &scaled, (struct spelling){.scales = "weight_scale_inv"}));

    begin_row("NF4");
    model = (struct model){0};
    set_config(&model, "quantization_config", "{\"quant_method\": \"bitsandbytes\", \"load_in_4bit\": true}");
    expect_module(&model, "m", add_bnb(&model, "m", (struct bnb){1024, 521, 64, .type = "F32"}));

    begin_row("EXL3 in ranks");
    model = (struct model){0};
    const char *module = "layers.0.ffn.experts.0.w2";
    set_config(&model, "quantization_config",
               "{\"quant_method\": \"exl3\", \"version\": \"rank-sliced-deepseek-v4-v1\"}");
    set_config(&model, "hybrid_tr3_tail", "{\"format\": \"exl3-trellis\", \"tp\": 2}");
    add_trellis(&model, module, (struct trellis){768, 768, 48, .codebook = PT_CODEBOOK_MCG});
    struct weights weights = trellis_weights(&model, module);
    cut_into_ranks(&model, module, 1, 2);
    expect_module(&model, module, weights);
}

TEST(the_other_conventions)
{
    static const char *const names[] = {"AWQ", "compressed-tensors", "MLX"};
    for (size_t i = 0; i < COUNT(names); i++) {
        begin_row("%s", names[i]);
        struct model model = {0};
        struct affine layer = random_affine("m", (struct affine){40, 192, 64, .bits = i == 2 ? 3 : 4});
        set_config(&model, i == 2 ? "quantization" : "quantization_config",
                   (i == 0   ? awq_config
                    : i == 1 ? compressed_config
                             : mlx_config)(&layer));
        expect_module(&model, "m",
                      i == 1 ? add_compressed(&model, "m", &layer, false)
                             : (i == 0 ? add_awq : add_mlx)(&model, "m", &layer));
    }
}

/* The interop checks hold the decoded values to libggml's and PyTorch's. */
TEST(every_element_and_block_type)
{
    for (const struct type *type = all_types; type->name; type++) {
        if (same(type->name, "C64") || strstr(type->name, "F6_"))
            continue;
        begin_row("%s", type->name);
        struct gguf gguf = {0};
        add_tensor(&gguf.model, "w", type->name, SHAPE(3, 7, 512));
        const char *path = type->in_safetensors ? "m.safetensors" : "m.gguf";
        if (type->in_safetensors)
            write_safetensors(path, &gguf.model);
        else
            write_gguf(path, &gguf);
        const float *weights = (const float *)(const void *)values_of(measure(path), "w").data;
        expect_exit(golden(path, "linear", "--tensor", "w", "--expert", "2", "-o", WANT), 0);
        expect_product((struct matrix){weights + 2 * 7 * 512, NULL, 7, 512, false});
    }
}

static const float *npu_weights(const struct npu_spec *spec, struct npu_tensor tensor)
{
    float *values = scratch_alloc(tensor.rows * tensor.columns * sizeof *values);
    for (uint64_t row = 0; row < tensor.rows; row++)
        npu_expected_row(spec, &tensor, row, values + row * tensor.columns);
    return values;
}

/* One run of tiles holds k with q and their biases, and another up with gate. */
TEST(npu_tiles_and_matmulnbits)
{
    static const enum npu_line lines[] = {NPU_1_9, NPU_1_8, NPU_ONNX};
    static const enum npu_role roles[] = {NPU_K, NPU_UP, NPU_HEAD};
    for (size_t line = 0; line < COUNT(lines); line++) {
        begin_row("line %zu", line);
        struct npu_spec spec = npu_small_spec();
        spec.line = lines[line];
        npu_build(&spec, "p");
        for (size_t i = 0; i < COUNT(roles); i++) {
            struct npu_tensor tensor = npu_tensor(&spec, roles[i], 1);
            const float *bias =
                roles[i] == NPU_K ? npu_weights(&spec, npu_tensor(&spec, NPU_K_BIAS, 1)) : NULL;
            expect_exit(golden("p", "linear", "--tensor", tensor.name, "-o", WANT, "--force"), 0);
            expect_product(
                (struct matrix){npu_weights(&spec, tensor), bias, tensor.rows, tensor.columns, false});
        }
    }
}

TEST(a_quantised_conv1d_gives_its_linear_layer_s_product)
{
    struct model model = {0};
    struct affine layer = random_affine("m", (struct affine){40, 192, 64, .bits = 4});
    set_config(&model, "model_type", "\"gpt2\"");
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    struct weights weights = add_gptq(&model, "h.0.mlp.c_proj", &layer, 2);
    write_pack("p", &model, 1);
    expect_exit(golden("p", "linear", "--tensor", "h.0.mlp.c_proj", "--no-family-rules", "-o", WANT), 0);
    expect_product((struct matrix){weights.values, NULL, 40, 192, false});
}

/* The GGUF file has Llama's q rows interleaved, and GPT-2's matrices turned. */
TEST(a_model_gives_one_answer_from_every_format)
{
    static const char *const rows[][2] = {{"llama", "model.layers.1.self_attn.q_proj"},
                                          {"gpt2", "h.1.mlp.c_fc"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        struct design design = tiny_design(rows[i][0]);
        design.attention_bias = true;
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        write_pack("p", &model, 2);
        write_gguf("m.gguf", &gguf);
        expect_exit(golden("p", "linear", "--tensor", rows[i][1], "-o", WANT), 0);
        const struct tensor *weight = find_tensor(&model, text("%s.weight", rows[i][1]));
        const struct tensor *bias = find_tensor(&model, text("%s.bias", rows[i][1]));
        expect_product((struct matrix){floats_of(weight), floats_of(bias), weight->shape.dims[i],
                                       weight->shape.dims[1 - i], i});
        expect_text(metadata_of(WANT, "bias"), bias->name);
        expect_exit(golden("m.gguf", "linear", "--tensor", rows[i][1], "-o", MINE), 0);
        expect_close(read_array(MINE, "y"), read_array(WANT, "y"), 0, 0);
    }
}

TEST(an_expert_of_gpt_oss_is_input_major_with_a_stacked_bias)
{
    struct model model = {0};
    struct scaled layer =
        random_scaled("e", (struct scaled){3 * 1100, 512, 1, 32, "F4", .scale_type = "F8_E8M0"});
    struct weights weights = add_experts(&model, "experts.down_proj", &layer, 3);
    const float *bias = floats_of(add_tensor(&model, "experts.down_proj_bias", "BF16", SHAPE(3, 1100)));
    set_config(&model, "model_type", "\"gpt_oss\"");
    set_config(&model, "quantization_config", "{\"quant_method\": \"mxfp4\"}");
    write_pack("p", &model, 1);
    struct command *command = golden("p", "linear", "--tensor", "experts.down_proj", "--expert", "1",
                                     "--no-family-rules", "-o", WANT);
    expect_json(expect_exit(command, 0), "golden.weights.0.proved", "false");
    expect_product((struct matrix){weights.values + 512 * 1100, bias + 1100, 1100, 512, true});
    expect_exit(golden("p", "linear", "--no-family-rules", "--check", WANT), 0);
}

/* More positions than one block, and more outputs than one span. */
TEST(a_long_input_and_a_tall_matrix)
{
    struct model model = {0};
    const float *weights = floats_of(add_tensor(&model, "weight", "F32", SHAPE(4100, 3)));
    const float *bias = floats_of(add_tensor(&model, "bias", "F32", SHAPE(4100)));
    write_safetensors("m.safetensors", &model);
    expect_exit(golden("m.safetensors", "linear", "--tensor", "weight", "--length", "258", "-o", WANT), 0);
    expect_product((struct matrix){weights, bias, 4100, 3, false});

    expect_refusal(
        golden("m.safetensors", "linear", "--tensor", "weight", "--length", "16777216", "-o", MINE), 3,
        "limit-exceeded", "[16777216, 4100]");

    /* The later row is computed first. */
    struct array y = read_array(WANT, "y");
    y.values[7 * 4100 + 4099] += 1e3;
    y.values[9 * 4100 + 1] += 1e3;
    write_array(MINE, "y", "F32", y);
    struct command *command = golden("m.safetensors", "linear", "--input", WANT, "--check", MINE);
    expect_refusal(command, 1, "different", "at [7, 4099]");
    expect_json(command, "golden.outputs.0.differing", "2");
}

TEST(only_a_bias_of_the_product_is_added)
{
    struct model model = {0};
    add_tensor(&model, "layers.3.ffn.gate.weight", "F32", SHAPE(5, 3));
    add_tensor(&model, "layers.3.ffn.gate.bias", "F32", SHAPE(5));
    const float *gain = floats_of(add_tensor(&model, "norm.weight", "F32", SHAPE(7)));
    add_tensor(&model, "norm.bias", "F32", SHAPE(7));
    write_safetensors("m.safetensors", &model);
    expect_json(golden("m.safetensors", "linear", "--tensor", "layers.3.ffn.gate", "-o", MINE),
                "golden.parameters.bias", "none");
    expect_exit(golden("m.safetensors", "linear", "--tensor", "norm", "-o", WANT), 0);
    expect_product((struct matrix){gain, NULL, 1, 7, false});
}

TEST(one_expert_of_a_terabyte_stack_is_read_alone)
{
    struct model model = {.hollow = true};
    add_tensor(&model, "w", "BF16", SHAPE(2000000, 512, 512));
    write_safetensors("m.safetensors", &model);
    struct command *command =
        golden("m.safetensors", "linear", "--tensor", "w", "--expert", "1999999", "-o", WANT);
    expect_contains(json_text(expect_exit(command, 0)->json, "findings"),
                    "nothing but zeros in matrix 1999999");
    expect_refusal(golden("m.safetensors", "linear", "--tensor", "w", "--strict", "-o", "no"), 1, "all-zero",
                   "matrix 0");
    expect(!exists("no"));
}

TEST(weights_without_an_answer_are_refused)
{
    static const struct {
        const char *tensor, *expert;
        int status;
        const char *code, *says;
    } rows[] = {
        {"stak", NULL, 2, "no-such-tensor", "is not in the pack"},
        {"stack", "4", 2, "usage", "no expert 4"},
        {"nan", "0", 2, "usage", "no expert 0"},
        {"scalar", NULL, 3, "not-applicable", "no matrix"},
        {"empty", NULL, 3, "not-applicable", "no matrix"},
        {"complex", NULL, 3, "undecodable", "C64"},
        {"nan", NULL, 3, "not-applicable", "at element 4"},
        {"huge", NULL, 3, "not-applicable", "range of float32"},
        {"wide", NULL, 3, "limit-exceeded", "2097153"},
    };
    struct model model = {0};
    add_tensor(&model, "stack", "F32", SHAPE(4, 2, 3));
    add_tensor(&model, "scalar", "F32", SCALAR);
    add_tensor(&model, "empty", "F32", SHAPE(0, 3));
    add_tensor(&model, "complex", "C64", SHAPE(2, 3));
    struct array odd = new_array(SHAPE(2, 30));
    for (size_t i = 0; i < odd.count; i++)
        odd.values[i] = 3e38;
    add_array(&model, "huge", "F32", odd);
    odd.values[4] = NAN;
    add_array(&model, "nan", "F32", odd);
    add_tensor(&model, "wide", "I8", SHAPE(1, 2097153));
    write_safetensors("m.safetensors", &model);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].tensor);
        expect_refusal(packtool("golden", "m.safetensors", "linear", "--json", "--length", "1", "-o", WANT,
                                "--tensor", rows[i].tensor, rows[i].expert ? "--expert" : NULL,
                                rows[i].expert),
                       rows[i].status, rows[i].code, rows[i].says);
        expect_text(list_files("."), "m.safetensors");
    }
    expect_exit(golden("m.safetensors", "linear", "--tensor", "stack", "--expert", "3", "-o", WANT), 0);
}

TEST(a_damaged_container_gives_no_answers)
{
    struct model model = {0};
    const struct tensor *stack = add_tensor(&model, "w", "F32", SHAPE(2, 30, 50));
    write_safetensors("m.safetensors", &model);
    expect_exit(packtool("import", "m.safetensors", "-o", "m.pack"), 0);
    expect_json(golden("m.pack", "linear", "--tensor", "w", "-o", MINE), "golden.weights.0.proved", "true");
    struct bytes pack = read_file("m.pack");
    const uint8_t *found = memmem(pack.data, pack.size, stack->data, stack->size);
    expect(found);
    flip_bits("m.pack", (uint64_t)(found - pack.data), 1);
    expect_refusal(golden("m.pack", "linear", "--tensor", "w", "-o", WANT), 1, "digest-mismatch", "tensor w");
    expect(!exists(WANT));
}

RUN(CASE(quantised_safetensors), CASE(the_other_conventions), CASE(every_element_and_block_type),
    CASE(npu_tiles_and_matmulnbits), CASE(a_quantised_conv1d_gives_its_linear_layer_s_product),
    CASE(a_model_gives_one_answer_from_every_format),
    CASE(an_expert_of_gpt_oss_is_input_major_with_a_stacked_bias), CASE(a_long_input_and_a_tall_matrix),
    CASE(only_a_bias_of_the_product_is_added), CASE(one_expert_of_a_terabyte_stack_is_read_alone),
    CASE(weights_without_an_answer_are_refused), CASE(a_damaged_container_gives_no_answers))
