"""How each detector is trained and measured. A recipe has `train(training)` and `score(model, data, ...)`."""

from importlib import import_module
from types import ModuleType

from threatsift.errors import UsageError

_RECIPES = {"ddos": "rows", "intrusion": "rows", "c2": "c2.recipe", "patch": "patch.recipe", "page": "page.recipe"}


def recipe_for(detector: str) -> ModuleType:
    if detector not in _RECIPES:
        raise UsageError(f"there is no detector {detector!r}; choose from {', '.join(_RECIPES)}")
    return import_module(f"{__name__}.{_RECIPES[detector]}")
