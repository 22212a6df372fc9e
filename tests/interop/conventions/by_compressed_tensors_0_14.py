"""What later versions of compressed-tensors no longer write: act-order, and words with spare bits."""

from functools import partial
from typing import Any

import torch
from compressed_tensors.compressors import ModelCompressor, PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationConfig, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams

from interop.conventions.shared import Case, Packed


def pack(arguments: Any, weight: torch.Tensor) -> Packed:
    order, g_idx = torch.arange(weight.shape[1]), None
    if arguments.actorder:
        order = weight.float().norm(dim=0).argsort(descending=True)
        g_idx = (order.argsort() // arguments.group_size).to(torch.int32)
    groups = weight[:, order].unflatten(1, (-1, arguments.group_size))
    scale, zero_point = calculate_qparams(groups.amin(2), groups.amax(2), arguments)

    compressor = PackedQuantizationCompressor()
    stored = compressor.compress_weight(weight, scale, arguments, zero_point, g_idx) | {"weight_scale": scale}
    if g_idx is not None:
        stored["weight_g_idx"] = g_idx
    return stored, compressor.decompress_weight(stored | {"weight_scale": scale.float()}, arguments)


for name, bits, symmetric, actorder in (
    ("act-order-symmetric", 4, True, "group"),
    ("act-order-asymmetric", 4, False, "group"),
    ("3-bit-asymmetric", 3, False, None),
):
    weights = QuantizationArgs(num_bits=bits, symmetric=symmetric, group_size=64, actorder=actorder)
    scheme = QuantizationScheme(targets=["Linear"], weights=weights, format="pack-quantized")
    config = QuantizationConfig(
        config_groups={"group_0": scheme}, format="pack-quantized", quantization_status="compressed"
    )
    case = Case(name).add_matrices(partial(pack, weights)).save({})
    ModelCompressor(quantization_config=config).update_config(case.folder)
