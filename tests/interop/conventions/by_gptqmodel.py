"""GPTQ v2 and v1, by GPTQModel."""

import importlib
import re
import sys
from functools import partial
from unittest.mock import MagicMock

import torch

from interop.conventions.gptq_algorithm import SETTINGS, Settings, quantise
from interop.conventions.shared import PACKAGES, Case, Packed, do_without, without_init

without_init(PACKAGES / "sources", "gptqmodel", "gptqmodel.models")
vars(sys.modules["gptqmodel"]).update(DEBUG_ON=False, DEVICE_THREAD_POOL=None)
do_without("logbar", "device_smi")
# Its regular expressions, which parse settings, are Python's too; pcre would have to be compiled.
sys.modules["pcre"] = MagicMock(compile=re.compile, escape=re.escape, Flag=re.RegexFlag)
TorchLinear = importlib.import_module("gptqmodel.nn_modules.qlinear.torch").TorchLinear
QuantizeConfig = importlib.import_module("gptqmodel.quantization").QuantizeConfig
versions = importlib.import_module("gptqmodel.utils.model")


def pack(settings: Settings, config: object, v1: bool, weight: torch.Tensor) -> Packed:
    layer = TorchLinear(**vars(settings), in_features=weight.shape[1], out_features=weight.shape[0])
    layer.pack_original(*quantise(weight, settings))
    # In memory it is always v2. These are the steps of saving and of loading.
    if v1:
        versions.convert_gptq_v2_to_v1_format_module(layer, config)
    stored = {name: tensor.clone() for name, tensor in layer.state_dict().items()}
    if v1:
        versions.convert_gptq_v1_to_v2_format_module(layer, settings.bits, torch.int32)
    layer.scales = layer.scales.float()
    return stored, layer.dequantize_weight().T


for name, settings in SETTINGS.items():
    for version, format_ in (("v2", "gptq_v2"), ("v1", "gptq")):
        config = QuantizeConfig(**vars(settings), format=format_, offload_to_disk=False)
        case = Case(f"{version}-{name}").add_matrices(partial(pack, settings, config, version == "v1"))
        case.save(config.to_dict()).write_json("quantize_config.json", config.to_dict())
