"""Files that torch wrote, with torch.load as the oracle."""

import argparse
import collections
import contextlib
import os
import shutil
import warnings
import zipfile

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from interop import packtool, real_models
from interop.container_reader import Container
from interop.hub import mock_hub

FORMS = {"zip": {}, "legacy": {"_use_new_zipfile_serialization": False}}
OLD_DTYPES = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64"
NEW_DTYPES = (
    "float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu uint16 uint32 uint64 "
    "float4_e2m1fn_x2"
)


def bits(tensor):
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_reads_as(path, expected, *options):
    """It has the content id of the same tensors as safetensors, and its container gives its bytes back."""
    twin, container, again = (path.with_name(name) for name in ("twin.safetensors", "m.pack", "again"))
    copies = {
        name: torch.frombuffer(bytearray(bits(value)), dtype=torch.uint8)
        .view(value.dtype)
        .reshape(value.shape)
        if value.numel()
        else torch.empty(value.shape, dtype=value.dtype)
        for name, value in expected.items()
    }
    safetensors.torch.save_file(copies, twin)
    report = packtool.run("import", path, "-o", container, "--verify", "full", *options)
    assert report["content_id"] == packtool.content_id(twin) == packtool.content_id(container)
    packtool.run("restore", container, "-o", again)
    assert (again / path.name).read_bytes() == path.read_bytes()
    return report


def errors(path, *options, status=3):
    report = packtool.run("verify", path, *options, status=status)
    return {item["code"]: item["message"] for item in report["findings"] if item["severity"] == "error"}


def small_model():
    torch.manual_seed(1)
    return torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.BatchNorm1d(7), torch.nn.Linear(7, 3))


@pytest.mark.parametrize(("form", "names"), [("zip", f"{OLD_DTYPES} {NEW_DTYPES}"), ("legacy", OLD_DTYPES)])
def test_each_dtype_in_order_and_transposed(form, names, tmp_path):
    torch.manual_seed(2)
    tensors = {}
    for name in names.split():
        dtype = getattr(torch, name)
        most = 2 if dtype == torch.bool else 60
        tensors[name] = torch.randint(0, most, (5, 6 * dtype.itemsize), dtype=torch.uint8).view(dtype)
        tensors[f"{name}.turned"] = tensors[name].view(torch.uint8).clone().view(dtype).t()
    torch.save(tensors, tmp_path / "m.pt", **FORMS[form])
    loaded = torch.load(tmp_path / "m.pt", weights_only=True)
    # torch cannot copy 4-bit floats into another order.
    for name, value in loaded.items():
        if value.itemsize == 1:
            loaded[name] = value.view(torch.uint8).contiguous().view(value.dtype)
    assert_reads_as(tmp_path / "m.pt", loaded)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_views_in_each_protocol(form, protocol, tmp_path):
    torch.manual_seed(3)
    w, cube = torch.randn(14, 22), torch.randn(3, 5, 7, 11)
    marked = torch.nn.Parameter(torch.randn(4))
    marked.note = "an attribute"
    plain = torch.randn(9)
    plain.note = {1, 2}
    tensors = small_model().state_dict()
    tensors |= {
        "rows": w[1:3],
        "whole": w,
        "again": w,
        "turned": w.t(),
        "columns": w[:, 2:5],
        "steps": w[::3, 1::4],
        "column": w[:, 7],
        "turned part": w[2:9, 3:8].t(),
        "element": w[3, 4],
        "diagonal": w.diagonal(),
        "windows": w[0].unfold(0, 5, 2),
        "expanded": torch.randn(6, 1).expand(2, 6, 13),
        "empty": w[:0],
        "channels last": cube.contiguous(memory_format=torch.channels_last),
        "permuted": cube.permute(3, 0, 2, 1),
        "tail": torch.randn(40)[31:],
        "one row": torch.randn(8, 1).t(),
        "größe": torch.randn(2),
        "parameter": torch.nn.Parameter(torch.randn(3)),
        "marked": marked,
        "plain": plain,
    }
    torch.save(tensors, tmp_path / "m.pt", pickle_protocol=protocol, **FORMS[form])
    assert_reads_as(tmp_path / "m.pt", torch.load(tmp_path / "m.pt", weights_only=False))
    restored = Container(tmp_path / "m.pack").source_files()
    assert bytes(restored["m.pt"]) == (tmp_path / "m.pt").read_bytes()


def test_views_of_many_slabs(tmp_path):
    torch.manual_seed(4)
    stack = torch.randn(3, 701, 1103)
    tensors = {
        "stack": stack.transpose(1, 2),
        "part": stack[1, 5:, 3:-9].t(),
        "matrix": torch.randn(1201, 997).t(),
    }
    torch.save(tensors, tmp_path / "m.pt")
    assert_reads_as(tmp_path / "m.pt", tensors)
    assert packtool.dump(tmp_path / "m.pt", "part").tobytes() == bits(tensors["part"])


def checkpoint():
    model = small_model()
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [3])
    model(torch.randn(4, 5)).sum().backward()
    optimiser.step()
    return {
        "epoch": 3,
        "step": torch.tensor(2**40),
        "tokens": 2**70,
        "best": np.float32(0.5),
        "model_state_dict": model.state_dict(),
        "optimizer_state_dict": optimiser.state_dict(),
        "schedule": schedule.state_dict(),
        "args": argparse.Namespace(rate=1e-3, dtype=torch.bfloat16, seen=b"\xff"),
        "rng_state": {"cpu": torch.get_rng_state(), "numpy": np.random.get_state()},
        "other": [torch.Size([2]), torch.device("cpu"), frozenset({1}), 1j, collections.defaultdict(list)],
    }


@pytest.mark.parametrize(("form", "protocol"), [("zip", 2), ("zip", 5), ("legacy", 2)])
def test_a_trainers_checkpoint_gives_its_model(form, protocol, tmp_path):
    saved = checkpoint()
    torch.save(saved, tmp_path / "last.ckpt", pickle_protocol=protocol, **FORMS[form])
    assert_reads_as(tmp_path / "last.ckpt", saved["model_state_dict"])


def test_an_average_beside_the_model_must_be_chosen(tmp_path):
    saved = checkpoint()
    saved["ema"] = {"shadow": {name: value + 1 for name, value in saved["model_state_dict"].items()}}
    torch.save(saved, tmp_path / "m.pt")
    assert errors(tmp_path / "m.pt")["several-packs"].endswith("model_state_dict, ema/shadow")
    assert_reads_as(tmp_path / "m.pt", saved["ema"]["shadow"], "--state-dict", "ema/shadow")


def test_a_flip_that_torch_loads_is_named(tmp_path):
    path, tensors = tmp_path / "m.pt", small_model().state_dict()
    torch.save(tensors, path)
    data = bytearray(path.read_bytes())
    data[data.index(bits(tensors["2.weight"])) + 8] ^= 1
    path.write_bytes(data)
    assert not torch.equal(torch.load(path)["2.weight"], tensors["2.weight"])
    assert "tensor 2.weight is damaged" in errors(path, status=1)["crc-mismatch"]


def test_no_flip_is_ok_that_torch_reads_otherwise(tmp_path):
    path, tensor = tmp_path / "m.pt", torch.arange(8.0)
    torch.save({"w": tensor}, path)
    data, spoiled = path.read_bytes(), 0
    for at, byte in enumerate(data):
        path.write_bytes(data[:at] + bytes([byte ^ 1 << at % 8]) + data[at + 1 :])
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            if torch.equal(torch.load(path)["w"], tensor):
                continue
        assert packtool.execute("verify", path).returncode in (1, 3), at
        spoiled += 1
    assert 0 < spoiled < len(data)


def test_a_file_without_crcs(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(small_model().state_dict(), tmp_path / "m.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_reads_as(tmp_path / "m.pt", torch.load(tmp_path / "m.pt"))


def test_a_file_that_was_zipped_again(tmp_path):
    torch.save(small_model().state_dict(), tmp_path / "first.pt")
    for name, method in (("stored.pt", zipfile.ZIP_STORED), ("deflated.pt", zipfile.ZIP_DEFLATED)):
        with (
            zipfile.ZipFile(tmp_path / "first.pt") as old,
            zipfile.ZipFile(tmp_path / name, "w", method) as new,
        ):
            new.mkdir("first")
            for member in reversed(old.namelist()):
                new.writestr(member, old.read(member))
    assert_reads_as(tmp_path / "stored.pt", torch.load(tmp_path / "first.pt"))
    assert "zipped again" in errors(tmp_path / "deflated.pt")["unsupported-format"]


class Subclass(torch.Tensor):
    pass


def skipping_data(path):
    with torch.serialization.skip_data():
        torch.save(small_model().state_dict(), path)


def saving(make, **options):
    return lambda path: torch.save(make(), path, **options)


def saving_tensor(make):
    return saving(lambda: {"a.bias": torch.ones(3), "a.weight": make()})


REFUSED = {
    "skip_data": (skipping_data, "not-weights"),
    "TorchScript": (
        lambda path: torch.jit.trace(small_model().eval(), torch.ones(2, 5)).save(path),
        "unsupported-format",
    ),
    "whole pickled model": (saving(small_model), "unsupported-format"),
    "a whole pickled model": (saving(small_model, **FORMS["legacy"]), "unsupported-format"),
    "pickled model": (saving(lambda: {"epoch": 1, "model": small_model()}), "unsupported-format"),
    "sparse": (saving_tensor(lambda: torch.eye(3).to_sparse()), "unsupported-type"),
    "quantised": (
        saving_tensor(lambda: torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8)),
        "unsupported-type",
    ),
    "nested": (
        saving_tensor(lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])),
        "unsupported-type",
    ),
    "meta": (saving_tensor(lambda: torch.ones(3, device="meta")), "unsupported-type"),
    "subclass": (saving_tensor(lambda: torch.ones(3).as_subclass(Subclass)), "unsupported-type"),
    "conjugated": (saving_tensor(lambda: torch.ones(3, dtype=torch.complex64).conj()), "unsupported-type"),
    "negated": (saving_tensor(lambda: torch.ones(3, dtype=torch.complex64).conj().imag), "unsupported-type"),
    "ComplexDouble": (saving_tensor(lambda: torch.ones(3, dtype=torch.complex128)), "unsupported-type"),
    "bits8": (saving_tensor(lambda: torch.ones(3, dtype=torch.uint8).view(torch.bits8)), "unsupported-type"),
    "expand": (saving_tensor(lambda: torch.ones(1).expand(10**6, 10**6)), "limit-exceeded"),
    "a.weight": (saving_tensor(lambda: np.ones((2, 3))), "dropped-tensor"),
    "no dict": (saving(lambda: checkpoint()["optimizer_state_dict"]), "not-a-pack"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_refused_is_named(words, tmp_path):
    save, code = REFUSED[words]
    with warnings.catch_warnings(action="ignore"):
        save(tmp_path / "m.pt")
    assert words in errors(tmp_path / "m.pt", status=1 if code == "not-weights" else 3)[code]


def test_a_distributed_checkpoint_is_a_slice(tmp_path):
    import torch.distributed.checkpoint as distributed

    with warnings.catch_warnings(action="ignore"):
        distributed.save(small_model().state_dict(), checkpoint_id=tmp_path, no_dist=True)
    assert list(errors(tmp_path)) == ["model-slice"]


@pytest.mark.parametrize("form", FORMS)
def test_code_is_named_and_never_run(form, tmp_path):
    trace = tmp_path / "trace"

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(trace),)

    tensors = small_model().state_dict()
    torch.save({"model": tensors, "extra": Trap()}, tmp_path / "m.pt", **FORMS[form])
    assert errors(tmp_path / "m.pt")["unsafe-pickle"].endswith("posix.mkdir")
    assert_reads_as(tmp_path / "m.pt", tensors, "--allow", "unsafe-pickle")
    assert not trace.exists()
    torch.load(tmp_path / "m.pt", weights_only=False)
    assert trace.exists()


@pytest.mark.parametrize("form", FORMS)
def test_a_remote_checkpoint_is_fetched_about_once(form, tmp_path):
    torch.manual_seed(5)
    tensors = {f"layers.{number}.weight": torch.randn(701, 503) for number in range(40)}
    tensors |= {"again": tensors["layers.3.weight"], "columns": tensors["layers.5.weight"][:9, 2:5]}
    path = tmp_path / "model" / "pytorch_model.bin"
    path.parent.mkdir()
    torch.save(tensors, path, **FORMS[form])
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/name", path.parent)
        packtool.run("measure", "hf://org/name")
        measured = hub.fetched(path.name)
        assert measured < path.stat().st_size / 50
        report = packtool.run("verify", "hf://org/name")
        assert hub.fetched(path.name) - measured < 1.1 * path.stat().st_size
    assert report["content_id"] == packtool.content_id(path)


T5_SIZES = {"d_model": 24, "d_ff": 40, "d_kv": 8, "num_layers": 1, "decoder_start_token_id": 0}
BART_SIZES = {"d_model": 96, "encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 20}
BART_SIZES |= {"encoder_ffn_dim": 40, "decoder_ffn_dim": 56, "pad_token_id": 1, "decoder_start_token_id": 0}
TIED = dict.fromkeys(("t5", "mt5", "umt5", "longt5"), T5_SIZES)
TIED |= dict.fromkeys(("bart", "mbart", "plbart", "pegasus", "m2m_100", "blenderbot", "led"), BART_SIZES)
TIED["switch_transformers"] = T5_SIZES | {"num_decoder_layers": 1, "num_experts": 2}
TIED["marian"] = BART_SIZES


def assert_exports_whole(model, folder):
    packtool.run("export", folder, "--to", "safetensors", "-o", folder.with_name("out"), "--force")
    exported, loading = type(model).from_pretrained(folder.with_name("out"), output_loading_info=True)
    assert not any(loading.values()), loading
    for name, value in exported.state_dict().items():
        assert torch.equal(value, model.state_dict()[name]), name


@pytest.mark.parametrize("family", TIED)
def test_a_trainers_encoder_and_decoder_is_what_transformers_saves(family, tmp_path):
    config = transformers.AutoConfig.for_model(family, vocab_size=50, **TIED[family])
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    model.save_pretrained(tmp_path / "saved")
    model.config.save_pretrained(tmp_path / "run")
    for prefix in ("model.", "net."):
        state = {prefix + name: value for name, value in model.state_dict().items()}
        torch.save({"state_dict": state}, tmp_path / "run" / "last.ckpt")
        # transformers saves a Marian without its table of positions.
        if family != "marian":
            assert packtool.content_id(tmp_path / "run") == packtool.content_id(tmp_path / "saved")
    assert_exports_whole(model, tmp_path / "run")


@pytest.mark.parametrize("model", real_models.MODELS, ids=lambda model: model.name)
def test_a_real_model_in_each_form(model, tmp_path):
    source = real_models.published(model)
    is_t5 = model is real_models.FLAN_T5
    loader = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    original = loader.from_pretrained(source, dtype="auto")
    state = original.state_dict()
    assert len({value.data_ptr() for value in state.values()}) < len(state), "nothing is tied"
    folders = {name: tmp_path / name for name in (*FORMS, "shards", "twin")}
    for folder in folders.values():
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors", ".cache"))
    for form, options in FORMS.items():
        torch.save(state, folders[form] / "pytorch_model.bin", **options)
    huggingface_hub.save_torch_state_dict(
        state, folders["shards"], max_shard_size="90MB", safe_serialization=False
    )

    # GPT-2's published file lacks the state dict's prefix, and has masks. The others have its names.
    twin = source
    if model is real_models.GPT2:
        published = safetensors.torch.load_file(source / "model.safetensors")
        for options in FORMS.values():
            torch.save(published, folders["twin"] / "pytorch_model.bin", **options)
            assert packtool.content_id(folders["twin"]) == packtool.content_id(source)
        twin = folders["twin"]
        original.save_pretrained(twin)
    assert {packtool.content_id(folders[name]) for name in (*FORMS, "shards")} == {packtool.content_id(twin)}

    packtool.run("export", folders["legacy"], "--to", "safetensors", "-o", tmp_path / "out")
    exported, loading = loader.from_pretrained(tmp_path / "out", dtype="auto", output_loading_info=True)
    assert not any(loading.values()), loading
    for name, value in exported.state_dict().items():
        assert torch.equal(value, state[name]), name
    if model is real_models.SMOLLM2:
        for name, pack in (("ours", folders["shards"]), ("theirs", source)):
            packtool.run("export", pack, "-o", tmp_path / f"{name}.gguf")
        assert packtool.content_id(tmp_path / "ours.gguf") == packtool.content_id(tmp_path / "theirs.gguf")
