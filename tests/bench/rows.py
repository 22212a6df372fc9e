"""The rows of the benchmark, in the order that they run. Each says whether its targets were met."""

import math
import subprocess
from collections.abc import Callable
from pathlib import Path

from bench import inputs
from bench.track import Track
from interop import npu_packs, packtool, upstream

Row = Callable[[Track], bool]
ROWS: dict[str, Row] = {}


def row(function: Row) -> Row:
    ROWS[function.__name__.replace("_", "-")] = function
    return function


def import_against_cp(track: Track, pack: Path, at_most: float | None) -> bool:
    return track.compare(
        pack,
        ours=[packtool.BINARY, "import", pack, "-o", track.output / "model.pack"],
        peer=["cp", "-r", "--reflink=never", pack, track.output],
        at_most=at_most,
    )


@row
def import_safetensors(track: Track) -> bool:
    """import of a 1 GB BF16 Llama, against cp"""
    return import_against_cp(track, inputs.llama_safetensors(track.folder, track.size(1)), at_most=1.5)


@row
def import_gguf(track: Track) -> bool:
    """import of a 1 GB Llama in Q4_K and Q6_K, against cp"""
    return import_against_cp(track, inputs.llama_gguf(track.folder, track.size(1)), at_most=1.5)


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
    return import_against_cp(track, pack, at_most=2)


@row
def verify_container(track: Track) -> bool:
    """verify of the container of a 1 GB GGUF file, against llama-gguf-hash --xxh64 of that file"""
    pack, container = inputs.llama_gguf(track.folder, track.size(1)), track.folder / "llama.pack"
    packtool.run("import", pack, "-o", container)
    return track.compare(
        container,
        ours=[packtool.BINARY, "verify", container],
        peer=[upstream.GGUF_HASH, "--xxh64", pack],
        at_most=0.2,
    )


@row
def decoders(_: Track) -> bool:
    """every decoder on one core, against ggml as packaged and as built for this processor"""
    program = Path(packtool.BINARY).parent / "tests/codecs/bench_decode"
    print(flush=True)
    subprocess.run([program, upstream.PACKAGED_GGML, upstream.SOURCE_GGML], check=True)
    return True
