"""Reading a table as a log of flows and events, through the dialect that fits its columns."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from threatsift.errors import UnusedZeekLogError, UnwantedInputError
from threatsift.inputs.logs.events import EventReader
from threatsift.inputs.logs.interface import MAX_DURATION_US, Dialect, addresses, export_columns, is_link_address
from threatsift.inputs.logs.plain import Plain
from threatsift.inputs.logs.precision import NO_TIMES, Precision
from threatsift.inputs.logs.wireshark.dialect import Wireshark, as_packets
from threatsift.inputs.logs.zeek.dialect import Zeek
from threatsift.inputs.logs.zeek.names import CONN, is_zeek
from threatsift.inputs.logs.zeek.regular import regular_flows
from threatsift.inputs.logs.zeek.tsv import ZeekTable
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.records.needs import Kind
from threatsift.records.settings import Settings
from threatsift.traffic.flows.schema import EXPORT, SCHEMA
from threatsift.traffic.packets.schema import PACKET, TCP
from threatsift.traffic.records import to_records

_NOT_CONN = "is a Zeek log, but not conn.log or another that is needed here"
_NOT_NEEDED = "is a Zeek log that none of the chosen detectors reads"


def is_other_zeek_log(table: Table) -> bool:
    """Whether the table is a log of Zeek's, but not conn.log."""
    return is_zeek(table) and not table.find("conn_state", "orig_pkts", "orig_bytes")


def why_not_flows(table: Table) -> str:
    if is_other_zeek_log(table):
        return _NOT_CONN
    words = {"start": "a start time", "src": "a source address", "dst": "a destination address"}
    missing = ", ".join(words[role] for role in Plain(table, Settings()).missing())
    return f"is of an unknown format: no model knows its columns, and as a table of flows it lacks {missing}"


class FlowLog:
    def __init__(self, table: Table, dialect: Dialect) -> None:
        self.format = dialect.format(table.container)
        self._kind: Kind = "packets" if isinstance(dialect, Wireshark) else "flows"
        # One stream may hold records of every name, whichever it begins with.
        self.kinds: tuple[Kind, ...] = (self._kind, *(layout.kind for layout in dialect.events.values()))
        self._events: dict[str, EventReader] = {}
        self._zeek = dialect.logs if isinstance(dialect, Zeek) else None
        self._is_wanted = bool(self._zeek and self._zeek.has_conn)
        self._wants_flows = True
        self._has_unwanted_events = False
        self._table = table
        self._dialect = dialect
        self._times = TimeReader(dialect.settings.date_order, dialect.usual_date_order, dialect.settings.timezone)
        self._precision = Precision()

    def continue_from(self, earlier: "FlowLog") -> None:
        """Keep what an earlier part of the same log showed about its clock."""
        self._times, self._precision = earlier._times, earlier._precision
        self._dialect.continue_from(earlier._dialect)

    def prepare(self, kinds: Collection[Kind]) -> list[str]:
        """Choose the kinds of event to convert, and name the columns that `convert` then needs."""
        self._wants_flows = self._kind in kinds
        self._is_wanted &= self._wants_flows
        names = [name for name, layout in self._dialect.events.items() if layout.kind in kinds]
        self._events = {name: EventReader(self._table, self._dialect, name) for name in names}
        of_events = [column for reader in self._events.values() for column in reader.columns]
        return [*self._dialect.columns.values(), *(self._zeek.columns if self._zeek else ()), *of_events]

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The table's frames, for `convert` alone: where it is quicker, they are flows already."""
        if isinstance(self._table, ZeekTable) and isinstance(zeek := self._dialect, Zeek):
            self._table.shortcut = lambda block, fields: regular_flows(block, fields, zeek.columns, zeek.logs_service)
        return self._table.frames(columns)

    def finish(self) -> None:
        if self._is_wanted or self._table.counts.damage:
            return
        if self._zeek:
            raise UnusedZeekLogError(_NOT_CONN if self._wants_flows else _NOT_NEEDED)
        if self._has_unwanted_events:
            raise UnwantedInputError("holds only events that none of the chosen detectors reads")

    def convert(self, frame: pl.DataFrame, first_row: int) -> Iterator[Batch]:
        if self._zeek and self._dialect.columns["start"] not in frame:  # from the shortcut
            self._is_wanted |= self._wants_flows
            if batch := self._flow_batch(self._timed(frame.with_row_index("#row", first_row))):
                yield batch
            return
        frame = self._without_summary(frame)
        names = self._dialect.record_names(frame)
        wanted = pl.ones(frame.height, pl.Boolean, eager=True) if names is None else self._may_be_flows(names)
        if wanted.any() and (batch := self._flow_batch(self._flows(frame, wanted, first_row))):
            self._is_wanted |= not self._zeek
            yield batch
        if names is not None and not self._is_wanted:
            self._has_unwanted_events |= names.is_in(list(self._dialect.events.keys() - self._events.keys())).any()
        for name, reader in self._events.items():
            if names is None or not (rows := names.eq_missing(name)).any():
                continue
            if batch := reader.convert(frame, rows, first_row):
                self._is_wanted = True
                yield batch

    def _flow_batch(self, flows: pl.DataFrame) -> Batch | None:
        if flows.is_empty():
            return None
        self._precision.update(flows["start_us"], flows["duration_us"], self._times.lacks_seconds)
        self._table.counts.notes |= dict.fromkeys(filter(None, [*self._times.notes(), self._precision.note()]))
        if self._kind == "packets":
            return PacketBatch(to_records(as_packets(flows), PACKET))
        flows = flows[[*SCHEMA, *(name for name in EXPORT if name in flows), "#row"]]
        return FlowBatch(flows, clock_step_us=self._precision.step_us, is_one_way=self._dialect.is_one_way())

    def _flows(self, frame: pl.DataFrame, wanted: pl.Series, first_row: int) -> pl.DataFrame:
        counts = self._table.counts
        cells = Cells(frame, self._dialect.columns, self._table.decimal_comma, self._times)
        columns = self._dialect.convert(cells) | addresses(cells) | export_columns(cells)
        cells.reject("start", columns["start_us"].is_null().arg_true())
        ignored = list(self._dialect.ignored(cells).items())
        if columns["src_low"].has_nulls():
            ignored.append(("not IP", is_link_address(cells.text("src"))))
            # Unlike a damaged line, a row of totals or units has cells further right.
            no_addresses = cells.text("src").is_null() & cells.text("dst").is_null() & columns["start_us"].is_null()
            ignored.append(("totals or units", no_addresses & frame[:, -1].is_not_null() & (not self._zeek)))
        for reason, rows in ignored:
            rows = rows.fill_null(False) & wanted
            counts.skip(reason, int(rows.sum()))
            wanted &= ~rows
        unreadable, damage = cells.unreadable(wanted, first_row)
        counts.skip("unreadable row", int(unreadable.sum()), damage)
        flows = pl.DataFrame(columns).with_row_index("#row", first_row).filter(wanted & ~unreadable)
        return _in_schema(self._timed(flows))

    def _timed(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not (timeless := self._precision.missing(flows["start_us"])).any():
            return flows
        self._table.counts.skip("no time", int(timeless.sum()), NO_TIMES)
        return flows.filter(~timeless)

    def _may_be_flows(self, names: pl.Series) -> pl.Series:
        """All rows but the events, and those of Zeek's other logs."""
        is_event = names.is_in(list(self._events)).fill_null(False)
        if not self._zeek:
            return ~is_event
        is_conn = names == CONN
        for name, count in names.filter(~is_conn & ~is_event).value_counts().iter_rows():
            self._table.counts.skip(f"{name} records of Zeek, which no detector reads", count)
        self._is_wanted |= self._wants_flows and is_conn.any()
        return is_conn

    def _without_summary(self, frame: pl.DataFrame) -> pl.DataFrame:
        """nfdump ends its output with a line "Summary", a header and the totals."""
        start = frame[self._dialect.columns["start"]]
        if start.dtype != pl.String:
            return frame
        marks = (start == "Summary").fill_null(False)
        if not marks.any():
            return frame
        summary = marks | marks.shift(1, fill_value=False) | marks.shift(2, fill_value=False)
        summary &= frame[self._dialect.columns["dst"]].str.contains("[.:]").not_().fill_null(True)
        self._table.counts.records -= int(summary.sum())
        return frame.filter(~summary)


def _in_schema(flows: pl.DataFrame) -> pl.DataFrame:
    flows = flows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in flows)
    flows = flows.with_columns(
        pl.col("duration_us")
        .cast(pl.Float64)
        .replace(float("inf"), None)
        .fill_null(0)
        .clip(0, MAX_DURATION_US)
        .round(),
        pl.col("protocol").fill_null(0),
        pl.when(pl.col("protocol") == TCP).then(pl.col("fwd_tcp_flags", "bwd_tcp_flags")).otherwise(0),
    )
    return flows.with_columns(pl.col(name).cast(dtype, strict=False) for name, dtype in SCHEMA.items())
