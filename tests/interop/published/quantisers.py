"""The tensors that each quantization_config stands for. docs/formats/quantised.md has the conventions."""

import fnmatch
import json
import math
import re
from collections.abc import Iterable

from interop.case import Config
from interop.published.tables import Stored, Table, integers

# No quantiser here takes these: towers, routers, and parameters that are no linear layers.
NEVER = r"vis|audio|projector|\.(gate|router|shared_expert_gate)$|weights_proj|eh_proj"
ONE_FLOAT = Stored("F32", ())


def is_listed(module: str, patterns: Iterable[str]) -> bool:
    """Lists name a module by a regular expression, a glob or a part, with or without its wrapper."""
    forms = {module, module.replace("language_model.", "")}
    for pattern in patterns:
        if pattern.startswith("re:"):
            found = any(re.match(pattern[3:], form) for form in forms)
        elif "*" in pattern:
            found = any(fnmatch.fnmatchcase(form, f"{pattern}*") for form in forms)
        else:
            found = any(f".{pattern}." in f".{form}." for form in forms)
        if found:
            return True
    return False


def fp8(rows: int, columns: int, settings: Config) -> Table:
    weight = {"weight": Stored("F8_E4M3", (rows, columns))}
    if not settings["weight_block_size"]:
        return weight | dict.fromkeys(("weight_scale_inv", "activation_scale"), Stored("BF16", ()))
    high, wide = settings["weight_block_size"]
    return weight | {"weight_scale_inv": Stored("F32", (math.ceil(rows / high), math.ceil(columns / wide)))}


def gptq_or_awq(rows: int, columns: int, settings: Config) -> Table:
    bits, groups = settings["bits"], max(1, columns // settings["group_size"])
    shared = {"qzeros": Stored("I32", (groups, rows * bits // 32)), "scales": Stored("F16", (groups, rows))}
    if settings["quant_method"] == "awq":
        return shared | {"qweight": Stored("I32", (columns, rows // 8))}
    # Version 1 stores the symmetric zero point less 1.
    run = sum((2 ** (bits - 1) - 1) << bits * field for field in range(32)).to_bytes(4 * bits, "little")
    return shared | {
        "qweight": Stored("I32", (columns * bits // 32, rows)),
        "qzeros": shared["qzeros"]._replace(data=run * (groups * rows // 32)),
        "g_idx": Stored("I32", (columns,)),
    }


def compressed_tensors(rows: int, columns: int, settings: Config) -> Table:
    if settings["format"] == "float-quantized":
        return {"weight": Stored("F8_E4M3", (rows, columns)), "weight_scale": Stored("BF16", (rows, 1))}
    scheme = settings["config_groups"]["group_0"]["weights"]
    return {
        "weight_packed": Stored("I32", (rows, columns * scheme["num_bits"] // 32)),
        "weight_scale": Stored("BF16", (rows, columns // scheme["group_size"])),
        "weight_shape": integers(rows, columns),
    }


def modelopt(module: str, rows: int, columns: int, settings: Config) -> Table:
    algorithm = settings["quant_algo"]
    if algorithm == "MIXED_PRECISION":
        algorithm = (
            settings["quantized_layers"]
            .get(re.sub(r"(?<=experts)\.0\..*", "", module), {})
            .get("quant_algo", "")
        )
    if algorithm == "FP8":
        return {
            "weight": Stored("F8_E4M3", (rows, columns)),
            "weight_scale": ONE_FLOAT,
            "input_scale": ONE_FLOAT,
        }
    if "NVFP4" not in algorithm:
        return {}
    codes = {
        "weight": Stored("U8", (rows, columns // 2)),
        "weight_scale": Stored("F8_E4M3", (rows, columns // 16)),
    }
    return codes | {"weight_scale_2": ONE_FLOAT, "input_scale": ONE_FLOAT}


def nested_nf4(rows: int, columns: int) -> Table:
    state = {"quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": [rows, columns]}
    text = json.dumps(state | {"nested_blocksize": 256, "nested_dtype": "float32", "nested_offset": 0.05})
    blocks = rows * columns // 64
    return {
        "weight": Stored("U8", (32 * blocks, 1)),
        "weight.absmax": Stored("U8", (blocks,)),
        "weight.quant_map": Stored("F32", (16,)),
        "weight.nested_absmax": Stored("F32", (math.ceil(blocks / 256),)),
        "weight.nested_quant_map": Stored("F32", (256,)),
        "weight.quant_state.bitsandbytes__nf4": Stored("U8", (len(text),), text.encode()),
    }


def mlx(module: str, shape: tuple[int, ...], settings: Config) -> Table:
    *outer, columns = shape
    if re.search(r"vis|projector|\.gate$|conv1d", module):
        return {}
    scales = Stored("BF16", (*outer, columns // settings["group_size"]))
    return {
        "weight": Stored("U32", (*outer, columns * settings["bits"] // 32)),
        "scales": scales,
        "biases": scales,
    }


def parts_of(module: str, shape: tuple[int, ...], settings: Config) -> Table:
    """Empty for a module that stays as it is."""
    if "quant_method" not in settings:
        return mlx(module, shape, settings)
    method, ignored = (
        settings["quant_method"],
        settings.get("modules_to_not_convert") or settings.get("ignore") or (),
    )
    if len(shape) != 2 or re.search(f"{NEVER}|embed", module) or is_listed(module, ignored):
        return {}
    rows, columns = shape
    if method == "modelopt":
        return modelopt(module, rows, columns, settings)
    if module.endswith("head"):
        return {}
    if method == "bitsandbytes":
        return nested_nf4(rows, columns)
    writers = {"fp8": fp8, "gptq": gptq_or_awq, "awq": gptq_or_awq, "compressed-tensors": compressed_tensors}
    return writers[method](rows, columns, settings)


def stack_parts(name: str, shape: tuple[int, ...], method: str) -> Table:
    """gpt-oss's MXFP4, and the NVFP4 that Inkling stores in a convention of its own."""
    if method == "mxfp4":
        experts, columns, rows = shape
        blocks = (experts, rows, columns // 32)
        return {f"{name}_blocks": Stored("U8", (*blocks, 16)), f"{name}_scales": Stored("U8", blocks)}
    experts, rows, columns = shape
    return {
        name: Stored("U8", (experts, rows, columns // 2)),
        f"{name}_scale": Stored("F8_E4M3", (experts, rows, columns // 16)),
        f"{name}_amax": Stored("F32", (experts,)),
    }


def quantised(table: Table, settings: Config) -> Table:
    result: Table = {}
    for name, stored in table.items():
        module, parts = name.removesuffix(".weight"), {}
        if ".experts." in name and len(stored.shape) == 3:
            parts = stack_parts(name, stored.shape, settings["quant_method"])
        elif module != name and len(stored.shape) >= 2 and settings.get("quant_method") != "mxfp4":
            parts = {
                f"{module}.{part}": one for part, one in parts_of(module, stored.shape, settings).items()
            }
        result |= parts or {name: stored}
    assert result != table, "the settings quantise nothing"
    return result
