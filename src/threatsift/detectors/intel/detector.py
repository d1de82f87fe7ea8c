"""The detectors of traffic. Their state holds only what matched, so the lists may change between two batches."""

from collections.abc import Iterable, Iterator

from threatsift._util.phrases import counted
from threatsift.detectors.intel.listed import Listed
from threatsift.detectors.intel.matching import contacts_in
from threatsift.detectors.intel.sensors import SensorAlerts
from threatsift.detectors.intel.tally import Tally
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State


class SensorDetector(Detector[FlowBatch | EventBatch]):
    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._alerts = SensorAlerts(self)
        self._tallies: dict[str, Tally] = {"alerts": self._alerts}

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if isinstance(batch, EventBatch) and batch.kind == "alerts":
            self._alerts.count(batch.events)
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        return [finding for tally in self._tallies.values() for finding in tally.advance(time_us)]

    def snapshot(self) -> State:
        parts = {name: {"rows": tally.settled(), "opened": tally.opened} for name, tally in self._tallies.items()}
        return State(1, parts={name: State(tables=tables) for name, tables in parts.items()})

    def merge(self, state: State) -> None:
        state.require(1)
        for name, tally in self._tallies.items():
            tally.add(state.parts[name].tables["rows"])
            tally.mark_opened(state.parts[name].tables["opened"])

    def finish(self) -> Iterator[Finding]:
        return (finding for tally in self._tallies.values() for finding in tally.finish())

    def notes(self) -> list[str]:
        if self.include_all or self.context.is_live or not self._alerts:
            return []
        alerts = counted(int(self._alerts.settled()["count"].sum()), "alert")
        return [f"{alerts} of other sensors served only as supporting evidence, which --all lists"]


class ListDetector(SensorDetector):
    needs_lone_packets = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._listed = self._tallies["listed"] = Listed(self)

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        for contacts in contacts_in(batch, self.context.indicators(), self.context.settings.inside):
            self._listed.count(contacts)
        return super().update(batch)

    def notes(self) -> list[str]:
        if self.include_all or self.context.is_live or not (weak := self._listed.weak_groups()):
            return super().notes()
        note = f"intel made no alert of {counted(weak, 'weak contact')}, such as inbound probes, which --all lists"
        return [*super().notes(), note]
