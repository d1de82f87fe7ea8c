"""Inputs to flows or events, for `threatsift flows`. Each input is metered by itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import cast

import polars as pl

from threatsift._util.threads import run_ahead
from threatsift.engine.assembly import FlowAssembler
from threatsift.errors import UnwantedInputError, UsageError
from threatsift.inputs.flow_export.captures import ExportCapture
from threatsift.inputs.members import SkippedFile, read_each
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.output.flow_files import lay_out_events, lay_out_flows
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import InputReport
from threatsift.records.needs import Kind, Needs
from threatsift.records.settings import Settings
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.events import SCHEMAS
from threatsift.traffic.flows.roles import add_sides
from threatsift.traffic.flows.schema import SCHEMA
from threatsift.traffic.name_index import NAME_TABLES, name_connections, record_names

# The events that say what a server is called.
_NAMING = ("dns", "http", "tls")


class Metering:
    """Reads inputs into flows or events, and counts what it skips."""

    def __init__(self, settings: Settings, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        self._settings = settings
        self._on_bytes = on_bytes
        self.reports: list[InputReport] = []
        self.skipped: Counter[str] = Counter()
        self.count = 0
        self.evicted = 0

    def export(
        self, sources: Iterable[Source], names: bool, events: str | None
    ) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
        """Return an empty frame with the columns that `threatsift flows` writes, and the frames to write."""
        if events is None:
            frames = self._read_named_flows(sources) if names else self.read_flows(sources)
            return lay_out_flows(pl.DataFrame(schema=SCHEMA), names), (lay_out_flows(each, names) for each in frames)
        if events not in SCHEMAS:
            raise UsageError(f"there are no events {events!r}; choose from {', '.join(SCHEMAS)}")
        if names:
            raise UsageError("--names adds a column to flows, and --events writes no flows; give one of the two")
        layout = lay_out_events(events, pl.DataFrame())
        return layout, (lay_out_events(events, rows) for _, rows in self._read(sources, events, ()))

    def read_flows(self, sources: Iterable[Source]) -> Iterator[pl.DataFrame]:
        """Yield the flows, in the schema of `traffic.flows`."""
        return (flows for _, flows in self._read(sources, "flows", ()))

    def _read_named_flows(self, sources: Iterable[Source]) -> Iterator[pl.DataFrame]:
        """Yield the flows with a `name`. They are held until the end, since the lookups may be in a later input."""
        index, held = TableSet(NAME_TABLES), []
        for kind, rows in self._read(sources, "flows", _NAMING):
            if kind == "flows":
                held.append(rows)
            else:
                events = add_sides(rows.with_columns(source=pl.lit(0, pl.UInt32)), self._settings.inside)
                record_names(index, kind, events)
        self.skipped.update(index.dropped)
        if held:
            flows = pl.concat(held, how="diagonal_relaxed", rechunk=True)
            flows = flows.with_columns(
                end_us=pl.col("start_us") + pl.col("duration_us"),
                logged=pl.col("name") if "name" in flows else pl.lit(None, pl.String),
            )
            named = name_connections(flows, Window([index])).with_columns(name=pl.coalesce("logged", "name"))
            yield named.drop("end_us", "logged", "by_proxy", "resolved", "looked_up")

    def _read(
        self, sources: Iterable[Source], kind: str, besides: tuple[str, ...]
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield the records of one kind, which are counted, and of those `besides`, each frame with its kind."""
        open_source = partial(OpenSource, settings=self._settings, on_bytes=self._on_bytes)
        for source in sources:
            if source.is_repository:
                self.skipped["git histories"] += 1
                continue
            for outcome in read_each(source, open_source, lambda opened: self._read_one(opened, kind, besides)):
                if isinstance(outcome, SkippedFile):
                    self.skipped["files of no supported format"] += 1
                elif isinstance(outcome, InputReport):
                    self.reports.append(outcome)
                    self.skipped.update(outcome.skipped)
                else:
                    self.count += len(outcome[1]) if outcome[0] == kind else 0
                    yield outcome

    def _read_one(
        self, opened: OpenSource, kind: str, besides: tuple[str, ...]
    ) -> Iterator[tuple[str, pl.DataFrame] | InputReport]:
        offer = opened.offer()
        wanted = cast(list[Kind], [kind, *besides])
        if not any(map(offer.gives, wanted)):
            offer.raise_if_unusable()
            if kind != "flows":
                raise UnwantedInputError(f"is of a format from which no {kind} events are read")
            raise UnwantedInputError("is neither a capture nor a flow log with addresses and times")
        if isinstance(opened.reader, ExportCapture):
            opened.reader.counts_frames = True
        assembler = FlowAssembler()
        assembler.meters = kind == "flows"
        for batch in assembler.run(run_ahead(opened.read_batches(Needs.of("packets", *wanted)))):
            if isinstance(batch, FlowBatch):
                yield "flows", batch.flows.drop("#row", strict=False)
            elif isinstance(batch, EventBatch) and (batch.kind == kind or not batch.is_from_server):
                yield batch.kind, batch.events
        self.evicted += assembler.evicted
        opened.raise_if_unwanted()
        yield opened.report()
