"""NetFlow and IPFIX as `nfdump -o csv` prints them."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.interface import Dialect, endpoints, tcp_flags
from threatsift.inputs.tables.cells import Cells


class Nfdump(Dialect):
    name = "nfdump"
    spellings: ClassVar = {
        "start": "ts", "duration": "td", "src": "sa", "dst": "da", "src_port": "sp", "dst_port": "dp",
        "protocol": "pr", "flags": "flg", "fwd_packets": "ipkt", "fwd_ip_bytes": "ibyt", "bwd_packets": "opkt",
        "bwd_ip_bytes": "obyt",
    }  # fmt: skip
    required = ("start", "src", "dst", "fwd_packets")

    def is_one_way(self) -> bool:
        return True

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        return {
            **endpoints(cells),
            **{role: cells.count(role) for role in ("fwd_packets", "fwd_ip_bytes")},
            **{role: cells.count(role).fill_null(0) for role in ("bwd_packets", "bwd_ip_bytes")},
            "start_us": cells.time("start"),
            "duration_us": cells.number("duration") * 1e6,
            "fwd_tcp_flags": tcp_flags(cells.text("flags")),
        }
