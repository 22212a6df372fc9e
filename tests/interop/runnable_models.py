"""Small random models that llama.cpp can run as transformers does, and transformers' logits for them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

# No two are equal, nor are the attention's widths. Rows are whole blocks of 32.
SIZES = {
    "vocab_size": 101,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 3e-3,
    "rope_theta": 700.0,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
GPT2_SIZES = {"vocab_size": 101, "n_embd": 96, "n_inner": 160, "n_layer": 3, "n_head": 6, "n_positions": 64}
IDS = [int(id_) for id_ in np.random.default_rng(1).integers(3, 101, 40)]

WIDE = {"head_dim": 32}
# More than ten, so that the experts' numbers sort differently as text.
QWEN_EXPERTS = {"num_experts": 11, "num_experts_per_tok": 4, "moe_intermediate_size": 64}
GEMMA = WIDE | {"query_pre_attn_scalar": 32, "sliding_window": 7, "tie_word_embeddings": True}
GEMMA3 = GEMMA | {"rope_local_base_freq": 90.0}
LINEAR = {"rope_type": "linear", "factor": 2.5}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


def longrope(pairs: int, original: int, **more: float) -> dict[str, Any]:
    lists = {
        "short_factor": np.linspace(1, 2, pairs).tolist(),
        "long_factor": np.linspace(3, 9, pairs).tolist(),
    }
    scaling = {"rope_type": "longrope", "original_max_position_embeddings": original, **lists, **more}
    return {"rope_scaling": scaling, "original_max_position_embeddings": original}


@dataclass(frozen=True)
class Runnable:
    family: str
    variant: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.family}-{self.variant}"

    @property
    def tolerance(self) -> float:
        """Relative to the largest logit. GELU's rounding to f16 magnifies each small difference."""
        return 4e-4 if self.family.startswith(("gemma", "gpt2")) else 2e-6


MODELS = (
    Runnable("llama", "biases", WIDE | {"attention_bias": True, "mlp_bias": True}),
    Runnable("llama", "tied", {"tie_word_embeddings": True}),
    Runnable("llama", "linear", {"rope_scaling": LINEAR}),
    Runnable("llama", "llama3", {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64}}),
    Runnable("llama", "odd-llama3", {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 77}}),
    Runnable("llama", "yarn", {"rope_scaling": YARN}),
    Runnable("llama", "longrope", longrope(8, 512, factor=2.0)),
    Runnable("mistral", "wide-heads", WIDE | {"sliding_window": None}),
    Runnable("mixtral", "wide-heads", WIDE | {"num_local_experts": 11, "num_experts_per_tok": 3}),
    Runnable("qwen2", "untied"),
    Runnable("qwen2", "yarn-attention", {"rope_scaling": YARN | {"attention_factor": 1.4}}),
    Runnable("qwen3", "wide-heads", WIDE),
    Runnable("qwen3", "both-directions", WIDE | {"is_causal": False}),
    Runnable("qwen3", "yarn-mscale", WIDE | {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    Runnable("qwen2_moe", "untied", QWEN_EXPERTS | {"shared_expert_intermediate_size": 128}),
    Runnable(
        "qwen2_moe",
        "tied",
        QWEN_EXPERTS | {"shared_expert_intermediate_size": 128, "tie_word_embeddings": True},
    ),
    Runnable("qwen3_moe", "wide-heads", WIDE | QWEN_EXPERTS | {"norm_topk_prob": True}),
    Runnable("phi3", "plain"),
    Runnable("phi3", "short-rope", longrope(8, 512)),
    Runnable("phi3", "long-rope", longrope(8, 32)),
    Runnable("phi3", "partial-rope", longrope(6, 32) | {"partial_rotary_factor": 0.75}),
    Runnable("gemma2", "capped", GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 5.0}),
    Runnable("gemma2", "uncapped", GEMMA | {"attn_logit_softcapping": None, "final_logit_softcapping": None}),
    Runnable("gemma3_text", "scaled", GEMMA3 | {"rope_scaling": LINEAR, "num_hidden_layers": 7}),
    Runnable(
        "gemma3_text", "period-3", GEMMA3 | {"sliding_window_pattern": 3, "final_logit_softcapping": 5.0}
    ),
    Runnable("gpt2", "tied", {"layer_norm_epsilon": 3e-3}),
    Runnable("gpt2", "untied", {"tie_word_embeddings": False}),
)


def configure(model: Runnable) -> Any:
    sizes = GPT2_SIZES | {"bos_token_id": 1, "eos_token_id": 2} if model.family == "gpt2" else SIZES
    return transformers.AutoConfig.for_model(model.family, **json.loads(json.dumps(sizes | model.settings)))


def randomise(built: Any, gains_around: float) -> None:
    """Norms and biases start out constant, which would hide a swap. Activations stay near 1."""
    generator = torch.Generator().manual_seed(1)
    for name, parameter in built.named_parameters():
        is_gain = parameter.dim() == 1 and name.endswith("weight")
        spread = 0.2 if parameter.dim() == 1 else 0.08
        torch.nn.init.normal_(parameter, gains_around if is_gain else 0, spread, generator=generator)


def save(model: Runnable, folder: Path, **options: Any) -> Path:
    built = transformers.AutoModelForCausalLM.from_config(configure(model))
    randomise(built, 0 if model.family.startswith("gemma") else 1)
    built.save_pretrained(folder, **options)
    return folder


def load(folder: Path, **options: Any) -> Any:
    """Fails if transformers misses a tensor, or meets one that it has no place for."""
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True, **options
    )
    assert not any(loading.values()), loading
    return model.eval()


def logits(folder: Path, ids: list[int] = IDS, *, tabled_gelu: bool = False) -> NDArray[np.float32]:
    """llama.cpp looks GELU up in a table from f16 to f16, which alone moves these logits by up to 5e-4."""
    model = load(folder, dtype=torch.float32)
    for module in model.modules():
        if tabled_gelu and "GELU" in type(module).__name__:
            module.register_forward_pre_hook(lambda _, inputs: (inputs[0].half().float(),))
            module.register_forward_hook(lambda _, __, output: output.half().float())
    with torch.no_grad():
        values: NDArray[np.float32] = model(torch.tensor([ids])).logits[0].numpy()
    return values


def relative_error(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    assert found.shape == expected.shape
    return float(np.abs(found - expected).max() / np.abs(expected).max())
