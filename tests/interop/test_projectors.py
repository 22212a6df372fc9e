"""Each tower in llama.cpp's multimodal library against transformers, and back into one folder."""

import json
import os
import re
import shutil
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from interop import case_models, converter, packtool, projector_library, projector_models, upstream
from interop.case import IDS, Checkpoint
from interop.case_models import relative_error
from interop.llama_source import PACKAGED, SOURCE
from interop.projector_models import (
    GEMMA3,
    GEMMA4,
    GEMMA4_STANDARDISED,
    MISTRAL3,
    QWEN2_5_VL,
    QWEN3_VL,
    SEERS,
)
from interop.test_accounts import rewrite
from interop.trial import gguf_keys, gguf_tensors

DESCRIPTIONS = Path(__file__).parents[2] / "geometry/families/projectors"
ONE_OF_EACH = {
    "qwen3_vl": QWEN3_VL,
    "qwen2_5_vl": QWEN2_5_VL,
    "gemma4": GEMMA4_STANDARDISED,
    "gemma3": GEMMA3,
    "pixtral": MISTRAL3,
}
# The largest error over the largest value. llama.cpp rounds the pixels to f16, and takes GELU from a table.
ROUNDED = 1.5e-3
BFLOAT = 4e-2


class Sight:
    """A model's folder and what transformers sees with it."""

    def __init__(self, seer, home):
        self.seer, self.home, self.folder = seer, home, home / "model"
        self.model = projector_models.save(seer, self.folder)

    @cached_property
    def expected(self):
        return projector_models.embeddings(self.seer, self.model, self.folder)

    def export(self, step, *options, source=None):
        """The model's file and the projector's."""
        (self.home / step).mkdir()
        output = self.home / step / "model.gguf"
        packtool.run("export", source or self.folder, "-o", output, *(options or ("--type", "f32")))
        return output, output.with_name("mmproj-model.gguf")

    def error_in_llama_cpp(self, model, projector, build=SOURCE):
        """Infinite if it fails, or gives another number of tokens."""
        try:
            found = projector_library.embeddings(model, projector, self.seer.image, build)
        except RuntimeError as failure:
            print(failure)
            return np.inf
        return relative_error(found, self.expected) if found.shape == self.expected.shape else np.inf

    def come_back(self, step, model, *options, **processing):
        folder = self.home / step / "model"
        folder.parent.mkdir()
        packtool.run("export", model, "--to", "safetensors", "-o", folder, *options)
        loaded = case_models.load(folder, dtype=torch.float32)
        assert type(loaded) is type(self.model)
        found = projector_models.embeddings(self.seer, loaded, folder, **processing)
        # The converter keeps Gemma 3's last matrix in f16.
        assert relative_error(found, self.expected) < (ROUNDED if options else 1e-5)
        return folder, loaded


def assert_same_pixels(sight, folder):
    # These two are resized, up and down.
    processors = [AutoImageProcessor.from_pretrained(one) for one in (folder, sight.folder)]
    for height, width in ((23, 31), (1010, 890)):
        image = np.random.default_rng(2).integers(0, 256, (height, width, 3), np.uint8)
        found, expected = (one(images=image, return_tensors="np")["pixel_values"] for one in processors)
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("seer", SEERS, ids=lambda seer: seer.name)
def test_a_projector_sees_as_transformers_does_and_comes_back(seer, tmp_path):
    sight = Sight(seer, tmp_path)
    model, projector = sight.export("ours")
    error = sight.error_in_llama_cpp(model, projector)
    print(f"error: {error:.1e}")
    assert error < ROUNDED

    folder, loaded = sight.come_back("back", model)
    for key, number in seer.marker_ids.items():
        assert getattr(loaded.config, key) == number
    assert getattr(loaded.config.text_config, "sliding_window", None) == getattr(
        sight.model.config.text_config, "sliding_window", None
    )
    assert relative_error(case_models.run(loaded, IDS)[0], case_models.run(sight.model, IDS)[0]) < 1e-5
    assert_same_pixels(sight, folder)
    assert sight.export("again", source=folder)[1].read_bytes() == projector.read_bytes()

    theirs = converter.convert(sight.folder, tmp_path / "theirs.gguf", projector=True)
    ours = gguf_tensors(projector)
    for name, values in gguf_tensors(theirs).items():
        np.testing.assert_array_equal(ours[name].astype(values.dtype), values, name, strict=True)
    if seer.converter_fault:
        assert sight.error_in_llama_cpp(model, theirs) > 10 * ROUNDED


@pytest.mark.parametrize("seer", [QWEN3_VL, QWEN2_5_VL, GEMMA4, GEMMA3, MISTRAL3], ids=lambda seer: seer.name)
def test_the_converters_file_comes_back_and_the_packaged_release_reads_ours(seer, tmp_path):
    sight = Sight(seer, tmp_path)
    model, projector = sight.export("ours")
    theirs = converter.convert(sight.folder, tmp_path / "theirs.gguf", projector=True)
    sight.come_back("back", model, "--mmproj", theirs, **seer.lost_by_converter)
    error = sight.error_in_llama_cpp(model, projector, PACKAGED)
    if seer.packaged_fault:
        assert 3 * ROUNDED < error < np.inf
    else:
        assert error < ROUNDED


def test_the_folder_that_comes_back_answers_a_prompt_with_a_picture(tmp_path):
    """One process serves all, since whole processors need torchvision, which the other tests do without."""
    arguments = []
    for name, seer in ONE_OF_EACH.items():
        sight = Sight(seer, tmp_path / name)
        arguments += [sight.folder, sight.come_back("back", sight.export("ours")[0])[0]]
    paths = f"PYTHONPATH={os.environ['PYTHONPATH']}:{upstream.CACHE}/python/torchvision"
    upstream.run("env", paths, sys.executable, Path(__file__).with_name("projector_prompts.py"), *arguments)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_llama_cpp_runs_the_narrow_types(name, tmp_path):
    sight = Sight(ONE_OF_EACH[name], tmp_path)
    for kind in ("bf16", "f16"):
        model, projector = sight.export(kind, "--type", kind)
        assert kind.upper() in {tensor.tensor_type.name for tensor in gguf.GGUFReader(projector).tensors}
        assert sight.error_in_llama_cpp(model, projector) < BFLOAT


def assert_same_file(first, second):
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_description_knows_every_setting_that_transformers_saves(name, tmp_path):
    """With --family, a key that is neither a setting nor inert is refused."""
    sight = Sight(ONE_OF_EACH[name], tmp_path)
    projector = sight.export("published")[1]
    processor = AutoImageProcessor.from_pretrained(sight.folder)
    (sight.folder / "processor_config.json").unlink(missing_ok=True)
    processor.save_pretrained(sight.folder)
    options = "--type", "f32", "--family", DESCRIPTIONS / f"{name}_projector.json"
    assert_same_file(sight.export("saved", *options)[1], projector)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a seer's folder, which must not be changed."""
    folders = {}

    def folder_of(seer):
        if seer.name not in folders:
            folders[seer.name] = Sight(seer, tmp_path_factory.mktemp(seer.name)).folder
        return folders[seer.name]

    return folder_of


def dry_run(folder, *options, status=0):
    return packtool.run("export", folder, "--to", "gguf", "--dry-run", *options, status=status)


def assert_refused(folder, code, word):
    errors = [
        item for item in dry_run(folder, "--strict", status=3)["findings"] if item["severity"] == "error"
    ]
    assert [item["code"] for item in errors] == [code]
    assert word in errors[0]["message"]
    dry_run(folder, "--no-mmproj")


IGNORED, IMPOSSIBLE = "ignored-setting", "not-exportable"
QWENS = QWEN3_VL, QWEN2_5_VL
# Settings that change no shape. The path's first part is the file or the part of config.json.
REFUSED = [
    *((seer, "preprocessor.do_rescale", False, IGNORED) for seer in (QWEN3_VL, GEMMA4)),
    (GEMMA3, "preprocessor.rescale_factor", 0.5, IGNORED),
    (MISTRAL3, "preprocessor.do_center_crop", True, IGNORED),
    (MISTRAL3, "preprocessor.do_resize", False, IGNORED),
    (QWEN2_5_VL, "preprocessor.image_std", [1, 0, 1], IMPOSSIBLE),
    *((seer, "preprocessor.resample", 0, IGNORED) for seer in ONE_OF_EACH.values()),
    *((seer, "preprocessor.patch_size", 8, IGNORED) for seer in (*QWENS, GEMMA4)),
    *((seer, "preprocessor.merge_size", 3, IGNORED) for seer in QWENS),
    *((seer, "vision_config.hidden_act", "relu", IGNORED) for seer in (*QWENS, GEMMA3, MISTRAL3)),
    *(
        (seer, f"vision_config.rope_parameters.{key}", value, IGNORED)
        for seer in (*QWENS, GEMMA4, MISTRAL3)
        for key, value in (("rope_theta", 700.0), ("rope_type", "yarn"))
    ),
    *((seer, "vision_config.num_heads", 32, IMPOSSIBLE) for seer in QWENS),
    (QWEN2_5_VL, "vision_config.window_size", 56, IGNORED),
    (QWEN2_5_VL, "vision_config.fullatt_block_indexes", [1, 4], IGNORED),
    (GEMMA4, "vision_config.hidden_activation", "silu", IGNORED),
    (GEMMA4, "text_config.use_bidirectional_attention", None, IGNORED),
    (GEMMA4, "text_config.pad_token_id", 3, IGNORED),
    (GEMMA4, "preprocessor.pooling_kernel_size", 2, IGNORED),
    (GEMMA3, "mm_tokens_per_image", 16, IMPOSSIBLE),
    (GEMMA3, "preprocessor.size", {"height": 105, "width": 98}, IGNORED),
    (GEMMA3, "preprocessor.do_pan_and_scan", True, IGNORED),
    (MISTRAL3, "vision_config.num_attention_heads", 32, IMPOSSIBLE),
    (MISTRAL3, "vision_feature_layer", -2, IGNORED),
    (MISTRAL3, "projector_hidden_act", "silu", IGNORED),
    (MISTRAL3, "text_config.rms_norm_eps", 0.01, IGNORED),
]


@pytest.mark.parametrize(
    ("seer", "path", "value", "code"), REFUSED, ids=[f"{seer.name}-{path}" for seer, path, *_ in REFUSED]
)
def test_a_setting_that_llama_cpp_lacks_is_refused(seer, path, value, code, saved, tmp_path):
    folder = shutil.copytree(saved(seer), tmp_path / "model")
    *parents, key = path.split(".")
    if parents == ["preprocessor"]:
        projector_models.write_processor(seer.with_processor(**{key: value}), folder)
    else:
        section = config = json.loads((folder / "config.json").read_text())
        for parent in parents:
            section = section[parent]
        section[key] = value
        (folder / "config.json").write_text(json.dumps(config))
    assert_refused(folder, code, "heads" if key.endswith("heads") else key)


@pytest.mark.parametrize("seer", [QWEN2_5_VL, GEMMA3], ids=lambda seer: seer.name)
def test_a_square_mlp_is_refused_since_llama_cpp_swaps_its_matrices(seer, tmp_path):
    sight = Sight(seer.but("square", {"intermediate_size": 64}), tmp_path)
    assert_refused(sight.folder, IGNORED, "intermediate_size")
    files = sight.export("allowed", "--type", "f32", f"--allow={IGNORED}")
    assert 10 * ROUNDED < sight.error_in_llama_cpp(*files) < np.inf


@pytest.mark.parametrize("seer", [QWEN2_5_VL, GEMMA3], ids=lambda seer: seer.name)
def test_an_early_file_with_swapped_names_comes_back(seer, tmp_path):
    sight = Sight(seer, tmp_path)
    model, projector = sight.export("ours")
    other = {"ffn_up": "ffn_down", "ffn_down": "ffn_up"}

    def swapped(tensors):
        return {
            re.sub("ffn_(up|down)", lambda found: other[found[0]], name): tensors[name] for name in tensors
        }

    early = tmp_path / "early.gguf"
    rewrite(projector, early, change=swapped)
    assert sight.error_in_llama_cpp(model, early) < ROUNDED
    sight.come_back("back", model, "--mmproj", early)


@pytest.mark.parametrize("seer", [QWEN3_VL, QWEN2_5_VL, GEMMA3, MISTRAL3], ids=lambda seer: seer.name)
def test_a_kernel_with_the_channels_last_gives_the_same_file(seer, tmp_path):
    """MLX keeps them so."""
    sight = Sight(seer, tmp_path)
    projector = sight.export("ours")[1]
    checkpoint = Checkpoint.read(sight.folder)
    (name,) = (name for name, tensor in checkpoint.tensors.items() if tensor.dim() > 3)
    checkpoint.tensors[name] = checkpoint.tensors[name].movedim(1, -1)
    checkpoint.write(sight.folder)
    assert_same_file(sight.export("turned")[1], projector)


def test_siglips_unused_head_is_left_out(tmp_path):
    sight = Sight(GEMMA3.but("head", {"vision_use_head": True}), tmp_path)
    model, projector = sight.export("ours")
    assert sight.error_in_llama_cpp(model, projector) < ROUNDED
    sight.come_back("back", model)


def test_a_gemma_4_as_wide_as_e2b_stays_causal(tmp_path):
    case = GEMMA4.case.but("wide", {"hidden_size": 1536, "use_bidirectional_attention": None})
    model, _ = Sight(replace(GEMMA4, case=case), tmp_path).export("ours")
    packtool.run("export", model, "--to", "safetensors", "-o", tmp_path / "back")
    config = json.loads((tmp_path / "back/config.json").read_text())
    assert config["text_config"].get("use_bidirectional_attention") is None
    assert "vision_config" in config


def test_gemma_4s_audio_tower_is_left_out_both_ways(tmp_path):
    audio = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 24}
    sight = Sight(GEMMA4.but("audio", outer={"audio_config": audio}), tmp_path)
    assert "audio" in packtool.execute("export", sight.folder, "--to", "gguf", "--dry-run").stdout
    model, projector = sight.export("ours")
    assert "clip.has_audio_encoder" not in gguf_keys(projector)
    theirs = converter.convert(sight.folder, tmp_path / "theirs.gguf", projector=True)
    assert gguf_keys(theirs)["clip.has_audio_encoder"]
    sight.come_back("back", model, "--mmproj", theirs, **GEMMA4.lost_by_converter)
