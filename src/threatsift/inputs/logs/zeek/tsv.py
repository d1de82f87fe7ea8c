"""Zeek's own tab-separated format, with its `#fields` lines."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.delimited import drop_cut_row, parse_block
from threatsift.inputs.tables.interface import Table, read_line_blocks, tidy_header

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
_COMMENT = re.compile(rb"(?:\n#[^\n]*)++\n?")


class Section(NamedTuple):
    """Rows without comments that share one header."""

    rows: bytes
    fields: list[str]
    path: str | None


class ZeekTable(Table):
    """A table in Zeek's own format, whose columns may change with each `#fields` line."""

    container = "tsv"
    is_open_ended = True

    def __init__(self, stream: Stream, fields: bytes, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream = stream
        self._take_fields(fields)
        self.columns = self._fields
        self.first_path = self._path = _find_last_path(stream.peek(_HEADER_BYTES).partition(b"#fields\t")[0])

    def _take_fields(self, fields: bytes) -> None:
        self._fields = tidy_header(fields.decode(errors="replace").split())
        # IoT-23 appends its labels with spaces in place of tabs.
        self._spaced = b"   " in fields

    def read_frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        return (self.parse(section, columns) for section in self.read_sections())

    def read_sections(self) -> Iterator[Section]:
        """Stream the rows unparsed. Whoever parses them counts them."""
        above = b""
        for block in read_line_blocks(self._stream, is_dense="conn_state" in self._fields):
            # Most blocks are nothing but rows, and copying one takes as long as parsing it.
            is_indented = _INDENT.search(b"\n" + block[:_HEADER_BYTES])
            if not is_indented and not _has_comment(block):
                yield from self._clean(block)
                above = b""
                continue
            block = _INDENT.sub(b"\n", b"\n" + block) if is_indented else b"\n" + block
            # Joined logs may change their fields on the way.
            first, *later = block.split(b"\n#fields\t")
            yield from self._clean(first, is_whole=bool(later))
            above += first[-_HEADER_BYTES:]
            for section in later:
                self._path, above = _find_last_path(above), section[-_HEADER_BYTES:]
                fields, newline, rows = section.partition(b"\n")
                self._take_fields(fields)
                yield from self._clean(newline + rows, is_whole=section is not later[-1])
            above = above[-_HEADER_BYTES:]

    def _clean(self, rows: bytes, is_whole: bool = False) -> Iterator[Section]:
        """Yield the rows without their comments, and then raise an error if the last was cut."""
        rows = rows.replace(b"   ", b"\t") if self._spaced else rows
        rows = _COMMENT.sub(b"\n", rows) if _has_comment(rows) else rows
        rows, is_cut = (rows, False) if is_whole else drop_cut_row(rows, "\t", len(self._fields))
        if rows and not rows.isspace():
            yield Section(rows, self._fields, self._path)
        if is_cut:
            raise InputError(f"truncated: it ends inside the row after row {self.counts.records:,}")

    def parse(self, section: Section, columns: Sequence[str]) -> pl.DataFrame:
        """Parse these columns of a section as text, with nulls for those that its log lacks, and count its rows."""
        present = [name for name in columns if name in section.fields] or section.fields[:1]
        frame = parse_block(section.rows, section.fields, present, "\t", quoted=False)
        if frame.to_series().has_nulls():
            frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        self.counts.records += frame.height
        absent = {name: section.path if name == PATH else None for name in columns if name not in present}
        unset = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        return frame.hstack(
            [(unset.fill_null(value) if value else unset).alias(name) for name, value in absent.items()]
        )


def _has_comment(lines: bytes) -> bool:
    """Say whether a line begins with `#`. A search for one byte is much the faster, so it goes first."""
    return b"#" in lines and (lines.startswith(b"#") or b"\n#" in lines)


def _find_last_path(above_fields: bytes) -> str | None:
    paths = PATH_LINE.findall(above_fields)
    return paths[-1].decode(errors="replace") if paths else None
