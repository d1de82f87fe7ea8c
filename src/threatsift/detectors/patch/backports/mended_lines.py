"""The lines that a fix mends, and whether another version of the file holds them.

Doubt counts as "it does": a fix that is wrongly called needless is never looked at again.
"""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from itertools import islice, takewhile

# Comments, imports and lines such as `return 0;` say nothing of which code a file holds.
_IDLE = re.compile(rb"/[/*]|\*(?![\w(]+[-+)]*=)|#(?!define|if)|import|from.*import|(return|break|continue).{0,8}$")
_SHORTEST, _REACH, _LIKENESS = 7, 12, 0.75
_MOST_COMPARED, _MOST_RIVALS, _MOST_BYTES, _MOST_FUNCTION_LINES = 20, 2000, 200, 3000
_WORD_BYTES = bytes(byte if chr(byte).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))
_KEYWORD_HEADING = re.compile(
    rb"\s*(?:[a-z]+(?:\(\w+\))? ){0,4}(?:def|fn|func|function|sub)\s+(?:\([^)]*\)\s*)?(?:self\.)?&?(\w+)"
)
_C_HEADING = re.compile(rb"\s*(?:[\w:<>,\[\]~]+[\s*&]+){0,8}(?:\w+::)*~?(\w+)\s*\([^;]*$")
_TYPE_HEADING = re.compile(rb"\s*(?:[a-z]+ ){0,3}(?:class|struct|type|enum|interface|impl|trait|module)\s+(\w+)[^;]*$")
_STATEMENT = re.compile(rb"\s*(?:\}\s*)?(?:if|elif|else|for|foreach|while|switch|case|return|catch|do|new|with|try)\b")


def squeeze_lines(content: bytes) -> list[bytes]:
    """Return the lines without white space, so that a change of indentation hides nothing."""
    return content.translate(None, b" \t\r").split(b"\n")


def split_words(content: bytes) -> list[bytes]:
    """Return the names, keywords and numbers in some code."""
    return content.translate(_WORD_BYTES).split()


class Text:
    """One version of a file."""

    def __init__(self, content: bytes) -> None:
        self.content, self.lines = content, squeeze_lines(content)
        self.counts = Counter(self.lines)

    @cached_property
    def raw_lines(self) -> list[bytes]:
        return self.content.split(b"\n")

    @cached_property
    def joined(self) -> bytes:
        return b"\n".join(self.lines)

    def is_indented(self, at: int) -> bool:
        """Say whether a line may be in a function's body. So may an empty one, a brace or a line with `#`."""
        return self.raw_lines[at][:1] in b" \t\r{#"

    def list_distinctive(self, positions: Iterable[int]) -> list[bytes]:
        """Return those of the lines by which one could know this code again."""
        lines = (self.lines[at] for at in positions)
        return [line for line in lines if len(line) >= _SHORTEST and not _IDLE.match(line)]

    def sample(self, most: int) -> list[bytes]:
        """Return distinctive lines from all over the file."""
        lines = list(dict.fromkeys(self.list_distinctive(range(len(self.lines)))))
        return lines[:: len(lines) // most + 1]

    def find_line_number(self, lines: Iterable[bytes]) -> int | None:
        """Return the line number of the first of them that it holds."""
        return next((self.lines.index(line) + 1 for line in lines if line in self.counts), None)

    def find_function(self, at: int) -> tuple[bytes, int] | None:
        """Return the name and the position of the function or type that a line is in, going by the indentation."""
        depth = None
        for position in range(min(at, len(self.lines) - 1), max(at - _MOST_FUNCTION_LINES, -1), -1):
            line, squeezed = self.raw_lines[position][:_MOST_BYTES].expandtabs(), self.lines[position]
            indent = len(line) - len(line.lstrip())
            if not squeezed or squeezed[:1] in b"{)#/*" or re.fullmatch(rb"\w+:", squeezed):
                continue
            if depth is not None and indent >= depth:
                continue
            is_first, depth = depth is None, indent
            # An indented line with brackets may be a call, unless more deeply indented lines follow it.
            may_be_c = not _STATEMENT.match(line) and (not is_first or not indent)
            heading = _KEYWORD_HEADING.match(line) or _TYPE_HEADING.match(line) or (may_be_c and _C_HEADING.match(line))
            if heading and (indent == 0 or len(line.partition(b"(")[0].split()) > 1):
                return heading[1], position
            if indent == 0:
                break
        return None


class Spot:
    """One hunk of a fix, in the file as it was before."""

    def __init__(self, before: Text, after: Text, removed: range, added: range) -> None:
        self.before, self._after, self._span = before, after, removed
        self.removed, self.added = before.list_distinctive(removed), after.list_distinctive(added)
        self.added_code = b"\n".join(after.raw_lines[added.start : added.stop])
        self._above = self._list_neighbours(range(removed.start - 1, max(-1, removed.start - 1 - _REACH), -1), True)
        self._below = self._list_neighbours(range(removed.stop, min(len(before.lines), removed.stop + _REACH)), False)
        # A hunk that only adds lines mends those around it.
        self.lines = self.removed or [*self._below, *self._above]
        # A new function or import fits any version of the file.
        self.is_distinctive = bool(self.removed or self._below or (self._above and self._is_inside(removed.start)))

    @cached_property
    def function(self) -> tuple[bytes, int] | None:
        """The name and position of the function that it is in."""
        return self.before.find_function(self._span.start if self._span or self._below else self._span.start - 1)

    def list_function_lines(self) -> list[bytes]:
        """Return the distinctive lines from the start of its function to a little behind it."""
        start = self.function[1] if self.function else max(self._span.start - _REACH, 0)
        return self.before.list_distinctive(range(start, min(self._span.stop + _REACH, len(self.before.lines))))

    def list_surroundings(self) -> list[int]:
        """Return the positions of its distinctive lines, and of two on either side in its function's body."""
        start, stop, before = self._span.start, self._span.stop, self.before
        first = max(self.function[1] + 1 if self.function else 0, start - _REACH)
        after = takewhile(before.is_indented, range(stop, min(stop + _REACH, len(before.lines))))
        above, own, below = (
            [at for at in part if before.list_distinctive([at])] for part in (range(first, start), self._span, after)
        )
        return [*above[-2:], *own, *below[:2]]

    def is_in(self, ours: Text) -> bool:
        """Say whether another version of the file has these lines, a close variant, or other code in their place."""
        if not self.lines:
            return bool(ours.content)
        # A line that the file has twice may be there for its other use.
        if any(ours.counts[line] >= self.before.counts[line] for line in self.lines):
            return True
        is_between = any(line in ours.counts for line in (*self._above, *self._below))
        if is_between and any(line in ours.counts for line in self.removed):
            return True
        return self._is_reworded(ours) or self._is_rewritten(ours)

    def is_mended_in(self, ours: Text) -> bool:
        """Say whether another version has all the new lines of this hunk, and has lost the old ones."""
        before, after = self.before.counts, self._after.counts
        gained = [line for line in self.added if after[line] > before[line]]
        lost = [line for line in self.removed if after[line] < before[line]]
        has_gained = all(ours.counts[line] >= after[line] for line in gained)
        if not (gained and has_gained and all(ours.counts[line] <= after[line] for line in lost)):
            return False
        # The same lines may have been added to another function.
        places = islice((at for at, line in enumerate(ours.lines) if line == gained[0]), _MOST_COMPARED)
        return not self.function or self.function[0] in {(ours.find_function(at) or (b"",))[0] for at in places}

    def is_untouched_in(self, ours: Text) -> bool:
        """Say whether another version has this place just as it was before the fix, with its neighbours."""
        start, stop = max(self._span.start - 2, 0), self._span.stop + 2
        place = b"\n".join(self.before.lines[start:stop])
        return ours.joined.count(place) >= self.before.joined.count(place) > self._after.joined.count(place)

    def find_line_number(self, ours: Text) -> int:
        """Return its line number in another version, or that of a neighbour."""
        lines = sorted([*self.lines, *self._above, *self._below], key=lambda line: ours.counts[line] > 1)
        return ours.find_line_number(lines) or 1

    def _is_foreign(self, line: bytes) -> bool:
        return line not in self.before.counts and line not in self._after.counts

    def _is_inside(self, at: int) -> bool:
        """Say whether the line above is in a function's body, as where lines are added at its end."""
        return bool(self.before.lines[at - 1]) and self.before.is_indented(at - 1)

    def _list_neighbours(self, positions: range, upwards: bool) -> list[bytes]:
        """Return the nearest two lines within the same function, whose heading counts as one."""
        own = []
        for at in positions:
            is_edge = not self.before.is_indented(at)
            if upwards or not is_edge:
                own.append(at)
            if is_edge:
                break
        return self.before.list_distinctive(own)[:2]

    def _is_reworded(self, ours: Text) -> bool:
        foreign = (line[:_MOST_BYTES] for line in ours.counts if self._is_foreign(line))
        rivals = list(islice(foreign, _MOST_RIVALS))
        return any(get_close_matches(line[:_MOST_BYTES], rivals, 1, _LIKENESS) for line in self.lines[:_MOST_COMPARED])

    def _is_rewritten(self, ours: Text) -> bool:
        """Say whether other code stands in its place, next to the same neighbours."""
        start, stop = ours.find_line_number(self._above), ours.find_line_number(self._below)
        if start is None or (self._below and stop is None):
            return False
        if stop is None:
            ends = (at for at in range(start, len(ours.lines)) if not ours.is_indented(at))
            stop = next(ends, len(ours.lines)) + 1
        between = ours.list_distinctive(range(start, stop - 1)) if stop - start <= 2 * _REACH else []
        return any(map(self._is_foreign, between))
