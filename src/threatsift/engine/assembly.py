"""Making whole flows: packets are metered, and the one-way records of a log are paired."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.records.state import State
from threatsift.traffic.flows.meter import FlowMeter
from threatsift.traffic.flows.pairing import Pairer, keep_unpaired
from threatsift.traffic.flows.rates_and_repeats import RepeatFilter, SamplingRates, split_samples

_CUT = "connections were cut in two because the flow table was full"


class FlowAssembler:
    """Turns the packets and the one-way records of one timeline into two-way flows."""

    def __init__(self, rates: SamplingRates | None = None, inside: Sequence[str] = ()) -> None:
        """Without `rates`, a log's counts and repeated records stay as they were exported."""
        self._rates, self._inside, self._repeats = rates, inside, RepeatFilter()
        # Whether packets are metered at all, and whether a flood's flows of one packet are all handed on.
        self.meters = self.keep_lone_packets = True
        self._pairer = Pairer()
        self._clock_step_us = 1

    @cached_property
    def _meter(self) -> FlowMeter:
        return FlowMeter(keep_lone_packets=self.keep_lone_packets, inside=self._inside)

    @property
    def has_meter(self) -> bool:
        return "_meter" in vars(self)

    @property
    def evicted(self) -> int:
        """How many flows were ended early. Most of them had nothing more to come."""
        return self._meter.evicted if self.has_meter else 0

    @property
    def dropped(self) -> Counter[str]:
        """The evidence that was lost to the full flow table."""
        return +Counter({_CUT: self._meter.cut_conversations if self.has_meter else 0})

    def list_notes(self) -> list[str]:
        """Say what was left out without any loss of evidence."""
        flood_packets = self._meter.flood_packets if self.has_meter else 0
        counts = {
            "flows that another exporter had already reported, and that were counted once": self._repeats.count,
            "packets of a flood that were not also judged as flows of their own": flood_packets,
        }
        return [f"{what}: {count:,}" for what, count in counts.items() if count]

    def run(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield what `update` gives for each batch, and then the flows that are left."""
        for batch in batches:
            yield from self.update(batch)
        yield from self.finish()

    def update(self, batch: Batch) -> Iterator[Batch]:
        """Yield the batch and the flows that it completes. One-way records are replaced by their flows."""
        if isinstance(batch, FlowBatch) and self._rates:
            batch = replace(batch, flows=self._repeats.remove(self._rates.apply(batch.flows)))
        if isinstance(batch, FlowBatch) and batch.is_one_way:
            self._clock_step_us, flows = batch.clock_step_us, batch.flows
            if self._rates:  # a sample's partner was hardly ever sampled too
                flows, samples = split_samples(flows)
                yield from self._wrap_paired(keep_unpaired(samples))
            if flows.height:
                yield from self._wrap_paired(self._pairer.update(flows))
            return
        yield batch
        if isinstance(batch, PacketBatch) and self.meters:
            yield from _wrap_metered(self._meter.update(batch.packets))

    def advance(self, time_us: int) -> Iterator[FlowBatch]:
        """Yield the flows that have ended by this time."""
        yield from self._wrap_paired(self._pairer.advance(time_us))
        if self.has_meter:
            yield from _wrap_metered(self._meter.advance(time_us))

    def snapshot(self) -> State:
        """Return the open flows, and the one-way records that still wait for their other half."""
        tables = {"open": self._meter.copy_open_flows()} if self.has_meter else {}
        if self._pairer.waiting.height:
            tables["waiting"] = self._pairer.waiting
        return State(1, {"clock_step_us": self._clock_step_us}, tables)

    def merge(self, state: State) -> Iterator[FlowBatch]:
        """Restore a snapshot, and yield the flows in it that are already complete."""
        state.require(1)
        if "waiting" in state.tables:
            self._clock_step_us = state.values["clock_step_us"]
            yield from self._wrap_paired(self._pairer.update(state.tables["waiting"]))
        if "open" in state.tables:
            yield from _wrap_metered(self._meter.restore(state.tables["open"]))

    def finish(self) -> Iterator[FlowBatch]:
        """Yield all the flows that are left."""
        yield from self._wrap_paired(self._pairer.finish())
        if self.has_meter:
            yield from _wrap_metered(self._meter.finish())

    def _wrap_paired(self, flows: pl.DataFrame) -> list[FlowBatch]:
        return [FlowBatch(flows, clock_step_us=self._clock_step_us)] if flows.height else []


def _wrap_metered(frames: Iterable[pl.DataFrame]) -> Iterator[FlowBatch]:
    return (FlowBatch(flows, metered=True) for flows in frames)
