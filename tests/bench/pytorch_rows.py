"""The row for PyTorch checkpoints."""

from bench import inputs
from bench.rows import import_against_cp, row
from bench.track import Track
from interop import forked


@row
def import_pytorch(track: Track) -> bool:
    """import of a 1 GB BF16 Llama that torch.save wrote, with its CRCs checked, against cp"""
    pack = inputs.llama_safetensors(track.folder, track.size(1))
    weights = pack / "model.safetensors"

    # torch takes seconds to import, and its memory would count in the peaks of every later row.
    def save() -> None:
        import safetensors.torch
        import torch

        torch.save(safetensors.torch.load_file(weights), pack / "pytorch_model.bin")

    forked.call(save)
    weights.unlink()
    return import_against_cp(track, pack, at_most=1.5)
