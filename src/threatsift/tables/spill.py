"""A temporary file for the rows that a scan cannot hold in memory."""

import os
import tempfile
import weakref
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.grouping import keep_latest, take_rows

# Compressing is slow and saves under half of the room, so it begins only when the file is this large.
_UNCOMPRESSED_BYTES = 1 << 29


class Piece(NamedTuple):
    """Where some rows lie in the file, and the earliest and the latest time at which one of them began."""

    offset: int
    size: int
    rows: int
    earliest_us: int
    latest_us: int
    # One row, which has the values of the columns that were not stored because they are the same in every row.
    constants: pl.DataFrame

    def meets(self, span_us: tuple[int, int] | None) -> bool:
        """Tell whether any of its rows may have begun within the span. None stands for all time."""
        return span_us is None or (self.latest_us >= span_us[0] and self.earliest_us < span_us[1])


class SpillFile:
    """The file has no name, so only this process can read it, and it is gone however the process ends."""

    def __init__(self) -> None:
        # A buffer would keep what a full disk refused, and fail again when the file is closed.
        self._file = tempfile.TemporaryFile(prefix="threatsift-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0

    def write(self, rows: pl.DataFrame, shares: Array, span_us: tuple[int, int]) -> dict[int, Piece]:
        """Append the rows, and return for each of their shares the piece by which it can be read again."""
        order, bounds = keep_latest(shares.astype(np.int64), np.arange(rows.height), rows.height)
        # Few logs have every column, or IPv6 addresses, and a column of one value would take as much room as any other.
        varied = take_rows(rows[[column.name for column in rows if _varies(column)] or rows.columns], order)
        # The values are copied, because a row that is cut from the frame would keep its whole columns in memory.
        values = {each.name: [None if each.name in varied else each[0]] for each in rows}
        constants = pl.DataFrame(values, rows.schema)
        return {
            share: Piece(*self._append(varied[first:end]), end - first, *span_us, constants)
            for share, (first, end) in enumerate(pairwise(bounds.tolist()))
            if end > first
        }

    def read(self, piece: Piece) -> pl.DataFrame:
        """Read a piece again. Several threads may do so at once."""
        stored = pl.read_ipc_stream(os.pread(self._file.fileno(), piece.size, piece.offset)).to_dict()
        return pl.DataFrame(
            [
                stored[each.name] if each.name in stored else each.new_from_index(0, piece.rows)
                for each in piece.constants
            ]
        )

    def _append(self, rows: pl.DataFrame) -> tuple[int, int]:
        """Write the rows at the end of the file, and return their offset and their size."""
        stored = rows.write_ipc_stream(None, compression="uncompressed" if self._size < _UNCOMPRESSED_BYTES else "lz4")
        content, size = stored.getbuffer(), 0
        while size < len(content):
            size += os.pwrite(self._file.fileno(), content[size:], self._size + size)
        self._size += size
        return self._size - size, size


def _varies(column: pl.Series) -> bool:
    """Tell whether a column may have more than one value."""
    if column.has_nulls() or not (column.dtype.is_integer() or column.dtype == pl.Boolean):
        return column.count() > 0
    return column.min() != column.max()
