"""Finding the detectors by their folders. A detector's code is imported only when it runs."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.specs import Method, Spec
from threatsift.errors import UsageError
from threatsift.models.folder import Model


@cache
def load_specs() -> Mapping[str, Spec]:
    """Import the `spec.py` of every detector's folder, and return the specs by name, in the order in which they run."""
    names = sorted(path.parent.name for path in Path(__file__).parent.glob("*/spec.py"))
    found: dict[str, Spec] = {name: import_module(f"{__package__}.{name}.spec").SPEC for name in names}
    return dict(sorted(found.items(), key=lambda item: item[1].order))


def get_spec(detector: str) -> Spec:
    """Return a detector's spec, or refuse a name that none has."""
    if detector not in load_specs():
        raise UsageError(f"there is no detector {detector!r}; choose from {', '.join(load_specs())}")
    return load_specs()[detector]


def get_method(model: Model) -> Method:
    """Return the method of its detector that runs this model."""
    if model.detector not in load_specs() or model.takes not in load_specs()[model.detector].methods:
        raise model.explain_damage(f"there is no detector {model.detector!r} that takes {model.takes!r}")
    return load_specs()[model.detector].methods[model.takes]


def create_detector(model: Model, context: Context | None = None) -> Detector[Any]:
    """Import and make the detector that runs this model."""
    method = get_method(model)
    module, _, name = method.path.partition(":")
    detector: Detector[Any] = getattr(import_module(f"{__package__}.{module}"), name)(model, context or Context())
    detector.consumes = method.consumes
    return detector
