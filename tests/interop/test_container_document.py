"""docs/container.md, by way of a reader that was written from it."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from interop import ggml, packtool, upstream
from interop.container_reader import RESERVED, Container, RefusedError
from interop.real_models import FLAN_T5, FORMS, GPT2, SMOLLM2, files_of

DOCUMENT = Path(__file__).parents[2] / "docs/container.md"


def assert_reader_restores(pack, files, folder, *options):
    report = packtool.run("import", pack, "-o", folder / "model.pack", *options)
    container = Container(folder / "model.pack")

    assert container.content_id == report["content_id"]
    restored = container.source_files()
    assert set(restored) == {file.name for file in files}
    for file in files:
        assert np.array_equal(restored[file.name], np.fromfile(file, np.uint8)), file.name
    return container


# Between them: side files, several weight files, every layout, and blocks with a transpose pending.
@pytest.mark.parametrize(
    ("model", "form"),
    [
        (FLAN_T5, "published"),
        (FLAN_T5, "resharded"),
        (SMOLLM2, "split-keys-apart"),
        (SMOLLM2, "big-endian"),
        (GPT2, "F16"),
        (GPT2, "big-endian"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_real_models(model, form, tmp_path):
    pack = FORMS[form](model)
    assert_reader_restores(pack, files_of(pack), tmp_path)


@pytest.mark.parametrize("name", upstream.SWAPPABLE_TYPES)
def test_big_endian_types(name, tmp_path):
    type_, little, big = ggml.TYPES[name], tmp_path / "little.gguf", tmp_path / "big.gguf"
    rows = np.random.default_rng(1).integers(0, 256, (5, 3 * type_.block_bytes), np.uint8)
    ggml.write_gguf(little, type_, {"blocks": rows})
    upstream.make_big_endian(little, big)
    assert_reader_restores(big, [big], tmp_path, packtool.ANY_BITS)


@pytest.fixture
def awkward(tmp_path):
    """Reserved names, a scalar, an empty tensor, planes that need padding, and residue pages of zeros."""
    tensors = {
        "packtool.manifest": np.arange(7, dtype=np.uint8),
        "a.packtool.elements": np.ones(3, np.float16),
        "a": np.array(2.5, np.float64),
        "empty": np.ones((0, 3), np.float32),
        "größe": np.arange(20001, dtype=np.float32),
        "large": np.arange(20003, dtype=np.float32),
    }
    folder = tmp_path / "source"
    folder.mkdir()
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "notes.txt").write_bytes(b"start" + bytes(20000) + b"end")
    return folder


def test_awkward_names_and_shapes(awkward, tmp_path):
    container = assert_reader_restores(awkward, files_of(awkward), tmp_path)
    assert len(container.entries["packtool.residue"]) < 3 * 4096


@pytest.mark.parametrize("entry", [*RESERVED, "packtool.pad.0", "large"])
def test_both_readers_see_a_changed_byte(entry, awkward, tmp_path):
    path = tmp_path / "model.pack"
    packtool.run("import", awkward, "-o", path)
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    data[start + json.loads(data[8:start])[entry]["data_offsets"][0]] ^= 1
    path.write_bytes(data)

    with pytest.raises(RefusedError, match=re.escape(f"{entry} is damaged")):
        Container(path)
    packtool.run("verify", path, status=1)


def test_the_documents_example(tmp_path):
    pack = tmp_path / "tiny.safetensors"
    safetensors.numpy.save_file({"w": np.arange(1, 7, dtype=np.float32).reshape(2, 3)}, pack)
    container = assert_reader_restores(pack, [pack], tmp_path)

    example = DOCUMENT.read_text().partition("## An example")[2]
    assert re.findall(r"`([0-9a-f]{32})`", example) == [
        container.plane_digests["w"].hex(),
        container.content_id,
    ]
    shown = [json.loads(line) for line in example.splitlines() if line.startswith('{"record"')]
    assert shown == [record for record in container.records if record["record"] != "fact"]
