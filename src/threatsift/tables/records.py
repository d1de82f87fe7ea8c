"""Moving between the record arrays that kernels use and the columns that Polars uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array

# Records are copied a cache-sized slab at a time; field by field, memory would be read once per field.
_SLAB = 8192


def to_frame(records: Array, names: Sequence[str] = (), positions: Array | None = None) -> pl.DataFrame:
    """Make a frame of all the records, or of those at these positions."""
    return pl.DataFrame(split_records(records, names, positions))


def split_records(records: Array, names: Sequence[str] = (), positions: Array | None = None) -> dict[str, Array]:
    """Return an array for each field of all the records, or of those at these positions."""
    names, count = names or records.dtype.names or (), len(records if positions is None else positions)
    columns = {name: np.empty(count, records.dtype[name]) for name in names}
    for start in range(0, count, _SLAB):
        part = slice(start, start + _SLAB)
        slab = records[part] if positions is None else select(records, positions[part])
        for name, column in columns.items():
            column[part] = slab[name]
    return columns


def or_zero(column: pl.Series) -> Array:
    """Return a column as an array, with 0 for null. `fill_null` is a query, and copies even one that has none."""
    return (column.fill_null(strategy="zero") if column.has_nulls() else column).to_numpy()


def make_nulls(count: int, dtype: pl.DataType | type[pl.DataType] = pl.String, name: str = "") -> pl.Series:
    """Make a column in which nothing is known. `Series.clear` and `pl.repeat` do the same, but by a slow query."""
    return pl.Series(name, [None], dtype).new_from_index(0, count)


def to_records(frame: pl.DataFrame, dtype: np.dtype[Any]) -> Array:
    """Make records of a frame. Fields that it lacks, and its nulls, become 0."""
    columns = {name: or_zero(frame[name]) for name in dtype.names or () if name in frame and frame[name].count()}
    return pack_records(columns, frame.height, dtype)


def pack_records(columns: Mapping[str, Array], count: int, dtype: np.dtype[Any]) -> Array:
    """Make records of an array for each field. The other fields become 0."""
    records = np.zeros(count, dtype)
    for start in range(0, len(records), _SLAB):
        slab = records[start : start + _SLAB]
        for name, column in columns.items():
            slab[name] = column[start : start + _SLAB]
    return records


def select(records: Array, keep: Array) -> Array:
    """Return `records[keep]`, copied as plain bytes, which NumPy does several times as fast."""
    opaque = records.view(np.dtype((np.void, records.dtype.itemsize)))
    return opaque.take(np.flatnonzero(keep) if keep.dtype == bool else keep).view(records.dtype)


def concatenate(parts: Sequence[Array]) -> Array:
    """Join record arrays. `np.concatenate` by itself would repack the records without their padding."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
