"""Qwen's hybrids of delta nets and attention, and its models that see."""

from pathlib import Path
from typing import Any

from interop import packtool
from interop.case import IDS, REORDERED, Case, Checkpoint, Config, Refused

LINEAR, FULL = "linear_attention", "full_attention"
TIED = {"tie_word_embeddings": True}
MTP = r"^mtp\."


def sections(*counts: int, **more: Any) -> Config:
    rope = {"rope_type": "default", "rope_theta": 700.0, "mrope_section": list(counts)}
    return {"rope_parameters": rope | more}


# Three value heads for each key head, so that their regrouping is not its own inverse.
DELTA_NET: Config = {
    "head_dim": 32,
    "rms_norm_eps": 1e-6,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 3,
    "layer_types": [LINEAR, FULL, LINEAR],
}
HALF_ROPE = sections(3, 3, 2, partial_rotary_factor=0.5)
EXPERTS = {"num_experts": 11, "num_experts_per_tok": 4, "moe_intermediate_size": 64}
SHARED = {"shared_expert_intermediate_size": 128}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
VISION: Config = {"depth": 2, "hidden_size": 24, "intermediate_size": 40, "num_heads": 3, "patch_size": 4}
TOWER = VISION | {"out_hidden_size": 96, "num_position_embeddings": 16}


def split_experts(checkpoint: Checkpoint, prefix: str) -> None:
    for name in [name for name in checkpoint.tensors if name.startswith(prefix) and "gate_up_proj" in name]:
        stem = name.removesuffix("gate_up_proj")
        gate, up = checkpoint.tensors.pop(name).chunk(2, dim=1)
        for kind, stack in {
            "gate": gate,
            "up": up,
            "down": checkpoint.tensors.pop(stem + "down_proj"),
        }.items():
            checkpoint.tensors |= {
                f"{stem}{number}.{kind}_proj.weight": one for number, one in enumerate(stack)
            }


def add_mtp_layer(checkpoint: Checkpoint) -> None:
    attention = next(name for name in checkpoint.tensors if ".self_attn." in name)
    checkpoint.add_like(attention.partition("self_attn.")[0], "mtp.layers.0.")


def with_unstated_mtp(checkpoint: Checkpoint) -> None:
    add_mtp_layer(checkpoint)
    checkpoint.add("mtp.fc.weight", 96, 192)
    for norm in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
        checkpoint.add(f"mtp.{norm}.weight", 96)


def with_mtp_key(checkpoint: Checkpoint) -> None:
    checkpoint.text_config["mtp_num_hidden_layers"] = 1


def with_mtp(checkpoint: Checkpoint) -> None:
    """Its experts are published one by one, even where those of the layers are fused."""
    with_unstated_mtp(checkpoint)
    with_mtp_key(checkpoint)
    split_experts(checkpoint, "mtp.")


def with_mtp_expected(converter: Any) -> None:
    """As the converter runs unless it is given --no-mtp."""
    converter.no_mtp = False


def with_interval_alone(converter: Any) -> None:
    """The published files do not list their recurrent layers."""
    with_mtp_expected(converter)
    write_keys = converter.set_gguf_parameters

    def older(self: Any) -> None:
        self.gguf_writer.add_recurrent_layers = lambda _: None
        write_keys(self)

    converter.set_gguf_parameters = older


def cannot_come_back(file: Path, word: str) -> None:
    arguments = ("export", file, "--to", "safetensors", "--dry-run")
    assert any(word in item["message"] for item in packtool.run(*arguments, status=3)["findings"])


def counts_no_mtp(trial: Any) -> None:
    assert trial.keys["qwen35.block_count"] == 4
    assert "qwen35.nextn_predict_layers" not in trial.keys


MERGED = "attn_qkv|attn_gate|ssm_beta|ssm_alpha"
QWEN3_5 = Case(
    "qwen3_5",
    "qwen35",
    "mtp",
    DELTA_NET | HALF_ROPE | TIED,
    REORDERED,
    outer={"vision_config": TOWER},
    publish=with_mtp,
    mtp=MTP,
    converter_differs=MERGED,
)
QWEN3_5_TEXT = Case(
    "qwen3_5_text",
    "qwen35",
    "no-mtp",
    DELTA_NET | {"layer_types": None, "num_hidden_layers": 4},
    REORDERED,
    adjust_converter=with_mtp_expected,
    converter_fault="it insists on an MTP block",
    converter_error="AssertionError",
)
QWEN3_5_MOE = Case(
    "qwen3_5_moe",
    "qwen35moe",
    "mtp",
    DELTA_NET | EXPERTS | SHARED | sections(3, 3, 2, partial_rotary_factor=0.5, **YARN),
    REORDERED,
    outer={"vision_config": TOWER},
    save_options={"save_original_format": False},
    publish=with_mtp,
    mtp=MTP,
)
QWEN3_NEXT = Case(
    "qwen3_next",
    "qwen3next",
    "mtp",
    DELTA_NET | EXPERTS | SHARED,
    REORDERED,
    publish=with_unstated_mtp,
    mtp=MTP,
)


def with_full_attention(checkpoint: Checkpoint) -> None:
    checkpoint.text_config["layer_types"] = DELTA_NET["layer_types"]


def with_streams_mtp(checkpoint: Checkpoint) -> None:
    with_full_attention(checkpoint)
    with_mtp_key(checkpoint)
    add_mtp_layer(checkpoint)
    checkpoint.add_like("model.language_model.hyper_connection_mixer.", "mtp.hyper_connection_mixer.")
    for source, width in (("embedding", 96), ("hidden", 3 * 96)):
        checkpoint.add(f"mtp.fc_{source}.weight", 96, 96)
        checkpoint.add(f"mtp.pre_fc_norm_{source}.weight", width)


def with_indexer_on(converter: Any) -> None:
    """Undoes transformers' respelling, so that the converter's tensors can be compared."""
    write_keys = converter.set_gguf_parameters

    def respelt(self: Any) -> None:
        self.hparams["layer_types"] = DELTA_NET["layer_types"]
        write_keys(self)

    converter.set_gguf_parameters = respelt


# The text is longer than the budget, and holds the stop token.
INDEXER = {"indexer_n_heads": 16, "indexer_kv_heads": 1, "indexer_head_dim": 32, "indexer_budget": 12}
NGRAMS = {"ple_layer_ids": [3], "heads_per_ngram": 3, "ngram_vocab_size_base": 53, "split_ngram_parts": 4}
STREAMS = {"hc_count": 3, "hc_lowrank": 32, "output_gate_type": "sigmoid", "indexer_compress_ratio": 4}
QWEN4_EXP = Case(
    "qwen4_exp",
    "qwen4exp",
    "mtp",
    DELTA_NET | HALF_ROPE | EXPERTS | SHARED | INDEXER | NGRAMS | STREAMS | {"eos_token_id": IDS[9]},
    REORDERED,
    outer={"vision_config": TOWER},
    publish=with_streams_mtp,
    mtp=MTP,
    adjust_converter=with_indexer_on,
    converter_differs=MERGED + "|hc_(attn|ffn)_(down|inject)",
)
QWEN4_EXP_TEXT = Case(
    "qwen4_exp_text",
    "qwen4exp",
    "indexed",
    QWEN4_EXP.settings | {"ple_layer_ids": []},
    REORDERED,
    publish=with_full_attention,
    converter_fault="it misses the layers that transformers respells, and so turns the indexer off",
    also=lambda trial: cannot_come_back(trial.converted, "compress_ratios"),
)


def input_major(checkpoint: Checkpoint) -> None:
    checkpoint.text_config["num_experts"] = checkpoint.text_config.pop("num_local_experts")
    for name, tensor in checkpoint.tensors.items():
        if ".experts." in name:
            checkpoint.tensors[name] = tensor.transpose(1, 2)


def flat(checkpoint: Checkpoint) -> None:
    text = checkpoint.config.pop("text_config")
    rope = text.pop("rope_parameters")
    del text["model_type"], text["layer_types"]
    scaling = {"type": "mrope", "mrope_section": rope["mrope_section"]}
    checkpoint.config |= text | {"rope_theta": rope["rope_theta"], "rope_scaling": scaling}


def tied_within(checkpoint: Checkpoint) -> None:
    checkpoint.config["tie_word_embeddings"] = False
    checkpoint.text_config["tie_word_embeddings"] = True


def notes_still_pairs(trial: Any) -> None:
    report = packtool.run(*trial.export_arguments(trial.source, "noted"), "--dry-run")
    assert any("pair 61" in item["message"] for item in report["findings"])


def counts_deep_stack(trial: Any) -> None:
    assert trial.keys["qwen3vl.n_deepstack_layers"] == 2


DEEP_TOWER = {"vision_config": TOWER | {"deepstack_visual_indexes": [0, 1]}}
QWEN3_VL = Case(
    "qwen3_vl",
    "qwen3vl",
    "tied",
    {"head_dim": 32} | sections(6, 5, 5),
    outer=DEEP_TOWER | TIED,
    also=counts_deep_stack,
)
QWEN3_VL_MOE = Case(
    "qwen3_vl_moe",
    "qwen3vlmoe",
    "input-major",
    {"head_dim": 32} | sections(6, 5, 5) | EXPERTS,
    outer=DEEP_TOWER,
    save_options={"save_original_format": False},
    publish=input_major,
)
# llama.cpp takes 0 for this family's epsilon.
QWEN2_5_VL = Case(
    "qwen2_5_vl",
    "qwen2vl",
    "flat",
    sections(2, 3, 3) | {"rms_norm_eps": 1e-12},
    outer={"vision_config": VISION | {"out_hidden_size": 96}},
    publish=flat,
)
# It comes back as Qwen2.5-VL, so its tower has that one's settings too.
EITHER_TOWER = VISION | {
    "embed_dim": 24,
    "out_hidden_size": 96,
    "fullatt_block_indexes": [1],
    "window_size": 8,
}
QWEN2_VL = QWEN2_5_VL.but(
    "nested",
    model_type="qwen2_vl",
    outer={"vision_config": EITHER_TOWER} | TIED,
    publish=tied_within,
)

CASES = [
    QWEN3_5,
    QWEN3_5_TEXT,
    QWEN3_5_TEXT.but(
        "lost-mtp",
        publish=with_mtp_key,
        adjust_converter=with_interval_alone,
        converter_fault="",
        converter_error="",
        converter_differs=MERGED,
        also=counts_no_mtp,
    ),
    QWEN3_5_MOE,
    QWEN3_NEXT,
    QWEN4_EXP,
    QWEN4_EXP_TEXT,
    QWEN4_EXP_TEXT.but(
        "stop-tokens",
        NGRAMS | {"eos_token_id": [IDS[9], 2]},
        adjust_converter=with_indexer_on,
        converter_fault="it hashes with the last stop token, and transformers with the first",
        also=None,
    ),
    QWEN3_VL,
    QWEN3_VL.but(
        "published-rope", {"head_dim": 128} | sections(24, 20, 20, rope_theta=5e6), also=notes_still_pairs
    ),
    QWEN3_VL_MOE,
    QWEN3_VL_MOE.but(
        "output-major",
        publish=None,
        converter_fault="it takes the experts for input-major",
        converter_error="wrong shape",
    ),
    QWEN2_5_VL,
    QWEN2_VL,
]

REFUSED = [
    Refused(QWEN3_5_TEXT, {"rms_norm_eps": 0.03}, "ignored-setting", "rms_norm_eps", "wrong"),
    Refused(QWEN3_5_TEXT, {"linear_value_head_dim": 16}, "not-exportable", "linear_value_head_dim"),
    Refused(
        QWEN3_5_TEXT, {"output_gate_type": "sigmoid"}, "ignored-setting", "output_gate_type", edit_only=True
    ),
    Refused(QWEN3_5_TEXT, {"is_causal": False}, "ignored-setting", "is_causal", edit_only=True),
    Refused(QWEN3_5_TEXT, sections(2, 2), "not-exportable", "mrope_section", edit_only=True),
    Refused(QWEN3_NEXT, {"norm_topk_prob": False}, "ignored-setting", "norm_topk_prob", "wrong"),
    Refused(QWEN4_EXP_TEXT, {"output_gate_type": None}, "ignored-setting", "output_gate_type", "wrong"),
    Refused(QWEN4_EXP_TEXT, {"indexer_compress_ratio": 1}, "not-exportable", "indexer_compress_ratio"),
    Refused(QWEN4_EXP_TEXT, {"ple_layer_ids": [1, 3]}, "not-exportable", "ple_layer_ids"),
    Refused(QWEN4_EXP_TEXT, NGRAMS | {"ple_embed_dim": 48}, "not-exportable", "ple_embed_dim"),
    Refused(QWEN4_EXP_TEXT, NGRAMS | {"ngram_size": 9}, "not-exportable", "ngram_size"),
    Refused(QWEN3_VL, sections(14, 1, 1), "ignored-setting", "mrope_section", "wrong"),
    Refused(QWEN2_VL, {"rms_norm_eps": 3e-3}, "ignored-setting", "rms_norm_eps", "wrong"),
    Refused(QWEN2_VL, sections(2, 2, 2), "not-exportable", "mrope_section", edit_only=True),
]
