"""Integer, FP8 and FP4 formats, by compressed-tensors."""

from functools import partial
from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor, ModelCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationConfig,
    QuantizationScheme,
    dequantize,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

from interop.conventions.shared import Case, Packed, Tensors, common_codes


def observe(weight: torch.Tensor, arguments: Any) -> Tensors:
    """What a min-max observer gives the compressor."""
    if arguments.strategy == "tensor":
        low, high = weight.min().reshape(1), weight.max().reshape(1)
    else:
        rows, columns = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
        padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % columns, 0, -len(weight) % rows))
        blocks = padded.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
        low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    state = {"weight": weight}
    if arguments.strategy == "tensor_group":
        state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
    scale, zero_point = calculate_qparams(low, high, arguments, state.get("weight_global_scale"))
    return state | {"weight_scale": scale, "weight_zero_point": zero_point}


def pack(format_: str, scheme: Any, common: bool, weight: torch.Tensor) -> Packed:
    compressor = BaseCompressor.get_value_from_registry(format_)
    if common:
        rounded, scales, zeros = common_codes(weight)
        signed_zeros = (zeros - 8).to(torch.int8)
        state = {"weight": rounded, "weight_scale": scales.half(), "weight_zero_point": signed_zeros}
    else:
        state = observe(weight, scheme.weights)
    stored = compressor.compress(state, scheme)
    if format_ == "mxfp8-quantized":
        # It gives bfloat16, which holds every such product exactly.
        return stored, compressor.decompress(stored, scheme)["weight"].float()
    if "fp4" not in format_:
        widened = stored | {"weight_scale": stored["weight_scale"].float()}
        return stored, compressor.decompress(widened, scheme)["weight"]

    # The steps of `decompress`, which itself works in bfloat16.
    codes = unpack_fp4_from_uint8(stored["weight_packed"], *weight.shape, dtype=torch.float32)
    scale = compressor.decompress(stored, scheme)["weight_scale"].float()
    global_scale = stored.get("weight_global_scale")
    return stored, dequantize(
        codes, scale, args=scheme.weights, global_scale=global_scale, dtype=torch.float32
    )


def write(name: str, format_: str, scheme: Any) -> None:
    case = Case(name)
    case.add_matrices(
        partial(pack, format_, scheme, name == "common"), columns=scheme.weights.group_size or 1
    )
    scheme.format = format_
    config = QuantizationConfig(
        config_groups={"group_0": scheme},
        format=format_,
        quantization_status="compressed",
        ignore=["lm_head"],
    )
    ModelCompressor(quantization_config=config).update_config(case.save({}).folder)


def integers(bits: int, symmetric: bool, group_size: int | None) -> Any:
    strategy = "group" if group_size else "channel"
    weights = QuantizationArgs(num_bits=bits, symmetric=symmetric, strategy=strategy, group_size=group_size)
    return QuantizationScheme(targets=["Linear"], weights=weights)


for bits in (2, 3, 4, 8):
    write(f"{bits}-bit-symmetric", "pack-quantized", integers(bits, True, 128))
    write(f"{bits}-bit-asymmetric", "pack-quantized", integers(bits, False, 64))
write("4-bit-channel", "pack-quantized", integers(4, False, None))
write("common", "pack-quantized", integers(4, False, 64))
for name, format_, preset in (
    ("fp8-tensor", "float-quantized", "FP8"),
    ("fp8-channel", "float-quantized", "FP8_DYNAMIC"),
    ("fp8-block", "float-quantized", "FP8_BLOCK"),
    ("mxfp8", "mxfp8-quantized", "MXFP8A16"),
    ("mxfp4", "mxfp4-pack-quantized", "MXFP4A16"),
    ("nvfp4", "nvfp4-pack-quantized", "NVFP4A16"),
):
    write(name, format_, preset_name_to_scheme(preset, ["Linear"]))
