"""Inputs, to drivers, to findings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy

from threatsift.engine.driver import Driver
from threatsift.engine.planning import Planner
from threatsift.engine.timelines import PartialResult, Timeline
from threatsift.engine.workers import distributed
from threatsift.errors import UsageError
from threatsift.inputs.empty_files import excused
from threatsift.inputs.members import read_each
from threatsift.inputs.open_source import OpenSource, SkippedFile, folder_report
from threatsift.inputs.sources import Source, expand, is_folder
from threatsift.records.blocks import Record
from threatsift.records.settings import Settings
from threatsift.triage.allow_list import AllowList

Outcome = Record | SkippedFile | PartialResult


def _ignore(count: int) -> None:
    pass


class Scan:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._planner, self._allowed = Planner(settings), AllowList(settings.allow)

    def run(
        self, names: Sequence[str], sources: Sequence[Source] | None = None, on_bytes: Callable[[int], None] = _ignore
    ) -> Iterator[Record]:
        """Each input's findings, then its report. `sources` is `expand(names)`, if the caller has it."""
        sources = list(expand(names)) if sources is None else sources
        if self._settings.range is not None and not any(source.is_repository for source in sources):
            raise UsageError("--range picks commits of a git repository, and no input is one")
        return self._allowed.applied(excused(self._records(names, sources, on_bytes), names))

    def _records(
        self, names: Sequence[str], sources: Sequence[Source], on_bytes: Callable[[int], None]
    ) -> Iterator[Record]:
        skipped: dict[str | None, list[SkippedFile]] = defaultdict(list)
        here, there = _Pass(self._settings, self._planner, on_bytes), _Pass(self._settings, self._planner)
        for outcome in distributed(sources, here.outcomes, there.on_worker, self._settings, on_bytes):
            if isinstance(outcome, SkippedFile):
                if not outcome.source.in_checkout:
                    skipped[outcome.source.folder].append(outcome)
            elif isinstance(outcome, PartialResult):
                yield from here.timeline().merge(outcome)
            else:
                yield outcome
        yield from here.finish()
        files = Counter(source.folder for source in sources if not source.in_checkout)
        for folder in filter(is_folder, dict.fromkeys(names)):
            if report := folder_report(folder, files[folder] - len(skipped[folder]), skipped[folder]):
                yield report


class _Pass:
    """Reads sources one after another, here or on a worker."""

    def __init__(self, settings: Settings, planner: Planner, on_bytes: Callable[[int], None] = _ignore) -> None:
        self._settings, self._planner, self._on_bytes = settings, planner, on_bytes
        self._timeline: Timeline | None = None
        self._may_defer = True

    def timeline(self) -> Timeline:
        self._timeline = self._timeline or Timeline(self._settings, self._on_bytes)
        return self._timeline

    def finish(self) -> Iterator[Record]:
        return self._timeline.finish() if self._timeline else iter(())

    def on_worker(self, sources: Sequence[Source]) -> list[Outcome]:
        own = copy(self)
        own._may_defer = False
        outcomes = [outcome for source in sources for outcome in own.outcomes(source)]
        return [*outcomes, own._timeline.partial_result()] if own._timeline else outcomes

    def outcomes(self, source: Source) -> Iterator[Outcome]:
        return read_each(source, self._open, self._judged)

    def _open(self, source: Source) -> OpenSource:
        if self._settings.together and self._may_defer and source.content:
            source = self.timeline().kept_if_capture(source)
        return OpenSource(source, self._settings, self._on_bytes)

    def _judged(self, opened: OpenSource) -> Iterator[Record]:
        offer = opened.offer()
        source, plan = opened.source, self._planner.plan(offer)
        own = Driver(self._settings, source.name)
        needs = own.prepare(plan.alone, offer)
        if not plan.joined:
            yield from own.feed(opened.batches(needs), threaded=not source.is_small)
            yield from own.finish()
            opened.raise_if_unwanted()
            yield opened.report().with_remarks(own.remarks(source.name))
            return
        timeline = self.timeline()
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
            yield from timeline.driver.feed(opened.batches(needs), threaded=not source.is_small)
        opened.raise_if_unwanted()
        timeline.reports.append(opened.report().with_remarks(own.remarks(source.name)))
