"""batch with what surrounds it in CI: report parsers, GNU parallel, and the examples of docs/batch.md."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file

from interop import packtool

MANUAL = Path(__file__).parents[2] / "docs" / "batch.md"
# Each with the way that a report must show it, if that is another.
NAMES = {
    b"<img src=x onerror=alert(1)>": None,
    b"a&amp;b \"c\" 'd' ]]> <!--": None,
    b"a|b \\| c \\\\|d": None,
    b"`a` `` ```": None,
    b"[link](a) ![b](c) **d** _e_ ~~f~~ $g$": None,
    b"www.example.com a@example.com @name #1 :smile:": None,
    b" # ends with a backslash\\": None,
    "模型 \U0001f999 ".encode(): None,
    b"line\nbreak\t\x1b[2J\x01\xff": r"line\x0Abreak\x09\x1B[2J\x01\xFF",
    "\u202e\uffff\u0085x".encode(): r"\xE2\x80\xAE\xEF\xBF\xBF\xC2\x85x",
}
SHOWN = {shown or name.decode() for name, shown in NAMES.items()}
TENSOR = "</failure>`|<b>\x07"


def write_pack(folder: Path, values: int, tensor: str = "w", fill: float = 1) -> None:
    folder.mkdir(parents=True)
    save_file({tensor: np.full(values, fill, np.float16)}, folder / "model.safetensors")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """A batch in which every pack has markup for a name, and fails on a tensor that has too."""
    root = tmp_path_factory.mktemp("reports")
    for name in NAMES:
        write_pack(root / "new", 8, TENSOR, np.nan)
        (root / "in").mkdir(exist_ok=True)
        (root / "new").rename(root / "in" / os.fsdecode(name))
    write_pack(root / "in" / "good", 8)
    options = ["--junit", root / "j.xml", "--markdown", root / "s.md", "--lock", root / "lock", "--strict"]
    return root, packtool.run("batch", root / "in", "-o", root / "out", *options, status=1)


def test_junit_keeps_names_as_text(reports):
    root, report = reports
    suites = ElementTree.parse(root / "j.xml").getroot()
    tags = {element.tag for element in suites.iter()}
    assert tags == {"testsuites", "testsuite", "testcase", "failure", "system-out"}
    counts = {"tests": str(len(NAMES) + 1), "failures": str(len(NAMES)), "errors": "0", "skipped": "0"}
    assert counts.items() <= suites.attrib.items()
    assert counts.items() <= suites[0].attrib.items()
    sources = set()
    for case, pack in zip(suites[0], report["packs"], strict=True):
        assert case.get("name") == pack["name"] or not pack["name"].isprintable()
        failure = case.find("failure")
        assert (failure is None) == (pack["name"] == "good")
        if failure is not None:
            assert failure.get("type") == "non-finite"
            assert r"</failure>`|<b>\x07" in failure.get("message")
            assert failure.get("message") in failure.text
            sources.add(case.findtext("system-out").split("\n")[1].removeprefix("source: "))
    assert sources == SHOWN


def test_markdown_keeps_names_as_text(reports):
    root, report = reports
    extensions = ["-e", "table", "-e", "autolink", "-e", "strikethrough"]
    html = subprocess.check_output(["cmark-gfm", "--unsafe", *extensions, root / "s.md"], text=True)
    page = ElementTree.fromstring(f"<page>{html}</page>")
    allowed = "page h2 h3 p ul li strong code table thead tbody tr th td"
    assert {element.tag for element in page.iter()} == set(allowed.split())
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iterfind("table/tbody/tr")]
    assert {row[2] for row in rows} == SHOWN | {"good"}
    for row, pack in zip(rows, report["packs"], strict=True):
        assert row[1] == pack["name"] or not pack["name"].isprintable()
        assert (row[0], row[3], row[7]) in {
            ("damaged", "safetensors", ""),
            ("written", "safetensors", "added"),
        }
    assert [code.text for code in page.iterfind("h3/code")] == [row[1] for row in rows if row[0] == "damaged"]
    messages = [code.text for code in page.iterfind("ul/li/code")]
    assert len(messages) == len(NAMES)
    assert all(r"</failure>`|<b>\x07" in message for message in messages)
    advice = [code.text for code in page.iterfind("ul/li/ul/li/code")]
    assert len(advice) == len(NAMES)
    # In a command, a quote or a control character is spelt as a shell wants it.
    plain = [name.decode() for name, shown in NAMES.items() if not shown and b"'" not in name]
    assert all(any(name in text for text in advice) for name in plain)


def test_json_and_the_lock_keep_names_as_text(reports, tmp_path):
    root, report = reports
    sources = {name.decode(errors="replace") for name in NAMES} | {"good"}
    assert {pack["source"] for pack in report["packs"]} == sources
    for state in ("added", "matched"):
        options = "--lock", tmp_path / "lock", packtool.ANY_BITS
        packs = packtool.run("batch", root / "in", "-o", tmp_path, *options)["packs"]
        assert {pack["lock"] for pack in packs} == {state}
    assert set(json.loads((tmp_path / "lock").read_text())["packs"]) == {pack["name"] for pack in packs}
    assert {path.name for path in tmp_path.glob("*.pack")} == {pack["name"] + ".pack" for pack in packs}


def example(language: str) -> str:
    (text,) = re.findall(f"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return text


def start_shell(script: str, folder: Path, **variables: str) -> subprocess.Popen[bytes]:
    path = f"{Path(packtool.BINARY).parent}:{os.environ['PATH']}"
    environment = packtool.environment() | {"PATH": path, "HOME": str(folder)} | variables
    return subprocess.Popen(["bash", "-e", "-c", script], cwd=folder, env=environment)


@pytest.fixture
def sizes(tmp_path):
    """Namesakes of many sizes, and models.txt. Gives each one's name and size."""
    sizes = {}
    for index, values in enumerate([90, 70, 61, 50, 44, 30, 23, 20, 11, 10, 5, 2]):
        write_pack(tmp_path / f"org{index}" / "model", 1000 * values)
        sizes[f"org{index}-model"] = values
    (tmp_path / "models.txt").write_text("".join(f"{name.replace('-', '/')}\n" for name in sizes))
    packtool.run(
        "batch", tmp_path / "models.txt", "-o", tmp_path / "whole", "--lock", tmp_path / "whole.lock"
    )
    return sizes


def assert_as_one_run(folder: Path) -> None:
    def outputs(name: str) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in (folder / name).glob("*.pack")}

    assert len(outputs("whole")) == 12
    assert outputs("packs") == outputs("whole")
    assert (folder / "models.lock").read_text() == (folder / "whole.lock").read_text()


def shares(folder: Path) -> list[list[str]]:
    files = sorted(folder.glob("reports/*.xml"))
    return [[case.attrib["name"] for case in ElementTree.parse(file).iter("testcase")] for file in files]


def test_gnu_parallel(tmp_path, sizes):
    assert start_shell(example("sh"), tmp_path).wait() == 0
    assert_as_one_run(tmp_path)
    first = shares(tmp_path)
    assert sorted(name for share in first for name in share) == sorted(sizes)
    loads = [sum(sizes[name] for name in share) for share in first]
    assert len(loads) == 4
    assert max(loads) <= 1.1 * sum(loads) / 4  # dealt in turn, one would get 1.39

    with (tmp_path / "org3" / "model" / "model.safetensors").open("r+b") as weights:
        weights.seek(-2, os.SEEK_END)
        weights.write(b"\x01")
    assert start_shell(example("sh"), tmp_path).wait() == 1  # GNU parallel counts the jobs that failed
    assert shares(tmp_path) == first
    assert sum(file.read_text().count("result: up to date") for file in tmp_path.glob("reports/*")) == 11
    assert_as_one_run(tmp_path)


def test_the_slurm_example(tmp_path, sizes):
    assert "--array=1-8" in example("bash")
    tasks = [
        start_shell(example("bash"), tmp_path, SLURM_ARRAY_TASK_ID=str(task), SLURM_CPUS_PER_TASK="4")
        for task in range(1, 9)
    ]
    assert [task.wait() for task in tasks] == [0] * 8
    assert_as_one_run(tmp_path)
    assert sorted(name for share in shares(tmp_path) for name in share) == sorted(sizes)


@pytest.mark.usefixtures("sizes")
def test_the_github_actions_example(tmp_path):
    assert "shard: [1, 2, 3, 4]" in example("yaml")
    (step,) = re.findall(r"run: \|\n(.*?)\n +- ", example("yaml"), re.DOTALL)
    for shard in "1234":
        script = step.replace("${{ matrix.shard }}", shard)
        assert start_shell(script, tmp_path, GITHUB_STEP_SUMMARY=str(tmp_path / shard)).wait() == 0
        assert f"in shard {shard}/4" in (tmp_path / shard).read_text()
    assert_as_one_run(tmp_path)


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_each_pack_of_an_archive_resumes(tmp_path, kind):
    def actions() -> dict[str, str]:
        packs = packtool.run("batch", tmp_path / "in", "-o", tmp_path / "out")["packs"]
        return {pack["name"]: pack["action"] for pack in packs}

    write_pack(tmp_path / "tree" / "a", 8)
    write_pack(tmp_path / "tree" / "b", 16)
    shutil.make_archive(tmp_path / "in" / "both", kind, tmp_path / "tree")
    assert actions() == {"both-a": "written", "both-b": "written"}
    assert actions() == {"both-a": "skipped", "both-b": "skipped"}
    shutil.rmtree(tmp_path / "tree" / "b")
    write_pack(tmp_path / "tree" / "b", 16, fill=2)
    shutil.make_archive(tmp_path / "in" / "both", kind, tmp_path / "tree")
    assert actions() == {"both-a": "skipped", "both-b": "written"}
    assert (packtool.dump(tmp_path / "out" / "both-b.pack", "w") == 2).all()


def test_memory_and_open_files_do_not_grow_with_the_packs(tmp_path):
    tensors = {f"{index}.{'w' * 100}": np.ones(8, np.float16) for index in range(500)}
    save_file(tensors, tmp_path / "first")
    peaks = []
    for count in (10, 210):
        folder = tmp_path / str(count)
        folder.mkdir()
        for index in range(count):
            os.link(tmp_path / "first", folder / f"m{index}.safetensors")
        script = (
            "ulimit -n 32; /usr/bin/time -f %M -o ../peak packtool batch . -o out --lock out/lock --quiet"
        )
        assert start_shell(script, folder, ASAN_OPTIONS="quarantine_size_mb=0").wait() == 0
        peaks.append(int((tmp_path / "peak").read_text()))
    # A pack's tensor names alone take 50 KiB.
    assert peaks[1] - peaks[0] < 200 * 10
