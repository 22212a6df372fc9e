"""Every safetensors dtype, against PyTorch and ml_dtypes."""

import json
import struct

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

from interop import packtool
from interop.compare import assert_same_bits, sha256

# The name in the file, PyTorch's dtype, and a second opinion.
DECODABLE = {
    "BOOL": (torch.bool, np.bool_),
    "U8": (torch.uint8, np.uint8),
    "I8": (torch.int8, np.int8),
    "F8_E5M2": (torch.float8_e5m2, ml_dtypes.float8_e5m2),
    "F8_E4M3": (torch.float8_e4m3fn, ml_dtypes.float8_e4m3fn),
    "F8_E8M0": (torch.float8_e8m0fnu, ml_dtypes.float8_e8m0fnu),
    "F8_E4M3FNUZ": (torch.float8_e4m3fnuz, ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2FNUZ": (torch.float8_e5m2fnuz, ml_dtypes.float8_e5m2fnuz),
    "I16": (torch.int16, np.int16),
    "U16": (torch.uint16, np.uint16),
    "F16": (torch.float16, np.float16),
    "BF16": (torch.bfloat16, ml_dtypes.bfloat16),
    "I32": (torch.int32, np.int32),
    "U32": (torch.uint32, np.uint32),
    "F32": (torch.float32, np.float32),
    "F64": (torch.float64, np.float64),
    "I64": (torch.int64, np.int64),
    "U64": (torch.uint64, np.uint64),
}
WITHOUT_FLOAT32_READING = {"F6_E2M3": 6, "F6_E3M2": 6, "C64": 64}
BITS = (
    {name: 8 * dtype.itemsize for name, (dtype, _) in DECODABLE.items()} | {"F4": 4} | WITHOUT_FLOAT32_READING
)


def sample_bytes(name):
    """Every code of the 8- and 16-bit types, then random ones, in three rows of odd length."""
    every_code = np.arange(1 << 16, dtype="<u2").view(np.uint8)
    rest = np.random.default_rng(1).integers(0, 256, 3 * 8 * 9001 - every_code.size, np.uint8)
    rows = np.concatenate([every_code, rest]).reshape(3, -1)
    return rows & 1 if name == "BOOL" else rows


def save(path, name, rows, dtype):
    safetensors.torch.save_file({"values": torch.from_numpy(rows).view(dtype)}, path)
    assert dict(safetensors.deserialize(path.read_bytes()))["values"]["dtype"] == name


@pytest.mark.parametrize("name", DECODABLE)
def test_values_equal_torch_and_numpy(name, cpu, tmp_path):
    pack, rows = tmp_path / "model.safetensors", sample_bytes(name)
    torch_dtype, numpy_dtype = DECODABLE[name]
    save(pack, name, rows, torch_dtype)

    found = packtool.dump(pack, "values", *cpu)
    assert_same_bits(found, safetensors.torch.load_file(pack)["values"].float().numpy(), "against PyTorch")
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same_bits(found, rows.view(numpy_dtype).astype(np.float32), "against numpy")
    assert packtool.verify_fully(pack, packtool.ANY_BITS, *cpu)["values"]["total"] == found.size


def test_f4_equals_ml_dtypes(cpu, tmp_path):
    pack, rows = tmp_path / "model.safetensors", sample_bytes("F4")
    save(pack, "F4", rows, torch.float4_e2m1fn_x2)

    # PyTorch stores the earlier element in the low nibble, but has no conversion on a CPU.
    codes = np.stack([rows & 15, rows >> 4], axis=-1).reshape(len(rows), -1)
    expected = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32)
    assert_same_bits(packtool.dump(pack, "values", *cpu), expected, "against ml_dtypes")
    assert packtool.verify_fully(pack, *cpu)["values"]["total"] == expected.size


def write_raw(path, name):
    """PyTorch cannot write the 6-bit types."""
    data = sample_bytes(name).tobytes()
    entry = {"dtype": name, "shape": [8 * len(data) // BITS[name]], "data_offsets": [0, len(data)]}
    header = json.dumps({"values": entry}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)


@pytest.mark.parametrize("name", BITS)
def test_container_keeps_dtype_shape_and_bytes(name, tmp_path):
    pack, container = tmp_path / "model.safetensors", tmp_path / "model.pack"
    write_raw(pack, name)

    packtool.run("import", pack, "-o", container, packtool.ANY_BITS)
    stored = dict(safetensors.deserialize(container.read_bytes()))
    assert stored["values"] == dict(safetensors.deserialize(pack.read_bytes()))["values"]
    packtool.run("restore", container, "-o", tmp_path / "restored")
    assert sha256(tmp_path / "restored" / pack.name) == sha256(pack)


@pytest.mark.parametrize("name", WITHOUT_FLOAT32_READING)
def test_dump_does_not_guess(name, tmp_path):
    pack, output = tmp_path / "model.safetensors", tmp_path / "values.npy"
    write_raw(pack, name)

    assert packtool.run("dump", pack, "values", "-o", output, status=3)["verdict"] == "unsupported"
    assert not output.exists()
