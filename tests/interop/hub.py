"""Points packtool, and programs of huggingface_hub, at the mock Hub."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from interop import packtool
from support.hub_mock import Hub


@contextmanager
def mock_hub(home: Path) -> Iterator[Hub]:
    """Within the block, packtool.environment() names the mock, and `home` as HF_HOME. This process keeps
    its own settings. A test may change those of its children in packtool.hub_settings."""
    offline = packtool.hub_settings
    with Hub() as hub:
        packtool.hub_settings = hub.environment() | {
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
        }
        try:
            yield hub
        finally:
            packtool.hub_settings = offline


def run_client(program: str, *arguments: str | Path) -> str:
    """Runs Python in a new process, as huggingface_hub reads its settings only once, and gives its output."""
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, env=packtool.environment(), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
