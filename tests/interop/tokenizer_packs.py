"""The smallest model that can hold a tokenizer, and its exports."""

import json
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy

from interop import gguf_keys, packtool, upstream

VOCABULARIES = upstream.SOURCE / "llama.cpp/models"
SEPARATOR = "\n__ggml_vocab_test__\n"


def holder(home: Path, rows: int) -> Path:
    """A Llama of one layer and a width of 2, with no tokenizer yet."""
    folder = home / "checkpoint"
    folder.mkdir()
    matrices = [*(f"self_attn.{name}" for name in "qkvo"), "mlp.up", "mlp.gate", "mlp.down"]
    shapes: dict[str, tuple[int, ...]] = {"embed_tokens": (rows, 2), "norm": (2,)}
    shapes |= {f"layers.0.{name}_layernorm": (2,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.{name}_proj": (2, 2) for name in matrices}
    tensors = {f"model.{name}.weight": np.full(shape, 0.5, np.float32) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    config = {
        "model_type": "llama",
        "vocab_size": rows,
        "hidden_size": 2,
        "intermediate_size": 2,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 4096,
        "rope_theta": 10000,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def to_gguf(folder: Path, *options: str, status: int = 0) -> tuple[Path, packtool.Report]:
    path = folder.with_suffix(".gguf")
    return path, packtool.run("export", folder, "--to=gguf", "-o", path, "--force", *options, status=status)


def to_folder(path: Path, *options: str, status: int = 0) -> tuple[Path, packtool.Report]:
    folder = path.with_name("rebuilt")
    shutil.rmtree(folder, ignore_errors=True)
    return folder, packtool.run("export", path, "--to=safetensors", "-o", folder, *options, status=status)


def codes(report: packtool.Report, severity: str) -> list[str]:
    return [finding["code"] for finding in report["findings"] if finding["severity"] == severity]


def with_vocabulary(name: str, home: Path) -> Path:
    """A GGUF file with one of the real tokenizers that llama.cpp tests itself on."""
    vocabulary = gguf_keys.File(VOCABULARIES / f"ggml-vocab-{name}.gguf")
    path, _ = to_gguf(holder(home, len(vocabulary.values["tokenizer.ggml.tokens"])), "--no-tokenizer")
    model = gguf_keys.File(path)
    model.take_tokenizer(vocabulary)
    return model.write(path)


def recorded_ids(name: str) -> dict[str, list[int]]:
    """llama.cpp's texts for that vocabulary, with the ids that its original gave. Some have none."""
    texts, answers = (VOCABULARIES / f"ggml-vocab-{name}.gguf.{ending}" for ending in ("inp", "out"))
    if not texts.exists():
        return {}
    cases = texts.read_bytes().decode().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = answers.read_text().splitlines()
    return {text: [int(word) for word in line.split()] for text, line in zip(cases, lines, strict=True)}
