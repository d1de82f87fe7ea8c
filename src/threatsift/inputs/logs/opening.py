"""Opening a stream as a table, whichever vendor's syntax it has, and finding the dialect that knows its columns."""

import re
from contextlib import ExitStack

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.logs.argus import text as argus_text
from threatsift.inputs.logs.argus.dialect import Argus
from threatsift.inputs.logs.cicflowmeter import CicFlowMeter
from threatsift.inputs.logs.clouds import aws, azure_json
from threatsift.inputs.logs.clouds.dialects import Azure, Gcp
from threatsift.inputs.logs.described.reader import LineLog
from threatsift.inputs.logs.described.recognising import find_line_log
from threatsift.inputs.logs.described.windows_events import put_events_on_lines
from threatsift.inputs.logs.goflow2 import Goflow2
from threatsift.inputs.logs.interface import Dialect, Log
from threatsift.inputs.logs.nfdump import dialect as nfdump
from threatsift.inputs.logs.plain import Plain
from threatsift.inputs.logs.reading import FlowLog
from threatsift.inputs.logs.suricata.dialect import Eve
from threatsift.inputs.logs.wireshark.dialect import PacketList, Wireshark
from threatsift.inputs.logs.wrappers import open_envelopes, unwrap_rows
from threatsift.inputs.logs.zeek.dialect import Zeek
from threatsift.inputs.logs.zeek.log import ZeekLog
from threatsift.inputs.logs.zeek.names import is_zeek
from threatsift.inputs.logs.zeek.tsv import FIELDS_LINE, ZeekTable
from threatsift.inputs.rows.views import UNSW_RAW_COLUMNS
from threatsift.inputs.streams import HEAD_BYTES, Stream, drop_inner_marks
from threatsift.inputs.tables import json_array
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.opening import is_json_lines, open_text_table
from threatsift.inputs.tables.parquet import ParquetTable
from threatsift.records.settings import Settings

# They are tried in this order.
_DIALECTS: tuple[type[Dialect], ...] = (
    Eve, Argus, nfdump.Nfdump, nfdump.NfdumpNamed, nfdump.NfdumpJson, Goflow2, aws.Aws, Gcp, Azure, CicFlowMeter,
    Wireshark,
)  # fmt: skip
_OPENING_BYTES = 8192
_BEGINS_WITH_ADDRESS = re.compile(rb'\s*"?\d+\.\d+\.\d+\.\d+')
_ROLE_WORDS = {"start": "a start time", "src": "a source address", "dst": "a destination address"}


def open_log(stream: Stream, settings: Settings, counts: ReadCounts, resources: ExitStack) -> LineLog | Table | None:
    """Open the lines that a description fits, or else the table in the stream. Return None if it holds neither."""
    if stream.peek(4) == b"PAR1":
        return ParquetTable(stream, counts, resources)
    head = stream.peek(HEAD_BYTES)
    if b"\0" in head[:1024]:
        return None
    stream = drop_inner_marks(stream)
    if json_array.OPENING.match(head):
        stream = Stream(json_array.convert_to_lines(stream))
    inner = put_events_on_lines(open_envelopes(stream))
    return find_line_log(inner, settings, counts) or _open_table(unwrap_rows(inner, inner is not stream), counts)


def _open_table(stream: Stream, counts: ReadCounts) -> Table | None:
    stream = _convert_syntax(stream)
    head = stream.peek(HEAD_BYTES)
    if head.lstrip().startswith(b"#") and not is_json_lines(head):
        fields = FIELDS_LINE.search(head)
        if fields:
            return ZeekTable(stream, fields[1], counts)
    table = open_text_table(stream, counts)
    if table and len(table.columns) == len(UNSW_RAW_COLUMNS) and _BEGINS_WITH_ADDRESS.match(head):
        table.columns = list(UNSW_RAW_COLUMNS)
    return table


def _convert_syntax(stream: Stream) -> Stream:
    """Rewrite a log that is a table in all but its syntax as delimited text or JSON lines."""
    head = stream.peek(_OPENING_BYTES)
    if azure_json.OPENING.match(head):
        return Stream(azure_json.convert_to_csv(stream))
    if nfdump.JSON_OPENING.match(head):
        return Stream(nfdump.unify_address_keys(stream))
    header = argus_text.HEADER.search(head)
    if header:
        return Stream(argus_text.convert_to_tsv(stream, header))
    return aws.convert_to_csv(stream, head) or stream


def find_vendor_log(table: Table, settings: Settings) -> Log | None:
    """Return the table as the log of the vendor whose columns it has, if there is one."""
    if is_zeek(table):
        zeek = Zeek(table, settings)
        if not zeek.list_missing_roles():
            return ZeekLog(table, zeek)
    for dialect in (each(table, settings) for each in _DIALECTS):
        if not dialect.list_missing_roles():
            return PacketList(table, dialect) if isinstance(dialect, Wireshark) else FlowLog(table, dialect)
    return None


def find_plain_log(table: Table, settings: Settings) -> Log | None:
    """Return the table as a log if it has a time and two addresses under ordinary names."""
    dialect = Plain(table, settings)
    return None if dialect.list_missing_roles() else FlowLog(table, dialect)


def explain_refusal(table: Table) -> str:
    """Say why a table that no dialect fits cannot be read as flows."""
    missing = ", ".join(_ROLE_WORDS[role] for role in Plain(table, Settings()).list_missing_roles())
    return f"is of an unknown format: no model knows its columns, and as a table of flows it lacks {missing}"
