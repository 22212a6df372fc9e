"""DeepSeek-V2 to V4, and the families that took their latent attention: Kimi, GLM, Mistral 4 and MiniCPM3."""

from typing import Any

import torch

from interop import case_models, converter, llama_source, packtool
from interop.case import IDS, QUANTISED, REORDERED, Case, Checkpoint, Config, Refused
from interop.families.classic import longrope
from interop.trial import gguf_tensors

# transformers fixes the epsilon of the norms inside attention.
LATENT: Config = {"num_key_value_heads": 6, "rms_norm_eps": 1e-6, "q_lora_rank": 128, "kv_lora_rank": 64}
LATENT |= {"qk_nope_head_dim": 32, "qk_rope_head_dim": 8, "v_head_dim": 48}
EXPERTS: Config = {"n_routed_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
EXPERTS |= {"n_shared_experts": 2, "routed_scaling_factor": 1.7}
GROUPS: Config = {"n_group": 4, "topk_group": 2}
ONE_DENSE: Config = {"first_k_dense_replace": 1}
MLP_TYPES: Config = {"mlp_layer_types": ["dense", "sparse", "sparse"]}
# With few heads, many tokens would tie at a score of 0.
INDEXER: Config = {"index_n_heads": 20, "index_head_dim": 64, "index_topk": 12}
DELTA: Config = {"linear_num_heads": 6, "linear_head_dim": 16, "linear_conv_kernel_dim": 3}
PLAIN_YARN: Config = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
YARN: Config = PLAIN_YARN | {"mscale": 0.707, "mscale_all_dim": 0.707, "beta_fast": 32.0, "beta_slow": 1.0}
PIXTRAL = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 3}
NO_GATING = "it takes the gating from scoring_func, which transformers does not write"


def with_gating(checkpoint: Checkpoint) -> None:
    checkpoint.text_config.update(scoring_func="sigmoid", topk_method="noaux_tc", moe_layer_freq=1)


def with_mtp(checkpoint: Checkpoint, like: int = 1, model: str = "model.") -> None:
    with_gating(checkpoint)
    checkpoint.text_config["num_nextn_predict_layers"] = 1
    block = f"{model}layers.{checkpoint.text_config['num_hidden_layers']}."
    checkpoint.add_like(f"{model}layers.{like}.", block)
    checkpoint.add(block + "eh_proj.weight", 96, 192)
    for norm in ("enorm", "hnorm", "shared_head.norm"):
        checkpoint.add(f"{block}{norm}.weight", 96)


def with_whole_mtp(checkpoint: Checkpoint) -> None:
    with_mtp(checkpoint)
    checkpoint.config["first_k_dense_replace"] = 1
    checkpoint.config.pop("mlp_layer_types", None)
    checkpoint.add("model.layers.3.embed_tokens.weight", 101, 96)
    checkpoint.add("model.layers.3.shared_head.head.weight", 101, 96)


def as_kimi_k25(checkpoint: Checkpoint) -> None:
    with_gating(checkpoint)
    checkpoint.rename("model.blocks.", "model.layers.")
    checkpoint.rename("model.mm_projector.", "mm_projector.")
    checkpoint.text_config["model_type"] = "kimi_k2"
    checkpoint.config["architectures"] = ["KimiK25ForConditionalGeneration"]
    checkpoint.config["auto_map"] = {"AutoModel": "modeling_kimi_k25.KimiK25ForConditionalGeneration"}


def without_inner_vocabulary(maker: Any) -> None:
    maker.Mistral4Model.set_vocab = converter.write_no_vocabulary


def as_converted_in_2024(maker: Any) -> None:
    """Such a file has kv_b_proj whole, and the sizes of its heads."""
    write_keys, modify = maker.set_gguf_parameters, maker.modify_tensors

    def write_old_keys(self: Any) -> None:
        write_keys(self)
        keys = self.gguf_writer.kv_data[0]
        keys["deepseek2.attention.head_count_kv"] = keys["deepseek2.attention.head_count"]
        for part in ("key", "value"):
            keys[f"deepseek2.attention.{part}_length"] = keys.pop(f"deepseek2.attention.{part}_length_mla")

    def keep_whole(self: Any, tensor: Any, name: str, layer: int | None) -> Any:
        return (
            [(self.map_tensor_name(name), tensor)]
            if "kv_b_proj" in name
            else modify(self, tensor, name, layer)
        )

    maker.set_gguf_parameters, maker.modify_tensors = write_old_keys, keep_whole


def copy_of_converted_runs(trial: Any) -> None:
    assert trial.error_in_llama_cpp(trial.to_gguf(trial.converted, "old-copy")) <= trial.case.tolerance


def count_with_index(cache: Any) -> tuple[int, int]:
    values, state = case_models.count_cache(cache)
    for layer in cache.layers:
        values += sum(keys.numel() for keys in getattr(layer, "compressed_states", {}).values())
    return values, state


V3 = Case(
    "deepseek_v3",
    "deepseek2",
    "saved",
    LATENT | EXPERTS | GROUPS | ONE_DENSE | {"rope_scaling": YARN},
    REORDERED,
    converter_fault=NO_GATING,
)
V3_WITH_MTP = V3.but(
    "mtp",
    publish=with_whole_mtp,
    mtp=r"layers\.3\.",
    converter_fault="",
    # The converter drops the block.
    converter_differs=r"^blk\.3\.",
)
KIMI_K2 = V3.but(
    "plain-queries",
    {"q_lora_rank": None, "norm_topk_prob": False, "tie_word_embeddings": True, "n_group": 2},
    model_type="kimi_k2",
    built_as="deepseek_v3",
    publish=with_gating,
    converter_fault="it keeps groups of which a token may use all",
    converter_error="SIGABRT",
)
KIMI_K25 = V3.but(
    "tower",
    model_type="kimi_k25",
    outer={
        "vision_config": PIXTRAL | {"pos_emb_height": 2, "pos_emb_width": 2},
        "projection_hidden_size": 24,
    },
    tower="vision|mm_projector",
    publish=as_kimi_k25,
    converter_fault="",
)
GLM_LITE = Case(
    "glm4_moe_lite",
    "deepseek2",
    "mtp",
    LATENT | EXPERTS,
    REORDERED,
    publish=with_whole_mtp,
    mtp=r"layers\.3\.",
)
V2 = Case(
    "deepseek_v2",
    "deepseek2",
    "greedy",
    LATENT | EXPERTS | ONE_DENSE | {"n_group": 1, "topk_group": 1, "rope_scaling": YARN},
    REORDERED,
    adjust_converter=as_converted_in_2024,
    converter_differs="attn_(k|v|kv)_b",
    also=copy_of_converted_runs,
)
MISTRAL4 = Case(
    "mistral3",
    "mistral4",
    "mistral4",
    LATENT
    | EXPERTS
    | GROUPS
    | {"model_type": "mistral4"}
    | {
        "rope_parameters": YARN
        | {"rope_theta": 700.0, "original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.3}
    },
    REORDERED,
    outer={"vision_config": PIXTRAL | {"model_type": "pixtral", "image_size": 28, "patch_size": 7}},
    adjust_converter=without_inner_vocabulary,
    converter_fault="it leaves out llama_4_scaling_beta",
)
MINICPM3 = Case(
    "minicpm3",
    "minicpm3",
    "longrope",
    LATENT | {"v_head_dim": 16} | longrope(4, 1024),
    REORDERED,
    converter_fault="it leaves out rope_theta",
)
V32 = Case(
    "deepseek_v32",
    "deepseek32",
    "mtp",
    LATENT
    | EXPERTS
    | GROUPS
    | ONE_DENSE
    | INDEXER
    | {"rope_scaling": YARN | {"mscale": 1, "mscale_all_dim": 1}},
    REORDERED,
    publish=with_whole_mtp,
    mtp=r"layers\.3\.",
    count_cache=count_with_index,
)


def as_glm_5(checkpoint: Checkpoint) -> None:
    with_mtp(checkpoint)
    checkpoint.config |= {"index_topk_pattern": "FFS", "indexer_rope_interleave": True}
    del checkpoint.config["indexer_types"]


GLM_DSA = Case(
    "glm_moe_dsa",
    "glm-dsa",
    "shared-indexer",
    LATENT | EXPERTS | ONE_DENSE | INDEXER | {"indexer_types": ["full", "full", "shared"]},
    REORDERED,
    publish=as_glm_5,
    mtp=r"layers\.3\.",
    count_cache=count_with_index,
)


def with_delta_config(config: Config, **more: Any) -> None:
    config["linear_attn_config"] = {
        "num_heads": config.pop("linear_num_heads"),
        "head_dim": config.pop("linear_head_dim"),
        "short_conv_kernel_size": config.pop("linear_conv_kernel_dim"),
        **more,
    }


def as_glm_5_flash(checkpoint: Checkpoint) -> None:
    with_mtp(checkpoint, model="model.language_model.")
    checkpoint.tensors = {name: one for name, one in checkpoint.tensors.items() if "layers.4.hc_" not in name}
    config = checkpoint.text_config
    with_delta_config(config, gate_lower_bound=config.pop("linear_lower_bound"))
    config["layer_types"] = [kind.replace("indexed", "deepseek_sparse") for kind in config["layer_types"]]
    config |= ONE_DENSE | {"mhc": True, "mla_use_nope": True}


GLM_NEXT = Case(
    "glm5_next",
    "glm5-next",
    "mtp",
    LATENT
    | EXPERTS
    | INDEXER
    | DELTA
    | {"qk_rope_head_dim": 0, "index_kpool": 4, "rms_norm_eps": 3e-3, "linear_lower_bound": -3.0}
    | {"swiglu_limit": 1.5, "hc_eps": 1e-3, "hc_sinkhorn_iters": 3, "num_hidden_layers": 4}
    | {"layer_types": ["linear_attention", "indexed_attention", "indexed_attention", "linear_attention"]}
    | {"indexer_types": ["full", "full", "shared", "full"], "mlp_layer_types": ["dense"] + ["sparse"] * 3},
    REORDERED,
    outer={
        "vision_config": {"depth": 1, "hidden_size": 24, "intermediate_size": 40, "num_heads": 3}
        | {"out_hidden_size": 96, "projection_intermediate_size": 40, "patch_size": 2}
    },
    publish=as_glm_5_flash,
    mtp=r"layers\.4\.",
    count_cache=count_with_index,
)


def as_kimi_linear(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    checkpoint.rename("layers.0.block_sparse_moe.", "layers.0.mlp.")
    with_delta_config(config, kda_layers=[1, 3], full_attn_layers=[2])
    del config["layer_types"], config["mlp_layer_types"]
    config |= ONE_DENSE | {"moe_router_activation_func": "sigmoid", "mla_use_nope": True}


KIMI_LINEAR = Case(
    "kimi_linear",
    "kimi-linear",
    "published",
    LATENT
    | DELTA
    | MLP_TYPES
    | {key.replace("n_routed", "num"): value for key, value in EXPERTS.items()}
    | {"q_lora_rank": None, "layer_types": ["linear_attention", "full_attention", "linear_attention"]},
    REORDERED,
    publish=as_kimi_linear,
)

V4_SETTINGS: Config = (
    EXPERTS
    | INDEXER
    | {"num_key_value_heads": 1, "head_dim": 256, "qk_rope_head_dim": 16, "q_lora_rank": 64, "index_topk": 5}
    | {"o_groups": 3, "o_lora_rank": 32, "n_shared_experts": 1, "sliding_window": 7, "swiglu_limit": 1.5}
    | {"hc_eps": 1e-3, "hc_sinkhorn_iters": 3, "num_hash_layers": 1, "compress_ratios": [0, 4, 128]}
    | {
        "compress_rope_theta": 7000.0,
        "rope_theta": 700.0,
        "rope_scaling": PLAIN_YARN,
        "intermediate_size": 32,
    }
)
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
MXFP4_EXPONENT = -5


def fill_hash_table(model: Any) -> None:
    table = model.model.layers[0].mlp.gate.tid2eid
    table.copy_(torch.rand(len(table), model.config.n_routed_experts).argsort()[:, : table.shape[1]])


def round_to_mxfp4(model: Any) -> None:
    fill_hash_table(model)
    for name, tensor in model.named_parameters():
        if ".experts." in name:
            tensor.copy_(E2M1[torch.randint(0, 16, tensor.shape)] * 2**MXFP4_EXPONENT)


def as_deepseek_v4(checkpoint: Checkpoint) -> None:
    checkpoint.rename("model.", "")
    for old, new in {
        "embed_tokens.": "embed.",
        "hc_head.hc_": "hc_head_",
        "attn.norm.": "attn.kv_norm.",
    }.items():
        checkpoint.rename(old, new)
    for name in [name for name in checkpoint.tensors if ".experts." in name]:
        codes = (checkpoint.tensors[name][..., None] == E2M1 * 2**MXFP4_EXPONENT).byte().argmax(-1).byte()
        checkpoint.tensors[name] = (codes[:, ::2] | codes[:, 1::2] << 4).view(torch.int8)
        scales = torch.full_like(codes[:, ::32], 127 + MXFP4_EXPONENT)
        checkpoint.tensors[name.replace(".weight", ".scale")] = scales.view(torch.float8_e8m0fnu)
    for key in (
        "rope_parameters",
        "layer_types",
        "mlp_layer_types",
        "compress_rates",
        "partial_rotary_factor",
    ):
        del checkpoint.config[key]
    checkpoint.config |= {
        key: V4_SETTINGS[key] for key in ("num_hash_layers", "compress_ratios", "rope_scaling")
    }
    checkpoint.config["expert_dtype"] = "fp4"
    checkpoint.config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def as_deepseek_v4_with_mtp(checkpoint: Checkpoint) -> None:
    as_deepseek_v4(checkpoint)
    checkpoint.config |= {"compress_ratios": [0, 4, 128, 0], "num_nextn_predict_layers": 1}
    for name, tensor in list(checkpoint.tensors.items()):
        if name.startswith("layers.2.") and ".compressor." not in name:
            checkpoint.tensors[name.replace("layers.2.", "mtp.0.")] = tensor
    checkpoint.add_like("hc_head_", "mtp.0.hc_head_")
    for name in ("norm", "enorm", "hnorm"):
        checkpoint.add(f"mtp.0.{name}.weight", 96)
    for name in ("e_proj", "h_proj"):
        checkpoint.add(f"mtp.0.{name}.weight", 96, 96)


def mtp_needs_a_file_of_its_own(trial: Any) -> None:
    """The converter's second file has the block's output mixer under the names of the model's."""
    assert trial.left_out == {name for name in packtool.tensor_shapes(trial.source) if "mtp." in name}
    assert "deepseek4.nextn_predict_layers" not in trial.keys
    file = trial.place("mtp", ".gguf")
    converter.convert(trial.source, file, mtp=True, adjust=lambda maker: setattr(maker, "mtp_only", True))
    theirs = gguf_tensors(file)
    clashing = {name for name in theirs.keys() & trial.tensors if (theirs[name] != trial.tensors[name]).any()}
    assert clashing == {f"output_hc_{part}.weight" for part in ("fn", "base", "scale")}


def passes_a_whole_window(trial: Any) -> None:
    """A layer of ratio 128 compresses nothing before that many tokens."""
    ids = (IDS * 4)[:140]
    expected = case_models.run(trial.model, ids)[0]
    assert case_models.relative_error(llama_source.logits(trial.gguf, ids), expected) <= REORDERED


def experts_stay_mxfp4(trial: Any) -> None:
    stacks = [tensor for tensor in trial.plan["tensors"] if tensor["name"].endswith("_exps.weight")]
    assert {(tensor["type"], tensor["values"]) for tensor in stacks} == {("MXFP4", "exact")}


V4 = Case(
    "deepseek_v4",
    "deepseek4",
    "saved",
    V4_SETTINGS,
    REORDERED,
    prepare=fill_hash_table,
    also=passes_a_whole_window,
    converter_fault="it takes only the publisher's spelling",
    converter_error="compress_ratios|num_hash_layers|Missing|Unsupported",
    omit={"cache": "test_family_classes.py counts the compressors' entries and their unfinished windows"},
)
# Every token takes every expert, so that rounding cannot change the choice.
V4_MXFP4 = V4.but(
    "mxfp4",
    {"n_routed_experts": 3, "index_topk": 10},
    tolerance=QUANTISED,
    prepare=round_to_mxfp4,
    publish=as_deepseek_v4,
    options=("--exact",),
    also=experts_stay_mxfp4,
    # The folder that comes back has their values, as plain numbers.
    altered="_exps",
    converter_fault="",
    converter_error="",
)

CASES = [V3, V3_WITH_MTP, KIMI_K2, KIMI_K25, GLM_LITE, V2, MISTRAL4, MINICPM3, V32, GLM_DSA]
CASES += [GLM_NEXT, KIMI_LINEAR, V4, V4_MXFP4]
CASES += [
    V4_MXFP4.but("mtp-left-out", publish=as_deepseek_v4_with_mtp, also=mtp_needs_a_file_of_its_own),
    MINICPM3.but("usual-rope", {"rope_theta": 10000.0}, converter_fault=""),
    KIMI_LINEAR.but("groups", GROUPS, converter_fault="it leaves out num_expert_group"),
]


def edited(case: Case, settings: Config, code: str = "ignored-setting") -> Refused:
    """The message must name the first of the settings."""
    return Refused(case, settings, code, next(iter(settings)), edit_only=True)


def unloadable(case: Case, settings: Config) -> Refused:
    return Refused(case, settings, "unloadable", next(iter(settings)), "fails")


def ignored(case: Case, settings: Config, word: str = "") -> Refused:
    return Refused(case, settings, "ignored-setting", word or next(iter(settings)), "wrong")


REFUSED = [
    ignored(V3, {"rms_norm_eps": 3e-3}),
    ignored(V3, {"rope_interleave": False}),
    ignored(V3, {"rope_scaling": PLAIN_YARN}, "mscale_all_dim"),
    Refused(V3, {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "not-exportable", "linear"),
    Refused(V3, {"attention_bias": True}, "ignored-setting", "attention_bias", "fails"),
    edited(V3, {"scoring_func": "softmax"}),
    edited(V3, {"n_group": 5}, "unloadable"),
    Refused(V3, {"n_shared_experts": 0}, "unloadable", "n_shared_experts"),
    unloadable(V3, {"q_lora_rank": 32, "num_hidden_layers": 26, "first_k_dense_replace": 26}),
    unloadable(GLM_LITE.but("saved", publish=None), {"mlp_layer_types": ["sparse", "dense", "sparse"]}),
    ignored(V2, {"topk_method": "group_limited_greedy"} | GROUPS),
    edited(V2, {"norm_topk_prob": True}),
    ignored(MINICPM3, {"scale_depth": 0.7}),
    ignored(MINICPM3, {"rope_scaling": YARN}, "mscale_all_dim"),
    unloadable(MINICPM3, {"q_lora_rank": None}),
    unloadable(V32, {"index_head_dim": 96}),
    Refused(GLM_DSA, {"rope_scaling": YARN}, "not-exportable", "yarn"),
    edited(GLM_DSA, {"indexer_rope_interleave": False}),
    unloadable(GLM_NEXT, {"linear_num_heads": 4}),
    unloadable(GLM_NEXT, {"index_kpool": 1}),
    edited(GLM_DSA, {"indexer_types": ["shared", "full", "shared"]}, "unloadable"),
    unloadable(GLM_NEXT, {"hc_mult": 2}),
    unloadable(KIMI_LINEAR, {"q_lora_rank": 32}),
    ignored(KIMI_LINEAR, {"moe_renormalize": False}),
    ignored(V4, {"swiglu_limit": 0.0}),
    ignored(V4, {"rope_scaling": PLAIN_YARN | {"attention_factor": 1.4}}, "attention_factor"),
    unloadable(V4, {"index_head_dim": 256}),
    unloadable(V4, {"o_groups": 4}),
    Refused(V4, {"mlp_layer_types": ["hash_moe", "moe", "hash_moe"]}, "unloadable", "mlp_layer_types"),
    Refused(V4, {"compress_rate_csa": 8}, "unloadable", "compress_rates", edit_only=True),
    edited(V4, {"scoring_func": "sigmoid"}),
]
