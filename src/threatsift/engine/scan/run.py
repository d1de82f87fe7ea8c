"""A whole scan, from the names of its inputs to its findings, reports and cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from threatsift._util.threads import map_in_order
from threatsift.engine.planning import Planner
from threatsift.engine.scan.empty_files import excuse_empty_files
from threatsift.engine.scan.folder_reports import add_folder_reports
from threatsift.engine.scan.grouping import Piece, group_pieces
from threatsift.engine.scan.judging import Judge, Outcome
from threatsift.engine.scan.remembering import Receipt, judge_with_history, leave_out_state
from threatsift.engine.scan.rotation import Candidate, list_candidates
from threatsift.engine.scan.workers import Workers, start_workers
from threatsift.errors import UsageError
from threatsift.inputs.sources import Source, expand
from threatsift.memory.history.catalog import Catalog
from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.settings import Settings
from threatsift.triage.steps import Triage

# Tiny logs wait for their timeline in memory, up to this many records. The others are read again.
_MOST_WAITING_RECORDS = 1_000_000


def _ignore(count: int) -> None:
    pass


class Scan:
    """One scan. It checks the settings when it is made, so that a mistake in them stops it before any output."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._planner = Planner(settings)
        self._triage = Triage(settings, self._planner.named)

    def run(
        self, names: Sequence[str], sources: Sequence[Source] | None = None, on_bytes: Callable[[int], None] = _ignore
    ) -> Iterator[Record | Case]:
        """Yield each timeline's findings and then its reports, and any cases last. `sources` is `expand(names)`."""
        sources = leave_out_state(list(expand(names)) if sources is None else sources, self._settings.state)
        for option, use in {"range": "picks commits", "against": "names a branch"}.items():
            if getattr(self._settings, option) is not None and not any(source.is_repository for source in sources):
                raise UsageError(f"--{option} {use} of a git repository, and no input is one")
        outcomes = judge_with_history(
            self._settings, lambda history: _Dispatcher(self._settings, self._planner, history, on_bytes).judge(sources)
        )
        records = excuse_empty_files(add_folder_reports(outcomes, names, sources, self._settings.intel), names)
        return self._triage.apply(self._planner.add_list_notes(records))


class _Dispatcher:
    """Decides what this process does and what workers do. The outcomes and their order are the same either way."""

    def __init__(
        self, settings: Settings, planner: Planner, history: Catalog | None, on_bytes: Callable[[int], None]
    ) -> None:
        self._settings, self._on_bytes = settings, on_bytes
        self._here = Judge(settings, planner, on_bytes, history)
        self._start_judge = partial(_start_judge_on_worker, settings, planner, history)

    def judge(self, sources: Sequence[Source]) -> Iterator[Outcome | Receipt]:
        """Judge the sources that stand alone, and then the timelines of several sources."""
        pieces, waiting_records = [], 0
        with start_workers(self._settings, len(sources)) as workers:
            if workers:
                directory = str(Path.cwd())
                sources = [replace(source, working_directory=directory) for source in sources]
            for outcome in self._judge_or_set_aside(list_candidates(sources), workers):
                if isinstance(outcome, Piece):
                    waiting_records += outcome.reading.entry.report.records if outcome.reading else 0
                    pieces.append(
                        replace(outcome, reading=None) if waiting_records > _MOST_WAITING_RECORDS else outcome
                    )
                else:
                    yield outcome
            yield from self._judge_timelines(group_pieces(pieces), workers)
        yield from self._here.finish()

    def _judge_or_set_aside(
        self, candidates: list[Candidate], workers: Workers | None
    ) -> Iterator[Outcome | Piece | Receipt]:
        def choose_place(candidate: Candidate) -> str:
            if candidate.source.is_url:
                return "threads"
            return "workers" if candidate.source.is_file or candidate.source.is_repository else "here"

        for place, group in groupby(candidates, choose_place):
            if place == "workers" and workers:
                work = partial(_judge_sources_on_worker, self._start_judge)
                for task, outcomes in workers.map(work, list(group), lambda each: each.source.is_small):
                    yield from outcomes
                    waiting = {each.source.name for each in outcomes if isinstance(each, Piece)}
                    self._on_bytes(sum(each.source.size or 0 for each in task if each.source.name not in waiting))
            elif place == "threads":
                from threatsift.inputs.pages.urls import FETCHERS

                for of_url in map_in_order(lambda url: list(self._here.judge_or_set_aside([url])), group, FETCHERS):
                    yield from of_url
            else:
                yield from self._here.judge_or_set_aside(group)

    def _judge_timelines(self, timelines: list[list[Piece]], workers: Workers | None) -> Iterator[Outcome | Receipt]:
        can_travel = all(piece.source.is_file for pieces in timelines for piece in pieces)
        if workers and can_travel and (len(timelines) > 1 or self._settings.cluster):
            work = partial(_judge_timelines_on_worker, self._start_judge)
            for task, outcomes in workers.map(work, timelines, lambda pieces: all(each.reading for each in pieces)):
                yield from outcomes
                self._on_bytes(sum(piece.source.size or 0 for pieces in task for piece in pieces))
        else:
            for pieces in timelines:
                yield from self._here.judge_timeline(pieces)
                if workers:
                    self._on_bytes(sum(piece.source.size or 0 for piece in pieces if piece.reading))


def _start_judge_on_worker(settings: Settings, planner: Planner, history: Catalog | None) -> Judge:
    planner.refresh_lists()
    return Judge(settings, planner, _ignore, history)


def _judge_sources_on_worker(
    start_judge: Callable[[], Judge], task: list[Candidate]
) -> list[Outcome | Piece | Receipt]:
    judge = start_judge()
    return [*judge.judge_or_set_aside(task), *judge.finish()]


def _judge_timelines_on_worker(start_judge: Callable[[], Judge], task: list[list[Piece]]) -> list[Outcome | Receipt]:
    judge = start_judge()
    outcomes = [outcome for pieces in task for outcome in judge.judge_timeline(pieces)]
    return [*outcomes, *judge.finish()]
