"""Reading a stream of Zeek's logs. This is where each block is sent to the kernel or to the general reader."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from threatsift.errors import UnusedZeekLogError
from threatsift.inputs.logs.reading import FlowLog
from threatsift.inputs.logs.zeek.dialect import Zeek
from threatsift.inputs.logs.zeek.names import CONN
from threatsift.inputs.logs.zeek.regular import read_regular_flows
from threatsift.inputs.logs.zeek.tsv import ZeekTable
from threatsift.inputs.tables.interface import Table
from threatsift.records.batches import Batch
from threatsift.records.needs import Kind

NOT_CONN = "is a Zeek log, but not conn.log or another that is needed here"
_NOT_NEEDED = "is a Zeek log that none of the chosen detectors reads"


class ZeekLog(FlowLog):
    """One or more of Zeek's logs in one table."""

    may_have_totals = False

    def __init__(self, table: Table, dialect: Zeek) -> None:
        super().__init__(table, dialect)
        self._zeek = dialect
        self._wants_flows = True
        self._has_connections = dialect.logs.has_conn
        self._has_events = False

    def prepare(self, kinds: Collection[Kind]) -> list[str]:
        self._wants_flows = "flows" in kinds
        return [*super().prepare(kinds), *self._zeek.logs.columns]

    def read(self, columns: Sequence[str]) -> Iterator[Batch]:
        table = self.table
        if isinstance(table, ZeekTable):
            batches = self._read_own_format(table, columns)
        else:
            batches = (
                batch
                for frame in table.read_frames(columns)
                for batch in self.convert(frame, table.find_first_row(frame))
            )
        for batch in batches:
            self._has_events |= batch.kind != "flows"
            yield batch
        if not (self._has_events or (self._wants_flows and self._has_connections) or table.counts.damage):
            raise UnusedZeekLogError(NOT_CONN if self._wants_flows else _NOT_NEEDED)

    def _read_own_format(self, table: ZeekTable, columns: Sequence[str]) -> Iterator[Batch]:
        """Let the kernel try each section, since it is three times as fast. It takes only ordinary connections."""
        for section in table.read_sections():
            first_row = table.counts.records + 1
            flows = read_regular_flows(section.rows, section.fields, self._zeek.columns, self._zeek.logs_service)
            if flows is None:
                yield from self.convert(table.parse(section, columns), first_row)
            else:
                table.counts.records += flows.height
                self._has_connections = True
                yield from self._deliver(flows.with_row_index("#row", first_row))

    def _find_flow_rows(self, names: pl.Series) -> pl.Series:
        """Mark the connections, and count the rows of the logs that are not read."""
        is_conn = names == CONN
        for name, count in names.filter(super()._find_flow_rows(names) & ~is_conn).value_counts().iter_rows():
            self.table.counts.skip(f"{name} records of Zeek, which no detector reads", count)
        self._has_connections |= is_conn.any()
        return is_conn
