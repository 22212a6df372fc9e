"""The adapters that peft makes for the tests: those to merge, and those to refuse."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch

from interop import families
from interop.case import Case, Config
from interop.case_models import matches
from interop.published import tables

BASES = families.cases()
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
FEED_FORWARD = ["gate_proj", "up_proj", "down_proj"]
GATE_UP, DOWN = "experts.gate_up_proj", "experts.down_proj"
ALL_LINEAR: Config = {"target_modules": "all-linear"}
# No rank is a dimension of a model, and no scale is 1.
LORA: Config = {"r": 5, "lora_alpha": 7}
NEW_TOKENS = ["<think>", "</think>", "<tool>"]


@dataclass(frozen=True)
class Adapter:
    name: str
    base: Case
    # Of LoraConfig, laid over LORA.
    options: Config
    # If an adapter GGUF cannot hold it, words of the refusal's message.
    no_gguf: str = ""
    storage: Literal["float32", "bfloat16", "nf4"] = "float32"
    # The vocabulary's size in training. The base then has a tokenizer, to which the adapter adds NEW_TOKENS.
    rows: int | None = None
    # The class that it is trained on, if that is not the base's.
    trained_as: str = ""
    # Trained as under transformers 4, which had a module for each expert.
    separate_experts: bool = False
    # Gives further options, which name the modules of this model.
    choose: Callable[[Any], Config] = lambda _: {}


@dataclass(frozen=True)
class Unsupported:
    name: str
    # A word of the refusal's message.
    word: str
    options: Config = field(default_factory=dict)
    config_class: str = "LoraConfig"


def on(*modules: str, **options: object) -> Config:
    return {"target_modules": list(modules)} | options


def on_parameters(*parameters: str, **options: object) -> Config:
    return {"target_modules": [], "target_parameters": list(parameters)} | options


LLAMA, TIED, GPT2 = BASES["llama-biases"], BASES["llama-tied"], BASES["gpt2-tied"]
QWEN3, QWEN3_MOE = BASES["qwen3-wide-heads"], BASES["qwen3_moe-wide-heads"]
MIXTRAL, GPT_OSS = BASES["mixtral-wide-heads"], BASES["gpt_oss-truncated-yarn"]
GEMMA3, BERT = BASES["gemma3_text-scaled"], BASES["bert-gamma-beta"]
# A byte-level tokenizer needs 256 rows.
BYTES, TIED_BYTES = (case.but("bytes", {"vocab_size": 259}) for case in (QWEN3, TIED))
# Rows are whole blocks of 64, since bitsandbytes' AVX-512 kernel misreads others.
NF4 = QWEN3.but("nf4", {"hidden_size": 192, "intermediate_size": 320, "head_dim": 64})
# The shapes cannot tell how the factors of a square matrix are laid out.
SQUARE_QWEN = QWEN3_MOE.but("square", {"moe_intermediate_size": 96})
SQUARE_OSS = GPT_OSS.but("square", {"intermediate_size": 96})
CLASSIFIER = BERT.but(
    "classifier", {"num_labels": 4}, model_class="BertForSequenceClassification", publish=None
)

RANKS = {"rank_pattern": {"layers.1.self_attn.q_proj": 9, "q_proj": 3, r"^model\.layers\.[02]\.mlp\..*": 2}}
# A pattern matches whole parts of a name, so the first matches nothing.
ALPHAS = {"alpha_pattern": {"_proj": 99, "v_proj": 13, "layers.2.self_attn.(q|k)_proj": 2.5}}
RSLORA, DORA, KEEP_TIED = {"use_rslora": True}, {"use_dora": True}, {"ensure_weight_tying": True}
TABLES = ["embed_tokens", "lm_head"]
TOKENS = {"trainable_token_indices": [TIED.ids[5], 7, TIED.ids[2]]}
WHOLE, SHARED, IGNORED = "replaces a weight", "tied", "applies no adapter"

ADAPTERS = [
    Adapter("plain", LLAMA, ALL_LINEAR),
    Adapter("rslora", QWEN3, ALL_LINEAR | RSLORA),
    Adapter("rank-pattern", QWEN3, ALL_LINEAR | RANKS),
    Adapter("alpha-pattern", QWEN3, ALL_LINEAR | ALPHAS),
    Adapter("rslora-patterns", TIED, ALL_LINEAR | RSLORA | RANKS | ALPHAS),
    Adapter("some-layers", TIED, on(*ATTENTION, layers_to_transform=[0, 2], exclude_modules=["k_proj"])),
    Adapter("regex-targets", TIED, {"target_modules": r".*\.[12]\.mlp\.(up|down)_proj"}),
    Adapter("orthogonal", TIED, on("q_proj", r=4, init_lora_weights="orthogonal", lora_dropout=0.1)),
    Adapter("dora", LLAMA, ALL_LINEAR | DORA | RSLORA, "DoRA"),
    Adapter("conv1d", GPT2, ALL_LINEAR | {"fan_in_fan_out": True}),
    Adapter("conv1d-dora", GPT2, ALL_LINEAR | DORA | {"fan_in_fan_out": True}, "DoRA"),
    # peft saves fan_in_fan_out as it suits the last module, which here is the head.
    Adapter("conv1d-and-head", BASES["gpt2-untied"], on("attn.c_proj", "lm_head")),
    Adapter("positions", GPT2, on("wpe", "c_attn"), "position_embd"),
    Adapter("embedding", QWEN3, on(*TABLES, "q_proj")),
    Adapter("embedding-dora", QWEN3, on(*TABLES) | DORA, "DoRA"),
    Adapter("tied-embedding", TIED, on("embed_tokens"), SHARED),
    Adapter("tied-head", TIED, on("lm_head"), SHARED),
    Adapter("tied-both", TIED, on(*TABLES), SHARED),
    Adapter("tied-both-dora", TIED, on(*TABLES) | DORA, "DoRA"),
    Adapter("tied-kept", TIED, on(*TABLES) | KEEP_TIED, SHARED),
    Adapter("scaled-embedding", GEMMA3, on("embed_tokens", "q_proj"), SHARED),
    Adapter("saved-tables", QWEN3, on("q_proj", modules_to_save=TABLES), WHOLE),
    Adapter("saved-nested", LLAMA, on("q_proj", modules_to_save=["layers.1.mlp", "k_proj"]), WHOLE),
    Adapter("saved-tied-embedding", TIED, on("q_proj", modules_to_save=["embed_tokens"]), WHOLE),
    Adapter("saved-tied-head", TIED, on("q_proj", modules_to_save=["lm_head"]), WHOLE),
    Adapter("saved-tied-kept", TIED, on("q_proj", modules_to_save=TABLES) | KEEP_TIED, WHOLE),
    Adapter("saved-gemma-norms", GEMMA3, on("v_proj", modules_to_save=["input_layernorm", "q_norm"]), WHOLE),
    Adapter("enlarged", BYTES, on("q_proj", modules_to_save=TABLES), "rows", rows=262),
    Adapter("enlarged-tied", TIED_BYTES, on("q_proj"), "rows", rows=288),
    Adapter("enlarged-lora", BYTES, on(*TABLES), "rows", rows=262),
    Adapter("enlarged-tied-lora", TIED_BYTES, on("embed_tokens"), "rows", rows=262),
    Adapter("shrunk", QWEN3.but("padded", {"vocab_size": 320}), on("q_proj"), "rows", rows=262),
    Adapter("tokens", QWEN3, on("q_proj") | TOKENS, "replaces rows"),
    Adapter("tokens-tied", TIED, on("q_proj") | TOKENS, "replaces rows"),
    Adapter(
        "tokens-each",
        TIED,
        on("q_proj", trainable_token_indices={"embed_tokens": TIED.ids[:2], "lm_head": [9, 4, 60]}),
        "replaces rows",
    ),
    Adapter(
        "tokens-enlarged", TIED_BYTES, on("q_proj", trainable_token_indices=[261, 259]), "rows", rows=262
    ),
    Adapter("bias-all", LLAMA, on("q_proj", bias="all", modules_to_save=["up_proj"]), WHOLE),
    Adapter("bias-lora-only", LLAMA, on("k_proj", "down_proj", bias="lora_only"), WHOLE),
    # As in a published adapter, most of the targets name nothing in this family.
    Adapter("phi3-partial", BASES["phi3-plain"], on(*ATTENTION, *FEED_FORWARD)),
    Adapter("phi3-fused", BASES["phi3-plain"], ALL_LINEAR),
    Adapter("interleaved-qkv", BASES["gpt_neox-pythia"], on("query_key_value", "lm_head")),
    Adapter("latent", BASES["deepseek_v3-mtp"], ALL_LINEAR, "attn_k_b"),
    Adapter("regrouped-heads", BASES["qwen3_5-mtp"], ALL_LINEAR, "tower"),
    Adapter("regrouped-text", BASES["qwen3_5-mtp"], ALL_LINEAR, trained_as="Qwen3_5ForCausalLM"),
    Adapter("vision-gemma", BASES["gemma3-tower"], ALL_LINEAR, "tower"),
    Adapter("vision-qwen", BASES["qwen2_5_vl-flat"], on(*ATTENTION)),
    Adapter("vision-conv", BASES["qwen3_vl-tied"], on("q_proj", "patch_embed.proj") | DORA, "DoRA"),
    Adapter("experts", QWEN3_MOE, on_parameters(DOWN, GATE_UP, "mlp.gate.weight")),
    Adapter("experts-all-linear", MIXTRAL, ALL_LINEAR),
    Adapter("experts-one", QWEN3_MOE, on_parameters(f"0.mlp.{GATE_UP}", f"2.mlp.{DOWN}") | RSLORA),
    Adapter("experts-fused", BASES["qwen3_5_moe-mtp"], on_parameters(GATE_UP, DOWN)),
    Adapter("experts-input-major", BASES["qwen3_vl_moe-input-major"], on_parameters(GATE_UP, DOWN)),
    Adapter("experts-square", SQUARE_QWEN, on_parameters(DOWN)),
    Adapter("experts-gpt-oss", SQUARE_OSS, on_parameters(GATE_UP, DOWN) | on("q_proj")),
    Adapter("experts-separate", QWEN3_MOE, on(*FEED_FORWARD), separate_experts=True),
    Adapter("classifier", CLASSIFIER, on("query", "value", task_type="SEQ_CLS")),
    Adapter("encoder", BERT, on("query", "output.dense"), trained_as="BertModel"),
    Adapter("bfloat16", LLAMA, ALL_LINEAR, storage="bfloat16"),
    Adapter("qlora", NF4, ALL_LINEAR, storage="nf4"),
    Adapter("qlora-dora", NF4, ALL_LINEAR | DORA, "DoRA", storage="nf4"),
]

# Classifiers that were trained on a base without their head.
CLASSIFY = {"task_type": "SEQ_CLS"}
NEW_HEADS = [
    Adapter("new-classifier", BERT, on("query") | CLASSIFY, trained_as="BertForSequenceClassification"),
    Adapter("new-score", QWEN3, on("q_proj") | CLASSIFY, trained_as="Qwen3ForSequenceClassification"),
]

# peft 0.18 lays out the factors of most families' stacked experts the other way round.
OLDER = [
    Adapter("experts-square-older", SQUARE_QWEN, on_parameters(GATE_UP, DOWN)),
    Adapter("experts-gpt-oss-older", SQUARE_OSS, on_parameters(DOWN)),
]

# Each published adapter_config.json, with a tiny model of the family that it was trained on.
PUBLISHED_BASES = {
    "lora-Phi-3-mini-pycoder": BASES["phi3-plain"],
    "lora-Qwen2.5-3B-Nano_R1": BASES["qwen2-untied"],
    "lora-Qwen3-VL-8B-pdfme": BASES["qwen3_vl-tied"],
    "lora-qwythos-9b-math": BASES["qwen3_5-mtp"],
}
# One states a task that its model cannot do.
PUBLISHED = [
    Adapter(name, base, config | {"task_type": None, "inference_mode": False})
    for name, base in PUBLISHED_BASES.items()
    if (config := tables.read(tables.VECTORS / "configs" / name / "adapter_config.json"))
]

# For sweep_adapters.py: the first case of each family that transformers has a class for.
FIRST_CASES = {(case.model_type, case.architecture): case for case in reversed(BASES.values())}
# The modules that peft refuses to adapt or then cannot run, and those that packtool is known not to place.
OUT_OF_REACH = {
    **dict.fromkeys(("mamba2", "falcon_h1", "nemotron_h"), ".*out_proj"),
    **dict.fromkeys(("mamba", "falcon_mamba", "jamba"), ".*(out|dt)_proj"),
    **dict.fromkeys(("llama4", "llama4_text"), ".*router"),
    **dict.fromkeys(("inkling2_text", "inkling2_loop"), "lm_head|.*embed_tokens"),
    "deepseek_v4": ".*o_a_proj",
    "kimi_k25": ".*(vision_tower|mm_projector).*",
}
# transformers cannot load these as they are published.
AS_SAVED = ("llama4", "kimi_k25", "inkling2_loop")
FAMILY_CASES = [
    replace(case, publish=None) if case.model_type in AS_SAVED else case
    for case in FIRST_CASES.values()
    if not case.built_as
]


def every_matrix(case: Case, no_gguf: str = "") -> Adapter:
    options = {
        "target_parameters": [GATE_UP, "experts.up_proj", DOWN],
        "exclude_modules": OUT_OF_REACH.get(case.model_type),
    }
    return Adapter(case.name, case, ALL_LINEAR | options, no_gguf)


def tables_and_norms(case: Case) -> Adapter:
    def choose(model: Any) -> Config:
        unwanted = OUT_OF_REACH.get(case.model_type, "")
        modules = {name: module for name, module in model.named_modules() if not re.fullmatch(unwanted, name)}
        targets = [
            name
            for name, module in modules.items()
            if module is model.get_output_embeddings()
            or (isinstance(module, torch.nn.Embedding) and not matches(case.tower, name))
        ]
        return {
            "target_modules": targets or "all-linear",
            "modules_to_save": [
                name
                for name, module in modules.items()
                if "Norm" in type(module).__name__ and list(module.parameters(recurse=False))
            ],
        }

    return Adapter(f"{case.name}-tables", case, {}, WHOLE, choose=choose)


FAMILIES = [adapter(case) for adapter in (every_matrix, tables_and_norms) for case in FAMILY_CASES]
# The part of the sweep that CI runs: modules that transformers renames, factors that no gradient reaches, a
# matrix that llama.cpp multiplies directly, experts that it scales, and a model without a head.
ADAPTERS += [
    every_matrix(BASES["deepseek_v4-saved"], IGNORED),
    every_matrix(BASES["inkling2_text-plain"], IGNORED),
    every_matrix(BASES["gemma4-reused-keys"], "per_layer_model_proj"),
    every_matrix(BASES["gemma4_text-experts"], "ffn_down_exps"),
    tables_and_norms(BERT),
]

GROUPS = {"variants": ADAPTERS + NEW_HEADS, "older": OLDER, "published": PUBLISHED, "families": FAMILIES}

PROMPT: Config = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 4}
UNSUPPORTED = [
    Unsupported("ia3", "IA3", on("v_proj", feedforward_modules=[]), "IA3Config"),
    Unsupported("loha", "LOHA", on("v_proj"), "LoHaConfig"),
    Unsupported("lokr", "LOKR", on("v_proj"), "LoKrConfig"),
    Unsupported("adalora", "ADALORA", on("v_proj", total_step=9), "AdaLoraConfig"),
    Unsupported("vera", "VERA", on("v_proj"), "VeraConfig"),
    Unsupported("oft", "OFT", on("v_proj"), "OFTConfig"),
    Unsupported("prompt", "PROMPT_TUNING", PROMPT, "PromptTuningConfig"),
    Unsupported("prefix", "PREFIX_TUNING", PROMPT, "PrefixTuningConfig"),
    Unsupported("pissa", "pissa", on("v_proj", init_lora_weights="pissa_niter_2")),
    Unsupported("olora", "olora", on("v_proj", init_lora_weights="olora")),
    Unsupported("alora", "alora", on("v_proj", task_type="CAUSAL_LM", alora_invocation_tokens=[5, 6])),
    Unsupported("replication", "layer_replication", on("v_proj", layer_replication=[[0, 2], [0, 1]])),
    Unsupported("kasa", "kasa", on("v_proj", kasa_config={"beta": 0.1})),
    Unsupported(
        "bdlora", "bdlora", on("v_proj", use_bdlora={"target_modules_bd_a": ["v_proj"], "nblocks": 2})
    ),
    Unsupported("lora-bias", "lora_bias", on("v_proj", lora_bias=True)),
]
