"""Zeek conn logs: TSV, JSON and the pipe-separated export."""

from functools import lru_cache
from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import OTHER_PROTOCOL, map_spellings, read_protocol_and_ports
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.logs.services import encode_services
from threatsift.inputs.logs.zeek.events import ZEEK_EVENTS
from threatsift.inputs.logs.zeek.names import ZeekLogs
from threatsift.inputs.logs.zeek.windows import ZEEK_WINDOWS_EVENTS
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.records.settings import Settings
from threatsift.traffic.packets.schema import ACK, FIN, PSH, RST, SYN, UDP

# `history` has a letter per event, upper case for the originator.
_HISTORY_FLAGS = {"S": SYN, "H": SYN | ACK, "A": ACK, "D": PSH | ACK, "F": FIN | ACK, "R": RST}
# The history that each state implies, for logs from which that column was removed.
STATE_HISTORIES = {
    "S0": "S", "S1": "ShA", "SF": "ShADdFf", "REJ": "Sr", "S2": "ShAF", "S3": "ShAf", "RSTO": "ShAR",
    "RSTR": "ShAr", "RSTOS0": "SR", "RSTRH": "hr", "SH": "SF", "SHR": "hf", "OTH": "A",
}  # fmt: skip
_OPTIONAL = (
    "duration", "orig_bytes", "resp_bytes", "history", "service", "missed_bytes", "local_orig", "local_resp", "uid",
    "community_id", "ip_proto",
)  # fmt: skip
TRUTHS = {"T": True, "true": True, "True": True, "F": False, "false": False, "False": False}


class Zeek(Dialect):
    """The dialect of Zeek's conn log, which also knows the events of its other logs."""

    name = "zeek"
    spellings: ClassVar = {
        "start": "ts", "src": "id.orig_h", "src_port": "id.orig_p", "dst": "id.resp_h", "dst_port": "id.resp_p",
        "protocol": "proto", "state": "conn_state", "fwd_packets": "orig_pkts", "bwd_packets": "resp_pkts",
        "fwd_ip_bytes": "orig_ip_bytes", "bwd_ip_bytes": "resp_ip_bytes", **{name: name for name in _OPTIONAL},
    }  # fmt: skip
    required = ("start", "src", "dst")
    events = ZEEK_EVENTS | ZEEK_WINDOWS_EVENTS
    event_time = "ts"

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, settings)
        # Any of Zeek's logs fits, since connections may follow in the same stream.
        self.logs = ZeekLogs(table)
        found = {role: table.choose_column(name) for role, name in self.spellings.items()}
        self.columns = {role: name for role, name in found.items() if name}
        self.logs_service = bool(table.find("service"))

    def name_records(self, frame: pl.DataFrame) -> pl.Series | None:
        return self.logs.name_rows(frame)

    def continue_from(self, earlier: Dialect) -> None:
        self.logs_service |= isinstance(earlier, Zeek) and earlier.logs_service

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        history = cells.read_text("history")
        if history.has_nulls():
            state = cells.read_text("state").str.to_uppercase()
            history = history.fill_null(state.replace_strict(STATE_HISTORIES, default=None))

        flows = {
            **read_protocol_and_ports(cells),
            **{role: cells.read_count(role) for role in ("fwd_packets", "bwd_packets", "fwd_ip_bytes", "bwd_ip_bytes")},
            "start_us": cells.read_time("start"),
            "duration_us": _read_duration_s(cells) * 1e6,
            "fwd_payload_bytes": cells.read_count("orig_bytes"),
            "bwd_payload_bytes": cells.read_count("resp_bytes"),
            "fwd_tcp_flags": map_spellings(history, parse_history, pl.UInt8),
            "bwd_tcp_flags": map_spellings(history, lambda text: parse_history(text.swapcase()), pl.UInt8),
        }
        # Since version 7.1, `ip_proto` has the number of what `proto` calls `unknown_transport`.
        number = cells.get_raw("ip_proto").cast(pl.UInt8, strict=False).fill_null(OTHER_PROTOCOL)
        flows["protocol"] = number.zip_with(flows["protocol"].eq_missing(OTHER_PROTOCOL), flows["protocol"])
        return flows | self._read_annotations(cells, flows)

    def _read_annotations(self, cells: Cells, flows: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """Read those annotations of the flow schema for which the log has values."""
        held = {role for role in _OPTIONAL if cells.get_raw(role).count()}
        columns: dict[str, pl.Series] = {
            role: cells.read_text(role) for role in ("uid", "community_id") if role in held
        }
        for name, role in (("src_is_local", "local_orig"), ("dst_is_local", "local_resp")):
            if role in held:
                columns[name] = map_spellings(cells.get_raw(role).cast(pl.String), TRUTHS.get, pl.Boolean)
        # JSON leaves out what is unset, so only other records show that the field is logged.
        self.logs_service |= "service" in held
        if self.logs_service:
            has_payload = (flows["fwd_payload_bytes"] > 0) | (flows["bwd_payload_bytes"] > 0)
            from_start = (flows["protocol"] == UDP) | (flows["fwd_tcp_flags"] & SYN > 0)
            is_whole = cells.get_raw("missed_bytes").cast(pl.Float64, strict=False).fill_null(0) == 0
            columns["service"] = encode_services(cells.read_text("service"), has_payload & from_start & is_whole)
        return columns


@lru_cache(4096)
def parse_history(history: str) -> int:
    """Return the TCP flags that the originator sent."""
    flags = 0
    for letter in set(history):
        flags |= _HISTORY_FLAGS.get(letter, 0)
    return flags


def _read_duration_s(cells: Cells) -> pl.Series:
    raw = cells.get_raw("duration")
    if raw.dtype != pl.String or not raw.head(100).str.contains(" days ").any():
        return cells.read_number("duration")
    # A log that went through pandas has durations such as "0 days 00:00:01.5".
    parts = raw.str.extract_groups(r"(\d+) days (\d+):(\d+):([\d.]+)").struct.unnest().cast(pl.Float64, strict=False)
    return cells.note_unreadable("duration", parts["1"] * 86400 + parts["2"] * 3600 + parts["3"] * 60 + parts["4"])
