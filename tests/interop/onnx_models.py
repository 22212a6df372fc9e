"""SmolLM2's weights under ONNX Runtime GenAI's names, quantised and multiplied by onnxruntime.

The graph is not a transformer: each matrix multiplies an input of its own, so that it can be read back.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer, RTNWeightOnlyQuantConfig

from interop import canonical
from interop.real_models import SMOLLM2, published

Weights = dict[str, NDArray[np.float32]]
EMBEDDING = "model.embed_tokens.weight"


@dataclass(frozen=True)
class Recipe:
    symmetric: bool
    block_size: int
    external: bool
    dtype: str
    fused_qkv: bool = False
    layers: int = 2
    vocabulary: int = 1001
    by_rtn: bool = False  # its other quantiser, which gives other names


def weights_of(recipe: Recipe) -> Weights:
    """The first layers and tokens, under canonical names, with a head of their own."""
    weights = {
        name: values
        for name, values in canonical.checkpoint_tensors(published(SMOLLM2))
        if not name.startswith("model.layers.") or int(name.split(".")[2]) < recipe.layers
    }
    weights[EMBEDDING] = weights["lm_head.weight"] = weights[EMBEDDING][: recipe.vocabulary]
    return weights


def matmuls_of(recipe: Recipe) -> dict[str, list[str]]:
    """For each of GenAI's modules, the canonical tensors whose rows it has."""
    matmuls = {"lm_head": ["lm_head.weight"]}
    for number in range(recipe.layers):
        layer = f"model.layers.{number}"
        for name in ("qkv", "o") if recipe.fused_qkv else "qkvo":
            matmuls[f"{layer}.attn.{name}_proj"] = [f"{layer}.self_attn.{part}_proj.weight" for part in name]
        for name in ("gate", "up", "down"):
            matmuls[f"{layer}.mlp.{name}_proj"] = [f"{layer}.mlp.{name}_proj.weight"]
    return matmuls


def float_model(recipe: Recipe, weights: Weights) -> Any:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(recipe.dtype))
    nodes, inputs, outputs, initializers = [], [], [], []

    def add(module: str, operator: str, name: str, values: NDArray[np.float32], **attributes: float) -> None:
        source, node = f"{module}.input", f"/{module.replace('.', '/')}/{operator}"
        initializers.append(numpy_helper.from_array(np.ascontiguousarray(values, recipe.dtype), name))
        if operator == "Gather":
            inputs.append(helper.make_tensor_value_info(source, onnx.TensorProto.INT64, ["rows"]))
            nodes.append(helper.make_node(operator, [name, source], [module], node))
        else:
            inputs.append(helper.make_tensor_value_info(source, element, ["rows", len(values)]))
            nodes.append(helper.make_node(operator, [source, name], [module], node, **attributes))
        outputs.append(helper.make_tensor_value_info(module, element, ["rows", values.shape[-1]]))

    add("model.embed_tokens", "Gather", EMBEDDING, weights[EMBEDDING])
    for module, names in matmuls_of(recipe).items():
        add(module, "MatMul", f"{module}.MatMul.weight", np.concatenate([weights[name] for name in names]).T)
    for name, values in weights.items():
        if values.ndim == 1:
            final = f"model.layers.{recipe.layers}.final_norm_layernorm"
            module = final if name == "model.norm.weight" else name.removesuffix(".weight")
            add(module, "SimplifiedLayerNormalization", f"{module}.weight", values, epsilon=1e-5)

    graph = helper.make_graph(nodes, "main_graph", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def genai_config(recipe: Recipe) -> dict[str, Any]:
    config = json.loads((published(SMOLLM2) / "config.json").read_text())
    decoder = {key: config[key] for key in ("hidden_size", "num_attention_heads", "num_key_value_heads")}
    decoder |= {
        "filename": "model.onnx",
        "head_size": config["hidden_size"] // config["num_attention_heads"],
        "num_hidden_layers": recipe.layers,
    }
    model = {key: config[key] for key in ("bos_token_id", "eos_token_id", "pad_token_id")}
    model |= {
        "context_length": config["max_position_embeddings"],
        "decoder": decoder,
        "type": config["model_type"],
        "vocab_size": recipe.vocabulary,
    }
    return {"model": model, "search": {"num_beams": 1}}


def write(folder: Path, recipe: Recipe, weights: Weights) -> Path:
    quantiser = MatMulNBitsQuantizer(
        float_model(recipe, weights),
        block_size=recipe.block_size,
        is_symmetric=recipe.symmetric,
        algo_config=RTNWeightOnlyQuantConfig() if recipe.by_rtn else None,
    )
    quantiser.process()
    folder.mkdir()
    quantiser.model.save_model_to_file(str(folder / "model.onnx"), recipe.external)
    (folder / "genai_config.json").write_text(json.dumps(genai_config(recipe), indent=4))
    return folder


def widen(model: Any) -> None:
    """The same numbers as float32, so that onnxruntime does not round its products to float16."""
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f4"), tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def computed(folder: Path, recipe: Recipe, weights: Weights, dtype: str) -> Weights:
    """Each matrix as onnxruntime's kernel has it: the product with an identity matrix of `dtype`."""
    model = onnx.load(folder / "model.onnx")
    if dtype != recipe.dtype:
        widen(model)
    matmuls = matmuls_of(recipe)
    if sum(node.op_type == "MatMulNBits" for node in model.graph.node) != len(matmuls):
        raise RuntimeError("the quantiser passed over a matrix")

    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    feed = {
        value.name: np.eye(value.shape[1], dtype=dtype) if len(value.shape) == 2 else np.zeros(1, np.int64)
        for value in session.get_inputs()
    }
    found: Weights = {}
    for names, product in zip(matmuls.values(), session.run(list(matmuls), feed), strict=True):
        ends = np.cumsum([len(weights[name]) for name in names])
        found |= zip(names, np.split(product.T.astype(np.float32), ends[:-1]), strict=True)
    return found
