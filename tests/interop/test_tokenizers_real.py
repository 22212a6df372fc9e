"""Published vocabularies of each kind: those on the Hub, and those that llama.cpp ships."""

import json
import shutil

import pytest
import transformers
from tokenizers import Tokenizer

from interop import gguf_keys, llama_source, packtool, real_models
from interop.tokenizer_packs import codes, holder, recorded_ids, to_folder, to_gguf, with_vocabulary
from interop.tokenizer_samples import TEXT, UNSEEN, llama_ids

# The class of each, which the holder's model type cannot give, and its special tokens within a text.
PUBLISHED = {
    "minilm": ("BertTokenizer", "a [MASK] b[SEP]c"),
    "bert-cased": ("BertTokenizer", "a [MASK] b[SEP]c"),
    "bert-multilingual": ("BertTokenizer", "a [MASK] b[SEP]c"),
    "roberta": ("RobertaTokenizer", "a<mask> b</s>c"),
    "xlm-roberta": ("XLMRobertaTokenizer", "a <mask> b</s>c"),
    "t5": ("T5Tokenizer", "a <extra_id_3> b</s>c"),
}


def has_lost_vowels(text):
    return any("\uac00" <= letter <= "\ud7a3" or "\u0900" <= letter <= "\u097f" for letter in text)


def as_model_type(folder, model_type):
    """transformers' tokenizer for the folder, were its model of that type."""
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    return transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("name", PUBLISHED)
def test_an_encoders_tokenizer_gives_the_same_ids_both_ways(name, tmp_path):
    model = real_models.TOKENIZERS[name]
    source = real_models.published(model)
    config = json.loads((source / "config.json").read_text())
    tokenizer_class, special_text = PUBLISHED[name]
    folder = holder(tmp_path, config["vocab_size"])
    settings = json.loads((source / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"tokenizer_class": tokenizer_class}))
    for file in model.tokenizer_files:
        shutil.copy(source / file, folder)
    from_other_files = to_gguf(folder, "--strict")[0].read_bytes()
    shutil.copy(source / "tokenizer.json", folder)
    path, report = to_gguf(folder, "--strict")
    assert path.read_bytes() == from_other_files

    original = Tokenizer.from_file(str(source / "tokenizer.json"))
    original.no_padding()
    original.no_truncation()
    texts = [TEXT + UNSEEN, special_text, *TEXT.split(), *recorded_ids("gpt-2")]
    expected = [original.encode(text).ids for text in texts]
    found = llama_source.tokenize_each(path, texts)
    differing = [text for text, ours, theirs in zip(texts, found, expected, strict=True) if ours != theirs]
    if name == "minilm":
        assert any("Korean" in finding["message"] for finding in report["findings"])
        assert differing
        differing = [text for text in differing if not has_lost_vowels(text)]
    assert differing == []

    again = as_model_type(to_folder(path)[0], config["model_type"])
    assert again(texts).input_ids == expected
    pair, original_pair = again("one", "two"), original.encode("one", "two")
    assert pair.input_ids == original_pair.ids
    assert pair.get("token_type_ids") == (original_pair.type_ids if config["model_type"] == "bert" else None)
    assert again.decode(expected[0], skip_special_tokens=True) == original.decode(expected[0])


@pytest.mark.parametrize(
    "name",
    [
        *("llama-bpe", "qwen2", "qwen35", "starcoder", "mpt", "llama-spm", "phi-3"),
        *("gemma-4", "bert-bge", "nomic-bert-moe", "falcon", "deepseek-coder", "deepseek-llm"),
    ],
)
def test_llama_cpps_own_vocabularies_give_its_recorded_ids(name, tmp_path):
    path = with_vocabulary(name, tmp_path)
    folder, _ = to_folder(path)
    again = Tokenizer.from_file(str(folder / "tokenizer.json"))
    recorded = recorded_ids(name)
    assert len(recorded) > 40 or name == "nomic-bert-moe"
    assert {text: again.encode(text, add_special_tokens=False).ids for text in recorded} == recorded

    text = "<|user|>\n" + "".join(
        letter for letter in TEXT if name != "bert-bge" or not has_lost_vowels(letter)
    )
    text += UNSEEN + "<|end|>\n <|endoftext|> end" + "\n" * 40 + "<|turn>a <|channel>b"
    expected = llama_ids(path, text)
    assert again.encode(text).ids == expected
    # And back: for SentencePiece's BPE the scores now follow from the merges.
    back, _ = to_gguf(folder, "--strict")
    assert llama_ids(back, text) == expected
    assert packtool.run("diff", path, back)["diff"]["deciding"] == []


def test_gemma_4_comes_back_with_the_converters_keys(tmp_path):
    path = with_vocabulary("gemma-4", tmp_path)
    ours, theirs = map(gguf_keys.of_tokenizer, (to_gguf(to_folder(path)[0], "--strict")[0], path))
    # llama.cpp reads no scores for this kind.
    for name in theirs.keys() - {"scores"}:
        assert ours[name] == theirs[name], name


def test_a_vocabulary_that_does_not_say_how_it_splits_is_refused(tmp_path):
    path = with_vocabulary("gpt-neox", tmp_path)
    assert codes(to_folder(path, status=3)[1], "error") == ["dropped-file"]
    assert not list(to_folder(path, "--allow=dropped-file")[0].glob("token*"))
