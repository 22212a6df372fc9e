"""What must hold for every case of interop/families. docs/testing.md lists the checks."""

import dataclasses
import json
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interop import case_models, case_settings, llama_source, packtool, recipes
from interop.case import REORDERED, Refused
from interop.case_models import matches
from interop.trial import Trial, gguf_keys, gguf_tensors

UNREAD = "the family's class does not read it"
# By architecture: the tensors whose type in a recipe is not llama-quantize's.
UNLIKE_QUANTIZE = {
    # llama.cpp's converter keeps these small tensors in F32 whatever its type, and so do we.
    "deepseek32": "indexer.proj",
    "glm-dsa": "indexer.proj",
    "deepseek4": "hc_.*fn|compressor_ape",
    # llama-quantize rounds this kernel to F16, since its rows are short.
    "qwen4exp": "ple_conv1d",
    # llama-quantize finds the first and last eighth of the layers as if the loop were unrolled.
    "inkling2_loop": "ffn_down_exps",
}


def some(items: Iterable[object]) -> str:
    listed = sorted(map(str, items))
    return "; ".join(listed[:8]) + (f"; and {len(listed) - 8} more" if len(listed) > 8 else "")


def report_of(*arguments: str | Path) -> packtool.Report:
    """Whatever the verdict."""
    done = packtool.execute(*arguments, "--json")
    assert done.returncode in (0, 1, 3), f"packtool ended with {done.returncode}: {done.stdout}{done.stderr}"
    report: packtool.Report = json.loads(done.stdout)
    return report


def errors_of(report: packtool.Report) -> list[str]:
    return [
        f"{item['code']}: {item['message']}" for item in report["findings"] if item["severity"] == "error"
    ]


def differences(
    ours: dict[str, NDArray[Any]], other: dict[str, NDArray[Any]], rounding: float
) -> dict[str, str]:
    found = dict.fromkeys(ours.keys() - other.keys(), "only in our first file")
    found |= dict.fromkeys(other.keys() - ours.keys(), "only in the other file")
    for name in ours.keys() & other.keys():
        if (ours[name].shape, ours[name].dtype) != (other[name].shape, other[name].dtype):
            found[name] = f"{ours[name].dtype}{ours[name].shape}, then {other[name].dtype}{other[name].shape}"
        elif not np.allclose(ours[name], other[name], rtol=rounding, atol=0):
            found[name] = "other values"
    return found


def assert_same_tensors(trial: Trial, file: Path, rounding: float = 0, but: str = "") -> None:
    found = differences(trial.tensors, gguf_tensors(file), rounding)
    found = {name: how for name, how in found.items() if not matches(but, name)}
    assert not found, f"{file} differs from {trial.gguf}: {some(found.items())}"


def assert_runs(trial: Trial, file: Path) -> None:
    error = trial.error_in_llama_cpp(file)
    assert error <= trial.case.tolerance, (
        f"llama.cpp is {error:.2g} off on {file}, over {trial.case.tolerance}"
    )


def assert_is_wrong(trial: Trial, file: Path) -> None:
    error = trial.error_in_llama_cpp(file)
    assert error > max(1e-3, 3 * trial.case.tolerance), f"llama.cpp is only {error:.2g} off on {file}"


def assert_comes_back(trial: Trial, file: Path, step: str, *options: str) -> Path:
    folder = trial.place(step)
    packtool.run("export", file, "--to", "safetensors", "-o", folder, *options)
    error, tolerance = trial.error_in_transformers(folder), min(trial.case.tolerance, REORDERED)
    assert error <= tolerance, f"transformers is {error:.2g} off on {folder}, over {tolerance}"
    return folder


def check_logits(trial: Trial) -> None:
    architecture = trial.keys["general.architecture"]
    assert architecture == trial.case.architecture, f"the architecture is {architecture}"
    assert_runs(trial, trial.gguf)


def check_saved(trial: Trial) -> None:
    """transformers' own spelling, where the case has another."""
    if trial.saved != trial.source:
        assert_runs(trial, trial.to_gguf(trial.saved, "from-saved"))


def check_way_back(trial: Trial) -> None:
    folder = assert_comes_back(trial, trial.gguf, "back", *(trial.allowed or ["--strict"]))
    again = trial.to_gguf(folder, "again")
    assert_same_tensors(trial, again, trial.rounding, trial.case.altered)
    if again.read_bytes() != trial.gguf.read_bytes():
        assert_runs(trial, again)


def check_diff(trial: Trial) -> None:
    case = trial.case
    if case.mtp:
        assert any(matches(case.mtp, name) for name in packtool.tensor_shapes(trial.source)), "no MTP tensors"
    dropped = [name for name in trial.left_out if matches(case.mtp, name)]
    assert not dropped, f"the export leaves out {some(dropped)}"

    report = report_of("diff", trial.source, trial.gguf, "--tolerance", str(trial.rounding))
    assert report.get("diff", {}).get("tensors"), f"diff compared nothing: {some(errors_of(report))}"
    failing = [item for item in report["diff"]["tensors"] if not item["passes"]]
    unexplained = [
        f"{item['name']}: {item['status']} {item['relative_rms'] or ''}"
        for item in failing
        if not (item["status"] == "only_a" and item["name"] in trial.left_out)
        and not matches(case.altered, item["name"])
    ]
    deciding = report["diff"]["deciding"]
    values = {item["key"]: f": {item['a']}, then {item['b']}" for item in report["diff"]["config"]}
    unexplained += [key + values.get(key, "") for key in deciding if not matches(case.altered_settings, key)]
    assert not unexplained, f"the source and its GGUF file differ in {some(unexplained)}"
    assert failing or deciding or report["verdict"] == "ok", some(errors_of(report))


def check_copies(trial: Trial) -> None:
    copy = trial.to_gguf(trial.gguf, "copy")
    assert_same_tensors(trial, copy)
    for step, pack, direct in (("source", trial.source, trial.gguf), ("gguf", trial.gguf, copy)):
        container = trial.place(f"container-of-{step}", ".pack")
        packtool.run("import", pack, "-o", container)
        file = trial.to_gguf(container, f"container-of-{step}")
        assert file.read_bytes() == direct.read_bytes(), f"{file} differs from {direct}"


def check_parameters(trial: Trial) -> None:
    tensors = trial.model.state_dict(keep_vars=True)
    tower = trial.case.tower if trial.case.outer is not None else ""
    # Tied tensors are one object.
    counts = {
        id(tensor): tensor.numel()
        for name, tensor in tensors.items()
        if tensor.is_floating_point() and not matches(tower, name)
    }
    total = sum(counts.values())
    absent = sum(tensor.numel() for name, tensor in tensors.items() if matches(trial.case.absent, name))
    in_gguf = total - absent
    # Some architectures need a head, so a tied one is written twice.
    head = trial.model.get_output_embeddings()
    if "output.weight" in trial.tensors and head and head.weight is trial.model.get_input_embeddings().weight:
        in_gguf += head.weight.numel()
    for pack, expected in ((trial.source, (total, total - absent)), (trial.gguf, (in_gguf,))):
        found = packtool.run("measure", pack)["parameters"]["total"]
        assert found in expected, f"{pack} has {found} parameters, and transformers {expected[0]}"


def check_cache(trial: Trial) -> None:
    if trial.case.encoder:
        return
    values, state = (trial.case.count_cache or case_models.count_cache)(trial.cache)
    expected = {"bytes": 2 * values, "state_bytes": 4 * state}
    for pack in (trial.source, trial.gguf):
        cache = packtool.run("measure", pack, "--context", str(trial.case.tokens))["cache"]
        found = {"bytes": cache["bytes"]["bf16"], "state_bytes": cache["state_bytes"]}
        assert found == expected, f"the cache of {pack} is {found}, and transformers' {expected}"


def check_converter(trial: Trial) -> None:
    case = trial.case
    if case.converter_error:
        assert_fails(lambda: trial.error_in_llama_cpp(trial.converted), case.converter_error)
        return
    if case.converter_fault:
        assert_is_wrong(trial, trial.converted)
        return
    assert_runs(trial, trial.converted)
    # torch's exp, and the converter's rope tables, may differ from ours in the last places.
    found = differences(trial.tensors, gguf_tensors(trial.converted), 2e-6)
    unlisted = {name: how for name, how in found.items() if not matches(case.converter_differs, name)}
    assert not unlisted, f"{trial.converted} differs from ours: {some(unlisted.items())}"
    assert found or not case.converter_differs, "the converter's tensors are ours, but the case lists some"
    assert_comes_back(trial, trial.converted, "back-from-converter", *trial.allowed)


def assert_fails(action: Callable[[], object], pattern: str) -> None:
    try:
        action()
    except RuntimeError as error:
        message = str(error)
    else:
        raise AssertionError("upstream does not fail, although the case says so")
    assert matches(pattern, message), f"upstream fails without '{pattern}': {message}"


def check_settings(trial: Trial) -> None:
    """Each setting that transformers has or reads is mapped, checked or listed as having no effect."""
    config, names = case_settings.with_every_key(trial.model.config, trial.reads)
    case_settings.sections(config)[-1]["no_such_field"] = None
    pack = trial.source if "saved" in trial.case.omit else trial.saved
    folder = trial.with_config(pack, "every-key", config)
    report = packtool.run(*trial.export_arguments(folder, "every-key"), "--dry-run")
    unread = {
        item["name"].rpartition(".")[2] for item in report["export"]["left_out"] if item["reason"] == UNREAD
    }
    assert "no_such_field" in unread, "the plan does not list a key that nothing reads"
    assert not unread & names, f"transformers has or reads these: {', '.join(sorted(unread & names))}"


def check_defaults(trial: Trial) -> None:
    config = json.loads((trial.source / "config.json").read_text())
    config_class, needed = type(trial.model.config), trial.case.needed_keys
    short = case_settings.without_defaults(config_class, config, needed)
    file = trial.to_gguf(trial.with_config(trial.source, "no-defaults", short), "no-defaults")
    assert_same_file(trial.gguf, file)

    # The case has its own constants, so the defaults are compared apart. They may not suit its shapes.
    pair = case_settings.without_constants(config_class, short, needed)
    outcomes = {}
    for step, settings in zip(("no-constants", "default-constants"), pair or (), strict=False):
        folder = trial.with_config(trial.source, step, settings)
        outcomes[step] = errors_of(report_of(*trial.export_arguments(folder, step)))
    if not any(outcomes.values()) and pair:
        assert_same_file(trial.place("default-constants", ".gguf"), trial.place("no-constants", ".gguf"))
    else:
        assert all(outcomes.values()), (
            f"only one of two configs that transformers reads alike passes: {outcomes}"
        )


def assert_same_file(expected: Path, found: Path) -> None:
    if expected.read_bytes() != found.read_bytes():
        first, second = gguf_keys(expected), gguf_keys(found)
        keys = [
            f"{key}: {first.get(key)}, then {second.get(key)}"
            for key in first | second
            if first.get(key) != second.get(key)
        ]
        tensors = differences(gguf_tensors(expected), gguf_tensors(found), 0)
        raise AssertionError(f"{expected} and {found} differ: {some([*keys, *tensors.items()])}")


def check_recipe(trial: Trial) -> None:
    case, file = trial.case, trial.place("recipe", ".gguf")
    options = ("--no-tokenizer", "--no-mmproj", "--type", "q4_k_m", *trial.allowed)
    plan = packtool.run("export", trial.source, "-o", file, *options)["export"]
    recipes.assert_errors_are_true(plan, file, "q4_k_m", trial.tensors)
    from_gguf = packtool.run("export", trial.gguf, "--to", "gguf", "--dry-run", *options)["export"]
    found = recipes.differing_types(recipes.types_of(plan), recipes.types_of(from_gguf))
    assert not found, f"the source and its GGUF file get other types: {some(found.items())}"
    theirs, trial.errors["recipe"] = llama_source.use(
        lambda library: (
            library.planned_types(trial.gguf, "q4_k_m"),
            recipes.assert_runs_as_decoded(library, file, *trial.allowed, encoder=case.encoder),
        )
    )
    found = recipes.differing_types(recipes.types_of(plan), theirs)
    listed = UNLIKE_QUANTIZE.get(case.architecture, "")
    unlisted = {name: types for name, types in found.items() if not matches(listed, name)}
    assert not unlisted, f"our type, then llama-quantize's: {some(unlisted.items())}"
    has_listed = any(matches(listed, name) for name in theirs)
    assert found or not has_listed, "llama-quantize's types are ours, but some are listed as unlike"


def check_also(trial: Trial) -> None:
    if trial.case.also:
        trial.case.also(trial)


CHECKS = {
    "logits": check_logits,
    "saved": check_saved,
    "back": check_way_back,
    "diff": check_diff,
    "copies": check_copies,
    "parameters": check_parameters,
    "cache": check_cache,
    "converter": check_converter,
    "settings": check_settings,
    "defaults": check_defaults,
    "recipe": check_recipe,
    "also": check_also,
}


def failures(trial: Trial, checks: Iterable[str] = CHECKS) -> dict[str, str]:
    """Makes every check, so that one run shows all that is wrong. None can be made without the export."""
    assert trial.gguf.exists()
    found = {}
    for name in checks:
        try:
            if name not in trial.case.omit:
                CHECKS[name](trial)
        except (AssertionError, RuntimeError) as error:
            found[name] = str(error) or traceback.format_exc(limit=-1)
        except Exception:
            found[name] = traceback.format_exc(limit=-2)
    return found


def check_refusal(refused: Refused, folder: Path) -> Trial:
    case = refused.case
    if refused.edit_only:
        trial = Trial(case, folder)
        config = json.loads((trial.source / "config.json").read_text())
        case_settings.sections(config)[-1].update(refused.settings)
        source = trial.with_config(trial.source, "edited", config)
    else:
        trial = Trial(dataclasses.replace(case, settings=case.settings | refused.settings), folder)
        source = trial.source
    arguments = trial.export_arguments(source, "ours")
    errors = errors_of(report_of(*arguments))
    is_named = any(error.startswith(f"{refused.code}: ") and refused.word in error for error in errors)
    assert is_named, f"no {refused.code} names {refused.word}: {some(errors) or 'the export is ok'}"
    file = trial.place("ours", ".gguf")
    assert not file.exists(), "the refused export was written"
    if refused.proof:
        packtool.run(*arguments, f"--allow={refused.code}")
    if refused.proof == "wrong":
        assert_is_wrong(trial, file)
    elif refused.proof == "fails":
        assert_fails(lambda: trial.error_in_llama_cpp(file), ".")
    return trial
