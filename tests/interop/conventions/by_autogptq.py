"""GPTQ v1, by AutoGPTQ."""

import importlib
from dataclasses import asdict
from functools import partial
from unittest.mock import patch

import torch
from transformers import Conv1D

from interop.conventions.gptq_algorithm import GPTQ, SETTINGS, Settings, quantise
from interop.conventions.shared import Case, Packed, original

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


def pack_conv1d(module: str, weight: torch.Tensor, case: Case) -> None:
    """`weight` is [in, out]. Both the quantiser and the packer are given the Conv1D itself."""
    conv = Conv1D(weight.shape[1], weight.shape[0])
    conv.weight.data, conv.bias = weight.float(), None
    gptq = GPTQ(conv)
    gptq.quantizer.configure(4, perchannel=True, sym=True)
    gptq.add_batch(torch.eye(len(weight)), None)
    with patch("torch.cuda.synchronize"):
        parts = gptq.fasterquant(group_size=64)
    layer = QuantLinear(4, 64, *weight.shape, bias=False)
    layer.pack(conv, *parts)
    stored = dict(layer.half().state_dict())
    layer.scales = layer.scales.float()
    case.add(module, (stored, layer(torch.eye(len(weight)))), weight)


# The first GPT has GPT-2's layers, and no rules that would ask for a whole model. The first matrix is square.
case = Case("conv1d")
pack_conv1d("h.0.attn.c_proj", original("self_attn.q_proj"), case)
pack_conv1d("h.0.mlp.c_fc", original("mlp.down_proj"), case)
case.save({"quant_method": "gptq", "bits": 4, "group_size": 64, "sym": True}, model_type="openai-gpt")
