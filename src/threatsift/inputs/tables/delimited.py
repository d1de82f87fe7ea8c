"""CSV and its relatives, read a block at a time."""

import csv
import re
from collections.abc import Iterator, Sequence

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.interface import MAX_LINE_BYTES, Table, find_newline, read_line_blocks, tidy_header
from threatsift.inputs.tables.layout import Layout, split_rows

_LINE = re.compile(rb"[^\r\n]*(\r\n|\r|\n|\Z)")
_TOTALS = re.compile(rb'"?(grand )?(totals?|sum)"?[,;\t|][-\d\s.,;|"e+]*\Z', re.I)


class DelimitedTable(Table):
    """A table of delimited text."""

    container = "csv"

    def __init__(self, stream: Stream, head: bytes, layout: Layout, counts: ReadCounts) -> None:
        super().__init__(counts)
        self.columns = tidy_header(layout.header or [""] * layout.width)
        self.decimal_comma = layout.separator == ";"
        self._header = layout.header
        self._separator = layout.separator
        self._newline = find_newline(head)
        self._stream = stream
        ends = [line.end() for line, _ in zip(_LINE.finditer(head), range(layout.lines_before_data), strict=False)]
        stream.skip(ends[-1] if ends else 0)

    def read_frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        for block in self._read_blocks():
            # A spreadsheet's last row may sum the others, which would look like an enormous flow.
            totals = _TOTALS.match(block, block.rfind(b"\n", 0, len(block) - 1) + 1)
            if totals:
                block = block[: totals.start()]
            block, cut = drop_cut_row(block, self._separator, len(self.columns))
            frame = parse_block(block, self.columns, columns, self._separator)
            frame = self._drop_filler(frame)
            self.counts.records += frame.height
            yield frame
            self.counts.records += bool(totals)
            self.counts.skip("totals or units", bool(totals))
            if cut:
                raise InputError(f"truncated: it ends inside the row after row {self.counts.records:,}")

    def _drop_filler(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Drop empty rows, and the headers that recur where files were joined."""
        titles = [self._header[self.columns.index(name)].strip() if self._header else "" for name in frame.columns]
        cells = [pl.nth(position).str.strip_chars(" \t\r").fill_null("") for position in range(frame.width)]
        if not frame.select(cells[0].is_in(["", titles[0]]).any()).item():
            return frame
        repeated = pl.all_horizontal(cell == title for cell, title in zip(cells, titles, strict=True))
        return frame.filter(~(repeated | pl.all_horizontal(cell == "" for cell in cells)))

    def _read_blocks(self) -> Iterator[bytes]:
        """Yield blocks of whole records, although a quoted cell may hold line breaks."""
        rest = b""
        for lines in read_line_blocks(self._stream, self._newline):
            block = rest + (lines if self._newline == b"\n" else lines.replace(b"\r", b"\n"))
            end = _find_last_record_end(block, self._separator.encode())
            rest = block[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(f"has a quoted cell longer than {MAX_LINE_BYTES >> 20} MB, or an unclosed quote")
            if end:
                yield block[:end]
        if rest:
            raise InputError(f"truncated: the quote in the row after row {self.counts.records:,} is never closed")


def _find_last_record_end(block: bytes, separator: bytes) -> int:
    if b'"' not in block or block.count(b'"') % 2 == 0:
        return len(block)
    end, unbalanced = len(block), True
    while unbalanced:
        quote = block.rindex(b'"', 0, end)
        line_end = block.find(b"\n", quote)
        start = block.rfind(b"\n", 0, quote) + 1
        line = block[start : line_end if line_end >= 0 else None]
        unbalanced ^= line.count(b'"') % 2 == 1
        end = start
    # A quote in the middle of a cell, as in 5" disk, opens nothing.
    return end if line.startswith(b'"') or separator + b'"' in line else len(block)


def drop_cut_row(block: bytes, separator: str, width: int) -> tuple[bytes, bool]:
    """Drop a last line that has no line end and too few cells, and say whether there was one."""
    start = block.rfind(b"\n") + 1
    line = block[start:]
    cut = bool(line.strip()) and b'"' not in line and 0 < line.count(separator.encode()) < width - 1
    return (block[:start], True) if cut else (block, False)


def parse_block(
    block: bytes, names: Sequence[str], wanted: Sequence[str], separator: str, quoted: bool = True
) -> pl.DataFrame:
    """Parse the wanted columns of whole records as text."""
    positions = sorted(names.index(name) for name in wanted)
    schema = {names[position]: pl.String for position in positions}
    if not block.strip():
        return pl.DataFrame(schema=schema)
    quoted = quoted and b'"' in block
    try:
        # Polars takes the width from the first line, so unless that is full it gets one that is.
        is_full = not quoted and block.count(separator.encode(), 0, max(0, block.find(b"\n"))) == len(names) - 1 > 0
        header = b"" if is_full else separator.join(f"c{position}" for position in range(len(names))).encode() + b"\n"
        frame = pl.read_csv(
            header + block,
            has_header=not is_full,
            columns=positions,
            separator=separator,
            quote_char='"' if quoted else None,
            infer_schema=False,
            truncate_ragged_lines=True,
            encoding="utf8" if block.isascii() else "utf8-lossy",
        )
        frame.columns = list(schema)
        lines = block.count(b"\n") + (not block.endswith(b"\n")) if quoted else frame.height
        if frame.height == lines and not (quoted and f'{separator} "'.encode() in block):
            return frame
    except pl.exceptions.PolarsError:
        pass
    # Stray quotes make Polars refuse or join rows; the csv module reads them as spreadsheets do.
    try:
        rows = [
            [cells[position] or None if position < len(cells) else None for position in positions]
            for cells in split_rows(block.decode(errors="replace"), separator)
        ]
    except csv.Error as error:
        raise InputError(f"is not valid CSV: {error}") from None
    return pl.DataFrame(rows, schema=schema, orient="row")
