"""How each detector is trained and measured: a folder of its name, with `recipe.py` and `bundled.py`.

`recipe.py` has `train(training)` and `score(model, data, ...)`. A folder that starts with an underscore is shared code.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from threatsift.detectors.registry import specs
from threatsift.errors import UsageError


def recipe_names() -> list[str]:
    return sorted(found.name for found in pkgutil.iter_modules(__path__) if found.ispkg and found.name[0] != "_")


def recipe_for(detector: str) -> ModuleType:
    if detector in (names := recipe_names()):
        return import_module(f"{__name__}.{detector}.recipe")
    if detector in specs():
        raise UsageError(f"{detector} does not learn, so it has no training or measuring; these do: {', '.join(names)}")
    raise UsageError(f"there is no detector {detector!r}; choose from {', '.join(names)}")
