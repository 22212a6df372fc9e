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
Stored = tuple[str, Shape, bytes]  # a dtype, a shape, and bytes that repeat to fill it
ELEMENT_BYTES = {"BF16": 2, "F16": 2, "F32": 4, "I32": 4}

# TinyLlama's dimensions. The number of layers sets the size.
VOCABULARY, WIDTH, FEED_FORWARD, HEADS, KV_HEADS, CONTEXT = 32000, 2048, 5632, 32, 4, 2048
EPSILON = 1e-5
POOL_WEIGHTS = 1 << 22


@cache
def pool(type_: ggml.Type) -> bytes:
    weights = np.random.default_rng(1).normal(0, 0.02, POOL_WEIGHTS).astype(np.float32)
    return ggml.PACKAGED.encode(type_, weights)


def llama_shapes(layers: int, vocabulary: int = VOCABULARY) -> Shapes:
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
    shapes: Shapes = {"model.embed_tokens.weight": (vocabulary, WIDTH), "model.norm.weight": (WIDTH,)}
    for number in range(layers):
        shapes |= {f"model.layers.{number}.{name}.weight": shape for name, shape in layer.items()}
    return shapes


def layers_for(size: int, type_of: Callable[[str], ggml.Type]) -> int:
    def size_with(layers: int) -> int:
        return sum(type_of(name).size_of(math.prod(shape)) for name, shape in llama_shapes(layers).items())

    return max(1, round((size - size_with(0)) / (size_with(1) - size_with(0))))


def write_safetensors(path: Path, tensors: dict[str, Stored]) -> None:
    """Streamed, where the safetensors library would want every tensor in memory."""
    entries, end = {}, 0
    for name, (dtype, shape, _) in tensors.items():
        begin, end = end, end + ELEMENT_BYTES[dtype] * math.prod(shape)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": (begin, end)}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for dtype, shape, pattern in tensors.values():
            size = ELEMENT_BYTES[dtype] * math.prod(shape)
            for offset in range(0, size, len(pattern)):
                file.write(pattern[: size - offset])


def bf16(shape: Shape) -> Stored:
    return "BF16", shape, pool(ggml.TYPES["BF16"])


def write_llama(parent: Path, layers: int, tensors: dict[str, Stored], **settings: object) -> Path:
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
        "eos_token_id": 2,
        "tie_word_embeddings": True,
    }
    folder = parent / "llama"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | settings))
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


def llama_safetensors(parent: Path, size: int) -> Path:
    layers = layers_for(size, lambda _: ggml.TYPES["BF16"])
    return write_llama(parent, layers, {name: bf16(shape) for name, shape in llama_shapes(layers).items()})


def llama_gptq(parent: Path, size: int) -> Path:
    """Symmetric, in groups of 128. Its size is close to that of Q4_0."""
    layers = layers_for(size, lambda name: ggml.TYPES["Q4_0" if "_proj" in name else "BF16"])
    random, group = np.random.default_rng(1), 128
    codes = np.clip(np.rint(random.normal(8, 2.5, POOL_WEIGHTS)), 0, 15).astype(np.uint8)
    words = (codes[0::2] | codes[1::2] << 4).tobytes()
    scales = random.uniform(0.004, 0.01, 1 << 16).astype(np.float16).tobytes()
    tensors: dict[str, Stored] = {}
    for name, shape in llama_shapes(layers).items():
        if "_proj" not in name:
            tensors[name] = bf16(shape)
            continue
        (rows, columns), module = shape, name.removesuffix("weight")
        tensors[module + "qweight"] = "I32", (columns // 8, rows), words
        tensors[module + "qzeros"] = "I32", (columns // group, rows // 8), b"\x77" * 4096
        tensors[module + "scales"] = "F16", (columns // group, rows), scales
        tensors[module + "g_idx"] = "I32", (columns,), (np.arange(columns, dtype="<i4") // group).tobytes()
    method = {"quant_method": "gptq", "bits": 4, "group_size": group, "sym": True, "desc_act": False}
    return write_llama(parent, layers, tensors, quantization_config=method)


def single_tensor(parent: Path, size: int) -> Path:
    path, columns = parent / "tensor.safetensors", 8192
    write_safetensors(path, {"weight": bf16((math.ceil(size / 2 / columns), columns))})
    return path


def q4_k_m_type(name: str) -> ggml.Type:
    """Close to the mix that llama-quantize calls Q4_K_M."""
    if "norm" in name:
        return ggml.TYPES["F32"]
    return ggml.TYPES["Q6_K" if any(part in name for part in ("embed", "v_proj", "down_proj")) else "Q4_K"]


def llama_gguf(
    parent: Path, size: int, tokens: int = 0, type_of: Callable[[str], ggml.Type] = q4_k_m_type
) -> Path:
    path, layers = parent / "llama.gguf", layers_for(size, type_of)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(tokens or VOCABULARY)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_block_count(layers)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_context_length(CONTEXT)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_tokenizer_model("gpt2" if tokens else "none")
    if tokens:
        writer.add_token_list([f"t{number}" for number in range(tokens)])
        writer.add_token_types([gguf.TokenType.NORMAL] * tokens)
        writer.add_token_merges([f"t{number // 10} {number % 10}" for number in range(10, tokens)])

    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    tensors = []
    for name, shape in llama_shapes(layers, tokens or VOCABULARY).items():
        type_ = type_of(name)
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
