"""The detector of application floods, and the one that runs it beside the detector of packet floods."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from threatsift.detectors.ddos.application import connections, events, rules
from threatsift.detectors.ddos.application.blocking import add_rule
from threatsift.detectors.ddos.application.counts import SLOT_US, TARGET, Tallies
from threatsift.detectors.ddos.application.describing import described
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch, PacketBatch
from threatsift.records.findings import Finding, utc_time
from threatsift.records.state import State

Traffic = PacketBatch | FlowBatch | EventBatch
_MOST_ROWS, _MOST_LIVE_ROWS, _MOST_WAITING = 400_000, 100_000, 65_536
_JUDGE_EVERY_US = SLOT_US // 2
_QUIET_US, _FORGET_AFTER_US = (rules.QUIET_SLOTS + 1) * SLOT_US, 40 * SLOT_US
_TALLIES = {"http": events.of_requests, "dns": events.of_lookups, "flows": connections.of_flows}
_NEVER = 1 << 62


class ApplicationFloodDetector(Detector[Traffic]):
    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        room = _MOST_LIVE_ROWS if context.is_live else _MOST_ROWS
        self._tallies = Tallies(room, self.dropped)
        self._connections = connections.OpenConnections(room, self._tallies.add)
        # By kind, records that wait until there are enough of them to be worth a query.
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._waiting_count = 0
        self._began_us, self._judged_us = _NEVER, 0
        self._open: dict[str, Finding] = {}

    def update(self, batch: Traffic) -> Iterable[Finding]:
        # In a sample, most answers are missing.
        if (self.context.settings.sampling or 1) > 1 and not isinstance(batch, EventBatch):
            return ()
        if isinstance(batch, PacketBatch):
            self._began_us = int(batch.times_us()[:1].min(initial=self._began_us))
            self._connections.update(batch.packets)
            return ()
        records = connections.web_flows(batch.flows) if isinstance(batch, FlowBatch) else batch.events
        self._began_us = int(batch.times_us().min(initial=self._began_us))
        if len(records):
            self._waiting[batch.kind].append(records)
            self._waiting_count += len(records)
        if self._waiting_count >= _MOST_WAITING:
            self._count()
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        if abs(time_us - self._judged_us) < _JUDGE_EVERY_US:
            return ()
        self._judged_us = time_us
        found, started = self._findings(), []
        for finding, _ in found:
            if finding.id not in self._open:
                started.append(replace(finding, state="open"))
            self._open[finding.id] = finding
        over = {id for id, finding in self._open.items() if finding.end and finding.end < utc_time(time_us - _QUIET_US)}
        self._connections.retire(time_us - _QUIET_US)
        if self._tallies:
            self._forget(time_us, [(rows, finding.id in over) for finding, rows in found])
        return [*started, *map(self._open.pop, sorted(over))]

    def snapshot(self) -> State:
        self._count()
        tables = {"tallies": self._tallies.settled()} if self._tallies else {}
        if self._connections:
            tables["connections"] = self._connections.settled()
        return State(
            1, {"began_us": self._began_us, "open": [each.to_stored() for each in self._open.values()]}, tables
        )

    def merge(self, state: State) -> None:
        state.require(1)
        self._began_us = min(self._began_us, state.values["began_us"])
        self._open |= {record["id"]: Finding.from_record(record) for record in state.values["open"]}
        if "tallies" in state.tables:
            self._tallies.add(state.tables["tallies"])
        if "connections" in state.tables:
            self._connections.add(state.tables["connections"])

    def finish(self) -> Iterable[Finding]:
        found = self._open | {finding.id: finding for finding, _ in self._findings()}
        return sorted(found.values(), key=lambda finding: (-finding.score, finding.id))

    def _count(self) -> None:
        for kind, parts in self._waiting.items():
            for rows in _TALLIES[kind](pl.concat(parts)):
                self._tallies.add(rows)
        self._waiting.clear()
        self._waiting_count = 0

    def _most_waiting(self) -> int:
        """No target has more records waiting. In most small logs, that spares all the queries."""
        flows = self._waiting.get("flows")
        if not flows or len(self._waiting) > 1 or self._connections:
            return self._waiting_count
        return int(np.unique(pl.concat(flows)["dst_low"].to_numpy(), return_counts=True)[1].max())

    def _findings(self) -> list[tuple[Finding, pl.DataFrame]]:
        """Each with the tallies behind it."""
        if not self._tallies and max(self._most_waiting(), len(self._connections)) < rules.LEAST:
            return []
        self._count()
        everything = Tallies(_NEVER, self.dropped)
        everything.add(self._tallies.settled())
        for rows in connections.of_connections(self._connections.settled()) if self._connections else ():
            everything.add(rows)
        incidents = list(rules.incidents(everything.settled(), self._began_us)) if everything else []
        found = [(add_rule(self._finding(incident)), incident.rows) for incident in rules.without_repeats(incidents)]
        return [(finding, rows) for finding, rows in found if finding.alert or self.include_all]

    def _finding(self, incident: rules.Incident) -> Finding:
        fields = described(incident)
        strength, first_slot = incident.rows.select(pl.col("strength").max(), pl.col("slot").min()).row(0)
        score = strength / (1 + strength)
        verdict = "flood" if score >= self.model.threshold else "below threshold"
        finding = self.finding((incident.vector, fields["subject"], first_slot), score, verdict=verdict, **fields)
        # Late records can move the start of an incident that is open.
        for known in self._open.values():
            is_same = (known.subject, known.details["vectors"]) == (finding.subject, [incident.vector])
            if is_same and known.start and known.end and known.start <= fields["end"] and fields["start"] <= known.end:
                return replace(finding, id=known.id, key=known.key)
        return finding

    def _forget(self, time_us: int, incidents: list[tuple[pl.DataFrame, bool]]) -> None:
        """An incident's tallies, and the minutes before, stay until it is over. They then go, so it opens only once."""
        is_needed = pl.col("last_us") >= time_us - _FORGET_AFTER_US
        for rows, is_over in sorted(incidents, key=lambda incident: incident[1]):
            is_own = pl.all_horizontal(pl.col(name).eq_missing(rows[name].head(1)) for name in TARGET)
            if is_over:
                is_own &= pl.col("kind").is_in(rows["kind"].unique().to_list())
                is_needed &= ~(is_own & (pl.col("slot") <= rows["slot"].max()))
            else:
                is_needed |= is_own
        self._tallies.keep(is_needed)
