"""Several sources that are judged as one timeline, by one driver."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from threatsift.detectors.interface import Found
from threatsift.engine.driver import Driver
from threatsift.inputs.members import keep_capture
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.batches import Batch, TimedBatch
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.records.state import State


@dataclass(frozen=True)
class PartialResult:
    """A worker's part of a timeline: its driver's state, and the reports on what it read."""

    state: State
    reports: Sequence[InputReport]


class Timeline:
    def __init__(self, settings: Settings, on_bytes: Callable[[int], None]) -> None:
        self._settings, self._on_bytes = settings, on_bytes
        self.driver = Driver(settings)
        # They wait for the end, since a source's findings come before its report.
        self.reports: list[InputReport] = []
        self._captures: list[tuple[int, Source, Needs]] = []
        self._kept: set[Source] = set()
        self._temporary = ExitStack()

    def kept_if_capture(self, source: Source) -> Source:
        """A member of an archive can be read only once and in its turn, so a capture is copied to a temporary file."""
        source, is_kept = keep_capture(source, self._temporary)
        if is_kept:
            self._kept.add(source)
        return source

    def can_reopen(self, source: Source) -> bool:
        return source.is_file or source in self._kept

    def defer(self, opened: OpenSource, needs: Needs) -> None:
        """Note when a capture begins. It is read at the end, interleaved by time with the others."""
        first = next((batch for batch in opened.batches(needs) if isinstance(batch, TimedBatch)), None)
        if first is None:
            self.reports.append(opened.report())
        else:
            self._captures.append((int(first.times_us().min()), opened.source, needs))

    def partial_result(self) -> PartialResult:
        return PartialResult(self.driver.snapshot(), self.reports)

    def merge(self, result: PartialResult) -> Iterator[Found]:
        self.reports += result.reports
        return self.driver.merge(result.state)

    def finish(self) -> Iterator[Record]:
        with self._temporary:
            yield from self._finished()

    def _finished(self) -> Iterator[Record]:
        if self._captures:
            from threatsift.engine.interleaving import Part, in_time_order

            parts = [
                Part(start_us, partial(self._batches, source, needs)) for start_us, source, needs in self._captures
            ]
            yield from self.driver.feed(in_time_order(parts))
        yield from self.driver.finish()
        for report in self.reports:
            yield report.with_remarks(self.driver.remarks(report.source, on_timeline=report is self.reports[-1]))

    def _batches(self, source: Source, needs: Needs) -> Iterator[Batch]:
        with OpenSource(source, self._settings, self._on_bytes) as opened:
            yield from opened.batches(needs)
            self.reports.append(opened.report())
