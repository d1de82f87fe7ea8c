"""One timeline's detectors behind the five calls of a single detector. Every way of scanning comes through here."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from threatsift._util.phrases import join_words
from threatsift._util.threads import map_in_order, run_ahead
from threatsift.detectors.interface import Context, Detector, Found
from threatsift.detectors.registry import create_detector, get_method
from threatsift.engine.turns import Turns
from threatsift.models.folder import Model, load_model
from threatsift.records.batches import Batch, EventBatch, FlowBatch, TimedBatch
from threatsift.records.findings import Finding, Remarks
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings
from threatsift.records.state import State

if TYPE_CHECKING:
    from threatsift.engine.assembly import FlowAssembler
    from threatsift.engine.hosts.facts import HostFacts
    from threatsift.engine.preparing import BatchJoiner
    from threatsift.memory.history.recorder import Recorder
    from threatsift.memory.view import MemoryView

_STATE_VERSION = 2
# The events that say more of a finding's host.
_HOST_KINDS: tuple[Kind, ...] = ("leases", "kerberos", "ntlm", "downloads")
# Fewer rows of evidence are not worth a second thread, and more would need too much memory for two detectors at once.
_ROWS_SIDE_BY_SIDE = range(20_000, 1_000_000)
_SAMPLED = "sampled flows, which lack most packets"


class Driver:
    """Prepares each batch once, and hands it to the detectors that consume its kind.

    With a `source`, every finding is of that source. Without one, the batches name theirs. A `recorder` is given
    the traffic for the history, and the detectors may ask the `memory` about earlier days.
    """

    def __init__(
        self,
        settings: Settings,
        source: str = "",
        is_live: bool = False,
        recorder: Recorder | None = None,
        memory: MemoryView | None = None,
    ) -> None:
        self._context, self._recorder = Context(source, settings, is_live, memory=memory), recorder
        if settings.intel:
            from threatsift.inputs.indicators.loading import find_lists

            self._context = replace(self._context, indicators=find_lists(settings.intel).load)
        self._detectors: dict[str, Detector[Any]] = {}
        self._of_finished: list[Remarks] = []
        # By source, the records that no detector could judge.
        self._unjudged: dict[str, Counter[str]] = defaultdict(Counter)
        self._doubts: Counter[str] = Counter()
        self._has_alert = False
        self._source_numbers: dict[str, int] = {}
        self._skipped_sampled: set[str] = set()
        self._assembler: FlowAssembler | None = None
        self._hosts: HostFacts | None = None
        self._has_traffic = self._has_names = False
        self._turns = Turns()

    def prepare(self, models: Sequence[Model], offer: Offer) -> Needs:
        """Take on these models, and say what they need of an input. One may refuse it with an `InputError`."""
        needs = self._recorder.prepare(offer) if self._recorder else Needs()
        for model in models:
            needs |= self._get_detector(model).prepare(offer)
        if "flows" in needs.kinds and offer.gives("flows"):
            self._assemble_flows()
            needs |= Needs.of("packets")
        if any(get_method(model).joins for model in models):
            # Downloads in a capture cost little only where its HTTP is read anyway.
            wanted = _HOST_KINDS if "http" in needs.kinds else _HOST_KINDS[:-1]
            needs |= Needs.of(*(kind for kind in wanted if kind in offer.kinds))
        return needs

    def feed(self, batches: Iterable[Batch], threaded: bool = True) -> Iterator[Found]:
        """Take in many batches. They are read and prepared on a thread of their own, and judged on this one."""
        prepared = (each for batch in batches for each in self._prepare(self._assemble(batch)))
        return self._route(run_ahead(prepared) if threaded else prepared)

    def update(self, batch: Batch) -> Iterator[Found]:
        """Take in a batch. A small one may wait for others, until `flush` or `finish`."""
        return self.feed([batch], threaded=False)

    def add_source(self, batch: Batch) -> Batch:
        """Number the source of a batch's records. `feed` does this too, but cannot once batches have been mixed."""
        name = self._context.source or batch.source
        if not (isinstance(batch, TimedBatch) and name):
            return batch
        from threatsift.engine.preparing import add_source

        if name not in self._source_numbers:
            self._source_numbers[name] = len(self._context.sources)
            self._context.sources.append(name)
        return add_source(batch, self._source_numbers[name])

    def flush(self) -> Iterator[Found]:
        """Hand on the small batches that were waiting for others."""
        for batch in self._joiner.flush() if self._has_traffic else ():
            if self._context.is_live:
                yield from self._deliver(batch, to_waiting=True)
            else:
                yield from self._deliver(self._add_roles(batch))

    def flush_recorder(self) -> None:
        """Let the recorder name and pass on its connections. Call `flush` or `snapshot` first."""
        if self._recorder:
            self._recorder.flush(self._context.names, self._context.sources)

    def advance(self, time_us: int, is_last: bool = False) -> Iterator[Found]:
        """Return the current findings of a live input. With `is_last`, no detector waits for a later turn."""
        if self._assembler:
            yield from self._route(self._prepare(self._assembler.advance(time_us)))
        detectors = list(self._detectors.values())
        is_turn = self._turns.take(time_us, sum(each.count_held_rows() for each in detectors)) or is_last
        if is_turn:
            yield from self.flush()
        for detector in detectors:
            if is_turn or not detector.can_wait:
                yield from self._name_hosts(detector.advance(time_us))
        if is_turn and self._has_names:
            self._context.names.forget(time_us)

    def snapshot(self) -> State:
        """Return all that it holds. In a scan, call `flush` first, since that may give findings."""
        if list(self.flush()):
            raise RuntimeError("findings were still waiting when the state was saved")
        parts = {"detectors": State(parts={name: each.snapshot() for name, each in self._detectors.items()})}
        if self._assembler:
            parts["flows"] = self._assembler.snapshot()
        if self._has_names:
            parts["names"] = State(tables=self._context.names.snapshot())
        if self._hosts:
            parts["leases"] = State(tables=self._hosts.tables.snapshot())
        return State(_STATE_VERSION, {"sources": list(self._context.sources)}, parts=parts)

    def merge(self, state: State) -> Iterator[Found]:
        """Restore a new driver from a snapshot. The counts of what was dropped or left out start again."""
        if state.version == 1:
            from threatsift.engine.migrations import upgrade_driver_state

            state = upgrade_driver_state(state, self._context.settings.inside)
        state.require(_STATE_VERSION)
        if not self._context.source:
            self._context.sources[:] = state.values["sources"]
            self._source_numbers = {name: number for number, name in enumerate(self._context.sources)}
        for name, part in state.parts["detectors"].parts.items():
            (self._detectors.get(name) or self._get_detector(load_model(name))).merge(part)
        if "names" in state.parts:
            self._has_names = True
            self._context.names.merge(state.parts["names"].tables)
        if "leases" in state.parts:
            self._get_hosts().tables.merge(state.parts["leases"].tables)
        if "flows" in state.parts:
            yield from self._route(self._prepare(self._assemble_flows().merge(state.parts["flows"])))

    def finish(self) -> Iterator[Found]:
        """Judge all that is left."""
        if self._assembler:
            yield from self._route(self._prepare(self._assembler.finish()))
        yield from self.flush()
        self.flush_recorder()
        names = list(self._detectors)
        if self._may_finish_side_by_side():
            results: Iterable[Iterable[Found]] = map_in_order(
                lambda name: list(self._detectors[name].finish()), names, 2
            )
        else:
            results = (self._detectors[name].finish() for name in names)
        for name, found in zip(names, results, strict=True):
            yield from self._name_hosts(found)
            # Each is let go when it is done, which leaves its memory to the next.
            detector = self._detectors.pop(name)
            self._of_finished.append(Remarks(tuple(detector.list_notes()), dropped=detector.dropped))

    def get_remarks(self, source: str, on_timeline: bool = True) -> Remarks:
        """Return what belongs in a source's report. Without `on_timeline`, leave out what holds for all sources."""
        unjudged = self._unjudged[source].copy()
        if not on_timeline:
            return Remarks(unjudged=unjudged)
        of_parts = [Remarks(tuple(each.list_notes()), dropped=each.dropped) for each in self._detectors.values()]
        of_parts += self._of_finished
        if self._has_names:
            of_parts.append(Remarks(dropped=self._context.names.dropped))
        if self._assembler:
            of_parts.append(Remarks(tuple(self._assembler.list_notes()), dropped=self._assembler.dropped))
        if self._skipped_sampled:
            of_parts.append(Remarks((f"{join_words(sorted(self._skipped_sampled))} left out the {_SAMPLED}",)))
        of_parts.append(Remarks(tuple(f"{count:,} {what}" for what, count in self._doubts.items())))
        # An alert answers for its input. Without one, a doubt must not pass for a clean result.
        is_in_doubt = bool(self._doubts) and not self._has_alert
        notes = tuple(note for each in of_parts for note in each.notes)
        dropped = sum((Counter(each.dropped) for each in of_parts), Counter[str]())
        # By default, sampled flows are for `ddos` alone. A detector that the user asked for was meant to judge them.
        settings = self._context.settings
        missed_samples = bool(self._skipped_sampled and (settings.detectors or settings.models))
        return Remarks(notes, unjudged, dropped, lost=bool(dropped) or is_in_doubt or missed_samples)

    def _may_finish_side_by_side(self) -> bool:
        """Tell whether two detectors should finish at once. The memory of earlier days serves only one thread."""
        rows = sum(each.count_held_rows() for each in self._detectors.values())
        return self._context.memory is None and rows in _ROWS_SIDE_BY_SIDE

    def _get_detector(self, model: Model) -> Detector[Any]:
        if model.reference not in self._detectors:
            self._detectors[model.reference] = create_detector(model, self._context)
        return self._detectors[model.reference]

    def _assemble_flows(self) -> FlowAssembler:
        from threatsift.engine.assembly import FlowAssembler
        from threatsift.traffic.flows.rates_and_repeats import SamplingRates

        settings = self._context.settings
        self._assembler = self._assembler or FlowAssembler(SamplingRates(settings.sampling), settings.inside)
        takers = [detector for detector in self._detectors.values() if _takes_metered_flows(detector)]
        self._assembler.meters = bool(takers or self._recorder)
        self._assembler.keep_lone_packets = any(detector.needs_lone_packets for detector in takers)
        return self._assembler

    def _get_hosts(self) -> HostFacts:
        from threatsift.engine.hosts.facts import HostFacts

        self._hosts = self._hosts or HostFacts(self._context.is_live)
        return self._hosts

    @cached_property
    def _joiner(self) -> BatchJoiner:
        from threatsift.engine.preparing import BatchJoiner

        self._has_traffic = True
        return BatchJoiner()

    def _assemble(self, batch: Batch) -> Iterable[Batch]:
        batch = self.add_source(batch)
        return self._assembler.update(batch) if self._assembler else [batch]

    def _prepare(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Join small batches, unless the input is live and some detectors cannot wait, and add the roles."""
        for batch in batches:
            if isinstance(batch, FlowBatch | EventBatch):
                yield from map(self._add_roles, [batch] if self._context.is_live else self._joiner.join([batch]))
            else:
                yield batch

    def _add_roles(self, batch: Batch) -> Batch:
        from threatsift.engine.preparing import add_role_columns

        return add_role_columns(batch, self._context.settings.inside)

    def _route(self, batches: Iterable[Batch]) -> Iterator[Found]:
        for batch in batches:
            if self._context.is_live and isinstance(batch, FlowBatch | EventBatch):
                self._turns.new_rows += len(batch)
                yield from self._deliver(batch, to_waiting=False)
                for joined in self._joiner.join([batch]):
                    yield from self._deliver(joined, to_waiting=True)
            else:
                yield from self._deliver(batch)

    def _deliver(self, batch: Batch, to_waiting: bool | None = None) -> Iterator[Found]:
        """Give a batch to its detectors: to all, or to those that can or cannot wait."""
        if isinstance(batch, EventBatch) and not to_waiting:
            self._get_hosts().add(batch.kind, batch.events)
        if isinstance(batch, FlowBatch | EventBatch) and to_waiting is not False:
            self._record_names(batch)
        if self._recorder and to_waiting is not False:
            self._recorder.add(batch, self._context.sources)
        takers = [each for each in self._detectors.values() if _consumes(each, batch)]
        unsampled, unjudged = self._drop_samples(batch), Counter[str]()
        for detector in takers:
            if to_waiting in (None, detector.can_wait):
                given = batch if detector.takes_samples else unsampled
                if given is not batch:
                    self._skipped_sampled.add(detector.model.detector)
                if given:
                    for found in self._name_hosts(detector.update(given)):
                        self._has_alert |= found.alert if isinstance(found, Finding) else bool(found.alerts.any())
                        yield found
                self._doubts |= detector.doubts
                # Two models that pass over the same record count it once.
                unjudged |= detector.unjudged
                detector.unjudged.clear()
        if unsampled is not None and not to_waiting and takers and not any(each.takes_samples for each in takers):
            unjudged[_SAMPLED] += len(batch) - len(unsampled)
        self._unjudged[self._context.source or batch.source] += unjudged

    def _record_names(self, batch: FlowBatch | EventBatch) -> None:
        if isinstance(batch, FlowBatch):
            rows, has_names = batch.flows, "name" in batch.flows or "program" in batch.flows
        else:
            rows, has_names = batch.events, batch.kind in ("dns", "http", "tls") and not batch.is_from_server
        if has_names:
            from threatsift.traffic.name_index import record_names

            self._has_names = True
            record_names(self._context.names, batch.kind, rows)

    def _drop_samples(self, batch: Batch) -> Batch | None:
        """Return the batch without its sampled flows, or None if it was metered from sampled packets."""
        if not isinstance(batch, FlowBatch):
            return batch
        if batch.metered:
            return None if (self._context.settings.sampling or 1) > 1 else batch
        from threatsift.traffic.flows.rates_and_repeats import split_samples

        whole, samples = split_samples(batch.flows)
        return replace(batch, flows=whole) if samples.height else batch

    def _name_hosts(self, found: Iterable[Found]) -> Iterator[Found]:
        """Add what other records say of each finding's host: its name, and the program that was at work."""
        if not (self._hosts or self._has_names):
            yield from found
            return
        from threatsift.engine.naming import name_programs, replace_stand_ins
        from threatsift.tables.windows import Window

        names = Window([self._context.names])
        for each in found:
            if isinstance(each, Finding):
                each = name_programs(self._hosts.describe_host(each) if self._hosts else each, names)
                each = replace_stand_ins(each, self._hosts.find_name if self._hosts else str)
            yield each


def _consumes(detector: Detector[Any], batch: Batch) -> bool:
    is_metered = isinstance(batch, FlowBatch) and batch.metered
    return _takes_metered_flows(detector) if is_metered else batch.kind in detector.consumes


def _takes_metered_flows(detector: Detector[Any]) -> bool:
    return "flows" in detector.consumes and "packets" not in detector.consumes
