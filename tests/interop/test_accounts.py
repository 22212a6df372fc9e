"""What an export carries, leaves out or refuses, held against transformers and llama.cpp."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from interop import llama_logits, packtool, runnable_models, upstream
from interop.real_models import MINILM, SMOLLM2, published
from interop.round_trip import assert_restores
from interop.runnable_models import IDS, MODELS, Runnable, relative_error

FAMILIES = {model.family: model for model in reversed(MODELS)}
UNREAD = "the family's class does not read it"


def to_gguf(source, output, status=0):
    return packtool.run("export", source, "-o", output, "--no-tokenizer", status=status)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def unread_settings(folder, output):
    left_out = to_gguf(folder, output)["export"]["left_out"]
    return {item["name"] for item in left_out if item["reason"] == UNREAD}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_field_of_the_config_class_is_mapped_checked_or_listed(family, tmp_path):
    folder = runnable_models.save(FAMILIES[family], tmp_path / "model")
    edit_config(folder, **runnable_models.configure(FAMILIES[family]).to_dict(), no_such_field=1)
    assert unread_settings(folder, tmp_path / "model.gguf") == {"no_such_field"}


def test_each_field_of_gemma3s_outer_config_is_too(tmp_path):
    text = runnable_models.configure(FAMILIES["gemma3_text"])
    tower = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=tower | {"image_size": 32}, mm_tokens_per_image=4
    )
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(tmp_path / "model")
    edit_config(tmp_path / "model", **config.to_dict(), no_such_field=1)
    assert unread_settings(tmp_path / "model", tmp_path / "model.gguf") == {"no_such_field"}
    done = packtool.execute("export", tmp_path / "model", "--to", "gguf", "--no-tokenizer", "--dry-run")
    assert done.stdout.endswith("without the vision or audio tower\n")


def test_a_capped_context_keeps_the_logits(tmp_path):
    model = Runnable("mistral", "window", {"sliding_window": len(IDS)})
    folder, output = runnable_models.save(model, tmp_path / "model"), tmp_path / "model.gguf"
    to_gguf(folder, output)
    assert gguf.GGUFReader(output).fields["llama.context_length"].contents() == len(IDS)
    assert relative_error(llama_logits.logits(output, IDS), runnable_models.logits(folder)) < model.tolerance


def test_a_compiled_models_checkpoint_loads_after_export(tmp_path):
    folder = runnable_models.save(FAMILIES["llama"], tmp_path / "model")
    expected = runnable_models.logits(folder)
    compiled = torch.compile(runnable_models.load(folder))
    assert all(name.startswith("_orig_mod.") for name in compiled.state_dict())
    save_file(
        {name: value.clone() for name, value in compiled.state_dict().items()}, folder / "model.safetensors"
    )
    packtool.run("export", folder, "--to", "safetensors", "-o", tmp_path / "out")
    assert np.array_equal(runnable_models.logits(tmp_path / "out"), expected)


def test_a_reward_models_head_is_not_dropped(tmp_path):
    config = runnable_models.configure(
        Runnable("qwen3", "reward", {"tie_word_embeddings": True, "num_labels": 1})
    )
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
    to_gguf(runnable_models.save(FAMILIES["mixtral"], tmp_path / "m"), stacked)
    rewrite(stacked, tmp_path / "same.gguf")
    to_gguf(tmp_path / "same.gguf", tmp_path / "again.gguf")
    assert np.array_equal(
        llama_logits.logits(tmp_path / "again.gguf", IDS), llama_logits.logits(stacked, IDS)
    )
    rewrite(stacked, apart, change=experts_apart)
    with pytest.raises(RuntimeError, match="_exps"):
        llama_logits.logits(apart, IDS)
    assert "unloadable" in {item["code"] for item in to_gguf(apart, tmp_path / "no.gguf", 3)["findings"]}


def test_ollamas_gemma3_runs_in_llama_cpp_after_export(tmp_path):
    rope = {"rope_theta": 1e6, "rope_local_base_freq": 1e4, "rms_norm_eps": 1e-6, "num_hidden_layers": 6}
    folder = runnable_models.save(
        Runnable("gemma3_text", "usual", runnable_models.GEMMA | rope), tmp_path / "m"
    )
    to_gguf(folder, tmp_path / "own.gguf")
    # Ollama's Gemma 3 files have a tower in them, and leave the epsilon and the rope to Ollama.
    tower = {"v.blk.0.attn_q.weight": np.ones((3, 5), np.float32)}
    rewrite(tmp_path / "own.gguf", tmp_path / "blob.gguf", (".rope.", "epsilon"), lambda own: own | tower)
    to_gguf(tmp_path / "blob.gguf", tmp_path / "again.gguf")
    found, expected = (llama_logits.logits(tmp_path / name, IDS) for name in ("again.gguf", "own.gguf"))
    assert np.array_equal(found, expected)


def test_a_gemma_with_no_global_layer_is_refused_as_llama_cpp_aborts(tmp_path):
    folder = runnable_models.save(Runnable("gemma3_text", "short", runnable_models.GEMMA), tmp_path / "m")
    to_gguf(folder, tmp_path / "m.gguf", status=3)
    packtool.run("export", folder, "-o", tmp_path / "m.gguf", "--no-tokenizer", "--allow=unloadable")
    with pytest.raises(RuntimeError, match="GGML_ASSERT"):
        llama_logits.logits(tmp_path / "m.gguf", IDS)


def test_pruned_and_padded_models_pass(tmp_path):
    sizes = {"hidden_size": 512, "intermediate_size": 2304, "num_attention_heads": 8, "num_hidden_layers": 1}
    folder = runnable_models.save(
        Runnable("llama", "pruned", sizes | {"num_key_value_heads": 2}), tmp_path / "m"
    )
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


def test_diff_tells_a_saved_copy_from_another_tokenizer(tmp_path):
    source, copy = published(MINILM), tmp_path / "copy"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns(".cache"))
    transformers.AutoModel.from_pretrained(source).save_pretrained(copy)
    pooling = copy / "1_Pooling/config.json"
    pooling.write_text(pooling.read_text(), encoding="utf-16", newline="\r\n")
    packtool.run("diff", source, copy)
    settings = copy / "tokenizer_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_lower_case": False}))
    assert packtool.run("diff", source, copy, status=1)["diff"]["deciding"] == ["do_lower_case"]


@pytest.mark.parametrize(("model", "name"), [(SMOLLM2, "merges.txt"), (MINILM, "vocab.txt")])
def test_a_published_list_of_tokens_fails_cut(model, name, tmp_path):
    copy = shutil.copytree(published(model), tmp_path / "m", ignore=shutil.ignore_patterns(".cache"))
    packtool.run("verify", copy)
    whole = (copy / name).read_bytes()
    (copy / name).write_bytes(whole[: len(whole) * 9 // 10].rstrip())
    assert [item["file"] for item in packtool.run("verify", copy, status=1)["findings"]][-1] == name


@pytest.mark.parametrize("zipped", [True, False])
def test_a_head_that_torch_saved_passes(zipped, tmp_path):
    folder = runnable_models.save(FAMILIES["gpt2"], tmp_path / "model")
    torch.save({"weight": torch.ones(3, 5)}, folder / "head.pt", _use_new_zipfile_serialization=zipped)
    packtool.run("verify", folder, "--strict")


def test_published_chat_templates_pass_whole_and_fail_cut(tmp_path):
    folder = runnable_models.save(FAMILIES["gpt2"], tmp_path / "model")
    templates = sorted((upstream.SOURCE / "llama.cpp/models/templates").glob("*.jinja"))
    assert templates
    for template in templates:
        text = template.read_text()
        (folder / "chat_template.jinja").write_text(text)
        packtool.run("verify", folder)
        (folder / "chat_template.jinja").write_text(text[: text.rindex("endfor") - 5])
        packtool.run("verify", folder, status=1)
