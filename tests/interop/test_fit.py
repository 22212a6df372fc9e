"""`measure --fit` gives the weights and the cache that llama.cpp allocates. sweep_fit.py tries every family."""

import shlex

import pytest

from interop import families, fit, packtool, real_models
from interop.real_models import SMOLLM2

CASES = families.cases()
# The first case of each: one for each way in which llama.cpp keeps what it has read.
MODEL_TYPES = {
    "windowed": ("gemma2", "gemma4_text", "gpt_oss", "mistral"),
    "latent": ("deepseek_v3", "minicpm3", "deepseek_v32", "deepseek_v4"),
    "recurrent": ("mamba", "mamba2"),
    "hybrid": ("jamba", "falcon_h1", "nemotron_h", "granitemoehybrid", "lfm2", "qwen3_next", "kimi_linear"),
}


@pytest.mark.parametrize("model_type", [name for names in MODEL_TYPES.values() for name in names])
def test_a_tiny_model(model_type, tmp_path):
    case = next(case for case in CASES.values() if case.model_type == model_type)
    fit.check_case(case, tmp_path, (300, 9000))


def test_mtp_blocks_are_not_loaded(tmp_path):
    fit.check_case(next(case for case in CASES.values() if case.mtp), tmp_path, (300,))


@pytest.mark.parametrize("context", [1000, 32768])
def test_a_real_file(context):
    model = real_models.quantized(SMOLLM2, "Q4_K_M")
    ours, theirs = fit.counted(model, context), fit.reported(model, context, allocate=context < 2000)
    fit.assert_agrees(ours, theirs)
    assert ours["working"] == pytest.approx(theirs["working"], rel=0.1)


def test_the_advised_command_gives_a_model_that_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer = packtool.run("measure", real_models.published(SMOLLM2), "--fit", "450M")["fit"]
    assert answer["fits"] is False
    (best,) = (choice for choice in answer["types"] if choice["type"] == answer["best"])
    packtool.run(*shlex.split(answer["command"])[1:])
    (output,) = tmp_path.glob("*.gguf")
    theirs = fit.reported(output, answer["context"])
    fit.assert_agrees({part: best[f"{part}_bytes"] for part in theirs}, theirs)
    assert sum(theirs.values()) <= answer["memory_bytes"]
