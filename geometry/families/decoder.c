#include "geometry/families/families.h"

#include <stddef.h>

#define H "hidden_size"
#define F "intermediate_size"
#define V "vocab_size"
#define Q "num_attention_heads*head_dim"
#define KV "num_key_value_heads*head_dim"

const struct pt_prefix pt_decoder_prefixes[] = {
    {"model.", ""},
    {"", NULL},
    {"language_model.model.", "language_model."},
    {"model.language_model.", ""},
    {0},
};

/* clang-format off */
const struct pt_dimension pt_decoder_dimensions[] = {
    {H, {"embedding_length"}, NULL, {"embed_tokens.weight", 1, NULL}, PT_DIMENSION_SIZE},
    {"num_hidden_layers", {"block_count"}, NULL, {0}, PT_DIMENSION_LAYERS},
    {"num_attention_heads", {"attention.head_count"}, NULL, {"self_attn.q_proj.weight", 0, "head_dim"}, PT_DIMENSION_SIZE},
    {"num_key_value_heads", {"attention.head_count_kv"}, "num_attention_heads", {"self_attn.k_proj.weight", 0, "head_dim"}, PT_DIMENSION_SIZE},
    {"head_dim", {"attention.key_length", "attention.value_length", "rope.dimension_count"}, H "/num_attention_heads", {"self_attn.q_norm.weight", 0, NULL}, PT_DIMENSION_SIZE},
    {F, {"feed_forward_length"}, NULL, {"mlp.gate_proj.weight", 0, NULL}, PT_DIMENSION_SIZE},
    {V, {"vocab_size"}, NULL, {"embed_tokens.weight", 0, NULL}, PT_DIMENSION_VOCABULARY},
    {0},
};

const struct pt_rule pt_decoder_rules[] = {
    {"embed_tokens.weight",             "token_embd.weight",  PT_SCOPE_EMBEDDING, {V, H},  PT_GGUF_AS_IS},
    {"norm.weight",                     "output_norm.weight", PT_SCOPE_MODEL,     {H},     PT_GGUF_AS_IS},
    {"lm_head.weight",                  "output.weight",      PT_SCOPE_HEAD,      {V, H},  PT_GGUF_AS_IS},
    {"input_layernorm.weight",          "attn_norm.weight",   PT_SCOPE_LAYER,     {H},     PT_GGUF_AS_IS},
    {"self_attn.q_proj.weight",         "attn_q.weight",      PT_SCOPE_LAYER,     {Q, H},  PT_GGUF_ROPE_ROWS},
    {"self_attn.k_proj.weight",         "attn_k.weight",      PT_SCOPE_LAYER,     {KV, H}, PT_GGUF_ROPE_ROWS},
    {"self_attn.v_proj.weight",         "attn_v.weight",      PT_SCOPE_LAYER,     {KV, H}, PT_GGUF_AS_IS},
    {"self_attn.o_proj.weight",         "attn_output.weight", PT_SCOPE_LAYER,     {H, Q},  PT_GGUF_AS_IS},
    {"post_attention_layernorm.weight", "ffn_norm.weight",    PT_SCOPE_LAYER,     {H},     PT_GGUF_AS_IS},
    {"mlp.gate_proj.weight",            "ffn_gate.weight",    PT_SCOPE_LAYER,     {F, H},  PT_GGUF_AS_IS},
    {"mlp.up_proj.weight",              "ffn_up.weight",      PT_SCOPE_LAYER,     {F, H},  PT_GGUF_AS_IS},
    {"mlp.down_proj.weight",            "ffn_down.weight",    PT_SCOPE_LAYER,     {H, F},  PT_GGUF_AS_IS},
    {0},
};

/* Not weights: loaders compute them. */
const struct pt_rule pt_decoder_buffers[] = {
    {"self_attn.rotary_emb.inv_freq", NULL,                PT_SCOPE_LAYER, {0},            PT_GGUF_AS_IS},
    {"rotary_emb.inv_freq",           NULL,                PT_SCOPE_MODEL, {0},            PT_GGUF_AS_IS},
    {"rope_freqs.weight",             "rope_freqs.weight", PT_SCOPE_FILE,  {"head_dim/2"}, PT_GGUF_AS_IS},
    {0},
};

const struct pt_rule pt_qkv_bias_rules[] = {
    {"self_attn.q_proj.bias", "attn_q.bias", PT_SCOPE_LAYER, {Q},  PT_GGUF_ROPE_ROWS},
    {"self_attn.k_proj.bias", "attn_k.bias", PT_SCOPE_LAYER, {KV}, PT_GGUF_ROPE_ROWS},
    {"self_attn.v_proj.bias", "attn_v.bias", PT_SCOPE_LAYER, {KV}, PT_GGUF_AS_IS},
    {0},
};

const struct pt_rule pt_output_bias_rules[] = {
    {"self_attn.o_proj.bias", "attn_output.bias", PT_SCOPE_LAYER, {H}, PT_GGUF_AS_IS},
    {0},
};

const struct pt_rule pt_mlp_bias_rules[] = {
    {"mlp.gate_proj.bias", "ffn_gate.bias", PT_SCOPE_LAYER, {F}, PT_GGUF_AS_IS},
    {"mlp.up_proj.bias",   "ffn_up.bias",   PT_SCOPE_LAYER, {F}, PT_GGUF_AS_IS},
    {"mlp.down_proj.bias", "ffn_down.bias", PT_SCOPE_LAYER, {H}, PT_GGUF_AS_IS},
    {0},
};

const struct pt_rule pt_qk_norm_rules[] = {
    {"self_attn.q_norm.weight", "attn_q_norm.weight", PT_SCOPE_LAYER, {"head_dim"}, PT_GGUF_AS_IS},
    {"self_attn.k_norm.weight", "attn_k_norm.weight", PT_SCOPE_LAYER, {"head_dim"}, PT_GGUF_AS_IS},
    {0},
};
/* clang-format on */
