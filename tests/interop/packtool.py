"""Runs the binary under test, which the PACKTOOL variable names."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop.compare import assert_same_bits

Report = dict[str, Any]
BINARY = os.environ["PACKTOOL"]
TIME_LIMIT_SECONDS = 600
# For tensors of random bytes.
ANY_BITS = "--allow=non-finite"

# Nothing can listen on port 0, so even a packtool that ignored HF_HUB_OFFLINE would reach no Hub.
# interop.hub replaces these while its mock runs.
hub_settings = {
    "HF_HUB_OFFLINE": "1",
    "HF_ENDPOINT": "http://127.0.0.1:0",
    "no_proxy": "127.0.0.1",
    "HF_TOKEN_PATH": os.devnull,
}


def environment() -> dict[str, str]:
    """For packtool and its peers, which never get the user's token."""
    tokens = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
    # So wide that no phrase which a test looks for is wrapped.
    unwrapped = {"COLUMNS": "100000"}
    return (
        {name: value for name, value in os.environ.items() if name not in tokens} | hub_settings | unwrapped
    )


def execute(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [BINARY, *arguments],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT_SECONDS,
        check=False,
    )


def run(*arguments: str | Path, status: int = 0) -> Report:
    """The JSON report of a command that must end with `status`."""
    done = execute(*arguments, "--json")
    try:
        report: Report = json.loads(done.stdout)
    except ValueError:
        raise AssertionError(f"no JSON report from {done}") from None
    if done.returncode != status:
        command = " ".join(map(str, done.args))
        findings = "".join(f"{item['code']}: {item['message']}\n" for item in report["findings"])
        raise AssertionError(f"exit {done.returncode}, not {status}: {command}\n{findings}{done.stderr}")
    assert (report["verdict"] == "ok") == (status == 0)
    return report


def content_id(pack: Path, *options: str) -> str:
    identifier: str = run("verify", pack, *options)["content_id"]
    assert len(bytes.fromhex(identifier)) == 16
    return identifier


def verify_fully(pack: Path, *options: str) -> Report:
    """Has every value compared with the reference decode."""
    report = run("verify", pack, "--verify", "full", *options)
    assert report["values"]["compared"] == report["values"]["total"] > 0
    return report


def tensor_shapes(pack: Path) -> dict[str, tuple[int, ...]]:
    return {entry["name"]: tuple(entry["shape"]) for entry in run("measure", pack, "--tensors")["tensors"]}


def dump(pack: Path, tensor: str, *options: str) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "values.npy")
        run("dump", pack, tensor, "-o", output, *options)
        values: NDArray[np.float32] = np.load(output)
    return values


def assert_holds(pack: Path, expected: Iterable[tuple[str, NDArray[np.float32]]]) -> None:
    """The pack has these tensors, with these values, and no others."""
    shapes = {}
    for name, values in expected:
        assert_same_bits(dump(pack, name), values, name)
        shapes[name] = values.shape
    assert shapes, "nothing was compared"
    assert tensor_shapes(pack) == shapes
