"""Runs the pack builder, which is built beside the binary under test."""

from pathlib import Path

from interop import packtool, upstream

BUILDER = Path(packtool.BINARY).parent / "tests/formats/npu/make-npu-pack"


def build(folder: Path, *options: str | Path) -> Path:
    upstream.run(BUILDER, folder, *options)
    return folder


def token_file(pack: Path) -> Path:
    (file,) = pack.glob("dd_metastate_Llm_Token_*.fconst")
    return file
