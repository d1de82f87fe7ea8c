"""The DNS detector: one finding for each host and tunnel domain, and one for each host with generated names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from threatsift.detectors.dns.bursts import NameThresholds, bursts
from threatsift.detectors.dns.describing import of_burst, of_tunnel
from threatsift.detectors.dns.lookups import Lookups, without_forwarded
from threatsift.detectors.dns.tunnels import tunnels
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch
from threatsift.records.findings import Finding, utc_time
from threatsift.records.state import State

_JUDGE_EVERY_US = 60_000_000
_FORGET_AFTER_US = 24 * 3_600_000_000


class DnsDetector(Detector[EventBatch]):
    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        model.settings(NameThresholds)  # so that a damaged model stops the scan before it starts
        self._seen = Lookups(self.dropped)
        self._judged_us = 0
        self._open: dict[str, Finding] = {}

    def update(self, batch: EventBatch) -> Iterable[Finding]:
        self._seen.update(batch.events)
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        if abs(time_us - self._judged_us) < _JUDGE_EVERY_US:
            return ()
        self._judged_us = time_us
        alerts = {finding.id: finding for finding in self._findings() if finding.alert}
        started = [replace(finding, state="open") for id, finding in alerts.items() if id not in self._open]
        self._open |= alerts
        self._seen.forget(time_us - _FORGET_AFTER_US)
        horizon = utc_time(time_us - _FORGET_AFTER_US)
        over = [id for id, finding in self._open.items() if finding.end and finding.end < horizon]
        return [*started, *map(self._open.pop, over)]

    def snapshot(self) -> State:
        return State(1, {"open": [finding.to_record() for finding in self._open.values()]}, self._seen.tables())

    def merge(self, state: State) -> None:
        state.require(1)
        self._open |= {record["id"]: Finding.from_record(record) for record in state.values["open"]}
        self._seen.merge(state.tables)

    def finish(self) -> Iterable[Finding]:
        found = {finding.id: finding for finding in self._findings() if finding.alert or self.include_all}
        return sorted((self._open | found).values(), key=lambda finding: (-finding.score, finding.id))

    def _findings(self) -> Iterator[Finding]:
        if self._seen.is_too_little() or "sites" not in (tables := self._seen.tables()):
            return
        sites = without_forwarded(tables["sites"], tables.get("resolvers"))
        judged = [("generated names", of_burst, bursts(sites, self.model))]
        if "samples" in tables:
            judged.append(("tunnel", of_tunnel, tunnels(sites, tables["samples"], self.model)))
        for verdict, describe, rows in judged:
            for row in rows.iter_rows(named=True):
                fields, score = describe(row), min(row["strength"] / (1 + row["strength"]), 0.99)
                shown = verdict if score >= self.model.threshold else "below threshold"
                yield self.finding((verdict, fields["subject"], fields.get("peer")), score, verdict=shown, **fields)
