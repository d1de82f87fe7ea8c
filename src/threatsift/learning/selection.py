"""Ranking features, and choosing among them."""

import numpy as np

from threatsift.arrays import Array
from threatsift.errors import UsageError
from threatsift.learning import splits
from threatsift.learning.estimators import Classifier


def importances(rows: Array, labels: Array) -> Array:
    """Each feature's share of the impurity that a random forest removes."""
    some = splits.sample(len(rows), 30_000)
    forest = Classifier("forest", {"n_estimators": 40, "max_depth": 14}).fit(rows[some], labels[some])
    return np.asarray(forest.model_.feature_importances_)


def select_features(rows: Array, labels: Array, method: str) -> Array:
    """The positions of the chosen features; `method` is how many of the best to keep."""
    if not method.isdecimal() or not int(method):
        raise UsageError(f"--select takes a number of features, not {method!r}")
    return np.sort(np.argsort(-importances(rows, labels), kind="stable")[: int(method)])
