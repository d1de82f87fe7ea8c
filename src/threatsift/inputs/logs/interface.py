"""What a flow log dialect provides, and the fields that all dialects read alike."""

import re
import socket
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.fields import EventLayout
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.records.settings import MAX_SAMPLING, DateOrder, Settings
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.packets import schema as packets

ETHERNET_HEADER_BYTES = 14
MAX_DURATION_US = 366 * 86_400_000_000
_OTHER_PROTOCOL = 255
_PROTOCOLS = {
    "icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "rtp": 17, "rtcp": 17, "udt": 17, "ipv6": 41, "gre": 47,
    "esp": 50, "ah": 51, "icmp6": 58, "icmpv6": 58, "ipv6-icmp": 58, "ospf": 89, "pim": 103, "vrrp": 112,
    "sctp": 132, "ipv6-*": 58,
}  # fmt: skip
_UDP_PORTS = (19, 53, 67, 68, 69, 123, 137, 138, 161, 500, 514, 1900, 3702, 4500, 5353, 5355, 11211)
_FLAGS = {"FIN": 1, "SYN": 2, "RST": 4, "PSH": 8, "ACK": 16, "URG": 32, "ECE": 64, "CWR": 128}


class Dialect:
    """A tool's way of writing flows. An instance reads one log."""

    name: ClassVar[str]
    # Each role, with the column names that it goes by, separated by spaces.
    spellings: ClassVar[Mapping[str, str]]
    required: ClassVar[tuple[str, ...]]
    usual_date_order: ClassVar[DateOrder | None] = None
    # The records that are events, by their names, and the field that holds their time.
    events: ClassVar[Mapping[str, EventLayout]] = {}
    event_time: ClassVar[str]

    def __init__(self, table: Table, settings: Settings) -> None:
        found = {role: table.find(*names.split()) for role, names in self.spellings.items()}
        self.columns = {role: name for role, name in found.items() if name}
        self.settings = settings

    def missing(self) -> list[str]:
        return [role for role in self.required if role not in self.columns]

    def format(self, container: str) -> str:
        return f"{self.name}-{container}"

    def record_names(self, frame: pl.DataFrame) -> pl.Series | None:
        """What each row is, in a log that holds more than flows."""
        return None

    def continue_from(self, earlier: "Dialect") -> None:
        """Keep what an earlier part of the same log showed."""

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        """Rows that are rightly no flows, by reason."""
        return {}

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        """Columns of the flow schema. The reader adds the addresses, and nulls for what is left out."""
        raise NotImplementedError

    def is_one_way(self) -> bool:
        """Whether a connection may be written as two rows, one for each direction."""
        return False


def addresses(cells: Cells) -> dict[str, pl.Series]:
    columns = {}
    for side in ("src", "dst"):
        columns[f"{side}_high"], columns[f"{side}_low"] = parse_addresses(cells.raw(side))
        cells.reject(side, columns[f"{side}_low"].is_null().arg_true())
    return columns


def export_columns(cells: Cells) -> dict[str, pl.Series]:
    """From the roles `sampling` and `exporter`, where a log has them. A rate may be written as 1:100 or as 0.01."""
    columns = {"exporter": cells.text("exporter")} if "exporter" in cells else {}
    if "sampling" in cells:
        text = cells.text("sampling")
        spellings = text.drop_nulls().unique()
        rates = text.replace_strict(spellings, pl.Series(map(_rate, spellings), dtype=pl.UInt32), default=None)
        columns["sampling"] = cells.checked("sampling", rates.cast(pl.UInt32))
    return columns


def _rate(spelling: str) -> int | None:
    text = re.sub(r"^1(:|/|in|of|outof)", "", "".join(spelling.lower().split()))
    text = re.sub(r"[,.']", "", text) if re.fullmatch(r"[1-9]\d{0,2}([,.']\d{3})+", text) else text.replace(",", ".")
    with suppress(ValueError, OverflowError):
        rate = float(text)
        rate = round(1 / rate if 0 < rate < 1 else rate)
        return rate if 0 <= rate <= MAX_SAMPLING else None
    return None


def endpoints(cells: Cells, usual_protocol: int | None = None) -> dict[str, pl.Series]:
    protocol = protocol_numbers(cells.text("protocol"))
    protocol = protocol.fill_null(usual_protocol) if usual_protocol else protocol
    if (unknown := protocol.fill_null(_OTHER_PROTOCOL) == _OTHER_PROTOCOL).any():
        protocol = _by_ports(cells).zip_with(unknown, protocol).fill_null(protocol)
    has_ports = protocol.is_in([packets.TCP, packets.UDP, packets.SCTP]).fill_null(True)
    return {
        "protocol": protocol,
        **{role: _ports(cells, role, has_ports) for role in ("src_port", "dst_port")},
    }


def _by_ports(cells: Cells) -> pl.Series:
    """For a flow whose protocol is missing or names the application: with ports, it is TCP or UDP."""
    ports = [pl.lit(cells.text(role).cast(pl.UInt16, strict=False)) for role in ("src_port", "dst_port")]
    is_udp = pl.any_horizontal(port.is_in(_UDP_PORTS) for port in ports).fill_null(False)
    protocol = pl.when(is_udp).then(packets.UDP).when(ports[1] > 0).then(packets.TCP)
    return pl.select(protocol.cast(pl.UInt8)).to_series()


def protocol_numbers(text: pl.Series) -> pl.Series:
    def number(spelling: str) -> int:
        with suppress(ValueError, OverflowError):
            return min(abs(int(float(spelling))), _OTHER_PROTOCOL)
        return _PROTOCOLS.get(unicodedata.normalize("NFKC", spelling).lower().strip(". "), _OTHER_PROTOCOL)

    spellings = text.drop_nulls().unique()
    return text.replace_strict(spellings, pl.Series(map(number, spellings), dtype=pl.UInt8), default=None)


def _ports(cells: Cells, role: str, has_ports: pl.Series) -> pl.Series:
    raw = cells.raw(role)
    ports = raw.cast(pl.UInt16, strict=False)
    odd = (ports.is_null() & raw.is_not_null() & has_ports).arg_true()
    if len(odd):
        text = raw.gather(odd).cast(pl.String)
        spellings = text.unique()
        ports.scatter(odd, text.replace_strict(spellings, pl.Series(map(_port, spellings), dtype=pl.UInt16)))
    ports = ports.set(~has_ports & raw.is_not_null(), 0)
    return cells.checked(role, ports).fill_null(0)


def _port(spelling: str) -> int | None:
    """A port that is not plain digits: padded, in hex, grouped, with decimals, or a service name."""
    text = "".join(spelling.lower().split())
    text = text[:-2] if text[-2:] in (".0", ",0") else text
    with suppress(ValueError):
        port = int(text, 16) if text.startswith("0x") else int(text.translate(str.maketrans("", "", ",.'")))
        return port if 0 <= port < 65536 else None
    with suppress(OSError, ValueError):
        return socket.getservbyname(text)
    return None


def tcp_flags(text: pl.Series, hexadecimal: bool = False) -> pl.Series:
    """Flags written as a number, as words (`SYN, ACK`) or as letters (`...A..S.`)."""

    def bits(spelling: str) -> int:
        spelling = spelling.upper()
        with suppress(ValueError, OverflowError):
            return (int(spelling, 16) if hexadecimal or spelling[:2] == "0X" else int(float(spelling))) & 255
        words = sum(bit for word, bit in _FLAGS.items() if word in spelling)
        return words or sum(bit for word, bit in _FLAGS.items() if word[0] in spelling)

    spellings = text.drop_nulls().unique()
    return text.replace_strict(spellings, pl.Series(map(bits, spellings), dtype=pl.UInt8), default=None)


def without_link_headers(frame_bytes: pl.Series, packet_count: pl.Series) -> pl.Series:
    return (frame_bytes - ETHERNET_HEADER_BYTES * packet_count).clip(0)


def is_link_address(text: pl.Series) -> pl.Series:
    """MAC addresses, also as Wireshark abbreviates them (`Cisco_4f:8e:f2`)."""
    return text.str.contains(r"^(?i)(([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|.*_([0-9a-f]{2}:)*[0-9a-f]{2})$").fill_null(False)
