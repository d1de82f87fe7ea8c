"""One timeline's detectors behind the calls of a single detector, with the flow meter in between."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from threatsift._util.threads import run_ahead
from threatsift.detectors.interface import Found
from threatsift.detectors.registry import create_detector
from threatsift.inputs.interface import Reader
from threatsift.models.folder import Model
from threatsift.records.batches import Batch, FlowBatch, PacketBatch

if TYPE_CHECKING:
    import polars as pl

    from threatsift.traffic.meter import FlowMeter


class Pipeline:
    def __init__(self, models: Sequence[Model], source: str, include_all: bool) -> None:
        self.detectors = [create_detector(model, source, include_all) for model in models]
        self._meter: FlowMeter | None = None

    def prepare(self, input: Reader) -> None:
        for detector in self.detectors:
            detector.prepare(input)
        if not any(detector.reads_logs for detector in self.detectors):
            input.skip_flows()

    def notes(self) -> list[str]:
        return [note for detector in self.detectors for note in detector.notes()]

    def run(self, batches: Iterable[Batch], threaded: bool = True) -> Iterator[Found]:
        """Reading and metering get a thread of their own, and the detectors this one."""
        metered = (each for batch in batches for each in self._with_flows(batch))
        yield from self._judged(run_ahead(metered) if threaded else metered)
        yield from self.finish()

    def update(self, batch: Batch) -> Iterator[Found]:
        return self._judged(self._with_flows(batch))

    def advance(self, time_us: int) -> Iterator[Found]:
        if self._meter is not None:
            yield from self._judged(_batches(self._meter.advance(time_us)))
        for detector in self.detectors:
            yield from detector.advance(time_us)

    def flush(self) -> Iterator[Found]:
        """Hand on the flows that are still open."""
        if self._meter is not None:
            yield from self._judged(_batches(self._meter.finish()))
            self._meter = None

    def finish(self) -> Iterator[Found]:
        yield from self.flush()
        for detector in self.detectors:
            yield from detector.finish()

    def _new_meter(self) -> "FlowMeter":
        from threatsift.traffic.meter import FlowMeter

        return FlowMeter(keep_lone_packets=any(each.needs_flows and each.needs_lone_packets for each in self.detectors))

    def _with_flows(self, batch: Batch) -> Iterator[Batch]:
        yield batch
        if isinstance(batch, PacketBatch) and any(detector.needs_flows for detector in self.detectors):
            if self._meter is None:
                self._meter = self._new_meter()
            yield from _batches(self._meter.update(batch.packets))

    def _judged(self, batches: Iterable[Batch]) -> Iterator[Found]:
        for batch in batches:
            for detector in self.detectors:
                yield from detector.update(batch)


def _batches(frames: Iterable["pl.DataFrame"]) -> Iterator[FlowBatch]:
    return (FlowBatch(flows, metered=True) for flows in frames)
