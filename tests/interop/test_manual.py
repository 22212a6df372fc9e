"""The manual's recipes and the README's example, on real models and with llama.cpp."""

import re
from pathlib import Path

import pytest

from interop import npu_packs, packtool, upstream
from interop.adapters.checks import trained
from interop.real_models import MINILM, SMOLLM2, published
from recipes.cook import Ingredients, cache_model, cook, recipes_in, run_in
from support.hub_mock import Hub

ROOT = Path(__file__).parents[2]
RECIPES = recipes_in(ROOT / "docs/recipes.md")


def real_ingredients():
    programs = Path(packtool.BINARY).resolve(), npu_packs.BUILDER.resolve()
    models = published(SMOLLM2), trained("real") / "adapter", published(MINILM)
    return Ingredients(*programs, *models, llama_cpp=upstream.ORACLES / "bin")


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe(title, tmp_path):
    printed = dict(cook(RECIPES[title], real_ingredients(), tmp_path))
    assert list(printed) == RECIPES[title] != []
    for command, output in printed.items():
        if command.startswith("packtool") and "# exits with" not in command:
            assert re.search("^ok: ", output, re.MULTILINE), output
        if command.startswith("llama-simple") and "tuned" not in command:
            assert "Paris" in output


def test_the_readme_shows_real_output(tmp_path):
    command, shown = re.findall(r"```\n\$ (.*?)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    with Hub() as hub:
        cache_model(hub, published(SMOLLM2), tmp_path)
        printed = run_in(tmp_path, command, real_ingredients(), hub)
    assert re.sub(r"[\d.]+ s\)", "", printed) == re.sub(r"[\d.]+ s\)", "", shown)
