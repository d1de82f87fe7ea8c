"""Fitting and measuring the class of flaw, on the fixes whose CWE is known."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import chi2
from sklearn.linear_model import LogisticRegression

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import spread_over_slots
from threatsift.detectors.patch.model.flaws import CLASS_OF, CLASSES, FLAWS, FlawClassifier
from threatsift.detectors.patch.model.ranker import CommitReading
from threatsift.learning.data.labelled_commits import LabelledCommits

_TOKENS, _FEWEST_FIXES, _DENSE_SCALE = 12_000, 100, 0.3


def list_classes(data: LabelledCommits) -> list[list[int]]:
    """Return, for each fix, the position in `CLASSES` of each of its CWE ids."""
    ids = data.facts["cwe"].str.extract_all(r"\d+").to_list()
    return [
        [CLASS_OF.get(id, len(FLAWS)) for id in own if is_fix] for own, is_fix in zip(ids, data.labels, strict=True)
    ]


def fit_flaws(data: LabelledCommits, matrix: Any, slots: Array, dense: Array, train: Array) -> dict[str, Array]:
    """Return the arrays of a `FlawClassifier`, or none if too few fixes have a CWE."""
    classes = np.array([min(own, default=-1) for own in list_classes(data)])
    train = train[classes[train] >= 0]
    if len(train) < _FEWEST_FIXES or len(set(classes[train])) < 3:
        return {}
    projects = np.unique(data.facts["project"].to_numpy()[train], return_inverse=True)[1]
    weights = np.bincount(projects)[projects] ** -0.3
    telling = np.argsort(-np.nan_to_num(chi2(matrix[train], classes[train])[0]), kind="stable")[:_TOKENS]
    inputs = sparse.hstack([matrix[train][:, telling], dense[train] * _DENSE_SCALE], "csr")
    model = LogisticRegression(C=1.5, tol=1e-3, max_iter=300).fit(inputs, classes[train], weights / weights.mean())
    return {
        "flaws/slots": slots[telling].astype(np.int32),
        "flaws/weights": model.coef_.T[: len(telling)].astype(np.float16),
        "flaws/slopes": model.coef_.T[len(telling) :] * _DENSE_SCALE,
        "flaws/biases": model.intercept_,
        "flaws/classes": model.classes_,
    }


def name_flaws(
    arrays: dict[str, Array], data: LabelledCommits, reading: CommitReading, vocabulary: dict[str, Array], test: Array
) -> Iterator[tuple[int, str | None]]:
    """Yield the position of each fix among `test`, and the class that it gets."""
    if arrays:
        classifier, bags = FlawClassifier(arrays), reading.measured.bags
        values = bags.weigh_tokens(spread_over_slots(vocabulary, "rarities"))
        for at in test[data.labels[test] == 1].tolist():
            yield (
                at,
                classifier.classify(
                    bags.tokens[bags.get_span(at)], values[bags.get_span(at)], reading.measured.dense[at]
                ),
            )


def measure_flaws(data: LabelledCommits, flaws: list[str | None]) -> dict[str, float]:
    """Return how often a fix is given a class, and how often any of its CWE ids is of that class."""
    known = [(flaw, own) for flaw, own in zip(flaws, list_classes(data), strict=True) if own]
    right = [CLASSES.index(flaw) in own for flaw, own in known if flaw]
    return {"given a class": len(right) / len(known), "given the right class": float(np.mean(right))} if right else {}
