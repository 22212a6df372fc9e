"""Two adapters for a tiny model of each family: one of every matrix, and one of the tables and norms.

It takes minutes, so it is no part of CI. pytest collects this file only if it is named:
scripts/test --interop tests/interop/sweep_adapters.py
"""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pytest
import safetensors.torch
import torch

from interop.adapters.cases import FAMILIES
from interop.adapters.checks import WEIGHTS, Subject, errors_in, trained
from interop.case_models import relative_error

# llama.cpp loads no head of its own in these.
ALWAYS_TIED = ("gemma", "gemma2", "command-r", "cohere2")

# Its target_parameters lists a gate_up_proj that these experts lack.
STRAY_PARAMETER = "nemotron_h-latent-mtp"
STRAY_REFUSAL = r"gate_up_proj, which matches nothing"


@pytest.fixture(params=FAMILIES, ids=lambda adapter: adapter.name)
def subject(request: pytest.FixtureRequest, tmp_path: Path) -> Subject:
    return Subject(request.param, trained("families") / request.param.name, tmp_path)


def test_the_merged_weights_are_pefts(subject: Subject) -> None:
    if subject.name == STRAY_PARAMETER:
        with pytest.raises(AssertionError, match=STRAY_REFUSAL):
            subject.check_weights()
    else:
        subject.check_weights()


@pytest.mark.parametrize("check", [Subject.check_merged_gguf, Subject.check_gguf_base])
def test_the_merged_gguf_gives_pefts_logits(subject: Subject, check: Callable[[Subject], None]) -> None:
    if subject.case.architecture in ALWAYS_TIED and subject.name.endswith("-tables"):
        with pytest.raises(AssertionError, match=r"no head of its own|unloadable: tensor output\.weight"):
            check(subject)
    elif subject.name == STRAY_PARAMETER:
        with pytest.raises(AssertionError, match=STRAY_REFUSAL):
            check(subject)
    elif subject.name.endswith("roberta-cropped-tables") and check is Subject.check_gguf_base:
        # The GGUF file lacks the table's first rows.
        with pytest.raises(AssertionError, match=r"wrong-adapter: tensor \S+position_embeddings"):
            check(subject)
    else:
        check(subject)


def test_llama_cpp_applies_all_that_is_not_refused(subject: Subject, tmp_path: Path) -> None:
    """It ignores the adapter of a matrix that its graph multiplies directly."""
    kinds: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for name, tensor in safetensors.torch.load_file(subject.adapter / WEIGHTS).items():
        if ".lora_" in name:
            kinds[re.sub(r"\.\d+\.", ".N.", re.split(r"\.base_layer|\.lora_", name)[0])][name] = tensor
    part = shutil.copytree(subject.adapter, tmp_path / "part")
    config = json.loads((part / "adapter_config.json").read_text())
    (part / "adapter_config.json").write_text(json.dumps(config | {"modules_to_save": None}))

    def keep(*wanted: str) -> Path:
        safetensors.torch.save_file(
            {name: one for kind in wanted for name, one in kinds[kind].items()}, part / WEIGHTS
        )
        return part

    def agrees(base: Path, *wanted: str) -> bool:
        adapter, report = subject.export_adapter(base, keep(*wanted))
        assert errors_in(report) == []
        merged = subject.in_llama_cpp(subject.to_gguf(base, "merged", "--adapter", part, "--force"))
        return relative_error(subject.in_llama_cpp(subject.base_gguf, adapter), merged) <= subject.tolerance

    for base in (subject.base, subject.base_gguf):
        refusals = {kind: errors_in(subject.export_adapter(base, keep(kind))[1]) for kind in kinds}
        allowed = [kind for kind, errors in refusals.items() if not errors]
        print(base.name, {kind: errors[0] for kind, errors in refusals.items() if errors})
        assert not allowed or agrees(base, *allowed), (
            f"wrong: {[kind for kind in allowed if not agrees(base, kind)]}"
        )
