"""How each detector is trained and measured: a folder of its name, with `recipe.py` and `bundled.py`.

`recipe.py` has `train(training)` and `score(model, data, ...)`. A folder that starts with an underscore is shared code.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from threatsift.detectors.registry import load_specs
from threatsift.errors import UsageError


def list_recipes() -> list[str]:
    """Return the names of the detectors that learn."""
    return sorted(found.name for found in pkgutil.iter_modules(__path__) if found.ispkg and found.name[0] != "_")


def load_recipe(detector: str) -> ModuleType:
    """Import a detector's `recipe.py`, or raise `UsageError` if it has none."""
    if detector in (names := list_recipes()):
        return import_module(f"{__name__}.{detector}.recipe")
    if detector in load_specs():
        raise UsageError(f"{detector} does not learn, so it has no training or measuring; these do: {', '.join(names)}")
    raise UsageError(f"there is no detector {detector!r}; choose from {', '.join(names)}")
