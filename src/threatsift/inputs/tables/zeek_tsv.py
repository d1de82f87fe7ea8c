"""Zeek's own tab-separated format, with its `#fields` lines."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.delimited import parse_block, without_cut_row
from threatsift.inputs.tables.interface import Table, distinct_names, line_blocks

FIELDS_LINE = re.compile(rb"^#fields\t(.*)", re.MULTILINE)
_COMMENT = re.compile(rb"\n#[^\n]*")


class ZeekTable(Table):
    container = "tsv"

    def __init__(self, stream: Stream, fields: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream = stream
        self._take_fields(fields)
        self.columns = self._fields

    def _take_fields(self, fields: bytes) -> None:
        self._fields = distinct_names(fields.decode(errors="replace").split())
        # IoT-23 appends its labels with spaces in place of tabs.
        self._spaced = b"   " in fields

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        for block in line_blocks(self._stream):
            # Joined logs may change their fields on the way.
            first, *later = (b"\n" + block).split(b"\n#fields\t")
            yield from self._section(first, columns)
            for section in later:
                fields, newline, rows = section.partition(b"\n")
                self._take_fields(fields)
                yield from self._section(newline + rows, columns, whole=section is not later[-1])

    def _section(self, rows: bytes, columns: Sequence[str], whole: bool = False) -> Iterator[pl.DataFrame]:
        rows = _COMMENT.sub(b"", rows.replace(b"   ", b"\t") if self._spaced else rows)
        rows, cut = (rows, False) if whole else without_cut_row(rows, "\t", len(self._fields))
        present = [name for name in columns if name in self._fields] or self._fields[:1]
        frame = parse_block(rows, self._fields, present, "\t", quoted=False)
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        self.counts.records += frame.height
        absent = (pl.lit(None, pl.String).alias(name) for name in columns if name not in present)
        yield frame.with_columns(absent)
        if cut:
            raise InputError(f"truncated: it ends inside the row after row {self.counts.records:,}")
