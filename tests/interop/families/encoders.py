"""BERT and the encoders after it, and the dense models of Mistral and GLM."""

from typing import Any

from interop.case import GELU, Case, Checkpoint, Config, Refused, edited

TIED = {"tie_word_embeddings": True}
BERT_SIZES: Config = TIED | {"max_position_embeddings": 64, "layer_norm_eps": 3e-3, "type_vocab_size": 3}
PIXTRAL = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 2}
WITH_PIXTRAL = {"vision_config": PIXTRAL | {"head_dim": 16, "image_size": 28, "patch_size": 7}}
SLIDING, FULL = "sliding_attention", "full_attention"


def with_old_names(checkpoint: Checkpoint) -> None:
    checkpoint.rename("LayerNorm.weight", "LayerNorm.gamma")
    checkpoint.rename("LayerNorm.bias", "LayerNorm.beta")
    checkpoint.tensors = {f"bert.{name}": tensor for name, tensor in checkpoint.tensors.items()}
    checkpoint.config["position_embedding_type"] = "absolute"


def as_nomic_publishes(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    for own, usual in {
        "n_embd": "hidden_size",
        "n_layer": "num_hidden_layers",
        "n_head": "num_attention_heads",
        "n_inner": "intermediate_size",
        "layer_norm_epsilon": "layer_norm_eps",
    }.items():
        config[own] = config[usual]
    config |= dict.fromkeys(("causal", "prenorm", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"), False)
    config |= {
        "n_positions": 8192,
        "activation_function": "swiglu",
        "rotary_emb_base": config["rope_parameters"]["rope_theta"],
        "rotary_emb_fraction": 1.0,
        "rotary_emb_interleaved": False,
        "rotary_emb_scale_base": None,
        "auto_map": {"AutoModel": "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel"},
    }


def with_only_nomics_keys(checkpoint: Checkpoint) -> None:
    as_nomic_publishes(checkpoint)
    usual = ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "head_dim")
    for key in (*usual, "layer_norm_eps", "rope_parameters", "max_position_embeddings"):
        del checkpoint.config[key]


def as_modernbert_is_published(checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    ropes = config.pop("rope_parameters")
    del config["layer_types"]
    config["global_rope_theta"] = ropes[FULL]["rope_theta"]
    config["local_rope_theta"] = ropes[SLIDING]["rope_theta"]
    with_converters_epsilon(checkpoint)


def with_converters_epsilon(checkpoint: Checkpoint) -> None:
    checkpoint.config["layer_norm_eps"] = checkpoint.config["norm_eps"]


def without_the_tie(checkpoint: Checkpoint) -> None:
    for config in (checkpoint.config, checkpoint.text_config):
        del config["tie_word_embeddings"]


def without_vocabulary(converter: Any) -> None:
    """Mistral's class hands the work to another."""
    converter.Ministral3Model.set_vocab = converter.set_vocab


def has_cropped_context(trial: Any) -> None:
    assert trial.keys["bert.context_length"] == 64 - trial.model.config.pad_token_id - 1


def yarn(**more: object) -> Config:
    """The 40 tokens pass the original context twice."""
    usual = {"factor": 64.0, "original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.3}
    return {"rope_parameters": {"rope_type": "yarn", "rope_theta": 700.0, "mscale": 1.0} | usual | more}


BERT = Case("bert", "bert", "plain", BERT_SIZES, GELU, encoder=True, absent="pooler")
ROBERTA = BERT.but(
    "cropped",
    {"pad_token_id": 2},
    model_type="roberta",
    also=has_cropped_context,
    omit={"parameters": "GGUF lacks the first positions"},
)
NOMIC = Case(
    "nomic_bert",
    "nomic-bert",
    "both-spellings",
    BERT_SIZES | {"max_position_embeddings": 2048},
    encoder=True,
    publish=as_nomic_publishes,
)
MODERNBERT = Case(
    "modernbert",
    "modern-bert",
    "period-2",
    TIED
    | {
        "num_hidden_layers": 4,
        "norm_eps": 3e-3,
        "local_attention": 11,
        "global_attn_every_n_layers": 2,
        "cls_token_id": 1,
        "sep_token_id": 2,
        "rope_parameters": {
            FULL: {"rope_type": "default", "rope_theta": 700.0},
            SLIDING: {"rope_type": "default", "rope_theta": 90.0},
        },
    },
    encoder=True,
    publish=as_modernbert_is_published,
)
BERT_CLASSIFIER = BERT.but(
    "classifier",
    {"type_vocab_size": 1, "num_labels": 5},
    model_class="BertForSequenceClassification",
    absent="",
    omit={"converter": "it drops the pooler"},
)
MODERNBERT_CLASSIFIER = MODERNBERT.but(
    "classifier",
    {"classifier_pooling": "mean", "num_labels": 5},
    model_class="ModernBertForSequenceClassification",
)
EUROBERT = Case(
    "eurobert", "eurobert", "plain", {"mask_token_id": 3, "classifier_pooling": "mean"}, encoder=True
)
EMBEDDING_GEMMA = Case(
    "gemma3_text",
    "gemma-embedding",
    "encoder",
    TIED
    | {
        "use_bidirectional_attention": True,
        "head_dim": 32,
        "query_pre_attn_scalar": 32,
        "sliding_window": 12,
        "rope_local_base_freq": 90.0,
        "num_hidden_layers": 7,
    },
    GELU,
    encoder=True,
)
MINISTRAL = Case(
    "ministral3",
    "mistral3",
    "betas",
    {"head_dim": 32} | yarn(beta_fast=2.0, beta_slow=0.5, mscale_all_dim=0.0),
    adjust_converter=without_vocabulary,
)
GLM4 = Case("glm4", "glm4", "plain", {"head_dim": 32})

CASES = [
    BERT.but("gamma-beta", publish=with_old_names),
    BERT_CLASSIFIER,
    ROBERTA,
    ROBERTA.but("cropped", {"pad_token_id": 1}, model_type="xlm-roberta"),
    NOMIC,
    NOMIC.but(
        "own-keys",
        publish=with_only_nomics_keys,
        save_options={"save_original_format": False},
        omit={"defaults": "transformers does not read these keys", "converter": "it lacks the saved names"},
    ),
    MODERNBERT,
    MODERNBERT.but(
        "any-order",
        {"layer_types": [SLIDING, FULL, FULL, SLIDING], "hidden_activation": "silu"},
        publish=with_converters_epsilon,
        converter_fault="it ignores layer_types",
    ),
    MODERNBERT_CLASSIFIER,
    EUROBERT,
    EMBEDDING_GEMMA,
    MINISTRAL,
    MINISTRAL.but(
        "ministral3",
        TIED | {"model_type": "ministral3"} | yarn(mscale_all_dim=0.7),
        model_type="mistral3",
        outer=WITH_PIXTRAL,
        publish=without_the_tie,
    ),
    Case(
        "mistral3",
        "llama",
        "mistral",
        {"model_type": "mistral", "head_dim": 32, "sliding_window": None},
        outer=WITH_PIXTRAL,
        adjust_converter=without_vocabulary,
        publish=without_the_tie,
    ),
    GLM4,
]


REFUSED = [
    Refused(BERT, {"is_decoder": True}, "ignored-setting", "is_decoder", "wrong"),
    Refused(BERT_CLASSIFIER, {"type_vocab_size": 2}, "ignored-setting", "type_vocab_size"),
    Refused(BERT.but("tagger", model_class="BertForTokenClassification"), {}, "dropped-tensor", "place"),
    Refused(MODERNBERT_CLASSIFIER, {"classifier_bias": True}, "ignored-setting", "classifier_bias"),
    Refused(BERT.but("masked", model_class="BertForMaskedLM"), {}, "dropped-tensor", "place"),
    edited(BERT, "position_embedding_type", "relative_key"),
    edited(NOMIC, "prenorm", True),
    edited(NOMIC, "rotary_emb_base", 900),
    edited(NOMIC, "rotary_emb_interleaved", True),
    Refused(
        NOMIC,
        {"rotary_scaling_factor": 2, "max_position_embeddings": 8192},
        "ignored-setting",
        "rotary_scaling_factor",
        edit_only=True,
    ),
    Refused(MODERNBERT, {"hidden_activation": "tanh"}, "ignored-setting", "hidden_activation", "wrong"),
    edited(MODERNBERT, "norm_bias", True),
    edited(MODERNBERT, "local_attention", 0),
    edited(MODERNBERT, "sliding_window", 9),
    edited(MODERNBERT, "head_dim", 8),
    edited(MODERNBERT, "local_rope_theta", None),
    Refused(MINISTRAL, yarn(rope_type="linear"), "ignored-setting", "llama_4_scaling_beta", "wrong"),
]
