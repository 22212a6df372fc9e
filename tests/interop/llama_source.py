"""libllama, built from the pinned source: logits, hidden states and token ids.

It aborts on some files, so each call runs in a child process, and a failure is a RuntimeError with its log.
"""

import ctypes
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop import forked, upstream


@dataclass(frozen=True)
class Build:
    header: Path
    libraries: Path


SOURCE = Build(upstream.SOURCE / "llama.cpp/include/llama.h", upstream.SOURCE / "build/bin")
# An older release. It is optimised, and so the one for real models.
PACKAGED = Build(upstream.ORACLES / "include/llama.h", upstream.ORACLES / "lib")

FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("enum", "int32_t"), ctypes.c_int32),
    "uint32_t": ctypes.c_uint32,
    "float": ctypes.c_float,
    "bool": ctypes.c_bool,
    "size_t": ctypes.c_size_t,
}
LOG_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
LOG_LEVEL_WARN, LOG_LEVEL_ERROR = 3, 4
FLOATS = ctypes.POINTER(ctypes.c_float)


def logits(model: Path, ids: Sequence[int], context: int = 256, build: Build = SOURCE) -> NDArray[np.float32]:
    """[positions, vocabulary], with an F32 cache and without flash attention."""
    return forked.call(lambda: Library(build).run(model, ids, context, embeddings=False))


def hidden_states(model: Path, ids: Sequence[int], build: Build = SOURCE) -> NDArray[np.float32]:
    """[positions, width], before any pooling."""
    return forked.call(lambda: Library(build).run(model, ids, 256, embeddings=True))


def tokenize_each(
    model: Path, texts: Sequence[str], *, add_special: bool = True, parse_special: bool = True
) -> list[list[int]]:
    """Reads only the vocabulary, once."""

    def work() -> list[list[int]]:
        library = Library(SOURCE)
        vocabulary = library.handle("model_get_vocab", library.load(model, vocab_only=True))
        return [library.tokenize(vocabulary, text.encode(), add_special, parse_special) for text in texts]

    return forked.call(work)


def tokenize(model: Path, text: str, *, add_special: bool = True, parse_special: bool = True) -> list[int]:
    return tokenize_each(model, [text], add_special=add_special, parse_special=parse_special)[0]


@functools.cache
def structure(build: Build, name: str) -> Any:
    """These are passed by value, and change with each release, so their layout is read from the header."""
    header = re.sub(r"//.*", "", build.header.read_text())
    (body,) = re.findall(rf"struct {name} \{{(.*?)\}}", header, re.DOTALL)
    fields = []
    for declaration in filter(str.strip, body.split(";")):
        words = declaration.replace("*", " ").split()
        is_pointer = "*" in declaration or words[0].endswith("callback")
        fields.append((words[-1], ctypes.c_void_p if is_pointer else FIELD_TYPES[words[0]]))
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def print_problem(level: int, text: bytes, _: object) -> None:
    if level in (LOG_LEVEL_WARN, LOG_LEVEL_ERROR):
        print(text.decode(errors="replace"), end="")


class Library:
    """Frees nothing, since its process ends with the call."""

    def __init__(self, build: Build) -> None:
        self.build = build
        self.library = ctypes.CDLL(str(build.libraries / "libllama.so"))
        self.log = LOG_CALLBACK(print_problem)
        self.call("log_set", None, self.log, None)
        self.call("backend_init", None)

    def call(self, name: str, result: Any, *arguments: object) -> Any:
        function = self.library[f"llama_{name}"]
        function.restype = result
        return function(*arguments)

    def handle(self, name: str, *arguments: object) -> ctypes.c_void_p:
        address = self.call(name, ctypes.c_void_p, *arguments)
        if not address:
            raise RuntimeError(f"llama_{name} failed")
        return ctypes.c_void_p(address)

    def load(self, path: Path, *, vocab_only: bool = False) -> ctypes.c_void_p:
        settings = self.call("model_default_params", structure(self.build, "llama_model_params"))
        settings.vocab_only = vocab_only
        # Repacked weights take kernels that differ from one processor to the next.
        settings.use_extra_bufts = False
        return self.handle("model_load_from_file", bytes(path), settings)

    def run(self, path: Path, ids: Sequence[int], length: int, *, embeddings: bool) -> NDArray[np.float32]:
        model = self.load(path)
        settings = self.call("context_default_params", structure(self.build, "llama_context_params"))
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = length, 1, 1
        settings.type_k = settings.type_v = settings.flash_attn_type = settings.pooling_type = 0
        settings.embeddings = embeddings
        context = self.handle("init_from_model", model, settings)

        tokens, wanted = np.array(ids, np.int32), np.ones(len(ids), np.int8)
        batch = self.call("batch_get_one", structure(self.build, "llama_batch"), tokens.ctypes, len(ids))
        batch.logits = wanted.ctypes.data
        if self.call("decode", ctypes.c_int32, context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        if embeddings:
            width = self.call("model_n_embd_out", ctypes.c_int32, model)
        else:
            width = self.call("vocab_n_tokens", ctypes.c_int32, self.handle("model_get_vocab", model))
        values = self.call("get_embeddings" if embeddings else "get_logits", FLOATS, context)
        return np.ctypeslib.as_array(values, (len(ids), width)).copy()

    def tokenize(self, vocabulary: object, text: bytes, add_special: bool, parse_special: bool) -> list[int]:
        ids = np.empty(0, np.int32)
        # The first call answers with the room that it needs, negated.
        for _ in range(2):
            arguments = text, len(text), ids.ctypes, len(ids), add_special, parse_special
            count = self.call("tokenize", ctypes.c_int32, vocabulary, *arguments)
            if count >= 0:
                return [int(id_) for id_ in ids[:count]]
            ids = np.empty(-count, np.int32)
        raise RuntimeError("llama_tokenize failed")
