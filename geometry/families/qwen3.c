#include "geometry/families/families.h"

static const struct pt_default defaults[] = {
    {"hidden_size", "4096", NULL},       {"num_hidden_layers", "32", NULL},
    {"num_attention_heads", "32", NULL}, {"num_key_value_heads", "32", "num_attention_heads"},
    {"head_dim", "128", NULL},           {"intermediate_size", "22016", NULL},
    {"vocab_size", "151936", NULL},      {"tie_word_embeddings", "0", NULL},
    {"attention_bias", "0", NULL},       {0},
};

static const struct pt_rule_set rule_sets[] = {
    PT_ATTENTION_SETS,         PT_ATTENTION_BIAS_SETS, {.forms = {pt_qk_norm_rules}},
    {.forms = {pt_mlp_rules}}, PT_END_OF_SETS,
};

static const struct pt_runtime runtime = {
    .model_class = "Qwen3ForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(32768), PT_RMS_EPSILON(1e-6)},
    .fixed = {PT_SILU},
    .rope_theta = 1e4,
    .rope_scalings = PT_USUAL_SCALINGS,
    .ignored_window = PT_QWEN_WINDOW,
};

const struct pt_family pt_qwen3_family = {
    .model_type = "qwen3",
    .gguf_architecture = "qwen3",
    .prefixes = pt_decoder_prefixes,
    .layers = "layers.",
    .attention = {10000, "use_sliding_window && layer >= max_window_layers", .window = 4096},
    .dimensions = pt_decoder_dimensions,
    .defaults = defaults,
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
