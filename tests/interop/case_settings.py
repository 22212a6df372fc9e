"""What transformers reads from a config, and what it takes for a key that is absent."""

import contextlib
import copy
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import transformers

from interop.case import Config
from interop.case_models import fields_of, matches

# The model's own code, and the shared code that computes with its settings.
READERS = re.compile(r"transformers\.(models\.(?!auto\.)|modeling_rope_utils|masking_utils)")
NO_DEFAULT = "^model_type$|^architectures$|_token_id$"

Reads = dict[type, set[str]]


@contextlib.contextmanager
def recording_reads() -> Iterator[Reads]:
    """For each config class, the attributes that a model asks for, whether it has them or not."""
    reads: Reads = defaultdict(set)
    base = transformers.PreTrainedConfig
    original = base.__getattribute__

    def recording(config: Any, name: str) -> Any:
        reader = sys._getframe(1).f_globals.get("__name__", "")
        # The rope code asks every model for its layer types, in case rope_parameters is keyed by them.
        is_idle = (reader, name) == ("transformers.modeling_rope_utils", "layer_types")
        if READERS.match(reader) and not name.startswith("_") and not is_idle:
            reads[type(config)].add(name)
        return original(config, name)

    base.__getattribute__ = recording
    try:
        yield reads
    finally:
        base.__getattribute__ = original


def sections(config: Config) -> list[Config]:
    return [config, config["text_config"]] if isinstance(config.get("text_config"), dict) else [config]


def with_every_key(config: Any, reads: Reads) -> tuple[Config, set[str]]:
    """The config with each field and each attribute that was read, null if it has none; and their names."""
    whole, names = json.loads(config.to_json_string(use_diff=False)), set()
    for section, loaded in zip(sections(whole), (config, config.get_text_config()), strict=False):
        kind = type(loaded)
        # Methods and properties are no settings.
        wanted = fields_of(kind) | {name for name in reads[kind] if not hasattr(kind, name)}
        for name in wanted - section.keys():
            section[name] = section.get(kind.attribute_map.get(name))
        names |= wanted
    return whole, names


def as_loaded(config_class: Any, config: Config) -> Config | None:
    """None if transformers refuses it."""
    try:
        settings = config_class._decode_special_floats(copy.deepcopy(config))
        loaded: Config = json.loads(config_class(**settings).to_json_string(use_diff=False))
    except Exception:
        return None
    return loaded


def without_defaults(config_class: Any, config: Config, needed: str) -> Config:
    """Leaves out each key whose absence changes nothing for transformers."""
    config, loaded = copy.deepcopy(config), as_loaded(config_class, config)
    assert loaded, f"{config_class.__name__} refuses the case's config"
    for section in sections(config):
        for key in list(section):
            if not matches(NO_DEFAULT, key) and not matches(needed, key):
                value = section.pop(key)
                if as_loaded(config_class, config) != loaded:
                    section[key] = value
    return config


def without_constants(config_class: Any, config: Config, needed: str) -> tuple[Config, Config] | None:
    """The config without its real numbers and its rope, and with transformers' defaults in their place."""
    bare = copy.deepcopy(config)
    removed = [
        [
            key
            for key, value in section.items()
            if (isinstance(value, float) or key in ("rope_parameters", "rope_scaling"))
            and not matches(needed, key)
        ]
        for section in sections(bare)
    ]
    for section, keys in zip(sections(bare), removed, strict=True):
        for key in keys:
            del section[key]
    loaded, filled = as_loaded(config_class, bare), copy.deepcopy(bare)
    if loaded is None:
        return None
    # transformers may nest a flat config.
    for section, keys, defaults in zip(sections(filled), removed, sections(loaded), strict=False):
        if "text_config" not in filled:
            defaults = defaults | defaults.get("text_config", {})
        section |= {key: defaults[key] for key in (*keys, "rope_parameters") if defaults.get(key) is not None}
    return bare, filled
