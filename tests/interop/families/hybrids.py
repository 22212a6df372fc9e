"""Families with Mamba layers or short convolutions: Nemotron-H, LFM, Granite, Mamba, Jamba and Falcon-H1."""

from interop.case import REORDERED, Case, Checkpoint, Config, Refused
from interop.trial import Trial

TIED = {"tie_word_embeddings": True}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = YARN | {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
OLDER_KINDS = {"linear_attention": "mamba", "full_attention": "attention"}


def check_channels_last(trial: Trial) -> None:
    """MLX turns the kernels of these families, and changes no value."""
    checkpoint = Checkpoint.read(trial.source)
    kernels = [name for name in checkpoint.tensors if name.endswith(("conv1d.weight", "conv.conv.weight"))]
    assert kernels
    checkpoint.tensors |= {name: checkpoint.tensors[name].transpose(1, 2) for name in kernels}
    folder = trial.place("mlx")
    folder.mkdir()
    assert (
        trial.error_in_llama_cpp(trial.to_gguf(checkpoint.write(folder), "from-mlx")) <= trial.case.tolerance
    )


NEMOTRON: Config = {
    "head_dim": 32,
    "layer_norm_epsilon": 3e-3,
    "mamba_num_heads": 8,
    "mamba_head_dim": 16,
    "ssm_state_size": 12,
    "n_groups": 2,
    "conv_kernel": 3,
    "chunk_size": 16,
}
NEMOTRON_EXPERTS: Config = NEMOTRON | {
    "layers_block_type": ["linear_attention", "moe", "full_attention", "moe"],
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 64,
    "moe_shared_expert_intermediate_size": 128,
    "routed_scaling_factor": 2.5,
}


def with_pattern(checkpoint: Checkpoint) -> None:
    """As Nemotron-H has it, with a bare Infinity."""
    config = checkpoint.config
    letters = {"linear_attention": "M", "full_attention": "*", "mlp": "-", "moe": "E"}
    config["hybrid_override_pattern"] = "".join(letters[kind] for kind in config.pop("layers_block_type"))
    config["num_hidden_layers"] = len(config["hybrid_override_pattern"])
    config["time_step_limit"] = [0.0, float("inf")]


def with_nemotron_mtp(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    config["layers_block_type"] = [OLDER_KINDS.get(kind, kind) for kind in config["layers_block_type"]]
    config |= {"num_nextn_predict_layers": 1, "mtp_layers_block_type": ["attention", "moe"]}
    checkpoint.add_like("backbone.layers.2.", "mtp.layers.0.")
    checkpoint.add_like("backbone.layers.3.", "mtp.layers.1.")
    checkpoint.add("mtp.layers.0.eh_proj.weight", 96, 192)
    for name in ("0.enorm", "0.hnorm", "1.final_layernorm"):
        checkpoint.add(f"mtp.layers.{name}.weight", 96)


NEMOTRON_H = Case(
    "nemotron_h",
    "nemotron_h",
    "dense",
    NEMOTRON | {"layers_block_type": ["linear_attention", "mlp", "full_attention", "mlp"], "mlp_bias": True},
    REORDERED,
    publish=with_pattern,
    also=check_channels_last,
    converter_fault="it takes a dense model for a mixture",
    converter_error="blk.1.ssm_in.weight' not found",
)
NEMOTRON_3 = Case(
    "nemotron_h",
    "nemotron_h_moe",
    "latent-mtp",
    NEMOTRON_EXPERTS | {"moe_latent_size": 32},
    REORDERED,
    publish=with_nemotron_mtp,
    mtp=r"^mtp\.",
)
NEMOTRON_GROUPS = Case(
    "nemotron_h",
    "nemotron_h_moe",
    "groups",
    NEMOTRON_EXPERTS | {"n_group": 4, "topk_group": 2, "norm_topk_prob": False},
    REORDERED,
    save_options={"save_original_format": False},
    converter_fault="it does not take stacked experts",
    converter_error="Unprocessed experts",
)

# A gated convolution multiplies three projections, and so their rounding errors add up.
TRIPLE_PRODUCT = 6e-6
LFM: Config = {"norm_eps": 3e-3, "conv_L_cache": 4, "layer_types": ["conv", "full_attention", "conv"]}


def with_first_lfm2_keys(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    kinds = config.pop("layer_types")
    config["full_attn_idxs"] = [layer for layer, kind in enumerate(kinds) if kind == "full_attention"]
    config["block_ff_dim"] = config.pop("intermediate_size")
    config["tie_embedding"] = config.pop("tie_word_embeddings")


def with_default_rope_type(checkpoint: Checkpoint) -> None:
    """The publisher's own code takes this for a proportional rope."""
    checkpoint.config["rope_parameters"]["full_attention"]["rope_type"] = "default"
    checkpoint.config["auto_map"] = {"AutoModelForCausalLM": "modeling_lfm3.Lfm3ForCausalLM"}


def lfm3_ropes(**full: object) -> Config:
    sliding = {"rope_type": "default", "rope_theta": 90.0}
    return {
        "rope_parameters": {"full_attention": {"rope_theta": 700.0, **full}, "sliding_attention": sliding}
    }


SIGLIP = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 3}
LFM3_VISION = SIGLIP | {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "layer_types": ["conv"],
}
LFM2 = Case(
    "lfm2",
    "lfm2",
    "rounded-width",
    LFM | {"block_multiple_of": 32, "block_ffn_dim_multiplier": 1.1, "rope_scaling": YARN},
    TRIPLE_PRODUCT,
    publish=with_first_lfm2_keys,
    also=check_channels_last,
)
LFM2_VL = Case(
    "lfm2_vl",
    "lfm2",
    "tower",
    LFM | TIED | {"block_auto_adjust_ff_dim": False},
    TRIPLE_PRODUCT,
    outer={"vision_config": SIGLIP, "projector_hidden_size": 32},
    converter_fault="it finds the text model only by an entry of architectures in text_config",
    converter_error="not supported",
)
LFM2_MOE = Case(
    "lfm2_moe",
    "lfm2moe",
    "tied",
    LFM
    | TIED
    | {"num_dense_layers": 1, "num_experts": 11, "num_experts_per_tok": 3, "moe_intermediate_size": 64},
    TRIPLE_PRODUCT,
)
LFM3 = Case(
    "lfm3",
    "lfm3",
    "proportional",
    LFM
    | lfm3_ropes(rope_type="proportional", partial_rotary_factor=0.25)
    | {"layer_types": ["conv", "full_attention", "sliding_attention"], "head_dim": 32, "sliding_window": 7},
    TRIPLE_PRODUCT,
)

GRANITE_FACTORS: Config = {
    "embedding_multiplier": 12,
    "attention_multiplier": 0.4,
    "residual_multiplier": 0.7,
    "logits_scaling": 6,
}
GRANITE_EXPERTS: Config = GRANITE_FACTORS | {"num_local_experts": 5, "num_experts_per_tok": 2}
GRANITE_4: Config = GRANITE_EXPERTS | {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "position_embedding_type": "nope",
    "shared_intermediate_size": 64,
    "mamba_n_heads": 8,
    "mamba_n_groups": 2,
    "mamba_d_state": 12,
    "mamba_d_conv": 3,
    "mamba_chunk_size": 16,
}
NO_EXPERTS = {"num_local_experts": 0, "num_experts_per_tok": 0}
NO_MAMBA = {"layer_types": ["full_attention"] * 3}
ROPE = {"position_embedding_type": "rope"}


def with_older_kinds(checkpoint: Checkpoint) -> None:
    checkpoint.config["layer_types"] = [OLDER_KINDS[kind] for kind in checkpoint.config["layer_types"]]


GRANITE = Case(
    "granite",
    "granite",
    "biases",
    GRANITE_FACTORS | {"attention_bias": True, "mlp_bias": True, "rope_scaling": YARN},
)
GRANITE_HYBRID = Case(
    "granitemoehybrid", "granitehybrid", "experts", GRANITE_4, REORDERED, publish=with_older_kinds
)

MAMBA_SIZES: Config = {"layer_norm_epsilon": 3e-3, "state_size": 12, "conv_kernel": 3}
MAMBA = Case(
    "mamba", "mamba", "tied", MAMBA_SIZES | TIED | {"time_step_rank": 5}, REORDERED, also=check_channels_last
)
FALCON_MAMBA = Case("falcon_mamba", "mamba", "plain", MAMBA_SIZES | {"mixer_rms_eps": 3e-3}, REORDERED)
MAMBA2 = Case(
    "mamba2",
    "mamba2",
    "groups",
    MAMBA_SIZES | {"expand": 3, "num_heads": 18, "head_dim": 16, "n_groups": 3, "chunk_size": 16},
    REORDERED,
)
JAMBA = Case(
    "jamba",
    "jamba",
    "experts",
    {
        "num_hidden_layers": 5,
        "attn_layer_period": 3,
        "attn_layer_offset": 1,
        "expert_layer_offset": 0,
        "num_experts": 5,
        "mamba_d_state": 12,
        "mamba_d_conv": 3,
    },
    REORDERED,
)
FALCON_H1_SIZES: Config = {
    "head_dim": 32,
    "mamba_d_ssm": 128,
    "mamba_n_heads": 8,
    "mamba_n_groups": 2,
    "mamba_d_state": 12,
    "mamba_d_conv": 3,
    "mamba_chunk_size": 16,
}
FALCON_H1_FACTORS: Config = {
    "embedding_multiplier": 5.6,
    "lm_head_multiplier": 0.3,
    "attention_in_multiplier": 0.9,
    "key_multiplier": 1.7,
    "attention_out_multiplier": 0.6,
    "ssm_in_multiplier": 1.25,
    "ssm_multipliers": [0.35, 0.7, 1.4, 0.5, 1.1],
    "ssm_out_multiplier": 0.8,
    "mlp_multipliers": [1.3, 0.4],
}
FALCON_H1_PLAIN = Case("falcon_h1", "falcon-h1", "no-factors", FALCON_H1_SIZES, REORDERED)
FALCON_H1 = FALCON_H1_PLAIN.but(
    "factors",
    FALCON_H1_FACTORS | {"mamba_rms_norm": True, "mamba_norm_before_gate": False, "mlp_bias": True},
    # They come back with the factors in them.
    altered=r"embed_tokens|lm_head|final_layernorm|(q|k|v|o|in|out|gate|down)_proj",
    altered_settings="embed_tokens",
)

CASES = [
    NEMOTRON_H,
    NEMOTRON_3,
    NEMOTRON_GROUPS,
    LFM2,
    LFM2_VL,
    LFM2_MOE,
    LFM3,
    LFM3.but(
        "published",
        TIED | {"use_sandwich_norm": False},
        publish=with_default_rope_type,
    ),
    LFM3.but(
        "tower", TIED, model_type="lfm3_vl", outer={"vision_config": LFM3_VISION, "projector_hidden_size": 32}
    ),
    GRANITE,
    GRANITE.but(
        "wide-heads",
        {"head_dim": 32, "rope_scaling": LLAMA3},
        converter_fault="it has no place for a Llama 3 rope",
        converter_error="ROPE_FREQS",
    ),
    Case("granitemoe", "granitemoe", "tied", GRANITE_EXPERTS | TIED),
    Case("granitemoeshared", "granitemoe", "plain", GRANITE_EXPERTS | {"shared_intermediate_size": 64}),
    GRANITE_HYBRID,
    GRANITE_HYBRID.but(
        "dense-rope",
        NO_EXPERTS | ROPE | {"attention_bias": True},
        publish=None,
        converter_fault="it takes full_attention for Mamba, and intermediate_size for the shared MLP's width",
        converter_error="wrong shape",
    ),
    GRANITE_HYBRID.but(
        "no-mamba", NO_MAMBA | NO_EXPERTS | ROPE | {"intermediate_size": 64}, architecture="granite"
    ),
    GRANITE_HYBRID.but("no-mamba-experts", NO_MAMBA | ROPE, architecture="granitemoe"),
    GRANITE_HYBRID.but(
        "no-mamba-no-rope",
        NO_MAMBA,
        architecture="granite",
        converter_fault="it gives a rope to every model without Mamba",
    ),
    MAMBA,
    FALCON_MAMBA,
    MAMBA2,
    JAMBA,
    JAMBA.but("dense", TIED | {"num_experts": 1, "num_experts_per_tok": 1, "num_hidden_layers": 3}),
    FALCON_H1_PLAIN,
    FALCON_H1,
    FALCON_H1.but("tied", TIED, converter_fault="it gives a tied head the embedding's factor"),
]

MIXED_KINDS = ["linear_attention", "moe", "full_attention", "mlp"]
REFUSED = [
    Refused(NEMOTRON_H, {"mlp_hidden_act": "silu"}, "ignored-setting", "mlp_hidden_act", "wrong"),
    Refused(NEMOTRON_H, {"hybrid_override_pattern": "M-*?"}, "bad-config", "pattern", edit_only=True),
    Refused(NEMOTRON_GROUPS, {"layers_block_type": MIXED_KINDS}, "unloadable", "layers_block_type", "fails"),
    Refused(NEMOTRON_GROUPS, {"mlp_bias": True}, "ignored-setting", "mlp_bias", edit_only=True),
    Refused(NEMOTRON_GROUPS, {"n_group": 5}, "unloadable", "n_group", edit_only=True),
    Refused(
        NEMOTRON_GROUPS, {"num_experts_per_tok": 13}, "unloadable", "num_experts_per_tok", edit_only=True
    ),
    Refused(NEMOTRON_3, {"mtp_hybrid_override_pattern": "ME"}, "not-exportable", "MTP", edit_only=True),
    Refused(LFM2, {"conv_bias": True}, "not-exportable", "bias"),
    Refused(LFM2, {"conv_L_cache": 1}, "unloadable", "conv_L_cache", "fails"),
    Refused(LFM2, {"is_causal": False}, "ignored-setting", "is_causal", edit_only=True),
    Refused(LFM2_MOE, {"routed_scaling_factor": 2.0}, "ignored-setting", "routed_scaling_factor", "wrong"),
    Refused(LFM2_MOE, {"use_expert_bias": False}, "ignored-setting", "use_expert_bias", "fails"),
    Refused(LFM3, {"use_attention_gate": False}, "ignored-setting", "use_attention_gate", "fails"),
    Refused(LFM3, {"layer_types": LFM["layer_types"]}, "unloadable", "layer_types", "fails"),
    Refused(
        LFM3,
        lfm3_ropes(rope_type="default", partial_rotary_factor=0.5),
        "ignored-setting",
        "partial_rotary_factor",
        "wrong",
    ),
    Refused(GRANITE_HYBRID, {"mamba_expand": 3}, "unloadable", "mamba_expand", "fails"),
    Refused(GRANITE_HYBRID, {"mamba_d_head": 7}, "bad-config", "mamba_d_head", edit_only=True),
    Refused(MAMBA, {"expand": 3}, "unloadable", "expand", "fails"),
    Refused(MAMBA, {"use_bias": True}, "not-exportable", "bias"),
    Refused(FALCON_MAMBA, {"mixer_rms_eps": 0.1}, "ignored-setting", "mixer_rms_eps", "wrong"),
    Refused(MAMBA2, {"time_step_limit": [0.0, 0.5]}, "ignored-setting", "time_step_limit", "wrong"),
    Refused(MAMBA2, {"use_conv_bias": False}, "ignored-setting", "use_conv_bias", "fails"),
    Refused(JAMBA, {"attn_layer_offset": 3}, "bad-config", "attn_layer_offset", edit_only=True),
    Refused(FALCON_H1, {"mamba_norm_before_gate": True}, "ignored-setting", "before_gate", "wrong"),
    Refused(FALCON_H1, {"attention_bias": True}, "not-exportable", "o_proj.bias"),
    Refused(FALCON_H1, {"mamba_d_head": 7}, "bad-config", "mamba_d_head", edit_only=True),
]
