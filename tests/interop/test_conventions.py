"""Quantised safetensors checkpoints, against the packages that wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from interop import packtool, quantised
from interop.compare import assert_same_bits
from interop.round_trip import assert_document_suffices, assert_restores

VECTORS = Path(__file__).parents[3] / "shared/vectors"
SLICES = VECTORS / "published"
CASES = [(package, case) for package, cases in quantised.CASES.items() for case in cases]
each_case = pytest.mark.parametrize(("package", "case"), CASES)


@each_case
def test_values_equal_upstreams(package, case, cpu):
    pack = quantised.checkpoint(package, case)
    expected = quantised.expected(pack)
    assert packtool.tensor_shapes(pack) == {name: values.shape for name, values in expected.items()}
    for name, values in expected.items():
        found = packtool.dump(pack, name, *cpu)
        if package == "modelopt" and case.startswith("nvfp4"):
            # Its table has 0 where E2M1 has -0.
            found += 0
        assert_same_bits(found, values, name)


@each_case
def test_import_verify_restore(package, case, tmp_path):
    assert_restores(quantised.checkpoint(package, case), tmp_path / "model.pack")


@each_case
def test_second_reader_restores(package, case, tmp_path):
    assert_document_suffices(quantised.checkpoint(package, case), tmp_path / "model.pack")


@pytest.mark.parametrize("name", sorted(path.name for path in SLICES.glob("packs/*")) or [None])
def test_published_slices_decode_to_their_libraries_values(name):
    if name is None:
        pytest.skip(f"{SLICES} is not there")
    found = torch.from_numpy(packtool.dump(SLICES / "packs" / name, "m.weight")).bfloat16()
    expected = torch.from_numpy(np.load(SLICES / "expected" / f"{name}.bf16bits.npy").view(np.int16))
    assert torch.equal(found.flatten(), expected.view(torch.bfloat16).flatten())


@pytest.mark.parametrize("path", sorted(VECTORS.glob("configs/*/*config.json")) or [None], ids=str)
def test_published_quantisation_settings_are_all_known(path, tmp_path):
    if path is None:
        pytest.skip(f"{VECTORS} is not there")
    config = json.loads(path.read_text())
    holder = config.get("text_config", {}) | config
    settings = {key: holder[key] for key in ("quantization_config", "quantization") if holder.get(key)}
    if path.name == "quantize_config.json":
        settings = {"quantization_config": {"quant_method": "gptq"} | config}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    # Codes that no convention takes, so that the report names the method and any setting that it lacks.
    save_file({"m.trellis": np.ones((3, 5), np.uint8)}, tmp_path / "model.safetensors")
    said = json.dumps(packtool.execute("measure", tmp_path, "--json").stdout)
    assert "with the setting" not in said
    assert ", as " not in said.partition("(method:")[2].partition(")")[0]


def test_the_same_codes_have_one_content_id():
    packings = [
        ("autogptq", "common"),
        ("gptqmodel", "v1-common"),
        ("gptqmodel", "v2-common"),
        ("autoawq", "common"),
        ("compressed_tensors", "common"),
    ]
    ids = {packing: packtool.content_id(quantised.checkpoint(*packing)) for packing in packings}
    assert len(set(ids.values())) == 1, ids
    assert packtool.content_id(quantised.checkpoint("autoawq", "group-32")) not in ids.values()
