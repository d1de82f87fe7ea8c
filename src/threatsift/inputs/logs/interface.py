"""What a log offers to the reader of tables, and what a vendor's dialect provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import ClassVar, Self

import polars as pl

from threatsift.inputs.logs.columns import read_addresses
from threatsift.inputs.logs.events.fields import EventLayout
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.interface import Table
from threatsift.records.batches import Batch
from threatsift.records.needs import Kind
from threatsift.records.settings import DateOrder, Settings


class Log(ABC):
    """A table whose rows are flows or events."""

    table: Table
    format: str
    kinds: tuple[Kind, ...]

    @abstractmethod
    def prepare(self, kinds: Collection[Kind]) -> list[str]:
        """Choose the kinds of record to convert, and return the columns that `convert` then needs."""

    @abstractmethod
    def convert(self, frame: pl.DataFrame, first_row: int) -> Iterator[Batch]:
        """Convert one block of rows, and count those that are skipped."""

    @abstractmethod
    def continue_from(self, earlier: Self) -> None:
        """Keep what an earlier part of the same log showed, such as the order of day and month."""

    def read(self, columns: Sequence[str]) -> Iterator[Batch]:
        """Convert the whole table."""
        for frame in self.table.read_frames(columns):
            yield from self.convert(frame, self.table.find_first_row(frame))


class Dialect:
    """A tool's way of writing flows. An instance reads one log."""

    name: ClassVar[str]
    # Each role, with the column names that it goes by, separated by spaces.
    spellings: ClassVar[Mapping[str, str]]
    required: ClassVar[tuple[str, ...]]
    usual_date_order: ClassVar[DateOrder | None] = None
    # The records that are events, by their names, and the field that holds their time.
    events: ClassVar[Mapping[str, EventLayout]] = {}
    event_time: ClassVar[str]
    # The reasons of `find_other_rows` that mean lost evidence, each with the message that makes the input `partial`.
    losses: ClassVar[Mapping[str, str]] = {}

    def __init__(self, table: Table, settings: Settings) -> None:
        found = {role: table.find(*names.split()) for role, names in self.spellings.items()}
        self.columns = {role: name for role, name in found.items() if name}
        self.settings = settings

    def list_missing_roles(self) -> list[str]:
        """List the required roles for which the table has no column. The dialect fits if there are none."""
        return [role for role in self.required if role not in self.columns]

    def name_format(self, container: str) -> str:
        """Return the `format` of the input's report."""
        return f"{self.name}-{container}"

    def name_records(self, frame: pl.DataFrame) -> pl.Series | None:
        """Say what each row is, in a log that holds more than flows."""
        return None

    def continue_from(self, earlier: "Dialect") -> None:
        """Keep what an earlier part of the same log showed."""

    def find_other_rows(self, cells: Cells) -> dict[str, pl.Series]:
        """Mark the rows that are no flows, under the reason for which they are skipped."""
        return {}

    def read_addresses(self, cells: Cells) -> dict[str, pl.Series]:
        """Return the address columns of the flow schema."""
        return read_addresses(cells)

    def convert(self, cells: Cells) -> dict[str, pl.Series]:
        """Return the other columns of the flow schema. The reader adds nulls for what is left out."""
        raise NotImplementedError

    def is_one_way(self) -> bool:
        """Say whether a connection may be written as two rows, one for each direction."""
        return False
