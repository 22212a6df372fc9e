"""llama.cpp's logits for token ids, with an f32 cache and without flash attention.

libllama aborts on some files, so it runs as a program of its own: MODEL CONTEXT OUTPUT.npy ID...
"""

import ctypes
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop import upstream

FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("enum", "int32_t"), ctypes.c_int32),
    "uint32_t": ctypes.c_uint32,
    "float": ctypes.c_float,
    "bool": ctypes.c_bool,
    "size_t": ctypes.c_size_t,
}


def logits(model: Path, ids: Sequence[int], context: int = 256) -> NDArray[np.float32]:
    """[positions, vocabulary]"""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "logits.npy")
        program = ("env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, __file__)
        upstream.run(*program, model, str(context), output, *map(str, ids))
        values: NDArray[np.float32] = np.load(output)
    return values


def structure(name: str) -> Any:
    """These are passed by value, and change with each release, so their layout is read from the header."""
    header = re.sub(r"//.*", "", (upstream.ORACLES / "include/llama.h").read_text())
    (body,) = re.findall(rf"struct {name} \{{(.*?)\}}", header, re.DOTALL)
    fields = []
    for declaration in filter(str.strip, body.split(";")):
        words = declaration.replace("*", " ").split()
        is_pointer = "*" in declaration or words[0].endswith("callback")
        fields.append((words[-1], ctypes.c_void_p if is_pointer else FIELD_TYPES[words[0]]))
    return type(name, (ctypes.Structure,), {"_fields_": fields})


def main(path: str, context_length: int, output: str, ids: list[int]) -> None:
    ctypes.CDLL(str(upstream.ORACLES / "lib/libggml.so")).ggml_backend_load_all()
    library = ctypes.CDLL(str(upstream.ORACLES / "lib/libllama.so"))

    def call(name: str, result: Any, *arguments: object) -> Any:
        function = library[f"llama_{name}"]
        function.restype = result
        return function(*arguments)

    def handle(name: str, *arguments: object) -> ctypes.c_void_p:
        return ctypes.c_void_p(call(name, ctypes.c_void_p, *arguments) or sys.exit(f"llama_{name} failed"))

    call("backend_init", None)
    model_settings = call("model_default_params", structure("llama_model_params"))
    model = handle("model_load_from_file", path.encode(), model_settings)
    settings = call("context_default_params", structure("llama_context_params"))
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = context_length, 1, 1
    settings.type_k = settings.type_v = settings.flash_attn_type = 0
    context = handle("init_from_model", model, settings)

    tokens, wanted = np.array(ids, np.int32), np.ones(len(ids), np.int8)
    batch = call("batch_get_one", structure("llama_batch"), tokens.ctypes, len(ids))
    batch.logits = wanted.ctypes.data
    if call("decode", ctypes.c_int32, context, batch) != 0:
        sys.exit("llama_decode failed")
    vocabulary = call("vocab_n_tokens", ctypes.c_int32, handle("model_get_vocab", model))
    values = call("get_logits", ctypes.POINTER(ctypes.c_float), context)
    np.save(output, np.ctypeslib.as_array(values, (len(ids), vocabulary)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], list(map(int, sys.argv[4:])))
