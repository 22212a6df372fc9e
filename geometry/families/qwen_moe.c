/* Qwen2-MoE and Qwen3-MoE. A layer has experts or a plain MLP. */
#include "geometry/families/families.h"

#define H "hidden_size"
#define S "shared_expert_intermediate_size"

/* clang-format off */
#define COMMON_DIMENSIONS \
    PT_WIDTH_AND_DEPTH, \
    PT_HEAD_DIMENSIONS, \
    {"intermediate_size", {"feed_forward_length"}, {"mlp.gate_proj.weight", 0, NULL}, .may_be_zero = true}, \
    PT_VOCABULARY_DIMENSION, \
    {"num_experts", {"expert_count"}, {"mlp.gate.weight", 0, NULL}, .alias = "num_local_experts", \
     .role = PT_DIMENSION_EXPERTS, .may_be_zero = true}, \
    PT_CHOSEN_EXPERTS_DIMENSION, \
    {"moe_intermediate_size", {"expert_feed_forward_length"}, .shown_by = {"mlp.experts.#.gate_proj.weight", 0, NULL}}

static const struct pt_dimension qwen2_dimensions[] = {
    COMMON_DIMENSIONS,
    {S, {"expert_shared_feed_forward_length"}, {"mlp.shared_expert.gate_proj.weight", 0, NULL}, .may_be_zero = true},
    {0},
};

static const struct pt_dimension qwen3_dimensions[] = {COMMON_DIMENSIONS, {0}};

const struct pt_rule pt_gated_shared_expert_rules[] = {
    {"mlp.shared_expert.gate_proj.weight", "ffn_gate_shexp.weight",     .shape = {S, H}},
    {"mlp.shared_expert.up_proj.weight",   "ffn_up_shexp.weight",       .shape = {S, H}},
    {"mlp.shared_expert.down_proj.weight", "ffn_down_shexp.weight",     .shape = {H, S}},
    {"mlp.shared_expert_gate.weight",      "ffn_gate_inp_shexp.weight", .shape = {"1", H}},
    {0},
};
/* clang-format on */

static const struct pt_default qwen2_defaults[] = {
    {"hidden_size", "2048", NULL},
    {"num_hidden_layers", "24", NULL},
    {"num_attention_heads", "16", NULL},
    {"num_key_value_heads", "16", "num_attention_heads"},
    {"head_dim", "hidden_size/num_attention_heads", NULL},
    {"intermediate_size", "5632", NULL},
    {"vocab_size", "151936", NULL},
    {"tie_word_embeddings", "0", NULL},
    {"num_experts", "60", NULL},
    {"num_experts_per_tok", "4", NULL},
    {"moe_intermediate_size", "1408", NULL},
    {"shared_expert_intermediate_size", "5632", NULL},
    {"qkv_bias", "1", NULL},
    {0},
};

static const struct pt_default qwen3_defaults[] = {
    {"hidden_size", "2048", NULL},
    {"num_hidden_layers", "24", NULL},
    {"num_attention_heads", "32", NULL},
    {"num_key_value_heads", "4", "num_attention_heads"},
    {"head_dim", "hidden_size/num_attention_heads", NULL},
    {"intermediate_size", "6144", NULL},
    {"vocab_size", "151936", NULL},
    {"tie_word_embeddings", "0", NULL},
    {"num_experts", "128", NULL},
    {"num_experts_per_tok", "8", NULL},
    {"moe_intermediate_size", "768", NULL},
    {"attention_bias", "0", NULL},
    {0},
};

static const struct pt_default numbers[] = {{"decoder_sparse_step", "1", NULL}, {0}};

static const struct pt_rule_set qwen2_rule_sets[] = {
    PT_ATTENTION_SETS,
    {.forms = {pt_qkv_bias_rules}, .only_if = "qkv_bias"},
    {.forms = {pt_mlp_rules}, .when = "has_experts == 0"},
    {.forms = {pt_router_rules}, .when = "has_experts"},
    {.forms = PT_EXPERT_FORMS, .when = "has_experts", .use = PT_USE_ROUTED},
    {.forms = {pt_gated_shared_expert_rules}, .when = "has_experts"},
    PT_END_OF_SETS,
};

static const struct pt_rule_set qwen3_rule_sets[] = {
    PT_ATTENTION_SETS,
    PT_ATTENTION_BIAS_SETS,
    {.forms = {pt_qk_norm_rules}},
    {.forms = {pt_mlp_rules}, .when = "has_experts == 0"},
    {.forms = {pt_router_rules}, .when = "has_experts"},
    {.forms = PT_EXPERT_FORMS, .when = "has_experts", .use = PT_USE_ROUTED},
    PT_END_OF_SETS,
};

static bool derive(struct pt_model *model)
{
    bool ok = pt_check_chosen_experts(model);
    if (pt_model_value(model, "decoder_sparse_step") == 0)
        ok = pt_model_refuse(model, "decoder_sparse_step is 0, but must be at least 1");
    return pt_model_check_counts(model, pt_model_stated(model, "mlp_only_layers")) && ok;
}

static void derive_layer(const struct pt_model *model, enum pt_part part, uint64_t layer,
                         struct pt_variables *variables)
{
    (void)part;
    uint64_t step = pt_model_value(model, "decoder_sparse_step");
    bool sparse = model->experts > 0 && step > 0 && (layer + 1) % step == 0 &&
                  !pt_setting_lists(pt_model_stated(model, "mlp_only_layers"), layer);
    /* GGUF has no key for a dense layer. */
    for (const struct pt_rule *rule = pt_mlp_rules; model->gguf && rule->name; rule++)
        sparse &= !pt_model_tensor(model, (struct pt_place){rule, layer, 0});
    pt_variables_set(variables, "has_experts", sparse);
}

static const struct pt_runtime qwen2_runtime = {
    .model_class = "Qwen2MoeForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(32768), PT_RMS_EPSILON(1e-6)},
    .fixed = {PT_SILU, {"norm_topk_prob", "false", {"false"}}},
    .rope_theta = 1e4,
    .rope_scalings = PT_USUAL_SCALINGS,
    .ignored_window = PT_QWEN_WINDOW,
    .gguf_head = PT_HEAD_ALWAYS,
    .heads_fill_width = true,
};

const struct pt_family pt_qwen2_moe_family = {
    .model_type = "qwen2_moe",
    .gguf_architecture = "qwen2moe",
    .prefixes = pt_decoder_prefixes,
    .layers = "layers.",
    .attention = {10000, "use_sliding_window && layer%2 == 0 && layer < max_window_layers", .window = 4096},
    .dimensions = qwen2_dimensions,
    .defaults = qwen2_defaults,
    .rule_sets = qwen2_rule_sets,
    .numbers = numbers,
    .derive = derive,
    .derive_layer = derive_layer,
    .runtime = &qwen2_runtime,
};

static const struct pt_runtime qwen3_runtime = {
    .model_class = "Qwen3MoeForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(32768), PT_RMS_EPSILON(1e-6)},
    .fixed = {PT_SILU, {"norm_topk_prob", "false", {"true"}}},
    .rope_theta = 1e4,
    .rope_scalings = PT_USUAL_SCALINGS,
    .ignored_window = PT_QWEN_WINDOW,
};

const struct pt_family pt_qwen3_moe_family = {
    .model_type = "qwen3_moe",
    .gguf_architecture = "qwen3moe",
    .prefixes = pt_decoder_prefixes,
    .layers = "layers.",
    .attention = {10000, "use_sliding_window", .window = 4096},
    .dimensions = qwen3_dimensions,
    .defaults = qwen3_defaults,
    .rule_sets = qwen3_rule_sets,
    .numbers = numbers,
    .derive = derive,
    .derive_layer = derive_layer,
    .runtime = &qwen3_runtime,
};
