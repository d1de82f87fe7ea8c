"""AWS's VPC flow logs, as text with spaces between the fields or as Parquet."""

import re
from itertools import chain
from typing import ClassVar

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import NO_TRAFFIC
from threatsift.inputs.logs.clouds.dialects import find_repeated_reports
from threatsift.inputs.logs.columns import read_addresses
from threatsift.inputs.logs.one_way import OneWay
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table, read_line_blocks
from threatsift.records.settings import Settings
from threatsift.traffic.flows.handshakes import SYN_SIZES, are_all_sized
from threatsift.traffic.packets.schema import ACK, FIN, PSH

_HEADER = re.compile(rb"^(?=[-a-z0-9 ]*\bsrcaddr\b)(?=[-a-z0-9 ]*\bdstaddr\b)[-a-z0-9 ]+\r?$", re.MULTILINE)
_DEFAULT_HEADER = (
    b"version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action "
    b"log-status\n"
)
# CloudWatch keeps no header, and its exports put the time of the event before each record.
_EVENT_TIME = rb"\d{4}-\d\d-\d\dT[\d:.]+Z "
_DEFAULT_ROW = re.compile(rb"\s*(%b)?2 \w+ eni-\w+( \S+){10} (OK|NODATA|SKIPDATA)\r?(\n|\Z)" % _EVENT_TIME)
_CUSTOM_ROW = re.compile(rb"\s*+(?=.*\beni-[0-9a-f]{8})(?=.* \d{10}\b)[-\w.:]+( [-\w.:]+){5,}\r?\n")
_SKIPPED = "interval whose records AWS skipped"
# Other exporters have `srcaddr` and `tcp_flags` too, but not together with these.
_USUAL_FIELDS = {"srcaddr", "dstaddr", "start", "end", "tcp_flags"}


def convert_to_csv(stream: Stream, head: bytes) -> Stream | None:
    """Return AWS's text with a header and commas, or None if the stream is something else."""
    header = _HEADER.search(head)
    if header:
        stream.skip(header.start())
        pieces = iter(stream.read, b"")
    elif _DEFAULT_ROW.match(head):
        pieces = chain(
            [_DEFAULT_HEADER], (re.sub(rb"(?m)^" + _EVENT_TIME, b"", each) for each in read_line_blocks(stream))
        )
    elif _CUSTOM_ROW.match(head):
        raise InputError("is an AWS flow log in a custom format; add a first line that names its fields")
    else:
        return None
    return Stream(piece.replace(b" ", b",") for piece in pieces)


class Aws(OneWay):
    """The dialect of AWS's VPC flow logs."""

    name = "aws-vpc"
    spellings: ClassVar = {
        "start": "start", "end": "end", "src": "srcaddr pkt-srcaddr", "dst": "dstaddr pkt-dstaddr",
        "src_port": "srcport", "dst_port": "dstport", "protocol": "protocol", "flags": "tcp-flags",
        "fwd_packets": "packets", "fwd_ip_bytes": "bytes", "status": "log-status", "observer": "interface-id",
        "own_field": "log-status interface-id account-id vpc-id subnet-id instance-id pkt-srcaddr flow-direction",
        "packet_src": "pkt-srcaddr", "packet_dst": "pkt-dstaddr",
    }  # fmt: skip
    required = ("start", "src", "dst", "own_field")
    losses: ClassVar = {_SKIPPED: "AWS skipped the flows of some intervals (SKIPDATA)"}

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, settings)
        if "tcp-flags" in table.columns or _USUAL_FIELDS.issubset(table.columns):
            self.columns.setdefault("own_field", self.columns["flags"])

    def name_format(self, container: str) -> str:
        return self.name

    def read_addresses(self, cells: Cells) -> dict[str, pl.Series]:
        """Prefer the packet's own addresses. The others are the interface's, such as a NAT gateway's or a node's."""
        own = {side: cells.read_text(f"packet_{side}").fill_null(cells.read_text(side)) for side in ("src", "dst")}
        return read_addresses(cells, own)

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        return {
            _SKIPPED: cells.read_text("status").str.to_uppercase() == "SKIPDATA",
            NO_TRAFFIC: (cells.get_raw("src") == "-") & (cells.get_raw("dst") == "-")
            | (cells.read_text("status").str.to_uppercase() == "NODATA"),
            **find_repeated_reports(cells),
        }

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = super().convert(cells)
        # AWS records no PSH, and ACK only in a SYN-ACK, so sizes must tell a connection from an attempt.
        packets, ip_bytes, flags = (
            cells.read_count("fwd_packets"),
            cells.read_count("fwd_ip_bytes"),
            flows["fwd_tcp_flags"],
        )
        went_on = ((packets > 1) & ~are_all_sized(packets, ip_bytes)).fill_null(False)
        acknowledges = went_on | (flags == 0) | (flags & FIN > 0)
        has_data = went_on & (ip_bytes / packets > max(SYN_SIZES)).fill_null(False)
        return flows | {"fwd_tcp_flags": flags | acknowledges.cast(pl.UInt8) * ACK | has_data.cast(pl.UInt8) * PSH}
