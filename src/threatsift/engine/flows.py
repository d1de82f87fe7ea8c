"""Inputs to flows, for `threatsift flows`. Each input is its own timeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from threatsift._util.threads import run_ahead
from threatsift.errors import UnknownFormatError
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.reading import why_not_flows
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.batches import FlowBatch, PacketBatch
from threatsift.records.findings import InputReport
from threatsift.records.settings import Settings
from threatsift.traffic.meter import FlowMeter


def _require_traffic(input: Reader) -> None:
    if input.kind not in ("capture", "flow-log"):
        raise UnknownFormatError(why_not_flows(input.table) if input.table else "is neither a capture nor a flow log")


class Metering:
    def __init__(self, settings: Settings, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        self._settings = settings
        self._on_bytes = on_bytes
        self.reports: list[InputReport] = []
        self.skipped: Counter[str] = Counter()
        self.count = 0
        self.evicted = 0

    def flows(self, sources: Iterable[Source]) -> Iterator[pl.DataFrame]:
        for source in sources:
            with OpenSource(source, self._settings, self._on_bytes) as opened:
                for flows in self._flows_of(opened):
                    self.count += flows.height
                    yield flows
                if opened.is_skipped:
                    self.skipped["files of no supported format"] += 1
                else:
                    self.reports.append(opened.report())
                    self.skipped.update(opened.counts.skipped)

    def _flows_of(self, opened: OpenSource) -> Iterator[pl.DataFrame]:
        meter = FlowMeter()
        opened.attempt(_require_traffic)
        for batch in run_ahead(opened.batches()):
            if isinstance(batch, PacketBatch):
                yield from meter.update(batch.packets)
            elif isinstance(batch, FlowBatch):
                yield batch.flows.drop("#row")
        yield from meter.finish()
        self.evicted += meter.evicted
