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


def as_list(value):
    return [value] if isinstance(value, str) else value


def written_architectures(family):
    """A family may read further ones, such as Ollama's."""
    names = as_list(family.get("gguf", []))
    return names[:1] + [name for name in names[1:] if f"'{name}'" in family.get("writes", "")]


def test_every_family_that_converts_has_a_case():
    tried = {(case.settings.get("model_type", case.model_type), case.architecture) for case in CASES.values()}
    tried |= {(case.model_type, case.architecture) for case in CASES.values()}
    described = {file.name: json.loads(file.read_text()) for file in DESCRIPTIONS.glob("*.json")}
    untried = [
        f"{name} as {architecture}"
        for name, family in described.items()
        for architecture in written_architectures(family)
        if not any((model_type, architecture) in tried for model_type in as_list(family["model_type"]))
    ]
    assert described
    assert not untried
