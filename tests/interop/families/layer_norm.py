"""Decoders with LayerNorm: Command, Phi, StarCoder, GPT-NeoX, Falcon, BLOOM, StableLM, OLMo and Nemotron."""

from typing import Any

import torch

from interop.case import GELU, REORDERED, Case, Checkpoint, Config, Refused
from interop.families.classic import LINEAR, TABLED_GELU, TIED, WIDE
from interop.families.dense import DEEP, WINDOW

EPS: Config = {"layer_norm_eps": 3e-3}
EPSILON: Config = {"layer_norm_epsilon": 3e-3}
COMMAND = EPS | TIED | {"logit_scale": 0.3}


def as_pythia(checkpoint: Checkpoint) -> None:
    rope = checkpoint.config.pop("rope_parameters")
    checkpoint.config |= {"rotary_emb_base": rope["rope_theta"], "rotary_pct": rope["partial_rotary_factor"]}
    checkpoint.tensors["gpt_neox.layers.0.attention.bias"] = torch.ones(1, 1, 8, 8, dtype=torch.bool).tril()
    checkpoint.tensors["gpt_neox.layers.0.attention.masked_bias"] = torch.tensor(-1e9)
    checkpoint.add("gpt_neox.layers.0.attention.rotary_emb.inv_freq", 2)


def as_bigscience(checkpoint: Checkpoint) -> None:
    checkpoint.rename("transformer.", "")
    config = checkpoint.config
    config |= {"n_embed": config.pop("hidden_size"), "num_attention_heads": config.pop("n_head")}


def with_rotary_pct(converter: Any) -> None:
    """As it ran with transformers 4."""
    write_keys = converter.set_gguf_parameters

    def set_gguf_parameters(self: Any) -> None:
        self.hparams["rotary_pct"] = self.rope_parameters["partial_rotary_factor"]
        write_keys(self)

    converter.set_gguf_parameters = set_gguf_parameters


def fusing_qkv(converter: Any) -> None:
    """As it wrote Phi-2 from the first checkpoints."""
    rename = converter.modify_tensors

    def modify_tensors(self: Any, tensor: Any, name: str, layer: int | None) -> Any:
        if "q_proj" in name:
            parts = [self.model_tensors[name.replace("q_proj", f"{part}_proj")]() for part in "qkv"]
            return [(f"blk.{layer}.attn_qkv.{name.rpartition('.')[2]}", torch.cat(parts))]
        return [] if "k_proj" in name or "v_proj" in name else rename(self, tensor, name, layer)

    converter.modify_tensors = modify_tensors


def context_is_the_window(trial: Any) -> None:
    assert trial.keys["starcoder2.context_length"] == trial.case.settings["sliding_window"]


COHERE = Case("cohere", "command-r", "plain", COMMAND)
COHERE2 = Case("cohere2", "cohere2", "window", COMMAND | WINDOW | {"rotary_pct": 1.0})
PHI = Case(
    "phi",
    "phi2",
    "published",
    EPS | {"num_key_value_heads": 6, "intermediate_size": 384, "rope_theta": 1e4},
    TABLED_GELU,
)
STARCODER2 = Case(
    "starcoder2",
    "starcoder2",
    "window",
    TIED | {"norm_epsilon": 3e-3, "sliding_window": 64},
    TABLED_GELU,
    altered_settings="sliding_window|max_position",
    also=context_is_the_window,
)
NEOX = Case(
    "gpt_neox", "gptneox", "pythia", EPS | {"rope_parameters": {"rope_theta": 1e4}}, GELU, publish=as_pythia
)
FALCON = Case("falcon", "falcon", "one-key-head", EPSILON | TIED, GELU)
GROUPED: Config = {"new_decoder_architecture": True, "num_kv_heads": 2}
BLOOM = Case("bloom", "bloom", "published", EPSILON | TIED, GELU, publish=as_bigscience)
BIGCODE = Case("gpt_bigcode", "starcoder", "one-key-head", EPSILON | TIED | {"n_positions": 64}, TABLED_GELU)
STABLELM = Case("stablelm", "stablelm", "biases", EPS | {"use_qkv_bias": True, "rope_theta": 1e4})

CASES = [
    COHERE,
    COHERE.but("plus", {"use_qk_norm": True}, sizes=DEEP, tolerance=REORDERED),
    COHERE2,
    COHERE2.but(
        "period-2",
        {"sliding_window_pattern": 2, "rope_scaling": LINEAR},
        converter_fault="it leaves out the period of the global layers, and the rope's scaling",
    ),
    PHI.but("fused-in-gguf", adjust_converter=fusing_qkv, converter_differs="attn_[qkv]"),
    PHI.but("other-base", {"rope_theta": 700.0}, converter_fault="it leaves out rope_theta"),
    PHI.but(
        "grouped",
        TIED | {"num_key_value_heads": 2, "intermediate_size": 160, "partial_rotary_factor": 0.375},
        converter_fault="it ignores the key heads and the MLP's width, and writes no tied head",
        converter_error="output.weight|wrong shape",
    ),
    STARCODER2,
    NEOX.but("pythia", adjust_converter=with_rotary_pct),
    NEOX.but(
        "sequential",
        {
            "use_parallel_residual": False,
            "rope_parameters": {"rope_theta": 700.0, "partial_rotary_factor": 0.75},
        },
        converter_fault="it looks for rotary_pct, which transformers has respelt",
        converter_error="rotary_pct",
    ),
    FALCON.but(
        "one-key-head",
        converter_fault="it takes the num_kv_heads that transformers fills in, and not multi_query",
        converter_error="is invalid for input",
    ),
    FALCON.but("two-norms", GROUPED | {"rope_theta": 1e4}),
    FALCON.but(
        "one-norm",
        GROUPED | {"num_ln_in_parallel_attn": 1, "tie_word_embeddings": False},
        converter_fault="it leaves out rope_theta",
    ),
    STABLELM,
    STABLELM.but(
        "parallel",
        {"use_qkv_bias": False, "qk_layernorm": True, "use_parallel_residual": True},
        converter_fault="it never writes the norms that it has stacked",
        converter_error="Unprocessed norms",
    ),
    STABLELM.but("other-base", {"rope_theta": 700.0}, converter_fault="it leaves out rope_theta"),
    Case("olmo", "olmo", "clamped", {"clip_qkv": 0.9}),
    Case(
        "nemotron", "nemotron", "biases", WIDE | {"norm_eps": 3e-3, "attention_bias": True, "mlp_bias": True}
    ),
    BLOOM,
    BIGCODE,
    BIGCODE.but(
        "all-key-heads",
        {"multi_query": False, "n_inner": 160},
        converter_fault="it takes one key head, and ignores n_inner",
        converter_error="wrong shape",
    ),
]

REFUSED = [
    Refused(COHERE, {"use_qk_norm": True}, "unloadable", "use_qk_norm", "fails"),
    Refused(PHI, {"qk_layernorm": True}, "not-exportable", "layernorm"),
    Refused(STARCODER2, {"use_bias": False}, "unloadable", "use_bias", "fails"),
    Refused(NEOX, {"attention_bias": False}, "unloadable", "attention_bias", "fails"),
    Refused(NEOX, {"partial_rotary_factor": 0.5}, "ignored-setting", "rotary_pct", edit_only=True),
    Refused(NEOX, {"head_dim": 32}, "ignored-setting", "head_dim", edit_only=True),
    Refused(FALCON, {"alibi": True}, "ignored-setting", "alibi", "wrong"),
    Refused(
        FALCON,
        {"parallel_attn": False, "multi_query": False, "bias": True},
        "ignored-setting",
        "parallel_attn",
    ),
    Refused(FALCON, GROUPED | {"num_kv_heads": 4}, "bad-config", "num_kv_heads", edit_only=True),
    Refused(
        BLOOM,
        {"apply_residual_connection_post_layernorm": True},
        "ignored-setting",
        "apply_residual",
        "wrong",
    ),
    Refused(
        BLOOM, {"slow_but_exact": True, "pretraining_tp": 2}, "ignored-setting", "slow_but_exact", "wrong"
    ),
]
