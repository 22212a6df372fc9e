"""libmtmd, llama.cpp's multimodal library: the embeddings of an image."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop import llama_source, upstream
from interop.llama_source import FLOATS, PACKAGED, SOURCE, Build, Library, structure

# The one that goes with each libllama.
BUILDS = {
    SOURCE: Build(upstream.SOURCE / "llama.cpp/tools/mtmd/mtmd.h", upstream.SOURCE / "mtmd"),
    PACKAGED: Build(PACKAGED.header.with_name("mtmd.h"), PACKAGED.libraries),
}
IMAGE_CHUNK = 1
M_PERTURB = -6


def embeddings(
    model: Path, projector: Path, image: NDArray[np.uint8], build: Build = SOURCE
) -> NDArray[np.float32]:
    """[tokens, width] for an image of [height, width, RGB]. A failure is a RuntimeError with the log."""
    return llama_source.use(lambda llama: encode(llama, model, projector, image), build)


def encode(llama: Library, model: Path, projector: Path, image: NDArray[np.uint8]) -> NDArray[np.float32]:
    build = BUILDS[llama.build]
    library = ctypes.CDLL(str(build.libraries / "libmtmd.so"))

    def call(name: str, result: Any, *arguments: object) -> Any:
        function = library[f"mtmd_{name}"]
        function.restype = result
        return function(*arguments)

    def handle(name: str, *arguments: object) -> ctypes.c_void_p:
        address = call(name, ctypes.c_void_p, *arguments)
        if not address:
            raise RuntimeError(f"mtmd_{name} failed")
        return ctypes.c_void_p(address)

    # Pixtral's graph multiplies fresh memory by 0, which fails if that held a NaN. This has malloc clear it.
    ctypes.CDLL(None).mallopt(M_PERTURB, 255)
    call("log_set", None, llama.log, None)
    text_model = llama.load(model)
    settings = call("context_params_default", structure(build, "mtmd_context_params"))
    settings.use_gpu = settings.warmup = settings.print_timings = False
    settings.n_threads, settings.flash_attn_type = 1, 0
    # A small image would be enlarged.
    settings.image_min_tokens = 1
    context = handle("init_from_file", bytes(projector), text_model, settings)

    bitmap = handle("bitmap_init", image.shape[1], image.shape[0], image.tobytes())
    marker = handle("default_marker")
    prompt = structure(build, "mtmd_input_text")(text=marker, parse_special=True)
    prompt.text_len = len(ctypes.string_at(marker))
    chunks = handle("input_chunks_init")
    arguments = context, chunks, ctypes.byref(prompt), ctypes.byref(bitmap), ctypes.c_size_t(1)
    if call("tokenize", ctypes.c_int32, *arguments) != 0:
        raise RuntimeError("mtmd_tokenize failed")
    count = call("input_chunks_size", ctypes.c_size_t, chunks)
    pieces = [handle("input_chunks_get", chunks, ctypes.c_size_t(number)) for number in range(count)]
    (chunk,) = (one for one in pieces if call("input_chunk_get_type", ctypes.c_int32, one) == IMAGE_CHUNK)
    if call("encode_chunk", ctypes.c_int32, context, chunk) != 0:
        raise RuntimeError("mtmd_encode_chunk failed")
    tokens = call("input_chunk_get_n_tokens", ctypes.c_size_t, chunk)
    width = llama.call("model_n_embd_inp", ctypes.c_int32, text_model)
    return np.ctypeslib.as_array(call("get_output_embd", FLOATS, context), (tokens, width)).copy()
