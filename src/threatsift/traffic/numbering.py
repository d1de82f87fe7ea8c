"""Giving each distinct key a number, so that sums by key become sums into a plain array.

Numbers go by first arrival. Such arrays are therefore as short as they can be, and mostly read in order.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import empty_table, int64, kernel, mix, random_seed, step
from threatsift._util.prefetching import AHEAD, prefetch


class Numbering:
    """`numbers` has the number of each of the 64-bit keys, and `firsts` the place where each number first came."""

    def __init__(self, keys: Array) -> None:
        self._index, self._seed = empty_table(len(keys), np.dtype(np.uint64)), random_seed()
        self.numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
        self.firsts = firsts[: _number(keys, self._seed, self._index, self.numbers, firsts, True)]

    def __len__(self) -> int:
        return len(self.firsts)

    def find(self, keys: Array) -> Array:
        """The numbers of other keys; -1 where there is none."""
        numbers = np.empty(len(keys), np.int64)
        _number(keys, self._seed, self._index, numbers, numbers, False)
        return numbers

    def sums(self, values: Array) -> Array:
        return np.bincount(self.numbers, values, len(self))


def numbered(*columns: Array) -> Numbering:
    """Of the rows that these columns of integers make."""
    keys = np.full(len(columns[0]), random_seed())
    for column in columns:
        _fold(keys, column.astype(np.uint64))
    return Numbering(keys)


@kernel
def _fold(keys: Array, column: Array) -> None:
    for at in range(len(keys)):
        keys[at] = mix(keys[at], column[at])


@step
def _slot_of(index: Array, hashed: Any) -> Any:
    """A slot's place gives the low bits of its hash. It holds the high bits, and below them the number plus one."""
    mask = np.uint64(len(index) - 1)
    slot = hashed & mask
    while index[slot] and index[slot] ^ hashed > mask:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _number(keys: Array, seed: Any, index: Array, numbers: Array, firsts: Array, adds: bool) -> int:
    mask, count = np.uint64(len(index) - 1), 0
    for at in range(len(keys)):
        if at + AHEAD < len(keys):
            prefetch(index, mix(seed, keys[at + AHEAD]) & mask)
        hashed = mix(seed, keys[at])
        slot = _slot_of(index, hashed)
        if adds and not index[slot]:
            firsts[count], count = at, count + 1
            index[slot] = hashed & ~mask | np.uint64(count)
        numbers[at] = int64(index[slot] & mask) - 1
    return count
