/* Weights and dimensions from a Hugging Face checkpoint, read through packtool. */
#include <limits.h>

#include "base/json.h"
#include "formats/rows/values.h"
#include "pipeline/prove/pack_proof.h"
#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/weights.h"

struct npu_checkpoint {
    const char *folder;
    cJSON *config;
    struct pt_findings findings;
    struct pt_pack pack;
    struct pt_decoders decoders;
    struct pt_value_reader readers[NPU_ROLE_COUNT]; /* one each, as gate and up are read in turns */
};

static _Noreturn void die_of_finding(const struct npu_checkpoint *checkpoint)
{
    for (const struct pt_finding *finding = checkpoint->findings.first; finding; finding = finding->next) {
        if (finding->severity == PT_SEVERITY_ERROR)
            npu_die("%s", finding->message);
    }
    npu_die("%s cannot be read", checkpoint->folder);
}

static cJSON *read_config(const char *folder)
{
    enum { MAX_BYTES = 1 << 20 };
    char path[PATH_MAX];
    npu_format(path, sizeof path, "%s/config.json", folder);
    FILE *file = fopen(path, "rb");
    if (!file)
        npu_die("%s cannot be opened", path);
    char *text = npu_alloc(MAX_BYTES);
    cJSON *config = cJSON_ParseWithLength(text, fread(text, 1, MAX_BYTES, file));
    free(text);
    fclose(file);
    if (!config)
        npu_die("%s is not JSON", path);
    return config;
}

static double number_or(const cJSON *object, const char *key, double otherwise)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNumber(item) ? item->valuedouble : otherwise;
}

static uint64_t count_or(const cJSON *config, const char *key, uint64_t otherwise)
{
    double count = number_or(config, key, (double)otherwise);
    if (count < 1 || count > UINT32_MAX)
        npu_die("config.json gives no usable %s", key);
    return (uint64_t)count;
}

static void take_dimensions(struct npu_dimensions *dims, const cJSON *config)
{
    dims->hidden = count_or(config, "hidden_size", 0);
    dims->heads = count_or(config, "num_attention_heads", 0);
    dims->kv_heads = count_or(config, "num_key_value_heads", dims->heads);
    dims->head_dim = count_or(config, "head_dim", dims->hidden / dims->heads);
    dims->intermediate = count_or(config, "intermediate_size", 0);
    dims->layers = count_or(config, "num_hidden_layers", 0);
    dims->vocab = count_or(config, "vocab_size", 0);
}

void npu_open_checkpoint(struct npu_spec *spec, const char *folder)
{
    struct npu_checkpoint *checkpoint = spec->checkpoint = npu_alloc(sizeof *checkpoint);
    checkpoint->folder = folder;
    pt_findings_init(&checkpoint->findings, NULL);
    pt_decoders_init(&checkpoint->decoders, PT_CPU_PORTABLE);
    if (!pt_open_pack(&checkpoint->pack, folder, (struct pt_open_options){0}, &checkpoint->findings))
        die_of_finding(checkpoint);
    const cJSON *config = checkpoint->config = read_config(folder);
    take_dimensions(&spec->dims, config);
    spec->family = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(config, "model_type"));
    if (!spec->family)
        npu_die("config.json gives no model_type");
    spec->epsilon = number_or(config, "rms_norm_eps", 1e-6);
    spec->rope_theta = number_or(cJSON_GetObjectItemCaseSensitive(config, "rope_parameters"), "rope_theta",
                                 number_or(config, "rope_theta", 10000));
    spec->positions = count_or(config, "max_position_embeddings", 4096);

    const struct pt_pack *pack = &checkpoint->pack;
    spec->tied = !pt_pack_find(pack, "lm_head.weight") || pack->tied_head;
    spec->qkv_bias = pt_pack_find(pack, "model.layers.0.self_attn.q_proj.bias");
    spec->norms =
        pt_pack_find(pack, "model.layers.0.self_attn.q_norm.weight") ? NPU_SPLIT_NORMS : NPU_NO_NORMS;
    if (pt_pack_find(pack, "model.layers.0.self_attn.o_proj.bias") ||
        pt_pack_find(pack, "model.layers.0.mlp.down_proj.bias"))
        npu_die("no known pack has biases on o or the MLP");
}

void npu_close_checkpoint(struct npu_spec *spec)
{
    struct npu_checkpoint *checkpoint = spec->checkpoint;
    if (!checkpoint)
        return;
    for (int role = 0; role < NPU_ROLE_COUNT; role++) {
        if (checkpoint->readers[role].tensor)
            pt_value_reader_free(&checkpoint->readers[role]);
    }
    pt_pack_free(&checkpoint->pack);
    pt_findings_free(&checkpoint->findings);
    cJSON_Delete(checkpoint->config);
    free(checkpoint);
    spec->checkpoint = NULL;
}

const char *npu_checkpoint_folder(const struct npu_checkpoint *checkpoint)
{
    return checkpoint->folder;
}

void npu_checkpoint_row(struct npu_checkpoint *checkpoint, const struct npu_tensor *tensor, uint64_t index,
                        float *values)
{
    const struct pt_tensor *stored = pt_pack_find(&checkpoint->pack, tensor->name);
    if (!stored && tensor->role == NPU_HEAD)
        stored = pt_pack_find(&checkpoint->pack, "model.embed_tokens.weight");
    if (!stored || stored->codec != PT_CODEC_PLAIN || stored->elements != tensor->rows * tensor->columns)
        npu_die("%s has no unquantised %s of the config's shape", checkpoint->folder, tensor->name);
    struct pt_value_reader *reader = &checkpoint->readers[tensor->role];
    if (reader->tensor != stored) {
        if (reader->tensor)
            pt_value_reader_free(reader);
        *reader = pt_value_reader(&checkpoint->pack, stored, &checkpoint->decoders);
    }
    if (!pt_read_values(reader, index * tensor->columns, tensor->columns, values))
        die_of_finding(checkpoint);
}
