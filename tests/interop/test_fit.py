"""`measure --fit` gives the weights and the cache that llama.cpp allocates."""

import shlex

import pytest

from interop import case_models, families, fit, hollow_gguf, packtool, real_models
from interop.real_models import SMOLLM2

CASES = families.cases()
# The first case of each: one for each way in which llama.cpp keeps what it has read.
MODEL_TYPES = {
    "windowed": ("gemma2", "gemma4_text", "gpt_oss", "mistral"),
    "latent": ("deepseek_v3", "minicpm3", "deepseek_v32", "deepseek_v4"),
    "recurrent": ("mamba", "mamba2"),
    "hybrid": ("jamba", "falcon_h1", "nemotron_h", "granitemoehybrid", "lfm2", "qwen3_next", "kimi_linear"),
}


def first_case(model_type):
    return next(case for case in CASES.values() if case.model_type == model_type)


@pytest.mark.parametrize("model_type", [name for names in MODEL_TYPES.values() for name in names])
def test_a_tiny_model(model_type, tmp_path):
    fit.check_case(first_case(model_type), tmp_path, (300, 9000))


def test_mtp_blocks_are_not_loaded(tmp_path):
    fit.check_case(next(case for case in CASES.values() if case.mtp), tmp_path, (300,))


def test_an_older_latent_file_caches_every_head(tmp_path):
    plan = hollow_gguf.plan_of(case_models.save(first_case("deepseek_v3"), tmp_path / "saved"))
    keys, under = plan["keys"], "deepseek2.attention."
    keys[f"{under}head_count_kv"] = heads = keys[f"{under}head_count"]
    for length in ("key_length", "value_length"):
        keys[under + length] = keys.pop(f"{under}{length}_mla")
    plan["tensors"] = [tensor for tensor in plan["tensors"] if "attn_v_b" not in tensor["name"]]
    for tensor in (tensor for tensor in plan["tensors"] if "attn_k_b" in tensor["name"]):
        _, rank, unturned = tensor["shape"]
        tensor["name"] = tensor["name"].replace("attn_k_b", "attn_kv_b")
        tensor["shape"] = [heads * (unturned + keys[f"{under}value_length"]), rank]
    theirs = hollow_gguf.reported(tmp_path / "old.gguf", plan, 9000)
    fit.assert_agrees(fit.counted(tmp_path / "old.gguf", 9000), theirs)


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
