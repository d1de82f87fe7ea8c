"""Reading the records of a log that are events, by a table of expressions over the log's own fields."""

import polars as pl

from threatsift.inputs.logs.columns import read_addresses, read_protocol_and_ports
from threatsift.inputs.logs.events.fields import UNSET
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.logs.zeek.tsv import ZeekTable
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import EventBatch
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.events import SCHEMAS, fit_schema

_ROLES = ("src", "src_port", "dst", "dst_port", "protocol")
_FEWEST_WITHOUT_FIELD, _MOST_CARRIED = 50, 2000
_SWAPPED = {
    f"{side}_{part}": pl.when("from_server").then(f"{other}_{part}").otherwise(f"{side}_{part}")
    for side, other in (("src", "dst"), ("dst", "src"))
    for part in ("high", "low", "port")
}


class EventReader:
    """Reads the records of one name, such as `ssl`, from the blocks of one table."""

    def __init__(self, table: Table, dialect: Dialect, name: str, contexts: dict[str, pl.DataFrame]) -> None:
        """`contexts` holds, by name, the records that are carried from one block to the next."""
        self._name, self._contexts = name, contexts
        self._table, self._layout = table, dialect.events[name]
        self.kind = self._layout.kind
        self._times = TimeReader(dialect.settings.date_order, None, dialect.settings.timezone)
        self._roles = {role: dialect.columns[role] for role in _ROLES if role in dialect.columns}
        self._roles["time"] = table.choose_column(dialect.event_time) or dialect.columns["start"]
        self._fields = {field: table.choose_column(field) for field in self._layout.fields}
        self.columns = [*self._roles.values(), *filter(None, self._fields.values())]

    def convert(self, frame: pl.DataFrame, rows: pl.Series, first_row: int) -> EventBatch:
        """Convert these rows to events. Those without a readable time or endpoints are counted as skipped."""
        if not rows.all():
            frame = frame[list(dict.fromkeys(self.columns))].filter(rows)
        cells = Cells(frame, self._roles, self._table.decimal_comma, self._times)
        columns = {"time_us": cells.read_time("time")}
        cells.reject("time", columns["time_us"].is_null().arg_true())
        has_own_addresses = "src" in self._layout.columns
        if "dst_low" in SCHEMAS[self.kind]:
            columns |= read_protocol_and_ports(cells, self._layout.protocol) | (
                {} if has_own_addresses else read_addresses(cells)
            )
        texts = frame.select(self._read_text(frame, name).alias(field) for field, name in self._fields.items())
        events = pl.DataFrame(columns).with_columns(self._read_columns(texts))
        for side in {"src", "dst"} & set(events.columns):
            high, low = parse_addresses(events[side])
            events = events.with_columns(high.alias(f"{side}_high"), low.alias(f"{side}_low"))
        if "from_server" in events:
            events = events.with_columns(**_SWAPPED)
        every_row = pl.ones(frame.height, pl.Boolean, eager=True)
        unreadable, _ = cells.find_unreadable(every_row, first_row)
        if unreadable.any():
            first = unreadable.arg_true()[0]
            _, damage = cells.find_unreadable(every_row, first_row + rows.arg_true()[first] - first)
            self._table.counts.skip("unreadable row", int(unreadable.sum()), damage)
            events = events.filter(~unreadable)
        if has_own_addresses:
            self._table.counts.skip("names no address", events["src_low"].null_count())
            events = events.drop_nulls("src_low")
        self._check_essential(events, texts)
        return EventBatch(self.kind, fit_schema(self.kind, events))

    def _read_columns(self, texts: pl.DataFrame) -> pl.DataFrame:
        count = texts.height
        if self._layout.is_context is not None:
            texts = pl.concat([self._contexts.get(self._name, texts.clear()), texts])
            self._contexts[self._name] = texts.filter(self._layout.is_context).tail(_MOST_CARRIED)
        return texts.lazy().select(**self._layout.columns).tail(count).collect(engine="in-memory")

    def _check_essential(self, events: pl.DataFrame, texts: pl.DataFrame) -> None:
        """Make the input `partial` if the log lacks the field for which these events are read."""
        essential, counts = self._layout.essential, self._table.counts
        if essential is None or events[essential].count():
            return
        # JSON leaves out what is unset, so only many records without the field show that it is not logged.
        fields = self._layout.columns[essential].meta.root_names()
        if events.height >= _FEWEST_WITHOUT_FIELD or not any(texts[field].count() for field in fields):
            counts.damage = counts.damage or f"its {self.kind} records have no {essential}, and cannot be judged"

    def _read_text(self, frame: pl.DataFrame, name: str | None) -> pl.Expr:
        """Read a field as in Zeek's own format: a dash where it is unset, and null where the log has no such field."""
        if name is None:
            return pl.lit(None, pl.String)
        cell = pl.nth(frame.get_column_index(name))
        text = cell.cast(pl.List(pl.String)).list.join(",") if frame.schema[name] == pl.List else cell.cast(pl.String)
        return text if isinstance(self._table, ZeekTable) else text.fill_null(UNSET)
