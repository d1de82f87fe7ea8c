"""What `exfil` keeps of the flows. Most flows are small and short, and leave only a mark in their server's sketch."""

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift.tables.factorize import Combination
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero
from threatsift.tables.table import Table, Totals
from threatsift.traffic.addresses import PRIVATE, are_within
from threatsift.traffic.flows.roles import turn_to_client
from threatsift.traffic.packets.schema import ICMP, ICMPV6, SYN, TCP, UDP

col = pl.col
HOST, SERVER = ("src_high", "src_low"), ("dst_high", "dst_low")
# A service's neighbouring addresses count as one server: an IPv4 /24, or an IPv6 /64.
BLOCK = pl.when(col("dst_high") == 0).then(col("dst_low") // 256).otherwise("dst_high")
_PROXY_PORTS = (3128, 3129, 8000, 8080, 8888)
_LEAST_SENT = 32_000
# Exporters of flows cut a long connection into records of a minute or more.
_LEAST_DURATION_US = 55_000_000
_READ = (
    *HOST, "src_port", *SERVER, "dst_port", "protocol", "source", "start_us", "duration_us", "src_bytes", "dst_bytes",
    "fwd_packets", "bwd_packets", "fwd_tcp_flags", "fwd_payload_min_bytes", "fwd_payload_max_bytes",
)  # fmt: skip
_TOTALS: dict[str, Combination] = {
    **dict.fromkeys(("sent", "received", "packets_sent", "packets_received"), "sum"),
    "start_us": "min",
}

# A record counts in the hour in which it ended, since a log has it only from then on.
TABLES: dict[str, Table] = {
    "sockets": Totals(
        what="exfil's connections",
        keys=(*HOST, "src_port", *SERVER, "dst_port", "protocol"),
        columns={**_TOTALS, "openings": "sum", "open_us": "sum", "longest_us": "max"},
        group=(*HOST, *SERVER),
        host="src_low",
        worth=(col("sent") + 1).log(2),
        matters=(col("sent") >= 1_000_000) | (col("open_us") >= 1_800_000_000),
    ),
    "pings": Totals(
        what="exfil's pings",
        keys=(*HOST, *SERVER),
        columns={**_TOTALS, "varies": "max"},
        worth=(col("sent") + 1).log(2),
        matters=col("sent") >= 10_000,
    ),
    # Each host sets one of 64 bits, so the bits of a server count its first few dozen hosts.
    "audiences": Totals(what="exfil's servers", keys=("block",), columns={"hosts": "bitwise_or"}, matters=False),
}


def extract_rows(flows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the records for each table, from flows that have their roles."""
    flows = turn_to_client(flows)
    is_outward = flows["src_is_local"].to_numpy() & ~flows["dst_is_local"].to_numpy()
    is_to_proxy = _find_flows_to_proxies(flows)
    if not (is_outward.any() or is_to_proxy.any()):
        return {}
    protocol, flags = flows["protocol"].to_numpy(), or_zero(flows["fwd_tcp_flags"])
    # What is left of a connection that its meter timed out has no SYN, and may be short.
    is_rest = (protocol == TCP) & (flags > 0) & (flags & SYN == 0) & (or_zero(flows["src_bytes"]) > 0)
    is_large = (or_zero(flows["src_bytes"]) >= _LEAST_SENT) | (or_zero(flows["duration_us"]) >= _LEAST_DURATION_US)
    masks = {
        "sockets": (is_outward | is_to_proxy) & (((protocol == TCP) | (protocol == UDP)) & (is_large | is_rest)),
        "pings": is_outward & ((protocol == ICMP) | (protocol == ICMPV6)),
    }
    found = {name: _convert(filter_rows(flows[_READ], mask)) for name, mask in masks.items() if mask.any()}
    return {**found, "audiences": _mark_audiences(flows, is_outward)}


def _find_flows_to_proxies(flows: pl.DataFrame) -> Array:
    """Mark the flows that may pass through a proxy of our own. Only the request in one tells whether it does."""
    found: Array = np.isin(or_zero(flows["dst_port"]), _PROXY_PORTS, kind="sort")
    if found.any():
        is_private = are_within(flows["dst_high"].to_numpy(), flows["dst_low"].to_numpy(), *PRIVATE)
        found &= flows["src_is_local"].to_numpy() & is_private
    return found


def _convert(flows: pl.DataFrame) -> pl.DataFrame:
    """Give flows the columns of both tables, and drop those to a group of hosts."""
    duration_us = or_zero(flows["duration_us"])
    columns = {
        "time_us": flows["start_us"].to_numpy() + duration_us,
        **dict.fromkeys(("open_us", "longest_us"), duration_us),
        "sent": or_zero(flows["src_bytes"]),
        "received": or_zero(flows["dst_bytes"]),
        "packets_sent": or_zero(flows["fwd_packets"]),
        "packets_received": or_zero(flows["bwd_packets"]),
        "openings": (or_zero(flows["fwd_tcp_flags"]) & SYN > 0).astype(np.int64),
        "varies": or_zero(flows["fwd_payload_min_bytes"]) != or_zero(flows["fwd_payload_max_bytes"]),
    }
    is_group = are_within(flows["dst_high"].to_numpy(), flows["dst_low"].to_numpy(), "224.0.0.0/3", "ff00::/8")
    return filter_rows(pl.DataFrame(flows.to_dict() | columns), ~is_group)


def _mark_audiences(flows: pl.DataFrame, is_outward: Array) -> pl.DataFrame:
    high, low, host, time_us, source = (
        flows[name].to_numpy()[is_outward] for name in (*SERVER, "src_low", "start_us", "source")
    )
    bits = np.uint64(1) << ((host * HASH_MULTIPLIER) >> np.uint64(58))
    block = np.where(high == 0, low >> np.uint64(8), high)
    return pl.DataFrame({"block": block, "hosts": bits, "time_us": time_us, "source": source})
