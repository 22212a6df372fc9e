"""The checkpoints that the programs in conventions/ write, made once and kept."""

import os
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from interop import upstream
from interop.cache import cached
from interop.real_models import SMOLLM2, published

PROGRAMS = Path(__file__).parent / "conventions"
PACKAGES = upstream.CACHE / "python"

GPTQ = (
    *(f"{bits}-bit-{kind}" for bits in (2, 3, 4, 8) for kind in ("act-order", "symmetric")),
    *("4-bit-one-group", "common"),
)
CASES = {
    "autogptq": (*GPTQ, "conv1d"),
    "gptqmodel": (
        *(f"{version}-{name}" for version in ("v1", "v2") for name in GPTQ),
        *("zero-points-of-0", "fp8-tensor", "fp8-row", "fp8-block"),
    ),
    "quark": ("signed", "signed-in-order", "unsigned-in-order"),
    "auto_round": ("auto_gptq", "gptqmodel"),
    "autoawq": ("group-32", "group-128", "common"),
    "compressed_tensors": (
        *(f"{bits}-bit-{kind}" for bits in (2, 3, 4, 8) for kind in ("symmetric", "asymmetric")),
        *("4-bit-channel", "common", "fp8-tensor", "fp8-channel", "fp8-block", "mxfp8", "mxfp4", "nvfp4"),
    ),
    "compressed_tensors_0_14": ("act-order-symmetric", "act-order-asymmetric", "3-bit-asymmetric"),
    "mlx": (
        *(f"{bits}-bit" for bits in (2, 3, 4, 5, 6, 8)),
        "4-bit-float16",
        "8-bit-float32",
        "mxfp4",
        "nvfp4",
        "mxfp8",
    ),
    "modelopt": ("nvfp4", "nvfp4-32", "fp8-tensor", "fp8-channel", "fp8-partial-blocks"),
    "transformers": (
        *("fp8-tensor", "fp8-block", "fp8-oblong-block", "ue8m0", "ue8m0-as-float32", "ue8m0-as-bytes"),
        *("gpt-oss", "deepseek-v4"),
    ),
    "bitsandbytes": (
        *(f"{nested}{dtype}" for nested in ("", "nested-") for dtype in ("bfloat16", "float16", "float32")),
        *("blocks-across-rows", "stored-as-bfloat16", "gpt2", "int8"),
    ),
}


def checkpoint(package: str, case: str) -> Path:
    source = published(SMOLLM2)
    path = [PROGRAMS.parents[1], PACKAGES / "quantisers"]
    if package == "compressed_tensors_0_14":
        path.insert(0, PACKAGES / "older-quantisers")

    def make(folder: Path) -> None:
        # The matrices are small, and the steps many: more threads would only wait for each other.
        variables = [f"PYTHONPATH={os.pathsep.join(map(str, path))}", "OMP_NUM_THREADS=1"]
        upstream.run(
            "env", *variables, sys.executable, "-m", f"interop.conventions.by_{package}", source, folder
        )
        if (written := {file.stem for file in folder.glob("*.npz")}) != set(CASES[package]):
            raise RuntimeError(f"CASES does not list just what by_{package}.py writes: {sorted(written)}")

    code = [PROGRAMS / f"by_{package}.py", *sorted(set(PROGRAMS.glob("*.py")) - set(PROGRAMS.glob("by_*")))]
    pins = [PACKAGES / name / ".pins" for name in ("quantisers", "older-quantisers", "sources")]
    return cached(f"quantised/{package}", make, source, [file.read_text() for file in code + pins]) / case


def expected(folder: Path) -> dict[str, NDArray[np.float32]]:
    """A checkpoint's canonical tensors, as its package decodes them."""
    with np.load(folder.with_name(f"{folder.name}.npz")) as tensors:
        return dict(tensors)
