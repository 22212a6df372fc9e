import platform
from pathlib import Path

import pytest

pytest.register_assert_rewrite("interop.packtool", "interop.compare", "interop.round_trip")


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
