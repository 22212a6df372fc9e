"""Reads and replaces the keys of a GGUF file. The gguf package takes many seconds over a large vocabulary."""

import struct
from pathlib import Path
from typing import Any

FORMATS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9
ALIGNMENT = 32


class File:
    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        self.at = 8
        self.tensor_count, key_count = self.numbers("Q", 2)
        self.values: dict[str, Any] = {}
        self.encoded: dict[str, bytes] = {}
        for _ in range(key_count):
            start = self.at
            name = self.value(STRING)
            assert name not in self.values, f"{path} has {name} twice"
            self.values[name] = self.value(*self.numbers("I"))
            self.encoded[name] = self.data[start : self.at]
        table_start = self.at
        for _ in range(self.tensor_count):
            self.value(STRING)
            self.numbers("Q", *self.numbers("I"))
            self.numbers("I", 3)
        self.table = self.data[table_start : self.at]

    def numbers(self, letter: str, count: int = 1) -> list[Any]:
        layout = struct.Struct(f"<{count}{letter}")
        self.at += layout.size
        return list(layout.unpack_from(self.data, self.at - layout.size))

    def value(self, kind: int) -> Any:
        if kind == STRING:
            start = self.at + 8
            self.at = start + int.from_bytes(self.data[self.at : start], "little")
            return self.data[start : self.at].decode()
        if kind != ARRAY:
            return self.numbers(FORMATS[kind])[0]
        kind, count = *self.numbers("I"), *self.numbers("Q")
        if kind == STRING:
            return [self.value(STRING) for _ in range(count)]
        return self.numbers(FORMATS[kind], count)

    def take_tokenizer(self, other: "File") -> None:
        """The name comes too, since llama.cpp reads a rule of the tokenizer from it."""
        kept = {name: key for name, key in self.encoded.items() if not name.startswith("tokenizer.")}
        taken = ("tokenizer.", "general.name")
        self.encoded = kept | {name: key for name, key in other.encoded.items() if name.startswith(taken)}

    def write(self, path: Path) -> Path:
        counts = struct.pack("<QQ", self.tensor_count, len(self.encoded))
        header = self.data[:8] + counts + b"".join(self.encoded.values()) + self.table
        tensors = self.data[self.at + -self.at % ALIGNMENT :]
        path.write_bytes(header + bytes(-len(header) % ALIGNMENT) + tensors)
        return path


def of_tokenizer(path: Path) -> dict[str, Any]:
    """By their names, less the prefix."""
    return {
        name.removeprefix("tokenizer.").removeprefix("ggml."): value
        for name, value in File(path).values.items()
        if name.startswith("tokenizer.")
    }
