"""The flood detector: it holds slices until their seconds are judged, and incidents until they end."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.ddos.explaining import describe
from threatsift.detectors.ddos.history import History
from threatsift.detectors.ddos.incidents import PIECE_S, QUIET_PIECES, Incident, Incidents, chained, pieces_of
from threatsift.detectors.ddos.judging import flooding
from threatsift.detectors.ddos.mitigation.details import with_rule
from threatsift.detectors.ddos.mitigation.samples import Recent, with_attack_samples
from threatsift.detectors.ddos.rules import Limits
from threatsift.detectors.ddos.solicitation import SECOND_US, gather_evidence
from threatsift.detectors.ddos.storing import as_stored, from_stored
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import FlowBatch, PacketBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State
from threatsift.traffic.records import to_frame, to_records
from threatsift.traffic.windows import FLOW_SLICE, TICK_US, SliceTable, flow_slices, packet_slices

MAX_SLICES = 1 << 19


class FloodDetector(Detector[PacketBatch | FlowBatch]):
    """Nothing is judged before `advance` or `finish` unless the table fills, so order does not matter."""

    def __init__(self, model: Model, context: Context, max_slices: int = MAX_SLICES) -> None:
        super().__init__(model, context)
        self._limits = model.settings(Limits)
        self._table = SliceTable(max_slices)
        self._history, self._recent = History(), Recent()
        # A score is strength / (1 + strength).
        self._line = model.threshold / max(1 - model.threshold, 1e-12)
        self._incidents = Incidents(self._line)
        self._judged_until_s = 0

    def update(self, batch: PacketBatch | FlowBatch) -> Iterable[Finding]:
        if isinstance(batch, PacketBatch):
            self._add(packet_slices(batch.packets))
        else:
            self._add(flow_slices(batch.flows, batch.clock_step_us))
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        until_s = (time_us - TICK_US) // SECOND_US
        if until_s == self._judged_until_s:
            return ()
        self._judged_until_s = until_s
        self._judge(until_s)
        over = [each for each in self._incidents if until_s // PIECE_S > each.last_piece + QUIET_PIECES + 1]
        self._incidents.remove(over)
        started = [each for each in self._incidents if self._incidents.alerts(each) and not each.identity]
        return [*self._closed(over), *(self._finding(incident, "open") for incident in started)]

    def snapshot(self) -> State:
        incidents, samples = as_stored(list(self._incidents))
        tables = {"slices": to_frame(self._table.slices), "loads": self._history.loads, "samples": samples}
        return State(1, {"incidents": incidents}, tables | {"recent": self._recent.rows})

    def merge(self, state: State) -> None:
        state.require(1)
        self._history.add(state.tables["loads"])
        self._recent.add(state.tables["recent"])
        self._incidents.add(from_stored(state.values["incidents"], state.tables["samples"]))
        self._add(to_records(state.tables["slices"], FLOW_SLICE))

    def finish(self) -> Iterable[Finding]:
        self._judge(None)
        incidents = list(self._incidents)
        self._incidents.remove(incidents)
        return self._closed(incidents)

    def _add(self, slices: Array) -> None:
        while (taken := self._table.add(slices)) < len(slices):
            slices = slices[taken:]
            times = self._table.slices["first_us"][::16]
            # Not the latest time, since logs are out of order and some clocks are wrong.
            until_s = (int(np.quantile(times, 0.9)) - TICK_US) // SECOND_US
            fits = np.mean(times >= (until_s - 1) * SECOND_US) < 0.5
            self._judge(until_s if fits else None)

    def _judge(self, until_s: int | None) -> None:
        """Judge the seconds before `until_s`, or everything, and keep only what later seconds need."""
        slices = self._table.slices
        if not len(slices):
            return
        seconds = slices["first_us"] // SECOND_US
        due = slices["is_context"] == 0
        if until_s is None:
            needed = np.arange(len(slices)) >= len(slices) * 7 // 8
        else:
            due, needed = due & (seconds < until_s), seconds >= until_s - 1
        if due.any():
            evidence = gather_evidence(slices, due, self._limits.least_packets_per_s)
            self._history.add(evidence.loads)
            flooded = None
            if evidence.suspects.height and (rows := flooding(evidence.suspects, self._history, self._limits)).height:
                flooded = rows.filter(rows["strength"] >= self._line)
                forgotten = self._incidents.add(with_attack_samples(pieces_of(rows), rows, self._line))
                # Only `--all` would have listed them.
                self.dropped["weak spells of traffic were forgotten by ddos"] += forgotten * self.include_all
            now_s = int(seconds[-1]) if until_s is None else until_s
            self._recent.note(slices, due, flooded)
            self._recent.hand_over(filter(self._incidents.alerts, self._incidents))
            self._recent.forget(now_s)
            self._history.forget(now_s)
            slices["is_context"][due] = 1
        self._table.keep(needed)

    def _closed(self, incidents: list[Incident]) -> list[Finding]:
        reported = [incident for incident in incidents if self._incidents.alerts(incident)]
        if self.include_all:
            reported += chained([each for each in incidents if not self._incidents.alerts(each)], QUIET_PIECES)
        reported.sort(key=lambda incident: (-incident.strength, incident.first_us, incident.target))
        return [self._finding(incident, "closed") for incident in reported]

    def _finding(self, incident: Incident, state: Literal["open", "closed"]) -> Finding:
        incident.identity = incident.identity or (*incident.target, incident.first_piece)
        alert = self._incidents.alerts(incident)
        finding = self.finding(
            incident.identity,
            incident.strength / (1 + incident.strength),
            alert=alert,
            verdict="flood" if alert else "below threshold",
            state=state,
            **describe(incident),
        )
        return with_rule(finding, incident)
