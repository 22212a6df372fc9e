"""NVFP4 and FP8, by NVIDIA's Model Optimizer."""

import importlib
from functools import partial

import torch

from interop.conventions.modelopt_parts import FP8, NVFP4, VERSION
from interop.conventions.shared import Case, Packed

configs = importlib.import_module("modelopt.torch.export.convert_hf_config")


def nvfp4(group: int, weight: torch.Tensor) -> Packed:
    codes, scale, scale_2 = NVFP4.quantize(weight, group)
    stored = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": scale_2}
    return stored, codes.dequantize(torch.float32, scale=scale, double_scale=scale_2, block_sizes={-1: group})


def fp8(axis: int | None, weight: torch.Tensor) -> Packed:
    codes, scale = FP8.quantize(weight.float(), axis=axis)
    stored = {"weight": codes._quantized_data, "weight_scale": scale.squeeze()}
    return stored, codes.dequantize(torch.float32, scale=scale)


def fp8_blocks(weight: torch.Tensor) -> Packed:
    blocks = {-1: 128, -2: 128}
    codes, scale = FP8.quantize(weight.float(), block_sizes=blocks)
    stored = {"weight": codes._quantized_data, "weight_scale_inv": scale}
    return stored, codes.dequantize(torch.float32, scale=scale, block_sizes=blocks)


for name, pack, settings in (
    ("nvfp4", partial(nvfp4, 16), {"quant_algo": "NVFP4", "group_size": 16}),
    ("nvfp4-32", partial(nvfp4, 32), {"quant_algo": "W4A8_NVFP4_FP8", "group_size": 32}),
    ("fp8-tensor", partial(fp8, None), {"quant_algo": "FP8"}),
    ("fp8-channel", partial(fp8, 0), {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}),
):
    config = {
        "producer": {"name": "modelopt", "version": VERSION},
        "quantization": {**settings, "kv_cache_quant_algo": None, "exclude_modules": ["lm_head"]},
    }
    case = Case(name).add_matrices(pack).save(configs.convert_hf_quant_config_format(config))
    case.write_json("hf_quant_config.json", config)

# In DeepSeek-V3's form. Both edges have partial blocks, which transformers can neither write nor read.
Case("fp8-partial-blocks").add_matrices(fp8_blocks).save(
    {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
)
