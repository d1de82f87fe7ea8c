"""Passing over the calm stretches of a large flow log.

Ordinary flows matter only as the background of a flood. A quick test tells the batches in which no flood can be, and
those are held back for some minutes. If no other batch comes near them in time, they are never judged in full.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from threatsift.records.batches import FlowBatch

# A flood is measured against the five minutes before it.
_REACH_US = 360_000_000
# A flood could be spread over many smaller batches, and so look calm in each.
FEWEST_ROWS = 20_000
_MOST_HELD_ROWS = 600_000


class _Span(NamedTuple):
    """When most flows of a batch began. A log writes long flows late, and some clocks are wrong."""

    first_us: float
    last_us: float

    def is_near(self, other: "_Span") -> bool:
        return self.first_us - _REACH_US <= other.last_us and other.first_us - _REACH_US <= self.last_us


class CalmFilter:
    """Lets through the batches that are not calm, and the calm ones near them, in their order."""

    def __init__(self, is_calm: Callable[[FlowBatch], bool]) -> None:
        self._is_calm = is_calm
        self._held: deque[tuple[_Span, FlowBatch]] = deque()
        self._latest_suspect_span: _Span | None = None
        self._has_taken = False

    def take(self, batch: FlowBatch) -> Iterator[FlowBatch]:
        """Take in a batch, and yield those that are to be judged now."""
        # The first batch may be the whole of a small log, so it is tested however few its rows are.
        is_first = not self._has_taken and len(batch) > 0
        self._has_taken = True
        if len(batch) < FEWEST_ROWS and not is_first:
            yield from self.release()
            yield batch
            return
        span = _Span(*np.quantile(batch.flows["start_us"].to_numpy()[::64], [0.05, 0.95]))
        while self._held and not self._held[0][0].is_near(span):
            self._held.popleft()
        self._held.append((span, batch))
        if not self._is_calm(batch):
            self._latest_suspect_span = span
        if self._latest_suspect_span and self._latest_suspect_span.is_near(span):
            yield from self.release()
        # Where the minutes do not fit, nothing is passed over.
        while sum(len(held) for _, held in self._held) > _MOST_HELD_ROWS:
            yield self._held.popleft()[1]

    def release(self) -> Iterator[FlowBatch]:
        """Yield all that is held."""
        while self._held:
            yield self._held.popleft()[1]
