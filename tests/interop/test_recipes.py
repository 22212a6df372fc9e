"""Every recipe gives llama-quantize's types and keys, and a file that llama.cpp runs."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
import pytest

from interop import case_models, converter, ggml, llama_source, packtool, recipes, upstream
from interop.case import Case
from interop.trial import gguf_tensors

DESCRIPTIONS = Path(__file__).parents[2] / "geometry/families"
WITHOUT_IMATRIX = [
    *("q8_0", "q6_k", "q5_k_m", "q5_k_s", "q5_1", "q5_0", "q4_k_m", "q4_k_s", "q4_1", "q4_0", "iq4_nl"),
    *("iq4_xs", "q3_k_l", "q3_k_m", "q3_k_s", "iq3_m", "iq3_s", "iq3_xs", "iq3_xxs", "q2_k"),
]
RECIPES = [*WITHOUT_IMATRIX, "q2_k_s"]
BOTH_WAYS = pytest.mark.parametrize("with_imatrix", [False, True], ids=["plain", "imatrix"])

# A sixteenth, the first two, an eighth and the first four all differ, and 7n/8 is not n - n/8.
DEEP = {"num_hidden_layers": 26}
# In the first shape, 256 divides the rows of Q, K, V, gate, up and the embeddings. In the second it divides
# those of the attention's output and of down. Only 32 divides the other rows.
LONG_INPUTS = {"hidden_size": 256, "num_attention_heads": 8, "head_dim": 4, "intermediate_size": 64}
LONG_OUTPUTS = {"hidden_size": 32, "num_attention_heads": 4, "head_dim": 64, "intermediate_size": 256}
UNGROUPED = {"num_key_value_heads": 4}
TIED = {"tie_word_embeddings": True}
EIGHT_EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 2}
# Each layer has a stack and a shared expert, so a matrix's place is not its layer.
THREE_EXPERTS = {
    "num_experts": 3,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 256,
    "shared_expert_intermediate_size": 96,
}
LARGE = {"num_hidden_layers": 80, "hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 64}


def with_unit_norms(built):
    """Their outputs then have a mean square of 1, as the imatrix says."""
    for name, tensor in built.named_parameters():
        if tensor.dim() == 1 and re.search(r"norm\.|ln_", name):
            tensor.fill_(name.endswith("weight"))


def model(model_type, architecture, variant, settings):
    return Case(model_type, architecture, variant, settings, spread=0.03, prepare=with_unit_norms)


RUN = [
    model("llama", "llama", "shallow", LONG_INPUTS | {"num_hidden_layers": 8}),
    model("mixtral", "llama", "shallow", LONG_OUTPUTS | EIGHT_EXPERTS | TIED),
    model(
        "qwen3_moe",
        "qwen3moe",
        "shallow",
        LONG_INPUTS
        | {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 96, "norm_topk_prob": True},
    ),
]
PLANNED = [
    model("llama", "llama", "grouped", DEEP | LONG_INPUTS),
    model("llama", "llama", "ungrouped", DEEP | LONG_INPUTS | UNGROUPED | TIED),
    model("llama", "llama", "long-outputs", DEEP | LONG_OUTPUTS),
    model("mixtral", "llama", "long-outputs", DEEP | LONG_OUTPUTS | EIGHT_EXPERTS | TIED),
    model("mixtral", "llama", "long-inputs", DEEP | LONG_INPUTS | EIGHT_EXPERTS | {"intermediate_size": 32}),
    model("qwen2_moe", "qwen2moe", "shared", DEEP | LONG_OUTPUTS | THREE_EXPERTS | {"head_dim": 8}),
    model(
        "falcon",
        "falcon",
        "deep",
        {"num_hidden_layers": 17, "hidden_size": 256, "num_attention_heads": 8, "ffn_hidden_size": 512},
    ),
]
EIGHTY_LAYERS = [
    model("llama", "llama", "70b", LARGE),
    model("llama", "llama", "65b", LARGE | UNGROUPED),
    model("mistral", "llama", "70b", LARGE | {"sliding_window": None}),
    model("mixtral", "llama", "70b", LARGE | {"num_local_experts": 3}),
    model("qwen2", "qwen2", "70b", LARGE),
    model("qwen3", "qwen3", "70b", LARGE | {"head_dim": 8}),
    model("olmo", "olmo", "70b", LARGE | UNGROUPED),
]


def each_of(cases):
    return pytest.mark.parametrize("source", cases, ids=lambda case: case.name, indirect=True)


class Source:
    """A random model as a folder and as an F32 GGUF file, and an imatrix that fits it."""

    def __init__(self, case, home):
        self.folder, self.gguf = case_models.save(case, home / "model"), home / "model.gguf"
        self.packs = self.folder, self.gguf
        report = packtool.run("export", self.folder, "-o", self.gguf, "--type", "f32", "--no-tokenizer")
        self.imatrix, self.importance = home / "imatrix.gguf", {}
        writer, random = gguf.GGUFWriter(self.imatrix, "imatrix"), np.random.default_rng(1)
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", ["texts/calibration.txt"])
        writer.add_uint32("imatrix.chunk_count", 7)
        writer.add_uint32("imatrix.chunk_size", 512)
        for tensor in report["export"]["tensors"]:
            name, shape = tensor["name"], tensor["shape"]
            if name.startswith("blk.") and len(shape) > 1:
                experts = shape[0] if len(shape) == 3 else 1
                squares = random.lognormal(0, 0.7, (experts, shape[-1])).astype(np.float32)
                squares /= squares.mean(1, keepdims=True)
                counts = random.integers(1, 99, (experts, 1)).astype(np.float32)
                writer.add_tensor(f"{name}.in_sum2", squares * counts)
                writer.add_tensor(f"{name}.counts", counts)
                self.importance[name] = squares.reshape(*shape[:-2], 1, -1)
        write(writer)

    def export(self, pack, names, with_imatrix, *options):
        """The plans, by recipe."""
        imatrix = ["--imatrix", self.imatrix] if with_imatrix else []
        report = packtool.run("export", pack, "--no-tokenizer", "--type", ",".join(names), *imatrix, *options)
        return dict(zip(names, report.get("exports") or [report["export"]], strict=True))


def write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def sources():
    return {}


@pytest.fixture
def source(request, sources, tmp_path_factory):
    case = request.param
    if case.name not in sources:
        sources[case.name] = Source(case, tmp_path_factory.mktemp(case.name))
    return sources[case.name]


def assert_upstreams_types(source, packs, names, with_imatrix):
    """The last pack is a GGUF file."""
    expected = llama_source.use(
        lambda library: {
            name: library.planned_types(packs[-1], name, with_imatrix=with_imatrix) for name in names
        },
        llama_source.PACKAGED,
    )
    for pack in packs:
        for recipe, plan in source.export(pack, names, with_imatrix, "--to", "gguf", "--dry-run").items():
            # There is no encoder for IQ2_S, which iq3_xxs gives to Q and K.
            theirs = {name: type_.replace("IQ2_S", "IQ3_XXS") for name, type_ in expected[recipe].items()}
            assert recipes.differing_types(recipes.types_of(plan), theirs) == {}, f"{recipe} of {pack}"


def test_every_recipe_is_listed_here():
    message = packtool.execute("export", "pack", "--type", "none").stderr
    assert set(re.findall(r"\bi?q\d\w+", message)) == set(RECIPES)


@BOTH_WAYS
@each_of(PLANNED)
def test_the_types_are_upstreams(source, with_imatrix):
    assert_upstreams_types(source, source.packs, RECIPES if with_imatrix else WITHOUT_IMATRIX, with_imatrix)


@each_of(EIGHTY_LAYERS)
def test_eighty_layers_have_upstreams_types(source):
    assert_upstreams_types(source, source.packs, ["q4_k_m", "q3_k_s", "q2_k", "iq3_m"], with_imatrix=False)


def labels(file):
    """The keys that quantising sets, with their types."""
    return {
        key: (field.types, field.contents())
        for key, field in gguf.GGUFReader(file).fields.items()
        if key.startswith("quantize.") or key in ("general.file_type", "general.quantization_version")
    }


@BOTH_WAYS
@each_of(RUN)
def test_llama_cpp_runs_every_recipe(source, with_imatrix, tmp_path):
    names = RECIPES if with_imatrix else WITHOUT_IMATRIX
    plans = source.export(source.folder, names, with_imatrix, "-o", tmp_path / "{type}.gguf")
    values = gguf_tensors(source.gguf)
    files = {recipe: tmp_path / f"{recipe}.gguf" for recipe in names}
    for recipe, plan in plans.items():
        recipes.assert_errors_are_true(
            plan, files[recipe], recipe, values, source.importance if with_imatrix else None
        )
    errors = llama_source.use(
        lambda library: [recipes.assert_runs_as_decoded(library, file) for file in files.values()],
        llama_source.PACKAGED,
    )
    print(f"llama.cpp is at most {max(errors):.2g} off")


@BOTH_WAYS
@each_of(RUN[:1])
def test_the_keys_are_upstreams(source, with_imatrix, tmp_path):
    source.export(source.folder, ["q5_0"], with_imatrix, "-o", tmp_path / "ours.gguf")
    imatrix = ["--imatrix", source.imatrix] if with_imatrix else []
    upstream.output_of("llama-quantize", *imatrix, source.gguf, tmp_path / "theirs.gguf", "q5_0", "1")
    # This release keeps whole paths. Later ones keep the last part.
    expected = {
        key: (types, Path(value).name if isinstance(value, str) else value)
        for key, (types, value) in labels(tmp_path / "theirs.gguf").items()
    }
    assert len(expected) == (6 if with_imatrix else 2)
    assert labels(tmp_path / "ours.gguf") == expected


def undescribed_architectures():
    """The names of each one's tensors, by llama.cpp's tables. Its quantiser takes the layers' last."""
    # libllama has no model class for these.
    passed_over = {"clip", "gptj"}
    for file in DESCRIPTIONS.glob("*.json"):
        names = json.loads(file.read_text()).get("gguf", [])
        passed_over.update([names] if isinstance(names, str) else names)
    tables = converter.package().gguf_modules["gguf"]
    name_of = {tensor: name.format(bid=0, xid=0) + ".weight" for tensor, name in tables.TENSOR_NAMES.items()}
    return {
        tables.MODEL_ARCH_NAMES[architecture]: sorted(
            {name_of[tensor] for tensor in tensors if tensor in name_of},
            key=lambda name: (name.startswith("blk."), name),
        )
        for architecture, tensors in tables.MODEL_TENSORS.items()
        if tables.MODEL_ARCH_NAMES[architecture] not in passed_over
    }


def test_each_name_of_an_undescribed_architecture_gets_upstreams_type(tmp_path):
    architectures = undescribed_architectures()
    assert len(architectures) > 50
    expected = llama_source.use(
        lambda library: {
            name: library.types_by_name(name, tensors, "q4_k_m") for name, tensors in architectures.items()
        }
    )
    wrong = {}
    for architecture, names in architectures.items():
        writer = gguf.GGUFWriter(tmp_path / "model.gguf", architecture)
        writer.add_block_count(1)
        for name in names:
            writer.add_tensor(name, np.ones((2, 256), np.float16))
        write(writer)
        plan = packtool.run(
            "export", tmp_path / "model.gguf", "--to", "gguf", "--type", "q4_k_m", "--dry-run"
        )
        theirs = {name: ggml.FROM_SOURCE.type(id_).name for name, id_ in expected[architecture].items()}
        for name, (ours, other) in recipes.differing_types(recipes.types_of(plan["export"]), theirs).items():
            # Most of these are vectors in a real model, and llama.cpp may need the rest in F32.
            if not (ours == "F32" and (other == "F16" or re.search("norm|conv|ffn_gate_inp", name))):
                wrong[architecture, name] = ours, other
    assert wrong == {}


@each_of(
    [
        model(
            "llama",
            "llama",
            "renamed",
            {"num_hidden_layers": 8, "hidden_size": 256, "num_attention_heads": 8},
        )
    ]
)
def test_an_undescribed_architecture_has_upstreams_types_and_runs(source, tmp_path):
    """InternLM2 has Llama's tensors."""
    renamed, file = tmp_path / "renamed.gguf", tmp_path / "quantised.gguf"
    reader, writer = gguf.GGUFReader(source.gguf), gguf.GGUFWriter(renamed, "internlm2")
    for key, field in reader.fields.items():
        if key.startswith(("llama.", "tokenizer.")):
            writer.add_key_value(key.replace("llama.", "internlm2."), field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data.astype(np.float16 if tensor.data.ndim > 1 else np.float32))
    write(writer)
    assert not packtool.run("measure", renamed)["family_rules"]
    assert_upstreams_types(source, [renamed], RECIPES, with_imatrix=True)
    (plan,) = source.export(renamed, ["q4_k_m"], False, "-o", file).values()
    recipes.assert_errors_are_true(plan, file, "q4_k_m", gguf_tensors(renamed))
    llama_source.use(lambda library: recipes.assert_runs_as_decoded(library, file), llama_source.PACKAGED)
