"""The larger families' GGUF rules, against the files that llama.cpp's converter writes."""

import inspect
import json
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from interop import large_models, packtool, upstream
from interop.cache import cached
from interop.large_models import CONFIGS, DEEPSEEK_V4, QWEN4_EXP

CONVERTER = Path(__file__).with_name("convert_weights.py")
ALL_SPARSE = {"mlp_only_layers": [], "decoder_sparse_step": 1}
SETTINGS = {
    # llama.cpp has no place for the windows of these two, nor for a Qwen layer without experts.
    "mixtral": CONFIGS["mixtral"] | {"sliding_window": None},
    "qwen2_moe": CONFIGS["qwen2_moe"] | ALL_SPARSE | {"use_sliding_window": False},
    "qwen3_moe": CONFIGS["qwen3_moe"] | ALL_SPARSE,
    "phi3": CONFIGS["phi3"],
    "gemma2": CONFIGS["gemma2"],
    "gemma3_text": CONFIGS["gemma3_text"] | {"sliding_window_pattern": 6, "num_hidden_layers": 7},
    # Rows of whole MXFP4 blocks.
    "deepseek_v4": DEEPSEEK_V4 | {"hidden_size": 96, "moe_intermediate_size": 64},
    # GGUF has one size for the linear heads, and llama.cpp one table and no biases.
    "qwen4_exp_text": QWEN4_EXP
    | {"linear_value_head_dim": 12, "ple_layer_ids": [2], "attention_bias": False},
}
PUBLISHERS_NAMES = {
    "model.": "",
    "embed_tokens": "embed",
    "hc_head.hc_": "hc_head_",
    "attn.norm": "attn.kv_norm",
}


def as_deepseek_publishes(folder):
    """The converter takes only the publisher's names, config keys and MXFP4 experts."""
    tensors = {}
    for file in folder.glob("model*"):
        stored = safetensors.torch.load(file.read_bytes()) if file.suffix == ".safetensors" else {}
        file.unlink()
        for key, tensor in stored.items():
            name = key
            for old, new in PUBLISHERS_NAMES.items():
                name = name.replace(old, new)
            tensors[name] = tensor
    for name in [name for name in tensors if ".experts." in name]:
        rows, columns = tensors[name].shape
        # No code is 8: ggml has 0 for E2M1's -0.
        tensors[name] = (
            torch.randint(0, 8, (rows, columns // 2)) + 16 * torch.randint(-7, 8, (rows, columns // 2))
        ).char()
        scales = torch.randint(115, 125, (rows, columns // 32), dtype=torch.uint8)
        tensors[name.replace(".weight", ".scale")] = scales.view(torch.float8_e8m0fnu)
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text()) | SETTINGS["deepseek_v4"]
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    dropped = ("rope_parameters", "layer_types", "mlp_layer_types", "compress_rates", "partial_rotary_factor")
    (folder / "config.json").write_text(json.dumps(large_models.without(config, *dropped)))


@pytest.fixture(scope="module")
def converted():
    def make(folder):
        torch.manual_seed(1)
        for family, settings in SETTINGS.items():
            large_models.save(family, settings, folder / family)
        as_deepseek_publishes(folder / "deepseek_v4")
        # The converter cuts Gemma 3's embedding to the number of its tokens.
        tokens = {str(number): number for number in range(SETTINGS["gemma3_text"]["vocab_size"])}
        (folder / "gemma3_text/tokenizer.json").write_text(
            json.dumps({"model": {"vocab": tokens}, "added_tokens": []})
        )
        upstream.run(
            sys.executable, CONVERTER, upstream.CONVERTER.parent, *(folder / family for family in SETTINGS)
        )

    code = (CONVERTER.read_text(), *map(inspect.getsource, (large_models.save, as_deepseek_publishes)))
    return cached("large-families", make, SETTINGS, code)


@pytest.mark.parametrize("family", SETTINGS)
def test_the_rules_accept_the_file_and_derive_the_same(family, converted):
    source, file = (
        packtool.run("measure", pack, "--strict", "--context", "131")
        for pack in (converted / family, converted / f"{family}.gguf")
    )
    assert (file["family_rules"], file["findings"]) == (True, [])
    if family == "qwen4_exp_text":
        # The converter does not know transformers' word for a layer with an indexer, and writes ratio 0.
        source["layer_kinds"][1] |= {"attention": "full", "ratio": None, "top_k": None}
    for key in ("parameters", "layer_kinds", "cache"):
        assert file[key] == source[key]


# Some of Qwen4Exp's GGUF tensors keep their own names.
@pytest.mark.parametrize("family", [family for family in SETTINGS if family != "qwen4_exp_text"])
def test_the_file_gives_the_checkpoints_tensors(family, converted):
    source, file = converted / family, converted / f"{family}.gguf"
    assert packtool.tensor_shapes(file) == packtool.tensor_shapes(source)
    compared = packtool.run("diff", source, file, "--allow=different-setting")["diff"]
    assert sum(compared["counts"].values()) == len(packtool.tensor_shapes(source))
    # The converter drops these without a word.
    assert set(compared["deciding"]) <= {"norm_topk_prob", "query_pre_attn_scalar"}


@pytest.mark.parametrize("family", SETTINGS)
def test_import_verify_restore(family, converted, tmp_path):
    file, container = converted / f"{family}.gguf", tmp_path / "model.pack"
    report = packtool.run("import", file, "-o", container, "--strict")
    assert packtool.verify_fully(container)["content_id"] == report["content_id"]
    packtool.run("restore", container, "-o", tmp_path / "restored")
    assert (tmp_path / "restored" / file.name).read_bytes() == file.read_bytes()
