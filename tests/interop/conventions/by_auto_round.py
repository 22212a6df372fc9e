"""GPTQ's two versions, under AutoRound's names for them."""

import importlib
from functools import partial
from typing import Any

import torch

from interop.conventions.shared import PACKAGES, Case, Packed, common_codes, linear, without_init

without_init(
    PACKAGES / "quantisers",
    "auto_round",
    "auto_round.utils",
    "auto_round_extension",
    "auto_round_extension.torch",
)
vars(importlib.import_module("auto_round.utils")).update(get_packing_device=lambda _: "cpu")


def pack(kind: Any, weight: torch.Tensor) -> Packed:
    rounded, scales, zeros = common_codes(weight)
    layer = kind(4, 64, weight.shape[1], weight.shape[0], bias=False)
    layer.device = "cpu"
    layer.pack(linear(rounded), scales, zeros)
    stored = {name: getattr(layer, name).clone() for name in ("qweight", "qzeros", "scales")}
    layer.scales = layer.scales.float()
    # Its only decoder is its forward pass. Adding 0 drops the sign that a sum gives a zero.
    return stored, layer(torch.eye(weight.shape[1])).T + 0


for name, module in (("auto_gptq", "qlinear_torch_zp"), ("gptqmodel", "qlinear_torch")):
    kind = importlib.import_module(f"auto_round_extension.torch.{module}").QuantLinear
    settings = {"quant_method": "auto-round", "bits": 4, "group_size": 64, "sym": False, "data_type": "int"}
    Case(name).add_matrices(partial(pack, kind)).save(settings | {"packing_format": f"auto_round:{name}"})
