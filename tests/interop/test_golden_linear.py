"""golden linear and its tolerance, against PyTorch, the codecs' own decoders and the mistakes of a port."""

import copy

import gguf
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
import transformers

from interop import ggml, quantised
from interop.golden_packs import Golden
from interop.real_models import GPT2, SMOLLM2, published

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


def test_the_two_cases_that_the_manual_excludes_do_fail(tmp_path):
    torch.manual_seed(0)
    tensors = {"cancelling": torch.rand(50, 4096), "tiny": 3e-6 * torch.randn(50, 4096)}
    tensors["cancelling"][:, 2048:] *= -1
    pack, x = tmp_path / "m.safetensors", torch.rand(3, 4096)
    safetensors.torch.save_file(tensors, pack)
    safetensors.torch.save_file({"x": x}, tmp_path / "input")

    def in_order(golden):
        return torch.from_numpy(
            np.cumsum((golden["x"][:, None] * tensors["cancelling"]).numpy(), -1)[..., -1]
        )

    golden = Golden(tmp_path, pack, "linear", "--tensor", "cancelling", "--input", tmp_path / "input")
    assert golden.first_failure({"y": in_order(golden)}) == "y"
    golden = Golden(tmp_path, pack, "linear", "--tensor", "cancelling")
    golden.assert_passes({"y": in_order(golden)})

    golden = Golden(tmp_path, pack, "linear", "--tensor", "tiny")
    assert golden.first_failure({"y": golden["x"].half() @ tensors["tiny"].half().T}) == "y"
    golden.assert_passes({"y": golden["x"].bfloat16() @ tensors["tiny"].bfloat16().T})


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


def assert_is_the_product(golden, weight):
    exact = golden["x"].double() @ torch.from_numpy(weight).double().T
    assert exact.any()
    assert ((golden["y"] - exact).abs() <= 1e-13 * golden["y.scale"]).all()


GGML_TYPES = [type_ for type_ in ggml.TYPES.values() if ggml.FROM_SOURCE.decoder(type_)]


@pytest.mark.parametrize("type_", GGML_TYPES, ids=lambda type_: type_.name)
def test_ggml_types_agree_with_libggml(type_, tmp_path):
    count = 9 * 4096 // type_.block_elements
    blocks = np.random.default_rng(type_.id).integers(0, 256, (4 * count, type_.block_bytes), np.uint8)
    modest = (np.abs(ggml.FROM_SOURCE.decode(type_, blocks)) < 1e6).all(1)
    rows = blocks[modest][:count].reshape(9, -1)
    ggml.write_gguf(tmp_path / "m.gguf", type_, {"w": rows})
    golden = Golden(tmp_path, tmp_path / "m.gguf", "linear", "--tensor", "w")
    assert_is_the_product(golden, ggml.FROM_SOURCE.decode(type_, rows))


@pytest.mark.parametrize(
    ("package", "case"),
    [
        ("autogptq", "3-bit-act-order"),
        ("gptqmodel", "v2-4-bit-act-order"),
        ("autoawq", "group-32"),
        ("compressed_tensors", "4-bit-asymmetric"),
        ("compressed_tensors", "mxfp4"),
        ("mlx", "6-bit"),
        ("modelopt", "nvfp4"),
        ("transformers", "fp8-block"),
        ("transformers", "deepseek-v4"),
        ("bitsandbytes", "nested-bfloat16"),
    ],
)
def test_quantised_checkpoints_agree_with_their_packages(package, case, tmp_path):
    pack = quantised.checkpoint(package, case)
    matrices = {name: values for name, values in quantised.expected(pack).items() if values.ndim == 2}
    assert matrices
    for name, weight in matrices.items():
        assert_is_the_product(Golden(tmp_path, pack, "linear", "--tensor", name), weight)


@pytest.mark.parametrize(
    ("model", "modules"),
    [
        (GPT2, ["h.0.attn.c_attn", "h.2.mlp.c_proj", "h.11.attn.c_proj"]),
        (SMOLLM2, ["model.layers.0.self_attn.q_proj", "model.layers.11.mlp.down_proj"]),
    ],
    ids=["gpt2", "smollm2"],
)
@torch.no_grad()
def test_real_layers_pass_on_their_real_activations(model, modules, tmp_path, record_property):
    """Those have outliers thousands of times the rest, which seeded inputs do not."""
    pack = published(model)
    network = transformers.AutoModel.from_pretrained(pack, dtype=torch.float32)
    layers = {name: network.get_submodule(name.removeprefix("model.")) for name in modules}
    inputs = {}
    for layer in layers.values():
        layer.register_forward_pre_hook(lambda layer, arguments: inputs.setdefault(layer, arguments))
    network(torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 13]]))
    for name, layer in layers.items():
        (x,) = inputs[layer]
        safetensors.torch.save_file({"x": x.contiguous()}, tmp_path / "input")
        golden = Golden(tmp_path, pack, "linear", "--tensor", name, "--input", tmp_path / "input")
        for dtype in DTYPES:
            share = golden.assert_passes({"y": copy.deepcopy(layer).to(dtype).forward(x.to(dtype))})
            record_property(f"real, {dtype}", share)
            assert share < 0.7, (name, dtype)


def test_activations_in_q8_0_pass_the_tolerance_that_the_manual_gives(tmp_path, record_property):
    pack, weight, bias = write_layer(tmp_path, 4096)
    golden = Golden(tmp_path, pack, "linear", "--tensor", "m")
    kind = gguf.GGMLQuantizationType.Q8_0
    x = torch.from_numpy(gguf.quants.dequantize(gguf.quants.quantize(golden["x"].numpy(), kind), kind))
    record_property("Q8_0", golden.assert_passes({"y": x @ weight.T + bias}, "--tolerance", "0.03"))
    assert golden.first_failure({"y": x @ weight.T + bias}) == "y"


def test_the_file_is_enough_to_judge_an_engine_without_packtool(tmp_path):
    pack, weight, bias = write_layer(tmp_path, 512)
    path = Golden(tmp_path, pack, "linear", "--tensor", "m", "--precision", "bf16").path
    with safetensors.safe_open(path, "pt") as file:
        allowed = float(file.metadata()["tolerance"]) * file.get_tensor("y.scale")
        x, y = file.get_tensor("x"), file.get_tensor("y")
    mine = x.bfloat16() @ weight.bfloat16().T
    assert ((mine + bias - y).abs() <= allowed).all()
    assert not ((mine - y).abs() <= allowed).all()
