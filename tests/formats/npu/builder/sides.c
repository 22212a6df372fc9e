/* The configs, the operator list and the program's state. */
#include <inttypes.h>

#include "base/memory.h"
#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/parts.h"
#include "tests/formats/npu/builder/protobuf.h"

static void put_count(FILE *file, int indent, const char *key, uint64_t value)
{
    fprintf(file, "%*s\"%s\": %" PRIu64 ",\n", indent, "", key, value);
}

static void put_shared_dimensions(FILE *file, int indent, const struct npu_dimensions *dims)
{
    put_count(file, indent, "hidden_size", dims->hidden);
    put_count(file, indent, "num_attention_heads", dims->heads);
    put_count(file, indent, "num_key_value_heads", dims->kv_heads);
    put_count(file, indent, "num_hidden_layers", dims->layers);
}

static void write_genai_config(const struct npu_spec *spec, const char *folder, const struct npu_built *built)
{
    FILE *file = npu_create(folder, "genai_config.json");
    fputs("{\n  \"model\": {\n    \"bos_token_id\": 1,\n    \"eos_token_id\": [2, 3],\n", file);
    put_count(file, 4, "context_length", spec->positions);
    put_count(file, 4, "vocab_size", spec->dims.vocab);
    fputs("    \"decoder\": {\n", file);
    put_shared_dimensions(file, 6, &spec->dims);
    put_count(file, 6, "head_size", spec->dims.head_dim);
    fprintf(file, "      \"filename\": \"%s\"\n    },\n", built->graph);
    if (spec->embedding_graph)
        fputs("    \"embedding\": {\"filename\": \"embedding.onnx\"},\n", file);
    fprintf(file, "    \"type\": \"%s\"\n  },\n  \"search\": {\"num_beams\": 1}\n}\n", spec->family);
    npu_close(file);
}

static void put_config(FILE *file, const struct npu_spec *spec)
{
    fputs("{\n", file);
    put_shared_dimensions(file, 2, &spec->dims);
    put_count(file, 2, "head_dim", spec->dims.head_dim);
    put_count(file, 2, "intermediate_size", spec->dims.intermediate);
    put_count(file, 2, "vocab_size", spec->dims.vocab);
    put_count(file, 2, "max_position_embeddings", spec->positions);
    if (spec->norms == NPU_PACKED_NORMS)
        fputs("  \"use_qk_norm\": true,\n", file);
    fprintf(file, "  \"rms_norm_eps\": %g,\n  \"rope_theta\": %.1f,\n", spec->epsilon, spec->rope_theta);
    fprintf(file, "  \"tie_word_embeddings\": %s,\n", spec->tied ? "true" : "false");
    fprintf(file, "  \"model_type\": \"%s\"\n}\n", spec->family);
}

void npu_write_configs(const struct npu_spec *spec, const char *folder, const struct npu_built *built)
{
    static const char *const text_assets[] = {"tokenizer.json",
                                              "tokenizer.model",
                                              "tokenizer_config.json",
                                              "vocab.json",
                                              "merges.txt",
                                              "added_tokens.json",
                                              "special_tokens_map.json",
                                              "chat_template.jinja",
                                              "generation_config.json"};
    write_genai_config(spec, folder, built);
    for (size_t i = 0; spec->checkpoint && i < PT_COUNT(text_assets); i++)
        npu_copy(npu_checkpoint_folder(spec->checkpoint), folder, text_assets[i]);
    if (spec->config == NPU_FULL_CONFIG && spec->checkpoint) {
        npu_copy(npu_checkpoint_folder(spec->checkpoint), folder, "config.json");
    } else if (spec->config != NPU_NO_CONFIG) {
        FILE *file = npu_create(folder, "config.json");
        if (spec->config == NPU_FULL_CONFIG)
            put_config(file, spec);
        else
            fputs("{}", file);
        npu_close(file);
    }
}

static void put_attribute(FILE *file, const char *name, uint64_t value, const char *after)
{
    fprintf(file, "\"%s\": {\"type\": \"int\", \"value\": [\"%" PRIu64 "\"]}%s", name, value, after);
}

static void put_matmul(FILE *file, const struct npu_spec *spec, enum npu_role role, uint64_t layer)
{
    struct npu_tensor tensor = npu_tensor(spec, role, layer);
    struct npu_stem stem = npu_stem(NULL, &tensor);
    fprintf(file, ",\n{\"name\": \"%s/MatMulNBits\", \"type\": \"MladfMatMul\", ", stem.slashed);
    fprintf(file, "\"const_args\": [\"%s.MatMulNBits.qweight.preformat\"], \"attrs\": {", stem.dotted);
    put_attribute(file, "N", tensor.rows, ", ");
    put_attribute(file, "K", tensor.columns, ", ");
    put_attribute(file, "bits", 4, ", ");
    put_attribute(file, "block_size", npu_group_of(spec, role), "}}");
}

/* The types of the other operators are not known for 1.8 and 1.9; a reader must ignore them. */
static void put_other(FILE *file, const char *before, uint64_t layer, const char *name, const char *type)
{
    fprintf(file, "%s{\"name\": \"/model/layers.%" PRIu64 "/%s\", \"type\": \"%s\", \"attrs\": {}}", before,
            layer, name, type);
}

void npu_write_metadata(const struct npu_spec *spec, const char *folder, const struct npu_built *built)
{
    npu_make_folder(folder, spec->line == NPU_1_6 ? ".cache" : "cache");
    FILE *file = npu_create(folder, built->metadata);
    fputs("{\"dd_meta_major_version\": 1, \"op_list\": [", file);
    for (uint64_t layer = 0; layer < spec->dims.layers; layer++) {
        put_other(file, layer ? ",\n" : "\n", layer, "input_layernorm/MLADFRMSNORM", "MLADFRMSNORM");
        put_matmul(file, spec, npu_k_is_first(spec) ? NPU_K : NPU_Q, layer);
        put_matmul(file, spec, npu_k_is_first(spec) ? NPU_Q : NPU_K, layer);
        put_matmul(file, spec, NPU_V, layer);
        put_other(file, ",\n", layer, "attn/GroupQueryAttention", "FLATMHA");
        put_matmul(file, spec, NPU_O, layer);
        put_other(file, ",\n", layer, "mlp/FlatMLP", "FlatMLP");
        put_matmul(file, spec, NPU_DOWN, layer);
    }
    if (spec->head != NPU_HEAD_IN_GRAPH)
        put_matmul(file, spec, NPU_HEAD, 0);
    fputs("\n], \"tensor_map\": {}}\n", file);
    npu_close(file);
}

void npu_write_state(const char *folder, const struct npu_built *built)
{
    enum { OPERATORS = 11, CONSTANTS_FILE = 35 };
    struct npu_message state = {0}, inner = {0};
    npu_put_string(&inner, 1, "/model/layers.0/input_layernorm/MLADFRMSNORM");
    npu_put_string(&inner, 2, "MLADFRMSNORM");
    npu_put_message(&state, OPERATORS, &inner);
    npu_put_string(&inner, 1, built->fconst);
    npu_put_integer(&inner, 2, built->fconst_bytes);
    npu_put_message(&state, CONSTANTS_FILE, &inner);
    npu_save_message(&state, folder, built->state);
}
