"""Which of Zeek's logs each row of a table belongs to. One stream may hold them all."""

import polars as pl

from threatsift.inputs.logs.zeek.tsv import CONN_FIELDS, PATH, ZeekTable
from threatsift.inputs.tables.interface import Table
from threatsift.records.needs import column_key

CONN, OTHER = "conn", "other"
# Fields that give a row's log away where it has no path. The first that is set decides.
_MARKS = {
    "orig_pkts": CONN, "history": CONN, "trans_id": "dns", "call_id": "sip", "request_body_len": "http",
    "established": "ssl", "certificate.serial": "x509", "auth_attempts": "ssh", "note": "notice", "msg_types": "dhcp",
    "seen_bytes": "files", "notice": "weird",
}  # fmt: skip
_NAMES = {name: name for name in _MARKS.values()}
# With `ts`, a field of each log that names no connection.
_OTHER_MARKS = (
    "certificate.serial", "msg_types", "fuid", "pkts_proc", "percent_lost", "software_type", "port_num", "compile_ts",
    "issuerNameHash", "metric_type", "issuer_subject", "analyzer_kind", "suppress_for",
)  # fmt: skip
# All the fields of the logs that have no telling one: known_hosts, reporter, cluster, packet_filter, broker, weird.
_SMALL_LOGS = (
    {"ts", "host"}, {"ts", "level", "message", "location"}, {"ts", "node", "message"},
    {"ts", "node", "filter", "init", "success", "failure_reason"},
    {"ts", "ty", "ev", "peer.address", "peer.bound_port", "message"},
    {"ts", "name", "addl", "notice", "peer", "source"},
)  # fmt: skip


def is_zeek(table: Table) -> bool:
    if table.find("id.orig_h"):
        return True
    if table.find("conn_state", "orig_pkts", "orig_bytes"):  # a conn log whose addresses were renamed
        return False
    if isinstance(table, ZeekTable):
        return table.first_path not in (None, CONN) or bool(table.find(*_OTHER_MARKS))
    is_small = table.container == "json" and any(set(table.columns) <= fields for fields in _SMALL_LOGS)
    return PATH in table.columns or bool(table.find("ts") and (is_small or table.find(*_OTHER_MARKS)))


class ZeekLogs:
    """Ask the table's `frames` for `columns` too, and `names` tells the rows of each frame apart."""

    def __init__(self, table: Table) -> None:
        found = {field: table.column_for(field) for field in ("ts", "conn_state", *_MARKS)}
        found[PATH] = PATH if table.is_open_ended or PATH in table.columns else None
        self._found = {field: name for field, name in found.items() if name}
        self.columns = list(self._found.values())
        only_conn_fields = set(map(column_key, table.columns)) <= set(map(column_key, CONN_FIELDS))
        # Whether its first rows are connections.
        self.has_conn = only_conn_fields or bool(table.find("conn_state", "orig_pkts", "orig_bytes"))
        # Where every connection has a state, a record without one is of some other log.
        is_marked = table.is_open_ended and table.find("conn_state")
        self._unmarked = CONN if self.has_conn and not is_marked else OTHER
        self._is_json = table.container == "json"
        self._is_tsv = isinstance(table, ZeekTable)

    def names(self, frame: pl.DataFrame) -> pl.Series:
        """`conn`, `dns`, `http`, `ssl`, `x509`, `ssh`, `notice`, `dhcp`, `files`, `weird` or `other`."""

        def cell(field: str) -> pl.Expr:
            return pl.col(self._found[field]) if field in self._found else pl.lit(None, pl.String)

        if "conn_state" in self._found and not frame[self._found["conn_state"]].has_nulls():
            return pl.repeat(CONN, frame.height, eager=True)
        # A block of Zeek's own format is all of one log, so its first row stands for the rest.
        if self._is_tsv and frame.height > 1 and frame[PATH][0] and not frame[self._found["conn_state"]].count():
            return self.names(frame.head(1)).new_from_index(0, frame.height)
        # A filter may give connections any path, such as `conn-2`.
        path = cell(PATH).cast(pl.String).str.to_lowercase().str.extract(r"^([a-z0-9]+)")
        names = pl.coalesce(
            pl.when(cell("conn_state").is_not_null()).then(pl.lit(CONN)),
            pl.when(path.is_not_null()).then(path.replace_strict(_NAMES, default=OTHER)),
            *(pl.when(cell(field).is_not_null()).then(pl.lit(name)) for field, name in _MARKS.items()),
            # A damaged line among connections must be reported, and not passed over.
            pl.when(self.has_conn & (cell("ts").is_null() | (not self._is_json))).then(pl.lit(CONN)),
            pl.lit(self._unmarked),
        )
        return frame.with_columns(names.alias("#log"))["#log"]
