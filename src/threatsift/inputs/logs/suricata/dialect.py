"""Suricata's EVE log, whose flows are the `flow` events and the one-way `netflow` events."""

from typing import ClassVar

import polars as pl

from threatsift.inputs.logs.columns import mark_pings, parse_tcp_flags, read_protocol_and_ports, subtract_link_headers
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.logs.services import encode_services
from threatsift.inputs.logs.suricata.events import EVE_EVENTS
from threatsift.inputs.logs.suricata.windows import EVE_WINDOWS_EVENTS, SMB_MARKS
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.json_lines import JsonLinesTable
from threatsift.records.settings import Settings
from threatsift.traffic.packets.schema import SYN, TCP

_SHARED = {
    "event": "event_type", "id": "flow_id", "src": "src_ip", "src_port": "src_port", "dst": "dest_ip",
    "dst_port": "dest_port", "protocol": "proto", "icmp_type": "icmp_type", "community_id": "community_id",
    "service": "app_proto", "first_service": "app_proto_orig",
}  # fmt: skip
_FLOW = {
    "start": "flow.start netflow.start", "end": "flow.end", "fwd_packets": "flow.pkts_toserver",
    "bwd_packets": "flow.pkts_toclient", "fwd_bytes": "flow.bytes_toserver", "bwd_bytes": "flow.bytes_toclient",
    "fwd_flags": "tcp.tcp_flags_ts", "bwd_flags": "tcp.tcp_flags_tc",
}  # fmt: skip
_NETFLOW = {
    "start": "netflow.start", "end": "netflow.end", "fwd_packets": "netflow.pkts", "fwd_bytes": "netflow.bytes",
    "fwd_flags": "tcp.tcp_flags",
}  # fmt: skip


class Eve(Dialect):
    """The dialect of Suricata's EVE log."""

    name = "suricata-eve"
    spellings: ClassVar = _SHARED | _FLOW | {f"netflow_{role}": name for role, name in _NETFLOW.items()}
    required = ("event", "start", "src", "dst")
    events = EVE_EVENTS | EVE_WINDOWS_EVENTS
    event_time = "timestamp"

    def __init__(self, table: Table, settings: Settings) -> None:
        # Flows are logged when they time out, so a log may begin with many other events.
        if isinstance(table, JsonLinesTable) and table.find("event_type") and table.find("timestamp"):
            fields = [names.split()[0] for names in self.spellings.values()]
            fields += [field for layout in self.events.values() for field in layout.fields]
            table.expect(*(tuple(field.split(".")) for field in fields))
        super().__init__(table, settings)
        # The ids of the events that were read from the latest block, by their type.
        self._read = {event: pl.Series(dtype=pl.String) for event in ("flow", "netflow")}
        self._is_one_way = False
        self._smb_marks = {table.choose_column(field) or field: name for field, name in SMB_MARKS.items()}

    def name_format(self, container: str) -> str:
        return self.name

    def name_records(self, frame: pl.DataFrame) -> pl.Series:
        names = frame[self.columns["event"]].cast(pl.String)
        for column, name in self._smb_marks.items():
            if column in frame and frame[column].count():
                names = names.set(names.eq_missing("smb") & frame[column].is_not_null(), name)
        return names

    def is_one_way(self) -> bool:
        return self._is_one_way

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        """Mark the other events, and the second event of a flow that is logged as both kinds.

        Suricata writes both at once, so only the edge of a block can part them.
        """
        event, ids = cells.read_text("event"), cells.read_text("id")
        flows = event.eq_missing("flow") & ~_is_among(ids, self._read["netflow"])
        netflows = event.eq_missing("netflow")
        if netflows.any():
            netflows &= ~_is_among(ids, pl.concat([self._read["flow"], ids.filter(flows)]))
        self._read, self._is_one_way = {"flow": ids.filter(flows), "netflow": ids.filter(netflows)}, netflows.any()
        return {
            "not a flow event": ~event.is_in(list(self._read)).fill_null(False),
            "logged as both flow and netflow": ~(flows | netflows),
        }

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        is_netflow = cells.read_text("event").eq_missing("netflow")
        flows = _read_measures(cells, "")
        flows |= read_protocol_and_ports(cells)
        if is_netflow.any():
            netflows = _read_measures(cells, "netflow_") | {"src_port": mark_pings(flows, cells)}
            netflows |= {name: netflows[name].fill_null(0) for name in ("bwd_packets", "bwd_ip_bytes")}
            flows |= {name: column.zip_with(is_netflow, flows[name]) for name, column in netflows.items()}
        return flows | _read_annotations(cells, flows)


def _read_annotations(cells: Cells, flows: dict[str, pl.Series]) -> dict[str, pl.Series]:
    names = cells.read_text("first_service").fill_null(cells.read_text("service"))
    from_start = (flows["protocol"] != TCP) | (flows["fwd_tcp_flags"].fill_null(SYN) & SYN > 0)
    service = encode_services(names, (names == "failed") & from_start)
    return {"service": service, "uid": cells.read_text("id"), "community_id": cells.read_text("community_id")}


def _read_measures(cells: Cells, prefix: str) -> dict[str, pl.Series]:
    start = cells.read_time(f"{prefix}start")
    flows = {"start_us": start, "duration_us": cells.read_time(f"{prefix}end") - start}
    for side in ("fwd", "bwd"):
        flows[f"{side}_packets"] = count = cells.read_count(f"{prefix}{side}_packets")
        flows[f"{side}_ip_bytes"] = subtract_link_headers(cells.read_count(f"{prefix}{side}_bytes"), count)
        flows[f"{side}_tcp_flags"] = parse_tcp_flags(cells.read_text(f"{prefix}{side}_flags"), hexadecimal=True)
    return flows


def _is_among(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.is_in(others.implode()).fill_null(False) if len(others) else pl.zeros(len(ids), pl.Boolean, eager=True)
