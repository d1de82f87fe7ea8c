"""Several sources that are judged as one timeline, by one driver."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from threatsift.detectors.interface import Found
from threatsift.engine.driver import Driver
from threatsift.engine.planning import report_as_unused
from threatsift.errors import InputError, UnwantedInputError
from threatsift.inputs.members import SkippedFile, keep_capture
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source, is_folder
from threatsift.records.batches import Batch
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport, Remarks
from threatsift.records.needs import Needs

# Why sources share a timeline. Those that are `numbered` look like rotated ones, and follow each other in time.
TimelineKind = Literal["together", "zeek", "rotated", "numbered"]
_JUDGED_APART = "it lies too far from the log's other files in its archive to be judged with them; unpack the archive"


@dataclass(frozen=True)
class Entry:
    """A source that has been read into a timeline."""

    source: Source
    report: InputReport
    # Why this source cannot be judged alone, or None.
    unusable_reason: InputError | None = None
    # The directory that holds it, which a member of an archive no longer knows once it has been read.
    directory: str = ""


class Timeline:
    """The sources that feed one driver. Their reports wait for the end, since findings come before reports."""

    def __init__(self, kind: TimelineKind, driver: Driver, open_source: Callable[[Source], OpenSource]) -> None:
        self.kind, self.driver, self._open_source = kind, driver, open_source
        self.records = 0
        # Whether earlier pieces of the same log were judged without these.
        self.lacks_beginning = False
        self._entries: list[Entry] = []
        self._captures: list[tuple[int, Source, Needs]] = []
        self._temporary_files = ExitStack()

    def add(self, entry: Entry) -> None:
        """Note that a source has been read to its end."""
        self._entries.append(entry)
        self.records += entry.report.records

    def feed(self, batches: Iterable[Batch], is_small: bool) -> Iterator[Found]:
        """Give a source's batches to the driver. A small source is not worth a thread."""
        return self.driver.feed(batches, threaded=not is_small)

    def keep_capture(self, source: Source) -> Source:
        """Copy a capture that could be read only once to a temporary file, which lasts as long as the timeline."""
        return keep_capture(source, self._temporary_files)

    def defer(self, source: Source, start_us: int, needs: Needs) -> None:
        """Leave a capture for the end, when all captures are read side by side in the order of time."""
        self._captures.append((start_us, source, needs))

    def finish(self) -> Iterator[Record | SkippedFile]:
        """Yield the remaining findings, and then a report or a skip for each source."""
        with self._temporary_files:
            if self._captures:
                from threatsift.engine.scan.interleaving import WaitingCapture, interleave

                captures = [
                    WaitingCapture(start_us, partial(self._read, source, needs))
                    for start_us, source, needs in self._captures
                ]
                yield from self.driver.feed(interleave(captures))
        yield from self.driver.finish()
        has_judged = any(entry.report.judged > 0 and not entry.unusable_reason for entry in self._entries)
        used: list[Entry] = []
        idle: list[Entry] = []
        for entry in self._entries:
            is_used = not entry.unusable_reason or (has_judged and entry.report.judged > 0)
            (used if is_used else idle).append(entry)
        if self.lacks_beginning and used:
            used[0] = replace(used[0], report=used[0].report.with_remarks(Remarks((_JUDGED_APART,), lost=True)))
        yield from self._report_used(used)
        yield from (self._report_unused(entry, has_judged) for entry in idle)

    def _read(self, source: Source, needs: Needs) -> Iterator[Batch]:
        with self._open_source(source) as opened:
            yield from map(self.driver.add_source, opened.read_batches(needs))
            self.add(Entry(source, opened.report()))

    def _report_used(self, entries: Sequence[Entry]) -> Iterator[InputReport]:
        """Say what holds for the whole timeline only once: of Zeek's folder, or else in the last report."""
        for entry in entries:
            remarks = self.driver.get_remarks(entry.source.name, on_timeline=entry is entries[-1])
            if len(entries) == 1 or not (remarks.notes or remarks.dropped):
                yield entry.report.with_remarks(remarks)
            elif self.kind == "zeek":
                own_loss = remarks.lost and bool(remarks.unjudged)
                yield entry.report.with_remarks(Remarks(unjudged=remarks.unjudged, lost=own_loss))
                folder = InputReport(source=_find_common_folder(entries), format="folder", status="ok")
                yield replace(folder, records=len(entries)).with_remarks(replace(remarks, unjudged={}))
            else:
                scope = "in all inputs together" if self.kind == "together" else f"in this log's {len(entries):,} files"
                yield entry.report.with_remarks(replace(remarks, scope=scope))

    def _report_unused(self, entry: Entry, has_judged: bool) -> InputReport | SkippedFile:
        """Pass a source over if it was found in a folder, or was named along with usable logs of its directory."""
        source, is_together = entry.source, self.kind == "together"
        folder = source.folder or (entry.directory if has_judged and not is_together else None)
        # Under `--together`, an archive's own report has been given by now.
        can_be_counted = folder and (not is_together or is_folder(folder) or source.in_checkout)
        if can_be_counted and isinstance(entry.unusable_reason, UnwantedInputError):
            return SkippedFile.from_error(replace(source, folder=folder), entry.unusable_reason)
        return report_as_unused(entry.report, str(entry.unusable_reason))


def _find_common_folder(entries: Sequence[Entry]) -> str:
    """Return the innermost folder or archive that holds all these sources."""
    shared = os.path.commonprefix([f"{entry.directory}/" for entry in entries])  # noqa: RUF071 (an archive is no path)
    return re.sub(r"[/!]*[^/!]*$", "", shared, count=1) or ("/" if shared.startswith("/") else ".")
