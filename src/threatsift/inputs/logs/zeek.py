"""Zeek conn logs: TSV, JSON and the pipe-separated export."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.interface import Dialect, endpoints
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.zeek_logs import ZeekLogs, is_zeek
from threatsift.records.settings import Settings
from threatsift.traffic.packets import ACK, FIN, PSH, RST, SYN

# `history` has a letter per event, upper case for the originator.
_HISTORY_FLAGS = {"S": SYN, "H": SYN | ACK, "A": ACK, "D": PSH | ACK, "F": FIN | ACK, "R": RST}
# The history that each state implies, for logs from which that column was removed.
_STATE_HISTORIES = {
    "S0": "S", "S1": "ShA", "SF": "ShADdFf", "REJ": "Sr", "S2": "ShAF", "S3": "ShAf", "RSTO": "ShAR",
    "RSTR": "ShAr", "RSTOS0": "SR", "RSTRH": "hr", "SH": "SF", "SHR": "hf", "OTH": "A",
}  # fmt: skip
_OPTIONAL = ("duration", "orig_bytes", "resp_bytes", "history")


class Zeek(Dialect):
    name = "zeek"
    spellings: ClassVar = {
        "start": "ts", "src": "id.orig_h", "src_port": "id.orig_p", "dst": "id.resp_h", "dst_port": "id.resp_p",
        "protocol": "proto", "state": "conn_state", "fwd_packets": "orig_pkts", "bwd_packets": "resp_pkts",
        "fwd_ip_bytes": "orig_ip_bytes", "bwd_ip_bytes": "resp_ip_bytes", **{name: name for name in _OPTIONAL},
    }  # fmt: skip
    required = ("start", "src", "dst")

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, settings)
        # Any of Zeek's logs fits, since connections may follow in the same stream.
        self.logs = ZeekLogs(table) if is_zeek(table) else None
        found = {role: table.column_for(name) for role, name in self.spellings.items()}
        self.columns = {role: name for role, name in found.items() if name and self.logs}

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        history = cells.text("history")
        if history.has_nulls():
            state = cells.text("state").str.to_uppercase()
            history = history.fill_null(state.replace_strict(_STATE_HISTORIES, default=None))
        spellings = history.drop_nulls().unique()

        def flags(histories: pl.Series) -> pl.Series:
            return history.replace_strict(spellings, pl.Series(map(_flags, histories), dtype=pl.UInt8), default=None)

        return {
            **endpoints(cells),
            **{role: cells.count(role) for role in ("fwd_packets", "bwd_packets", "fwd_ip_bytes", "bwd_ip_bytes")},
            "start_us": cells.time("start"),
            "duration_us": _duration_s(cells) * 1e6,
            "fwd_payload_bytes": cells.count("orig_bytes"),
            "bwd_payload_bytes": cells.count("resp_bytes"),
            "fwd_tcp_flags": flags(spellings),
            "bwd_tcp_flags": flags(pl.Series([text.swapcase() for text in spellings], dtype=pl.String)),
        }


def _flags(history: str) -> int:
    flags = 0
    for letter in set(history):
        flags |= _HISTORY_FLAGS.get(letter, 0)
    return flags


def _duration_s(cells: Cells) -> pl.Series:
    raw = cells.raw("duration")
    if raw.dtype != pl.String or not raw.head(100).str.contains(" days ").any():
        return cells.number("duration")
    # A log that went through pandas has durations such as "0 days 00:00:01.5".
    parts = raw.str.extract_groups(r"(\d+) days (\d+):(\d+):([\d.]+)").struct.unnest().cast(pl.Float64, strict=False)
    return cells.checked("duration", parts["1"] * 86400 + parts["2"] * 3600 + parts["3"] * 60 + parts["4"])
