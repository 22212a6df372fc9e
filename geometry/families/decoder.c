#include "geometry/families/families.h"

#define H "hidden_size"
#define F "intermediate_size"
#define V "vocab_size"
#define Q "num_attention_heads*head_dim"
#define KV "num_key_value_heads*head_dim"
#define E "experts"
#define I "moe_intermediate_size"

const struct pt_prefix pt_decoder_prefixes[] = {
    {"model.", "", "layers."},
    {"", NULL, "layers."},
    {"language_model.model.", "language_model.", "layers."},
    {"model.language_model.", "", "layers."},
    {0},
};

/* clang-format off */
const struct pt_rule pt_decoder_ends[] = {
    {"embed_tokens.weight", "token_embd.weight",  PT_SCOPE_EMBEDDING, {V, H}, PT_GGUF_AS_IS},
    {"norm.weight",         "output_norm.weight", PT_SCOPE_MODEL,     {H},    PT_GGUF_AS_IS},
    {"lm_head.weight",      "output.weight",      PT_SCOPE_HEAD,      {V, H}, PT_GGUF_AS_IS},
    {0},
};

const struct pt_rule pt_layer_norm_rules[] = {
    {"input_layernorm.weight",          "attn_norm.weight", .shape = {H}},
    {"post_attention_layernorm.weight", "ffn_norm.weight",  .shape = {H}},
    {0},
};

const struct pt_rule pt_qkv_rules[] = {
    {"self_attn.q_proj.weight", "attn_q.weight", .shape = {Q, H},  PT_GGUF_ROPE_ROWS},
    {"self_attn.k_proj.weight", "attn_k.weight", .shape = {KV, H}, PT_GGUF_ROPE_ROWS},
    {"self_attn.v_proj.weight", "attn_v.weight", .shape = {KV, H}},
    {0},
};

const struct pt_rule pt_output_rules[] = {
    {"self_attn.o_proj.weight", "attn_output.weight", .shape = {H, Q}},
    {0},
};

const struct pt_rule pt_mlp_rules[] = {
    {"mlp.gate_proj.weight", "ffn_gate.weight", .shape = {F, H}},
    {"mlp.up_proj.weight",   "ffn_up.weight",   .shape = {F, H}},
    {"mlp.down_proj.weight", "ffn_down.weight", .shape = {H, F}},
    {0},
};

/* Not weights: loaders compute them. LongRoPE may rotate a part of the head. */
const struct pt_rule pt_decoder_buffers[] = {
    {"self_attn.rotary_emb.inv_freq", NULL,                        PT_SCOPE_LAYER, {0},            PT_GGUF_AS_IS},
    {"rotary_emb.inv_freq",           NULL,                        PT_SCOPE_MODEL, {0},            PT_GGUF_AS_IS},
    {"rope_freqs.weight",             "rope_freqs.weight",         PT_SCOPE_FILE,  {"head_dim/2"}, PT_GGUF_AS_IS},
    {"rope_factors_long.weight",      "rope_factors_long.weight",  PT_SCOPE_FILE,  {0},            PT_GGUF_AS_IS},
    {"rope_factors_short.weight",     "rope_factors_short.weight", PT_SCOPE_FILE,  {0},            PT_GGUF_AS_IS},
    {0},
};

const struct pt_rule pt_qkv_bias_rules[] = {
    {"self_attn.q_proj.bias", "attn_q.bias", .shape = {Q},  PT_GGUF_ROPE_ROWS},
    {"self_attn.k_proj.bias", "attn_k.bias", .shape = {KV}, PT_GGUF_ROPE_ROWS},
    {"self_attn.v_proj.bias", "attn_v.bias", .shape = {KV}},
    {0},
};

const struct pt_rule pt_output_bias_rules[] = {
    {"self_attn.o_proj.bias", "attn_output.bias", .shape = {H}},
    {0},
};

const struct pt_rule pt_mlp_bias_rules[] = {
    {"mlp.gate_proj.bias", "ffn_gate.bias", .shape = {F}},
    {"mlp.up_proj.bias",   "ffn_up.bias",   .shape = {F}},
    {"mlp.down_proj.bias", "ffn_down.bias", .shape = {H}},
    {0},
};

const struct pt_rule pt_qk_norm_rules[] = {
    {"self_attn.q_norm.weight", "attn_q_norm.weight", .shape = {"head_dim"}},
    {"self_attn.k_norm.weight", "attn_k_norm.weight", .shape = {"head_dim"}},
    {0},
};

const struct pt_rule pt_router_rules[] = {
    {"mlp.gate.weight", "ffn_gate_inp.weight", .shape = {E, H}},
    {0},
};

const struct pt_rule pt_expert_rules[] = {
    {"mlp.experts.#.gate_proj.weight", "ffn_gate_exps.weight", .shape = {I, H}},
    {"mlp.experts.#.up_proj.weight",   "ffn_up_exps.weight",   .shape = {I, H}},
    {"mlp.experts.#.down_proj.weight", "ffn_down_exps.weight", .shape = {H, I}},
    {0},
};

const struct pt_rule pt_stacked_expert_rules[] = {
    {"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight", .shape = {E, "2*" I, H}},
    {"mlp.experts.down_proj",    "ffn_down_exps.weight",    .shape = {E, H, I}},
    {0},
};

const struct pt_rule pt_switch_expert_rules[] = {
    {"mlp.switch_mlp.gate_proj.weight", "ffn_gate_exps.weight", .shape = {E, I, H}},
    {"mlp.switch_mlp.up_proj.weight",   "ffn_up_exps.weight",   .shape = {E, I, H}},
    {"mlp.switch_mlp.down_proj.weight", "ffn_down_exps.weight", .shape = {E, H, I}},
    {0},
};
/* clang-format on */
