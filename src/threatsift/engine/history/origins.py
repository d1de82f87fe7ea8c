"""Finding the commit that brought some text into a file. It bisects, so it reads a few dozen versions of the file."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from threatsift.detectors.patch.locations import is_source
from threatsift.engine.history.project import Project
from threatsift.inputs.commits.git import GitError

# A name at the start of a line or after a type there, or after a word that starts a definition.
_DEFINITION = (
    rb"(?:[\w#][^=(]*|func \([^)]*\) "
    rb"|\s+(?:\w+ )*(?:def|fn|function|class|struct|const|bool|void|int|unsigned) [\w *&]*|)"
    rb"\b%s\b"
)
_MOST_HOPS, _MOST_MOVED_FILES = 20, 50


class Origin(NamedTuple):
    """The commit in which some text came in."""

    at: int
    # The file's path in that commit.
    path: bytes


class Origins:
    """Follows text back through merges, renamed files and moves from one file to another."""

    def __init__(self, project: Project) -> None:
        self._graph, self._objects, self._git = project.graph, project.objects, project.git
        self._read = lru_cache(64)(lambda at, path: self._objects.read_file(self._graph.ids[at], path) or b"")

    def find(self, start: int, path: bytes, is_in: Callable[[bytes], bool]) -> Origin | None:
        """Return where the file of the commit `start` came to satisfy `is_in`, or None if that is not known."""
        try:
            return self._follow(start, path, is_in)
        except GitError:  # an object on the way is missing
            return None

    def _follow(self, at: int, path: bytes, is_in: Callable[[bytes], bool]) -> Origin | None:
        for _ in range(_MOST_HOPS if is_in(self._read(at, path)) else 0):
            at = self._find_oldest(at, path, is_in)
            parents = self._graph.parents[at]
            if not parents:
                return Origin(at, path) if self._graph.is_root[at] else None
            merged = next((parent for parent in parents[1:] if is_in(self._read(parent, path))), None)
            source = None if merged is not None else self._find_source(at, path, is_in)
            if merged is None and source is None:
                return Origin(at, path)
            at, path = (parents[0] if merged is None else merged), source or path
        return None

    def find_line(self, start: int, path: bytes, line: bytes) -> Origin | None:
        """Return where a line, which is given without white space, first came into the file."""
        return self.find(start, path, lambda content: line in content.translate(None, b" \t\r"))

    def find_name(self, start: int, path: bytes, name: bytes) -> Origin | None:
        """Return where a name first came into the file."""
        pattern = re.compile(rb"%s\b(?<!\w%s)" % (re.escape(name), re.escape(name)))
        return self.find(start, path, lambda content: bool(pattern.search(content)))

    def find_definitions(self, start: int, names: Sequence[bytes]) -> Iterator[Origin]:
        """Yield where each of the functions, types and constants that the commit `start` defines first came in."""
        if not names:
            return
        words = [argument for name in names for argument in ("-e", name.decode(errors="replace"))]
        tree = self._graph.ids[start]
        with suppress(GitError):  # git cannot search a tree of which a file is missing
            listing = self._git.run("grep", "-I", "-z", "-w", "-F", *words, tree, worst_status=1)
            rows = [row.removeprefix(f"{tree}:".encode()).partition(b"\0") for row in listing.split(b"\n")]
            for name in names:
                definition = re.compile(_DEFINITION % re.escape(name))
                path = next((path for path, _, line in rows if is_source(path) and definition.match(line[:300])), None)
                origin = path and self.find_name(start, path, name)
                if origin:
                    yield origin

    def _find_oldest(self, start: int, path: bytes, is_in: Callable[[bytes], bool]) -> int:
        """Return the oldest first parent whose file has the text. Most text is young, so the steps start small."""
        chain, parents, known = [start], self._graph.parents, 0
        while parents[chain[-1]]:
            at = chain[-1]
            for _ in range(3 * known + 15):
                if not parents[at]:
                    break
                at = parents[at][0]
                chain.append(at)
            if not is_in(self._read(chain[-1], path)):
                return chain[bisect_left(chain, True, known, key=lambda at: not is_in(self._read(at, path))) - 1]
            known = len(chain) - 1
        return chain[-1]

    def _find_source(self, at: int, path: bytes, is_in: Callable[[bytes], bool]) -> bytes | None:
        """Return the file that this commit renamed to `path`, or from which it took the text."""
        changes = [
            each for each in self._objects.list_changes(self._graph.ids[at]) if each.before and each.path != path
        ]
        changes.sort(key=lambda each: (each.new_path != path, each.after is not None))
        for change in changes[:_MOST_MOVED_FILES]:
            before, after = map(self._objects.read, (change.before, change.after))
            if is_in(before) and (change.new_path == path or not is_in(after)):
                return change.path
        return None
