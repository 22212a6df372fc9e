"""Usage: check_help.py PREFIX

Checks an installed man page and completions against what the binary beside them prints for --help.
"""

import gzip
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from shells import SHELLS

FILES = {"one.gguf", "two.pack"}


def help_of(prefix: Path, *command: str) -> str:
    return subprocess.check_output([prefix / "bin/packtool", *command, "--help"], text=True)


def commands_in(overview: str) -> set[str]:
    return set(re.findall(r"^  ([a-z]+) [A-Z]", overview, re.MULTILINE))


def options_in(text: str) -> dict[str, str]:
    """Each long option, and what the help calls its value."""
    listing = text[text.index("\nOptions") :]
    return dict(re.findall(r"^  (?:-\w, )?(--[\w-]+) ?(\S*)", listing, re.MULTILINE))


def expected_offers(prefix: Path) -> dict[str, set[str]]:
    commands = commands_in(help_of(prefix))
    operations = set(re.findall(r"^  ([a-z][\w-]+) .*->", help_of(prefix, "golden"), re.MULTILINE))
    assert "import" in commands
    assert "linear" in operations
    offers = {
        "": commands | {"help"},
        "help ": commands,
        "--threads 2 ": commands | {"help"},
        "import ": FILES,
        "--json import --threads 2 ": FILES,
        "import one.gguf -o ": FILES,
        "import one.gguf --threads ": set(),
        "diff one.gguf ": FILES,
        "restore t": {"two.pack"},
        "dump one.gguf t": set(),
        "golden --layer 2 one.gguf ": operations,
        "export --to=g": {"gguf"},
        "export --type a": {"auto"},
        "export --type q4": {"q4_0", "q4_1", "q4_k_m", "q4_k_s"},
    }
    for command in commands:
        options = options_in(help_of(prefix, command))
        offers[f"{command} --"] = set(options)
        for option, value in options.items():
            if "|" in value or value in ("FILE", "PATH"):
                offers[f"{command} {option} "] = set(value.split("|")) if "|" in value else FILES
    return offers


def completion_faults(prefix: Path) -> Iterator[str]:
    expected = {f"packtool {line}": offers for line, offers in expected_offers(prefix).items()}
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, "files")
        folder.mkdir()
        for name in FILES:
            (folder / name).touch()
        for pattern, shell in SHELLS.items():
            (script,) = (prefix / "share").glob(pattern)
            for (line, wanted), found in zip(expected.items(), shell(script, folder, expected), strict=True):
                if found != wanted:
                    yield f"{shell.__name__} offers {sorted(found)} after {line!r}, not {sorted(wanted)}"


def man_page_faults(prefix: Path) -> Iterator[str]:
    source = gzip.decompress((prefix / "share/man/man1/packtool.1.gz").read_bytes())
    groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou"]
    done = subprocess.run(groff, input=source, capture_output=True, check=True)
    yield from done.stderr.decode().splitlines()
    page = " ".join(done.stdout.decode().split())
    for command in commands_in(help_of(prefix)):
        text = help_of(prefix, command)
        usage, description = text.removeprefix("Usage: ").split("\n\n")[:2]
        listed = re.findall(r"^  .*", text[text.index("\nExamples:") :], re.MULTILINE)
        for part in [usage, description, *listed]:
            if " ".join(part.split()) not in page:
                yield f"the man page lacks {part!r}"


def main() -> int:
    prefix = Path(sys.argv[1]).resolve()
    faults = [*man_page_faults(prefix), *completion_faults(prefix)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
