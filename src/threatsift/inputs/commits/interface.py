"""What the readers of commits share."""

from abc import abstractmethod
from collections.abc import Iterator

from threatsift.inputs.commits.huge_diffs import shorten_diff
from threatsift.inputs.interface import Reader, group_into_batches
from threatsift.records.batches import Commit, CommitBatch
from threatsift.records.needs import Needs

MAX_MESSAGE_BYTES = 20_000
BATCH_COMMITS = 256


class CommitReader(Reader):
    """An input that holds commits."""

    kinds = ("commits",)

    @abstractmethod
    def read_commits(self) -> Iterator[Commit]:
        """Yield the commits, in the input's order."""

    def read(self, needs: Needs) -> Iterator[CommitBatch]:
        return map(CommitBatch, group_into_batches(self.read_commits(), BATCH_COMMITS))


def make_commit(id: str, message: bytes, diff: bytes, time_s: int | None = None) -> Commit:
    """Return a commit whose message and diff are cut to the sizes that are judged."""
    message = message[:MAX_MESSAGE_BYTES].replace(b"\r\n", b"\n").strip()
    diff, left_out = shorten_diff(diff)
    return Commit(id, message, diff, time_s, left_out)


def estimate_bytes(commit: Commit) -> int:
    """Return about how much memory a commit takes."""
    return len(commit.message) + len(commit.diff) + 500
