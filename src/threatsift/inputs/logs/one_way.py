"""What the logs of NetFlow's kind share: a row for each direction, under names that differ by tool."""

import polars as pl

from threatsift.inputs.logs.columns import mark_pings, parse_tcp_flags, read_protocol_and_ports
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.json_lines import JsonLinesTable
from threatsift.records.settings import Settings

_COUNTS = ("fwd_packets", "fwd_ip_bytes", "fwd_payload_bytes", "bwd_packets", "bwd_ip_bytes")


class OneWay(Dialect):
    """The roles are the endpoints, `start`, `end` or `duration` in seconds, `flags`, `icmp_type` and the counts."""

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, settings)
        if isinstance(table, JsonLinesTable) and not self.list_missing_roles():
            # The first records may all be without ports or flags. A role's first spelling is that of JSON.
            absent = (names.split()[0] for role, names in self.spellings.items() if role not in self.columns)
            table.expect(*(tuple(name.split(".")) for name in absent))
            super().__init__(table, settings)

    def is_one_way(self) -> bool:
        return True

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = {
            **read_protocol_and_ports(cells),
            **{role: cells.read_count(role) for role in _COUNTS if role in cells},
        }
        flows["start_us"] = self.read_time(cells, "start")
        flows["duration_us"] = cells.read_number("duration") * 1e6
        if "end" in cells and flows["duration_us"].has_nulls():
            flows["duration_us"] = flows["duration_us"].fill_null(self.read_time(cells, "end") - flows["start_us"])
        for field in ("packets", "ip_bytes", "payload_bytes"):
            if f"fwd_{field}" in flows:
                flows[f"bwd_{field}"] = flows.get(f"bwd_{field}", flows[f"fwd_{field}"] * 0).fill_null(0)
        flows["fwd_tcp_flags"] = parse_tcp_flags(cells.read_text("flags"))
        flows["src_port"] = mark_pings(flows, cells)
        return flows

    def read_time(self, cells: Cells, role: str) -> pl.Series:
        """Read the start or the end of each row's flow."""
        return cells.read_time(role)
