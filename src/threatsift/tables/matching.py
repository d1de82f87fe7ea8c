"""Finding the rows of one table that belong to those of another, by their 64-bit keys."""

from typing import Literal

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.tables.factorize import Numbering
from threatsift.tables.grouping import keep_latest, order_by_time

Direction = Literal["backward", "forward", "nearest"]


def are_among(keys: Array, among: Array) -> Array:
    """Tell for each key whether it is one of these."""
    return Numbering(among).find(keys) >= 0


def pair_up(keys: Array, others: Array) -> tuple[Array, Array]:
    """Return the positions of both sides of each pair in which a key equals one of the others."""
    groups = Numbering(others)
    members, bounds = keep_latest(groups.numbers, np.arange(len(others)), len(others))
    numbers = groups.find(keys)
    matched = np.flatnonzero(numbers >= 0)
    starts, counts = bounds[numbers[matched]], np.diff(bounds)[numbers[matched]]
    within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return matched.repeat(counts), members[starts.repeat(counts) + within]


def find_neighbours(
    keys: Array, times: Array, known_keys: Array, known_times: Array, direction: Direction, *tie_breakers: Array
) -> Array:
    """Return for each row the position of the known row with its key that is next to it in time, or -1.

    A known row of the very same time counts in each direction. `tie_breakers` order known rows of one time.
    """
    groups = Numbering(known_keys)
    members, bounds = keep_latest(groups.numbers, order_by_time(known_times, *tie_breakers), len(known_keys))
    found = np.empty(len(keys), np.int64)
    looks_back, looks_ahead = direction != "forward", direction != "backward"
    _search(
        groups.find(keys), times.astype(np.int64), bounds, known_times.take(members), looks_back, looks_ahead, found
    )
    return np.append(members, -1).take(found)


@kernel
def _search(
    numbers: Array, times: Array, bounds: Array, known: Array, looks_back: bool, looks_ahead: bool, found: Array
) -> None:
    for row in range(len(numbers)):
        found[row] = -1
        if numbers[row] < 0:
            continue
        first, end, time = bounds[numbers[row]], bounds[numbers[row] + 1], times[row]
        later, high = first, end
        while later < high:
            middle = (later + high) // 2
            if known[middle] < time or (looks_back and known[middle] == time):
                later = middle + 1
            else:
                high = middle
        if looks_back and later > first:
            found[row] = later - 1
        if looks_ahead and later < end and (found[row] < 0 or known[later] - time <= time - known[later - 1]):
            found[row] = later
