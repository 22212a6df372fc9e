"""A multilingual text, tokenizers that upstream's libraries train on it, and llama.cpp's ids."""

import json
import subprocess
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from interop import upstream

ASCII = (
    "The quick brown fox doesn't jump; IT'S what we've SEEN, and they'll say I'm right.\n"
    "In 1999 there were 1234567 of them, at $3.14159 each (or 22/7), up 100%!\n\n\n"
    "def camelCaseName(HTTPServer):\n    if x >= 0x1F:\r\n\t\treturn a/b  # why?/\n"
    "   three leading,  two inner and three trailing   \n"
    "see https://example.org/a_b?c=d&e=.net#top ... --flag [PAD5] <b>bold</b>" + " " * 37 + "end\n"
)
TEXT = ASCII + (
    "Größere Straßen führen über die Brücke. Ça coûte très cher, señor; İstanbul'da Ærø.\n"
    "Съешь же ещё этих мягких французских булок. Ελληνικά: καλημέρα κόσμε.\n"
    "今日は良い天気ですね。カタカナとひらがな、漢字１２３。我们在北京学习中文。안녕하세요 세계\n"
    "مرحبا بالعالم ١٢٣٤ שלום עולם नमस्ते दुनिया, हिन्दी में लिखा। สวัสดีชาวโลก Tiếng Việt\n"
    "🙂🚀 👩‍👩‍👧 🇯🇵 ½ ² ∑ → “quoted” — done\u00a0now\u3000here"
)
UNSEEN = " unseen: ᚠᚢᚦ \U0001d518\U0001d52b ꙮ zebra"

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_CASED = (f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*")
_LLAMA3 = (_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _SIGNS + r"[\r\n]*", _SPACES)

# For each name, the regexes, each as its alternatives.
REGEXES: dict[str, list[tuple[str, ...]]] = {
    "gpt-2": [],
    "smollm": [],
    "llama-bpe": [_LLAMA3],
    "dbrx": [_LLAMA3],
    "qwen2": [(_CONTRACTION, _LEAD + r"\p{L}+", r"\p{N}", _SIGNS + r"[\r\n]*", _SPACES)],
    "qwen35": [
        (_CONTRACTION, _LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", _SPACES)
    ],
    "tekken": [(*_CASED, r"\p{N}", _SIGNS + r"[\r\n/]*", _SPACES)],
    "gpt-4o": [
        (*(f"{word}{_CONTRACTION}?" for word in _CASED), r"\p{N}{1,3}", _SIGNS + r"[\r\n/]*", _SPACES)
    ],
    # DeepSeek's file has the line breaks themselves, not their escapes.
    "deepseek-v3": [
        (r"\p{N}{1,3}",),
        ("[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",),
        (
            r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+""",
            "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+",
            " ?[\\p{P}\\p{S}]+[\r\n]*",
            "\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
        ),
    ],
}
# llama.cpp approximates their classes of letters.
EXACT_ON_ASCII_ONLY = ("tekken", "gpt-4o")
ADDED_TEXT = "<|start|>user\nHi<|stop|> <think> so</think>"
ROWS = 1400


def byte_level(pre: str, folder: Path) -> Tokenizer:
    """Trained with no splitting, so its merges cross any boundary that a wrong name fails to draw."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=pre in ("llama-bpe", "tekken")))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=ROWS - 100, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([TEXT[at : at + 9] for at in range(len(TEXT))], trainer)
    # A word that no merge makes, which only ignore_merges finds.
    described = json.loads(tokenizer.to_str())
    described["model"]["vocab"]["Ġzebra"] = len(described["model"]["vocab"])
    tokenizer = Tokenizer.from_str(json.dumps(described))

    steps: list[Any] = [pre_tokenizers.Split(Regex("|".join(parts)), "isolated") for parts in REGEXES[pre]]
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not steps)
    if pre == "smollm":
        steps.append(pre_tokenizers.Digits(individual_digits=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last]) if steps else last
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|start|>", "<|stop|>"])
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"bos_token": "<|start|>", "eos_token": "<|stop|>"})
    )
    return tokenizer


def sentence_pieces(folder: Path, **changes: Any) -> Any:
    """By default with the settings that Llama 2 was trained with."""
    settings = {
        "model_type": "bpe",
        "vocab_size": 1100,
        "byte_fallback": True,
        "character_coverage": 1.0,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "split_digits": True,
        "minloglevel": 2,
    }
    path = folder / "tokenizer.model"
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXT.splitlines()), model_writer=file, **settings | changes
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def llama_ids(model: Path, text: str) -> list[int]:
    """With a BOS if the file asks for one."""
    prompt = model.with_suffix(".txt")
    prompt.write_bytes(text.encode())
    command = [str(upstream.ORACLES / "bin/llama-tokenize"), "-m", str(model), "-f", str(prompt)]
    done = subprocess.run([*command, "--ids", "--no-escape"], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    ids: list[int] = json.loads(done.stdout)
    return ids
