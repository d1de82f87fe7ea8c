"""Parquet files, whose cells keep their types."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream, open_as_file
from threatsift.inputs.tables.interface import Table, tidy_header

_BATCH_CELLS = 4_000_000


class ParquetTable(Table):
    """A table in a Parquet file."""

    container = "parquet"

    def __init__(self, stream: Stream, counts: ReadCounts, resources: ExitStack) -> None:
        super().__init__(counts)
        path = open_as_file(stream, resources)
        with _explain_errors():
            self._scan = pl.scan_parquet(path.absolute(), glob=False)
            self._stored_names = self._scan.collect_schema().names()
        self.columns = tidy_header(self._stored_names)

    def read_frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        scan = self._scan.select(pl.nth(self.columns.index(name)).alias(name) for name in columns)
        rows = 256 if large_cells else min(200_000, _BATCH_CELLS // len(columns))
        with _explain_errors():
            for frame in scan.collect_batches(chunk_size=rows):
                self.counts.records += frame.height
                yield frame


@contextmanager
def _explain_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"the Parquet file is truncated or corrupt ({str(error).splitlines()[0]})") from None
