"""The rank-sliced EXL3 pack of DeepSeek-V4-Flash-0731 at its real size, as sparse files."""

import json
import math
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

Entry = tuple[str, tuple[int, ...]]
Entries = dict[str, Entry]

LAYERS, HASH_LAYERS, DRAFT_BLOCKS, RANKS, BITS = 43, 3, 3, 4, 3
VOCABULARY, WIDTH, EXPERT_WIDTH, CHOSEN, STREAMS, MARKOV_RANK = 129280, 4096, 2048, 6, 4, 256
HEADS, HEAD, LATENT, GROUPS, GROUP_RANK, INDEX_HEADS, INDEX_HEAD = 64, 512, 1024, 8, 1024, 64, 128
RATIOS = [0, 0, *([4, 128] * LAYERS)[: LAYERS - 2]]
PROJECTIONS = {"w1": (EXPERT_WIDTH, WIDTH), "w3": (EXPERT_WIDTH, WIDTH), "w2": (WIDTH, EXPERT_WIDTH)}
MCG_MARKER = struct.pack("<I", 0xCBAC1FED)
# In the order that the publisher's files have them.
BYTES = {"I64": 8, "F32": 4, "I32": 4, "BF16": 2, "F16": 2, "I16": 2, "F8_E8M0": 1, "F8_E4M3": 1, "I8": 1}


def config(experts: int) -> dict[str, Any]:
    """The keys that it leaves out have Flash's values as their defaults."""
    return {
        "model_type": "deepseek_v4",
        "n_routed_experts": experts,
        "compress_ratios": RATIOS + [0] * DRAFT_BLOCKS,
        "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536},
        "dspark_block_size": 5,
        "dspark_target_layer_ids": [40, 41, 42],
        "dspark_markov_rank": MARKOV_RANK,
        "hybrid_tr3_tail": {"format": "exl3-trellis", "tp": RANKS},
        "quantization_config": {
            "quant_method": "exl3",
            "version": "rank-sliced-deepseek-v4-v1",
            "bits": float(BITS),
            "codebook": "mcg",
            "base_quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
        },
    }


def under(prefix: str, entries: Entries) -> Entries:
    return {prefix + name: entry for name, entry in entries.items()}


def bf16(name: str, *shape: int) -> Entries:
    return {f"{name}.weight": ("BF16", shape)}


def fp8(name: str, rows: int, columns: int) -> Entries:
    return under(
        name, {".weight": ("F8_E4M3", (rows, columns)), ".scale": ("F8_E8M0", (rows // 128, columns // 128))}
    )


def fp4(name: str, rows: int, columns: int) -> Entries:
    return under(
        name, {".weight": ("I8", (rows, columns // 2)), ".scale": ("F8_E8M0", (rows, columns // 32))}
    )


def trellis(name: str, rows: int, columns: int) -> Entries:
    scales: Entries = {".suh": ("F16", (columns,)), ".svh": ("F16", (rows,)), ".mcg": ("I32", ())}
    return under(name, scales | {".trellis": ("I16", (columns // 16, rows // 16, 16 * BITS))})


def mixer(name: str, rows: int, scales: int) -> Entries:
    shapes = {"_fn": (rows, STREAMS * WIDTH), "_base": (rows,), "_scale": (scales,)}
    return {name + suffix: ("F32", shape) for suffix, shape in shapes.items()}


def compressor(ratio: int, head: int) -> Entries:
    row = head * (2 if ratio == 4 else 1)
    return (
        bf16("wkv", row, WIDTH)
        | bf16("wgate", row, WIDTH)
        | bf16("norm", head)
        | {"ape": ("F32", (ratio, row))}
    )


def attention(ratio: int) -> Entries:
    entries = bf16("q_norm", LATENT) | bf16("kv_norm", HEAD) | {"attn_sink": ("F32", (HEADS,))}
    entries |= fp8("wq_a", LATENT, WIDTH) | fp8("wq_b", HEADS * HEAD, LATENT) | fp8("wkv", HEAD, WIDTH)
    entries |= fp8("wo_a", GROUPS * GROUP_RANK, HEADS * HEAD // GROUPS) | fp8(
        "wo_b", WIDTH, GROUPS * GROUP_RANK
    )
    if ratio:
        entries |= under("compressor.", compressor(ratio, HEAD))
    if ratio == 4:
        entries |= under("indexer.compressor.", compressor(ratio, INDEX_HEAD))
        entries |= fp8("indexer.wq_b", INDEX_HEADS * INDEX_HEAD, LATENT)
        entries |= bf16("indexer.weights_proj", INDEX_HEADS, WIDTH)
    return entries


def block(ratio: int, experts: int, *, hashed: bool) -> Entries:
    """All but the routed experts."""
    entries = under("attn.", attention(ratio)) | bf16("ffn.gate", experts, WIDTH)
    for part in ("attn", "ffn"):
        entries |= bf16(f"{part}_norm", WIDTH) | mixer(f"hc_{part}", (2 + STREAMS) * STREAMS, 3)
    for name, shape in PROJECTIONS.items():
        entries |= fp8(f"ffn.shared_experts.{name}", *shape)
    if hashed:
        return entries | {"ffn.gate.tid2eid": ("I64", (VOCABULARY, CHOSEN))}
    return entries | {"ffn.gate.bias": ("F32", (experts,))}


def carried(experts: int) -> Entries:
    output = bf16("norm", WIDTH) | mixer("hc_head", STREAMS, 1)
    entries = bf16("embed", VOCABULARY, WIDTH) | bf16("head", VOCABULARY, WIDTH) | output
    for layer, ratio in enumerate(RATIOS):
        entries |= under(f"layers.{layer}.", block(ratio, experts, hashed=layer < HASH_LAYERS))
    for number in range(DRAFT_BLOCKS):
        entries |= under(f"mtp.{number}.", block(0, experts, hashed=False))
        for expert in range(experts):
            for name, shape in PROJECTIONS.items():
                entries |= fp4(f"mtp.{number}.ffn.experts.{expert}.{name}", *shape)
    entries |= under("mtp.0.", fp8("main_proj", WIDTH, 3 * WIDTH) | bf16("main_norm", WIDTH))
    last = output | bf16("confidence_head.proj", 1, WIDTH + MARKOV_RANK)
    for name in ("markov_w1", "markov_w2"):
        last |= bf16(f"markov_head.{name}", VOCABULARY, MARKOV_RANK)
    return entries | under(f"mtp.{DRAFT_BLOCKS - 1}.", last)


def write_file(path: Path, entries: Entries) -> None:
    header, markers, end, order = {}, [], 0, list(BYTES)
    for name, (dtype, shape) in sorted(entries.items(), key=lambda item: (order.index(item[1][0]), item[0])):
        begin, end = end, end + BYTES[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": (begin, end)}
        if name.endswith(".mcg"):
            markers.append(begin)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        # They are the only I32 tensors, so they follow each other.
        file.seek(8 + len(text) + min(markers, default=0))
        file.write(MCG_MARKER * len(markers))
        file.truncate(8 + len(text) + end)


def write(folder: Path, experts: int = 216) -> int:
    """Gives the number of stored tensors. The published pack has 216 experts."""
    files: defaultdict[str, Entries] = defaultdict(dict, {"carried-001.safetensors": carried(experts)})
    for layer in range(LAYERS):
        for rank in range(RANKS):
            entries = files[f"exl3-layer-{layer:03}-tp{RANKS}-rank{rank}.safetensors"]
            for expert in range(experts):
                for name, (rows, columns) in PROJECTIONS.items():
                    cut = (rows, columns // RANKS) if name == "w2" else (rows // RANKS, columns)
                    entries |= trellis(f"layers.{layer}.ffn.experts.{expert}.{name}.rank{rank}", *cut)
    folder.mkdir()
    for name, entries in files.items():
        write_file(folder / name, entries)
    index = {tensor: name for name, entries in files.items() for tensor in entries}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}, indent=2))
    (folder / "config.json").write_text(json.dumps(config(experts)))
    return len(index)
