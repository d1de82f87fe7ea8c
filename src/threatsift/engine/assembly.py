"""Making whole flows: packets are metered, and the one-way records of a log are paired."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import polars as pl

from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.records.state import State
from threatsift.traffic.flows.meter import FlowMeter
from threatsift.traffic.flows.pairing import Pairer, unpaired
from threatsift.traffic.flows.rates_and_repeats import Rates, Repeats, split_samples

EVICTED = "flows were ended early because the flow table was full"
_JOINED_FLOWS = 30_000


class FlowAssembler:
    def __init__(self, meters: bool = True, keep_lone_packets: bool = True, rates: Rates | None = None) -> None:
        """Without `rates`, a log's counts and repeated records stay as they were exported."""
        self._rates, self.repeats = rates, Repeats()
        self.meters, self.keep_lone_packets = meters, keep_lone_packets
        self._pairer = Pairer()
        self._clock_step_us = 1

    @cached_property
    def _meter(self) -> FlowMeter:
        return FlowMeter(keep_lone_packets=self.keep_lone_packets)

    @property
    def has_meter(self) -> bool:
        return "_meter" in vars(self)

    @property
    def evicted(self) -> int:
        return self._meter.evicted if self.has_meter else 0

    def run(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from self.update(batch)
        yield from self.finish()

    def update(self, batch: Batch) -> Iterator[Batch]:
        """The batch, and the flows that it completes. One-way records are replaced by their flows."""
        if isinstance(batch, FlowBatch) and self._rates:
            batch = replace(batch, flows=self.repeats.removed(self._rates.applied(batch.flows)))
        if isinstance(batch, FlowBatch) and batch.is_one_way:
            self._clock_step_us, flows = batch.clock_step_us, batch.flows
            if self._rates:  # a sample's partner was hardly ever sampled too
                flows, samples = split_samples(flows)
                yield from self._paired(unpaired(samples))
            if flows.height:
                yield from self._paired(self._pairer.update(flows))
            return
        yield batch
        if isinstance(batch, PacketBatch) and self.meters:
            yield from _metered(self._meter.update(batch.packets))

    def advance(self, time_us: int) -> Iterator[FlowBatch]:
        yield from self._paired(self._pairer.advance(time_us))
        if self.has_meter:
            yield from _metered(self._meter.advance(time_us))

    def snapshot(self) -> State:
        tables = {"open": self._meter.open_flows()} if self.has_meter else {}
        if self._pairer.waiting.height:
            tables["waiting"] = self._pairer.waiting
        return State(1, {"clock_step_us": self._clock_step_us, "evicted": self.evicted}, tables)

    def merge(self, state: State) -> Iterator[FlowBatch]:
        state.require(1)
        if "waiting" in state.tables:
            self._clock_step_us = state.values["clock_step_us"]
            yield from self._paired(self._pairer.update(state.tables["waiting"]))
        if "open" in state.tables:
            self._meter.evicted += state.values["evicted"]
            yield from _metered(self._meter.resume(state.tables["open"]))

    def finish(self) -> Iterator[FlowBatch]:
        yield from self._paired(self._pairer.finish())
        if self.has_meter:
            yield from _metered(self._meter.finish())

    def _paired(self, flows: pl.DataFrame) -> list[FlowBatch]:
        return [FlowBatch(flows, clock_step_us=self._clock_step_us)] if flows.height else []


def with_metered_flows_joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """A slow capture ends a few flows with each batch, and most of what a detector spends on so few is fixed."""
    held: list[pl.DataFrame] = []
    for batch in batches:
        if isinstance(batch, FlowBatch) and batch.metered:
            held.append(batch.flows)
        else:
            yield batch
        if sum(map(len, held)) >= _JOINED_FLOWS:
            yield from _metered([pl.concat(held, rechunk=True)])
            held = []
    yield from _metered([pl.concat(held, rechunk=True)] if held else [])


def _metered(frames: Iterable[pl.DataFrame]) -> Iterator[FlowBatch]:
    return (FlowBatch(flows, metered=True) for flows in frames)
