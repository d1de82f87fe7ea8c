"""Argus flows as `ra` prints them (binetflow)."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.interface import Dialect, endpoints, tcp_flags, without_link_headers
from threatsift.inputs.tables.cells import Cells

_NOT_IP = ["arp", "rarp", "llc", "man", "ipx/spx", "lldp", "stp", "loop", "unas"]
# Without `-Zb`, the state is a word in place of each side's flags.
_STATE_FLAGS = {
    "INT": "S_", "REQ": "S_", "ACC": "S_SA", "CON": "PA_PA", "EST": "PA_PA", "FIN": "FSPA_FSPA",
    "CLO": "FSPA_FSPA", "RST": "SPA_SRPA",
}  # fmt: skip


class Argus(Dialect):
    name = "argus-binetflow"
    spellings: ClassVar = {
        "start": "StartTime", "duration": "Dur", "protocol": "Proto", "src": "SrcAddr", "src_port": "Sport",
        "dst": "DstAddr", "dst_port": "Dport", "state": "State", "packets": "TotPkts", "bytes": "TotBytes",
        "fwd_bytes": "SrcBytes", "fwd_packets": "SrcPkts",
    }  # fmt: skip
    required = ("start", "src", "dst", "packets", "bytes")

    def format(self, container: str) -> str:
        return self.name

    def ignored(self, cells: Cells) -> dict[str, pl.Series]:
        return {"not IP": cells.text("protocol").str.to_lowercase().is_in(_NOT_IP)}

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        packets, frame_bytes = cells.count("packets"), cells.count("bytes")
        fwd_bytes = cells.count("fwd_bytes").fill_null(frame_bytes)
        # The common export has no packet count by direction; a two-way flow's packets are then halved.
        estimate = packets.zip_with(fwd_bytes == frame_bytes, (packets + 1) // 2 * (fwd_bytes > 0))
        fwd_packets = cells.count("fwd_packets").fill_null(estimate)
        state = cells.text("state").str.to_uppercase()
        refused = ((state == "RST") & (packets <= 2)).fill_null(False)
        sides = state.set(refused, "S_RA").replace(_STATE_FLAGS).str.split_exact("_", 1).struct.unnest()
        flows = {
            **endpoints(cells),
            "start_us": cells.time("start"),
            "duration_us": cells.number("duration") * 1e6,
            "fwd_packets": fwd_packets,
            "fwd_ip_bytes": without_link_headers(fwd_bytes, fwd_packets),
            "fwd_tcp_flags": tcp_flags(sides["field_0"].set(sides["field_1"].is_null(), None)),
            "bwd_tcp_flags": tcp_flags(sides["field_1"]),
        }
        if "fwd_bytes" in cells:
            flows["bwd_packets"] = (packets - fwd_packets).clip(0)
            flows["bwd_ip_bytes"] = without_link_headers(frame_bytes - fwd_bytes, flows["bwd_packets"])
        return flows
