"""Reading the columns that all logs of flows share: addresses, ports, protocols, flags and sampling rates."""

import re
import socket
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress

import polars as pl

from threatsift.inputs.tables.cells import Cells
from threatsift.records.settings import MAX_SAMPLING
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.flows.pairing import PING_PORT
from threatsift.traffic.flows.schema import SCHEMA
from threatsift.traffic.name_index import normalize_name
from threatsift.traffic.packets.schema import ICMP, ICMPV6, SCTP, TCP, UDP

ETHERNET_HEADER_BYTES = 14
MAX_DURATION_US = 366 * 86_400_000_000
OTHER_PROTOCOL = 255
_LONGEST_PROGRAM = 100
_PROTOCOLS = {
    "icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "rtp": 17, "rtcp": 17, "udt": 17, "ipv6": 41, "gre": 47,
    "esp": 50, "ah": 51, "icmp6": 58, "icmpv6": 58, "ipv6-icmp": 58, "ospf": 89, "pim": 103, "vrrp": 112,
    "sctp": 132, "ipv6-*": 58,
}  # fmt: skip
_UDP_PORTS = (19, 53, 67, 68, 69, 123, 137, 138, 161, 500, 514, 1900, 3702, 4500, 5353, 5355, 11211)
_FLAGS = {"FIN": 1, "SYN": 2, "RST": 4, "PSH": 8, "ACK": 16, "URG": 32, "ECE": 64, "CWR": 128}


def map_spellings(text: pl.Series, parse: Callable[[str], int | None], dtype: type[pl.DataType]) -> pl.Series:
    """Parse each distinct text of a column once."""
    spellings = text.unique().drop_nulls()
    meanings = pl.Series([*map(parse, spellings)], dtype=dtype)
    if len(spellings) == 1 and not text.has_nulls():
        return meanings.new_from_index(0, len(text)).alias(text.name)
    return meanings.gather(text.cast(pl.Enum(spellings)).to_physical()).alias(text.name)


def read_addresses(cells: Cells, texts: Mapping[str, pl.Series] | None = None) -> dict[str, pl.Series]:
    """Read the roles `src` and `dst`, or the `texts` that stand in for them, and reject the rows that lack either."""
    columns = {}
    for side in ("src", "dst"):
        columns[f"{side}_high"], columns[f"{side}_low"] = parse_addresses(texts[side] if texts else cells.get_raw(side))
        cells.reject(side, columns[f"{side}_low"].is_null().arg_true())
    return columns


def read_export_columns(cells: Cells) -> dict[str, pl.Series]:
    """Read the roles `sampling` and `exporter`, where a log has them."""
    columns = {"exporter": cells.read_text("exporter")} if "exporter" in cells else {}
    if "sampling" in cells:
        columns["sampling"] = cells.note_unreadable(
            "sampling", map_spellings(cells.read_text("sampling"), _parse_rate, pl.UInt32)
        )
    return columns


def read_names(cells: Cells) -> dict[str, pl.Series]:
    """Read the roles `name`, which is the server's, and `program`, where a log has them."""
    ways = {"name": _find_server_name, "program": shorten_program}
    return {
        role: pl.select(read(pl.lit(cells.read_text(role)))).to_series() for role, read in ways.items() if role in cells
    }


def _find_server_name(text: pl.Expr) -> pl.Expr:
    """Return the host's name in a cell, which may have a port or be a whole URL."""
    return normalize_name(text.str.extract(r"^(?:\w+://)?([^\s/:?#=&@]+)(?::\d+)?(?:[/?#]|$)"))


def shorten_program(path: pl.Expr) -> pl.Expr:
    """Return the file name in a program's path."""
    return path.str.replace(r"^.*[\\/]", "").str.head(_LONGEST_PROGRAM)


def _parse_rate(spelling: str) -> int | None:
    """Parse a sampling rate that is written as 100, as 1:100 or as 0.01."""
    text = re.sub(r"^1(:|/|in|of|outof)", "", "".join(spelling.lower().split()))
    text = re.sub(r"[,.']", "", text) if re.fullmatch(r"[1-9]\d{0,2}([,.']\d{3})+", text) else text.replace(",", ".")
    with suppress(ValueError, OverflowError):
        rate = float(text)
        rate = round(1 / rate if 0 < rate < 1 else rate)
        return rate if 0 <= rate <= MAX_SAMPLING else None
    return None


def read_protocol_and_ports(cells: Cells, usual_protocol: int | None = None) -> dict[str, pl.Series]:
    """Read the roles `protocol`, `src_port` and `dst_port`. A port that is not logged is 0."""
    protocol = map_spellings(cells.read_text("protocol"), _parse_protocol, pl.UInt8)
    if usual_protocol:
        protocol = protocol.fill_null(usual_protocol)
    is_unknown = protocol.fill_null(OTHER_PROTOCOL) == OTHER_PROTOCOL
    if is_unknown.any():
        protocol = _guess_protocols(cells).zip_with(is_unknown, protocol).fill_null(protocol)
    has_ports = protocol.is_in([TCP, UDP, SCTP]).fill_null(True)
    return {"protocol": protocol, **{role: _read_ports(cells, role, has_ports) for role in ("src_port", "dst_port")}}


def _guess_protocols(cells: Cells) -> pl.Series:
    """Choose TCP or UDP by the ports, for flows whose protocol is missing or names the application."""
    ports = [pl.lit(cells.read_text(role).cast(pl.UInt16, strict=False)) for role in ("src_port", "dst_port")]
    is_udp = pl.any_horizontal(port.is_in(_UDP_PORTS) for port in ports).fill_null(False)
    protocol = pl.when(is_udp).then(UDP).when(ports[1] > 0).then(TCP)
    return pl.select(protocol.cast(pl.UInt8)).to_series()


def _parse_protocol(spelling: str) -> int:
    with suppress(ValueError, OverflowError):
        return min(abs(int(float(spelling))), OTHER_PROTOCOL)
    return _PROTOCOLS.get(unicodedata.normalize("NFKC", spelling).lower().strip(". "), OTHER_PROTOCOL)


def _read_ports(cells: Cells, role: str, has_ports: pl.Series) -> pl.Series:
    raw = cells.get_raw(role)
    ports = raw.cast(pl.UInt16, strict=False)
    odd = (ports.is_null() & raw.is_not_null() & has_ports).arg_true()
    if len(odd):
        ports.scatter(odd, map_spellings(raw.gather(odd).cast(pl.String), _parse_port, pl.UInt16))
    ports = ports.set(~has_ports & raw.is_not_null(), 0)
    return cells.note_unreadable(role, ports).fill_null(0)


def _parse_port(spelling: str) -> int | None:
    """Parse a port that is not plain digits: padded, in hex, grouped, with decimals, or a service's name."""
    text = "".join(spelling.lower().split())
    text = text[:-2] if text[-2:] in (".0", ",0") else text
    with suppress(ValueError):
        port = int(text, 16) if text.startswith("0x") else int(text.translate(str.maketrans("", "", ",.'")))
        return port if 0 <= port < 65536 else None
    with suppress(OSError, ValueError):
        return socket.getservbyname(text)
    return None


def mark_pings(flows: dict[str, pl.Series], cells: Cells) -> pl.Series:
    """Return the source ports, with `PING_PORT` for echo requests, by which one-way flows are paired.

    ICMP's type has the role `icmp_type`, or stands for the destination port as `8.0` or as 8 * 256.
    """
    protocol = flows["protocol"]
    if not protocol.is_in([ICMP, ICMPV6]).any():
        return flows["src_port"]
    port = cells.read_text("dst_port").cast(pl.Float64, strict=False)
    kind = cells.read_text("icmp_type").cast(pl.Float64, strict=False)
    kind = kind.fill_null(port.zip_with((port < 256).fill_null(True), port / 256).floor())
    is_ping = ((protocol == ICMP) & (kind == 8)) | ((protocol == ICMPV6) & (kind == 128))
    return flows["src_port"].set(is_ping.fill_null(False), PING_PORT)


def parse_tcp_flags(text: pl.Series, hexadecimal: bool = False) -> pl.Series:
    """Parse flags that are written as a number, as words (`SYN, ACK`) or as letters (`...A..S.`)."""

    def parse(spelling: str) -> int:
        spelling = spelling.upper()
        with suppress(ValueError, OverflowError):
            return (int(spelling, 16) if hexadecimal or spelling[:2] == "0X" else int(float(spelling))) & 255
        words = sum(bit for word, bit in _FLAGS.items() if word in spelling)
        return words or sum(bit for word, bit in _FLAGS.items() if word[0] in spelling)

    return map_spellings(text, parse, pl.UInt8)


def subtract_link_headers(frame_bytes: pl.Series, packet_count: pl.Series) -> pl.Series:
    """Turn the bytes of Ethernet frames into those of their IP packets."""
    return (frame_bytes - ETHERNET_HEADER_BYTES * packet_count).clip(0)


def is_link_address(text: pl.Series) -> pl.Series:
    """Mark the texts that are MAC addresses, also as Wireshark abbreviates them (`Cisco_4f:8e:f2`)."""
    return text.str.contains(r"^(?i)(([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|.*_([0-9a-f]{2}:)*[0-9a-f]{2})$").fill_null(False)


def fit_to_schema(flows: pl.DataFrame) -> pl.DataFrame:
    """Give flows every column of the flow schema, in its type and within its range."""
    flows = flows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in flows)
    duration_us = pl.col("duration_us").cast(pl.Float64).replace(float("inf"), None).fill_null(0)
    flows = flows.with_columns(
        duration_us.clip(0, MAX_DURATION_US).round(),
        pl.col("protocol").fill_null(0),
        pl.when(pl.col("protocol") == TCP).then(pl.col("fwd_tcp_flags", "bwd_tcp_flags")).otherwise(0),
    )
    return flows.with_columns(pl.col(name).cast(dtype, strict=False) for name, dtype in SCHEMA.items())
