"""`watch`: the detectors of `scan`, with a clock that runs on while the traffic is silent."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from queue import Empty, Queue
from threading import Event, Thread

import numpy as np

from threatsift.detectors.interface import Found
from threatsift.detectors.registry import Selection
from threatsift.engine.driver import Pipeline
from threatsift.errors import UsageError
from threatsift.inputs.interface import Reader
from threatsift.inputs.open_source import OpenSource
from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.records.blocks import Record
from threatsift.traffic.windows import TICK_US

_SECOND_US = 1_000_000
_PATIENCE_S = 0.2
# A second with fewer packets holds no flood, and need not be judged before the rest of its batch.
_BUSY_PACKETS = 30


@dataclass
class Watch:
    reading: OpenSource
    selection: Selection
    # Set by the caller to end the watch, after what has arrived is judged.
    stopped: Event
    # If given, it ends the input in turn, and the watch reads on to that end.
    stop_input: Callable[[], None] | None = None

    def run(self) -> Iterator[Record]:
        arrivals: Queue[Pipeline | Batch | BaseException | None] = Queue(2)
        # A daemon, because nothing can interrupt its wait for more input.
        Thread(target=self._read, args=(arrivals,), daemon=True).start()
        pipeline, clock = Pipeline([], "", False), _Clock()
        for arrival in self._until_stopped(arrivals):
            if isinstance(arrival, BaseException):
                raise arrival
            if isinstance(arrival, Pipeline):
                pipeline = arrival
            elif isinstance(arrival, PacketBatch | FlowBatch):
                yield from _judged(arrival, pipeline, clock)
            elif clock.time_us is not None:
                yield from pipeline.advance(clock.now_us())
        yield from pipeline.finish()
        yield self.reading.report(pipeline.notes(), may_be_silent=self.stopped.is_set())

    def _until_stopped(self, arrivals: Queue[Pipeline | Batch | BaseException | None]) -> Iterator[object]:
        """What arrives, and `...` at each pause."""
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if self.stopped.is_set() and deadline is None:
                deadline = time.monotonic() + 5
                if self.stop_input:
                    self.stop_input()
            try:
                if (arrival := arrivals.get(timeout=_PATIENCE_S * (3 if deadline else 1))) is None:
                    return
                yield arrival
            except Empty:
                if deadline and not self.stop_input:
                    return
                yield ...

    def _read(self, arrivals: Queue[Pipeline | Batch | BaseException | None]) -> None:
        try:
            with self.reading as opened:
                if pipeline := opened.attempt(self._pipeline):
                    arrivals.put(pipeline)
                    for batch in opened.batches():
                        arrivals.put(batch)
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    def _pipeline(self, input: Reader) -> Pipeline:
        pipeline = Pipeline(self.selection.models_for(input), self.reading.source.name, include_all=False)
        pipeline.prepare(input)
        return pipeline


def check_watchable(selection: Selection) -> None:
    if others := selection.named_detectors & {"patch", "page"}:
        raise UsageError(f"watch reads traffic, which {' and '.join(sorted(others))} cannot judge")


class _Clock:
    """The traffic's latest time, plus the time that has passed here since."""

    time_us: int | None = None

    def set(self, time_us: int) -> int:
        self.time_us, self._set_at = time_us, time.monotonic()
        return time_us

    def now_us(self) -> int:
        return (self.time_us or 0) + int((time.monotonic() - self._set_at) * _SECOND_US)


def _judged(batch: PacketBatch | FlowBatch, pipeline: Pipeline, clock: _Clock) -> Iterator[Found]:
    if isinstance(batch, FlowBatch):
        yield from pipeline.update(batch)
        ends = (batch.flows["start_us"] + batch.flows["duration_us"]).to_numpy()
        yield from pipeline.advance(clock.set(int(ends.max())))
        return
    # A recorded stream brings many seconds at once. Each busy one is judged when it is complete.
    times = np.maximum.accumulate(batch.packets["time_us"])
    seconds, counts = np.unique(times // _SECOND_US, return_counts=True)
    dues = (seconds[counts >= _BUSY_PACKETS] + 1) * _SECOND_US + TICK_US
    start = 0
    for due in [*dues[dues <= times[-1]].tolist(), None]:
        end = int(times.searchsorted(due)) if due else len(times)
        if end > start:
            yield from pipeline.update(PacketBatch(batch.packets[start:end], () if start else batch.names))
        yield from pipeline.advance(clock.set(due or int(batch.packets["time_us"][-1])))
        start = end
