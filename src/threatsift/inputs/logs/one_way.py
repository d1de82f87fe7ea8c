"""What the logs of NetFlow's kind share: a row for each direction, under names that differ by tool."""

import polars as pl

from threatsift.inputs.logs.interface import Dialect, endpoints, tcp_flags
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.json_lines import JsonLinesTable
from threatsift.records.settings import Settings
from threatsift.traffic.flows.pairing import PING_PORT
from threatsift.traffic.packets.schema import ICMP, ICMPV6

_COUNTS = ("fwd_packets", "fwd_ip_bytes", "fwd_payload_bytes", "bwd_packets", "bwd_ip_bytes")


class OneWay(Dialect):
    """The roles are the endpoints, `start`, `end` or `duration` in seconds, `flags`, `icmp_type` and the counts."""

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, settings)
        if isinstance(table, JsonLinesTable) and not self.missing():
            # The first records may all be without ports or flags. A role's first spelling is that of JSON.
            absent = (names.split()[0] for role, names in self.spellings.items() if role not in self.columns)
            table.expect(*(tuple(name.split(".")) for name in absent))
            super().__init__(table, settings)

    def is_one_way(self) -> bool:
        return True

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = {**endpoints(cells), **{role: cells.count(role) for role in _COUNTS if role in cells}}
        flows["start_us"] = self.time(cells, "start")
        flows["duration_us"] = cells.number("duration") * 1e6
        if "end" in cells and flows["duration_us"].has_nulls():
            flows["duration_us"] = flows["duration_us"].fill_null(self.time(cells, "end") - flows["start_us"])
        for field in ("packets", "ip_bytes", "payload_bytes"):
            if f"fwd_{field}" in flows:
                flows[f"bwd_{field}"] = flows.get(f"bwd_{field}", flows[f"fwd_{field}"] * 0).fill_null(0)
        flows["fwd_tcp_flags"] = tcp_flags(cells.text("flags"))
        flows["src_port"] = with_pings_marked(flows, cells)
        return flows

    def time(self, cells: Cells, role: str) -> pl.Series:
        return cells.time(role)


def with_pings_marked(flows: dict[str, pl.Series], cells: Cells) -> pl.Series:
    """The source ports. ICMP's type has a column, or stands for the destination port as `8.0` or as 8 * 256."""
    protocol = flows["protocol"]
    if not protocol.is_in([ICMP, ICMPV6]).any():
        return flows["src_port"]
    port = cells.text("dst_port").cast(pl.Float64, strict=False)
    kind = cells.text("icmp_type").cast(pl.Float64, strict=False)
    kind = kind.fill_null(port.zip_with((port < 256).fill_null(True), port / 256).floor())
    is_ping = ((protocol == ICMP) & (kind == 8)) | ((protocol == ICMPV6) & (kind == 128))
    return flows["src_port"].set(is_ping.fill_null(False), PING_PORT)
