"""Inputs to flows, for `threatsift flows`. Each input is its own timeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl

from threatsift._util.threads import run_ahead
from threatsift.engine.assembly import FlowAssembler
from threatsift.errors import UnwantedInputError
from threatsift.inputs.export_captures import ExportCapture
from threatsift.inputs.members import SkippedFile, read_each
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
        open_source = partial(OpenSource, settings=self._settings, on_bytes=self._on_bytes)
        for source in sources:
            if source.is_repository:
                self.skipped["git histories"] += 1
                continue
            for outcome in read_each(source, open_source, self._read_flows):
                if isinstance(outcome, SkippedFile):
                    self.skipped["files of no supported format"] += 1
                elif isinstance(outcome, InputReport):
                    self.reports.append(outcome)
                    self.skipped.update(outcome.skipped)
                else:
                    yield outcome

    def _read_flows(self, opened: OpenSource) -> Iterator[pl.DataFrame | InputReport]:
        offer = opened.offer()
        if not offer.gives("flows"):
            offer.raise_if_unusable()
            raise UnwantedInputError("is neither a capture nor a flow log with addresses and times")
        if isinstance(opened.reader, ExportCapture):
            opened.reader.counts_frames = True
        assembler = FlowAssembler()
        for batch in assembler.run(run_ahead(opened.batches(Needs.of("packets", "flows")))):
            if isinstance(batch, FlowBatch):
                self.count += len(batch)
                yield batch.flows.drop("#row", strict=False)
        self.evicted += assembler.evicted
        opened.raise_if_unwanted()
        yield opened.report()
