"""A repository with its graph and releases, and the questions about single commits that all of this folder asks."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

import polars as pl

from threatsift.detectors.patch.advisories.versions import Releases
from threatsift.detectors.patch.backports.diffs import changes_code, measure_likeness, split_diff
from threatsift.detectors.patch.locations import get_role
from threatsift.detectors.patch.model.paths import OTHER, SOURCE
from threatsift.detectors.patch.twins import list_origins, reduce_subjects
from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.history.graph import CommitGraph
from threatsift.inputs.commits.history.stretch import DEFAULT_BRANCH
from threatsift.inputs.commits.log_records import read_diffs, read_paths
from threatsift.inputs.commits.objects import Objects

Value = TypeVar("Value")

_SHORT_ID = 7
_MOST_NAMESAKES, _COPY_LIKENESS = 40, 0.5
_COMMITS_FOR_A_PROCESS, _MOST_PROCESSES = 200, 4
_REVERT = re.compile(r"This reverts\s+commit\s+([0-9a-f]{7,64})\b")


class Project:
    """A repository whose commits are known by their positions in `graph`. `name` is that of the clone's folder."""

    def __init__(self, git: Git, objects: Objects, graph: CommitGraph, name: str = "") -> None:
        self.git, self.objects, self.graph, self.name = git, objects, graph, name
        self.releases = Releases(graph.tags)
        self._diffs: dict[int, bytes] = {}
        self._copies: dict[int, list[int]] = {}

    @cached_property
    def default_tip(self) -> int:
        """The longest of HEAD and the branches with a usual name, or else the newest commit."""
        tips = {at for name, at in self.graph.refs.items() if name == "HEAD" or DEFAULT_BRANCH.fullmatch(name)}
        return max(sorted(tips), key=lambda tip: len(self.graph.select([tip])), default=0)

    @cached_property
    def subjects(self) -> list[str]:
        """Each commit's subject, without what a backport adds to it."""
        return reduce_subjects(self.graph.messages).to_list()

    def read_diff(self, at: int) -> bytes:
        """Return a commit's diff, which is empty for a merge and where objects are missing."""
        self.load_diffs([at])
        return self._diffs[at]

    def load_diffs(self, commits: Iterable[int]) -> None:
        """Prepare `read_diff` for many commits at once."""
        wanted = [at for at in commits if at not in self._diffs]
        self._diffs |= dict.fromkeys(wanted, b"") | self.read_many(read_diffs, wanted)

    def read_many(
        self, read: Callable[[Git, Sequence[str]], Mapping[str, Value]], commits: Iterable[int]
    ) -> dict[int, Value]:
        """Return what `read` gives for these commits. Many are shared among several git processes."""
        # The oldest commit of a shallow clone would seem to add every file.
        ids = [self.graph.ids[at] for at in sorted(set(commits)) if self.graph.ids[at] not in self.git.shallow_commits]
        count = min(os.cpu_count() or 1, _MOST_PROCESSES, len(ids) // _COMMITS_FOR_A_PROCESS + 1)
        shares = [ids[len(ids) * number // count : len(ids) * (number + 1) // count] for number in range(count)]
        with ThreadPoolExecutor(count) as pool:
            parts = list(pool.map(lambda share: read(self.git, share), shares))
        return {self.graph.positions[id]: value for part in parts for id, value in part.items()}

    def read_paths(self, commits: Iterable[int]) -> dict[int, list[bytes]]:
        """Return the paths that each of these commits changes."""
        return self.read_many(read_paths, commits)

    def keep_code_changes(self, commits: Sequence[int]) -> list[int]:
        """Return those of the commits that change source code, and more of it than a version number."""
        self.load_diffs(commits)
        return [at for at in commits if changes_code(self._diffs[at])]

    def changes_more_than_documents(self, at: int) -> bool:
        """Say whether a commit changes any file that is neither a document nor a test."""
        return any(get_role(file.path) in (SOURCE, OTHER) for file in split_diff(self.read_diff(at)))

    def list_citing(self, id: str) -> list[int]:
        """Return the commits whose message holds this commit id, whole or shortened."""
        cited = self._citations.get(id[:_SHORT_ID], ())
        return list(dict.fromkeys(at for name, at in cited if id.startswith(name) or name.startswith(id)))

    def find_cited(self, name: str) -> int | None:
        """Return the commit that a whole or shortened id names, if the graph has it."""
        found = [at for at in self._by_short_id.get(name[:_SHORT_ID], ()) if self.graph.ids[at].startswith(name)]
        return found[0] if len(found) == 1 else None

    def list_picks(self, at: int) -> list[int]:
        """Return the commits that cherry-pick trailers link to this one, in either direction and over several steps."""
        group, names = [at], [self.graph.ids[at]]
        for name in names:
            own = self.find_cited(name)
            origins = [] if own is None else self._list_origins(own)
            # A commit that squashes several picks is a copy of none of them, though it carries each.
            names += [each for each in origins if len(origins) == 1 and each not in names]
            for citing in self.list_citing(name):
                cited = self._list_origins(citing)
                if citing not in group and any(name.startswith(each) or each.startswith(name) for each in cited):
                    group.append(citing)
                    names.append(self.graph.ids[citing])
            if own is not None and own not in group:
                group.append(own)
        return group[1:]

    def list_namesakes(self, at: int) -> list[int]:
        """Return the nearest commits with the same subject, which may be a very common one."""
        namesakes = self._by_subject.get(self.subjects[at], [])
        middle, reach = bisect_left(namesakes, at), _MOST_NAMESAKES // 2
        near = namesakes[max(middle - reach, 0) : middle + reach + 1]
        return sorted((each for each in near if each != at), key=lambda each: abs(each - at))

    def list_copies(self, at: int) -> list[int]:
        """Return the commits that make the same change elsewhere: picks, and namesakes with much the same diff."""
        if at not in self._copies:
            namesakes = self.list_namesakes(at)
            self.load_diffs([at, *namesakes])
            alike = [
                each for each in namesakes if measure_likeness(self._diffs[at], self._diffs[each]) >= _COPY_LIKENESS
            ]
            self._copies[at] = list(dict.fromkeys([*self.list_picks(at), *alike]))
        return self._copies[at]

    def find_revert(self, at: int, tip: int, depth: int = 0) -> int | None:
        """Return the commit of `tip` that reverts this one, unless that was reverted in turn."""
        id = self.graph.ids[at]
        reverts = [
            each
            for each in (self.list_citing(id) if depth < 8 else ())
            if any(map(id.startswith, _REVERT.findall(self.graph.messages[each]))) and self.graph.holds(tip, each)
        ]
        return next((each for each in reverts[:4] if self.find_revert(each, tip, depth + 1) is None), None)

    def _list_origins(self, at: int) -> list[str]:
        return list_origins(self.graph.messages[at].encode())

    @cached_property
    def _by_subject(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, subject in enumerate(self.subjects):
            if subject and not self.graph.is_merge[at]:
                found[subject].append(at)
        return found

    @cached_property
    def _by_short_id(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for at, id in enumerate(self.graph.ids):
            found[id[:_SHORT_ID]].append(at)
        return found

    @cached_property
    def _citations(self) -> dict[str, list[tuple[str, int]]]:
        """By the start of a commit id: each spelling of it in a message, and the commit with that message."""
        names = pl.DataFrame({"name": self.graph.messages.str.extract_all(r"(?-u:\b)[0-9a-f]{7,64}(?-u:\b)")})
        found = defaultdict(list)
        for at, name in names.with_row_index().explode("name").drop_nulls().iter_rows():
            found[name[:_SHORT_ID]].append((name, at))
        return found
