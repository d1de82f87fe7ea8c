"""From flows to contacts: who tried which address and port, and whether anything came of it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.grouping import Combination, filtered
from threatsift.traffic.addresses import is_inside
from threatsift.traffic.flows.flow_columns import FlowColumns
from threatsift.traffic.packets.schema import ACK, FIN, ICMP, SYN, TCP, UDP

ACTOR, TARGET = ["src_high", "src_low"], ["dst_high", "dst_low"]
SERVICE = ["dst_port", "protocol"]
KEYS = [*ACTOR, *TARGET, *SERVICE]
SUMMARISED: dict[str, Combination] = {"answered": "max", "dst_is_local": "max"}
FIRST_HIGH_PORT = 1024
_LARGEST_DATAGRAM_BYTES = 600


@cache
def sides(inside: Sequence[str]) -> dict[str, pl.Expr]:
    return {f"{side}_is_local": is_inside(side, inside) for side in ("src", "dst")}


def contacts(flows: pl.DataFrame, inside: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those of our own hosts, and those of all others."""
    flow = FlowColumns(flows)
    is_own, is_inward = flow.is_inside("src", inside), flow.is_inside("dst", inside)
    answered = ~_is_missed(flow, is_inward)
    # Most traffic is to outside servers that answer. Only its amount matters, so it is kept under the address 0.
    is_named = is_inward | ~answered
    rows = pl.DataFrame(
        {
            **flows[*ACTOR, *SERVICE].to_dict(),
            **{name: flow[name] * is_named for name in TARGET},
            "answered": answered,
            "dst_is_local": is_inward,
            "time_us": flows["start_us"],
        }
    )
    is_judged = _is_judged(flow)
    return filtered(rows, is_judged & is_own), filtered(rows, is_judged & ~is_own & ~(answered & is_inward))


def is_among(side: Sequence[str], addresses: pl.DataFrame) -> pl.Expr:
    """Whether the address in these two columns is a row of `addresses`."""
    return pl.struct(side).hash().is_in(addresses.select(pl.struct(pl.all()).hash()).to_series().implode())


def _is_missed(flow: FlowColumns, is_inward: Array) -> Array:
    """An attempt that nothing accepted. Backscatter and connections joined midway carry an ACK, and are none."""
    sent, received, is_tcp = flow.or_zero("fwd_tcp_flags"), flow.or_zero("bwd_tcp_flags"), flow["protocol"] == TCP
    payload, packets, replies = flow.payload_bytes("fwd"), flow["fwd_packets"], flow["bwd_packets"]
    # A log may count no replies, but a TCP connection of one packet was never made.
    is_silent = (replies == 0) | (np.isnan(replies) & is_tcp & (packets == 1))
    is_unanswered = is_silent & ~((flow["src_port"] < FIRST_HIGH_PORT) & (flow["dst_port"] >= FIRST_HIGH_PORT))
    by_flags = (sent & (SYN | FIN) > 0) & (sent & ACK == 0) & (received & SYN == 0)
    by_flags &= flow.or_zero("bwd_packets") <= packets
    # Without flags, the stray last packets of a connection look the same, and most of those go outside.
    by_size = (sent == 0) & ~(payload > 0) & (packets <= 3) & is_unanswered & is_inward
    return np.asarray(np.where(is_tcp, by_flags | by_size, is_unanswered & ~(payload > _LARGEST_DATAGRAM_BYTES)))


def _is_judged(flow: FlowColumns) -> Array:
    # IPv6 finds its neighbours by ICMP, and is too large to sweep.
    is_ping = (flow["protocol"] == ICMP) & flow.within("dst", "0.0.0.0/0")
    is_group = flow.within("dst", "224.0.0.0/3", "0.0.0.0/32", "ff00::/8")
    return np.asarray(((flow["protocol"] == TCP) | (flow["protocol"] == UDP) | is_ping) & ~is_group)
