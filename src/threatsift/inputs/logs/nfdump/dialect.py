"""NetFlow and IPFIX as nfdump prints them."""

import re
from collections.abc import Iterator
from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.one_way import OneWay
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import read_line_blocks
from threatsift.traffic.flows.handshakes import are_all_sized
from threatsift.traffic.packets.schema import ACK, FIN, PSH, SYN

JSON_OPENING = re.compile(rb'\s*\{[^\n]*"export_sysid"')


def unify_address_keys(stream: Stream) -> Iterator[bytes]:
    """Give the IPv4 and the IPv6 addresses of nfdump's JSON the same keys."""
    return (re.sub(rb'(?<="(?:src|dst))[46](?=_addr")', b"", block) for block in read_line_blocks(stream))


class Nfdump(OneWay):
    """The dialect of `-o csv` up to version 1.7.4."""

    name = "nfdump"
    spellings: ClassVar = {
        "start": "ts", "duration": "td", "src": "sa", "dst": "da", "src_port": "sp", "dst_port": "dp",
        "protocol": "pr", "flags": "flg", "fwd_packets": "ipkt", "fwd_ip_bytes": "ibyt", "bwd_packets": "opkt",
        "bwd_ip_bytes": "obyt", "exporter": "ra exid",
    }  # fmt: skip
    required: ClassVar[tuple[str, ...]] = ("start", "src", "dst", "fwd_packets")

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = super().convert(cells)
        if "bwd_ip_bytes" in flows and flows["bwd_packets"].sum():
            flows["bwd_tcp_flags"] = _infer_reply_flags(flows)
        return flows


class NfdumpNamed(Nfdump):
    """The dialect of `-o csv` in later versions."""

    spellings: ClassVar = {
        "start": "firstSeen", "end": "lastSeen", "duration": "duration", "src": "srcAddr", "dst": "dstAddr",
        "src_port": "srcPort", "dst_port": "dstPort", "protocol": "proto", "flags": "flags",
        "fwd_packets": "inPackets packets", "fwd_ip_bytes": "inBytes bytes", "bwd_packets": "outPackets",
        "bwd_ip_bytes": "outBytes", "flows": "flows", "exporter": "routerIP exporterID",
    }  # fmt: skip
    required = (*Nfdump.required, "flows")


class NfdumpJson(Nfdump):
    """The dialect of `-o json` and `-o ndjson`, once the keys of IPv4 and IPv6 addresses were made the same."""

    spellings: ClassVar = {
        "start": "first t_first", "end": "last t_last", "src": "src_addr src4_addr", "dst": "dst_addr dst4_addr",
        "src_port": "src_port", "dst_port": "dst_port", "protocol": "proto", "flags": "tcp_flags",
        "icmp_type": "icmp_type", "fwd_packets": "in_packets", "fwd_ip_bytes": "in_bytes",
        "bwd_packets": "out_packets", "bwd_ip_bytes": "out_bytes", "exporter": "ip4_router export_sysid",
        "own_field": "export_sysid",
    }  # fmt: skip
    required = (*Nfdump.required, "own_field")


def _infer_reply_flags(flows: dict[str, pl.Series]) -> pl.Series:
    """Infer the second direction's flags. `-b` keeps only those of the first, which may be the server."""
    flags = pl.lit(flows["fwd_tcp_flags"])
    only_syns = are_all_sized(flows["bwd_packets"], flows["bwd_ip_bytes"]) & (flows["src_port"] < flows["dst_port"])
    return pl.select(
        pl.when(flows["bwd_packets"] == 0)
        .then(None)
        .when((flags & (PSH | FIN) == 0) & (flags & ACK > 0) & (flags != ACK) & pl.lit(only_syns))
        .then(SYN)
        .when(flags & ACK > 0)
        .then(flags & (SYN | ACK | PSH | FIN))
        .cast(pl.UInt8)
    ).to_series()
