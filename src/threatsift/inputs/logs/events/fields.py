"""Expressions that read the fields of an event, from text in which a dash means "unset"."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from threatsift.records.needs import EventKind

UNSET = "-"
QUERY_TYPES = {
    "A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "NULL": 10, "PTR": 12, "HINFO": 13, "MX": 15, "TXT": 16, "KEY": 25,
    "AAAA": 28, "SRV": 33, "NAPTR": 35, "DS": 43, "SSHFP": 44, "RRSIG": 46, "DNSKEY": 48, "TLSA": 52, "SVCB": 64,
    "HTTPS": 65, "SPF": 99, "TKEY": 249, "IXFR": 251, "AXFR": 252, "ANY": 255, "CAA": 257, "ALL": 255,
}  # fmt: skip
RESPONSE_CODES = {
    "NOERROR": 0, "FORMERR": 1, "SERVFAIL": 2, "NXDOMAIN": 3, "NOTIMP": 4, "REFUSED": 5, "YXDOMAIN": 6, "YXRRSET": 7,
    "NXRRSET": 8, "NOTAUTH": 9, "NOTZONE": 10, "NOTIMPL": 4,
}  # fmt: skip


@dataclass(frozen=True)
class EventLayout:
    """How one type of record gives the columns of its kind's schema, apart from the time and the endpoints."""

    kind: EventKind
    # Where a column `from_server` is true, the endpoints are swapped. Columns `src` and `dst`, as text, take the
    # place of the connection's addresses, and a record without `src` is then passed over.
    columns: Mapping[str, pl.Expr]
    # For records that name none.
    protocol: int | None = None
    # The column without which the events say nothing. A log that has no such field is `partial`.
    essential: str | None = None
    # Which records later ones build on, as a call does on its bind. The latest are carried into the next block.
    is_context: pl.Expr | None = None

    @cached_property
    def fields(self) -> list[str]:
        return sorted({field for column in self.columns.values() for field in column.meta.root_names()})


def read_text(*fields: str) -> pl.Expr:
    """Read the first of these fields that is set."""
    cells = map(pl.col, fields)
    return pl.coalesce(pl.when(cell == "(empty)").then(pl.lit("")).when(cell != UNSET).then(cell) for cell in cells)


def read_text_or_empty(field: str, was_seen: pl.Expr) -> pl.Expr:
    """Read a field as empty where the log has this field and saw the message, which therefore lacked it."""
    return pl.coalesce(read_text(field), pl.when(was_seen & pl.col(field).is_not_null()).then(pl.lit("")))


def read_number(field: str, dtype: type[pl.DataType] = pl.Int64) -> pl.Expr:
    """Read a field as a number, which is null where it is none."""
    return pl.col(field).cast(pl.Float64, strict=False).cast(dtype, strict=False)


def encode_word(word: pl.Expr, codes: Mapping[str, int], dtype: type[pl.DataType]) -> pl.Expr:
    """Read a code that is written as its name or as its number."""
    return word.replace_strict(codes, default=word.cast(dtype, strict=False), return_dtype=dtype)


def read_truth(field: str) -> pl.Expr:
    """Read a field that is true or false."""
    return read_text(field).is_in(["T", "true", "True"])


def read_address(*fields: str) -> pl.Expr:
    """Read the first of these fields that holds an address. DHCP writes 0.0.0.0 for none."""
    return pl.coalesce(pl.when(read_text(field) != "0.0.0.0").then(read_text(field)) for field in fields)


def read_items(cell: pl.Expr) -> pl.Expr:
    """Read a list of texts from a JSON array or from items between commas."""
    array = cell.str.strip_prefix('["').str.strip_suffix('"]').str.replace_all(r'", ?"', "\t")
    plain = cell.str.replace_all(",", "\t", literal=True)
    return pl.when(cell.str.starts_with('["')).then(array).when(~cell.is_in(["", "[]"])).then(plain).str.split("\t")


def read_members(field: str, key: str) -> pl.Expr:
    """Read the texts under this key in a JSON array of objects."""
    pairs = read_text(field).str.extract_all(rf'"{key}": ?"(?:[^"\\]|\\.)*"')
    return pairs.list.eval(pl.element().str.replace(r'^"\w+": ?"', "").str.strip_suffix('"'))


def read_time_us(field: str) -> pl.Expr:
    """Read seconds, milliseconds or ISO 8601 in UTC. A certificate's dates may lie far outside those of traffic."""
    count = read_number(field, pl.Float64)
    spelled = pl.col(field).str.head(19).str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False)
    counted = count * pl.when(count.abs() < 3e11).then(1e6).otherwise(1e3)
    return pl.coalesce(counted.cast(pl.Int64, strict=False), spelled.dt.epoch("us"))


def read_asked_host(method: pl.Expr, uri: pl.Expr, header: pl.Expr) -> pl.Expr:
    """Read the host of a request. One to a proxy names it in the request line, and any other in a header."""
    in_line = pl.when(method == "CONNECT").then(uri).otherwise(uri.str.extract(r"^(?i)https?://(?:[^/@]*@)?([^/?#]+)"))
    host = pl.coalesce(in_line, header).str.to_lowercase()
    return pl.coalesce(host.str.extract(r"^\[(.*)\]"), host.str.extract(r"^([^:]*):\d*$"), host)
