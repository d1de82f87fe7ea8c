"""Reading a table as a log of flows and events, through the dialect that fits its columns."""

from collections.abc import Collection, Iterator, Sequence
from typing import Self

import polars as pl

from threatsift.errors import UnwantedInputError
from threatsift.inputs.logs.columns import fit_to_schema, is_link_address, read_export_columns
from threatsift.inputs.logs.events.reader import EventReader
from threatsift.inputs.logs.interface import Dialect, Log
from threatsift.inputs.logs.precision import Precision
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import Batch, FlowBatch
from threatsift.records.needs import Kind
from threatsift.traffic.flows.schema import EXPORT, NAMES, SCHEMA


class FlowLog(Log):
    """A log whose rows are flows, unless its dialect names them as events."""

    # What its main records become.
    kind: Kind = "flows"
    # Whether it may have passed through a spreadsheet, which adds rows of totals or units.
    may_have_totals = True

    def __init__(self, table: Table, dialect: Dialect) -> None:
        self.table, self._dialect = table, dialect
        self.format = dialect.name_format(table.container)
        # One stream may hold records of every name, whichever it begins with.
        self.kinds = (self.kind, *(layout.kind for layout in dialect.events.values()))
        self._events: dict[str, EventReader] = {}
        self._has_wanted_records = self._has_unwanted_events = False
        self._times = TimeReader(dialect.settings.date_order, dialect.usual_date_order, dialect.settings.timezone)
        self._precision = Precision()
        self._contexts: dict[str, pl.DataFrame] = {}

    def continue_from(self, earlier: Self) -> None:
        self._times, self._precision = earlier._times, earlier._precision
        self._contexts = earlier._contexts
        self._dialect.continue_from(earlier._dialect)

    def prepare(self, kinds: Collection[Kind]) -> list[str]:
        self.table.keeps_types = True
        names = [name for name, layout in self._dialect.events.items() if layout.kind in kinds]
        self._events = {name: EventReader(self.table, self._dialect, name, self._contexts) for name in names}
        of_events = [column for reader in self._events.values() for column in reader.columns]
        return [*self._dialect.columns.values(), *of_events]

    def read(self, columns: Sequence[str]) -> Iterator[Batch]:
        yield from super().read(columns)
        if self._has_unwanted_events and not self._has_wanted_records and not self.table.counts.damage:
            raise UnwantedInputError("holds only events that none of the chosen detectors reads")

    def convert(self, frame: pl.DataFrame, first_row: int) -> Iterator[Batch]:
        frame = self._drop_summary(frame)
        names = self._dialect.name_records(frame)
        wanted = pl.ones(frame.height, pl.Boolean, eager=True) if names is None else self._find_flow_rows(names)
        if wanted.any():
            yield from self._deliver(self._convert_flows(frame, wanted, first_row))
        if names is None:
            return
        if not self._has_wanted_records:
            self._has_unwanted_events |= names.is_in(list(self._dialect.events.keys() - self._events.keys())).any()
        for name, reader in self._events.items():
            rows = names.eq_missing(name)
            batch = reader.convert(frame, rows, first_row) if rows.any() else None
            if batch:
                self._has_wanted_records = True
                yield batch

    def _find_flow_rows(self, names: pl.Series) -> pl.Series:
        """Mark the rows that are given to the dialect as flows."""
        return ~names.is_in(list(self._events)).fill_null(False)

    def _deliver(self, flows: pl.DataFrame) -> Iterator[Batch]:
        """Yield the flows that have a time as one batch, if there are any."""
        flows = self._precision.check(flows, self._times, self.table.counts)
        if flows.height:
            self._has_wanted_records = True
            yield self._build_batch(flows)

    def _build_batch(self, flows: pl.DataFrame) -> Batch:
        flows = flows[[*SCHEMA, *(name for name in (*EXPORT, *NAMES) if name in flows), "#row"]]
        return FlowBatch(flows, clock_step_us=self._precision.step_us, is_one_way=self._dialect.is_one_way())

    def _convert_flows(self, frame: pl.DataFrame, wanted: pl.Series, first_row: int) -> pl.DataFrame:
        counts = self.table.counts
        cells = Cells(frame, self._dialect.columns, self.table.decimal_comma, self._times)
        columns = self._dialect.convert(cells) | self._dialect.read_addresses(cells) | read_export_columns(cells)
        cells.reject("start", columns["start_us"].is_null().arg_true())
        others = list(self._dialect.find_other_rows(cells).items())
        if columns["src_low"].has_nulls():
            others.append(("not IP", is_link_address(cells.read_text("src"))))
            # Unlike a damaged line, a row of totals or units has cells further right.
            no_addresses = (
                cells.read_text("src").is_null() & cells.read_text("dst").is_null() & columns["start_us"].is_null()
            )
            others.append(("totals or units", no_addresses & frame[:, -1].is_not_null() & self.may_have_totals))
        for reason, rows in others:
            rows = rows.fill_null(False) & wanted
            counts.skip(reason, int(rows.sum()), self._dialect.losses.get(reason))
            wanted &= ~rows
        unreadable, damage = cells.find_unreadable(wanted, first_row)
        counts.skip("unreadable row", int(unreadable.sum()), damage)
        return fit_to_schema(pl.DataFrame(columns).with_row_index("#row", first_row).filter(wanted & ~unreadable))

    def _drop_summary(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Drop the line "Summary", the header and the totals with which nfdump ends any of its layouts."""
        start = frame[self._dialect.columns["start"]]
        if start.dtype != pl.String:
            return frame
        marks = (start == "Summary").fill_null(False)
        if not marks.any():
            return frame
        summary = marks | marks.shift(1, fill_value=False) | marks.shift(2, fill_value=False)
        summary &= frame[self._dialect.columns["dst"]].str.contains("[.:]").not_().fill_null(True)
        self.table.counts.records -= int(summary.sum())
        return frame.filter(~summary)
