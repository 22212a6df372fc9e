"""A GGUF file of any size with a planned header and no weights, for which llama.cpp can plan its memory."""

import math
import re
from pathlib import Path

import gguf

from interop import fit, packtool

WIDE_KEYS = r"\.ple\.(layer_multipliers|head_)"
WRONG_TYPE = re.compile(r"key (\S+) has wrong type \w+ but expected type f32|(\S+) has wrong array element")


def plan_of(pack: Path) -> packtool.Report:
    options = "--to", "gguf", "--dry-run", "--no-tokenizer", "--no-mmproj"
    plan: packtool.Report = packtool.run("export", pack, *options)["export"]
    return plan


def write(path: Path, plan: packtool.Report, reals: set[str]) -> None:
    """The planned header, and a hole for the weights. The keys in `reals` are floats, even if whole."""
    writer = gguf.GGUFWriter(path, plan["keys"]["general.architecture"])
    for key, value in plan["keys"].items():
        items = value if isinstance(value, list) else [value]
        if key.startswith("general.") or not items:
            continue
        kind = gguf.GGUFValueType.get_type(items[0])
        if key in reals or any(isinstance(item, float) for item in items):
            kind = gguf.GGUFValueType.FLOAT32
        elif kind == gguf.GGUFValueType.INT32 and re.search(WIDE_KEYS, key):
            kind = gguf.GGUFValueType.UINT64
        elif kind == gguf.GGUFValueType.INT32 and not isinstance(value, list):
            kind = gguf.GGUFValueType.UINT32
        writer.add_key_value(key, value, *((gguf.GGUFValueType.ARRAY, kind) if value is items else (kind,)))
    if "tokenizer.ggml.model" not in plan["keys"]:
        writer.add_tokenizer_model("none")
    size = 0
    for tensor in plan["tensors"]:
        if tensor["name"] == "token_types.weight":
            writer.add_token_type_count(math.prod(tensor["shape"][:-1]))
        kind = gguf.GGMLQuantizationType[tensor["type"]]
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        length = math.prod(tensor["shape"]) // block * block_bytes
        writer.add_tensor_info(tensor["name"], tensor["shape"], float, length, kind)
        size += -(-length // 32) * 32
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        file.truncate(-(-path.stat().st_size // 32) * 32 + size)


def reported(path: Path, plan: packtool.Report, context: int) -> fit.Sizes:
    """JSON does not say which whole numbers are floats, but llama.cpp's refusals do."""
    reals = {key for key in plan["keys"] if re.search("freq_base|scaling.factor|lower_bound", key)}
    while True:
        write(path, plan, reals)
        try:
            return fit.reported(path, context, allocate=False)
        except RuntimeError as error:
            wrong = WRONG_TYPE.search(str(error))
            if not wrong or (wrong[1] or wrong[2]) in reals:
                raise
            reals.add(wrong[1] or wrong[2])
