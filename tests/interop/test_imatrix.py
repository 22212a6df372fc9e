"""`diff --imatrix` against NumPy, on the files that llama-imatrix writes."""

import shutil

import gguf
import numpy as np
import pytest

from interop import families, imatrices, packtool
from interop.trial import Trial, gguf_tensors

CASES = families.cases()
# Rows that are reordered, transposed matrices, experts, columns that move, and a stack of heads.
MODEL_TYPES = ("llama", "gpt2", "qwen3_moe", "qwen3_5_text", "deepseek_v2")


def with_noise(model, output):
    """Its size differs by column, so a wrong column's importance would show."""
    shutil.copyfile(model, output)
    random = np.random.default_rng(2)
    for tensor in gguf.GGUFReader(output, "r+").tensors:
        if tensor.data.ndim > 1:
            tensor.data[...] *= 1 + random.uniform(0, 0.3, tensor.data.shape[-1]) ** 2
    return output


def weighted_rms(a, b, sums):
    sums = sums.reshape(*a.shape[:-2], 1, -1)
    sums = np.where(sums.any(-1, keepdims=True), sums, 1)
    importance = np.maximum(sums / sums.mean(-1, keepdims=True), 2**-14)
    return np.sqrt((importance * (a - b) ** 2).sum() / (importance * a**2).sum())


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_both_formats_give_numpys_figures(model_type, tmp_path):
    trial = Trial(next(case for case in CASES.values() if case.model_type == model_type), tmp_path)
    imatrix = imatrices.collect(trial.gguf, tmp_path, "--process-output")
    noisy = with_noise(trial.gguf, tmp_path / "noisy.gguf")
    a, b = trial.tensors, gguf_tensors(noisy)
    expected = {name: weighted_rms(a[name], b[name], sums) for name, sums in imatrices.sums(imatrix).items()}
    overall = np.sqrt(
        np.average(np.square([*expected.values()]), weights=[a[name].size for name in expected])
    )

    for pack, file in (trial.source, imatrix), (trial.gguf, imatrices.as_dat(imatrix)):
        found = packtool.run("diff", pack, noisy, "--imatrix", file, "--tolerance=1")["diff"]
        weighed = {item["name"]: item["weighted_rms"] for item in found["tensors"] if item["imatrix_entry"]}
        assert weighed == pytest.approx(expected, rel=1e-5)
        assert [*weighed.values()] == sorted(weighed.values(), reverse=True)
        assert found["imatrix"]["weighted_rms"] == pytest.approx(overall, rel=1e-5)
        assert set(found["imatrix"]["without_entry"]) == {name for name in a if a[name].ndim > 1} - {
            *expected
        }
