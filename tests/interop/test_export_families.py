"""Exports of tiny models in other forms than one file. test_architectures.py has each family's round trip."""

import pytest

from interop import case_models, llama_source, packtool
from interop.case import IDS, PLAIN
from interop.case_models import logits, relative_error
from interop.families.classic import GEMMA3_WITH_TOWER, LLAMA, MIXTRAL, PHI3, QWEN2_MOE, QWEN3_MOE


def to_gguf(source, output, *options):
    packtool.run("export", source, "--to", "gguf", "--no-tokenizer", "--strict", "-o", output, *options)
    return output


def assert_llama_cpp_agrees(gguf, source, build=llama_source.SOURCE):
    assert relative_error(llama_source.logits(gguf, IDS, build=build), logits(source)) <= PLAIN


@pytest.mark.parametrize("case", [MIXTRAL, QWEN2_MOE, QWEN3_MOE], ids=lambda case: case.name)
def test_stacked_experts_give_the_same_file(case, tmp_path):
    files = []
    for as_published in (True, False):
        source = case_models.save(
            case, tmp_path / str(as_published) / "model", save_original_format=as_published
        )
        assert ("model.layers.0.mlp.experts.down_proj" in packtool.tensor_shapes(source)) != as_published
        files.append(to_gguf(source, tmp_path / f"{as_published}.gguf").read_bytes())
    assert files[0] == files[1]


def test_a_model_with_a_tower_is_copied_whole(tmp_path):
    source = case_models.save(GEMMA3_WITH_TOWER, tmp_path / "source")
    packtool.run("export", source, "--to", "safetensors", "-o", tmp_path / "copy")
    assert relative_error(logits(tmp_path / "copy"), logits(source)) == 0


def test_a_phi3_name_loads_without_a_tokenizer(tmp_path):
    """With one, llama.cpp demands Phi-3's special tokens under such a name."""
    source = case_models.save(PHI3, tmp_path / "Phi-3-mini")
    assert_llama_cpp_agrees(to_gguf(source, tmp_path / "model.gguf"), source)


def test_split_files_and_shards(tmp_path):
    source = case_models.save(QWEN3_MOE, tmp_path / "source")
    to_gguf(source, tmp_path / "model.gguf", "--split-size", "900K")
    parts = sorted(tmp_path.glob("model-*.gguf"))
    assert len(parts) > 2
    assert max(part.stat().st_size for part in parts) <= 900_000
    for build in (llama_source.SOURCE, llama_source.PACKAGED):
        assert_llama_cpp_agrees(parts[0], source, build)

    packtool.run("export", parts[1], "--to", "safetensors", "--split-size", "700K", "-o", tmp_path / "back")
    assert len(list((tmp_path / "back").glob("*.safetensors"))) > 2
    assert relative_error(logits(tmp_path / "back"), logits(source)) == 0


def test_a_sharded_variant_is_one_pack(tmp_path):
    whole = case_models.save(LLAMA, tmp_path / "whole")
    parts = case_models.save(LLAMA, tmp_path / "parts", variant="fp32", max_shard_size="300KB")
    report = packtool.run("verify", parts, "--strict")
    assert "model.safetensors.index.fp32.json" in [file["name"] for file in report["files"]]
    assert report["content_id"] == packtool.content_id(whole)
