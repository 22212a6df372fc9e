"""Mixtures with plain attention: GLM-4.5, MiniMax-M2, Llama 4, Laguna, dots, ERNIE, Hunyuan and OLMoE."""

from interop.case import Case, Checkpoint, Config, Refused, edited

WIDE = {"head_dim": 32}
TIED = {"tie_word_embeddings": True}
GROUPED: Config = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 64,
    "n_shared_experts": 2,
    "n_group": 4,
    "topk_group": 2,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.7,
}
SLIDING, FULL = "sliding_attention", "full_attention"
# Scout's, whose two frequencies are equal.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 16.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 1.0,
    "original_max_position_embeddings": 64,
}
LLAMA4_TOWER = {
    "hidden_size": 16,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 7,
    "vision_output_dim": 24,
    "projector_input_dim": 24,
    "projector_output_dim": 24,
}
LAGUNA_YARN = {
    "rope_type": "yarn",
    "rope_theta": 700.0,
    "partial_rotary_factor": 0.5,
    "factor": 4.0,
    "original_max_position_embeddings": 256,
    "beta_fast": 8.0,
    "beta_slow": 2.0,
}
LAGUNA_LOCAL = {"rope_type": "default", "rope_theta": 90.0, "partial_rotary_factor": 0.75}


def with_glms_mtp(checkpoint: Checkpoint) -> None:
    block = "model.layers.3."
    checkpoint.config["num_nextn_predict_layers"] = 1
    checkpoint.add_like("model.layers.2.", block)
    for name in ("enorm", "hnorm", "shared_head.norm"):
        checkpoint.add(f"{block}{name}.weight", 96)
    for name in ("embed_tokens", "shared_head.head"):
        checkpoint.add(f"{block}{name}.weight", 101, 96)
    checkpoint.add(f"{block}eh_proj.weight", 96, 192)


def with_ernies_mtp(checkpoint: Checkpoint) -> None:
    checkpoint.config["num_nextn_predict_layers"] = 1
    checkpoint.add_like("model.layers.0.", "model.mtp_block.0.")
    checkpoint.add("model.mtp_emb_norm.0.weight", 96)
    checkpoint.add("model.mtp_hidden_norm.0.weight", 96)
    checkpoint.add("model.mtp_linear_proj.0.weight", 96, 192)


def as_minimax_publishes(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    config.pop("partial_rotary_factor", None)
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    config |= {"rotary_dim": 8, "scoring_func": "sigmoid", "attn_type_list": [1, 1, 1]}


def with_separate_experts(checkpoint: Checkpoint) -> None:
    """As llm-compressor saves Llama 4."""
    for name in [name for name in checkpoint.tensors if name.endswith("experts.gate_up_proj")]:
        stem = name.removesuffix("gate_up_proj")
        gate, up = checkpoint.tensors.pop(name).chunk(2, dim=-1)
        for part, stack in (("gate", gate), ("up", up), ("down", checkpoint.tensors.pop(f"{stem}down_proj"))):
            for number, matrix in enumerate(stack):
                checkpoint.tensors[f"{stem}{number}.{part}_proj.weight"] = matrix.T
    checkpoint.text_config["no_rope_layers"] = []


def as_hunyuan_publishes(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    config |= {"moe_intermediate_size": [160] * 3, "num_shared_expert": [1] * 3}
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")


GLM = Case("glm4_moe", "glm4moe", "plain", WIDE | GROUPED)
MINIMAX = Case(
    "minimax_m2",
    "minimax-m2",
    "published",
    WIDE | {"num_local_experts": 11, "num_experts_per_tok": 3, "partial_rotary_factor": 0.25},
    publish=as_minimax_publishes,
)
LLAMA4 = Case(
    "llama4_text",
    "llama4",
    "interleaved",
    WIDE
    | {
        "num_hidden_layers": 5,
        "intermediate_size": 64,
        "intermediate_size_mlp": 160,
        "num_local_experts": 11,
        "num_experts_per_tok": 2,
        "interleave_moe_layer_step": 2,
    },
)
LAGUNA = Case(
    "laguna",
    "laguna",
    "windows",
    WIDE
    | {
        "num_hidden_layers": 5,
        "num_attention_heads_per_layer": [6, 8, 8, 8, 6],
        "layer_types": [FULL, SLIDING, SLIDING, SLIDING, FULL],
        "sliding_window": 7,
        "rope_parameters": {FULL: LAGUNA_YARN, SLIDING: LAGUNA_LOCAL},
        "num_experts": 11,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 64,
        "shared_expert_intermediate_size": 128,
        "moe_routed_scaling_factor": 1.7,
    },
    spread=0.05,
)
DOTS = Case(
    "dots1", "dots1", "grouped", GROUPED | {"num_key_value_heads": 6, "scoring_func": "sigmoid"}, spread=0.05
)
ERNIE = Case(
    "ernie4_5_moe",
    "ernie4_5-moe",
    "plain",
    {"moe_num_experts": 11, "moe_k": 3, "moe_intermediate_size": 64, "intermediate_size": 256},
)
HUNYUAN = Case(
    "hunyuan_v1_moe",
    "hunyuan-moe",
    "plain",
    WIDE | {"num_experts": 11, "moe_topk": [3, 3, 3]},
    publish=as_hunyuan_publishes,
)
OLMOE = Case(
    "olmoe", "olmoe", "plain", {"num_key_value_heads": 6, "num_experts": 11, "num_experts_per_tok": 3}
)

CASES = [
    GLM.but(
        "mtp",
        {"attention_bias": True, "use_qk_norm": True},
        publish=with_glms_mtp,
        mtp=r"^model\.layers\.3\.",
    ),
    GLM.but("tied", TIED | {"norm_topk_prob": False, "n_group": 1, "topk_group": 1}),
    MINIMAX,
    LLAMA4,
    LLAMA4.but(
        "separate-experts",
        {"rope_scaling": LLAMA3, "interleave_moe_layer_step": 1, "num_hidden_layers": 4},
        model_type="llama4",
        outer={"vision_config": LLAMA4_TOWER},
        publish=with_separate_experts,
        altered_settings="original_max_position_embeddings",
        converter_fault="it takes only stacked experts",
        converter_error="Can not map tensor",
    ),
    LAGUNA,
    LAGUNA.but(
        "period-2",
        {
            "layer_types": [FULL, SLIDING, FULL, SLIDING, FULL],
            "gating": "per-element",
            "mlp_layer_types": ["dense", "dense", "sparse", "sparse", "sparse"],
        },
        converter_fault="it leaves out the order of the global layers",
    ),
    DOTS,
    ERNIE.but("mtp", publish=with_ernies_mtp),
    HUNYUAN,
    HUNYUAN.but(
        "alpha",
        {"rope_scaling": {"rope_type": "dynamic", "alpha": 50.0, "factor": 1.0}},
        converter_fault="it takes only the published alpha",
        converter_error="assumptions changed",
    ),
    OLMOE.but("epsilon", converter_fault="it always writes an epsilon of 1e-5"),
    OLMOE.but("published", {"rms_norm_eps": 1e-5}),
]


REFUSED = [
    Refused(GLM, {"n_shared_experts": 0}, "ignored-setting", "n_shared_experts"),
    edited(MINIMAX, "attn_type_list", [1, 0, 1]),
    Refused(MINIMAX, {"partial_rotary_factor": 0.5}, "ignored-setting", "rotary_dim", edit_only=True),
    Refused(LLAMA4, {"attention_chunk_size": 16}, "ignored-setting", "attention_chunk_size", "wrong"),
    Refused(LLAMA4, {"use_qk_norm": False}, "ignored-setting", "use_qk_norm", "wrong"),
    Refused(LLAMA4, {"moe_layers": [0, 3]}, "unloadable", "moe_layers", "fails"),
    Refused(LLAMA4, {"moe_layers": [], "num_local_experts": 0}, "unloadable", "num_local_experts"),
    edited(LLAMA4, "no_rope_layers", [1, 1, 0, 1, 1]),
    edited(LLAMA4, "layer_types", [FULL] * 5),
    edited(LLAMA4, "floor_scale", 16),
    edited(LAGUNA, "moe_router_logit_softcapping", 2.0),
    Refused(
        LAGUNA, {"mlp_layer_types": ["sparse"] + ["dense"] * 4}, "unloadable", "mlp_layer_types", "fails"
    ),
    Refused(
        LAGUNA,
        {"rope_parameters": {FULL: LAGUNA_YARN, SLIDING: LAGUNA_LOCAL | {"partial_rotary_factor": 0.1}}},
        "not-exportable",
        "windowed",
        edit_only=True,
    ),
    Refused(
        LAGUNA,
        {"partial_rotary_factor": 0.5, "rope_parameters": {FULL: LAGUNA_YARN, SLIDING: {"rope_theta": 90.0}}},
        "ignored-setting",
        "partial_rotary_factor",
        edit_only=True,
    ),
    Refused(DOTS, {"num_key_value_heads": 2}, "unloadable", "num_key_value_heads", "fails"),
    Refused(DOTS, {"n_shared_experts": 0}, "unloadable", "n_shared_experts"),
    Refused(ERNIE, {"moe_layer_interval": 2}, "unloadable", "moe_layer_interval", "fails"),
    edited(ERNIE, "moe_norm_min", 0.9),
    Refused(HUNYUAN, {"moe_topk": [3, 2, 3]}, "ignored-setting", "moe_topk", "wrong"),
    Refused(OLMOE, {"clip_qkv": 0.5}, "ignored-setting", "clip_qkv", "wrong"),
    Refused(OLMOE, {"num_key_value_heads": 2}, "unloadable", "num_key_value_heads", "fails"),
]
