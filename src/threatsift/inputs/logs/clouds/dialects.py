"""The flow logs of AWS, Google Cloud and Azure."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.counts import NO_TRAFFIC
from threatsift.inputs.logs.interface import Dialect, endpoints, without_link_headers
from threatsift.inputs.logs.one_way import OneWay
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.records.settings import Settings
from threatsift.traffic.flows.handshakes import SYN_SIZES, all_sized, unfinished_handshakes
from threatsift.traffic.packets.schema import ACK, FIN, PSH, SYN

_GCP_FIELDS = {
    "start": "start_time", "end": "end_time", "src": "connection.src_ip", "dst": "connection.dest_ip",
    "src_port": "connection.src_port", "dst_port": "connection.dest_port", "protocol": "connection.protocol",
    "fwd_packets": "packets_sent", "fwd_payload_bytes": "bytes_sent", "observer": "reporter",
}  # fmt: skip


class Aws(OneWay):
    name = "aws-vpc"
    spellings: ClassVar = {
        "start": "start", "end": "end", "src": "srcaddr pkt-srcaddr", "dst": "dstaddr pkt-dstaddr",
        "src_port": "srcport", "dst_port": "dstport", "protocol": "protocol", "flags": "tcp-flags",
        "fwd_packets": "packets", "fwd_ip_bytes": "bytes", "status": "log-status", "observer": "interface-id",
        "own_field": "log-status interface-id account-id vpc-id subnet-id instance-id pkt-srcaddr",
    }  # fmt: skip
    required = ("start", "src", "dst", "own_field")

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, settings)
        if "tcp-flags" in table.columns:  # only AWS spells it so
            self.columns.setdefault("own_field", "tcp-flags")

    def format(self, container: str) -> str:
        return self.name

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        return {
            "interval whose records AWS skipped": cells.text("status").str.to_uppercase() == "SKIPDATA",
            NO_TRAFFIC: (cells.raw("src") == "-") & (cells.raw("dst") == "-")
            | (cells.text("status").str.to_uppercase() == "NODATA"),
            **_reported_twice(cells),
        }

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = super().convert(cells)
        # AWS records no PSH, and ACK only in a SYN-ACK, so sizes must tell a connection from an attempt.
        packets, ip_bytes, flags = cells.count("fwd_packets"), cells.count("fwd_ip_bytes"), flows["fwd_tcp_flags"]
        went_on = ((packets > 1) & ~all_sized(packets, ip_bytes)).fill_null(False)
        acknowledges = went_on | (flags == 0) | (flags & FIN > 0)
        has_data = went_on & (ip_bytes / packets > max(SYN_SIZES)).fill_null(False)
        return flows | {"fwd_tcp_flags": flags | acknowledges.cast(pl.UInt8) * ACK | has_data.cast(pl.UInt8) * PSH}


class Gcp(OneWay):
    name = "gcp-vpc"
    spellings: ClassVar = {role: f"jsonPayload.{name} {name}" for role, name in _GCP_FIELDS.items()}
    required = ("start", "src", "dst")

    def format(self, container: str) -> str:
        return self.name

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        return _reported_twice(cells)


class Azure(Dialect):
    """The rows that `tables.azure_json` makes of the tuples of NSG and VNet flow logs."""

    name = "azure-flow-log"
    spellings: ClassVar = {
        role: role
        for role in (
            "start", "end", "src", "dst", "src_port", "dst_port", "protocol", "observer", "tuple_state",
            "fwd_packets", "fwd_bytes", "bwd_packets", "bwd_bytes",
        )
    }  # fmt: skip
    required = tuple(spellings)

    def format(self, container: str) -> str:
        return self.name

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        return {"start of a flow, which is judged by its later counts": cells.text("tuple_state") == "B"} | (
            _reported_twice(cells)
        )

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        start, state = cells.time("start"), cells.text("tuple_state")
        flows = {**endpoints(cells), "start_us": start, "duration_us": cells.time("end") - start}
        # A denied flow has no counts, but was one packet at least, and had no answer.
        is_denied = state.eq_missing("D")
        for side, least in (("fwd", 1), ("bwd", 0)):
            flows[f"{side}_packets"] = packets = cells.count(f"{side}_packets").set(is_denied, least)
            flows[f"{side}_ip_bytes"] = without_link_headers(cells.count(f"{side}_bytes"), packets).set(is_denied, None)
            # Version 1 says only that a flow was allowed, which must not read as an unanswered attempt.
            flows[f"{side}_tcp_flags"] = state.eq_missing("A").cast(pl.UInt8) * (SYN | ACK | PSH)
        is_ipv6 = cells.text("src").str.contains(":").fill_null(False)
        return flows | {flags.name: flags for flags in unfinished_handshakes(pl.DataFrame(flows), is_ipv6)}


def _reported_twice(cells: Cells) -> dict[str, pl.Series]:
    """Traffic between two of the cloud's own machines is logged at both. The first to report it is believed."""
    key = ("src", "dst", "src_port", "dst_port", "protocol")
    rows = pl.DataFrame({role: cells.raw(role) for role in (*key, "observer")})
    repeated = rows.select(pl.col("observer") != pl.col("observer").first().over(key))
    return {"also logged at the other end": repeated.to_series()}
