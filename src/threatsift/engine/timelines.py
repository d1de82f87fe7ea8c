"""`--together`: traffic inputs are set aside as they are met, and then judged as one timeline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from threatsift._util.threads import run_ahead
from threatsift.detectors.registry import create_detector
from threatsift.engine.driver import Pipeline
from threatsift.errors import UsageError
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.models.folder import Model
from threatsift.records.batches import Batch
from threatsift.records.findings import Finding, InputReport, utc_time
from threatsift.records.settings import Settings


@dataclass(frozen=True)
class Share:
    """One input's part in the timeline. A worker has read it, and sends its detectors' states and its report."""

    source: Source
    start_us: int
    models: list[Model]
    states: list[Any] | None = None
    report: InputReport | None = None


def can_join(pipeline: Pipeline) -> bool:
    return all(detector.model.takes in ("traffic", "packets") for detector in pipeline.detectors)


def share_of(opened: OpenSource, pipeline: Pipeline, read_now: bool) -> Share | InputReport:
    from threatsift.engine.interleaving import time_span

    if opened.source.size is None:
        raise UsageError(f"--together reads each input twice, so {opened.source.name} must be a file")
    batches = opened.batches()
    if (first := next(batches, None)) is None:
        return opened.report()
    share = Share(opened.source, time_span(first)[0], [detector.model for detector in pipeline.detectors])
    if not read_now:
        return share
    for batch in chain([first], run_ahead(batches)):
        list(pipeline.update(batch))
    list(pipeline.flush())
    return replace(share, states=[detector.state for detector in pipeline.detectors], report=opened.report())


class Together:
    def __init__(self, settings: Settings, include_all: bool, on_bytes: Callable[[int], None]) -> None:
        self._settings, self._include_all, self._on_bytes = settings, include_all, on_bytes
        self._pipeline = Pipeline([], "", include_all)
        self._shares: list[Share] = []
        self._reports: list[InputReport] = []

    def add(self, share: Share) -> None:
        detectors = self._pipeline.detectors
        for position, model in enumerate(share.models):
            if not (same := [detector for detector in detectors if detector.model.reference == model.reference]):
                detectors += (same := [create_detector(model, "", self._include_all)])
            if share.states:
                same[0].merge(share.states[position])
        self._shares.append(replace(share, states=None))
        self._reports += [share.report] if share.report else []

    def run(self) -> Iterator[Finding | InputReport]:
        if not self._shares:
            return
        from threatsift.engine.interleaving import Part, in_time_order

        unread = [Part(each.start_us, partial(self._batches, each.source)) for each in self._shares if not each.report]
        for finding in self._pipeline.run(in_time_order(unread)):
            assert isinstance(finding, Finding)
            yield replace(finding, source=self._source_at_start(finding))
        *others, last = self._reports
        yield from others
        yield replace(last, message="; ".join(filter(None, [last.message, *self._pipeline.notes()])) or None)

    def _batches(self, source: Source) -> Iterator[Batch]:
        with OpenSource(source, self._settings, self._on_bytes) as opened:
            opened.attempt(self._pipeline.prepare)
            yield from opened.batches()
            self._reports.append(opened.report())

    def _source_at_start(self, finding: Finding) -> str:
        """The last file that had begun when the finding did."""
        files = sorted((utc_time(share.start_us), share.source.name) for share in self._shares)
        begun = [name for start, name in files if finding.start and start <= finding.start]
        return begun[-1] if begun else files[0][1]
