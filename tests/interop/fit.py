"""`measure --fit` beside the memory that llama.cpp reports for the same model."""

from pathlib import Path

import pytest

from interop import case_models, llama_source, packtool
from interop.case import Case

Sizes = dict[str, int]
# The promise is 2%. So close a bound also finds a term that is small in a tiny model, such as a state.
RELATIVE_ERROR, ERROR_BYTES = 1e-4, 1024


def counted(pack: Path, context: int, *options: str) -> Sizes:
    fit = packtool.run("measure", pack, "--fit", "1000T", "--context", str(context), *options)["fit"]
    assert fit["fits"], fit["reason"]
    return {part: fit[f"{part}_bytes"] for part in ("weights", "cache", "working")}


def reported(model: Path, context: int, *, allocate: bool = True) -> Sizes:
    return llama_source.use(lambda library: library.memory(model, context, allocate=allocate))


def assert_agrees(ours: Sizes, theirs: Sizes) -> None:
    for part in ("weights", "cache"):
        assert ours[part] == pytest.approx(theirs[part], rel=RELATIVE_ERROR, abs=ERROR_BYTES), part


def check_case(case: Case, folder: Path, contexts: tuple[int, ...]) -> None:
    """The source and its export must both give what llama.cpp allocates for that export."""
    source = case.as_published(case_models.save(case, folder / "saved"), folder / "published")
    output = folder / "model.gguf"
    allowed = [option for option in case.options if option.startswith("--allow")]
    packtool.run("export", source, "-o", output, "--no-tokenizer", "--no-mmproj", *allowed)
    for context in contexts:
        theirs = reported(output, context)
        assert_agrees(counted(source, context, *allowed), theirs)
        assert_agrees(counted(output, context, *allowed), theirs)
