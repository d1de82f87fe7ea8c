"""CICFlowMeter tables that still have their addresses and times."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import read_protocol_and_ports
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.rows import cic
from threatsift.inputs.tables.cells import Cells
from threatsift.traffic.packets.schema import ACK, PSH, SYN, TCP

# The Java tool counts the Ethernet padding of a bare TCP segment as payload.
_PADDING_BYTES = 6


class CicFlowMeter(Dialect):
    """The dialect of CICFlowMeter's tables."""

    name = "cicflowmeter"
    spellings: ClassVar = {
        "start": "timestamp",
        "src": "source_ip src_ip",
        "dst": "destination_ip dst_ip",
        "src_port": "source_port src_port",
        "dst_port": "destination_port dst_port",
        **cic.SPELLINGS,
    }
    required = ("start", "src", "dst", "duration", "fwd_packets")
    usual_date_order = "dmy"
    _meter: cic.Meter | None = None

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        self._meter = self._meter or cic.identify_meter(cells, self.settings.dialect)
        flows = {
            **read_protocol_and_ports(cells),
            **cic.read_measures(cells, self._meter),
            "start_us": cells.read_time("start"),
        }
        header_bytes = 28 + 12 * (flows["protocol"] == TCP).cast(pl.Int64)
        for side in ("fwd", "bwd"):
            flows[f"{side}_ip_bytes"] = flows[f"{side}_payload_bytes"] + header_bytes * flows[f"{side}_packets"]
        return {**flows, "fwd_tcp_flags": _infer_forward_flags(pl.DataFrame(flows))}


def _infer_forward_flags(flows: pl.DataFrame) -> pl.Series:
    """Infer the flags that must have been sent. Of the flag columns, only the opening SYN can be trusted."""
    began_with_syn = pl.col("fwd_tcp_flags") == SYN
    carries_data = pl.any_horizontal(
        pl.col(f"{side}_payload_bytes") > _PADDING_BYTES * pl.col(f"{side}_packets") for side in ("fwd", "bwd")
    )
    stalled = (pl.col("fwd_packets") <= 2) | (pl.col("bwd_packets") == 0)
    flags = pl.when(carries_data).then(SYN | ACK | PSH).when(began_with_syn & stalled).then(SYN)
    return flows.select(flags.cast(pl.UInt8)).to_series()
