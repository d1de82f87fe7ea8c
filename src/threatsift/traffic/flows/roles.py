"""The one answer to "who is the client, and who is ours". The driver adds it to each batch, as columns.

| Column | Of | Meaning |
|---|---|---|
| `src_is_local`, `dst_is_local` | flows, events | the address is private, in `--inside`, or local by the log's word |
| `src_is_server` | flows | the record begins with the server's side, so `dst` is the client |
| `src_bytes`, `dst_bytes` | flows | the payload that each side sent, as recorded or estimated; null if unknown |
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.records import or_zero
from threatsift.traffic.addresses import PRIVATE, are_within
from threatsift.traffic.flows.schema import estimate_payload
from threatsift.traffic.packets.schema import ACK, SYN, TCP, UDP

FIRST_HIGH_PORT, _FIRST_EPHEMERAL_PORT = 1024, 32_768
Ports = TypeVar("Ports", Array, pl.Expr)
_IPV6_SITE_PREFIX = 48
_OTHER_SIDES = {"src": "dst", "dst": "src", "fwd": "bwd", "bwd": "fwd"}


def add_sides(rows: pl.DataFrame, inside: Sequence[str]) -> pl.DataFrame:
    """Say of each address in these flows or events whether it is ours."""
    sides = {f"{side}_is_local": _are_local(rows, side, inside) for side in ("src", "dst") if f"{side}_low" in rows}
    return pl.DataFrame(rows.to_dict() | sides)


def add_roles(flows: pl.DataFrame, inside: Sequence[str]) -> pl.DataFrame:
    """Add all the columns above to flows."""
    flows = add_sides(flows, inside)
    is_inward = flows["dst_is_local"].to_numpy() & ~flows["src_is_local"].to_numpy()
    roles = {
        "src_is_server": begin_with_server(flows, is_inward),
        "src_bytes": _count_payload(flows, "fwd"),
        "dst_bytes": _count_payload(flows, "bwd"),
    }
    return pl.DataFrame(flows.to_dict() | roles)


def adopt_neighbours(flows: pl.DataFrame, ipv4_prefix: int = 24) -> pl.DataFrame:
    """Count both ends as ours where they share a public network: only that network's own sensor sees such a flow."""
    src_is_local, dst_is_local = flows["src_is_local"].to_numpy(), flows["dst_is_local"].to_numpy()
    are_public = ~(src_is_local | dst_is_local)
    if not are_public.any():
        return flows
    high, low = (flows[f"src_{half}"].to_numpy() ^ flows[f"dst_{half}"].to_numpy() for half in ("high", "low"))
    is_ipv4 = flows["src_high"].to_numpy() == 0
    is_near = np.where(is_ipv4, (high == 0) & (low < 2 ** (32 - ipv4_prefix)), high < 2 ** (64 - _IPV6_SITE_PREFIX))
    are_ours = are_public & is_near
    return flows.with_columns(src_is_local=src_is_local | are_ours, dst_is_local=dst_is_local | are_ours)


def adopt_clients(flows: pl.DataFrame) -> pl.DataFrame:
    """Count the client as ours where neither end is known to be, as on a network of public or IPv6 addresses."""
    flows = adopt_neighbours(flows, ipv4_prefix=16)
    src_is_local, dst_is_local, is_turned = flows["src_is_local"], flows["dst_is_local"], flows["src_is_server"]
    are_public = ~(src_is_local | dst_is_local)
    if not are_public.any():
        return flows
    return flows.with_columns(src_is_local | (are_public & ~is_turned), dst_is_local | (are_public & is_turned))


def turn_to_client(flows: pl.DataFrame) -> pl.DataFrame:
    """Swap the sides of the flows that begin with their server, so that `src` and `fwd` are always the client."""
    is_turned = flows["src_is_server"]
    if not is_turned.any():
        return flows
    columns = flows.to_dict()
    for name in flows.columns:
        side, _, rest = name.partition("_")
        other = f"{_OTHER_SIDES.get(side)}_{rest}"
        if other in columns:
            columns[name] = flows[other].zip_with(is_turned, flows[name])
    return pl.DataFrame(columns)


def begin_with_server(flows: pl.DataFrame, is_inward: Array | bool = False) -> Array:
    """Tell which flows have their server as `src`, as those do that a capture joined midway.

    A handshake settles it. Without one, the server is the side with the lower kind of port. Games and calls use UDP
    between all sorts of ports, so there a middling port counts only on a flow that comes from outside.
    """
    protocol, src_port, dst_port = (flows[name].to_numpy() for name in ("protocol", "src_port", "dst_port"))
    is_tcp = protocol == TCP
    sent, received = or_zero(flows["fwd_tcp_flags"]), or_zero(flows["bwd_tcp_flags"])
    has_opened = is_tcp & (sent & SYN > 0) & ((sent & ACK == 0) | (received & SYN > 0))
    from_service = is_service_port(src_port, dst_port, is_tcp | is_inward)
    return np.asarray((is_tcp | (protocol == UDP)) & ~has_opened & from_service)


def is_service_port(port: Ports, other: Ports, middling_counts: Ports | bool) -> Ports:
    """Tell whether a port is of a lower kind than the other: well known, or middling beside an ephemeral one."""
    is_well_known = (port < FIRST_HIGH_PORT) & (other >= FIRST_HIGH_PORT)
    return is_well_known | ((port < _FIRST_EPHEMERAL_PORT) & (other >= _FIRST_EPHEMERAL_PORT) & middling_counts)


def _are_local(rows: pl.DataFrame, side: str, inside: Sequence[str]) -> Array:
    is_ours = are_within(or_zero(rows[f"{side}_high"]), or_zero(rows[f"{side}_low"]), *PRIVATE, *inside)
    stated = f"{side}_is_local"
    return is_ours | or_zero(rows[stated]) if stated in rows and rows[stated].count() else is_ours


def _count_payload(flows: pl.DataFrame, direction: str) -> pl.Series:
    recorded = flows[f"{direction}_payload_bytes"]
    return flows.select(estimate_payload(direction)).to_series() if recorded.has_nulls() else recorded
