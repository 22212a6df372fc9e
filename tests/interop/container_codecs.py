"""The quantised codecs and their layouts, for container_reader.py.

Like that file, this one is written from the documents alone: docs/container.md and docs/formats/npu.md.
"""

import re
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Record = dict[str, Any]

FLOATS: dict[str, Any] = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}


def padded(matrix: Bytes, rows: int, columns: int, fill: int = 0) -> Bytes:
    """Grown until its dimensions are multiples of `rows` and `columns`."""
    return np.pad(matrix, ((0, -len(matrix) % rows), (0, -matrix.shape[1] % columns)), constant_values=fill)


def nibbles(fields: Bytes) -> Bytes:
    """Pairs along the last axis, the even one low."""
    return (fields[..., 0::2] | fields[..., 1::2] << 4).astype(np.uint8)


class Affine:
    """Takes its planes off the front of `planes`. Each matrix here has a row for each of the tensor's."""

    def __init__(self, tensor: Record, planes: list[Bytes]) -> None:
        type_ = re.fullmatch(r"U4g(\d+)-(\w+)", tensor["type"])
        if tensor["codec"] != "affine" or not type_:
            raise ValueError(f"{tensor['name']} is not affine")
        self.rows, self.columns = tensor["shape"]
        self.group, self.scale_type = int(type_[1]), FLOATS[type_[2]]
        packed, self.scale_bytes, self.zeros = (planes.pop(0).reshape(self.rows, -1) for _ in range(3))
        self.codes = np.stack([packed & 15, packed >> 4], -1).reshape(self.rows, -1)[:, : self.columns]

    def values(self) -> NDArray[np.float32]:
        group = np.arange(self.columns) // self.group
        scales = self.scale_bytes.view(self.scale_type).astype(np.float32)
        values: NDArray[np.float32] = (self.codes.astype(np.float32) - self.zeros[:, group]) * scales[
            :, group
        ]
        return values


def tiles(matrices: list[Affine], biases: list[Bytes | None]) -> Bytes:
    """One matrix makes plain tiles, and two make fused ones."""
    g, w = matrices[0].group, 32 * len(matrices)
    groups, cell = matrices[0].columns // g, g * w // 2 + 64 + 2 * w

    def by_slot(planes: list[Bytes], width: int) -> Bytes:
        """[tile, group, half, slot, width], from matrices with `width` bytes for each group of a row."""
        split = [padded(plane, 64, 1).reshape(-1, 2, 32, groups, width) for plane in planes]
        return np.concatenate(split, axis=2).transpose(0, 3, 1, 2, 4)

    codes = by_slot([matrix.codes for matrix in matrices], g)
    count = len(codes)
    cells = np.zeros((count, groups, 2, cell), np.uint8)
    by_column = codes.reshape(count, groups, 2, w // 8, 8, g).swapaxes(-1, -2)
    cells[..., : g * w // 2] = nibbles(by_column).reshape(count, groups, 2, -1)
    zeros = by_slot([matrix.zeros for matrix in matrices], 1)
    cells[..., g * w // 2 :][..., : w // 2] = nibbles(zeros[..., 0])
    scales = by_slot([matrix.scale_bytes for matrix in matrices], 2)
    cells[..., g * w // 2 + 64 :] = scales.reshape(count, groups, 2, -1)

    lead = np.zeros((count, 2 if g == 128 else 4, cell), np.uint8)
    for number, bias in enumerate(biases):
        if bias is not None:
            lead[:, :2, 64 * number :][..., :64] = padded(bias.reshape(-1, 2), 64, 1).reshape(count, 2, 64)
    return np.concatenate([lead.reshape(count, -1), cells.reshape(count, -1)], axis=1)


def npu_tiles(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    matrix = Affine(tensors[0], planes)
    return [tiles([matrix], [planes[0] if params[0] == 1 else None])]


def npu_fused_tiles(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    matrices = [Affine(tensor, planes) for tensor in tensors[:2]]
    return [tiles(matrices, [planes.pop(0) if params[0] >> bit & 1 else None for bit in (0, 1)])]


def nbits(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    matrix = Affine(tensors[0], planes)
    zeros = padded(matrix.zeros, 1, 2, params[0])
    return [nibbles(padded(matrix.codes, 1, matrix.group)), matrix.scale_bytes, nibbles(zeros)]


LAYOUTS: dict[str, Callable[[list[int], list[Record], list[Bytes]], list[Bytes]]] = {
    "npu-tiles": npu_tiles,
    "npu-fused-tiles": npu_fused_tiles,
    "nbits": nbits,
}


def rebuild_parts(segment: Record, tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    params = [*segment.get("params", []), 0]
    parts = LAYOUTS[segment["layout"]](params, tensors, list(planes))
    return [part.ravel() for part in parts[: len(segment["parts"])]]


def decode(tensor: Record, planes: list[Bytes]) -> NDArray[np.float32]:
    return Affine(tensor, planes).values()
