"""Inputs, to detectors, to findings."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from threatsift.detectors.registry import Selection
from threatsift.engine.driver import Pipeline
from threatsift.engine.timelines import Share, Together, can_join, share_of
from threatsift.engine.workers import distributed
from threatsift.errors import InputError, UsageError
from threatsift.inputs.interface import Reader
from threatsift.inputs.open_source import OpenSource, SkippedFile, folder_report
from threatsift.inputs.sources import Source, expand, is_folder, is_repository
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.findings import Finding, InputReport
from threatsift.records.settings import DateOrder, Settings
from threatsift.triage.allow_list import AllowList

PathLike = str | os.PathLike[str]
Outcome = Record | SkippedFile | Share


def _ignore(count: int) -> None:
    pass


@dataclass(frozen=True)
class Scan:
    """How to scan."""

    selection: Selection = field(default_factory=Selection)
    read: Settings = field(default_factory=Settings)
    include_all: bool = False
    together: bool = False
    allowed: AllowList = field(default_factory=AllowList)
    jobs: int = 1
    cluster: str | None = None
    on_bytes: Callable[[int], None] = _ignore

    def run(self, names: Sequence[str], sources: Sequence[Source] | None = None) -> Iterator[Record]:
        """Each input's findings, then its report. `sources` is `expand(names)`, if the caller has it."""
        return self.allowed.applied(self._records(names, list(expand(names)) if sources is None else sources))

    def _records(self, names: Sequence[str], sources: Sequence[Source]) -> Iterator[Record]:
        if self.read.range is not None and not any(is_repository(source.name) for source in sources):
            raise UsageError("--range picks commits of a git repository, and no input is one")
        bystanders: dict[str | None, list[SkippedFile]] = defaultdict(list)
        joined, travelling = Together(self.read, self.include_all, self.on_bytes), replace(self, on_bytes=_ignore)
        for outcome in distributed(
            sources, self._outcomes, travelling._on_worker, self.jobs, self.cluster, self.on_bytes
        ):
            if isinstance(outcome, SkippedFile):
                bystanders[outcome.source.folder].append(outcome)
            elif isinstance(outcome, Share):
                joined.add(outcome)
            else:
                yield outcome
        yield from joined.run()
        files = Counter(source.folder for source in sources)
        for folder in filter(is_folder, dict.fromkeys(names)):
            if report := folder_report(folder, files[folder] - len(bystanders[folder]), bystanders[folder]):
                yield report

    def _on_worker(self, sources: Sequence[Source]) -> list[Outcome]:
        return [outcome for source in sources for outcome in self._outcomes(source, on_worker=True)]

    def _outcomes(self, source: Source, on_worker: bool = False) -> Iterator[Outcome]:
        with OpenSource(source, self.read, self.on_bytes) as opened:
            pipeline = opened.attempt(partial(self._pipeline, source.name))
            if opened.is_skipped:
                yield SkippedFile(source, str(opened.error))
            elif pipeline and self.together and can_join(pipeline):
                yield share_of(opened, pipeline, read_now=on_worker)
            else:
                if pipeline:
                    yield from pipeline.run(opened.batches(), threaded=not source.is_small)
                yield opened.report(pipeline.notes() if pipeline else [])

    def _pipeline(self, source: str, input: Reader) -> Pipeline:
        pipeline = Pipeline(self.selection.models_for(input), source, self.include_all)
        pipeline.prepare(input)
        return pipeline


def scan(
    *inputs: PathLike | Iterable[PathLike],
    detectors: Sequence[str] = (),
    models: Sequence[PathLike] = (),
    include_all: bool = False,
    together: bool = False,
    dialect: str | None = None,
    date_order: DateOrder | None = None,
    range: str | None = None,
    fetch: bool = False,
    allow_private: bool = False,
    allow: PathLike | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    on_input: Callable[[InputReport], None] | None = None,
) -> Iterator[Finding]:
    """Yield the findings that `threatsift scan` reports for these files and folders.

    `on_input` is given the report on each input. Without it, inputs that could not be read in full
    raise `InputError` after the last finding, so that silence always means "read, and clean".
    """
    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in inputs)
    names = [os.fspath(name) for group in groups for name in group]
    selection = Selection(detectors, [os.fspath(model) for model in models])
    failures = []
    read, allowed = (
        Settings(dialect=dialect, date_order=date_order, range=range, fetch=fetch, allow_private=allow_private),
        AllowList(Path(allow) if allow else None),
    )
    for record in Scan(selection, read, include_all, together, allowed, jobs, cluster).run(names):
        if isinstance(record, Finding):
            yield record
        elif isinstance(record, FindingBlock):
            yield from record
        elif on_input:
            on_input(record)
        elif record.status != "ok":
            failures.append(f"{record.source}: {record.message}")
    if failures:
        raise InputError("; ".join(failures))
