"""Usage: embed_pre_tokenizers.py TABLE.json OUTPUT.c. Defines the tables that pre_tokenizers.h declares."""

import json
import re
import sys
from pathlib import Path
from typing import Any

ROW_KEYS = {"name", "aliases", "steps", "ignore_merges", "adds_bos", "recent", "differs"}
STEP_KEYS = {"type", "regex", "behavior", "use_regex", "individual_digits"}


def literal(value: str | bool | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "true" if value else "false"
    # Octal also keeps two question marks from starting a trigraph.
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in value.encode()) + '"'


def expand(regex: str, parts: dict[str, str]) -> str:
    return re.sub(r"<([A-Z][A-Z0-9_]*)>", lambda match: expand(parts[match[1]], parts), regex)


def steps_of(row: dict[str, Any], parts: dict[str, str]) -> list[dict[str, Any]]:
    """A row's steps in full, each as an object with its regex expanded."""
    steps = [
        {"type": "Split", "regex": step, "behavior": "Isolated"} if isinstance(step, str) else step
        for step in row["steps"]
    ]
    if all(step["type"] != "ByteLevel" for step in steps):
        steps.append({"type": "ByteLevel", "use_regex": False})
    return [step | {"regex": expand(step["regex"], parts)} if "regex" in step else step for step in steps]


def row_source(row: dict[str, Any], parts: dict[str, str]) -> str:
    steps = steps_of(row, parts)
    if unknown := (row.keys() - ROW_KEYS) | ({key for step in steps for key in step} - STEP_KEYS):
        sys.exit(f"{row['name']} has unknown keys: {', '.join(sorted(unknown))}")
    step_sources = []
    for step in steps:
        flag = step.get("use_regex", step.get("individual_digits", False))
        fields = (step["type"], step.get("regex"), step.get("behavior"), flag)
        step_sources.append("{" + ", ".join(map(literal, fields)) + "}")
    return f"""    {{
        .name = {literal(row["name"])},
        .aliases = (const char *const[]){{{", ".join(map(literal, [*row.get("aliases", []), None]))}}},
        .splitting = {{{len(steps)}, (const struct pt_split_step[]){{{", ".join(step_sources)}}}}},
        .ignores_merges = {literal(row.get("ignore_merges", False))},
        .adds_bos = {literal(row.get("adds_bos", False))},
        .is_recent = {literal(row.get("recent", False))},
        .differs = {literal(row.get("differs"))},
    }},
"""


def main() -> None:
    source, output = sys.argv[1:]
    table = json.loads(Path(source).read_text(encoding="utf-8"))
    parts, rows = table["parts"], table["pre_tokenizers"]
    names = [name for row in rows for name in (row["name"], *row.get("aliases", []))]
    if repeated := {name for name in names if names.count(name) > 1}:
        sys.exit(f"{source} has these names twice: {', '.join(sorted(repeated))}")
    spellings = [
        f"    {{{literal(other)}, {literal(expand(ours, parts))}}},\n"
        for other, ours in table["spellings"].items()
    ]
    Path(output).write_text(
        '#include "formats/tokenizer/pre_tokenizers.h"\n\n'
        "const struct pt_pre_tokenizer pt_pre_tokenizers[] = {\n"
        f"{''.join(row_source(row, parts) for row in rows)}    {{0}},\n}};\n\n"
        f"const struct pt_regex_spelling pt_regex_spellings[] = {{\n{''.join(spellings)}    {{0}},\n}};\n",
        encoding="ascii",
    )


if __name__ == "__main__":
    main()
