#ifndef PT_GEOMETRY_FAMILIES_FAMILIES_H
#define PT_GEOMETRY_FAMILIES_FAMILIES_H

#include "geometry/family.h"

extern const struct pt_family pt_llama_family, pt_mistral_family, pt_qwen2_family, pt_qwen3_family,
    pt_gpt2_family;

/* The Llama-style decoder that most families are built from. */
extern const struct pt_prefix pt_decoder_prefixes[];
extern const struct pt_dimension pt_decoder_dimensions[];
extern const struct pt_rule pt_decoder_rules[], pt_decoder_buffers[], pt_qkv_bias_rules[],
    pt_output_bias_rules[], pt_mlp_bias_rules[], pt_qk_norm_rules[];

#endif
