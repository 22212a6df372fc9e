"""Inkling 2, with and without its loop."""

import json
from dataclasses import replace

from interop import packtool
from interop.case import REORDERED, Case, Checkpoint, Config, Refused
from interop.trial import Trial, gguf_keys

# The clips, caps and floor are small enough to act on 40 tokens.
TEXT: Config = {
    "num_hidden_layers": 4,
    "layer_types": ["hybrid_sliding", "hybrid", "hybrid_sliding", "hybrid"],
    "n_layers_per_attn_res_block": 2,
    "unpadded_vocab_size": 101,
    "head_dim": 32,
    "swa_head_dim": 16,
    "swa_num_attention_heads": 4,
    "swa_num_key_value_heads": 1,
    "sliding_window_size": 7,
    "d_rel": 8,
    "rel_extent": 11,
    "conv_kernel_size": 3,
    "qk_l2_clip_threshold": 2.5,
    "rel_l2_clip_threshold": 1.5,
    "log_scaling_n_floor": 9,
    "log_scaling_alpha": 0.3,
    "n_routed_experts": 5,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "route_scale": 2.5,
    "mlp_gate_softcap": 1.25,
    "mlp_up_softcap": 1.75,
    "final_logit_softcapping": 3.0,
}
LOOPED: Config = TEXT | {
    "num_hidden_layers": 7,
    "layer_types": ["hybrid" if layer in (0, 3, 6) else "hybrid_sliding" for layer in range(7)],
    "rms_norm_eps": 1e-6,
    "loop_layer_index_start": 2,
    "loop_layer_index_end": 6,
    "loop_num_passes": 3,
    "loop_gate_rank": 12,
}
VISION = {
    "model_type": "inkling2_vision",
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "text_hidden_size": 96,
    "projection_hidden_dim": 16,
    "posemb_grid_size": 2,
    "patch_size": 2,
}


def as_published(checkpoint: Checkpoint) -> None:
    text = checkpoint.text_config
    kinds = text.pop("layer_types")
    text["local_layer_ids"] = [layer for layer, kind in enumerate(kinds) if kind == "hybrid_sliding"]
    text["sconv_kernel_size"] = text.pop("conv_kernel_size")
    text["intermediate_size"] = text.pop("moe_intermediate_size")
    text["model_max_length"] = text.pop("max_position_embeddings")
    text["loop_config"] = {
        "core_start": text.pop("loop_layer_index_start"),
        "core_end": text.pop("loop_layer_index_end"),
        "num_passes": text.pop("loop_num_passes"),
        "gate_rank": text.pop("loop_gate_rank"),
        "is_varloop": False,
    }
    text |= {"q_bias": False, "o_bias": False, "n_shared_experts": 0, "use_gate_bias": True}
    checkpoint.config["mtp_config"] = {"num_hidden_layers": 3}


def check_padded_vocabulary(trial: Trial) -> None:
    """llama.cpp needs a token for each unpadded row and none for the rest, so this export has a tokenizer."""
    (trial.folder / "padded").mkdir()
    padded = Trial(
        replace(trial.case, settings=trial.case.settings | {"vocab_size": 112}), trial.folder / "padded"
    )
    letters = [chr(code) for code in (*range(33, 127), *range(161, 167))]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    vocabulary = {token: number for number, token in enumerate([*letters, "ab"])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]}
    tokenizer = {"model": model, "pre_tokenizer": byte_level, "decoder": byte_level, "added_tokens": []}
    (padded.source / "tokenizer.json").write_text(json.dumps(tokenizer))
    file, folder = padded.place("ours", ".gguf"), padded.place("back")
    packtool.run("export", padded.source, "-o", file, "--type", "f32")
    assert len(gguf_keys(file)["tokenizer.ggml.tokens"]) == 101
    assert padded.error_in_llama_cpp(file) <= REORDERED
    packtool.run("export", file, "--to", "safetensors", "-o", folder)
    assert padded.error_in_transformers(folder) <= REORDERED


PLAIN = Case("inkling2_text", "inkling2", "plain", TEXT, REORDERED, also=check_padded_vocabulary)
LOOP = Case(
    "inkling2_loop",
    "inkling2_loop",
    "published",
    LOOPED,
    REORDERED,
    outer={"vision_config": VISION},
    publish=as_published,
)

CASES = [PLAIN, LOOP]

REFUSED = [
    Refused(PLAIN, {"scoring_func": "relu"}, "ignored-setting", "scoring_func", "wrong"),
    Refused(PLAIN, {"conv_kernel_size": 1}, "unloadable", "conv_kernel_size", "fails"),
    Refused(PLAIN, {"log_scaling_alpha": -0.1}, "unloadable", "log_scaling_alpha", edit_only=True),
    Refused(PLAIN, {"unpadded_vocab_size": 102}, "bad-config", "unpadded_vocab_size", edit_only=True),
    Refused(PLAIN, {"use_value_norm_no_gamma": False}, "ignored-setting", "no_gamma", edit_only=True),
    Refused(LOOP, {"rms_norm_eps": 0.1}, "ignored-setting", "rms_norm_eps", "wrong"),
    Refused(LOOP, {"n_layers_per_attn_res_block": 4}, "unloadable", "attn_res_block", edit_only=True),
    Refused(LOOP, {"loop_config": {"core_end": 8}}, "bad-config", "core", edit_only=True),
    Refused(
        LOOP,
        {"loop_config": {"core_start": 2, "core_end": 6, "gate_rank": 12, "num_passes": 200}},
        "unloadable",
        "passes",
        edit_only=True,
    ),
]
