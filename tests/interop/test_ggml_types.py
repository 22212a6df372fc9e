"""Every GGUF tensor type, on random blocks, against libggml-base."""

import numpy as np
import pytest

from interop import ggml, packtool, upstream
from interop.compare import assert_same_bits, sha256
from interop.ggml import TYPES

LIBRARIES = {"packaged": ggml.PACKAGED, "source": ggml.FROM_SOURCE}
NUMPY_TYPES = {"F32": "<f4", "F64": "<f8", "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8"}


def random_tensors(type_):
    """Random bytes give every kind of scale: subnormal, infinite and NaN too."""
    random = np.random.default_rng(type_.id)
    row_blocks = 3 if type_.block_elements > 1 else 331
    return {
        "one.block": random.integers(0, 256, (type_.block_bytes,), np.uint8),
        # Odd counts leave a tail after any vector loop.
        "many.blocks": random.integers(0, 256, (3, 1367, row_blocks * type_.block_bytes), np.uint8),
    }


def decode_without_ggml(type_, rows):
    """For the types that ggml has no function for."""
    if type_.name == "Q8_1":
        # Q8_0 with the block's sum after the scale.
        blocks = np.delete(rows.reshape(*rows.shape[:-1], -1, type_.block_bytes), [2, 3], axis=-1)
        as_q8_0 = np.ascontiguousarray(blocks.reshape(*rows.shape[:-1], -1))
        return ggml.FROM_SOURCE.decode(TYPES["Q8_0"], as_q8_0)
    with np.errstate(over="ignore", invalid="ignore"):
        return rows.view(NUMPY_TYPES[type_.name]).astype(np.float32)


def expected_values(type_, rows):
    libraries = {
        name: lib for name, lib in LIBRARIES.items() if type_.name in lib.types and lib.decoder(type_)
    }
    if not libraries:
        return {"numpy": decode_without_ggml(type_, rows)}
    return {f"{name} ggml": library.decode(type_, rows) for name, library in libraries.items()}


@pytest.mark.parametrize("type_", TYPES.values(), ids=TYPES)
def test_random_blocks_decode_bit_for_bit(type_, cpu, tmp_path):
    pack, tensors = tmp_path / "blocks.gguf", random_tensors(type_)
    ggml.write_gguf(pack, type_, tensors)

    total = 0
    for name, rows in tensors.items():
        found = packtool.dump(pack, name, *cpu)
        total += found.size
        for oracle, expected in expected_values(type_, rows).items():
            assert_same_bits(found, expected, f"{name} against {oracle}")

    # The reference equals the fast decoder on every value, and so it equals ggml.
    assert packtool.verify_fully(pack, packtool.ANY_BITS, *cpu)["values"]["total"] == total


@pytest.mark.parametrize("name", upstream.SWAPPABLE_TYPES)
def test_byte_order_changes_nothing(name, tmp_path):
    little, big, container = tmp_path / "little.gguf", tmp_path / "big.gguf", tmp_path / "big.pack"
    ggml.write_gguf(little, TYPES[name], random_tensors(TYPES[name]))
    upstream.make_big_endian(little, big)

    assert packtool.verify_fully(big, packtool.ANY_BITS)["content_id"] == packtool.content_id(
        little, packtool.ANY_BITS
    )
    packtool.run("import", big, "-o", container, packtool.ANY_BITS)
    packtool.run("restore", container, "-o", tmp_path / "restored")
    assert sha256(tmp_path / "restored/big.gguf") == sha256(big)
