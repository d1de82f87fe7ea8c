"""How a ranking of commits fares in a real history, where one in a hundred is a fix."""

import re
from collections.abc import Sequence

import numpy as np

from threatsift._util.arrays import Array
from threatsift.records.batches import Commit

_KEYWORDS = re.compile(
    rb"CVE-\d|GHSA-|secur|vulnerab|overflow|out.of.bounds|use.after.free|double.free|xss|csrf|inject|saniti|travers"
    rb"|denial|leak",
    re.I,
)


def score_keywords(commits: Sequence[Commit]) -> Array:
    """Score commits as people search for fixes today: by how often the message holds a keyword."""
    return np.array([len(_KEYWORDS.findall(commit.message)) for commit in commits], float)


def measure_top_tenth(labels: Array, scores: Array, thinnings: int = 100) -> float:
    """Thin the fixes to 1 in 100, and return their mean share in the top 10% of the ranking. Ties fall at random."""
    random, fixes, others = np.random.default_rng(0), scores[labels == 1], scores[labels == 0]
    kept, shares = min(len(fixes), max(1, round(len(others) / 99))), []
    for _ in range(thinnings):
        pool = np.concatenate([random.choice(fixes, kept, replace=False), others])
        queue = np.lexsort((random.random(len(pool)), -pool))[: round(len(pool) / 10)]
        shares.append((queue < kept).sum() / kept)
    return float(np.mean(shares))


def measure_whole_history(
    labels: Array, scores: Array, alerts: Array, weights: Array, repositories: Sequence[Array], is_counted: Array
) -> dict[str, float]:
    """Measure samples of histories, in which a commit stands for `weights` commits. Ranks are within a repository."""
    is_top = np.zeros(len(labels), np.bool_)
    for own in repositories:
        ranked = own[np.argsort(-scores[own], kind="stable")]
        is_top[ranked] = np.cumsum(weights[ranked]) - weights[ranked] / 2 <= weights[own].sum() / 10
    everything = np.concatenate(repositories)
    fixes = everything[(labels[everything] == 1) & is_counted[everything]]
    return {
        "fixes in the top tenth": float(np.average(is_top[fixes], weights=weights[fixes])),
        "fixes that alert": float(np.average(alerts[fixes], weights=weights[fixes])),
        "commits that alert": float(np.average(alerts[everything], weights=weights[everything])),
    }
