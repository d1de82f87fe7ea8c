"""Bags of hashed tokens, for the detectors of text. A token's slot is its view, and a hash of its letters."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step

VIEW_BITS, _MOST_VIEWS = 18, 10
HASH_MASK, SLOTS = (1 << VIEW_BITS) - 1, _MOST_VIEWS << VIEW_BITS
MOST_TOKENS = 3000
# `at` is where the token first stands in its text.
_TOKEN = np.dtype([("slot", "i4"), ("count", "i4"), ("at", "i4")])
# What a kernel fills a bag with: each slot's place in `found` or 0, the tokens from place 1, and their number.
Bag = tuple[Array, Array, Array]
_scratch = threading.local()


@dataclass(frozen=True)
class Bags:
    """The distinct tokens of each item, from `starts[item]`."""

    tokens: Array
    starts: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    def get_span(self, item: int) -> slice:
        """Return where one item's tokens are."""
        return slice(self.starts[item], self.starts[item + 1])

    @cached_property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def weigh_tokens(self, rarities: Array) -> Array:
        """Return each token's rarity, with every view of every item scaled to a length of about one."""
        values = np.empty(len(self.tokens), np.float32)
        _normalise(self.tokens, self.starts, rarities, np.empty(_MOST_VIEWS, np.float32), values)
        return values


def gather_bags(items: Iterable[Any], fill: Callable[[int, Any, Bag], None]) -> Bags:
    """Fill a bag for each item. `fill` gets the item, with its position and an empty bag for `note`."""
    if not hasattr(_scratch, "bag"):
        _scratch.bag = np.zeros(SLOTS, np.int16), np.empty(MOST_TOKENS + 1, _TOKEN), np.zeros(1, np.int64)
    bag, parts, starts = _scratch.bag, [], [0]
    for position, item in enumerate(items):
        _make_empty(bag)
        fill(position, item, bag)
        parts.append(bag[1][1 : bag[2][0] + 1].tobytes())
        starts.append(starts[-1] + len(parts[-1]) // _TOKEN.itemsize)
    return Bags(np.frombuffer(b"".join(parts), _TOKEN), np.array(starts))


def spread_over_slots(arrays: dict[str, Array], name: str) -> Array:
    """Spread a stored array, which holds only the slots that a model uses, over all slots."""
    spread = np.zeros(SLOTS, np.float32)
    spread[np.cumsum(arrays["slot_steps"])] = arrays[name]
    return spread


@step
def fold(state: Any, value: Any) -> Any:
    """Fold a value into a token's hash."""
    state = (int64(state) ^ int64(value)) * 0x5851F42D4C957F2D
    return state ^ (state >> 29 & 0x7FFFFFFFF)


@step
def note(bag: Bag, view: int, hashed: Any, at: int) -> None:
    """Count one more of a token, unless it is new and the bag is full."""
    places, found, used = bag
    slot = view << VIEW_BITS | hashed & HASH_MASK
    if places[slot]:
        found[places[slot]].count += 1
    elif used[0] < MOST_TOKENS:
        used[0] += 1
        places[slot] = used[0]
        token = found[used[0]]
        token.slot, token.count, token.at = slot, 1, at


@kernel
def _make_empty(bag: Bag) -> None:
    places, found, used = bag
    for place in range(1, used[0] + 1):
        places[found[place].slot] = 0
    used[0] = 0


@kernel
def _normalise(found: Array, starts: Array, rarities: Array, lengths: Array, values: Array) -> None:
    for item in range(len(starts) - 1):
        # Not from zero, so that a view with a single word does not speak as loudly as a full one.
        lengths[:] = 25
        for at in range(starts[item], starts[item + 1]):
            values[at] = rarities[found[at].slot] if found[at].count else 0
            lengths[found[at].slot >> VIEW_BITS] += values[at] ** 2
        for at in range(starts[item], starts[item + 1]):
            values[at] /= np.sqrt(lengths[found[at].slot >> VIEW_BITS])
