"""A whole real model as a GPTQ pack and as an EXL3 pack. Both round to nearest, with no calibration."""

import json
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from interop import container_codecs
from interop.cache import cached

Floats = NDArray[np.float32]
Parts = dict[str, NDArray[Any]]

GROUP = 64
HADAMARD = (1.0 - 2 * (np.bitwise_count(np.arange(128)[:, None] & np.arange(128)) & 1)).astype(
    np.float32
) / 128**0.5


def write_pack(
    source: Path, folder: Path, encode: Callable[[Floats], Parts], settings: dict[str, Any]
) -> None:
    stored = {}
    for name, tensor in safetensors.torch.load_file(source / "model.safetensors").items():
        if not name.endswith("_proj.weight"):
            stored[name] = tensor
            continue
        for part, values in encode(tensor.float().numpy()).items():
            stored[name.removesuffix("weight") + part] = torch.from_numpy(np.array(values, order="C"))
    safetensors.torch.save_file(stored, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((source / "config.json").read_text()) | {"quantization_config": settings}
    (folder / "config.json").write_text(json.dumps(config))
    for file in source.glob("tokenizer*"):
        shutil.copy(file, folder)


def in_words(fields: Floats) -> NDArray[np.int32]:
    """Eight 4-bit fields of the last axis to a word, the first lowest."""
    shifted = fields.astype(np.uint32).reshape(len(fields), -1, 8) << np.arange(0, 32, 4, dtype=np.uint32)
    words: NDArray[np.uint32] = shifted.sum(2, np.uint32)
    return words.view(np.int32)


def encode_gptq(weight: Floats) -> Parts:
    groups = weight.reshape(len(weight), -1, GROUP)
    low, high = groups.min(2, keepdims=True), groups.max(2, keepdims=True)
    scales = ((high - low) / 15).astype(np.float16)
    # The first version stores each zero point less 1.
    zeros = np.round(-low / scales).clip(1, 15)
    codes = (np.round(groups / scales) + zeros).clip(0, 15).reshape(weight.shape)
    return {
        "qweight": in_words(codes).T,
        "qzeros": in_words(zeros[..., 0].T - 1),
        "scales": scales[..., 0].T,
        "g_idx": np.arange(weight.shape[1], dtype=np.int32) // GROUP,
    }


def gptq(source: Path) -> Path:
    def make(folder: Path) -> None:
        settings = {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "sym": False, "desc_act": False}
        write_pack(source, folder, encode_gptq, settings)

    return cached("whole/gptq", make, source, Path(__file__).read_text())


@cache
def tables() -> tuple[Floats, NDArray[np.uint8]]:
    """The value of each symbol after each symbol, and the best one for finely stepped targets."""
    book = container_codecs.codebook("mul1").astype(np.float32).reshape(256, 256)
    grid = np.linspace(-4, 4, 8193, dtype=np.float32)
    return book, np.stack([np.abs(row - grid[:, None]).argmin(1) for row in book]).astype(np.uint8)


def greedy_symbols(targets: Floats) -> NDArray[np.uint8]:
    """For tiles [256 positions, count]. At 8 bits a state is the last symbol and this one."""
    book, best = tables()
    steps = np.round((targets + 4) * 1024).clip(0, 8192).astype(np.int16)
    symbols = np.zeros(targets.shape, np.uint8)
    for position in range(255):
        symbols[position] = best[symbols[position - 1], steps[position]]
    closing = (book[symbols[254]] - targets[255, :, None]) ** 2
    symbols[255] = (closing + (book.T[symbols[0]] - targets[0, :, None]) ** 2).argmin(1)
    return symbols


def encode_exl3(weight: Floats) -> Parts:
    random = np.random.default_rng(1)
    a = np.pad(weight.T, [(0, -size % 128) for size in weight.T.shape])
    k, n = a.shape
    column_rms = np.sqrt((a**2).mean(0))
    svh = (random.choice([-1, 1], n) * column_rms / column_rms.mean()).astype(np.float16)
    a = ((a / np.where(svh == 0, 1, svh)).reshape(-1, 128) @ HADAMARD).reshape(k, n)
    row_rms = np.sqrt((a**2).mean(1))
    suh = (random.choice([-1, 1], k) * np.where(row_rms == 0, 0.1, row_rms) / 0.6).astype(np.float16)
    a = HADAMARD @ (a / suh[:, None]).reshape(-1, 128, n)

    p = np.arange(256)
    inputs, outputs = (p & 1) + 2 * (p >> 3 & 3) + 8 * (p >> 1 & 1), (p >> 5) + 8 * (p >> 2 & 1)
    tiles = a.reshape(k // 16, 16, n // 16, 16)[:, inputs, :, outputs].reshape(256, -1)
    words = greedy_symbols(tiles).T.reshape(k // 16, n // 16, 64, 4)[..., ::-1]
    trellis = np.ascontiguousarray(words).view(np.int16).reshape(k // 16, n // 16, 128)
    return {
        "trellis": trellis,
        "suh": suh,
        "svh": svh,
        "mul1": np.array(0x83DCD12D, np.uint32).view(np.int32),
    }


def exl3(source: Path) -> Path:
    def make(folder: Path) -> None:
        write_pack(source, folder, encode_exl3, {"quant_method": "exl3", "bits": 8, "codebook": "mul1"})

    return cached("whole/exl3", make, source, Path(__file__).read_text())
