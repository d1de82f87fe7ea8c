"""Which models run on an input, and the class that runs each. Nothing is imported before it is needed."""

from collections.abc import Sequence
from importlib import import_module

from threatsift.detectors.interface import Detector
from threatsift.errors import UnknownFormatError, UnwantedInputError, UsageError
from threatsift.inputs.interface import Reader
from threatsift.models.folder import Model, load_model

DETECTORS = ("ddos", "intrusion", "c2", "patch", "page")

# By a model's detector and what it takes.
_CLASSES = {
    ("ddos", "traffic"): "ddos.detector:FloodDetector",
    ("ddos", "rows"): "_shared.rows.detector:RowDetector",
    ("c2", "traffic"): "c2.detector:ControllerDetector",
    ("c2", "packets"): "c2.address_windows:AddressWindowDetector",
    ("patch", "commits"): "patch.detector:EnsembleDetector",
    ("patch", "commit words"): "patch.detector:RecurrentDetector",
    ("page", "pages"): "page.detector:EnsembleDetector",
    ("page", "page words"): "page.detector:WordVectorDetector",
    ("intrusion", "rows"): "_shared.rows.detector:RowDetector",
}
_READS = {
    "pages": ("pages",),
    "page words": ("pages",),
    "commits": ("commits",),
    "commit words": ("commits",),
    "packets": ("capture",),
    "traffic": ("capture", "flow-log"),
    "rows": ("capture", "flow-log", "table"),
}
_DEFAULTS = {
    "pages": ("page",),
    "commits": ("patch",),
    "capture": ("ddos-window", "c2"),
    "flow-log": ("ddos-window", "c2"),
}


class Selection:
    """The detectors and models that the user asked for; with neither, each input's defaults."""

    def __init__(self, detectors: Sequence[str] = (), models: Sequence[str] = ()) -> None:
        for name in detectors:
            if name not in DETECTORS:
                raise UsageError(f"there is no detector {name!r}; choose from {', '.join(DETECTORS)}")
        self._detectors = tuple(detectors)
        self._models = [load_model(name) for name in dict.fromkeys(models)]
        for model in self._models:
            create_detector(model, "")  # so that a damaged model stops the scan before it starts

    @property
    def named_detectors(self) -> set[str]:
        return {*self._detectors, *(model.detector for model in self._models)}

    def models_for(self, input: Reader) -> list[Model]:
        chosen = [model for model in self._models if input.kind in _READS[model.takes]]
        if self._detectors or not self._models:
            wanted = set(self._detectors or DETECTORS) - {model.detector for model in chosen}
            chosen += [model for model in map(load_model, self._defaults(input)) if model.detector in wanted]
        if not chosen:
            raise UnwantedInputError(f"was not scanned: none of the chosen detectors reads this {input.format} input")
        return chosen

    def _defaults(self, input: Reader) -> tuple[str, ...]:
        if input.kind == "table":
            return _row_models(input)
        # Per-flow models transfer poorly to other networks, so on traffic they run only when asked for.
        asked = (
            (_row_models(input)[-1:] or ("intrusion-cic",))
            if "intrusion" in self._detectors and input.kind in _READS["rows"]
            else ()
        )
        return (*_DEFAULTS[input.kind], *asked)


def _row_models(input: Reader) -> tuple[str, ...]:
    from threatsift.inputs.logs.reading import why_not_flows
    from threatsift.inputs.tables.views import FlowView, UnswView

    if input.table and UnswView.fits(input.table):
        return ("intrusion-unsw",)
    if input.table and FlowView.fits(input.table):
        return ("ddos-table", "intrusion-cic")
    if input.table and input.kind == "table":
        raise UnknownFormatError(why_not_flows(input.table))
    return ()


def create_detector(model: Model, source: str, include_all: bool = False) -> Detector:
    if (model.detector, model.takes) not in _CLASSES:
        raise model.damaged(f"there is no detector {model.detector!r} that takes {model.takes!r}")
    module, _, name = _CLASSES[model.detector, model.takes].partition(":")
    detector: Detector = getattr(import_module(f"threatsift.detectors.{module}"), name)(model, source, include_all)
    return detector
