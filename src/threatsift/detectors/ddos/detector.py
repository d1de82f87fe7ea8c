"""The detector that `ddos-window` runs: that of packet floods and that of application floods, side by side."""

from collections.abc import Iterable
from dataclasses import replace

from threatsift.detectors.ddos.application.detector import ApplicationFloodDetector, Traffic
from threatsift.detectors.ddos.packets.detector import PacketFloodDetector
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State


class AllFloodsDetector(Detector[Traffic]):
    """Gives each batch to the detectors that can use it, and saves both as one state."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._packets = PacketFloodDetector(model, context)
        self._application = ApplicationFloodDetector(model, context)
        self._packets.dropped = self.dropped = self._application.dropped

    def update(self, batch: Traffic) -> Iterable[Finding]:
        found = () if isinstance(batch, EventBatch) else self._packets.update(batch)
        return [*found, *self._application.update(batch)]

    def advance(self, time_us: int) -> Iterable[Finding]:
        return [*self._packets.advance(time_us), *self._application.advance(time_us)]

    def snapshot(self) -> State:
        application = self._application.snapshot()
        packets = self._packets.snapshot()
        return replace(packets, parts={**packets.parts, "application": application})

    def merge(self, state: State) -> None:
        self._packets.merge(state)
        if "application" in state.parts:
            self._application.merge(state.parts["application"])

    def finish(self) -> Iterable[Finding]:
        return [*self._packets.finish(), *self._application.finish()]

    def list_notes(self) -> list[str]:
        return self._packets.list_notes()
