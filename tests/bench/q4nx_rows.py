"""The rows for FastFlowLM's q4nx."""

import shutil
from pathlib import Path

from bench import inputs
from bench.quality import SUBJECTS, Score
from bench.quantise_rows import report
from bench.rows import copy, import_against_cp, proving, row
from bench.track import Track
from interop import ggml, packtool, real_models, upstream

# The generated model has no tokenizer.
TO_Q4NX = ("--to", "q4nx", "--allow=unloadable")


def llama_q4_1(track: Track, gigabytes: float) -> Path:
    return inputs.llama_gguf(
        track.folder,
        track.size(gigabytes),
        type_of=lambda name: ggml.TYPES["F32" if "norm" in name else "Q4_1"],
    )


@row
def import_q4nx(track: Track) -> bool:
    """import of a 1 GB Llama in q4nx, against cp"""
    source, pack = llama_q4_1(track, 0.87), track.folder / "q4nx"
    packtool.run("export", source, *TO_Q4NX, "-o", pack)
    source.unlink()
    return import_against_cp(track, pack, at_most=1.5)


@row
def export_q4nx(track: Track) -> bool:
    """export of a 1 GB Llama in Q4_1 to q4nx, against cp"""
    source = llama_q4_1(track, 1)
    ours = proving("export", source, *TO_Q4NX, "-o", track.output / "q4nx")
    return track.compare(source, ours=ours, peer=copy(track, source), at_most=2)


@row
def quality_q4nx(track: Track) -> bool:
    """KL divergence of SmolLM2 that went to q4nx and on to GGUF, against llama-quantize's Q4_1 first"""
    subject = SUBJECTS[0]
    source = real_models.download(subject.model)
    if isinstance(source, str):
        print(f"{track.row}: not measured, since {source}", flush=True)
        return True

    def by_q4nx(pack: Path, *options: str | Path) -> Score:
        folder, file = track.folder / "q4nx", track.folder / "model.gguf"
        shutil.rmtree(folder, ignore_errors=True)
        packtool.run("export", pack, "--to", "q4nx", *options, "-o", folder)
        packtool.run("export", folder, "--exact", "-o", file, "--force")
        return subject.score(file)

    met = True
    for imatrix in (None, subject.imatrix()):
        weighing: list[str | Path] = ["--imatrix", imatrix] if imatrix else []
        theirs = track.folder / "q4_1.gguf"
        upstream.output_of("llama-quantize", *weighing, subject.original(), theirs, "Q4_1")
        suffix = " --imatrix" if imatrix else ""
        met &= report(
            track.row,
            (f"q4nx{suffix}", by_q4nx(source, *weighing)),
            (f"Q4_1{suffix}, q4nx", by_q4nx(theirs)),
            1,
        )
    return met
