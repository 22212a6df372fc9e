"""q4nx against the files of FastFlowLM's converter, a second reader and writer, and both other runtimes."""

import hashlib
import json
import os
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors
import tokenizers
import torch
import transformers

from interop import (
    canonical,
    case_models,
    llama_source,
    npu_packs,
    packtool,
    q4nx,
    quantised_models,
    real_models,
    upstream,
)
from interop.case import IDS, PLAIN
from interop.compare import assert_same_bits, sha256
from interop.families.classic import LLAMA, QWEN2, QWEN3
from interop.hub import mock_hub
from interop.published import tables
from interop.real_models import SMOLLM2, published
from interop.round_trip import assert_document_suffices, assert_restores, warnings_of

OWN_CODEC = ["llama-q4_1", "qwen2-q4_0", "qwen3-q4_1"]
OTHER_CODEC = ["llama-q4_0", "qwen2-q4_1", "qwen3-q4_0-mixed"]
NO_TOKENIZER = "--allow=unloadable"
CHAT = [{"role": "user", "content": "What is the capital of France?"}]


def vector(name):
    folder = tables.VECTORS / "q4nx" / name
    if not tables.VECTORS.exists():
        pytest.skip(f"{tables.VECTORS} is not there")
    return folder, json.loads((folder / "expected.json").read_text())


def to_q4nx(source, folder, *options):
    return packtool.run("export", source, "--to", "q4nx", "-o", folder, *options)["export"]


def assert_has_expected_values(pack, expected, *options):
    assert packtool.tensor_shapes(pack) == {
        name: tuple(of["shape"]) for name, of in expected["tensors"].items()
    }
    for name, of in expected["tensors"].items():
        # Adding 0 turns -0 into +0, as the digests have it.
        values = packtool.dump(pack, name, *options) + np.float32(0)
        assert hashlib.sha256(values.tobytes()).hexdigest() == of["f32_sha256"], name


def relative_error(found, expected):
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def statuses(first, second, status):
    compared = packtool.run("diff", first, second, status=status)["diff"]
    return {tensor["name"]: tensor["status"] for tensor in compared["tensors"]}


@pytest.mark.parametrize("name", OWN_CODEC + OTHER_CODEC)
def test_the_converters_files_decode(name, cpu):
    folder, expected = vector(name)
    assert_has_expected_values(folder / "q4nx", expected, *cpu)
    codes = [warning.split(":")[0] for warning in warnings_of(packtool.verify_fully(folder / "q4nx", *cpu))]
    assert codes == (["foreign-codec"] if name in OTHER_CODEC else [])


@pytest.mark.parametrize("name", OWN_CODEC + OTHER_CODEC)
def test_the_second_reader_restores_the_converters_files(name, tmp_path):
    assert assert_document_suffices(vector(name)[0] / "q4nx", tmp_path / "model.pack").patches == []


@pytest.mark.parametrize("name", OWN_CODEC)
@pytest.mark.parametrize("source", ["source.gguf", "q4nx"])
def test_the_file_is_the_converters(name, source, cpu, tmp_path):
    folder, expected = vector(name)
    to_q4nx(folder / source, tmp_path / "out", *cpu)
    assert sha256(tmp_path / "out/model.q4nx") == expected["model.q4nx_sha256"]


@pytest.mark.parametrize("name", OTHER_CODEC)
@pytest.mark.parametrize("source", ["source.gguf", "q4nx"])
def test_the_converters_wrong_codec_is_not_copied(name, source, tmp_path):
    folder, expected = vector(name)
    to_q4nx(folder / source, tmp_path / "out")
    assert warnings_of(packtool.run("verify", tmp_path / "out")) == []
    matrices = {
        name: of for name, of in q4nx.read_stored(tmp_path / "out").items() if isinstance(of, q4nx.Matrix)
    }
    assert {matrix.kind for matrix in matrices.values()} == {"signed" if "qwen2" in name else "affine"}
    if "qwen2" not in name:
        assert_has_expected_values(tmp_path / "out", expected)
        return
    theirs = q4nx.read(folder / "q4nx")
    assert all(relative_error(matrix.values(), theirs[name]) < 0.1 for name, matrix in matrices.items())


@pytest.mark.parametrize("name", OWN_CODEC)
def test_llama_cpp_runs_the_converters_file_as_it_does_its_source(name, tmp_path):
    folder, _ = vector(name)
    packtool.run("export", folder / "q4nx", "-o", tmp_path / "model.gguf")
    found, expected = (
        llama_source.logits(file, IDS) for file in (tmp_path / "model.gguf", folder / "source.gguf")
    )
    # The scales were rounded to bf16, and llama.cpp rounds its activations to 8 bits.
    assert relative_error(found, expected) < 0.05


# From FastFlowLM's download manifest: the model_type, H, NH, NKV, D, I, L and V, whether the head is tied,
# the number of tensors, and the size of model.q4nx.
PUBLISHED = {
    "Llama-3.2-1B": ("llama", 2048, 32, 8, 64, 8192, 16, 128256, True, 148, 1_297_830_152),
    "Llama-3.2-3B": ("llama", 3072, 24, 8, 128, 8192, 28, 128256, True, 256, 2_796_243_472),
    "Llama-3.1-8B": ("llama", 4096, 32, 8, 128, 14336, 32, 128256, False, 292, 5_741_650_592),
    "Qwen2.5-3B": ("qwen2", 2048, 16, 2, 128, 11008, 36, 151936, True, 435, 2_586_811_952),
    "Qwen3-0.6B": ("qwen3", 1024, 16, 8, 128, 3072, 28, 151936, True, 311, 683_820_832),
    "Qwen3-1.7B": ("qwen3", 2048, 16, 8, 128, 6144, 28, 151936, True, 311, 1_697_894_568),
    "Qwen3-4B": ("qwen3", 2560, 32, 8, 128, 9728, 36, 151936, True, 399, 3_292_269_616),
    "Qwen3-8B": ("qwen3", 4096, 32, 8, 128, 12288, 36, 151936, False, 399, 5_975_382_360),
}
CONFIG_KEYS = (
    *("model_type", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("intermediate_size", "num_hidden_layers", "vocab_size", "tie_word_embeddings"),
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_plan_has_the_published_size(name, tmp_path):
    *values, count, size = PUBLISHED[name]
    config = dict(zip(CONFIG_KEYS, values, strict=True)) | {"max_position_embeddings": 32768}
    config |= {"rope_scaling": LLAMA3_ROPE} if "Llama" in name else {}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.from_pretrained(tmp_path)
        )
    tables.write(
        tmp_path, {name: tables.Stored("BF16", tuple(of.shape)) for name, of in model.named_parameters()}
    )

    plan = packtool.run("export", tmp_path, "--to", "q4nx", "--dry-run", NO_TOKENIZER)["export"]
    assert len(plan["tensors"]) == count
    assert {"name": "model.q4nx", "bytes": size} in plan["files"]


@pytest.mark.parametrize("case", [LLAMA, QWEN2, QWEN3], ids=lambda case: case.model_type)
@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
def test_both_runtimes_compute_what_the_chunks_hold(case, tied, tmp_path):
    case = case.but("", {"tie_word_embeddings": tied})
    to_q4nx(case_models.save(case, tmp_path / "source"), tmp_path / "q4nx", NO_TOKENIZER)
    held, originals = q4nx.read(tmp_path / "q4nx"), case_models.build(case).state_dict()
    assert held.keys() == originals.keys()
    assert all(relative_error(held[name], original.numpy()) < 0.1 for name, original in originals.items())

    model = case_models.build(case.but("", {"tie_word_embeddings": False}))
    model.load_state_dict({name: torch.from_numpy(values.copy()) for name, values in held.items()})
    expected = case_models.run(model, IDS)[0]
    packtool.run("export", tmp_path / "q4nx", "--to", "safetensors", "--exact", "-o", tmp_path / "folder")
    assert case_models.relative_error(case_models.logits(tmp_path / "folder"), expected) < PLAIN
    packtool.run(
        "export", tmp_path / "q4nx", "--type", "f32", "--no-tokenizer", "-o", tmp_path / "model.gguf"
    )
    assert case_models.relative_error(llama_source.logits(tmp_path / "model.gguf", IDS), expected) < PLAIN


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("q4nx") / "smollm2"
    to_q4nx(published(SMOLLM2), folder)
    yield folder
    shutil.rmtree(folder)


def test_smollm2_has_its_weights_and_restores(smollm2, tmp_path):
    originals = dict(canonical.checkpoint_tensors(published(SMOLLM2)))
    originals["lm_head.weight"] = originals["model.embed_tokens.weight"]
    held = q4nx.read_stored(smollm2)
    assert held.keys() == originals.keys()
    for name, original in originals.items():
        if isinstance(held[name], q4nx.Matrix):
            assert relative_error(held[name].values(), original) < 0.15, name
        else:
            assert_same_bits(held[name], original, name)
    report = assert_restores(smollm2, tmp_path / "model.pack")
    assert (report["format"], report["variant"], report["family"]) == ("q4nx", "affine", "llama")


def test_smollm2_answers_in_llama_cpp(smollm2, tmp_path):
    plan = packtool.run("export", smollm2, "-o", tmp_path / "model.gguf")["export"]
    assert {tensor["type"] for tensor in plan["tensors"] if "attn_q" in tensor["name"]} == {"Q4_1"}
    printed, _ = upstream.output_of(
        "llama-simple", "-m", tmp_path / "model.gguf", "-n", "4", "The capital of France is"
    )
    assert "Paris" in printed


def linked_without_tokenizer_json(folder):
    ignored = shutil.ignore_patterns("tokenizer.json", ".*")
    return shutil.copytree(published(SMOLLM2), folder, ignore=ignored, copy_function=os.symlink)


@pytest.mark.parametrize("source", ["published", "gguf", "vocab.json", "unlisted"])
def test_the_folder_has_the_models_own_tokenizer(source, smollm2, tmp_path):
    folder = smollm2 if source == "published" else tmp_path / "out"
    if source == "gguf":
        to_q4nx(real_models.quantized(SMOLLM2, "Q4_K_M"), folder, "--no-estimate")
    elif source == "vocab.json":
        to_q4nx(linked_without_tokenizer_json(tmp_path / "older"), folder, "--no-estimate")
    elif source == "unlisted":
        # Only tokenizer_config.json then says that <|im_start|> and the like are single tokens.
        edited = linked_without_tokenizer_json(tmp_path / "edited")
        whole = json.loads((published(SMOLLM2) / "tokenizer.json").read_text())
        del whole["added_tokens"][1:]
        (edited / "tokenizer.json").write_text(json.dumps(whole))
        to_q4nx(edited, folder, "--no-estimate")
    original = transformers.AutoTokenizer.from_pretrained(published(SMOLLM2))
    text = (
        original.apply_chat_template(CHAT, tokenize=False) + " Prices rose 1234.5% in Zürich.\n\n\tIt's   so."
    )
    # The runtimes read tokenizer.json with this library.
    assert (
        tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
        == original(text).input_ids
    )
    assert transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        CHAT
    ) == original.apply_chat_template(CHAT)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    # llama.cpp also stops a GGUF file's text at <|endoftext|>.
    stops = [2, 0] if source == "gguf" else [2]
    assert (config["eos_token"], config["eos_token_id"], config["bos_token_id"]) == ("<|im_end|>", stops, 1)


def test_a_remote_pack_gives_the_local_ones_bytes(smollm2, tmp_path):
    packtool.run("export", smollm2, "--set", "general.name=a", "-o", tmp_path / "local.gguf")
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/name", smollm2)
        packtool.run("export", "hf://org/name", "--set", "general.name=a", "-o", tmp_path / "remote.gguf")
    packtool.run("diff", tmp_path / "local.gguf", tmp_path / "remote.gguf")


def test_an_npu_pack_is_exact_in_float32_chunks(tmp_path):
    pack = npu_packs.build(tmp_path / "npu", "--from", published(SMOLLM2), "--line", "1.9")
    to_q4nx(pack, tmp_path / "out", "--float32-chunks")
    found = statuses(pack, tmp_path / "out", 0)
    matrices = [name for name in found if name.endswith(("_proj.weight", "lm_head.weight"))]
    assert len(matrices) == 211
    assert {found[name] for name in matrices} == {"equal"}
    held = q4nx.read(tmp_path / "out")
    assert all(np.array_equal(held[name], packtool.dump(pack, name)) for name in matrices[:8])


def test_gptq_keeps_its_codes(tmp_path):
    pack = quantised_models.gptq(published(SMOLLM2))
    to_q4nx(pack, tmp_path / "out")
    for name, matrix in list(q4nx.read_stored(tmp_path / "out").items())[-7:]:
        # A weight that took another code would be off by a whole step.
        steps = (matrix.values() - packtool.dump(pack, name)) / np.repeat(matrix.scales, 32, axis=1)
        assert np.abs(steps).max() < 0.15, name


def quantise(kind, weights):
    """To the nearest code, as the reference quantisers do."""
    groups = weights.reshape(len(weights), -1, 32)
    low, high = groups.min(2), groups.max(2)
    if kind == "int8":
        scales, minima, limits = np.maximum(-low, high) / 127, None, (-127, 127)
    elif "signed" in kind:
        scales, minima, limits = np.where(-low > high, low, high) / -8, None, (-8, 7)
    else:
        scales, minima, limits = (high - low) / 15, low, (0, 15)
    if kind == "zero-point":
        minima = np.rint(-low / scales).clip(0, 15)
    offsets = 0 if minima is None else (-minima * scales if kind == "zero-point" else minima)[..., None]
    codes = np.rint((groups - offsets) / scales[..., None]).clip(*limits).reshape(weights.shape)
    if kind != "k":
        return q4nx.Matrix(kind, codes.astype(np.int8), scales, minima)
    blocks = [np.abs(plane).reshape(len(weights), -1, 8).max(2) / 255 for plane in (scales, minima)]
    small = [
        np.rint(np.abs(plane) / np.repeat(of, 8, axis=1))
        for plane, of in zip((scales, minima), blocks, strict=True)
    ]
    return q4nx.Matrix(kind, codes, *small, blocks[0], -blocks[1])


@cache
def real_layer():
    """SmolLM2's first layer, cut to whole chunks, with 256 tokens and a head that is not tied."""
    config = json.loads((published(SMOLLM2) / "config.json").read_text())
    config |= {"hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64}
    config |= {"num_hidden_layers": 1, "vocab_size": 256, "tie_word_embeddings": False}
    with safetensors.safe_open(published(SMOLLM2) / "model.safetensors", "pt") as file:
        names = [name for name in file.keys() if "layers." not in name or ".0." in name]  # noqa: SIM118
        whole = {name: file.get_tensor(name).float().numpy() for name in names}
    embedding = whole.pop("model.embed_tokens.weight")
    whole |= {"model.embed_tokens.weight": embedding[1000:1256], "lm_head.weight": embedding[2000:2256]}
    cut = {576: 512, 192: 128}
    return config, {name: of[tuple(slice(cut.get(size)) for size in of.shape)] for name, of in whole.items()}


@pytest.mark.parametrize(
    ("kind", "order"),
    [(kind, order) for kind in ("affine", "signed", "int8") for order in ("half", "column")]
    + [(kind, q4nx.usual_order(kind)) for kind in ("zero-point", "affine-f32", "short-signed", "k")],
)
def test_real_weights_show_their_codec_and_order(kind, order, tmp_path):
    config, weights = real_layer()
    tensors = {
        name: replace(quantise(kind, of), order=order) if of.ndim == 2 and "embed" not in name else of
        for name, of in weights.items()
    }
    q4nx.write(tmp_path / "pack", config, tensors)
    container = assert_document_suffices(tmp_path / "pack", tmp_path / "model.pack")
    assert {record["layout"] for record in container.records if "layout" in record} - {"verbatim"} == {
        f"q4nx-{order}"
    }
    packtool.verify_fully(tmp_path / "pack")
    for name, matrix in tensors.items():
        if isinstance(matrix, q4nx.Matrix):
            assert np.array_equal(packtool.dump(tmp_path / "pack", name), matrix.values()), name
