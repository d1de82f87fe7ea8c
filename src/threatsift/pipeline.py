"""One timeline's detectors behind the calls of a single detector, with the flow meter in between."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from threatsift.batches import Batch, FlowBatch, PacketBatch
from threatsift.detectors.registry import create_detector
from threatsift.findings import Finding
from threatsift.models.folder import Model

if TYPE_CHECKING:
    import polars as pl


class Pipeline:
    def __init__(self, models: Sequence[Model], source: str, include_all: bool) -> None:
        self.detectors = [create_detector(model, source, include_all) for model in models]
        self._meter = None
        if any(detector.needs_flows for detector in self.detectors):
            from threatsift.traffic.meter import FlowMeter

            self._meter = FlowMeter()

    def run(self, batches: Iterable[Batch]) -> Iterator[Finding]:
        for batch in batches:
            yield from self.update(batch)
        yield from self.finish()

    def update(self, batch: Batch) -> Iterator[Finding]:
        for detector in self.detectors:
            yield from detector.update(batch)
        if self._meter and isinstance(batch, PacketBatch):
            yield from self._metered(self._meter.update(batch.packets))

    def finish(self) -> Iterator[Finding]:
        if self._meter:
            yield from self._metered(self._meter.finish())
        for detector in self.detectors:
            yield from detector.finish()

    def _metered(self, frames: Iterable["pl.DataFrame"]) -> Iterator[Finding]:
        for flows in frames:
            yield from self.update(FlowBatch(flows, metered=True))
