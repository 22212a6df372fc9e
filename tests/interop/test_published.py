"""Published models as full-size sparse packs. Each must export, as its published GGUF file has it."""

import json
import re
from pathlib import Path

import pytest

from interop import packtool, projector_models
from interop.case_models import matches
from interop.published import packs, tables
from interop.published.packs import CONFIGS, MANIFESTS

DESCRIPTIONS = Path(__file__).parents[2] / "geometry/families"
NO_FAMILY = ("LocateAnything-3B-AutoRound-W4A16", "MiniCPM-V-4.6-AWQ", "Qwen-7B-Chat-Int4")
# Each has the code of its refusal, and a word of the message.
REFUSED = {
    "Inkling-2-Mini": ("undecodable", ""),
    "Kimi-K2-Instruct": ("ignored-setting", "beta_fast"),
}
WITH_PROJECTOR = {seer.case.model_type for seer in projector_models.SEERS}
# The folder that lists the GGUF file of the same model.
GGUF_FOLDERS = {"Qwen3.5-9B-MLX-8bit": "Qwen3.5-9B"}
MANIFEST_GGUFS = {
    "deepseek-v3": None,
    "deepseek-v4-flash": "deepseek-v4-flash-gguf-iq2xxs",
    "deepseek-v4-flash-0731-reap160": None,
    "gpt-oss-20b": None,
    "qwen4exp-flash-next": "qwen4exp-flash-next-gguf-ud-iq1s",
}
# Keys of published files that llama.cpp does not read: the publisher's, and those of Ollama's own runtime.
FOREIGN_KEYS = r"^(general|tokenizer|quantize|split)\.|^qwen25vl\.(vision\.|rope\.mrope_section)"
# What llama.cpp takes for a key that is not there.
ABSENT_KEYS = {"rope.scaling.yarn_beta_fast": 32, "rope.scaling.yarn_beta_slow": 1}

NAMES = [
    path.parent.name for path in sorted(CONFIGS.glob("*/config.json")) if path.parent.name not in NO_FAMILY
]


@pytest.fixture(autouse=True)
def _shared():
    if not tables.VECTORS.exists():
        pytest.skip(f"{tables.VECTORS} is not there")


def dry_run(pack, *options, status=0):
    measured = packtool.run("measure", pack)
    assert measured["family_rules"], f"no description serves {measured['family']}"
    return packtool.run(
        "export", pack, "--to", "gguf", "--dry-run", "--no-tokenizer", "--no-mmproj", *options, status=status
    )


def squeezed(shape):
    return [size for size in shape if size != 1]


def assert_same_keys(ours, published, layers):
    """The published files have no MTP block. One value may stand for that of every layer."""
    found, expected = {}, {}
    prefix = ours["general.architecture"]
    for key, value in published.items():
        if re.search(FOREIGN_KEYS, key) or value is None:
            continue
        name = key.partition(".")[2]
        own = ours.get(f"{prefix}.{name}", ABSENT_KEYS.get(name))
        if name == "block_count":
            own -= ours.get(f"{prefix}.nextn_predict_layers", 0)
        elif isinstance(own, list) and name.endswith("sliding_window_pattern") and isinstance(value, int):
            value = [(number + 1) % value != 0 for number in range(layers)]
        elif isinstance(own, list) != isinstance(value, list):
            own, value = (one if isinstance(one, list) else [one] * layers for one in (own, value))
        if isinstance(own, list) and min(len(own), len(value)) >= layers:
            own, value = own[:layers], value[:layers]
        found[name], expected[name] = (
            own,
            pytest.approx(value, rel=1e-6) if isinstance(value, float) else value,
        )
    assert expected
    assert {name: (found[name], value) for name, value in expected.items() if found[name] != value} == {}


def assert_agrees(plan, published, unlike=""):
    keys = published.get("config") or {key: entry.get("value") for key, entry in published["keys"].items()}
    layers = keys[f"{keys['general.architecture']}.block_count"]
    ours = {
        tensor["name"]: squeezed(tensor["shape"])
        for tensor in plan["tensors"]
        if not (block := re.match(r"blk\.(\d+)\.", tensor["name"])) or int(block[1]) < layers
    }
    if listed := published.get("tensors"):
        theirs = {
            name: squeezed(one["shape"][::-1]) for name, one in listed.items() if not name.startswith("v.")
        }
        differing = {
            name: (ours.get(name), theirs.get(name))
            for name in ours | theirs
            if ours.get(name) != theirs.get(name) and not matches(unlike, name)
        }
        assert differing == {}
    else:
        assert len(ours) == sum(published["tensor_types"].values())
    assert_same_keys(plan["keys"], keys, layers)


def assert_has_projector(pack):
    """Most of the folders lack the processor's config, and all lack the tokenizer."""
    config = tables.read(pack / "config.json")
    if config["model_type"] not in WITH_PROJECTOR or not config.get("vision_config"):
        return
    if not any(pack.glob("*processor_config.json")):
        projector_models.write_processor({"patch_size": config["vision_config"]["patch_size"]}, pack)
    options = ["--no-tokenizer"]
    if config["model_type"] == "mistral3":
        projector_models.write_tokenizer(projector_models.MISTRAL3, pack)
        options = ["--allow", "wrong-tokenizer"]  # it is a tiny one
    assert packtool.run("export", pack, "--to", "gguf", "--dry-run", *options)["export"]["projector"]


@pytest.mark.parametrize("name", [name for name in NAMES if name not in REFUSED] or [None])
def test_a_config_passes(name, tmp_path):
    plan = dry_run(packs.from_config(name, tmp_path))["export"]
    if published := tables.read(CONFIGS / GGUF_FOLDERS.get(name, name) / "gguf.json"):
        assert_agrees(plan, published)
    assert_has_projector(tmp_path)


@pytest.mark.parametrize("name", REFUSED)
def test_a_config_is_refused(name, tmp_path):
    findings = dry_run(packs.from_config(name, tmp_path), status=3)["findings"]
    code, word = REFUSED[name]
    errors = [item for item in findings if item["severity"] == "error"]
    assert {item["code"] for item in errors} == {code}
    assert any(word in item["message"] for item in errors)


def test_inkling_passes_without_its_quantisation(tmp_path):
    pack = packs.from_config("Inkling-2-Mini", tmp_path, quantised=False)
    # Only the tokenizer tells llama.cpp which of the embedding's rows are spare.
    report = dry_run(pack, "--allow=unloadable")
    assert all("tokenizer" in item["message"] for item in report["findings"] if item["code"] == "unloadable")
    plan = report["export"]
    # The scales are NVFP4's. The list lacks tensors of the full layers that llama.cpp's loader demands.
    unlike = r"\.scale$|^blk\.(5|11|17|23)\.attn_(norm|[qv]_inp_norm|v_conv_proj|res_query)\."
    assert_agrees(plan, tables.read(CONFIGS / "Inkling-2-Mini/gguf.json"), unlike)


@pytest.mark.parametrize("name", NO_FAMILY)
def test_a_config_that_is_passed_over_has_no_family(name):
    model_type = json.dumps(tables.read(CONFIGS / name / "config.json")["model_type"])
    described = [json.dumps(tables.read(file).get("model_type")) for file in DESCRIPTIONS.glob("*.json")]
    assert described
    assert not any(model_type in types for types in described)


@pytest.mark.parametrize("name", MANIFEST_GGUFS)
def test_a_manifest_passes(name, tmp_path):
    plan = dry_run(packs.from_manifest(name, tmp_path / "model"))["export"]
    if MANIFEST_GGUFS[name]:
        assert_agrees(plan, tables.read(MANIFESTS / f"{MANIFEST_GGUFS[name]}.json"))
