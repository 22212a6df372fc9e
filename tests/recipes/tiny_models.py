"""A Llama, a LoRA for it and a sentence model, with random weights, for a machine that has no oracles."""

import json
import math
import random
import string
import struct
from pathlib import Path

Shapes = dict[str, tuple[int, ...]]

WIDTH, MLP_WIDTH, KEY_WIDTH, RANK = 256, 512, 128, 4
LETTERS = list(string.ascii_lowercase)


def write_json(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_weights(path: Path, shapes: Shapes) -> None:
    header: dict[str, object] = {}
    data = bytearray()
    generator = random.Random(len(shapes))
    for name, shape in shapes.items():
        mean = 1 if "norm.weight" in name.lower() else 0
        values = [generator.gauss(mean, 0.02) for _ in range(math.prod(shape))]
        header[name] = {
            "dtype": "F32",
            "shape": shape,
            "data_offsets": [len(data), len(data) + 4 * len(values)],
        }
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_llama(folder: Path) -> Path:
    tokens = [*LETTERS, "ab", "<|im_end|>"]
    sizes = {
        "hidden_size": WIDTH,
        "intermediate_size": MLP_WIDTH,
        "vocab_size": len(tokens),
        "num_hidden_layers": 1,
    }
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 5e5, "rms_norm_eps": 1e-5}
    rest = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "max_position_embeddings": 8192}
    write_json(
        folder / "config.json", sizes | heads | rest | {"bos_token_id": None, "eos_token_id": len(tokens) - 1}
    )
    write_json(
        folder / "tokenizer.json",
        {
            "added_tokens": [{"id": len(tokens) - 1, "content": tokens[-1], "special": True}],
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
            "model": {
                "type": "BPE",
                "vocab": {token: i for i, token in enumerate(tokens[:-1])},
                "merges": ["a b"],
            },
        },
    )
    write_json(
        folder / "tokenizer_config.json",
        {"eos_token": tokens[-1], "chat_template": "{{ messages }}<|im_end|>"},
    )
    layer: Shapes = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        **{f"self_attn.{name}_proj": (WIDTH if name in "qo" else KEY_WIDTH, WIDTH) for name in "qkvo"},
        **{f"mlp.{name}_proj": (MLP_WIDTH, WIDTH) for name in ("gate", "up")},
        "mlp.down_proj": (WIDTH, MLP_WIDTH),
    }
    outer: Shapes = {
        "model.embed_tokens": (len(tokens), WIDTH),
        "lm_head": (len(tokens), WIDTH),
        "model.norm": (WIDTH,),
    }
    modules = outer | {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    write_weights(folder / "model.safetensors", {f"{name}.weight": shape for name, shape in modules.items()})
    return folder


def write_lora(folder: Path) -> Path:
    write_json(
        folder / "adapter_config.json",
        {"peft_type": "LORA", "r": RANK, "lora_alpha": 8, "target_modules": ["v_proj"]},
    )
    module = "base_model.model.model.layers.0.self_attn.v_proj"
    write_weights(
        folder / "adapter_model.safetensors",
        {f"{module}.lora_A.weight": (RANK, WIDTH), f"{module}.lora_B.weight": (KEY_WIDTH, RANK)},
    )
    return folder


def write_embedder(folder: Path) -> Path:
    width, mlp_width, positions = 64, 96, 40
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS]
    sizes = {
        "hidden_size": width,
        "intermediate_size": mlp_width,
        "vocab_size": len(tokens),
        "num_hidden_layers": 1,
    }
    rest = {"model_type": "bert", "architectures": ["BertModel"], "num_attention_heads": 4}
    write_json(folder / "config.json", sizes | rest | {"max_position_embeddings": positions})
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer", "do_lower_case": True})
    steps = [("", "Transformer"), ("1_Pooling", "Pooling")]
    write_json(
        folder / "modules.json",
        [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (path, kind) in enumerate(steps)
        ],
    )
    write_json(
        folder / "1_Pooling/config.json",
        {"word_embedding_dimension": width, "pooling_mode_mean_tokens": True},
    )
    tables = {"word": len(tokens), "position": positions, "token_type": 2}
    shapes: Shapes = {f"embeddings.{name}_embeddings.weight": (rows, width) for name, rows in tables.items()}
    layer: Shapes = {
        **{
            f"attention.{name}": (width, width)
            for name in ("self.query", "self.key", "self.value", "output.dense")
        },
        "attention.output.LayerNorm": (width,),
        "intermediate.dense": (mlp_width, width),
        "output.dense": (width, mlp_width),
        "output.LayerNorm": (width,),
    }
    biased = {f"encoder.layer.0.{name}": shape for name, shape in layer.items()} | {
        "embeddings.LayerNorm": (width,)
    }
    for name, shape in biased.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    write_weights(folder / "model.safetensors", shapes)
    return folder


def write_all(parent: Path) -> tuple[Path, Path, Path]:
    return write_llama(parent / "model"), write_lora(parent / "lora"), write_embedder(parent / "embedder")
