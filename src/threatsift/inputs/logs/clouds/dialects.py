"""The flow logs of Google Cloud and Azure."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import read_protocol_and_ports, subtract_link_headers
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.logs.one_way import OneWay
from threatsift.inputs.tables.cells import Cells
from threatsift.traffic.flows.handshakes import mark_unfinished_handshakes
from threatsift.traffic.packets.schema import ACK, PSH, SYN

_GCP_FIELDS = {
    "start": "start_time", "end": "end_time", "src": "connection.src_ip", "dst": "connection.dest_ip",
    "src_port": "connection.src_port", "dst_port": "connection.dest_port", "protocol": "connection.protocol",
    "fwd_packets": "packets_sent", "fwd_payload_bytes": "bytes_sent", "observer": "reporter",
}  # fmt: skip


class Gcp(OneWay):
    """The dialect of Google Cloud's VPC flow logs."""

    name = "gcp-vpc"
    spellings: ClassVar = {role: f"jsonPayload.{name} {name}" for role, name in _GCP_FIELDS.items()}
    required = ("start", "src", "dst")

    def name_format(self, container: str) -> str:
        return self.name

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        return find_repeated_reports(cells)


class Azure(Dialect):
    """The rows that `azure_json` makes of the tuples of NSG and VNet flow logs."""

    name = "azure-flow-log"
    spellings: ClassVar = {
        role: role
        for role in (
            "start", "end", "src", "dst", "src_port", "dst_port", "protocol", "observer", "tuple_state",
            "fwd_packets", "fwd_bytes", "bwd_packets", "bwd_bytes",
        )
    }  # fmt: skip
    required = tuple(spellings)

    def name_format(self, container: str) -> str:
        return self.name

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        return {"start of a flow, which is judged by its later counts": cells.read_text("tuple_state") == "B"} | (
            find_repeated_reports(cells)
        )

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        start, state = cells.read_time("start"), cells.read_text("tuple_state")
        flows = {**read_protocol_and_ports(cells), "start_us": start, "duration_us": cells.read_time("end") - start}
        # A denied flow has no counts, but was one packet at least, and had no answer.
        is_denied = state.eq_missing("D")
        for side, least in (("fwd", 1), ("bwd", 0)):
            flows[f"{side}_packets"] = packets = cells.read_count(f"{side}_packets").set(is_denied, least)
            flows[f"{side}_ip_bytes"] = subtract_link_headers(cells.read_count(f"{side}_bytes"), packets).set(
                is_denied, None
            )
            # Version 1 says only that a flow was allowed, which must not read as an unanswered attempt.
            flows[f"{side}_tcp_flags"] = state.eq_missing("A").cast(pl.UInt8) * (SYN | ACK | PSH)
        is_ipv6 = cells.read_text("src").str.contains(":").fill_null(False)
        return flows | {flags.name: flags for flags in mark_unfinished_handshakes(pl.DataFrame(flows), is_ipv6)}


def find_repeated_reports(cells: Cells) -> dict[str, pl.Series]:
    """Mark the second report of traffic between two of the cloud's own machines, which is logged at both."""
    key = ("src", "dst", "src_port", "dst_port", "protocol")
    rows = pl.DataFrame({role: cells.get_raw(role) for role in (*key, "observer")})
    repeated = rows.select(pl.col("observer") != pl.col("observer").first().over(key))
    return {"also logged at the other end": repeated.to_series()}
