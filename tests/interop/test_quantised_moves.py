"""A quantised source keeps its values through a family's moves, and its blocks where the move allows."""

import re
import statistics

import gguf
import numpy as np
import pytest
import torch
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from interop import case_models, llama_source, packtool, quantised_cases
from interop.case import IDS, QUANTISED, Case, Checkpoint
from interop.trial import Trial, gguf_tensors

# Rows are whole groups of 64.
WIDE = {"hidden_size": 128, "intermediate_size": 192, "rms_norm_eps": 1e-6}
ROPE = {"rope_type": "default", "rope_theta": 700.0, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]}
DELTA_NET = {"linear_num_key_heads": 2, "linear_num_value_heads": 8, "head_dim": 32, "rope_parameters": ROPE}
QWEN = Case("qwen3_5_text", "qwen35", "wide", WIDE | DELTA_NET | {"num_hidden_layers": 4})
LATENT = Case(
    "deepseek_v3",
    "deepseek2",
    "wide",
    WIDE
    | {"num_key_value_heads": 6, "q_lora_rank": 192, "kv_lora_rank": 64, "first_k_dense_replace": 1}
    | {"qk_nope_head_dim": 64, "qk_rope_head_dim": 8, "v_head_dim": 32, "moe_intermediate_size": 64}
    | {"n_routed_experts": 4, "num_experts_per_tok": 4, "n_group": 1, "topk_group": 1},
)
# Each has the matrices whose move cuts through blocks.
MOVES = {
    # A group spans two value heads, which the move parts.
    "heads-of-whole-blocks": (
        QWEN.but("32", {"linear_key_head_dim": 32, "linear_value_head_dim": 32}),
        set(),
    ),
    "heads-of-half-a-block": (
        QWEN.but("16", {"linear_key_head_dim": 16, "linear_value_head_dim": 16}),
        {"ssm_out"},
    ),
    "latent": (LATENT, {"attn_k_b"}),
}
BLOCK_TYPES = {"gptq": "Q4_0", "awq": "Q5_0", "mlx": "Q4_1"}
UNQUANTISED = r"norm|token_embd|^output|ffn_gate_inp|exp_probs_b|ssm_(a|dt|conv1d)\b"


def to_gguf(source, output, *options):
    packtool.run("export", source, "-o", output, "--no-tokenizer", *options)
    return output


@pytest.mark.parametrize("method", BLOCK_TYPES)
@pytest.mark.parametrize("move", MOVES)
def test_affine_codes(move, method, tmp_path):
    case, decoded = MOVES[move]
    plain = Checkpoint.read(case_models.save(case, tmp_path / "saved"))
    source = quantised_cases.quantise(plain, method).write(tmp_path / "source")
    file = to_gguf(source, tmp_path / "model.gguf", "--exact")
    reference = to_gguf(plain.write(tmp_path / "plain"), tmp_path / "plain.gguf", "--type", "f32")

    expected, tensors = gguf_tensors(reference), gguf.GGUFReader(file).tensors
    assert {tensor.name for tensor in tensors} == expected.keys()
    for tensor in tensors:
        assert np.array_equal(gguf.dequantize(tensor.data, tensor.tensor_type), expected[tensor.name]), (
            tensor.name
        )
    types = {one.name: one.tensor_type.name for one in tensors if not re.search(UNQUANTISED, one.name)}
    assert {name.split(".")[2] for name, type_ in types.items() if not type_.startswith("Q")} == decoded
    # A small matrix may happen to fit a smaller block.
    assert statistics.mode(types.values()) == BLOCK_TYPES[method]

    # Only the exponential of A_log rounds.
    compared = packtool.run("diff", source, file, "--tolerance", "2e-6")["diff"]["tensors"]
    assert not [item["name"] for item in compared if item["differing_values"] and "A_log" not in item["name"]]
    # llama.cpp rounds the activations of every quantised matrix to 8 bits.
    error = case_models.relative_error(llama_source.logits(file, IDS), llama_source.logits(reference, IDS))
    print(f"relative error {error:.2g}")
    assert error < 2 * QUANTISED


def test_gpt_oss_stays_mxfp4(tmp_path):
    stored = {}

    def prepare(model):
        for name, tensor in model.named_parameters():
            if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
                experts, columns, rows = tensor.shape
                blocks = torch.randint(0, 256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
                scales = torch.randint(119, 122, blocks.shape[:-1], dtype=torch.uint8)
                tensor.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
                stored[name] = {f"{name}_blocks": blocks, f"{name}_scales": scales}

    def publish(checkpoint):
        checkpoint.config["quantization_config"] = {"quant_method": "mxfp4"}
        for name, parts in stored.items():
            del checkpoint.tensors[name]
            checkpoint.tensors |= parts

    # Every token takes every expert, so that rounding cannot change the choice.
    settings = {"head_dim": 32, "sliding_window": 7, "num_local_experts": 5, "num_experts_per_tok": 5}
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 700.0}}
    case = Case(
        "gpt_oss", "gpt-oss", "mxfp4", settings | rope, prepare=prepare, publish=publish, options=("--exact",)
    )
    trial = Trial(case, tmp_path)
    stacks = [tensor for tensor in trial.plan["tensors"] if tensor["name"].endswith("_exps.weight")]
    assert {(tensor["type"], tensor["values"]) for tensor in stacks} == {("MXFP4", "exact")}
    assert trial.error_in_llama_cpp(trial.gguf) <= QUANTISED
    packtool.run("diff", trial.source, trial.gguf)
