"""Every case of interop/families goes to GGUF and back, and each runtime computes what the source does."""

import json
from pathlib import Path

import pytest

from interop import families, packtool, trial_checks
from interop.case import PLAIN, Case
from interop.trial import Trial

CASES = families.cases()
# Only the first case of a family and architecture is quantised.
QUANTISED = {(case.model_type, case.architecture): name for name, case in reversed(CASES.items())}.values()
DESCRIPTIONS = Path(__file__).parents[2] / "geometry/families"


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    trial = Trial(CASES[name], tmp_path)
    checks = [check for check in trial_checks.CHECKS if check != "recipe" or name in QUANTISED]
    failures = trial_checks.failures(trial, checks)
    print(", ".join(f"{step} {error:.2g}" for step, error in trial.errors.items()))
    assert not failures, "\n".join(f"{check}: {message}" for check, message in failures.items())


@pytest.mark.parametrize("refused", families.refusals(), ids=lambda refused: refused.name)
def test_refusal(refused, tmp_path):
    trial_checks.check_refusal(refused, tmp_path)


def test_the_manuals_example_adds_a_family(tmp_path):
    manual = (DESCRIPTIONS.parents[1] / "docs/descriptions.md").read_text()
    description = tmp_path / "my_model.json"
    description.write_text(manual.split("```json")[1].split("```")[0])
    trial = Trial(Case("arcee", "arcee", "own", {}), tmp_path)
    config = json.loads((trial.source / "config.json").read_text())
    config |= {"model_type": "my_model", "architectures": ["MyModelForCausalLM"]}
    del config["attention_bias"], config["mlp_bias"]
    pack = trial.with_config(trial.source, "renamed", config)
    arguments = trial.export_arguments(pack, "ours")
    packtool.run(*arguments, status=3)
    packtool.run(*arguments, "--family", description, "--strict")
    assert trial.error_in_llama_cpp(trial.place("ours", ".gguf")) < PLAIN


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
