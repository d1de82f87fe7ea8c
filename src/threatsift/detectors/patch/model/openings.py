"""The part of a diff that the model reads. It learned from diffs that were cut as short."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.patch.locations import is_source
from threatsift.records.batches import Commit

OPENING_BYTES = 6000
WHOLE_SIZES = ("files changed", "lines added", "lines removed", "lines added for each removed")
_FILE = re.compile(rb"\n--- .*\n\+\+\+ (.*)")


def cut_opening(commit: Commit) -> Commit:
    """Cut a diff to its opening. Where a changelog or tests would fill that, the first source file is moved up."""
    diff = commit.diff
    if len(diff) <= OPENING_BYTES:
        return commit
    sources = (each.start() for each in _FILE.finditer(diff) if is_source(each[1]))
    start = next(sources, 0)
    if start > OPENING_BYTES // 2:
        diff = diff[: diff.rfind(b"\n", 0, OPENING_BYTES // 4) + 1] + diff[start + 1 : start + OPENING_BYTES + 1]
    return replace(commit, diff=diff[: diff.rfind(b"\n", 0, OPENING_BYTES) + 1 or OPENING_BYTES])


def measure_whole_sizes(commits: Sequence[Commit]) -> Array:
    """Return the `WHOLE_SIZES`, as logarithms."""
    sizes = np.log1p(
        np.array([each.whole_size or _count_changes(each.diff) for each in commits], np.float32).reshape(-1, 3)
    )
    return np.column_stack([sizes, sizes[:, 1] - sizes[:, 2]])


def _count_changes(diff: bytes) -> tuple[int, int, int]:
    """Count a diff's files, added lines and removed lines. A renamed file counts twice."""
    diff = b"\n" + diff
    headers = diff.count(b"\n+++ ")
    files = max(headers, diff.count(b"\ndiff --git ")) + diff.count(b"\nrename to ")
    return files, diff.count(b"\n+") - headers, max(0, diff.count(b"\n-") - headers)
