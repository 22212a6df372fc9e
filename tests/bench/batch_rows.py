"""How a batch's time grows with the number of its packs."""

import json
import struct
import tarfile
from collections.abc import Callable
from pathlib import Path

from bench.rows import proving, row
from bench.track import Track

PACKS = 200


def write_packs(folder: Path, count: int) -> Path:
    """Tiny ones, so that the cost of each pack's neighbours is not hidden behind that of its weights."""
    folder.mkdir(parents=True)
    header = json.dumps({"weight": {"dtype": "U8", "shape": [64], "data_offsets": [0, 64]}}).encode()
    for index in range(count):
        (folder / f"pack{index}.safetensors").write_bytes(
            struct.pack("<Q", len(header)) + header + bytes(range(64))
        )
    return folder


def write_archive(folder: Path, count: int) -> Path:
    archive = folder.with_suffix(".tar.gz")
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(write_packs(folder, count), "models")
    return archive


def compare_tenfold(track: Track, write: Callable[[Path, int], Path], *options: str) -> bool:
    count = max(2, round(PACKS * track.scale))
    large, small = write(track.folder / "large", 10 * count), write(track.folder / "small", count)
    return track.compare(
        large,
        ours=proving("batch", large, "-o", track.output / "packs", "--quiet", *options),
        peer=proving("batch", small, "-o", track.output / "packs", "--quiet", *options),
        peer_name="a tenth of it",
        at_most=12,
    )


@row
def batch_folder_tenfold(track: Track) -> bool:
    """batch of 2,000 packs in one folder, against a tenth of them"""
    return compare_tenfold(track, write_packs)


@row
def batch_archive_tenfold(track: Track) -> bool:
    """batch of 2,000 packs in one tar.gz, against a tenth of them"""
    return compare_tenfold(track, write_archive)


@row
def batch_export_tenfold(track: Track) -> bool:
    """the same, exported to safetensors"""
    return compare_tenfold(track, write_archive, "--to=safetensors", "--allow=unloadable")
