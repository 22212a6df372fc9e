"""A second reader and writer of q4nx folders, written from the format's description alone.

It knows the tensors of Llama, Qwen2 and Qwen3. No header gives the order of the codes, so the caller may.
"""

import json
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Config = Mapping[str, Any]
Kind = Literal["affine", "signed", "zero-point", "affine-f32", "short-signed", "k", "int8"]
Order = Literal["half", "column"]

# The planes of a chunk in their order, each with its element type and its size in bytes.
BF16_PLANES = [("scales", "BF16", 512), ("minima", "BF16", 512), ("codes", "U4", 4096)]
PLANES: dict[Kind, list[tuple[str, str, int]]] = {
    "affine": BF16_PLANES,
    "signed": BF16_PLANES,
    "zero-point": BF16_PLANES,
    "affine-f32": [("scales", "F32", 1024), ("minima", "F32", 1024), ("codes", "U4", 4096)],
    "short-signed": [("scales", "BF16", 512), ("codes", "U4", 4096)],
    "k": [
        ("scales", "U8", 256),
        ("minima", "U8", 256),
        ("codes", "U4", 4096),
        ("block_scales", "BF16", 64),
        ("block_minima", "BF16", 64),
    ],
    "int8": [("scales", "BF16", 512), ("codes", "U8", 8192)],
}
KIND_OF_SIZE: dict[int, Kind] = {
    5120: "affine",
    6144: "affine-f32",
    4608: "short-signed",
    4736: "k",
    8704: "int8",
}
# How many columns share one element of a plane.
COLUMNS_SHARING = {"codes": 1, "scales": 32, "minima": 32, "block_scales": 256, "block_minima": 256}


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def chunk_bytes(kind: Kind) -> int:
    return sum(size for _, _, size in PLANES[kind])


def usual_order(kind: Kind) -> Order:
    return "column" if kind in ("short-signed", "k") else "half"


def from_bytes(data: Bytes, dtype: str) -> NDArray[Any]:
    """The elements of a flat array of bytes."""
    if dtype == "U4":
        return np.stack([data & 15, data >> 4], axis=-1).ravel()
    if dtype == "BF16":
        return (data.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return data.view({"U8": "u1", "F32": "<f4"}[dtype])


def to_bytes(elements: NDArray[Any], dtype: str) -> Bytes:
    """Finite floats round to the nearest bf16, ties to even. Negative codes become two's complement."""
    flat = elements.ravel()
    if dtype == "U4":
        nibbles = flat.astype(np.uint8) & 15
        return (nibbles[0::2] | nibbles[1::2] << 4).astype(np.uint8)
    if dtype == "BF16":
        bits = flat.astype(np.float32).view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2").view(np.uint8)
    return flat.astype({"U8": "u1", "F32": "<f4"}[dtype]).view(np.uint8)


def rows_together(plane: str, order: Order) -> int:
    """A chunk's plane is indexed [row / n][column][row % n]. This is n."""
    return 16 if plane == "codes" and order == "half" else 32


@dataclass
class Matrix:
    """Row-major planes without padding. `codes` is [N, K], and `scales` and `minima` are [N, K/32].

    The zero-point kind has its zero points in `minima`. The K kind alone has block planes, [N, K/256].
    """

    kind: Kind
    codes: NDArray[Any]
    scales: NDArray[Any]
    minima: NDArray[Any] | None = None
    block_scales: NDArray[Any] | None = None
    block_minima: NDArray[Any] | None = None
    order: Order | None = None  # None is the kind's usual order.
    padded_shape: tuple[int, int] | None = None  # None is the smallest grid of chunks.

    def grid(self) -> tuple[int, int]:
        """The number of chunks down and across."""
        rows, columns = self.padded_shape or self.codes.shape
        return -(-rows // 32), -(-columns // 256)

    def chunks(self) -> Bytes:
        """[chunks, bytes]"""
        down, across = self.grid()
        stored = []
        for name, dtype, size in PLANES[self.kind]:
            width, plane = 256 // COLUMNS_SHARING[name], getattr(self, name)
            plane = np.zeros((0, 0)) if plane is None else plane
            whole = np.pad(plane, ((0, 32 * down - plane.shape[0]), (0, width * across - plane.shape[1])))
            n = rows_together(name, self.order or usual_order(self.kind))
            by_chunk = whole.reshape(down, 32 // n, n, across, width).transpose(0, 3, 1, 4, 2)
            stored.append(to_bytes(by_chunk, dtype).reshape(-1, size))
        return np.concatenate(stored, axis=1)

    def values(self) -> Floats:
        """The weights, from the planes as the chunks would store them."""
        planes: dict[str, Any] = {}
        for name, dtype, _ in PLANES[self.kind]:
            plane = getattr(self, name)
            if name != "codes" and plane is not None:
                rounded = from_bytes(to_bytes(plane, dtype), dtype).reshape(plane.shape).astype(np.float32)
                planes[name] = rounded[:, np.arange(self.codes.shape[1]) // COLUMNS_SHARING[name]]
        codes = self.codes.astype(np.int16)
        if self.kind in ("signed", "short-signed", "int8"):
            sign = 128 if self.kind == "int8" else 8
            codes = (codes + sign) % (2 * sign) - sign
        steps, scales, minima = (
            codes.astype(np.float32),
            planes["scales"],
            planes.get("minima", np.float32(0)),
        )
        if self.kind == "k":
            values = planes["block_scales"] * scales * steps + planes["block_minima"] * minima
        elif self.kind == "zero-point":
            values = (steps - minima) * scales
        elif self.kind in ("affine", "affine-f32"):
            values = steps * scales + minima
        else:
            values = steps * scales
        return np.asarray(values, np.float32)


def unpack(
    data: Bytes, kind: Kind, order: Order, shape: tuple[int, int], padded_shape: tuple[int, int]
) -> Matrix:
    down, across = padded_shape[0] // 32, padded_shape[1] // 256
    chunks, start = data.reshape(down * across, chunk_bytes(kind)), 0
    planes = {}
    for name, dtype, size in PLANES[kind]:
        elements, n = from_bytes(chunks[:, start : start + size].ravel(), dtype), rows_together(name, order)
        whole = elements.reshape(down, across, 32 // n, -1, n).transpose(0, 2, 4, 1, 3).reshape(32 * down, -1)
        planes[name] = whole[: shape[0], : -(-shape[1] // COLUMNS_SHARING[name])]
        if np.count_nonzero(whole) != np.count_nonzero(planes[name]):
            raise ValueError(f"the padding of the {name} is not zero")
        start += size
    return Matrix(kind, **planes, order=order, padded_shape=padded_shape)


def matrix_shape(name: str, config: Config, embedding_rows: int) -> tuple[int, int]:
    """The header does not hold it."""
    hidden, mlp, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head_size = config.get("head_dim") or hidden // heads
    q, kv = heads * head_size, config.get("num_key_value_heads", heads) * head_size
    return {
        "lm_head": (config.get("vocab_size", embedding_rows), hidden),
        "q_proj": (q, hidden),
        "k_proj": (kv, hidden),
        "v_proj": (kv, hidden),
        "o_proj": (hidden, q),
        "gate_proj": (mlp, hidden),
        "up_proj": (mlp, hidden),
        "down_proj": (hidden, mlp),
    }[name.split(".")[-2]]


def padded_shape_of(name: str, shape: tuple[int, int], chunk_count: int) -> tuple[int, int]:
    """The smallest grid, or else the one with the intermediate size rounded up to 512, as Qwen2 has it."""
    rows, columns = round_up(shape[0], 32), round_up(shape[1], 256)
    candidates = [(rows, columns)]
    if ".mlp." in name:
        candidates.append(
            (rows, round_up(columns, 512)) if "down_proj" in name else (round_up(rows, 512), columns)
        )
    for candidate in candidates:
        if math.prod(candidate) == chunk_count * 32 * 256:
            return candidate
    raise ValueError(f"{name} has {chunk_count} chunks, which do not fit the shape {shape}")


def is_signed(matrix: Matrix, config: Config) -> bool:
    """The data decides, unless it has neither a minimum nor a negative scale. Then the family does."""
    if np.count_nonzero(np.asarray(matrix.minima)):
        return False
    return bool((matrix.scales < 0).any()) or config.get("model_type") == "qwen2"


def read_stored(folder: Path, order: Order | None = None) -> dict[str, Matrix | Floats]:
    """Each matrix as its planes and every other tensor as its values, in the header's order."""
    config = json.loads((folder / "config.json").read_text())
    file = np.fromfile(folder / "model.q4nx", np.uint8)
    data_at = 8 + struct.unpack("<Q", file[:8].tobytes())[0]
    header = json.loads(file[8:data_at].tobytes())
    header.pop("__metadata__", None)
    embedding_rows = header["model.embed_tokens.weight"]["shape"][0]

    tensors: dict[str, Matrix | Floats] = {}
    for name, entry in header.items():
        data = file[data_at:][slice(*entry["data_offsets"])]
        if entry["dtype"] not in ("I8", "Q4NX"):
            tensors[name] = from_bytes(data, entry["dtype"]).reshape(entry["shape"])
            continue
        kind: Kind = "zero-point" if entry["dtype"] == "Q4NX" else KIND_OF_SIZE[entry["shape"][-1]]
        shape = matrix_shape(name, config, embedding_rows)
        padded_shape = padded_shape_of(name, shape, len(data) // chunk_bytes(kind))
        matrix = unpack(data, kind, order or usual_order(kind), shape, padded_shape)
        if kind == "affine" and is_signed(matrix, config):
            matrix.kind = "signed"
        tensors[name] = matrix
    return tensors


def read(folder: Path, order: Order | None = None) -> dict[str, Floats]:
    """The values of every tensor, without padding."""
    return {
        name: tensor.values() if isinstance(tensor, Matrix) else tensor
        for name, tensor in read_stored(folder, order).items()
    }


def write(folder: Path, config: Config, tensors: Mapping[str, Matrix | Floats]) -> None:
    """Writes config.json, and model.q4nx as FastFlowLM's converter does. An array is stored as BF16."""
    header, parts, offset = {}, [], 0
    for name in sorted(tensors, key=lambda name: (isinstance(tensors[name], Matrix), name.encode())):
        tensor = tensors[name]
        if not isinstance(tensor, Matrix):
            data, dtype, shape = to_bytes(tensor, "BF16"), "BF16", tensor.shape
        elif tensor.kind == "zero-point":
            down, across = tensor.grid()
            data, dtype, shape = tensor.chunks(), "Q4NX", (32 * down, 256 * across)
        else:
            data = tensor.chunks()
            dtype, shape = "I8", data.shape
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + data.size]}
        parts.append(data.tobytes())
        offset += data.size
    text = json.dumps(header, separators=(",", ":")).encode()
    text = text.ljust(round_up(len(text), 8))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.q4nx").write_bytes(b"".join([struct.pack("<Q", len(text)), text, *parts]))
    (folder / "config.json").write_text(json.dumps(dict(config), indent=2) + "\n")
