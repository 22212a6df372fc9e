"""Models from onnxruntime's quantiser, against the values that its kernel computes with."""

import itertools

import numpy as np
import pytest

from interop import onnx_models, packtool
from interop.compare import assert_same_bits
from interop.onnx_models import Recipe
from interop.round_trip import assert_document_suffices, assert_restores

# The 576 columns are 18 blocks of 32, but four and a half of 128: both codes and zero points are padded.
RECIPES = [
    *itertools.starmap(
        Recipe, itertools.product((True, False), (32, 128), (False, True), ("float32", "float16"))
    ),
    Recipe(symmetric=False, block_size=128, external=False, dtype="float32", fused_qkv=True),
    Recipe(symmetric=False, block_size=32, external=False, dtype="float32", by_rtn=True),
    Recipe(True, 32, True, "float16", fused_qkv=True, layers=30, vocabulary=49152),
]


def describe(recipe):
    symmetry = "symmetric" if recipe.symmetric else "asymmetric"
    place, qkv = "external" if recipe.external else "inline", "fused" if recipe.fused_qkv else "apart"
    method = "-rtn" if recipe.by_rtn else ""
    return f"{symmetry}-{recipe.block_size}-{place}-{recipe.dtype}-{qkv}-{recipe.layers}-layers{method}"


@pytest.mark.parametrize("recipe", RECIPES, ids=describe)
def test_values_equal_onnxruntimes(recipe, tmp_path):
    weights, container = onnx_models.weights_of(recipe), tmp_path / "model.pack"
    pack = onnx_models.write(tmp_path / "model", recipe, weights)
    assert (pack / "model.onnx.data").exists() == recipe.external
    assert assert_restores(pack, container)["format"] == "npu"
    assert packtool.tensor_shapes(pack) == {name: values.shape for name, values in weights.items()}

    exact = onnx_models.computed(pack, recipe, weights, "float32")
    as_run = exact if recipe.dtype == "float32" else onnx_models.computed(pack, recipe, weights, recipe.dtype)
    for name, original in weights.items():
        found = packtool.dump(pack, name)
        if name not in exact:
            assert_same_bits(found, original.astype(recipe.dtype).astype(np.float32), name)
            continue
        # A sum of products loses the sign of a zero, and so does adding 0.
        assert_same_bits(found + 0, exact[name] + 0, name)
        assert_same_bits(found.astype(recipe.dtype).astype(np.float32) + 0, as_run[name] + 0, name)


@pytest.mark.parametrize("recipe", [recipe for recipe in RECIPES[:-1] if not recipe.external], ids=describe)
def test_second_reader_restores(recipe, tmp_path):
    pack = onnx_models.write(tmp_path / "model", recipe, onnx_models.weights_of(recipe))
    container = assert_document_suffices(pack, tmp_path / "model.pack")
    assert "nbits" in {record.get("layout") for record in container.records}
