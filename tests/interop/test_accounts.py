"""What an export carries, leaves out or refuses, held against transformers and llama.cpp."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from interop import case_models, llama_source, packtool, upstream
from interop.case import GELU, IDS
from interop.case_models import relative_error
from interop.families.classic import GEMMA3, GEMMA3_WITH_TOWER, GPT2, LLAMA, MISTRAL, MIXTRAL
from interop.real_models import MINILM, SMOLLM2, published
from interop.round_trip import assert_restores


def to_gguf(source, output, status=0):
    return packtool.run("export", source, "-o", output, "--no-tokenizer", status=status)


def test_the_verdict_names_a_tower_that_is_left_out(tmp_path):
    folder = case_models.save(GEMMA3_WITH_TOWER, tmp_path / "model")
    done = packtool.execute("export", folder, "--to", "gguf", "--no-tokenizer", "--no-mmproj", "--dry-run")
    assert done.stdout.splitlines()[0].endswith("without the vision or audio tower")


def test_a_capped_context_keeps_the_logits(tmp_path):
    model = MISTRAL.but("window", {"sliding_window": len(IDS)})
    folder, output = case_models.save(model, tmp_path / "model"), tmp_path / "model.gguf"
    to_gguf(folder, output)
    assert gguf.GGUFReader(output).fields["llama.context_length"].contents() == len(IDS)
    assert relative_error(llama_source.logits(output, IDS), case_models.logits(folder)) < model.tolerance


def test_a_compiled_models_checkpoint_loads_after_export(tmp_path):
    folder = case_models.save(LLAMA, tmp_path / "model")
    expected = case_models.logits(folder)
    compiled = torch.compile(case_models.load(folder))
    assert all(name.startswith("_orig_mod.") for name in compiled.state_dict())
    save_file(
        {name: value.clone() for name, value in compiled.state_dict().items()}, folder / "model.safetensors"
    )
    packtool.run("export", folder, "--to", "safetensors", "-o", tmp_path / "out")
    assert np.array_equal(case_models.logits(tmp_path / "out"), expected)


def test_a_reward_models_head_is_not_dropped(tmp_path):
    config = case_models.configure(LLAMA.but("reward", {"tie_word_embeddings": True, "num_labels": 1}))
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path / "model")
    (error,) = (
        f for f in to_gguf(tmp_path / "model", tmp_path / "m.gguf", 3)["findings"] if f["severity"] == "error"
    )
    assert (error["code"], error["tensor"]) == ("dropped-tensor", "score.weight")


def rewrite(source, output, without_keys=(), change=dict):
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(output, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not any(word in key for word in ("GGUF.", "general.architecture", *without_keys)):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    for name, values in change({tensor.name: np.array(tensor.data) for tensor in reader.tensors}).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def experts_apart(tensors):
    """As Mixtral's first GGUF files have them."""
    apart = {name: values for name, values in tensors.items() if "_exps" not in name}
    for name in tensors.keys() - apart.keys():
        apart |= {name.replace("_exps", f".{number}"): one for number, one in enumerate(tensors[name])}
    return apart


def test_experts_stored_singly_are_refused_as_llama_cpp_does_not_load_them(tmp_path):
    stacked, apart = tmp_path / "stacked.gguf", tmp_path / "apart.gguf"
    to_gguf(case_models.save(MIXTRAL, tmp_path / "m"), stacked)
    rewrite(stacked, tmp_path / "same.gguf")
    to_gguf(tmp_path / "same.gguf", tmp_path / "again.gguf")
    assert np.array_equal(
        llama_source.logits(tmp_path / "again.gguf", IDS), llama_source.logits(stacked, IDS)
    )
    rewrite(stacked, apart, change=experts_apart)
    with pytest.raises(RuntimeError, match="_exps"):
        llama_source.logits(apart, IDS)
    assert "unloadable" in {item["code"] for item in to_gguf(apart, tmp_path / "no.gguf", 3)["findings"]}


def test_ollamas_gemma3_runs_in_llama_cpp_after_export(tmp_path):
    rope = {"rope_theta": 1e6, "rope_local_base_freq": 1e4, "rms_norm_eps": 1e-6, "num_hidden_layers": 6}
    folder = case_models.save(GEMMA3.but("usual", rope | {"rope_scaling": None}), tmp_path / "m")
    to_gguf(folder, tmp_path / "own.gguf")
    # Ollama's Gemma 3 files have a tower in them, and leave the epsilon and the rope to Ollama.
    tower = {"v.blk.0.attn_q.weight": np.ones((3, 5), np.float32)}
    rewrite(tmp_path / "own.gguf", tmp_path / "blob.gguf", (".rope.", "epsilon"), lambda own: own | tower)
    to_gguf(tmp_path / "blob.gguf", tmp_path / "again.gguf")
    found, expected = (llama_source.logits(tmp_path / name, IDS) for name in ("again.gguf", "own.gguf"))
    assert np.array_equal(found, expected)


def test_a_gemma_with_no_global_layer_is_refused_as_the_packaged_llama_cpp_aborts(tmp_path):
    folder = case_models.save(GEMMA3.but("short", {"num_hidden_layers": 3}), tmp_path / "m")
    to_gguf(folder, tmp_path / "m.gguf", status=3)
    packtool.run("export", folder, "-o", tmp_path / "m.gguf", "--no-tokenizer", "--allow=unloadable")
    with pytest.raises(RuntimeError, match="GGML_ASSERT"):
        llama_source.logits(tmp_path / "m.gguf", IDS, build=llama_source.PACKAGED)


def test_pruned_and_padded_models_pass(tmp_path):
    sizes = {"hidden_size": 512, "intermediate_size": 2304, "num_attention_heads": 8, "num_hidden_layers": 1}
    folder = case_models.save(LLAMA.but("pruned", sizes | {"num_key_value_heads": 2}), tmp_path / "m")
    weights = load_file(folder / "model.safetensors")
    layer = "model.layers.0."
    weights[layer + "mlp.up_proj.weight"][300:900] = 0
    weights[layer + "mlp.down_proj.weight"][:, 300:1900] = 0
    weights["lm_head.weight"][-30:] = 0
    sparse = weights[layer + "mlp.gate_proj.weight"]
    sparse[sparse.abs() < sparse.abs().flatten().quantile(0.99)] = 0
    save_file(weights, folder / "model.safetensors")
    packtool.run("import", folder, "-o", tmp_path / "m.pack")
    to_gguf(tmp_path / "m.pack", tmp_path / "m.gguf")


def sentence_vectors(folder):
    """As sentence-transformers runs the modules that the folder lists."""
    pooling = json.loads((folder / "modules.json").read_text())[1]["path"]
    assert json.loads((folder / pooling / "config.json").read_text())["pooling_mode_mean_tokens"]
    ids = transformers.AutoTokenizer.from_pretrained(folder)("A pack is whole.", return_tensors="pt")
    with torch.no_grad():
        return transformers.AutoModel.from_pretrained(folder)(**ids).last_hidden_state.mean(1).numpy()


def test_a_sentence_model_comes_back_whole(tmp_path):
    source, container = published(MINILM), tmp_path / "m.pack"
    left_out = packtool.run("import", source, "-o", container)["left_out"]
    assert left_out == [".cache/"]
    packtool.run("restore", container, "-o", tmp_path / "back")
    assert_restores(tmp_path / "back", tmp_path / "again.pack")
    packtool.run("export", container, "--to", "safetensors", "-o", tmp_path / "out")
    for folder in ("back", "out"):
        assert np.array_equal(sentence_vectors(tmp_path / folder), sentence_vectors(source))


def test_a_sentence_model_runs_in_llama_cpp(tmp_path):
    source, file = published(MINILM), tmp_path / "m.gguf"
    packtool.run("export", source, "-o", file, "--strict")
    text = "Ein Paket ist heil. Пакет цел. πακέτο 完好无损, déjà vu."
    ids = transformers.AutoTokenizer.from_pretrained(source)(text).input_ids
    assert llama_source.tokenize(file, text) == ids
    # llama.cpp has only this form of GELU.
    model = transformers.AutoModel.from_pretrained(source, hidden_act="gelu_pytorch_tanh")
    with torch.no_grad():
        expected = model(torch.tensor([ids])).last_hidden_state[0].numpy()
    assert relative_error(llama_source.hidden_states(file, ids), expected) < GELU


def test_diff_tells_a_saved_copy_from_another_tokenizer(tmp_path):
    source, copy = published(MINILM), tmp_path / "copy"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns(".cache"))
    transformers.AutoModel.from_pretrained(source).save_pretrained(copy)
    pooling = copy / "1_Pooling/config.json"
    pooling.write_text(pooling.read_text(), encoding="utf-16", newline="\r\n")
    packtool.run("diff", source, copy)
    settings = copy / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_lower_case": False}))
    assert packtool.run("diff", source, copy, status=1)["diff"]["deciding"] == ["the normaliser"]


@pytest.mark.parametrize(("model", "name"), [(SMOLLM2, "merges.txt"), (MINILM, "vocab.txt")])
def test_a_published_list_of_tokens_fails_cut(model, name, tmp_path):
    copy = shutil.copytree(published(model), tmp_path / "m", ignore=shutil.ignore_patterns(".cache"))
    packtool.run("verify", copy)
    whole = (copy / name).read_bytes()
    (copy / name).write_bytes(whole[: len(whole) * 9 // 10].rstrip())
    assert [item["file"] for item in packtool.run("verify", copy, status=1)["findings"]][-1] == name


@pytest.mark.parametrize("zipped", [True, False])
def test_a_head_that_torch_saved_passes(zipped, tmp_path):
    folder = case_models.save(GPT2, tmp_path / "model")
    torch.save({"weight": torch.ones(3, 5)}, folder / "head.pt", _use_new_zipfile_serialization=zipped)
    packtool.run("verify", folder, "--strict")


def test_published_chat_templates_pass_whole_and_fail_cut(tmp_path):
    folder = case_models.save(GPT2, tmp_path / "model")
    templates = sorted((upstream.SOURCE / "llama.cpp/models/templates").glob("*.jinja"))
    assert templates
    for template in templates:
        text = template.read_text()
        (folder / "chat_template.jinja").write_text(text)
        packtool.run("verify", folder)
        (folder / "chat_template.jinja").write_text(text[: text.rindex("endfor") - 5])
        packtool.run("verify", folder, status=1)
