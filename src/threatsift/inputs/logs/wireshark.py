"""Wireshark's exported packet list. Its rows are packets, and its ports hide in the Info column."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.interface import (
    ETHERNET_HEADER_BYTES,
    Dialect,
    is_link_address,
    protocol_numbers,
    tcp_flags,
)
from threatsift.inputs.tables.cells import Cells
from threatsift.traffic import packets
from threatsift.traffic.addresses import is_ipv4

_TCP_SERVICES = {
    "HTTP": 80,
    "TLS": 443,
    "SSL": 443,
    "SSH": 22,
    "FTP": 21,
    "SMTP": 25,
    "SMB": 445,
    "TELNET": 23,
}
_UDP_SERVICES = {
    "DNS": 53, "MDNS": 5353, "LLMNR": 5355, "NBNS": 137, "NTP": 123, "SSDP": 1900, "SNMP": 161, "CLDAP": 389,
    "MEMCACHE": 11211, "QUIC": 443, "DHCP": 67, "ISAKMP": 500, "CHARGEN": 19, "BACNET": 47808, "STUN": 3478,
}  # fmt: skip
_PORTS = r"(\d+)\)?\s*(?:→|>|->|\\342\\206\\222|â†’)\s*(?:[\w-]+\()?(\d+)"
_REPLY = r"(?i)response|^HTTP/\d|, server|^server"
_REQUEST = r"(?i)query|request|^(GET|POST|HEAD|M-SEARCH)|, client|^client"
_REMEMBERED_ROWS = 20_000


class Wireshark(Dialect):
    name = "wireshark"
    spellings: ClassVar = {
        "start": "Time", "src": "Source", "dst": "Destination", "protocol": "Protocol", "length": "Length",
        "info": "Info", "src_port": "SourcePort SrcPort", "dst_port": "DestinationPort DstPort DestPort",
    }  # fmt: skip
    required = ("start", "src", "dst", "protocol", "length", "info")
    _earlier: pl.DataFrame | None = None

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        return {
            "not IP": is_link_address(cells.text("src"))
            | (cells.text("src").is_null() & cells.text("info").is_not_null())
        }

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        """Each packet as a flow of its own, which `as_packets` then turns into what the meter takes."""
        info, shown = cells.text("info").fill_null(""), cells.text("protocol").str.to_uppercase()
        service = shown.str.extract(r"^([A-Z]+?)(?:V?\d|[-/ ]|$)")
        tcp_port = service.replace_strict(_TCP_SERVICES, default=None, return_dtype=pl.Int64)
        port = tcp_port.fill_null(service.replace_strict(_UDP_SERVICES, default=None, return_dtype=pl.Int64))
        flags = tcp_flags(info.str.extract(r"\[((?:(?:FIN|SYN|RST|PSH|ACK|URG|ECE|ECN|CWR)(?:, )?)+)\]"))
        protocol = protocol_numbers(shown).set(port.is_not_null(), packets.UDP)
        protocol = protocol.set(tcp_port.is_not_null() | flags.is_not_null(), packets.TCP)
        protocol = protocol.set(info.str.starts_with("Fragmented IP protocol (proto=UDP"), packets.UDP)
        stated = info.str.extract_groups(_PORTS).struct.unnest().cast(pl.UInt16, strict=False)
        is_reply, is_request = (
            info.str.contains(_REPLY),
            info.str.contains(_REQUEST) & ~info.str.contains(_REPLY),
        )
        ports = self._ports_in_connection(
            pl.DataFrame(
                {
                    "src": cells.text("src"),
                    "dst": cells.text("dst"),
                    "protocol": protocol,
                    "src_port": cells.count("src_port").fill_null(stated["1"]),
                    "dst_port": cells.count("dst_port").fill_null(stated["2"]),
                }
            )
        )
        icmp_type = (
            pl.Series([3]).new_from_index(0, len(info)).set(info.str.contains("(ping) request", literal=True), 8)
        )
        icmp_type = icmp_type.set(info.str.contains("(ping) reply", literal=True), 0)
        return {
            "start_us": cells.time("start"),
            "protocol": ports["protocol"],
            "src_port": ports["src_port"].fill_null(port.set(is_request, 0)).fill_null(0),
            "dst_port": ports["dst_port"].fill_null(port.set(is_reply, 0)).fill_null(0),
            "fwd_ip_bytes": (cells.count("length") - ETHERNET_HEADER_BYTES).clip(0),
            "fwd_payload_bytes": info.str.extract(r"\bLen=(\d+)").cast(pl.Int64, strict=False),
            "fwd_tcp_flags": flags.fill_null(packets.PSH | packets.ACK),
            "icmp_type": icmp_type,
            "is_fragment": info.str.starts_with("Fragmented IP"),
        }

    def _ports_in_connection(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give rows that show no ports, such as HTTP and TLS, those of the hosts' nearest TCP segment."""
        count = rows.height
        rows = rows if self._earlier is None else pl.concat([self._earlier, rows])
        self._earlier = rows.tail(_REMEMBERED_ROWS)
        ascending = pl.col("src") < pl.col("dst")
        hosts = [
            pl.min_horizontal("src", "dst").alias("lower"),
            pl.max_horizontal("src", "dst").alias("upper"),
        ]
        is_tcp = pl.col("protocol") == packets.TCP
        lower, upper = (
            pl.when(is_tcp & ascending).then(first).when(is_tcp).then(second).forward_fill().backward_fill().over(hosts)
            for first, second in (("src_port", "dst_port"), ("dst_port", "src_port"))
        )
        rows = rows.with_columns(lower_port=lower, upper_port=upper)
        lower, upper = pl.col("lower_port"), pl.col("upper_port")
        borrows = pl.col("src_port").is_null() & lower.is_not_null() & (is_tcp | (pl.col("protocol") == 255))
        return rows.select(
            protocol=pl.when(borrows).then(packets.TCP).otherwise("protocol"),
            src_port=pl.when(~borrows).then("src_port").when(ascending).then(lower).otherwise(upper),
            dst_port=pl.when(~borrows).then("dst_port").when(ascending).then(upper).otherwise(lower),
        ).tail(count)


def as_packets(rows: pl.DataFrame) -> pl.DataFrame:
    """Converted rows under the field names of `traffic.packets.PACKET`."""
    is_tcp = pl.col("protocol") == packets.TCP
    header_bytes = pl.when(is_ipv4(pl.col("src_high"), pl.col("src_low"))).then(28).otherwise(48) + 12 * is_tcp
    return rows.with_columns(
        time_us="start_us",
        ip_bytes="fwd_ip_bytes",
        payload_bytes=pl.col("fwd_payload_bytes").fill_null((pl.col("fwd_ip_bytes") - header_bytes).clip(0)),
        flags=pl.when(is_tcp).then("fwd_tcp_flags").otherwise("icmp_type"),
        fragment=pl.col("is_fragment") * packets.LATER_FRAGMENT,
    )
