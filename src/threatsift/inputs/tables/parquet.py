"""Parquet files, whose cells keep their types."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.interface import Table, distinct_names

_BATCH_CELLS = 4_000_000


class ParquetTable(Table):
    container = "parquet"

    def __init__(self, stream: Stream, counts: ReadCounts, resources: ExitStack) -> None:
        super().__init__(counts)
        path = stream.path or _spooled(stream, resources)
        with _explained():
            self._scan = pl.scan_parquet(path.absolute(), glob=False)
            self._stored_names = self._scan.collect_schema().names()
        self.columns = distinct_names(self._stored_names)

    def frames(self, columns: Sequence[str], large_cells: bool = False) -> Iterator[pl.DataFrame]:
        scan = self._scan.select(pl.nth(self.columns.index(name)).alias(name) for name in columns)
        rows = 256 if large_cells else min(200_000, _BATCH_CELLS // len(columns))
        with _explained():
            for frame in scan.collect_batches(chunk_size=rows):
                self.counts.records += frame.height
                yield frame


def _spooled(stream: Stream, resources: ExitStack) -> Path:
    """Parquet is read from its end, so a piped or compressed one goes to a file first."""
    path = Path(resources.enter_context(tempfile.TemporaryDirectory())) / "table.parquet"
    with path.open("wb") as file:
        file.writelines(iter(stream.read, b""))
    return path


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"the Parquet file is truncated or corrupt ({str(error).splitlines()[0]})") from None
