"""Dense decoders with RMS norms: SmolLM3, OLMo 2 and 3, Hunyuan, ERNIE, EXAONE, Seed, Apertus and Arcee."""

import math
from typing import Any

import torch

from interop.case import REORDERED, SIZES, Case, Checkpoint, Config, Refused
from interop.families.classic import LINEAR, LLAMA3, TIED, WIDE, YARN

WINDOW: Config = {"sliding_window": 7, "num_hidden_layers": 5}
SHORT_LLAMA3 = LLAMA3 | {"original_max_position_embeddings": 64}
OLMO3_YARN = YARN | {"attention_factor": 1 + 0.1 * math.log(4), "beta_fast": 32.0, "beta_slow": 1.0}
# llama.cpp knows some models by their 64 layers, over which rounding adds up.
DEEP = SIZES | {"num_hidden_layers": 64, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}


def olmo3_ropes(local_base: float = 700.0, **scaling: Any) -> Config:
    ropes = {
        "full_attention": {"rope_type": "default", "rope_theta": 700.0} | scaling,
        "sliding_attention": {"rope_type": "default", "rope_theta": local_base},
    }
    return {"rope_parameters": ropes}


def with_one_rope(checkpoint: Checkpoint) -> None:
    scaling = checkpoint.config.pop("rope_parameters")["full_attention"]
    checkpoint.config |= {"rope_theta": scaling.pop("rope_theta"), "rope_scaling": scaling}


def as_baidu_fuses(checkpoint: Checkpoint) -> None:
    checkpoint.config["architectures"] = ["Ernie4_5_ForCausalLM"]
    tensors = checkpoint.tensors
    for whole, parts in (("qkv", ("q", "k", "v")), ("up_gate", ("gate", "up"))):
        first = f".{parts[0]}_proj"
        for name in [name for name in tensors if first in name]:
            pieces = [tensors.pop(name.replace(first, f".{part}_proj")) for part in parts]
            tensors[name.replace(first, f".{whole}_proj")] = torch.cat(pieces)


def as_exaone_4_5(checkpoint: Checkpoint) -> None:
    checkpoint.text_config.update(
        model_type="exaone4_5_text", sliding_window_pattern="LLLG", num_nextn_predict_layers=1
    )
    width = checkpoint.text_config["hidden_size"]
    checkpoint.add_like("model.language_model.layers.0.", "mtp.layers.0.")
    checkpoint.add("mtp.fc.weight", width, 2 * width)
    for norm in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
        checkpoint.add(f"mtp.{norm}.weight", width)


SMOLLM3 = Case("smollm3", "smollm3", "tied", TIED | {"num_hidden_layers": 5, "rope_scaling": YARN})
OLMO2 = Case("olmo2", "olmo2", "untied")
OLMO3 = Case("olmo3", "olmo2", "period-3", WINDOW | olmo3_ropes())
HUNYUAN = Case(
    "hunyuan_v1_dense",
    "hunyuan-dense",
    "alpha",
    WIDE
    | TIED
    | {
        "rope_theta": 10000.0,
        "max_position_embeddings": 32768,
        "rope_scaling": {"type": "dynamic", "alpha": 50.0, "factor": 1.0},
    },
)
ERNIE = Case("ernie4_5", "ernie4_5", "wide-heads", WIDE | TIED)
EXAONE = Case(
    "exaone4",
    "exaone4",
    "no-window",
    TIED | {"sliding_window": None, "layer_types": ["full_attention"] * 3, "rope_scaling": SHORT_LLAMA3},
)
EXAONE_4_5 = Case(
    "exaone4_5",
    "exaone4",
    "mtp",
    {"model_type": "exaone4", "sliding_window": 7, "rope_scaling": SHORT_LLAMA3},
    REORDERED,
    sizes=DEEP,
    outer={
        "vision_config": {
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 24,
            "num_heads": 2,
            "num_key_value_heads": 1,
            "out_hidden_size": 32,
        }
    },
    publish=as_exaone_4_5,
    mtp=r"^mtp\.",
)
SEED = Case("seed_oss", "seed_oss", "wide-heads", WIDE)
APERTUS = Case(
    "apertus",
    "apertus",
    "llama3",
    {"rope_scaling": SHORT_LLAMA3, "attention_bias": True, "dtype": "float32"},
    absent="act_fn",
)
ARCEE = Case("arcee", "arcee", "yarn", WIDE | {"rope_scaling": YARN})

CASES = [
    SMOLLM3,
    OLMO2,
    OLMO3.but("published", olmo3_ropes(5e5, rope_theta=5e5, **OLMO3_YARN), publish=with_one_rope),
    OLMO3.but(
        "period-3",
        {"layer_types": (["sliding_attention"] * 2 + ["full_attention"]) * 2, "num_hidden_layers": 6},
    ),
    # GGUF has the base that the alpha gives.
    HUNYUAN.but("alpha"),
    HUNYUAN.but("linear", {"rope_scaling": LINEAR, "tie_word_embeddings": False}),
    ERNIE,
    ERNIE.but("fused", publish=as_baidu_fuses),
    EXAONE,
    EXAONE_4_5,
    SEED,
    APERTUS,
    ARCEE,
]

REFUSED = [
    Refused(SMOLLM3, {"no_rope_layer_interval": 2}, "ignored-setting", "no_rope_layers", "wrong"),
    Refused(SMOLLM3, {"mlp_bias": True}, "not-exportable", "bias"),
    Refused(OLMO3, olmo3_ropes(90.0), "ignored-setting", "base", "wrong"),
    Refused(ERNIE, {"use_bias": True}, "not-exportable", "bias"),
    Refused(EXAONE, {"sliding_window": 7}, "ignored-setting", "sliding_window", "wrong"),
    Refused(
        EXAONE_4_5,
        {"layer_types": ["sliding_attention"] * 64},
        "ignored-setting",
        "layer_types",
        edit_only=True,
    ),
    Refused(SEED, {"attention_out_bias": True}, "not-exportable", "bias"),
    Refused(
        APERTUS,
        {"rope_parameters": None, "rope_theta": 700.0},
        "ignored-setting",
        "rope_theta",
        edit_only=True,
    ),
    Refused(ARCEE, {"hidden_act": "relu"}, "ignored-setting", "hidden_act", "wrong"),
]
