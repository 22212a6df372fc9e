"""The family rules, against the models that transformers builds from a config."""

import json

import pytest
import safetensors.torch

from interop import canonical, packtool, tiny_models


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model.name)


def assert_accepted_without_remark(report):
    assert report["family_rules"] is True
    assert [item for item in report["findings"] if item["severity"] != "note" or item.get("tensor")] == []


@each(tiny_models.MODELS)
def test_rules_accept_what_transformers_saves(model, tmp_path):
    pack = tiny_models.save(model, tmp_path)
    report = packtool.run("measure", pack, "--strict")

    assert report["family"] == model.family
    assert_accepted_without_remark(report)
    saved = safetensors.torch.load_file(pack / "model.safetensors")
    assert packtool.tensor_shapes(pack) == {name: tuple(tensor.shape) for name, tensor in saved.items()}


@each(tiny_models.FULLEST)
def test_shards_from_save_pretrained_keep_the_content_id(model, tmp_path):
    whole = tiny_models.save(model, tmp_path / "whole")
    sharded = tiny_models.save(model, tmp_path / "sharded", max_shard_size="50KB")

    assert len(list(sharded.glob("*.safetensors"))) > 2
    assert_accepted_without_remark(packtool.run("measure", sharded))
    assert packtool.content_id(sharded) == packtool.content_id(whole)


@each(tiny_models.FULLEST)
def test_rules_refuse_a_config_that_describes_another_model(model, tmp_path):
    path = tiny_models.save(model, tmp_path) / "config.json"
    key = "n_inner" if model.family == "gpt2" else "intermediate_size"
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {key: config[key] + 8}))

    report = packtool.run("measure", tmp_path, status=1)
    blamed = [item["tensor"] for item in report["findings"] if item["code"] == "shape-mismatch"]
    assert blamed
    assert all(".mlp." in name for name in blamed)


# The converter takes GPT-2 only with its own tokenizer, so the published model stands for that family.
@each([model for model in tiny_models.FULLEST if model.family != "gpt2"])
def test_converted_gguf_gives_the_checkpoints_tensors(model):
    checkpoint, converted = tiny_models.converted(model)

    assert_accepted_without_remark(packtool.run("measure", converted))
    packtool.assert_holds(converted, canonical.checkpoint_tensors(checkpoint))
