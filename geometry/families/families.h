#ifndef PT_GEOMETRY_FAMILIES_FAMILIES_H
#define PT_GEOMETRY_FAMILIES_FAMILIES_H

#include <stddef.h>

#include "geometry/model.h"

extern const struct pt_family pt_llama_family, pt_mistral_family, pt_mixtral_family, pt_qwen2_family,
    pt_qwen3_family, pt_qwen2_moe_family, pt_qwen3_moe_family, pt_phi3_family, pt_gemma2_family,
    pt_gemma3_text_family, pt_gemma3_family, pt_gpt2_family, pt_gpt_oss_family, pt_deepseek_v3_family,
    pt_deepseek_v4_family, pt_qwen4_exp_family, pt_qwen4_exp_text_family, pt_qwen4_exp_gguf_family;

/* The Llama-style decoder that most families are built from. */
extern const struct pt_prefix pt_decoder_prefixes[];
extern const struct pt_rule pt_decoder_ends[], pt_layer_norm_rules[], pt_qkv_rules[], pt_output_rules[],
    pt_mlp_rules[], pt_decoder_buffers[], pt_qkv_bias_rules[], pt_output_bias_rules[], pt_mlp_bias_rules[],
    pt_qk_norm_rules[];

/* Experts of width moe_intermediate_size: one by one, as transformers stacks them, and as MLX does. */
extern const struct pt_rule pt_router_rules[], pt_expert_rules[], pt_stacked_expert_rules[],
    pt_switch_expert_rules[], pt_gated_shared_expert_rules[];

/* clang-format off */
/* The usual dimensions. The arguments are their defaults, as `absent` and `if_null`. */
#define PT_WIDTH_AND_DEPTH(width, layers) \
    {"hidden_size", width, {"embedding_length"}, .shown_by = {"embed_tokens.weight", 1, NULL}}, \
    {"num_hidden_layers", layers, {"block_count"}, .role = PT_DIMENSION_LAYERS}
#define PT_HEAD_COUNTS(heads, kv_heads, kv_if_null) \
    {PT_HEADS, heads, {"attention.head_count"}, .shown_by = {"self_attn.q_proj.weight", 0, "head_dim"}}, \
    {"num_key_value_heads", kv_heads, {"attention.head_count_kv"}, {"self_attn.k_proj.weight", 0, "head_dim"}, \
     kv_if_null, .gguf_absent = PT_HEADS}
#define PT_HEAD_SIZE(size, if_null) \
    {"head_dim", size, {"attention.key_length", "attention.value_length", "rope.dimension_count"}, \
     {"self_attn.q_norm.weight", 0, NULL}, if_null, .gguf_absent = PT_WIDTH_BY_HEADS}
#define PT_MLP_WIDTH(width) \
    {"intermediate_size", width, {"feed_forward_length"}, .shown_by = {"mlp.gate_proj.weight", 0, NULL}}
#define PT_VOCABULARY(size) \
    {"vocab_size", size, {"vocab_size"}, {"embed_tokens.weight", 0, NULL}, .role = PT_DIMENSION_VOCABULARY}
#define PT_CHOSEN_EXPERTS(count) {"num_experts_per_tok", count, {"expert_used_count"}, .may_be_zero = true}
#define PT_HEADS "num_attention_heads"
#define PT_WIDTH_BY_HEADS "hidden_size/num_attention_heads"
#define PT_TIES_HEAD(by_default) {"tie_word_embeddings", by_default}

/* All of the decoder but its MLP. */
#define PT_ATTENTION_SETS \
    {.forms = {pt_decoder_ends}}, \
    {.forms = {pt_layer_norm_rules}}, \
    {.forms = {pt_qkv_rules}}, \
    {.forms = {pt_output_rules}}, \
    {.forms = {pt_decoder_buffers}, .optional = true}

#define PT_ATTENTION_BIAS_SETS \
    {.forms = {pt_qkv_bias_rules}, .only_if = "attention_bias"}, \
    {.forms = {pt_output_bias_rules}, .only_if = "attention_bias"}

/* Rules for a tower, which GGUF keeps in a file of its own. */
#define PT_NORM_WITH_BIAS(name, scope, width) \
    {name ".weight", NULL, scope, .shape = {width}}, {name ".bias", NULL, scope, .shape = {width}}
#define PT_LINEAR_WITH_BIAS(name, scope, rows, columns) \
    {name ".weight", NULL, scope, .shape = {rows, columns}}, {name ".bias", NULL, scope, .shape = {rows}}

#define PT_END_OF_SETS {.forms = {NULL}}
#define PT_EXPERT_FORMS {pt_expert_rules, pt_stacked_expert_rules, pt_switch_expert_rules}
/* clang-format on */

/* Refuses a model that chooses more experts for a token than it has. */
bool pt_check_chosen_experts(struct pt_model *model);
/* A list that config.json may have, with one of the `allowed` names for each layer. */
bool pt_check_layer_names(const struct pt_model *model, const char *key, const char *const *allowed);
/* llama.cpp counts MTP blocks among the layers. Their tensors are then extras. */
void pt_leave_out_appended_blocks(struct pt_model *model);
/* The fact mtp_blocks: the numbers after `prefix` in tensor names, against the formula `count`, unless
 * `witness` is NULL. */
void pt_witness_draft_blocks(const struct pt_model *model, const char *prefix, const char *count,
                             const char *witness);
uint64_t pt_named_draft_blocks(const struct pt_pack *pack, const char *prefix);

#endif
