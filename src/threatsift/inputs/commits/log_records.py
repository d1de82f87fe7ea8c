"""Cutting the output of `git log` into a record for each commit."""

import secrets
from collections.abc import Iterator, Sequence

from threatsift.inputs.commits.git import Git, GitError, split_output
from threatsift.inputs.commits.huge_diffs import MAX_DIFF_BYTES

# The year 3000. A commit may claim any date.
LATEST_TIME_S = 32_503_680_000
DIFF_OPTIONS = ("--patch", "--find-renames", "-l200", "--no-ext-diff", "--no-textconv")
_MOST_PATH_BYTES = 20_000


def read_log(git: Git, layout: str, options: Sequence[str], revisions: Sequence[str], most: int) -> Iterator[bytes]:
    """Yield a record for each commit, cut after `most` bytes. If git fails, `GitError` follows the last whole one."""
    mark = secrets.token_hex(12)  # which no commit can contain
    last = b""
    with git.stream(["log", f"--format={mark}{layout}", *options], revisions) as output:
        # Only the next record, or git's success, shows that a record is whole.
        for record in split_output(output, mark.encode(), most):
            if last:
                yield last
            last = record
    if last:
        yield last


def read_diffs(git: Git, ids: Sequence[str], most: int = MAX_DIFF_BYTES) -> dict[str, bytes]:
    """Return the diff of each commit, cut after about `most` bytes. Commits with missing objects are left out."""
    return _read_each(git, ids, DIFF_OPTIONS, most)


def read_paths(git: Git, ids: Sequence[str]) -> dict[str, list[bytes]]:
    """Return the paths that each commit changes, or the first few hundred. This is much faster than its diff."""
    listings = _read_each(git, ids, ("--name-only", "--no-renames"), _MOST_PATH_BYTES)
    return {id: listing.splitlines() for id, listing in listings.items()}


def _read_each(git: Git, ids: Sequence[str], options: Sequence[str], most: int) -> dict[str, bytes]:
    """Return what git prints for each commit. Git stops at a missing object, so this goes on behind it."""
    found: dict[str, bytes] = {}
    waiting, is_retry = list(dict.fromkeys(ids)), False
    while waiting:
        run = waiting[:1] if is_retry else waiting
        try:
            for record in read_log(git, "%H", ["--no-walk=unsorted", *options], run, most):
                id, _, text = record.partition(b"\n")
                found[id.decode()] = text.lstrip(b"\n")
            waiting, is_retry = waiting[len(run) :], False
        except GitError:
            waiting = waiting[1:] if is_retry else [id for id in waiting if id not in found]
            is_retry = not is_retry
    return found
