"""The table of pre-tokenizers, and the vocabularies that are stored as ranks, against llama.cpp."""

import base64
import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
from tokenizers import Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.integrations.mistral.tokenizer import MistralConverter

from interop import gguf_keys, llama_source, packtool, upstream
from interop import tokenizer_samples as samples
from interop.tokenizer_packs import holder, to_folder, to_gguf
from interop.tokenizer_samples import ASCII, ROWS, TEXT, UNSEEN

TABLE = json.loads((Path(__file__).parents[2] / "formats/tokenizer/pre_tokenizers.json").read_text())
NAMES = {name: row for row in TABLE["pre_tokenizers"] for name in (row["name"], *row.get("aliases", []))}
# llama.cpp's names that are not byte-level BPE, or whose tokenizer.json is not known.
NOT_IN_TABLE = {
    *("default", "gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe", "domyn-small", "whitespace"),
    *("soprano", "flint", "youtu", "chameleon", "superbpe", "nemotron-3.5-embed", "zonos3"),
}
FULL_TEXT = TEXT + UNSEEN + " 123456 12345abc (a|b) [c] a\u200cb a\n \n\n  b  \r\n\r\nc ;\n\n/ d"
# For the rows that say where llama.cpp differs, a text without that.
NARROWER_TEXTS = {
    "tiny_aya": ASCII.lower().replace("0x1f", "") + " zebra",
    "kimi-k2": ASCII.lower() + "今日は良い天気ですね。 zebra",
    "deepseek-llm": re.sub(r"(\d)\d+|\u3000", r"\1", FULL_TEXT),
    "deepseek-coder": FULL_TEXT.replace("\u3000", " "),
    "falcon": ASCII.replace(" 1", " x1").replace(" 22", "").replace(" 0x", "") + " zebra",
    "afmoe": re.sub("[\u0e00-\u0e7f]", "", FULL_TEXT),
    "laguna": FULL_TEXT.replace("\r", ""),
}


@pytest.fixture(scope="module")
def unsplit(tmp_path_factory):
    """Its merges cross any boundary that a wrong regex fails to draw, and one token has no merge."""
    folder = holder(tmp_path_factory.mktemp("unsplit"), ROWS)
    samples.byte_level("gpt-2", folder)
    return to_gguf(folder)[0]


def test_the_table_has_llama_cpps_names():
    source = (upstream.SOURCE / "llama.cpp/src/llama-vocab.cpp").read_text()
    assert set(re.findall(r'tokenizer_pre == "(.*?)"', source)) == NAMES.keys() | NOT_IN_TABLE
    packaged = (upstream.ORACLES / "lib/libllama.so").read_bytes()
    for row in TABLE["pre_tokenizers"]:
        assert (f"{row['name']}\0".encode() not in packaged) == row.get("recent", False), row["name"]


@pytest.mark.parametrize("name", NAMES)
def test_each_name_splits_as_its_steps_do(name, unsplit, tmp_path):
    row = NAMES[name]
    path = tmp_path / "named.gguf"
    packtool.run("export", unsplit, "-o", path, f"--pre={name}", "--allow=ignored-setting")
    folder, _ = to_folder(path)
    text = NARROWER_TEXTS.get(row["name"], FULL_TEXT)
    assert "differs" in row or text == FULL_TEXT
    assert (
        llama_source.tokenize(path, text)
        == Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    )


def trained_ranks(folder):
    """The bytes of each token, by rank."""
    vocabulary = samples.byte_level("gpt-2", folder).get_vocab(with_added_tokens=False)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    del vocabulary["Ġzebra"]
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    return [bytes(map(byte_of.get, token)) for token in sorted(vocabulary, key=vocabulary.get)]


def tiktoken_ids(word, ranks):
    """tiktoken's rule: join the neighbours that make the lowest rank, until none make a token."""
    parts = [word] if word in ranks else [bytes([byte]) for byte in word]
    while pairs := [(ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]:
        at = min(pairs)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return [ranks[part] for part in parts]


def test_kimis_ranks_merge_as_in_tiktoken(tmp_path):
    folder = holder(tmp_path, ROWS)
    tokens = trained_ranks(folder)
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens)]
    (folder / "tiktoken.model").write_text("".join(lines))
    config = {
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "added_tokens_decoder": {len(tokens) + 1: {"content": "[EOS]", "special": True}},
        "eos_token": "[EOS]",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    path, _ = to_gguf(folder, "--strict")
    again = Tokenizer.from_file(str(to_folder(path)[0] / "tokenizer.json"))
    ranks = {token: rank for rank, token in enumerate(tokens)}

    def expected(text):
        spans = [span for _, span in again.pre_tokenizer.pre_tokenize_str(text)]
        return [id_ for start, end in spans for id_ in tiktoken_ids(text[start:end].encode(), ranks)]

    assert again.encode(FULL_TEXT).ids == expected(FULL_TEXT)
    text = NARROWER_TEXTS["kimi-k2"]
    assert llama_source.tokenize(path, text + "[EOS]") == [*expected(text), len(tokens) + 1]


def test_tekken_json_gives_the_ids_of_transformers_converter(tmp_path):
    folder = holder(tmp_path, ROWS)
    tokens = trained_ranks(folder)
    described = {
        "config": {
            "pattern": "|".join(samples.REGEXES["tekken"][0]),
            "default_vocab_size": len(tokens) - 50,
            "default_num_special_tokens": 10,
        },
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
            for rank, token in enumerate(tokens)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": text} for rank, text in enumerate(["<unk>", "<s>", "</s>", "[INST]"])
        ],
    }
    (folder / "tekken.json").write_text(json.dumps(described))
    path, _ = to_gguf(folder, "--strict")
    assert gguf_keys.of_tokenizer(path)["pre"] == "tekken"
    text = f"[INST]{FULL_TEXT}</s><SPECIAL_7>"
    original = MistralConverter(str(folder / "tekken.json")).converted()
    assert llama_source.tokenize(path, text) == [1, *original.encode(text).ids]
