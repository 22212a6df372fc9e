"""Ryzen AI packs from the builder: with a real model's weights, and through the second reader."""

import shutil

import numpy as np
import pytest

from interop import canonical, npu_packs, packtool
from interop.compare import assert_same_bits
from interop.container_reader import PATCHES, Container, RefusedError
from interop.real_models import SMOLLM2, published
from interop.round_trip import assert_document_suffices, assert_restores

# The Token file of amd/SmolLM2-135M-Instruct_rai_1.9.0_npu.
PUBLISHED_BYTES = 90_470_776
SECOND_COPY = ["model.bin"]


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    pack = npu_packs.build(tmp_path_factory.mktemp("npu") / "smollm2", "--from", published(SMOLLM2))
    yield pack
    shutil.rmtree(pack)


def test_smollm2_has_the_published_size(smollm2):
    assert npu_packs.token_file(smollm2).stat().st_size == PUBLISHED_BYTES


def test_smollm2_imports_and_restores(smollm2, tmp_path):
    report = assert_restores(smollm2, tmp_path / "model.pack", SECOND_COPY)
    assert (report["format"], report["variant"], report["family"]) == ("npu", "1.9", "llama")
    assert [(unit["survived"], unit["total"]) for unit in report["bytes"]["units"]] == [
        (720, 720),
        (990, 990),
        (768, 768),
    ]


def test_smollm2_gives_back_the_checkpoints_weights(smollm2, tmp_path):
    container = tmp_path / "model.pack"
    packtool.run("import", smollm2, "-o", container)
    originals = dict(canonical.checkpoint_tensors(published(SMOLLM2)))
    originals["lm_head.weight"] = originals["model.embed_tokens.weight"]
    assert packtool.tensor_shapes(container) == {name: values.shape for name, values in originals.items()}

    for name, original in originals.items():
        found = packtool.dump(container, name)
        if original.ndim == 1:
            assert_same_bits(found, original, name)
        elif "embed_tokens" in name:
            assert_same_bits(found, original.astype(np.float16).astype(np.float32), name)
        else:
            # Row by row, so that not even two rows of q or k can have changed places.
            found, original = (rows - rows.mean(1, keepdims=True) for rows in (found, original))
            norms = np.linalg.norm(found, axis=1) * np.linalg.norm(original, axis=1)
            assert ((found * original).sum(1) / norms).min() > 0.98, name


def test_lines_1_8_and_1_9_have_one_content_id(smollm2, tmp_path):
    older = npu_packs.build(tmp_path / "older", "--from", published(SMOLLM2), "--line", "1.8")
    report = packtool.run("verify", older)
    assert report["variant"] == "1.8"
    assert npu_packs.token_file(older).stat().st_size < PUBLISHED_BYTES
    assert report["content_id"] == packtool.content_id(smollm2)


def test_second_reader_restores_smollm2(smollm2, tmp_path):
    assert_document_suffices(smollm2, tmp_path / "model.pack", SECOND_COPY)


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ("--line 1.9", "npu-fused-tiles"),
        ("--line 1.8 --head both", "npu-tiles"),
        ("--family qwen3 --head graph", "nbits"),
        ("--family hunyuan_v1_dense --head-group 32 --zero-run 8192", "npu-tiles"),
        ("--family llama --group 32 --dims 192,3,1,64,320,3,1001", "npu-fused-tiles"),
        ("--line hybrid --fused-qkv", "nbits"),
        ("--line onnx --symmetric --scales f32", "nbits"),
        ("--line onnx --group 64 --scales bf16 --dims 192,3,1,64,320,3,1001", "nbits"),
        ("--embedding-graph --head graph", "nbits"),
    ],
)
def test_second_reader_restores_every_form(options, layout, tmp_path):
    pack = npu_packs.build(tmp_path / "pack", "--no-second-copy", *options.split())
    container = assert_document_suffices(pack, tmp_path / "model.pack")
    assert layout in {record.get("layout") for record in container.records}
    assert container.patches == []


@pytest.fixture
def dirty_padding(tmp_path):
    """A pack with a byte set in the unused end of a tile's lead, in a plain and in a fused matrix."""
    pack = npu_packs.build(tmp_path / "pack", "--no-second-copy")
    packtool.run("import", pack, "-o", tmp_path / "clean.pack")
    records = Container(tmp_path / "clean.pack").records
    with npu_packs.token_file(pack).open("r+b") as file:
        for layout in ("npu-tiles", "npu-fused-tiles"):
            segment = next(record for record in records if record.get("layout") == layout)
            file.seek(segment["parts"][0][1] + 1000)
            file.write(b"\x5a")
    return pack


def test_second_reader_applies_patches(dirty_padding, tmp_path):
    container = assert_document_suffices(dirty_padding, tmp_path / "model.pack")
    assert len(container.patches) == 2
    assert container.content_id == Container(tmp_path / "clean.pack").content_id


def test_both_readers_see_a_changed_patch(dirty_padding, tmp_path):
    path = tmp_path / "model.pack"
    packtool.run("import", dirty_padding, "-o", path)
    data = bytearray(path.read_bytes())
    data[data.rindex(Container(path).entries[PATCHES].tobytes()) + 16] ^= 1
    path.write_bytes(data)

    with pytest.raises(RefusedError, match=f"{PATCHES} is damaged"):
        Container(path)
    packtool.run("verify", path, status=1)
