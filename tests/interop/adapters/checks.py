"""What must hold for packtool's exports of one adapter."""

import json
import os
import re
import sys
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from interop import llama_source, packtool, upstream
from interop.adapters import models
from interop.adapters.cases import GROUPS, Adapter
from interop.cache import cached
from interop.case_models import relative_error

HERE = Path(__file__).parent
PACKAGES = upstream.CACHE / "python"
WEIGHTS = "adapter_model.safetensors"
# A merged value may be off by this share of its tensor's largest: a few steps of float32.
ROUNDING = 5e-7
# peft runs the factors apart from the weights, and so sums in another order.
UNMERGED = 3e-5


@cache
def trained(group: str) -> Path:
    """The folder that train.py fills, made once and kept. Only the variants need bitsandbytes."""
    packages = [*{"older": ["older-peft"], "variants": ["quantisers"]}.get(group, []), "peft"]
    path = os.pathsep.join(map(str, [HERE.parents[1], *(PACKAGES / name for name in packages)]))

    def make(folder: Path) -> None:
        upstream.run(
            "env", f"PYTHONPATH={path}", sys.executable, "-m", "interop.adapters.train", group, folder
        )

    files = [HERE / name for name in ("cases.py", "models.py", "train.py")]
    files += [PACKAGES / name / ".pins" for name in packages]
    # A function's address differs from run to run.
    adapters = re.sub(r" at 0x\w+", "", repr(GROUPS.get(group)))
    return cached(f"adapters/{group}", make, adapters, [file.read_text() for file in files])


def errors_in(report: packtool.Report) -> list[tuple[str, str]]:
    return [(item["code"], item["message"]) for item in report["findings"] if item["severity"] == "error"]


def assert_close(found: dict[str, torch.Tensor], expected: dict[str, torch.Tensor], limit: float) -> None:
    assert {name: one.shape for name, one in found.items()} == {
        name: one.shape for name, one in expected.items()
    }
    errors = {
        name: relative_error(found[name].numpy(), one.numpy())
        for name, one in expected.items()
        if not torch.equal(found[name], one)
    }
    assert {name: error for name, error in errors.items() if error > limit} == {}


class Subject:
    """An adapter, peft's answers for it, and a scratch folder."""

    def __init__(self, adapter: Adapter, source: Path, scratch: Path) -> None:
        self.name, self.case, self.trained_as = adapter.name, adapter.base, adapter.trained_as
        self.scratch = scratch
        self.base, self.adapter, self.merged = (source / name for name in ("base", "adapter", "merged"))
        with np.load(source / "outputs.npz") as outputs:
            self.outputs: dict[str, NDArray[np.float32]] = dict(outputs)
        self.gguf_options = [*self.case.options, "--no-mmproj", *([] if adapter.rows else ["--no-tokenizer"])]

    def to_folder(self, pack: Path, name: str, *options: str | Path) -> Path:
        packtool.run("export", pack, "--to", "safetensors", "-o", self.scratch / name, *options)
        return self.scratch / name

    def to_gguf(self, pack: Path, name: str, *options: str | Path) -> Path:
        output = self.scratch / f"{name}.gguf"
        packtool.run("export", pack, "-o", output, *self.gguf_options, *options)
        return output

    @cached_property
    def base_gguf(self) -> Path:
        return self.to_gguf(self.base, "base")

    def in_llama_cpp(self, model: Path, adapter: Path | None = None) -> NDArray[np.float32]:
        run = llama_source.hidden_states if self.case.encoder else llama_source.logits
        return run(model, self.case.ids, adapter=adapter)

    @property
    def tolerance(self) -> float:
        return max(self.case.tolerance, UNMERGED)

    def assert_runs_as_in_peft(self, model: Path, adapter: Path | None = None) -> None:
        found = self.in_llama_cpp(model, adapter)
        assert min(relative_error(found, one) for one in self.outputs.values()) <= self.tolerance

    def check_weights(self) -> Path:
        """The merged folder has peft's weights and outputs, and keeps what transformers does not load."""
        folder = self.to_folder(self.base, "merged", "--adapter", self.adapter, "--type", "f32")
        ours, theirs = (models.load(one, self.trained_as) for one in (folder, self.merged))
        assert_close(ours.state_dict(), theirs.state_dict(), ROUNDING)
        assert relative_error(models.outputs_of(ours, self.case.ids), self.outputs["exact"]) <= UNMERGED
        assert packtool.tensor_shapes(self.base).keys() <= packtool.tensor_shapes(folder).keys()
        assert not list(folder.glob("adapter_*")), "transformers would apply the adapter again"
        return folder

    def check_merged_gguf(self) -> None:
        self.assert_runs_as_in_peft(self.to_gguf(self.base, "merged", "--adapter", self.adapter))

    def check_gguf_base(self) -> None:
        """The base has no tower, so that part of an adapter must be left out."""
        allowed = ["--allow=dropped-tensor"] if self.case.outer else []
        self.assert_runs_as_in_peft(
            self.to_gguf(self.base_gguf, "remerged", "--adapter", self.adapter, *allowed)
        )

    def export_adapter(self, base: Path, adapter: Path | None = None) -> tuple[Path, packtool.Report]:
        """The file is there only if the report's verdict is ok."""
        output = self.scratch / "adapter.gguf"
        output.unlink(missing_ok=True)
        arguments = "export", adapter or self.adapter, "--base", base, "--type", "f32", "-o", output
        report: packtool.Report = json.loads(packtool.execute(*arguments, "--json").stdout)
        assert output.exists() == (report["verdict"] == "ok")
        return output, report

    def check_adapter_gguf(self) -> None:
        output, report = self.export_adapter(self.base)
        assert errors_in(report) == []
        self.assert_runs_as_in_peft(self.base_gguf, output)
        assert bytes(upstream.CACHE) not in output.read_bytes(), "the base's local path is published"
