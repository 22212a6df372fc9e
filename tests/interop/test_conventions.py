"""Quantised safetensors checkpoints, against the packages that wrote them."""

import pytest

from interop import packtool, quantised
from interop.compare import assert_same_bits, digests
from interop.round_trip import assert_document_suffices, assert_restores, warnings_of

CASES = [(package, case) for package, cases in quantised.CASES.items() for case in cases]
NOT_DECODED = ("compressed_tensors", "mxfp8")
each_case = pytest.mark.parametrize(("package", "case"), [case for case in CASES if case != NOT_DECODED])


@each_case
def test_values_equal_upstreams(package, case, cpu):
    pack = quantised.checkpoint(package, case)
    expected = quantised.expected(pack)
    assert packtool.tensor_shapes(pack) == {name: values.shape for name, values in expected.items()}
    for name, values in expected.items():
        found = packtool.dump(pack, name, *cpu)
        if (package, case) == ("modelopt", "nvfp4"):
            # Its table has 0 where E2M1 has -0.
            found += 0
        assert_same_bits(found, values, name)


@each_case
def test_import_verify_restore(package, case, tmp_path):
    assert_restores(quantised.checkpoint(package, case), tmp_path / "model.pack")


@each_case
def test_second_reader_restores(package, case, tmp_path):
    assert_document_suffices(quantised.checkpoint(package, case), tmp_path / "model.pack")


def test_an_unknown_convention_is_kept_and_not_guessed_at(tmp_path):
    pack, container = quantised.checkpoint(*NOT_DECODED), tmp_path / "model.pack"
    (warning,) = warnings_of(packtool.run("import", pack, "-o", container))
    assert warning.startswith("unknown-convention:")
    assert "mxfp8-quantized" in warning
    packtool.run("dump", pack, "model.layers.11.self_attn.q_proj.weight", status=3)
    packtool.run("restore", container, "-o", tmp_path / "restored")
    assert digests((tmp_path / "restored").iterdir()) == digests(pack.iterdir())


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
