"""A table as an input: a flow log if a dialect fits it, and rows for the models that ask for them."""

from collections.abc import Iterable, Iterator

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.reading import FlowLog
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.inputs.tables.views import View
from threatsift.records.batches import Batch, FlowBatch, RowBatch
from threatsift.records.settings import Settings


class TableReader(Reader):
    table: Table

    def __init__(self, table: Table, log: FlowLog | None, settings: Settings) -> None:
        self.table, self.settings = table, settings
        self.format = log.format if log else table.container
        self.kind = log.kind if log else "table"
        self._log = log
        self._wants_flows = True
        self._views: dict[str, tuple[View, set[str]]] = {}
        self._needed_in_flows: set[str] = set()

    def request_rows(self, key: str, view: View, needed: Iterable[str]) -> None:
        """Ask for `RowBatch`es of this key. The input fails if it cannot give the needed measures."""
        self._views.setdefault(key, (view, set()))[1].update(needed)

    def request_flows(self, needed: Iterable[str]) -> None:
        self._needed_in_flows.update(needed)

    def skip_flows(self) -> None:
        self._wants_flows = False

    def batches(self) -> Iterator[Batch]:
        log = self._log if self._wants_flows else None
        columns = [
            *(log.columns if log else ()),
            *(name for view, _ in self._views.values() for name in view.columns.values()),
        ]
        for frame in self.table.frames(list(dict.fromkeys(columns)) or self.table.columns[:1]):
            first_row = self.table.counts.records - frame.height + 1
            if frame.height and self._views:
                yield from self._rows(frame, first_row, count_skips=log is None)
            if log and (batch := log.convert(frame, first_row)):
                if isinstance(batch, FlowBatch):
                    check_present(batch.flows, self._needed_in_flows, None)
                yield batch

    def _rows(self, frame: pl.DataFrame, first_row: int, count_skips: bool) -> Iterator[RowBatch]:
        counts, batches = self.table.counts, []
        readable = pl.ones(frame.height, pl.Boolean, eager=True)
        for key, (view, needed) in self._views.items():
            cells = Cells(frame, view.columns, self.table.decimal_comma, TimeReader())
            rows = view.convert(cells)
            check_present(rows, needed, view)
            # A row that is nearly all blank would otherwise be scored as the median row.
            if blanks := [column.is_null() for column in rows if column.has_nulls()]:
                is_blank = rows.select(pl.sum_horizontal(blanks) > 0.8 * rows.width)
                cells.reject(next(iter(view.columns)), is_blank.to_series().arg_true())
            unreadable, damage = cells.unreadable(readable, first_row)
            counts.skip("unreadable row", int(unreadable.sum()) * count_skips)
            counts.damage = counts.damage or damage
            readable &= ~unreadable
            batches.append((key, rows.with_row_index("#row", first_row)))
        if readable.any():
            yield from (RowBatch(key, rows.filter(readable)) for key, rows in batches)


def check_present(rows: pl.DataFrame, needed: set[str], view: View | None) -> None:
    """Only the first block is checked, after which `needed` is empty."""
    missing = [name for name in rows.columns if name in needed and rows[name].null_count() == rows.height]
    needed.clear()
    if missing:
        names = ", ".join(view.spelled(name) if view else name for name in missing)
        raise InputError(f"it lacks what the model needs, and that cannot be derived: {names}")
