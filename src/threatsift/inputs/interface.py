"""What every kind of input offers to a scan."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from threatsift.batches import Batch
from threatsift.errors import InputError, UsageError

if TYPE_CHECKING:
    from threatsift.inputs.tables.interface import Table

Kind = Literal["capture", "flow-log", "table", "commits", "pages"]
Item = TypeVar("Item")
DateOrder = Literal["dmy", "mdy"]
DIALECTS = ("cic-2017", "cic-2019", "cic-corrected", "cic-python", "cic-python-us")


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about inputs whose content leaves it open."""

    dialect: str | None = None
    date_order: DateOrder | None = None
    # The commits of a repository, as `git log` spells them.
    range: str | None = None
    # Whether lists of URLs are fetched, and whether from addresses that are not public.
    fetch: bool = False
    allow_private: bool = False

    def __post_init__(self) -> None:
        if self.dialect not in (None, *DIALECTS):
            raise UsageError(f"there is no dialect {self.dialect!r}; choose from {', '.join(DIALECTS)}")


class Input(ABC):
    """An opened input."""

    format: str
    kind: Kind
    table: "Table | None" = None
    # Set by a detector that wants the names of servers read from payloads.
    wants_names = False

    @abstractmethod
    def batches(self) -> Iterator[Batch]: ...

    def skip_flows(self) -> None:  # noqa: B027 (only tables can be read in more than one way)
        """Say that no detector wants a log's rows as flows."""


def in_batches(items: Iterator[Item], size: int) -> Iterator[list[Item]]:
    """An `InputError` is raised only after the items before it were handed out."""
    batch = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
