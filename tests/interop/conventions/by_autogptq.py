"""GPTQ v1, by AutoGPTQ."""

import importlib
from dataclasses import asdict
from functools import partial

import torch

from interop.conventions.gptq_algorithm import SETTINGS, Settings, quantise
from interop.conventions.shared import Case, Packed

QuantLinear = importlib.import_module("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear


def pack(settings: Settings, weight: torch.Tensor) -> Packed:
    layer = QuantLinear(settings.bits, settings.group_size, weight.shape[1], weight.shape[0], bias=False)
    layer.pack(*quantise(weight, settings))
    stored = dict(layer.half().state_dict())
    layer.scales = layer.scales.float()
    return stored, layer(torch.eye(weight.shape[1])).T


for name, settings in SETTINGS.items():
    config = {**asdict(settings), "damp_percent": 0.01, "static_groups": False, "true_sequential": True}
    case = Case(name).add_matrices(partial(pack, settings)).save({**config, "quant_method": "gptq"})
    case.write_json("quantize_config.json", config)
