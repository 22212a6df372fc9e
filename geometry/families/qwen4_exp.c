/* Qwen4Exp: linear and full attention in turns, hyper-connections that hold the norms, and a hashed n-gram
 * table in some layers. */
#include "geometry/families/qwen4_exp.h"

#include <inttypes.h>

#include "geometry/ngram.h"

#define VH "vision_config.hidden_size"
#define VF "vision_config.intermediate_size"
#define PATCH "vision_config.patch_size"
#define MERGED VH "*vision_config.spatial_merge_size*vision_config.spatial_merge_size"

/* clang-format off */
static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("2048", "40"),
    {A,                        "16",  .shown_by = {"self_attn.o_proj.weight", 1, D}},
    {"num_key_value_heads",    "2",   .shown_by = {"self_attn.k_proj.weight", 0, D}},
    {D,                        "256", .shown_by = {"self_attn.q_norm.weight", 0, NULL}},
    {"linear_num_key_heads",   "16",  .role = PT_DIMENSION_SIZE},
    {"linear_key_head_dim",    "128", .role = PT_DIMENSION_SIZE},
    {NV,                       "32",  .shown_by = {"linear_attn.A_log", 0, NULL}},
    {DV,                       "128", .shown_by = {"linear_attn.norm.weight", 0, NULL}},
    {"linear_conv_kernel_dim", "4",   .role = PT_DIMENSION_SIZE},
    {C,                        "4",   .shown_by = {"attn_hyper_connection.block_inject_weight.weight", 0, NULL}},
    {"hc_lowrank",             "320", .shown_by = {"hyper_connection_mixer.input_mix_weight_down.weight", 0, NULL}},
    PT_VOCABULARY("248320"),
    {E,                        "512", .shown_by = {"mlp.gate.weight", 0, NULL}, .role = PT_DIMENSION_EXPERTS},
    PT_CHOSEN_EXPERTS("10"),
    {I,                        "512", .shown_by = {"mlp.experts.down_proj", 2, NULL}},
    {S,                        "512", .shown_by = {"mlp.shared_expert.gate_proj.weight", 0, NULL}},
    {0},
};

static const struct pt_default numbers[] = {{"mtp_num_hidden_layers", "0", NULL}, {0}};

static const struct pt_default vision_numbers[] = {
    {"vision_config.depth", "27", NULL},
    {VH, "1152", NULL},
    {VF, "4304", NULL},
    {"vision_config.in_channels", "3", NULL},
    {PATCH, "16", NULL},
    {"vision_config.temporal_patch_size", "2", NULL},
    {"vision_config.spatial_merge_size", "2", NULL},
    {"vision_config.num_position_embeddings", "2304", NULL},
    {"vision_config.out_hidden_size", "3584", NULL},
    {0},
};

#define MIXER(name, scope) \
    {name ".hc_norm.weight",               NULL, scope, .shape = {STREAMS}}, \
    {name ".input_mix_weight_down.weight", NULL, scope, .shape = {"hc_lowrank", STREAMS}}, \
    {name ".input_mix_weight_up.weight",   NULL, scope, .shape = {STREAMS, "hc_lowrank"}}

static const struct pt_rule ends[] = {
    {"embed_tokens.weight", NULL, PT_SCOPE_EMBEDDING, .shape = {V, H}},
    {"lm_head.weight",      NULL, PT_SCOPE_HEAD,      .shape = {V, H}},
    {0},
};

static const struct pt_rule connections[] = {
    MIXER("hyper_connection_mixer", PT_SCOPE_MODEL),
    MIXER("attn_hyper_connection", PT_SCOPE_LAYER),
    MIXER("mlp_hyper_connection", PT_SCOPE_LAYER),
    {"attn_hyper_connection.block_inject_weight.weight", .shape = {C, STREAMS}},
    {"mlp_hyper_connection.block_inject_weight.weight",  .shape = {C, STREAMS}},
    {0},
};

static const struct pt_rule linear_attention[] = {
    {"linear_attn.in_proj_qkv.weight", .shape = {QKV, H}},
    {"linear_attn.in_proj_z.weight",   .shape = {NV "*" DV, H}},
    {"linear_attn.in_proj_a.weight",   .shape = {NV, H}},
    {"linear_attn.in_proj_b.weight",   .shape = {NV, H}},
    {"linear_attn.conv1d.weight",      .shape = {QKV, "1", "linear_conv_kernel_dim"}},
    {"linear_attn.A_log",              .shape = {NV}},
    {"linear_attn.dt_bias",            .shape = {NV}},
    {"linear_attn.norm.weight",        .shape = {DV}},
    {"linear_attn.out_proj.weight",    .shape = {H, NV "*" DV}},
    {0},
};

/* Each head of q_proj is a query, then a gate for its output. */
static const struct pt_rule full_attention[] = {
    {"self_attn.q_proj.weight", .shape = {"2*" A "*" D, H}},
    {"self_attn.k_proj.weight", .shape = {KV, H}},
    {"self_attn.v_proj.weight", .shape = {KV, H}},
    {"self_attn.o_proj.weight", .shape = {H, A "*" D}},
    {"self_attn.q_norm.weight", .shape = {D}},
    {"self_attn.k_norm.weight", .shape = {D}},
    {0},
};

static const struct pt_rule attention_biases[] = {
    {"self_attn.q_proj.bias", .shape = {"2*" A "*" D}},
    {"self_attn.k_proj.bias", .shape = {KV}},
    {"self_attn.v_proj.bias", .shape = {KV}},
    {"self_attn.o_proj.bias", .shape = {H}},
    {0},
};

static const struct pt_rule indexer[] = {
    {"self_attn.indexer.index_qk_proj.weight", .shape = {"(indexer_n_heads+indexer_kv_heads)*" DI, H}},
    {"self_attn.indexer.q_layernorm.weight",   .shape = {DI}},
    {"self_attn.indexer.k_layernorm.weight",   .shape = {DI}},
    {0},
};

static const struct pt_rule ple[] = {
    {"ple.key_proj.weight",   .shape = {STREAMS, P}},
    {"ple.value_proj.weight", .shape = {H, P}},
    {"ple.norm_key.weight",   .shape = {STREAMS}},
    {"ple.norm_query.weight", .shape = {STREAMS}},
    {"ple.norm_conv.weight",  .shape = {STREAMS}},
    {"ple.conv1d.weight",     .shape = {STREAMS, "1", "ple_conv_kernel_size"}},
    {0},
};

static const struct pt_rule ple_constants[] = {
    {"ple.ple_embedding.layer_multipliers",       .shape = {"ngram_size"}},
    {"ple.ple_embedding.ngram_heads_vocab_sizes", .shape = {"ngram_heads"}},
    {"ple.ple_embedding.ngram_heads_offsets",     .shape = {"ngram_heads"}},
    {0},
};

/* The reader has joined its shards. */
static const struct pt_rule ple_table[] = {
    {"ple.ple_embedding.ngram_embedding.weight", .shape = {"ngram_rows", P "/ngram_heads"}},
    {0},
};

static const struct pt_rule draft[] = {
    {"fc_embedding.weight",          NULL, PT_SCOPE_MODEL, .shape = {H, H}},
    {"fc_hidden.weight",             NULL, PT_SCOPE_MODEL, .shape = {H, H}},
    {"pre_fc_norm_embedding.weight", NULL, PT_SCOPE_MODEL, .shape = {H}},
    {"pre_fc_norm_hidden.weight",    NULL, PT_SCOPE_MODEL, .shape = {STREAMS}},
    {0},
};

static const struct pt_rule tower[] = {
    {"patch_embed.proj.weight", NULL, PT_SCOPE_MODEL,
     .shape = {VH, "vision_config.in_channels", "vision_config.temporal_patch_size", PATCH, PATCH}},
    {"patch_embed.proj.bias", NULL, PT_SCOPE_MODEL, .shape = {VH}},
    {"pos_embed.weight",      NULL, PT_SCOPE_MODEL, .shape = {"vision_config.num_position_embeddings", VH}},
    PT_NORM_WITH_BIAS("norm1", PT_SCOPE_LAYER, VH),
    PT_NORM_WITH_BIAS("norm2", PT_SCOPE_LAYER, VH),
    PT_LINEAR_WITH_BIAS("attn.qkv", PT_SCOPE_LAYER, "3*" VH, VH),
    PT_LINEAR_WITH_BIAS("attn.proj", PT_SCOPE_LAYER, VH, VH),
    PT_LINEAR_WITH_BIAS("mlp.linear_fc1", PT_SCOPE_LAYER, VF, VH),
    PT_LINEAR_WITH_BIAS("mlp.linear_fc2", PT_SCOPE_LAYER, VH, VF),
    PT_NORM_WITH_BIAS("merger.norm", PT_SCOPE_MODEL, VH),
    PT_LINEAR_WITH_BIAS("merger.linear_fc1", PT_SCOPE_MODEL, MERGED, MERGED),
    PT_LINEAR_WITH_BIAS("merger.linear_fc2", PT_SCOPE_MODEL, "vision_config.out_hidden_size", MERGED),
    {0},
};

#define BODY_SETS \
    {.forms = {pt_stacked_expert_rules, pt_expert_rules, pt_switch_expert_rules}, .use = PT_USE_ROUTED}, \
    {.forms = {connections}}, \
    {.forms = {pt_router_rules}}, \
    {.forms = {pt_gated_shared_expert_rules}}, \
    {.forms = {linear_attention}, .when = IS_LINEAR, .never_else = true}, \
    {.forms = {full_attention}, .when = "full_attention", .never_else = true}, \
    {.forms = {attention_biases}, .when = "full_attention", .only_if = "attention_bias"}, \
    {.forms = {indexer}, .when = IS_INDEXED, .never_else = true}

static const struct pt_rule_set rule_sets[] = {
    {.forms = {ends}},
    BODY_SETS,
    {.forms = {ple},           .when = "in_ple_layer_ids", .never_else = true},
    {.forms = {ple_constants}, .when = "in_ple_layer_ids", .never_else = true, .use = PT_USE_CONSTANT},
    {.forms = {ple_table},     .when = "in_ple_layer_ids", .never_else = true, .use = PT_USE_TABLE},
    PT_END_OF_SETS,
};
/* clang-format on */

static const struct pt_rule_set draft_sets[] = {BODY_SETS, {.forms = {draft}}, PT_END_OF_SETS};
static const struct pt_rule_set tower_sets[] = {{.forms = {tower}}, PT_END_OF_SETS};

static const struct pt_submodel submodels[] = {
    {draft_sets, PT_PART_DRAFT, {"mtp."}, "layers.", .layer_count = "mtp_num_hidden_layers"},
    {tower_sets,
     PT_PART_VISION,
     {"model.visual.", "visual.", "vision_tower."},
     "blocks.",
     "vision_config.depth",
     vision_numbers},
    {0},
};

static const char *const layer_types[] = {"linear_attention", "full_attention", "qwen_sparse_attention",
                                          "indexed_attention", NULL};

static bool is_full(const struct pt_model *model, uint64_t layer)
{
    const cJSON *types = pt_model_stated(model, "layer_types");
    const cJSON *recurrent = pt_model_stated(model, "attention.recurrent_layers");
    if (layer < pt_setting_texts(types))
        return !pt_equal(pt_setting_item(types, layer)->valuestring, layer_types[0]);
    if (layer < pt_setting_counts(recurrent))
        return !pt_setting_count_at(recurrent, layer);
    return (layer + 1) % pt_model_value(model, "full_attention_interval") == 0;
}

/* GGUF has a ratio for each layer, and only the query heads. */
static bool read_gguf_indexer(struct pt_model *model)
{
    const cJSON *ratios = pt_model_stated(model, "attention.compress_ratios");
    if (ratios && pt_setting_counts(ratios) < PT_MAX(model->layers, (uint64_t)1))
        return pt_model_refuse(model, "%s must have a whole number for each of the %" PRIu64 " layers",
                               ratios->string, model->layers);
    uint64_t ratio = 0;
    for (uint64_t layer = 0; ratios && layer < model->layers; layer++) {
        uint64_t own = pt_setting_count_at(ratios, layer);
        if (ratio && own && own != ratio)
            return pt_model_refuse(model,
                                   "%s has %" PRIu64 " and %" PRIu64 ", but the indexers share one ratio",
                                   ratios->string, ratio, own);
        ratio = PT_MAX(ratio, own);
    }
    pt_variables_set(&model->variables, "indexer_compress_ratio", ratio);
    pt_variables_set(&model->variables, "indexer_kv_heads", 1);
    return true;
}

static bool read_indexer(struct pt_model *model)
{
    static const char *const keys[][2] = {{"indexer_n_heads", "attention.indexer.head_count"},
                                          {DI, "attention.indexer.key_length"},
                                          {"indexer_budget", "attention.indexer.top_k"},
                                          {"indexer_kv_heads", NULL},
                                          {"indexer_compress_ratio", NULL}};
    size_t count = model->gguf ? 3 : PT_COUNT(keys);
    bool any = false;
    for (size_t i = 0; i < count; i++)
        any |= pt_model_stated(model, keys[i][model->gguf]) != NULL;
    bool ok = !model->gguf || read_gguf_indexer(model);
    for (size_t i = 0; any && i < count; i++)
        ok &= pt_model_read_number(model, keys[i][0], keys[i][1], 1, 0);
    if (!any)
        pt_variables_set(&model->variables, "indexer_n_heads", 0);
    if (!any || !ok)
        return ok;
    pt_variables_set(&model->variables, "rotated_width", pt_rotated_width(model, pt_model_value(model, D)));
    /* No shape follows from these two. */
    if (pt_model_value(model, "indexer_compress_ratio"))
        pt_model_demand(model, "indexer_budget%indexer_compress_ratio == 0");
    pt_model_demand(model, "rotated_width <= " DI);
    return pt_model_demand(model, "indexer_kv_heads == 1");
}

bool pt_qwen4_exp_derive(struct pt_model *model)
{
    pt_leave_out_appended_blocks(model);
    bool ok = pt_check_chosen_experts(model);
    ok &= pt_model_demand(model, C " > 1");
    bool typed = pt_model_read_number(model, "full_attention_interval", "full_attention_interval", 1, 4);
    typed &= pt_check_layer_names(model, "layer_types", layer_types);
    typed &= read_indexer(model);
    return typed && pt_ngram_derive(model) && ok;
}

void pt_qwen4_exp_derive_layer(const struct pt_model *model, enum pt_part part, uint64_t layer,
                               struct pt_variables *variables)
{
    struct pt_ngram ngram;
    bool has_table = part == PT_PART_TRUNK && pt_model_ngram(model, layer, &ngram);
    pt_variables_set(variables, "full_attention", part != PT_PART_TRUNK || is_full(model, layer));
    pt_variables_set(variables, "in_ple_layer_ids", has_table);
    if (has_table)
        pt_variables_set(variables, "ngram_rows", ngram.rows);
}

struct pt_layer_kind pt_qwen4_exp_layer(const struct pt_model *model, uint64_t number)
{
    if (!is_full(model, number))
        return (struct pt_layer_kind){
            PT_ATTENTION_LINEAR, .state_bytes = pt_model_value(model, "4*" NV "*linear_key_head_dim*" DV)};
    struct pt_layer_kind layer = pt_decoder_layer(model, number);
    /* At a ratio of 0, llama.cpp leaves the layer's indexer unused. */
    const cJSON *ratios = model->gguf ? pt_model_stated(model, "attention.compress_ratios") : NULL;
    layer.ratio =
        ratios ? pt_setting_count_at(ratios, number) : pt_model_value(model, "indexer_compress_ratio");
    layer.top_k = layer.ratio ? pt_model_value(model, "indexer_budget") : 0;
    layer.attention = layer.top_k ? PT_ATTENTION_INDEXED : PT_ATTENTION_FULL;
    return layer;
}

static void witness(const struct pt_model *model)
{
    if (pt_model_stated(model, "mtp_num_hidden_layers"))
        pt_witness_draft_blocks(model, "mtp.layers.", "mtp_num_hidden_layers", "config");
    pt_ngram_witness(model);
}

/* clang-format off */
#define FAMILY(type) { \
    .model_type = (type), \
    .nests_config = true, \
    .prefixes = pt_decoder_prefixes, \
    .attention = {10000, .layer = pt_qwen4_exp_layer}, \
    .dimensions = dimensions, \
    .switches = {PT_TIES_HEAD(false), {"attention_bias", false}}, \
    .numbers = numbers, \
    .rule_sets = rule_sets, \
    .rule_for = {[PT_FOR_NGRAM_TABLE] = "ple.ple_embedding.ngram_embedding.weight", \
                 [PT_FOR_NGRAM_CONVOLUTION] = "ple.conv1d.weight"}, \
    .submodels = submodels, \
    .derive = pt_qwen4_exp_derive, \
    .witness = witness, \
    .derive_layer = pt_qwen4_exp_derive_layer, \
}
/* clang-format on */

const struct pt_family pt_qwen4_exp_family = FAMILY("qwen4_exp");
const struct pt_family pt_qwen4_exp_text_family = FAMILY("qwen4_exp_text");
