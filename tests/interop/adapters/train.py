"""Usage: train.py GROUP FOLDER

Trains a group of adapters with peft. Each gets a folder with its `base`, the `adapter`, and peft's answers:
the `merged` model, and `outputs.npz`.
"""

import copy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import peft
import tokenizers
import torch
import transformers

from interop import case_models
from interop.adapters.cases import (
    ALL_LINEAR,
    ALPHAS,
    GROUPS,
    LORA,
    NEW_HEADS,
    NEW_TOKENS,
    RANKS,
    RSLORA,
    TIED,
    UNSUPPORTED,
    Adapter,
    Unsupported,
)
from interop.adapters.models import load, outputs_of
from interop.case import IDS, Checkpoint
from interop.case_models import relative_error
from interop.real_models import SMOLLM2, published

STEPS = 3
# The least that an adapter must change the outputs by, as a share of the largest.
NOTICEABLE = 0.02


class SeparateExperts(torch.nn.ModuleList):  # type: ignore[misc]
    """Stacked experts as the modules that their checkpoint names."""

    def __init__(self, stacked: Any) -> None:
        super().__init__()
        for gate_up, down in zip(stacked.gate_up_proj.data, stacked.down_proj.data, strict=True):
            expert = torch.nn.Module()
            for name, weight in zip(("gate", "up", "down"), (*gate_up.chunk(2), down), strict=True):
                linear = torch.nn.Linear(*weight.T.shape, bias=False)
                linear.weight.data = weight
                expert.add_module(f"{name}_proj", linear)
            self.append(expert)

    def forward(self, states: Any, chosen: Any, weights: Any) -> Any:
        return sum(
            (weights * (chosen == number)).sum(1, keepdim=True)
            * expert.down_proj(torch.nn.functional.silu(expert.gate_proj(states)) * expert.up_proj(states))
            for number, expert in enumerate(self)
        )


def byte_tokenizer() -> Any:
    merges = [("t", "h"), ("th", "e")]
    pieces = ["<|endoftext|>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "th", "the"]
    return transformers.GPT2Tokenizer(vocab={piece: id_ for id_, piece in enumerate(pieces)}, merges=merges)


def save_base(adapter: Adapter, folder: Path) -> None:
    case, model = adapter.base, case_models.build(adapter.base)
    model.to(torch.bfloat16 if adapter.storage == "bfloat16" else torch.float32)
    model.save_pretrained(folder, **case.save_options)
    if case.publish:
        checkpoint = Checkpoint.read(folder)
        case.publish(checkpoint)
        checkpoint.write(folder)
    if adapter.storage == "nf4":
        settings = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        quantised = case_models.load(folder, quantization_config=settings, device_map="cpu")
        quantised.save_pretrained(folder)
    if adapter.rows:
        byte_tokenizer().save_pretrained(folder)


def load_base(adapter: Adapter, folder: Path) -> Any:
    model = load(folder, adapter.trained_as, new_head=adapter in NEW_HEADS)
    if adapter.rows:
        model.resize_token_embeddings(adapter.rows, mean_resizing=False)
    return model


def train(model: Any, ids: list[int], rate: float = 0.01) -> None:
    """Towards random outputs. What the text does not reach, such as a tower, gets a random gradient."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.Adam(trained, lr=rate)
    for _ in range(STEPS):
        optimiser.zero_grad()
        outputs = model(input_ids=torch.tensor([ids]), use_cache=False)[0]
        if outputs.requires_grad:
            (outputs * torch.randn_like(outputs)).sum().backward()
        for parameter in trained:
            if parameter.grad is None:
                parameter.grad = torch.randn_like(parameter)
        optimiser.step()


def merge(model: Any) -> Any:
    """peft would add the changes of a tied embedding and of its head to both, which no forward pass does."""
    head = model.get_output_embeddings()
    for module in head.modules() if head is not None else ():
        if isinstance(module, torch.nn.Linear):
            module.weight = torch.nn.Parameter(module.weight.detach().clone())
    return model.merge_and_unload()


def make(adapter: Adapter, folder: Path) -> None:
    case = adapter.base
    save_base(adapter, folder / "base")
    base = load_base(adapter, folder / "base")
    before = outputs_of(base, case.ids)
    if adapter.separate_experts:
        for layer in base.model.layers:
            layer.mlp.experts = SeparateExperts(layer.mlp.experts)
    # peft edits the lists that it is given.
    model = peft.get_peft_model(
        base, peft.LoraConfig(**copy.deepcopy(LORA | adapter.options | adapter.choose(base)))
    )
    train(model, case.ids)
    model.save_pretrained(folder / "adapter")
    if adapter.rows:
        tokenizer = byte_tokenizer()
        tokenizer.add_tokens(NEW_TOKENS)
        tokenizer.save_pretrained(folder / "adapter")
    expected = outputs_of(model.eval(), case.ids)

    # peft's own merge into NF4 would round the sum to NF4 again. It stacks separate experts as it loads them.
    if adapter.storage == "nf4" or adapter.separate_experts:
        base = load_base(adapter, folder / "base")
        base = base.dequantize() if adapter.storage == "nf4" else base
        model = peft.PeftModel.from_pretrained(base, folder / "adapter")
    merged = merge(model)
    assert relative_error(before, expected) > NOTICEABLE, "the adapter changes too little to be noticed"
    assert relative_error(outputs_of(merged, case.ids), expected) < 1e-4, "peft's merge changes the outputs"
    tabled = case_models.run_with_tabled_gelu(merged, case.ids, encoder=case.encoder)
    np.savez(folder / "outputs.npz", exact=expected, tabled=expected if tabled is None else tabled)
    merged.save_pretrained(folder / "merged")


def make_unsupported(adapter: Unsupported, base: Path, folder: Path) -> None:
    config = getattr(peft, adapter.config_class)(**adapter.options)
    peft.get_peft_model(case_models.load(base), config).save_pretrained(folder)


def make_real(folder: Path) -> None:
    """With both of the options that llama.cpp's script gets wrong."""
    base = load(published(SMOLLM2))
    before = outputs_of(base, IDS)
    base.name_or_path = SMOLLM2.repository
    model = peft.get_peft_model(base, peft.LoraConfig(**LORA | ALL_LINEAR | RSLORA | RANKS | ALPHAS))
    train(model, IDS, rate=0.001)
    # Left to itself, peft would ask the Hub whether the vocabulary has grown.
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    expected = outputs_of(model.eval(), IDS)
    assert relative_error(before, expected) > NOTICEABLE
    np.savez(folder / "outputs.npz", exact=expected)


def main(group: str, folder: Path) -> None:
    torch.manual_seed(1)
    if group == "real":
        make_real(folder)
    elif group == "unsupported":
        base = case_models.save(TIED, folder / "base")
        for unsupported in UNSUPPORTED:
            make_unsupported(unsupported, base, folder / unsupported.name)
    else:
        for adapter in GROUPS[group]:
            make(adapter, folder / adapter.name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
