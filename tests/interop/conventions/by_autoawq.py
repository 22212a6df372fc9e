"""AWQ GEMM, by AutoAWQ."""

import importlib
from functools import partial
from types import SimpleNamespace

import torch

from interop.conventions.shared import PACKAGES, Case, Packed, common_codes, do_without, linear, without_init

without_init(PACKAGES / "sources", "awq", "awq.models")
do_without("awq.utils.calib_data", "awq.quantize.scale")
AwqConfig = importlib.import_module("awq.models._config").AwqConfig
AwqQuantizer = importlib.import_module("awq.quantize.quantizer").AwqQuantizer
gemm = importlib.import_module("awq.modules.linear.gemm")


def pack(group_size: int, common: bool, weight: torch.Tensor) -> Packed:
    settings = SimpleNamespace(group_size=group_size, zero_point=True, w_bit=4)
    rounded, scales, zeros = (
        common_codes(weight) if common else AwqQuantizer.pseudo_quantize_tensor(settings, weight.half())
    )
    scales, zeros = scales.T.contiguous(), zeros.T.contiguous()
    layer = gemm.WQLinear_GEMM.from_linear(linear(rounded), 4, group_size, scales=scales, zeros=zeros)
    decoded = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group_size)
    return dict(layer.state_dict()), decoded.T


for name, group_size in (("group-32", 32), ("group-128", 128), ("common", 64)):
    case = Case(name).add_matrices(partial(pack, group_size, name == "common"), columns=group_size)
    case.save(AwqConfig(q_group_size=group_size).to_transformers_dict())
