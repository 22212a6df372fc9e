"""NF4 and int8, by bitsandbytes."""

import tempfile
from functools import partial

import torch
from bitsandbytes.functional import (
    QuantState,
    dequantize_4bit,
    int8_vectorwise_dequant,
    int8_vectorwise_quant,
    quantize_4bit,
)
from bitsandbytes.nn import Params4bit
from safetensors.torch import load_file
from transformers import BitsAndBytesConfig, GPT2Config, GPT2LMHeadModel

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


def int8(weight: torch.Tensor) -> Packed:
    codes, scales, _ = int8_vectorwise_quant(weight.half())
    stored = {"weight": codes, "SCB": scales, "weight_format": torch.tensor(0, dtype=torch.uint8)}
    return stored, int8_vectorwise_dequant(codes, scales)


Case("int8").add_matrices(int8).save(BitsAndBytesConfig(load_in_8bit=True).to_dict())

# transformers itself quantises GPT-2, whose Conv1D layers are [in, out].
torch.manual_seed(1)
source = GPT2LMHeadModel(GPT2Config(vocab_size=37, n_positions=11, n_embd=128, n_layer=2, n_head=4))
with tempfile.TemporaryDirectory() as folder:
    source.save_pretrained(folder)
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = GPT2LMHeadModel.from_pretrained(folder, quantization_config=config, device_map="cpu")
    model.save_pretrained(folder)
    case = Case("gpt2")
    case.stored, case.expected = load_file(f"{folder}/model.safetensors"), {}
for name, parameter in model.named_parameters():
    if isinstance(parameter, Params4bit):
        case.expect(
            name, dequantize_4bit(parameter.data, parameter.quant_state).T, source.get_parameter(name)
        )
    else:
        case.expected[name] = parameter
case.save(config.to_dict(), **source.config.to_diff_dict())
