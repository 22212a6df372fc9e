"""The row for how often a real model's bytes are read."""

from dataclasses import replace

from bench.rows import proving, row
from bench.timing import Command, race
from bench.track import Track
from interop import npu_packs, packtool, real_models
from interop.real_models import SMOLLM2

MOST_READS = 1.15


@row
def read_once(track: Track) -> bool:
    """import and both exports of SmolLM2 as downloaded, in Q8_0 and as an NPU pack, by the bytes read"""
    published = real_models.published(SMOLLM2)
    if packtool.run("verify", published)["origin"]["status"] != "matched":
        raise SystemExit("the download has no record, so the row would count reads without the origin check")
    packs = {
        "bf16": published,
        "q8_0": real_models.quantized(SMOLLM2, "Q8_0"),
        "npu": npu_packs.build(track.folder / "npu", "--from", published, "--no-second-copy"),
    }
    commands = {
        "pack": ["import"],
        "gguf": ["export", "--to", "gguf"],
        "st": ["export", "--to", "safetensors"],
    }
    met = True
    for source, pack in packs.items():
        used = sum(file["bytes"] for file in packtool.run("measure", pack)["files"])
        for target, words in commands.items():
            ours = proving(*words, pack, "-o", track.output / "model")
            peer: Command = [track.earlier, *ours[1:]] if track.earlier else ["cp", "-r", pack, track.output]
            our, their = race([ours, peer], track.output, track.runs)
            targets = {f"read <= {MOST_READS}": our.bytes_read <= MOST_READS * used}
            name = "earlier build" if track.earlier else "cp"
            met &= replace(track, row=f"  {source} to {target}").report(pack, our, name, their, targets)
    return met
