"""golden's Qwen4Exp operations, against transformers' modules and against the mistakes of a port."""

import copy

import pytest
import safetensors.torch
import torch
from transformers import DynamicCache, Qwen4ExpForCausalLM, Qwen4ExpTextConfig
from transformers.models.qwen4_exp import modeling_qwen4_exp as modeling

from interop import golden_packs
from interop.golden_packs import FLASH_NEXT, Golden

# Two PLE layers, and no setting of theirs is the release's.
UNUSUAL = FLASH_NEXT | {
    "hidden_size": 40,
    "hc_count": 3,
    "vocab_size": 1000,
    "eos_token_id": 2,
    "seed": 7,
    "ple_layer_ids": [3, 1],
    "ple_embed_dim": 63,
    "ngram_size": 4,
    "heads_per_ngram": 3,
    "ple_conv_kernel_size": 5,
    "ngram_vocab_size_base": 101,
    "make_ngram_vocab_size_divisible_by": 192,
    "split_ngram_parts": 12,
}


class Table(torch.nn.Module):
    """Stands in for the embedding's 102 GB: each row follows from its number."""

    def __init__(self, rows, width):
        super().__init__()
        self.rows, self.width, self.weight, self.ids = rows, width, torch.zeros(1), None

    def forward(self, ids):
        self.ids = ids
        return ((ids[..., None] * (torch.arange(self.width) + 1) % 251 - 125) / 64).to(self.weight.dtype)


class Model:
    def __init__(self, folder, settings):
        self.pack = folder
        self.config = Qwen4ExpTextConfig(**copy.deepcopy(settings))
        with torch.device("meta"):
            tensors = Qwen4ExpForCausalLM(self.config).bfloat16().state_dict()
        torch.manual_seed(0)
        self.layers = {}
        for index, number in enumerate(sorted(each - 1 for each in settings["ple_layer_ids"])):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(torch.nn, "Embedding", Table)
                layer = self.layers[number] = modeling.Qwen4ExpTextPLELayer(self.config, number, index)
            layer.conv1d.weight.data = (0.5 * torch.randn_like(layer.conv1d.weight)).bfloat16().float()
            prefix = f"model.layers.{number}.ple"
            tensors[f"{prefix}.conv1d.weight"] = layer.conv1d.weight.bfloat16()
            tensors |= dict(layer.ple_embedding.named_buffers(f"{prefix}.ple_embedding"))
            table = tensors.pop(f"{prefix}.ple_embedding.ngram_embedding.weight")
            shards = {
                self.shard(number, n): shard
                for n, shard in enumerate(table.chunk(settings["split_ngram_parts"]))
            }
            tensors |= dict(sorted(shards.items()))
        self.tensors = tensors
        self.starts = golden_packs.write_sparse(folder, self.config.to_dict(), tensors)

    @staticmethod
    def shard(layer, number):
        return f"model.layers.{layer}.ple.ple_embedding.ngram_embedding.shard_{number}.weight"

    def fill_rows(self, layer, ids):
        rows, width = self.tensors[self.shard(layer, 0)].shape
        with (self.pack / "model.safetensors").open("r+b") as file:
            for each in ids.unique():
                shard, row = divmod(int(each), rows)
                file.seek(self.starts[self.shard(layer, shard)] + 2 * row * width)
                file.write(golden_packs.raw_bytes(Table(0, width)(each).bfloat16()))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    settings = {"released": FLASH_NEXT, "unusual": UNUSUAL}
    return {name: Model(tmp_path_factory.mktemp(name), each) for name, each in settings.items()}


EACH_LAYER = pytest.mark.parametrize(("name", "layer"), [("released", 1), ("unusual", 0), ("unusual", 2)])


@EACH_LAYER
def test_ngram_ids_and_their_rows_agree_with_transformers(models, name, layer, tmp_path):
    model = models[name]
    options = ["ngram-ids", "--layer", str(layer), "--length", "200"]
    tokens = Golden(tmp_path, model.pack, *options)["tokens"]
    assert {0, model.config.vocab_size - 1, model.config.eos_token_id} <= set(tokens.tolist())
    module = model.layers[layer].ple_embedding
    embedding = module(tokens[None], None)
    ids = module.ngram_embedding.ids
    model.fill_rows(layer, ids)

    golden = Golden(tmp_path, model.pack, *options)
    assert torch.equal(golden["ids"], ids[0])
    assert torch.equal(golden["embedding"], embedding[0].double())
    if name == "released":
        assert golden.report["parameters"]["multipliers"] == "23703573157769, 20109073645365, 8052911324071"
        assert embedding.shape == (1, 200, 2560)
        assert torch.equal(golden["shard"] * 2500012 + golden["row"], ids[0])

    rows = golden.report["parameters"]["shard_rows"]
    golden.assert_passes(
        {"ids": ids, "shard": ids // rows, "row": ids % rows, "embedding": embedding.bfloat16()}
    )
    as_strings = torch.tensor(sorted(range(model.config.split_ngram_parts), key=str))
    misplaced = module.ngram_embedding(as_strings[ids // rows] * rows + ids % rows).flatten(-2)
    assert golden.first_failure({"ids": ids, "embedding": misplaced}, "--precision", "bf16") == "embedding"


def test_only_the_rows_are_read_of_the_whole_table(models):
    assert golden_packs.bytes_read(models["released"].pack, "ngram-ids") < 2**20


def test_the_rows_of_an_fp8_table_have_its_one_scale(models, tmp_path):
    model = models["unusual"]
    names = [model.shard(2, number) for number in range(model.config.split_ngram_parts)]
    shards = {name: (50 * torch.randn(model.tensors[name].shape)).to(torch.float8_e4m3fn) for name in names}
    scale = torch.tensor([0.0123]).bfloat16()
    tensors = model.tensors | shards | {names[0].replace("shard_0.weight", "weight_scale"): scale}
    golden_packs.write_sparse(tmp_path / "fp8", model.config.to_dict(), tensors)
    golden = Golden(tmp_path, tmp_path / "fp8", "ngram-ids", "--layer", "2")
    table = torch.cat([shard.double() for shard in shards.values()]) * scale.double()
    assert torch.equal(golden["embedding"], table[golden["ids"]].flatten(1))


@EACH_LAYER
def test_ngram_ids_in_pieces_agree_with_transformers_cache(models, name, layer, tmp_path):
    model = models[name]
    module = model.layers[layer].ple_embedding
    tokens = Golden(tmp_path, model.pack, "ngram-ids")["tokens"]
    cache = DynamicCache(config=model.config)
    carried = {}
    for piece in tokens.split([1, 5, 1, 5, 20]):
        module(piece[None], cache)
        safetensors.torch.save_file({"tokens": piece.clone(), **carried}, tmp_path / "input")
        golden = Golden(
            tmp_path, model.pack, "ngram-ids", "--layer", str(layer), "--input", tmp_path / "input"
        )
        golden.assert_passes({"ids": module.ngram_embedding.ids})
        carried = {"history": golden["next_history"]}


@pytest.mark.parametrize(
    "mistake", ["the tokenizer's eos", "multipliers through float32", "no reset after eos"]
)
def test_mistakes_in_the_hash_fail(models, mistake, tmp_path):
    golden = Golden(tmp_path, models["released"].pack, "ngram-ids")
    module = copy.deepcopy(models["released"].layers[1].ple_embedding)
    if mistake == "the tokenizer's eos":
        module.eos_token_id = 248046
    elif mistake == "multipliers through float32":
        module.layer_multipliers = module.layer_multipliers.float().long()
    else:
        module._shift_right_ignore_eos = lambda tokens, shift: tokens.roll(shift, 1)
    module(golden["tokens"][None], None)
    assert golden.first_failure({"ids": module.ngram_embedding.ids}) == "ids"


@torch.no_grad()
def convolve_in_transformers(model, number, golden, dtype):
    """The whole layer runs twice, with golden's rows put in after norm_conv: first the state, then x."""
    layer = copy.deepcopy(model.layers[number])
    layer.conv1d.to(dtype)
    cache = DynamicCache(config=model.config)
    convolve, found = layer._short_conv, {}

    def spy(rows, *arguments):
        found["y"] = convolve(rows.to(dtype), *arguments)
        return found["y"]

    layer._short_conv = spy
    for rows, mask in ((golden["state"], None), (golden["x"], golden["mask"][None])):
        with layer.norm_conv.register_forward_hook(lambda *_, rows=rows: rows[None]):
            layer(torch.ones_like(rows)[None], torch.zeros(1, len(rows), dtype=torch.long), cache, mask)
    return found | {"next_state": cache.get_conv_state(number, state_idx=1).transpose(1, 2)}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@EACH_LAYER
def test_ple_conv_agrees_with_transformers(models, name, layer, dtype, tmp_path, record_property):
    golden = Golden(tmp_path, models[name].pack, "ple-conv", "--layer", str(layer))
    assert golden["state"].shape == ((9, 10240) if name == "released" else (16, 120))
    assert not golden["mask"].all()
    outputs = convolve_in_transformers(models[name], layer, golden, dtype)
    if dtype == torch.float32:
        torch.testing.assert_close(outputs["y"][0].double(), golden["y"], rtol=0, atol=2e-6)
    share = golden.assert_passes(outputs)
    record_property("share of the tolerance", share)
    assert 0.005 < share < 0.7


def test_mistakes_in_the_convolution_fail_even_the_bf16_tolerance(models, tmp_path):
    golden = Golden(tmp_path, models["released"].pack, "ple-conv")
    weight = models["released"].layers[1].conv1d.weight
    masked = golden["x"] * golden["mask"][:, None]

    def port(state=golden["state"], x=masked, weight=weight, dilation=3, activation=torch.nn.functional.silu):
        rows = torch.cat([state, x]).T[None]
        return activation(torch.nn.functional.conv1d(rows, weight, dilation=dilation, groups=10240))[0].T[
            -len(x) :
        ]

    golden.assert_passes({"y": port()})
    wrong = {
        "no dilation": port(dilation=1),
        "taps reversed": port(weight=weight.flip(-1)),
        "no mask": port(x=golden["x"]),
        "the mask on the output too": port() * golden["mask"][:, None],
        "no state": port(state=0 * golden["state"]),
        "a state of three positions": port(state=golden["state"] * (torch.arange(9) >= 6)[:, None]),
        "the state newest first": port(state=golden["state"].flip(0)),
        "GELU": port(activation=torch.nn.functional.gelu),
    }
    for mistake, y in wrong.items():
        assert golden.first_failure({"y": y}, "--precision", "bf16") == "y", mistake
    unmasked = {"y": port(), "next_state": golden["x"][-9:]}
    assert golden.first_failure(unmasked, "--precision", "bf16") == "next_state"
