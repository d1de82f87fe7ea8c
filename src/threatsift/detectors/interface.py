"""The five calls through which every driver drives every detector."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from threatsift.errors import UsageError
from threatsift.models.folder import Model
from threatsift.records.batches import Batch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding, finding_id
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings
from threatsift.records.state import State

if TYPE_CHECKING:
    from threatsift.records.indicators import Indicators
    from threatsift.traffic.name_index import NameIndex

Found = Finding | FindingBlock
Consumed = TypeVar("Consumed", bound=Batch)


def _no_indicators() -> "Indicators":
    raise UsageError("there is no list of indicators to match; give one with --intel")


@dataclass(frozen=True)
class Context:
    """What a detector may know besides its batches."""

    # Empty on a timeline of several sources, where the driver names each finding's source.
    source: str = ""
    settings: Settings = field(default_factory=Settings)
    is_live: bool = False
    # The lists of `--intel` as they are now. They are no part of any state, and may be read again at any time.
    indicators: Callable[[], "Indicators"] = _no_indicators

    @cached_property
    def names(self) -> "NameIndex":
        """The driver fills it from the DNS, HTTP and TLS events that any detector consumes."""
        from threatsift.traffic.name_index import NameIndex

        return NameIndex(self.is_live)


class Detector(ABC, Generic[Consumed]):
    """One model judging one timeline.

    Its state is bounded. Snapshots of detectors that each saw part of an input can be merged in any
    order, and give the findings of the whole: thresholds apply after merging.
    """

    # The kinds of batch that it is given, from its spec. One that takes packets gets no flows metered from them.
    consumes: tuple[Kind, ...] = ()
    # Whether it needs the flows of one packet, which a flood pushes out of the full flow table.
    needs_lone_packets = True
    # Whether it is given sampled flows, in which most packets and nearly all answers are missing.
    takes_samples = True

    def __init__(self, model: Model, context: Context) -> None:
        self.model, self.context = model, context
        self.include_all = context.settings.include_all
        # The driver collects both: records that could not be judged, by reason, and what a full table let go.
        self.unjudged: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()

    def prepare(self, offer: Offer) -> Needs:
        """What this model needs of an input. It refuses one with an `InputError`."""
        return Needs.of(*self.consumes)

    @abstractmethod
    def update(self, batch: Consumed) -> Iterable[Found]:
        """Take in a batch, and return what can be judged at once."""

    def advance(self, time_us: int) -> Iterable[Finding]:
        """Close the windows before this time. A live input calls it even while it is silent."""
        return ()

    def snapshot(self) -> State:
        """All that it holds. Later calls leave the snapshot unchanged."""
        return State()

    def merge(self, state: State) -> None:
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
        return Finding(
            id=finding_id(self.model.detector, *identity),
            detector=self.model.detector,
            model=self.model.name,
            source=self.context.source,
            score=round(score, 4),
            **fields,
        )
