"""The quantised codecs and their layouts, for container_reader.py.

Like that file, this one is written from docs/container.md alone, and the pages that it links to.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Record = dict[str, Any]

FLOATS: dict[str, Any] = {
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F4": ml_dtypes.float4_e2m1fn,
    "I8": np.int8,
}
TYPES = {
    "affine": r"U([2-8])g(\d+)-(F32|F16|BF16)(-offset|-floatzero)?(-shuffled)?",
    "nested": r"U4g32-U8g256-BF16",
    "scaled": r"(\w+)-(\d+|all)x(\d+|all)-(\w+)(?:-(times|over|inverse|absmax))?",
    "trellis": r"K([\d.]+)-(3inst|mcg|mul1)",
    "table": r"LUT4b(\d+)(?:n(\d+))?-(\w+)",
}


def padded(matrix: Bytes, rows: int, columns: int, fill: int = 0) -> Bytes:
    """Grown until its dimensions are multiples of `rows` and `columns`."""
    return np.pad(matrix, ((0, -len(matrix) % rows), (0, -matrix.shape[1] % columns)), constant_values=fill)


def nibbles(fields: Bytes) -> Bytes:
    """Pairs along the last axis, the even one low."""
    return (fields[..., 0::2] | fields[..., 1::2] << 4).astype(np.uint8)


def bit_stream(fields: NDArray[Any], bits: int, fields_a_word: int = 0) -> Bytes:
    """Each row as whole 32-bit words. Fields straddle them, unless a word is to hold just so many."""
    stream = (
        (fields[..., None] >> np.arange(bits, dtype=np.uint8) & 1).astype(np.uint8).reshape(len(fields), -1)
    )
    if fields_a_word:
        words = padded(stream, 1, fields_a_word * bits).reshape(-1, fields_a_word * bits)
        stream = padded(words, 1, 32).reshape(len(fields), -1)
    return np.packbits(padded(stream, 1, 32), axis=1, bitorder="little")


def transpose(matrix: Bytes, element_bytes: int) -> Bytes:
    return matrix.reshape(len(matrix), -1, element_bytes).swapaxes(0, 1)


def floats(data: Bytes, dtype: str) -> Floats:
    return np.asarray(data.view(FLOATS[dtype]), np.float32)


def parse_type(tensor: Record) -> tuple[Any, ...]:
    match = re.fullmatch(TYPES[tensor["codec"]], tensor["type"])
    if not match:
        raise ValueError(f"{tensor['name']} has the unknown type {tensor['type']}")
    return tuple(int(word) if word and word.isdigit() else word for word in match.groups())


def plane_names(tensor: Record) -> list[str]:
    words = parse_type(tensor)
    if tensor["codec"] == "affine":
        third = "offsets" if words[3] == "-offset" else "zeros"
        return ["codes", "scales", third, *(["groups"] if words[4] else [])]
    if tensor["codec"] == "nested":
        return ["codes", "scales", "offsets", "block_scales", "block_offsets"]
    if tensor["codec"] == "trellis":
        suffix = f"_{tensor['params'][5]}" if tensor["params"][5] else ""
        return [plane + suffix for plane in ("trellis", "input_scales", "output_scales")]
    if tensor["codec"] == "scaled":
        return ["codes", "scales", *(["global_scale"] if words[4] in ("times", "over") else [])]
    return ["codes", "scales", "table", *(["nested_scales", "nested_table"] if words[1] else [])]


class Affine:
    """Takes its planes off the front of `planes`. Each matrix here has a row for each of the tensor's."""

    def __init__(self, tensor: Record, planes: list[Bytes]) -> None:
        self.bits, self.group, self.scale_type, suffix, shuffled = parse_type(tensor)
        self.offset, self.float_zeros = suffix == "-offset", suffix == "-floatzero"
        self.transposed = bool(tensor.get("transposed"))
        self.rows, self.columns = tensor["shape"][:: -1 if self.transposed else 1]
        self.scale_size = np.dtype(FLOATS[self.scale_type]).itemsize
        packed, self.scale_bytes, zeros = (planes.pop(0).reshape(self.rows, -1) for _ in range(3))
        stream = np.unpackbits(packed, axis=1, count=self.columns * self.bits, bitorder="little")
        fields = stream.reshape(self.rows, self.columns, self.bits)
        self.codes = np.packbits(fields, axis=2, bitorder="little")[..., 0]
        self.zeros: NDArray[Any] = zeros.view("<u2") if self.bits == 8 and not suffix else zeros
        self.groups = [planes.pop(0)] if shuffled else []

    def values(self) -> Floats:
        group = self.groups[0].view("<i4") if self.groups else np.arange(self.columns) // self.group
        codes, scales = self.codes.astype(np.float32), floats(self.scale_bytes, self.scale_type)[:, group]
        third = (floats(self.zeros, self.scale_type) if self.offset or self.float_zeros else self.zeros)[
            :, group
        ]
        values: Floats = codes * scales + third if self.offset else (codes - third) * scales
        return values.T if self.transposed else values


def nested_planes(tensor: Record, planes: list[Bytes]) -> list[Bytes]:
    """Each as a matrix with a row for each stored row. The codes are unpacked, one to a byte."""
    rows = tensor["shape"][1 if tensor.get("transposed") else 0]
    codes = np.stack([planes[0] & 15, planes[0] >> 4], -1)
    return [plane.reshape(rows, -1) for plane in (codes, *planes[1:])]


def nested_values(tensor: Record, planes: list[Bytes]) -> Floats:
    codes, scales, offsets, block_scales, block_offsets = nested_planes(tensor, planes)
    column = np.arange(codes.shape[1])
    group_scales, group_offsets = (
        floats(blocks, "BF16")[:, column // 256] * groups[:, column // 32]
        for blocks, groups in ((block_scales, scales), (block_offsets, offsets))
    )
    values: Floats = group_scales * codes + group_offsets
    return values.T if tensor.get("transposed") else values


def scaled_values(tensor: Record, planes: list[Bytes]) -> Floats:
    code, block_rows, block_columns, scale_type, global_step = parse_type(tensor)
    shape = list(tensor["shape"])
    if tensor.get("transposed"):
        shape[-2:] = shape[-1], shape[-2]
    data = np.stack([planes[0] & 15, planes[0] >> 4], -1) if code == "F4" else planes[0]
    codes, scales = floats(data, code).reshape(-1, shape[-1]), floats(planes[1], scale_type)
    if global_step in ("times", "over"):
        scales = (np.multiply if global_step == "times" else np.divide)(scales, floats(planes[2], "F32"))
    row, column = (
        np.arange(size) // (size if block == "all" else block)
        for size, block in zip(codes.shape, (block_rows, block_columns), strict=True)
    )
    spread = scales.reshape(row[-1] + 1, column[-1] + 1)[np.ix_(row, column)]
    values: Floats = (codes / spread if global_step == "inverse" else codes * spread).reshape(shape)
    if global_step == "absmax":
        values *= np.float32(1 / 127)
    return values.swapaxes(-1, -2) if tensor.get("transposed") else values


def table_values(tensor: Record, planes: list[Bytes]) -> Floats:
    block, nested_block, dtype = parse_type(tensor)
    count = math.prod(tensor["shape"])
    codes = np.stack([planes[0] >> 4, planes[0] & 15], -1).ravel()[:count]
    if nested_block:
        offset = np.array(tensor["params"][0], np.uint32).view(np.float32)
        outer = floats(planes[3], "F32")[np.arange(len(planes[1])) // nested_block]
        scales = floats(planes[4], "F32")[planes[1]] * outer + offset
    else:
        scales = floats(planes[1], "F32")
    products = floats(planes[2], "F32")[codes] * scales[np.arange(count) // block]
    values: Floats = products.astype(FLOATS[dtype]).astype(np.float32)
    return values.reshape(tensor["shape"], order="F" if tensor.get("transposed") else "C")


def codebook(name: str) -> NDArray[np.float64]:
    """The value of every state."""
    s = np.arange(65536, dtype=np.uint32)
    if name == "mul1":
        t = 1024 + (s * np.uint32(0x83DCD12D)).view(np.uint8).reshape(-1, 4).sum(1, np.float64)
        exact = (887 * t - 1360896) / 131072
    else:
        x = s * np.uint32(0xCBAC1FED) if name == "mcg" else s * np.uint32(89226354) + np.uint32(64248484)
        halves = (x & np.uint32(0x8FFF8FFF) ^ np.uint32(0x3B603B60)).view(np.float16)
        exact = halves.reshape(-1, 2).sum(1, np.float64)
    return np.asarray(exact.astype(np.float16), np.float64)


def source_tiles(tensor: Record, trellis: Bytes) -> Bytes:
    """[k/16, n/16, bytes]"""
    n, k = tensor["params"][:2]
    return trellis.reshape(n // 128, k // 16, 8, -1).swapaxes(0, 1).reshape(k // 16, n // 16, -1)


def trellis_values(tensor: Record, planes: list[Bytes]) -> Floats:
    """This slice, in its place in a matrix of zeros."""
    bits, name = parse_type(tensor)
    n, k, row, column, shift = tensor["params"][:5]
    words = source_tiles(tensor, planes[0]).reshape(k // 16, n // 16, -1, 4)
    ring = np.unpackbits(words[..., ::-1].reshape(k // 16, n // 16, -1), axis=2)
    p = np.arange(256)
    ends = (p + 1) * int(16 * float(bits)) // 16
    states = ring[..., ends[:, None] + np.arange(-16, 0)] @ (1 << np.arange(15, -1, -1))
    inputs, outputs = (p & 1) + 2 * (p >> 3 & 3) + 8 * (p >> 1 & 1), (p >> 5) + 8 * (p >> 2 & 1)
    tile = np.zeros((k // 16, n // 16, 16, 16))
    tile[..., inputs, outputs] = codebook(name)[states]

    blocks = tile.swapaxes(1, 2).reshape(k // 128, 128, n // 128, 128).swapaxes(1, 2)
    hadamard = 1.0 - 2 * (np.bitwise_count(np.arange(128)[:, None] & np.arange(128)) & 1)
    turned = (hadamard @ blocks @ hadamard).swapaxes(1, 2).reshape(k, n)
    suh, svh = (plane.view(np.float16).astype(np.float64) for plane in planes[1:])
    weights = (turned * (np.outer(suh, svh) / 128)).astype(np.float32).T * np.float32(2**shift)

    whole = np.zeros(tensor["shape"], np.float32)
    place = whole[row : row + n, column : column + k]
    place[:] = weights[: place.shape[0], : place.shape[1]]
    return whole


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


def gptq(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    matrix = Affine(tensors[0], planes)
    zeros = bit_stream(matrix.zeros.T - params[0], matrix.bits)
    if params[1]:
        ones = np.uint32(0xFFFFFFFF // (2**matrix.bits - 1))
        zeros = (np.ascontiguousarray(zeros).view("<u4") - ones).view(np.uint8)
    return [
        transpose(bit_stream(matrix.codes, matrix.bits), 4),
        transpose(matrix.scale_bytes, matrix.scale_size),
        zeros,
        *matrix.groups,
    ]


def awq(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    matrix = Affine(tensors[0], planes)
    n = np.arange(matrix.rows)
    order = n if params[1] & 2 else np.argsort(8 * (n // 8) + n % 8 // 2 + 4 * (n % 2))
    codes, zeros = (
        bit_stream(fields[order].T ^ 8 * (params[1] & 1), 4) for fields in (matrix.codes, matrix.zeros)
    )
    return [codes, transpose(matrix.scale_bytes, matrix.scale_size), zeros]


def compressed(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    matrix = Affine(tensors[0], planes)
    parts = [bit_stream(matrix.codes, matrix.bits, params[1]), matrix.scale_bytes]
    if params[0] == 1:
        parts.append(transpose(bit_stream(matrix.zeros.T, matrix.bits, params[1]), 4))
    return parts + matrix.groups


def exl3(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    scales = [
        np.packbits(plane[1::2] >> 7, bitorder="little") if params[0] >> bit & 1 else plane
        for bit, plane in enumerate(planes[1:])
    ]
    return [source_tiles(tensors[0], planes[0]), *scales]


def padded_rows(params: list[int], tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    rows, columns = tensors[0]["shape"]
    matrix = planes[0].reshape(rows, -1)
    return [padded(matrix, 1, matrix.shape[1] // columns * params[0])]


def q4nx_chunks(
    rows_together: int, params: list[int], tensors: list[Record], planes: list[Bytes]
) -> list[Bytes]:
    """A chunk's codes are indexed [row / rows_together][column][row % rows_together]."""
    tensor, (chunk_bytes, across) = tensors[0], params[:2]

    def by_chunk(plane: Bytes, width: int, element_bytes: int, together: int = 32) -> Bytes:
        """[chunk, bytes], from a matrix of which a chunk takes `width` elements in each of 32 rows."""
        whole = padded(plane, 32, across * width * element_bytes)
        split = whole.reshape(-1, 32 // together, together, across, width, element_bytes)
        return split.transpose(0, 3, 1, 4, 2, 5).reshape(-1, 32 * width * element_bytes)

    def code_plane(codes: Bytes) -> Bytes:
        ordered = by_chunk(codes, 256, 1, rows_together)
        return ordered if chunk_bytes == 8704 else nibbles(ordered)

    if tensor["codec"] == "nested":
        codes, scales, offsets, *blocks = nested_planes(tensor, planes)
        stored = [by_chunk(scales, 8, 1), by_chunk(offsets, 8, 1), code_plane(codes)]
        stored += [by_chunk(plane, 1, 2) for plane in blocks]
    elif tensor["codec"] == "scaled":
        codes, scales = (plane.reshape(tensor["shape"][0], -1) for plane in planes)
        stored = [by_chunk(scales, 8, 2), code_plane(codes)]
    else:
        matrix = Affine(tensor, planes)
        stored = [by_chunk(matrix.scale_bytes, 8, matrix.scale_size)]
        if matrix.offset or matrix.float_zeros:
            stored += [by_chunk(matrix.zeros, 8, matrix.scale_size), code_plane(matrix.codes)]
        else:
            stored += [np.zeros_like(stored[0])] if chunk_bytes == 5120 else []
            stored.append(code_plane(matrix.codes ^ np.uint8(2 ** (matrix.bits - 1))))
    return [np.concatenate(stored, axis=1)]


LAYOUTS: dict[str, Callable[[list[int], list[Record], list[Bytes]], list[Bytes]]] = {
    "npu-tiles": npu_tiles,
    "npu-fused-tiles": npu_fused_tiles,
    "nbits": nbits,
    "gptq": gptq,
    "awq": awq,
    "exl3": exl3,
    "padded-rows": padded_rows,
    "compressed": compressed,
    "q4nx-half": partial(q4nx_chunks, 16),
    "q4nx-column": partial(q4nx_chunks, 32),
}


def rebuild_parts(segment: Record, tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    params = [*segment.get("params", []), 0, 0]
    parts = LAYOUTS[segment["layout"]](params, tensors, list(planes))
    return [part.ravel() for part in parts[: len(segment["parts"])]]


def decode(tensor: Record, planes: list[Bytes]) -> Floats:
    if tensor["codec"] == "affine":
        return Affine(tensor, planes).values()
    decoders = {
        "nested": nested_values,
        "scaled": scaled_values,
        "table": table_values,
        "trellis": trellis_values,
    }
    return decoders[tensor["codec"]](tensor, planes)
