"""The detector of application floods."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift.detectors.ddos.application import connections, events, rules
from threatsift.detectors.ddos.application.blocking import add_rule
from threatsift.detectors.ddos.application.candidates import pick_candidates
from threatsift.detectors.ddos.application.counts import (
    CONNECTIONS,
    SLOT_US,
    TARGET,
    add_up,
    declare_counts,
    upgrade_counts,
)
from threatsift.detectors.ddos.application.describing import describe
from threatsift.detectors.ddos.calm import CalmFilter
from threatsift.detectors.ddos.outward import assign_to_senders
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch, PacketBatch
from threatsift.records.findings import Finding, time_us
from threatsift.records.state import State
from threatsift.tables.table_set import TableSet
from threatsift.traffic.flows.rates_and_repeats import split_samples

Traffic = PacketBatch | FlowBatch | EventBatch
_MOST_CONNECTIONS, _MOST_LIVE_CONNECTIONS = 400_000, 100_000
_MOST_WAITING = 65_536
_JUDGE_EVERY_US = SLOT_US // 2
_QUIET_US, _FORGET_AFTER_US = (rules.QUIET_SLOTS + 1) * SLOT_US, 40 * SLOT_US
_COUNTERS = {"http": events.count_requests, "dns": events.count_lookups, "flows": connections.count_flows}
_NEVER = 1 << 62
# Half of what the mildest rule asks of each client and of them all, since a slot may lie in two batches.
_CALM_CONNECTIONS = min((rule.each // 2, rule.together // 2) for rule in rules.RULES if CONNECTIONS in rule.kinds)


class _Spell(NamedTuple):
    """What tells a running flood from the others, so that it keeps its id."""

    id: str
    vector: str
    subject: str
    first_us: int
    last_us: int

    @classmethod
    def from_finding(cls, finding: Finding) -> "_Spell":
        assert finding.start and finding.end
        (vector,) = finding.details["vectors"]
        return cls(finding.id, vector, finding.subject, time_us(finding.start), time_us(finding.end))

    def overlaps(self, other: "_Spell") -> bool:
        is_alike = (self.vector, self.subject) == (other.vector, other.subject)
        return is_alike and self.first_us <= other.last_us and other.first_us <= self.last_us


class ApplicationFloodDetector(Detector[Traffic]):
    """Counts requests, lookups and web connections. A live input is judged every five seconds."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._counts = TableSet({"counts": declare_counts(context.is_live)}, context.is_live, self.dropped)
        room = _MOST_LIVE_CONNECTIONS if context.is_live else _MOST_CONNECTIONS
        # A method of its own would make a cycle, which keeps each finished input's tables until Python next collects.
        self._add_counts = partial(self._counts.add, "counts")
        self._connections = connections.OpenConnections(room, context.settings.inside, self._add_counts)
        # By kind, records that wait until there are enough of them to be worth a query.
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._waiting_count = 0
        self._calm = CalmFilter(lambda batch: connections.has_no_busy_clients(batch.flows, *_CALM_CONNECTIONS))
        self._began_us, self._judged_us = _NEVER, 0
        self._running: list[_Spell] = []

    def update(self, batch: Traffic) -> Iterable[Finding]:
        # In a sample, most answers are missing.
        if (self.context.settings.sampling or 1) > 1 and not isinstance(batch, EventBatch):
            return ()
        if isinstance(batch, PacketBatch):
            self._began_us = int(batch.list_times_us()[:1].min(initial=self._began_us))
            self._connections.update(batch.packets)
            return ()
        self._began_us = int(batch.list_times_us().min(initial=self._began_us))
        if isinstance(batch, EventBatch):
            self._wait(batch.kind, batch.events)
        elif split_samples(batch.flows)[0].height:
            # The connections of a slow attack end at all sorts of times, so no one batch shows it.
            self._wait("flows", connections.keep_web_flows(batch.flows, are_long=True))
            self._add_short_flows([batch] if self.context.is_live else self._calm.take(batch))
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        if abs(time_us - self._judged_us) < _JUDGE_EVERY_US:
            return ()
        self._judged_us, over_us = time_us, time_us - _QUIET_US
        floods = self._find_floods()
        found = self._describe_all(floods)
        self._running = [spell for spell in self._running if spell.last_us >= over_us]
        self._connections.retire(over_us)
        self._forget(time_us, floods)
        return found

    def snapshot(self) -> State:
        self._add_short_flows(self._calm.release())
        self._count()
        tables = self._counts.snapshot()
        if self._connections:
            tables["connections"] = self._connections.compact()
        return State(1, {"began_us": self._began_us, "running": self._running}, tables)

    def merge(self, state: State) -> None:
        state.require(1)
        self._began_us = min(self._began_us, state.values["began_us"])
        self._running += [_Spell(*fields) for fields in state.values.get("running", ())]
        # The first release saved each open flood as its whole finding.
        self._running += [_Spell.from_finding(Finding.from_record(record)) for record in state.values.get("open", ())]
        for name in state.tables.keys() & {"counts", "tallies"}:  # the second is the first release's name
            self._add_counts(upgrade_counts(state.tables[name]))
        if "connections" in state.tables:
            rows = state.tables["connections"]
            self._connections.add(rows if "source" in rows else rows.with_columns(source=pl.lit(0, pl.UInt32)))

    def finish(self) -> Iterable[Finding]:
        self._add_short_flows(self._calm.release())
        return sorted(self._describe_all(self._find_floods()), key=lambda finding: (-finding.score, finding.id))

    def _add_short_flows(self, batches: Iterable[FlowBatch]) -> None:
        for batch in batches:
            self._wait("flows", connections.keep_web_flows(batch.flows, are_long=False))

    def _wait(self, kind: str, records: pl.DataFrame) -> None:
        if len(records):
            self._waiting[kind].append(records)
            self._waiting_count += len(records)
        if self._waiting_count >= _MOST_WAITING:
            self._count()

    def _count(self) -> None:
        for kind, parts in self._waiting.items():
            for rows in _COUNTERS[kind](pl.concat(parts, how="diagonal_relaxed")):
                self._add_counts(rows)
        self._waiting.clear()
        self._waiting_count = 0

    def _count_most_waiting(self) -> int:
        """Return a number of waiting records that no target exceeds. In most small logs, it spares all the queries."""
        flows, lookups = self._waiting.get("flows"), sum(map(len, self._waiting.get("dns", ())))
        if not flows or len(self._waiting) > 1 or self._connections:
            return self._waiting_count - (lookups if lookups < rules.LEAST_LOOKUPS else 0)
        return int(np.unique(pl.concat(flows)["dst_low"].to_numpy(), return_counts=True)[1].max())

    def _find_floods(self) -> list[rules.Flood]:
        if not self._counts.count_rows("counts") and self._count_most_waiting() + len(self._connections) < rules.LEAST:
            return []
        self._count()
        of_open = self._connections.count()
        row_count = self._counts.count_rows("counts") + sum(map(len, of_open))
        candidates = pick_candidates(lambda: chain(self._counts.read("counts"), of_open), row_count)
        if not candidates:
            return []
        rows = add_up(pl.concat(candidates))
        return rules.drop_repeats(list(rules.find_floods(rows, self._began_us)))

    def _describe_all(self, floods: list[rules.Flood]) -> list[Finding]:
        found = []
        for flood in floods:
            finding = add_rule(self._keep_id(self._describe(flood)), flood.rows, self.context.settings.inside)
            if finding.alert and flood.rows["is_outward"].all():
                found += assign_to_senders(finding)
            elif finding.alert or self.include_all:
                found.append(finding)
        return found

    def _describe(self, flood: rules.Flood) -> Finding:
        fields = describe(flood)
        strength, first_slot = float(flood.rows["strength"].to_numpy().max()), int(flood.rows["slot"].to_numpy().min())
        score = strength / (1 + strength)
        return self.finding(
            (flood.vector, fields["subject"], first_slot),
            score,
            verdict="flood" if score >= self.model.threshold else "below threshold",
            quiet_after=timedelta(microseconds=_QUIET_US),
            **fields,
        )

    def _keep_id(self, finding: Finding) -> Finding:
        """Give a flood the id under which it was first reported, although late records may have moved its start."""
        spell = _Spell.from_finding(finding)
        known = next(filter(spell.overlaps, self._running), None)
        if known:
            self._running.remove(known)
            spell = spell._replace(id=known.id)
        if self.context.is_live:
            self._running.append(spell)
        return replace(finding, id=spell.id, key=spell.id)

    def _forget(self, time_us: int, floods: list[rules.Flood]) -> None:
        """Drop old counts. Those of a flood's target stay until the flood is over, and then go all at once."""
        is_needed, is_over = pl.col("last_us") >= time_us - _FORGET_AFTER_US, pl.lit(False)
        for flood in floods:
            rows = flood.rows
            is_own = pl.all_horizontal(pl.col(name).eq_missing(rows[name].head(1)) for name in TARGET)
            if (rows["last_us"] >= time_us - _QUIET_US).any():
                is_needed |= is_own
            else:
                is_own &= pl.col("kind").is_in(rows["kind"].unique().to_list())
                is_over |= is_own & (pl.col("slot") <= rows["slot"].max())
        self._counts.keep("counts", is_needed & ~is_over)
