"""Each module here has a list CASES of interop.case.Case, and may have a list REFUSED."""

import importlib
import pkgutil
from typing import Any

from interop.case import Case, Refused


def gathered(name: str) -> list[Any]:
    modules = [
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return [item for module in modules for item in getattr(module, name, ())]


def cases() -> dict[str, Case]:
    found = gathered("CASES")
    names = [case.name for case in found]
    repeated = {name for name in names if names.count(name) > 1}
    assert not repeated, f"two cases have each of these names: {repeated}"
    return dict(zip(names, found, strict=True))


def refusals() -> list[Refused]:
    return gathered("REFUSED")
