"""golden linear and its tolerance, against PyTorch, the gguf package and the mistakes of a port."""

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

from interop.golden_packs import Golden

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def write_layer(folder, inputs, kind="normal"):
    """Rows of very different sizes, as in a real model."""
    torch.manual_seed(inputs)
    weight = torch.randn(300, inputs) * torch.logspace(-3, -1, 300)[:, None]
    if kind == "positive":
        weight = weight.abs()
    if kind == "outliers":
        weight[:, ::97] *= 100
    bias = weight.std(1) * inputs**0.5 * torch.randn(300)
    safetensors.torch.save_file({"m.weight": weight, "m.bias": bias}, folder / "m.safetensors")
    return folder / "m.safetensors", weight, bias


@pytest.mark.parametrize("kind", ["normal", "positive", "outliers"])
@pytest.mark.parametrize("inputs", [7, 4096, 16384])
def test_honest_engines_pass(inputs, kind, tmp_path, record_property):
    pack, weight, bias = write_layer(tmp_path, inputs, kind)
    x = torch.rand(6, inputs) if kind == "positive" else torch.randn(6, inputs)
    safetensors.torch.save_file({"x": x}, tmp_path / "input")
    golden = Golden(tmp_path, pack, "linear", "--tensor", "m", "--input", tmp_path / "input")
    exact = torch.nn.functional.linear(x.double(), weight.double(), bias.double())
    assert ((golden["y"] - exact).abs() <= 1e-13 * golden["y.scale"]).all()

    engines = {
        str(dtype): torch.nn.functional.linear(x.to(dtype), weight.to(dtype), bias.to(dtype))
        for dtype in DTYPES
    }
    engines["the bias after rounding"] = x.bfloat16() @ weight.bfloat16().T + bias.bfloat16()
    # The worst order that an engine would sum in.
    engines["one term after another"] = (
        torch.from_numpy(np.cumsum((x[:, None] * weight).numpy(), -1)[..., -1]) + bias
    )
    for engine, y in engines.items():
        share = golden.assert_passes({"y": y})
        record_property(engine, share)
        assert share < 0.7, engine
    assert golden.first_failure({"y": engines["torch.float16"].float()}) == "y"
    assert golden.first_failure({"y": engines["torch.bfloat16"].float()}, "--precision", "f16") == "y"


def test_mistakes_fail_even_the_bf16_tolerance(tmp_path):
    pack, weight, bias = write_layer(tmp_path, 4096)
    golden = Golden(tmp_path, pack, "linear", "--tensor", "m")
    x = golden["x"]
    running = bias.bfloat16()
    for column in range(4096):
        running = running + (x[:, column, None] * weight[:, column]).bfloat16()
    one_group = weight.clone()
    one_group[0, :128] *= 2
    wrong = {
        "no bias": x @ weight.T,
        "the last column dropped": x[:, :-1] @ weight[:, :-1].T + bias,
        "nibbles swapped": x @ weight.unflatten(1, (-1, 2)).flip(-1).flatten(1).T + bias,
        "rows interleaved": x @ weight.unflatten(0, (-1, 2, 30)).transpose(1, 2).flatten(0, 2).T + bias,
        "read as [in, out]": x @ weight.reshape(4096, 300) + bias,
        "one wrong scale in the smallest row": x @ one_group.T + bias,
        "summed in bf16": running,
    }
    for mistake, y in wrong.items():
        assert golden.first_failure({"y": y}, "--precision", "bf16") == "y", mistake


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_1", "Q8_0", "TQ2_0", "MXFP4"])
def test_ggml_types_agree_with_the_gguf_package(kind, tmp_path):
    kind = gguf.GGMLQuantizationType[kind]
    blocks = gguf.quants.quantize(np.random.default_rng(0).normal(size=(50, 4096)).astype(np.float32), kind)
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "none")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    golden = Golden(tmp_path, tmp_path / "m.gguf", "linear", "--tensor", "w")
    golden.assert_passes({"y": golden["x"] @ torch.from_numpy(gguf.quants.dequantize(blocks, kind)).T})


def test_the_file_is_enough_to_judge_an_engine_without_packtool(tmp_path):
    pack, weight, bias = write_layer(tmp_path, 512)
    path = Golden(tmp_path, pack, "linear", "--tensor", "m", "--precision", "bf16").path
    with safetensors.safe_open(path, "pt") as file:
        allowed = float(file.metadata()["tolerance"]) * file.get_tensor("y.scale")
        x, y = file.get_tensor("x"), file.get_tensor("y")
    mine = x.bfloat16() @ weight.bfloat16().T
    assert ((mine + bias - y).abs() <= allowed).all()
    assert not ((mine - y).abs() <= allowed).all()
