#include "geometry/families/families.h"

static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("4096", "32"),
    PT_HEAD_COUNTS("32", "8", PT_HEADS),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    PT_MLP_WIDTH("14336"),
    PT_VOCABULARY("32000"),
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
    .rope_scalings = PT_LLAMA_SCALINGS,
    .ignored_window = {true, 4096, NULL},
};

const struct pt_family pt_mistral_family = {
    .model_type = "mistral",
    .gguf_architecture = "llama",
    .gguf_interleaves_rope = true,
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, "1", .window = 4096},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false)},
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
