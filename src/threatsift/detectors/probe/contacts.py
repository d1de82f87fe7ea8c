"""From flows to contacts: who tried which address and port, and whether anything came of it."""

from collections.abc import Sequence
from functools import cache

import polars as pl

from threatsift.traffic.addresses import is_inside, is_ipv4, within
from threatsift.traffic.bounded import Combination
from threatsift.traffic.flows import payload_bytes
from threatsift.traffic.packets import ACK, FIN, ICMP, SYN, TCP, UDP

col = pl.col
ACTOR, TARGET = ["src_high", "src_low"], ["dst_high", "dst_low"]
SERVICE = ["dst_port", "protocol"]
KEYS = [*ACTOR, *TARGET, *SERVICE]
SUMMARISED: dict[str, Combination] = {"answered": "max", "dst_is_local": "max"}
FIRST_HIGH_PORT = 1024
_LARGEST_DATAGRAM_BYTES = 600


@cache
def sides(inside: Sequence[str]) -> dict[str, pl.Expr]:
    return {f"{side}_is_local": is_inside(side, inside) for side in ("src", "dst")}


def contacts(flows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those of our own hosts, and those of all others. The flows have their `sides`."""
    rows = flows.lazy().filter(_IS_JUDGED).with_columns(answered=~_IS_MISSED)
    rows = rows.filter(col("src_is_local") | ~(col("answered") & col("dst_is_local")))
    # Most traffic is to outside servers that answer. Only its amount matters, so it is kept under the address 0.
    is_named = col("dst_is_local") | ~col("answered")
    found = rows.select(
        *ACTOR,
        *SERVICE,
        *SUMMARISED,
        "src_is_local",
        pl.when(is_named).then(col(TARGET)).otherwise(0),
        time_us="start_us",
    ).collect()
    return found.filter("src_is_local"), found.filter(~col("src_is_local"))


def is_among(side: Sequence[str], addresses: pl.DataFrame) -> pl.Expr:
    """Whether the address in these two columns is a row of `addresses`."""
    return pl.struct(side).hash().is_in(addresses.select(pl.struct(pl.all()).hash()).to_series().implode())


def _is_missed() -> pl.Expr:
    """An attempt that nothing accepted. Backscatter and connections joined midway carry an ACK, and are none."""
    sent, received = col("fwd_tcp_flags").fill_null(0), col("bwd_tcp_flags").fill_null(0)
    payload, is_silent = payload_bytes("fwd").fill_null(0), col("bwd_packets") == 0
    # A log may count no replies, but a TCP connection of one packet was never made.
    is_silent = is_silent.fill_null((col("protocol") == TCP) & (col("fwd_packets") == 1))
    is_reply = (col("src_port") < FIRST_HIGH_PORT) & (col("dst_port") >= FIRST_HIGH_PORT)
    by_flags = (
        (sent & (SYN | FIN) > 0)
        & (sent & ACK == 0)
        & (received & SYN == 0)
        & (col("bwd_packets").fill_null(0) <= col("fwd_packets"))
    )
    # Without flags, the stray last packets of a connection look the same, and most of those go outside.
    by_size = (payload == 0) & (col("fwd_packets") <= 3) & is_silent & ~is_reply & col("dst_is_local")
    return (
        pl.when(col("protocol") == TCP)
        .then(pl.when(sent > 0).then(by_flags).otherwise(by_size))
        .otherwise(is_silent & ~is_reply & (payload <= _LARGEST_DATAGRAM_BYTES))
        .fill_null(False)
    )


_IS_MISSED = _is_missed()
# IPv6 finds its neighbours by ICMP, and is too large to sweep.
_IS_PING = (col("protocol") == ICMP) & is_ipv4(*map(col, TARGET))
_IS_JUDGED = (col("protocol").is_in([TCP, UDP]) | _IS_PING) & ~within("dst", "224.0.0.0/3", "0.0.0.0/32", "ff00::/8")
