"""Rows held as plain arrays, for work that takes many small steps.

Each query costs Polars about a tenth of a millisecond however few the rows, and NumPy a hundredth of that.
"""

from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.factorize import Combination, Numbering, hash_rows
from threatsift.tables.grouping import take_values
from threatsift.tables.records import make_nulls, split_records


class Columns(SimpleNamespace):
    """Columns of one length, each an attribute.

    Numbers and truths are NumPy arrays, in which an unknown float is NaN. Any other column, such as one of text or of
    integers with nulls, stays a Polars series.
    """

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """Take the columns of a frame."""
        return cls(**{column.name: column.to_numpy() if _suits_array(column) else column for column in frame})

    @classmethod
    def from_records(cls, records: Array) -> Self:
        """Take the fields of the records that a kernel has filled."""
        return cls(**split_records(records))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Put the rows of several parts, which have the same columns, one after another."""
        if len(parts) == 1:
            return parts[0]
        return cls(**{name: _concatenate([part[name] for part in parts]) for name in vars(parts[0])})

    def to_frame(self) -> pl.DataFrame:
        """Make a frame, in which NaN becomes null."""
        return pl.DataFrame([_make_series(name, values) for name, values in vars(self).items()])

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def add(self, **columns: Any) -> Self:
        """Return these rows with more columns, or with new values in some."""
        return type(self)(**vars(self) | columns)

    def select(self, *names: str) -> Self:
        """Return only the named columns."""
        return type(self)(**{name: self[name] for name in names})

    def take(self, positions: Array) -> Self:
        """Return the rows at these positions, or those that a mask marks."""
        positions = np.flatnonzero(positions) if positions.dtype == bool else positions
        places = pl.Series(positions.astype(np.uint32))
        return type(self)(**{name: _take(values, positions, places) for name, values in vars(self).items()})

    def iter_slices(self, size: int) -> Iterator[Self]:
        """Yield the rows, this many at a time."""
        for start in range(0, len(self), size):
            yield type(self)(**{name: values[start : start + size] for name, values in vars(self).items()})

    def take_or_blank(self, positions: Array) -> Self:
        """Return the rows at these positions. For -1, a row holds 0, false or null."""
        padded = {name: _append_blank(values) for name, values in vars(self).items()}
        return type(self)(**padded).take(np.where(positions < 0, len(self), positions))

    def hash(self, *names: str) -> Array:
        """Return a key for each row, which rows share if they agree in these columns of integers."""
        return hash_rows([self[name] for name in names])

    def combine(self, groups: Numbering, columns: Mapping[str, Combination]) -> Self:
        """Return a row for each group, with the named columns."""
        firsts = self.select(*(name for name, how in columns.items() if how == "first")).take(groups.firsts)
        return firsts.add(**{name: groups.total(self[name], how) for name, how in columns.items() if how != "first"})


def hash_texts(texts: pl.Series) -> Array:
    """Return a key for each text, which is 0 for null."""
    if not texts.count():
        return np.zeros(len(texts), np.uint64)
    keys = texts.hash().to_numpy()
    return keys * texts.is_not_null().to_numpy() if texts.has_nulls() else keys


def _suits_array(column: pl.Series) -> bool:
    dtype = column.dtype
    return dtype.is_float() or ((dtype.is_integer() or dtype == pl.Boolean) and not column.has_nulls())


def _make_series(name: str, values: Any) -> pl.Series:
    return values.alias(name) if isinstance(values, pl.Series) else pl.Series(name, values, nan_to_null=True)


def _take(values: Any, positions: Array, places: pl.Series) -> Any:
    return take_values(values, places) if isinstance(values, pl.Series) else values.take(positions)


def _append_blank(values: Any) -> Any:
    if isinstance(values, pl.Series):
        return pl.concat([values, make_nulls(1, values.dtype, values.name)])
    return np.append(values, np.zeros(1, values.dtype))


def _concatenate(parts: Sequence[Any]) -> Any:
    return pl.concat(parts) if isinstance(parts[0], pl.Series) else np.concatenate(parts)
