"""The history's tables. A row stands for the records of one hour that agree in all its keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import HOUR_US
from threatsift.tables.factorize import Combination, hash_rows
from threatsift.tables.grouping import combine_rows

Columns = Mapping[str, type[pl.DataType]]

HOST, PEER = ("host_high", "host_low"), ("peer_high", "peer_low")
# The host is the client, unless the client is outside and the server is ours. Then the row `is_inbound`.
# An address that the log does not give is 0. The port is always the server's.
ENDS: Columns = {
    "host_high": pl.UInt64,
    "host_low": pl.UInt64,
    "host_is_local": pl.Boolean,
    "peer_high": pl.UInt64,
    "peer_low": pl.UInt64,
    "peer_is_local": pl.Boolean,
    "is_inbound": pl.Boolean,
    "port": pl.UInt16,
    "protocol": pl.UInt8,
    # What the client called the server or, in `lookups`, what it asked for.
    "name": pl.String,
    # Whether the row only counts the records that were beyond a cap. It has no peer then.
    "is_overflow": pl.Boolean,
}


@dataclass(frozen=True)
class Layout:
    """A table's keys, and the columns that are added up. Each row also has `first_us` and `last_us`."""

    keys: Columns
    sums: tuple[str, ...] = ("count",)
    # Columns that are taken from the row's first record.
    examples: Columns = field(default_factory=lambda: {"source": pl.String})
    is_hourly: bool = True
    # The unit in which its times are stored. Finer times would take most of a file.
    time_unit: Literal["s", "ms"] = "s"

    @property
    def schema(self) -> dict[str, type[pl.DataType]]:
        return {**self.keys, **dict.fromkeys((*self.sums, "first_us", "last_us"), pl.Int64), **self.examples}

    def hash_keys(self, rows: pl.DataFrame) -> Array:
        """Return a number for each row's keys and hour. It means nothing beyond this call."""
        hours = [rows["first_us"].to_numpy() // HOUR_US] if self.is_hourly else []
        return hash_rows([*hours, *(to_numbers(rows[name]) for name in self.keys if rows[name].count())])

    def combine(self, rows: pl.DataFrame, keys: Array | None = None) -> pl.DataFrame:
        """Make one row of those that agree in their keys and hour. Further columns of integers are added up too."""
        columns: dict[str, Combination] = dict.fromkeys(rows.columns, "sum")
        columns |= {**dict.fromkeys((*self.keys, *self.examples), "first"), "first_us": "min", "last_us": "max"}
        return combine_rows(rows, self.hash_keys(rows) if keys is None else keys, columns)


def to_numbers(column: pl.Series) -> Array:
    """Return integers that are equal where the column's values are."""
    if column.null_count() == len(column):
        return np.zeros(len(column), np.uint64)
    return (column.hash() if column.dtype == pl.String else column).to_numpy()


LAYOUTS = {
    # The bytes are payload, as the host sent and received it. `unsized` counts the connections without a size.
    "contacts": Layout(ENDS, ("count", "unanswered", "unsized", "bytes_sent", "bytes_received"), time_unit="ms"),
    # The peer is the resolver, and `answers` are joined by spaces. An answer apart from its query has a count of 0.
    "lookups": Layout({**ENDS, "answers": pl.String, "is_unknown_name": pl.Boolean}),
    "requests": Layout({**ENDS, "method": pl.String, "uri": pl.String, "user_agent": pl.String, "status": pl.UInt16}),
    "tls": Layout({**ENDS, "ja3": pl.String, "ja4": pl.String}),
    # The programs and archives whose hash is known.
    "downloads": Layout({**ENDS, "url": pl.String, "sha256": pl.String}),
    # What each host was called. Its rows have no peer.
    "machines": Layout({**ENDS, "machine": pl.String}),
    # All the connections of one address, in whichever role.
    "loads": Layout(
        {"host_high": pl.UInt64, "host_low": pl.UInt64},
        ("count", "bytes_sent", "bytes_received", "packets_sent", "packets_received"),
        examples={},
    ),
    # A row for each address or name of a day, and each of the first few hosts that met it. See `summaries`.
    "seen": Layout(
        {"kind": pl.String, "name": pl.String, **dict.fromkeys((*PEER, *HOST), pl.UInt64)},
        sums=(),
        examples={},
        is_hourly=False,
    ),
}
