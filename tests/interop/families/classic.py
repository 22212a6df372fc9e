"""Llama and its near relations, Phi-3, Gemma 2 and 3, and GPT-2."""

import numpy as np

from interop.case import Case, Config, Refused

WIDE = {"head_dim": 32}
TIED = {"tie_word_embeddings": True}
# More than ten, so that the experts' numbers sort differently as text.
QWEN_EXPERTS = {"num_experts": 11, "num_experts_per_tok": 4, "moe_intermediate_size": 64}
GEMMA: Config = WIDE | TIED | {"query_pre_attn_scalar": 32, "sliding_window": 7}
LINEAR = {"rope_type": "linear", "factor": 2.5}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SIGLIP = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 3}
# These models' GELU is a module, which the reference replaces with llama.cpp's table.
TABLED_GELU = 4e-4


def longrope(pairs: int, original: int, **more: float) -> Config:
    lists = {
        "short_factor": np.linspace(1, 2, pairs).tolist(),
        "long_factor": np.linspace(3, 9, pairs).tolist(),
    }
    scaling = {"rope_type": "longrope", "original_max_position_embeddings": original, **lists, **more}
    return {"rope_scaling": scaling, "original_max_position_embeddings": original}


LLAMA = Case("llama", "llama", "untied")
MISTRAL = Case("mistral", "llama", "wide-heads", WIDE | {"sliding_window": None})
MIXTRAL = Case("mixtral", "llama", "wide-heads", WIDE | {"num_local_experts": 11, "num_experts_per_tok": 3})
QWEN2 = Case("qwen2", "qwen2", "untied")
QWEN3 = Case("qwen3", "qwen3", "wide-heads", WIDE)
QWEN2_MOE = Case("qwen2_moe", "qwen2moe", "untied", QWEN_EXPERTS | {"shared_expert_intermediate_size": 128})
QWEN3_MOE = Case("qwen3_moe", "qwen3moe", "wide-heads", WIDE | QWEN_EXPERTS | {"norm_topk_prob": True})
PHI3 = Case("phi3", "phi3", "plain")
GEMMA2 = Case(
    "gemma2",
    "gemma2",
    "capped",
    GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 5.0},
    TABLED_GELU,
    converter_fault="it leaves out rope_theta",
)
GEMMA3 = Case(
    "gemma3_text",
    "gemma3",
    "scaled",
    GEMMA | {"rope_local_base_freq": 90.0, "rope_scaling": LINEAR, "num_hidden_layers": 7},
    TABLED_GELU,
)
GEMMA3_WITH_TOWER = GEMMA3.but(
    "tower",
    model_type="gemma3",
    outer={"vision_config": SIGLIP | {"image_size": 28, "patch_size": 7}, "mm_tokens_per_image": 4},
)
GPT2 = Case(
    "gpt2",
    "gpt2",
    "tied",
    TIED | {"n_positions": 64, "n_ctx": 64, "layer_norm_epsilon": 3e-3},
    TABLED_GELU,
)

CASES = [
    LLAMA.but("biases", WIDE | {"attention_bias": True, "mlp_bias": True}),
    LLAMA.but("tied", TIED),
    LLAMA.but("linear", {"rope_scaling": LINEAR}),
    LLAMA.but("llama3", {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}}),
    # No usual settings give this table, so it comes back as LongRoPE.
    LLAMA.but(
        "odd-llama3",
        {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 77}},
        altered="^rope_f",
        altered_settings="^rope_scaling",
    ),
    LLAMA.but("yarn", {"rope_scaling": YARN}),
    LLAMA.but("longrope", longrope(8, 512, factor=2.0), converter_fault="it leaves out LongRoPE"),
    MISTRAL,
    MIXTRAL,
    QWEN2,
    QWEN2.but(
        "yarn-attention",
        {"rope_scaling": YARN | {"attention_factor": 1.4}},
        converter_fault="it writes attention_factor under a key that llama.cpp does not apply",
    ),
    QWEN3,
    QWEN3.but("both-directions", {"is_causal": False}),
    QWEN3.but(
        "yarn-mscale",
        {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
        converter_fault="it leaves out mscale",
    ),
    QWEN2_MOE,
    QWEN2_MOE.but(
        "tied",
        TIED,
        converter_fault="it writes no head, which llama.cpp needs here",
        converter_error="output.weight",
    ),
    QWEN3_MOE,
    PHI3,
    PHI3.but("short-rope", longrope(8, 512)),
    PHI3.but("long-rope", longrope(8, 32)),
    PHI3.but("partial-rope", longrope(6, 32) | {"partial_rotary_factor": 0.75}),
    GEMMA2,
    GEMMA2.but(
        "uncapped",
        {"attn_logit_softcapping": None, "final_logit_softcapping": None},
        converter_fault="it needs both caps",
        converter_error="not a float",
    ),
    GEMMA2.but("usual-rope", {"rope_theta": 10000.0}, converter_fault=""),
    GEMMA3,
    GEMMA3.but(
        "period-3",
        {
            "sliding_window_pattern": 3,
            "final_logit_softcapping": 5.0,
            "rope_scaling": None,
            "num_hidden_layers": 3,
        },
        converter_fault="it leaves out the period of the global layers",
    ),
    GEMMA3_WITH_TOWER,
    GPT2,
    GPT2.but(
        "untied",
        {"tie_word_embeddings": False, "n_inner": 160},
        converter_fault="it ignores n_inner",
        converter_error="wrong shape",
    ),
]

REFUSED = [
    Refused(LLAMA, {"hidden_act": "relu"}, "ignored-setting", "hidden_act", "wrong"),
    Refused(LLAMA, {"rope_scaling": YARN | {"beta_fast": 4.0}}, "ignored-setting", "beta_fast", "wrong"),
    Refused(QWEN3_MOE, {"norm_topk_prob": False}, "ignored-setting", "norm_topk_prob", "wrong"),
    Refused(GEMMA2, {"query_pre_attn_scalar": 5}, "ignored-setting", "query_pre_attn_scalar", "wrong"),
    Refused(
        GEMMA2,
        {"layer_types": ["full_attention", "sliding_attention", "sliding_attention"]},
        "ignored-setting",
        "layer_types",
        "wrong",
    ),
    Refused(GPT2, {"scale_attn_weights": False}, "ignored-setting", "scale_attn_weights", "wrong"),
]
