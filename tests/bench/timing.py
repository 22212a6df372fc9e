"""Runs commands by turns, and takes their wall time and peak memory."""

import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

Command = list[str | Path]


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_mib: float


def time_once(command: Command, output: Path) -> Figures:
    """`output` is an empty folder while the command runs, and is removed off the clock."""
    output.mkdir()
    usage = output.with_suffix(".usage")
    # A child of this process would inherit its peak memory, so GNU time stands between.
    timed: Command = ["/usr/bin/time", "--format=%M", f"--output={usage}", *command]
    start = time.perf_counter()
    done = subprocess.run(timed, capture_output=True, text=True, errors="replace", check=False)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        shown = " ".join(map(str, command))
        raise SystemExit(f"{shown} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    shutil.rmtree(output)
    return Figures(seconds, int(usage.read_text()) / 1024)


def race(commands: list[Command], output: Path, runs: int) -> list[Figures]:
    """Each command's median time and highest peak. Taking turns makes a busy machine slow them alike."""
    for command in commands:
        time_once(command, output)
    rounds = [[time_once(command, output) for command in commands] for _ in range(runs)]
    return [
        Figures(statistics.median(run.seconds for run in own), max(run.peak_mib for run in own))
        for own in zip(*rounds, strict=True)
    ]
