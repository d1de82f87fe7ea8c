"""Grouping and ordering rows by numbers, where Polars is too slow.

A query costs it half a millisecond however few the rows, and several passes for each key and each total.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.tables.factorize import Combination, Numbering, hash_rows
from threatsift.tables.records import make_nulls


def find_positions(keys: Array, among: Array) -> Array:
    """Return the place of each key among these distinct ones, or -1 if it is not there."""
    return Numbering(among).find(keys)


def are_repeated(columns: Sequence[Array]) -> Array:
    """Tell for each row of these integers whether another row equals it."""
    numbers = Numbering(hash_rows(columns)).numbers
    return (np.bincount(numbers) > 1).take(numbers)


def filter_rows(rows: pl.DataFrame, mask: Array) -> pl.DataFrame:
    """Keep the rows of a mask. `rows.filter` would wait for Polars' threads, and copy the columns that are all null."""
    is_kept, count = pl.Series(mask), int(np.count_nonzero(mask))
    return pl.DataFrame([each.filter(is_kept) if each.count() else _make_blank(each, count) for each in rows])


def take_rows(rows: pl.DataFrame, positions: Array) -> pl.DataFrame:
    """Return the rows at these positions, on this thread and without copying the columns that are all null."""
    places = pl.Series(positions.astype(np.uint32))
    return pl.DataFrame([take_values(each, places) for each in rows])


def take_values(column: pl.Series, places: pl.Series) -> pl.Series:
    """Return a column's values at these places, which are of the type `UInt32`."""
    return column.rechunk()[places] if column.count() else _make_blank(column, len(places))


def _make_blank(column: pl.Series, count: int) -> pl.Series:
    return make_nulls(count, column.dtype, column.name)


def combine_rows(rows: pl.DataFrame, keys: Array, columns: Mapping[str, Combination]) -> pl.DataFrame:
    """Return a row for each key, in the order in which they first come. Only "first" columns may have nulls."""
    numbering = Numbering(keys)
    is_first = np.zeros(len(keys), bool)
    is_first[numbering.firsts] = True
    kept = filter_rows(rows[[name for name, how in columns.items() if how == "first"]], is_first).rechunk()
    totals = {name: numbering.total(rows[name].to_numpy(), how) for name, how in columns.items() if how != "first"}
    return pl.DataFrame(kept.to_dict() | totals)


def order_by_time(times: Array, *tie_breakers: Array) -> Array:
    """Return the positions that sort the rows. Times are nearly in order and seldom equal, which makes this quick."""
    order = np.argsort(times, kind="stable")
    times = times.take(order)
    if tie_breakers and (repeats := times[1:] == times[:-1]).any():
        is_tied = np.append(repeats, False) | np.append(False, repeats)
        tied = order[is_tied]
        order[is_tied] = tied[np.lexsort([*(each.take(tied) for each in reversed(tie_breakers)), times[is_tied]])]
    return order


def keep_latest(numbers: Array, order: Array, most: int, groups: int = 0) -> tuple[Array, Array]:
    """Return the positions of each group's last rows, group by group, and the bounds between the groups.

    The bounds cover at least `groups` groups, even if the last of them have no rows.
    """
    bounds = np.append(0, np.minimum(np.bincount(numbers, minlength=groups), most).cumsum())
    kept = np.empty(bounds[-1], np.int64)
    _deal(numbers, order, bounds, bounds[1:].copy(), kept)
    return kept, bounds


@kernel
def _deal(numbers: Array, order: Array, bounds: Array, ends: Array, kept: Array) -> None:
    for place in range(len(order) - 1, -1, -1):
        number = numbers[order[place]]
        if ends[number] > bounds[number]:
            ends[number] -= 1
            kept[ends[number]] = order[place]
