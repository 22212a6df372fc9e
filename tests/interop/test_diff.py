"""`diff` against NumPy, on weights that upstream's own code converted and decoded."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch

from interop import canonical, npu_packs, packtool, real_models, tiny_models
from interop.real_models import GPT2, SMOLLM2


def diff(a, b, *options, status=0):
    return packtool.run("diff", a, b, *options, status=status)["diff"]


def assert_figures(entry, a, b):
    a, b = (np.asarray(values, np.float64).ravel() for values in (a, b))
    assert entry["differing_values"] == np.count_nonzero(a != b), entry
    assert (entry["status"] == "different") == (entry["differing_values"] > 0), entry
    assert entry["relative_rms"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), rel=1e-7), entry
    assert entry["largest_error"] == pytest.approx(np.abs(a - b).max(), rel=1e-7), entry
    assert entry["cosine"] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=2e-9), entry


@pytest.mark.parametrize("model", [SMOLLM2, GPT2], ids=lambda model: model.name)
def test_a_quantised_model_has_numpys_figures(model):
    source, quantised = real_models.published(model), real_models.quantized(model, "Q4_K_M")
    found = diff(source, quantised, status=1)
    entries = {entry["name"]: entry for entry in found["tensors"]}
    originals = dict(canonical.checkpoint_tensors(source))
    assert entries.keys() == originals.keys()
    for name, values in canonical.gguf_tensors(quantised, originals):
        assert_figures(entries.pop(name), originals[name], values)
    assert not entries
    assert found["config"] == []

    errors = [entry["relative_rms"] for entry in found["tensors"]]
    assert errors == sorted(errors, reverse=True)
    assert len(found["layers"]) == (30 if model is SMOLLM2 else 12)
    diff(source, quantised, "--tolerance", str(errors[0] * 1.001))
    diff(source, quantised, "--tolerance", str(errors[0] * 0.999), status=1)


def test_the_converters_f32_file_equals_its_source():
    counts = diff(real_models.published(GPT2), real_models.converted(GPT2, "f32"), "--strict")["counts"]
    assert counts["identical"] == sum(counts.values()) == 148


def test_splitting_and_swapping_bytes_change_nothing():
    for a, b in (
        (real_models.quantized(SMOLLM2, "Q4_K_M"), real_models.split(SMOLLM2)),
        (real_models.quantized(SMOLLM2, "Q8_0"), real_models.big_endian(SMOLLM2)),
    ):
        assert diff(a, b, "--strict")["counts"]["identical"] == 272


def test_an_npu_packs_head_is_compared_with_the_tied_embedding(tmp_path):
    source = real_models.published(SMOLLM2)
    pack = npu_packs.build(tmp_path / "pack", "--from", source, "--no-second-copy")
    entries = {entry["name"]: entry for entry in diff(source, pack, "--tolerance", "0.3")["tensors"]}
    originals = dict(canonical.checkpoint_tensors(source))
    assert entries.keys() == {*originals, "lm_head.weight"}
    for name in (
        "lm_head.weight",
        "model.layers.7.mlp.up_proj.weight",
        "model.layers.29.self_attn.k_proj.weight",
    ):
        assert_figures(
            entries[name], originals[entries[name]["a"].get("tied_to", name)], packtool.dump(pack, name)
        )


def test_experts_are_told_apart_however_they_are_stacked(tmp_path):
    settings = {
        "num_experts": 5,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 20,
        "norm_topk_prob": True,
    }
    source = tiny_models.save(tiny_models.Tiny("qwen3_moe", "experts", settings), tmp_path / "source")
    stacked = tmp_path / "model.gguf"
    packtool.run("export", source, "--to", "gguf", "--no-tokenizer", "-o", stacked)
    assert diff(source, stacked)["config"] == []

    tensors = safetensors.torch.load_file(source / "model.safetensors")
    name = "model.layers.1.mlp.experts.3.up_proj.weight"
    original = tensors[name].numpy().copy()
    tensors[name] += torch.linspace(0, 1, original.size).reshape(original.shape)
    safetensors.torch.save_file(tensors, source / "model.safetensors")
    config = json.loads((source / "config.json").read_text())
    config["rope_parameters"]["rope_theta"] = 123
    (source / "config.json").write_text(json.dumps(config))

    found = diff(stacked, source, status=1)
    assert found["counts"]["identical"] == len(tensors) - 1
    assert found["tensors"][0]["name"] == name
    assert_figures(found["tensors"][0], original, tensors[name])
    assert found["config"] == [{"key": "rope_theta", "a": 10000, "b": 123}]
