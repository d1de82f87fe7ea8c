"""A target's files, found by their paths or, where they were renamed or split, by their lines."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from threatsift.detectors.patch.backports.mended_lines import Spot, Text, split_words, squeeze_lines
from threatsift.detectors.patch.backports.renamed_copies import has_outline, outline_spot
from threatsift.detectors.patch.locations import is_source
from threatsift.inputs.commits.git import GitError
from threatsift.inputs.commits.objects import FileChange, Objects
from threatsift.inputs.source_trees.trees import Tree

_SAMPLE, _MOST_HOLDERS, _NAMESAKE_LIKENESS = 40, 50, 0.15


class _Index:
    """Which files hold each line or word. It keeps only hashes, so that it stays small beside the tree."""

    def __init__(self, tree: Tree, split: Callable[[bytes], Iterable[bytes]]) -> None:
        self._paths = list(filter(is_source, tree))
        # Whether every file could be read, which is not so in a clone that leaves out large files.
        self.is_whole, hashes = True, []
        for path in self._paths:
            try:
                content = tree.read(path)
            except GitError:
                self.is_whole, content = False, b""
            hashes.append(np.fromiter(map(hash, set(split(content))), np.int64))
        joined = np.concatenate([np.zeros(0, np.int64), *hashes])
        order = np.argsort(joined, kind="stable")
        self._hashes = joined[order]
        self._files = np.repeat(np.arange(len(hashes), dtype=np.int32), list(map(len, hashes)))[order]

    def list_holders(self, text: bytes) -> list[bytes]:
        start, stop = self._hashes.searchsorted([hash(text), hash(text) + 1])
        return [self._paths[at] for at in self._files[start:stop][:_MOST_HOLDERS]]


class TargetFiles:
    """Finds the target's version of upstream's files. A commit's id stands for upstream as it was before a fix."""

    def __init__(self, objects: Objects, tree: Tree) -> None:
        self._objects, self.tree = objects, tree
        self.read: Callable[[bytes], Text] = lru_cache(32)(lambda path: Text(tree.read(path)))

    def find_path(self, parent: str, change: FileChange) -> bytes | None:
        """Return the target's path for a changed file: the same one, a namesake, or one with half of its lines."""
        own = next((path for path in (change.path, change.new_path) if path in self.tree), None)
        if own or not change.before:
            return own
        sample = Text(self._objects.read(change.before)).sample(_SAMPLE)
        namesakes = self._by_name.get(posixpath.basename(change.path), [])[:_MOST_HOLDERS]
        votes = Counter({path: sum(line in self.read(path).counts for line in sample) for path in namesakes})
        alike = [path for path, count in votes.most_common(3) if count > _NAMESAKE_LIKENESS * len(sample)]
        if not alike and is_source(change.path):
            alike = self.list_holding(sample, 0.5)
        return next((path for path in alike if self._objects.read_file(parent, path) is None), None)

    def find_moved(self, parent: str, lines: Sequence[bytes]) -> bytes | None:
        """Return the file that holds these lines, unless upstream's file of that name has them too."""
        for path in self.list_holding(lines, 0.5):
            theirs = set(squeeze_lines(self._objects.read_file(parent, path) or b""))
            if any(line in self.read(path).counts and line not in theirs for line in lines):
                return path
        return None

    def find_renamed_copy(self, spot: Spot) -> bytes | None:
        """Return a file that has the code of this spot under other names for its variables."""
        outline = outline_spot(spot)
        if not outline:
            return None
        rarest = min((self._words.list_holders(name.lower()) for name in sorted(outline.names)), key=len)
        return next((path for path in rarest if has_outline(self.read(path), outline)), None)

    def list_holding(self, lines: Sequence[bytes], share: float) -> list[bytes]:
        """Return the source files with at least this share of the lines, the fullest first."""
        votes = Counter(path for line in lines for path in self._lines.list_holders(line))
        return [path for path, count in votes.most_common(5) if count >= share * len(lines)]

    @property
    def is_whole(self) -> bool:
        """Whether all source files could be searched."""
        return self._lines.is_whole

    def has_word(self, word: bytes) -> bool:
        """Say whether any source file has this name, in any letter case."""
        return bool(self._words.list_holders(word.lower()))

    @cached_property
    def _lines(self) -> _Index:
        return _Index(self.tree, squeeze_lines)

    @cached_property
    def _words(self) -> _Index:
        return _Index(self.tree, lambda content: split_words(content.lower()))

    @cached_property
    def _by_name(self) -> dict[bytes, list[bytes]]:
        found = defaultdict(list)
        for path in self.tree:
            found[posixpath.basename(path)].append(path)
        return found
