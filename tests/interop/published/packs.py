"""Builds the pack of a folder of ../shared/vectors/configs, or of a manifest."""

import json
import shutil
from pathlib import Path

from interop.case import Config
from interop.published import quantisers, spellings, tables
from interop.published.tables import VECTORS, Table

CONFIGS, MANIFESTS = VECTORS / "configs", VECTORS / "manifests"
# The list of tensors is in the folder of the model that this one was quantised from.
QUANTISED_FROM = {"Gemma-4-31B-IT-NVFP4": "gemma-4-31B-it"}
# The listings are not the model's files, and a tokenizer's config is of no use without the tokenizer.
NOT_COPIED = ("tensors.json*", "gguf.json", "*.index.json*", "tokenizer_config.json")


def table_of(name: str, folder: Path, config: Config) -> Table:
    listing = tables.read(CONFIGS / QUANTISED_FROM.get(name, name) / "tensors.json")
    table = tables.listed(listing) if listing else spellings.unquantised(folder, config)
    if settings := spellings.text_of(config).get("quantization_config"):
        table = quantisers.quantised(table, settings)
    return table if listing else spellings.with_every_expert(table, config)


def from_config(name: str, folder: Path, *, quantised: bool = True) -> Path:
    for file in (CONFIGS / name).rglob("*.json*"):
        if not any(map(file.match, NOT_COPIED)):
            copy = folder / file.relative_to(CONFIGS / name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    for file in folder.glob("*_Dense/config.json"):
        dense = tables.read(file)
        shape = dense["out_features"], dense["in_features"]
        tables.write(file.parent, {"linear.weight": tables.Stored("F32", shape)})
    config = tables.read(folder / "config.json")
    if not quantised:
        del config["quantization_config"]
        (folder / "config.json").write_text(json.dumps(config))
    table, index = (
        table_of(name, folder, config),
        tables.read(CONFIGS / name / "model.safetensors.index.json"),
    )
    if not index:
        tables.write(folder, table)
        return folder
    table = {tensor: table[tensor] for tensor in index["weight_map"]}
    # A few vectors of a release may be F32.
    missing = index["metadata"]["total_size"] - sum(stored.size for stored in table.values())
    assert 0 <= missing < 100_000, f"the table is {missing} bytes short of the index's total"
    tables.write(folder, table, index["weight_map"])
    return folder


def with_hash_constants(table: Table) -> Table:
    """Qwen4Exp's, which are witnesses of its config."""
    cases = tables.read(VECTORS / "families.json")["ple"]["cases"]
    (released,) = (case for case in cases if case["name"] == "released")
    keys = {
        "layer_multipliers": "layer_multipliers",
        "ngram_heads_vocab_sizes": "head_vocab_sizes",
        "ngram_heads_offsets": "head_offsets",
    }
    found = {name: keys[last] for name in table if (last := name.rpartition(".")[2]) in keys}
    return table | {name: tables.integers(*map(int, released[key])) for name, key in found.items()}


def from_manifest(name: str, folder: Path) -> Path:
    manifest = tables.read(MANIFESTS / f"{name}.json")
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(manifest["config"]))
    tables.write(folder, with_hash_constants(tables.listed(manifest)))
    return folder
