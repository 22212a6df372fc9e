"""The row for the encoders that search, on rows of real matrices."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from bench.rows import row
from bench.track import Track
from interop import imatrices, packtool, real_models, upstream

SAMPLE_VALUES = 9216  # as in bench_encode.c; every row length of both models divides it
LAYER_STEPS = {real_models.GPT2: 1, real_models.SMOLLM2: 4}


def samples(model: Path, layer_step: int, folder: Path) -> Iterator[NDArray[np.float32]]:
    """For each layer matrix, evenly spaced rows and then their importance, which has a mean of 1."""
    imatrix, text = folder / "imatrix.gguf", Path(__file__).parents[2] / "LICENSE"
    sizes = ("-c", "512", "--chunks", "2", "-t", "1", "--no-ppl")
    upstream.output_of("llama-imatrix", "-m", model, "-f", text, "-o", imatrix, *sizes)
    sums = imatrices.sums(imatrix)
    for tensor in gguf.GGUFReader(model).tensors:
        if tensor.name in sums and int(tensor.name.split(".")[1]) % layer_step == 0:
            rows, columns = tensor.data.shape
            count = SAMPLE_VALUES // columns
            importance = np.maximum(sums[tensor.name] / sums[tensor.name].mean(), 2.0**-14)
            yield np.array(tensor.data[np.arange(count) * rows // count], np.float32)
            yield np.tile(importance, count).astype(np.float32)


@row
def encoders(track: Track) -> bool:
    """every encoder that searches, on one core, against ggml's speed and error on GPT-2 and SmolLM2"""
    path = track.folder / "samples"
    with path.open("wb") as file:
        for model, layer_step in LAYER_STEPS.items():
            if isinstance(reason := real_models.download(model), str):
                print(f"Left out: {reason}")
                continue
            for array in samples(real_models.converted(model, "f32"), layer_step, track.folder):
                file.write(array.tobytes())
    program = Path(packtool.BINARY).parent / "tests/formats/codecs/bench_encode"
    print(flush=True)
    command = [program, path, upstream.SOURCE_GGML, upstream.PACKAGED_GGML]
    return subprocess.run(command, check=False).returncode == 0
