"""Checks that each source folder includes only itself and the folders below it."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["base", "geometry", "golden", "formats", "pipeline", "cli", "tests"]
GOLDEN_INTERFACE = ("golden/reference.h", "golden/gpu/runner.h", "golden/ops/")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(source: str, header: str) -> str | None:
    user, used = source.split("/")[0], header.split("/")[0]
    if user not in LAYERS or used not in LAYERS:
        return None
    if LAYERS.index(used) > LAYERS.index(user):
        return f"{used}/ lies above {user}/"
    # Agreement between the fast decoders and the reference means something only while they share no code.
    if user in ("formats", "pipeline") and used == "golden" and not header.startswith(GOLDEN_INTERFACE):
        return f"{user}/ may take only {', '.join(GOLDEN_INTERFACE)} from golden/"
    return None


def faults(source: str) -> Iterator[str]:
    for number, line in enumerate(Path(source).read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = posixpath.join(posixpath.dirname(source), match[1])
            header = posixpath.normpath(beside if Path(beside).exists() else match[1])
            if reason := objection(source, header):
                yield f"{source}:{number}: includes {header}, but {reason}"


def main() -> int:
    found = [fault for source in sys.argv[1:] for fault in faults(source)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
