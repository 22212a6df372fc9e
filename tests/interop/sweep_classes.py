"""Builds a tiny model of every causal, encoder and encoder-decoder class in transformers.

packtool must import each, and export it to safetensors. It takes minutes, so it is no part of CI.
"""

import contextlib
import json
import resource
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from interop import packtool

KINDS = {
    "causal": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    "encoder": modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    "encoder-decoder": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
}
# Layers keep their number, as the lists that describe them do.
SIZES = {
    64: "hidden_size d_model n_embd dim embed_dim embedding_size emb_dim hidden_size_global",
    96: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim ffn_hidden_size dff "
    "shared_expert_intermediate_size intermediate_size_mlp dense_intermediate_size",
    32: "moe_intermediate_size expert_ffn_hidden_size q_lora_rank kv_lora_rank o_lora_rank",
    4: "num_attention_heads num_key_value_heads n_head n_heads num_heads encoder_attention_heads "
    "decoder_attention_heads attention_heads",
    16: "head_dim d_kv",
    8: "num_experts num_local_experts n_routed_experts moe_num_experts",
    2: "num_experts_per_tok moe_topk moe_k",
    1: "n_group topk_group",
    300: "vocab_size vocab_size_per_layer_input",
}
MOST_WEIGHTS = 300_000_000


def shrink(config: Any, sizes: dict[int, str]) -> None:
    stated = config.to_dict()
    if "qk_rope_head_dim" in stated:
        stated.pop("head_dim", None)
    for size, names in sizes.items():
        for name in names.split():
            if type(stated.get(name)) is int and stated[name] > size:
                setattr(config, name, size)
    for name in ("head_dim", "num_key_value_heads"):
        if name in stated and stated[name] is None and 4 in sizes:
            setattr(config, name, 16 if name == "head_dim" else 4)
    for name, value in stated.items():
        if name.endswith(("token_id", "pad_index")) and type(value) is int and value >= 300:
            setattr(config, name, 3)
        if isinstance(getattr(config, name, None), transformers.PreTrainedConfig):
            shrink(getattr(config, name), sizes)


def build(model_type: str, class_name: str, folder: Path) -> bool:
    """A class that does not take the narrow sizes keeps its own width, and has few layers."""
    wide = {size: SIZES[size] for size in (96, 8, 2, 1, 300)}
    for sizes, layers in ((SIZES, {}), (SIZES, {"num_hidden_layers": 4}), (wide, {"num_hidden_layers": 2})):
        with contextlib.suppress(Exception):
            config = transformers.AutoConfig.for_model(model_type, **layers)
            shrink(config, sizes)
            kind = getattr(transformers, class_name)
            if kind.config_class is not type(config):
                config = config.get_text_config(decoder=True)
            with torch.device("meta"):
                weights = sum(parameter.numel() for parameter in kind(config).parameters())
            if weights <= MOST_WEIGHTS:
                kind(config).save_pretrained(folder)
                return True
    return False


def errors_of(*arguments: str | Path) -> list[str]:
    findings = json.loads(packtool.execute(*arguments, "--json").stdout)["findings"]
    return [f"{item['code']}: {item['message']}" for item in findings if item["severity"] == "error"]


def judge(model_type: str, class_name: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "model")
        if not build(model_type, class_name, folder):
            print(f"{class_name}: not built", flush=True)
            return "not built"
        errors = errors_of("import", folder, "-o", Path(name, "model.pack")) or errors_of(
            "export", folder, "--to", "safetensors", "-o", Path(name, "out")
        )
    if errors:
        print(f"{class_name}: {errors[0]}", flush=True)
    return "refused" if errors else "passed"


def main() -> int:
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    counts = {
        kind: Counter(judge(model_type, name) for model_type, name in names.items() if isinstance(name, str))
        for kind, names in KINDS.items()
    }
    print(json.dumps(counts))
    return int(any(count["refused"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
