"""`watch`: the driver of `scan`, with a clock that runs on while the traffic is silent."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from queue import Empty, Queue
from threading import Event, Thread

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.interface import Found
from threatsift.engine.clock import Clock
from threatsift.engine.driver import Driver
from threatsift.engine.planning import Planner, nothing_to_support, only_supports, unused
from threatsift.errors import InputError, UsageError
from threatsift.inputs.open_source import OpenSource
from threatsift.models.folder import Model
from threatsift.records.batches import Batch, EventBatch, PacketBatch, TimedBatch
from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import InputReport, Remarks, utc_time
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings
from threatsift.traffic.windows import TICK_US
from threatsift.triage.steps import Triage

_SECOND_US = 1_000_000
_PATIENCE_S = 0.2
# How long it reads on once stopped. An input that ends is read to its end, which on a first run waits for the compiler.
_GRACE_S, _DRAIN_S = 5, 300
# A second with fewer packets holds no flood, and need not be judged before the rest of its batch.
_BUSY_PACKETS = 30
# The counts so far are given after this long, and then at pauses that double up to an hour.
FIRST_COUNTS_S, _LONGEST_COUNTS_PAUSE_S = 60.0, 3600

Arrival = Batch | BaseException | None


class Watch:
    """Setting `stopped` ends it, after what has arrived is judged.

    `stop_input`, if given, then ends the input, and the watch reads on to that end.
    """

    def __init__(
        self,
        opened: OpenSource,
        settings: Settings,
        stopped: Event,
        stop_input: Callable[[], None] | None = None,
        on_counts: Callable[[InputReport], None] = lambda report: None,
    ) -> None:
        self._opened, self._stopped, self._stop_input, self._on_counts = opened, stopped, stop_input, on_counts
        self._planner = Planner(settings)
        self._triage = Triage(settings, self._planner.named, is_live=True)
        if others := sorted(name for name, spec in self._planner.named.items() if not spec.runs_live):
            raise UsageError(f"watch reads traffic, which {' and '.join(others)} cannot judge")
        self._driver, self._clock = Driver(settings, opened.source.name, is_live=True), Clock()
        self._models: list[Model] = []
        self._offer = Offer("", ())

    def run(self) -> Iterator[Record | Case]:
        return self._triage.applied(self._records())

    def _records(self) -> Iterator[Record | datetime]:
        arrivals: Queue[Arrival] = Queue(2)
        # A daemon, because nothing can interrupt its wait for more input.
        Thread(target=self._read, args=(arrivals,), daemon=True).start()
        counted_at, pause_s, has_begun = time.monotonic(), FIRST_COUNTS_S, False
        for batch in self._until_stopped(arrivals):
            if batch is not None:
                has_begun = True
                yield from self._judged(batch)
            elif now_us := self._clock.now_us():
                yield from self._advanced(now_us)
            if has_begun and time.monotonic() - counted_at >= pause_s:
                counted_at, pause_s = time.monotonic(), min(2 * pause_s, _LONGEST_COUNTS_PAUSE_S)
                self._on_counts(self._report(may_be_silent=True))
        # Until the first batch, the reading thread may still be preparing the driver.
        if has_begun:
            yield from self._driver.finish()
            yield self._report(may_be_silent=self._stopped.is_set())
        else:
            yield self._opened.report(may_be_silent=self._stopped.is_set())

    def _report(self, may_be_silent: bool) -> InputReport:
        report = self._opened.report(may_be_silent).with_remarks(Remarks(self._planner.list_notes))
        if only_supports(set(self._opened.delivered), self._models):
            return unused(report, str(self._opened.error or nothing_to_support(self._offer)))
        return report.with_remarks(self._driver.remarks(report.source))

    def _until_stopped(self, arrivals: Queue[Arrival]) -> Iterator[Batch | None]:
        """The batches that arrive, and None at each pause."""
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if self._stopped.is_set() and deadline is None:
                deadline = time.monotonic() + (_DRAIN_S if self._stop_input else _GRACE_S)
                if self._stop_input:
                    self._stop_input()
            try:
                arrival = arrivals.get(timeout=_PATIENCE_S * (3 if deadline else 1))
            except Empty:
                if deadline and not self._stop_input:
                    return
                yield None
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            if arrival is None:
                return
            yield arrival

    def _read(self, arrivals: Queue[Arrival]) -> None:
        try:
            with self._opened as opened:
                self._offer = opened.offer()
                self._models = self._planner.models_for(self._offer)
                for batch in opened.batches(self._driver.prepare(self._models, self._offer)):
                    arrivals.put(batch)
        except InputError as error:
            self._opened.error = error
        except BaseException as error:
            arrivals.put(error)
        arrivals.put(None)

    def _judged(self, batch: Batch) -> Iterator[Found | datetime]:
        # Events run ahead of the flows that they belong to, so they set the clock only where there is nothing else.
        has_traffic = "packets" in self._offer.kinds or "flows" in self._opened.delivered
        if not isinstance(batch, TimedBatch) or (isinstance(batch, EventBatch) and has_traffic):
            yield from self._driver.update(batch)
            return
        times = self._clock.believed(batch.times_us())
        steps = _by_busy_seconds(batch, times) if isinstance(batch, PacketBatch) else [(batch, int(times.max()))]
        for part, time_us in steps:
            if len(part):
                yield from self._driver.update(part)
            self._clock.set(time_us)
            if time_us:
                yield from self._advanced(time_us)

    def _advanced(self, time_us: int) -> Iterator[Found | datetime]:
        """Triage is told the time too."""
        yield from self._driver.advance(time_us)
        yield utc_time(time_us)


def _by_busy_seconds(batch: PacketBatch, times: Array) -> Iterator[tuple[Batch, int]]:
    """A recorded stream brings many seconds at once. Each busy one is judged when it is complete."""
    latest = np.maximum.accumulate(times)
    seconds, counts = np.unique(latest // _SECOND_US, return_counts=True)
    dues = (seconds[counts >= _BUSY_PACKETS] + 1) * _SECOND_US + TICK_US
    start = 0
    for due in dues[dues <= latest[-1]].tolist():
        end = int(latest.searchsorted(due))
        yield replace(batch, packets=batch.packets[start:end]), due
        start = end
    yield replace(batch, packets=batch.packets[start:]), int(times[-1] or latest[-1])
