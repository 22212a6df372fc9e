"""Usage: embed_families.py FOLDER OUTPUT.c DEPFILE. Defines pt_built_ins from the folder's descriptions."""

import json
import sys
from pathlib import Path


def literal(text: str) -> str:
    """C limits the length of a string, but not that of an array."""
    return "(const char[]){" + "".join(f"'\\{byte:o}'," for byte in text.encode()) + "0}"


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def words(listed: list[str]) -> str:
    return json.dumps(f" {' '.join(listed)} " if listed else "")


def main() -> None:
    folder, output, depfile = map(Path, sys.argv[1:])
    files = sorted(folder.rglob("*.json"), key=lambda file: file.stem)
    if len({file.stem for file in files}) < len(files):
        sys.exit(f"{folder}: a block and a family have the same name")
    rows = []
    for file in files:
        text = file.read_text(encoding="utf-8")
        try:
            description = json.loads(text)
        except ValueError as error:
            sys.exit(f"{file}: {error}")
        lines = "".join(f"{line.strip()}\n" for line in text.splitlines())
        types, architectures = (as_list(description.get(key, [])) for key in ("model_type", "gguf"))
        lists = [[], [], types + architectures] if "joins" in description else [types, architectures, []]
        rows.append(f'{{"{file.stem}", {literal(lines)}, {", ".join(map(words, lists))}}},\n')
    header = '#include "geometry/description/catalogue.h"\n\n'
    output.write_text(f"{header}const struct pt_built_in pt_built_ins[] = {{\n{''.join(rows)}{{0}}}};\n")
    # A folder's time changes when a file is added to it.
    inputs = [*files, *{file.parent for file in files}]
    depfile.write_text(
        f"{output}: " + " ".join(str(path).replace(" ", "\\ ") for path in sorted(inputs)) + "\n"
    )


if __name__ == "__main__":
    main()
