"""gpt-oss. test_quantised_moves.py has its MXFP4 experts."""

from interop.case import Case, Config, Refused

YARN: Config = {
    "rope_type": "yarn",
    "rope_theta": 700.0,
    "factor": 4.0,
    "original_max_position_embeddings": 64,
}

GPT_OSS = Case(
    "gpt_oss",
    "gpt-oss",
    "truncated-yarn",
    {"head_dim": 32, "sliding_window": 7, "num_local_experts": 11, "num_experts_per_tok": 3}
    | {"rope_parameters": YARN},
)

CASES = [
    GPT_OSS,
    # llama.cpp truncates the ramp of YaRN all the same.
    GPT_OSS.but("published-rope", {"head_dim": 64, "rope_parameters": None}, tolerance=5e-4, spread=0.05),
    GPT_OSS.but(
        "tied-period-3",
        {"tie_word_embeddings": True, "layer_types": ["sliding_attention"] * 2 + ["full_attention"]},
        converter_fault="it writes neither the head nor the period",
        converter_error="output.weight",
    ),
]

REFUSED = [
    Refused(GPT_OSS, {"rope_parameters": YARN | {"truncate": False}}, "ignored-setting", "truncate", "wrong"),
    Refused(GPT_OSS, {"swiglu_limit": 1.0}, "ignored-setting", "swiglu_limit", "wrong"),
    Refused(GPT_OSS, {"swiglu_alpha": 1.0}, "ignored-setting", "swiglu_alpha", edit_only=True),
    Refused(GPT_OSS, {"attention_bias": False}, "unloadable", "attention_bias", "fails"),
]
