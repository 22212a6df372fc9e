"""The rows for packs on the Hub, against a mock whose every connection is slow."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench import inputs
from bench.rows import proving, row
from bench.timing import Command, race, time_once
from bench.track import Track, gigabytes_in
from interop import packtool, shards
from interop.hub import mock_hub
from support.hub_mock import Hub

DELAY_SECONDS = 0.05
BYTES_A_SECOND = 25_000_000
DOWNLOAD = "import huggingface_hub, sys; huggingface_hub.snapshot_download('org/name', cache_dir=sys.argv[1])"
READ_HEADERS = "import huggingface_hub; huggingface_hub.get_safetensors_metadata('org/name')"


@contextmanager
def slow_hub(track: Track, pack: Path) -> Iterator[Hub]:
    with mock_hub(track.folder / "home") as hub:
        hub.publish("org/name", pack)
        hub.fault("delay", seconds=DELAY_SECONDS)
        hub.fault("cap", size=BYTES_A_SECOND)
        yield hub


def compare(track: Track, pack: Path, ours: Command, peer: str, fetches_at_most: float) -> bool:
    """The column `read` has the bytes that the mock sent."""
    with slow_hub(track, pack) as hub:
        if track.earlier:
            return track.compare(pack, ours, [], None)
        time_once(ours, track.output)
        fetched = hub.fetched()
        our, their = race([ours, [sys.executable, "-c", peer, track.output]], track.output, track.runs)
    share = fetched / 1e9 / gigabytes_in(pack)
    targets = {
        "ratio <= 1": our.seconds <= their.seconds,
        f"fetched {share:.4f} <= {fetches_at_most}": share <= fetches_at_most,
    }
    return track.report(pack, replace(our, bytes_read=fetched), "huggingface_hub", their, targets)


def import_against_download(track: Track, pack: Path) -> bool:
    ours = proving("import", "hf://org/name", "-o", track.output / "model.pack")
    return compare(track, pack, ours, DOWNLOAD, fetches_at_most=1.1)


def sharded_llama(track: Track, size: int, count: int) -> Path:
    whole = inputs.llama_safetensors(track.folder, size)
    pack = shards.cut(whole, track.folder / "shards", count)
    shutil.rmtree(whole)
    return pack


@row
def import_hub(track: Track) -> bool:
    """import of a 1 GB BF16 Llama from a Hub at 50 ms and 25 MB/s a connection, against its download"""
    return import_against_download(track, inputs.llama_safetensors(track.folder, track.size(1)))


@row
def import_hub_shards(track: Track) -> bool:
    """the same in 10 shards, of which huggingface_hub downloads 8 at once"""
    return import_against_download(track, sharded_llama(track, track.size(1), 10))


@row
def measure_hub(track: Track) -> bool:
    """measure of a 1.7 GB Llama in 160 shards on that Hub, against get_safetensors_metadata"""
    # A smaller one has fewer tensors than shards.
    pack = sharded_llama(track, max(track.size(1.7), 1_700_000_000), 160)
    return compare(
        track, pack, [packtool.BINARY, "measure", "hf://org/name"], READ_HEADERS, fetches_at_most=0.01
    )
