"""The DNS detector: one finding for each host and suspect domain, and one for each host with generated names."""

from collections.abc import Iterable, Iterator

from threatsift.detectors.dns import lookalikes
from threatsift.detectors.dns.bursts import NameThresholds, find_bursts
from threatsift.detectors.dns.describing import describe_burst, describe_tunnel
from threatsift.detectors.dns.lookups import TABLES, drop_forwarded, record_lookups
from threatsift.detectors.dns.tunnels import find_tunnels
from threatsift.detectors.interface import Context
from threatsift.detectors.table_detector import TableDetector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch
from threatsift.records.findings import Finding
from threatsift.tables.windows import Window


class DnsDetector(TableDetector[EventBatch]):
    """The detector of DNS tunnels, generated names and look-alikes of the user's own domains."""

    tables = TABLES | lookalikes.TABLES

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        model.read_parameters(NameThresholds)  # so that a damaged model stops the scan before it starts

    def update(self, batch: EventBatch) -> Iterable[Finding]:
        record_lookups(self.evidence, batch.events)
        lookalikes.record_lookalikes(self.evidence, batch.events, self.context.settings.own_domain)
        return ()

    def judge(self, window: Window, include_all: bool) -> Iterable[Finding]:
        least = -1 if include_all else self.least_score
        found = (finding for finding in self._find_suspects(window) if finding.alert or finding.score > least)
        return sorted(found, key=lambda finding: (-finding.score, finding.id))

    def _find_suspects(self, window: Window) -> Iterator[Finding]:
        for score, fields in lookalikes.find_lookalikes(window):
            # The user named the domain, so this alerts whatever the model's threshold is.
            identity = ("look-alike", fields["subject"], fields["peer"])
            yield self.finding(identity, max(score, self.model.threshold), verdict="look-alike", **fields)
        if window["sites"].is_empty():
            return
        sites = drop_forwarded(window["sites"], window["resolvers"])
        judged = [("generated names", describe_burst, find_bursts(sites, self.model))]
        if window["samples"].height:
            judged.append(("tunnel", describe_tunnel, find_tunnels(sites, window["samples"], self.model)))
        for verdict, describe, rows in judged:
            for row in rows.iter_rows(named=True):
                fields, score = describe(row), min(row["strength"] / (1 + row["strength"]), 0.99)
                shown = verdict if score >= self.model.threshold else "below threshold"
                yield self.finding((verdict, fields["subject"], fields.get("peer")), score, verdict=shown, **fields)
