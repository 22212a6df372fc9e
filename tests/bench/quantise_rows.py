"""The rows for quantising, against llama-quantize: its time, and its quality on real models."""

import sys
from dataclasses import replace
from pathlib import Path

from bench.export_rows import checkpoint, export
from bench.quality import SUBJECTS, Score, Subject
from bench.rows import ROWS, Row, row
from bench.timing import Command
from bench.track import Track
from interop import packtool, real_models, upstream

RECIPE = "Q4_K_M"
# Of the peer's distance, without an importance matrix and with one. Every other model's target is 1.
TARGETS = {real_models.SMOLLM2: (0.85, 0.95)}
SIZE_TARGET = 0.92
# The two programs write different keys.
SAME_SIZE = 1.001
LINE = "{:<21} {:<24} {:>7.1f} MB {:>9.6f}  {:<24} {:>7.1f} MB {:>9.6f} {:>6.3f}  {}"


@row
def quantise(track: Track) -> bool:
    """export of a 1 GB BF16 Llama to Q4_K_M, against llama.cpp's converter and then llama-quantize"""
    source, output = checkpoint(track), track.output / "model.gguf"
    both = '"$0" "$1" "$2" --outtype f16 --outfile "$4.f16" && "$3" "$4.f16" "$4" Q4_K_M'
    programs: Command = [sys.executable, upstream.CONVERTER, source, upstream.ORACLES / "bin/llama-quantize"]
    return replace(track, memory_mib=64).compare(
        source,
        ours=export(source, output, RECIPE.lower()),
        peer=["sh", "-c", both, *programs, output],
        peer_name="both programs",
        at_most=1 / 8,
    )


def report(row_name: str, ours: tuple[str, Score], peer: tuple[str, Score], at_most: float | None) -> bool:
    (our_name, our), (their_name, their) = ours, peer
    ratio = our.distance / their.distance
    targets = {"no larger": our.size <= SAME_SIZE * their.size}
    if at_most is not None:
        targets[f"ratio <= {at_most}"] = ratio <= at_most
    verdicts = ", ".join(f"{target} {'met' if met else 'MISSED'}" for target, met in targets.items())
    sides = (our_name, our.size / 1e6, our.distance, their_name, their.size / 1e6, their.distance)
    print(LINE.format(row_name, *sides, ratio, verdicts), flush=True)
    return all(targets.values())


def compare_quality(track: Track, subject: Subject, source: Path) -> bool:
    def ours(*options: str | Path) -> Score:
        file = track.folder / "model.gguf"
        # BERT is published with its heads, which the converter drops too.
        allowed = ["--allow=dropped-tensor"] if subject.is_embedder else []
        packtool.run("export", source, "--to", "gguf", *options, *allowed, "-o", file, "--force")
        return subject.score(file)

    recipe, imatrix = ("--type", RECIPE.lower()), subject.imatrix()
    alone, with_imatrix = TARGETS.get(subject.model, (1, 1))
    theirs = ("llama-quantize", subject.upstream_score(RECIPE))
    their_weighted = ("llama-quantize --imatrix", subject.upstream_score(RECIPE, imatrix))
    own = ours(*recipe)
    met = report(track.row, (RECIPE, own), theirs, alone)
    met &= report(track.row, (f"{RECIPE} --no-estimate", ours(*recipe, "--no-estimate")), theirs, None)
    weighted = ours(*recipe, "--imatrix", imatrix)
    met &= report(track.row, (f"{RECIPE} --imatrix", weighted), their_weighted, with_imatrix)
    mixed = ("--size", ours("--size", str(own.size)))
    met &= report(track.row, mixed, (f"our {RECIPE}", own), SIZE_TARGET)
    return met & report(track.row, mixed, theirs, None)


def quality_row(subject: Subject) -> Row:
    def run(track: Track) -> bool:
        source = real_models.download(subject.model)
        if isinstance(source, str):
            print(f"{track.row}: not measured, since {source}", flush=True)
            return True
        return compare_quality(track, subject, source)

    measure = "1 - cosine" if subject.is_embedder else "KL divergence"
    run.__doc__ = (
        f"{measure} of {subject.model.repository} in {RECIPE} and at that size, against llama-quantize"
    )
    return run


ROWS.update({f"quality-{subject.model.name}": quality_row(subject) for subject in SUBJECTS})
