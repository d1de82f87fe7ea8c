"""The four calls through which every scan drives every detector."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from threatsift.inputs.interface import Reader
from threatsift.models.folder import Model
from threatsift.records.batches import Batch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding, finding_id

Found = Finding | FindingBlock


class Detector(ABC):
    """One model judging one timeline.

    Its `state` is bounded and can be pickled. States of detectors that each saw part of an input can
    be merged in any order, and give the findings of the whole: thresholds apply after merging.
    """

    # Whether packets must be metered into flows for it.
    needs_flows = False
    # Whether that includes the lone packets which a flood pushes out of the full flow table.
    needs_lone_packets = True
    # Whether it reads the flows of a log.
    reads_logs = True

    def __init__(self, model: Model, source: str, include_all: bool = False) -> None:
        self.model = model
        self.source = source
        self.include_all = include_all

    def prepare(self, input: Reader) -> None:  # noqa: B027
        """Ask the input for what this model needs of it, or refuse it with an `InputError`."""

    @abstractmethod
    def update(self, batch: Batch) -> Iterable[Found]:
        """Take in a batch, ignoring kinds it has no use for. Returns what can be judged at once."""

    def advance(self, time_us: int) -> Iterable[Finding]:
        """Close the windows before this time. A live input calls it even while it is silent."""
        return ()

    @property
    def state(self) -> Any:
        return None

    def merge(self, state: Any) -> None:  # noqa: B027 (a detector of single items has nothing to merge)
        """Add what another detector of the same model has seen."""

    def finish(self) -> Iterable[Finding]:
        """Judge all that is left."""
        return ()

    def notes(self) -> list[str]:
        """What the user should know about these results as a whole."""
        return []

    def finding(self, identity: tuple[object, ...], score: float, **fields: Any) -> Finding:
        """A finding of this detector, whose id depends on `identity` alone."""
        fields.setdefault("alert", score >= self.model.threshold)
        fields.setdefault("source", self.source)
        return Finding(
            id=finding_id(self.model.detector, *identity),
            detector=self.model.detector,
            model=self.model.name,
            score=round(score, 4),
            **fields,
        )
