/* GPT-2's layer matrices are [in, out], and GGUF stores their transposes. */
#include "geometry/families/families.h"

#define H "n_embd"
#define F "n_inner"
#define V "vocab_size"

/* The original checkpoint has no prefix; packs saved from the language model class do. */
static const struct pt_prefix prefixes[] = {{"", NULL, "h."}, {"transformer.", "", "h."}, {0}};

static const struct pt_dimension dimensions[] = {
    {H, "768", {"embedding_length"}, .shown_by = {"wte.weight", 1, NULL}},
    {"n_layer", "12", {"block_count"}, .role = PT_DIMENSION_LAYERS},
    {"n_head", "12", .gguf_keys = {"attention.head_count"}},
    {"n_positions", "1024", {"context_length"}, .shown_by = {"wpe.weight", 0, NULL}},
    {F, "4*" H, {"feed_forward_length"}, .shown_by = {"mlp.c_fc.weight", 1, NULL}},
    {V, "50257", {"vocab_size"}, {"wte.weight", 0, NULL}, .role = PT_DIMENSION_VOCABULARY},
    {0},
};

/* clang-format off */
static const struct pt_rule rules[] = {
    {"wte.weight",         "token_embd.weight",    PT_SCOPE_EMBEDDING, {V, H},             PT_GGUF_AS_IS},
    {"wpe.weight",         "position_embd.weight", PT_SCOPE_MODEL,     {"n_positions", H}, PT_GGUF_AS_IS},
    {"ln_f.weight",        "output_norm.weight",   PT_SCOPE_MODEL,     {H},                PT_GGUF_AS_IS},
    {"ln_f.bias",          "output_norm.bias",     PT_SCOPE_MODEL,     {H},                PT_GGUF_AS_IS},
    {"lm_head.weight",     "output.weight",        PT_SCOPE_HEAD,      {V, H},             PT_GGUF_AS_IS},
    {"ln_1.weight",        "attn_norm.weight",     PT_SCOPE_LAYER,     {H},                PT_GGUF_AS_IS},
    {"ln_1.bias",          "attn_norm.bias",       PT_SCOPE_LAYER,     {H},                PT_GGUF_AS_IS},
    {"attn.c_attn.weight", "attn_qkv.weight",      PT_SCOPE_LAYER,     {H, "3*" H},        PT_GGUF_TRANSPOSED},
    {"attn.c_attn.bias",   "attn_qkv.bias",        PT_SCOPE_LAYER,     {"3*" H},           PT_GGUF_AS_IS},
    {"attn.c_proj.weight", "attn_output.weight",   PT_SCOPE_LAYER,     {H, H},             PT_GGUF_TRANSPOSED},
    {"attn.c_proj.bias",   "attn_output.bias",     PT_SCOPE_LAYER,     {H},                PT_GGUF_AS_IS},
    {"ln_2.weight",        "ffn_norm.weight",      PT_SCOPE_LAYER,     {H},                PT_GGUF_AS_IS},
    {"ln_2.bias",          "ffn_norm.bias",        PT_SCOPE_LAYER,     {H},                PT_GGUF_AS_IS},
    {"mlp.c_fc.weight",    "ffn_up.weight",        PT_SCOPE_LAYER,     {H, F},             PT_GGUF_TRANSPOSED},
    {"mlp.c_fc.bias",      "ffn_up.bias",          PT_SCOPE_LAYER,     {F},                PT_GGUF_AS_IS},
    {"mlp.c_proj.weight",  "ffn_down.weight",      PT_SCOPE_LAYER,     {F, H},             PT_GGUF_TRANSPOSED},
    {"mlp.c_proj.bias",    "ffn_down.bias",        PT_SCOPE_LAYER,     {H},                PT_GGUF_AS_IS},
    {0},
};

/* Causal masks, whatever their names say. */
static const struct pt_rule buffers[] = {
    {"attn.bias",        NULL, PT_SCOPE_LAYER, {0}, PT_GGUF_AS_IS},
    {"attn.masked_bias", NULL, PT_SCOPE_LAYER, {0}, PT_GGUF_AS_IS},
    {0},
};
/* clang-format on */

static const struct pt_rule_set rule_sets[] = {
    {.forms = {rules}}, {.forms = {buffers}, .optional = true}, PT_END_OF_SETS};

static const struct pt_runtime runtime = {
    .model_class = "GPT2LMHeadModel",
    .scalars = {{"layer_norm_epsilon", "attention.layer_norm_epsilon", .absent = 1e-5}},
    .fixed = {PT_TANH_GELU("activation_function"),
              {"scale_attn_weights", "true", {"true"}},
              {"add_cross_attention", "false", {"false"}},
              {"scale_attn_by_inverse_layer_idx", "false", {"false"}}},
    .takes_output_bias = true,
};

static struct pt_layer_kind describe_layer(const struct pt_model *model, uint64_t number)
{
    (void)number;
    return (struct pt_layer_kind){PT_ATTENTION_FULL, .entry_values = pt_model_value(model, "2*" H)};
}

const struct pt_family pt_gpt2_family = {
    .model_type = "gpt2",
    .gguf_architecture = "gpt2",
    .prefixes = prefixes,
    .attention = {.layer = describe_layer},
    .dimensions = dimensions,
    .switches = {PT_TIES_HEAD(true)},
    .rule_sets = rule_sets,
    .input_major = {"*.c_attn.*", "*.c_proj.*", "*.c_fc.*"},
    .runtime = &runtime,
};
