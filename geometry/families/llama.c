#include "geometry/families/families.h"

static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("4096", "32"),
    PT_HEAD_COUNTS("32", PT_HEADS, NULL),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    PT_MLP_WIDTH("11008"),
    PT_VOCABULARY("32000"),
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
    .rope_scalings = PT_LLAMA_SCALINGS,
    .takes_output_bias = true,
};

const struct pt_family pt_llama_family = {
    .model_type = "llama",
    .gguf_architecture = "llama",
    .gguf_interleaves_rope = true,
    .prefixes = pt_decoder_prefixes,
    .attention = {.rope_base = 10000},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false), {"attention_bias", false}, {"mlp_bias", false}},
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
