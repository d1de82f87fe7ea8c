"""The detectors of traffic. Their tables hold only what matched, so the lists may change between two batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import polars as pl

from threatsift._util.phrases import format_count
from threatsift._util.times import MINUTE_US
from threatsift.detectors.intel import listed, sensors, volumes
from threatsift.detectors.intel.matching import find_contacts
from threatsift.detectors.interface import Context
from threatsift.detectors.table_detector import TableDetector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.tables.table import Table, Totals
from threatsift.tables.windows import Window

col = pl.col


class SensorDetector(TableDetector[FlowBatch | EventBatch]):
    """The detector that passes on other sensors' reports. Under `watch`, it judges as soon as something is new."""

    tables: ClassVar[Mapping[str, Table]] = {"alerts": sensors.TABLE}
    longest_window_hours = None
    can_wait = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        # The earliest time among the rows that have not been judged. None if there are no such rows.
        self._news_us: int | None = 0
        self._aged_us = 0
        self._notes: dict[str, str] = {}

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if isinstance(batch, EventBatch) and batch.kind == "alerts":
            self._record("alerts", sensors.extract_alerts(batch.events))
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        if self._news_us is None and abs(time_us - self._aged_us) < MINUTE_US:
            return ()
        found = super().advance(time_us)
        self._news_us, self._aged_us = None, time_us
        return found

    def finish(self) -> Iterable[Finding]:
        self._news_us = 0
        return super().finish()

    def judge(self, window: Window, include_all: bool) -> Iterator[Finding]:
        if self._news_us is None or window["alerts"].is_empty():
            return
        count = format_count(int(window["alerts"]["count"].sum()), "alert")
        self._notes.setdefault("alerts", f"{count} of other sensors served only as supporting evidence")
        for rows in self._group_news(window["alerts"], sensors.TABLE):
            identity, score, fields = sensors.describe_alerts(rows)
            yield self.finding(identity, score, **fields)

    def list_notes(self) -> list[str]:
        if self.include_all or self.context.is_live:
            return []
        return [f"{note}, which --all lists" for note in self._notes.values()]

    def _record(self, name: str, rows: pl.DataFrame) -> None:
        if rows.height:
            if "count" in rows:  # it comes from the history, and has been added up there
                self.evidence.merge({name: rows.rename({"time_us": "first_us"})})
            else:
                self.evidence.add(name, rows)
            earliest_us = int(rows["time_us"].to_numpy().min())
            self._news_us = earliest_us if self._news_us is None else min(earliest_us, self._news_us)

    def _group_news(self, rows: pl.DataFrame, table: Totals) -> Iterable[Sequence[Mapping[str, Any]]]:
        """Return the rows of each group that has changed since it was last judged, the strongest row first."""
        if self._news_us:
            rows = rows.filter(col("last_us").max().over(table.group) >= self._news_us)
        groups: dict[tuple[object, ...], list[Mapping[str, Any]]] = {}
        for row in rows.sort("score", "count", *table.keys, descending=True).iter_rows(named=True):
            groups.setdefault(tuple(row[key] for key in table.group), []).append(row)
        return groups.values()


class ListDetector(SensorDetector):
    """The detector that also matches the traffic against the user's lists."""

    tables: ClassVar[Mapping[str, Table]] = {
        **SensorDetector.tables,
        "listed": listed.TABLE,
        "transfers": volumes.TABLE,
    }
    needs_lone_packets = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        # The hosts that have met a listed name, by the low halves of their addresses.
        self._named_hosts = pl.Series(dtype=pl.UInt64)
        self._has_new_volumes = False

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        for contacts in find_contacts(batch, self.context.indicators()):
            self._record("listed", contacts.with_columns(score=listed.SCORE))
        if isinstance(batch, FlowBatch) and "domain" in self.context.indicators().kinds and "count" not in batch.flows:
            self.evidence.add("transfers", volumes.extract_connections(batch.flows))
            if batch.flows["src_low"].is_in(self._named_hosts.implode()).any():
                self._has_new_volumes = True
        return super().update(batch)

    def advance(self, time_us: int) -> Iterable[Finding]:
        if self._has_new_volumes and abs(time_us - self._aged_us) >= MINUTE_US:
            self._news_us, self._has_new_volumes = 0, False
        return super().advance(time_us)

    def judge(self, window: Window, include_all: bool) -> Iterator[Finding]:
        yield from super().judge(window, include_all)
        if self._news_us is None or window["listed"].is_empty():
            return
        contacts = volumes.add_volumes(listed.excuse_resolvers(window["listed"]), window, self.context.indicators())
        self._named_hosts = contacts.filter(kind="domain")["host_low"].unique()
        is_alert = col("score").max().over(listed.TABLE.group) >= self.model.threshold
        if weak := contacts.filter(~is_alert).n_unique(listed.TABLE.group):
            self._notes.setdefault(
                "listed", f"intel made no alert of {format_count(weak, 'weak contact')}, such as inbound probes"
            )
        for rows in self._group_news(contacts.filter(is_alert | self.include_all), listed.TABLE):
            identity, score, fields = listed.describe_contacts(rows)
            yield self.finding(identity, score, **fields)
