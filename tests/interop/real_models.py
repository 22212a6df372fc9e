"""Published models, and the forms that upstream's tools give them. As a program, it downloads the models."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import huggingface_hub
import pytest
import safetensors.torch

from interop import upstream
from interop.cache import cached

COMMON_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class Model:
    name: str
    repository: str
    tokenizer_files: tuple[str, ...]
    family: str | None  # None where packtool has no rules
    optional: bool = False  # not every mirror of the Hub serves it
    files: tuple[str, ...] = COMMON_FILES


SMOLLM2 = Model(
    "smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", ("merges.txt", "vocab.json"), "llama", optional=True
)
GPT2 = Model("gpt2", "openai-community/gpt2", ("merges.txt", "vocab.json"), "gpt2")
FLAN_T5 = Model("flan-t5", "google/flan-t5-small", ("spiece.model",), None)
MODELS = (SMOLLM2, GPT2, FLAN_T5)
MINILM = Model(
    "minilm",
    "sentence-transformers/all-MiniLM-L6-v2",
    ("vocab.txt",),
    "bert",
    files=(*COMMON_FILES, "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"),
)
EMBEDDERS = (
    MINILM,
    replace(MINILM, name="e5-with-modules", repository="intfloat/e5-small-v2"),
    replace(
        MINILM,
        name="multilingual-minilm",
        repository="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        tokenizer_files=("special_tokens_map.json",),
    ),
)
MS_MARCO = Model("ms-marco", "cross-encoder/ms-marco-MiniLM-L6-v2", ("vocab.txt",), "bert")
DINOV2 = Model("dinov2", "facebook/dinov2-small", (), None, files=("config.json", "model.safetensors"))
T5 = Model("t5", "google-t5/t5-small", (), None, files=("config.json", "model.safetensors"))


def tokenizer_of(repository: str, *files: str) -> Model:
    name = f"{repository.split('/')[1]}-tokenizer"
    return Model(
        name, repository, files, None, files=("config.json", "tokenizer.json", "tokenizer_config.json")
    )


# Without their weights. `tokenizer_files` stand in for tokenizer.json.
TOKENIZERS = {
    "minilm": tokenizer_of(MINILM.repository, "vocab.txt"),
    "bert-cased": tokenizer_of("google-bert/bert-base-cased", "vocab.txt"),
    "bert-multilingual": tokenizer_of("google-bert/bert-base-multilingual-cased", "vocab.txt"),
    "roberta": tokenizer_of("FacebookAI/roberta-base", "vocab.json", "merges.txt"),
    "xlm-roberta": tokenizer_of("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    "t5": tokenizer_of(T5.repository, "spiece.model"),
}


def refusal(error: BaseException | None) -> int | None:
    """The HTTP status, if the Hub said no. A network fault is not a reason to skip."""
    while error is not None:
        status: int | None = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return status
        error = error.__cause__
    return None


@cache
def download(model: Model) -> Path | str:
    """The folder, or else why an optional model cannot be had."""
    files = model.files + model.tokenizer_files

    def make(folder: Path) -> None:
        for file in files:
            huggingface_hub.hf_hub_download(model.repository, file, local_dir=folder)

    try:
        return cached(f"{model.name}/published", make, model.repository, files)
    except Exception as error:
        if model.optional and (status := refusal(error)):
            return f"the Hub refused {model.repository} (HTTP {status})"
        raise


def published(model: Model) -> Path:
    folder = download(model)
    if isinstance(folder, str):
        pytest.skip(folder)
    return folder


def resharded(model: Model) -> Path:
    source = published(model)

    # save_pretrained ends in the same sharding code, but first renames and drops tensors.
    def make(folder: Path) -> None:
        tensors = safetensors.torch.load_file(source / "model.safetensors")
        huggingface_hub.save_torch_state_dict(tensors, folder, max_shard_size="70MB")
        shutil.copy(source / "config.json", folder)

    return cached(f"{model.name}/resharded", make, source)


def without_masks(model: Model) -> Path:
    source = published(model)

    def make(folder: Path) -> None:
        for file in files_of(source):
            if file.suffix != ".safetensors":
                shutil.copy(file, folder)
        tensors = safetensors.torch.load_file(source / "model.safetensors")
        kept = {name: tensor for name, tensor in tensors.items() if not name.endswith(".attn.bias")}
        safetensors.torch.save_file(kept, folder / "model.safetensors", {"format": "pt"})

    return cached(f"{model.name}/without-masks", make, source)


def converted(model: Model, outtype: str) -> Path:
    # The converter stops at the attention masks that GPT-2's checkpoint stores.
    source = without_masks(model) if model.family == "gpt2" else published(model)

    def make(folder: Path) -> None:
        upstream.convert(source, folder / "model.gguf", outtype)

    return cached(f"{model.name}/{outtype}", make, source) / "model.gguf"


def quantized(model: Model, file_type: str) -> Path:
    source = converted(model, "f16")

    def make(folder: Path) -> None:
        upstream.quantize(source, folder / "model.gguf", file_type)

    return cached(f"{model.name}/{file_type}", make, source) / "model.gguf"


def split(model: Model, *, keys_apart: bool = False) -> Path:
    """The first part of the Q4_K_M file. With `keys_apart` that part holds no tensors."""
    source = quantized(model, "Q4_K_M")
    options = ["--split-max-tensors", "60", *(["--no-tensor-first-split"] if keys_apart else [])]

    def make(folder: Path) -> None:
        upstream.split(source, folder / "model", *options)

    name = "split-keys-apart" if keys_apart else "split"
    return min(cached(f"{model.name}/{name}", make, source, options).iterdir())


def merged(model: Model) -> Path:
    source = split(model)

    def make(folder: Path) -> None:
        upstream.merge(source, folder / "model.gguf")

    return cached(f"{model.name}/merged", make, source) / "model.gguf"


def big_endian(model: Model) -> Path:
    """The Q8_0 file, swapped."""
    source = quantized(model, "Q8_0")

    def make(folder: Path) -> None:
        upstream.make_big_endian(source, folder / "model.gguf")

    return cached(f"{model.name}/big-endian", make, source) / "model.gguf"


FORMS: dict[str, Callable[[Model], Path]] = {
    "published": published,
    "resharded": resharded,
    "F32": lambda model: converted(model, "f32"),
    "F16": lambda model: converted(model, "f16"),
    "Q8_0": lambda model: quantized(model, "Q8_0"),
    "Q4_K_M": lambda model: quantized(model, "Q4_K_M"),
    "IQ4_XS": lambda model: quantized(model, "IQ4_XS"),
    "split": split,
    "split-keys-apart": lambda model: split(model, keys_apart=True),
    "merged": merged,
    "big-endian": big_endian,
}


def files_of(pack: Path) -> list[Path]:
    """The files that a form consists of. Each form has a folder to itself."""
    folder = pack if pack.is_dir() else pack.parent
    return sorted(path for path in folder.iterdir() if path.is_file())


if __name__ == "__main__":
    for wanted in (*MODELS, *EMBEDDERS, MS_MARCO, DINOV2, T5, *TOKENIZERS.values()):
        print(download(wanted))
