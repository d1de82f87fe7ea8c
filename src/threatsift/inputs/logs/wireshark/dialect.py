"""Wireshark's exported packet list. Its rows are packets, and its ports hide in the Info column."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import ETHERNET_HEADER_BYTES, is_link_address, parse_tcp_flags
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.logs.reading import FlowLog
from threatsift.inputs.logs.wireshark.protocols import APPLICATION, BARE_IP, look_up_protocol
from threatsift.inputs.tables.cells import Cells
from threatsift.records.batches import Batch, PacketBatch
from threatsift.tables.records import to_records
from threatsift.traffic.addresses import is_ipv4
from threatsift.traffic.packets import schema as packets

_PORTS = r"(\d+)\)?\s*(?:→|>|->|\\342\\206\\222|â†’)\s*(?:[\w-]+\()?(\d+)\)?\s*(?:\[|Len=)"
_FLAGS = r"\[((?:(?:FIN|SYN|RST|PSH|ACK|URG|ECE|ECN|CWR|AE|NS|Reserved)(?:, )?)+)\](?: |$)"
_OTHER_NETWORKS = r"^([0-9a-f]{8}\.[0-9a-f]{12}|0x[0-9a-f]{4})$"  # addresses of IPX and ZigBee
_FRAGMENT = r"^(?:Fragmented IP|IPv6 fragment)"
_IP_PAYLOAD = r"(?:proto=\D*|proto=\S+ |nxt=|\()(\d+)[,)]"
_REPLY = r"(?i)response|reply|^HTTP/\d|^status: |, server|^server|, MID:\d+, [245]\.\d\d "
_REQUEST = r"(?i)query|request|\bcall\b|^(GET|POST|HEAD|M-SEARCH)|, client|^client|, MID:\d+, (GET|POST|PUT)"
_REMEMBERED_ROWS = 20_000

_PROTOCOL, _SERVICE = pl.col("protocol"), pl.col("service_port")
_HOSTS = ("lower", "upper")


class Wireshark(Dialect):
    """The dialect of Wireshark's packet list."""

    name = "wireshark"
    spellings: ClassVar = {
        "start": "Time", "src": "Source", "dst": "Destination", "protocol": "Protocol", "length": "Length",
        "info": "Info", "src_port": "SourcePort SrcPort", "dst_port": "DestinationPort DstPort DestPort",
    }  # fmt: skip
    required = ("start", "src", "dst", "protocol", "length", "info")
    _earlier: pl.DataFrame | None = None

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        return {
            "not IP": is_link_address(cells.read_text("src"))
            | cells.read_text("src").str.contains(_OTHER_NETWORKS)
            | (cells.read_text("src").is_null() & cells.read_text("info").is_not_null())
        }

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        """Convert each packet as a flow of its own, which `PacketList` then turns into what the meter takes."""
        info = cells.read_text("info").fill_null("")
        flags = parse_tcp_flags(info.str.extract(_FLAGS).str.replace_all("Reserved|AE|NS", ""))
        rows = _read_shown(cells, info, flags.is_not_null())
        rows = rows if self._earlier is None else pl.concat([self._earlier, rows])
        self._earlier = rows.tail(_REMEMBERED_ROWS)
        rows = _add_hidden_ports(rows).tail(len(info))
        is_ipv6 = _PROTOCOL.eq(packets.ICMPV6)
        icmp_type = (
            pl.when(info.str.contains("(ping) request", literal=True)).then(8 + 120 * is_ipv6)
            .when(info.str.contains("(ping) reply", literal=True)).then(129 * is_ipv6)
            .otherwise(3)
        )  # fmt: skip
        return {
            "start_us": cells.read_time("start"),
            **rows.select("protocol", "src_port", "dst_port", "is_fragment", icmp_type=icmp_type).to_dict(),
            "fwd_ip_bytes": (cells.read_count("length") - ETHERNET_HEADER_BYTES).clip(0),
            "fwd_payload_bytes": info.str.extract(r"\bLen=(\d+)").cast(pl.Int64, strict=False),
            "fwd_tcp_flags": flags.fill_null(packets.PSH | packets.ACK),
        }


class PacketList(FlowLog):
    """A log whose rows are delivered as packets, which the driver meters."""

    kind = "packets"

    def _build_batch(self, flows: pl.DataFrame) -> Batch:
        return PacketBatch(to_records(_convert_to_packets(flows), packets.PACKET))


def _read_shown(cells: Cells, info: pl.Series, has_flags: pl.Series) -> pl.DataFrame:
    """Read what each row says by itself. Its two hosts are put in order, so that both directions group together."""
    shown = cells.read_text("protocol").fill_null("IP")
    names = pl.DataFrame(
        [(name, *look_up_protocol(name)) for name in shown.unique()],
        {"shown": pl.String, "protocol": pl.Int64, "service_port": pl.Int64},
        orient="row",
    )
    rows = pl.DataFrame({"src": cells.read_text("src"), "dst": cells.read_text("dst"), "shown": shown, "info": info})
    stated = info.str.extract_groups(_PORTS).struct.unnest().cast(pl.UInt16, strict=False)
    text, ascending = pl.col("info"), pl.col("src") < pl.col("dst")
    is_fragment = text.str.contains(_FRAGMENT)
    payload = text.str.extract(_IP_PAYLOAD).cast(pl.UInt8, strict=False)
    return rows.join(names, on="shown", how="left", maintain_order="left").select(
        lower=pl.min_horizontal("src", "dst"),
        upper=pl.max_horizontal("src", "dst"),
        ascending=ascending,
        protocol=pl.when(has_flags).then(packets.TCP)
        .when(is_fragment | _PROTOCOL.eq(BARE_IP)).then(payload.fill_null(BARE_IP))
        .when(_PROTOCOL.eq(APPLICATION) & stated["1"].is_not_null()).then(packets.UDP)
        .otherwise(_PROTOCOL),
        src_port=cells.read_count("src_port").fill_null(stated["1"]),
        dst_port=cells.read_count("dst_port").fill_null(stated["2"]),
        service_port=_SERVICE,
        lower_serves=pl.when(text.str.contains(_REPLY)).then(ascending).when(text.str.contains(_REQUEST)).then(~ascending),
        is_fragment=is_fragment,
    )  # fmt: skip


def _add_hidden_ports(rows: pl.DataFrame) -> pl.DataFrame:
    """Complete the rows that name an application, which show neither their transport nor their ports."""
    rows = _borrow_ports(rows, packets.TCP, _PROTOCOL.is_in([packets.TCP, APPLICATION]))
    # TCP would have shown itself in bare segments between the same hosts.
    rows = rows.with_columns(_PROTOCOL.replace(APPLICATION, packets.UDP))
    # One host is the server for all rows, so that replies meet their requests even where only some are recognised.
    lower_serves = pl.col("lower_serves").drop_nulls().first().over(*_HOSTS, "service_port")
    from_server = lower_serves == pl.col("ascending")
    rows = rows.with_columns(
        pl.col("src_port").fill_null(_SERVICE * from_server.fill_null(True)),
        pl.col("dst_port").fill_null(_SERVICE * from_server.not_().fill_null(True)),
    )
    if rows["is_fragment"].any():
        rows = _borrow_ports(rows, packets.UDP, pl.col("is_fragment") & _PROTOCOL.eq(packets.UDP))
    return rows.with_columns(pl.col("src_port", "dst_port").fill_null(0))


def _borrow_ports(rows: pl.DataFrame, protocol: int, may_borrow: pl.Expr) -> pl.DataFrame:
    """Give rows without ports those of the nearest row of this protocol between the same hosts."""
    lends, ascending = _PROTOCOL.eq(protocol), pl.col("ascending")
    lower, upper = (
        pl.when(lends & ascending).then(first).when(lends).then(second).forward_fill().backward_fill().over(_HOSTS)
        for first, second in (("src_port", "dst_port"), ("dst_port", "src_port"))
    )
    borrows = may_borrow & pl.col("src_port").is_null() & pl.col("lower_port").is_not_null()
    return rows.with_columns(lower_port=lower, upper_port=upper).with_columns(
        protocol=pl.when(borrows).then(protocol).otherwise("protocol"),
        src_port=pl.when(~borrows).then("src_port").when(ascending).then("lower_port").otherwise("upper_port"),
        dst_port=pl.when(~borrows).then("dst_port").when(ascending).then("upper_port").otherwise("lower_port"),
    )


def _convert_to_packets(rows: pl.DataFrame) -> pl.DataFrame:
    """Give converted rows the field names of `PACKET`."""
    is_tcp = pl.col("protocol") == packets.TCP
    header_bytes = pl.when(is_ipv4(pl.col("src_high"), pl.col("src_low"))).then(28).otherwise(48) + 12 * is_tcp
    return rows.with_columns(
        time_us="start_us",
        ip_bytes="fwd_ip_bytes",
        payload_bytes=pl.col("fwd_payload_bytes").fill_null((pl.col("fwd_ip_bytes") - header_bytes).clip(0)),
        flags=pl.when(is_tcp).then("fwd_tcp_flags").otherwise("icmp_type"),
        fragment=pl.col("is_fragment") * packets.LATER_FRAGMENT,
    )
