"""Models of a given size, with weights distributed as trained ones are."""

import json
import math
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from interop import ggml

Shape = tuple[int, ...]
Shapes = dict[str, Shape]

# TinyLlama's dimensions. The number of layers sets the size.
VOCABULARY, WIDTH, FEED_FORWARD, HEADS, KV_HEADS, CONTEXT = 32000, 2048, 5632, 32, 4, 2048
EPSILON = 1e-5
POOL_WEIGHTS = 1 << 22


@cache
def pool(type_: ggml.Type) -> bytes:
    weights = np.random.default_rng(1).normal(0, 0.02, POOL_WEIGHTS).astype(np.float32)
    return ggml.PACKAGED.encode(type_, weights)


def llama_shapes(layers: int) -> Shapes:
    kv_width = WIDTH // HEADS * KV_HEADS
    layer: Shapes = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (kv_width, WIDTH),
        "self_attn.v_proj": (kv_width, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "post_attention_layernorm": (WIDTH,),
        "mlp.gate_proj": (FEED_FORWARD, WIDTH),
        "mlp.up_proj": (FEED_FORWARD, WIDTH),
        "mlp.down_proj": (WIDTH, FEED_FORWARD),
    }
    shapes: Shapes = {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "model.norm.weight": (WIDTH,)}
    for number in range(layers):
        shapes |= {f"model.layers.{number}.{name}.weight": shape for name, shape in layer.items()}
    return shapes


def layers_for(size: int, type_of: Callable[[str], ggml.Type]) -> int:
    def size_with(layers: int) -> int:
        return sum(type_of(name).size_of(math.prod(shape)) for name, shape in llama_shapes(layers).items())

    return max(1, round((size - size_with(0)) / (size_with(1) - size_with(0))))


def write_bf16(path: Path, shapes: Shapes) -> None:
    """Streamed, where the safetensors library would want every tensor in memory."""
    bf16, entries, end = ggml.TYPES["BF16"], {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + bf16.size_of(math.prod(shape))
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": (begin, end)}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for offset in range(0, end, len(pool(bf16))):
            file.write(pool(bf16)[: end - offset])


def llama_safetensors(parent: Path, size: int) -> Path:
    layers = layers_for(size, lambda _: ggml.TYPES["BF16"])
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": FEED_FORWARD,
        "num_hidden_layers": layers,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": True,
    }
    folder = parent / "llama"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    write_bf16(folder / "model.safetensors", llama_shapes(layers))
    return folder


def single_tensor(parent: Path, size: int) -> Path:
    path, columns = parent / "tensor.safetensors", 8192
    write_bf16(path, {"weight": (math.ceil(size / 2 / columns), columns)})
    return path


def q4_k_m_type(name: str) -> ggml.Type:
    """Close to the mix that llama-quantize calls Q4_K_M."""
    if "norm" in name:
        return ggml.TYPES["F32"]
    return ggml.TYPES["Q6_K" if any(part in name for part in ("embed", "v_proj", "down_proj")) else "Q4_K"]


def llama_gguf(parent: Path, size: int) -> Path:
    path, layers = parent / "llama.gguf", layers_for(size, q4_k_m_type)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(VOCABULARY)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_block_count(layers)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_context_length(CONTEXT)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_tokenizer_model("none")

    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    tensors = []
    for name, shape in llama_shapes(layers).items():
        type_ = q4_k_m_type(name)
        length = type_.size_of(math.prod(shape))
        writer.add_tensor_info(gguf_names.get_name(name, (".weight",)), shape, np.int8, length, type_.id)
        tensors.append((type_, length))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for type_, length in tensors:
        writer.write_tensor_data(np.resize(np.frombuffer(pool(type_), np.int8), length))
    writer.close()
    return path
