"""A commit's history as features. They are shares and capped counts, which change little with a repository's age."""

from collections.abc import Sequence

import numpy as np

from threatsift._util.arrays import Array, take_signed_log
from threatsift.records.batches import Commit
from threatsift.records.commits.history import HISTORY, HISTORY_PARTS

# Each of these is taken as a share of the other column.
_SHARES = {
    "author_prior_commits": "project_prior_commits",
    "author_prior_security_commits": "author_prior_commits",
    "files_prior_changes_mean": "project_prior_commits",
    "files_prior_security_mean": "files_prior_changes_mean",
}
_CAPS = {
    "project_prior_commits": 0,
    "author_days_since_first": 365,
    "files_prior_security_max": 3,
    "same_subject_default_branch": 10,
}
_UNKNOWN = np.full(len(HISTORY), np.nan, np.float32)
# For each feature, the position of its part in `HISTORY_PARTS`.
PART_OF = np.repeat(np.arange(len(HISTORY_PARTS)), [len(names) for names in HISTORY_PARTS.values()])


def list_columns(commits: Sequence[Commit]) -> Array:
    """Return each commit's history as a row, which is NaN where it has none."""
    rows = [_UNKNOWN if commit.history is None else commit.history for commit in commits]
    return np.array(rows, np.float32).reshape(-1, len(HISTORY))


def measure_surroundings(commits: Sequence[Commit]) -> Array:
    """Return a row per commit, in the order of `HISTORY`."""
    columns = list_columns(commits)
    features = columns.copy()
    for name, whole in _SHARES.items():
        features[:, HISTORY.index(name)] *= 100 / (columns[:, HISTORY.index(whole)].clip(0) + 5)
    return take_signed_log(np.minimum(features, np.array([_CAPS.get(name, 1e9) for name in HISTORY], np.float32)))


def list_known_parts(features: Array) -> Array:
    """Return, for each row, a bit for each part of the history that is known."""
    return np.asarray(np.bitwise_or.reduce(np.isfinite(features) << PART_OF, axis=1))
