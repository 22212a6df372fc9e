"""Usage: check_skips.py LIST LOG

Fails if LOG, the output of count_cases.py or of pytest, has a skip that LIST does not accept on this machine.
"""

import configparser
import re
import subprocess
import sys
from pathlib import Path

# pytest prints like skips once, with their number.
SKIP = re.compile(r"^SKIPPED (?:\[(\d+)\] )?(.*)", re.MULTILINE)
CLOSING_COUNT = re.compile(r"^(?:=+ )?(?:\d+ \w+, )*(\d+) skipped\b", re.MULTILINE)


def accepts(entry: configparser.SectionProxy, skip: str) -> bool:
    if not re.search(entry["skip"], skip):
        return False
    probe = subprocess.run(entry.get("unless", "false"), shell=True, capture_output=True, check=False)
    return probe.returncode != 0


def main() -> int:
    entries = configparser.ConfigParser(interpolation=None)
    entries.read_string(Path(sys.argv[1]).read_text(encoding="utf-8"))
    log = Path(sys.argv[2]).read_text(encoding="utf-8", errors="replace")
    skips = SKIP.findall(log)
    problems = [
        f"{sys.argv[1]} does not accept this skip here: {skip}"
        for _, skip in skips
        if not any(accepts(entries[title], skip) for title in entries.sections())
    ]
    # Otherwise a runner that changed its wording would pass every skip.
    named, counted = sum(int(count or 1) for count, _ in skips), sum(map(int, CLOSING_COUNT.findall(log)))
    if named < counted:
        problems.append(f"{counted} tests were skipped, but the output names only {named}")
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
