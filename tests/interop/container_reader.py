"""A second reader of the container, which proves that docs/container.md is enough to write one.

Keep it so: when the format changes, change the document, and then this file from the document alone.
"""

import json
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from interop import container_codecs

Bytes = NDArray[np.uint8]
Record = dict[str, Any]

PAGE, LEAF = 4096, 16384
START_MARK = b'{"__metadata__":{"packtool.version":"1"'
END_MARK = bytes.fromhex("70 61 63 6b 74 6f 6f 6c 00 89 0d 0a 1a 65 6e 64")
RESERVED = ["packtool.manifest", "packtool.residue", "packtool.residue.map", "packtool.digests"]
PATCHES = "packtool.patches"
PLANES = {"plain": ["elements"], "ggml": ["blocks"], "opaque": ["bytes"]}

# A block's size, and the offset and width of each number in it that a big-endian file reverses.
SWAPPED_FIELDS = {
    "Q4_0": (18, [(0, 2)]),
    "IQ4_NL": (18, [(0, 2)]),
    "Q1_0": (18, [(0, 2)]),
    "Q2_0": (18, [(0, 2)]),
    "Q4_1": (20, [(0, 2), (2, 2)]),
    "Q5_0": (22, [(0, 2), (2, 4)]),
    "Q5_1": (24, [(0, 2), (2, 2), (4, 4)]),
    "IQ4_XS": (136, [(0, 2), (2, 2)]),
    "Q8_0": (34, [(0, 2)]),
    "Q8_1": (36, [(0, 2), (2, 2)]),
    "Q2_K": (84, [(80, 2), (82, 2)]),
    "Q3_K": (110, [(108, 2)]),
    "Q4_K": (144, [(0, 2), (2, 2)]),
    "Q5_K": (176, [(0, 2), (2, 2)]),
    "Q6_K": (210, [(208, 2)]),
    "IQ2_S": (82, [(0, 2)]),
    "IQ3_S": (110, [(0, 2)]),
    "TQ1_0": (54, [(52, 2)]),
    "TQ2_0": (66, [(64, 2)]),
}


class RefusedError(Exception):
    pass


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise RefusedError(otherwise)


def plain_hash(data: bytes) -> bytes:
    return bytes(xxhash.xxh3_128_digest(data))


def leaf_sum(data: Bytes) -> bytes:
    total: int = sum(
        xxhash.xxh3_128_intdigest(data[start : start + LEAF], seed=number)
        for number, start in enumerate(range(0, len(data), LEAF))
    )
    return (total % 2**128).to_bytes(16, "big")


def entry_names(tensor: Record) -> list[str]:
    name = tensor["name"]
    reserved = "packtool." in name or name == "__metadata__"
    if tensor["codec"] == "plain" and not reserved and not tensor.get("plus_one"):
        return [name]
    planes = PLANES.get(tensor["codec"]) or container_codecs.plane_names(tensor)
    return [f"{name}.packtool.{plane}" for plane in planes]


def to_big_endian(tensor: Record, data: Bytes) -> Bytes:
    if tensor["codec"] == "plain":
        return data.reshape(math.prod(tensor["shape"]), -1)[:, ::-1]
    size, fields = SWAPPED_FIELDS.get(tensor["type"], (1, []))
    blocks = data.reshape(-1, size).copy()
    for offset, width in fields:
        blocks[:, offset : offset + width] = blocks[:, offset : offset + width][:, ::-1]
    return blocks


def rebuild_parts(segment: Record, tensors: list[Record], planes: list[Bytes]) -> list[Bytes]:
    layout, tensor, data = segment["layout"], tensors[0], planes[0]
    if layout == "verbatim":
        return planes
    if layout == "joined":
        return np.split(data, np.cumsum([size for _, _, size in segment["parts"]])[:-1])
    if layout in container_codecs.LAYOUTS:
        return container_codecs.rebuild_parts(segment, tensors, planes)
    if layout == "rope-rows":
        head = segment["params"][0]
        data = data.reshape(tensor["shape"][0] // head, 2, head // 2, -1).swapaxes(1, 2)
    elif layout == "transposed":
        data = data.reshape(*tensor["shape"], -1).swapaxes(0, 1)
    else:
        require(layout == "swapped", f"unknown layout {layout}")
    return [(to_big_endian(tensor, data) if segment.get("big_endian") else data).ravel()]


class Container:
    """Opening one checks every digest that the document lets a reader check."""

    def __init__(self, path: Path) -> None:
        data = np.fromfile(path, np.uint8)
        header = data[: 8 + struct.unpack("<Q", data[:8].tobytes())[0]]
        require(header[8:].tobytes().startswith(START_MARK), "no start mark")
        require(data[-16:].tobytes() == END_MARK, "no end mark")
        require(len(header) % PAGE == 0, "the header does not end on a page")
        self._read_entries(header, data[len(header) :])

        table = self.entries["packtool.digests"][:-16]
        *plane_digests, content_id, _side, manifest, page_map, residue, header_digest, table_digest = (
            digest.tobytes() for digest in table.reshape(-1, 16)
        )
        require(leaf_sum(table[:-16]) == table_digest, "packtool.digests is damaged")
        require(leaf_sum(header) == header_digest, "the header is damaged")
        for name, digest in zip(RESERVED, (manifest, residue, page_map), strict=False):
            require(leaf_sum(self.entries[name]) == digest, f"{name} is damaged")

        self._read_patches()
        self._read_manifest()
        self._check_planes(plane_digests)
        self.content_id = self._content_id()
        require(self.content_id == content_id.hex(), "the content id does not follow from the table")

    def _read_entries(self, header: Bytes, body: Bytes) -> None:
        listed = json.loads(header[8:].tobytes())
        del listed["__metadata__"]
        self.entries: dict[str, Bytes] = {}
        position = 0
        for name, entry in sorted(listed.items(), key=lambda item: item[1]["data_offsets"]):
            begin, end = entry["data_offsets"]
            require(begin == position, f"a hole or an overlap before {name}")
            aligned = begin % PAGE == 0 or end - begin < 65536 or name in (*RESERVED, PATCHES)
            require(aligned, f"{name} does not start on a page")
            self.entries[name], position = body[begin:end], end
        require(position == len(body), "the entries do not end with the file")
        require(list(self.entries)[-1] == "packtool.digests", "the digests are not last")

    def _read_patches(self) -> None:
        self.patches: list[tuple[int, int, Bytes]] = []
        if PATCHES not in self.entries:
            return
        rest, digest = self.entries[PATCHES][:-16], self.entries[PATCHES][-16:]
        require(leaf_sum(rest) == digest.tobytes(), f"{PATCHES} is damaged")
        while len(rest):
            file, size, offset = struct.unpack("<IIQ", rest[:16].tobytes())
            require(size <= min(PAGE, len(rest) - 16), "a patch is too long")
            self.patches.append((file, offset, rest[16 : 16 + size]))
            rest = rest[16 + size :]

    def _read_manifest(self) -> None:
        lines = zlib.decompress(self.entries["packtool.manifest"].tobytes()).split(b"\n")
        require(lines.pop() == b"", "the manifest's last line has no end")
        self.records: list[Record] = [json.loads(line) for line in lines]
        require(self.records[0]["record"] == "source", "the source record is not first")
        kinds = {record["record"] for record in self.records}
        require(
            kinds <= {"source", "file", "fact", "tensor", "segment", "view"},
            f"an unknown record among {kinds}",
        )
        self.files = [record for record in self.records if record["record"] == "file"]
        self.tensors = [record for record in self.records if record["record"] == "tensor"]

    def _check_planes(self, digests: list[bytes]) -> None:
        names = [name for tensor in self.tensors for name in entry_names(tensor)]
        self.plane_digests = dict(zip(names, digests, strict=True))
        for name, digest in self.plane_digests.items():
            require(leaf_sum(self.entries[name]) == digest, f"{name} is damaged")
        for name in self.entries.keys() - {*names, *RESERVED, PATCHES}:
            require(
                name.startswith("packtool.pad.") and len(self.entries[name]) < PAGE, f"{name} is unclaimed"
            )
            require(not self.entries[name].any(), f"{name} is damaged")

    def _content_id(self) -> str:
        digests = []
        for tensor in sorted(self.tensors, key=lambda tensor: tensor["name"].encode()):
            words = (
                tensor["name"],
                tensor["codec"],
                tensor["type"],
                "".join(word for word in ("transposed", "plus_one") if tensor.get(word)),
            )
            numbers = [len(tensor["shape"]), *tensor["shape"], *tensor.get("params", [])]
            joined = b"".join(word.encode() + b"\0" for word in words)
            joined += struct.pack(f"<{len(numbers)}Q", *numbers)
            joined += b"".join(self.plane_digests[name] for name in entry_names(tensor))
            digests.append(plain_hash(joined))
        return plain_hash(b"".join(digests)).hex()

    def values(self, name: str) -> NDArray[np.float32]:
        """The weights of a tensor whose codec the document itself defines."""
        slices = [
            container_codecs.decode(tensor, [self.entries[entry] for entry in entry_names(tensor)])
            for tensor in self.tensors
            if tensor["name"] == name
        ]
        # Each is zero outside its own place. Joining bits keeps the signs of zeros, as a sum would not.
        joined: NDArray[np.float32] = np.bitwise_or.reduce([part.view(np.uint32) for part in slices]).view(
            "f4"
        )
        return joined

    def _parts(self) -> Iterator[tuple[int, int, Bytes]]:
        """The file, the offset and the bytes of every part of every segment."""
        fed: list[Record] = []
        for record in self.records:
            if record["record"] == "tensor":
                fed.append(record)
            elif record["record"] == "view":
                fed = []
            elif record["record"] == "segment":
                planes = [self.entries[name] for tensor in fed for name in entry_names(tensor)]
                rebuilt = rebuild_parts(record, fed, planes)
                parts, shards = record["parts"], record.get("shards")
                if shards:
                    rebuilt = [
                        *np.split(rebuilt[0], np.cumsum([size for _, _, size in shards])[:-1]),
                        *rebuilt[1:],
                    ]
                    parts = shards + parts[1:]
                for (file, offset, size), data in zip(parts, rebuilt, strict=True):
                    require(len(data) == size, f"a segment does not fit {fed[0]['name']}")
                    yield file, offset, data
                fed = []

    def _residue(self, size: int) -> Bytes:
        page_count = -(-size // PAGE)
        page_map, stored = self.entries["packtool.residue.map"], self.entries["packtool.residue"]
        require(len(page_map) == -(-page_count // 8), "the residue's map has the wrong size")
        residue, position = np.zeros(size, np.uint8), 0
        for number in np.flatnonzero(np.unpackbits(page_map, bitorder="little")):
            page = residue[number * PAGE : (number + 1) * PAGE]
            page[:] = stored[position : position + len(page)]
            require(page.any(), "the residue's map marks a page of zeros, or one past the end")
            position += len(page)
        require(position == len(stored), "the residue has the wrong size")
        return residue

    def source_files(self) -> dict[str, Bytes]:
        contents = [np.zeros(file["size"], np.uint8) for file in self.files]
        in_residue = [np.ones(file["size"], np.bool_) for file in self.files]
        for file, offset, data in self._parts():
            span = slice(offset, offset + len(data))
            require(in_residue[file][span].all(), "two segments overlap")
            contents[file][span], in_residue[file][span] = data, False

        shares = [int(np.count_nonzero(mask)) for mask in in_residue]
        pieces = np.split(self._residue(sum(shares)), np.cumsum(shares)[:-1])
        for content, mask, piece in zip(contents, in_residue, pieces, strict=True):
            content[mask] = piece
        for file, offset, data in self.patches:
            require(offset + len(data) <= len(contents[file]), "a patch lies outside its file")
            contents[file][offset : offset + len(data)] = data
        return {file["name"]: content for file, content in zip(self.files, contents, strict=True)}
