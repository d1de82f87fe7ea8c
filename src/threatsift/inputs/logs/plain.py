"""Any table of flows with ordinary column names, our own `flows` output among them."""

from typing import ClassVar

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.logs.columns import parse_tcp_flags, read_names, read_protocol_and_ports
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.tables.cells import Cells
from threatsift.records.needs import make_column_key

_SOURCE = ("src", "source", "s", "orig", "client", "from", "fwd", "forward")
_DESTINATION = ("dst", "dest", "destination", "d", "resp", "server", "to", "bwd", "backward")
_ADDRESS = (
    "{}ip",
    "{}addr",
    "{}address",
    "{}ipaddr",
    "{}ipaddress",
    "{}ipv4address",
    "ipv4{}addr",
    "ip{}",
    "{}host",
)
_PORT = ("{}port", "l4{}port", "{}transportport", "{}pt")
_PACKETS = ("{}packets", "{}pkts", "packets{}", "pkts{}")
_BYTES = ("{}ipbytes", "{}bytes", "bytes{}")
_METERED = (
    "fwd_payload_bytes", "bwd_payload_bytes", "fwd_payload_min_bytes", "fwd_payload_max_bytes",
    "bwd_payload_min_bytes", "bwd_payload_max_bytes", "ack_packets", "gap_max_us",
)  # fmt: skip
_MICROSECONDS = {"us": 1, "micros": 1, "microseconds": 1, "ms": 1e3, "millis": 1e3, "milliseconds": 1e3}
_DURATIONS = " ".join(
    f"{name}{unit}"
    for name in ("duration", "dur", "flowduration")
    for unit in ("", "s", "sec", "secs", "seconds", *_MICROSECONDS)
)
_SPREADSHEET_DAYS_US = (30_000e6, 60_000e6)


def _list_spellings(sides: tuple[str, ...], patterns: tuple[str, ...]) -> str:
    return " ".join(pattern.format(side) for pattern in patterns for side in sides)


class Plain(Dialect):
    """The dialect of any table whose columns have common names."""

    name = "flow"
    spellings: ClassVar = {
        "start": "start starttime startts firstts first firstseen datefirstseen flowstart flowstarttime stime "
        "flowstartmilliseconds flowstartseconds timestart startus ts timestamp datetime time frametimeepoch date",
        "date": "date",
        "end": "end endtime endts lastts last lastseen datelastseen flowend flowendtime ltime etime "
        "flowendmilliseconds flowendseconds timeend",
        "duration": _DURATIONS,
        "src": _list_spellings(_SOURCE, _ADDRESS) + " src source client",
        "dst": _list_spellings(_DESTINATION, _ADDRESS) + " dst dest destination server",
        "src_port": _list_spellings(_SOURCE, _PORT),
        "dst_port": _list_spellings(_DESTINATION, _PORT) + " dsport port",
        "protocol": "protocol proto ipproto ipprotocol transport protocolidentifier l4proto",
        "fwd_packets": _list_spellings((*_SOURCE, "in", "sent"), _PACKETS),
        "bwd_packets": _list_spellings((*_DESTINATION, "out", "received", "rev"), _PACKETS),
        "fwd_ip_bytes": _list_spellings((*_SOURCE, "in", "sent"), _BYTES),
        "bwd_ip_bytes": _list_spellings((*_DESTINATION, "out", "received", "rev"), _BYTES),
        "packets": "packets pkts totalpackets totpkts packetcount numpackets packetdeltacount",
        "bytes": "bytes octets totalbytes totbytes bytecount numbytes octetdeltacount length size",
        "fwd_flags": "fwdtcpflags clienttcpflags tcpflags flags tcpcontrolbits",
        "bwd_flags": "bwdtcpflags servertcpflags",
        "idle_mean_us": "idle_mean_us",
        "sampling": "sampling samplingrate samplerate samplinginterval sampleinterval samplingratio samplingfactor "
        "samplerrandominterval flowsamplerrandominterval meanskipcount",
        "exporter": "exporter exporterip exporteraddr exporteraddress exporteripv4address exporteripv6address "
        "exportername sampleraddress router routerip routeraddress agentip agentaddress peeripsrc",
        "name": "destination.domain server.domain url.domain tls.client.server_name server_name sni dst_domain "
        "dest_domain dst_name dest_name dst_hostname dest_hostname destination_hostname dest_host dst_host fqdn domain "
        "http.host url.full url request_url dns.question.name dns.qry.name dns_query qname query_name query",
        "program": "process.name process.executable process_name program image exe",
        **{name: name for name in _METERED},
    }
    required = ("start", "src", "dst")

    def is_one_way(self) -> bool:
        return not {"bwd_packets", "bwd_ip_bytes"} & self.columns.keys()

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        start = self._read_start(cells)
        flows = {
            **read_protocol_and_ports(cells),
            "start_us": start,
            "duration_us": self._read_duration(cells) if "duration" in cells else cells.read_time("end") - start,
            "fwd_tcp_flags": parse_tcp_flags(cells.read_text("fwd_flags")),
            "bwd_tcp_flags": parse_tcp_flags(cells.read_text("bwd_flags")),
            "idle_mean_us": cells.read_number("idle_mean_us"),
            **{role: cells.read_count(role) for role in _METERED if role in cells},
        }
        flows |= read_names(cells)
        for field, total in (("packets", "packets"), ("ip_bytes", "bytes")):
            forward, backward = f"fwd_{field}", f"bwd_{field}"
            flows[forward] = cells.read_count(forward if forward in cells else total)
            if forward in cells:
                flows[backward] = (
                    cells.read_count(backward) if backward in cells else cells.read_count(total) - flows[forward]
                )
        return flows

    def _read_start(self, cells: Cells) -> pl.Series:
        if "date" in cells and cells.get_name("date") != cells.get_name("start"):
            clock = cells.read_text("start")
            if clock.str.contains(r"^\d{1,2}:").all():
                return cells.read_time("start", cells.read_text("date") + " " + clock)
        start = cells.read_time("start")
        known = start.drop_nulls()
        if len(known) and known.is_between(*_SPREADSHEET_DAYS_US).all() and (known - known[0]).abs().lt(31e6).all():
            raise InputError(
                f"column {cells.get_name('start')!r} has {cells.get_raw('start')[0]!r}, which could be seconds or a "
                "spreadsheet's count of days; save the column as dates with times"
            )
        return start

    def _read_duration(self, cells: Cells) -> pl.Series:
        name = make_column_key(cells.get_name("duration"))
        unit = next((factor for suffix, factor in _MICROSECONDS.items() if name.endswith(suffix)), 1e6)
        return cells.read_number("duration") * unit
