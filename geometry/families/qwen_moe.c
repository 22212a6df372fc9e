/* Qwen2-MoE and Qwen3-MoE. A layer has experts or a plain MLP. */
#include "geometry/families/families.h"

#define H "hidden_size"
#define S "shared_expert_intermediate_size"

/* clang-format off */
#define DENSE_WIDTH(width) \
    {"intermediate_size", width, {"feed_forward_length"}, {"mlp.gate_proj.weight", 0, NULL}, .may_be_zero = true}
#define EXPERTS(count, chosen, width) \
    {"num_experts", count, {"expert_count"}, {"mlp.gate.weight", 0, NULL}, .alias = "num_local_experts", \
     .role = PT_DIMENSION_EXPERTS, .may_be_zero = true}, \
    PT_CHOSEN_EXPERTS(chosen), \
    {"moe_intermediate_size", width, {"expert_feed_forward_length"}, .shown_by = {"mlp.experts.#.gate_proj.weight", 0, NULL}}

static const struct pt_dimension qwen2_dimensions[] = {
    PT_WIDTH_AND_DEPTH("2048", "24"),
    PT_HEAD_COUNTS("16", "16", PT_HEADS),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    DENSE_WIDTH("5632"),
    PT_VOCABULARY("151936"),
    EXPERTS("60", "4", "1408"),
    {S, "5632", {"expert_shared_feed_forward_length"}, {"mlp.shared_expert.gate_proj.weight", 0, NULL}, .may_be_zero = true},
    {0},
};

static const struct pt_dimension qwen3_dimensions[] = {
    PT_WIDTH_AND_DEPTH("2048", "24"),
    PT_HEAD_COUNTS("32", "4", PT_HEADS),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    DENSE_WIDTH("6144"),
    PT_VOCABULARY("151936"),
    EXPERTS("128", "8", "768"),
    {0},
};

const struct pt_rule pt_gated_shared_expert_rules[] = {
    {"mlp.shared_expert.gate_proj.weight", "ffn_gate_shexp.weight",     .shape = {S, H}},
    {"mlp.shared_expert.up_proj.weight",   "ffn_up_shexp.weight",       .shape = {S, H}},
    {"mlp.shared_expert.down_proj.weight", "ffn_down_shexp.weight",     .shape = {H, S}},
    {"mlp.shared_expert_gate.weight",      "ffn_gate_inp_shexp.weight", .shape = {"1", H}},
    {0},
};
/* clang-format on */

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
    .rope_scalings = PT_USUAL_SCALINGS,
    .ignored_window = PT_QWEN_WINDOW,
    .gguf_head = PT_HEAD_ALWAYS,
    .heads_fill_width = true,
};

const struct pt_family pt_qwen2_moe_family = {
    .model_type = "qwen2_moe",
    .gguf_architecture = "qwen2moe",
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, "use_sliding_window && layer%2 == 0 && layer < max_window_layers", .window = 4096},
    .dimensions = qwen2_dimensions,
    .switches = {PT_TIES_HEAD(false), {"qkv_bias", true}},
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
    .rope_scalings = PT_USUAL_SCALINGS,
    .ignored_window = PT_QWEN_WINDOW,
};

const struct pt_family pt_qwen3_moe_family = {
    .model_type = "qwen3_moe",
    .gguf_architecture = "qwen3moe",
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, "use_sliding_window", .window = 4096},
    .dimensions = qwen3_dimensions,
    .switches = {PT_TIES_HEAD(false), {"attention_bias", false}},
    .rule_sets = qwen3_rule_sets,
    .numbers = numbers,
    .derive = derive,
    .derive_layer = derive_layer,
    .runtime = &qwen3_runtime,
};
