/* The model's dimensions, from every place in a pack that states them. */
#include <inttypes.h>
#include <stddef.h>

#include "base/bytes.h"
#include "formats/npu/npu.h"
#include "geometry/description/catalogue.h"
#include "geometry/model.h"

#define FIELD(name) offsetof(struct pt_npu_dims, name)

static const struct {
    const char *name, *genai_key;
    size_t field;
    uint64_t most;
} dimensions[PT_NPU_DIM_COUNT] = {
    {"hidden_size", "model.decoder.hidden_size", FIELD(hidden), PT_NPU_MAX_DIMENSION},
    {"num_hidden_layers", "model.decoder.num_hidden_layers", FIELD(layers), PT_MAX_LAYERS},
    {"num_attention_heads", "model.decoder.num_attention_heads", FIELD(heads), 4096},
    {"num_key_value_heads", "model.decoder.num_key_value_heads", FIELD(kv_heads), 4096},
    {"head_dim", "model.decoder.head_size", FIELD(head_dim), PT_NPU_MAX_DIMENSION},
    {"intermediate_size", NULL, FIELD(intermediate), PT_NPU_MAX_DIMENSION},
    {"vocab_size", "model.vocab_size", FIELD(vocabulary), PT_NPU_MAX_DIMENSION},
};

static uint64_t value_of(const struct pt_npu *npu, enum pt_npu_dim dim)
{
    return pt_load_le((const uint8_t *)&npu->dims + dimensions[dim].field, sizeof(uint64_t));
}

void pt_npu_witness(struct pt_npu *npu, enum pt_npu_dim dim, const char *witness, uint64_t value)
{
    if (value == 0)
        return;
    pt_witness_count(npu->facts[dim], witness, value);
    if (value > dimensions[dim].most)
        pt_report(npu->pack->findings, PT_LIMIT_EXCEEDED, NULL, NULL,
                  "%s is %" PRIu64 " by %s, and the limit is %" PRIu64, dimensions[dim].name, value, witness,
                  dimensions[dim].most);
    else if (value_of(npu, dim) == 0)
        pt_store_le((uint8_t *)&npu->dims + dimensions[dim].field, sizeof(uint64_t), value);
}

static const cJSON *find_setting(const struct pt_npu *npu, const char *key, const struct pt_config **config)
{
    const cJSON *setting = pt_unless_null(pt_config_find_for_text(&npu->config, key));
    *config = setting ? &npu->config : &npu->model_config;
    return setting
               ? setting
               : pt_unless_null(pt_config_find_under(*config, "config.model_attributes.text_config", key));
}

const cJSON *pt_npu_setting(const struct pt_npu *npu, const char *key)
{
    const struct pt_config *config = NULL;
    return find_setting(npu, key, &config);
}

static bool add_stated(struct pt_npu *npu, enum pt_npu_dim dim, const struct pt_config *config,
                       const cJSON *setting)
{
    uint64_t count = pt_setting_count(setting, 0);
    if (pt_unless_null(setting) && count == 0)
        return pt_fail(npu->pack->findings, PT_BAD_CONFIG, config->file, NULL,
                       "%s must be a whole number from 1 up", pt_config_path(config, setting));
    pt_npu_witness(npu, dim, config->file, count);
    return count <= dimensions[dim].most;
}

static bool read_config(struct pt_npu *npu, const char *name, struct pt_config *config)
{
    if (pt_folder_look(npu->source->folder, name).kind != PT_ENTRY_FILE)
        return true;
    /* It joins the pack later, as a side file. */
    struct pt_file file;
    bool ok = pt_folder_open_file(npu->source->folder, name, &file, npu->pack->findings) &&
              pt_config_parse(config, &file, npu->pack->findings);
    pt_file_close(&file);
    return ok;
}

bool pt_npu_read_configs(struct pt_npu *npu)
{
    bool ok = read_config(npu, "config.json", &npu->config);
    ok &= read_config(npu, "genai_config.json", &npu->genai);
    ok &= read_config(npu, "model_config.json", &npu->model_config);
    const char *type = pt_config_text(&npu->config, "model_type");
    type = type ? type : pt_config_text(&npu->genai, "model.type");
    npu->pack->family = type ? pt_arena_string(&npu->pack->arena, type) : NULL;
    for (enum pt_npu_dim dim = 0; dim < PT_NPU_DIM_COUNT; dim++) {
        const struct pt_config *config = NULL;
        const cJSON *setting = find_setting(npu, dimensions[dim].name, &config);
        npu->facts[dim] = pt_add_fact(npu->pack, dimensions[dim].name);
        ok &= add_stated(npu, dim, config, setting);
        if (dimensions[dim].genai_key)
            ok &= add_stated(npu, dim, &npu->genai, pt_config_find(&npu->genai, dimensions[dim].genai_key));
    }
    return ok;
}

static void take_default(struct pt_npu *npu, enum pt_npu_dim dim, uint64_t value)
{
    if (value_of(npu, dim) == 0)
        pt_npu_witness(npu, dim, "default", value);
}

void pt_npu_complete_dims(struct pt_npu *npu)
{
    const struct pt_tensor *embedding = pt_npu_tensor(npu, PT_NPU_EMBEDDING);
    if (embedding && embedding->shape.rank == 2) {
        pt_npu_witness(npu, PT_NPU_VOCABULARY, "embedding", embedding->shape.dims[0]);
        pt_npu_witness(npu, PT_NPU_HIDDEN, "embedding", embedding->shape.dims[1]);
    }
    const struct pt_npu_operator *down = pt_npu_find_operator(npu, PT_ROLE_DOWN);
    if (down)
        pt_npu_witness(npu, PT_NPU_INTERMEDIATE, "metadata", down->columns);
    pt_npu_witness(npu, PT_NPU_INTERMEDIATE, "SSMLP node", npu->graph.fused_mlp_width);
    for (size_t i = 0; i < npu->graph.matmuls.count; i++) {
        const struct pt_matmul_node *node = &npu->graph.matmuls.items[i];
        if (pt_npu_role_of(node->name) == PT_ROLE_DOWN) {
            pt_npu_witness(npu, PT_NPU_INTERMEDIATE, "down_proj node", node->columns);
            break;
        }
    }
    take_default(npu, PT_NPU_KV_HEADS, npu->dims.heads);
    take_default(npu, PT_NPU_HEAD_DIM, npu->dims.heads ? npu->dims.hidden / npu->dims.heads : 0);
}

bool pt_npu_dims_suffice(const struct pt_npu *npu)
{
    bool ok = true;
    for (enum pt_npu_dim dim = 0; dim < PT_NPU_DIM_COUNT; dim++) {
        enum pt_fact_status status = pt_fact_status(npu->facts[dim]);
        bool derived = dim == PT_NPU_KV_HEADS || dim == PT_NPU_HEAD_DIM; /* from one that was reported */
        if (status == PT_FACT_UNKNOWN && dim == PT_NPU_INTERMEDIATE)
            continue; /* the file itself can show it */
        if (status == PT_FACT_UNKNOWN && (ok || !derived))
            pt_report(npu->pack->findings, PT_BAD_CONFIG, NULL, NULL,
                      "neither config.json nor genai_config.json states %s, without which %s cannot be read",
                      dimensions[dim].name, npu->token_name);
        ok &= status != PT_FACT_CONFLICT && value_of(npu, dim) > 0;
    }
    return ok;
}

void pt_npu_settle_dims(struct pt_npu *npu)
{
    for (enum pt_npu_dim dim = 0; dim < PT_NPU_DIM_COUNT; dim++)
        pt_fact_settle(npu->facts[dim], PT_WITNESS_CONFLICT, NULL, npu->pack->findings);
}

static bool always_has_biases(const struct pt_family *family)
{
    for (const struct pt_group *group = family->trunk.groups; group; group = group->next) {
        if (!group->only_if && !group->optional && pt_ends_with(group->forms->rules[0]->name, ".bias"))
            return true;
    }
    return false;
}

void pt_npu_check_family(struct pt_npu *npu)
{
    struct pt_pack *pack = npu->pack;
    const cJSON *tied = pt_npu_setting(npu, "tie_word_embeddings");
    if (pt_setting_is_on(tied) && pt_pack_find(pack, PT_NPU_HEAD) && pt_pack_find(pack, PT_NPU_EMBEDDING)) {
        pack->tied_head = PT_NPU_HEAD;
        pack->tied_embedding = PT_NPU_EMBEDDING;
    }
    if (pt_model_is_waived(pack))
        return;
    /* The reader gives the tensors Llama's names, and knows how only these families depart from them. */
    static const char *const named_as_llama[] = {"llama",  "mistral", "qwen2",       "qwen3", "phi3",
                                                 "gemma2", "gemma3",  "gemma3_text", NULL};
    pt_choose_family(pack, pack->family && pt_is_one_of(pack->family, named_as_llama) ? pack->family : NULL,
                     NULL);
    bool known = pack->rules != NULL;
    for (enum pt_npu_dim dim = 0; dim < PT_NPU_DIM_COUNT; dim++)
        known &= value_of(npu, dim) > 0;
    if (!known) {
        pt_report(pack->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                  "no family's rules apply (%s), so nothing says whether a tensor is missing",
                  !pack->family ? "the pack names no family"
                  : pack->rules ? "not all dimensions are stated"
                                : pack->family);
        return;
    }
    struct pt_model model;
    if (!pt_model_begin(&model, pack, pack->rules, &npu->config))
        return;
    model.needs_head = true;
    model.layers = npu->dims.layers;
    for (enum pt_npu_dim dim = 0; dim < PT_NPU_DIM_COUNT; dim++)
        pt_model_set(&model, dimensions[dim].name, pt_whole(value_of(npu, dim)));
    /* A bias of zeros is no tensor. In tiles it is also how no bias looks, but a graph tells the two apart.
     */
    model.biases_optional = npu->token_name || npu->zero_qkv_bias || !always_has_biases(model.family);
    pt_model_set(&model, "tie_word_embeddings",
                 pt_switch(tied ? pt_setting_is_on(tied)
                                : npu->graph.embeds_by_head && !pt_pack_find(pack, PT_NPU_EMBEDDING)));
    pt_model_check_shapes(&model);
    pt_model_free(&model);
}
