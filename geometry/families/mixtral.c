#include "geometry/families/families.h"

#define H "hidden_size"
#define F "intermediate_size"
#define E "num_local_experts"

/* clang-format off */
static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("4096", "32"),
    PT_HEAD_COUNTS("32", "8", PT_HEADS),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    {F, "14336", {"feed_forward_length"}, .shown_by = {"block_sparse_moe.experts.#.w1.weight", 0, NULL}},
    PT_VOCABULARY("32000"),
    {E, "8", {"expert_count"}, {"block_sparse_moe.gate.weight", 0, NULL}, .alias = "num_experts",
     .role = PT_DIMENSION_EXPERTS},
    PT_CHOSEN_EXPERTS("2"),
    {0},
};

static const struct pt_rule router[] = {
    {"block_sparse_moe.gate.weight", "ffn_gate_inp.weight", .shape = {E, H}},
    {0},
};

static const struct pt_rule experts[] = {
    {"block_sparse_moe.experts.#.w1.weight", "ffn_gate_exps.weight", .shape = {F, H}},
    {"block_sparse_moe.experts.#.w3.weight", "ffn_up_exps.weight",   .shape = {F, H}},
    {"block_sparse_moe.experts.#.w2.weight", "ffn_down_exps.weight", .shape = {H, F}},
    {0},
};

static const struct pt_rule stacked_experts[] = {
    {"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight", .shape = {E, "2*" F, H}},
    {"mlp.experts.down_proj",    "ffn_down_exps.weight",    .shape = {E, H, F}},
    {0},
};

static const struct pt_rule switch_experts[] = {
    {"block_sparse_moe.switch_mlp.gate_proj.weight", "ffn_gate_exps.weight", .shape = {E, F, H}},
    {"block_sparse_moe.switch_mlp.up_proj.weight",   "ffn_up_exps.weight",   .shape = {E, F, H}},
    {"block_sparse_moe.switch_mlp.down_proj.weight", "ffn_down_exps.weight", .shape = {E, H, F}},
    {0},
};
/* clang-format on */

static const struct pt_rule_set rule_sets[] = {
    PT_ATTENTION_SETS,
    {.forms = {router, pt_router_rules}},
    {.forms = {experts, stacked_experts, switch_experts}, .use = PT_USE_ROUTED},
    PT_END_OF_SETS,
};

static const struct pt_runtime runtime = {
    .model_class = "MixtralForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(131072), PT_RMS_EPSILON(1e-5)},
    .fixed = {PT_SILU},
    .rope_scalings = PT_LLAMA_SCALINGS,
    .ignored_window = {true, 0, NULL},
};

const struct pt_family pt_mixtral_family = {
    .model_type = "mixtral",
    .gguf_architecture = "llama",
    .gguf_interleaves_rope = true,
    .prefixes = pt_decoder_prefixes,
    .attention = {1000000, .slides = "1"},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false)},
    .rule_sets = rule_sets,
    .derive = pt_check_chosen_experts,
    .runtime = &runtime,
};
