"""A table as an input: a flow log if a dialect fits it, and rows for the models that ask for them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.interface import Log
from threatsift.inputs.logs.opening import explain_refusal
from threatsift.inputs.logs.zeek.log import NOT_CONN
from threatsift.inputs.logs.zeek.names import is_package_log, is_zeek
from threatsift.inputs.rows.views import FlowView, UnswView, View, make_view
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import Batch, FlowBatch, RowBatch
from threatsift.records.needs import Kind, Needs, Offer, RowRequest
from threatsift.records.settings import Settings


class TableReader(Reader):
    """The reader of a table, as a flow log or as rows."""

    table: Table

    def __init__(self, table: Table, log: Log | None, settings: Settings, advice: str = "") -> None:
        self._advice = advice
        self.table, self._log, self._settings = table, log, settings
        self.format = log.format if log else table.container

    def continue_from(self, earlier: "TableReader") -> None:
        """Keep what an earlier part of the same log showed."""
        if self._log and earlier._log and self.format == earlier.format:
            self._log.continue_from(earlier._log)

    def offer(self) -> Offer:
        return self._offer

    @cached_property
    def _offer(self) -> Offer:
        kinds: tuple[Kind, ...] = (*self._log.kinds, "rows") if self._log else ("rows",)
        views = tuple(view.name for view in (UnswView, FlowView) if view.fits(self.table))
        offer = Offer(self.format, kinds, tuple(self.table.columns), views)
        if self._log or views:
            return offer
        if is_zeek(self.table) or is_package_log(self.table):
            return replace(offer, problem=NOT_CONN, is_unused_zeek_log=True)
        return replace(offer, problem=explain_refusal(self.table) + self._advice)

    def read(self, needs: Needs) -> Iterator[Batch]:
        log = self._log if self._log and not needs.kinds.isdisjoint(self._log.kinds) else None
        views = {request.key: make_view(request, self.table, self._settings.dialect) for request in needs.rows}
        columns = log.prepare(needs.kinds) if log else []
        columns += [name for view in views.values() for name in view.columns.values()]
        columns = list(dict.fromkeys(columns)) or self.table.columns[:1]
        # Only the first flows are checked for what the models need.
        measures = needs.flow_measures
        for batch in log.read(columns) if log and not views else self._read_rows(columns, needs.rows, views, log):
            if isinstance(batch, FlowBatch):
                # Pairing the two directions will count the replies.
                check_present(batch.flows, measures - {"bwd_packets"} if batch.is_one_way else measures, None)
                measures = frozenset()
            yield batch

    def _read_rows(
        self, columns: list[str], requests: Iterable[RowRequest], views: dict[str, View], log: Log | None
    ) -> Iterator[Batch]:
        """Yield each block of the table in every view, and also as the log's records."""
        for frame in self.table.read_frames(columns):
            first_row = self.table.find_first_row(frame)
            if frame.height and views:
                rows, readable = self._convert_rows(frame, views, first_row, count_skips=log is None)
                for request in requests:
                    check_present(rows[request.key], request.measures, views[request.key])
                requests = ()
                yield from (RowBatch(key, each.filter(readable)) for key, each in rows.items() if readable.any())
            if log:
                yield from log.convert(frame, first_row)

    def _convert_rows(
        self, frame: pl.DataFrame, views: dict[str, View], first_row: int, count_skips: bool
    ) -> tuple[dict[str, pl.DataFrame], pl.Series]:
        """Return the frame in each view, and which rows are readable in all of them."""
        counts, viewed = self.table.counts, {}
        readable = pl.ones(frame.height, pl.Boolean, eager=True)
        for key, view in views.items():
            cells = Cells(frame, view.columns, self.table.decimal_comma, TimeReader())
            rows = view.convert(cells)
            # A row that is nearly all blank would otherwise be scored as the median row.
            blanks = [column.is_null() for column in rows if column.has_nulls()]
            if blanks:
                is_blank = rows.select(pl.sum_horizontal(blanks) > 0.8 * rows.width)
                cells.reject(next(iter(view.columns)), is_blank.to_series().arg_true())
            unreadable, damage = cells.find_unreadable(readable, first_row)
            if count_skips:
                counts.skip("unreadable row", int(unreadable.sum()))
            counts.damage = counts.damage or damage
            readable &= ~unreadable
            viewed[key] = rows.with_row_index("#row", first_row)
        return viewed, readable


def check_present(rows: pl.DataFrame, needed: Iterable[str], view: View | None) -> None:
    """Raise an error if a column that a model needs has no value at all."""
    missing = [name for name in rows.columns if name in needed and rows[name].null_count() == rows.height]
    if missing:
        names = ", ".join(view.spell(name) if view else name for name in missing)
        raise InputError(f"it lacks what the model needs, and that cannot be derived: {names}")
