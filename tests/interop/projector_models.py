"""Tiny models that see, each with a tokenizer and a processor, and their embeddings of an image."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
from numpy.typing import NDArray
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from interop import case_models
from interop.case import SIZES, Case, Checkpoint, Config
from interop.families import classic, encoders, gemma, latent, qwen

# Padding, the bytes, one merge, an end of text, and room for a family's own tokens.
ROWS, FIRST_MARKER = 271, 259
COLOURS = {"image_mean": [0.4, 0.55, 0.3], "image_std": [0.25, 0.3, 0.35]}


@dataclass(frozen=True)
class Seer:
    """A language model with a tower."""

    case: Case
    # The special tokens in the order of their ids, each with its key in config.json if it has one.
    markers: dict[str, str | None]
    # What preprocessor_config.json holds, or processor_config.json if it has an image_processor.
    processor: Config
    # The height and width of an image that neither side resizes, since they do that differently.
    image_size: tuple[int, int]
    # The special tokens that the processor takes from tokenizer_config.json.
    named_tokens: dict[str, str] = field(default_factory=dict)
    # What llama.cpp's converter does wrong. Its file must then give other embeddings, or fail.
    converter_fault: str = ""
    # What the packaged llama.cpp does wrong. It must then give other embeddings, or fail.
    packaged_fault: str = ""
    # The image processor's settings that the converter's file does not hold.
    lost_by_converter: Config = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def marker_ids(self) -> Config:
        return {key: number for number, key in enumerate(self.markers.values(), FIRST_MARKER) if key}

    @property
    def image(self) -> NDArray[np.uint8]:
        return np.random.default_rng(1).integers(0, 256, (*self.image_size, 3), np.uint8)

    def but(
        self, variant: str, vision: Config | None = None, outer: Config | None = None, **changes: Any
    ) -> "Seer":
        """Another variant, with further settings of the tower and of the outer config."""
        old = self.case.outer or {}
        new = old | (outer or {}) | {"vision_config": old["vision_config"] | (vision or {})}
        return replace(self, case=self.case.but(variant, outer=new), **changes)

    def with_processor(self, **settings: Any) -> Config:
        if "image_processor" in self.processor:
            return self.processor | {"image_processor": self.processor["image_processor"] | settings}
        return self.processor | settings


def beside(text: Case, vision: Config, settings: Config | None = None, **outer: Any) -> Case:
    outer["vision_config"] = vision
    sizes = SIZES | {"vocab_size": ROWS}
    return text.but("seeing", settings, sizes=sizes, outer=outer, publish=None, mtp="", spread=0.15)


def write_tokenizer(seer: Seer, folder: Path) -> None:
    pieces = ["<pad>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("a", "b")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<pad>", "<|endoftext|>", *seer.markers])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "extra_special_tokens": seer.named_tokens}
    ends = {"eos_token": "<|endoftext|>", "pad_token": "<pad>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | ends))


def write_processor(processor: Config, folder: Path) -> None:
    name = "processor_config.json" if "image_processor" in processor else "preprocessor_config.json"
    (folder / name).write_text(json.dumps(processor))


def save(seer: Seer, folder: Path) -> Any:
    """Gives the model."""
    model = case_models.build(replace(seer.case, outer=(seer.case.outer or {}) | seer.marker_ids))
    model.save_pretrained(folder, **seer.case.save_options)
    if seer.case.publish:
        checkpoint = Checkpoint.read(folder)
        seer.case.publish(checkpoint)
        checkpoint.write(folder)
    write_tokenizer(seer, folder)
    write_processor(seer.processor, folder)
    return model


def embeddings(seer: Seer, model: Any, folder: Path, **processing: Any) -> NDArray[np.float32]:
    """With the folder's image processor, and laid out as llama.cpp passes them to the language model."""
    inputs = AutoImageProcessor.from_pretrained(folder)(images=seer.image, return_tensors="pt", **processing)
    wanted = ("pixel_values", "image_grid_thw", "image_position_ids", "image_sizes")
    with torch.no_grad():
        output = model.model.get_image_features(**{key: inputs[key] for key in wanted if key in inputs})
        parts = [output.pooler_output, *(output.get("deepstack_features") or ())]
        rows = torch.cat([torch.cat(list(part)).reshape(-1, SIZES["hidden_size"]) for part in parts], 1)
        if "[IMG_BREAK]" in seer.markers:
            row = model.get_input_embeddings().weight[FIRST_MARKER + list(seer.markers).index("[IMG_BREAK]")]
            side = model.config.vision_config.patch_size * model.config.spatial_merge_size
            lines = rows.split(seer.image_size[1] // side)
            rows = torch.cat([piece for line in lines for piece in (line, row[None])][:-1])
    values: NDArray[np.float32] = rows.numpy()
    return values


# No two are equal, nor equal to one of the language model's. A head has 16 values.
TOWER = {"hidden_size": 64, "intermediate_size": 128}
QWEN_TOWER = TOWER | {"depth": 5, "num_heads": 4, "patch_size": 7, "out_hidden_size": SIZES["hidden_size"]}
USUAL_TOWER = TOWER | {"num_hidden_layers": 3, "num_attention_heads": 4, "patch_size": 7}

QWEN_MARKERS: dict[str, str | None] = {
    "<|vision_start|>": "vision_start_token_id",
    "<|vision_end|>": "vision_end_token_id",
    "<|image_pad|>": "image_token_id",
    "<|video_pad|>": "video_token_id",
}
QWEN_PROCESSOR = COLOURS | {
    "image_processor_type": "Qwen2VLImageProcessorFast",
    "patch_size": 7,
    "temporal_patch_size": 2,
    "merge_size": 2,
}
QWEN3_TOWER = QWEN_TOWER | {"num_position_embeddings": 81}
QWEN3_VL = Seer(
    beside(qwen.QWEN3_VL, QWEN3_TOWER | {"deepstack_visual_indexes": [1, 3]}, {"rms_norm_eps": 1e-6}),
    QWEN_MARKERS,
    QWEN_PROCESSOR
    | {"processor_class": "Qwen3VLProcessor", "size": {"shortest_edge": 3136, "longest_edge": 802816}},
    (70, 98),
    packaged_fault="it interpolates the positions otherwise",
    lost_by_converter={"do_resize": False},
)
QWEN3_5 = replace(QWEN3_VL, case=beside(qwen.QWEN3_5, QWEN3_TOWER))
QWEN3_5_MOE = replace(QWEN3_VL, case=beside(qwen.QWEN3_5_MOE, QWEN3_TOWER))
QWEN3_VL_MOE = replace(
    QWEN3_VL,
    case=beside(qwen.QWEN3_VL_MOE, QWEN3_TOWER | {"deepstack_visual_indexes": [4]}, {"rms_norm_eps": 0.5}),
    converter_fault="it gives the tower the language model's epsilon",
)
# The image is more than one window of 112 pixels each way, and no whole number of them.
QWEN2_5_VL = Seer(
    beside(qwen.QWEN2_5_VL, QWEN_TOWER | {"fullatt_block_indexes": [1, 3], "tokens_per_second": 2}),
    QWEN_MARKERS,
    QWEN_PROCESSOR | {"processor_class": "Qwen2_5_VLProcessor", "min_pixels": 3136, "max_pixels": 802816},
    (154, 126),
    lost_by_converter={"do_resize": False},
)


def with_clamps(model: Any) -> None:
    """Each differs, and cuts off some values."""
    for name, tensor in model.state_dict().items():
        if name.endswith(("put_min", "put_max")):
            tensor.uniform_(1, 2).mul_(-1 if name.endswith("min") else 1)
        elif name.endswith(("q_norm.weight", "k_norm.weight")):
            # Attention is not scaled, and would magnify the rounding in llama.cpp's table of GELU.
            tensor.mul_(0.5)
        elif name.endswith(("std_bias", "std_scale")):
            tensor.normal_(1, 0.3)


GEMMA4_TOWER = USUAL_TOWER | {"num_key_value_heads": 4, "head_dim": 16, "position_embedding_size": 67}
GEMMA4 = Seer(
    replace(
        beside(
            gemma.GEMMA4_SMALL,
            GEMMA4_TOWER | {"use_clipped_linears": True, "num_hidden_layers": 2},
            {"vocab_size_per_layer_input": ROWS, "use_bidirectional_attention": "vision"},
        ),
        prepare=with_clamps,
    ),
    {
        "<|image>": "boi_token_id",
        "<image|>": "eoi_token_id",
        "<|image|>": "image_token_id",
        "<|video|>": "video_token_id",
        "<|audio>": "boa_token_id",
        "<audio|>": "eoa_token_index",
        "<|audio|>": "audio_token_id",
    },
    {
        "processor_class": "Gemma4Processor",
        "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"},
        "video_processor": {"video_processor_type": "Gemma4VideoProcessor"},
        "image_processor": {
            "image_processor_type": "Gemma4ImageProcessor",
            "do_normalize": False,
            "image_mean": [0.0, 0.0, 0.0],
            "image_std": [1.0, 1.0, 1.0],
            "patch_size": 7,
            "pooling_kernel_size": 3,
            "max_soft_tokens": 70,
        },
    },
    (7 * 21, 10 * 21),
    {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
    | {"boa_token": "<|audio>", "eoa_token": "<audio|>", "audio_token": "<|audio|>"},
    packaged_fault="it normalises after the last matrix, not before",
    lost_by_converter={"max_soft_tokens": 70},
)
GEMMA4_STANDARDISED = GEMMA4.but(
    "standardised",
    {"use_clipped_linears": False, "standardize": True, "pooling_kernel_size": 2, "rms_norm_eps": 0.02}
    | {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 8},
    processor=GEMMA4.with_processor(pooling_kernel_size=2, do_normalize=True, **COLOURS),
    image_size=(7 * 14, 10 * 14),
    converter_fault="it leaves out the pooling, the epsilon and the heads' sizes",
)


def as_google_spells(checkpoint: Checkpoint) -> None:
    checkpoint.rename("vision_tower.", "vision_tower.vision_model.")


SIGLIP = USUAL_TOWER | {"image_size": 105, "layer_norm_eps": 0.02, "vision_use_head": False}
GEMMA3 = Seer(
    replace(beside(classic.GEMMA3_WITH_TOWER, SIGLIP, mm_tokens_per_image=25), publish=as_google_spells),
    {
        "<start_of_image>": "boi_token_index",
        "<end_of_image>": "eoi_token_index",
        "<image_soft_token>": "image_token_index",
    },
    {
        "processor_class": "Gemma3Processor",
        "image_seq_length": 25,
        "image_processor": COLOURS
        | {"image_processor_type": "Gemma3ImageProcessor", "size": {"height": 105, "width": 105}},
    },
    (105, 105),
    {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"},
)

PIXTRAL = USUAL_TOWER | {"model_type": "pixtral", "head_dim": 16, "image_size": 154, "hidden_act": "silu"}
MISTRAL3 = Seer(
    beside(
        replace(classic.MISTRAL, model_type="mistral3"),
        PIXTRAL,
        {"model_type": "mistral", "rms_norm_eps": 1e-5},
    ),
    {"[IMG]": "image_token_index", "[IMG_BREAK]": None, "[IMG_END]": None},
    {
        "processor_class": "PixtralProcessor",
        "patch_size": 7,
        "spatial_merge_size": 2,
        "image_processor": COLOURS
        | {
            "image_processor_type": "PixtralImageProcessorFast",
            "patch_size": 7,
            "size": {"longest_edge": 154},
        },
    },
    (70, 126),
    converter_fault="it loses the row of [IMG_BREAK]",
)
MISTRAL3_BIASED = MISTRAL3.but(
    "biased",
    {"hidden_act": "gelu"},
    {"multimodal_projector_bias": True, "spatial_merge_size": 3},
    processor=MISTRAL3.processor | {"spatial_merge_size": 3},
    image_size=(63, 105),
)
MINISTRAL3 = replace(
    MISTRAL3,
    case=beside(
        replace(encoders.MINISTRAL, model_type="mistral3"),
        PIXTRAL,
        {"model_type": "ministral3", "rms_norm_eps": 1e-5, "tie_word_embeddings": True},
    ).but("ministral3"),
)
MISTRAL4 = replace(MISTRAL3, case=beside(latent.MISTRAL4, PIXTRAL, {"rms_norm_eps": 1e-6}).but("mistral4"))

SEERS = [
    *(QWEN3_VL, QWEN3_VL_MOE, QWEN3_5, QWEN3_5_MOE, QWEN2_5_VL),
    *(GEMMA4, GEMMA4_STANDARDISED, GEMMA3),
    *(MISTRAL3, MISTRAL3_BIASED, MINISTRAL3, MISTRAL4),
]
