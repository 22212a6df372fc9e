"""Embedders and rerankers give sentence-transformers' vectors and scores in llama.cpp, and come back."""

import ctypes
import functools
import json
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers

from interop import case_models, converter, llama_server, llama_source, packtool, real_models, upstream
from interop.case import Case, Checkpoint
from interop.case_models import relative_error
from interop.families.encoders import BERT, EMBEDDING_GEMMA, EUROBERT, MODERNBERT, NOMIC, ROBERTA
from interop.trial import gguf_keys

TEXTS = [
    "A pack is whole, or it is refused.",
    "Wie spät ist es in Zürich?",
    "El niño comió piña en el jardín.",
    "Москва стоит на реке.",
    "今天天气很好，我们去公园吧。",  # noqa: RUF001
    "أين تقع المكتبة؟",
]
QUERY = "How many people live in Berlin?"
DOCUMENTS = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
    "No, the cat is asleep.",
]
SERVER_OPTIONS = ("--ctx-size", "512", "--parallel", "1", "--threads", "1", "--no-warmup", "--fit", "off")
# llama-server rounds its cache and its attention to f16, and takes GELU from a table.
IN_SERVER = 1e-2

QWEN3 = Case("qwen3", "qwen3", "plain", {"head_dim": 32})
INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
# As Qwen3-Reranker is published.
PAIR_TEMPLATE = "".join(
    f'{{%- set {name} = messages | selectattr("role", "eq", "{role}") | map(attribute="content") | first'
    f"{default} -%}}\n"
    for name, role, default in (
        ("instruction", "system", f' | default("{INSTRUCTION}")'),
        ("query_text", "query", ""),
        ("document_text", "document", ""),
    )
) + (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the"
    ' Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    "<Instruct>: {{ instruction }}\n<Query>: {{ query_text }}\n<Document>: {{ document_text }}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n\n"
)


@functools.cache
def oracle():
    """It comes with SciPy, which transformers would import in every other test if it found that."""
    sys.path.append(str(upstream.CACHE / "python/sentence"))
    import sentence_transformers

    return sentence_transformers


def tiny_tokenizer(*, is_encoder):
    pieces = ["<pad>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    ordinary = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "no", "ye", "yes"]
    vocabulary = {text: id_ for id_, text in enumerate(pieces + ordinary)}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("n", "o"), ("y", "e"), ("ye", "s")]))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    inner.add_special_tokens(pieces)
    roles = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    if is_encoder:
        inner.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
        roles |= {"cls_token": "<s>", "sep_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, model_input_names=["input_ids", "attention_mask"], **roles
    )


def save_tiny(case, folder, settings=None, *, model_class="", chat_template=None):
    tokenizer = tiny_tokenizer(is_encoder=case.encoder)
    tokenizer.chat_template = chat_template
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 512, "pad_token_id": 0}
    case_models.save(case.but("tiny", sizes | (settings or {}), model_class=model_class), folder)
    tokenizer.save_pretrained(folder)
    return folder


def to_gguf(source, *options):
    file = source.with_suffix(".gguf")
    packtool.run("export", source, "-o", file, *options)
    return file


def to_folder(file, *options):
    folder = file.with_name("back")
    packtool.run("export", file, "--to", "safetensors", "-o", folder, "--strict", *options)
    return folder


def served_vectors(file):
    """As the model gives them, without the server's normalising."""
    request = {"input": TEXTS, "embd_normalize": -1}
    answer = llama_server.ask(file, "/v1/embeddings", request, "--embeddings", *SERVER_OPTIONS)
    return np.array([entry["embedding"] for entry in answer["data"]], np.float32)


def served_scores(file):
    request = {"query": QUERY, "documents": DOCUMENTS}
    answer = llama_server.ask(file, "/rerank", request, "--rerank", *SERVER_OPTIONS)
    results = sorted(answer["results"], key=lambda entry: entry["index"])
    return np.array([entry["relevance_score"] for entry in results], np.float32)


def pooled(file, sequences, width):
    """What the newer library gives for each list of ids, with the file's own pooling and no rounded cache."""

    def work(library):
        settings = library.call(
            "context_default_params", llama_source.structure(library.build, "llama_context_params")
        )
        settings.n_ctx, settings.n_threads, settings.n_threads_batch, settings.embeddings = 512, 1, 1, True
        settings.type_k = settings.type_v = settings.flash_attn_type = 0
        model, rows = library.load(file), []
        for ids in sequences:
            context, tokens = library.handle("init_from_model", model, settings), np.array(ids, np.int32)
            layout = llama_source.structure(library.build, "llama_batch")
            batch = library.call("batch_get_one", layout, tokens.ctypes, len(ids))
            assert library.call("decode", ctypes.c_int32, context, batch) == 0
            values = library.call("get_embeddings_seq", llama_source.FLOATS, context, 0)
            rows.append(np.ctypeslib.as_array(values, (width,)).copy())
        return np.array(rows)

    return llama_source.use(work)


def units(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def least_cosine(found, expected):
    return float((units(found) * units(expected)).sum(1).min())


def encode(folder, **options):
    return oracle().SentenceTransformer(str(folder), device="cpu").encode(TEXTS, **options)


def logits_of(folder, *, one_type=False):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = case_models.load(folder, dtype=torch.float32)
    pairs = [tokenizer(QUERY, document, return_tensors="pt") for document in DOCUMENTS]
    with torch.no_grad():
        outputs = [model(pair["input_ids"]) if one_type else model(**pair) for pair in pairs]
    return np.concatenate([one.logits.numpy() for one in outputs]), [pair["input_ids"][0] for pair in pairs]


@pytest.mark.parametrize("model", real_models.EMBEDDERS, ids=lambda model: model.name)
def test_a_published_embedder(model, tmp_path):
    source, file = real_models.published(model), tmp_path / "model.gguf"
    packtool.run("export", source, "-o", file)
    expected = encode(source)
    cosine = least_cosine(served_vectors(file), expected)
    print(f"cosine {cosine:.6f}")
    assert cosine >= 0.999
    back = oracle().SentenceTransformer(str(to_folder(file)), device="cpu")
    assert relative_error(back.encode(TEXTS), expected) < 1e-5
    assert (
        back.max_seq_length
        == json.loads((source / "sentence_bert_config.json").read_text())["max_seq_length"]
    )


def test_a_published_reranker_with_two_types_of_token(tmp_path):
    source, file = real_models.published(real_models.MS_MARCO), tmp_path / "model.gguf"
    refusal = packtool.run("export", source, "-o", file, status=3)
    (error,) = (item for item in refusal["findings"] if item["severity"] == "error")
    assert error["code"] == "ignored-setting"
    assert "type_vocab_size" in error["message"]

    packtool.run("export", source, "-o", file, "--allow", "ignored-setting")
    own, with_one_type = logits_of(source)[0][:, 0], logits_of(source, one_type=True)[0][:, 0]
    found = served_scores(file)
    print(f"transformers {own}, with one type {with_one_type}, llama.cpp {found}")
    assert np.abs(found - with_one_type).max() < 0.03
    assert np.abs(found - own).max() > 3
    assert relative_error(logits_of(to_folder(file))[0][:, 0], own) < 1e-5
    packtool.run("diff", source, file)


def save_embedder(case, home, mode, widths=(), *, bias=False, normalises=True, model_class=""):
    steps = oracle().sentence_transformer.modules
    body = steps.Transformer(str(save_tiny(case, home / "body", model_class=model_class)), max_seq_length=200)
    chain, width = [body, steps.Pooling(96, mode)], 96
    for outputs in widths:
        chain.append(steps.Dense(width, outputs, bias, None))
        width = outputs
    chain += [steps.Normalize()] * normalises
    model = oracle().SentenceTransformer(modules=chain, device="cpu", prompts={"query": "Frage: ü "})
    model.save(str(home / "model"), create_model_card=False)
    return home / "model"


EMBEDDERS = {
    "bert-cls": (BERT, "cls", {"normalises": False}),
    "roberta-mean": (ROBERTA, "mean", {}),
    "nomic-mean": (NOMIC, "mean", {}),
    "modernbert-cls": (MODERNBERT, "cls", {}),
    "eurobert-mean": (EUROBERT, "mean", {}),
    "gemma-two-dense": (EMBEDDING_GEMMA, "mean", {"widths": (224, 96)}),
    "gemma-one-dense": (EMBEDDING_GEMMA, "mean", {"widths": (64,), "normalises": False}),
    "qwen3-last": (QWEN3, "lasttoken", {}),
    "qwen3-dense": (QWEN3, "lasttoken", {"widths": (128,), "bias": True, "normalises": False}),
}


@pytest.mark.parametrize("name", EMBEDDERS)
def test_a_tiny_embedder(name, tmp_path):
    case, mode, options = EMBEDDERS[name]
    source = save_embedder(case, tmp_path, mode, **options)
    file, expected = to_gguf(source, "--strict"), encode(source)
    ids = transformers.AutoTokenizer.from_pretrained(source)(TEXTS[:2])["input_ids"]
    found = pooled(file, ids, expected.shape[1])
    assert relative_error(units(found) if options.get("normalises", True) else found, expected[:2]) < 2e-3
    if name == "qwen3-dense":
        with pytest.raises(RuntimeError, match="could not load"):
            served_vectors(file)
    else:
        assert least_cosine(served_vectors(file), expected) > 0.9999

    back = oracle().SentenceTransformer(str(to_folder(file, "--split-size", "300K")), device="cpu")
    assert relative_error(back.encode(TEXTS), expected) < 1e-5
    assert (back.max_seq_length, back.prompts["query"]) == (200, "Frage: ü ")
    packtool.run("diff", source, file)
    packtool.run("diff", tmp_path / "back", file)


def test_dense_layers_are_kept_whole_by_a_container_and_a_recipe(tmp_path):
    source = save_embedder(EMBEDDING_GEMMA, tmp_path, "mean", (256, 96))
    file, container, small = to_gguf(source), tmp_path / "model.pack", tmp_path / "small.gguf"
    packtool.run("import", source, "-o", container)
    packtool.run("export", container, "-o", tmp_path / "again.gguf")
    packtool.run("diff", file, tmp_path / "again.gguf")
    for pack in (source, file):
        plan = packtool.run("export", pack, "-o", small, "--type", "q5_k_m", "--force")["export"]
        assert [one["type"] for one in plan["tensors"] if "dense" in one["name"]] == ["F32", "F32"]
    assert least_cosine(served_vectors(small), encode(source)) > 0.95


def test_the_converters_dense_layers_come_back(tmp_path):
    source = save_embedder(EMBEDDING_GEMMA, tmp_path, "mean", (224, 96))

    def with_dense_layers(maker):
        start = maker.__init__
        maker.__init__ = lambda *parts, **options: start(
            *parts, **options | {"sentence_transformers_dense_modules": True}
        )

    theirs = converter.convert(source, tmp_path / "theirs.gguf", adjust=with_dense_layers)
    keys, ours = gguf_keys(theirs), gguf_keys(to_gguf(source))
    shared = [key for key in keys if "dense" in key or "pooling" in key]
    assert len(shared) == 5
    assert [ours[key] for key in shared] == [keys[key] for key in shared]
    back = to_folder(theirs)
    tiny_tokenizer(is_encoder=True).save_pretrained(back)
    assert relative_error(encode(back), encode(source)) < 1e-5


def labelled(*labels):
    return {"id2label": dict(enumerate(labels))}


ONE_TYPE = {"type_vocab_size": 1}
BY_MEAN = {"classifier_pooling": "mean"}
CLASSIFIERS = {
    "bert": (BERT, ONE_TYPE | labelled("gut", "schlecht", "übel")),
    "bert-usual-labels": (BERT, ONE_TYPE),
    "roberta": (ROBERTA, ONE_TYPE | labelled("LABEL_0")),
    "xlm-roberta": (ROBERTA.but("", model_type="xlm-roberta"), ONE_TYPE | labelled(*"abcdefghijkl")),
    "modernbert": (MODERNBERT, BY_MEAN | labelled("LABEL_0")),
    "qwen3-one": (QWEN3, labelled("LABEL_0")),
    "qwen3-three": (QWEN3, labelled("yes", "no", "perhaps")),
}


def save_classifier(case, home, settings):
    return save_tiny(case, home / "model", settings, model_class="AutoModelForSequenceClassification")


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_tiny_classifier(name, tmp_path):
    case, settings = CLASSIFIERS[name]
    source = save_classifier(case, tmp_path, settings)
    file = to_gguf(source, "--strict")
    logits, ids = logits_of(source)
    expected = logits
    if case is QWEN3:
        tensor = torch.tensor(logits)
        expected = (tensor.sigmoid() if logits.shape[1] == 1 else tensor.softmax(1)).numpy()
    assert relative_error(pooled(file, ids, logits.shape[1]), expected) < 5e-3
    assert np.abs(served_scores(file) - expected[:, 0]).max() < IN_SERVER * np.abs(expected).max()

    back = to_folder(file)
    assert relative_error(logits_of(back)[0], logits) < 1e-5
    configs = [transformers.AutoConfig.from_pretrained(folder) for folder in (source, back)]
    assert configs[0].id2label == configs[1].id2label
    packtool.run("diff", source, file)


@pytest.mark.parametrize(
    "setting", [{"classifier_pooling": "cls"}, {"classifier_activation": "silu"}], ids=lambda one: min(one)
)
def test_a_modernbert_head_that_only_newer_releases_run(setting, tmp_path):
    source = save_classifier(MODERNBERT, tmp_path, BY_MEAN | labelled("LABEL_0") | setting)
    refusal = packtool.run("export", source, "--to", "gguf", "--dry-run", status=3)
    assert any(min(setting) in item["message"] for item in refusal["findings"] if item["severity"] == "error")
    file = to_gguf(source, "--allow", "ignored-setting")
    logits, ids = logits_of(source)
    assert relative_error(pooled(file, ids, 1), logits) < 2e-3
    assert relative_error(logits_of(to_folder(file))[0], logits) < 1e-5
    usual = logits_of(save_classifier(MODERNBERT, tmp_path / "usual", BY_MEAN | labelled("LABEL_0")))[0]
    found = served_scores(file)
    assert 5 * relative_error(found, usual[:, 0]) < relative_error(found, logits[:, 0])


def test_a_reranker_that_llama_quantize_wrote_comes_back(tmp_path):
    """It writes a head of one row as a vector."""
    source = save_classifier(BERT, tmp_path, ONE_TYPE | labelled("LABEL_0"))
    theirs, ours = tmp_path / "theirs.gguf", tmp_path / "ours.gguf"
    upstream.quantize(to_gguf(source), theirs, "Q8_0")
    expected = logits_of(source)[0]
    assert np.abs(logits_of(to_folder(theirs))[0] - expected).max() < 0.05
    plan = packtool.run("export", theirs, "-o", ours, "--type", "q8_0")["export"]
    assert {one["type"] for one in plan["tensors"] if one["name"].startswith("cls.")} == {"F32"}
    assert np.abs(served_scores(ours) - expected[:, 0]).max() < 0.05


def predict(folder, activation):
    model = oracle().CrossEncoder(str(folder), device="cpu")
    return model.predict([(QUERY, document) for document in DOCUMENTS], activation_fn=activation)


@pytest.mark.parametrize("tied", [True, False], ids=["tied", "untied"])
def test_a_language_model_that_answers_yes_or_no(tied, tmp_path):
    plain = save_tiny(QWEN3, tmp_path / "plain", {"tie_word_embeddings": tied}, chat_template=PAIR_TEMPLATE)
    source = tmp_path / "model"
    prompts = {} if tied else {"prompts": {"query": "Find the town"}, "default_prompt_name": "query"}
    oracle().CrossEncoder(str(plain), device="cpu", **prompts).save(str(source), create_model_card=False)
    expected, file = predict(source, torch.nn.Sigmoid()), to_gguf(source, "--strict")
    assert np.ptp(expected) > 5e-3
    assert np.abs(served_scores(file) - expected).max() < 5e-4
    packtool.run("diff", source, file)

    prompt = gguf_keys(file)["tokenizer.chat_template.rerank"].format(query=QUERY, document=DOCUMENTS[0])
    back = to_folder(file)
    ids = transformers.AutoTokenizer.from_pretrained(back)(prompt, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        assert abs(case_models.load(back)(ids).logits.softmax(1)[0, 0] - expected[0]) < 1e-5
    assert np.abs(served_scores(to_gguf(back, "--strict")) - expected).max() < 5e-4

    assert "qwen3.pooling_type" not in gguf_keys(to_gguf(plain))
    if tied:
        (plain / "chat_template.jinja").write_text("{{ messages[0].content }}")
        asked = to_gguf(plain, "--pooling", "rank", "--force")
        assert np.abs(served_scores(asked) - expected).max() < 5e-4


def test_the_prompt_is_listed_beside_other_named_templates(tmp_path):
    source = save_tiny(QWEN3, tmp_path / "model", chat_template=PAIR_TEMPLATE)
    (source / "additional_chat_templates").mkdir()
    (source / "additional_chat_templates/tool_use.jinja").write_text("{{ messages[0].content }}")
    packtool.run("export", source, "-o", tmp_path / "model.gguf", "--pooling", "rank")
    assert gguf_keys(tmp_path / "model.gguf")["tokenizer.chat_templates"] == ["tool_use", "rerank"]


@pytest.mark.parametrize("case", [NOMIC, EUROBERT], ids=lambda case: case.model_type)
def test_a_classifier_that_llama_cpp_lacks_is_refused(case, tmp_path):
    source = save_classifier(case, tmp_path, {})
    report = packtool.run("export", source, "--to", "gguf", "--dry-run", status=3)
    assert {item["code"] for item in report["findings"] if item["severity"] == "error"} == {"dropped-tensor"}


def test_a_prompt_that_llama_cpp_cannot_render_is_refused(tmp_path):
    template = PAIR_TEMPLATE.replace("<Query>", "<Question>")
    source = save_tiny(QWEN3, tmp_path / "model", chat_template=template)
    arguments = ("export", source, "-o", tmp_path / "model.gguf", "--pooling", "rank")
    assert "chat template" in packtool.run(*arguments, status=3)["findings"][-1]["message"]
    packtool.run(*arguments, "--dry-run", "--set", "tokenizer.chat_template.rerank={query} {document}")
    packtool.run(*arguments, "--dry-run", "--set", "tokenizer.chat_template.rerank={query}", status=2)
    (source / "additional_chat_templates").mkdir()
    (source / "additional_chat_templates/rerank.jinja").write_text("{query}? {document}")
    packtool.run(*arguments, "--strict")
    assert gguf_keys(tmp_path / "model.gguf")["tokenizer.chat_template.rerank"] == "{query}? {document}"


def refusals(*arguments):
    findings = packtool.run("export", *arguments, "--dry-run", status=3)["findings"]
    return [f"{item['code']}: {item['message']}" for item in findings if item["severity"] == "error"]


def test_dense_layers_that_embeddinggemma_lacks_are_refused(tmp_path):
    for name, widths, bias, start, word in (
        ("narrow", (224, 64), False, "not-exportable", "second dense layer"),
        ("biased", (96,), True, "ignored-setting", "bias"),
        ("three", (96, 96, 96), False, "dropped-file", "4_Dense"),
    ):
        source = save_embedder(EMBEDDING_GEMMA, tmp_path / name, "mean", widths, bias=bias)
        found = refusals(source, "--to", "gguf")
        assert found
        assert all(one.startswith(start) and word in one for one in found)


def test_a_head_without_its_pooler_is_refused_both_ways(tmp_path):
    """llama.cpp's converter leaves the pooler out."""
    source = save_classifier(BERT, tmp_path, ONE_TYPE | labelled("LABEL_0"))
    (refusal,) = refusals(converter.convert(source, tmp_path / "theirs.gguf"), "--to", "safetensors")
    assert "part of the head" in refusal
    checkpoint = Checkpoint.read(source)
    del checkpoint.tensors["bert.pooler.dense.bias"]
    (refusal,) = refusals(checkpoint.write(source), "--to", "gguf")
    assert "part of its head" in refusal


def test_a_classifier_that_scores_the_token_before_the_end_is_refused(tmp_path):
    source = save_classifier(QWEN3, tmp_path, labelled("LABEL_0"))
    tokenizer = tiny_tokenizer(is_encoder=True)
    tokenizer.save_pretrained(source)
    packtool.run("export", source, "--to", "gguf", "--dry-run")
    checkpoint = Checkpoint.read(source)
    checkpoint.config["pad_token_id"] = tokenizer.eos_token_id
    (refusal,) = refusals(checkpoint.write(source), "--to", "gguf")
    assert "pad_token_id" in refusal
