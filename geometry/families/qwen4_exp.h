/* What Qwen4Exp's checkpoint and its GGUF form share. */
#ifndef PT_GEOMETRY_FAMILIES_QWEN4_EXP_H
#define PT_GEOMETRY_FAMILIES_QWEN4_EXP_H

#include "geometry/families/families.h"

#define H "hidden_size"
#define V "vocab_size"
#define A "num_attention_heads"
#define D "head_dim"
#define KV "num_key_value_heads*" D
#define NV "linear_num_value_heads"
#define DV "linear_value_head_dim"
#define QKV "2*linear_num_key_heads*linear_key_head_dim+" NV "*" DV
#define E "num_experts"
#define I "moe_intermediate_size"
#define S "shared_expert_intermediate_size"
#define C "hc_count"
#define STREAMS C "*" H
#define DI "indexer_head_dim"
#define P "ple_embed_dim"

#define IS_LINEAR "full_attention == 0"
#define IS_INDEXED "full_attention && indexer_n_heads > 0"

bool pt_qwen4_exp_derive(struct pt_model *model);
void pt_qwen4_exp_derive_layer(const struct pt_model *model, enum pt_part part, uint64_t layer,
                               struct pt_variables *variables);
struct pt_layer_kind pt_qwen4_exp_layer(const struct pt_model *model, uint64_t number);

#endif
