"""Choosing the table reader for a stream."""

import re
from contextlib import ExitStack

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.logs.access_lines import AccessLines, are_access_lines
from threatsift.inputs.logs.reshaping import reshaped
from threatsift.inputs.logs.wrappers import unwrapped
from threatsift.inputs.logs.zeek.tsv import FIELDS_LINE, ZeekTable
from threatsift.inputs.rows.views import UNSW_RAW_COLUMNS
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.inputs.tables import json_array
from threatsift.inputs.tables.delimited import DelimitedTable
from threatsift.inputs.tables.interface import MAX_LINE_BYTES, Table
from threatsift.inputs.tables.json_lines import REMARKS, JsonLinesTable
from threatsift.inputs.tables.layout import find_layout
from threatsift.inputs.tables.parquet import ParquetTable


def open_table(stream: Stream, counts: ReadCounts, resources: ExitStack) -> Table | None:
    """The table in the stream, or None if it holds none."""
    if stream.peek(4) == b"PAR1":
        return ParquetTable(stream, counts, resources)
    head = stream.peek(HEAD_BYTES)
    if b"\0" in head[:1024]:
        return None
    if json_array.OPENING.match(head):
        stream = Stream(json_array.as_lines(stream))
    stream = reshaped(unwrapped(stream))
    head = stream.peek(HEAD_BYTES)
    lines = map(bytes.lstrip, head.lstrip().split(b"\n", 20))
    if next((line for line in lines if line and not line.startswith(REMARKS)), b"").startswith(b"{"):
        head = head if b"\n" in head else stream.peek(MAX_LINE_BYTES)  # the first record may hold a whole page
        table = JsonLinesTable(stream, head, counts)
        return table if table.columns else None
    if head.lstrip().startswith(b"#") and (fields := FIELDS_LINE.search(head)):
        return ZeekTable(stream, fields[1], counts)
    if are_access_lines(head):
        return AccessLines(stream, head, counts)
    layout = find_layout(head.decode(errors="replace"))
    if layout is None:
        return None
    delimited = DelimitedTable(stream, head, layout, counts)
    if layout.header is None and layout.width == len(UNSW_RAW_COLUMNS) and re.match(rb'\s*"?\d+\.\d+\.\d+\.\d+', head):
        delimited.columns = list(UNSW_RAW_COLUMNS)
    return delimited
