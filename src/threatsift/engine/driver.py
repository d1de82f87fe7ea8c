"""One timeline's detectors behind the five calls of a single detector. Every way of scanning comes through here."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from threatsift._util.threads import Background, run_ahead
from threatsift.detectors.interface import Context, Detector, Found
from threatsift.detectors.registry import create_detector, method_of
from threatsift.models.folder import Model, load_model
from threatsift.records.batches import Batch, EventBatch, FlowBatch, PacketBatch
from threatsift.records.findings import Finding, Remarks
from threatsift.records.needs import Needs, Offer
from threatsift.records.settings import Settings
from threatsift.records.state import State

if TYPE_CHECKING:
    from threatsift.engine.assembly import FlowAssembler
    from threatsift.engine.attribution import SourceSpans
    from threatsift.engine.leases import Leases
    from threatsift.traffic.name_index import NameIndex

_STATE_VERSION = 1


class Driver:
    """Without a `source`, the timeline may have many, and the driver works out each finding's."""

    def __init__(self, settings: Settings, source: str = "", is_live: bool = False) -> None:
        self._context = Context(source, settings, is_live)
        if settings.intel:
            from threatsift.inputs.indicators.loading import lists_at

            self._context = replace(self._context, indicators=lists_at(settings.intel).current)
        self._detectors: dict[str, Detector[Any]] = {}
        self._of_finished: list[Remarks] = []
        # By source, the records that no detector could judge.
        self._unjudged: dict[str, Counter[str]] = defaultdict(Counter)
        self._sources: dict[str, None] = {}
        # The detectors from which sampled flows were kept.
        self._spared: set[str] = set()
        self._assembler: FlowAssembler | None = None
        self._names: NameIndex | None = None
        self._leases: Leases | None = None
        self._spans: SourceSpans | None = None
        if not source:
            from threatsift.engine import attribution

            self._spans = attribution.SourceSpans()

    def prepare(self, models: Sequence[Model], offer: Offer) -> Needs:
        """Take on these models, and say what they need of an input. One may refuse it with an `InputError`."""
        needs = Needs()
        for model in models:
            needs |= self._detector(model).prepare(offer)
        if "flows" in needs.kinds and offer.gives("flows"):
            self._assemble_flows()
            needs |= Needs.of("packets")
        if "leases" in offer.kinds and any(method_of(model).joins for model in models):
            needs |= Needs.of("leases")
        return needs

    def feed(self, batches: Iterable[Batch], threaded: bool = True) -> Iterator[Found]:
        """`update` with each batch. Reading and metering get a thread of their own, and the detectors this one."""
        assembled: Iterator[Batch] = (each for batch in batches for each in self._assembled(batch))
        if self._assembler:
            from threatsift.engine.assembly import join_metered_flows

            assembled = join_metered_flows(assembled)
        return self._judged(run_ahead(assembled) if threaded else assembled)

    def update(self, batch: Batch) -> Iterator[Found]:
        return self._judged(self._assembled(batch))

    def note_source(self, batch: Batch) -> None:
        """Enough for findings to name its source, if its records then come joined with others'."""
        if self._spans and batch.source:
            self._sources[batch.source] = None
            self._spans.update(batch)

    def advance(self, time_us: int) -> Iterator[Found]:
        if self._assembler:
            yield from self._judged(self._assembler.advance(time_us))
        for detector in self._detectors.values():
            yield from self._attributed(detector, detector.advance(time_us))

    def snapshot(self) -> State:
        detectors = {name: detector.snapshot() for name, detector in self._detectors.items()}
        values = {
            "sources": list(self._sources),
            "spared": sorted(self._spared),
            "unjudged": {source: dict(counts) for source, counts in self._unjudged.items()},
            "dropped": {name: dict(detector.dropped) for name, detector in self._detectors.items()},
        }
        parts = {"detectors": State(parts=detectors)}
        if self._assembler:
            parts["flows"] = self._assembler.snapshot()
        if self._names:
            tables = {name: table.settled() for name, table in self._names.tables.items()}
            parts["names"] = State(values=dict(self._names.dropped), tables=tables)
        if self._leases:
            parts["leases"] = State(values=dict(self._leases.dropped), tables={"leases": self._leases.settled()})
        return State(_STATE_VERSION, values, {"spans": self._spans.settled()} if self._spans else {}, parts)

    def merge(self, state: State) -> Iterator[Found]:
        """Add what another driver has seen. Merging into a new driver restores it."""
        state.require(_STATE_VERSION)
        for name, part in state.parts["detectors"].parts.items():
            detector = self._detectors.get(name) or self._detector(load_model(name))
            detector.merge(part)
            detector.dropped.update(state.values["dropped"][name])
        self._sources |= dict.fromkeys(state.values["sources"])
        self._spared.update(state.values["spared"])
        if "names" in state.parts:
            self._names = self._context.names
            self._names.dropped.update(state.parts["names"].values)
            for name, rows in state.parts["names"].tables.items():
                self._names.tables[name].add(rows)
        if "leases" in state.parts:
            self._lease_table().add(state.parts["leases"].tables["leases"])
            self._lease_table().dropped.update(state.parts["leases"].values)
        for source, counts in state.values["unjudged"].items():
            self._unjudged[source].update(counts)
        if self._spans:
            self._spans.merge(state.tables["spans"])
        if "flows" in state.parts:
            yield from self._judged(self._assemble_flows().merge(state.parts["flows"]))

    def finish(self) -> Iterator[Found]:
        if self._assembler:
            yield from self._judged(self._assembler.finish())
        # With names to give out, finishing two at once would take a hundred megabytes more.
        if self._assembler and self._assembler.has_meter and not self._names:
            detectors = list(self._detectors.values())
            for detector, found in zip(detectors, _finished_side_by_side(detectors), strict=True):
                yield from self._attributed(detector, found)
            return
        # Each is let go when it is done, which leaves its memory to the next.
        for name in list(self._detectors):
            detector = self._detectors.pop(name)
            yield from self._attributed(detector, detector.finish())
            self._of_finished.append(Remarks(tuple(detector.notes()), dropped=detector.dropped))

    def remarks(self, source: str, on_timeline: bool = True) -> Remarks:
        """For a source's report. What holds for the timeline as a whole is said of only one of its sources."""
        if not on_timeline:
            return Remarks(unjudged=self._unjudged[source].copy())
        of_detectors = [Remarks(tuple(each.notes()), dropped=each.dropped) for each in self._detectors.values()]
        of_detectors += self._of_finished
        dropped = sum((Counter(each.dropped) for each in of_detectors), Counter[str]())
        dropped.update(self._names.dropped if self._names else {})
        dropped.update(self._leases.dropped if self._leases else {})
        dropped.update(self._assembler.dropped if self._assembler else {})
        notes = tuple(note for each in of_detectors for note in each.notes)
        if self._spared:
            notes += (f"{' and '.join(sorted(self._spared))} left out the sampled flows, which lack most packets",)
        if self._assembler:
            notes += tuple(self._assembler.notes())
        return Remarks(notes, self._unjudged[source].copy(), +dropped)

    def _detector(self, model: Model) -> Detector[Any]:
        if model.reference not in self._detectors:
            self._detectors[model.reference] = create_detector(model, self._context)
        return self._detectors[model.reference]

    def _assemble_flows(self) -> FlowAssembler:
        from threatsift.engine.assembly import FlowAssembler
        from threatsift.traffic.flows.rates_and_repeats import SamplingRates

        settings = self._context.settings
        self._assembler = self._assembler or FlowAssembler(SamplingRates(settings.sampling), settings.inside)
        takers = [detector for detector in self._detectors.values() if _takes_metered_flows(detector)]
        self._assembler.meters = bool(takers)
        self._assembler.keep_lone_packets = any(detector.needs_lone_packets for detector in takers)
        return self._assembler

    def _lease_table(self) -> Leases:
        from threatsift.engine.leases import Leases

        self._leases = self._leases or Leases()
        return self._leases

    def _assembled(self, batch: Batch) -> Iterator[Batch]:
        if _is_one_way(batch):
            yield batch  # only so that its source is noted
        yield from self._assembler.update(batch) if self._assembler else [batch]

    def _judged(self, batches: Iterable[Batch]) -> Iterator[Found]:
        for batch in batches:
            for part in (isinstance(batch, PacketBatch) and batch.parts) or [batch]:
                self.note_source(part)
            if isinstance(batch, EventBatch) and batch.kind == "leases":
                self._lease_table().add(batch.events)
            elif isinstance(batch, EventBatch) and not batch.is_from_server:
                self._names = self._context.names
                self._names.add(batch.kind, batch.events)
            if not _is_one_way(batch):
                yield from self._routed(batch)

    def _routed(self, batch: Batch) -> Iterator[Found]:
        is_metered, unjudged = isinstance(batch, FlowBatch) and batch.metered, Counter[str]()
        whole = self._without_samples(batch)
        for detector in self._detectors.values():
            if _takes_metered_flows(detector) if is_metered else batch.kind in detector.consumes:
                given = batch if detector.takes_samples else whole
                if given is not batch:
                    self._spared.add(detector.model.detector)
                if given:
                    yield from self._attributed(detector, detector.update(given))
                # Two models that pass over the same record count it once.
                unjudged |= detector.unjudged
                detector.unjudged.clear()
        self._unjudged[self._context.source or batch.source] += unjudged

    def _without_samples(self, batch: Batch) -> Batch | None:
        if not isinstance(batch, FlowBatch):
            return batch
        if batch.metered:
            return None if (self._context.settings.sampling or 1) > 1 else batch
        from threatsift.traffic.flows.rates_and_repeats import split_samples

        whole, samples = split_samples(batch.flows)
        return replace(batch, flows=whole) if samples.height else batch

    def _attributed(self, detector: Detector[Any], found: Iterable[Found]) -> Iterator[Found]:
        for each in found:
            if self._spans and isinstance(each, Finding):
                each = replace(each, source=self._spans.source_of(each, detector.consumes, list(self._sources)))
            yield self._leases.named(each) if self._leases and isinstance(each, Finding) else each


def _finished_side_by_side(detectors: list[Detector[Any]]) -> list[list[Found]]:
    """Those that judge packets get a thread of their own. The others share a context, so they take turns."""
    found: dict[Detector[Any], list[Found]] = {}

    def finish(on_packets: bool) -> None:
        for detector in detectors:
            if ("packets" in detector.consumes) == on_packets:
                found[detector] = list(detector.finish())

    beside = Background()
    beside.start(finish, True)
    finish(False)
    beside.wait()
    return [found[detector] for detector in detectors]


def _is_one_way(batch: Batch) -> bool:
    return isinstance(batch, FlowBatch) and batch.is_one_way


def _takes_metered_flows(detector: Detector[Any]) -> bool:
    return "flows" in detector.consumes and "packets" not in detector.consumes
