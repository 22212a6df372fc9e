"""What must hold for an export to one of llama-quantize's recipes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from interop import ggml, llama_source, packtool
from interop.case import IDS

Plan = dict[str, Any]
Tensors = Mapping[str, NDArray[Any]]
# llama.cpp rounds the activations that meet quantised weights. Most models are then off by 0.01 to 0.04.
ROUNDED_ACTIVATIONS = 0.07
PROMPTS = [IDS[first : first + 5] for first in range(0, len(IDS), 5)]


def types_of(plan: Plan) -> dict[str, str]:
    return {tensor["name"]: tensor["type"] for tensor in plan["tensors"]}


def kind_of(name: str) -> str:
    return re.sub(r"^blk\.\d+\.", "blk.*.", name)


def differing_types(ours: dict[str, str], theirs: dict[str, str]) -> dict[str, tuple[str | None, str | None]]:
    return {
        name: (ours.get(name), theirs.get(name))
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    }


def decoded_by_ggml(plan: Plan, file: Path, recipe: str) -> dict[str, NDArray[np.float32]]:
    """The tensors in blocks, which ggml must find valid. The file has the plan's types and its label."""
    reader = gguf.GGUFReader(file)
    tensors, label = reader.tensors, reader.fields["general.file_type"].contents()
    assert label == llama_source.file_type(recipe), f"{file} has the file type {label}"
    assert {tensor.name: tensor.tensor_type.name for tensor in tensors} == types_of(plan)
    decoded = {}
    for tensor in tensors:
        type_, rows = ggml.TYPES[tensor.tensor_type.name], np.asarray(tensor.data)
        if type_.block_elements > 1:
            assert ggml.PACKAGED.accepts(type_, rows), f"ggml finds {tensor.name} of {file} invalid"
            decoded[tensor.name] = ggml.PACKAGED.decode(type_, rows)
    return decoded


def assert_error(reported: float, sums: NDArray[np.float64], what: str) -> None:
    error = np.sqrt(sums[0] / sums[1])
    assert abs(reported - error) <= 1e-4 * error, f"{what} has an error of {error}, not {reported}"


def assert_errors_are_true(
    plan: Plan, file: Path, recipe: str, source: Tensors, importance: Tensors | None = None
) -> None:
    """The report's errors are those of ggml's decode, and are as small as each type's bits allow.

    `source` has random normal values. `importance` broadcasts over them, and has a mean of 1 for each expert.
    """
    entries = {tensor["name"]: tensor for tensor in plan["tensors"]}
    kinds: dict[tuple[str, str], Any] = {}
    for name, values in decoded_by_ggml(plan, file, recipe).items():
        entry, type_ = entries[name], ggml.TYPES[entries[name]["type"]]
        squares = np.square([values - source[name], source[name].astype(np.float32)])
        sums = squares.reshape(2, -1).sum(1, dtype=np.float64)
        reported = entry.get("relative_error", 0)
        assert_error(reported, sums, f"{name} of {file}")
        bits = 8 * type_.block_bytes / type_.block_elements
        assert reported < 3.2 * 2**-bits, f"an error of {reported} is too much for {name} in {type_.name}"
        if importance and name in importance and type_.name != "Q8_0":
            assert entry["importance"] == "imatrix", f"{name} of {file} ignores the imatrix"
            weighted = (squares * importance[name]).reshape(2, -1).sum(1, dtype=np.float64)
            assert_error(entry["weighted_error"], weighted, f"{name} of {file}, weighted,")
        if sums[0] > 0:
            kinds[kind_of(name), type_.name] = kinds.get((kind_of(name), type_.name), 0) + sums
    by_kind = {(kind["kind"], kind["type"]): kind["relative_error"] for kind in plan["errors"]}
    assert kinds, f"{file} has nothing quantised"
    for kind, sums in kinds.items():
        assert_error(by_kind[kind], sums, f"{kind} of {file}")


def typical_error(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """The median over the positions. Logits that both sides mask with -inf do not count."""
    counted = ~(np.isneginf(found) & np.isneginf(expected)).all(0)
    found, expected = found[:, counted], expected[:, counted]
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert np.isfinite(errors).all(), "llama.cpp gives values that are not finite"
    return float(np.median(errors))


def assert_runs_as_decoded(
    library: llama_source.Library, file: Path, *options: str, encoder: bool = False
) -> float:
    """llama.cpp computes from the blocks what it does from an F32 file of their values. Call it in a child.

    A tensor that the graph needs in float spoils every prompt. A rounded activation that picks another expert
    spoils only some, so one good prompt is enough.
    """
    decoded = file.with_name("decoded.gguf")
    packtool.run("export", file, "--type", "f32", "-o", decoded, "--force", *options)
    errors = []
    for ids in PROMPTS:
        errors.append(
            typical_error(*(library.run(one, ids, 256, embeddings=encoder) for one in (file, decoded)))
        )
        if errors[-1] < ROUNDED_ACTIVATIONS:
            return errors[-1]
    raise AssertionError(f"llama.cpp is at least {min(errors):.2g} off on {file}")
