"""Suricata's EVE log, of which the `flow` events are read."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.interface import Dialect, endpoints, tcp_flags, without_link_headers
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.json_lines import JsonLinesTable
from threatsift.records.settings import Settings


class Eve(Dialect):
    name = "suricata-eve"
    spellings: ClassVar = {
        "event": "event_type", "src": "src_ip", "src_port": "src_port", "dst": "dest_ip", "dst_port": "dest_port",
        "protocol": "proto", "start": "flow.start", "end": "flow.end", "fwd_packets": "flow.pkts_toserver",
        "bwd_packets": "flow.pkts_toclient", "fwd_bytes": "flow.bytes_toserver", "bwd_bytes": "flow.bytes_toclient",
        "fwd_flags": "tcp.tcp_flags_ts", "bwd_flags": "tcp.tcp_flags_tc",
    }  # fmt: skip
    required = ("event", "start", "src", "dst")

    def __init__(self, table: Table, settings: Settings) -> None:
        # Flows are logged when they time out, so a log may begin with many other events.
        if isinstance(table, JsonLinesTable) and table.find("event_type") and table.find("timestamp"):
            table.expect(*(tuple(name.split(".")) for name in self.spellings.values()))
        super().__init__(table, settings)

    def format(self, container: str) -> str:
        return self.name

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        return {"not a flow event": cells.text("event").ne_missing("flow")}

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        start = cells.time("start")
        flows = {**endpoints(cells), "start_us": start, "duration_us": cells.time("end") - start}
        for side in ("fwd", "bwd"):
            flows[f"{side}_packets"] = count = cells.count(f"{side}_packets")
            flows[f"{side}_ip_bytes"] = without_link_headers(cells.count(f"{side}_bytes"), count)
            flows[f"{side}_tcp_flags"] = tcp_flags(cells.text(f"{side}_flags"), hexadecimal=True)
        return flows
