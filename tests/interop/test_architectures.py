"""Every case of interop/families goes to GGUF and back, and each runtime computes what the source does."""

import json
from pathlib import Path

import pytest

from interop import families, trial_checks
from interop.trial import Trial

CASES = families.cases()
DESCRIPTIONS = Path(__file__).parents[2] / "geometry/families"


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    trial = Trial(CASES[name], tmp_path)
    failures = trial_checks.failures(trial)
    print(", ".join(f"{step} {error:.2g}" for step, error in trial.errors.items()))
    assert not failures, "\n".join(f"{check}: {message}" for check, message in failures.items())


@pytest.mark.parametrize("refused", families.refusals(), ids=lambda refused: refused.name)
def test_refusal(refused, tmp_path):
    trial_checks.check_refusal(refused, tmp_path)


def as_set(value):
    return {value} if isinstance(value, str) else set(value)


def test_every_family_that_converts_has_a_case():
    tried = {(case.model_type, case.architecture) for case in CASES.values()}
    untried = []
    for file in DESCRIPTIONS.glob("*.json"):
        family = json.loads(file.read_text())
        for architecture in as_set(family.get("gguf", ())):
            if not tried & {(model_type, architecture) for model_type in as_set(family["model_type"])}:
                untried.append(f"{file.name} as {architecture}")
    assert not untried
