"""NetFlow, IPFIX and sFlow as goflow2 prints them in JSON. Its two versions differ in spelling and in time units."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import subtract_link_headers
from threatsift.inputs.logs.one_way import OneWay
from threatsift.inputs.tables.cells import Cells


class Goflow2(OneWay):
    """The dialect of both versions of goflow2."""

    name = "goflow2"
    spellings: ClassVar = {
        "start": "time_flow_start_ns TimeFlowStart TimeFlowStartMs", "start_ms": "TimeFlowStartMs",
        "end": "time_flow_end_ns TimeFlowEnd TimeFlowEndMs", "end_ms": "TimeFlowEndMs", "type": "type",
        "src": "src_addr", "dst": "dst_addr", "src_port": "src_port", "dst_port": "dst_port", "protocol": "proto",
        "flags": "tcp_flags", "icmp_type": "icmp_type", "fwd_packets": "packets", "fwd_ip_bytes": "bytes",
        "sampling": "sampling_rate", "exporter": "sampler_address",
    }  # fmt: skip
    required = ("start", "src", "dst", "fwd_packets", "fwd_ip_bytes")

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        return {"not IP": _is_sflow(cells) & cells.read_text("src").replace("<nil>", None).is_null()}

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        flows = super().convert(cells)
        unframed = subtract_link_headers(flows["fwd_ip_bytes"], flows["fwd_packets"])
        return flows | {"fwd_ip_bytes": unframed.zip_with(_is_sflow(cells), flows["fwd_ip_bytes"])}

    def read_time(self, cells: Cells, role: str) -> pl.Series:
        # Version 1 has milliseconds beside the seconds, but leaves them 0 for some exporters.
        exact = cells.read_count(f"{role}_ms") * 1000
        return exact.zip_with((exact > 0).fill_null(False), cells.read_time(role))


def _is_sflow(cells: Cells) -> pl.Series:
    """Mark the rows that came by sFlow, which samples whole frames."""
    return cells.read_text("type").eq_missing("SFLOW_5")
