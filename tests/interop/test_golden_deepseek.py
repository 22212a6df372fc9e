"""golden's DeepSeek-V4 operations, against transformers' modules and against the mistakes of a port."""

import copy
import json

import pytest
import safetensors.torch
import torch
from transformers import DeepseekV4Config, DeepseekV4Model
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as modeling

from interop import golden_packs
from interop.golden_packs import FLASH, Golden, torch_pages

PRECISIONS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
NARROW = FLASH | {"hidden_size": 40}
# No two settings of the rope or the norm are Flash's.
UNUSUAL = NARROW | {
    "head_dim": 96,
    "qk_rope_head_dim": 24,
    "rms_norm_eps": 0.01,
    "compress_rope_theta": 3000,
    "rope_theta": 700,
    "sliding_window": 50,
    "index_topk": 19,
    "rope_scaling": {
        "type": "yarn",
        "factor": 5,
        "original_max_position_embeddings": 900,
        "beta_fast": 20,
        "beta_slow": 2,
    },
}


class Model:
    def __init__(self, folder, settings):
        self.pack, self.settings = folder, settings
        self.tensors = golden_packs.deepseek_tensors(settings)
        golden_packs.write_sparse(folder, settings, self.tensors)

    def config(self, **changes):
        return DeepseekV4Config.from_dict(copy.deepcopy(self.settings | changes))

    def weights(self, prefix):
        return [
            self.tensors[f"{prefix}.{name}"] for name in ("wkv.weight", "wgate.weight", "ape", "norm.weight")
        ]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    settings = {"flash": FLASH, "narrow": NARROW, "unusual": UNUSUAL}
    return {name: Model(tmp_path_factory.mktemp(name), each) for name, each in settings.items()}


def counts_of(length):
    """The compressor's mask: how many tokens there are up to each position."""
    return torch.arange(length + 1)[None]


@torch.no_grad()
def run_transformers(model, layer, x, dtype, indexer=False):
    """The module, with the weights in `dtype` where from_pretrained() would put them so."""
    # One head keeps the indexer's choice cheap; the compressors do not depend on it.
    config = model.config(index_n_heads=1)
    module = modeling.DeepseekV4Compressor(config, layer)
    for part, prefix in ((module, "compressor"), (module.indexer, "indexer.compressor")):
        if part is not None:
            wkv, wgate, ape, gain = model.weights(f"layers.{layer}.attn.{prefix}")
            part.kv_proj.weight.data, part.gate_proj.weight.data = wkv, wgate
            part.position_bias.data, part.kv_norm.weight.data = ape, gain.float()
    for part in module.modules():
        if isinstance(part, torch.nn.Linear):
            part.to(dtype)

    found = {}
    part = module.indexer if indexer else module
    part.kv_proj.register_forward_hook(lambda _, inputs, output: found.update(values=output))
    part.kv_norm.register_forward_hook(
        lambda _, inputs, output: found.update(pooled=inputs[0], normalised=output)
    )
    if indexer:
        part.scorer.register_forward_pre_hook(lambda _, inputs: found.update(entries=inputs[1]))
    length = len(x)
    latent = torch.zeros(1, length, config.q_lora_rank, dtype=dtype)
    entries, _ = module(x[None].to(dtype), latent, torch.arange(length)[None], counts_of(length))
    found.setdefault("entries", entries[0])
    # transformers keeps a slot for the unfinished group.
    count = length // module.compress_rate
    return {name: value if name == "values" else value[:, :count] for name, value in found.items()}


@pytest.mark.parametrize(("layer", "indexer"), [(1, False), (1, True), (2, False)])
def test_compressor_agrees_with_transformers_at_real_width(models, layer, indexer, tmp_path, record_property):
    model = models["flash"]
    options = ["--layer", str(layer), "--length", "261", *["--indexer"] * indexer]
    golden = Golden(tmp_path, model.pack, "compressor", *options)
    assert golden["x"].shape == (261, 4096)
    assert golden["entries"].shape == (65 if layer == 1 else 2, 128 if indexer else 512)

    for precision in ("f32", "bf16"):
        outputs = run_transformers(model, layer, golden["x"], PRECISIONS[precision], indexer)
        if precision == "f32":
            torch.testing.assert_close(outputs["entries"][0].double(), golden["entries"], rtol=0, atol=2e-4)
        if not indexer:
            outputs["pages"] = torch_pages(outputs["entries"][0], golden.report["parameters"]["page_entries"])
        share = golden.assert_passes(outputs, "--precision", precision)
        record_property(f"share of the {precision} tolerance", share)
        assert 0.005 < share < 0.7
    if not indexer:
        assert torch.equal(golden["pages"], torch_pages(golden["entries"], 64 if layer == 1 else 2))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("name", "layer"), [("unusual", 1), ("unusual", 2), ("narrow", 1)])
def test_an_honest_engine_passes_far_into_a_sequence(models, name, layer, precision, tmp_path):
    golden = Golden(tmp_path, models[name].pack, "compressor", "--layer", str(layer), "--length", "1400")
    outputs = run_transformers(models[name], layer, golden["x"], PRECISIONS[precision])
    golden.assert_passes(outputs, "--precision", precision)
    if name == "narrow":
        golden.assert_passes({"pages": torch_pages(outputs["entries"][0], 64)}, "--precision", precision)


@pytest.mark.parametrize("layer", [1, 2])
def test_an_honest_engine_passes_with_a_peaked_softmax(models, layer, tmp_path, record_property):
    """The scale is of the first order, and large scores are where that could fall short."""
    x = 8 * torch.randn(1024, 40, generator=torch.manual_seed(layer))
    safetensors.torch.save_file({"x": x}, tmp_path / "input")
    model = models["narrow"]
    golden = Golden(tmp_path, model.pack, "compressor", "--layer", str(layer), "--input", tmp_path / "input")
    assert golden["scores"].std() > 15
    for precision, dtype in PRECISIONS.items():
        share = golden.assert_passes(run_transformers(model, layer, x, dtype), "--precision", precision)
        record_property(f"peaked, {precision}", share)


@pytest.mark.parametrize("name", ["narrow", "unusual"])
def test_a_config_that_transformers_saved_gives_the_same_file(models, name, tmp_path):
    model = models[name]
    golden_packs.write_sparse(tmp_path / "saved", {}, model.tensors)
    model.config().save_pretrained(tmp_path / "saved")
    assert "compress_ratios" not in json.loads((tmp_path / "saved/config.json").read_text())
    for operation, layer in (("compressor", "1"), ("attention-keys", "0"), ("attention-keys", "2")):
        options = [operation, "--layer", layer, "--length", "130"]
        ours = Golden(tmp_path, model.pack, *options).path.read_bytes()
        assert Golden(tmp_path, tmp_path / "saved", *options).path.read_bytes() == ours


def test_only_the_compressors_own_tensors_are_read(models):
    model = models["flash"]
    needed = sum(each.nbytes for each in model.weights("layers.1.attn.compressor"))
    # Once to prove them, and once to multiply.
    assert needed < golden_packs.bytes_read(model.pack, "compressor", "--length", "4") < 2 * needed + 2**20


def port(model, layer, x, mistake=None):
    """A compressor as someone might write it, in float32, with at most one mistake."""
    wkv, wgate, ape, gain = (each.float() for each in model.weights(f"layers.{layer}.attn.compressor"))
    ratio, width = len(ape), len(gain)
    ape = ape[(torch.arange(len(x)) + (mistake == "ape off by one")) % ratio]
    values = x @ wkv.T + ape * (mistake == "ape on the values too")
    scores = x @ wgate.T + ape * (mistake != "no ape")
    stages = {"values": values, "scores": scores}

    count = len(x) // ratio
    values, scores = (each[: count * ratio].reshape(count, ratio, -1) for each in (values, scores))
    if ratio == 4:

        def overlap(rows, before_the_start):
            earlier, own = rows.split(width, -1)[:: -1 if mistake == "halves swapped" else 1]
            if mistake == "no overlap":
                return own
            earlier = torch.cat([torch.full_like(earlier[:1], before_the_start), earlier[:-1]])
            return torch.cat([earlier, own], 1)

        values = overlap(values, 0)
        scores = overlap(scores, 0 if mistake == "zeros before the start" else -torch.inf)
    if mistake == "one softmax for all columns":
        scores = scores.mean(-1, keepdim=True)
    stages["pooled"] = pooled = (values * scores.softmax(1)).sum(1)
    scale = torch.rsqrt(pooled.square().mean(-1, keepdim=True) + 1e-6)
    stages["normalised"] = normalised = pooled * scale * (gain + (mistake == "gain plus one"))

    rope = modeling.DeepseekV4RotaryEmbedding(model.config())
    frequencies = {
        "no YaRN": 160000 ** (-torch.arange(32) / 32),
        "the other layers' base": rope.main_inv_freq,
        "frequencies in bf16": rope.compress_inv_freq.bfloat16().float(),
    }.get(mistake, rope.compress_inv_freq)
    positions = torch.arange(count) * (1 if mistake == "rope at the entry's number" else ratio)
    positions += (ratio - 1) * (mistake == "rope at the group's end")
    turns = torch.polar(torch.ones(count, 32), positions[:, None] * frequencies)
    turns *= 1.277 if mistake == "YaRN's magnitude" else 1
    entries = normalised.clone()
    rotated = entries[:, :64] if mistake == "rope on the first values" else entries[:, -64:]
    a, b = rotated.chunk(2, -1) if mistake == "rope on halves" else (rotated[:, 0::2], rotated[:, 1::2])
    turned = torch.complex(a, b) * turns
    a[:], b[:] = turned.real, turned.imag
    return stages | {"entries": entries}


MISTAKES = {
    "ape on the values too": "values",
    "no ape": "scores",
    "ape off by one": "scores",
    "halves swapped": "pooled",
    "no overlap": "pooled",
    "zeros before the start": "pooled",
    "one softmax for all columns": "pooled",
    "gain plus one": "normalised",
    "no YaRN": "entries",
    "the other layers' base": "entries",
    "frequencies in bf16": "entries",
    "YaRN's magnitude": "entries",
    "rope at the entry's number": "entries",
    "rope at the group's end": "entries",
    "rope on the first values": "entries",
    "rope on halves": "entries",
}
ONLY_AT_RATIO_4 = {"halves swapped", "no overlap", "zeros before the start"}


@pytest.mark.parametrize("layer", [1, 2])
def test_each_mistake_fails_even_the_bf16_tolerance_and_names_its_stage(models, layer, tmp_path):
    model = models["narrow"]
    golden = Golden(tmp_path, model.pack, "compressor", "--layer", str(layer))
    golden.assert_passes(port(model, layer, golden["x"]))
    for mistake, stage in MISTAKES.items():
        if layer == 1 or mistake not in ONLY_AT_RATIO_4:
            print(mistake)
            outputs = port(model, layer, golden["x"], mistake)
            assert golden.first_failure(outputs, "--precision", "bf16") == stage
            assert golden.first_failure({"entries": outputs["entries"]}, "--precision", "bf16") == "entries"
            pages = torch_pages(outputs["entries"], golden.report["parameters"]["page_entries"])
            assert golden.first_failure({"pages": pages}) == "pages"


def torch_decode(pages, page_entries):
    data, scales = pages[:, : 584 * page_entries].split([576 * page_entries, 8 * page_entries], 1)
    data, scales = data.reshape(-1, 576), scales.reshape(-1, 8)
    factors = scales[:, :7].view(torch.float8_e8m0fnu).double().repeat_interleave(64, 1)
    plain = data[:, :448].view(torch.float8_e4m3fn).double() * factors
    return torch.cat([plain.float(), data[:, 448:].view(torch.bfloat16).float()], 1)


def test_every_bf16_value_is_encoded_as_pytorch_does(models, tmp_path):
    """Each as a group's largest, and each that fits beside 448, which is every input of the E4M3 rounding."""
    positive = torch.arange(0x7F80, dtype=torch.int16).view(torch.bfloat16).float()
    leading = positive[:, None] * torch.linspace(1, -1, 64)
    small = torch.cat([positive[positive <= 448], -positive[positive <= 448]])
    beside = torch.nn.functional.pad(small, (0, -len(small) % 63)).reshape(-1, 63)
    groups = torch.cat([leading, torch.nn.functional.pad(beside, (1, 0), value=448)])
    plain = torch.nn.functional.pad(groups, (0, 0, 0, -len(groups) % 7)).reshape(-1, 448)
    rotated = torch.cat([positive, -positive]).repeat(5)[: 64 * len(plain)].reshape(-1, 64)
    entries = torch.cat([plain, rotated], 1)
    safetensors.torch.save_file({"entries": entries}, tmp_path / "input")
    golden = Golden(tmp_path, models["narrow"].pack, "fp8-ds-mla", "--input", tmp_path / "input")
    assert torch.equal(golden["pages"], torch_pages(entries, 64))


def test_every_code_is_decoded_as_pytorch_does_at_every_scale(models, tmp_path):
    pages = torch.zeros(255, 584, dtype=torch.uint8)
    pages[:, :448] = torch.arange(448) % 256
    pages[:, 448:576] = torch.randint(256, (255, 128), generator=torch.manual_seed(0))
    pages[:, 576:583] = torch.arange(255)[:, None]
    safetensors.torch.save_file({"pages": pages}, tmp_path / "input")
    found = Golden(tmp_path, models["narrow"].pack, "fp8-ds-mla", "--input", tmp_path / "input")["decoded"]
    expected = torch_decode(pages, 1)
    assert torch.equal(found.isnan(), expected.isnan())
    assert torch.equal(*(each[~expected.isnan()].view(torch.int32) for each in (found, expected)))


def test_the_codec_gives_pytorchs_bytes_and_its_inputs_catch_other_encoders(models, tmp_path):
    golden = Golden(tmp_path, models["narrow"].pack, "fp8-ds-mla")
    entries = golden["entries"]
    pages = torch_pages(entries, 64)
    assert torch.equal(golden["pages"], pages)
    assert len(pages[0, : 64 * 576].reshape(64, 576)[:, :448].unique()) == 254
    assert torch.equal(golden["decoded"], torch_decode(pages, 64)[: len(entries)])

    truncated = (entries.view(torch.int32) & -0x10000).view(torch.float32)
    wrong = {
        "the floor on amax / 448": torch_pages(entries, 64, floor=448e-4),
        "BF16 by truncation": torch_pages(truncated, 64),
        "no negative zero": torch_pages(entries + 0.0, 64),
        "scales beside their data": torch.nn.functional.pad(
            torch_pages(torch.nn.functional.pad(entries, (0, 0, 0, 61)), 1)[:, :584].reshape(2, -1), (0, 64)
        ),
    }
    for mistake, encoded in wrong.items():
        assert golden.first_failure({"pages": encoded}) == "pages", mistake


@torch.no_grad()
def keys_in_transformers(model, length):
    """The mask that each layer's attention gets in a forward pass, and the rope's frequencies."""
    slim = {"hidden_size": 16, "vocab_size": 8, "num_attention_heads": 1, "o_groups": 1, "index_n_heads": 4}
    slim |= {"q_lora_rank": 8, "o_lora_rank": 8, "moe_intermediate_size": 8}
    network = DeepseekV4Model(model.config(**slim)).eval()
    network.set_attn_implementation("eager")
    masks = {}
    attend = modeling.eager_attention_forward

    def spy(module, query, key, value, mask, **options):
        masks[module.layer_idx] = mask[0, 0] == 0
        return attend(module, query, key, value, mask, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modeling, "eager_attention_forward", spy)
        network(torch.randint(8, (1, length)), use_cache=False)
    rope = network.rotary_emb
    return masks, [getattr(rope, f"{layer.self_attn.rope_layer_type}_inv_freq") for layer in network.layers]


@pytest.mark.parametrize("length", [127, 129, 511, 513, 1400])
@pytest.mark.parametrize("name", ["flash", "unusual"])
def test_attention_keys_are_those_that_transformers_attends(models, name, length, tmp_path):
    model = models[name]
    masks, frequencies = keys_in_transformers(model, length)
    for layer, ratio in enumerate(model.settings["compress_ratios"]):
        golden = Golden(
            tmp_path, model.pack, "attention-keys", "--layer", str(layer), "--length", str(length)
        )
        width = length + (ratio and length // ratio)
        mask, raw = masks[layer][:, :width], masks[layer][:, :length]
        assert not masks[layer][:, width:].any()
        outputs = {
            "raw_first": raw.int().argmax(1),
            "raw_count": raw.sum(1),
            "attended_count": mask[:, length:].sum(1),
            "frequencies": frequencies[layer],
        }
        if ratio == 4 and length // 4 > model.settings["index_topk"]:
            assert not (mask & ~golden["mask"]).any()
            outputs["compressed_count"] = (torch.arange(length) + 1) // 4
        else:
            outputs |= {"mask": mask, "compressed_count": outputs["attended_count"]}
        if ratio:
            states = torch.zeros(1, length, 1)
            positions = modeling.compress_kv(states, states, torch.zeros(ratio, 1), counts_of(length))[1]
            outputs["compressed_positions"] = positions[0, : length // ratio]
        golden.assert_passes(outputs)


def test_mistakes_about_keys_fail(models, tmp_path):
    golden = Golden(tmp_path, models["flash"].pack, "attention-keys", "--layer", "1", "--length", "513")
    query, key, entry = torch.arange(513)[:, None], torch.arange(513), torch.arange(128)
    raw, compressed = (key <= query) & (key > query - 128), 4 * entry + 3 <= query
    golden.assert_passes({"mask": torch.cat([raw, compressed], 1)})
    wrong = {
        "no window": (key <= query, compressed),
        "a window one too wide": ((key <= query) & (key >= query - 128), compressed),
        "the window on compressed keys too": (raw, compressed & (4 * entry > query - 128)),
        "an entry one position late": (raw, 4 * entry + 4 <= query),
        "an unfinished group": (raw, 4 * entry <= query),
    }
    for mistake, parts in wrong.items():
        assert golden.first_failure({"mask": torch.cat(parts, 1)}) == "mask", mistake
    for frequencies in (160000 ** (-torch.arange(32) / 32), golden["frequencies"].bfloat16()):
        assert golden.first_failure({"mask": golden["mask"], "frequencies": frequencies}) == "frequencies"
