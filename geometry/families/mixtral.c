#include "geometry/families/families.h"

#define H "hidden_size"
#define F "intermediate_size"
#define E "num_local_experts"

static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH,
    PT_HEAD_DIMENSIONS,
    {F, {"feed_forward_length"}, .shown_by = {"block_sparse_moe.experts.#.w1.weight", 0, NULL}},
    PT_VOCABULARY_DIMENSION,
    {E,
     {"expert_count"},
     {"block_sparse_moe.gate.weight", 0, NULL},
     .alias = "num_experts",
     .role = PT_DIMENSION_EXPERTS},
    PT_CHOSEN_EXPERTS_DIMENSION,
    {0},
};

static const struct pt_default defaults[] = {
    {"hidden_size", "4096", NULL},
    {"num_hidden_layers", "32", NULL},
    {"num_attention_heads", "32", NULL},
    {"num_key_value_heads", "8", "num_attention_heads"},
    {"head_dim", "hidden_size/num_attention_heads", NULL},
    {"intermediate_size", "14336", NULL},
    {"vocab_size", "32000", NULL},
    {"tie_word_embeddings", "0", NULL},
    {"num_local_experts", "8", NULL},
    {"num_experts_per_tok", "2", NULL},
    {0},
};

/* clang-format off */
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
    .rope_theta = 1e6,
    .rope_scalings = PT_LLAMA_SCALINGS,
    .ignored_window = {true, 0, NULL},
};

const struct pt_family pt_mixtral_family = {
    .model_type = "mixtral",
    .gguf_architecture = "llama",
    .gguf_interleaves_rope = true,
    .prefixes = pt_decoder_prefixes,
    .layers = "layers.",
    .attention = {1000000, .slides = "1"},
    .dimensions = dimensions,
    .defaults = defaults,
    .rule_sets = rule_sets,
    .derive = pt_check_chosen_experts,
    .runtime = &runtime,
};
