"""Which models run on an input, and the class that runs each. Nothing is imported before it is needed."""

from collections.abc import Sequence
from importlib import import_module

from threatsift.detectors.interface import Detector
from threatsift.errors import UnknownFormatError, UsageError
from threatsift.inputs.interface import Input
from threatsift.models.folder import Model, load_model

DETECTORS = ("ddos",)

_CLASSES = {("ddos", "traffic"): "ddos.detector:FloodDetector"}
_DEFAULTS = {"capture": ("ddos-window",), "flow-log": ("ddos-window",)}
_READS = {"traffic": ("capture", "flow-log")}


class Selection:
    """The detectors and models that the user asked for; with neither, each input's defaults."""

    def __init__(self, detectors: Sequence[str] = (), models: Sequence[str] = ()) -> None:
        for name in detectors:
            if name not in DETECTORS:
                raise UsageError(f"there is no detector {name!r}; choose from {', '.join(DETECTORS)}")
        self._detectors = tuple(detectors)
        self._models = [load_model(name) for name in dict.fromkeys(models)]

    def models_for(self, input: Input) -> list[Model]:
        chosen = [model for model in self._models if input.kind in _READS[model.takes]]
        if self._detectors or not self._models:
            wanted = set(self._detectors or DETECTORS) - {model.detector for model in chosen}
            chosen += [model for model in map(load_model, _DEFAULTS[input.kind]) if model.detector in wanted]
        if not chosen:
            raise UnknownFormatError(f"was not scanned: none of the chosen detectors reads {input.format}")
        return chosen


def create_detector(model: Model, source: str, include_all: bool = False) -> Detector:
    module, _, name = _CLASSES[model.detector, model.takes].partition(":")
    detector: Detector = getattr(import_module(f"threatsift.detectors.{module}"), name)(model, source, include_all)
    return detector
