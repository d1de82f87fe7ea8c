"""One format's way from cut lines to batches, with all that it must remember from block to block."""

from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.logs.described.converting import convert_records, read_ports
from threatsift.inputs.logs.described.cutting import cut_lines, match_pattern
from threatsift.inputs.logs.described.description import Description, Record, RecordKind
from threatsift.inputs.logs.described.sessions import Sessions
from threatsift.inputs.logs.described.times import LogClock
from threatsift.inputs.logs.described.values import build_roles, match_conditions
from threatsift.inputs.logs.prefixes import read_prefix_time
from threatsift.records.batches import Batch, EventBatch
from threatsift.records.settings import Settings
from threatsift.tables.records import make_nulls
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.events import fit_schema
from threatsift.traffic.stand_ins import stand_in_for_hosts

col = pl.col
_NO_ADDRESS = {"src": "client address (host names are not looked up)", "dst": "server address"}
_MOST_NAMED_HOSTS = 200_000
# The addresses that a machine has besides the one by which others know it.
_OWN_USE = r"^(?:127\.|169\.254\.|0\.0\.0\.0)|:"


class RecordReader:
    """Reads the records of one format in one input."""

    def __init__(self, description: Description, settings: Settings, counts: ReadCounts) -> None:
        self.description, self._counts = description, counts
        self._clock = LogClock(description.time, settings, counts.written_s)
        self._sessions = Sessions(description.session) if description.session else None
        self._roles = _build_all_roles(description)
        self._addresses = pl.DataFrame(schema={"src_name": pl.String, "src": pl.String})

    def read_lines(self, lines: pl.DataFrame) -> Iterator[Batch]:
        """Cut lines of text, and convert them."""
        cut = cut_lines(lines, self.description)
        if cut.height < lines.height:
            self._count_unreadable(lines.join(cut, "#row", "anti"), f"is not as {self.description.name} writes it")
        return self.read(cut)

    def read(self, lines: pl.DataFrame) -> Iterator[Batch]:
        """Convert cut lines. Each has its number in `#row`, and a line of text has all of it in `line`."""
        parts = []
        for record, roles in zip(self.description.record, self._roles, strict=True):
            own = lines.filter(match_conditions(record.when)) if record.when else lines
            own = match_pattern(own, record.pattern) if record.pattern else own
            if own.is_empty():
                continue
            lines = lines.clear() if own.height == lines.height else lines.filter(~_is_among(own))
            if record.kind in ("skipped", "lost"):
                self._counts.skip(record.reason, own.height, record.reason if record.kind == "lost" else None)
            else:
                parts.append(_select_roles(own, record, roles))
        self._count_unreadable(lines, f"is not as {self.description.name} writes it")
        if parts:
            records = parts[0] if len(parts) == 1 else pl.concat(parts, how="diagonal_relaxed").sort("#row")
            records = self._add_times(records)
            yield from self._convert(self._sessions.join(records) if self._sessions and records.height else records)

    def finish(self) -> Iterator[Batch]:
        """Convert the sessions that were still waiting for their end, and note what had to be assumed."""
        if self._sessions:
            yield from self._convert(self._sessions.finish())
        self._counts.notes |= dict.fromkeys(self._clock.list_assumptions())

    def _count_unreadable(self, lines: pl.DataFrame, problem: str) -> None:
        """Count these lines as damaged, and describe the first."""
        if lines.height:
            self._counts.skip("unreadable row", lines.height, f"record {lines['#row'].to_numpy().min():,} {problem}")

    def _add_times(self, records: pl.DataFrame) -> pl.DataFrame:
        """Add when each record was logged and when it began. One without a time of its own takes its prefix's."""
        times = self._clock.read(records["time"])
        if times.has_nulls() and "line" in records:
            texts = records.select(pl.when(times.is_null()).then(read_prefix_time(col("line")))).to_series()
            times = times.fill_null(self._clock.read(texts))
        records = records.drop("time", "line", strict=False).with_columns(logged_us=times)
        if times.has_nulls():
            self._count_unreadable(records.filter(times.is_null()), "has no readable time")
            records = records.drop_nulls("logged_us")
        elapsed = col("duration").fill_null(0).clip(0, col("logged_us")) if "duration" in records else 0
        return records.with_columns(time_us=col("logged_us") - pl.when("#is_at_end").then(elapsed).otherwise(0))

    def _convert(self, records: pl.DataFrame) -> Iterator[Batch]:
        if records.is_empty():
            return
        if "#is_repeat" not in records:
            records = records.with_columns(pl.lit(False).alias("#is_repeat"))
        if "src_name" in records:
            records = self._address_named_hosts(records)
        kind: RecordKind
        for (kind,), own in records.partition_by("#kind", as_dict=True).items():
            own = self._add_addresses(own, kind)
            if own.height:
                yield from _list_host_names(own, kind)
                yield from filter(len, convert_records(kind, read_ports(own, kind)))

    def _address_named_hosts(self, records: pl.DataFrame) -> pl.DataFrame:
        """Give a record that has only its machine's name the address that other records show for that machine."""
        records = records if "src" in records else records.with_columns(src=pl.lit(None, pl.String))
        shown = records.select("src_name", "src").drop_nulls().unique(keep="last", maintain_order=True)
        known = pl.concat([self._addresses, shown.filter(~col("src").str.contains(_OWN_USE))])
        self._addresses = known.unique("src_name", keep="last", maintain_order=True).tail(_MOST_NAMED_HOSTS)
        found = col("src_name").replace_strict(*self._addresses, default=None, return_dtype=pl.String)
        return records.with_columns(col("src").fill_null(found))

    def _add_addresses(self, records: pl.DataFrame, kind: RecordKind) -> pl.DataFrame:
        """Read both addresses, and drop the records that lack one which their kind needs."""
        nothing = make_nulls(records.height)
        for side in ("src", "dst"):
            high, low = parse_addresses(records.get_column(side, default=nothing))
            # The machine that wrote the log is the client of its own lookups, and the server of a login.
            if low.has_nulls() and (side == "src" or kind == "login"):
                stand_ins = stand_in_for_hosts(records.get_column(f"{side}_name", default=nothing))
                high, low = high.fill_null(stand_ins[0]), low.fill_null(stand_ins[1])
            records = records.with_columns(high.alias(f"{side}_high"), low.alias(f"{side}_low"))
        if kind == "lookup" and self._sessions and records["src_low"].has_nulls():
            is_orphan = col("src_low").is_null() & (col("#stage") != "opens")
            self._counts.skip("replies to no client's query", records.filter(is_orphan).height)
            records = records.filter(~is_orphan)
        for side in ("src", "dst") if kind == "connection" else ("src",):
            if records[f"{side}_low"].has_nulls():
                self._count_unreadable(
                    records.filter(col(f"{side}_low").is_null()), f"has no readable {_NO_ADDRESS[side]}"
                )
                records = records.drop_nulls(f"{side}_low")
        return records


@lru_cache(64)
def _build_all_roles(description: Description) -> list[dict[str, pl.Expr]]:
    return [build_roles(record) for record in description.record]


def _is_among(lines: pl.DataFrame) -> pl.Expr:
    return col("#row").is_in(lines["#row"].implode())


def _select_roles(lines: pl.DataFrame, record: Record, roles: dict[str, pl.Expr]) -> pl.DataFrame:
    marks = {"#kind": record.kind, "#stage": record.stage, "#is_at_end": record.time_marks == "end"}
    columns = (
        dict.fromkeys(("time", "session"), pl.lit(None, pl.String))
        | roles
        | {name: pl.lit(mark) for name, mark in marks.items()}
    )
    if "stage" in roles:
        columns["#stage"] = columns.pop("stage").fill_null(record.stage)
    return lines.lazy().select(col("^(#row|line)$"), **columns).collect(engine="in-memory")


def _list_host_names(records: pl.DataFrame, kind: RecordKind) -> Iterator[Batch]:
    """Tell the names of our machines, as a DHCP log would, once an hour."""
    side = "dst" if kind == "login" else "src"
    if f"{side}_name" not in records:
        return
    hosts = records.select("time_us", src_high=f"{side}_high", src_low=f"{side}_low", host_name=f"{side}_name")
    hourly = pl.struct("src_high", "src_low", "host_name", hour=col("time_us") // HOUR_US).hash()
    hosts = hosts.drop_nulls().sort("time_us").filter(hourly.is_first_distinct())
    if hosts.height:
        yield EventBatch("leases", fit_schema("leases", hosts))
