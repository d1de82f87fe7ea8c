"""What every kind of input offers to a scan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from threatsift.errors import InputError
from threatsift.records.batches import Batch
from threatsift.records.needs import Kind, Needs, Offer

if TYPE_CHECKING:
    from threatsift.inputs.tables.interface import Table

Item = TypeVar("Item")


class Reader(ABC):
    """An opened input."""

    format: str
    kinds: tuple[Kind, ...]
    table: "Table | None" = None
    # It looks like traffic, so it is an error even inside a folder if no detector can judge it.
    must_be_read = False

    def offer(self) -> Offer:
        return Offer(self.format, self.kinds)

    @abstractmethod
    def read(self, needs: Needs) -> Iterator[Batch]:
        """Stream the content once. It need not make the kinds that nobody asks for."""


def group_into_batches(
    items: Iterator[Item], size: int, size_of: Callable[[Item], int] | None = None
) -> Iterator[list[Item]]:
    """Yield the items in lists of this size. An `InputError` is raised only after the items before it."""
    batch, filled = [], 0
    try:
        for item in items:
            batch.append(item)
            filled += size_of(item) if size_of else 1
            if filled >= size:
                yield batch
                batch, filled = [], 0
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
