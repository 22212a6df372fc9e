#include "geometry/families/families.h"

static const struct pt_default defaults[] = {
    {"hidden_size", "4096", NULL},
    {"num_hidden_layers", "32", NULL},
    {"num_attention_heads", "32", NULL},
    {"num_key_value_heads", "num_attention_heads", NULL},
    {"head_dim", "hidden_size/num_attention_heads", NULL},
    {"intermediate_size", "11008", NULL},
    {"vocab_size", "32000", NULL},
    {"tie_word_embeddings", "0", NULL},
    {"attention_bias", "0", NULL},
    {"mlp_bias", "0", NULL},
    {0},
};

static const struct pt_rule_set rule_sets[] = {
    PT_ATTENTION_SETS,
    PT_ATTENTION_BIAS_SETS,
    {.forms = {pt_mlp_rules}},
    {.forms = {pt_mlp_bias_rules}, .only_if = "mlp_bias"},
    PT_END_OF_SETS,
};

static const struct pt_runtime runtime = {
    .model_class = "LlamaForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(2048), PT_RMS_EPSILON(1e-6)},
    .fixed = {PT_SILU},
    .rope_theta = 1e4,
    .rope_scalings = PT_LLAMA_SCALINGS,
    .takes_output_bias = true,
};

const struct pt_family pt_llama_family = {
    .model_type = "llama",
    .gguf_architecture = "llama",
    .gguf_interleaves_rope = true,
    .prefixes = pt_decoder_prefixes,
    .layers = "layers.",
    .attention = {.rope_base = 10000},
    .dimensions = pt_decoder_dimensions,
    .defaults = defaults,
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
