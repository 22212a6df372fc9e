"""Inputs that are slow to make, kept between runs. Nothing that packtool wrote belongs here."""

import fcntl
import hashlib
import inspect
import shutil
from collections.abc import Callable
from pathlib import Path

from interop import upstream


def cached(name: str, make: Callable[[Path], None], *depends_on: object) -> Path:
    """The folder that `make` fills, made anew when its code, the oracles or `depends_on` change."""
    recipe = repr((upstream.versions(), inspect.getsource(make), depends_on))
    home = upstream.CACHE / "inputs" / name
    folder = home / hashlib.sha256(recipe.encode()).hexdigest()[:12]
    home.parent.mkdir(parents=True, exist_ok=True)
    with home.with_name(f"{home.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(home, ignore_errors=True)
            partial = home / "partial"
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(folder)
    return folder
