"""Inputs to flows, for `threatsift flows`. Each input is its own timeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from threatsift._util.threads import run_ahead
from threatsift.engine.assembly import FlowAssembler
from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.batches import FlowBatch
from threatsift.records.findings import InputReport
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings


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
                try:
                    yield from self._flows_of(opened)
                except InputError as error:
                    opened.error = error
                if opened.is_skipped:
                    self.skipped["files of no supported format"] += 1
                else:
                    self.reports.append(opened.report())
                    self.skipped.update(opened.counts.skipped)

    def _flows_of(self, opened: OpenSource) -> Iterator[pl.DataFrame]:
        if not (offer := opened.offer()).gives("flows"):
            raise UnknownFormatError(offer.problem or "is neither a capture nor a flow log with addresses and times")
        assembler = FlowAssembler()
        for batch in assembler.run(run_ahead(opened.batches(Needs.of("packets", "flows")))):
            if isinstance(batch, FlowBatch):
                self.count += len(batch)
                yield batch.flows.drop("#row", strict=False)
        self.evicted += assembler.evicted
