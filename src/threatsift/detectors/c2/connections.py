"""From flows, whichever side spoke first, to connections from a client to a server's port."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.grouping import filtered
from threatsift.traffic.addresses import PRIVATE
from threatsift.traffic.flows.flow_columns import FlowColumns
from threatsift.traffic.packets.schema import ACK, FIN, RST, SYN, TCP, UDP

CLIENT, SERVER = ["client_high", "client_low"], ["server_high", "server_low"]
ENDPOINTS = [*CLIENT, *SERVER, "port", "protocol"]
# A client, a server's address and a port. Channels are made of routes once their names are known.
ROUTE = pl.struct(ENDPOINTS).hash()
# An event's source is always the client.
AS_ROUTE = {
    "src_high": "client_high", "src_low": "client_low", "src_port": "client_port",
    "dst_high": "server_high", "dst_low": "server_low", "dst_port": "port",
}  # fmt: skip
AS_FLOW = {new: old for old, new in AS_ROUTE.items()}
_FIRST_EPHEMERAL_PORT = 32_768
_GROUPS = ("224.0.0.0/3", "0.0.0.0/32", "ff00::/8", "::/128")


def connections(flows: pl.DataFrame, inside: Sequence[str] = (), clock_step_us: int = 1) -> pl.DataFrame:
    """`ENDPOINTS`, their hash as `route`, and what is known of each connection."""
    if clock_step_us > 1:
        # Rounded times keep the clock's own rhythm. A fixed scatter over its step takes that away.
        scatter = pl.struct("src_low", "src_port", "dst_low", "dst_port", "start_us").hash() % clock_step_us
        flows = flows.with_columns(pl.col("start_us") + scatter.cast(pl.Int64))
    flow = FlowColumns(flows)
    sent, received, is_tcp = flow.or_zero("fwd_tcp_flags"), flow.or_zero("bwd_tcp_flags"), flow["protocol"] == TCP
    # Some logs record no flags, and write 0.
    has_flags = is_tcp & (sent > 0)
    opened = has_flags & (sent & SYN > 0)
    bare_syn, both_opened = opened & (sent & ACK == 0), opened & (received & SYN > 0)
    src_port, dst_port = flow["src_port"], flow["dst_port"]
    from_service = (src_port < 1024) & (dst_port >= 1024)
    from_lower = (src_port < _FIRST_EPHEMERAL_PORT) & (dst_port >= _FIRST_EPHEMERAL_PORT)
    src_is_local, dst_is_local = flow.is_inside("src", inside), flow.is_inside("dst", inside)
    inward = dst_is_local & ~src_is_local
    is_reversed = ~bare_syn & ~both_opened & (from_service | (from_lower & (is_tcp | inward)))
    payloads = flow.payload_bytes("fwd").astype(np.float32), flow.payload_bytes("bwd").astype(np.float32)
    refused = opened & (received & (RST | SYN) == RST)
    silent = (flow["bwd_packets"] == 0) & (~is_tcp | (~has_flags & (payloads[0] == 0)))
    columns = {
        "protocol": flow["protocol"],
        "start_us": flow["start_us"],
        "seconds": (flow["duration_us"] / 1e6).astype(np.float32),
        "packets": (flow["fwd_packets"] + flow.or_zero("bwd_packets")).astype(np.float32),
        "failed": (bare_syn | refused | silent) & ~is_reversed,
        "midway": (has_flags & ~opened) | is_reversed,
        "closed": both_opened & ((sent | received) & (FIN | RST) > 0),
    }
    pairs = {
        **{
            (f"client_{half}", f"server_{half}"): (flow[f"src_{half}"], flow[f"dst_{half}"]) for half in ("high", "low")
        },
        ("client_port", "port"): (src_port, dst_port),
        ("sent", "received"): payloads,
        ("client_is_local", "server_is_local"): (src_is_local, dst_is_local),
    }
    for (of_client, of_server), (of_src, of_dst) in pairs.items():
        columns[of_client], columns[of_server] = (
            np.where(is_reversed, of_dst, of_src),
            np.where(is_reversed, of_src, of_dst),
        )
    # Whoever knocks from outside is not one of the hosts that are watched.
    is_kept = _is_unicast(flow) & (columns["client_is_local"] | ~columns["server_is_local"])
    # Given the option itself, a frame would start a pool of threads each time.
    rows = pl.DataFrame([pl.Series(name, values, nan_to_null=True) for name, values in columns.items()])
    rows = rows.hstack(flows["service", "uid", "community_id"])
    return (rows if is_kept.all() else filtered(rows, is_kept)).with_columns(route=ROUTE)


def _is_unicast(flow: FlowColumns) -> Array:
    """TCP and UDP, but for multicast, broadcast and unspecified addresses, where discovery protocols live."""
    is_udp = flow["protocol"] == UDP
    # In a network larger than a /24 such an address is a host, which shows when it sends or is connected to.
    is_broadcast = is_udp & (flow["dst_high"] == 0) & (flow["dst_low"] & 255 == 255)
    if is_broadcast.any():
        is_broadcast &= flow.within("dst", *PRIVATE)
    is_group = flow.within("src", *_GROUPS) | flow.within("dst", *_GROUPS) | is_broadcast
    return np.asarray((is_udp | (flow["protocol"] == TCP)) & ~is_group)
