"""The rows for measure, on the largest number of tensors that a published pack has."""

import subprocess
import sys
from dataclasses import replace

from bench.rows import row
from bench.timing import Command, race
from bench.track import Track
from interop import packtool, rank_sliced_pack

TWO_SCREENS = 2 * 24
COLUMNS = 80
LIST_SHAPES = """
import pathlib, sys
from safetensors import safe_open
shapes = {}
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.safetensors")):
    with safe_open(path, "numpy") as file:
        shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}
assert len(shapes) == int(sys.argv[2])
"""


def screen_lines(command: Command) -> int:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return sum(max(1, -(-len(line) // COLUMNS)) for line in (done.stdout + done.stderr).splitlines())


@row
def measure_exl3(track: Track) -> bool:
    """measure of DeepSeek-V4's 451,373 tensors as sparse files, against listing them with safetensors"""
    pack = track.folder / "pack"
    tensors = rank_sliced_pack.write(pack)
    ours: Command = [packtool.BINARY, "measure", pack, "--context", "1048576"]
    if track.earlier:
        return replace(track, stored_tensors=tensors).compare(pack, ours, [], None)
    our, their = race(
        [ours, [sys.executable, "-c", LIST_SHAPES, pack, str(tensors)]], track.output, track.runs
    )
    lines = screen_lines(ours)
    targets = {
        "ratio <= 0.5": our.seconds <= 0.5 * their.seconds,
        f"{lines} lines <= {TWO_SCREENS}": lines <= TWO_SCREENS,
    }
    return replace(track, stored_tensors=tensors).report(pack, our, "safetensors", their, targets)


@row
def measure_tenfold(track: Track) -> bool:
    """measure of that pack with 220 experts, against one with a tenth of its tensors"""
    large, small = track.folder / "large", track.folder / "small"
    # Each layer's other tensors stay, so it takes a little more than ten times the experts.
    tensors = rank_sliced_pack.write(large, experts=220)
    factor = tensors / rank_sliced_pack.write(small, experts=21)
    our, their = race(
        [[packtool.BINARY, "measure", pack] for pack in (large, small)], track.output, track.runs
    )
    targets = {f"ratio <= 12 for {factor:.1f} times the tensors": our.seconds <= 12 * their.seconds}
    return replace(track, stored_tensors=tensors).report(large, our, "a tenth", their, targets)
