"""What a module of interop/families writes: tiny models to convert, and settings to refuse."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch

Config = dict[str, Any]

# No two are equal, nor are the attention's widths. Rows are whole blocks of 32. A case gets those that its
# config class has.
SIZES: Config = {
    "vocab_size": 101,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 3e-3,
    "rope_theta": 700.0,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
IDS = [int(id_) for id_ in np.random.default_rng(1).integers(3, 101, 40)]

# Tolerances: the largest error of a logit over the largest logit.
PLAIN = 2e-6
# Recurrent layers and latent attention sum in another order.
REORDERED = 3e-5
# llama.cpp takes GELU from a table of f16 values.
GELU = 1.2e-3
# llama.cpp rounds the activations that meet quantised weights. No case may allow more.
QUANTISED = 8e-3

Optional = Literal["saved", "parameters", "cache", "converter", "defaults"]


@dataclass
class Checkpoint:
    """A folder's config and tensors, for a case to rewrite in place."""

    config: Config
    tensors: dict[str, Any]
    # Further files, by name, each with its JSON value.
    files: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        tensors: dict[str, Any] = {}
        for file in sorted(folder.glob("*.safetensors")):
            tensors |= safetensors.torch.load(file.read_bytes())
        return cls(json.loads((folder / "config.json").read_text()), tensors)

    def write(self, folder: Path) -> Path:
        for name, value in ({"config.json": self.config} | self.files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(value, indent=1))
        tensors = {name: tensor.contiguous().clone() for name, tensor in self.tensors.items()}
        safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder

    @property
    def text_config(self) -> Config:
        config: Config = self.config.get("text_config", self.config)
        return config

    def rename(self, old: str, new: str) -> None:
        """Replaces a part of every tensor's name that has it."""
        assert any(old in name for name in self.tensors), f"no tensor's name has {old}"
        self.tensors = {name.replace(old, new): tensor for name, tensor in self.tensors.items()}

    def add(self, name: str, *shape: int) -> None:
        """A random tensor, to which 1 can be added exactly."""
        self.tensors[name] = torch.randn(shape).mul(0.1 * 2**16).round().add(0).div(2**16)

    def add_like(self, old_prefix: str, new_prefix: str) -> None:
        """A random tensor for each under `old_prefix`: a layer's, to make an MTP block."""
        names = [name for name in self.tensors if name.startswith(old_prefix)]
        assert names, f"no tensor's name starts with {old_prefix}"
        for name in names:
            self.add(new_prefix + name.removeprefix(old_prefix), *self.tensors[name].shape)


@dataclass(frozen=True)
class Case:
    """Each pattern is a regular expression that is searched for in names. An empty one finds nothing."""

    model_type: str
    architecture: str
    variant: str
    # The text model's, laid over `sizes`.
    settings: Config = field(default_factory=dict)
    tolerance: float = PLAIN

    sizes: Config = field(default_factory=lambda: SIZES)
    # The outer config, with its tiny tower, of a model that has `settings` as its text_config.
    outer: Config | None = None
    tower: str = "vision|visual|audio|multi_modal_projector"
    # The model_type of the class to build, where transformers has none of this name.
    built_as: str = ""
    # A class or an auto class of transformers. By default it follows from `encoder` and `outer`.
    model_class: str = ""
    # Compares hidden states, in place of logits.
    encoder: bool = False
    tokens: int = len(IDS)
    # The deviation of the matrices' values.
    spread: float = 0.08
    # What the norms' gains scatter around. By default it is the value that transformers starts them with.
    gains_around: float | None = None
    # Changes the random model before it is run and saved.
    prepare: Callable[[Any], None] | None = None
    save_options: Config = field(default_factory=dict)
    # Rewrites what transformers saved as the publisher spells it, or adds MTP tensors.
    publish: Callable[[Checkpoint], None] | None = None
    # The MTP tensors' pattern. They must be carried, and transformers has no place for them.
    mtp: str = ""
    # Options for the exports to GGUF. With --allow, they are not strict.
    options: tuple[str, ...] = ("--type", "f32")

    # A step such as a factor rounds some values. A model with A_log is known to.
    value_steps: bool = False
    # The tensors of either side that do not survive the round trip as they are, such as a cropped table.
    altered: str = ""
    # The settings that `diff` may find different, such as a capped context.
    altered_settings: str = ""
    # The tensors, beside a tower's, that transformers may miss in the folder that comes back.
    absent: str = ""
    # The config's keys that must stay although they equal the class's defaults.
    needed_keys: str = ""
    # Gives the cached values and the state's values, from transformers' cache.
    count_cache: Callable[[Any], tuple[int, int]] | None = None

    # What llama.cpp's converter does wrong. Its file must then give wrong logits, or else the converter or
    # llama.cpp must fail with a message that has the pattern `converter_error`.
    converter_fault: str = ""
    converter_error: str = ""
    # The GGUF tensors that the converter names, shapes or fills otherwise.
    converter_differs: str = ""
    # Changes the converter's class before it runs.
    adjust_converter: Callable[[Any], None] | None = None

    # A further check, which gets the interop.trial.Trial.
    also: Callable[[Any], None] | None = None
    # The checks that cannot be made, each with the reason.
    omit: dict[Optional, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert self.tolerance <= QUANTISED, f"{self.name}: so wide a tolerance would pass a wrong model"
        assert 24 <= self.tokens <= len(IDS), f"{self.name}: too few tokens, or too many"
        assert all(self.omit.values()), f"{self.name}: an omitted check needs its reason"
        assert self.converter_fault or not self.converter_error, f"{self.name}: say what the fault is"

    @property
    def name(self) -> str:
        return f"{self.model_type}-{self.variant}"

    @property
    def ids(self) -> list[int]:
        return IDS[: self.tokens]

    def as_published(self, saved: Path, folder: Path) -> Path:
        """What transformers saved, or else its copy in `folder` if the publisher spells it otherwise."""
        if not (self.publish or self.built_as):
            return saved
        checkpoint = Checkpoint.read(saved)
        checkpoint.config["model_type"] = self.model_type
        if self.publish:
            self.publish(checkpoint)
        return checkpoint.write(folder)

    def but(self, variant: str, settings: Config | None = None, **changes: Any) -> "Case":
        """Another variant, with further settings and with other values for these fields."""
        return replace(self, variant=variant, settings=self.settings | (settings or {}), **changes)


@dataclass(frozen=True)
class Refused:
    """With these settings, a good case's export must fail with this finding, whose message has the word."""

    case: Case
    settings: Config
    code: str
    word: str
    # What llama.cpp must do with the file that --allow writes: give wrong logits, or fail.
    proof: Literal["wrong", "fails"] | None = None
    # Writes the settings into the good case's config.json, where transformers would not build or keep them.
    edit_only: bool = False

    def __post_init__(self) -> None:
        assert not (self.edit_only and self.proof == "wrong"), f"{self.name}: there are no right logits"

    @property
    def name(self) -> str:
        return f"{self.case.name}-refuses-{self.word}"


def edited(case: Case, key: str, value: object, code: str = "ignored-setting") -> Refused:
    """The refusal of one setting that is written into the good case's config.json."""
    return Refused(case, {key: value}, code, key, edit_only=True)
