import argparse
import importlib
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

from bench.rows import ROWS
from bench.track import HEADING, Track


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--dir", type=Path, default=Path("/dev/shm"))
    parser.add_argument("--disk", type=Path, default=Path("/var/tmp"))
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--list", action="store_true")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row named {', '.join(unknown)}; the rows are {', '.join(ROWS)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")
    for folder in (arguments.dir, arguments.disk):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return arguments


def machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    return f"{name[1] if name else os.uname().machine}, {cores} cores, load {load:.2f}"


def main() -> int:
    for module in sorted(Path(__file__).parent.glob("*_rows.py")):
        importlib.import_module(f"bench.{module.stem}")
    arguments = parse_arguments()
    if arguments.list:
        for name, row in ROWS.items():
            print(f"{name:<22}{row.__doc__}")
        return 0

    # Dying at once would leave gigabytes of RAM taken.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    print(f"{machine()}; medians of {arguments.runs} runs in {arguments.dir}\n\n{HEADING}", flush=True)
    met = True
    for name in arguments.rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="packtool-bench-", dir=arguments.dir) as folder:
            met &= ROWS[name](
                Track(name, Path(folder), arguments.runs, arguments.scale, arguments.disk, arguments.earlier)
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
