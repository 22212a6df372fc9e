"""Sparse DeepSeek-V4 and Qwen4Exp packs at the released widths, and golden's files as tensors."""

import json
import math
import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from interop import packtool

Tensors = dict[str, torch.Tensor]
DTYPES = {torch.float32: "F32", torch.bfloat16: "BF16", torch.float8_e4m3fn: "F8_E4M3", torch.int64: "I64"}

# DeepSeek-V4-Flash, cut to one layer of each kind and two experts.
FLASH: dict[str, Any] = {
    "model_type": "deepseek_v4",
    "num_hidden_layers": 3,
    "compress_ratios": [0, 4, 128],
    "num_nextn_predict_layers": 0,
    "num_hash_layers": 0,
    "n_routed_experts": 2,
    "num_experts_per_tok": 1,
    "n_shared_experts": 1,
    "vocab_size": 129280,
    "hidden_size": 4096,
    "num_attention_heads": 64,
    "num_key_value_heads": 1,
    "head_dim": 512,
    "qk_rope_head_dim": 64,
    "q_lora_rank": 1024,
    "o_groups": 8,
    "o_lora_rank": 1024,
    "moe_intermediate_size": 2048,
    "hc_mult": 4,
    "index_n_heads": 64,
    "index_head_dim": 128,
    "index_topk": 512,
    "sliding_window": 128,
    "rms_norm_eps": 1e-6,
    "max_position_embeddings": 1048576,
    "rope_theta": 10000,
    "compress_rope_theta": 160000,
    "rope_scaling": {
        "type": "yarn",
        "factor": 16,
        "original_max_position_embeddings": 65536,
        "beta_fast": 32,
        "beta_slow": 1,
    },
}

# Qwen3.8-Flash-Next, cut to four layers and two experts. The n-gram table keeps its 102 GB.
FLASH_NEXT: dict[str, Any] = {
    "num_hidden_layers": 4,
    "num_experts": 2,
    "num_experts_per_tok": 1,
    "hidden_size": 2560,
    "vocab_size": 248320,
    "eos_token_id": 248044,
    "ple_layer_ids": [2],
    "ple_embed_dim": 2560,
    "split_ngram_parts": 128,
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 128,
    "indexer_budget": 2048,
    "indexer_compress_ratio": 4,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
}


def raw_bytes(tensor: torch.Tensor) -> bytes:
    return bytes(tensor.detach().contiguous().view(torch.uint8).numpy().data)


def hole(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="meta")


def write_sparse(folder: Path, config: Mapping[str, Any], tensors: Tensors) -> dict[str, int]:
    """A tensor on the meta device is left as a hole. Gives where each one starts in the file."""
    header: dict[str, Any] = {}
    end = 0
    for name, tensor in tensors.items():
        begin, end = end, end + math.prod(tensor.shape) * tensor.element_size()
        header[name] = {"dtype": DTYPES[tensor.dtype], "shape": tensor.shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    starts = {name: 8 + len(text) + entry["data_offsets"][0] for name, entry in header.items()}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
        for name, tensor in tensors.items():
            if not tensor.is_meta:
                file.seek(starts[name])
                file.write(raw_bytes(tensor))
    return starts


def random_compressor(prefix: str, ratio: int, width: int, hidden: int) -> Tensors:
    """Scores spread by about 2 and gains vary, so that no stage is close to doing nothing."""
    row = width * (2 if ratio == 4 else 1)
    return {
        f"{prefix}.ape": torch.randn(ratio, row),
        f"{prefix}.wkv.weight": (torch.randn(row, hidden) / hidden**0.5).bfloat16(),
        f"{prefix}.wgate.weight": (2 * torch.randn(row, hidden) / hidden**0.5).bfloat16(),
        f"{prefix}.norm.weight": (0.5 + torch.rand(width)).bfloat16(),
    }


def deepseek_tensors(config: Mapping[str, Any]) -> Tensors:
    """The publisher's names. Only the compressors have values."""
    hidden, head, latent = config["hidden_size"], config["head_dim"], config["q_lora_rank"]
    heads, groups, streams = config["num_attention_heads"], config["o_groups"], config["hc_mult"]
    experts, inner = config["n_routed_experts"], config["moe_intermediate_size"]
    index_heads, index_head = config["index_n_heads"], config["index_head_dim"]
    grouped, mixes = groups * config["o_lora_rank"], (2 + streams) * streams
    torch.manual_seed(0)
    tensors = {
        "embed.weight": hole(config["vocab_size"], hidden),
        "head.weight": hole(config["vocab_size"], hidden),
        "norm.weight": hole(hidden),
        "hc_head_fn": hole(streams, streams * hidden),
        "hc_head_base": hole(streams),
        "hc_head_scale": hole(1),
    }
    for number, ratio in enumerate(config["compress_ratios"]):
        layer = {
            "attn.attn_sink": hole(heads),
            "attn.wq_a.weight": hole(latent, hidden),
            "attn.q_norm.weight": hole(latent),
            "attn.wq_b.weight": hole(heads * head, latent),
            "attn.wkv.weight": hole(head, hidden),
            "attn.kv_norm.weight": hole(head),
            "attn.wo_a.weight": hole(grouped, heads * head // groups),
            "attn.wo_b.weight": hole(hidden, grouped),
            "ffn.gate.weight": hole(experts, hidden),
            "ffn.gate.bias": hole(experts),
        }
        for part in ("attn", "ffn"):
            layer[f"{part}_norm.weight"] = hole(hidden)
            layer[f"hc_{part}_fn"] = hole(mixes, streams * hidden)
            layer[f"hc_{part}_base"] = hole(mixes)
            layer[f"hc_{part}_scale"] = hole(3)
        for expert in ["shared_experts", *(f"experts.{index}" for index in range(experts))]:
            layer[f"ffn.{expert}.w1.weight"] = layer[f"ffn.{expert}.w3.weight"] = hole(inner, hidden)
            layer[f"ffn.{expert}.w2.weight"] = hole(hidden, inner)
        if ratio:
            layer |= random_compressor("attn.compressor", ratio, head, hidden)
        if ratio == 4:
            layer |= random_compressor("attn.indexer.compressor", ratio, index_head, hidden)
            layer["attn.indexer.wq_b.weight"] = hole(index_heads * index_head, latent)
            layer["attn.indexer.weights_proj.weight"] = hole(index_heads, hidden)
        tensors |= {f"layers.{number}.{name}": tensor for name, tensor in layer.items()}
    return tensors


class Golden:
    """One run of `golden -o`, and checks against the file that it wrote."""

    def __init__(self, folder: Path, pack: Path, operation: str, *options: str | Path) -> None:
        self.command: tuple[str | Path, ...] = ("golden", pack, operation)
        self.path, self.mine = folder / "want.safetensors", folder / "mine.safetensors"
        self.report = packtool.run(*self.command, *options, "-o", self.path, "--force")["golden"]
        self.tensors = safetensors.torch.load(self.path.read_bytes())

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.tensors[name]

    def check(self, outputs: Tensors, *options: str, status: int = 0) -> packtool.Report:
        safetensors.torch.save_file(
            {name: value.detach().contiguous().clone() for name, value in outputs.items()}, self.mine
        )
        return packtool.run(
            *self.command, "--input", self.path, "--check", self.mine, *options, status=status
        )

    def assert_passes(self, outputs: Tensors, *options: str) -> float:
        """Gives the largest error as a share of the tolerance."""
        report = self.check(outputs, *options)["golden"]
        assert {item["name"] for item in report["outputs"] if item["status"] == "agrees"} == set(outputs)
        worst: float = max(item.get("worst_error", 0) for item in report["outputs"])
        return worst and worst / report["tolerance"]

    def first_failure(self, outputs: Tensors, *options: str) -> str:
        report = self.check(outputs, *options, status=1)
        assert report["verdict"] == "different"
        name: str = next(item["tensor"] for item in report["findings"] if item["code"] == "different")
        return name


def bytes_read(pack: Path, *arguments: str) -> int:
    """By one run of `golden`. Linux adds a child's count to its parent's."""

    def count() -> int:
        return int(Path("/proc/self/io").read_text().split()[1])

    with tempfile.TemporaryDirectory() as folder:
        before = count()
        packtool.run("golden", pack, *arguments, "-o", Path(folder, "want.safetensors"))
        return count() - before


def torch_pages(entries: torch.Tensor, page_entries: int, floor: float = 1e-4) -> torch.Tensor:
    """fp8_ds_mla, with PyTorch's conversions and the rule in its floating-point form."""
    rounded = entries.float().bfloat16()
    groups = rounded[:, :448].float().reshape(-1, 7, 64)
    exponents = torch.ceil(torch.log2(groups.abs().amax(-1).clamp_min(floor) / 448))
    codes = (groups * torch.exp2(-exponents)[..., None]).clamp(-448, 448).to(torch.float8_e4m3fn)
    data = torch.cat([codes.view(torch.uint8).flatten(1), rounded[:, 448:].contiguous().view(torch.uint8)], 1)
    scales = torch.nn.functional.pad(exponents + 127, (0, 1)).to(torch.uint8)
    spare = -len(entries) % page_entries
    parts = [torch.nn.functional.pad(part, (0, 0, 0, spare)) for part in (data, scales)]
    pages = torch.cat([part.reshape(-1, page_entries * part.shape[1]) for part in parts], 1)
    return torch.nn.functional.pad(pages, (0, -pages.shape[1] % 576))
