"""Each folder includes only those below it, and pipeline/ names no format, codec or family."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

FORMATS = [
    "codecs",
    "layouts",
    "rows",
    "files",
    "tokenizer",
    "model",
    "adapter",
    "onnx",
    "checkpoint",
    "safetensors",
    "pytorch",
    "gguf",
    "npu",
    "q4nx",
    "container",
]
PIPELINE = ["open", "prove", "repair", "export", "fit", "diff", "vectors"]
# From the bottom up. The files that lie in formats/ itself use several formats, and come above its folders.
LAYERS = [
    *["base", "geometry", "golden"],
    *[f"formats/{name}" for name in FORMATS],
    "formats",
    *[f"pipeline/{name}" for name in PIPELINE],
    *["cli", "tests"],
]
GOLDEN_INTERFACE = ("golden/reference.h", "golden/gpu/runner.h", "golden/ops/")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
# The container is not among these: it is the pipeline's own output. Nor is Ollama, which is a store.
SEAM_NAMES = re.compile(
    r"(?<![a-z])(gguf|safetensors|npu|q4nx|onnx|exl3|gptq|awq|ggml|trellis|affine|pt_codec_\w+|"
    r"llama|mi[sx]tral|qwen|gemma|phi-?3|gpt-?(2|.oss)|deepseek)(?![a-z])",
    re.IGNORECASE,
)


def layer_of(path: str) -> str | None:
    parts = path.split("/")
    layer = "/".join(parts[:2]) if parts[0] in ("formats", "pipeline") and len(parts) > 2 else parts[0]
    return layer if layer in LAYERS else None


def objection(user: str, header: str) -> str | None:
    used = layer_of(header)
    if used and LAYERS.index(used) > LAYERS.index(user):
        return f"{used}/ lies above {user}/"
    # Agreement between the fast decoders and the reference means something only while they share no code.
    if (
        user.startswith(("formats", "pipeline"))
        and used == "golden"
        and not header.startswith(GOLDEN_INTERFACE)
    ):
        return f"{user}/ may take only {', '.join(GOLDEN_INTERFACE)} from golden/"
    return None


def faults(source: str) -> Iterator[str]:
    user = layer_of(source)
    if not user:
        yield f"{source}: its folder has no place among the layers of {sys.argv[0]}"
        return
    for number, line in enumerate(Path(source).read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = posixpath.join(posixpath.dirname(source), match[1])
            header = posixpath.normpath(beside if Path(beside).exists() else match[1])
            if reason := objection(user, header):
                yield f"{source}:{number}: includes {header}, but {reason}"
        if user.startswith("pipeline") and (name := SEAM_NAMES.search(line)):
            yield f"{source}:{number}: names {name[0]}, which only its own folder and the tables may"


def main() -> int:
    found = [fault for source in sys.argv[1:] for fault in faults(source)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
