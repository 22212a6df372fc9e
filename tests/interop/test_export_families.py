"""A tiny model of every family goes to GGUF and back, and each runtime computes what the source does."""

import json

import pytest
import transformers

from interop import llama_logits, packtool, runnable_models
from interop.runnable_models import IDS, MODELS, Runnable, logits, relative_error

BY_NAME = {model.name: model for model in MODELS}


def to_gguf(source, output, *options):
    packtool.run("export", source, "--to", "gguf", "--no-tokenizer", "--strict", "-o", output, *options)
    return output


def assert_llama_cpp_agrees(gguf, source, tolerance):
    error = relative_error(llama_logits.logits(gguf, IDS), logits(source, tabled_gelu=True))
    print(f"relative error {error:.2g}")
    assert error <= tolerance


@pytest.mark.parametrize("name", BY_NAME)
def test_there_and_back(name, tmp_path):
    model = BY_NAME[name]
    source = runnable_models.save(model, tmp_path / "source")
    gguf = to_gguf(source, tmp_path / "model.gguf", "--type", "f32")
    assert_llama_cpp_agrees(gguf, source, model.tolerance)

    packtool.run("export", gguf, "--to", "safetensors", "--strict", "-o", tmp_path / "back")
    assert relative_error(logits(tmp_path / "back"), logits(source)) <= 2e-6
    again = to_gguf(tmp_path / "back", tmp_path / "again.gguf")
    assert_llama_cpp_agrees(again, source, model.tolerance)


@pytest.mark.parametrize("name", ["mixtral-wide-heads", "qwen2_moe-untied", "qwen3_moe-wide-heads"])
def test_stacked_experts_give_the_same_file(name, tmp_path):
    files = []
    for as_published in (True, False):
        folder = tmp_path / str(as_published) / "model"
        source = runnable_models.save(BY_NAME[name], folder, save_original_format=as_published)
        assert ("model.layers.0.mlp.experts.down_proj" in packtool.tensor_shapes(source)) != as_published
        files.append(to_gguf(source, tmp_path / f"{as_published}.gguf").read_bytes())
    assert files[0] == files[1]


def test_multimodal_gemma3(tmp_path):
    text = BY_NAME["gemma3_text-scaled"]
    vision = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 3}
    config = transformers.Gemma3Config(
        text_config=runnable_models.configure(text),
        vision_config=vision | {"image_size": 28, "patch_size": 7},
        mm_tokens_per_image=4,
    )
    built = transformers.Gemma3ForConditionalGeneration(config)
    runnable_models.randomise(built, 0)
    source = tmp_path / "source"
    built.save_pretrained(source)
    assert_llama_cpp_agrees(to_gguf(source, tmp_path / "model.gguf"), source, text.tolerance)
    packtool.run("export", source, "--to", "safetensors", "-o", tmp_path / "copy")
    assert relative_error(logits(tmp_path / "copy"), logits(source)) == 0


def test_a_phi3_name_loads_without_a_tokenizer(tmp_path):
    """With one, llama.cpp demands Phi-3's special tokens under such a name."""
    model = BY_NAME["phi3-plain"]
    source = runnable_models.save(model, tmp_path / "Phi-3-mini")
    assert_llama_cpp_agrees(to_gguf(source, tmp_path / "model.gguf"), source, model.tolerance)


def test_split_files_and_shards(tmp_path):
    model = BY_NAME["qwen3_moe-wide-heads"]
    source = runnable_models.save(model, tmp_path / "source")
    to_gguf(source, tmp_path / "model.gguf", "--split-size", "900K")
    parts = sorted(tmp_path.glob("model-*.gguf"))
    assert len(parts) > 2
    assert max(part.stat().st_size for part in parts) <= 900_000
    assert_llama_cpp_agrees(parts[0], source, model.tolerance)

    packtool.run("export", parts[1], "--to", "safetensors", "--split-size", "700K", "-o", tmp_path / "back")
    assert len(list((tmp_path / "back").glob("*.safetensors"))) > 2
    assert relative_error(logits(tmp_path / "back"), logits(source)) == 0


def test_a_config_that_leaves_out_every_default(tmp_path):
    """transformers and the export must fill the gaps alike."""
    for name in (
        "llama-tied",
        "mixtral-wide-heads",
        "qwen2-untied",
        "phi3-plain",
        "gemma2-capped",
        "gpt2-tied",
    ):
        model = BY_NAME[name]
        source = runnable_models.save(model, tmp_path / name)
        config = json.loads((source / "config.json").read_text())
        left_out = ("rope_", "_eps", "_act", "softcapping", "layer_types", "max_position")
        kept = {key: value for key, value in config.items() if not any(part in key for part in left_out)}
        (source / "config.json").write_text(json.dumps(kept))
        assert_llama_cpp_agrees(to_gguf(source, tmp_path / f"{name}.gguf"), source, model.tolerance)


IGNORED = {
    "hidden_act": Runnable("llama", "relu", {"hidden_act": "relu"}),
    "norm_topk_prob": Runnable("qwen3_moe", "unnormed", runnable_models.QWEN_EXPERTS),
    "query_pre_attn_scalar": Runnable(
        "gemma2", "scalar", runnable_models.GEMMA | {"query_pre_attn_scalar": 5}
    ),
    "layer_types": Runnable(
        "gemma2",
        "order",
        runnable_models.GEMMA | {"layer_types": ["full_attention", *["sliding_attention"] * 2]},
    ),
    "beta_fast": Runnable("llama", "beta", {"rope_scaling": runnable_models.YARN | {"beta_fast": 4.0}}),
    "scale_attn_weights": Runnable("gpt2", "unscaled", {"scale_attn_weights": False}),
}


@pytest.mark.parametrize("setting", IGNORED)
def test_each_refusal_is_true(setting, tmp_path):
    source = runnable_models.save(IGNORED[setting], tmp_path / "source")
    arguments = "export", source, "--no-tokenizer", "-o", tmp_path / "model.gguf"
    packtool.run(*arguments, status=3)
    report = packtool.run(*arguments, "--allow=ignored-setting")
    (warning,) = (item for item in report["findings"] if item["severity"] == "warning")
    assert warning["code"] == "ignored-setting"
    assert setting in warning["message"]
    assert relative_error(llama_logits.logits(tmp_path / "model.gguf", IDS), logits(source)) > 1e-2


def test_a_sharded_variant_is_one_pack(tmp_path):
    whole = runnable_models.save(BY_NAME["llama-tied"], tmp_path / "whole")
    parts = runnable_models.save(
        BY_NAME["llama-tied"], tmp_path / "parts", variant="fp32", max_shard_size="300KB"
    )
    report = packtool.run("verify", parts, "--strict")
    assert "model.safetensors.index.fp32.json" in [file["name"] for file in report["files"]]
    assert report["content_id"] == packtool.content_id(whole)
