"""A repository's history, from one streaming `git log`. `history` adds what surrounds each commit."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from pathlib import Path

from threatsift._util.threads import run_ahead
from threatsift.errors import InputError
from threatsift.inputs.commits.git import Git, GitError
from threatsift.inputs.commits.interface import (
    BATCH_COMMITS,
    MAX_DIFF_BYTES,
    MAX_MESSAGE_BYTES,
    CommitReader,
    bounded,
    bytes_held,
)
from threatsift.inputs.commits.log_records import LATEST_TIME_S, log_records
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import in_batches
from threatsift.records.batches import Commit, CommitBatch
from threatsift.records.needs import Needs

_REVISION = re.compile(r"\^?[0-9a-f]{40,64}")
_UNSHALLOW = "`git fetch --unshallow` gets the rest"
_MEGABYTES_AHEAD = 16


class Repository(CommitReader):
    format = "git"

    def __init__(self, path: Path, range: str | None, counts: ReadCounts, resources: ExitStack) -> None:
        self._git = Git(path, Path(resources.enter_context(tempfile.TemporaryDirectory())))
        self._counts, self._range = counts, range
        self._revisions = self._named(range) if range is not None else self._everything()

    def read(self, needs: Needs) -> Iterator[CommitBatch]:
        yield from self._with_history() if needs.commit_history else super().read(needs)
        if self._range is not None and not self._counts.records:
            self._counts.notes[f"the range {self._range} holds no commits"] = None
            yield CommitBatch([])  # a complete answer, unlike an input from which nothing could be read

    def commits(self) -> Iterator[Commit]:
        try:
            yield from self._log(self._revisions, self._counts)
        except GitError:
            yield from self._one_by_one(self._counts.records)

    def _with_history(self) -> Iterator[CommitBatch]:
        # The empty part sets git going, so that it makes diffs while the history is read.
        parts = run_ahead(chain([[]], in_batches(self.commits(), 1 << 20, bytes_held)), _MEGABYTES_AHEAD)
        with closing(parts):
            next(parts)
            yield from map(CommitBatch, in_batches(self._history()(chain.from_iterable(parts)), BATCH_COMMITS))

    def _history(self) -> Callable[[Iterator[Commit]], Iterator[Commit]]:
        from threatsift.inputs.commits.history import History

        try:
            return History(self._git, self._uncounted).around
        except GitError as error:
            self._counts.notes[f"commits were judged without their history, which could not be read ({error})"] = None
            return iter

    def _uncounted(self, ids: list[str]) -> Iterator[Commit]:
        """As many of these commits as git gives before it meets a missing object."""
        with suppress(GitError):
            yield from self._log(ids, ReadCounts(), "--no-walk=unsorted")

    def _named(self, range: str) -> list[str]:
        names = range.split()
        if not names or any(name.startswith("-") for name in names):
            raise InputError(f"{range!r} is not a range of commits, such as v1.2..v1.3")
        try:
            revisions = self._git.look_up(*names, "--").split()[:-1]
            # A file's id is a revision too, whose log would pass for an empty range.
            self._git.look_up(*(f"{each}^{{commit}}" for each in revisions if _REVISION.fullmatch(each)), "--")
        except GitError as error:
            advice = f"; the clone is shallow, and {_UNSHALLOW}" * bool(self._git.shallow_commits)
            raise InputError(f"has no range {range!r} ({error}){advice}") from None
        if not revisions or not all(map(_REVISION.fullmatch, revisions)):
            raise InputError(f"has no range {range!r}")
        return revisions

    def _everything(self) -> list[str]:
        """The history of HEAD, or of all branches where HEAD names one that does not exist."""
        try:
            return [self._git.look_up("--verify", "HEAD")]
        except GitError:
            if branches := self._git.look_up("--branches").split():
                return branches
            raise InputError("is an empty repository: it has no commits") from None

    def _one_by_one(self, done: int) -> Iterator[Commit]:
        """Git stops at a missing object. Go on after it, in runs that grow while they succeed."""
        with self._git.output(["rev-list", f"--skip={done}"], self._revisions) as lines:
            ids, run = (line.decode().strip() for line in lines), 1
            waiting: list[str] = []
            while waiting := waiting or list(islice(ids, 1024)):
                before = self._counts.records
                try:
                    yield from self._log(waiting[:run], self._counts, "--no-walk=unsorted")
                    waiting, run = waiting[run:], min(2 * run, 1024)
                except GitError:
                    if run == 1:
                        self._counts.records += 1
                        damage = f"objects of commit {waiting[0][:12]} are missing, as in a partial or damaged clone"
                        self._counts.skip("missing objects", damage=damage)
                    waiting, run = waiting[self._counts.records - before :], 1

    def _log(self, revisions: Sequence[str], counts: ReadCounts, *options: str) -> Iterator[Commit]:
        options = ("--patch", "--find-renames", "-l200", "--no-ext-diff", "--no-textconv", *options)
        most = MAX_MESSAGE_BYTES + 2 * MAX_DIFF_BYTES
        for record in log_records(self._git, "%H %at %P%n%B%x00", options, revisions, most):
            counts.records += 1
            header, _, rest = record.partition(b"\n")
            id, time_s, *parents = header.decode(errors="replace").removesuffix(" ").split(" ")
            if len(parents) > 1:
                counts.skip("merge")
            elif id in self._git.shallow_commits:
                counts.skip(f"edge of a shallow clone; {_UNSHALLOW}")
            else:
                message, _, diff = rest.partition(b"\0")
                is_sane = time_s.isdecimal() and len(time_s) < 12 and int(time_s) < LATEST_TIME_S
                yield bounded(id, message, diff.lstrip(b"\n"), int(time_s) if is_sane else None)
