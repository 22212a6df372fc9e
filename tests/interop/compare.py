"""Comparisons with no tolerance."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def assert_same_bits(found: NDArray[np.float32], expected: NDArray[np.float32], what: str) -> None:
    """The sign of a zero counts. Any NaN equals any NaN, since payloads depend on the instructions used."""
    assert found.dtype == expected.dtype == np.float32, f"{what}: {found.dtype} and {expected.dtype}"
    assert found.shape == expected.shape, f"{what}: shape {found.shape}, expected {expected.shape}"
    differs = found.view(np.uint32) != expected.view(np.uint32)
    if not differs.any():
        return
    wrong = np.flatnonzero(differs & ~(np.isnan(found) & np.isnan(expected)))
    assert wrong.size == 0, (
        f"{what}: {wrong.size} of {found.size} values differ; element {wrong[0]} is "
        f"{found.flat[wrong[0]]!r}, expected {expected.flat[wrong[0]]!r}"
    )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(files: Iterable[Path]) -> dict[str, str]:
    return {file.name: sha256(file) for file in files}
