"""Affine weights and scaled floats, by MLX."""

import importlib
from functools import partial
from typing import Any

import numpy as np
import torch

from interop.conventions.shared import Case, Config, Packed

# After torch, which needs a newer C++ library than the one that MLX would load.
mx = importlib.import_module("mlx.core")

DTYPES = {
    mx.bfloat16: torch.bfloat16,
    mx.float16: torch.float16,
    mx.float32: torch.float32,
    mx.uint8: torch.uint8,
    mx.uint32: torch.uint32,
}


def to_torch(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array.view(mx.uint8))).view(DTYPES[array.dtype])


def pack(settings: Config, dtype: Any, weight: torch.Tensor) -> Packed:
    codes, *factors = mx.quantize(mx.array(weight.float().numpy()).astype(dtype), **settings)
    stored = dict(zip(("weight", "scales", "biases"), map(to_torch, (codes, *factors)), strict=False))
    if settings["mode"] == "affine":
        factors = [factor.astype(mx.float32) for factor in factors]
    return stored, to_torch(mx.dequantize(codes, *factors, **settings, dtype=mx.float32))


def write(name: str, mode: str, bits: int, group_size: int, dtype: Any) -> None:
    settings = {"group_size": group_size, "bits": bits, "mode": mode}
    case = Case(name).add_matrices(partial(pack, settings, dtype), columns=group_size)
    # MLX's own writer does not align the data.
    file = str(case.save(settings, quantization=settings).folder / "model.safetensors")
    arrays = mx.load(file)
    mx.eval(arrays)
    mx.save_safetensors(file, arrays, {"format": "mlx"})


for bits in (2, 3, 4, 5, 6, 8):
    write(f"{bits}-bit", "affine", bits, 64, mx.bfloat16)
write("4-bit-float16", "affine", 4, 32, mx.float16)
write("8-bit-float32", "affine", 8, 128, mx.float32)
write("mxfp4", "mxfp4", 4, 32, mx.bfloat16)
write("nvfp4", "nvfp4", 4, 16, mx.bfloat16)
write("mxfp8", "mxfp8", 8, 32, mx.bfloat16)
