"""Exports of real models, against upstream's converter and in both runtimes."""

import json
import shutil
from collections import Counter
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers

from interop import (
    case_models,
    llama_source,
    npu_packs,
    packtool,
    quantised_models,
    real_models,
    upstream,
)
from interop.real_models import GPT2, SMOLLM2, published

PROMPT = "The capital of France is"
ENGLISH = Path(__file__).parents[2] / "LICENSE"
LANGUAGE_MODELS = pytest.mark.parametrize("model", [SMOLLM2, GPT2], ids=lambda model: model.name)


def export(source, output, *options):
    to = "gguf" if output.suffix == ".gguf" else "safetensors"
    return packtool.run("export", source, "--to", to, "--strict", "-o", output, *options)["export"]


def stored_tensors(path):
    """Read past the tokenizer by packtool's offsets, as the gguf package takes seconds over it."""
    data = np.memmap(path, mode="r")
    return {
        entry["stored_name"]: (entry["type"], entry["shape"], data[entry["offset"] :][: entry["bytes"]])
        for entry in packtool.run("measure", path, "--tensors")["tensors"]
    }


def assert_same_tensors(found, expected):
    found, expected = stored_tensors(found), stored_tensors(expected)
    assert found.keys() == expected.keys()
    for name, (type_, shape, data) in expected.items():
        assert found[name][:2] == (type_, shape), name
        assert np.array_equal(found[name][2], data), name


def greedy(folder, count, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(PROMPT, return_tensors="pt")
    ids = case_models.load(folder, **options).generate(**prompt, max_new_tokens=count, do_sample=False)[0]
    return ids.tolist(), tokenizer.decode(ids)


def loss(folder):
    ids = transformers.AutoTokenizer.from_pretrained(folder)(
        ENGLISH.read_text(), return_tensors="pt"
    ).input_ids[:, :256]
    with torch.no_grad():
        return case_models.load(folder, dtype=torch.float32)(ids, labels=ids).loss.item()


@LANGUAGE_MODELS
@pytest.mark.parametrize("type_", ["f32", "f16", "q8_0"])
def test_the_tensors_are_the_converters(model, type_, tmp_path):
    export(published(model), tmp_path / "model.gguf", "--type", type_)
    assert_same_tensors(tmp_path / "model.gguf", real_models.converted(model, type_))


def test_the_keys_are_the_converters(tmp_path):
    export(published(SMOLLM2), tmp_path / "model.gguf", "--type", "f16")
    found, expected = (
        {
            name: field.contents()
            for name, field in gguf.GGUFReader(path).fields.items()
            if name.startswith("llama.")
        }
        for path in (tmp_path / "model.gguf", real_models.converted(SMOLLM2, "f16"))
    )
    assert found == expected
    assert found["llama.rope.freq_base"] == 100000


def test_q8_0_is_llama_quantizes(cpu, tmp_path):
    export(real_models.converted(SMOLLM2, "f16"), tmp_path / "model.gguf", "--type", "q8_0", *cpu)
    assert_same_tensors(tmp_path / "model.gguf", real_models.quantized(SMOLLM2, "Q8_0"))


def test_q4_k_m_has_llama_quantizes_types_and_size(tmp_path):
    ours, theirs = tmp_path / "model.gguf", real_models.quantized(SMOLLM2, "Q4_K_M")
    export(published(SMOLLM2), ours, "--type", "q4_k_m")
    found, expected = (
        {name: (type_, shape, data.size) for name, (type_, shape, data) in stored_tensors(path).items()}
        for path in (ours, theirs)
    )
    assert found == expected
    assert abs(ours.stat().st_size - theirs.stat().st_size) < 4096
    assert "Paris" in upstream.output_of("llama-simple", "-m", ours, "-n", "4", PROMPT)[0]


@LANGUAGE_MODELS
def test_greedy_tokens_are_transformers(model, tmp_path):
    ids, text = greedy(published(model), 24, dtype=torch.float32)
    export(published(model), tmp_path / "model.gguf", "--type", "f32")
    printed, _ = upstream.output_of("llama-simple", "-m", tmp_path / "model.gguf", "-n", "24", PROMPT)
    assert printed.strip() == text.strip()
    chosen = llama_source.logits(tmp_path / "model.gguf", ids, build=llama_source.PACKAGED).argmax(1)
    assert chosen[-25:-1].tolist() == ids[-24:]


@LANGUAGE_MODELS
def test_q4_k_m_alone_becomes_a_working_folder(model, tmp_path):
    (tmp_path / "alone").mkdir()
    shutil.copy(real_models.quantized(model, "Q4_K_M"), tmp_path / "alone")
    plan = export(tmp_path / "alone", tmp_path / "folder")
    assert 0 < plan["largest_error"] < 0.01
    ids, text = greedy(tmp_path / "folder", 12)
    assert "Paris" in text or (model is GPT2 and "capital of the" in text)
    # llama.cpp rounds the activations, so only the confident choices are sure to agree.
    found = llama_source.logits(tmp_path / "alone/model.gguf", ids, build=llama_source.PACKAGED)
    assert (found.argmax(1) == case_models.logits(tmp_path / "folder", ids).argmax(1)).mean() > 0.75


def test_gguf_to_gguf_keeps_every_block(tmp_path):
    export(real_models.split(SMOLLM2, keys_apart=True), tmp_path / "model.gguf")
    assert_same_tensors(tmp_path / "model.gguf", real_models.quantized(SMOLLM2, "Q4_K_M"))
    assert "Paris" in upstream.output_of("llama-simple", "-m", tmp_path / "model.gguf", "-n", "4", PROMPT)[0]


def test_upstream_merges_our_split_files(tmp_path):
    export(published(SMOLLM2), tmp_path / "part.gguf", "--type", "q8_0", "--split-size", "60M")
    upstream.merge(tmp_path / "part-00001-of-00003.gguf", tmp_path / "merged.gguf")
    assert_same_tensors(tmp_path / "merged.gguf", real_models.converted(SMOLLM2, "q8_0"))


def test_a_family_without_rules_keeps_its_names(tmp_path):
    source = published(real_models.FLAN_T5)
    export(source, tmp_path / "folder", "--type", "bf16", "--split-size", "60M")
    found, expected = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.bfloat16).state_dict()
        for folder in (tmp_path / "folder", source)
    )
    assert found.keys() == expected.keys()
    assert all(torch.equal(found[name], expected[name]) for name in expected)
    assert (tmp_path / "folder/spiece.model").read_bytes() == (source / "spiece.model").read_bytes()


@pytest.mark.parametrize("model", [real_models.DINOV2, real_models.T5], ids=lambda model: model.name)
def test_strict_passes_on_a_zero_token_and_on_a_config_without_a_dtype(model, tmp_path):
    source = published(model)
    packtool.run("export", source, "--to", "safetensors", "-o", tmp_path / "folder", "--strict")
    packtool.run("diff", source, tmp_path / "folder", "--strict")


@pytest.fixture(scope="module")
def original_perplexity():
    return upstream.perplexity(real_models.converted(SMOLLM2, "f16"), ENGLISH, 2)


def matrix_types(plan):
    return Counter(
        tensor["type"]
        for tensor in plan["tensors"]
        if tensor["name"].startswith("blk") and len(tensor["shape"]) == 2
    )


@pytest.mark.parametrize("form", ["npu", "npu-symmetric", "gptq"])
def test_four_bit_packs_run_unchanged(form, original_perplexity, tmp_path):
    if form == "gptq":
        pack = quantised_models.gptq(published(SMOLLM2))
    else:
        symmetric = ["--symmetric"] if form == "npu-symmetric" else []
        pack = npu_packs.build(
            tmp_path / "pack", "--from", published(SMOLLM2), "--config", "empty", *symmetric
        )
    plan = export(pack, tmp_path / "model.gguf", "--exact")
    assert matrix_types(plan) == {"Q4_0" if form == "npu-symmetric" else "Q5_0": 210}
    assert (plan["rounded_tensors"], plan["largest_error"]) == (0, 0)
    assert upstream.perplexity(tmp_path / "model.gguf", ENGLISH, 2) < 2 * original_perplexity
    compared = packtool.run("diff", pack, tmp_path / "model.gguf")["diff"]
    assert {tensor["status"] for tensor in compared["tensors"]} <= {"identical", "equal"}
    assert len(compared["tensors"]) >= 272


def test_exl3_runs(original_perplexity, tmp_path):
    plan = export(quantised_models.exl3(published(SMOLLM2)), tmp_path / "model.gguf")
    assert matrix_types(plan) == {"F16": 210}
    assert upstream.perplexity(tmp_path / "model.gguf", ENGLISH, 2) < 1.05 * original_perplexity


@pytest.mark.parametrize("form", ["exl3", "gptq"])
def test_a_quantised_pack_goes_to_a_recipe(form, tmp_path):
    pack, file = getattr(quantised_models, form)(published(SMOLLM2)), tmp_path / "model.gguf"
    plan = export(pack, file, "--type", "q4_k_m")
    # GPTQ's codes fit Q5_0, and only Q4_K is smaller.
    carried = {"Q5_0": 194, "Q4_K": 16}
    assert (
        matrix_types(plan) == {"gptq": carried, "exl3": carried | {"Q5_0": 166, "Q6_K": 14, "Q8_0": 14}}[form]
    )
    again = [tensor for tensor in plan["tensors"] if "added_error" in tensor]
    assert len(again) == {"gptq": 16, "exl3": 210}[form]
    assert [one["added_error"] for one in again] == pytest.approx(
        [one["relative_error"] for one in again], rel=0.25
    )

    ids = transformers.AutoTokenizer.from_pretrained(published(SMOLLM2))(ENGLISH.read_text()).input_ids[:32]
    found, expected = (
        torch.tensor(llama_source.logits(one, ids, build=llama_source.PACKAGED)).log_softmax(1)
        for one in (file, real_models.converted(SMOLLM2, "f16"))
    )
    divergence = torch.nn.functional.kl_div(found, expected, reduction="batchmean", log_target=True)
    # The GPTQ pack is itself about 0.5 from the original.
    assert divergence < {"gptq": 0.9, "exl3": 0.2}[form]


def test_an_npu_pack_with_an_empty_config_becomes_a_working_folder(tmp_path):
    pack = npu_packs.build(tmp_path / "pack", "--from", published(SMOLLM2), "--config", "empty")
    export(pack, tmp_path / "folder")
    rebuilt, original = (
        json.loads((folder / "config.json").read_text())
        for folder in (tmp_path / "folder", published(SMOLLM2))
    )
    for key in ("rope_theta", "rms_norm_eps", "intermediate_size", "num_key_value_heads", "architectures"):
        assert rebuilt[key] == original[key], key
    assert loss(tmp_path / "folder") < loss(published(SMOLLM2)) + np.log(2)


def test_gptq_becomes_a_working_folder(tmp_path):
    export(quantised_models.gptq(published(SMOLLM2)), tmp_path / "folder")
    assert "quantization_config" not in json.loads((tmp_path / "folder/config.json").read_text())
    assert loss(tmp_path / "folder") < loss(published(SMOLLM2)) + np.log(2)
