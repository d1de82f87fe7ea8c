"""From flows to contacts: who tried which address and port, and whether anything came of it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.factorize import Combination
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero
from threatsift.tables.table import Totals
from threatsift.traffic.addresses import are_within
from threatsift.traffic.packets.schema import ACK, FIN, ICMP, SYN, TCP, UDP
from threatsift.traffic.stand_ins import SERVER_HIGH

ACTOR, TARGET = ["src_high", "src_low"], ["dst_high", "dst_low"]
SERVICE = ["dst_port", "protocol"]
KEYS = [*ACTOR, *TARGET, *SERVICE]
_LARGEST_DATAGRAM_BYTES = 600

_COLUMNS: dict[str, Combination] = {"answered": "max", "dst_is_local": "max", "from_same_port": "min"}
_declare = partial(Totals, keys=KEYS, columns=_COLUMNS, group=ACTOR)
# Outsiders have tables of their own, so that a spoofed flood cannot push out what our hosts did.
TABLES = {
    "own": _declare(what="probe's contacts"),
    "others": _declare(what="probe's contacts between outside addresses"),
    # What outsiders try on our hosts is only summed up, and never alerts.
    "inbound": _declare(what="probe's contacts from outside", matters=False, spills=False),
}


def extract_contacts(flows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the contacts in these flows, by the name of their table."""
    is_own, is_inward = flows["src_is_local"].to_numpy(), flows["dst_is_local"].to_numpy()
    answered = ~_are_missed(flows)
    # Most traffic is to outside servers that answer. Only its amount matters, so it is kept under the address 0.
    is_named = is_inward | ~answered
    rows = pl.DataFrame(
        {
            **flows[*ACTOR, *SERVICE, "dst_is_local", "source"].to_dict(),
            **{name: flows[name].to_numpy() * is_named for name in TARGET},
            "answered": answered,
            "from_same_port": flows["src_port"].to_numpy() == flows["dst_port"].to_numpy(),
            "time_us": flows["start_us"],
        }
    )
    is_judged = _are_judged(flows)
    masks = {"own": is_own, "others": ~is_own & ~is_inward, "inbound": ~is_own & is_inward & ~answered}
    return {name: filter_rows(rows, is_judged & mask) for name, mask in masks.items() if mask.any()}


def is_among(side: Sequence[str], addresses: pl.DataFrame) -> pl.Expr:
    """Tell whether the address in these two columns is a row of `addresses`."""
    return pl.struct(side).hash().is_in(addresses.select(pl.struct(pl.all()).hash()).to_series().implode())


def _are_missed(flows: pl.DataFrame) -> Array:
    """Tell which attempts nothing accepted. Backscatter and connections joined midway carry an ACK, and are none."""
    sent, received = or_zero(flows["fwd_tcp_flags"]), or_zero(flows["bwd_tcp_flags"])
    # A count that was not recorded is NaN here, and no comparison holds for it.
    payload, packets, replies = (flows[name].to_numpy() for name in ("src_bytes", "fwd_packets", "bwd_packets"))
    is_tcp = flows["protocol"].to_numpy() == TCP
    # A log may count no replies, but a TCP connection of one packet was never made.
    is_silent = (replies == 0) | (np.isnan(replies) & is_tcp & (packets == 1))
    is_unanswered = is_silent & ~flows["src_is_server"].to_numpy()
    by_flags = (sent & (SYN | FIN) > 0) & (sent & ACK == 0) & (received & SYN == 0) & ~(replies > packets)
    # Without flags, the stray last packets of a connection look the same, and most of those go outside.
    by_size = (sent == 0) & ~(payload > 0) & (packets <= 3) & is_unanswered & flows["dst_is_local"].to_numpy()
    return np.asarray(np.where(is_tcp, by_flags | by_size, is_unanswered & ~(payload > _LARGEST_DATAGRAM_BYTES)))


def _are_judged(flows: pl.DataFrame) -> Array:
    protocol, high, low = (flows[name].to_numpy() for name in ("protocol", *TARGET))
    # IPv6 finds its neighbours by ICMP, and is too large to sweep.
    is_ping = (protocol == ICMP) & are_within(high, low, "0.0.0.0/0")
    is_group = are_within(high, low, "224.0.0.0/3", "0.0.0.0/32", "ff00::/8")
    # The names that a proxy refused are no range of addresses.
    is_group |= high == SERVER_HIGH
    return np.asarray(((protocol == TCP) | (protocol == UDP) | is_ping) & ~is_group)
