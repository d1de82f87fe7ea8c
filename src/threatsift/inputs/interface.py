"""What every kind of input offers to a scan."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, TypeVar

from threatsift.errors import InputError
from threatsift.records.batches import Batch

if TYPE_CHECKING:
    from threatsift.inputs.tables.interface import Table

Kind = Literal["capture", "flow-log", "table", "commits", "pages"]
Item = TypeVar("Item")


class Reader(ABC):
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
