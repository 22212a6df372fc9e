"""A case's checkpoint in GPTQ, AWQ or MLX, with random codes, beside a plain one that has the same values."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from interop.case import Checkpoint, Config
from interop.quantised_models import Floats, in_words

GROUP = 64
# The field of a word that holds each of AWQ's eight outputs is at this place in the list.
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]
# The norms to which mlx-lm adds 1 in Qwen3.5.
SHIFTED_BY_MLX = r"(layernorm|model\.norm|q_norm|k_norm)\.weight$"

Parts = dict[str, NDArray[Any]]
# From codes [N, K], and zero points and scales [N, groups], to the stored parts and each group's offset.
Packer = Callable[[Floats, Floats, NDArray[np.float16]], tuple[Parts, Floats]]


def gptq(codes: Floats, zeros: Floats, scales: NDArray[np.float16]) -> tuple[Parts, Floats]:
    """The first version stores each zero point less 1."""
    parts: Parts = {
        "qweight": in_words(codes).T,
        "qzeros": in_words(zeros.T - 1),
        "scales": scales.T,
        "g_idx": np.arange(codes.shape[1], dtype=np.int32) // GROUP,
    }
    return parts, -zeros * scales.astype(np.float32)


def awq(codes: Floats, zeros: Floats, scales: NDArray[np.float16]) -> tuple[Parts, Floats]:
    def packed(fields: Floats) -> NDArray[np.int32]:
        return in_words(fields.T.reshape(fields.shape[1], -1, 8)[:, :, AWQ_ORDER])

    parts: Parts = {"qweight": packed(codes), "qzeros": packed(zeros), "scales": scales.T}
    return parts, -zeros * scales.astype(np.float32)


def mlx(codes: Floats, zeros: Floats, scales: NDArray[np.float16]) -> tuple[Parts, Floats]:
    biases = (-(zeros - 0.4) * scales).astype(np.float16)
    return {"weight": in_words(codes).view(np.uint32), "scales": scales, "biases": biases}, biases.astype(
        np.float32
    )


SIZES = {"bits": 4, "group_size": GROUP}
METHODS: dict[str, tuple[Packer, Config]] = {
    "gptq": (gptq, {"quantization_config": SIZES | {"quant_method": "gptq", "sym": True, "desc_act": False}}),
    "awq": (
        awq,
        {"quantization_config": SIZES | {"quant_method": "awq", "version": "gemm", "zero_point": True}},
    ),
    "mlx": (mlx, {"quantization_config": SIZES, "quantization": SIZES}),
}


def as_mlx_lm_saves(checkpoint: Checkpoint) -> None:
    tensors = checkpoint.tensors
    for name in list(tensors):
        if ".experts.0." in name:
            count = checkpoint.text_config["n_routed_experts"]
            stack = [
                tensors.pop(name.replace(".experts.0.", f".experts.{number}.")) for number in range(count)
            ]
            tensors[name.replace(".experts.0.", ".switch_mlp.")] = torch.stack(stack)
        elif name.endswith("conv1d.weight"):
            tensors[name] = tensors[name].transpose(1, 2)
        elif checkpoint.config["model_type"].startswith("qwen3_5") and re.search(SHIFTED_BY_MLX, name):
            tensors[name] = tensors[name] + 1


def quantise(plain: Checkpoint, method: str) -> Checkpoint:
    """Changes the plain checkpoint's matrices to the values that the codes stand for."""
    pack, settings = METHODS[method]
    result, random = Checkpoint(plain.config | settings, {}), np.random.default_rng(1)
    for name, tensor in plain.tensors.items():
        if "_proj" not in name or len(tensor) % 8 != 0:
            result.tensors[name] = tensor
            continue
        rows, columns = tensor.shape
        lowest, highest = (8, 8) if method == "gptq" else (6, 10)
        zeros = random.integers(lowest, highest + 1, (rows, columns // GROUP)).astype(np.float32)
        codes = random.normal(zeros.repeat(GROUP, 1), 3).round().clip(0, 15).astype(np.float32)
        scales = random.uniform(0.002, 0.006, zeros.shape).astype(np.float16)
        parts, offsets = pack(codes, zeros, scales)
        for part, values in parts.items():
            result.tensors[name.removesuffix("weight") + part] = torch.from_numpy(values.copy())
        plain.tensors[name] = torch.from_numpy(codes * scales.repeat(GROUP, 1) + offsets.repeat(GROUP, 1))
    if method == "mlx":
        as_mlx_lm_saves(result)
    return result
