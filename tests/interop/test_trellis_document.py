"""The trellis codec's documents, by way of the second reader. Any bytes are a valid tile."""

import json

import numpy as np
import pytest
import safetensors.numpy

from interop.round_trip import assert_document_suffices

MARKERS = {"mcg": 0xCBAC1FED, "mul1": 0x83DCD12D}
MLP = "model.layers.0.mlp"


def layer(module, inputs, outputs, bits=3, codebook="3inst", signs=()):
    random = np.random.default_rng(list(module.encode()))
    shape = (inputs // 16, outputs // 16, int(16 * bits))
    tensors = {"trellis": random.integers(-(2**15), 2**15, shape, np.int16)}
    for side, size in (("su", inputs), ("sv", outputs)):
        if side in signs:
            tensors[side] = random.integers(-(2**15), 2**15, size // 16, np.int16)
        else:
            tensors[f"{side}h"] = random.normal(0, 0.1, size).astype(np.float16)
    if codebook in MARKERS:
        tensors[codebook] = np.array(MARKERS[codebook], np.uint32).view(np.int32)
    return {f"{module}.{name}": tensor for name, tensor in tensors.items()}


def restored(folder, tensors, **config):
    pack = folder / "pack"
    pack.mkdir()
    safetensors.numpy.save_file(tensors, pack / "model.safetensors")
    (pack / "config.json").write_text(json.dumps({"quantization_config": {"quant_method": "exl3"}, **config}))
    return assert_document_suffices(pack, folder / "model.pack")


@pytest.mark.parametrize(("bits", "codebook"), [(1, "3inst"), (3, "mcg"), (8, "mul1"), (2.5, "mul1")])
def test_rates_and_codebooks(bits, codebook, tmp_path):
    (tensor,) = restored(tmp_path, layer(f"{MLP}.up_proj", 256, 384, bits, codebook)).tensors
    assert (tensor["type"], tensor["shape"]) == (f"K{bits}-{codebook}", [384, 256])


@pytest.mark.parametrize(("signs", "flags"), [(["su"], 1), (["sv"], 2), (["su", "sv"], 3)])
def test_legacy_signs(signs, flags, tmp_path):
    container = restored(tmp_path, layer(f"{MLP}.up_proj", 256, 384, signs=signs))
    assert container.records[-1]["params"][0] == flags


def test_slices_and_padding(tmp_path):
    tensors = {f"{MLP}.gate_proj.weight": np.pad(np.ones((500, 200), np.float16), ((0, 12), (0, 56)))}
    for number in range(2):
        tensors |= layer(f"{MLP}.up_proj.slice.{number}", 256, 256)
        tensors |= layer(f"{MLP}.down_proj.slice.{number}", 256, 256)
    container = restored(tmp_path, tensors, hidden_size=200, intermediate_size=500)
    assert sorted(tensor["shape"] for tensor in container.tensors) == [[200, 500]] * 2 + [[500, 200]] * 3
    assert "padded-rows" in {record.get("layout") for record in container.records}


def test_biases_of_slices(tmp_path):
    tensors = layer(f"{MLP}.gate_proj", 128, 256)
    for number in range(2):
        tensors |= layer(f"{MLP}.up_proj.slice.{number}", 128, 128)
        tensors[f"{MLP}.up_proj.slice.{number}.bias"] = np.full(128, number + 1, np.float16)
    container = restored(tmp_path, tensors, hidden_size=128, intermediate_size=256)
    assert "joined" in {record.get("layout") for record in container.records}
