"""Several sources that are judged as one timeline, by one driver."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from threatsift.detectors.interface import Found
from threatsift.engine.driver import Driver
from threatsift.engine.planning import unused
from threatsift.errors import InputError, UnwantedInputError
from threatsift.inputs.members import keep_capture
from threatsift.inputs.open_source import OpenSource, SkippedFile
from threatsift.inputs.sources import Source, is_folder
from threatsift.records.batches import Batch, TimedBatch
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport, Remarks
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.records.state import State

if TYPE_CHECKING:
    from threatsift.engine.coalescing import Coalescer


@dataclass(frozen=True)
class Entry:
    """A source that has been read into a timeline."""

    source: Source
    report: InputReport
    # Why it is of no use unless the timeline has other records, if so.
    objection: InputError | None = None


@dataclass(frozen=True)
class PartialResult:
    """A worker's part of a timeline: its driver's state, and what it read."""

    directory: str | None
    state: State
    entries: Sequence[Entry]


class Timeline:
    def __init__(self, settings: Settings, on_bytes: Callable[[int], None], directory: str | None = None) -> None:
        self._settings, self._on_bytes, self._directory = settings, on_bytes, directory
        self.driver = Driver(settings)
        # They wait for the end, since a source's findings come before its report.
        self._entries: list[Entry] = []
        self._captures: list[tuple[int, Source, Needs]] = []
        self._kept: set[Source] = set()
        self._temporary = ExitStack()
        self._small: Coalescer | None = None

    @property
    def records(self) -> int:
        return sum(entry.report.records for entry in self._entries)

    def add(self, source: Source, report: InputReport, objection: InputError | None = None) -> None:
        self._entries.append(Entry(replace(source, content=None), report, objection))

    def feed(self, batches: Iterable[Batch], is_small: bool) -> Iterator[Found]:
        """The batches of a small source may wait for others."""
        if not is_small:
            yield from self.flush()
            yield from self.driver.feed(batches)
            return
        from threatsift.engine import coalescing

        self._small = self._small or coalescing.Coalescer()
        for batch in batches:
            if self._small.takes(batch):
                self.driver.note_source(batch)
            else:
                yield from self.driver.update(batch)
            if self._small.is_full:
                yield from self.flush()

    def flush(self) -> Iterator[Found]:
        return self.driver.feed(self._small.joined() if self._small else (), threaded=False)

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
            self.add(opened.source, opened.report())
        else:
            self._captures.append((int(first.times_us().min()), opened.source, needs))

    def hand_over(self) -> Iterator[Found | PartialResult]:
        yield from self.flush()
        yield PartialResult(self._directory, self.driver.snapshot(), self._entries)

    def merge(self, result: PartialResult) -> Iterator[Found]:
        self._entries += result.entries
        return self.driver.merge(result.state)

    def finish(self) -> Iterator[Record | SkippedFile]:
        with self._temporary:
            yield from self._finished()

    def _finished(self) -> Iterator[Record | SkippedFile]:
        yield from self.flush()
        if self._captures:
            from threatsift.engine.scan.interleaving import Part, in_time_order

            parts = [
                Part(start_us, partial(self._batches, source, needs)) for start_us, source, needs in self._captures
            ]
            yield from self.driver.feed(in_time_order(parts))
        yield from self.driver.finish()
        has_judged = any(entry.report.judged > 0 and not entry.objection for entry in self._entries)
        used = [entry for entry in self._entries if not entry.objection or (has_judged and entry.report.judged > 0)]
        yield from self._reports(used)
        for entry in self._entries:
            if entry.objection and not (has_judged and entry.report.judged > 0):
                yield self._unused(entry, has_judged)

    def _reports(self, entries: Sequence[Entry]) -> Iterator[InputReport]:
        """What holds for several files together is said of their directory, or else in the last report."""
        for entry in entries:
            remarks = self.driver.remarks(entry.source.name, on_timeline=entry is entries[-1])
            if len(entries) == 1 or not (remarks.notes or remarks.dropped):
                yield entry.report.with_remarks(remarks)
            elif self._directory:
                yield entry.report.with_remarks(Remarks(unjudged=remarks.unjudged))
                folder = InputReport(source=self._directory.rstrip("!"), format="folder", status="ok")
                yield replace(folder, records=len(entries)).with_remarks(replace(remarks, unjudged={}))
            else:
                yield entry.report.with_remarks(replace(remarks, scope="in all inputs together"))

    def _unused(self, entry: Entry, has_judged: bool) -> InputReport | SkippedFile:
        """It is passed over in a folder, and among the logs of a directory that were named one by one."""
        source, cause = entry.source, str(entry.objection)
        folder = source.folder or (self._directory if has_judged else None)
        # Under `--together`, an archive's own report has been given by now.
        can_be_counted = folder and (self._directory or is_folder(folder) or source.in_checkout)
        if can_be_counted and isinstance(entry.objection, UnwantedInputError):
            return SkippedFile(replace(source, folder=folder), cause)
        return unused(entry.report, cause)

    def _batches(self, source: Source, needs: Needs) -> Iterator[Batch]:
        with OpenSource(source, self._settings, self._on_bytes) as opened:
            yield from opened.batches(needs)
            self.add(source, opened.report())
