"""Inputs to flows, for `threatsift flows`. Each input is its own timeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from threatsift.batches import FlowBatch, PacketBatch
from threatsift.errors import UnknownFormatError
from threatsift.findings import InputReport
from threatsift.inputs.flow_logs.reading import why_not_flows
from threatsift.inputs.interface import Input, ReadOptions
from threatsift.inputs.reading import Reading
from threatsift.inputs.sources import Source
from threatsift.threads import run_ahead
from threatsift.traffic.meter import FlowMeter


def _require_traffic(input: Input) -> None:
    if input.kind not in ("capture", "flow-log"):
        raise UnknownFormatError(why_not_flows(input.table) if input.table else "is neither a capture nor a flow log")


class Metering:
    def __init__(self, options: ReadOptions, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        self._options = options
        self._on_bytes = on_bytes
        self.reports: list[InputReport] = []
        self.skipped: Counter[str] = Counter()
        self.count = 0
        self.evicted = 0

    def flows(self, sources: Iterable[Source]) -> Iterator[pl.DataFrame]:
        for source in sources:
            with Reading(source, self._options, self._on_bytes) as reading:
                for flows in self._flows_of(reading):
                    self.count += flows.height
                    yield flows
                if reading.is_bystander:
                    self.skipped["files of no supported format"] += 1
                else:
                    self.reports.append(reading.report())
                    self.skipped.update(reading.tally.skipped)

    def _flows_of(self, reading: Reading) -> Iterator[pl.DataFrame]:
        meter = FlowMeter()
        reading.attempt(_require_traffic)
        for batch in run_ahead(reading.batches()):
            if isinstance(batch, PacketBatch):
                yield from meter.update(batch.packets)
            elif isinstance(batch, FlowBatch):
                yield batch.flows.drop("#row")
        yield from meter.finish()
        self.evicted += meter.evicted
