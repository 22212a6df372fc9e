/* Measurements of real packs, published by the 1bit-MONSTER/engine project. None is computed from the layout.
 * The dimensions are the upstream models', and 0 where they are not established. */
#ifndef PT_TESTS_FORMATS_NPU_REAL_PACKS_H
#define PT_TESTS_FORMATS_NPU_REAL_PACKS_H

#include "tests/formats/npu/builder/builder.h"

struct figure {
    const char *name;
    uint64_t value;
};

struct real_pack {
    const char *name;
    struct npu_dimensions dims;
    enum npu_line line;
    enum npu_norms norms;
    bool qkv_bias;
    uint64_t group, head_group; /* the latter is 0 if the head is in the graph */
    uint64_t zero_run;
    struct figure figures[18];
};

/* From `prefix` on, a 1.8 block is its 1.9 twin's `n` pieces of `unit` bytes, rotated by `rot`. */
struct rotation {
    const char *model;
    struct npu_dimensions dims;
    uint64_t group;
    bool qkv_bias;
    uint64_t prefix, n, rot, unit;
};

/* clang-format off */
static const struct real_pack real_packs[] = {
    {"amd/Qwen2-7B_rai_1.9.0_npu",
     {3584, 28, 4, 128, 18944, 28, 152064}, NPU_1_9, NPU_NO_NORMS, true, 128, 128, 0,
     {{"marker_off", 9094208}, {"marker_bytes", 112}, {"stride", 126098736},
      {"stride_without_marker", 126098624}, {"post_without_marker", 16161856}, {"attn_tiles", 3584},
      {"mlp_groups", 9856}, {"norm_anchors", 56}, {"attn_matrices", 112}, {"mlp_matrices", 84},
      {"bias_tensors", 84}, {"tensors", 339}}},
    {"amd/Qwen2.5-7B-Instruct_rai_1.9.0_npu",
     {3584, 28, 4, 128, 18944, 28, 152064}, NPU_1_9, NPU_NO_NORMS, true, 128, 128, 0,
     {{"marker_off", 9094208}, {"stride", 126098736}, {"all_marker_bytes", 3136},
      {"file_size_without_markers", 3830638912}}},
    {"amd/Qwen2.5-7B-Instruct_rai_1.8.0_npu_16K",
     {3584, 28, 4, 128, 18944, 28, 152064}, NPU_1_8, NPU_NO_NORMS, true, 128, 128, 0,
     {{"file_size", 3830638912}}},
    {"amd/Qwen2.5-0.5B-Instruct_rai_1.8.0_npu_4K",
     {896, 14, 2, 64, 4864, 24, 151936}, NPU_1_8, NPU_NO_NORMS, true, 128, 128, 0,
     {{"envelope", 1856}, {"plain_tile", 34816}, {"fused_tile", 68608}, {"q_off", 71488}, {"post", 1115968},
      {"gu_off", 1117824}, {"stride", 8708288}, {"file_size", 291653952}, {"attn_tiles", 768},
      {"fused_tiles_per_layer", 76}, {"down_tiles_per_layer", 14}, {"norm_anchors", 48},
      {"attn_matrices", 96}, {"mlp_matrices", 72}, {"bias_tensors", 72}, {"tensors", 291}}},
    {"amd/Qwen2.5-0.5B-Instruct_rai_1.9.0_npu",
     {896, 14, 2, 64, 4864, 24, 151936}, NPU_1_9, NPU_NO_NORMS, true, 128, 128, 0,
     {{"file_size_without_markers", 291653952}}},
    {"1.8 twin of amd/Qwen-2.5_1.5B_Instruct_rai_1.9.0_npu",
     {1536, 12, 2, 128, 8960, 28, 151936}, NPU_1_8, NPU_NO_NORMS, true, 128, 128, 0,
     {{"all_block_bytes", 733564160}, {"tail_bytes", 134314560}, {"head_tiles", 2374}}},
    {"amd/Qwen-2.5_1.5B_Instruct_rai_1.9.0_npu",
     {1536, 12, 2, 128, 8960, 28, 151936}, NPU_1_9, NPU_NO_NORMS, true, 128, 32, 110208000,
     {{"head_tile", 64000}, {"head_tiles", 2374}, {"tail_bytes", 262147136}, {"matmul_ops", 141}}},
    {"amd/Qwen2.5_3B_Instruct_rai_1.8.0_npu_4K",
     {2048, 16, 2, 128, 11008, 36, 151936}, NPU_1_8, NPU_NO_NORMS, true, 128, 128, 0,
     {{"file_size", 1706629440}}},
    {"amd/Qwen3-1.7B_rai_1.8.0_npu_4K",
     {2048, 16, 8, 128, 6144, 28, 151936}, NPU_1_8, NPU_SPLIT_NORMS, false, 128, 128, 0,
     {{"plain_tile", 73984}, {"k_norm_header", 4739136}, {"q_norm_header", 4739456}, {"post", 7107264},
      {"stride", 27931456}, {"head_tiles", 2374}, {"tail_bytes", 175642176}, {"file_size", 957722944}}},
    {"amd/Qwen3-4B_rai_1.8.0_npu_4K",
     {2560, 32, 8, 128, 9728, 36, 151936}, NPU_1_8, NPU_SPLIT_NORMS, false, 128, 128, 0,
     {{"envelope", 5184}, {"k_norm_header", 8778816}, {"q_norm_header", 8779136}, {"post", 14524096},
      {"stride", 55308096}, {"file_size", 2208061248}}},
    {"amd/Qwen3-8B_rai_1.8.0_npu_16K",
     {4096, 32, 8, 128, 12288, 36, 151936}, NPU_1_8, NPU_SPLIT_NORMS, false, 128, 0, 0,
     {{"file_size", 3756627264}}},
    {"amd/Qwen3-8B_rai_1.9.0_npu",
     {4096, 32, 8, 128, 12288, 36, 151936}, NPU_1_9, NPU_SPLIT_NORMS, false, 128, 0, 0,
     {{"stride", 104350656}, {"tail_bytes", 8256}, {"all_marker_bytes", 4608}}},
    {"amd/Llama-3.2-1B-Instruct_rai_1.8.0_npu_4K",
     {2048, 32, 8, 64, 8192, 16, 128256}, NPU_1_8, NPU_NO_NORMS, false, 128, 128, 0,
     {{"envelope", 4160}, {"plain_tile", 73984}, {"attn_tiles_per_layer", 80}, {"post", 5922880},
      {"file_size", 686518336}}},
    {"amd/Llama-3.2-3B_rai_1.8.0_npu_4K",
     {3072, 24, 8, 128, 8192, 28, 128256}, NPU_1_8, NPU_NO_NORMS, false, 128, 128, 0,
     {{"file_size", 1756930368}}},
    {"amd/Phi-3.5-mini-instruct_rai_1.8.0_npu_4K",
     {3072, 32, 32, 96, 8192, 32, 32064}, NPU_1_8, NPU_NO_NORMS, false, 128, 128, 0,
     {{"file_size", 2036067648}}},
    {"amd/Mistral-7B-Instruct-v0.2_rai_1.8.0_npu_4K",
     {4096, 32, 8, 128, 14336, 32, 32000}, NPU_1_8, NPU_NO_NORMS, false, 128, 128, 0,
     {{"file_size", 3843419200}}},
    {"amd/Mistral-7B-Instruct-v0.2_rai_1.9.0_npu",
     {4096, 32, 8, 128, 14336, 32, 32000}, NPU_1_9, NPU_NO_NORMS, false, 128, 128, 0,
     {{"stride", 117862720}}},
    {"amd/SmolLM2-135M-Instruct_rai_1.9.0_npu",
     {576, 9, 3, 64, 1536, 30, 49152}, NPU_1_9, NPU_NO_NORMS, false, 32, 32, 0,
     {{"plain_tile", 25600}, {"fused_tile", 48640}, {"fused_tiles_per_layer", 24}, {"q_off", 1216},
      {"k_off", 231616}, {"v_off", 308416}, {"marker_bytes", 36}, {"o_off", 385252}, {"post", 615652},
      {"gu_off", 616868}, {"down_off", 1784292}, {"stride", 2360292}, {"head_off", 70809976},
      {"head_tiles", 768}, {"file_size", 90470776}, {"matmul_ops", 151}}},
    {"amd/Hunyuan-0.5B-Instruct_rai_1.9.0_npu",
     {1024, 16, 8, 128, 0, 24, 120818}, NPU_1_9, NPU_PACKED_NORMS, false, 128, 128, 0,
     {{"plain_tile", 39168}, {"o_tile", 73984}, {"attn_section_bytes", 3691136}, {"q_gain_off", 2508928},
      {"k_gain_off", 2509248}, {"head_tiles", 1888}}},
    {"Hy-MT2-1.8B",
     {2048, 16, 4, 128, 0, 0, 0}, NPU_1_9, NPU_PACKED_NORMS, false, 128, 128, 0,
     {{"plain_tile", 73984}, {"attn_tiles_per_layer", 80}, {"attn_section_bytes", 5919360}}},
    {"amd/granite-4.1-8b_rai_1.9.0_npu",
     {4096, 32, 8, 128, 12800, 40, 100352}, NPU_1_9, NPU_NO_NORMS, false, 128, 128, 0,
     {{"plain_tile", 143616}, {"head_tiles", 1568}, {"tail_bytes", 225198144}}},
    {"amd/Phi-4-mini-instruct, 1.9",
     {3072, 24, 8, 128, 8192, 32, 200064}, NPU_1_9, NPU_NO_NORMS, false, 128, 128, 0,
     {{"all_marker_bytes", 3072}}},
};

static const struct rotation rotations[] = {
    {"SmolLM2-135M", {576, 9, 3, 64, 1536, 30, 49152}, 32, false, 3776, 4, 1, 76800},
    {"Qwen2.5-0.5B", {896, 14, 2, 64, 4864, 24, 151936}, 128, true, 1856, 16, 2, 34816},
    {"Qwen2.5-1.5B", {1536, 12, 2, 128, 8960, 28, 151936}, 128, true, 3136, 7, 1, 226304},
    {"Qwen3-1.7B", {2048, 16, 8, 128, 6144, 28, 151936}, 128, false, 8512, 3, 1, 1183744},
    {"Qwen2.5-3B", {2048, 16, 2, 128, 11008, 36, 151936}, 128, true, 4160, 9, 1, 295936},
    {"Llama-3.2-1B", {2048, 32, 8, 64, 8192, 16, 128256}, 128, false, 8512, 5, 1, 591872},
    {"Qwen3-4B", {2560, 32, 8, 128, 9728, 36, 151936}, 128, false, 9536, 5, 1, 1462272},
    {"Llama-3.2-3B", {3072, 24, 8, 128, 8192, 28, 128256}, 128, false, 10560, 4, 1, 1740800},
    {"Phi-3.5-mini", {3072, 32, 32, 96, 8192, 32, 32064}, 128, false, 10560, 2, 1, 5222400},
    {"Qwen2/2.5-7B", {3584, 28, 4, 128, 18944, 28, 152064}, 128, true, 7232, 8, 1, 1009664},
    {"Mistral-7B-v0.2", {4096, 32, 8, 128, 14336, 32, 32000}, 128, false, 12608, 5, 1, 2297856},
    {"Qwen3-8B", {4096, 32, 8, 128, 12288, 36, 151936}, 128, false, 12608, 5, 1, 2297856},
};
/* clang-format on */

#endif
