"""What a GGUF file holds in canonical form, worked out with the `gguf` package and not with packtool."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import gguf
import numpy as np
import safetensors.torch
from numpy.typing import NDArray

Tensors = Iterator[tuple[str, NDArray[np.float32]]]
GPT2_TRANSPOSED = ("c_attn.weight", "c_proj.weight", "c_fc.weight")


def checkpoint_tensors(folder: Path) -> Tensors:
    """The weights of a safetensors folder, under the names that its GGUF file should give them."""
    for file in sorted(folder.glob("*.safetensors")):
        for name, tensor in safetensors.torch.load_file(file).items():
            # GPT-2's attention masks are not weights, and its prefix is not recorded in a GGUF file.
            if not name.endswith(".attn.bias"):
                yield name.removeprefix("transformer."), tensor.float().numpy()


def unpermute(rows: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Within each head, the converter interleaves the first half of the rows with the second."""
    return rows.reshape(heads, -1, 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def gguf_tensors(path: Path, checkpoint_names: Iterable[str] | None) -> Tensors:
    """Dequantised tensors, under the checkpoint's names and in its layout, or as stored if there are none."""
    reader = gguf.GGUFReader(path)
    architecture = reader.fields["general.architecture"].contents()

    def key(name: str) -> int:
        return int(reader.fields[f"{architecture}.{name}"].contents())

    names = None
    if checkpoint_names is not None:
        to_gguf = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], key("block_count"))
        names = {to_gguf.get_name(name, (".weight", ".bias")): name for name in checkpoint_names}

    for tensor in reader.tensors:
        name = tensor.name if names is None else names[tensor.name]
        values = np.asarray(gguf.quants.dequantize(tensor.data, tensor.tensor_type))
        if architecture == "llama" and ".q_proj." in name:
            values = unpermute(values, key("attention.head_count"))
        elif architecture == "llama" and ".k_proj." in name:
            values = unpermute(values, key("attention.head_count_kv"))
        elif architecture == "gpt2" and name.endswith(GPT2_TRANSPOSED):
            values = values.T
        yield name, values
