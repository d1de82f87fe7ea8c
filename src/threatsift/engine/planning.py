"""Which models run on an input, and which of them share a timeline with other inputs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import get_args

from threatsift.detectors.registry import create_detector, method_of, spec_of, specs
from threatsift.errors import InputError, UnknownFormatError, UnwantedInputError
from threatsift.models.folder import Model, load_model
from threatsift.records.findings import InputReport
from threatsift.records.needs import EventKind, Kind, Offer
from threatsift.records.settings import Settings


class Planner:
    """Holds the detectors and models that the user asked for; with neither, each input gets its defaults."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models = [load_model(name) for name in dict.fromkeys(settings.models)]
        for model in self._models:
            create_detector(model)  # so that a damaged model stops the scan before it starts
        self.named = {name: spec_of(name) for name in (*settings.detectors, *(each.detector for each in self._models))}

    def plan(self, offer: Offer, on_timeline: bool) -> "Plan":
        models = self.models_for(offer)
        joined = [model for model in models if on_timeline and method_of(model).joins]
        return Plan([model for model in models if model not in joined], joined)

    def models_for(self, offer: Offer) -> list[Model]:
        chosen = [model for model in self._models if any(map(offer.gives, method_of(model).consumes))]
        named, taken = self._settings.detectors, {model.detector for model in chosen}
        for name, spec in specs().items():
            is_wanted = name in named or not (named or self._models)
            if is_wanted and name not in taken and (default := spec.default_for(offer, name in named)):
                chosen.append(load_model(default))
        if not chosen and offer.problem:
            raise UnknownFormatError(offer.problem)
        if not chosen:
            raise UnwantedInputError(f"was not scanned: none of the chosen detectors reads this {offer.format} input")
        return chosen


def only_supports(kinds: Collection[Kind], models: Iterable[Model]) -> bool:
    """Whether they are all events that the models use only to judge other records, as DNS names a connection."""
    judged = {kind for model in models for kind in spec_of(model.detector).defaults}
    return bool(kinds) and all(kind in get_args(EventKind) and kind not in judged for kind in kinds)


def nothing_to_support(offer: Offer) -> InputError:
    problem = "holds only DNS answers or certificates, which are judged along with connections, requests or hellos"
    if offer.is_zeek:
        return UnwantedInputError(f"is a Zeek log that {problem}: scan it with conn.log, http.log or ssl.log")
    return InputError(problem)


def unused(report: InputReport, cause: str) -> InputReport:
    skipped = {**report.skipped, "nothing to judge them with": report.judged} if report.judged else report.skipped
    return replace(report, status="error", skipped=skipped, message=cause)


@dataclass(frozen=True)
class Plan:
    """The models that judge one input by itself, and those that judge it as part of a timeline."""

    alone: list[Model]
    joined: list[Model]
