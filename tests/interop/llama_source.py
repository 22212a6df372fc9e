"""libllama, built from the pinned source: logits, hidden states, token ids and the quantiser's plans.

It aborts on some files, so each call runs in a child process, and a failure is a RuntimeError with its log.
"""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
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
    **dict.fromkeys(("enum", "int", "int32_t"), ctypes.c_int32),
    "uint32_t": ctypes.c_uint32,
    "float": ctypes.c_float,
    "bool": ctypes.c_bool,
    "size_t": ctypes.c_size_t,
}
LOG_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
LOG_LEVEL_WARN, LOG_LEVEL_ERROR = 3, 4
LOAD_MODE_NONE = 0
FLOATS = ctypes.POINTER(ctypes.c_float)
# A tensor's name, its type, and its new type if that differs.
PLANNED_TENSOR = re.compile(
    r"^\[ *\d+/ *\d+\] (\S+) .*type = +(\w+), size = [^(\n]*(?:\((\w+)\))?$", re.MULTILINE
)


def logits(
    model: Path, ids: Sequence[int], context: int = 256, build: Build = SOURCE, adapter: Path | None = None
) -> NDArray[np.float32]:
    """[positions, vocabulary], with an F32 cache and without flash attention."""
    return forked.call(lambda: Library(build).run(model, ids, context, embeddings=False, adapter=adapter))


def hidden_states(
    model: Path, ids: Sequence[int], build: Build = SOURCE, adapter: Path | None = None
) -> NDArray[np.float32]:
    """[positions, width], before any pooling."""
    return forked.call(lambda: Library(build).run(model, ids, 256, embeddings=True, adapter=adapter))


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


def use(work: Callable[["Library"], forked.Result], build: Build = SOURCE) -> forked.Result:
    """Many calls in one child, since loading the library takes longer than most of them."""
    return forked.call(lambda: work(Library(build)))


def file_type(recipe: str) -> int:
    return int(gguf.LlamaFileType[f"MOSTLY_{recipe.upper()}"])


@functools.cache
def structure(build: Build, name: str) -> Any:
    """These are passed by value, and change with each release, so their layout is read from the header."""
    header = re.sub(r"//.*", "", build.header.read_text())
    (body,) = re.findall(rf"struct {name} \{{(.*?)\}}", header, re.DOTALL)
    fields = []
    for declaration in filter(str.strip, body.split(";")):
        words = declaration.replace("*", " ").split()
        is_pointer = "*" in declaration or words[0].endswith(("callback", "_dev_t"))
        fields.append((words[-1], ctypes.c_void_p if is_pointer else FIELD_TYPES[words[0]]))
    return type(name, (ctypes.Structure,), {"_fields_": fields})


class ModelSizes(ctypes.Structure):
    """llama_quant_model_desc"""

    _fields_ = (("architecture", ctypes.c_char_p), ("sizes", ctypes.c_uint32 * 8))


class ContextSettings(ctypes.Structure):
    """ggml_init_params"""

    _fields_ = (("mem_size", ctypes.c_size_t), ("mem_buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


class Breakdown(ctypes.Structure):
    """A node of the std::map that llama_get_memory_breakdown gives, as libstdc++ lays it out."""

    _fields_ = (
        ("links", ctypes.c_void_p * 4),
        ("buffer_type", ctypes.c_void_p),
        ("sizes", ctypes.c_size_t * 3),
    )


class BreakdownMap(ctypes.Structure):
    _fields_ = (
        ("head", ctypes.c_void_p * 3),
        ("first", ctypes.c_void_p),
        ("last", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
    )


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

    def run(
        self, path: Path, ids: Sequence[int], length: int, *, embeddings: bool, adapter: Path | None = None
    ) -> NDArray[np.float32]:
        model = self.load(path)
        settings = self.call("context_default_params", structure(self.build, "llama_context_params"))
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = length, 1, 1
        settings.type_k = settings.type_v = settings.flash_attn_type = settings.pooling_type = 0
        settings.embeddings = embeddings
        context = self.handle("init_from_model", model, settings)
        if adapter:
            lora, scale = self.handle("adapter_lora_init", model, bytes(adapter)), ctypes.c_float(1)
            arguments = context, ctypes.byref(lora), ctypes.c_size_t(1), ctypes.byref(scale)
            if self.call("set_adapters_lora", ctypes.c_int32, *arguments) != 0:
                raise RuntimeError("llama_set_adapters_lora failed")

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

    def memory(self, path: Path, length: int, *, allocate: bool = True) -> dict[str, int]:
        """The bytes that it reports for one sequence, with the defaults of llama.cpp's programs.

        Without `allocate` it only plans them, as llama-fit-params does, and reads no weights.
        """
        settings = self.call("model_default_params", structure(self.build, "llama_model_params"))
        settings.use_extra_bufts, settings.no_alloc, settings.load_mode = False, not allocate, LOAD_MODE_NONE
        model = self.handle("model_load_from_file", bytes(path), settings)
        settings = self.call("context_default_params", structure(self.build, "llama_context_params"))
        settings.n_ctx, settings.n_threads, settings.n_threads_batch, settings.swa_full = length, 1, 1, False
        function = self.library["_Z26llama_get_memory_breakdownPK13llama_context"]
        function.restype = BreakdownMap
        buffers = function(self.handle("init_from_model", model, settings))
        following = ctypes.CDLL("libstdc++.so.6")["_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base"]
        following.restype = ctypes.c_void_p
        sizes, node = np.zeros(3, np.int64), buffers.first
        for left in reversed(range(buffers.count)):
            sizes += list(Breakdown.from_address(node).sizes)
            node = following(ctypes.c_void_p(node)) if left else None
        return dict(zip(("weights", "cache", "working"), map(int, sizes), strict=True))

    def planned_types(self, path: Path, recipe: str, *, with_imatrix: bool = False) -> dict[str, str]:
        """Those of `llama-quantize --dry-run`."""
        settings = self.call(
            "model_quantize_default_params", structure(self.build, "llama_model_quantize_params")
        )
        settings.ftype, settings.dry_run, settings.nthread = file_type(recipe), True, 1
        # The types depend only on whether there is an imatrix. A null name ends its entries.
        no_entries = structure(self.build, "llama_model_imatrix_data")()
        settings.imatrix = ctypes.addressof(no_entries) if with_imatrix else None
        pieces = []
        collect = LOG_CALLBACK(lambda _, text, __: pieces.append(text))
        self.call("log_set", None, collect, None)
        status = self.call("model_quantize", ctypes.c_uint32, bytes(path), b"", ctypes.byref(settings))
        self.call("log_set", None, self.log, None)
        log = b"".join(pieces).decode(errors="replace")
        lines = PLANNED_TENSOR.findall(log)
        if status != 0 or not lines:
            raise RuntimeError(f"llama_model_quantize failed: {log[-500:]}")
        return {name: (new or old).upper() for name, old, new in lines}

    def types_by_name(self, architecture: str, names: list[str], recipe: str) -> dict[str, int]:
        """ggml's id of the type that an F16 matrix of each name gets, in a model of one layer.

        These are the C++ functions of llama-ext.h, which need no file that loads.
        """

        def call(symbol: str, *arguments: object) -> ctypes.c_void_p:
            function = self.library[symbol]
            function.restype = ctypes.c_void_p
            return ctypes.c_void_p(function(*arguments))

        settings = self.call(
            "model_quantize_default_params", structure(self.build, "llama_model_quantize_params")
        )
        sizes = ModelSizes(architecture.encode(), (1,) * 8)
        model = call("_Z31llama_quant_model_from_metadataPK22llama_quant_model_desc", ctypes.byref(sizes))
        state = call(
            "_Z16llama_quant_initPK11llama_modelPK27llama_model_quantize_params",
            model,
            ctypes.byref(settings),
        )
        context = call("ggml_init", ContextSettings(1 << 20, None, True))
        tensors, types = (ctypes.c_void_p * len(names))(), (ctypes.c_int32 * len(names))()
        for number, name in enumerate(names):
            tensor = call("ggml_new_tensor_2d", context, 1, ctypes.c_int64(256), ctypes.c_int64(2))
            tensors[number] = call("ggml_set_name", tensor, name.encode())
        compute = (
            "_Z25llama_quant_compute_typesP19quantize_state_impl11llama_ftypePP11ggml_tensorP9ggml_typem"
        )
        call(compute, state, file_type(recipe), tensors, types, ctypes.c_size_t(len(names)))
        return dict(zip(names, types, strict=True))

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
