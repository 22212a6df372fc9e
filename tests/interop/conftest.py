import gc
import platform
from pathlib import Path

import gguf
import numpy as np
import pytest

pytest.register_assert_rewrite("interop.packtool", "interop.compare", "interop.round_trip")

# torch and transformers make a million objects, which the collector would walk again and again.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


def read_numbers(reader, offset, dtype, count=1, override_order=None):
    ordered = np.dtype(dtype).newbyteorder(override_order or reader.byte_order)
    return np.frombuffer(reader.data, ordered, int(count), int(offset))


# The package makes six views of a np.memmap for each token, which takes seconds for a real vocabulary.
gguf.GGUFReader._get = read_numbers


@pytest.fixture(params=["portable", "neon" if platform.machine() == "aarch64" else "avx2"])
def cpu(request):
    """The options that force each level of the fast decoders."""
    # Asked of the system: a packtool that wrongly denied having AVX2 must not excuse itself.
    if request.param == "avx2":
        info = Path("/proc/cpuinfo")
        if not info.exists() or "avx2" not in info.read_text().split():
            pytest.skip("this processor has no AVX2")
    return "--cpu", request.param


@pytest.fixture
def tmp_path(tmp_path):
    """A failed test's folder is kept, perhaps in memory, so its large files must go."""
    yield tmp_path
    for file in tmp_path.rglob("*"):
        if file.lstat().st_size > 16 << 20:
            file.unlink()
