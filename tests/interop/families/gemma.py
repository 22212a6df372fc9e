"""The first Gemma, Gemma 4, and Muse Glimmer, which has Gemma's norms."""

from typing import Any

from interop.case import GELU, Case, Checkpoint, Config, Refused

SLIDING, FULL = "sliding_attention", "full_attention"
TIED = {"tie_word_embeddings": True}


def ropes(**full: Any) -> Config:
    proportional = {"rope_type": "proportional", "partial_rotary_factor": 0.375, "rope_theta": 700.0}
    local = {"rope_type": "default", "rope_theta": 90.0}
    return {"rope_parameters": {FULL: proportional | full, SLIDING: local}}


def with_global_keys(checkpoint: Checkpoint) -> None:
    """The releases have two keys where transformers saves per_layer_config."""
    text = checkpoint.text_config
    overrides = text.pop("per_layer_config").popitem()[1]
    text["global_head_dim"] = overrides["head_dim"]
    text["num_global_key_value_heads"] = overrides.get("num_key_value_heads")


def with_unread_keys(checkpoint: Checkpoint) -> None:
    """The layers that reuse keys and values are published with projections of their own."""
    with_global_keys(checkpoint)
    layers = "model.language_model.layers"
    for layer in (2, 3):
        for part in ("k_", "v_"):
            checkpoint.add_like(
                f"{layers}.{layer - 2}.self_attn.{part}", f"{layers}.{layer}.self_attn.{part}"
            )


def with_legacy_gelu(checkpoint: Checkpoint) -> None:
    checkpoint.config |= {"hidden_act": "gelu", "hidden_activation": None}


def with_period(converter: Any) -> None:
    """The published files have the period of the global layers, in place of a list."""
    write_keys = converter.set_gguf_parameters

    def older(self: Any) -> None:
        write_pattern = self.gguf_writer.add_sliding_window_pattern
        self.gguf_writer.add_sliding_window_pattern = lambda _: write_pattern(3)
        write_keys(self)

    converter.set_gguf_parameters = older


def with_wide_logits(model: Any) -> None:
    model.lm_head.weight.mul_(32)


GEMMA = Case(
    "gemma",
    "gemma",
    "legacy-gelu",
    TIED | {"head_dim": 32, "rope_theta": 10000.0},
    GELU,
    publish=with_legacy_gelu,
)

GEMMA4: Config = ropes() | {
    "head_dim": 32,
    "global_head_dim": 64,
    "sliding_window": 7,
    "layer_types": [SLIDING, SLIDING, FULL],
    "final_logit_softcapping": 5.0,
}
KEYS_AS_VALUES = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
VISION = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 1, "position_embedding_size": 16}
# Attention is not scaled, so larger weights would magnify the rounding in llama.cpp's table of GELU.
SMALL = 0.03
GEMMA4_SMALL = Case(
    "gemma4",
    "gemma4",
    "reused-keys",
    GEMMA4
    | TIED
    | {
        "num_hidden_layers": 4,
        "layer_types": [SLIDING, FULL, SLIDING, FULL],
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 32,
        "vocab_size_per_layer_input": 101,
    },
    GELU,
    outer={"vision_config": VISION},
    spread=SMALL,
    publish=with_unread_keys,
)
GEMMA4_EXPERTS = Case(
    "gemma4_text",
    "gemma4",
    "experts",
    GEMMA4
    | KEYS_AS_VALUES
    | {"hidden_size_per_layer_input": 0, "enable_moe_block": True}
    | {"num_experts": 11, "top_k_experts": 4, "moe_intermediate_size": 64},
    GELU,
    spread=SMALL,
    publish=with_global_keys,
)
GEMMA4_UNIFIED = Case(
    "gemma4_unified",
    "gemma4",
    "uncapped",
    GEMMA4 | KEYS_AS_VALUES | {"final_logit_softcapping": None},
    GELU,
    outer={
        "vision_config": {"patch_size": 4, "mm_embed_dim": 24, "mm_posemb_size": 8, "output_proj_dims": 24}
    },
    spread=SMALL,
    prepare=with_wide_logits,
    converter_fault="it writes no cap, and llama.cpp then takes 30",
)

MUSE = Case(
    "muse_glimmer",
    "muse-glimmer",
    "plain",
    {"head_dim": 32, "sliding_window": 7, "qk_scale_factor": 1.7}
    | {"output_multiplier": 0.6, "final_logit_softcapping": 3.0},
    outer={
        "vision_config": {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 1}
        | {"num_attention_heads": 3, "patch_size": 4, "pos_emb_height": 4, "pos_emb_width": 4},
        "out_hidden_size": 96,
        "projector_hidden_size": 16,
    },
    adjust_converter=with_period,
)

CASES = [
    GEMMA,
    GEMMA.but("own-rope", {"rope_theta": 700.0}, converter_fault="it leaves out rope_theta"),
    GEMMA4_SMALL,
    GEMMA4_EXPERTS,
    GEMMA4_UNIFIED,
    MUSE,
]

REFUSED = [
    Refused(
        GEMMA4_EXPERTS, {"use_bidirectional_attention": "all"}, "ignored-setting", "bidirectional", "wrong"
    ),
    Refused(GEMMA4_EXPERTS, ropes(factor=8.0), "ignored-setting", "factor", "wrong"),
    Refused(
        GEMMA4_UNIFIED,
        {
            "num_hidden_layers": 5,
            "layer_types": [SLIDING, FULL, FULL, SLIDING, FULL],
            "num_kv_shared_layers": 2,
        },
        "ignored-setting",
        "num_kv_shared_layers",
    ),
    Refused(
        GEMMA4_UNIFIED,
        {"layer_types": [FULL] * 3, "num_kv_shared_layers": 2},
        "not-exportable",
        "leaves",
    ),
    Refused(
        GEMMA4_UNIFIED,
        {"per_layer_config": {"2": {"head_dim": 64, "num_key_value_heads": 1, "rms_norm_eps": 0.1}}},
        "ignored-setting",
        "per_layer_config",
        edit_only=True,
    ),
    Refused(
        GEMMA4_SMALL, {"vocab_size_per_layer_input": 120}, "not-exportable", "vocab_size_per_layer_input"
    ),
    Refused(GEMMA4_EXPERTS, {"layer_types": [FULL] * 3}, "unloadable", "layer_types", "fails"),
    Refused(MUSE, {"post_norm_eps": 0.1}, "ignored-setting", "post_norm_eps", "wrong"),
    Refused(MUSE, {"layer_rope_theta": [700.0] * 3}, "ignored-setting", "layer_rope_theta", "wrong"),
]
