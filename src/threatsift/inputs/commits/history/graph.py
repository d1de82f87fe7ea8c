"""The commits of a repository with their parents and messages, and which branches and tags hold each."""

import heapq
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.log_records import LATEST_TIME_S, read_log
from threatsift.inputs.interface import group_into_batches

MOST_COMMITS = 500_000
# A merge of more commits than this joins two branches, and is no pull request.
MOST_IN_PULL_REQUEST = 30
_MESSAGE_BYTES, _MOST_STEPS = 6000, 5000
_PULL_REQUEST = re.compile(r"(?i)(?:pull|merge) request|\AMerge .*#\d")
_FIELDS = ("id", "parents", "authored", "time", "message")


class CommitGraph:
    """A commit is known by its position, and comes before all its parents."""

    def __init__(self, git: Git, refs: Mapping[str, str], others: Iterable[str] = (), since_s: int = 0) -> None:
        """Read the history of `refs`, which are commit ids by name, and of `others`, back to the time `since_s`."""
        tips = sorted({*refs.values(), *others})
        commits = _read_commits(git, tips, since_s)
        self.ids: list[str] = commits["id"].to_list()
        self.positions = {id: at for at, id in enumerate(self.ids)}
        self.messages = commits["message"]
        self.times_s, self.authored_s = commits["time"].to_numpy(), commits["authored"].to_numpy()
        self.parents = [
            [self.positions[id] for id in own.split() if id in self.positions] for own in commits["parents"].to_list()
        ]
        self.is_merge = commits["parents"].str.contains(" ", literal=True).to_numpy()
        self.is_root = (commits["parents"].eq("") & ~commits["id"].is_in(list(git.shallow_commits))).to_numpy()
        # Whether older commits are missing, so that a commit which is not found may still be an ancestor.
        self.is_cut = bool(git.shallow_commits) or len(self.ids) == MOST_COMMITS
        self.refs = {name: self.positions[id] for name, id in refs.items() if id in self.positions}
        self.tags = {name.removeprefix("tags/"): at for name, at in self.refs.items() if name.startswith("tags/")}
        self._matches: dict[str, list[int]] = {}
        known_tips = (self.positions[id] for id in tips if id in self.positions)
        self._bits = {at: 1 << number for number, at in enumerate(known_tips)}

    def get_subject(self, at: int) -> str:
        """Return the first line of a commit's message."""
        return str(self.messages[at]).partition("\n")[0]

    def search(self, pattern: str, literal: str | None = None) -> list[int]:
        """Return the commits whose message matches a regular expression. A `literal` in every match speeds it up."""
        if pattern not in self._matches and literal:
            near = self.messages.str.contains(literal, literal=True).arg_true()
            self._matches[pattern] = near.filter(self.messages.gather(near).str.contains(pattern)).to_list()
        elif pattern not in self._matches:
            self._matches[pattern] = self.messages.str.contains(pattern).arg_true().to_list()
        return self._matches[pattern]

    def holds(self, tip: int, at: int) -> bool:
        """Say whether the commit `at` is `tip` or one of its ancestors."""
        if tip in self._bits:
            return bool(self.get_holders(at) & self._bits[tip])
        seen, waiting = {tip}, [tip]
        while waiting and at not in seen:
            new = [parent for parent in self.parents[waiting.pop()] if parent <= at and parent not in seen]
            seen.update(new)
            waiting += new
        return at in seen

    def get_holders(self, at: int) -> int:
        """Return a number with one bit for each tip that holds this commit."""
        masks, numbers = self._holders
        return masks[int(numbers[at])]

    def list_tips(self, commits: Sequence[int]) -> list[int]:
        """Return one tip for each combination of these commits that some branch or tag holds."""
        masks = [self.get_holders(at) for at in commits]
        tips = {tuple(bool(mask & bit) for mask in masks): tip for tip, bit in self._bits.items()}
        return [tip for held, tip in tips.items() if any(held)]

    def select(self, held_by: Iterable[int], not_by: Iterable[int] = ()) -> Array:
        """Return the commits that one of the tips `held_by` holds and none of `not_by`, the newest first."""
        wanted, unwanted = (sum({self._bits[tip] for tip in tips}) for tips in (held_by, not_by))
        masks, numbers = self._holders
        return np.flatnonzero(np.array([bool(mask & wanted) and not mask & unwanted for mask in masks])[numbers])

    def list_merged(self, merge: int) -> list[int]:
        """Return the commits of the pull request that this merge brought in, the oldest first and without merges."""
        if len(self.parents[merge]) != 2:
            return []
        first, second = self.parents[merge]
        is_new, waiting, found = {second: True, first: False}, sorted({first, second}), list[int]()
        for _ in range(_MOST_STEPS):
            if not any(is_new[at] for at in waiting):
                return [at for at in reversed(found) if not self.is_merge[at]]
            at = heapq.heappop(waiting)
            if is_new[at]:
                found.append(at)
            if len(found) > MOST_IN_PULL_REQUEST:
                break
            for parent in self.parents[at]:
                if parent not in is_new:
                    heapq.heappush(waiting, parent)
                is_new[parent] = is_new[at] and is_new.get(parent, True)
        return []

    def find_merge(self, at: int) -> int | None:
        """Return the merge of the pull request that this commit is part of, if there is one."""
        waiting = deque([at])
        for _ in range(2 * MOST_IN_PULL_REQUEST):
            if not waiting:
                break
            current = waiting.popleft()
            for child in self._children[current]:
                if self.parents[child][0] == current:
                    waiting.append(child)
                elif _PULL_REQUEST.search(self.messages[child]) and at in self.list_merged(child):
                    return child
        return None

    @cached_property
    def _children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.ids]
        for at, parents in enumerate(self.parents):
            for parent in parents:
                children[parent].append(at)
        return children

    @cached_property
    def _holders(self) -> tuple[list[int], Array]:
        """The distinct sets of tips as bit masks, and for each commit the number of its set."""
        numbers: dict[int, int] = {}
        own, inherited = np.zeros(len(self.ids), np.int32), dict(self._bits)
        for at, parents in enumerate(self.parents):
            mask = inherited.pop(at, 0)
            own[at] = numbers.setdefault(mask, len(numbers))
            for parent in parents:
                inherited[parent] = inherited.get(parent, 0) | mask
        return list(numbers), own


def read_refs(git: Git) -> dict[str, str]:
    """Return the commit of HEAD, and of each branch and tag. Refs of pull requests are left out."""
    refs = {}
    with suppress(GitError):  # HEAD may name a branch that does not exist
        refs["HEAD"] = git.look_up("--verify", "HEAD")
    for kind, option in (("heads", "--branches"), ("remotes", "--remotes"), ("tags", "--tags")):
        names, ids = git.look_up("--symbolic", option).split("\n"), git.look_up(option).split()
        refs |= {f"{kind}/{_make_printable(name)}": id for name, id in zip(names, ids, strict=False)}
    return {name: id for name, id in zip(refs, git.resolve(refs.values()), strict=True) if id}


def _make_printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _read_commits(git: Git, tips: list[str], since_s: int) -> pl.DataFrame:
    if not tips:
        raise GitError("no branch or tag leads to a commit")
    options = ["--date-order", f"-{MOST_COMMITS}", f"--max-age={max(since_s, 0)}"]
    records = read_log(git, "%H%n%P%n%at%n%ct%n%B", options, tips, _MESSAGE_BYTES)
    batches = ([record.decode(errors="replace") for record in batch] for batch in group_into_batches(records, 5000))
    texts = pl.concat([pl.Series([], dtype=pl.String), *map(pl.Series, batches)], rechunk=True)
    return split_fields(texts, _FIELDS).with_columns(pl.col("parents", "message").str.strip_chars())


def split_fields(records: pl.Series, fields: tuple[str, ...]) -> pl.DataFrame:
    """Cut records of `git log` into a field for each line, of which the last takes the rest. Times become numbers."""
    frame = records.str.splitn("\n", len(fields)).struct.rename_fields(fields).struct.unnest()
    return frame.with_columns(
        pl.col("parents", "message").fill_null(""),
        pl.col("authored", "time").cast(pl.Int64, strict=False).fill_null(0).clip(0, LATEST_TIME_S),
    )
