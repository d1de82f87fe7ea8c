"""The detector of packet floods. It holds slices until their seconds are judged, and incidents until they end."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.threads import Background
from threatsift._util.times import SECOND_US
from threatsift.detectors.ddos.calm import CalmFilter
from threatsift.detectors.ddos.exporters import drop_seen_at_edge
from threatsift.detectors.ddos.mitigation.details import add_rule
from threatsift.detectors.ddos.mitigation.samples import RecentTraffic, add_attack_samples
from threatsift.detectors.ddos.outward import assign_to_senders
from threatsift.detectors.ddos.packets.doubtful import has_few_doubtful_packets
from threatsift.detectors.ddos.packets.explaining import describe, list_inside_senders
from threatsift.detectors.ddos.packets.history import LoadHistory
from threatsift.detectors.ddos.packets.incidents import (
    PIECE_S,
    QUIET_PIECES,
    Incident,
    Incidents,
    add_pieces,
    chain_pieces,
    sum_into_pieces,
)
from threatsift.detectors.ddos.packets.judging import find_floods
from threatsift.detectors.ddos.packets.remembered import RememberedLoads
from threatsift.detectors.ddos.packets.rules import Limits
from threatsift.detectors.ddos.packets.storing import restore_incidents, store_incidents
from threatsift.detectors.ddos.packets.unsolicited import gather_evidence
from threatsift.detectors.ddos.sampled.samples import list_flow_samples, list_packet_samples
from threatsift.detectors.ddos.sampled.windows import MAX_SAMPLES, SampledTraffic
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import FlowBatch, PacketBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State
from threatsift.records.thresholds import parse_thresholds
from threatsift.tables.records import select, to_frame, to_records
from threatsift.traffic.flows.rates_and_repeats import split_samples
from threatsift.traffic.flows.slices import FLOW_SLICE, TICK_US, SliceTable, slice_flows, slice_packets

MAX_SLICES = 1 << 19
# A slice's `is_context`. The last two are judged again when more records come, but only counted once.
_NEW, _CONTEXT, _JUDGED, _COUNTED = range(4)
# How far exporters' timeouts may stamp a record back.
_LATEST_ARRIVAL_S = 300
# Judging costs by what is held, so a trickle of records waits a moment for more, and twice as long if much is held.
_REJUDGE_AFTER_S, _MUCH_HELD = 0.5, 100_000


class PacketFloodDetector(Detector[PacketBatch | FlowBatch]):
    """The detector of packet floods.

    It judges nothing before `advance` or `finish` unless its table fills, so the order of batches does not matter.
    """

    def __init__(self, model: Model, context: Context, max_slices: int = MAX_SLICES) -> None:
        super().__init__(model, context)
        thresholds = parse_thresholds(context.settings.flood_threshold)
        self._limits = replace(model.read_parameters(Limits), thresholds=thresholds)
        self._sampling = context.settings.sampling or 1
        self._table = SliceTable(max_slices)
        remembered = RememberedLoads(context.memory) if context.memory else None
        self._history, self._recent = LoadHistory(remembered), RecentTraffic()
        # A score is strength / (1 + strength).
        self._line = model.threshold / max(1 - model.threshold, 1e-12)
        self._incidents = Incidents(self._line)
        self._samples = SampledTraffic(self._limits, self._line, remembered)
        self._judged_until_s = self._now_s = self._heard_s = self._new_slices = self._forgotten_pieces = 0
        # Whether slices stay to be judged again, as those of flow records do under `watch`.
        self._keeps_records, self._judged_at = False, 0.0
        # The quick test knows only the model's own rates.
        self._may_pass_over = not (context.is_live or thresholds) and self._line >= 1 and not self.include_all
        self._calm = CalmFilter(partial(has_few_doubtful_packets, limits=self._limits))
        # A full table is examined while the next one fills. Until that is done, only the table may be touched.
        self._examining = Background()

    def update(self, batch: PacketBatch | FlowBatch) -> Iterable[Finding]:
        if isinstance(batch, FlowBatch):
            self._add_flows(self._calm.take(batch) if self._may_pass_over else [batch])
        elif self._sampling > 1:
            self._add_samples(list_packet_samples(batch.packets, self._sampling))
        else:
            self._add(slice_packets(batch.packets))
        if self.context.is_live:  # a watch may ask for `dropped` at any time
            self._examining.wait()
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        self._examining.wait()
        until_s = (time_us - TICK_US) // SECOND_US
        # Records that are stamped back do not turn the time back, unless the clock itself was wrong.
        earlier_s = self._now_s
        if not 0 <= self._now_s - until_s <= 2 * _LATEST_ARRIVAL_S:
            self._now_s = until_s
        # Records are late by the time before their batch, which in a log that is caught up with may span hours.
        self._heard_s = min(earlier_s, self._now_s)
        if not self._keeps_records and until_s != self._judged_until_s:
            self._judged_until_s = until_s
            self._judge(until_s)
            self._examining.wait()
        if self._keeps_records or self._samples.new:
            self._judge_records()
        over = [each for each in self._incidents if self._now_s // PIECE_S > each.last_open_piece]
        self._incidents.remove(over)
        changed = [each for each in self._incidents if self._incidents.is_alert(each) and self._is_news(each)]
        return [*self._report_ended(over), *self._describe_all(changed)]

    def snapshot(self) -> State:
        self._add_flows(self._calm.release())
        self._examining.wait()
        incidents, samples = store_incidents(list(self._incidents))
        tables = {"slices": to_frame(self._table.slices), "loads": self._history.loads, "samples": samples}
        tables["recent"] = self._recent.rows
        if self._samples.held:
            tables["sampled"] = self._samples.list_rows()
        return State(1, {"incidents": incidents, "keeps_records": self._keeps_records}, tables)

    def merge(self, state: State) -> None:
        state.require(1)
        self._examining.wait()
        self._history.add(state.tables["loads"])
        self._recent.add(state.tables["recent"])
        self._incidents.add(restore_incidents(state.values["incidents"], state.tables["samples"]))
        self._keeps_records |= state.values["keeps_records"]
        self._add(to_records(state.tables["slices"], FLOW_SLICE))
        self._examining.wait()
        if "sampled" in state.tables:
            self._samples.restore(state.tables["sampled"])

    def finish(self) -> Iterable[Finding]:
        if len(self._table.slices) or self._samples.held:  # of which the calm flows are the background
            self._add_flows(self._calm.release())
        self._table.shrink()  # a scan's memory peaks while its detectors finish
        self._judge(None)
        self._judge_samples()
        incidents = list(self._incidents)
        self._incidents.remove(incidents)
        return self._report_ended(incidents)

    def list_notes(self) -> list[str]:
        if self.include_all and self._forgotten_pieces:  # they make no alert, so only `--all` misses them
            return [f"{self._forgotten_pieces:,} weak spells of traffic were forgotten by ddos"]
        return []

    def _add_flows(self, batches: Iterable[FlowBatch]) -> None:
        for batch in batches:
            whole, sampled = split_samples(drop_seen_at_edge(batch.flows, self.context.settings.inner_exporter))
            if whole.height:
                self._keeps_records = self.context.is_live
                self._add(slice_flows(whole, batch.clock_step_us))
            if sampled.height:
                self._add_samples(list_flow_samples(sampled, batch.clock_step_us))

    def _add(self, slices: Array) -> None:
        """Add slices to the table, and judge its older seconds whenever it is full."""
        while (taken := self._table.add(slices)) < len(slices):
            slices = slices[taken:]
            times = self._table.slices["first_us"][::16]
            # Not the latest time, since logs are out of order and some clocks are wrong.
            until_s = (int(np.quantile(times, 0.9)) - TICK_US) // SECOND_US
            fits = np.mean(times >= (until_s - 1) * SECOND_US) < 0.5
            self._judge(until_s if fits else None)
        if self._keeps_records:
            self._new_slices += len(slices)

    def _add_samples(self, samples: pl.DataFrame) -> None:
        for part in samples.iter_slices(MAX_SAMPLES // 2):
            self._samples.add(part)
            if self._samples.held >= MAX_SAMPLES:
                self._judge_samples()

    def _judge_samples(self) -> None:
        self._examining.wait()
        for rows in self._samples.find_new_floods():
            self._record(rows)
        lost = self._samples.trim()
        if lost:
            self.dropped["samples were let go before a slow flood among them could have shown"] += lost
        alerts = [each for each in self._incidents if each.sampling > 1 and each.usual is None]
        if alerts:
            recent = RecentTraffic()
            recent.add(self._samples.list_unflooded().select(recent.rows.columns))
            recent.hand_over(alerts)

    def _judge_records(self) -> None:
        """Judge the held flow records again.

        Exporters write a second's flows over minutes, so under `watch` one judgement is not enough.
        """
        new = self._samples.new + self._new_slices
        held = self._samples.held + len(self._table.slices)
        pause_s = _REJUDGE_AFTER_S * (2 if held >= _MUCH_HELD else 1)
        if not new or (new < 0.75 * held and time.monotonic() < self._judged_at + pause_s):
            return
        self._judge_samples()
        if self._new_slices:
            slices = self._table.slices
            states = slices["is_context"]
            self._examine(slices, states != _CONTEXT, self._now_s)
            states[states == _NEW], self._new_slices = _JUDGED, 0
            self._table.unindex()
            oldest_us = (self._now_s - _LATEST_ARRIVAL_S) * SECOND_US
            is_kept = slices["last_us"] >= oldest_us
            if np.mean(is_kept) < 0.9:
                self._table.restart(select(slices, is_kept))
        self._judged_at = time.monotonic()

    def _judge(self, until_s: int | None) -> None:
        """Judge the seconds before `until_s`, or everything, and keep only what later seconds need."""
        slices = self._table.slices
        if not len(slices):
            return
        due = slices["is_context"] != _CONTEXT
        if until_s is None:
            needed = np.arange(len(slices)) >= len(slices) * 7 // 8
            until_s = int(slices["first_us"][-1]) // SECOND_US
        else:
            times_us = slices["first_us"].copy()
            due, needed = due & (times_us < until_s * SECOND_US), times_us >= (until_s - 1) * SECOND_US
        kept = select(slices, needed)
        kept["is_context"][due[needed]] = _CONTEXT
        self._examining.wait()
        if due.any():
            self._examining.start(self._examine, slices, due, until_s)
            self._new_slices = 0
        self._table.restart(kept)

    def _examine(self, slices: Array, due: Array, now_s: int) -> None:
        """Record the floods among the slices that are `due`, and keep a sample of the other traffic."""
        states, flooded = slices["is_context"], None
        is_new = due & (states == _NEW)
        evidence = gather_evidence(slices, due, self._limits.least_packets_per_s)
        self._history.add(evidence.loads, replacing=self._keeps_records)
        suspects = evidence.suspects
        rows = find_floods(suspects, self._history, self._limits) if suspects.height else suspects
        if rows.height:
            positions = rows["position"].to_numpy()
            self._record(rows.filter(states[positions] != _COUNTED))
            states[positions] = _COUNTED
            flooded = rows["dst_high", "dst_low", "second"].filter(rows["strength"] >= self._line)
        self._recent.sample(slices, is_new, evidence.receivers, flooded)
        self._recent.hand_over(filter(self._incidents.is_alert, self._incidents))
        self._recent.forget(now_s)
        lost = self._history.forget(now_s)
        if lost:
            self.dropped["seconds of usual traffic, against which ddos measures a surge, were let go"] += lost

    def _record(self, rows: pl.DataFrame) -> None:
        """Add rows of flooded seconds to their incidents."""
        if rows.height:
            rows = add_pieces(rows)
            pieces = sum_into_pieces(rows, self._heard_s // PIECE_S)
            self._forgotten_pieces += self._incidents.add(add_attack_samples(pieces, rows, self._line))

    def _report_ended(self, incidents: list[Incident]) -> list[Finding]:
        reported = [incident for incident in incidents if self._incidents.is_alert(incident)]
        if self.include_all:
            reported += chain_pieces([each for each in incidents if not self._incidents.is_alert(each)], QUIET_PIECES)
        reported.sort(key=lambda incident: (-incident.strength, incident.first_us, incident.target))
        return self._describe_all(reported)

    def _is_news(self, incident: Incident) -> bool:
        """Tell whether a running flood is new, or has grown since an earlier piece. Fitting its rule takes a while."""
        if incident.reported is None:
            return True
        piece, packets = incident.reported
        return piece != self._now_s // PIECE_S and packets != incident.packets

    def _describe_all(self, incidents: list[Incident]) -> list[Finding]:
        found = []
        for incident in incidents:
            finding = self._describe(incident)
            senders = list_inside_senders(incident, finding.subject, self.context.settings.inside)
            found += assign_to_senders(finding, senders) if finding.alert and senders else [finding]
        return found

    def _describe(self, incident: Incident) -> Finding:
        incident.reported = self._now_s // PIECE_S, incident.packets
        incident.identity = incident.identity or (*incident.target, incident.first_piece)
        alert = self._incidents.is_alert(incident)
        over_us = (incident.last_open_piece + 1) * PIECE_S * SECOND_US + TICK_US
        finding = self.finding(
            incident.identity,
            incident.strength / (1 + incident.strength),
            alert=alert,
            verdict="flood" if alert else "below threshold",
            quiet_after=timedelta(microseconds=max(over_us - incident.last_us, 0)) if alert else None,
            source=incident.source,
            **describe(incident, self._limits.thresholds),
        )
        return add_rule(finding, incident)
