"""Cuts a model.safetensors into an exact number of shards, which no library offers."""

import json
import shutil
import struct
from pathlib import Path


def cut(source: Path, folder: Path, count: int) -> Path:
    """Each shard gets nearly as many tensors, in the file's order. The other files are copied."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model.safetensors", ".cache"))
    weight_map = {}
    with (source / "model.safetensors").open("rb") as whole:
        entries = json.loads(whole.read(struct.unpack("<Q", whole.read(8))[0]))
        entries.pop("__metadata__", None)
        names = sorted(entries, key=lambda name: entries[name]["data_offsets"])
        assert len(names) >= count
        for number in range(count):
            file = f"model-{number + 1:05}-of-{count:05}.safetensors"
            header, size = {}, 0
            for name in names[len(names) * number // count : len(names) * (number + 1) // count]:
                begin, end = entries[name]["data_offsets"]
                header[name] = entries[name] | {"data_offsets": (size, size + end - begin)}
                size += end - begin
                weight_map[name] = file
            text = json.dumps(header).encode()
            text += b" " * (-len(text) % 8)
            (folder / file).write_bytes(struct.pack("<Q", len(text)) + text + whole.read(size))
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {}, "weight_map": weight_map})
    )
    return folder
