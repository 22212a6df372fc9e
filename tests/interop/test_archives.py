"""Archives made by GNU tar, bsdtar, Info-ZIP, git and Python give the container that their folder gives."""

import filecmp
import hashlib
import os
import shutil
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from interop import npu_packs, packtool

FOLDER = "models/" + "long name " * 11 + "é/模型"
GIT = "git -c user.name=test -c user.email=test@example.invalid"
COMMIT = f"cp -r models repo && cd repo && git init -q && git add . && {GIT} commit -qm pack"

# Each runs in the folder above "models" and writes $A. The flag says whether all of it is read in place.
COMMANDS = {
    "gnu": ("tar --format=gnu -cf $A models", True),
    "pax": ("tar --format=pax -cf $A ./models", True),
    "v7": ("tar --format=v7 -cf $A -C models/*/* .", True),
    "ustar": ("tar --format=ustar -cf $A -C models/* .", True),
    "large records": ("tar -b 2048 -cf $A models", True),
    "files given twice": ("tar -cf $A models models/*/*/config.json", True),
    "gnu sparse": ("tar --format=gnu -cSf $A models", False),
    "pax sparse 0.1": ("tar --format=pax --sparse-version=0.1 -cSf $A models", False),
    "pax sparse 1.0": ("tar --format=pax -cSf $A models", False),
    "gzip": ("tar -czf $A models", False),
    "sparse gzip": ("tar -cSzf $A models", False),
    "xz": ("tar -c models | xz -0 >$A", False),
    "xz in blocks": ("tar -c models | xz -0 -T2 --block-size=300K --check=sha256 >$A", False),
    "zstd": ("tar --zstd -cf $A models", False),
    "pzstd": ("tar -c models | pzstd -q -p 2 >$A", False),
    "bsdtar": ("bsdtar --no-read-sparse -cf $A models", True),
    "bsdtar sparse": ("bsdtar -cf $A models", False),
    "bsdtar gzip to a pipe": ("bsdtar -czf - models | cat >$A", False),
    "bsdtar zstd": ("bsdtar --zstd -cf $A models", False),
    "bsdtar zip": ("bsdtar --format zip -cf $A models", False),
    "bsdtar stored zip": ("bsdtar --format zip --options zip:compression=store -cf $A models", True),
    "zip": ("zip -qr $A models", False),
    "stored zip": ("zip -qr0 $A models", True),
    "zip64": ("zip -qr0 -fz $A models", True),
    "zip to a pipe": ("zip -qr - models | cat >$A", False),
    "zip of both kinds": ("zip -qr -n .safetensors $A models", False),
    "git tar": (f"{COMMIT} && git archive --prefix=m/ --format=tar -o $A HEAD", True),
    "git tar.gz": (f"{COMMIT} && git archive --format=tar.gz -o $A HEAD", False),
    "git zip": (f"{COMMIT} && git archive --format=zip -o $A HEAD", False),
}


def shell(command, folder, archive):
    environment = os.environ | {"A": str(archive), "LC_ALL": "C.UTF-8"}
    subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Holds FOLDER, and its container as folder.pack. The weights have a hole, for the sparse formats."""
    root = tmp_path_factory.mktemp("archives")
    pack = root / FOLDER
    pack.mkdir(parents=True)
    values = np.random.default_rng(1).standard_normal((701, 503), dtype=np.float32)
    values[100:130] = 0
    safetensors.numpy.save_file({"a": values, "b": values[:3, :5].astype(np.float16)}, root / "dense")
    shell('cp --sparse=always dense "$A"', root, pack / "model.safetensors")
    (pack / "config.json").write_text('{"model_type": "other"}')
    (pack / "résumé.md").write_text("A model.\n" * 50)
    (pack / "empty.txt").touch()
    packtool.run("import", pack, "-o", root / "folder.pack")
    return root


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "download.bin"


def assert_same_container(archive, container, *options):
    packtool.run("import", archive, "-o", archive.with_suffix(".pack"), *options)
    assert filecmp.cmp(archive.with_suffix(".pack"), container, shallow=False)


def assert_refused(archive, status, code, words):
    findings = packtool.run("verify", archive, status=status)["findings"]
    (finding,) = (each for each in findings if each["severity"] == "error")
    assert finding["code"] == code
    assert words in finding["message"]


@pytest.mark.parametrize("name", COMMANDS)
def test_programs(name, root, archive, monkeypatch):
    command, in_place = COMMANDS[name]
    weights = (root / FOLDER / "model.safetensors").stat()
    if "sparse" in name and weights.st_blocks * 512 >= weights.st_size:
        pytest.skip("this filesystem has no holes")
    shutil.rmtree(root / "repo", ignore_errors=True)
    shell(command, root, archive)
    assert_same_container(archive, root / "folder.pack")
    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", str(archive.parent / "nowhere"))
        packtool.run("measure", archive, status=0 if in_place else 4)
    os.truncate(archive, archive.stat().st_size // 3)
    assert_refused(archive, 1, "bad-archive", "is cut")


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz", "w|gz"])
@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tarfile(mode, form, root, archive):
    with tarfile.open(str(archive), mode, format=form, **({"preset": 0} if "xz" in mode else {})) as tar:
        tar.add(root / "models", "models")
    assert_same_container(archive, root / "folder.pack")


@pytest.mark.parametrize("separator", ["/", "\\"])
@pytest.mark.parametrize("method", ["ZIP_STORED", "ZIP_DEFLATED", "ZIP_BZIP2", "ZIP_LZMA"])
def test_zipfile(method, separator, root, archive):
    with zipfile.ZipFile(archive, "w", getattr(zipfile, method)) as zipped:
        zipped.comment = b"a comment"
        for file in (root / FOLDER).iterdir():
            zipped.writestr(f"m{separator}{file.name}", file.read_bytes())
    assert_same_container(archive, root / "folder.pack")


@pytest.mark.parametrize("name", ["gzip", "xz", "zstd", "zip", "stored zip", "zip64", "bsdtar stored zip"])
def test_a_flipped_bit_among_the_weights(name, root, archive):
    shell(COMMANDS[name][0], root, archive)
    damaged = bytearray(archive.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    archive.write_bytes(damaged)
    assert_refused(archive, 1, "bad-archive", "is corrupt")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("zip -qr -P secret $A models", "encrypted"),
        (
            "bsdtar --format zip --options zip:encryption=aes256 --passphrase secret -cf $A models",
            "encrypted",
        ),
        ("bsdtar --format 7zip --options compression=store -cf $A models", "7-Zip"),
        ("bsdtar -cjf $A models", "bzip2"),
        ("zip -qr0 -s 1m $A.zip models && mv $A.z01 $A", "split zip"),
        ("tar -c models | zstd -q --long=31 >$A", "memory"),
        ("gzip <dense >$A", "not a tar"),
        ("tar -cf $A models && tar -rf $A models/*/*/config.json", "two members"),
    ],
)
def test_what_is_not_read(command, words, root, archive):
    shell(command, root, archive)
    assert_refused(archive, 3, "unsupported-archive", words)


def test_a_decomposed_name_is_kept_by_tar(root, tmp_path, archive):
    shutil.copytree(root / FOLDER, tmp_path / "m")
    (tmp_path / "m/e\u0301.md").write_text("As macOS spells it.")
    packtool.run("import", tmp_path / "m", "-o", tmp_path / "folder.pack")
    shell("tar --format=pax -cf $A m", tmp_path, archive)
    assert_same_container(archive, tmp_path / "folder.pack")


@pytest.mark.parametrize("command", ["tar -cf $A hub", "tar -czf $A hub", "zip -qry $A hub"])
def test_a_hub_cache_entry_keeps_its_links_and_its_origin(command, root, tmp_path, archive):
    entry, revision = tmp_path / "hub/models--org--name", "5" * 40
    for folder in ("blobs", "refs", f"snapshots/{revision}"):
        (entry / folder).mkdir(parents=True)
    (entry / "refs/main").write_text(revision)
    for file in (root / FOLDER).iterdir():
        blob = entry / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest()
        shutil.copy(file, blob)
        (entry / "snapshots" / revision / file.name).symlink_to(f"../../blobs/{blob.name}")
    shell(command, tmp_path, archive)
    assert_same_container(archive, root / "folder.pack")

    with (entry / "snapshots" / revision / "model.safetensors").open("r+b") as weights:
        weights.seek(1_000_000)
        weights.write(b"\0\0")
    archive.unlink()
    shell(command, tmp_path, archive)
    assert_refused(archive, 1, "origin-mismatch", "model.safetensors")


def test_every_command_on_an_npu_pack(tmp_path, archive):
    pack = npu_packs.build(tmp_path / "npu")
    packtool.run("import", pack, "-o", tmp_path / "folder.pack")
    shell("zip -qr -n .bin $A npu", tmp_path, archive)
    assert_same_container(archive, tmp_path / "folder.pack")
    packtool.run("diff", pack, archive)
    tensor = "model.layers.0.mlp.down_proj.weight"
    assert np.array_equal(packtool.dump(archive, tensor), packtool.dump(pack, tensor))
    for source in (pack, archive):
        packtool.run("export", source, "--to", "safetensors", "-o", source.with_suffix(".out"))
    shell("diff -r npu.out download.out", tmp_path, archive)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_weights_that_are_zips_are_not_taken_for_archives(tmp_path):
    import torch

    torch.save({"w": torch.ones(300, 500)}, tmp_path / "saved")
    assert packtool.run("verify", tmp_path / "saved")["format"] == "pytorch"
    os.truncate(tmp_path / "saved", 5000)
    assert_refused(tmp_path / "saved", 1, "truncated", "its zip has no directory")
    torch.jit.trace(torch.nn.Linear(3, 5), torch.ones(3)).save(tmp_path / "script.pt")
    assert_refused(tmp_path / "script.pt", 3, "unsupported-format", "TorchScript")
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "arrays.npz", w=np.ones(3), b=np.ones(5))
        assert_refused(tmp_path / "arrays.npz", 3, "unsupported-format", "NumPy")
