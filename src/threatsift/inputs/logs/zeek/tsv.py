"""Zeek's own tab-separated format, with its `#fields` lines."""

import re
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.delimited import parse_block, without_cut_row
from threatsift.inputs.tables.interface import Table, distinct_names, line_blocks

# The field in which JSON logs name themselves. Here it holds what the `#path` line says.
PATH = "_path"
CONN_FIELDS = (
    "ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service", "duration", "orig_bytes",
    "resp_bytes", "conn_state", "local_orig", "local_resp", "missed_bytes", "history", "orig_pkts", "orig_ip_bytes",
    "resp_pkts", "resp_ip_bytes", "tunnel_parents",
)  # fmt: skip
CONN_HEADER = "\t".join(["#fields", *CONN_FIELDS]).encode() + b"\n"
CONN_ROW = re.compile(rb"[\d.]+\tC\w+\t(?:[^\t\n]*\t){9}(?:S[0-3FH]R?|REJ|RST\w+|OTH)\t(?:[TF-]\t){2}")
FIELDS_LINE = re.compile(rb"^[ \t]*#fields\t(.*)", re.MULTILINE)
PATH_LINE = re.compile(rb"#path\t(\S+)")
_INDENT = re.compile(rb"\n[ \t]+")
_HEADER_BYTES = 4096
_COMMENT = re.compile(rb"\n#[^\n]*")


class ZeekTable(Table):
    container = "tsv"
    is_open_ended = True

    def __init__(self, stream: Stream, fields: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream = stream
        # Gets each block and its fields first. What it makes of them is yielded in place of their cells.
        self.shortcut: Callable[[bytes, Sequence[str]], pl.DataFrame | None] = lambda block, fields: None
        self._take_fields(fields)
        self.columns = self._fields
        self.first_path = self._path = _last_path(stream.peek(_HEADER_BYTES).partition(b"#fields\t")[0])

    def _take_fields(self, fields: bytes) -> None:
        self._fields = distinct_names(fields.decode(errors="replace").split())
        # IoT-23 appends its labels with spaces in place of tabs.
        self._spaced = b"   " in fields

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        above = b""
        for block in line_blocks(self._stream, is_dense="conn_state" in self._fields):
            # Most blocks are nothing but rows, and copying one takes as long as parsing it.
            is_indented = _INDENT.search(b"\n" + block[:_HEADER_BYTES])
            if not is_indented and not _has_comment(block):
                yield from self._section(block, columns)
                above = b""
                continue
            block = _INDENT.sub(b"\n", b"\n" + block) if is_indented else b"\n" + block
            # Joined logs may change their fields on the way.
            first, *later = block.split(b"\n#fields\t")
            yield from self._section(first, columns)
            above += first[-_HEADER_BYTES:]
            for section in later:
                self._path, above = _last_path(above), section[-_HEADER_BYTES:]
                fields, newline, rows = section.partition(b"\n")
                self._take_fields(fields)
                yield from self._section(newline + rows, columns, whole=section is not later[-1])
            above = above[-_HEADER_BYTES:]

    def _section(self, rows: bytes, columns: Sequence[str], whole: bool = False) -> Iterator[pl.DataFrame]:
        rows = rows.replace(b"   ", b"\t") if self._spaced else rows
        rows = _COMMENT.sub(b"", rows) if _has_comment(rows) else rows
        rows, cut = (rows, False) if whole else without_cut_row(rows, "\t", len(self._fields))
        if rows and not rows.isspace():
            if (frame := self.shortcut(rows, self._fields)) is None:
                frame = self._cells(rows, columns)
            self.counts.records += frame.height
            yield frame
        if cut:
            raise InputError(f"truncated: it ends inside the row after row {self.counts.records:,}")

    def _cells(self, rows: bytes, columns: Sequence[str]) -> pl.DataFrame:
        present = [name for name in columns if name in self._fields] or self._fields[:1]
        frame = parse_block(rows, self._fields, present, "\t", quoted=False)
        if frame.to_series().has_nulls():
            frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        absent = {name: self._path if name == PATH else None for name in columns if name not in present}
        unset = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        return frame.hstack(
            [(unset.fill_null(value) if value else unset).alias(name) for name, value in absent.items()]
        )


def _has_comment(lines: bytes) -> bool:
    """A search for one byte is much the faster, so it goes first."""
    return b"#" in lines and (lines.startswith(b"#") or b"\n#" in lines)


def _last_path(above_fields: bytes) -> str | None:
    paths = PATH_LINE.findall(above_fields)
    return paths[-1].decode(errors="replace") if paths else None
