"""AutoGPTQ's quantiser, whose results both GPTQ packages pack."""

import importlib
from dataclasses import dataclass
from unittest.mock import patch

import torch

from interop.conventions.shared import PACKAGES, common_codes, linear, without_init

without_init(PACKAGES / "sources", "auto_gptq", "auto_gptq.nn_modules")
GPTQ = importlib.import_module("auto_gptq.quantization").GPTQ

Quantised = tuple[torch.nn.Linear, torch.Tensor, torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Settings:
    bits: int
    group_size: int
    sym: bool
    desc_act: bool


# Groups of 128 leave a short one at the end of 576 columns.
SETTINGS = {
    **{f"{bits}-bit-act-order": Settings(bits, 128, sym=False, desc_act=True) for bits in (2, 3, 4, 8)},
    **{f"{bits}-bit-symmetric": Settings(bits, 64, sym=True, desc_act=False) for bits in (2, 3, 4, 8)},
    "4-bit-one-group": Settings(4, -1, sym=False, desc_act=False),
    "common": Settings(4, 64, sym=False, desc_act=False),
}


def quantise(weight: torch.Tensor, settings: Settings) -> Quantised:
    """The arguments of `pack`: the layer with its weights rounded, scales, zero points and group indexes."""
    if settings == SETTINGS["common"]:
        rounded, scales, zeros = common_codes(weight)
        return linear(rounded), scales, zeros, torch.arange(weight.shape[1], dtype=torch.int32) // 64
    gptq = GPTQ(linear(weight.float()))
    gptq.quantizer.configure(settings.bits, perchannel=True, sym=settings.sym)
    # Calibration inputs whose channels differ in size, so that act-order has something to sort by.
    random, columns = torch.Generator().manual_seed(1), weight.shape[1]
    inputs = torch.randn(2 * columns, columns, generator=random) * (1 + torch.rand(columns, generator=random))
    gptq.add_batch(inputs, None)
    with patch("torch.cuda.synchronize"):
        scales, zeros, g_idx = gptq.fasterquant(group_size=settings.group_size, actorder=settings.desc_act)
    return gptq.layer, scales, zeros, g_idx
