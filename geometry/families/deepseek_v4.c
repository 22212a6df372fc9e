/* DeepSeek-V4. A layer's compression ratio decides which tensors it has and how wide they are: at ratio 4 the
 * windows overlap, which doubles the compressors' projections (coff) and never their norms. */
#include "geometry/families/families.h"

#include <inttypes.h>

#define H "hidden_size"
#define V "vocab_size"
#define A "num_attention_heads"
#define D "head_dim"
#define Q "q_lora_rank"
#define GROUPED "o_groups*o_lora_rank"
#define E "n_routed_experts"
#define I "moe_intermediate_size"
#define S "n_shared_experts*" I
#define C "hc_mult"
#define MIX "(2+" C ")*" C
#define AX "index_n_heads"
#define DI "index_head_dim"

enum { INDEXED_RATIO = 4, HEAVY_RATIO = 128 };

/* The publisher's names have no prefix; transformers saves them under one. */
static const struct pt_prefix prefixes[] = {{"", "", "layers."}, {"model.", "", "layers."}, {0}};

/* clang-format off */
static const struct pt_dimension dimensions[] = {
    {H, "4096", {"embedding_length"}, .shown_by = {"norm.weight", 0, NULL}},
    {"num_hidden_layers", "43", {"block_count"}, .role = PT_DIMENSION_LAYERS},
    {A, "64", {"attention.head_count"}, .shown_by = {"attn.attn_sink", 0, NULL}},
    {D, "512", {"attention.key_length", "attention.value_length"}, .shown_by = {"attn.wkv.weight", 0, NULL}},
    {Q, "1024", {"attention.q_lora_rank"}, .shown_by = {"attn.q_norm.weight", 0, NULL}},
    {"o_groups", "8", .gguf_keys = {"attention.output_group_count"}},
    {"o_lora_rank", "1024", {"attention.output_lora_rank"}, .shown_by = {"attn.wo_a.weight", 0, "o_groups"}},
    {AX, "64", {"attention.indexer.head_count"}, {"attn.indexer.weights_proj.weight", 0, NULL}, .may_be_zero = true},
    {DI, "128", {"attention.indexer.key_length"}, {"attn.indexer.compressor.norm.weight", 0, NULL}, .may_be_zero = true},
    {C, "4", {"hyper_connection.count"}, .shown_by = {"hc_head_base", 0, NULL}},
    {V, "129280", {"vocab_size"}, {"embed.weight", 0, NULL}, .role = PT_DIMENSION_VOCABULARY},
    {E, "256", {"expert_count"}, {"ffn.gate.weight", 0, NULL}, .alias = "num_local_experts", .role = PT_DIMENSION_EXPERTS},
    {"num_experts_per_tok", "6", {"expert_used_count"}, .shown_by = {"ffn.gate.tid2eid", 1, NULL}},
    {I, "2048", {"expert_feed_forward_length"}, .shown_by = {"ffn.experts.#.w1.weight", 0, NULL}},
    {"n_shared_experts", "1", {"expert_shared_count"}, {"ffn.shared_experts.w1.weight", 0, I}, .gguf_absent = "1"},
    {0},
};

static const struct pt_default numbers[] = {
    {"num_nextn_predict_layers", "1", "0"},
    {"dspark_block_size", "0", NULL},
    {"dspark_markov_rank", "0", NULL},
    {"compress_rates.compressed_sparse_attention", "4", NULL},
    {"compress_rates.heavily_compressed_attention", "128", NULL},
    {0},
};

static const struct pt_rule ends[] = {
    {"embed.weight",  "token_embd.weight",      PT_SCOPE_EMBEDDING, .shape = {V, H}},
    {"head.weight",   "output.weight",          PT_SCOPE_HEAD,      .shape = {V, H}},
    {"norm.weight",   "output_norm.weight",     PT_SCOPE_MODEL,     .shape = {H}},
    {"hc_head_fn",    "output_hc_fn.weight",    PT_SCOPE_MODEL,     .shape = {C, C "*" H}},
    {"hc_head_base",  "output_hc_base.weight",  PT_SCOPE_MODEL,     .shape = {C}},
    {"hc_head_scale", "output_hc_scale.weight", PT_SCOPE_MODEL,     .shape = {"1"}},
    {0},
};

/* transformers gives some tensors back under other names than it loaded them by. */
static const struct pt_rule resaved_ends[] = {
    {"embed_tokens.weight", NULL, PT_SCOPE_EMBEDDING, .shape = {V, H}},
    {"head.weight",         NULL, PT_SCOPE_HEAD,      .shape = {V, H}},
    {"norm.weight",         NULL, PT_SCOPE_MODEL,     .shape = {H}},
    {"hc_head.hc_fn",       NULL, PT_SCOPE_MODEL,     .shape = {C, C "*" H}},
    {"hc_head.hc_base",     NULL, PT_SCOPE_MODEL,     .shape = {C}},
    {"hc_head.hc_scale",    NULL, PT_SCOPE_MODEL,     .shape = {"1"}},
    {0},
};

static const struct pt_rule kv_norm[] = {{"attn.kv_norm.weight", "attn_kv_a_norm.weight", .shape = {D}}, {0}};
static const struct pt_rule resaved_kv_norm[] = {{"attn.norm.weight", .shape = {D}}, {0}};

static const struct pt_rule block[] = {
    {"attn_norm.weight",             "attn_norm.weight",      .shape = {H}},
    {"ffn_norm.weight",              "ffn_norm.weight",       .shape = {H}},
    {"hc_attn_fn",                   "hc_attn_fn.weight",     .shape = {MIX, C "*" H}},
    {"hc_attn_base",                 "hc_attn_base.weight",   .shape = {MIX}},
    {"hc_attn_scale",                "hc_attn_scale.weight",  .shape = {"3"}},
    {"hc_ffn_fn",                    "hc_ffn_fn.weight",      .shape = {MIX, C "*" H}},
    {"hc_ffn_base",                  "hc_ffn_base.weight",    .shape = {MIX}},
    {"hc_ffn_scale",                 "hc_ffn_scale.weight",   .shape = {"3"}},
    {"attn.attn_sink",               "attn_sinks.weight",     .shape = {A}},
    {"attn.wq_a.weight",             "attn_q_a.weight",       .shape = {Q, H}},
    {"attn.q_norm.weight",           "attn_q_a_norm.weight",  .shape = {Q}},
    {"attn.wq_b.weight",             "attn_q_b.weight",       .shape = {A "*" D, Q}},
    {"attn.wkv.weight",              "attn_kv.weight",        .shape = {D, H}},
    {"attn.wo_a.weight",             "attn_output_a.weight",  .shape = {GROUPED, A "*" D "/o_groups"}},
    {"attn.wo_b.weight",             "attn_output_b.weight",  .shape = {H, GROUPED}},
    {"ffn.gate.weight",              "ffn_gate_inp.weight",   .shape = {E, H}},
    {"ffn.shared_experts.w1.weight", "ffn_gate_shexp.weight", .shape = {S, H}},
    {"ffn.shared_experts.w3.weight", "ffn_up_shexp.weight",   .shape = {S, H}},
    {"ffn.shared_experts.w2.weight", "ffn_down_shexp.weight", .shape = {H, S}},
    {0},
};

static const struct pt_rule experts[] = {
    {"ffn.experts.#.w1.weight", "ffn_gate_exps.weight", .shape = {I, H}},
    {"ffn.experts.#.w3.weight", "ffn_up_exps.weight",   .shape = {I, H}},
    {"ffn.experts.#.w2.weight", "ffn_down_exps.weight", .shape = {H, I}},
    {0},
};

static const struct pt_rule compressor[] = {
    {"attn.compressor.ape",          "attn_compressor_ape.weight",  .shape = {"ratio", "coff*" D}},
    {"attn.compressor.wkv.weight",   "attn_compressor_kv.weight",   .shape = {"coff*" D, H}},
    {"attn.compressor.wgate.weight", "attn_compressor_gate.weight", .shape = {"coff*" D, H}},
    {"attn.compressor.norm.weight",  "attn_compressor_norm.weight", .shape = {D}},
    {0},
};

static const struct pt_rule indexer[] = {
    {"attn.indexer.wq_b.weight",             "indexer.attn_q_b.weight",        .shape = {AX "*" DI, Q}},
    {"attn.indexer.weights_proj.weight",     "indexer.proj.weight",            .shape = {AX, H}},
    {"attn.indexer.compressor.ape",          "indexer_compressor_ape.weight",  .shape = {"ratio", "coff*" DI}},
    {"attn.indexer.compressor.wkv.weight",   "indexer_compressor_kv.weight",   .shape = {"coff*" DI, H}},
    {"attn.indexer.compressor.wgate.weight", "indexer_compressor_gate.weight", .shape = {"coff*" DI, H}},
    {"attn.indexer.compressor.norm.weight",  "indexer_compressor_norm.weight", .shape = {DI}},
    {0},
};

static const struct pt_rule hash_routing[] = {
    {"ffn.gate.tid2eid", "ffn_gate_tid2eid.weight", .shape = {V, "num_experts_per_tok"}},
    {0},
};
static const struct pt_rule router_bias[] = {{"ffn.gate.bias", "exp_probs_b.bias", .shape = {E}}, {0}};
static const struct pt_rule vision_bias[] = {{"ffn.gate.bias_vl", "exp_probs_b_vl.bias", .shape = {E}}, {0}};

static const struct pt_rule draft_input[] = {
    {"e_proj.weight", .shape = {H, H}},
    {"h_proj.weight", .shape = {H, H}},
    {"enorm.weight",  .shape = {H}},
    {"hnorm.weight",  .shape = {H}},
    {0},
};

static const struct pt_rule draft_output[] = {
    {"norm.weight",   .shape = {H}},
    {"hc_head_fn",    .shape = {C, C "*" H}},
    {"hc_head_base",  .shape = {C}},
    {"hc_head_scale", .shape = {"1"}},
    {0},
};

static const struct pt_rule dspark_input[] = {
    {"main_proj.weight", .shape = {H, H "*dspark_target_layers"}},
    {"main_norm.weight", .shape = {H}},
    {0},
};

static const struct pt_rule dspark_output[] = {
    {"markov_head.markov_w1.weight", .shape = {V, "dspark_markov_rank"}},
    {"markov_head.markov_w2.weight", .shape = {V, "dspark_markov_rank"}},
    {"confidence_head.proj.weight",  .shape = {"1", H "+dspark_markov_rank"}},
    {0},
};

#define BLOCK_SETS \
    {.forms = {experts}, .use = PT_USE_ROUTED}, \
    {.forms = {block}}, \
    {.forms = {kv_norm, resaved_kv_norm}}, \
    {.forms = {compressor}, .when = "ratio > 0", .never_else = true}, \
    {.forms = {indexer}, .when = "ratio == indexed_ratio", .never_else = true}, \
    {.forms = {hash_routing}, .when = "routes_by_hash", .never_else = true, .use = PT_USE_CONSTANT}, \
    {.forms = {router_bias}, .when = "routes_by_hash == 0"}, \
    {.forms = {vision_bias}, .optional = true}

static const struct pt_rule_set rule_sets[] = {{.forms = {ends, resaved_ends}}, BLOCK_SETS, PT_END_OF_SETS};

static const struct pt_rule_set draft_sets[] = {
    BLOCK_SETS,
    {.forms = {draft_input},   .when = "dspark_block_size == 0"},
    {.forms = {draft_output},  .when = "dspark_block_size == 0"},
    {.forms = {dspark_input},  .when = "dspark_block_size > 0 && layer == 0"},
    {.forms = {draft_output},  .when = "dspark_block_size > 0 && layer+1 == mtp_blocks"},
    {.forms = {dspark_output}, .when = "dspark_block_size > 0 && layer+1 == mtp_blocks"},
    PT_END_OF_SETS,
};
/* clang-format on */

static const struct pt_submodel submodels[] = {
    {draft_sets, PT_PART_DRAFT, {"mtp."}, "", .layer_count = "mtp_blocks"}, {0}};

static const char *const layer_types[] = {"sliding_attention", "compressed_sparse_attention",
                                          "heavily_compressed_attention", NULL};
static const char *const mlp_types[] = {"hash_moe", "moe", NULL};

static const cJSON *ratio_list(const struct pt_model *model)
{
    return pt_model_stated(model, model->gguf ? "attention.compress_ratios" : "compress_ratios");
}

/* transformers writes layer_types in place of the ratios, and has a default for a config with neither. */
static uint64_t ratio_by_type(const struct pt_model *model, uint64_t layer)
{
    const cJSON *types = pt_model_stated(model, "layer_types");
    const char *type =
        types ? pt_setting_item(types, layer)->valuestring : layer_types[layer > 2 && layer % 2 ? 1 : 2];
    if (pt_equal(type, layer_types[0]))
        return 0;
    return pt_model_value(model, pt_equal(type, layer_types[1])
                                     ? "indexed_ratio"
                                     : "compress_rates.heavily_compressed_attention");
}

static uint64_t ratio_of(const struct pt_model *model, uint64_t layer)
{
    const cJSON *ratios = ratio_list(model);
    if (ratios)
        return pt_setting_count_at(ratios, layer);
    return layer < model->layers ? ratio_by_type(model, layer) : 0;
}

static bool check_ratios(const struct pt_model *model)
{
    const cJSON *ratios = ratio_list(model);
    if (!pt_check_layer_names(model, "layer_types", layer_types))
        return false;
    if (!ratios)
        return !model->gguf || pt_model_refuse(model, "has no key deepseek4.attention.compress_ratios");
    if (!pt_model_check_counts(model, ratios))
        return false;
    const char *path = pt_model_path(model, ratios);
    uint64_t count = pt_setting_length(ratios);
    if (count < model->layers)
        return pt_model_refuse(model,
                               "%s has %" PRIu64 " entries, but each of the %" PRIu64 " layers needs one",
                               path, count, model->layers);
    bool ok = true;
    for (uint64_t layer = 0; layer < count; layer++) {
        uint64_t ratio = pt_setting_count_at(ratios, layer);
        if (ratio != 0 && ratio != INDEXED_RATIO && ratio != HEAVY_RATIO)
            ok =
                pt_model_refuse(model, "%s has %" PRIu64 " for layer %" PRIu64 ", but a ratio is 0, %d or %d",
                                path, ratio, layer, INDEXED_RATIO, HEAVY_RATIO);
        else if (layer < model->layers && pt_model_stated(model, "layer_types") &&
                 ratio != ratio_by_type(model, layer))
            ok = pt_model_refuse(
                model, "layer %" PRIu64 " has ratio %" PRIu64 " by %s, but %" PRIu64 " by layer_types", layer,
                ratio, path, ratio_by_type(model, layer));
    }
    return ok;
}

/* The publisher's code goes by the width, and transformers by the share. */
static void check_rotated_width(struct pt_model *model, bool has_share)
{
    uint64_t width = pt_model_value(model, "qk_rope_head_dim");
    uint64_t by_share = has_share ? pt_rotated_width(model, pt_model_value(model, D)) : width;
    /* The product is cut to a whole number, so it may fall short by one. */
    if (pt_model_demand(model, "qk_rope_head_dim%2 == 0 && qk_rope_head_dim <= head_dim") &&
        width - by_share > 1)
        (void)pt_model_refuse(model,
                              "qk_rope_head_dim is %" PRIu64 ", but partial_rotary_factor gives %" PRIu64,
                              width, by_share);
}

/* One ratio follows the layers' for each MTP block, unless transformers saved the config. DSpark's release
 * has a wrong num_nextn_predict_layers. Gives the witness's name, or NULL if only the tensors say. */
static const char *count_draft_blocks(const struct pt_model *model, uint64_t *blocks)
{
    uint64_t ratios = pt_setting_length(ratio_list(model));
    if (ratios > model->layers) {
        *blocks = ratios - model->layers;
        return "compress_ratios";
    }
    uint64_t named =
        pt_model_value(model, "dspark_block_size") ? pt_named_draft_blocks(model->pack, "mtp.") : 0;
    bool by_names = named > 0 && named <= PT_MAX_LAYERS;
    *blocks = by_names ? named : pt_model_value(model, "num_nextn_predict_layers");
    return by_names ? NULL : "config";
}

static bool derive(struct pt_model *model)
{
    uint64_t head_dim = pt_model_value(model, D);
    bool has_share = pt_model_stated(model, "partial_rotary_factor") != NULL;
    pt_leave_out_appended_blocks(model);
    pt_variables_set(&model->variables, "indexed_ratio",
                     pt_model_value(model, "compress_rates.compressed_sparse_attention"));
    bool ok = pt_check_chosen_experts(model);
    /* No shape follows from these four, so a fault in them is reported, and the shapes are still checked. */
    if (pt_model_read_number(model, "num_key_value_heads", "attention.head_count_kv", 1, 1))
        pt_model_demand(model, "num_key_value_heads == 1");
    if (pt_model_read_number(model, "qk_rope_head_dim", "rope.dimension_count", 0,
                             has_share ? pt_rotated_width(model, head_dim) : head_dim / 8))
        check_rotated_width(model, has_share);
    pt_model_read_number(model, "sliding_window", "attention.sliding_window", 1, 128);
    pt_model_read_number(model, "index_topk", "attention.indexer.top_k", 1, 512);

    ok &= pt_model_read_number(model, "num_hash_layers", "hash_layer_count", 0, 3);
    ok &= pt_model_demand(model, A "*" D "%o_groups == 0");
    ok &= pt_model_demand(model,
                          "indexed_ratio > 0 && indexed_ratio < compress_rates.heavily_compressed_attention");
    ok &= pt_check_layer_names(model, "mlp_layer_types", mlp_types);
    ok &= check_ratios(model);

    uint64_t blocks = 0;
    count_draft_blocks(model, &blocks);
    pt_variables_set(&model->variables, "mtp_blocks", blocks);
    const cJSON *targets = pt_model_stated(model, "dspark_target_layer_ids");
    pt_variables_set(&model->variables, "dspark_target_layers", pt_setting_length(targets));
    return pt_model_check_counts(model, targets) && ok;
}

static void witness(const struct pt_model *model)
{
    uint64_t blocks = 0;
    pt_witness_draft_blocks(model, "mtp.", "mtp_blocks", count_draft_blocks(model, &blocks));
}

static void derive_layer(const struct pt_model *model, enum pt_part part, uint64_t layer,
                         struct pt_variables *variables)
{
    const cJSON *types = pt_model_stated(model, "mlp_layer_types");
    bool in_trunk = part == PT_PART_TRUNK;
    uint64_t ratio = ratio_of(model, in_trunk ? layer : model->layers + layer);
    pt_variables_set(variables, "ratio", ratio);
    pt_variables_set(variables, "coff", ratio == pt_model_value(model, "indexed_ratio") ? 2 : 1);
    pt_variables_set(variables, "routes_by_hash",
                     in_trunk && (types ? pt_equal(pt_setting_item(types, layer)->valuestring, mlp_types[0])
                                        : layer < pt_model_value(model, "num_hash_layers")));
}

/* Only a compressed layer has YaRN, and it has a base of its own. */
static struct pt_layer_kind describe_layer(const struct pt_model *model, uint64_t number)
{
    static const struct pt_rope_keys ropes[] = {
        {"main", "rope_theta", {"rope.freq_base"}, 10000, .unscaled = true},
        {"compress",
         "compress_rope_theta",
         {"attention.compress_rope_freq_base"},
         160000,
         .untyped_is_yarn = true},
    };
    struct pt_variables variables = pt_model_layer_variables(model, PT_PART_TRUNK, number);
    uint64_t ratio = pt_formula_value("ratio", &variables);
    bool indexed = pt_formula_value("ratio == indexed_ratio", &variables);
    /* A compressor keeps the values and scores of its unfinished windows, in float32. */
    const char *state = indexed ? "4*coff*ratio*2*coff*(" D "+" DI ")" : "4*coff*ratio*2*coff*" D;
    return (struct pt_layer_kind){
        ratio ? PT_ATTENTION_COMPRESSED : PT_ATTENTION_SLIDING,
        pt_model_value(model, "sliding_window"),
        ratio,
        indexed ? pt_model_value(model, "index_topk") : 0,
        pt_read_rope(model, &ropes[ratio > 0], pt_model_value(model, "qk_rope_head_dim")),
        pt_model_value(model, D),
        indexed ? pt_model_value(model, DI) : 0,
        pt_formula_value(state, &variables),
        indexed};
}

#define COMPRESSOR_IN(module) \
    module "compressor.wkv.weight", module "compressor.wgate.weight", module "compressor.ape", \
        module "compressor.norm.weight"

const struct pt_family pt_deepseek_v4_family = {
    .model_type = "deepseek_v4",
    .gguf_architecture = "deepseek4",
    .prefixes = prefixes,
    .attention = {.has_mla_cache = true, .layer = describe_layer, .epsilon = 1e-6},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false)},
    .numbers = numbers,
    .rule_sets = rule_sets,
    .rule_for = {[PT_FOR_EXPERT_NUMBERS] = "ffn.gate.tid2eid",
                 [PT_FOR_SELECTION_BIAS] = "ffn.gate.bias",
                 [PT_FOR_COMPRESSOR] = COMPRESSOR_IN("attn."),
                 [PT_FOR_INDEXER_COMPRESSOR] = COMPRESSOR_IN("attn.indexer.")},
    .submodels = submodels,
    .derive = derive,
    .witness = witness,
    .derive_layer = derive_layer,
};
