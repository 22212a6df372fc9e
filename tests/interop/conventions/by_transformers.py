"""Block FP8, and MXFP4 in gpt-oss's and DeepSeek-V4's forms, by transformers.

It packs MXFP4 only on a GPU, so Model Optimizer does that.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from transformers import FineGrainedFP8Config, Mxfp4Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from interop.conventions.modelopt_parts import MXFP4
from interop.conventions.shared import LAYER, Case, Packed, original


def decode(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)


def fp8(config: Any, scale_dtype: torch.dtype, weight: torch.Tensor) -> Packed:
    quantiser = Fp8Quantize(SimpleNamespace(quantization_config=config))
    codes, scales = quantiser.convert({"module.weight": weight}).values()
    scales = scales.view(scale_dtype) if scale_dtype == torch.uint8 else scales.to(scale_dtype)
    return {"weight": codes, "weight_scale_inv": scales}, decode(codes, scales)


def mxfp4(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    codes, scales = MXFP4.quantize(weight.contiguous(), 32)
    return codes._quantized_data, scales.reshape(*weight.shape[:-1], -1)


def gpt_oss() -> None:
    """The MLP as three experts."""
    case = Case("gpt-oss")
    gate, up, down = (original(f"mlp.{name}_proj") for name in ("gate", "up", "down"))
    gate_up = torch.stack([gate, up], 1).reshape(3, -1, gate.shape[1])
    for projection, weight in (("gate_up_proj", gate_up), ("down_proj", torch.stack(down.chunk(3, 1)))):
        codes, scales = mxfp4(weight)
        name, blocks = f"{LAYER}.mlp.experts.{projection}", codes.unflatten(-1, (-1, 16))
        case.stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        case.expect(name, convert_moe_packed_tensors(blocks, scales, dtype=torch.float32), weight.mT)
    case.save(Mxfp4Config(modules_to_not_convert=["lm_head"]).to_dict())


def deepseek_v4() -> None:
    case, config = Case("deepseek-v4"), FineGrainedFP8Config(scale_fmt="ue8m0")
    for name, source in (("w1", "gate"), ("w3", "up"), ("w2", "down")):
        weight = original(f"mlp.{source}_proj")
        codes, scales = mxfp4(weight)
        codes, scales = codes.view(torch.int8), scales.view(torch.float8_e8m0fnu)
        case.add(
            f"layers.0.ffn.experts.0.{name}",
            ({"weight": codes, "scale": scales}, decode(codes, scales)),
            weight,
        )
    weight = original("self_attn.q_proj")[:384, :512]
    stored, decoded = fp8(config, torch.float8_e8m0fnu, weight)
    stored["scale"] = stored.pop("weight_scale_inv")
    case.add("layers.0.attn.wq_a", (stored, decoded), weight)
    case.save(config.to_dict() | {"fmt": "e4m3"}, expert_dtype="fp4")


for name, block, scale_format, scale_dtype in (
    ("fp8-tensor", None, "float", torch.float32),
    ("fp8-block", (128, 128), "float", torch.float32),
    ("fp8-oblong-block", (64, 32), "float", torch.bfloat16),
    ("ue8m0", (128, 128), "ue8m0", torch.float8_e8m0fnu),
    ("ue8m0-as-float32", (128, 128), "ue8m0", torch.float32),
    ("ue8m0-as-bytes", (1, 32), "ue8m0", torch.uint8),
):
    config = FineGrainedFP8Config(weight_block_size=block, scale_fmt=scale_format)
    Case(name).add_matrices(partial(fp8, config, scale_dtype), *(block or (1, 1))).save(config.to_dict())
gpt_oss()
deepseek_v4()
