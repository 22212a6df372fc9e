"""llama.cpp's programs, from the folders that scripts/lib/oracles.sh installs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ["PACKTOOL_CACHE"])
ORACLES = CACHE / "oracles"
SOURCE = CACHE / "llama-source"

CONVERTER = SOURCE / "llama.cpp/convert_hf_to_gguf.py"
GGUF_HASH = ORACLES / "bin/llama-gguf-hash"
PACKAGED_GGML = ORACLES / "lib/libggml-base.so"
SOURCE_GGML = SOURCE / "build/bin/libggml-base.so"

# What make_big_endian can convert.
SWAPPABLE_TYPES = (
    *("F32", "F16", "BF16", "F8_E4M3", "Q1_0", "Q2_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0", "MXFP4", "NVFP4"),
)


def versions() -> str:
    return "".join((folder / ".pins").read_text() for folder in (ORACLES, SOURCE))


def run(*command: str | Path, stdin: str = "") -> None:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        shown = " ".join(map(str, command))
        raise RuntimeError(f"{shown} exited with {done.returncode}:\n{done.stderr[-4000:]}")


def convert(folder: Path, output: Path, outtype: str) -> None:
    run(sys.executable, CONVERTER, folder, "--outfile", output, "--outtype", outtype)


def quantize(source: Path, output: Path, file_type: str) -> None:
    run(ORACLES / "bin/llama-quantize", source, output, file_type)


def split(source: Path, prefix: Path, *options: str) -> None:
    run(ORACLES / "bin/llama-gguf-split", "--split", *options, source, prefix)


def merge(first_part: Path, output: Path) -> None:
    run(ORACLES / "bin/llama-gguf-split", "--merge", first_part, output)


def make_big_endian(source: Path, output: Path) -> None:
    # The script works in place, and asks first.
    shutil.copyfile(source, output)
    script = SOURCE / "llama.cpp/gguf-py/gguf/scripts/gguf_convert_endian.py"
    run(sys.executable, script, output, "big", stdin="YES\n")
    with output.open("rb") as file:
        if file.read(8) != b"GGUF\0\0\0\3":
            raise RuntimeError(f"{script} left {output} little-endian")


def output_of(program: str, *arguments: str | Path) -> tuple[str, str]:
    """What one of llama.cpp's programs prints, and what it logs."""
    command = [ORACLES / "bin" / program, *arguments]
    done = subprocess.run(command, input="", capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{program} exited with {done.returncode}:\n{done.stderr[-4000:]}")
    return done.stdout, done.stderr


def perplexity(model: Path, text: Path, chunks: int) -> float:
    printed = output_of("llama-perplexity", "-m", model, "-f", text, "-c", "256", "--chunks", str(chunks))
    (value,) = re.findall(r"Final estimate: PPL = ([0-9.]+)", "".join(printed))
    return float(value)
