#include "tests/golden/gpu/samples.h"

#include <math.h>

#include "tests/formats/npu/builder/builder.h"
#include "tests/formats/q4nx/builder.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/support/families.h"
#include "tests/support/files.h"
#include "tests/support/safetensors.h"

#define LAYER "model.proj"

static void write_configured(const char *folder, struct model *model, const char *config)
{
    set_config(model, "quantization_config", config);
    write_pack(folder, model, 1);
}

static void every_dtype(const char *folder, unsigned variant)
{
    (void)variant;
    struct model model = {0};
    for (const struct type *type = all_types; type->name; type++) {
        if (type->in_safetensors)
            add_tensor_of(&model, type->name, type, SHAPE(37, 124));
    }
    add_tensor(&model, "empty", "F32", SHAPE(0, 3));
    add_tensor(&model, "scalar", "F32", SCALAR);
    write_pack(folder, &model, 1);
}

static void every_ggml_type(const char *folder, unsigned big_endian)
{
    struct gguf gguf = {.big_endian = big_endian};
    for (const struct type *type = all_types; type->name; type++) {
        enum pt_type known = PT_F32;
        if (type->gguf_id >= 0 && pt_type_from_name(type->name, &known) &&
            (!big_endian || pt_type_info(known)->big_endian.known))
            add_tensor_of(&gguf.model, type->name, type, SHAPE(11, 768));
    }
    write_gguf(text("%s/m.gguf", folder), &gguf);
}

static void converted(const char *folder, unsigned gpt2)
{
    struct design design = tiny_design(gpt2 ? "gpt2" : "llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_gguf(text("%s/m.gguf", folder), &gguf);
}

static void npu(const char *folder, unsigned line)
{
    struct npu_spec spec = npu_small_spec();
    spec.line = (enum npu_line)line;
    npu_build(&spec, folder);
}

static void q4nx(const char *folder, unsigned kind)
{
    struct q4nx_options options = q4nx_least_options(kind == Q4NX_SIGNED ? "qwen2" : "qwen3", kind);
    struct q4nx_pack pack = q4nx_build(&options);
    q4nx_write(folder, &pack);
}

enum { GPTQ, SHUFFLED_GPTQ, AWQ, COMPRESSED, PADDED_COMPRESSED, MLX };

static void affine(const char *folder, unsigned convention)
{
    static const unsigned bits[] = {8, 3, 4, 5, 3, 6};
    struct affine layer = random_affine(LAYER, (struct affine){96, 320, 64, bits[convention],
                                                               .symmetric = convention == PADDED_COMPRESSED,
                                                               .shuffled = convention == SHUFFLED_GPTQ});
    struct model model = {0};
    const char *config = NULL;
    if (convention <= SHUFFLED_GPTQ) {
        add_gptq(&model, LAYER, &layer, 1 + convention);
        config = gptq_config(&layer, 1 + convention);
    } else if (convention == AWQ) {
        add_awq(&model, LAYER, &layer);
        config = awq_config(&layer);
    } else if (convention == MLX) {
        add_mlx(&model, LAYER, &layer);
        set_config(&model, "quantization", mlx_config(&layer));
    } else {
        add_compressed(&model, LAYER, &layer, convention == PADDED_COMPRESSED);
        config = compressed_config(&layer);
    }
    write_configured(folder, &model, config);
}

static void fp8(const char *folder, unsigned variant)
{
    (void)variant;
    struct scaled layer =
        random_scaled(LAYER, (struct scaled){100, 200, 48, 64, "F8_E4M3", .scale_type = "F32"});
    struct model model = {0};
    add_scaled(&model, LAYER, &layer, (struct spelling){.scales = "weight_scale_inv"});
    write_configured(folder, &model, "{\"quant_method\": \"fp8\", \"weight_block_size\": [48, 64]}");
}

static void inverse_fp8(const char *folder, unsigned variant)
{
    (void)variant;
    struct scaled layer =
        random_scaled(LAYER, (struct scaled){70, 192, 1, 0, "F8_E4M3", .scale_type = "F32"});
    struct model model = {0};
    add_scaled(&model, LAYER, &layer, (struct spelling){.scales = "weight_scale_inv"});
    write_configured(folder, &model, "{\"quant_method\": \"fp8\", \"weight_scale_semantics\": \"inverse\"}");
}

static void bitsandbytes_int8(const char *folder, unsigned variant)
{
    (void)variant;
    struct scaled layer = random_scaled(LAYER, (struct scaled){60, 176, 1, 0, "I8", .scale_type = "F32"});
    struct model model = {0};
    add_scaled(&model, LAYER, &layer, (struct spelling){.scales = "SCB"});
    find_tensor(&model, LAYER ".SCB")->shape = SHAPE(layer.rows);
    write_configured(folder, &model, "{\"quant_method\": \"bitsandbytes\", \"load_in_8bit\": true}");
}

static void nvfp4(const char *folder, unsigned variant)
{
    (void)variant;
    struct scaled layer =
        random_scaled(LAYER, (struct scaled){50, 208, 1, 16, "F4", "F8_E4M3", .global_scale = 0.37F});
    struct model model = {0};
    add_scaled(&model, LAYER, &layer, (struct spelling){.global_scale = "weight_scale_2", .code_type = "U8"});
    write_configured(folder, &model, "{\"quant_method\": \"modelopt\", \"quant_algo\": \"NVFP4\"}");
}

static void bitsandbytes(const char *folder, unsigned nested)
{
    struct model model = {0};
    add_bnb(&model, LAYER,
            (struct bnb){173, 211, 64, nested ? "BF16" : "F16", .nested_group = nested ? 256 : 0});
    write_configured(folder, &model, "{\"quant_method\": \"bitsandbytes\", \"load_in_4bit\": true}");
}

static void exl3(const char *folder, unsigned codebook)
{
    static const unsigned rates[] = {48, 128, 40};
    struct model model = {0};
    add_trellis(&model, LAYER,
                (struct trellis){256, 384, rates[codebook], codebook, codebook == 0, codebook == 1});
    write_configured(folder, &model, EXL3_CONFIG);
}

/* The head is unquantised and padded, and one projection is padded and in slices, each with a bias. */
static void exl3_llama(const char *folder, unsigned variant)
{
    (void)variant;
    struct design design = tiny_design("llama");
    design.width = 100;
    design.mlp_width = 200;
    design.vocabulary = 101;
    design.layers = 1;
    design.mlp_bias = true;
    design.matrix_type = design.vector_type = "F16";
    struct model model = build_model(&design);
    struct tensor head = *find_tensor(&model, "lm_head.weight");
    remove_tensor(&model, head.name);
    uint8_t *rows = add_part(&model, "lm_head", "weight", "F16", SHAPE(128, 128))->data;
    for (size_t row = 0; row < design.vocabulary; row++)
        memcpy(rows + row * 2 * 128, head.data + row * 2 * design.width, 2 * design.width);
    remove_tensor(&model, "model.layers.0.mlp.up_proj.weight");
    remove_tensor(&model, "model.layers.0.mlp.up_proj.bias");
    for (unsigned slice = 0; slice < 2; slice++) {
        const char *module = text("model.layers.0.mlp.up_proj.slice.%u", slice);
        add_trellis(&model, module, (struct trellis){128, 128, .rate = 32});
        add_padded_bias(&model, module, slice ? design.mlp_width - 128 : 128);
    }
    write_configured(folder, &model, EXL3_CONFIG);
}

static const struct {
    const char *name;
    void (*write)(const char *folder, unsigned variant);
    unsigned variant;
} samples[] = {
    {"every safetensors dtype", every_dtype, 0},
    {"every ggml type", every_ggml_type, false},
    {"big-endian GGUF", every_ggml_type, true},
    {"Llama GGUF", converted, false},
    {"GPT-2 GGUF", converted, true},
    {"NPU 1.9", npu, NPU_1_9},
    {"ONNX MatMulNBits", npu, NPU_ONNX},
    {"GPTQ", affine, GPTQ},
    {"GPTQ, act-order", affine, SHUFFLED_GPTQ},
    {"AWQ", affine, AWQ},
    {"compressed-tensors", affine, COMPRESSED},
    {"compressed-tensors, padded", affine, PADDED_COMPRESSED},
    {"MLX", affine, MLX},
    {"FP8 by block", fp8, 0},
    {"FP8 with inverse scales", inverse_fp8, 0},
    {"NVFP4", nvfp4, 0},
    {"bitsandbytes", bitsandbytes, false},
    {"bitsandbytes, nested", bitsandbytes, true},
    {"bitsandbytes, int8", bitsandbytes_int8, 0},
    {"EXL3, 3inst", exl3, PT_CODEBOOK_3INST},
    {"EXL3, mcg", exl3, PT_CODEBOOK_MCG},
    {"EXL3, mul1", exl3, PT_CODEBOOK_MUL1},
    {"EXL3, padded and sliced", exl3_llama, 0},
    {"q4nx, affine", q4nx, Q4NX_AFFINE},
    {"q4nx, signed", q4nx, Q4NX_SIGNED},
    {"q4nx, zero points", q4nx, Q4NX_ZERO_POINT},
    {"q4nx, float32", q4nx, Q4NX_AFFINE_F32},
    {"q4nx, short signed", q4nx, Q4NX_SHORT_SIGNED},
    {"q4nx, K", q4nx, Q4NX_K},
    {"q4nx, 8-bit", q4nx, Q4NX_INT8},
};

const char *write_sample(unsigned index, const char *folder)
{
    if (index >= COUNT(samples))
        return NULL;
    remove_tree(folder);
    samples[index].write(folder, samples[index].variant);
    return samples[index].name;
}

enum { Q8_ELEMENTS = 32, Q8_BYTES = 34 };

void write_marked(const char *path, uint64_t element)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "other", "Q4_K", SHAPE(3, 512));
    struct tensor *marked = add_tensor(&gguf.model, "marked", "Q8_0", SHAPE(MARKED_ROWS, MARKED_COLUMNS));
    for (uint64_t at = 0; at < marked->size; at += Q8_BYTES)
        store_number(marked->data + at, 2, 0x2400); /* 2^-6, so no value passes 2 */
    uint8_t *block = memset(marked->data + element / Q8_ELEMENTS * Q8_BYTES, 0, Q8_BYTES);
    store_number(block, 2, 0x6400); /* 1024 */
    block[2 + element % Q8_ELEMENTS] = 1;
    write_gguf(path, &gguf);
}

static pt_decode_fn *decode_q8_rightly;

static void decode_q8_wrongly(const uint8_t *restrict source, float *restrict values, size_t blocks)
{
    decode_q8_rightly(source, values, blocks);
    for (size_t i = 0; i < Q8_ELEMENTS * blocks; i++)
        values[i] = values[i] == MARKED_VALUE ? nextafterf(MARKED_VALUE, INFINITY) : values[i];
}

const struct pt_decoders *decoders_wrong_at_mark(void)
{
    struct pt_decoders *decoders = scratch_alloc(sizeof *decoders);
    pt_decoders_init(decoders, pt_cpu_best_level());
    decode_q8_rightly = decoders->decode[PT_Q8_0];
    decoders->decode[PT_Q8_0] = decode_q8_wrongly;
    return decoders;
}
