"""Usage: check_docs.py PAGE...

Names each line of the manual that is too long, and each link that leads nowhere.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MOST_COLUMNS = 120


def prose_of(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults_of(page: Path) -> Iterator[str]:
    for number, line in enumerate(page.read_text().splitlines(), 1):
        # A container's record is one line, in the manual as in the file.
        if len(line) > MOST_COLUMNS and not line.startswith('{"'):
            yield f"{page}:{number}: has {len(line)} columns"
    text = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for link in re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r"^\[[^]]+\]: (\S+)", text, re.MULTILINE):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (target.exists() and (not anchor or anchor in anchors_of(target))):
            yield f"{page}: links to {link}, which is not there"


def main() -> int:
    faults = [fault for name in sys.argv[1:] for fault in faults_of(Path(name))]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
