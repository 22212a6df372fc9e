/* Phi-3 fuses q, k and v, and gate and up. NPU and EXL3 packs hold them apart, under Llama's names. */
#include "geometry/families/families.h"

#define H "hidden_size"
#define F "intermediate_size"

static const struct pt_dimension dimensions[] = {
    PT_WIDTH_AND_DEPTH("3072", "32"),
    PT_HEAD_COUNTS("32", PT_HEADS, NULL),
    PT_HEAD_SIZE(PT_WIDTH_BY_HEADS, NULL),
    {F, "8192", {"feed_forward_length"}, .shown_by = {"mlp.down_proj.weight", 1, NULL}},
    PT_VOCABULARY("32064"),
    {0},
};

/* clang-format off */
static const struct pt_rule fused_attention[] = {
    {"self_attn.qkv_proj.weight", "attn_qkv.weight", .shape = {"(num_attention_heads+2*num_key_value_heads)*head_dim", H}},
    {0},
};

static const struct pt_rule fused_mlp[] = {
    {"mlp.gate_up_proj.weight", "ffn_up.weight", .shape = {"2*" F, H}},
    {0},
};

static const struct pt_rule separate_mlp[] = {
    {"mlp.gate_proj.weight", NULL, .shape = {F, H}},
    {"mlp.up_proj.weight",   NULL, .shape = {F, H}},
    {0},
};

static const struct pt_rule down[] = {
    {"mlp.down_proj.weight", "ffn_down.weight", .shape = {H, F}},
    {0},
};
/* clang-format on */

static const struct pt_rule_set rule_sets[] = {
    {.forms = {pt_decoder_ends}},
    {.forms = {pt_layer_norm_rules}},
    {.forms = {fused_attention, pt_qkv_rules}},
    {.forms = {pt_output_rules}},
    {.forms = {fused_mlp, separate_mlp}},
    {.forms = {down}},
    {.forms = {pt_decoder_buffers}, .optional = true},
    PT_END_OF_SETS,
};

static const struct pt_runtime runtime = {
    .model_class = "Phi3ForCausalLM",
    .published_code = "modeling_phi3.Phi3For",
    .scalars = {PT_CONTEXT_LENGTH(4096),
                PT_RMS_EPSILON(1e-5),
                {"sliding_window", "attention.sliding_window", .whole = true, .optional = true}},
    .fixed = {PT_SILU},
    .rope_scalings = PT_ROPE_LONGROPE,
    .partial_rotary = true,
    .ignored_window = {true, 0, NULL},
    .heads_fill_width = true,
};

const struct pt_family pt_phi3_family = {
    .model_type = "phi3",
    .gguf_architecture = "phi3",
    .prefixes = pt_decoder_prefixes,
    .attention = {10000, .slides = "1"},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(false)},
    .rule_sets = rule_sets,
    .runtime = &runtime,
};
