"""NF4, by bitsandbytes."""

from functools import partial

import torch
from bitsandbytes.functional import QuantState, dequantize_4bit, quantize_4bit
from transformers import BitsAndBytesConfig

from interop.conventions.shared import Case, Packed


def pack(dtype: torch.dtype, block: int, nested: bool, storage: torch.dtype, weight: torch.Tensor) -> Packed:
    codes, state = quantize_4bit(
        weight.to(dtype), blocksize=block, compress_statistics=nested, quant_type="nf4", quant_storage=storage
    )
    saved = state.as_dict(packed=True)
    stored = {"weight": codes} | {f"weight.{name}": tensor for name, tensor in saved.items()}
    # As one row: upstream's AVX-512 kernel takes the wrong scales where a block crosses the end of a row.
    loaded = QuantState.from_dict(dict(saved), codes.device)
    loaded.shape = torch.Size([1, weight.numel()])
    return stored, dequantize_4bit(codes, loaded).reshape(weight.shape).float()


# Blocks of 128 cross the ends of rows of 576.
for name, dtype, block, nested, storage in (
    ("bfloat16", torch.bfloat16, 64, False, torch.uint8),
    ("float16", torch.float16, 64, False, torch.uint8),
    ("float32", torch.float32, 64, False, torch.uint8),
    ("nested-bfloat16", torch.bfloat16, 64, True, torch.uint8),
    ("nested-float16", torch.float16, 64, True, torch.uint8),
    ("nested-float32", torch.float32, 64, True, torch.uint8),
    ("blocks-across-rows", torch.float32, 128, True, torch.uint8),
    ("stored-as-bfloat16", torch.bfloat16, 64, True, torch.bfloat16),
):
    config = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
        bnb_4bit_use_double_quant=nested,
        bnb_4bit_quant_storage=storage,
    )
    Case(name).add_matrices(partial(pack, dtype, block, nested, storage)).save(config.to_dict())
