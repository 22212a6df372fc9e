"""The rows of the benchmark, in the order that they run. Each says whether its targets were met."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench import inputs
from bench.timing import Command
from bench.track import Track, gigabytes_in
from interop import npu_packs, packtool, upstream

Row = Callable[[Track], bool]
ROWS: dict[str, Row] = {}


def row(function: Row) -> Row:
    ROWS[function.__name__.replace("_", "-")] = function
    return function


def proving(*arguments: str | Path) -> Command:
    """The targets are for the CPU's default proofs, and a GPU would compare every weight."""
    return [packtool.BINARY, *arguments, "--reference", "cpu"]


def copy(track: Track, pack: Path) -> Command:
    return ["cp", "-r", "--reflink=never", pack, track.output]


def import_against_cp(track: Track, pack: Path, at_most: float | None) -> bool:
    return track.compare(
        pack,
        ours=proving("import", pack, "-o", track.output / "model.pack"),
        peer=copy(track, pack),
        at_most=at_most,
    )


@row
def import_safetensors(track: Track) -> bool:
    """import of a 1 GB BF16 Llama, against cp"""
    return import_against_cp(track, inputs.llama_safetensors(track.folder, track.size(1)), at_most=0.9)


@row
def import_gguf(track: Track) -> bool:
    """import of a 1 GB Llama in Q4_K and Q6_K, against cp"""
    return import_against_cp(track, inputs.llama_gguf(track.folder, track.size(1)), at_most=0.9)


@row
def import_one_tensor(track: Track) -> bool:
    """import of a single 5 GB tensor, for its peak memory"""
    return import_against_cp(track, inputs.single_tensor(track.folder, track.size(5)), at_most=None)


@row
def import_npu(track: Track) -> bool:
    """import of a 4.9 GB Ryzen AI 1.9 pack with Qwen2-7B's geometry, against cp"""
    # With no second copy of the weights, cp reads just the files that import does.
    layers, vocabulary = math.ceil(28 * track.scale), math.ceil(152064 * track.scale)
    dimensions = f"3584,28,4,128,18944,{layers},{vocabulary}"
    pack = npu_packs.build(track.folder / "qwen2", "--dims", dimensions, "--no-second-copy")
    return import_against_cp(track, pack, at_most=1.2)


@row
def import_gptq(track: Track) -> bool:
    """import of a 1 GB Llama in 4-bit GPTQ, against cp"""
    return import_against_cp(track, inputs.llama_gptq(track.folder, track.size(1)), at_most=1.2)


@row
def import_to_disk(track: Track) -> bool:
    """import of a 1 GB BF16 Llama on the disk that --disk names, against cp and sync"""
    with tempfile.TemporaryDirectory(prefix="packtool-bench-", dir=track.disk) as folder:
        on_disk = replace(track, folder=Path(folder))
        pack = inputs.llama_safetensors(on_disk.folder, track.size(1))
        os.sync()
        return on_disk.compare(
            pack,
            ours=proving("import", pack, "-o", on_disk.output / "model.pack"),
            peer=["sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync "$1"/*/*', pack, on_disk.output],
            peer_name="cp, sync",
            at_most=None,
        )


def tenfold_pair(track: Track) -> tuple[Path, Path]:
    small = inputs.llama_safetensors(track.folder / "small", track.size(0.5))
    large = inputs.llama_safetensors(track.folder / "large", round(10e9 * gigabytes_in(small)))
    return large, small


@row
def import_tenfold(track: Track) -> bool:
    """import of a 5 GB BF16 Llama, against that of a tenth of it; then how cp's time grows"""
    large, small = tenfold_pair(track)
    met = track.compare_growth(large, small, lambda pack: proving("import", pack, "-o", track.output / "a"))
    replace(track, row="  cp itself", earlier=None).compare(
        large, ours=copy(track, large), peer=copy(track, small), peer_name="a tenth of it", at_most=None
    )
    return met


@row
def measure_gguf(track: Track) -> bool:
    """measure of a GGUF file with 150,000 tokens, against the gguf package's reader"""
    pack = inputs.llama_gguf(track.folder, track.size(1), tokens=150_000)
    return track.compare(
        pack,
        ours=[packtool.BINARY, "measure", pack],
        peer=[sys.executable, "-c", "import gguf, sys; gguf.GGUFReader(sys.argv[1])", pack],
        peer_name="GGUFReader",
        at_most=1 / 200,
    )


@row
def verify_container(track: Track) -> bool:
    """verify of the container of a 1 GB GGUF file, against llama-gguf-hash --xxh64 of that file"""
    pack, container = inputs.llama_gguf(track.folder, track.size(1)), track.folder / "llama.pack"
    packtool.run("import", pack, "-o", container)
    return track.compare(
        container,
        ours=proving("verify", container),
        peer=[upstream.GGUF_HASH, "--xxh64", pack],
        at_most=0.2,
    )


@row
def decoders(_: Track) -> bool:
    """every decoder on one core, against ggml as packaged and as built for this processor"""
    program = Path(packtool.BINARY).parent / "tests/formats/codecs/bench_decode"
    print(flush=True)
    return (
        subprocess.run([program, upstream.PACKAGED_GGML, upstream.SOURCE_GGML], check=False).returncode == 0
    )
