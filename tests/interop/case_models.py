"""Builds a case's random model in transformers, and runs it."""

import copy
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from interop.case import IDS, Case, Config


def matches(pattern: str, name: str) -> bool:
    return bool(pattern and re.search(pattern, name))


def fields_of(config_class: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(config_class)}


def text_settings(case: Case, config_class: Any) -> Config:
    known = fields_of(config_class) | set(config_class.attribute_map)
    if "rope_parameters" in known and "rope_parameters" not in case.settings:
        known.add("rope_theta")
    # A size gives way to a setting that is its alias.
    stated = {config_class.attribute_map.get(key, key) for key in case.settings}
    sizes = {
        key: value
        for key, value in case.sizes.items()
        if key in known and config_class.attribute_map.get(key, key) not in stated
    }
    return copy.deepcopy(sizes | case.settings)


def configure(case: Case) -> Any:
    config_class = transformers.CONFIG_MAPPING[case.built_as or case.model_type]
    if case.outer is None:
        return config_class(**text_settings(case, config_class))
    if "model_type" in case.settings:
        text = text_settings(case, transformers.CONFIG_MAPPING[case.settings["model_type"]])
    else:
        text = text_settings(case, type(config_class().text_config))
    tied = {key: text[key] for key in {"tie_word_embeddings"} & text.keys() & fields_of(config_class)}
    return config_class(text_config=text, **tied | copy.deepcopy(case.outer))


def instantiate(case: Case, config: Any) -> Any:
    usual = "AutoModelForCausalLM" if case.outer is None else "AutoModelForImageTextToText"
    maker = getattr(transformers, case.model_class or ("AutoModel" if case.encoder else usual))
    create = getattr(maker, "from_config", None) or maker._from_config
    return create(config, attn_implementation="eager", experts_implementation="eager").eval()


def randomise(case: Case, model: Any) -> None:
    """Norms, biases and the like start out constant, which would hide a swap. Activations stay near 1."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point() or tensor.numel() == 0 or tensor.isinf().all():
            continue
        first = tensor.flatten()[0].item()
        centre = first if (tensor == first).all() else 0
        if tensor.dim() <= 1 and name.endswith("weight") and case.gains_around is not None:
            centre = case.gains_around
        if tensor.dim() == 3 and "conv" in name:
            spread = 0.4
        else:
            spread = 0.2 if tensor.dim() <= 1 or centre else case.spread
        # Multiples of 2^-16, to which 1 can be added exactly. Adding 0 clears the sign of a zero.
        tensor.normal_(centre, spread).mul_(2**16).round_().add_(0).div_(2**16)


def build(case: Case, config: Any = None) -> Any:
    torch.manual_seed(1)
    model = instantiate(case, config or configure(case))
    with torch.no_grad():
        randomise(case, model)
        if case.prepare:
            case.prepare(model)
    return model


def save(case: Case, folder: Path, **options: Any) -> Path:
    """As transformers spells it."""
    build(case).save_pretrained(folder, **case.save_options | options)
    return folder


def load(folder: Path, *, missing: str = "", unexpected: str = "", **options: Any) -> Any:
    """Fails if transformers misses a tensor or has no place for one, but for those with these patterns."""
    names = json.loads((folder / "config.json").read_text()).get("architectures")
    maker = getattr(transformers, names[0] if names else "AutoModelForCausalLM")
    model, loading = maker.from_pretrained(
        folder,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
        **options,
    )
    for kind, pattern in (("missing_keys", missing), ("unexpected_keys", unexpected)):
        loading[kind] = sorted(name for name in loading[kind] if not matches(pattern, name))
    faults = {kind: list(names)[:6] for kind, names in loading.items() if names}
    assert not faults, f"transformers loads {folder} with {faults}"
    return model.eval()


def run(model: Any, ids: list[int], *, encoder: bool = False) -> tuple[NDArray[np.float32], Any]:
    """The logits and the cache, or an encoder's hidden states."""
    with torch.no_grad():
        if encoder:
            return model.base_model(input_ids=torch.tensor([ids])).last_hidden_state[0].numpy(), None
        output = model(input_ids=torch.tensor([ids]), use_cache=True)
    return output.logits[0].numpy(), output.get("past_key_values", output.get("cache_params"))


def run_with_tabled_gelu(model: Any, ids: list[int], *, encoder: bool = False) -> NDArray[np.float32] | None:
    """llama.cpp looks GELU up in a table from f16 to f16. A model without GELU gives None."""
    hooks = []
    for module in model.modules():
        if "GELU" in type(module).__name__:
            hooks.append(module.register_forward_pre_hook(lambda _, inputs: (inputs[0].half().float(),)))
            hooks.append(module.register_forward_hook(lambda _, __, output: output.half().float()))
    values = run(model, ids, encoder=encoder)[0] if hooks else None
    for hook in hooks:
        hook.remove()
    return values


def logits(folder: Path, ids: list[int] = IDS) -> NDArray[np.float32]:
    return run(load(folder, dtype=torch.float32), ids)[0]


def relative_error(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """Infinite if a value is NaN. Logits that both sides mask with -inf do not count."""
    assert found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}"
    counted = ~(np.isneginf(found) & np.isneginf(expected))
    error = np.abs(found[counted] - expected[counted]).max() / np.abs(expected[counted]).max()
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def count_cache(cache: Any) -> tuple[int, int]:
    """The values of keys and values, and of recurrent state, as docs/families.md defines them."""
    values = state = 0
    for layer in cache.layers:
        states = getattr(layer, "recurrent_states", {}).values()
        state += sum(one.numel() for one in states if one is not None)
        if getattr(layer, "keys", None) is None or layer.keys.numel() == 0:
            continue
        tokens = layer.keys.shape[2]
        if hasattr(layer, "sliding_window"):
            # Between steps a full window lacks the query's own token.
            tokens = min(layer.cumulative_length, tokens + 1)
        values += tokens * (layer.keys[:, :, 0].numel() + layer.values[:, :, 0].numel())
    return values, state
