"""Grouping and ordering rows by numbers, where Polars is too slow.

A query costs it half a millisecond however few the rows, and several passes for each key and each total.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel, mix, random_seed

Combination = Literal["first", "sum", "min", "max"]
_REDUCTIONS = {"min": np.minimum, "max": np.maximum}


def hashed(columns: Sequence[Array]) -> Array:
    """A key for each row of these integers. The seed is new each time, so keys cannot be kept."""
    keys = np.full(len(columns[0]), random_seed())
    for column in columns:
        _fold(keys, _for_kernel(column))
    return keys


def numbered(keys: Array) -> tuple[Array, Array]:
    """Each key's number, counted in the order in which they first come, and each number's first position."""
    numbers, firsts = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint32)
    keys, seed, done, count, room = _for_kernel(keys), random_seed(), 0, 0, min(len(keys), 1 << 15)
    # Most keys repeat, and an index that is no larger than they need stays in the cache.
    while done < len(keys):
        index = np.zeros(2 << (room - 1).bit_length(), np.uint32)
        done, count = _number(keys, seed, done, count, index, numbers, firsts)
        room = min(len(keys), 8 * room)
    return numbers, firsts[:count]


def positions(keys: Array, among: Array) -> Array:
    """Where each key is among these distinct ones. One that is not there gets a position past their end."""
    return numbered(np.concatenate([among, keys]))[0][len(among) :]


def combined(rows: pl.DataFrame, keys: Array, columns: Mapping[str, Combination]) -> pl.DataFrame:
    """A row for each key, in the order in which they first come. Only the columns of "first" may have nulls."""
    numbers, firsts = numbered(keys)
    kept = rows[[name for name, how in columns.items() if how == "first"]][firsts]
    totals = {
        name: _total(rows[name].to_numpy(), how, numbers, firsts) for name, how in columns.items() if how != "first"
    }
    return pl.DataFrame(kept.to_dict() | totals)


def _total(values: Array, how: Combination, numbers: Array, firsts: Array) -> Array:
    if values.dtype == bool:  # which NumPy reduces many times as slowly as it does bytes
        return _total(values.astype(np.uint32 if how == "sum" else np.uint8), how, numbers, firsts).astype(
            np.uint32 if how == "sum" else bool
        )
    totals = np.zeros(len(firsts), values.dtype) if how == "sum" else values.take(firsts)
    _REDUCTIONS.get(how, np.add).at(totals, numbers, values)
    return totals


def in_order(times: Array, *tie_breakers: Array) -> Array:
    """The positions that sort the rows. Times are nearly in order and seldom equal, which makes this quick."""
    order = np.argsort(times, kind="stable")
    times = times.take(order)
    if tie_breakers and (repeats := times[1:] == times[:-1]).any():
        is_tied = np.append(repeats, False) | np.append(False, repeats)
        tied = order[is_tied]
        order[is_tied] = tied[np.lexsort([*(each.take(tied) for each in reversed(tie_breakers)), times[is_tied]])]
    return order


def latest_of_each(numbers: Array, order: Array, most: int) -> tuple[Array, Array]:
    """The positions of each number's last rows in this order, number by number, and where each one's begin and end."""
    bounds = np.append(0, np.bincount(numbers).clip(max=most).cumsum())
    kept = np.empty(bounds[-1], np.int64)
    _deal(numbers, order, bounds, bounds[1:].copy(), kept)
    return kept, bounds


def _for_kernel(values: Array) -> Array:
    """Numba would compile again for each type, and for arrays that may not be written to."""
    values = np.ascontiguousarray(values, np.uint64).view()
    values.flags.writeable = False
    return values


@kernel
def _fold(keys: Array, values: Array) -> None:
    for row in range(len(keys)):
        keys[row] = mix(keys[row], values[row])


@kernel
def _number(
    keys: Array, seed: Any, done: int, count: int, index: Array, numbers: Array, firsts: Array
) -> tuple[int, int]:
    """Go on until the index is half full. It holds each key's first position plus one, so 0 is a free slot."""
    mask = len(index) - 1
    for number in range(count):
        slot = np.int64(mix(seed, keys[firsts[number]])) & mask
        while index[slot]:
            slot = (slot + 1) & mask
        index[slot] = firsts[number] + 1
    for row in range(done, len(keys)):
        slot = np.int64(mix(seed, keys[row])) & mask
        while index[slot] and keys[index[slot] - 1] != keys[row]:
            slot = (slot + 1) & mask
        if index[slot]:
            numbers[row] = numbers[index[slot] - 1]
        elif 2 * count >= len(index):
            return row, count
        else:
            index[slot], numbers[row], firsts[count] = row + 1, count, row
            count += 1
    return len(keys), count


@kernel
def _deal(numbers: Array, order: Array, bounds: Array, ends: Array, kept: Array) -> None:
    for place in range(len(order) - 1, -1, -1):
        number = numbers[order[place]]
        if ends[number] > bounds[number]:
            ends[number] -= 1
            kept[ends[number]] = order[place]
