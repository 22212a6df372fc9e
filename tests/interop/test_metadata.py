"""Metadata that packtool shows or changes, held against gguf-py, llama.cpp, transformers and the Hub."""

import inspect
import re
import shutil
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest
import transformers

from interop import case_models, gguf_keys, llama_server, llama_source, packtool
from interop.case import IDS
from interop.families.classic import LLAMA
from interop.real_models import SMOLLM2, published, quantized
from interop.tokenizer_packs import VOCABULARIES, holder, recorded_ids

TEMPLATE = "{% for m in messages %}\u00ab{{ m.role }}\u00bb\t{{ m.content }}\n{% endfor %}"
MESSAGES = [{"role": "user", "content": "Hello"}]
PROMPT = "\u00abuser\u00bb\tHello\n"


@pytest.fixture
def template(tmp_path):
    """As Notepad saves it."""
    path = tmp_path / "template.jinja"
    path.write_text(TEMPLATE, encoding="utf-16", newline="\r\n")
    return path


def metadata(pack):
    return packtool.run("measure", pack, "--metadata")["metadata"]


def weights_of(path):
    file = gguf_keys.File(path)
    return file.table, file.data[file.at + -file.at % gguf_keys.ALIGNMENT :]


def test_llama_cpp_takes_the_changes_and_the_weights_stay(tmp_path, template):
    source, output = quantized(SMOLLM2, "Q4_K_M"), tmp_path / "model.gguf"
    edits = ("--set=tokenizer.ggml.eos_token_id=<|endoftext|>", "--set=general.sampling.top_k=7")
    packtool.run("export", source, "-o", output, "--chat-template", template, *edits)
    assert weights_of(output) == weights_of(source)
    changed = {"tokenizer.chat_template": TEMPLATE, "tokenizer.ggml.eos_token_id": 0}
    assert gguf_keys.File(output).values == {
        **gguf_keys.File(source).values,
        **changed,
        "general.sampling.top_k": 7,
    }
    assert metadata(output)["chat_templates"] == {"default": TEMPLATE}
    options = ("--jinja", "--no-warmup", "-c", "64")
    assert llama_server.ask(output, "/apply-template", {"messages": MESSAGES}, *options)["prompt"] == PROMPT


def test_transformers_takes_a_tokenizer_a_template_and_a_setting(tmp_path, template):
    tokenizer = transformers.AutoTokenizer.from_pretrained(published(SMOLLM2))
    tokenizer.add_special_tokens({"eos_token": "<|stop|>"})
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    model, output = holder(tmp_path, len(tokenizer) + 3), tmp_path / "out"
    (model / "special_tokens_map.json").write_text('{"eos_token": "stale"}')
    (model / "generation_config.json").write_text('{"eos_token_id": 2}')
    options = ("--tokenizer", tmp_path / "tokenizer", "--chat-template", template)
    packtool.run("export", model, "--to=safetensors", "-o", output, *options, "--set=rope_theta=5e5")
    loaded = transformers.AutoTokenizer.from_pretrained(output)
    assert loaded.apply_chat_template(MESSAGES, tokenize=False) == PROMPT
    assert (loaded.eos_token, loaded.eos_token_id) == ("<|stop|>", len(tokenizer) - 1)
    assert transformers.GenerationConfig.from_pretrained(output).eos_token_id == [loaded.eos_token_id, 2]
    assert transformers.AutoConfig.from_pretrained(output).rope_parameters["rope_theta"] == 5e5
    packtool.run("export", model, "-o", tmp_path / "model.gguf", *options)
    text = "Say 1234<|stop|> again"
    assert llama_source.tokenize(tmp_path / "model.gguf", text) == tokenizer(text).input_ids


@pytest.mark.parametrize(("name", "rows"), [("phi-3", 32128), ("llama-spm", 32000), ("gpt-neox", 50304)])
def test_a_tokenizer_from_gguf_gives_the_same_ids(tmp_path, name, rows):
    donor, output = VOCABULARIES / f"ggml-vocab-{name}.gguf", tmp_path / "model.gguf"
    packtool.run("export", holder(tmp_path, rows), "-o", output, "--tokenizer", donor, "--set=general.name=x")
    texts = [*recorded_ids("llama-spm"), "<|user|>\n Hi</s> you"]
    assert llama_source.tokenize_each(output, texts) == llama_source.tokenize_each(donor, texts)
    assert len(gguf_keys.of_tokenizer(output)["tokens"]) == rows


def test_a_changed_setting_gives_the_same_logits_in_both_runtimes(tmp_path):
    folder = case_models.save(LLAMA, tmp_path / "model")
    output, edited = tmp_path / "model.gguf", tmp_path / "edited"
    packtool.run("export", folder, "-o", output, "--no-tokenizer", "--set=llama.rope.freq_base=77")
    packtool.run("export", folder, "--to=safetensors", "-o", edited, "--set=rope_parameters.rope_theta=77")
    logits = llama_source.logits(output, IDS)
    assert case_models.relative_error(logits, case_models.logits(edited)) < LLAMA.tolerance
    assert case_models.relative_error(logits, case_models.logits(folder)) > 100 * LLAMA.tolerance


def types_that_gguf_py_writes():
    """By calling each of its methods that adds one value."""
    samples = {"int": 1, "float": 1.0, "bool": True, "str": "a", "Sequence[str]": ["a"], "Sequence[int]": [1]}
    samples |= {"PoolingType": gguf.PoolingType.MEAN, "RopeScalingType": gguf.RopeScalingType.YARN}
    writer = gguf.GGUFWriter(None, "llama")
    for name, method in inspect.getmembers(writer, inspect.ismethod):
        kinds = [parameter.annotation for parameter in inspect.signature(method).parameters.values()]
        adds_one = name.startswith("add_") and name != "add_custom_alignment" and len(kinds) == 1
        if adds_one and (sample := samples.get(kinds[0].split(" | ")[0])):
            method(sample)
    return {key: value.type.name for key, value in writer.kv_data[0].items()}


def test_well_known_keys_have_the_types_of_gguf_py():
    table = (Path(__file__).parents[2] / "formats/gguf/known_keys.c").read_text()
    names = {"U32": "UINT32", "I32": "INT32", "F32": "FLOAT32"}
    ours = {
        ("llama." if macro == "OWN" else "") + key: "ARRAY" if macro == "LIST" else names.get(kind, kind)
        for macro, key, kind in re.findall(r'(KEY|LIST|OWN)\("([\w.]+)", (\w+)\)', table)
    }
    theirs = types_that_gguf_py_writes()
    common = ours.keys() & theirs.keys()
    assert len(common) > 50
    assert {key: ours[key] for key in common} == {key: theirs[key] for key in common}
    assert ours.keys() - common <= {
        *(key for key in ours if ".fim_" in key or ".normalizer." in key),
        "tokenizer.ggml.suppress_tokens",
    }


def test_the_listing_has_what_gguf_py_reads(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "adapter.gguf", "llama")
    writer.add_type("adapter")
    for kind in ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"):
        limits = np.iinfo(kind)
        getattr(writer, f"add_{kind}")(f"toy.{kind}", limits.min or limits.max)
    writer.add_float32("adapter.lora.alpha", 0.375)
    writer.add_float64("toy.float64", 0.1)
    writer.add_array("toy.switches", [True, False])
    writer.add_string("toy.text", 'a\n"\u00e9\\')
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    fields = gguf.GGUFReader(tmp_path / "adapter.gguf").fields
    expected = {name: field.contents() for name, field in fields.items() if not name.startswith("GGUF.")}
    assert metadata(tmp_path / "adapter.gguf")["header"] == expected


def test_a_card_that_the_hub_library_wrote(tmp_path):
    data = huggingface_hub.ModelCardData(
        model_name="Pirate: l'\u00e9t\u00e9",
        license="apache-2.0",
        language=["en", "no"],
        base_model="HuggingFaceTB/SmolLM2-135M",
        datasets=["org/texts"],
        tags=["1.0", "a #b", "generated_from_trainer"],
        widget=[{"text": "license: mit\nlanguage: de"}],
    )
    folder = Path(shutil.move(holder(tmp_path, 8), tmp_path / "checkpoint-2"))
    huggingface_hub.ModelCard(f"---\n{data.to_yaml()}\n---\n# Pirate\n").save(folder / "README.md")
    assert metadata(folder)["card"] == {
        key: value for key, value in data.to_dict().items() if key != "widget"
    }
    packtool.run("export", folder, "-o", tmp_path / "model.gguf", "--no-tokenizer")
    fields, keys = gguf.GGUFReader(tmp_path / "model.gguf").fields, gguf.Keys.General
    expected = {
        keys.NAME: data.model_name,
        keys.LICENSE: data.license,
        keys.LANGUAGES: data.language,
        keys.TAGS: data.tags,
        keys.BASE_MODEL_COUNT: 1,
        keys.BASE_MODEL_NAME.format(id=0): "SmolLM2-135M",
        keys.BASE_MODEL_ORGANIZATION.format(id=0): "HuggingFaceTB",
        keys.BASE_MODEL_REPO_URL.format(id=0): "https://huggingface.co/HuggingFaceTB/SmolLM2-135M",
        keys.DATASET_COUNT: 1,
        keys.DATASET_REPO_URL.format(id=0): "https://huggingface.co/datasets/org/texts",
    }
    assert {key: fields[key].contents() for key in expected} == expected
