"""Inputs, to detectors, to findings."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from threatsift.blocks import FindingBlock
from threatsift.detectors.registry import Selection
from threatsift.errors import InputError
from threatsift.findings import Finding, InputReport
from threatsift.inputs.interface import DateOrder, Input, ReadOptions
from threatsift.inputs.reading import Reading, folder_report
from threatsift.inputs.sources import Source, expand, is_folder
from threatsift.pipeline import Pipeline
from threatsift.threads import run_ahead

PathLike = str | os.PathLike[str]
Record = Finding | FindingBlock | InputReport


@dataclass(frozen=True)
class Scan:
    """How to scan."""

    selection: Selection = field(default_factory=Selection)
    read: ReadOptions = field(default_factory=ReadOptions)
    include_all: bool = False
    together: bool = False
    on_bytes: Callable[[int], None] = lambda count: None

    def run(self, names: Sequence[str], sources: Iterable[Source] | None = None) -> Iterator[Record]:
        """Each input's findings, then its report. `sources` is `expand(names)`, if the caller has it."""
        inputs: Counter[str | None] = Counter()
        bystanders = defaultdict(list)
        joined = None
        if self.together:
            from threatsift.together import Together

            joined = Together(self.read, self.include_all, self.on_bytes)
        for source in expand(names) if sources is None else sources:
            with Reading(source, self.read, self.on_bytes) as reading:
                pipeline = reading.attempt(partial(self._pipeline, source.name))
                if reading.is_bystander:
                    bystanders[source.folder].append(reading)
                    continue
                inputs[source.folder] += 1
                if joined and pipeline and joined.takes(reading, [detector.model for detector in pipeline.detectors]):
                    continue
                if pipeline:
                    yield from pipeline.run(run_ahead(reading.batches()))
                yield reading.report(pipeline.notes() if pipeline else [])
        if joined:
            yield from joined.run()
        for folder in filter(is_folder, dict.fromkeys(names)):
            if report := folder_report(folder, inputs[folder], bystanders[folder]):
                yield report

    def _pipeline(self, source: str, input: Input) -> Pipeline:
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
    for record in Scan(
        selection, ReadOptions(dialect, date_order, range, fetch, allow_private), include_all, together
    ).run(names):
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
