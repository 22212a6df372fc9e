"""Importance matrices that llama-imatrix makes of tiny models, and their reading by the gguf package."""

import string
import struct
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from interop import gguf_keys, upstream

LETTERS = string.ascii_letters + string.digits


def encoded(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def with_letters(model: Path, output: Path) -> Path:
    """A copy of a model that has no tokenizer, with a token for each letter."""
    file = gguf_keys.File(model)
    (count,) = (value for name, value in file.values.items() if name.endswith(".vocab_size"))
    tokens = ["<unk>", "<s>", "</s>", "▁", *LETTERS, *(f"<{id_}>" for id_ in range(count))][:count]
    values = {
        "tokenizer.ggml.model": struct.pack("<I", gguf_keys.STRING) + encoded("llama"),
        "tokenizer.ggml.tokens": struct.pack("<IIQ", gguf_keys.ARRAY, gguf_keys.STRING, count)
        + b"".join(map(encoded, tokens)),
    }
    file.encoded |= {name: encoded(name) + value for name, value in values.items()}
    return file.write(output)


def collect(model: Path, folder: Path, *options: str) -> Path:
    """Over two chunks of random letters."""
    text, output = folder / "letters.txt", folder / "imatrix.gguf"
    text.write_text("".join(np.random.default_rng(1).choice(list(LETTERS), 80)))
    lettered = with_letters(model, folder / "lettered.gguf")
    sizes = ("-c", "32", "-b", "32", "-t", "1", "--no-ppl")
    upstream.output_of("llama-imatrix", "-m", lettered, "-f", text, "-o", output, *sizes, *options)
    return output


def as_dat(imatrix: Path) -> Path:
    output = imatrix.with_suffix(".dat")
    options = ("--in-file", imatrix, "--output-format", "dat", "-o", output)
    upstream.output_of("llama-imatrix", "-m", imatrix.with_name("lettered.gguf"), *options)
    return output


def sums(imatrix: Path) -> dict[str, NDArray[np.float64]]:
    return {
        tensor.name.removesuffix(".in_sum2"): np.array(tensor.data, np.float64)
        for tensor in gguf.GGUFReader(imatrix).tensors
        if tensor.name.endswith(".in_sum2")
    }
