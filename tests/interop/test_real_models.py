"""Published models, as downloaded and as upstream's tools rewrite them."""

import pytest
import safetensors
import safetensors.torch
import torch

from interop import canonical, packtool
from interop.compare import assert_same_bits, digests, sha256
from interop.real_models import FORMS, GPT2, MODELS, SMOLLM2, files_of, published


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model.name)


def entry_names(container):
    """What the safetensors library finds there, less packtool's own entries."""
    with safetensors.safe_open(container, "pt") as opened:
        return {name for name in opened.keys() if not name.startswith("packtool.")}  # noqa: SIM118


@each(MODELS)
@pytest.mark.parametrize("form", FORMS)
def test_import_verify_restore(model, form, tmp_path):
    pack, container, restored = FORMS[form](model), tmp_path / "model.pack", tmp_path / "restored"

    imported = packtool.run("import", pack, "-o", container)
    assert imported["format"] == ("safetensors" if pack.is_dir() else "gguf")
    assert imported["family_rules"] == (model.family is not None)
    assert model.family in (None, imported["family"])
    assert [finding for finding in imported["findings"] if finding["severity"] != "note"] == []

    assert packtool.verify_fully(pack)["content_id"] == imported["content_id"]
    assert packtool.verify_fully(container)["content_id"] == imported["content_id"]
    assert packtool.content_id(container) == imported["content_id"]

    stored = {name.partition(".packtool.")[0] for name in entry_names(container)}
    assert stored == set(packtool.tensor_shapes(pack))
    assert len(stored) == imported["tensor_count"]

    packtool.run("restore", container, "-o", restored)
    assert digests(restored.iterdir()) == digests(files_of(pack))


@each(MODELS)
@pytest.mark.parametrize("form", ["published", "resharded"])
def test_safetensors_library_gets_plain_tensors_unchanged(model, form, tmp_path):
    container = tmp_path / "model.pack"
    packtool.run("import", FORMS[form](model), "-o", container)

    with (
        safetensors.safe_open(published(model) / "model.safetensors", "pt") as source,
        safetensors.safe_open(container, "pt") as opened,
    ):
        names = source.keys()
        assert entry_names(container) == set(names)
        for name in names:
            found, expected = opened.get_tensor(name), source.get_tensor(name)
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
            assert torch.equal(found.flatten().view(torch.uint8), expected.flatten().view(torch.uint8)), name


@each([SMOLLM2, GPT2])
@pytest.mark.parametrize("form", ["F32", "Q8_0"])
def test_no_wrong_values_lie_under_a_canonical_name(model, form, tmp_path):
    """An outside reader knows nothing of blocks, permuted rows or transposes."""
    container = tmp_path / "model.pack"
    packtool.run("import", FORMS[form](model), "-o", container)
    checkpoint = dict(canonical.checkpoint_tensors(published(model)))

    plain = entry_names(container) & set(checkpoint)
    assert plain
    with safetensors.safe_open(container, "np") as opened:
        for name in plain:
            assert_same_bits(opened.get_tensor(name), checkpoint[name], name)


@each([SMOLLM2, GPT2])
def test_f32_gguf_gives_the_checkpoints_tensors(model):
    packtool.assert_holds(FORMS["F32"](model), canonical.checkpoint_tensors(published(model)))


@each(MODELS)
def test_safetensors_values_equal_torch(model):
    tensors = safetensors.torch.load_file(published(model) / "model.safetensors")
    expected = ((name, tensor.float().numpy()) for name, tensor in tensors.items())
    packtool.assert_holds(FORMS["resharded"](model), expected)


@each(MODELS)
@pytest.mark.parametrize("form", ["F16", "Q8_0", "Q4_K_M", "IQ4_XS"])
def test_values_equal_the_gguf_packages(model, form, tmp_path):
    pack, container = FORMS[form](model), tmp_path / "model.pack"
    names = [name for name, _ in canonical.checkpoint_tensors(published(model))] if model.family else None

    # Through the container, whose planes the import has tied to the source.
    packtool.run("import", pack, "-o", container, "--verify", "full")
    packtool.assert_holds(container, canonical.gguf_tensors(pack, names))


@each(MODELS)
def test_content_id_follows_the_weights_alone(model):
    alike = [
        ["published", "resharded"],
        ["Q4_K_M", "split", "split-keys-apart", "merged"],
        ["Q8_0", "big-endian"],
    ]
    found = [{packtool.content_id(FORMS[form](model)) for form in forms} for forms in alike]
    assert [len(ids) for ids in found] == [1, 1, 1]
    assert len(set.union(*found)) == len(alike)


@each(MODELS)
@pytest.mark.parametrize("form", ["split", "split-keys-apart"])
def test_any_part_names_the_whole(model, form):
    parts = files_of(FORMS[form](model))
    assert len(parts) > 2
    assert {packtool.content_id(part) for part in parts} == {packtool.content_id(FORMS["Q4_K_M"](model))}


@each(MODELS)
def test_any_shard_names_the_whole(model):
    shards = sorted(FORMS["resharded"](model).glob("*.safetensors"))
    assert len(shards) > 2
    assert {packtool.content_id(shard) for shard in shards} == {packtool.content_id(published(model))}


@each(MODELS)
@pytest.mark.parametrize("form", ["resharded", "Q4_K_M"])
def test_imports_are_identical_at_any_thread_count(model, form, tmp_path):
    pack, container = FORMS[form](model), tmp_path / "model.pack"
    results = set()
    for options in ([], [], ["--threads", "1"], ["--threads", "7"]):
        report = packtool.run("import", pack, "-o", container, *options)
        results.add((report["content_id"], sha256(container)))
        container.unlink()
    assert len(results) == 1
