"""The rules, and what measure derives from them, against transformers' classes for the larger families."""

import json
import shutil

import pytest
import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

from interop import large_models, packtool
from interop.compare import assert_same_bits
from interop.container_reader import Container
from interop.large_models import CONFIGS, family_of
from interop.round_trip import assert_restores

TOKENS = 131
ATTENTION = {
    "full_attention": "full",
    "sliding_attention": "sliding",
    "compressed_sparse_attention": "compressed",
    "heavily_compressed_attention": "compressed",
    "linear_attention": "linear",
    "indexed_attention": "indexed",
}
NO_SHAPES = {"bos_token_id", "eos_token_id", "pad_token_id", "max_position_embeddings", "split_ngram_parts"}
# Other keys pin these.
PINNED = {
    "deepseek_v4": {"num_key_value_heads", "num_hidden_layers"},
    "qwen4_exp": {"indexer_kv_heads", "num_hidden_layers"},
}
# Sizes that must divide, or be divided by, another.
DOUBLED = {
    *("hidden_size", "num_attention_heads", "num_heads", "image_size", "o_groups", "indexer_budget"),
    *("linear_num_value_heads", "linear_num_key_heads", "ple_embed_dim", "indexer_compress_ratio"),
}


@pytest.fixture(scope="module", params=CONFIGS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def saved(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp(name)
    return large_models.save(family_of(name), CONFIGS[name], folder), folder


def with_config(pack, folder, name, settings):
    """The same weights, under a config in the publishers' style, which transformers would rewrite."""
    shutil.copytree(pack, folder, dirs_exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings | {"model_type": family_of(name)}))
    return folder


@pytest.fixture(params=["rewritten", "published"])
def report(request, name, saved, tmp_path):
    pack = saved[1] if request.param == "rewritten" else with_config(saved[1], tmp_path, name, CONFIGS[name])
    report = packtool.run("measure", pack, "--strict", "--context", str(TOKENS))
    assert (report["family"], report["family_rules"], report["findings"]) == (family_of(name), True, [])
    return report


def test_parameters_are_the_models(saved, report):
    built, _ = saved
    # transformers keeps a router's bias as a buffer.
    biases = [buffer for key, buffer in built.named_buffers() if key.endswith("e_score_correction_bias")]
    tensors = dict(built.named_parameters())
    routed = sum(tensor.numel() for key, tensor in tensors.items() if ".experts." in key)
    tables = sum(tensor.numel() for key, tensor in tensors.items() if ".ngram_embedding." in key)
    found = report["parameters"]
    assert found["total"] + found["vision"] == built.num_parameters() + sum(map(torch.numel, biases))
    assert (found["routed_experts"], found["ngram_tables"]) == (routed, tables)
    assert found["embedding"] == built.get_input_embeddings().weight.numel()

    idle = 0
    if routed:
        experts = next(len(tensor) for key, tensor in tensors.items() if ".experts." in key)
        idle = routed // experts * (experts - built.config.get_text_config().num_experts_per_tok)
    assert found["active"] == found["total"] - tables - idle


def expected_rope(built, layer_type):
    ropes = built.config.get_text_config().rope_parameters
    group = layer_type if layer_type in ropes else "main" if layer_type == "sliding_attention" else "compress"
    rope, table = (ropes[group], f"{group}_inv_freq") if group in ropes else (ropes, "inv_freq")
    is_yarn = rope["rope_type"] == "yarn"
    return {
        "width": 2 * len(built.get_decoder().rotary_emb.get_buffer(table)),
        "scaling": None if rope["rope_type"] == "default" else rope["rope_type"],
        "base": rope["rope_theta"],
        "factor": rope.get("factor"),
        "original_context": rope.get("original_max_position_embeddings"),
        "beta_fast": rope.get("beta_fast", 32) if is_yarn else None,
        "beta_slow": rope.get("beta_slow", 1) if is_yarn else None,
    }


@pytest.fixture(scope="module")
def cache(saved):
    with torch.no_grad():
        return saved[0](torch.arange(TOKENS)[None] % 90 + 3, use_cache=True).past_key_values.layers


def test_each_layer_is_of_the_models_kind(name, saved, cache, report):
    built, _ = saved
    kinds = {number: kind for kind in report["layer_kinds"] for number in kind["layers"]}
    types = getattr(built.config.get_text_config(), "layer_types", None)
    assert sorted(kinds) == list(range(len(cache)))
    for number, kind in kinds.items():
        window = getattr(cache[number], "sliding_window", None)
        layer_type = types[number] if types else "sliding_attention" if window else "full_attention"
        assert kind["attention"] == ("latent" if "deepseek_v3" in name else ATTENTION[layer_type])
        assert kind["window"] == window
        assert kind["rope"] == (
            None if layer_type == "linear_attention" else expected_rope(built, layer_type)
        )
        if name == "deepseek_v4":
            assert kind["ratio"] == built.config.compress_rates.get(layer_type)


def test_the_cache_is_what_the_model_keeps(name, cache, report):
    values = state = 0
    for layer in cache:
        if hasattr(layer, "recurrent_states"):
            state += layer.recurrent_states[0].numel()
            continue
        # Between steps a window lacks the query's own token.
        tokens = layer.keys.shape[2] + hasattr(layer, "sliding_window")
        if name != "deepseek_v4":
            values += tokens * (layer.keys[:, :, 0].numel() + layer.values[:, :, 0].numel())
            continue
        # Its key is its value. transformers also holds a place for the entry that is not finished.
        values += tokens * layer.keys.shape[3]
        values += sum(entries[:, :-1].numel() for entries in getattr(layer, "compressed_states", {}).values())
        state += sum(map(torch.numel, getattr(layer, "compression_tails", {}).values()))
    assert report["cache"] == {"context": TOKENS, "bytes": {"bf16": 2 * values}, "state_bytes": 4 * state}


def stored_shapes(name, settings):
    """As save_pretrained would write them, but with an n-gram table in one piece."""
    with torch.device("meta"):
        built = large_models.build(family_of(name), settings)
    state = built.state_dict()
    tables = {key: state.pop(key) for key in list(state) if ".ngram_embedding." in key}
    if built.config.tie_word_embeddings:
        del state["lm_head.weight"]
    return {
        key: tuple(tensor.shape) for key, tensor in (revert_weight_conversion(built, state) | tables).items()
    }


def changed_configs(name, settings):
    """For each size, the config with another value for it alone."""
    unchanged = NO_SHAPES | PINNED.get(name.removesuffix("_text"), set())
    for section in [key for key in ("text_config", "vision_config") if key in settings] or [None]:
        own = settings[section] if section else settings
        for key in [key for key, value in own.items() if type(value) is int and key not in unchanged]:
            value = 2 * own[key] if key in DOUBLED else own[key] + 2
            yield key, (settings | {section: own | {key: value}} if section else own | {key: value})


def test_a_changed_size_blames_the_tensors_that_change_in_transformers(name, saved, tmp_path):
    before = stored_shapes(name, CONFIGS[name])
    assert packtool.tensor_shapes(saved[1]) == before
    blaming = 0
    for key, settings in changed_configs(name, CONFIGS[name]):
        after = stored_shapes(name, settings)
        done = packtool.execute("measure", with_config(saved[1], tmp_path, name, settings), "--json")
        findings = json.loads(done.stdout)["findings"]
        blamed = {item["tensor"] for item in findings if item["code"] == "shape-mismatch"}
        missing = {item["tensor"] for item in findings if item["code"] == "missing-tensor"}
        assert blamed == {
            tensor for tensor in before if after.get(tensor, before[tensor]) != before[tensor]
        }, key
        # A run of missing experts is one finding.
        assert missing <= after.keys() - before.keys(), key
        assert bool(missing) == bool(after.keys() - before.keys()), key
        blaming += bool(blamed)
    assert blaming >= 5


def test_the_defaults_are_those_of_transformers(name, saved, tmp_path):
    facts = packtool.run("measure", with_config(saved[1], tmp_path, name, {}), status=1)["facts"]
    defaults = {
        fact["name"]: witness["value"]
        for fact in facts
        for witness in fact["witnesses"]
        if witness["name"] == "family default"
    }
    config = transformers.AutoConfig.for_model(family_of(name)).get_text_config()
    stated = {key: getattr(config, key, None) for key in defaults}
    stated["head_dim"] = stated.get("head_dim") or config.hidden_size // config.num_attention_heads
    assert len(defaults) >= 7
    assert defaults == {key: stated[key] for key in defaults}


def test_import_verify_restore(saved, tmp_path):
    _, pack = saved
    report = assert_restores(pack, tmp_path / "model.pack")
    container = Container(tmp_path / "model.pack")
    assert container.content_id == report["content_id"]
    assert {key: data.tobytes() for key, data in container.source_files().items()} == {
        file.name: file.read_bytes() for file in pack.iterdir()
    }


def test_the_shards_join_into_the_models_table(tmp_path):
    built = large_models.save("qwen4_exp_text", large_models.QWEN4_EXP, tmp_path)
    tables = {key: tensor for key, tensor in built.state_dict().items() if ".ngram_embedding." in key}
    assert [len(table) for table in tables.values()] == [1088, 1536]
    for key, table in tables.items():
        assert_same_bits(packtool.dump(tmp_path, key), table.numpy(), key)
    facts = {fact["name"]: fact for fact in packtool.run("measure", tmp_path)["facts"]}
    for key, buffer in built.named_buffers():
        if key.startswith("model.layers.3.ple.ple_embedding."):
            fact = facts.pop(f"layers.3.{key.rpartition('.')[2]}")
            assert (fact["status"], json.loads(fact["value"])) == ("agreed", buffer.tolist())
    assert not [key for key in facts if key.startswith("layers.")]
