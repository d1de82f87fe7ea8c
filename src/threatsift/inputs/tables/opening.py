"""Choosing the syntax of a table that is text."""

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.inputs.tables.delimited import DelimitedTable
from threatsift.inputs.tables.interface import MAX_LINE_BYTES, Table
from threatsift.inputs.tables.json_blocks import REMARKS
from threatsift.inputs.tables.json_lines import JsonLinesTable
from threatsift.inputs.tables.layout import find_layout


def is_json_lines(head: bytes) -> bool:
    """Say whether the first line that is no remark opens a JSON object."""
    lines = map(bytes.lstrip, head.lstrip().split(b"\n", 20))
    return next((line for line in lines if line and not line.startswith(REMARKS)), b"").startswith(b"{")


def open_text_table(stream: Stream, counts: ReadCounts) -> Table | None:
    """Open JSON lines or delimited text, or return None if the stream holds neither."""
    head = stream.peek(HEAD_BYTES)
    if is_json_lines(head):
        head = head if b"\n" in head else stream.peek(MAX_LINE_BYTES)  # the first record may hold a whole page
        table = JsonLinesTable(stream, head, counts)
        return table if table.columns else None
    layout = find_layout(head.decode(errors="replace"))
    return DelimitedTable(stream, head, layout, counts) if layout else None
