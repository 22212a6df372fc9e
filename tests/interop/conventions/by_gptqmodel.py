"""GPTQ v2 and v1, and FP8, by GPTQModel."""

import importlib
import re
import sys
from functools import partial
from unittest.mock import MagicMock

import torch

from interop.conventions.gptq_algorithm import SETTINGS, Settings, quantise
from interop.conventions.shared import PACKAGES, Case, Config, Packed, do_without, without_init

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


def pack_with_zeros(config: object, weight: torch.Tensor) -> Packed:
    """A group with no weight below 0 has the zero point 0."""
    weight[::5, :64] = weight[::5, :64].abs()
    return pack(ASYMMETRIC, config, True, weight)


ASYMMETRIC = Settings(4, 32, sym=False, desc_act=False)
config = QuantizeConfig(**vars(ASYMMETRIC), format="gptq", offload_to_disk=False)
config.meta_set_versionable("quantizer", ["gptqmodel:7"])
Case("zero-points-of-0").add_matrices(partial(pack_with_zeros, config)).save(config.to_dict())

fp8 = importlib.import_module("gptqmodel.nn_modules.qlinear.fp8")
FP8Config = importlib.import_module("gptqmodel.quantization.config").FP8Config


def pack_fp8(scaling: Config, weight: torch.Tensor) -> Packed:
    sizes = {"in_features": weight.shape[1], "out_features": weight.shape[0]}
    layer = fp8.TorchFP8Linear(bits=8, group_size=-1, sym=True, desc_act=False, **sizes, **scaling)
    layer.weight, layer.weight_scale_inv = fp8.quantize_fp8_weight(weight.float(), **scaling)
    return dict(layer.state_dict()), layer.dequantize_weight(dtype=torch.float32).T


for method, block in (("tensor", None), ("row", None), ("block", (32, 64))):
    scaling = {"weight_scale_method": method, "weight_block_size": block}
    config = FP8Config(**scaling, offload_to_disk=False)
    Case(f"fp8-{method}").add_matrices(partial(pack_fp8, scaling)).save(config.to_dict())
