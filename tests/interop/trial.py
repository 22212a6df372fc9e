"""One case's model and the files that are made from it, each made when it is first needed."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from interop import case_models, case_settings, converter, llama_source, packtool
from interop.case import Case, Config
from interop.case_models import relative_error


def gguf_tensors(path: Path) -> dict[str, NDArray[Any]]:
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}


def gguf_keys(path: Path) -> dict[str, Any]:
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}


class Trial:
    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.folder = case, folder
        # What was measured, for the report.
        self.errors: dict[str, float] = {}
        config = case_models.configure(case)
        with case_settings.recording_reads() as self.reads:
            self.model = case_models.build(case, config)
            self.expected, self.cache = case_models.run(self.model, case.ids, encoder=case.encoder)
        self.tabled = case_models.run_with_tabled_gelu(self.model, case.ids, encoder=case.encoder)

        self.saved = self.place("saved")
        self.model.save_pretrained(self.saved, **case.save_options)
        self.source = case.as_published(self.saved, self.place("published"))

    def place(self, step: str, suffix: str = "") -> Path:
        """Every pack has the same name, since a GGUF file holds it."""
        (self.folder / step).mkdir(exist_ok=True)
        return self.folder / step / f"model{suffix}"

    def with_config(self, pack: Path, step: str, config: Config) -> Path:
        copy = self.place(step)
        copy.mkdir()
        for file in pack.iterdir():
            if file.name != "config.json":
                (copy / file.name).hardlink_to(file) if file.is_file() else (copy / file.name).symlink_to(
                    file
                )
        (copy / "config.json").write_text(json.dumps(config, indent=1))
        return copy

    @property
    def allowed(self) -> list[str]:
        return [option for option in self.case.options if option.startswith("--allow")]

    def export_arguments(self, pack: Path, step: str) -> list[str | Path]:
        output = self.place(step, ".gguf")
        return ["export", pack, "-o", output, "--no-tokenizer", "--no-mmproj", *self.case.options]

    def to_gguf(self, pack: Path, step: str) -> Path:
        packtool.run(*self.export_arguments(pack, step))
        return self.place(step, ".gguf")

    @cached_property
    def plan(self) -> dict[str, Any]:
        strict = [] if self.allowed else ["--strict"]
        plan: dict[str, Any] = packtool.run(*self.export_arguments(self.source, "ours"), *strict)["export"]
        return plan

    @property
    def gguf(self) -> Path:
        assert self.plan["written"]
        return self.place("ours", ".gguf")

    @cached_property
    def tensors(self) -> dict[str, NDArray[Any]]:
        return gguf_tensors(self.gguf)

    @cached_property
    def keys(self) -> dict[str, Any]:
        return gguf_keys(self.gguf)

    @cached_property
    def left_out(self) -> set[str]:
        return {item["name"] for item in self.plan["left_out"] if item["kind"] == "tensor"}

    @cached_property
    def converted(self) -> Path:
        """The file of llama.cpp's converter."""
        output = self.place("converter", ".gguf")
        return converter.convert(
            self.source, output, mtp=bool(self.case.mtp), adjust=self.case.adjust_converter
        )

    @property
    def rounding(self) -> float:
        """The relative error that the family's value steps may cause in a tensor."""
        has_steps = self.case.value_steps or any("A_log" in name for name in self.model.state_dict())
        return 2e-6 if has_steps else 0

    def error_in_llama_cpp(self, file: Path) -> float:
        run = llama_source.hidden_states if self.case.encoder else llama_source.logits
        found = run(file, self.case.ids)
        error = min(relative_error(found, one) for one in (self.expected, self.tabled) if one is not None)
        self.errors[file.parent.name] = error
        return error

    def error_in_transformers(self, folder: Path) -> float:
        case, config = self.case, transformers.AutoConfig.from_pretrained(folder)
        missing = [case.absent] if case.absent else []
        if case.outer is not None:
            missing.append(case.tower)
            # An absent tower would be built at its full default size.
            for key in (case.outer.keys() & config.sub_configs.keys()) - {"text_config"}:
                setattr(config, key, getattr(self.model.config, key))
        model = case_models.load(
            folder, missing="|".join(missing), unexpected=case.mtp, config=config, dtype=torch.float32
        )
        error = relative_error(case_models.run(model, case.ids, encoder=case.encoder)[0], self.expected)
        self.errors[folder.parent.name] = error
        return error
