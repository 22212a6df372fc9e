"""A config's tensors as its publisher names them, from transformers' model on the meta device.

Where experts are stored singly, these tables hold only expert 0, until `with_every_expert`.
"""

import re
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

from interop.case import Config
from interop.published.tables import Stored, Table, renamed

EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")
# Their MTP block is one more layer, as in GLM-4.7-Flash's list of tensors.
MTP_AS_A_LAYER = ("deepseek_v32", "glm4_moe", "glm4_moe_lite", "glm_moe_dsa", "glm5_next")


def text_of(config: Config) -> Config:
    text: Config = config | config.get("text_config", {})
    return text


def expert_count(config: Config) -> int:
    return next((int(text_of(config)[key]) for key in EXPERT_COUNTS if text_of(config).get(key)), 0)


def on_meta_device(folder: Path, config: Config) -> Any:
    name = config["architectures"][0]
    if config["model_type"] == "kimi_k2":
        loaded = transformers.DeepseekV3Config.from_dict(config | {"model_type": "deepseek_v3"})
    else:
        loaded = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config["model_type"] == "qwen3_5_moe_text":
        name = "Qwen3_5MoeForCausalLM"
    with torch.device("meta"):
        if hasattr(transformers, name):
            return getattr(transformers, name)._from_config(loaded)
        has_tower = "vision_config" in config
        return (
            transformers.AutoModelForImageTextToText if has_tower else transformers.AutoModel
        ).from_config(loaded)


def as_saved(model: Any, experts: int) -> Table:
    # Splitting hundreds of experts is slow, so each stack is cut to two.
    state = {
        name: tensor[:2] if ".experts." in name and tensor.dim() == 3 else tensor
        for name, tensor in model.state_dict().items()
        if name not in model.all_tied_weights_keys
    }
    table = {}
    for name, tensor in revert_weight_conversion(model, state).items():
        was_cut = tensor.dim() == 3 and len(tensor) == 2 and re.search("experts|moe", name)
        shape = (experts, *tensor.shape[1:]) if was_cut else tensor.shape
        if ".experts.1." not in name:
            table[name] = Stored("BF16" if tensor.is_floating_point() else "I64", tuple(shape))
    return table


def copy_of_layer(table: Table, having: str, prefix: str) -> Table:
    """The last layer that has such a tensor, under another prefix."""
    found = (re.match(rf"(.*layers\.(\d+)\.){having}", name) for name in table if "vis" not in name)
    old = max(filter(None, found), key=lambda match: int(match[2]))[1]
    return {prefix + name.removeprefix(old): stored for name, stored in table.items() if name.startswith(old)}


def mtp_tensors(table: Table, config: Config) -> Table:
    """transformers has none. Nemotron's names are those that llama.cpp's converter takes."""
    text = text_of(config)
    width, has_block = text.get("hidden_size", 0), text.get("num_nextn_predict_layers")
    norm, joining = Stored("BF16", (width,)), Stored("BF16", (width, 2 * width))
    inputs = {"eh_proj.weight": joining, "enorm.weight": norm, "hnorm.weight": norm}
    if text.get("mtp_num_hidden_layers"):
        norms = (f"mtp.{name}.weight" for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"))
        block = copy_of_layer(table, "self_attn", "mtp.layers.0.")
        return block | dict.fromkeys(norms, norm) | {"mtp.fc.weight": joining}
    if has_block and config["model_type"] == "nemotron_h":
        return (
            copy_of_layer(table, "mixer.q_proj", "mtp.layers.0.")
            | copy_of_layer(table, "mixer.experts", "mtp.layers.1.")
            | {f"mtp.layers.0.{name}": stored for name, stored in inputs.items()}
            | {"mtp.layers.1.final_layernorm.weight": norm}
        )
    if has_block and config["model_type"] in MTP_AS_A_LAYER:
        body = "model.language_model" if "text_config" in config else "model"
        prefix = f"{body}.layers.{text['num_hidden_layers']}."
        having = "self_attn.indexer" if "index_topk" in text else "self_attn"
        # GLM-5.3-Flash's list of unquantised modules has no hyper-connections in this block.
        block = {
            name: stored
            for name, stored in copy_of_layer(table, having, prefix).items()
            if ".hc_" not in name
        }
        return block | {
            prefix + name: stored for name, stored in (inputs | {"shared_head.norm.weight": norm}).items()
        }
    return {}


def unused_keys_and_values(table: Table, config: Config) -> Table:
    """Gemma 4's release has them in the layers that share another's, as its GGUF file's count shows."""
    text, unused = text_of(config), {}
    types = text.get("layer_types", [])
    for number in range(len(types) - text.get("num_kv_shared_layers", 0), len(types)):
        for part in ("k_proj", "v_proj", "k_norm"):
            name = f"model.language_model.layers.{{}}.self_attn.{part}.weight"
            unused[name.format(number)] = table[name.format(types.index(types[number]))]
    return unused


def with_experts_fused(table: Table, experts: int) -> Table:
    fused = {}
    for name, stored in table.items():
        stack, _, matrix = name.partition(".experts.0.")
        if not matrix:
            fused[name] = stored
        elif matrix == "down_proj.weight":
            width, inner = stored.shape
            fused[f"{stack}.experts.down_proj"] = Stored("BF16", (experts, width, inner))
            fused[f"{stack}.experts.gate_up_proj"] = Stored("BF16", (experts, 2 * inner, width))
    return fused


def with_experts_apart(table: Table, *, input_major: bool) -> Table:
    """As quantisers store them, which take only linear layers."""
    apart = {}
    for name, stored in table.items():
        stack, _, matrix = name.partition(".experts.")
        if matrix == "down_proj":
            width, inner = stored.shape[:0:-1] if input_major else stored.shape[1:]
            apart[f"{stack}.experts.0.down_proj.weight"] = Stored("BF16", (width, inner))
            for half in ("gate", "up"):
                apart[f"{stack}.experts.0.{half}_proj.weight"] = Stored("BF16", (inner, width))
        elif matrix != "gate_up_proj":
            apart[name] = stored
    return apart


def as_mlx_names(table: Table, config: Config) -> Table:
    """mlx-lm stacks the experts, cuts kv_b_proj by head, keeps kernels with channels last, and drops MTP."""
    text, named = text_of(config), {}
    table = renamed(table, "model.language_model.", "language_model.model.")
    for name, stored in renamed(table, "model.visual.", "vision_tower.").items():
        if ".experts.0." in name:
            named[name.replace("experts.0", "switch_mlp")] = Stored(
                "BF16", (expert_count(config), *stored.shape)
            )
        elif "kv_b_proj" in name:
            heads, rank = text["num_attention_heads"], text["kv_lora_rank"]
            named[name.replace("kv_b_proj", "embed_q")] = Stored(
                "BF16", (heads, rank, text["qk_nope_head_dim"])
            )
            named[name.replace("kv_b_proj", "unembed_out")] = Stored(
                "BF16", (heads, text["v_head_dim"], rank)
            )
        elif len(stored.shape) > 2:
            named[name] = Stored("BF16", (stored.shape[0], *stored.shape[2:], stored.shape[1]))
        elif not name.startswith("mtp."):
            named["language_model." + name if name.startswith("lm_head") else name] = stored
    return named


def unquantised(folder: Path, config: Config) -> Table:
    kind, experts = config["model_type"], expert_count(config)
    table = as_saved(on_meta_device(folder, config), experts)
    if kind == "kimi_k25":
        # transformers gives the decoder's layers the name that only the tower's have in the release.
        table = renamed(table, "language_model.model.blocks.", "language_model.model.layers.")
    if config["architectures"] == ["Qwen3_5MoeForConditionalGeneration"] and kind.endswith("_text"):
        table = {
            re.sub(r"^model\.(?!language)", "model.language_model.", name): one for name, one in table.items()
        }
    if kind == "gemma4":
        table |= unused_keys_and_values(table, config)
    mtp = mtp_tensors(table, config)
    is_quantised = "quantization_config" in text_of(config)
    if kind in ("llama4", "mistral3") and is_quantised:
        table = with_experts_apart(table, input_major=kind == "llama4")
    if config["architectures"] == ["Qwen3_5MoeForCausalLM"]:
        table = with_experts_fused(table, experts)
    return as_mlx_names(table | mtp, config) if "quantization" in config else table | mtp


def with_every_expert(table: Table, config: Config) -> Table:
    whole = {}
    for name, stored in table.items():
        stack, _, matrix = name.partition(".experts.0.")
        if matrix:
            whole.update(
                {f"{stack}.experts.{number}.{matrix}": stored for number in range(expert_count(config))}
            )
        else:
            whole[name] = stored
    return whole
