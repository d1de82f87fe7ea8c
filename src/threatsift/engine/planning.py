"""Which models run on an input, and which of them share a timeline with other inputs."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from threatsift.detectors.registry import create_detector, get_method, get_spec, load_specs
from threatsift.errors import InputError, UnusedZeekLogError, UnwantedInputError, UsageError
from threatsift.models.folder import Model, load_model
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport, Remarks
from threatsift.records.needs import EventKind, Kind, Offer
from threatsift.records.settings import Settings


class Planner:
    """Holds the detectors and models that the user asked for; with neither, each input gets its defaults."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models = [load_model(name) for name in dict.fromkeys(settings.models)]
        for model in self._models:
            create_detector(model)  # so that a damaged model stops the scan before it starts
        self.named = {name: get_spec(name) for name in (*settings.detectors, *(each.detector for each in self._models))}
        if settings.jobs > 1 or settings.cluster:
            for path in map(Path, settings.intel):
                if path.exists() and not (path.is_file() or path.is_dir()):
                    raise UsageError(f"workers cannot share the pipe {path}; save the list, or use --jobs 1")
        self.list_notes: tuple[str, ...] = ()
        self.refresh_lists()

    def refresh_lists(self) -> None:
        """Read the lists of `--intel` if they are new to this process or have changed. Running drivers follow."""
        if self._settings.intel:
            from threatsift.inputs.indicators.loading import find_lists

            self.list_notes = find_lists(self._settings.intel).refresh().notes

    def add_list_notes(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield the records, and say in the first report what the lists of indicators left out."""
        notes = self.list_notes
        for record in records:
            if notes and isinstance(record, InputReport):
                record, notes = record.with_remarks(Remarks(notes)), ()
            yield record

    def plan(self, offer: Offer, on_timeline: bool) -> "Plan":
        """Sort an input's models into those that judge it alone and those that judge it with its timeline."""
        models = self.choose_models(offer)
        joined = [model for model in models if on_timeline and get_method(model).joins]
        return Plan([model for model in models if model not in joined], joined)

    def choose_models(self, offer: Offer) -> list[Model]:
        """Return the models that are to judge an input, or raise the reason why none can."""
        chosen = [model for model in self._models if any(map(offer.gives, get_method(model).consumes))]
        named, taken = self._settings.detectors, {model.detector for model in chosen}
        has_lists = bool(self._settings.intel)
        for name, spec in load_specs().items():
            is_chosen = name in named or not self.named.keys().isdisjoint(spec.uses)
            is_wanted = is_chosen or not self.named or (has_lists and spec.with_indicators)
            default = spec.choose_default(offer, name in named, has_lists) if is_wanted and name not in taken else None
            if default:
                chosen.append(load_model(default))
        if not chosen:
            offer.raise_if_unusable()
            needs_lists = any(not set(offer.kinds).isdisjoint(spec.with_indicators) for spec in self.named.values())
            cause = f"none of the chosen detectors reads this {offer.format} input"
            if needs_lists:
                cause += " without --intel"
            raise UnwantedInputError(f"was not scanned: {cause}")
        return chosen


def only_supports(kinds: Collection[Kind], models: Iterable[Model]) -> bool:
    """Tell whether the models use these kinds of event only to judge other records, as DNS names a connection."""
    judged = {
        kind
        for model in models
        for kind in get_method(model).consumes
        if kind in get_spec(model.detector).defaults or kind in get_spec(model.detector).with_indicators
    }
    return bool(kinds) and all(kind in get_args(EventKind) and kind not in judged for kind in kinds)


def explain_only_support(offer: Offer) -> InputError:
    """Return the error for an input that holds only records which help to judge others."""
    problem = "holds only DNS answers, certificates, files or DHCP leases, which are judged along with other traffic"
    if offer.is_zeek:
        return UnusedZeekLogError(f"is a Zeek log that {problem}: scan it with conn.log, http.log or ssl.log")
    return InputError(problem)


def report_as_unused(report: InputReport, cause: str) -> InputReport:
    """Turn a report into an error, and count all that it had judged as skipped."""
    skipped = {**report.skipped, "nothing to judge them with": report.judged} if report.judged else report.skipped
    return replace(report, status="error", skipped=skipped, message=cause)


@dataclass(frozen=True)
class Plan:
    """The models that judge one input by itself, and those that judge it as part of a timeline."""

    alone: list[Model]
    joined: list[Model]
