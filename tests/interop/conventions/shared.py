"""The weights that the programs here start from, and the form that they leave their results in."""

import json
import os
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import safetensors
import safetensors.torch
import torch

Tensors = dict[str, torch.Tensor]
Config = dict[str, Any]
# A module's stored tensors, by their names within it, and its weight [out, in] as upstream decodes them.
Packed = tuple[Tensors, torch.Tensor]

PACKAGES = Path(os.environ["PACKTOOL_CACHE"]) / "python"
LAYER = "model.layers.11"
MODULES = ("self_attn.q_proj", "self_attn.k_proj", "mlp.down_proj")


def without_init(folder: Path, *packages: str) -> None:
    """Lets these packages' files be imported without their __init__.py, which would load a whole toolkit."""
    for name in packages:
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(folder.joinpath(*name.split(".")))]


def do_without(*modules: str) -> None:
    """For imports that have no part in packing or decoding: logging, data sets, device queries."""
    sys.modules.update({name: MagicMock() for name in modules})


def original(module: str) -> torch.Tensor:
    with safetensors.safe_open(Path(sys.argv[1], "model.safetensors"), "pt") as checkpoint:
        return checkpoint.get_tensor(f"{LAYER}.{module}.weight")


def linear(weight: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = torch.nn.Parameter(weight.clone(), requires_grad=False)
    return layer


def common_codes(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """One 4-bit quantisation in groups of 64, for every package to pack: weight, scales and zero points."""
    groups = weight.float().unflatten(1, (-1, 64))
    low, high = groups.amin(2, keepdim=True), groups.amax(2, keepdim=True)
    scales = ((high - low) / 15).half().float()
    # GPTQ v1 cannot store a zero point of 0.
    zeros = (-low / scales).round().clamp(1, 15)
    codes = ((groups / scales).round() + zeros).clamp(0, 15)
    return ((codes - zeros) * scales).flatten(1), scales[..., 0], zeros[..., 0]


@dataclass
class Case:
    """Becomes the folder OUTPUT/NAME, and OUTPUT/NAME.npz with the canonical tensors that it holds."""

    name: str

    def __post_init__(self) -> None:
        self.folder = Path(sys.argv[2], self.name)
        self.folder.mkdir()
        norm = original("input_layernorm")
        self.stored: Tensors = {f"{LAYER}.input_layernorm.weight": norm}
        self.expected: Tensors = {f"{LAYER}.input_layernorm.weight": norm.float()}

    def add(self, module: str, packed: Packed, source: torch.Tensor) -> None:
        self.stored |= {f"{module}.{name}": tensor for name, tensor in packed[0].items()}
        self.expect(f"{module}.weight", packed[1], source)

    def expect(self, name: str, values: torch.Tensor, source: torch.Tensor) -> None:
        # Even 2 bits do better. Anything less means that the package was not called as it should be.
        likeness = torch.cosine_similarity(values.flatten(), source.float().flatten(), 0)
        if values.dtype != torch.float32 or values.shape != source.shape or not likeness > 0.6:
            raise RuntimeError(f"{self.name}: {name} is {values.dtype} {values.shape}, cosine {likeness}")
        self.expected[name] = values

    def add_matrices(self, pack: Callable[[torch.Tensor], Packed], rows: int = 1, columns: int = 1) -> "Case":
        """The matrices, cut to multiples of `rows` and `columns` for packages that need whole groups."""
        for module in MODULES:
            weight = original(module)
            weight = weight[: len(weight) // rows * rows, : weight.shape[1] // columns * columns].contiguous()
            self.add(f"{LAYER}.{module}", pack(weight.clone()), weight)
        return self

    def write_json(self, file: str, content: Config) -> None:
        (self.folder / file).write_text(json.dumps(content, indent=2))

    def save(self, quantization_config: Config, **other_keys: object) -> "Case":
        stored = {name: tensor.detach().contiguous().clone() for name, tensor in self.stored.items()}
        safetensors.torch.save_file(stored, self.folder / "model.safetensors", {"format": "pt"})
        self.write_json("config.json", {"quantization_config": quantization_config, **other_keys})
        expected = {name: tensor.detach().contiguous().numpy() for name, tensor in self.expected.items()}
        np.savez(self.folder.with_name(f"{self.name}.npz"), **expected)
        return self
