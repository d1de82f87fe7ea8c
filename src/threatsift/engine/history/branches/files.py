"""A branch's files, found by their paths or, where they were renamed or split, by their lines."""

from collections import Counter
from collections.abc import Sequence

from threatsift.detectors.patch.backports.mended_lines import Text, squeezed
from threatsift.detectors.patch.locations import is_source
from threatsift.inputs.commits.objects import FileChange, Objects

_SAMPLE, _MOST_HOLDERS = 40, 50


class UnsearchedError(Exception):
    """The answer must wait for `search`, which reads the branch once for all the fixes that ask."""


class BranchFiles:
    def __init__(self, objects: Objects, tip: str) -> None:
        self._objects, self.ids = objects, objects.tree(tip)
        self._holders: dict[bytes, list[bytes]] = {}
        self._wanted: set[bytes] = set()

    def path_of(self, fix: str, change: FileChange) -> bytes | None:
        """Like git, it takes a file for renamed if half of it is in one that the fix's parent lacks."""
        own = next((path for path in (change.path, change.new_path) if path in self.ids), None)
        if own or not change.before:
            return own
        sample = Text(self._objects.content(change.before)).sample(_SAMPLE)
        return next((path for path in self._holding(sample) if self._objects.in_parent(fix, path) is None), None)

    def moved_to(self, fix: str, lines: Sequence[bytes]) -> bytes | None:
        """The file that holds these lines, unless the fix leaves the same ones alone in it."""
        for path in self._holding(lines):
            ours, theirs = self._objects.content(self.ids[path]), self._objects.in_parent(fix, path) or b""
            if not set(lines).isdisjoint(set(squeezed(ours)) - set(squeezed(theirs))):
                return path
        return None

    def ask(self, lines: Sequence[bytes]) -> None:
        if unknown := {line for line in lines if line not in self._holders}:
            self._wanted |= unknown
            raise UnsearchedError

    def search(self, like: set[bytes]) -> None:
        """Look for the lines that were asked for, in the source files and in those that end as these do."""
        wanted, self._wanted, endings = self._wanted, set(), set(map(_ending, like))
        self._holders |= {line: [] for line in wanted}
        for path, id in self.ids.items():
            if _ending(path) in endings or is_source(path):
                for line in wanted.intersection(squeezed(self._objects.content(id))):
                    if len(self._holders[line]) < _MOST_HOLDERS:
                        self._holders[line].append(path)

    def _holding(self, lines: Sequence[bytes]) -> list[bytes]:
        """The files with at least half of the lines, the fullest first."""
        self.ask(lines)
        votes = Counter(path for line in lines for path in self._holders[line])
        return [path for path, count in votes.most_common(5) if 2 * count >= len(lines)]


def _ending(path: bytes) -> bytes:
    return path.rpartition(b"/")[2].rpartition(b".")[2]
