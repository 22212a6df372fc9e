"""AWQ's tensors, packed and unpacked by AMD Quark."""

import importlib
from functools import partial

import torch

from interop.conventions.shared import PACKAGES, Case, Packed, do_without, without_init

without_init(PACKAGES / "quantisers", "quark", "quark.torch", "quark.torch.utils")
do_without(
    *(f"quark.torch.quantization{name}" for name in ("", ".config", ".config.type", ".constants", ".utils"))
)
do_without("quark.torch.utils.numerics")
Packer = importlib.import_module("quark.torch.utils.pack").Pack_4_bits
GROUP = 64


def pack(signed: bool, reorder: bool, weight: torch.Tensor) -> Packed:
    groups = weight.float().unflatten(1, (-1, GROUP))
    high = groups.abs().amax(2, True) if signed else groups.amax(2, True)
    low = -high if signed else groups.amin(2, True)
    scales = ((high - low) / 15).half().float()
    zeros = torch.zeros_like(low) if signed else (-low / scales).round().clamp(0, 15)
    codes = ((groups / scales).round() + zeros).clamp(*((-8, 7) if signed else (0, 15)))
    packer = Packer("per_group", "int4" if signed else "uint4")
    words = {
        "qweight": packer.pack(codes.flatten(1).int(), reorder),
        "qzeros": packer.pack(zeros[..., 0].int(), reorder),
    }
    codes, zeros = (packer.unpack(tensor, reorder).float() for tensor in words.values())
    values = (codes.unflatten(1, (-1, GROUP)) - zeros[..., None]) * scales
    return words | {"scales": scales[..., 0].T.half()}, values.flatten(1)


for name, signed, order in (
    ("signed", True, "reorder"),
    ("signed-in-order", True, "order"),
    ("unsigned-in-order", False, "order"),
):
    settings = {"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": GROUP}
    case = Case(name).add_matrices(partial(pack, signed, order == "reorder"))
    case.save(settings | {"zero_point": not signed, "pack_method": order})
