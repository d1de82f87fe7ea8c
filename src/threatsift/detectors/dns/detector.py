"""The DNS detector: one finding for each host and tunnel domain, and one for each host with generated names."""

from collections.abc import Iterable, Iterator

from threatsift.detectors._shared.open_alerts import OpenAlerts
from threatsift.detectors.dns.bursts import NameThresholds, bursts
from threatsift.detectors.dns.describing import of_burst, of_tunnel
from threatsift.detectors.dns.lookups import Lookups, without_forwarded
from threatsift.detectors.dns.tunnels import tunnels
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State


class DnsDetector(Detector[EventBatch]):
    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        model.settings(NameThresholds)  # so that a damaged model stops the scan before it starts
        self._seen = Lookups(self.dropped)
        self._alerts = OpenAlerts()

    def update(self, batch: EventBatch) -> Iterable[Finding]:
        self._seen.update(batch.events)
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        return self._alerts.advance(time_us, self._seen.forget, self._findings)

    def snapshot(self) -> State:
        return State(1, {"open": self._alerts.records()}, self._seen.tables())

    def merge(self, state: State) -> None:
        state.require(1)
        self._alerts.merge(state.values["open"])
        self._seen.merge(state.tables)

    def finish(self) -> Iterable[Finding]:
        found = (finding for finding in self._findings() if finding.alert or self.include_all)
        return sorted(self._alerts.finish(found), key=lambda finding: (-finding.score, finding.id))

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
