"""The probe detector: it keeps contacts and logins, and reports one finding for each actor and campaign."""

from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl

from threatsift.detectors.interface import Context
from threatsift.detectors.probe import contacts, logins
from threatsift.detectors.probe.background import summarise_background
from threatsift.detectors.probe.describing import describe_guesses, describe_scans
from threatsift.detectors.probe.guessing import find_guesses
from threatsift.detectors.probe.limits import Limits
from threatsift.detectors.probe.scans import find_scans
from threatsift.detectors.table_detector import TableDetector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.tables.windows import Window
from threatsift.traffic.flows.roles import adopt_neighbours
from threatsift.traffic.name_index import is_looked_up

_BACKGROUND_SCORE = 0.1
_LOGINS_OF_EVENTS = {"ssh": logins.extract_from_ssh, "http": logins.extract_from_http}


class ProbeDetector(TableDetector[FlowBatch | EventBatch]):
    """The detector of scans and of password guessing."""

    tables = {**contacts.TABLES, "logins": logins.TABLE}  # noqa: RUF012
    # Lone packets are let go only once they have filled the flow table, and then they are a flood.
    needs_lone_packets = False
    takes_samples = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._limits = model.read_parameters(Limits)
        self._notes: list[str] = []

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if isinstance(batch, FlowBatch):
            flows = adopt_neighbours(batch.flows)
            for name, rows in contacts.extract_contacts(flows).items():
                self.evidence.add(name, rows)
            self.evidence.add("logins", logins.extract_from_flows(flows))
        elif batch.kind in _LOGINS_OF_EVENTS:
            self.evidence.add("logins", _LOGINS_OF_EVENTS[batch.kind](batch.events))
        return ()

    def judge(self, window: Window, include_all: bool) -> Iterator[Finding]:
        looked_up = partial(is_looked_up, window)
        others = pl.concat([window["others"], window["inbound"]], how="diagonal")
        scans = find_scans(window["own"], others, looked_up, self._limits)
        guesses = find_guesses(window["logins"], looked_up, self._limits)
        for identity, score, fields in (*describe_scans(scans), *describe_guesses(guesses)):
            if include_all or score >= self.model.threshold:
                yield self.finding(identity, score, **fields)
        if summary := summarise_background(others, scans):
            note, fields = summary
            # The longest window comes first, and its note stands for a scan. A watch has the latest.
            self._notes = [note] if self.context.is_live else self._notes or [note]
            if include_all:
                yield self.finding(("background", fields["subject"]), _BACKGROUND_SCORE, alert=False, **fields)

    def list_notes(self) -> list[str]:
        return self._notes
