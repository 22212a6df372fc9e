"""Counts the test cases in meson's testlog.json, where meson itself counts whole programs.

It reads cmocka's own output and TAP. A case gives its reason for skipping by printing it just before it
calls skip(). A program that reports no cases counts as one.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

CASE_START = re.compile(r"\[ RUN      \] (.*)\n")
CASE_END = re.compile(r"\[ +(OK|SKIPPED|FAILED) +\] ")
TAP_RESULT = re.compile(r"^(ok|not ok) \d+ (?:- )?(# SKIP )?(.*)\n", re.MULTILINE)
TAP_FRAMING = re.compile(r"^(1\.\.\d+)? *(# *(SKIP)? *)?", re.MULTILINE)
# cmocka's words, then meson's. Anything else, a crash or a timeout among them, is a failure.
OUTCOMES = {"OK": "passed", "SKIPPED": "skipped", "SKIP": "skipped", "EXPECTEDFAIL": "passed"}


class Case(NamedTuple):
    name: str
    outcome: str
    output: str


def cmocka_cases(program: str, stdout: str) -> Iterator[Case]:
    pieces = CASE_START.split(stdout)
    for name, text in zip(pieces[1::2], pieces[2::2], strict=True):
        end = CASE_END.search(text)
        if end:
            yield Case(f"{program}: {name}", OUTCOMES.get(end[1], "failed"), text[: end.start()])
        else:
            yield Case(f"{program}: {name}", "failed", text)


def tap_cases(program: str, stdout: str) -> Iterator[Case]:
    start = 0
    for result in TAP_RESULT.finditer(stdout):
        outcome = "skipped" if result[2] else "passed" if result[1] == "ok" else "failed"
        yield Case(f"{program}: {result[3]}", outcome, stdout[start : result.start()])
        start = result.end()


def cases_of(run: dict[str, Any]) -> list[Case]:
    whole = Case(run["name"], OUTCOMES.get(run["result"], "failed"), run["stdout"])
    cases = [*cmocka_cases(whole.name, whole.output), *tap_cases(whole.name, whole.output)]
    # A leak is reported at exit, after every case has passed.
    unexplained = whole.outcome == "failed" and all(case.outcome != "failed" for case in cases)
    return [*cases, whole] if unexplained or not cases else cases


def skip_reason(case: Case) -> str:
    printed = TAP_FRAMING.sub("", case.output).strip()
    return printed.splitlines()[-1] if printed else "no reason was given"


def main() -> int:
    with Path(sys.argv[1]).open(encoding="utf-8") as log:
        cases = [case for line in log for case in cases_of(json.loads(line))]
    print()
    for case in cases:
        if case.outcome == "skipped":
            print(f"SKIPPED {case.name}: {skip_reason(case)}")
        elif case.outcome == "failed":
            print(f"FAILED {case.name}")
    counts = Counter(case.outcome for case in cases)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
