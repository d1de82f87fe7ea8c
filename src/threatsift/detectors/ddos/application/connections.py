"""Counting the connections to web servers, from packets and from flow logs. They need no payload, so HTTPS counts."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.ddos.application.counts import (
    CONNECTIONS,
    HELD,
    SLOT_US,
    TRICKLED,
    UNANSWERED,
    make_counts,
    pick_bit,
)
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero
from threatsift.traffic.flows.rates_and_repeats import split_samples
from threatsift.traffic.flows.roles import add_sides
from threatsift.traffic.flows.web_connections import IS_WEB, TLS_PORTS, WebConnections
from threatsift.traffic.packets.schema import TCP

col = pl.col
_ENDS = ("src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port")
_FACING = [(f"src_{what}", f"dst_{what}") for what in ("high", "low", "port", "is_local", "bytes")]
_FACING += [(f"fwd_{what}", f"bwd_{what}") for what in ("packets", "payload_bytes")]
# For each column of one side of a flow, the same column of the other side.
_OPPOSITES = dict(_FACING) | {second: first for first, second in _FACING}
_SLOW_US = 8_000_000
_MOST_SLOTS = 30
_SIZE_STEP, _PIECE_BYTES = 64, 64
# Room for an error page, and under TLS for the certificates too.
_MOST_RECEIVED = pl.when(col("dst_port").is_in(TLS_PORTS)).then(8000).otherwise(2000)
_COMBINED = (
    col("sent", "received").sum(),
    col("first_us", "answer_us", "first_sequence", "least_sent", "source").min(),
    col("last_us", "seen_us", "ack_us", "last_sequence", "server_was_seen").max(),
    col("client_beats", "server_beats").bitwise_or(),
)


class OpenConnections:
    """Holds a row for each connection in the packets.

    When it is full, those that look ordinary are counted and let go.
    """

    def __init__(self, most_rows: int, inside: Sequence[str], on_retired: Callable[[pl.DataFrame], None]) -> None:
        self._most_rows, self._inside, self._on_retired = most_rows, inside, on_retired
        self._frames: list[pl.DataFrame] = []
        self._latest = WebConnections()

    def __len__(self) -> int:
        return self._latest.used + sum(map(len, self._frames))

    def update(self, packets: Array) -> None:
        """Follow the web connections in these packets."""
        for rows in self._latest.add(packets):
            self.add(rows)

    def add(self, rows: pl.DataFrame) -> None:
        """Add connections, and count and let go of the most ordinary half if there are too many."""
        self._frames.append(rows)
        if sum(map(len, self._frames)) > self._most_rows:
            rows = self.compact().sort(_is_slow().fill_null(False), "seen_us", descending=True)
            self._frames = [rows.head(self._most_rows // 2)]
            self._retire(rows[self._most_rows // 2 :])

    def compact(self) -> pl.DataFrame:
        """Combine the rows of each connection into one, and return them all."""
        if self._latest.used:
            self._frames.append(self._latest.take_rows())
        if len(self._frames) > 1:
            rows = pl.concat(self._frames, how="diagonal")
            self._frames = [rows.group_by(_ENDS).agg(_COMBINED).select(rows.columns)]
        return self._frames[0]

    def retire(self, before_us: int) -> None:
        """Count and let go the connections that have been silent since this time."""
        if self:
            rows, is_over = self.compact(), col("seen_us") < before_us
            kept = rows.filter(~is_over)
            self._frames = [kept] if kept.height else []
            self._retire(rows.filter(is_over))

    def count(self) -> list[pl.DataFrame]:
        """Count the connections that are held, and go on holding them."""
        return _count_connections(add_sides(self.compact(), self._inside)) if self else []

    def _retire(self, rows: pl.DataFrame) -> None:
        for counts in _count_connections(add_sides(rows, self._inside)) if rows.height else ():
            self._on_retired(counts)


def _is_slow() -> pl.Expr:
    """Tell whether the client kept sending a little, which the server did not answer."""
    answered = col("server_beats") | (col("server_beats") // 2) | (col("server_beats") % 2 * (1 << 63))
    span_us = col("last_us") - col("first_us")
    return pl.all_horizontal(
        span_us >= _SLOW_US,
        (col("client_beats") & ~answered).bitwise_count_ones() >= 2,
        col("first_sequence") != col("last_sequence"),  # not a retransmission
        # Where only the client was recorded, an answer shows in its ACK, or in a whole new request.
        (col("server_was_seen") > 0) | ((col("ack_us") <= col("first_us")) & (col("least_sent") <= _PIECE_BYTES)),
        _is_little(span_us),
    )


def _is_little(span_us: pl.Expr) -> pl.Expr:
    return (col("sent") <= 4000 + span_us // 20_000) & (col("received") <= _MOST_RECEIVED)


def _count_connections(rows: pl.DataFrame) -> list[pl.DataFrame]:
    is_unanswered = (col("answer_us") - col("first_us") >= _SLOW_US).fill_null(True)
    return _count(rows, _is_slow(), pl.when(is_unanswered).then(UNANSWERED).otherwise(TRICKLED))


def keep_web_flows(flows: pl.DataFrame, are_long: bool) -> pl.DataFrame:
    """Keep the flows that a web server answered, with the client as `src`: the short ones, or the long ones."""
    flows = split_samples(flows)[0]
    is_turned = flows["src_is_server"].to_numpy()
    ports = np.where(is_turned, or_zero(flows["src_port"]), or_zero(flows["dst_port"]))
    answers = np.where(is_turned, or_zero(flows["fwd_packets"]), or_zero(flows["bwd_packets"]))
    is_wanted = IS_WEB.take(ports) & (flows["protocol"].to_numpy() == TCP) & (answers > 1)
    is_wanted &= (or_zero(flows["duration_us"]) >= 2 * _SLOW_US) == are_long
    rows = flows[[*_OPPOSITES, "start_us", "duration_us", "source"]]
    straight = filter_rows(rows, is_wanted & ~is_turned)
    if not (is_wanted & is_turned).any():
        return straight
    return pl.concat([straight, filter_rows(rows, is_wanted & is_turned).rename(_OPPOSITES)[rows.columns]])


def has_no_busy_clients(flows: pl.DataFrame, each: int, together: int) -> bool:
    """Tell whether no server has, in any slot, `together` connections from clients that make at least `each`."""
    is_turned = flows["src_is_server"].to_numpy()
    of_src, of_dst = (or_zero(flows[f"{side}_low"]) for side in ("src", "dst"))
    ports = np.where(is_turned, or_zero(flows["src_port"]), or_zero(flows["dst_port"]))
    is_web = IS_WEB.take(ports)
    servers = Numbering(hash_rows([np.where(is_turned, of_src, of_dst), flows["start_us"].to_numpy() // SLOT_US]))
    on_busy = np.flatnonzero(is_web & (servers.sum_values(is_web) >= together)[servers.numbers])
    if not len(on_busy):
        return True
    owners = servers.numbers[on_busy]
    pairs = Numbering(hash_rows([owners, (of_src + of_dst)[on_busy]])).numbers
    return bool(np.bincount(owners, np.bincount(pairs)[pairs] >= each).max() < together)


def count_flows(flows: pl.DataFrame) -> list[pl.DataFrame]:
    """Count logged flows. A log has only totals, which in a slow request are many packets with few bytes in each."""
    span_us, packets = col("duration_us"), col("fwd_packets")
    rows = flows.with_columns(
        sent="src_bytes",
        received="dst_bytes",
        first_us="start_us",
        last_us=col("start_us") + span_us,
    )
    is_trickle = (packets >= 5 + span_us // 30_000_000) & col("sent").is_between(packets, 120 * packets)
    # An estimate from IP bytes cannot show that nothing at all came back.
    kind = pl.when(col("bwd_payload_bytes") == 0).then(UNANSWERED).otherwise(HELD)
    return _count(rows, (span_us >= 2 * _SLOW_US) & is_trickle & _is_little(span_us), kind)


def _count(rows: pl.DataFrame, is_slow: pl.Expr, slow_kind: pl.Expr) -> list[pl.DataFrame]:
    """Count the connections that were served, and each slow one in each of the last slots in which it was open."""
    rows = rows.with_columns(time_us="first_us", is_slow=is_slow.fill_null(False))
    served = rows.lazy().filter(col("sent") > 0, col("received") > 0, ~col("is_slow"))
    found = [make_counts(served, kind=CONNECTIONS, variety=pick_bit((col("received") // _SIZE_STEP).hash()))]
    if rows["is_slow"].any():
        first, last = col("first_us") // SLOT_US, col("last_us") // SLOT_US
        slots = pl.int_ranges(pl.max_horizontal(first, last - _MOST_SLOTS), last + 1)
        slow = rows.lazy().filter("is_slow").with_columns(open_in=slots).explode("open_in")
        found.append(make_counts(slow, kind=slow_kind, slot=col("open_in"), last_us=col("last_us")))
    return found
