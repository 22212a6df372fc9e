"""Small models of the families with experts, fused projections or windows, built by transformers."""

import copy
from pathlib import Path
from typing import Any

import torch
import transformers

from interop.tiny_models import LLAMA_SIZES, TOKEN_IDS, UNTIED

Config = dict[str, Any]

# Within a family no two sizes are equal. More than ten experts or shards sort differently as text.
BASE = LLAMA_SIZES | TOKEN_IDS | UNTIED | {"pad_token_id": 0, "head_dim": 14, "num_hidden_layers": 4}
BIASED = BASE | {"attention_bias": True}
QWEN_EXPERTS = {
    "num_experts": 11,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 20,
    "mlp_only_layers": [2],
}
LOCAL_EXPERTS = {"num_local_experts": 11, "num_experts_per_tok": 3}
WINDOW = {"sliding_window": 9}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256, "beta_fast": 20.0}
LONG = {"max_position_embeddings": 1024}
GEMMA3 = BIASED | WINDOW | {"sliding_window_pattern": 3, "rope_theta": 7000.0, "rope_local_base_freq": 90.0}
VISION = {"hidden_size": 24, "intermediate_size": 40, "patch_size": 7}


def without(config: Config, *keys: str) -> Config:
    return {key: value for key, value in config.items() if key not in keys}


DEEPSEEK_V3 = without(BIASED, "head_dim") | {
    "num_key_value_heads": 6,
    "q_lora_rank": 18,
    "kv_lora_rank": 22,
    "qk_nope_head_dim": 10,
    "qk_rope_head_dim": 8,
    "v_head_dim": 14,
    "n_routed_experts": 12,
    "n_group": 1,
    "topk_group": 1,
    "num_experts_per_tok": 3,
    "n_shared_experts": 5,
    "moe_intermediate_size": 20,
    "first_k_dense_replace": 2,
}
DEEPSEEK_V4 = without(BASE, "intermediate_size") | {
    **WINDOW,
    **LONG,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "qk_rope_head_dim": 8,
    "q_lora_rank": 18,
    "o_groups": 3,
    "o_lora_rank": 7,
    "index_n_heads": 13,
    "index_head_dim": 16,
    "index_topk": 29,
    "hc_mult": 5,
    "n_routed_experts": 11,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 20,
    "num_hash_layers": 2,
    "compress_ratios": [0, 4, 128, 4],
    "rope_theta": 500.0,
    "compress_rope_theta": 7000.0,
    "rope_scaling": YARN,
}
# Its second table is a case among the published answers.
QWEN4_EXP = without(BIASED, "intermediate_size") | {
    "vocab_size": 1000,
    "head_dim": 40,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 7000.0,
        "partial_rotary_factor": 0.4,
        "mrope_section": [3, 3, 2],
    },
    "full_attention_interval": 3,
    "linear_num_key_heads": 5,
    "linear_num_value_heads": 10,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 14,
    "linear_conv_kernel_dim": 8,
    "hc_count": 7,
    "hc_lowrank": 13,
    "num_experts": 11,
    "num_experts_per_tok": 9,
    "moe_intermediate_size": 20,
    "shared_expert_intermediate_size": 26,
    "indexer_n_heads": 15,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 18,
    "indexer_budget": 32,
    "indexer_compress_ratio": 16,
    "ple_layer_ids": [2, 4],
    "ple_embed_dim": 45,
    "ple_conv_kernel_size": 17,
    "ngram_size": 4,
    "heads_per_ngram": 3,
    "seed": 7,
    "ngram_vocab_size_base": 101,
    "make_ngram_vocab_size_divisible_by": 64,
    "split_ngram_parts": 19,
}

# A name is a model_type, perhaps with a variant after a dash.
CONFIGS: dict[str, Config] = {
    "mistral": BASE | WINDOW,
    "qwen2": BASE | WINDOW | {"use_sliding_window": True, "max_window_layers": 3},
    "mixtral": BASE | LOCAL_EXPERTS | WINDOW,
    "qwen2_moe": BASE
    | QWEN_EXPERTS
    | WINDOW
    | {"shared_expert_intermediate_size": 26, "use_sliding_window": True},
    "qwen3_moe": BIASED | QWEN_EXPERTS | LONG | {"decoder_sparse_step": 2, "rope_scaling": YARN},
    "phi3": without(BASE, "head_dim") | WINDOW | {"partial_rotary_factor": 0.75},
    "gemma2": BIASED | WINDOW | {"tie_word_embeddings": True},
    "gemma3_text": GEMMA3 | {"rope_scaling": {"rope_type": "linear", "factor": 2.5}},
    "gemma3": {
        "text_config": GEMMA3 | {"tie_word_embeddings": True},
        "vision_config": VISION
        | {"num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 28, "vision_use_head": False},
        "mm_tokens_per_image": 4,
    },
    "gpt_oss": BIASED | LOCAL_EXPERTS | WINDOW | {"max_position_embeddings": 131072},
    "deepseek_v3": DEEPSEEK_V3 | LONG | {"rope_scaling": YARN},
    "deepseek_v3-plain-queries": DEEPSEEK_V3 | {"q_lora_rank": None, "attention_bias": False},
    "deepseek_v4": DEEPSEEK_V4,
    "qwen4_exp_text": QWEN4_EXP,
    "qwen4_exp": {
        "text_config": QWEN4_EXP,
        "vision_config": VISION
        | {"depth": 2, "num_heads": 3, "num_position_embeddings": 25, "out_hidden_size": 48},
    },
}


def family_of(name: str) -> str:
    return name.partition("-")[0]


def build(family: str, settings: Config) -> Any:
    config = transformers.AutoConfig.for_model(family, **copy.deepcopy(settings))
    has_tower = family in ("gemma3", "qwen4_exp")
    maker = transformers.AutoModelForImageTextToText if has_tower else transformers.AutoModelForCausalLM
    return maker.from_config(config).eval()


def save(family: str, settings: Config, folder: Path) -> Any:
    """Gives the model, in which no two tensors are alike."""
    built = build(family, settings)
    generator = torch.Generator().manual_seed(1)
    for name, tensor in built.state_dict().items():
        if tensor.is_floating_point():
            # Multiples of 2^-16, to which Gemma's GGUF files can add 1 exactly.
            tensor.normal_(0, 0.1 * 2**16, generator=generator).round_().add_(0).div_(2**16)
        elif name.endswith("tid2eid"):
            tensor.random_(built.config.n_routed_experts, generator=generator)
    built.save_pretrained(folder, max_shard_size="400KB")
    return built
