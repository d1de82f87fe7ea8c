"""Ranking features, and choosing among them."""

from functools import cache

import numpy as np

from threatsift._util.arrays import Array
from threatsift.errors import UsageError
from threatsift.learning.data import splits
from threatsift.learning.estimators import Classifier


def measure_importances(rows: Array, labels: Array) -> Array:
    """Return each feature's share of the impurity that a random forest removes."""
    some = splits.sample(len(rows), 30_000)
    forest = Classifier("forest", {"n_estimators": 40, "max_depth": 14}).fit(rows[some], labels[some])
    return np.asarray(forest.model_.feature_importances_)


def select_features(rows: Array, labels: Array, method: str) -> Array:
    """Return the positions of the chosen features. `method` is how many of the best to keep, or a swarm."""
    if method in ("gwo", "abc"):
        return _select_by_swarm(rows, labels, method)
    if not method.isdecimal() or not int(method):
        raise UsageError(f"--select takes a number of features, gwo or abc, not {method!r}")
    return np.sort(np.argsort(-measure_importances(rows, labels), kind="stable")[: int(method)])


def _select_by_swarm(rows: Array, labels: Array, swarm: str) -> Array:
    """Search for the features that give a tree the least validation error, at a small price for each."""
    from threatsift.learning.swarm import INFEASIBLE, minimise

    some = splits.sample(len(rows), 4000)
    _, train, validation = splits.hold_out(labels[some], 0.4)
    rows, labels = rows[some], labels[some]

    @cache
    def compute_cost(kept: tuple[int, ...]) -> float:
        if not kept:
            return INFEASIBLE + 1
        tree = Classifier("tree", {"max_depth": 8, "min_samples_leaf": 3}).fit(rows[train][:, kept], labels[train])
        return float(1 - tree.score(rows[validation][:, kept], labels[validation]) + 0.02 * len(kept) / rows.shape[1])

    ones = np.ones(rows.shape[1])
    best, _ = minimise(
        swarm, lambda position: compute_cost(tuple(np.flatnonzero(position > 0.5))), 0 * ones, ones, effort=0.15
    )
    return np.flatnonzero(best > 0.5)
