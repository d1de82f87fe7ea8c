"""A table as an input: a flow log if a dialect fits it, and rows for the models that ask for them."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.reading import FlowLog, is_other_zeek_log, why_not_flows
from threatsift.inputs.rows.views import FlowView, UnswView, View, requested_view
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import Batch, FlowBatch, RowBatch
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings


class TableReader(Reader):
    table: Table

    def __init__(self, table: Table, log: FlowLog | None, settings: Settings) -> None:
        self.table, self._log, self._settings = table, log, settings
        self.format = log.format if log else table.container

    def continue_from(self, earlier: "TableReader") -> None:
        if self._log and earlier._log:
            self._log.continue_from(earlier._log)

    def offer(self) -> Offer:
        return self._offer

    @cached_property
    def _offer(self) -> Offer:
        kinds: tuple[Kind, ...] = (*self._log.kinds, "rows") if self._log else ("rows",)
        views = tuple(view.name for view in (UnswView, FlowView) if view.fits(self.table))
        problem = None if self._log or views else why_not_flows(self.table)
        is_unused_zeek_log = bool(problem) and is_other_zeek_log(self.table)
        return Offer(self.format, kinds, tuple(self.table.columns), views, problem, is_unused_zeek_log)

    def read(self, needs: Needs) -> Iterator[Batch]:
        log = self._log if self._log and not needs.kinds.isdisjoint(self._log.kinds) else None
        views = {request.key: requested_view(request, self.table, self._settings.dialect) for request in needs.rows}
        columns = log.prepare(needs.kinds) if log else []
        columns += [name for view in views.values() for name in view.columns.values()]
        # Only the first rows and the first flows are checked for what the models need.
        row_requests, flow_measures = needs.rows, needs.flow_measures
        frames = log.frames if log and not views else self.table.frames
        for frame in frames(list(dict.fromkeys(columns)) or self.table.columns[:1]):
            first_row = self.table.counts.records - frame.height + 1
            if frame.height and views:
                rows, readable = self._rows(frame, views, first_row, count_skips=log is None)
                for request in row_requests:
                    check_present(rows[request.key], request.measures, views[request.key])
                row_requests = ()
                yield from (RowBatch(key, each.filter(readable)) for key, each in rows.items() if readable.any())
            for batch in log.convert(frame, first_row) if log else ():
                if isinstance(batch, FlowBatch):
                    check_present(batch.flows, flow_measures - _paired_later(batch), None)
                    flow_measures = frozenset()
                yield batch
        if log and not views:
            log.finish()

    def _rows(
        self, frame: pl.DataFrame, views: dict[str, View], first_row: int, count_skips: bool
    ) -> tuple[dict[str, pl.DataFrame], pl.Series]:
        """The frame in each view, and which rows are readable in all of them."""
        counts, viewed = self.table.counts, {}
        readable = pl.ones(frame.height, pl.Boolean, eager=True)
        for key, view in views.items():
            cells = Cells(frame, view.columns, self.table.decimal_comma, TimeReader())
            rows = view.convert(cells)
            # A row that is nearly all blank would otherwise be scored as the median row.
            if blanks := [column.is_null() for column in rows if column.has_nulls()]:
                is_blank = rows.select(pl.sum_horizontal(blanks) > 0.8 * rows.width)
                cells.reject(next(iter(view.columns)), is_blank.to_series().arg_true())
            unreadable, damage = cells.unreadable(readable, first_row)
            counts.skip("unreadable row", int(unreadable.sum()) * count_skips)
            counts.damage = counts.damage or damage
            readable &= ~unreadable
            viewed[key] = rows.with_row_index("#row", first_row)
        return viewed, readable


def _paired_later(batch: FlowBatch) -> set[str]:
    return {"bwd_packets"} if batch.is_one_way else set()


def check_present(rows: pl.DataFrame, needed: Iterable[str], view: View | None) -> None:
    if missing := [name for name in rows.columns if name in needed and rows[name].null_count() == rows.height]:
        names = ", ".join(view.spelled(name) if view else name for name in missing)
        raise InputError(f"it lacks what the model needs, and that cannot be derived: {names}")
