"""Merged models and adapter GGUFs, against the peft package that trained the adapters."""

import argparse
import json
import os
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from interop import llama_source, packtool, projector_models, real_models, upstream
from interop.adapters import cases
from interop.adapters.cases import GROUPS, NEW_TOKENS, PUBLISHED_BASES, UNSUPPORTED
from interop.adapters.checks import ROUNDING, UNMERGED, WEIGHTS, Subject, assert_close, errors_in, trained
from interop.case import IDS, Checkpoint
from interop.case_models import relative_error
from interop.published.packs import CONFIGS
from interop.real_models import SMOLLM2, published
from interop.trial import gguf_tensors

ADAPTERS = {
    adapter.name: (adapter, group)
    for group in ("variants", "older", "published")
    for adapter in GROUPS[group]
}
VARIANTS = [*cases.ADAPTERS, *cases.OLDER]
# llama.cpp's scores of a classifier are checked with the rerankers.
IN_LLAMA_CPP = [adapter for adapter in VARIANTS if adapter.name != "classifier"]


def each(adapters):
    return pytest.mark.parametrize("name", [adapter.name for adapter in adapters])


@pytest.fixture
def subject(name, tmp_path):
    if name in PUBLISHED_BASES and not CONFIGS.exists():
        pytest.skip(f"{CONFIGS} is not there")
    adapter, group = ADAPTERS[name]
    return Subject(adapter, trained(group) / name, tmp_path)


@each(VARIANTS)
def test_the_merged_weights_are_pefts(subject):
    subject.check_weights()


@each(IN_LLAMA_CPP)
def test_the_merged_gguf_gives_pefts_logits(subject):
    subject.check_merged_gguf()


@each(IN_LLAMA_CPP)
def test_a_gguf_base_merges_to_pefts_logits(subject):
    subject.check_gguf_base()


@each(adapter for adapter in IN_LLAMA_CPP if not adapter.no_gguf)
def test_the_adapter_gguf_gives_pefts_logits(subject):
    subject.check_adapter_gguf()


@each(adapter for adapter in VARIANTS if adapter.no_gguf)
def test_what_an_adapter_gguf_cannot_hold_is_refused(name, subject):
    errors = errors_in(subject.export_adapter(subject.base)[1])
    assert errors
    assert {code for code, _ in errors} <= {"not-exportable", "dropped-tensor"}
    assert any(ADAPTERS[name][0].no_gguf in message for _, message in errors), errors


@pytest.mark.parametrize("name", ["plain", "rslora-patterns", "embedding", "regrouped-text", "experts"])
def test_an_adapter_gguf_made_for_a_gguf_base_merges_to_pefts_logits(subject):
    adapter, _ = subject.export_adapter(subject.base_gguf)
    subject.assert_runs_as_in_peft(subject.base_gguf, adapter)
    for base in (subject.base, subject.base_gguf):
        subject.assert_runs_as_in_peft(subject.to_gguf(base, "merged", "--adapter", adapter, "--force"))


@pytest.mark.parametrize("name", ["bfloat16"])
def test_a_bf16_base_stays_bf16_and_is_rounded_once(subject):
    found = Checkpoint.read(subject.to_folder(subject.base, "merged", "--adapter", subject.adapter)).tensors
    expected = Checkpoint.read(subject.merged).tensors
    assert {tensor.dtype for tensor in found.values()} == {torch.bfloat16}
    # A sum that lies at the middle of two BF16 values may round either way.
    assert_close({name: tensor.float() for name, tensor in found.items()}, expected, 2**-8)
    for name, tensor in expected.items():
        assert (found[name] != tensor.bfloat16()).float().mean() < 1e-3, name


@pytest.mark.parametrize("name", ["rslora"])
@pytest.mark.parametrize("type_", ["q4_0", "q8_0"])
def test_a_quantised_gguf_base_gives_its_values_plus_pefts_change(subject, type_, tmp_path):
    quantised = tmp_path / "quantised.gguf"
    upstream.quantize(subject.base_gguf, quantised, type_)
    options = "--type", "f32"
    decoded = subject.to_folder(quantised, "decoded", *options)
    ours = subject.to_folder(quantised, "merged", "--adapter", subject.adapter, *options)
    found, values, before, after = (
        Checkpoint.read(folder).tensors for folder in (ours, decoded, subject.base, subject.merged)
    )
    assert not torch.equal(
        values["model.layers.0.mlp.up_proj.weight"], before["model.layers.0.mlp.up_proj.weight"]
    )
    assert_close(found, {name: values[name] + (after[name] - before[name]) for name in after}, ROUNDING)


@pytest.mark.parametrize("name", ["enlarged", "enlarged-tied"])
def test_the_adapters_tokenizer_is_taken(subject):
    text = f"the{NEW_TOKENS[2]}x{NEW_TOKENS[0]}"
    expected = transformers.AutoTokenizer.from_pretrained(subject.adapter)(text).input_ids
    assert len(expected) == 4
    folder = subject.to_folder(subject.base, "merged", "--adapter", subject.adapter)
    assert transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids == expected
    for base in (subject.base, subject.base_gguf):
        merged = subject.to_gguf(base, "merged", "--adapter", subject.adapter, "--force")
        assert llama_source.tokenize(merged, text) == expected


@each(cases.NEW_HEADS)
def test_a_new_head_makes_the_model_a_classifier(subject):
    config = transformers.AutoConfig.from_pretrained(subject.check_weights())
    assert config.architectures == [subject.trained_as]


@pytest.mark.parametrize("name", ["regrouped-heads", "vision-conv"])
def test_the_projector_has_the_towers_merged_weights(subject, tmp_path):
    def projector(source, name, *options):
        folder = shutil.copytree(source, tmp_path / name)
        projector_models.write_processor(projector_models.QWEN3_VL.with_processor(patch_size=4), folder)
        packtool.run(
            "export", folder, "-o", tmp_path / f"{name}.gguf", "--type=f32", "--no-tokenizer", *options
        )
        return {
            name: torch.from_numpy(one)
            for name, one in gguf_tensors(tmp_path / f"mmproj-{name}.gguf").items()
        }

    expected = projector(subject.merged, "theirs")
    assert_close(projector(subject.base, "ours", "--adapter", subject.adapter), expected, ROUNDING)


@pytest.mark.parametrize("name", ["tied-both-dora"])
def test_a_trainers_checkpoint_merges_without_the_trainers_state(subject, tmp_path):
    folder = subject.adapter = shutil.copytree(subject.adapter, tmp_path / "checkpoint-3")
    optimiser = torch.optim.Adam([parameter := torch.ones(3, requires_grad=True)])
    parameter.sum().backward()
    optimiser.step()
    torch.save(optimiser.state_dict(), folder / "optimizer.pt")
    torch.save({"numpy": np.random.get_state(), "cpu": torch.get_rng_state()}, folder / "rng_state.pth")
    torch.save(argparse.Namespace(learning_rate=0.01), folder / "training_args.bin")
    assert {file.name for file in subject.check_weights().iterdir()}.isdisjoint(
        {"optimizer.pt", "rng_state.pth", "training_args.bin"}
    )


@pytest.mark.parametrize("name", PUBLISHED_BASES)
def test_a_published_config_is_understood(name, subject, tmp_path):
    subject.adapter = shutil.copytree(subject.adapter, tmp_path / "adapter")
    shutil.copyfile(CONFIGS / name / "adapter_config.json", subject.adapter / "adapter_config.json")
    subject.check_weights()


@pytest.mark.parametrize("adapter", UNSUPPORTED, ids=lambda adapter: adapter.name)
def test_other_methods_and_options_are_refused_by_name(adapter, tmp_path):
    base, folder, output = (
        trained("unsupported") / "base",
        trained("unsupported") / adapter.name,
        tmp_path / "a.gguf",
    )
    for arguments in ((base, "--adapter", folder, "--no-tokenizer"), (folder, "--base", base)):
        errors = errors_in(packtool.run("export", *arguments, "-o", output, status=3))
        said = [message.replace(str(folder), "") for code, message in errors if code == "unsupported-adapter"]
        assert any(adapter.word in message for message in said), errors
        assert not output.exists()


@pytest.mark.parametrize("name", ["rslora"])
def test_an_adapter_for_another_model_is_refused(subject, tmp_path):
    """The names are the same, and only the attention's widths differ."""
    arguments = "export", trained("variants") / "some-layers/base", "--adapter", subject.adapter
    report = json.loads(
        packtool.execute(*arguments, "-o", tmp_path / "a.gguf", "--no-tokenizer", "--json").stdout
    )
    assert {code for code, _ in errors_in(report)} == {"wrong-adapter"}


@pytest.mark.parametrize("name", ["inkling2_text-plain"])
def test_a_product_that_peft_adds_after_the_embeddings_norm_is_refused(subject, tmp_path):
    folder = shutil.copytree(subject.adapter, tmp_path / "adapter")
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | {"target_modules": ["embed_tokens"]}))
    stem = "base_model.model.model.embed_tokens.lora_embedding_"
    safetensors.torch.save_file(
        {f"{stem}A": torch.rand(5, 101), f"{stem}B": torch.rand(96, 5)}, folder / WEIGHTS
    )
    report = packtool.run(
        "export", subject.base, "--adapter", folder, "--to=safetensors", "--dry-run", status=3
    )
    ((code, message),) = errors_in(report)
    assert code == "wrong-adapter"
    assert "embed_tokens" in message


def test_smollm2_gives_pefts_logits_merged_and_with_the_adapter_gguf(tmp_path, monkeypatch):
    base, adapter = published(SMOLLM2), trained("real") / "adapter"
    expected = np.load(trained("real") / "outputs.npz")["exact"]

    def error(model, adapter=None):
        return relative_error(
            llama_source.logits(model, IDS, build=llama_source.PACKAGED, adapter=adapter), expected
        )

    packtool.run(
        "export", base, "--adapter", adapter, "--type", "f32", "--strict", "-o", tmp_path / "merged.gguf"
    )
    assert error(tmp_path / "merged.gguf") < UNMERGED

    repository = tmp_path / "hub" / f"models--{SMOLLM2.repository.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    shutil.copytree(base, repository / "snapshots" / ("a" * 40), copy_function=os.symlink)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    packtool.run("export", adapter, "--type", "f32", "--strict", "-o", tmp_path / "adapter.gguf")
    assert error(real_models.converted(SMOLLM2, "f32"), tmp_path / "adapter.gguf") < UNMERGED
