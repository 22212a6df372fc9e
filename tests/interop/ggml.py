"""libggml-base through ctypes: the authority on what a block means."""

import ctypes
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from interop import upstream


class Type(NamedTuple):
    id: int
    name: str
    block_elements: int
    block_bytes: int

    def size_of(self, elements: int) -> int:
        return elements // self.block_elements * self.block_bytes


class Library:
    def __init__(self, path: Path, type_count: int) -> None:
        self.library = ctypes.CDLL(str(path))
        self.library.ggml_type_name.restype = ctypes.c_char_p
        self.library.ggml_blck_size.restype = ctypes.c_int64
        self.library.ggml_type_size.restype = ctypes.c_size_t
        # A removed type keeps its id, with a block of no bytes.
        self.types = {type_.name: type_ for type_ in map(self.type, range(type_count)) if type_.block_bytes}

    def type(self, id_: int) -> Type:
        name = self.library.ggml_type_name(id_).decode().upper()
        return Type(id_, name, self.library.ggml_blck_size(id_), self.library.ggml_type_size(id_))

    def decoder(self, type_: Type) -> str | None:
        symbols = {"F16": "ggml_fp16_to_fp32_row", "BF16": "ggml_bf16_to_fp32_row"}
        symbol = symbols.get(type_.name, "dequantize_row_" + type_.name.lower().replace("_k", "_K"))
        return symbol if hasattr(self.library, symbol) else None

    def decode(self, type_: Type, rows: NDArray[np.uint8]) -> NDArray[np.float32]:
        symbol = self.decoder(type_)
        assert symbol is not None, f"ggml has no decoder for {type_.name}"
        values = np.empty(decoded_shape(type_, rows), np.float32)
        self.library[symbol](rows.ctypes, values.ctypes, ctypes.c_int64(values.size))
        return values

    def accepts(self, type_: Type, rows: NDArray[np.uint8]) -> bool:
        """llama.cpp's --check-tensors."""
        self.library.ggml_validate_row_data.restype = ctypes.c_bool
        return bool(self.library.ggml_validate_row_data(type_.id, rows.ctypes, ctypes.c_size_t(rows.nbytes)))

    def encode(self, type_: Type, row: NDArray[np.float32]) -> bytes:
        blocks = ctypes.create_string_buffer(type_.size_of(row.size))
        start, rows, length = map(ctypes.c_int64, (0, 1, row.size))
        self.library.ggml_quantize_chunk(type_.id, row.ctypes, blocks, start, rows, length, None)
        return blocks.raw


# The counts are each version's GGML_TYPE_COUNT, which the library does not export.
PACKAGED = Library(upstream.PACKAGED_GGML, 42)
FROM_SOURCE = Library(upstream.SOURCE_GGML, 44)
TYPES = FROM_SOURCE.types


def decoded_shape(type_: Type, rows: NDArray[np.uint8]) -> tuple[int, ...]:
    return (*rows.shape[:-1], rows.shape[-1] // type_.block_bytes * type_.block_elements)


def write_gguf(path: Path, type_: Type, tensors: dict[str, NDArray[np.uint8]]) -> None:
    """Writes rows of raw blocks under an architecture that nobody has rules for."""
    writer = gguf.GGUFWriter(path, "random-blocks")
    for name, rows in tensors.items():
        # Given uint8, the package would look the type up in its own table, which lags behind ggml's.
        writer.add_tensor(name, rows.view(np.int8), raw_shape=decoded_shape(type_, rows), raw_dtype=type_.id)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
