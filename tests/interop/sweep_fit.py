"""`measure --fit` against llama.cpp for every family's cases, and for published models at their full size.

It takes minutes, and runs only if it is named. With -n 0 -s it prints how close the working memory is.
"""

import math
import re
from pathlib import Path

import gguf
import pytest

from interop import families, fit, packtool
from interop.published import packs, tables
from interop.test_published import MANIFEST_GGUFS, NAMES, REFUSED

CASES = families.cases()
WIDE_KEYS = r"\.ple\.(layer_multipliers|head_)"
WRONG_TYPE = re.compile(r"key (\S+) has wrong type \w+ but expected type f32|(\S+) has wrong array element")


@pytest.mark.parametrize("name", CASES)
def test_a_tiny_model(name, tmp_path):
    fit.check_case(CASES[name], tmp_path, (300, 9000))


def write_hollow_gguf(path: Path, plan: packtool.Report, reals: set[str]) -> None:
    """The planned header, and a hole for the weights. `reals` are whole numbers that the file has as floats."""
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
        size += length + 32
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        file.truncate(path.stat().st_size + size + 32)


def reported_for_plan(path: Path, plan: packtool.Report, context: int, reals: set[str]) -> fit.Sizes:
    """JSON does not say which whole numbers are floats, but llama.cpp's refusals do."""
    while True:
        write_hollow_gguf(path, plan, reals)
        try:
            return fit.reported(path, context, allocate=False)
        except RuntimeError as error:
            wrong = WRONG_TYPE.search(str(error))
            if not wrong or (wrong[1] or wrong[2]) in reals:
                raise
            reals.add(wrong[1] or wrong[2])


@pytest.mark.parametrize("name", [*(name for name in NAMES if name not in REFUSED), *MANIFEST_GGUFS])
def test_a_published_model(name, tmp_path):
    if not tables.VECTORS.exists():
        pytest.skip(f"{tables.VECTORS} is not there")
    folder = tmp_path / "pack"
    pack = packs.from_manifest(name, folder) if name in MANIFEST_GGUFS else packs.from_config(name, folder)
    plan = packtool.run("export", pack, "--to", "gguf", "--dry-run", "--no-tokenizer", "--no-mmproj")["export"]
    reals = {key for key in plan["keys"] if re.search("freq_base|scaling.factor|lower_bound", key)}
    is_encoder = fit.counted(pack, 512)["cache"] == 0
    for context in (512,) if is_encoder else (4096, 32768, 131072):
        theirs = reported_for_plan(tmp_path / "hollow.gguf", plan, context, reals)
        ours = fit.counted(pack, context)
        print(f"\nfit {name} {context}", *(f"{part} {ours[part]} {theirs[part]}" for part in ours))
        fit.assert_agrees(ours, theirs)
