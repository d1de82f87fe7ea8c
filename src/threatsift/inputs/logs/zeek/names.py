"""Which of Zeek's logs each row of a table belongs to. One stream may hold them all."""

import re

import polars as pl

from threatsift.inputs.logs.zeek.tsv import CONN_FIELDS, PATH, ZeekTable
from threatsift.inputs.tables.interface import Table
from threatsift.records.needs import make_column_key

CONN, OTHER = "conn", "other"
# Fields that give a row's log away where it has no path. The first that is set decides.
_MARKS = {
    "orig_pkts": CONN, "client_initial_dcid": "quic", "client_protocol": "quic", "trans_id": "dns", "call_id": "sip",
    "request_body_len": "http", "established": "ssl", "certificate.serial": "x509", "auth_attempts": "ssh",
    "note": "notice", "msg_types": "dhcp", "seen_bytes": "files", "notice": "weird", "request_type": "kerberos",
    "named_pipe": "dce_rpc", "endpoint": "dce_rpc", "share_type": "smb_mapping", "times.modified": "smb_files",
    "prev_name": "smb_files", "size": "smb_files", "server_nb_computer_name": "ntlm", "domainname": "ntlm",
    # Logs that were slimmed keep at least the field for which they are read.
    "query": "dns", "uri": "http", "server_name": "ssl", "auth_success": "ssh", "certificate.subject": "x509",
    "history": CONN,
}  # fmt: skip
_NAMES = {name: name for name in _MARKS.values()}
_CONN_ONLY = ("conn_state", "orig_pkts", "orig_bytes")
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
# The only field of loaded_scripts.log, which has no time.
_SCRIPT = "name"
_EVIDENCE_FIELD = re.compile(r"port|_p$|bytes|p(ac)?ke?ts|query|ur[il]|domain|server", re.IGNORECASE)


def is_zeek(table: Table) -> bool:
    """Say whether the table begins with one of the logs that Zeek itself writes."""
    if table.find("id.orig_h"):
        return True
    if table.find(*_CONN_ONLY):  # a conn log whose addresses were renamed
        return False
    if isinstance(table, ZeekTable):
        return table.first_path not in (None, CONN) or bool(table.find(*_OTHER_MARKS))
    is_small = table.container == "json" and any(set(table.columns) <= fields for fields in _SMALL_LOGS)
    return PATH in table.columns or bool(table.find("ts") and (is_small or table.find(*_OTHER_MARKS)))


def is_package_log(table: Table) -> bool:
    """Say whether a table looks like the JSON log of a Zeek package, with no field that a detector could use.

    Ask only of a table that no dialect fits. Zeek writes `ts` first.
    """
    is_zeeks = table.container == "json" and table.columns[0] == "ts" and not table.find(*_CONN_ONLY)
    return is_zeeks and not any(map(_EVIDENCE_FIELD.search, table.columns))


class ZeekLogs:
    """Tells the rows of a table apart by their log. The table's frames must include `columns`."""

    def __init__(self, table: Table) -> None:
        found = {field: table.choose_column(field) for field in ("ts", "conn_state", _SCRIPT, *_MARKS)}
        found[PATH] = PATH if table.is_open_ended or PATH in table.columns else None
        self._found = {field: name for field, name in found.items() if name}
        self.columns = list(self._found.values())
        only_conn_fields = set(map(make_column_key, table.columns)) <= set(map(make_column_key, CONN_FIELDS))
        # Whether its first rows are connections.
        self.has_conn = only_conn_fields or bool(table.find(*_CONN_ONLY))
        # Where every connection has a state, a record without one is of some other log.
        is_marked = table.is_open_ended and table.find("conn_state")
        self._unmarked = CONN if self.has_conn and not is_marked else OTHER
        self._is_json = table.container == "json"
        self._is_tsv = isinstance(table, ZeekTable)

    def name_rows(self, frame: pl.DataFrame) -> pl.Series:
        """Return the name of each row's log, such as `conn` or `dns`, or `other`."""

        def read_cell(field: str) -> pl.Expr:
            return pl.col(self._found[field]) if field in self._found else pl.lit(None, pl.String)

        if "conn_state" in self._found and not frame[self._found["conn_state"]].has_nulls():
            return pl.repeat(CONN, frame.height, eager=True)
        # A block of Zeek's own format is all of one log, so its first row stands for the rest.
        if self._is_tsv and frame.height > 1 and frame[PATH][0] and not frame[self._found["conn_state"]].count():
            return self.name_rows(frame.head(1)).new_from_index(0, frame.height)
        # A filter may give connections any path, such as `conn-2`.
        path = read_cell(PATH).cast(pl.String).str.to_lowercase().str.extract(r"^((?:smb_|dce_)?[a-z0-9]+)")
        names = pl.coalesce(
            pl.when(read_cell("conn_state").is_not_null()).then(pl.lit(CONN)),
            pl.when(path.is_not_null()).then(path.replace_strict(_NAMES, default=OTHER)),
            *(pl.when(read_cell(field).is_not_null()).then(pl.lit(name)) for field, name in _MARKS.items()),
            pl.when(read_cell(_SCRIPT).is_not_null() & read_cell("ts").is_null()).then(pl.lit(OTHER)),
            # A damaged line among connections must be reported, and not passed over.
            pl.when(self.has_conn & (read_cell("ts").is_null() | (not self._is_json))).then(pl.lit(CONN)),
            pl.lit(self._unmarked),
        )
        return frame.with_columns(names.alias("#log"))["#log"]
