"""The five calls through which every driver drives every detector."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from threatsift.errors import UsageError
from threatsift.models.folder import Model
from threatsift.records.batches import Batch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding, make_finding_id
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings
from threatsift.records.state import State

if TYPE_CHECKING:
    from threatsift.memory.view import MemoryView
    from threatsift.records.indicators import Indicators
    from threatsift.tables.table_set import TableSet

Found = Finding | FindingBlock
# The arguments of `Detector.finding`: an identity, a score and the other fields.
Described = tuple[tuple[object, ...], float, dict[str, Any]]
Consumed = TypeVar("Consumed", bound=Batch)


def _refuse_missing_indicators() -> "Indicators":
    raise UsageError("there is no list of indicators to match; give one with --intel")


@dataclass(frozen=True)
class Context:
    """What a detector may know besides its batches."""

    # Empty on a timeline of several sources.
    source: str = ""
    settings: Settings = field(default_factory=Settings)
    is_live: bool = False
    # The lists of `--intel` as they are now. They are no part of any state, and may be read again at any time.
    indicators: Callable[[], "Indicators"] = _refuse_missing_indicators
    # The timeline's sources, by the number that each of their packets, flows and events has in `source`.
    sources: list[str] = field(default_factory=list)
    # What earlier days held, under `--state`. It may raise a score or explain one, but never turns an alert off.
    memory: "MemoryView | None" = None

    @cached_property
    def names(self) -> "TableSet":
        """Return the name index, which the driver fills from the DNS, HTTP and TLS events."""
        from threatsift.tables.table_set import TableSet
        from threatsift.traffic.name_index import NAME_TABLES

        return TableSet(NAME_TABLES, self.is_live)


class Detector(ABC, Generic[Consumed]):
    """One model judging one timeline.

    It never opens or closes an alert. It returns its current findings, and triage follows them over time. One that
    collects evidence before it judges is a `TableDetector`.
    """

    # The kinds of batch that it is given, from its spec. One that takes packets gets no flows metered from them.
    consumes: tuple[Kind, ...] = ()
    # Whether it needs the flows of one packet, which a flood pushes out of the full flow table.
    needs_lone_packets = True
    # Whether it is given sampled flows, in which most packets and nearly all answers are missing.
    takes_samples = True
    # Whether it is enough that it judges a live input once a minute.
    can_wait = False

    def __init__(self, model: Model, context: Context) -> None:
        self.model, self.context = model, context
        self.include_all = context.settings.include_all
        # The driver collects both: records that could not be judged, by reason, and evidence that was lost.
        self.unjudged: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        # What it read but could not see through, by reason. An input with any of these is never called clean.
        self.doubts: Counter[str] = Counter()

    def prepare(self, offer: Offer) -> Needs:
        """Say what this model needs of an input, or refuse it with an `InputError`."""
        return Needs.of(*self.consumes)

    def look_ahead(self, batch: Consumed) -> None:
        """Do in one go the costly work on records that other instances will be given one at a time."""

    @abstractmethod
    def update(self, batch: Consumed) -> Iterable[Found]:
        """Take in a batch, and return what can be judged at once."""

    def advance(self, time_us: int) -> Iterable[Finding]:
        """Return the current findings of a live input at this time. It is called even while the input is silent."""
        return ()

    def snapshot(self) -> State:
        """Return all that it holds. Later calls leave the snapshot unchanged."""
        return State()

    def merge(self, state: State) -> None:
        """Take in a snapshot, which restores a new detector."""

    def finish(self) -> Iterable[Finding]:
        """Judge all that is left."""
        return ()

    def list_notes(self) -> list[str]:
        """List what the user should know about these results as a whole."""
        return []

    def count_held_rows(self) -> int:
        """Count the rows of evidence that each `advance` has to go through."""
        return 0

    def finding(self, identity: tuple[object, ...], score: float, **fields: Any) -> Finding:
        """Make a finding of this detector, whose id depends on `identity` alone.

        `source` is the number of its evidence's source, and `aliases` are other identities of the same behaviour.
        """
        fields.setdefault("alert", score >= self.model.threshold)
        number: int = fields.pop("source", 0)
        aliases: Sequence[tuple[object, ...]] = fields.pop("aliases", ())
        return Finding(
            id=make_finding_id(self.model.detector, *identity),
            aliases=tuple(make_finding_id(self.model.detector, *alias) for alias in aliases),
            detector=self.model.detector,
            model=self.model.name,
            source=self.context.source or (self.context.sources[number] if self.context.sources else ""),
            score=round(score, 4),
            **fields,
        )
