"""Small random models of each family, built and saved by transformers itself."""

import string
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers

from interop import upstream
from interop.cache import cached

# No two dimensions are equal, so a rule that uses the wrong one cannot pass.
LLAMA_SIZES = {
    "vocab_size": 101,
    "hidden_size": 48,
    "intermediate_size": 88,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 37,
}
GPT2_SIZES = {"vocab_size": 101, "n_embd": 48, "n_layer": 3, "n_head": 6, "n_positions": 37}
TOKEN_IDS = {"bos_token_id": 1, "eos_token_id": 2}
TIED, UNTIED = {"tie_word_embeddings": True}, {"tie_word_embeddings": False}


@dataclass(frozen=True)
class Tiny:
    family: str
    variant: str
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.family}-{self.variant}"


# Of each family, the variant with the most kinds of tensor.
FULLEST = (
    Tiny("llama", "biases", UNTIED | {"head_dim": 14, "attention_bias": True, "mlp_bias": True}),
    Tiny("mistral", "wide-heads", UNTIED | {"head_dim": 14}),
    Tiny("qwen2", "untied", UNTIED),
    Tiny("qwen3", "biases", UNTIED | {"head_dim": 14, "attention_bias": True}),
    Tiny("gpt2", "untied", UNTIED | {"n_inner": 88}),
)
MODELS = (
    *FULLEST,
    Tiny("llama", "tied", TIED),
    Tiny("llama", "untied", UNTIED),
    Tiny("llama", "attention-bias", TIED | {"attention_bias": True}),
    Tiny("llama", "mlp-bias", TIED | {"mlp_bias": True}),
    Tiny("llama", "multi-head", TIED | {"num_key_value_heads": 6}),
    Tiny("mistral", "tied", TIED),
    Tiny("qwen2", "tied", TIED),
    Tiny("qwen2", "wide-heads", TIED | {"head_dim": 14}),
    Tiny("qwen3", "tied", TIED | {"head_dim": 14}),
    Tiny("gpt2", "tied", TIED),
)


def save(model: Tiny, folder: Path, *, max_shard_size: str = "1GB", **overrides: Any) -> Path:
    sizes = GPT2_SIZES if model.family == "gpt2" else LLAMA_SIZES
    config = transformers.AutoConfig.for_model(model.family, **sizes | TOKEN_IDS | model.settings | overrides)
    built = transformers.AutoModelForCausalLM.from_config(config)
    # Norms and biases start out constant, which would hide a swap between them.
    generator = torch.Generator().manual_seed(1)
    for parameter in built.parameters():
        torch.nn.init.normal_(parameter, generator=generator)
    built.save_pretrained(folder, max_shard_size=max_shard_size)
    return folder


def converted(model: Tiny) -> tuple[Path, Path]:
    """A Llama-shaped checkpoint and its F32 GGUF file."""

    def make(folder: Path) -> None:
        checkpoint = save(model, folder / "checkpoint")
        # The converter demands a tokenizer, and takes any SentencePiece model.
        with (checkpoint / "tokenizer.model").open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter([string.ascii_letters]),
                model_type="char",
                model_writer=file,
                minloglevel=2,
            )
        upstream.convert(checkpoint, folder / "model.gguf", "f32")

    folder = cached(f"tiny/{model.name}", make, model, LLAMA_SIZES)
    return folder / "checkpoint", folder / "model.gguf"
