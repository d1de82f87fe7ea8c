"""The probe detector: it keeps contacts and logins, and reports one finding for each actor and campaign."""

from collections.abc import Iterable, Iterator

import polars as pl

from threatsift.detectors._shared.open_alerts import OpenAlerts
from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.probe import contacts, logins
from threatsift.detectors.probe.background import background
from threatsift.detectors.probe.describing import described_guesses, described_scans
from threatsift.detectors.probe.guessing import guesses
from threatsift.detectors.probe.limits import Limits
from threatsift.detectors.probe.scans import scanning
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State
from threatsift.tables.bounded import Summary

_MOST_ROWS, _MOST_LIVE_ROWS = 500_000, 100_000
_BACKGROUND_SCORE = 0.1
_OF_EVENTS = {"ssh": logins.of_ssh, "http": logins.of_http}


class ProbeDetector(Detector[FlowBatch | EventBatch]):
    # Lone packets are let go only once they have filled the flow table, and then they are a flood.
    needs_lone_packets = False
    takes_samples = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._limits = model.settings(Limits)
        room = _MOST_LIVE_ROWS if context.is_live else _MOST_ROWS, self.dropped
        full = "were forgotten because probe's table was full"
        # Outsiders have a table of their own, so that a spoofed flood cannot push out what our hosts did.
        self._tables = {
            "own": Summary(contacts.KEYS, contacts.SUMMARISED, *room, f"contacts {full}"),
            "others": Summary(contacts.KEYS, contacts.SUMMARISED, *room, f"contacts from outside {full}"),
            "logins": Summary(logins.KEYS, logins.SUMMARISED, *room, f"logins {full}"),
        }
        self._alerts = OpenAlerts()
        self._notes: list[str] = []

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        inside = self.context.settings.inside
        if isinstance(batch, FlowBatch):
            own, others = contacts.contacts(batch.flows, inside)
            self._count(own=own, others=others, logins=logins.of_flows(batch.flows, inside))
        elif batch.kind in _OF_EVENTS:
            sides = contacts.sides(inside)
            events = batch.events.with_columns(**dict.fromkeys(sides, False)).with_columns(**sides)
            self._count(logins=_OF_EVENTS[batch.kind](events))
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        return self._alerts.advance(time_us, self._forget, self._findings)

    def snapshot(self) -> State:
        tables = {name: table.settled() for name, table in self._tables.items() if table}
        return State(1, {"open": self._alerts.records()}, tables)

    def merge(self, state: State) -> None:
        state.require(1)
        self._alerts.merge(state.values["open"])
        for name, rows in state.tables.items():
            self._tables[name].add(rows)

    def finish(self) -> Iterator[Finding]:
        return self._alerts.finish(finding for finding in self._findings() if finding.alert or self.include_all)

    def notes(self) -> list[str]:
        return self._notes

    def _forget(self, before_us: int) -> None:
        for table in self._tables.values():
            table.forget(before_us)

    def _count(self, **found: pl.DataFrame) -> None:
        for name, rows in found.items():
            if rows.height:
                self._tables[name].count(rows)

    def _findings(self) -> Iterator[Finding]:
        own, others, slots = (table.settled() for table in self._tables.values())
        scans = scanning(own, others, self._looked_up, self._limits)
        guessed = guesses(slots, self._looked_up, self._limits)
        for identity, score, fields in (*described_scans(scans), *described_guesses(guessed)):
            yield self.finding(identity, score, **fields)
        summary = background(others, scans)
        self._notes = [summary[0]] if summary else []
        if summary:
            yield self.finding(("background", summary[1]["subject"]), _BACKGROUND_SCORE, alert=False, **summary[1])

    def _looked_up(self) -> pl.Expr:
        """Whether DNS gave anyone the target's address."""
        answers = self.context.names.answers
        return contacts.is_among(contacts.TARGET, answers.settled()[contacts.TARGET]) if answers else pl.lit(False)
