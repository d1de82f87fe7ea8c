"""The lines that a fix mends, and whether another version of the file holds them.

Doubt counts as "it does": a fix that is wrongly called needless is never looked at again.
"""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

# Comments, imports and lines such as `return 0;` say nothing of which code a file holds.
_IDLE = re.compile(rb"/[/*]|\*(?![\w(]+[-+)]*=)|#(?!define|if)|import|from.*import|(return|break|continue).{0,8}$")
_SHORTEST, _REACH, _LIKENESS = 7, 12, 0.75
_MOST_COMPARED, _MOST_RIVALS, _MOST_BYTES = 20, 2000, 200


def squeezed(content: bytes) -> list[bytes]:
    """The lines without white space, so that a change of indentation hides nothing."""
    return content.translate(None, b" \t\r").split(b"\n")


class Text:
    def __init__(self, content: bytes) -> None:
        self.content, self.lines = content, squeezed(content)
        self.counts = Counter(self.lines)

    @cached_property
    def is_indented(self) -> list[bool]:
        return [line[:1] in b" \t\r{#" for line in self.content.split(b"\n")]

    def telling(self, positions: Iterable[int]) -> list[bytes]:
        lines = (self.lines[at] for at in positions)
        return [line for line in lines if len(line) >= _SHORTEST and not _IDLE.match(line)]

    def sample(self, most: int) -> list[bytes]:
        lines = list(dict.fromkeys(self.telling(range(len(self.lines)))))
        return lines[:: len(lines) // most + 1]

    def number_of(self, lines: Iterable[bytes]) -> int | None:
        """The line number of the first of them that it holds."""
        return next((self.lines.index(line) + 1 for line in lines if line in self.counts), None)


class Spot:
    """One hunk of a fix, in the file as it was before."""

    def __init__(self, before: Text, after: Text, removed: range) -> None:
        self._before, self._after, self._removed = before, after, before.telling(removed)
        self._above = self._neighbours(range(removed.start - 1, max(-1, removed.start - 1 - _REACH), -1), True)
        self._below = self._neighbours(range(removed.stop, min(len(before.lines), removed.stop + _REACH)), False)
        # A hunk that only adds lines mends those around it.
        self.lines = self._removed or [*self._below, *self._above]
        # A new function or import fits any version of the file.
        self.is_telling = bool(self._removed or self._below or (self._above and self._is_inside(removed.start)))

    def is_in(self, ours: Text) -> bool:
        if not self.lines:
            return bool(ours.content)
        # A line that the file has twice may be there for its other use.
        if any(ours.counts[line] >= self._before.counts[line] for line in self.lines):
            return True
        is_between = any(line in ours.counts for line in (*self._above, *self._below))
        if is_between and any(line in ours.counts for line in self._removed):
            return True
        return self._is_reworded(ours) or self._is_rewritten(ours)

    def line_in(self, ours: Text) -> int:
        """Its line number there, or that of a neighbour."""
        lines = sorted([*self.lines, *self._above, *self._below], key=lambda line: ours.counts[line] > 1)
        return ours.number_of(lines) or 1

    def _is_strange(self, line: bytes) -> bool:
        return line not in self._before.counts and line not in self._after.counts

    def _is_inside(self, at: int) -> bool:
        """Whether the line above is of a function's body, as where lines are added at its end."""
        return bool(self._before.lines[at - 1]) and self._before.is_indented[at - 1]

    def _neighbours(self, positions: range, upwards: bool) -> list[bytes]:
        """The nearest two within the same function, whose heading is one of them."""
        own = []
        for at in positions:
            is_edge = not self._before.is_indented[at]
            if upwards or not is_edge:
                own.append(at)
            if is_edge:
                break
        return self._before.telling(own)[:2]

    def _is_reworded(self, ours: Text) -> bool:
        strange = (line[:_MOST_BYTES] for line in ours.counts if self._is_strange(line))
        rivals = list(islice(strange, _MOST_RIVALS))
        return any(get_close_matches(line[:_MOST_BYTES], rivals, 1, _LIKENESS) for line in self.lines[:_MOST_COMPARED])

    def _is_rewritten(self, ours: Text) -> bool:
        """Whether other code stands in its place, next to the same neighbours."""
        start, stop = ours.number_of(self._above), ours.number_of(self._below)
        if start is None or (self._below and stop is None):
            return False
        if stop is None:
            ends = (at for at in range(start, len(ours.lines)) if not ours.is_indented[at])
            stop = next(ends, len(ours.lines)) + 1
        between = ours.telling(range(start, stop - 1)) if stop - start <= 2 * _REACH else []
        return any(map(self._is_strange, between))
