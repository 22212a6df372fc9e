#include "tests/formats/npu/builder/builder.h"

#include "tests/formats/npu/builder/fconst.h"
#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/parts.h"

#define FIRST_OPERATOR "modellayers.0input_layernormMLADFRMSNORM"

static const struct {
    const char *tag, *graph, *graph_data, *second_copy;
} lines[] = {
    [NPU_1_9] = {"aie2_token_" FIRST_OPERATOR, "model.onnx", "model.onnx.data", "model.bin"},
    [NPU_1_8] = {"Token_" FIRST_OPERATOR, "model.onnx", "model.onnx.data",
                 "dd_metastate_Llm_Prefill_Prefill_" FIRST_OPERATOR ".fconst"},
    [NPU_1_6] = {"MatMulNBits_2_0", "fusion.onnx", "fusion.onnx.data", "prefill.bin"},
    [NPU_HYBRID] = {NULL, "model_jit.onnx", "model_jit.onnx.data", "model_jit.bin"},
    [NPU_ONNX] = {NULL, "model.onnx", "model.onnx.data", NULL},
};

struct npu_spec npu_small_spec(void)
{
    return (struct npu_spec){
        .dims = {.hidden = 256,
                 .heads = 4,
                 .kv_heads = 2,
                 .head_dim = 96,
                 .intermediate = 640,
                 .layers = 5,
                 .vocab = 200},
        .family = "qwen2",
        .epsilon = 1e-6,
        .rope_theta = 1e6,
        .qkv_bias = true,
        .group = 128,
        .float_type = PT_F16,
        .scale_type = PT_F16,
        .positions = 48,
        .metadata = true,
        .state = true,
        .second_copy = true,
    };
}

struct npu_spec npu_tiny_spec(uint64_t vocab)
{
    struct npu_spec spec = npu_small_spec();
    spec.dims = (struct npu_dimensions){.hidden = 128,
                                        .heads = 2,
                                        .kv_heads = 1,
                                        .head_dim = 64,
                                        .intermediate = 256,
                                        .layers = 2,
                                        .vocab = vocab};
    return spec;
}

/* A hole of about the real size. A Prefill .fconst ends with the final norm, as the real one's blocks do. */
static void write_second_copy(const struct npu_spec *spec, const char *folder)
{
    uint64_t size = 0;
    for (enum npu_role role = NPU_Q; role <= NPU_DOWN; role++) {
        struct npu_tensor tensor = npu_tensor(spec, role, 0);
        size += spec->dims.layers * (tensor.rows / 64) * npu_tile(tensor.columns, spec->group, false).bytes;
    }
    FILE *file = npu_create(folder, lines[spec->line].second_copy);
    npu_skip(file, size);
    if (spec->line == NPU_1_8)
        npu_write_final_norm(spec, file);
    npu_close(file);
}

struct npu_built npu_build(const struct npu_spec *spec, const char *folder)
{
    struct npu_built built = {.graph = lines[spec->line].graph, .graph_data = lines[spec->line].graph_data};
    npu_make_folder(folder, "");
    npu_write_configs(spec, folder, &built);
    npu_write_graphs(spec, folder, &built);
    if (spec->second_copy && lines[spec->line].second_copy)
        write_second_copy(spec, folder);
    if (!npu_has_fconst(spec))
        return built;

    const char *tag = spec->fconst_tag ? spec->fconst_tag : lines[spec->line].tag;
    npu_format(built.fconst, sizeof built.fconst, "dd_metastate_Llm_Token_%s.fconst", tag);
    npu_format(built.state, sizeof built.state, "dd_metastate_Llm_Token_%s.state", tag);
    npu_format(built.metadata, sizeof built.metadata, "%s/%s_meta.json",
               spec->line == NPU_1_6 ? ".cache" : "cache", tag);
    npu_write_fconst(spec, folder, &built);
    if (spec->metadata)
        npu_write_metadata(spec, folder, &built);
    if (spec->state)
        npu_write_state(folder, &built);
    return built;
}
