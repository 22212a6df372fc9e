"""Tokenizers through `export`, both ways, against llama.cpp, tokenizers, sentencepiece and transformers."""

import json
import shutil

import pytest
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from interop import gguf_keys, packtool, real_models, tiny_models, upstream
from interop import tokenizer_samples as samples
from interop.cache import cached
from interop.tokenizer_packs import codes, to_folder, to_gguf
from interop.tokenizer_samples import ADDED_TEXT, ASCII, ROWS, TEXT, UNSEEN, llama_ids

FAMILIES = (
    *("llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen2_moe", "qwen3_moe"),
    *("phi3", "gemma2", "gemma3_text", "gpt2"),
)
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 20}
SETTINGS = {
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 28},
    "qwen3_moe": EXPERTS | {"norm_topk_prob": True},
    "phi3": {"pad_token_id": 0},
    "gemma3_text": {"sliding_window_pattern": 2},
}


def checkpoint(tmp_path, rows=ROWS, family="llama"):
    tiny = tiny_models.Tiny(family, "tokenizer", tiny_models.TIED | SETTINGS.get(family, {}))

    def make(folder):
        tiny_models.save(tiny, folder, vocab_size=rows, bos_token_id=None, eos_token_id=None)

    return shutil.copytree(cached(f"tokenizers/{family}-{rows}", make, tiny), tmp_path / "checkpoint")


def rebuilt(path):
    return transformers.AutoTokenizer.from_pretrained(to_folder(path)[0])


def sample_text(pre):
    return (ASCII + " zebra" if pre in samples.EXACT_ON_ASCII_ONLY else TEXT + UNSEEN) + ADDED_TEXT


def copy_tokenizer(model, folder, *names):
    source = real_models.published(model)
    for name in ("tokenizer_config.json", *names):
        shutil.copy(source / name, folder)
    return Tokenizer.from_file(str(source / "tokenizer.json"))


@pytest.mark.parametrize("files", [["tokenizer.json"], ["vocab.json", "merges.txt"]], ids=["json", "vocab"])
@pytest.mark.parametrize(
    ("model", "rows"), [(real_models.SMOLLM2, 49152), (real_models.GPT2, 50257)], ids=["smollm2", "gpt2"]
)
def test_a_published_tokenizer_gives_the_same_ids_both_ways(model, rows, files, tmp_path):
    folder = checkpoint(tmp_path, rows, model.family)
    original = copy_tokenizer(model, folder, *files)
    # vocab.json cannot say that SmolLM2 splits digits, and its config names GPT-2's class.
    options = ["--pre", "smollm"] if model is real_models.SMOLLM2 and "vocab.json" in files else ["--strict"]
    path, _ = to_gguf(folder, *options)
    text = f"<|im_start|>user\n{TEXT}<|im_end|>\n<|endoftext|> after"
    expected = original.encode(text).ids
    assert llama_ids(path, text) == expected
    again = rebuilt(path)
    assert again(text).input_ids == expected
    assert again.decode(expected) == text
    assert again.get_vocab() == original.get_vocab()


def assert_same_keys(ours, theirs, but=()):
    """Upstream leaves some flags to llama.cpp's defaults, and adds some that llama.cpp may not know."""
    ours, theirs = gguf_keys.of_tokenizer(ours), gguf_keys.of_tokenizer(theirs)
    for name in theirs.keys() - {"add_sep_token", "clean_spaces", *but}:
        assert ours.get(name) == theirs[name], name
    assert {"model", "pre", "tokens", "token_type"} <= theirs.keys()
    assert ours.keys() - theirs.keys() <= {"add_bos_token", "add_eos_token", "add_space_prefix", *but}


@pytest.mark.parametrize("model", [real_models.SMOLLM2, real_models.GPT2], ids=lambda model: model.name)
def test_a_published_tokenizer_has_the_converters_keys(model, tmp_path):
    path = tmp_path / "model.gguf"
    packtool.run("export", real_models.published(model), "--to", "gguf", "-o", path)
    assert_same_keys(path, real_models.converted(model, "f16"))


def test_the_chat_template_comes_back_from_the_converters_file(tmp_path):
    path = tmp_path / "model.gguf"
    path.symlink_to(real_models.quantized(real_models.SMOLLM2, "Q4_K_M"))
    original = transformers.AutoTokenizer.from_pretrained(real_models.published(real_models.SMOLLM2))
    again = rebuilt(path)
    chat = [{"role": "user", "content": TEXT}]
    prompt = original.apply_chat_template(chat, tokenize=False)
    # Not the original's ids: transformers 5 gives it GPT-2's class, which does not split digits.
    assert again.apply_chat_template(chat).input_ids == llama_ids(path, prompt)
    assert transformers.GenerationConfig.from_pretrained(again.name_or_path).eos_token_id == [2, 0]
    assert (again.bos_token, again.eos_token, again.pad_token) == ("<|im_start|>", "<|im_end|>", "<|im_end|>")


@pytest.mark.parametrize("pre", samples.REGEXES)
def test_each_pre_tokenizer_is_named_and_rebuilt(pre, tmp_path):
    folder = checkpoint(tmp_path)
    original = samples.byte_level(pre, folder)
    path, _ = to_gguf(folder, "--strict")
    assert gguf_keys.of_tokenizer(path)["pre"] == pre
    text = sample_text(pre)
    expected = original.encode(text).ids
    assert llama_ids(path, text) == expected
    again = rebuilt(path)
    assert again(TEXT + text).input_ids == original.encode(TEXT + text).ids
    assert again.decode(expected) == text
    assert len(again) == original.get_vocab_size() < ROWS


def test_the_sample_text_tells_every_pre_tokenizer_from_the_others(tmp_path):
    trained = {pre: samples.byte_level(pre, tmp_path) for pre in samples.REGEXES}
    for pre, tokenizer in trained.items():
        text = sample_text(pre)
        alike = [
            name for name, other in trained.items() if other.encode(text).ids == tokenizer.encode(text).ids
        ]
        assert alike == [pre]


@pytest.mark.parametrize("kind", ["smollm", "qwen2", "sentencepiece"])
@pytest.mark.parametrize("family", FAMILIES)
def test_no_familys_class_overrides_the_rebuilt_tokenizer(family, kind, tmp_path):
    folder = checkpoint(tmp_path, family=family)
    if kind == "sentencepiece":
        samples.sentence_pieces(folder)
    else:
        samples.byte_level(kind, folder)
    path, _ = to_gguf(folder)
    text = f" {TEXT}{UNSEEN}</s> and{ADDED_TEXT}"
    again = rebuilt(path)
    assert again(text).input_ids == llama_ids(path, text)
    assert len(again) < ROWS
    assert again.eos_token in ("</s>", "<|stop|>")


@pytest.mark.parametrize("prefix", [True, False], ids=["prefix", "no-prefix"])
def test_sentencepiece_from_either_file(prefix, tmp_path):
    folder = checkpoint(tmp_path)
    original = samples.sentence_pieces(folder, add_dummy_prefix=prefix)
    text = TEXT + UNSEEN
    expected = original.encode(text, add_bos=True)
    path, _ = to_gguf(folder, "--strict")
    assert llama_ids(path, text) == expected
    again = rebuilt(path)
    assert again(text).input_ids == expected
    assert again.decode(expected, skip_special_tokens=True) == text
    from_model = gguf_keys.of_tokenizer(path)

    # transformers' own conversion, which has a Metaspace step.
    converted = transformers.LlamaTokenizer.from_pretrained(
        folder, add_prefix_space=prefix, add_bos_token=True
    )
    converted.save_pretrained(folder)
    assert converted(text).input_ids == expected
    path, _ = to_gguf(folder, "--strict")
    assert gguf_keys.of_tokenizer(path)["scores"] == from_model["scores"]
    (folder / "tokenizer.model").unlink()
    path, _ = to_gguf(folder, "--strict")
    assert llama_ids(path, text) == expected
    assert rebuilt(path)(text).input_ids == expected


def test_sentencepiece_with_added_tokens_has_the_converters_keys(tmp_path):
    def added(text, *, special):
        return {"content": text, "special": special, "lstrip": False, "rstrip": False, "normalized": False}

    def make(home):
        folder = checkpoint(home)
        samples.sentence_pieces(folder, user_defined_symbols=["<tool>", "▁▁▁▁"])
        decoder = {0: added("<unk>", special=True), 3: added("<tool>", special=False)}
        decoder |= {4: added("▁▁▁▁", special=False), 1101: added("<|im_end|>", special=False)}
        templates = [{"name": "default", "template": "{{ a }}"}, {"name": "tool use", "template": "é\n"}]
        config = {"added_tokens_decoder": decoder, "chat_template": templates, "add_bos_token": True}
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        (folder / "added_tokens.json").write_text(json.dumps({"<extra>": 1100}))
        upstream.convert(folder, home / "model.gguf", "f32")

    home = cached("tokenizers/converted", make, TEXT, ROWS)
    path, _ = to_gguf(shutil.copytree(home / "checkpoint", tmp_path / "checkpoint"), "--strict")
    # Upstream takes no id from tokenizer.model, and llama.cpp's defaults happen to be these.
    assert_same_keys(path, home / "model.gguf", but=("bos_token_id", "eos_token_id", "unknown_token_id"))
    text = f"{TEXT}<tool>a<extra> b<|im_end|>"
    again = rebuilt(path)
    assert again(text).input_ids == llama_ids(path, text)
    assert again.chat_template == {"default": "{{ a }}", "tool_use": "é\n"}


def test_user_defined_pieces_are_found_as_sentencepiece_finds_them(tmp_path):
    folder = checkpoint(tmp_path)
    symbols = ["<start_of_turn>", "\n", "\n\n", "▁▁", "▁▁▁"]
    original = samples.sentence_pieces(folder, add_dummy_prefix=False, user_defined_symbols=symbols)
    text = f"<start_of_turn>user\n{TEXT}"
    path, _ = to_gguf(folder, "--strict")
    assert llama_ids(path, text) == original.encode(text, add_bos=True) == rebuilt(path)(text).input_ids


def test_what_transformers_saves_keeps_its_bos_and_named_templates(tmp_path):
    folder = checkpoint(tmp_path)
    original = samples.byte_level("llama-bpe", folder)
    start = ("<|start|>", original.token_to_id("<|start|>"))
    original.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.TemplateProcessing("<|start|> $A", special_tokens=[start])]
    )
    templates = {"default": "{{ messages }}\n", "tool_use": "{{ tools }}"}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=original, bos_token="<|start|>", eos_token="<|stop|>", chat_template=templates
    ).save_pretrained(folder)
    path, _ = to_gguf(folder, "--strict")
    again = rebuilt(path)
    assert llama_ids(path, TEXT) == original.encode(TEXT).ids == again(TEXT).input_ids
    assert again(TEXT).input_ids[0] == start[1]
    assert again.chat_template == templates


@pytest.mark.parametrize(
    ("model", "trainer"),
    [
        (models.WordPiece, trainers.WordPieceTrainer),
        (models.Unigram, trainers.UnigramTrainer),
        (models.WordLevel, trainers.WordLevelTrainer),
        (models.BPE, trainers.BpeTrainer),
    ],
)
def test_a_splitting_that_no_kind_of_llama_cpps_has_is_refused(model, trainer, tmp_path):
    folder = checkpoint(tmp_path)
    tokenizer = Tokenizer(model())
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.train_from_iterator([TEXT], trainer(vocab_size=500, show_progress=False))
    tokenizer.save(str(folder / "tokenizer.json"))
    path, report = to_gguf(folder, status=3)
    assert codes(report, "error") == ["unsupported-tokenizer"]
    assert not path.exists()


def test_sentencepiece_settings_that_llama_cpp_lacks(tmp_path):
    folder = checkpoint(tmp_path)
    for change in ({"normalization_rule_name": "nmt_nfkc"}, {"remove_extra_whitespaces": True}):
        samples.sentence_pieces(folder, **change)
        assert codes(to_gguf(folder, status=3)[1], "error") == ["ignored-setting"], change
    samples.sentence_pieces(folder, byte_fallback=False, vocab_size=800)
    assert "left-out" in codes(to_gguf(folder)[1], "note")
    for change in ({"model_type": "char"}, {"treat_whitespace_as_suffix": True}):
        samples.sentence_pieces(folder, **change)
        assert codes(to_gguf(folder, status=3)[1], "error") == ["unsupported-tokenizer"], change
