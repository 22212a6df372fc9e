"""llama.cpp's converter, without a tokenizer, in a child of this process so that torch is imported once."""

import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from interop import forked, upstream

SOURCE = upstream.CONVERTER.parent
PATHS = [str(SOURCE), str(SOURCE / "gguf-py")]


def take_gguf_modules() -> dict[str, Any]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "gguf"}


def package() -> Any:
    """The converter has a newer `gguf` package than the tests, which is set aside until a child needs it."""
    if "conversion" not in sys.modules:
        installed, path = take_gguf_modules(), sys.path[:]
        sys.path[:0] = PATHS
        conversion: Any = importlib.import_module("conversion")
        conversion.gguf_modules = take_gguf_modules()
        sys.path[:] = path
        sys.modules.update(installed)
    return sys.modules["conversion"]


def write_no_vocabulary(converter: Any) -> None:
    converter.gguf_writer.add_tokenizer_model("none")
    converter.gguf_writer.add_vocab_size(converter.hparams["vocab_size"])
    if "type_vocab_size" in converter.hparams:
        converter.gguf_writer.add_token_type_count(converter.hparams["type_vocab_size"])


def link_with_tokens(folder: Path, copy: Path) -> None:
    """Some classes look at tokenizer.json outside their vocabulary step. Gemma 3's counts its tokens."""
    for file in folder.iterdir():
        (copy / file.name).symlink_to(file.resolve())
    config = json.loads((folder / "config.json").read_text())
    tokens = {str(number): number for number in range(config.get("text_config", config)["vocab_size"])}
    if not (copy / "tokenizer.json").exists():
        stub = {"model": {"type": "WordPiece", "vocab": tokens}, "added_tokens": []}
        (copy / "tokenizer.json").write_text(json.dumps(stub))


def convert(
    folder: Path,
    output: Path,
    *,
    mtp: bool = False,
    projector: bool = False,
    adjust: Callable[[Any], None] | None = None,
) -> Path:
    """Writes F32. `adjust` gets the converter's class first. A failure is a RuntimeError with the log."""
    conversion = package()

    def work(copy: Path) -> None:
        take_gguf_modules()
        sys.modules.update(conversion.gguf_modules)
        settings = conversion.ModelBase.load_hparams(copy, is_mistral_format=False)
        kind = conversion.ModelType.MMPROJ if projector else conversion.ModelType.TEXT
        maker = conversion.get_model_class(
            conversion.get_model_architecture(settings, kind), mmproj=projector
        )
        maker.set_vocab = write_no_vocabulary
        maker.no_mtp = maker.supports_mtp_export and not mtp
        if adjust:
            adjust(maker)
        with torch.inference_mode():
            maker(copy, sys.modules["gguf"].LlamaFileType.ALL_F32, output).write()

    with tempfile.TemporaryDirectory() as parent:
        copy = Path(parent, "model")
        copy.mkdir()
        link_with_tokens(folder, copy)
        forked.call(lambda: work(copy))
    return output
