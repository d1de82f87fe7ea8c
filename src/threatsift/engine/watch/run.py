"""`watch`: the driver of `scan`, with a clock that runs on while the traffic is silent."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from queue import Empty, Queue
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING, Self

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import format_count
from threatsift._util.times import HOUR_US, SECOND_US
from threatsift.detectors.interface import Found
from threatsift.engine.driver import Driver
from threatsift.engine.planning import Planner, explain_only_support, only_supports, report_as_unused
from threatsift.engine.watch.checkpoints import Checkpoints
from threatsift.engine.watch.clock import Clock
from threatsift.engine.watch.live_input import LiveInput
from threatsift.engine.watch.migration import mark_repeats
from threatsift.errors import InputError, UsageError
from threatsift.inputs.live.following import Follower, Positions
from threatsift.inputs.open_source import OpenSource
from threatsift.memory.store.database import Store
from threatsift.models.folder import Model
from threatsift.output.hooks.delivery import Hooks
from threatsift.records.batches import Batch, EventBatch, PacketBatch, TimedBatch
from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import InputReport, Remarks
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings
from threatsift.traffic.flows.slices import TICK_US
from threatsift.triage.steps import LiveTriage

if TYPE_CHECKING:
    from threatsift.engine.watch.metrics import Metrics

_PATIENCE_S = 0.2
# How long it reads on once stopped. An input that ends is read to its end, which on a first run waits for the compiler.
_GRACE_S, _DRAIN_S = 5, 300
# A second with fewer packets holds no flood, and need not be judged before the rest of its batch.
_BUSY_PACKETS = 30
# The counts so far are given after this long, and then at pauses that double up to an hour.
FIRST_COUNTS_S, _LONGEST_COUNTS_PAUSE_S = 60.0, 3600

# At the end of an input, the clock moves on by this much, so that the flows and the seconds in hand are complete.
_LAST_TURN_US = 61 * SECOND_US
# So often, it looks again at the alerts that are kept back, and forgets old ones.
_REVIEW_EVERY_S = 30

Arrival = Batch | Positions | BaseException | None


class Watch:
    """Judges one live input. Setting `stopped` ends it, after what has arrived is judged.

    `stop_input`, if given, then ends the input, and the watch reads on to that end. Setting `reload` has it read
    its lists again. With the settings' `state`, it carries on from the last run, and leaves open what is open.
    """

    def __init__(
        self,
        opened: OpenSource,
        settings: Settings,
        stopped: Event,
        stop_input: Callable[[], None] | None = None,
        on_counts: Callable[[InputReport], None] = lambda report: None,
        *,
        follower: Follower | None = None,
        reload: Event | None = None,
        say: Callable[[str], None] = lambda message: None,
        metrics: "Metrics | None" = None,
        hooks: Hooks | None = None,
    ) -> None:
        self._metrics, self._hooks = metrics, hooks or Hooks()
        self._opened, self._stopped, self._stop_input, self._on_counts = opened, stopped, stop_input, on_counts
        self._follower, self._reload, self._say = follower, reload or Event(), say
        if follower and not follower.is_pipe:
            self._stop_input = follower.stop
        self._settings, self._planner = settings, Planner(settings)
        self._checkpoints = Checkpoints(settings.state, settings, opened.source.name, say) if settings.state else None
        self._store = self._checkpoints.store if self._checkpoints else Store()
        self._triage = LiveTriage(settings, self._planner.named, self._store, self._hooks.recipients)
        others = sorted(name for name, spec in self._planner.named.items() if not spec.runs_live)
        if others:
            raise UsageError(f"watch reads traffic, which {' and '.join(others)} cannot judge")
        recorder, memory = (self._checkpoints.recorder, self._checkpoints.memory) if self._checkpoints else (None, None)
        self._driver = Driver(settings, opened.source.name, is_live=True, recorder=recorder, memory=memory)
        self._clock, self._recorded_hour = Clock(), 0
        self._models: list[Model] = []
        self._offer = Offer("", ())
        # The reading thread prepares the driver, which may be running by then on a restored clock.
        self._preparing = Lock()
        # None while the driver has only some of the rows before the next positions.
        self._positions: Positions | None = {}

    @classmethod
    @contextmanager
    def open(
        cls,
        live: LiveInput,
        settings: Settings,
        stopped: Event,
        reload: Event | None,
        say: Callable[[str], None],
        hooks: Hooks,
        metrics_address: str | None,
        on_counts: Callable[[InputReport], None] = lambda report: None,
    ) -> Iterator[Self]:
        """Yield the watch of a live input. If its metrics have an address, they are served until the block ends."""
        metrics = None
        if metrics_address is not None:
            from threatsift.engine.watch.metrics import Metrics

            metrics = Metrics(metrics_address, hooks.couriers)
        with closing(metrics) if metrics else nullcontext():
            yield cls(
                live.opened, settings, stopped, live.stop, on_counts,
                follower=live.follower, reload=reload, say=say, metrics=metrics, hooks=hooks,
            )  # fmt: skip

    def run(self) -> Iterator[Record | Case]:
        """Yield the findings as they open and close, the cases as they change, and last the input's report."""
        with self._checkpoints or nullcontext():
            try:
                records = self._follow_input()
                if self._checkpoints:
                    records = mark_repeats(records, self._checkpoints.interrupted)
                if self._metrics:
                    self._metrics.follow(self._opened.counts, self._triage.list_open)
                    records = self._metrics.count_alerts(records)
                yield from self._hooks.follow_watch(records, self._store, self._stopped)
            finally:
                if self._follower:
                    self._follower.stop()

    def _follow_input(self) -> Iterator[Record | Case]:
        yield from self._restore()
        arrivals: Queue[Arrival] = Queue(2)
        if self._follower:
            self._follower.on_read = arrivals.put
        # A daemon, because nothing can interrupt its wait for more input.
        Thread(target=self._read, args=(arrivals,), daemon=True).start()
        counted_at, pause_s, has_begun = time.monotonic(), FIRST_COUNTS_S, False
        reviewed_at = counted_at
        for batch in self._receive_until_stopped(arrivals):
            if self._reload.is_set():
                yield from self._reload_lists()
            if isinstance(batch, dict):
                self._positions = batch
            elif batch is not None:
                has_begun, self._positions = True, None if self._follower else {}
                if self._metrics:
                    self._metrics.traffic.count(batch, self._settings)
                yield from self._judge(batch)
            elif self._clock.traffic_us:
                yield from self._advance(self._clock.read_time_us())
            if time.monotonic() - reviewed_at >= _REVIEW_EVERY_S:
                reviewed_at = time.monotonic()
                self._triage.forget()
                yield from self._triage.review()
            if self._checkpoints and self._checkpoints.is_due():
                self._save()
            if self._metrics:
                report = (lambda: self._report(may_be_silent=True)) if has_begun else None
                self._metrics.note_turn(report, self._clock.traffic_us)
            if has_begun and time.monotonic() - counted_at >= pause_s:
                counted_at, pause_s = time.monotonic(), min(2 * pause_s, _LONGEST_COUNTS_PAUSE_S)
                self._on_counts(self._report(may_be_silent=True))
        yield from self._end(has_begun)

    def _end(self, has_begun: bool) -> Iterator[Record | Case]:
        is_stopped = self._stopped.is_set()
        if self._checkpoints:
            now_us = self._clock.read_time_us()
            if has_begun and now_us:
                yield from self._advance(now_us if is_stopped else now_us + _LAST_TURN_US, is_last=True)
            self._save(is_last=True)
            count = len(self._triage.list_open())
            if count:
                self._say(f"the state keeps {format_count(count, 'alert')} open for the next run")
        elif has_begun:  # until the first batch, the reading thread may still be preparing the driver
            yield from self._triage.finish(self._driver.finish())
        if has_begun:
            yield self._triage.add_counts(self._report(may_be_silent=is_stopped))
            return
        if self._follower and is_stopped and not self._opened.counts.records:
            self._opened.error = None  # a log that has had no new rows is not an empty one
        yield self._opened.report(may_be_silent=is_stopped)

    def _restore(self) -> Iterator[Record | Case]:
        if not self._checkpoints:
            return
        found, stopped = self._checkpoints.restore(self._planner, self._driver, self._clock, self._follower)
        self._positions = self._follower.get_positions() if self._follower else {}
        yield from self._triage.resume(self._clock.traffic_us, stopped)
        yield from self._triage.update(found)

    def _save(self, is_last: bool = False) -> None:
        if self._checkpoints and self._positions is not None:
            with self._preparing:
                self._checkpoints.save(self._driver, self._clock, self._positions, is_last)

    def _reload_lists(self) -> Iterator[Record | Case]:
        self._reload.clear()
        notes, is_whole = self._planner.list_notes, True
        for reload in (self._triage.reload, self._planner.refresh_lists):
            try:
                reload()
            except UsageError as error:
                is_whole = False
                self._say(f"{error}; the earlier list stays in use")
        for note in self._planner.list_notes if self._planner.list_notes != notes else ():
            self._say(note)
        if is_whole:
            self._say("the lists were read again")
        yield from self._triage.review()

    def _report(self, may_be_silent: bool) -> InputReport:
        report = self._opened.report(may_be_silent).with_remarks(Remarks(self._planner.list_notes))
        if self._checkpoints:
            report = report.with_remarks(self._checkpoints.list_remarks())
        if only_supports(set(self._opened.delivered), self._models) and not self._follows_flows():
            return report_as_unused(report, str(self._opened.error or explain_only_support(self._offer)))
        return report.with_remarks(self._driver.get_remarks(report.source))

    def _follows_flows(self) -> bool:
        return bool(self._follower and self._follower.has_connections)

    def _receive_until_stopped(self, arrivals: Queue[Arrival]) -> Iterator[Batch | Positions | None]:
        """Yield the batches and positions that arrive, and None at each pause."""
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
                self._models = self._planner.choose_models(self._offer)
                with self._preparing:
                    needs = self._driver.prepare(self._models, self._offer)
                    if self._checkpoints:
                        self._checkpoints.note_input(self._offer, self._models)
                for batch in opened.read_batches(needs):
                    arrivals.put(batch)
        except InputError as error:
            self._opened.error = error
        except BaseException as error:
            arrivals.put(error)
        arrivals.put(None)

    def _judge(self, batch: Batch) -> Iterator[Record | Case]:
        # Events run ahead of the flows that they belong to, so they set the clock only where there is nothing else.
        has_traffic = "packets" in self._offer.kinds or "flows" in self._opened.delivered or self._follows_flows()
        if not isinstance(batch, TimedBatch) or (isinstance(batch, EventBatch) and has_traffic):
            yield from self._triage.update(self._driver.update(batch))
            return
        times = self._clock.blank_wrong_times(batch.list_times_us())
        steps = _split_at_busy_seconds(batch, times) if isinstance(batch, PacketBatch) else [(batch, int(times.max()))]
        for part, time_us in steps:
            if len(part):
                yield from self._triage.update(self._driver.update(part))
            self._clock.set(time_us)
            if time_us:
                yield from self._advance(time_us)

    def _advance(self, time_us: int, is_last: bool = False) -> Iterator[Record | Case]:
        with self._preparing:
            found: list[Found] = list(self._driver.advance(time_us, is_last))
            # A backlog can bring days between two saves, by when the driver would have forgotten their names.
            if time_us // HOUR_US != self._recorded_hour:
                self._recorded_hour = time_us // HOUR_US
                self._driver.flush_recorder()
        return self._triage.update(found, time_us)


def _split_at_busy_seconds(batch: PacketBatch, times: Array) -> Iterator[tuple[Batch, int]]:
    """Cut a batch after each busy second, since a recorded stream brings many at once. Yield each part with its end."""
    latest = np.maximum.accumulate(times)
    seconds, counts = np.unique(latest // SECOND_US, return_counts=True)
    dues = (seconds[counts >= _BUSY_PACKETS] + 1) * SECOND_US + TICK_US
    start = 0
    for due in dues[dues <= latest[-1]].tolist():
        end = int(latest.searchsorted(due))
        yield replace(batch, packets=batch.packets[start:end]), due
        start = end
    yield replace(batch, packets=batch.packets[start:]), int(times[-1] or latest[-1])
