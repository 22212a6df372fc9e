#include "geometry/families/families.h"

static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("4096", "32"),
    PT_HEAD_COUNTS("32", "32", PT_HEADS),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    PT_MLP_WIDTH("22016"),
    PT_VOCABULARY("151936"),
    {0},
};

static const struct pt_rule_set rule_sets[] = {
    PT_ATTENTION_SETS,
    {.forms = {pt_qkv_bias_rules}},
    {.forms = {pt_mlp_rules}},
    PT_END_OF_SETS,
};

static const struct pt_runtime runtime = {
    .model_class = "Qwen2ForCausalLM",
    .scalars = {PT_CONTEXT_LENGTH(32768), PT_RMS_EPSILON(1e-6)},
    .fixed = {PT_SILU},
    .rope_scalings = PT_USUAL_SCALINGS,
    .ignored_window = PT_QWEN_WINDOW,
    .heads_fill_width = true,
};

const struct pt_family pt_qwen2_family = {
    .model_type = "qwen2",
    .gguf_architecture = "qwen2",
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, "use_sliding_window && layer >= max_window_layers", .window = 4096},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false)},
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
