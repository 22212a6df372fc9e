"""The rows for export, against llama.cpp's converter and llama-quantize."""

import sys
from pathlib import Path

import sentencepiece

from bench import inputs, qwen3_5
from bench.rows import copy, proving, row, tenfold_pair
from bench.timing import Command
from bench.track import Track
from interop import upstream


def checkpoint(track: Track) -> Path:
    """Both sides pad its small tokenizer to the model's vocabulary."""
    folder = inputs.llama_safetensors(track.folder, track.size(1))
    with (folder / "tokenizer.model").open("wb") as file:
        text = Path(__file__).parents[2] / "LICENSE"
        sentencepiece.SentencePieceTrainer.train(
            input=text,
            model_type="bpe",
            vocab_size=1000,
            byte_fallback=True,
            model_writer=file,
            minloglevel=2,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
        )
    return folder


def export(source: Path, output: Path, type_: str) -> Command:
    return proving("export", source, "--to", "gguf", "--type", type_, "-o", output)


def against_llama_quantize(track: Track, source: Path, type_: str, at_most: float) -> bool:
    output = track.output / "model.gguf"
    peer: Command = [upstream.ORACLES / "bin/llama-quantize", "--allow-requantize", source, output, type_]
    return track.compare(source, ours=export(source, output, type_), peer=peer, at_most=at_most)


@row
def export_f16(track: Track) -> bool:
    """export of a 1 GB BF16 Llama to F16 GGUF, against llama.cpp's converter"""
    source, output = checkpoint(track), track.output / "model.gguf"
    peer: Command = [sys.executable, upstream.CONVERTER, source, "--outfile", output, "--outtype", "f16"]
    return track.compare(
        source, ours=export(source, output, "f16"), peer=peer, peer_name="converter", at_most=1 / 6
    )


@row
def export_qwen3_5_moe(track: Track) -> bool:
    """export of a 1 GB BF16 Qwen3.5 MoE with an MTP block to BF16 GGUF, against llama.cpp's converter"""
    source, output = qwen3_5.mixture(track.folder, track.size(1)), track.output / "model.gguf"
    peer: Command = [sys.executable, upstream.CONVERTER, source, "--outfile", output, "--outtype", "bf16"]
    return track.compare(
        source, ours=export(source, output, "bf16"), peer=peer, peer_name="converter", at_most=1 / 8
    )


@row
def export_q8_0(track: Track) -> bool:
    """export of that F16 file to Q8_0, against llama-quantize"""
    source = track.folder / "f16.gguf"
    upstream.convert(checkpoint(track), source, "f16")
    return against_llama_quantize(track, source, "q8_0", at_most=1 / 4)


@row
def export_from_q4_k_m(track: Track) -> bool:
    """export of that model in Q4_K and Q6_K to F16, against llama-quantize"""
    return against_llama_quantize(
        track, inputs.llama_gguf(track.folder, track.size(0.33)), "f16", at_most=1 / 3
    )


@row
def export_template(track: Track) -> bool:
    """export of a 1 GB GGUF file with 150,000 tokens and a new chat template, against cp"""
    source = inputs.llama_gguf(track.folder, track.size(1), tokens=150_000)
    template = track.folder / "template.jinja"
    template.write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    ours = proving("export", source, "--chat-template", template, "-o", track.output / "model.gguf")
    return track.compare(source, ours=ours, peer=copy(track, source), at_most=1)


@row
def export_tenfold(track: Track) -> bool:
    """export of a 5 GB BF16 Llama to Q8_0, against that of a tenth of it"""
    return track.compare_growth(
        *tenfold_pair(track),
        lambda pack: [*export(pack, track.output / "model.gguf", "q8_0"), "--no-tokenizer"],
    )
