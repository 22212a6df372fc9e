"""CI's check of skips, with the committed list, on what the two test runners really print."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NO_MODEL = "the Hub refused HuggingFaceTB/SmolLM2-135M-Instruct (HTTP 403)"
NO_VECTORS = "../shared/vectors/exl3 is not there"


def python(folder, *arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )


def pytest_skipping(folder, reason, *options):
    (folder / "test_it.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "@pytest.mark.parametrize('number', [1, 2])\n"
        f"def test_skips(number): pytest.skip({reason!r})\n"
    )
    return python(folder, "-m", "pytest", "-c", ROOT / "pyproject.toml", "test_it.py", *options).stdout


def meson_skipping(folder, reason, program="packtool:npu / npu_folder", case="reads"):
    printed = f"1..2\nok 1 - passes\n# {reason}\nnot ok 2 # SKIP {case}\n"
    (folder / "testlog.json").write_text(json.dumps({"name": program, "result": "OK", "stdout": printed}))
    return python(folder, ROOT / "scripts/lib/count_cases.py", "testlog.json").stdout


def complaints(folder, output):
    (folder / "log").write_text(output)
    done = python(folder, ROOT / "scripts/lib/check_skips.py", ROOT / ".ci/skips.ini", "log")
    assert (done.returncode, done.stderr) == (1 if done.stdout else 0, "")
    return done.stdout


@pytest.mark.parametrize("runner", [pytest_skipping, meson_skipping])
def test_a_missing_model_fails(runner, tmp_path):
    assert NO_MODEL in complaints(tmp_path, runner(tmp_path, NO_MODEL))


@pytest.mark.parametrize("runner", [pytest_skipping, meson_skipping])
def test_a_missing_vector_passes_only_without_the_shared_folder(runner, tmp_path):
    clone = tmp_path / "clone"
    clone.mkdir()
    output = runner(clone, NO_VECTORS)
    assert "skipped" in output
    assert not complaints(clone, output)
    (tmp_path / "shared").mkdir()
    assert NO_VECTORS in complaints(clone, output)


def test_a_listed_reason_covers_only_its_own_case(tmp_path):
    reason, program = "needs gigabytes of memory", "packtool:faults / limits"
    assert not complaints(tmp_path, meson_skipping(tmp_path, reason, program, "at_each_costly_limit"))
    assert complaints(tmp_path, meson_skipping(tmp_path, reason, program, "at_each_limit"))


def test_skips_that_are_counted_but_not_named_fail(tmp_path):
    assert "2 tests were skipped" in complaints(tmp_path, pytest_skipping(tmp_path, NO_VECTORS, "-rN"))
