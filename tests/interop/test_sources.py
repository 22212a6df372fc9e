"""The origin check, on downloads that huggingface_hub, Git and Git LFS made."""

import hashlib
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from interop import packtool
from interop.cache import cached

REPOSITORY = "google/flan-t5-small"
WEIGHTS = "model.safetensors"
FILES = ("config.json", WEIGHTS, "spiece.model")


def download(kind):
    def make(folder):
        for file in FILES:
            huggingface_hub.hf_hub_download(REPOSITORY, file, **{kind: folder})

    return cached(f"sources/{kind}", make, REPOSITORY, FILES, kind)


def statuses(report):
    return {file["name"]: file["status"] for file in report["origin"]["files"]}


def flip(path):
    """The lowest bit of an F32 weight, which no other check can see."""
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        byte = file.read(1)[0]
        file.seek(-4, os.SEEK_END)
        file.write(bytes([byte ^ 1]))


def assert_refused(pack, name, output):
    report = packtool.run("import", pack, "-o", output, status=1)
    errors = [(item["code"], item["file"]) for item in report["findings"] if item["severity"] == "error"]
    assert errors == [("origin-mismatch", name)]
    assert not output.exists()


@pytest.mark.parametrize(("kind", "record"), [("cache_dir", "hub-cache"), ("local_dir", "local-dir")])
def test_a_real_download_passes_and_fails_by_name_after_one_flip(kind, record, tmp_path, monkeypatch):
    copy = shutil.copytree(download(kind), tmp_path / "copy", symlinks=True)
    monkeypatch.setenv("HF_HUB_CACHE", str(copy))
    pack = REPOSITORY if kind == "cache_dir" else copy
    (weights,) = copy.rglob(WEIGHTS)
    assert weights.resolve().is_relative_to(copy)

    report = packtool.run("verify", pack)
    assert statuses(report) == dict.fromkeys(FILES, "matched")
    first = report["origin"]["files"][0]
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    assert (first["name"], first["record"], first["sha256"]) == (WEIGHTS, record, digest)

    flip(weights)
    assert_refused(pack, WEIGHTS, tmp_path / "out.pack")
    assert packtool.run("verify", pack, "--no-origin")["content_id"] != report["content_id"]
    shutil.rmtree(copy)


def git(folder, *arguments, **variables):
    environment = os.environ | {
        "GIT_CONFIG_GLOBAL": str(folder.parent / "config"),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    subprocess.run(["git", "-C", folder, *arguments], env=environment | variables, check=True)


@pytest.fixture
def clone(tmp_path):
    """A clone with weights in LFS at its top, and in a subfolder with and without LFS."""
    (tmp_path / "config").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    origin = tmp_path / "origin"
    (origin / "sub folder").mkdir(parents=True)
    for seed, name in enumerate((WEIGHTS, f"sub folder/{WEIGHTS}", "sub folder/plain.safetensors")):
        values = np.random.default_rng(seed).standard_normal((37, 53), np.float32)
        safetensors.numpy.save_file({"w": values}, origin / name)
    (origin / "README.md").write_text("A model.\n")
    git(origin, "init", "-q")
    git(origin, "lfs", "install")
    git(origin, "lfs", "track", WEIGHTS)
    git(origin, "add", ".")
    git(origin, "commit", "-qm", "Add the model")
    git(origin, "clone", "-q", origin.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


# Without it, verify would check the subfolder's weights too.
TOP = ("--select", WEIGHTS)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_git_clone(clone, version, tmp_path):
    if version == 3:  # Git writes it only for an entry with further flags
        git(clone, "update-index", "--skip-worktree", "README.md")
    git(clone, "update-index", "--index-version", str(version))
    assert (clone / ".git/index").read_bytes()[7] == version
    shutil.rmtree(clone / ".git/lfs")
    assert statuses(packtool.run("verify", clone, *TOP)) == dict.fromkeys(
        (WEIGHTS, ".gitattributes", "README.md"), "matched"
    )
    for file in (clone / WEIGHTS, clone / "sub folder" / WEIGHTS, clone / "sub folder/plain.safetensors"):
        assert statuses(packtool.run("verify", file))[file.name] == "matched"
        flip(file)
        assert_refused(file, file.name, tmp_path / "out.pack")


def test_a_file_that_the_clone_does_not_track_has_no_record(clone):
    mine = Path(shutil.copy(clone / WEIGHTS, clone / "tuned.safetensors"))
    flip(mine)
    assert statuses(packtool.run("verify", mine)) == {mine.name: "no-record"}


def test_a_clone_without_its_large_files_is_told_what_to_do(clone, tmp_path):
    bare = tmp_path / "pointers"
    git(clone, "clone", "-q", (tmp_path / "origin").as_uri(), bare, GIT_LFS_SKIP_SMUDGE="1")
    (finding,) = (item for item in packtool.run("verify", bare, *TOP, status=1)["findings"] if item["file"])
    assert (finding["code"], finding["file"]) == ("not-weights", WEIGHTS)
    assert "git lfs pull" in finding["advice"]
    git(bare, "lfs", "pull")
    assert packtool.run("verify", bare, *TOP)["origin"]["status"] == "matched"


def test_records_travel_in_an_archive(clone, tmp_path):
    def archived():
        with tarfile.open(tmp_path / "clone.tar", "w") as archive:
            archive.add(clone, "deep/down")
        return tmp_path / "clone.tar"

    report = packtool.run("verify", archived(), "--select", f"deep/down/{WEIGHTS}")
    assert report["origin"]["status"] == "matched"
    flip(clone / WEIGHTS)
    assert_refused(archived(), WEIGHTS, tmp_path / "out.pack")
