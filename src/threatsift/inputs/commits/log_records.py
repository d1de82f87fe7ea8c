"""Cutting the output of `git log` into a record for each commit."""

import secrets
from collections.abc import Iterator, Sequence

from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.objects import pieces

# The year 3000. A commit may claim any date.
LATEST_TIME_S = 32_503_680_000


def log_records(git: Git, layout: str, options: Sequence[str], revisions: Sequence[str], most: int) -> Iterator[bytes]:
    """Each is whole, or cut after `most` bytes. If git fails, the `GitError` follows the last whole one."""
    mark = secrets.token_hex(12)  # which no commit can contain
    last = b""
    with git.output(["log", f"--format={mark}{layout}", *options], revisions) as output:
        # Only the next record, or git's success, shows that a record is whole.
        for record in pieces(output, mark.encode(), most):
            if last:
                yield last
            last = record
    if last:
        yield last
