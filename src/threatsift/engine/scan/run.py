"""Inputs, to drivers, to findings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from threatsift.engine.driver import Driver
from threatsift.engine.planning import Planner, nothing_to_support, only_supports, unused
from threatsift.engine.scan.directories import OpenTimelines
from threatsift.engine.scan.timelines import PartialResult
from threatsift.engine.scan.workers import distributed
from threatsift.errors import InputError, UnwantedInputError, UsageError
from threatsift.inputs.empty_files import excused
from threatsift.inputs.members import read_each
from threatsift.inputs.open_source import OpenSource, SkippedFile, folder_report
from threatsift.inputs.sources import Source, expand, is_folder
from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import InputReport
from threatsift.records.settings import Settings
from threatsift.triage.steps import Triage

Outcome = Record | SkippedFile | PartialResult


def _ignore(count: int) -> None:
    pass


class Scan:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._planner = Planner(settings)
        self._triage = Triage(settings, self._planner.named)

    def run(
        self, names: Sequence[str], sources: Sequence[Source] | None = None, on_bytes: Callable[[int], None] = _ignore
    ) -> Iterator[Record | Case]:
        """Each input's findings, then its report, and any cases last. `sources` is `expand(names)`, if known."""
        sources = list(expand(names)) if sources is None else sources
        for option, use in {"range": "picks commits", "against": "names a branch"}.items():
            if getattr(self._settings, option) is not None and not any(source.is_repository for source in sources):
                raise UsageError(f"--{option} {use} of a git repository, and no input is one")
        records = excused(self._records(names, sources, on_bytes), names)
        return self._triage.applied(self._planner.with_list_notes(records))

    def _records(
        self, names: Sequence[str], sources: Sequence[Source], on_bytes: Callable[[int], None]
    ) -> Iterator[Record]:
        skipped: dict[str | None, list[SkippedFile]] = defaultdict(list)
        folders = list(filter(is_folder, dict.fromkeys(names)))
        # The notes on a folder's timeline wait for the report that it may get here.
        named = [*folders, *(source.directory for source in sources if not source.folder)]
        notes: dict[Path, InputReport | None] = {Path(folder): None for folder in named if folder}
        for outcome in self._outcomes(sources, on_bytes):
            if isinstance(outcome, InputReport) and outcome.format == "folder" and Path(outcome.source) in notes:
                notes[Path(outcome.source)] = outcome
            elif not isinstance(outcome, SkippedFile):
                yield outcome
            elif not outcome.source.in_checkout:
                is_in_use = Path(outcome.source.name) in map(Path, self._settings.intel)
                skipped[outcome.source.folder].append(outcome._replace(cause="is a list") if is_in_use else outcome)
        files = Counter(source.folder or source.directory for source in sources if not source.in_checkout)
        # Besides the named folders, those from which a named Zeek log was passed over.
        for folder in dict.fromkeys([*folders, *filter(None, skipped)]):
            report = folder_report(folder, files[folder] - len(skipped[folder]), skipped[folder])
            noted = notes.pop(Path(folder), None)
            if report and noted:
                yield replace(report, message=f"{noted.message}; {report.message}", dropped=noted.dropped)
            else:
                yield from filter(None, [report, noted])
        yield from filter(None, notes.values())

    def _outcomes(self, sources: Sequence[Source], on_bytes: Callable[[int], None]) -> Iterator[Record | SkippedFile]:
        directories = {source.name: source.directory for source in sources}
        unread = Counter(directories[source.name] for source in sources)
        sources = [replace(each, is_lone=True) if unread[directories[each.name]] == 1 else each for each in sources]
        here = _Pass(self._settings, self._planner, on_bytes)
        there = partial(_on_worker, self._settings, self._planner)
        for outcome in distributed(sources, here.outcomes, there, self._settings, on_bytes):
            if isinstance(outcome, PartialResult):
                yield from here.timelines.of(outcome.directory).merge(outcome)
            elif isinstance(outcome, Source):
                unread[directory := directories[outcome.name]] -= 1
                if directory and not unread[directory]:
                    yield from here.timelines.finish(directory)
            else:
                yield outcome
        yield from here.timelines.finish_all()


def _on_worker(settings: Settings, planner: Planner, sources: Sequence[Source]) -> list[Outcome]:
    planner.refresh_lists()
    own = _Pass(settings, planner, may_defer=False)
    outcomes = [outcome for source in sources for outcome in own.outcomes(source)]
    return [*outcomes, *own.timelines.hand_over()]


class _Pass:
    """Reads sources one after another, here or on a worker."""

    def __init__(
        self, settings: Settings, planner: Planner, on_bytes: Callable[[int], None] = _ignore, may_defer: bool = True
    ) -> None:
        self._settings, self._planner, self._on_bytes, self._may_defer = settings, planner, on_bytes, may_defer
        self.timelines = OpenTimelines(settings, on_bytes)

    def outcomes(self, source: Source) -> Iterator[Outcome]:
        return read_each(source, self._open, self._judged, self.timelines.finish_archive)

    def _open(self, source: Source) -> OpenSource:
        if self._settings.together and self._may_defer and source.content:
            source = self.timelines.of(None).kept_if_capture(source)
        return OpenSource(source, self._settings, self._on_bytes)

    def _judged(self, opened: OpenSource) -> Iterator[Record | SkippedFile]:
        offer, source, together = opened.offer(), opened.source, self._settings.together
        directory = source.directory if offer.is_zeek and not (together or source.is_lone) else None
        plan = self._planner.plan(offer, on_timeline=together or directory is not None)
        own = Driver(self._settings, source.name)
        needs = own.prepare(plan.alone, offer)
        if not plan.joined:
            found = chain(own.feed(opened.batches(needs), threaded=not source.is_small), own.finish())
            if source.is_repository:
                from threatsift.engine.history.annotating import annotated

                yield from annotated(found, Path(source.path), self._settings, opened.counts)
            else:
                yield from found
            opened.raise_if_unwanted()
            if not only_supports(opened.delivered, plan.alone):
                yield opened.report().with_remarks(own.remarks(source.name))
                return
            opened.error = opened.error or nothing_to_support(offer)
            cause = str(opened.error)
            yield SkippedFile(source, cause) if opened.is_skipped else unused(opened.report(), cause)
            return
        if directory and source.content:
            yield from self.timelines.move_to(source)
        timeline = self.timelines.of(directory)
        needs |= timeline.driver.prepare(plan.joined, offer)
        if plan.alone:
            for batch in opened.batches(needs):
                yield from own.update(batch)
                yield from timeline.driver.update(batch)
            yield from own.finish()
        elif self._may_defer and "packets" in offer.kinds and timeline.can_reopen(source):
            timeline.defer(opened, needs)
            return
        else:
            yield from timeline.feed(opened.batches(needs), source.is_small)
        objection: InputError | None = None
        if directory and isinstance(opened.error, UnwantedInputError):
            objection = opened.error
        else:
            opened.raise_if_unwanted()
        if only_supports(opened.delivered, [*plan.alone, *plan.joined]):
            objection = opened.error or nothing_to_support(offer)
        timeline.add(source, opened.report().with_remarks(own.remarks(source.name)), objection)
