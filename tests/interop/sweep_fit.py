"""`measure --fit` against llama.cpp for every family's cases, and for published models at their full size.

It takes minutes, and runs only if it is named. With -n 0 -s it prints how close the working memory is.
"""

from pathlib import Path

import pytest

from interop import families, fit, hollow_gguf, packtool
from interop.published import packs, tables

CASES = families.cases()
# transformers cannot list their tensors without the publisher's code.
UNBUILT = ("LocateAnything-3B-AutoRound-W4A16", "Qwen-7B-Chat-Int4")
CONFIGS = [path.parent.name for path in sorted(packs.CONFIGS.glob("*/config.json"))]
MANIFESTS = [
    "deepseek-v3",
    "deepseek-v4-flash",
    "deepseek-v4-flash-0731-reap160",
    "gpt-oss-20b",
    "qwen4exp-flash-next",
]


@pytest.mark.parametrize("name", CASES)
def test_a_tiny_model(name: str, tmp_path: Path) -> None:
    fit.check_case(CASES[name], tmp_path, (300, 9000))


@pytest.mark.parametrize("name", [name for name in CONFIGS + MANIFESTS if name not in UNBUILT])
def test_a_published_model(name: str, tmp_path: Path) -> None:
    if not tables.VECTORS.exists():
        pytest.skip(f"{tables.VECTORS} is not there")
    folder = tmp_path / "pack"
    pack = packs.from_manifest(name, folder) if name in MANIFESTS else packs.from_config(name, folder)
    if reason := packtool.run("measure", pack, "--fit", "1T")["fit"]["reason"]:
        pytest.skip(reason)
    plan = hollow_gguf.plan_of(pack)
    is_encoder = fit.counted(pack, 512)["cache"] == 0
    for context in (512,) if is_encoder else (4096, 32768, 131072):
        theirs = hollow_gguf.reported(tmp_path / "hollow.gguf", plan, context)
        ours = fit.counted(pack, context)
        print(f"\nfit {name} {context}", *(f"{part} {ours[part]} {theirs[part]}" for part in ours))
        fit.assert_agrees(ours, theirs)
