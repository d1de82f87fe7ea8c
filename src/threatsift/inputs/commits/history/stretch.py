"""The newest commits of all branches and tags, without their diffs. No range changes which they are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.history.graph import read_refs, split_fields
from threatsift.inputs.commits.log_records import read_log
from threatsift.inputs.interface import group_into_batches

MOST_COMMITS = 100_000
_MESSAGE_BYTES, _MOST_PATHS = 3000, 200
_FIELDS = ("id", "parents", "authored", "time", "author", "committer", "message")
_SECURITY_WORDS = (
    r"(?i)secur|vulnerab|\bcve-\d|ghsa-|\bxss\b|\bcsrf\b|\bssrf\b|\bxxe\b|inject|overflow|out.of.bounds"
    r"|use.after.free|double.free|traversal|saniti[sz]|denial.of.service|exploit"
)
_BOT = r"\bbot\b|dependabot|renovate|weblate|transifex|github.actions"
DEFAULT_BRANCH = re.compile(r"(?:heads|remotes/[^/]+)/(?:HEAD|main|master|trunk|develop|devel)")
_VERSION = re.compile(r"\d+[._-]\d+(?:[._-](\d+))?(.*)")
_PRERELEASE = re.compile(r"(?i)alpha|beta|rc|pre|dev|snapshot|canary|nightly|^[.-]?[abm]\d")


@dataclass(frozen=True)
class Tag:
    """A tag that names a version, and whether that is a patch release."""

    # The position of the tagged commit.
    at: int
    is_patch: bool


class Stretch:
    """The newest commits of a repository. `commits` has a row for each, in order of committer date."""

    def __init__(self, git: Git) -> None:
        self._git = git
        refs = read_refs(git)
        self.commits = (
            pl.concat(_read_frames(git, sorted(set(refs.values())))).reverse().sort("time", maintain_order=True)
        )
        self.positions = {id: at for at, id in enumerate(self.commits["id"].to_list())}
        ids = [parents.split() for parents in self.commits["parents"].to_list()]
        # A parent outside the stretch is -1.
        self.parents = [[self.positions.get(id, -1) for id in own] for own in ids]
        self.is_merge = np.array([len(own) > 1 for own in ids], np.bool_)
        tips = {name: self.positions[id] for name, id in refs.items() if id in self.positions}
        self.tags = sorted(_list_tags(tips), key=lambda tag: (tag.at, tag.is_patch))
        self.tip, self.on_default = self._find_default_branch(tips)
        edges = (at for at in np.flatnonzero(self.on_default).tolist() if -1 in self.parents[at])
        self.is_cut = bool(git.shallow_commits) or next(edges, None) is not None

    def mark(self, tip: int, marks: list[int], value: int) -> None:
        """Give this value to the commit and those of its ancestors that have none yet, which is -1."""
        waiting = [tip]
        while waiting:
            at = waiting.pop()
            if at >= 0 and marks[at] < 0:
                marks[at] = value
                waiting += self.parents[at]

    def read_paths(self, ids: list[str]) -> pl.DataFrame:
        """Return a row for each commit `id` and each `path` that it changes. Paths are hashed."""
        options = ["--no-walk=unsorted", "--name-only", "--no-renames"]
        frames = [pl.DataFrame(schema={"id": pl.String, "path": pl.UInt64})]
        for batch in group_into_batches(read_log(self._git, "%H", options, ids, 50_000), 2000):
            lines = pl.Series([record.decode(errors="replace") for record in batch]).str.strip_chars().str.split("\n")
            frame = pl.DataFrame({"id": lines.list.first(), "path": lines.list.slice(2, _MOST_PATHS)})
            frames.append(frame.explode("path").drop_nulls().with_columns(pl.col("path").hash()))
        return pl.concat(frames)

    def _find_default_branch(self, tips: dict[str, int]) -> tuple[int, Array]:
        """Return the tip and commits of the longest of HEAD and the usual names, since HEAD is often an old branch."""
        named = [at for name, at in tips.items() if name == "HEAD" or DEFAULT_BRANCH.fullmatch(name)]
        best = -1, np.zeros(len(self.parents), np.bool_)
        for tip in sorted(set(named) or set(tips.values()), reverse=True)[:8]:
            if not best[1][tip]:
                marks = [-1] * len(self.parents)
                self.mark(tip, marks, 0)
                best = max(best, (tip, np.array(marks) == 0), key=lambda each: each[1].sum())
        return best


def _read_frames(git: Git, tips: list[str]) -> Iterator[pl.DataFrame]:
    if not tips:
        raise GitError("no branch or tag leads to a commit")
    records = read_log(git, "%H%n%P%n%at%n%ct%n%an%n%cn%n%B", [f"-{MOST_COMMITS}"], tips, 2 * _MESSAGE_BYTES)
    author, committer, message = pl.col("author"), pl.col("committer"), pl.col("message")
    subject = message.str.extract(r"^\s*((?:[^\n]+\n?)*)").str.replace_all("\n", " ").str.to_lowercase()
    for batch in group_into_batches(records, 5000):
        texts = pl.Series([record[: 2 * _MESSAGE_BYTES].decode(errors="replace") for record in batch])
        yield split_fields(texts, _FIELDS).select(
            pl.col("id", "parents", "authored", "time"),
            author=author.str.to_lowercase().hash(),
            author_is_bot=author.str.to_lowercase().str.contains(_BOT),
            author_differs_from_committer=author.str.to_lowercase() != committer.str.to_lowercase(),
            committed_on_github=committer == "GitHub",
            subject=subject.str.replace_all(r"^\[[^\]]*\d[^\]]*\]\s*|(?:\s*\(#\d+\))*\s*$", "").hash(),
            is_security=message.str.head(_MESSAGE_BYTES).str.contains(_SECURITY_WORDS),
        )


def _list_tags(tips: dict[str, int]) -> Iterator[Tag]:
    for name, at in tips.items():
        version = _VERSION.search(name)
        if name.startswith("tags/") and version:
            yield Tag(at, bool((version[1] or "").strip("0")) and not _PRERELEASE.search(version[2]))
