"""`--together`: traffic inputs are set aside as they are met, and then scanned as one timeline."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from threatsift.batches import Batch
from threatsift.errors import UsageError
from threatsift.findings import Finding, InputReport, utc_time
from threatsift.inputs.interface import ReadOptions
from threatsift.inputs.reading import Reading
from threatsift.inputs.sources import Source
from threatsift.inputs.timeline import Part, in_time_order, time_span
from threatsift.models.folder import Model
from threatsift.pipeline import Pipeline
from threatsift.threads import run_ahead


class Together:
    def __init__(self, options: ReadOptions, include_all: bool, on_bytes: Callable[[int], None]) -> None:
        self._options = options
        self._include_all = include_all
        self._on_bytes = on_bytes
        self._models: dict[str, Model] = {}
        self._starts_us: dict[Source, int] = {}
        self._reports: list[InputReport] = []

    def takes(self, reading: Reading, models: list[Model]) -> bool:
        """Set the input aside if it is traffic, having looked at when it starts."""
        if any(model.takes not in ("traffic", "packets") for model in models):
            return False
        if reading.source.size is None:
            raise UsageError(f"--together reads each input twice, so {reading.source.name} must be a file")
        if first := next(reading.batches(), None):
            self._starts_us[reading.source] = time_span(first)[0]
            self._models.update({str(model.folder): model for model in models})
        else:
            self._reports.append(reading.report())
        return True

    def run(self) -> Iterator[Finding | InputReport]:
        parts = [Part(start_us, partial(self._batches, source)) for source, start_us in self._starts_us.items()]
        pipeline = Pipeline(list(self._models.values()), "", self._include_all)
        for finding in pipeline.run(run_ahead(in_time_order(parts))):
            assert isinstance(finding, Finding)
            yield replace(finding, source=self._source_at_start(finding))
        yield from self._reports

    def _batches(self, source: Source) -> Iterator[Batch]:
        with Reading(source, self._options, self._on_bytes) as reading:
            reading.attempt(lambda input: setattr(input, "wants_names", True))
            yield from reading.batches()
            self._reports.append(reading.report())

    def _source_at_start(self, finding: Finding) -> str:
        """The last file that had begun when the finding did."""
        files = sorted((utc_time(start_us), source.name) for source, start_us in self._starts_us.items())
        begun = [name for start, name in files if finding.start and start <= finding.start]
        return begun[-1] if begun else files[0][1]
