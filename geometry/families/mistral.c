#include "geometry/families/families.h"

static const struct pt_default defaults[] = {
    {"hidden_size", "4096", NULL},
    {"num_hidden_layers", "32", NULL},
    {"num_attention_heads", "32", NULL},
    {"num_key_value_heads", "8", "num_attention_heads"},
    {"head_dim", "hidden_size/num_attention_heads", NULL},
    {"intermediate_size", "14336", NULL},
    {"vocab_size", "32000", NULL},
    {"tie_word_embeddings", "0", NULL},
    {0},
};

static const struct pt_rule_set rule_sets[] = {
    PT_ATTENTION_SETS,
    {.forms = {pt_mlp_rules}},
    PT_END_OF_SETS,
};

static const struct pt_runtime runtime = {
    .model_class = "MistralForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(131072), PT_RMS_EPSILON(1e-6)},
    .fixed = {PT_SILU},
    .rope_theta = 1e4,
    .rope_scalings = PT_LLAMA_SCALINGS,
    .ignored_window = {true, 4096, NULL},
};

const struct pt_family pt_mistral_family = {
    .model_type = "mistral",
    .gguf_architecture = "llama",
    .gguf_interleaves_rope = true,
    .prefixes = pt_decoder_prefixes,
    .layers = "layers.",
    .attention = {10000, "1", .window = 4096},
    .dimensions = pt_decoder_dimensions,
    .defaults = defaults,
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
