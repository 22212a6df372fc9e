"""How far a quantised model's answers lie from the original's. What upstream makes is kept between runs."""

import json
import pydoc_data.topics
import re
import sysconfig
import tempfile
from ast import get_docstring, parse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.timing import Command
from interop import llama_server, real_models, upstream
from interop.cache import cached

CONTEXT = 256
CALIBRATION_CHUNKS = 8
PASSAGES_A_CHUNK = 8  # for an embedder


def prose(documents: list[str]) -> str:
    """The first long paragraphs of each document, one to a line."""
    lines = []
    for document in documents:
        paragraphs = [" ".join(paragraph.split()) for paragraph in document.split("\n\n")]
        lines += [
            text
            for text in paragraphs
            if 200 < len(text) < 600 and len(re.findall("[a-z ]", text)) > 0.9 * len(text)
        ][:2]
    return "\n".join(dict.fromkeys(lines))


def scored_text() -> str:
    """From the language reference that comes with the oracles' Python."""
    return prose([text for _, text in sorted(pydoc_data.topics.topics.items())])


def calibration_text() -> str:
    """From the docstrings of that Python's modules."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return prose([get_docstring(parse(module.read_bytes())) or "" for module in modules])


@dataclass(frozen=True)
class Score:
    distance: float  # the mean KL divergence, or for an embedder the mean of 1 - cosine
    size: int


def run_on_text(program: str, model: Path, text: str, *options: str | Path) -> str:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return upstream.output_of(program, "-m", model, "-f", file.name, *options)[0]


def find_in_output(pattern: str, program: str, model: Path, text: str, *options: str | Path) -> str:
    """llama.cpp prints from a thread that it does not wait for, so a busy machine may lose the end."""
    for _ in range(5):
        if found := re.search(pattern, run_on_text(program, model, text, *options)):
            return found[1]
    raise RuntimeError(f"{program} printed nothing like {pattern} for {model}")


def in_chunks(count: int) -> list[str]:
    return ["-c", str(CONTEXT), "-b", str(CONTEXT), "--chunks", str(count)]


def embed(model: Path, text: str) -> NDArray[np.float64]:
    """A unit vector for each line. llama-embedding would lose the end of so much output."""
    request = {"input": text.split("\n")}
    answer = llama_server.ask(model, "/v1/embeddings", request, "--embeddings", "--pooling", "mean")
    vectors = np.array([entry["embedding"] for entry in answer["data"]])
    units: NDArray[np.float64] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units


def converted_neox(source: Path) -> Path:
    """In F32. As a program, the converter stops at a setting that transformers has respelt."""

    def make(folder: Path) -> None:
        from interop import converter
        from interop.families.layer_norm import with_rotary_pct

        def adjust(maker: Any) -> None:
            del maker.set_vocab
            with_rotary_pct(maker)

        converter.convert(source, folder / "model.gguf", adjust=adjust)

    return cached("pythia/f32", make, source) / "model.gguf"


@dataclass(frozen=True)
class Subject:
    model: real_models.Model
    chunks: int
    is_embedder: bool = False

    def text(self) -> str:
        lines = scored_text().split("\n")
        return "\n".join(lines[: self.chunks * PASSAGES_A_CHUNK] if self.is_embedder else lines)

    def original(self) -> Path:
        """As upstream's converter writes it."""
        if self.model.family == "gpt_neox":
            return converted_neox(real_models.published(self.model))
        return real_models.converted(self.model, "f16")

    def answers(self) -> Path:
        """The original's logits or vectors."""

        def make(folder: Path) -> None:
            if self.is_embedder:
                embed(self.original(), self.text()).tofile(folder / "answers")
                return
            options: Command = [*in_chunks(self.chunks), "--kl-divergence-base", folder / "answers"]
            run_on_text("llama-perplexity", self.original(), self.text(), *options)

        depends_on = (self.original(), self.text(), in_chunks(self.chunks))
        return cached(f"{self.model.name}/answers", make, *depends_on) / "answers"

    def imatrix(self) -> Path:
        text, options = calibration_text(), [*in_chunks(CALIBRATION_CHUNKS), "--no-ppl"]
        if self.is_embedder:
            # llama-imatrix aborts on a tokenizer that ends each text with a token.
            options += ["--override-kv", "tokenizer.ggml.add_eos_token=bool:false"]

        def make(folder: Path) -> None:
            run_on_text("llama-imatrix", self.original(), text, *options, "-o", folder / "i.gguf")

        return cached(f"{self.model.name}/imatrix", make, self.original(), text, options) / "i.gguf"

    def score(self, file: Path) -> Score:
        if self.is_embedder:
            vectors = embed(file, self.text())
            cosines = (vectors * np.fromfile(self.answers()).reshape(vectors.shape)).sum(axis=1)
            return Score(float(1 - cosines.mean()), file.stat().st_size)
        options: Command = [
            *in_chunks(self.chunks),
            "--kl-divergence",
            "--kl-divergence-base",
            self.answers(),
        ]
        distance = find_in_output(r"Mean +KLD: +([0-9.]+)", "llama-perplexity", file, self.text(), *options)
        return Score(float(distance), file.stat().st_size)

    def upstream_score(self, recipe: str, imatrix: Path | None = None) -> Score:
        """That of llama-quantize's file."""

        def make(folder: Path) -> None:
            file, options = folder / "model.gguf", ["--imatrix", str(imatrix)] if imatrix else []
            upstream.output_of("llama-quantize", *options, self.original(), file, recipe)
            (folder / "score.json").write_text(json.dumps(vars(self.score(file))))
            file.unlink()

        name = f"{self.model.name}/score-{recipe}{'-imatrix' if imatrix else ''}"
        folder = cached(name, make, self.answers(), imatrix)
        return Score(**json.loads((folder / "score.json").read_text()))


def on_hub(name: str, repository: str, family: str, *tokenizer_files: str) -> real_models.Model:
    return real_models.Model(name, repository, tokenizer_files, family, optional=True)


BPE_FILES = ("merges.txt", "vocab.json")
SUBJECTS = (
    Subject(real_models.SMOLLM2, 16),
    Subject(on_hub("smollm2-360m", "HuggingFaceTB/SmolLM2-360M-Instruct", "llama", *BPE_FILES), 8),
    Subject(real_models.GPT2, 12),
    Subject(on_hub("distilgpt2", "distilbert/distilgpt2", "gpt2", *BPE_FILES), 12),
    Subject(on_hub("pythia", "EleutherAI/pythia-160m", "gpt_neox"), 12),
    Subject(real_models.MINILM, 6, is_embedder=True),
    Subject(on_hub("e5", "intfloat/e5-small-v2", "bert", "vocab.txt"), 6, is_embedder=True),
    Subject(on_hub("bert", "google-bert/bert-base-uncased", "bert", "vocab.txt"), 6, is_embedder=True),
)
