"""A temporary file for the rows that a scan cannot hold in memory."""

import os
import tempfile
import weakref
from typing import NamedTuple

import polars as pl

# To compress takes twice as long as to write, and saves under half of the room. It begins once the file is this large.
_UNCOMPRESSED_BYTES = 1 << 29


class Piece(NamedTuple):
    """Where some rows lie in the file, and the earliest and the latest time at which one of them began."""

    offset: int
    size: int
    rows: int
    earliest_us: int
    latest_us: int
    # The columns of its rows.
    empty: pl.DataFrame

    def meets(self, span_us: tuple[int, int] | None) -> bool:
        """Tell whether any of its rows may have begun within the span. None stands for all time."""
        return span_us is None or (self.latest_us >= span_us[0] and self.earliest_us < span_us[1])


class SpillFile:
    """The file has no name, so only this process can read it, and it is gone however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="threatsift-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0

    def write(self, rows: pl.DataFrame, earliest_us: int, latest_us: int) -> Piece:
        """Append the rows, and return the piece by which they can be read again."""
        # Few logs have every column, and one of nothing but nulls would take as much room as any other.
        known = rows[[column.name for column in rows if column.count()]]
        stored = known.write_ipc_stream(None, compression="uncompressed" if self._size < _UNCOMPRESSED_BYTES else "lz4")
        self._file.seek(self._size)
        size = self._file.write(stored.getbuffer())
        self._file.flush()
        self._size += size
        return Piece(self._size - size, size, rows.height, earliest_us, latest_us, rows.clear())

    def read(self, piece: Piece) -> pl.DataFrame:
        """Read a piece again. Several threads may do so at once."""
        stored = pl.read_ipc_stream(os.pread(self._file.fileno(), piece.size, piece.offset)).to_dict()
        return pl.DataFrame(
            [stored[each.name] if each.name in stored else each.clear(piece.rows) for each in piece.empty]
        )
