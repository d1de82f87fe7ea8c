"""A bounded count of what was seen, from which each group of rows gives one finding that opens and closes."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from threatsift.detectors.interface import Detector
from threatsift.records.findings import Finding
from threatsift.tables.bounded import Summary, busy_or_new
from threatsift.tables.grouping import Combination

HOST = ("host_high", "host_low")
MOST_ROWS = 200_000
_OVER_AFTER_US = 24 * 3_600_000_000
_CLOSE_EVERY_US = 60_000_000
Row = Mapping[str, Any]


class Tally(Summary):
    """Rows have a `score`. When it is full, the weakest go first, so that scanners cannot push out an infection."""

    def __init__(
        self,
        detector: Detector[Any],
        group: Sequence[str],
        keys: Sequence[str],
        columns: Mapping[str, Combination],
        what: str,
    ) -> None:
        super().__init__([*group, *keys], {"score": "max", **columns}, MOST_ROWS, detector.dropped, what)
        self.detector, self._group = detector, list(group)
        # The groups that a live input has reported as open.
        self.opened = pl.DataFrame()
        self._has_news, self._closed_us = False, 0

    @abstractmethod
    def finding(self, rows: Sequence[Row]) -> Finding:
        """Of one group's rows, the strongest first."""

    def reported(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of the groups that are to be reported."""
        return rows

    def add(self, rows: pl.DataFrame) -> None:
        super().add(rows)
        self._has_news |= rows.height > 0

    def mark_opened(self, groups: pl.DataFrame) -> None:
        if groups.height:
            self.opened = pl.concat([self.opened, groups.select(self._group)], how="diagonal").unique()

    def advance(self, time_us: int) -> Iterator[Finding]:
        if self._has_news:
            self._has_news, rows = False, self.reported(self.settled())
            rows = rows.join(self.opened, self._group, "anti") if self.opened.height else rows
            self.mark_opened(rows)
            yield from (replace(finding, state="open") for finding in self._findings(rows))
        if self and abs(time_us - self._closed_us) >= _CLOSE_EVERY_US:
            self._closed_us, horizon = time_us, time_us - _OVER_AFTER_US
            goes_on = pl.col("last_us").max().over(self._group) >= horizon
            over = self.settled().filter(~goes_on)
            yield from self._findings(self._due(over))
            self.forget(horizon, unless=goes_on)
            if self.opened.height:
                self.opened = self.opened.join(over, self._group, "anti")

    def finish(self) -> Iterator[Finding]:
        return self._findings(self._due(self.settled())) if self else iter(())

    def _due(self, rows: pl.DataFrame) -> pl.DataFrame:
        """What was opened is also closed, whatever has come to light since."""
        groups = pl.concat([self.reported(rows).select(self._group), self.opened], how="diagonal")
        return self.rescored(rows).join(groups, self._group, "semi")

    def rescored(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows

    def _findings(self, rows: pl.DataFrame) -> Iterator[Finding]:
        strongest = ["score", "count", *self._keys]
        groups: dict[tuple[object, ...], list[Row]] = {}
        for row in rows.sort(strongest, descending=True).iter_rows(named=True):
            groups.setdefault(tuple(row[key] for key in self._group), []).append(row)
        return map(self.finding, groups.values())

    def _most_useful(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = busy_or_new(rows, MOST_ROWS, len(rows))
        return rows.sort("score", descending=True, maintain_order=True).head(MOST_ROWS)
