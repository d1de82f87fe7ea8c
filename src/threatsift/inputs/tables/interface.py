"""What every table format offers, and how columns are found by name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import polars as pl

from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.records.needs import make_column_key

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 32 << 20
MAX_COLUMNS = 10_000


class Table(ABC):
    """Rows with named columns. Cells of text formats stay text, so that no guess loses a value."""

    container: str
    columns: list[str]
    # Whether a comma in a number, where nothing else decides, is the decimal mark.
    decimal_comma = False
    # Whether later rows may have fields that the first lack. `read_frames` then takes any name.
    is_open_ended = False
    # Set by a reader that takes columns of any type. A format that tells numbers from text may then give numbers.
    keeps_types = False

    def __init__(self, counts: ReadCounts) -> None:
        self.counts = counts

    def find(self, *spellings: str) -> str | None:
        """Find the column that has the first of these names, however it is cased and punctuated."""
        names = _index_by_key(tuple(self.columns))
        return next((names[key] for key in map(make_column_key, spellings) if key in names), None)

    def choose_column(self, name: str) -> str | None:
        """Return the name to ask `read_frames` for, or None if no row can have this field."""
        found = self.find(name)
        if found == f"_{name}" == "_path":  # the name of a Zeek log, which may have a field `path` too
            found = name if name in self.columns else None
        if found or not self.is_open_ended:
            return found
        # Zeek can be set to write underscores for the dots in all of its field names.
        return name.replace(".", "_") if "id_orig_h" in self.columns else name

    def read_texts(self, frame: pl.DataFrame, *spellings: str) -> pl.Series:
        """Return a column of one of this table's frames as text, which is empty where it is missing."""
        name = self.find(*spellings)
        if not name or frame[name].dtype.is_nested():
            return pl.repeat("", frame.height, eager=True)
        return frame[name].cast(pl.String, strict=False).fill_null("")

    def find_first_row(self, frame: pl.DataFrame) -> int:
        """Return the number, counted from 1, of the first row of the frame that `read_frames` has just given."""
        return self.counts.records - frame.height + 1

    @abstractmethod
    def read_frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        """Stream these columns once, counting the rows. `large_cells` warns of whole documents."""


@lru_cache(16)
def _index_by_key(columns: tuple[str, ...]) -> dict[str, str]:
    return {make_column_key(name): name for name in reversed(columns)}


def tidy_header(header: Iterable[str]) -> list[str]:
    """Tidy a header: trim names, name the nameless, and number repeats as pandas does."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = base = cell.strip() or f"Unnamed: {position}"
        repeat = 0
        while name in names:
            repeat += 1
            name = f"{base}.{repeat if repeat < 10 else position}"
        names[name] = None
        if position == MAX_COLUMNS:
            raise UnknownFormatError(f"is no table, or has more than {MAX_COLUMNS:,} columns")
    return list(names)


def find_newline(head: bytes) -> bytes:
    """Return the byte that ends the lines of a text, which is a carriage return only on old Macs."""
    return b"\n" if b"\n" in head or b"\r" not in head else b"\r"


def split_lines(block: bytes) -> pl.Series:
    """Split text into lines, without their line ends."""
    if b"\n" not in block:
        block = block.replace(b"\r", b"\n")
    try:
        return pl.read_lines(block).to_series()
    except pl.exceptions.ComputeError:
        return pl.read_lines(block.decode(errors="replace").encode()).to_series()


def split_text(text: str, count: int) -> pl.Series:
    """Split a text that has this many cells between NUL characters."""
    # Polars splits faster than Python, but takes as long to begin as Python does for a few thousand.
    cells: pl.Series = pl.Series(text.split("\0")) if count < 2000 else pl.Series([text]).str.split("\0")[0]
    return cells


def join_lines(lines: pl.Series) -> bytes:
    """Join lines into text, in which each has its line end."""
    return bytes(lines.extend_constant("", 1).str.join("\n").cast(pl.Binary).item())


def read_line_blocks(stream: Stream, newline: bytes = b"\n", is_dense: bool = False) -> Iterator[bytes]:
    """Yield large pieces of the stream that end at line ends. Only the last may lack one.

    Where rows are short and every field is read, `is_dense` halves the pieces, and so the memory of their batches.
    """
    # Each byte is copied once, since copying takes as long as parsing.
    pieces: list[bytes | memoryview] = []
    size = unended = 0
    try:
        while piece := stream.read():
            end = piece.rfind(newline) + 1
            size, unended = size + len(piece), len(piece) - end if end else unended + len(piece)
            if end and size >= (BLOCK_BYTES // 2 if is_dense else BLOCK_BYTES):
                yield b"".join([*pieces, memoryview(piece)[:end]])
                pieces, size, piece = [], unended, piece[end:]
            pieces.append(piece)
            if unended > MAX_LINE_BYTES:
                raise InputError(f"has a line longer than {MAX_LINE_BYTES >> 20} MB")
    except InputError:
        if size > unended:
            yield b"".join(pieces)[: size - unended]
        raise
    if size:
        yield b"".join(pieces)
