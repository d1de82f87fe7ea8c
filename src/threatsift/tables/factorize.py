"""Giving each distinct key a number, so that sums by key become sums into a plain array.

Numbers go by first arrival. Such arrays are therefore as short as they can be, and mostly read in order.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, int64, kernel, make_hash_table, mix, step
from threatsift._util.prefetching import AHEAD, prefetch
from threatsift.tables.records import or_zero

# An index for this many keys stays in the cache, and most sets of keys are no larger.
_FIRST_ROOM = 1 << 14
_SEED = draw_seed()
Combination = Literal["first", "sum", "min", "max", "bitwise_or"]
_REDUCTIONS = {"min": np.minimum, "max": np.maximum, "bitwise_or": np.bitwise_or}


class Numbering:
    """The distinct values among 64-bit keys. `numbers` has each key's number, and `firsts` where each first came."""

    def __init__(self, keys: Array, is_sparse: bool = False) -> None:
        """`is_sparse` gives few keys a roomy index, in which `find` is quicker to miss the many that it lacks."""
        keys = _convert_for_kernel(keys)
        self.numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
        done, count, room = 0, 0, _FIRST_ROOM if is_sparse else min(len(keys), _FIRST_ROOM)
        while True:
            self._index = make_hash_table(room, np.dtype(np.uint64))
            done, count = _number(keys, _SEED, done, count, self._index, self.numbers, firsts)
            if done == len(keys):
                break
            # Enough if new keys go on coming as they have so far.
            room = min(len(keys), max(2 * count, count * len(keys) // done))
        self.firsts = firsts[:count]

    def __len__(self) -> int:
        return len(self.firsts)

    def find(self, keys: Array) -> Array:
        """Return the number of each of these keys, or -1 where it has none."""
        numbers = np.empty(len(keys), np.int64)
        _find(_convert_for_kernel(keys), _SEED, self._index, numbers)
        return numbers

    def sum_values(self, values: Array) -> Array:
        """Return the sum of the values for each number."""
        return np.bincount(self.numbers, values, len(self))

    def reduce(self, how: np.ufunc, values: Array) -> Array:
        """Reduce the values of each number with a function such as `np.minimum`."""
        results = values.take(self.firsts)
        how.at(results, self.numbers, values)
        return results

    def total(self, values: Array, how: Combination) -> Array:
        """Combine the values of each number, and keep their type. Only a sum of truths becomes a count."""
        if values.dtype == bool:  # which NumPy reduces many times as slowly as it does bytes
            is_sum = how == "sum"
            totals = self.total(values.astype(np.uint32 if is_sum else np.uint8), how)
            return totals if is_sum else totals.astype(bool)
        if how != "sum":
            return self.reduce(_REDUCTIONS[how], values)
        totals = np.zeros(len(self), values.dtype)
        np.add.at(totals, self.numbers, values)
        return totals

    def spread(self, values: Array, how: Combination) -> Array:
        """Return for each row the total of all the rows that have its number."""
        return self.total(values, how).take(self.numbers)

    def count_distinct(self, keys: Array) -> Array:
        """Count for each number the different keys that its rows have."""
        pairs = Numbering(hash_rows([self.numbers, keys]))
        return np.bincount(self.numbers.take(pairs.firsts), minlength=len(self))


def hash_rows(columns: Sequence[Array]) -> Array:
    """Return a key for each row of these integers. Each process has its own seed, so keys cannot be stored."""
    keys = np.full(len(columns[0]), _SEED)
    for column in columns:
        _fold(keys, _convert_for_kernel(column))
    return keys


def hash_columns(rows: pl.DataFrame, *names: str) -> Array:
    """Return a key for each row of a frame, by these columns of integers. A null counts as 0."""
    return hash_rows([or_zero(rows[name]) for name in names])


def number_rows(rows: pl.DataFrame, *names: str) -> Numbering:
    """Number the rows by these columns, which hold integers without nulls."""
    return Numbering(hash_columns(rows, *names))


def _convert_for_kernel(values: Array) -> Array:
    """Give an array the one type that the kernels take, since Numba would compile again for each other."""
    values = np.ascontiguousarray(values.view(np.uint64) if values.dtype == np.int64 else values, np.uint64).view()
    values.flags.writeable = False
    return values


@kernel
def _fold(keys: Array, column: Array) -> None:
    for at in range(len(keys)):
        keys[at] = mix(keys[at], column[at])


@step
def find_slot(index: Array, mixed: Any) -> Any:
    """Return the slot of this hash, or the free one where it belongs.

    To keep the index small, a slot's place gives the hash's low bits. It holds the rest, and below them a number + 1.
    """
    mask = np.uint64(len(index) - 1)
    slot = mixed & mask
    while index[slot] and index[slot] ^ mixed > mask:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _number(
    keys: Array, seed: Any, done: int, count: int, index: Array, numbers: Array, firsts: Array
) -> tuple[int, int]:
    """Enter the `count` keys that have numbers into the empty index, and go on until it is half full."""
    mask = np.uint64(len(index) - 1)
    for number in range(count):
        mixed = mix(seed, keys[firsts[number]])
        index[find_slot(index, mixed)] = mixed - (mixed & mask) | np.uint64(number + 1)
    for at in range(done, len(keys)):
        if at + AHEAD < len(keys):
            prefetch(index, mix(seed, keys[at + AHEAD]) & mask)
        mixed = mix(seed, keys[at])
        slot = find_slot(index, mixed)
        if not index[slot]:
            if 2 * count == len(index):
                return at, count
            firsts[count], count = at, count + 1
            index[slot] = mixed - (mixed & mask) | np.uint64(count)
        numbers[at] = int64(index[slot] & mask) - 1
    return len(keys), count


@kernel
def _find(keys: Array, seed: Any, index: Array, numbers: Array) -> None:
    mask = np.uint64(len(index) - 1)
    for at in range(len(keys)):
        if at + AHEAD < len(keys):
            prefetch(index, mix(seed, keys[at + AHEAD]) & mask)
        numbers[at] = int64(index[find_slot(index, mix(seed, keys[at]))] & mask) - 1
