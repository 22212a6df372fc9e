"""A Qwen3.5 mixture of a given size, with the tensors and the spelling of Qwen3.5-35B-A3B but no tower."""

import json
import math
from pathlib import Path

import gguf
import transformers

from bench import inputs
from bench.inputs import Shapes
from interop import ggml, upstream

# Half the release's width, and a tied head. The number of experts sets the size.
VOCABULARY, WIDTH, EXPERT_WIDTH, LAYERS = 151936, 1024, 256, 8
HEADS, KV_HEADS, HEAD = 8, 2, 256
KEY_HEADS, VALUE_HEADS, LINEAR_HEAD, KERNEL = 8, 16, 128, 4
LAYER_TYPES = ["full_attention" if number % 4 == 3 else "linear_attention" for number in range(LAYERS)]
CHANNELS = (2 * KEY_HEADS + VALUE_HEADS) * LINEAR_HEAD

MIXERS: dict[str, Shapes] = {
    "full_attention": {
        "self_attn.q_proj.weight": (2 * HEADS * HEAD, WIDTH),
        "self_attn.k_proj.weight": (KV_HEADS * HEAD, WIDTH),
        "self_attn.v_proj.weight": (KV_HEADS * HEAD, WIDTH),
        "self_attn.o_proj.weight": (WIDTH, HEADS * HEAD),
        "self_attn.q_norm.weight": (HEAD,),
        "self_attn.k_norm.weight": (HEAD,),
    },
    "linear_attention": {
        "linear_attn.in_proj_qkv.weight": (CHANNELS, WIDTH),
        "linear_attn.in_proj_z.weight": (VALUE_HEADS * LINEAR_HEAD, WIDTH),
        "linear_attn.in_proj_a.weight": (VALUE_HEADS, WIDTH),
        "linear_attn.in_proj_b.weight": (VALUE_HEADS, WIDTH),
        "linear_attn.conv1d.weight": (CHANNELS, 1, KERNEL),
        "linear_attn.A_log": (VALUE_HEADS,),
        "linear_attn.dt_bias": (VALUE_HEADS,),
        "linear_attn.norm.weight": (LINEAR_HEAD,),
        "linear_attn.out_proj.weight": (WIDTH, VALUE_HEADS * LINEAR_HEAD),
    },
}


def under(prefix: str, shapes: Shapes) -> Shapes:
    return {prefix + name: shape for name, shape in shapes.items()}


def shapes_with(experts: int) -> Shapes:
    """The layers' experts are fused, and the MTP block's are stored singly."""
    expert: Shapes = {f"{half}_proj.weight": (EXPERT_WIDTH, WIDTH) for half in ("gate", "up")}
    expert["down_proj.weight"] = WIDTH, EXPERT_WIDTH
    common = under("mlp.shared_expert.", expert) | {
        "input_layernorm.weight": (WIDTH,),
        "post_attention_layernorm.weight": (WIDTH,),
        "mlp.gate.weight": (experts, WIDTH),
        "mlp.shared_expert_gate.weight": (1, WIDTH),
    }
    fused: Shapes = {
        "mlp.experts.gate_up_proj": (experts, 2 * EXPERT_WIDTH, WIDTH),
        "mlp.experts.down_proj": (experts, WIDTH, EXPERT_WIDTH),
    }
    body: Shapes = {"embed_tokens.weight": (VOCABULARY, WIDTH), "norm.weight": (WIDTH,)}
    for number, kind in enumerate(LAYER_TYPES):
        body |= under(f"layers.{number}.", MIXERS[kind] | common | fused)
    mtp = under("layers.0.", MIXERS["full_attention"] | common) | {"fc.weight": (WIDTH, 2 * WIDTH)}
    mtp |= {f"{name}.weight": (WIDTH,) for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
    for number in range(experts):
        mtp |= under(f"layers.0.mlp.experts.{number}.", expert)
    return under("model.language_model.", body) | under("mtp.", mtp)


def config_with(experts: int) -> dict[str, object]:
    text = {
        "model_type": "qwen3_5_moe_text",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "layer_types": LAYER_TYPES,
        "full_attention_interval": 4,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": HEAD,
        "linear_num_key_heads": KEY_HEADS,
        "linear_num_value_heads": VALUE_HEADS,
        "linear_key_head_dim": LINEAR_HEAD,
        "linear_value_head_dim": LINEAR_HEAD,
        "linear_conv_kernel_dim": KERNEL,
        "num_experts": experts,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": EXPERT_WIDTH,
        "shared_expert_intermediate_size": EXPERT_WIDTH,
        "mtp_num_hidden_layers": 1,
        "max_position_embeddings": 262144,
        "rms_norm_eps": 1e-6,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.25,
            "mrope_interleaved": True,
            "mrope_section": [11, 11, 10],
        },
    }
    return {
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "model_type": "qwen3_5_moe",
        "tie_word_embeddings": True,
        "text_config": text,
    }


def write_tokenizer(folder: Path) -> None:
    """The converter takes only tokenizers that it knows, such as this one that llama.cpp ships."""
    fields = gguf.GGUFReader(upstream.CONVERTER.parent / "models/ggml-vocab-qwen35.gguf").fields
    tokens, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "merges"))
    ids = {token: number for number, token in enumerate(tokens[: tokens.index("<|endoftext|>") + 1])}
    pairs = [tuple(pair.split(" ")) for pair in merges]
    transformers.Qwen3_5Tokenizer(vocab=ids, merges=pairs).save_pretrained(folder)


def mixture(parent: Path, size: int) -> Path:
    rest, with_one = (2 * sum(map(math.prod, shapes_with(experts).values())) for experts in (0, 1))
    experts = max(4, round((size - rest) / (with_one - rest)))
    tensors = {name: inputs.bf16(shape) for name, shape in shapes_with(experts).items()}
    for name, (_, shape, _) in tensors.items():
        if name.endswith(("A_log", "linear_attn.norm.weight")):
            tensors[name] = "F32", shape, inputs.pool(ggml.TYPES["F32"])
    folder = parent / "qwen3_5_moe"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config_with(experts)))
    inputs.write_safetensors(folder / "model.safetensors", tensors)
    write_tokenizer(folder)
    return folder
