"""Runs commands by turns, and takes their wall time, their peak memory and how much they read."""

import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from interop import packtool

Command = list[str | Path]


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_mib: float
    bytes_read: int


def bytes_read_so_far() -> int:
    """By this process and the children that have ended. A mapped file does not count."""
    return int(Path("/proc/self/io").read_text().split()[1])


def time_once(command: Command, output: Path) -> Figures:
    """`output` is an empty folder while the command runs, and is removed off the clock."""
    output.mkdir()
    usage = output.with_suffix(".usage")
    # A child of this process would inherit its peak memory, so GNU time stands between.
    timed: Command = ["/usr/bin/time", "--format=%M", f"--output={usage}", *command]
    environment = packtool.environment()
    read_before, start = bytes_read_so_far(), time.perf_counter()
    done = subprocess.run(
        timed, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        shown = " ".join(map(str, command))
        raise SystemExit(f"{shown} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    shutil.rmtree(output)
    return Figures(seconds, int(usage.read_text()) / 1024, bytes_read_so_far() - read_before)


def race(commands: list[Command], output: Path, runs: int) -> list[Figures]:
    """Each command's median time and highest peak. Taking turns makes a busy machine slow them alike."""
    for command in commands:
        time_once(command, output)
    rounds = [[time_once(command, output) for command in commands] for _ in range(runs)]
    return [
        Figures(
            statistics.median(run.seconds for run in own),
            max(run.peak_mib for run in own),
            max(run.bytes_read for run in own),
        )
        for own in zip(*rounds, strict=True)
    ]
