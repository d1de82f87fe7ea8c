"""Choosing the table reader for a stream."""

import codecs
import re
from contextlib import ExitStack

from threatsift.inputs.interface import Tally
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.delimited import DelimitedTable
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.json_lines import JsonLinesTable
from threatsift.inputs.tables.layout import find_layout
from threatsift.inputs.tables.parquet import ParquetTable
from threatsift.inputs.tables.views import UNSW_RAW_COLUMNS
from threatsift.inputs.tables.zeek_tsv import FIELDS_LINE, ZeekTable

HEAD_BYTES = 256 << 10


def open_table(stream: Stream, tally: Tally, resources: ExitStack) -> Table | None:
    """The table in the stream, or None if it holds none."""
    if stream.peek(4) == b"PAR1":
        return ParquetTable(stream, tally, resources)
    if stream.peek(3) == codecs.BOM_UTF8:
        stream.skip(3)
    head = stream.peek(HEAD_BYTES)
    if b"\0" in head[:1024]:
        return None
    if head.lstrip().startswith(b"{"):
        table = JsonLinesTable(stream, head, tally)
        return table if table.columns else None
    if head.lstrip().startswith(b"#") and (fields := FIELDS_LINE.search(head)):
        return ZeekTable(stream, fields[1], tally)
    layout = find_layout(head.decode(errors="replace"))
    if layout is None:
        return None
    delimited = DelimitedTable(stream, head, layout, tally)
    if layout.header is None and layout.width == len(UNSW_RAW_COLUMNS) and re.match(rb'\s*"?\d+\.\d+\.\d+\.\d+', head):
        delimited.columns = list(UNSW_RAW_COLUMNS)
    return delimited
