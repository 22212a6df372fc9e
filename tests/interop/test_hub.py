"""huggingface_hub accepts the mock Hub, and real models read from it give what their local files give."""

import filecmp
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from interop import packtool, quantised_models, real_models, shards
from interop.hub import mock_hub, run_client
from interop.real_models import FLAN_T5, GPT2, SMOLLM2, files_of, published

MEMORY_BUDGET_MIB = 128
ODD_NAME = "sub/a b#.txt"
CLIENT = """
import json, sys
import huggingface_hub as hub
from huggingface_hub import errors

api = hub.HfApi()

def error_of(*arguments, **options):
    try:
        hub.hf_hub_download(*arguments, **options)
    except errors.HfHubHTTPError as error:
        return type(error).__name__

def faults_of(checked):
    return [checked.checked_count, *checked.mismatches, *checked.missing_paths]

refs = api.list_repo_refs("org/name", include_pull_requests=True)
print(json.dumps({
    "cache": hub.snapshot_download("org/name"),
    "local": hub.snapshot_download("org/name", local_dir=sys.argv[1]),
    "pull request": hub.snapshot_download("org/name", revision="refs/pr/1"),
    "renamed": hub.hf_hub_download("org/old", "model.safetensors"),
    "refs": [ref.ref for ref in refs.branches + refs.tags + refs.pull_requests],
    "shape": hub.parse_safetensors_file_metadata("org/name", "model.safetensors").tensors["w"].shape,
    "checked": faults_of(api.verify_repo_checksums("org/name", local_dir=sys.argv[1])),
    "errors": [
        error_of("org/gated", "config.json", token=False),
        error_of("org/gated", "config.json", token="hf_mockStranger"),
        error_of("org/gated", "config.json"),
        error_of("org/absent", "config.json"),
        error_of("org/name", "config.json", revision="v9"),
        error_of("org/name", "absent.json"),
    ],
}))
"""


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as mock:
        yield mock


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    named = ((path.relative_to(folder).as_posix(), path) for path in files)
    return {name: path.read_bytes() for name, path in named if not name.startswith(".cache/")}


def test_huggingface_hub_accepts_the_mock_and_its_cache_spares_a_fetch(hub, tmp_path):
    folder = tmp_path / "files"
    (folder / "sub").mkdir(parents=True)
    (folder / ODD_NAME).write_text("odd")
    (folder / "empty.txt").touch()
    (folder / "config.json").write_text("{}")
    weights = np.random.default_rng(1).normal(size=(300, 700)).astype(np.float32)
    safetensors.numpy.save_file({"w": weights}, folder / "model.safetensors")
    commit, files = hub.publish("org/name", folder, refs="main,v1"), contents(folder)
    hub.publish("org/gated", folder, access="gated")
    (folder / ODD_NAME).write_text("changed")
    hub.publish("org/name", folder, refs="refs/pr/1")
    hub.fault("pages", size=3)
    hub.fault("renamed", name="org/old", to="org/name")

    found = json.loads(run_client(CLIENT, tmp_path / "local"))
    assert Path(found["cache"]).name == commit
    assert contents(found["cache"]) == contents(found["local"]) == files
    assert contents(found["pull request"]) == contents(folder)
    assert Path(found["renamed"]).resolve().name == hashlib.sha256(files["model.safetensors"]).hexdigest()
    assert found["refs"] == ["refs/heads/main", "refs/tags/v1", "refs/pr/1"]
    assert (found["shape"], found["checked"]) == ([300, 700], [len(files)])
    assert found["errors"] == [
        "GatedRepoError",
        "GatedRepoError",
        None,
        "RepositoryNotFoundError",
        "RevisionNotFoundError",
        "RemoteEntryNotFoundError",
    ]
    assert hub.requests(host="cdn") == hub.requests(host="cdn", token="") != []

    hub.clear()
    assert packtool.run("verify", "hf://org/name")["origin"]["status"] == "matched"
    assert hub.fetched() == 0


def peak_mib(tmp_path, *arguments):
    """A child of this process would inherit its peak memory, so GNU time stands between."""
    usage = tmp_path / "usage"
    command = ["/usr/bin/time", "--format=%M", f"--output={usage}", packtool.BINARY, *arguments, "--json"]
    done = subprocess.run(command, env=packtool.environment(), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    assert json.loads(done.stdout)["origin"]["status"] == "matched"
    return int(usage.read_text()) / 1024


def as_cache_entry(folder, name, commit, cache):
    """An export records the name of its model, which a download has from its place in the cache."""
    snapshot = cache / f"models--{name.replace('/', '--')}" / "snapshots" / commit
    shutil.copytree(folder, snapshot, copy_function=os.symlink, ignore=shutil.ignore_patterns(".cache"))
    return snapshot


IMPORT, TO_GGUF, TO_FOLDER = ["import"], ["export", "--to=gguf"], ["export", "--to=safetensors"]
# The folder to serve; then each command, with the most that it may fetch as a multiple of the files' size.
SOURCES = {
    "smollm2": (
        lambda: published(SMOLLM2),
        [(IMPORT, 1.1), (TO_GGUF, 1.1), ([*TO_GGUF, "--type=q4_k_m"], 1.5)],
    ),
    "gpt2": (lambda: published(GPT2), [(IMPORT, 1.1), ([*TO_GGUF, "--type=f16"], 1.1)]),
    "flan-t5": (lambda: real_models.resharded(FLAN_T5), [(IMPORT, 1.1), (TO_FOLDER, 1.1)]),
    "gguf": (lambda: real_models.quantized(SMOLLM2, "Q8_0").parent, [(IMPORT, 1.1), (TO_FOLDER, 1.1)]),
    "gptq": (lambda: quantised_models.gptq(published(SMOLLM2)), [(IMPORT, 1.1), (TO_GGUF, 1.1)]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_remote_output_has_the_bytes_of_the_local_one(source, hub, tmp_path):
    find, commands = SOURCES[source]
    folder, name = find(), f"org/{source}"
    local = as_cache_entry(folder, name, hub.publish(name, folder), tmp_path / "cache")
    size = sum(file.stat().st_size for file in files_of(folder))
    costs = {}
    for command, at_most in commands:
        outputs = tmp_path / "outputs"
        (outputs / "local").mkdir(parents=True)
        (outputs / "remote").mkdir()
        hub.clear()
        packtool.run(*command, local, "-o", outputs / "local/out")
        peak = peak_mib(tmp_path, *command, f"hf://{name}", "-o", outputs / "remote/out", "--threads=2")
        expected, found = (
            sorted(path for path in (outputs / side).rglob("*") if path.is_file())
            for side in ("local", "remote")
        )
        assert [path.name for path in found] == [path.name for path in expected] != []
        assert all(filecmp.cmp(*pair, shallow=False) for pair in zip(found, expected, strict=True)), command
        shutil.rmtree(outputs)
        ratio = hub.fetched() / size
        print(
            f"{source} {' '.join(command)}: {ratio:.3f} of the size, {len(hub.log)} requests, {peak:.0f} MiB"
        )
        costs[" ".join(command)] = ratio <= at_most, peak < MEMORY_BUDGET_MIB
    assert costs == dict.fromkeys(costs, (True, True))
    assert not (tmp_path / "home").exists()


def test_measure_of_160_shards_fetches_under_a_hundredth(hub, tmp_path):
    folder = shards.cut(published(SMOLLM2), tmp_path / "shards", 160)
    hub.publish("org/shards", folder)
    local, remote = (packtool.run("measure", pack, "--tensors") for pack in (folder, "hf://org/shards"))
    assert remote["tensors"] == local["tensors"]
    assert len({tensor["file"] for tensor in remote["tensors"]}) == 160
    size = sum(file.stat().st_size for file in files_of(folder))
    print(f"{hub.fetched() / size:.4f} of the size, {len(hub.log)} requests")
    assert hub.fetched() < size / 100
    # An anonymous user has 3,000 resolves in five minutes.
    assert len(hub.requests(stage="resolve")) <= len(files_of(folder))
