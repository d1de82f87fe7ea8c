"""A repository's history, from one streaming `git log`. `history` adds what surrounds each commit."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from pathlib import Path

from threatsift._util.phrases import join_words
from threatsift._util.threads import run_ahead
from threatsift.errors import InputError
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.huge_diffs import MAX_DIFF_BYTES, MAX_READ_BYTES
from threatsift.inputs.commits.interface import (
    BATCH_COMMITS,
    MAX_MESSAGE_BYTES,
    CommitReader,
    estimate_bytes,
    make_commit,
)
from threatsift.inputs.commits.log_records import DIFF_OPTIONS, LATEST_TIME_S, read_log
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import group_into_batches
from threatsift.records.batches import Commit, CommitBatch
from threatsift.records.needs import Needs

_REVISION = re.compile(r"\^?[0-9a-f]{40,64}")
_UNSHALLOW = "`git fetch --unshallow` gets the rest"
_MEGABYTES_AHEAD = 16


def resolve_range(git: Git, range: str | None) -> list[str]:
    """Return a range as ids, with `^` before those to leave out. Without one, it is HEAD or else all branches."""
    if range is None:
        with suppress(GitError):  # HEAD may name a branch that does not exist
            return [git.look_up("--verify", "HEAD")]
        branches = git.look_up("--branches").split()
        if not branches:
            raise InputError("is an empty repository: it has no commits")
        return branches
    names = range.split()
    if not names or any(name.startswith("-") for name in names):
        raise InputError(f"{range!r} is not a range of commits, such as v1.2..v1.3")
    try:
        revisions = git.look_up(*names, "--").split()[:-1]
        # A file's id is a revision too, whose log would pass for an empty range.
        git.look_up(*(f"{each}^{{commit}}" for each in revisions if _REVISION.fullmatch(each)), "--")
    except GitError as error:
        advice = f"; the clone is shallow, and {_UNSHALLOW}" if git.shallow_commits else ""
        raise InputError(f"has no range {range!r} ({error}){advice}") from None
    if not revisions or not all(map(_REVISION.fullmatch, revisions)):
        raise InputError(f"has no range {range!r}")
    return revisions


def describe_edge(edge: Sequence[str]) -> str:
    """Say that a shallow clone's history ends at these commits."""
    return (
        f"the clone is shallow: nothing up to {join_words([id[:12] for id in edge[:3]])} was judged, and {_UNSHALLOW}"
    )


class Repository(CommitReader):
    """A git repository as an input, or the commits of `range` in it."""

    format = "git"

    def __init__(self, path: Path, range: str | None, counts: ReadCounts, resources: ExitStack) -> None:
        self._git = Git.open(path, resources)
        self._counts, self._range = counts, range
        self._revisions = resolve_range(self._git, range)

    def read(self, needs: Needs) -> Iterator[CommitBatch]:
        yield from self._read_with_history() if needs.commit_history else super().read(needs)
        if self._range is not None and not self._counts.records:
            self._counts.note(f"the range {self._range} holds no commits")
            yield CommitBatch([])  # a complete answer, unlike an input from which nothing could be read

    def read_commits(self) -> Iterator[Commit]:
        try:
            yield from self._read_log(self._revisions, self._counts)
        except GitError:
            yield from self._read_one_by_one(self._counts.records)

    def _read_with_history(self) -> Iterator[CommitBatch]:
        # The empty part sets git going, so that it makes diffs while the history is read.
        parts = run_ahead(
            chain([[]], group_into_batches(self.read_commits(), 1 << 20, estimate_bytes)), _MEGABYTES_AHEAD
        )
        with closing(parts):
            next(parts)
            yield from map(
                CommitBatch, group_into_batches(self._load_history()(chain.from_iterable(parts)), BATCH_COMMITS)
            )

    def _load_history(self) -> Callable[[Iterator[Commit]], Iterator[Commit]]:
        """Return the function that adds history to commits."""
        from threatsift.inputs.commits.history.peers import History

        try:
            return History(self._git, self._read_uncounted).add_to
        except GitError as error:
            self._counts.note(f"commits were judged without their history, which could not be read ({error})")
            return iter

    def _read_uncounted(self, ids: list[str]) -> Iterator[Commit]:
        """Yield as many of these commits as git gives before it meets a missing object."""
        with suppress(GitError):
            yield from self._read_log(ids, ReadCounts(), "--no-walk=unsorted")

    def _read_one_by_one(self, done: int) -> Iterator[Commit]:
        """Go on after a missing object, at which git stops, in runs that grow while they succeed."""
        with self._git.stream(["rev-list", f"--skip={done}"], self._revisions) as lines:
            ids, run = (line.decode().strip() for line in lines), 1
            waiting: list[str] = []
            while waiting := waiting or list(islice(ids, 1024)):
                before = self._counts.records
                try:
                    yield from self._read_log(waiting[:run], self._counts, "--no-walk=unsorted")
                    waiting, run = waiting[run:], min(2 * run, 1024)
                except GitError:
                    if run == 1:
                        self._counts.records += 1
                        damage = f"objects of commit {waiting[0][:12]} are missing, as in a partial or damaged clone"
                        self._counts.skip("missing objects", damage=damage)
                    waiting, run = waiting[self._counts.records - before :], 1

    def _read_log(self, revisions: Sequence[str], counts: ReadCounts, *options: str) -> Iterator[Commit]:
        most, has_met_edge = MAX_MESSAGE_BYTES + MAX_READ_BYTES + MAX_DIFF_BYTES, False
        for record in read_log(self._git, "%H %at %P%n%B%x00", (*DIFF_OPTIONS, *options), revisions, most):
            counts.records += 1
            header, _, rest = record.partition(b"\n")
            id, time_s, *parents = header.decode(errors="replace").removesuffix(" ").split(" ")
            if len(parents) > 1:
                counts.skip("merge")
            elif id in self._git.shallow_commits:
                counts.skip(f"edge of a shallow clone; {_UNSHALLOW}")
                if not has_met_edge:
                    counts.note(describe_edge([id]))
                    has_met_edge = True
            else:
                message, _, diff = rest.partition(b"\0")
                is_sane = time_s.isdecimal() and len(time_s) < 12 and int(time_s) < LATEST_TIME_S
                yield make_commit(id, message, diff.lstrip(b"\n"), int(time_s) if is_sane else None)
