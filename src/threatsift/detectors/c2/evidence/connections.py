"""From flows, whichever side spoke first, to connections from a client to a server's port."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero
from threatsift.traffic.addresses import PRIVATE, are_within
from threatsift.traffic.packets.schema import ACK, FIN, RST, SYN, TCP, UDP

CLIENT, SERVER = ["client_high", "client_low"], ["server_high", "server_low"]
# These make a route: a client, a server's address and a port. Channels are made of routes once their names are known.
ENDPOINTS = [*CLIENT, *SERVER, "port", "protocol"]
# An event's source is always the client.
AS_ROUTE = {
    "src_high": "client_high", "src_low": "client_low", "src_port": "client_port", "src_is_local": "client_is_local",
    "dst_high": "server_high", "dst_low": "server_low", "dst_port": "port", "dst_is_local": "server_is_local",
}  # fmt: skip
AS_FLOW = {new: old for old, new in AS_ROUTE.items()}
# The columns of a flow that belong to one side, and their names on the client's side and on the server's.
_SIDES = {
    "high": ("client_high", "server_high"),
    "low": ("client_low", "server_low"),
    "port": ("client_port", "port"),
    "is_local": ("client_is_local", "server_is_local"),
    "bytes": ("sent", "received"),
}
_GROUPS = ("224.0.0.0/3", "0.0.0.0/32", "ff00::/8", "::/128")


def extract_connections(flows: pl.DataFrame, clock_step_us: int = 1) -> pl.DataFrame:
    """Return the `ENDPOINTS` of each connection that one of our hosts may have made, and what is known of it."""
    if clock_step_us > 1:
        # Rounded times keep the clock's own rhythm. A fixed scatter over its step takes that away.
        scatter = pl.struct("src_low", "src_port", "dst_low", "dst_port", "start_us").hash() % clock_step_us
        flows = flows.with_columns(pl.col("start_us") + scatter.cast(pl.Int64))
    columns = {
        "seconds": (flows["duration_us"].to_numpy() / 1e6).astype(np.float32),
        "packets": (flows["fwd_packets"].to_numpy() + or_zero(flows["bwd_packets"])).astype(np.float32),
        **_read_outcomes(flows),
    }
    is_turned = flows["src_is_server"].to_numpy()
    for suffix, (of_client, of_server) in _SIDES.items():
        of_src, of_dst = (flows[f"{side}_{suffix}"].to_numpy() for side in ("src", "dst"))
        if suffix == "bytes":
            of_src, of_dst = of_src.astype(np.float32), of_dst.astype(np.float32)
        columns[of_client], columns[of_server] = (
            np.where(is_turned, of_dst, of_src),
            np.where(is_turned, of_src, of_dst),
        )
    # Whoever knocks from outside is not one of the hosts that are watched.
    is_kept = _are_unicast(flows) & (columns["client_is_local"] | ~columns["server_is_local"])
    # Given the option itself, a frame would start a pool of threads each time.
    rows = pl.DataFrame([pl.Series(name, values, nan_to_null=True) for name, values in columns.items()])
    rows = rows.hstack(flows["protocol", "start_us", "service", "uid", "community_id", "source"])
    return rows if is_kept.all() else filter_rows(rows, is_kept)


def _read_outcomes(flows: pl.DataFrame) -> dict[str, Array]:
    """Tell which connections `failed`, were joined `midway`, or were opened and `closed`."""
    sent, received = or_zero(flows["fwd_tcp_flags"]), or_zero(flows["bwd_tcp_flags"])
    is_tcp, is_turned = flows["protocol"].to_numpy() == TCP, flows["src_is_server"].to_numpy()
    # Some logs record no flags, and write 0.
    has_flags = is_tcp & (sent > 0)
    opened = has_flags & (sent & SYN > 0)
    bare_syn, refused = opened & (sent & ACK == 0), opened & (received & (RST | SYN) == RST)
    # A count that was not recorded is NaN here, and equals nothing.
    silent = (flows["bwd_packets"].to_numpy() == 0) & (~is_tcp | (~has_flags & (flows["src_bytes"].to_numpy() == 0)))
    return {
        "failed": (bare_syn | refused | silent) & ~is_turned,
        "midway": (has_flags & ~opened) | is_turned,
        "closed": opened & (received & SYN > 0) & ((sent | received) & (FIN | RST) > 0),
    }


def _are_unicast(flows: pl.DataFrame) -> Array:
    """Tell which flows are TCP or UDP between two hosts. Discovery protocols use multicast and broadcast."""
    src, dst = ((flows[f"{side}_high"].to_numpy(), flows[f"{side}_low"].to_numpy()) for side in ("src", "dst"))
    protocol = flows["protocol"].to_numpy()
    # In a network larger than a /24 such an address is a host, which shows when it sends or is connected to.
    is_broadcast = (protocol == UDP) & (dst[0] == 0) & (dst[1] & 255 == 255)
    if is_broadcast.any():
        is_broadcast &= are_within(*dst, *PRIVATE)
    is_group = are_within(*src, *_GROUPS) | are_within(*dst, *_GROUPS) | is_broadcast
    return np.asarray(((protocol == UDP) | (protocol == TCP)) & ~is_group)
