"""A folder's way into a container and out again, by packtool and by the second reader."""

import shutil
from collections.abc import Collection
from pathlib import Path

import numpy as np

from interop import packtool
from interop.compare import assert_same_bits, sha256
from interop.container_reader import Container


def files_under(folder: Path, left_out: Collection[str] = ()) -> dict[str, Path]:
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path for name, path in files.items() if name not in left_out}


def warnings_of(report: packtool.Report) -> list[str]:
    return [f"{item['code']}: {item['message']}" for item in report["findings"] if item["severity"] != "note"]


def assert_restores(pack: Path, container: Path, left_out: Collection[str] = ()) -> packtool.Report:
    """Imports with no warning, proves every value, and restores every file. Returns the import's report."""
    report = packtool.run("import", pack, "-o", container)
    assert warnings_of(report) == []
    assert set(report["left_out"]) == set(left_out)
    for path in (pack, container):
        verified = packtool.verify_fully(path)
        assert verified["values"]["undecoded_tensors"] == 0
        assert verified["content_id"] == report["content_id"]

    restored = container.with_suffix(".restored")
    packtool.run("restore", container, "-o", restored)
    found = {name: sha256(path) for name, path in files_under(restored).items()}
    assert found == {name: sha256(path) for name, path in files_under(pack, left_out).items()}
    shutil.rmtree(restored)
    return report


def assert_document_suffices(pack: Path, path: Path, left_out: Collection[str] = ()) -> Container:
    """The second reader imports nothing of packtool's, yet gets the same files, weights and content id."""
    report = packtool.run("import", pack, "-o", path)
    container = Container(path)
    assert container.content_id == report["content_id"]

    restored, files = container.source_files(), files_under(pack, left_out)
    assert set(restored) == set(files)
    for name, file in files.items():
        assert np.array_equal(restored[name], np.fromfile(file, np.uint8)), name

    quantised = [tensor["name"] for tensor in container.tensors if tensor["codec"] != "plain"]
    assert quantised
    for name in quantised[:8] + quantised[8:][-8:]:
        assert_same_bits(container.values(name), packtool.dump(path, name), name)
    return container
