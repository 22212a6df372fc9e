"""A real model that huggingface_hub downloaded from the mock Hub is damaged, repaired, and loaded."""

import filecmp
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
import transformers

from interop import packtool, shards
from interop.hub import mock_hub, run_client
from interop.real_models import SMOLLM2, published

NAME = "org/smol"
HOLED, CUT = "model-00002-of-00008.safetensors", "model-00005-of-00008.safetensors"
HOLE_BYTES, CUT_BYTES = 3_000_001, 5_000_003
DOWNLOAD = """
import json, sys
import huggingface_hub as hub

cache = hub.snapshot_download(sys.argv[1])
local = hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2])
checks = [hub.HfApi().verify_repo_checksums(sys.argv[1], local_dir=place) for place in (None, local)]
print(json.dumps({
    "cache": cache,
    "faults": [str(fault) for check in checks for fault in (*check.mismatches, *check.missing_paths)]
    + [str(warning) for warning in hub.scan_cache_dir().warnings],
}))
"""


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as mock:
        yield mock


def damage(folder):
    """Gives the bytes that were lost."""
    with (folder / HOLED).open("r+b") as file:
        file.seek(1_234_567)
        file.write(bytes(HOLE_BYTES))
    os.truncate(folder / CUT, (folder / CUT).stat().st_size - CUT_BYTES)
    tokenizer = folder / "tokenizer.json"
    size = tokenizer.stat().st_size
    tokenizer.resolve().unlink()
    tokenizer.unlink(missing_ok=True)
    return HOLE_BYTES + CUT_BYTES + size


def assert_same_files(folder, source):
    names = sorted(path.name for path in source.iterdir())
    assert sorted({path.name for path in folder.iterdir()} - {".cache"}) == names
    assert filecmp.cmpfiles(folder, source, names, shallow=False)[0] == names


def answer(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer("The capital of France is", return_tensors="pt")
    with torch.no_grad():
        return model(**tokens).logits


def test_a_download_is_repaired_for_little_more_than_it_lost(hub, tmp_path):
    source = shards.cut(published(SMOLLM2), tmp_path / "source", 8)
    hub.publish(NAME, source)
    local = tmp_path / "local"
    snapshot = Path(json.loads(run_client(DOWNLOAD, NAME, local))["cache"])

    for folder, words in (snapshot, [NAME]), (local, [local, "--against", f"hf://{NAME}"]):
        lost = damage(folder)
        cut = packtool.run("verify", words[0], status=1)["findings"][0]
        assert (cut["code"], cut["file"]) == ("truncated", CUT)
        assert f"`packtool repair {words[0]}" in cut["advice"]
        hub.clear()
        report = packtool.run("repair", *words)
        assert lost <= hub.fetched() == report["repair"]["fetched_bytes"] < 1.05 * lost
        assert {f["name"]: f["damage"] for f in report["repair"]["files"] if f["result"] != "intact"} == {
            HOLED: "zeros",
            CUT: "cut",
            "tokenizer.json": "missing",
        }
        assert_same_files(folder, source)

    hub.clear()
    assert json.loads(run_client(DOWNLOAD, NAME, local)) == {"cache": str(snapshot), "faults": []}
    assert hub.fetched() == 0
    assert torch.equal(answer(snapshot), answer(source))

    # Each run is stopped further into one file, and the next starts where it stopped.
    (snapshot / CUT).resolve().unlink()
    size = (source / CUT).stat().st_size
    blobs = snapshot.parent.parent / "blobs"
    for quarter, number in enumerate((signal.SIGKILL, signal.SIGINT, signal.SIGKILL), 1):
        hub.clear()
        hub.fault("stall", file=CUT, at=size * quarter // 4 + (4 << 20))
        # A background job inherits an ignored SIGINT.
        command = ["env", "--default-signal=INT", packtool.BINARY, "repair", NAME, "--quiet"]
        with subprocess.Popen(command, env=packtool.environment(), stderr=subprocess.DEVNULL) as repair:
            deadline, wanted = time.monotonic() + 60, size * quarter // 4 - (4 << 20)
            while sum(path.stat().st_size for path in blobs.glob("*.incomplete")) < wanted:
                assert repair.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            repair.send_signal(number)
        assert repair.returncode == -number
        assert not (snapshot / CUT).exists()
    hub.clear()
    packtool.run("repair", NAME)
    assert 0 < hub.fetched() < size / 2
    assert not list(blobs.glob("*.incomplete"))
    assert_same_files(snapshot, source)
