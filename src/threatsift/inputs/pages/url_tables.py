"""URLs in a table's column."""

from collections.abc import Iterator

import polars as pl

from threatsift.inputs.pages.urls import URL_COLUMNS, Urls, read_entries
from threatsift.inputs.table_reader import TableReader
from threatsift.inputs.tables.interface import Table
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs, Offer
from threatsift.records.settings import Settings


class UrlTable(TableReader):
    """A table with a column of URLs. A model of its other columns can still be given."""

    def __init__(self, table: Table, settings: Settings) -> None:
        super().__init__(table, None, settings)
        self._urls = Urls(self._read_frames(), f"urls-{table.container}", "row", settings, table.counts)

    @staticmethod
    def fits(table: Table) -> bool:
        return bool(table.find(*URL_COLUMNS))

    def offer(self) -> Offer:
        rows = super().offer()
        return Offer(self._urls.format, (*self._urls.kinds, "rows"), rows.columns, rows.views)

    def read(self, needs: Needs) -> Iterator[Batch]:
        if needs.rows and "urls" in needs.kinds:
            self.table.counts.note("its rows were judged, but not its URLs; for those, use --detector url")
        return super().read(needs) if needs.rows else self._urls.read(needs)

    def _read_frames(self) -> Iterator[pl.DataFrame]:
        column, counts = str(self.table.find(*URL_COLUMNS)), self.table.counts
        for frame in self.table.read_frames([column]):
            entries = read_entries(self.table.read_texts(frame, column), self.table.find_first_row(frame))
            counts.skip("no URL", frame.height - entries.height)
            yield entries
