"""A table of stored tensors, read from a listing and written as a folder whose weights are holes."""

import gzip
import json
import math
import struct
from pathlib import Path
from typing import Any, NamedTuple

VECTORS = Path(__file__).parents[4] / "shared/vectors"
ELEMENT_BYTES = {"I64": 8, "F32": 4, "I32": 4, "U32": 4, "BF16": 2, "F16": 2, "I16": 2}


class Stored(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    # The bytes of a tensor that a reader looks into. Any other is all zeros.
    data: bytes = b""

    @property
    def size(self) -> int:
        return ELEMENT_BYTES.get(self.dtype, 1) * math.prod(self.shape)


Table = dict[str, Stored]


def read(path: Path) -> Any:
    """A JSON file that may be gzipped. None if it is absent."""
    zipped = path.with_name(f"{path.name}.gz")
    if zipped.exists():
        return json.loads(gzip.decompress(zipped.read_bytes()))
    return json.loads(path.read_text()) if path.exists() else None


def listed(listing: Any) -> Table:
    return {name: Stored(entry["dtype"], tuple(entry["shape"])) for name, entry in listing["tensors"].items()}


def integers(*values: int) -> Stored:
    return Stored("I64", (len(values),), struct.pack(f"<{len(values)}q", *values))


def renamed(table: Table, old: str, new: str) -> Table:
    return {name.replace(old, new): stored for name, stored in table.items()}


def write_shard(path: Path, table: Table) -> None:
    """The tensors with bytes come first, so that the rest of the file is one hole."""
    entries, end = [], 0
    ordered = sorted(table.items(), key=lambda item: (not item[1].data, -ELEMENT_BYTES.get(item[1].dtype, 1)))
    for name, stored in ordered:
        begin, end = end, end + stored.size
        entries.append(
            f'"{name}":{{"dtype":"{stored.dtype}","shape":{list(stored.shape)},"data_offsets":[{begin},{end}]}}'
        )
    header = f"{{{','.join(entries)}}}".encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header + b"".join(stored.data for _, stored in ordered))
        file.truncate(8 + len(header) + end)


def write(folder: Path, table: Table, files: dict[str, str] | None = None) -> None:
    """`files` gives each tensor's shard. Without it, a shard has up to 4,000 tensors."""
    count = math.ceil(len(table) / 4000)
    usual = "model-{:05}-of-{:05}.safetensors" if count > 1 else "model.safetensors"
    files = files or {name: usual.format(number // 4000 + 1, count) for number, name in enumerate(table)}
    shards: dict[str, Table] = {file: {} for file in files.values()}
    for name, stored in table.items():
        shards[files[name]][name] = stored
    for file, part in shards.items():
        write_shard(folder / file, part)
    if len(shards) > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
