"""Giving each connection for the history a name from the timeline's name index.

`traffic.name_index.name_connections` orders every connection and event in time, which the detectors need and which
would cost more than all the rest of recording. The history is kept by the hour, so here the hour is close enough.
"""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import DAY_US, HOUR_US
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.tables.table_set import TableSet

_AS_INDEXED = {
    "src_high": "host_high", "src_low": "host_low", "dst_high": "peer_high", "dst_low": "peer_low",
    "dst_port": "port", "src_port": "client_port",
}  # fmt: skip
_SERVER, _PAIR = ("dst_high", "dst_low"), ("dst_high", "dst_low", "src_high", "src_low")
_SOCKET = (*_PAIR, "dst_port", "src_port")
# From the surest to the weakest: a table of the index, and the columns in which it must agree with the connection.
_MATCHES = (
    ("client_names", (*_SOCKET, "hour")),
    ("answers", (*_PAIR, "hour")),
    ("answers", _PAIR),
    ("client_names", (*_PAIR, "dst_port")),
    ("answers", _SERVER),
)


class Namer:
    """Reads the index for about two days at a time, since connections come nearly in the order of time."""

    def __init__(self, index: TableSet) -> None:
        self._index = index
        self._span_us = 0, 0
        self._known: dict[str, pl.DataFrame] = {}

    def find_names(self, connections: pl.DataFrame) -> pl.Series:
        """Return the name that each connection's client used for its server, or null."""
        names = pl.repeat(None, connections.height, dtype=pl.String, eager=True).alias("name")
        times_us = connections["time_us"].to_numpy()
        self._read_index(int(times_us.min()), int(times_us.max()))
        asked = {indexed: connections[own].to_numpy() for indexed, own in _AS_INDEXED.items()}
        asked["hour"] = times_us // HOUR_US
        unnamed = np.arange(connections.height)
        for table, columns in _MATCHES:
            known = self._known.get(table)
            if known is not None and len(unnamed):
                rows = _match([asked[name].take(unnamed) for name in columns], known[columns])
                names.scatter(unnamed[rows >= 0], known["name"].gather(rows[rows >= 0]))
                unnamed = unnamed[rows < 0]
        return names

    def _read_index(self, first_us: int, last_us: int) -> None:
        if self._span_us[0] <= first_us and last_us < self._span_us[1]:
            return
        self._span_us = first_us - HOUR_US, max(last_us, first_us + DAY_US) + HOUR_US
        self._known = {}
        for table in ("client_names", "answers"):
            # A program may go on using an answer from the day before.
            frames = list(self._index.read(table, (self._span_us[0] - DAY_US, self._span_us[1])))
            if frames:
                rows = pl.concat(frames, how="diagonal_relaxed")
                rows = rows.select(
                    *(name for name in _AS_INDEXED if name in rows), "name", hour=pl.col("time_us") // HOUR_US
                )
                self._known[table] = rows.drop_nulls().rechunk()


def _match(asked: list[Array], known: pl.DataFrame) -> Array:
    """Return for each asked row the position of the first known row that equals it, or -1."""
    keys = hash_rows([np.concatenate([own, column.to_numpy()]) for own, column in zip(asked, known, strict=True)])
    of_asked, of_known = Numbering(keys[: len(asked[0])]), keys[len(asked[0]) :]
    numbers = of_asked.find(of_known)
    matching = np.flatnonzero(numbers >= 0)[::-1]
    rows = np.full(len(of_asked), -1)
    rows[numbers[matching]] = matching
    return rows.take(of_asked.numbers)
