"""Fitting the default `page` model."""

from typing import Any

import numpy as np
from scipy import sparse
from xgboost import XGBClassifier

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.page.ensemble import INPUTS, KINDS
from threatsift.detectors.page.features import DENSE, Measured
from threatsift.detectors.page.tokens import TAGS
from threatsift.detectors.page.topics import TOPICS
from threatsift.errors import InputError
from threatsift.learning.data import splits
from threatsift.learning.fitting.bag_models import fit_linear, one_sidedness, vocabulary
from threatsift.learning.fitting.exporting import boosted_trees

_TREES = {"n_estimators": 250, "max_depth": 4, "learning_rate": 0.05, "colsample_bynode": 0.6, "min_child_weight": 2}
# Held to these directions, the trees cannot learn one collector's habits.
_SUSPECT = (
    "text", "markup", "card fields", "secret fields", "forms posting to a script file", "share of empty links",
    "hidden frames", "redirects", "hidden from search engines", "brand in the title", "brand's links lead elsewhere",
    "borrows a brand's files", "password fields", *TOPICS,
)  # fmt: skip
_REASSURING = ("words", "a", "inside links", "outside sites", "describes itself")
# Honest login pages are rare in the data, and the likeliest false alarm.
_LOGIN_WEIGHT = 3


def fit_ensemble(measured: Measured, labels: Array, groups: Array, train: Array) -> dict[str, Array]:
    """The arrays of an `Ensemble`, from the pages with content at the positions `train`."""
    train = train[[not measured.no_content[position] for position in train]]
    if min(len(set(groups[train][labels[train] == label])) for label in (0, 1)) < 4:
        raise InputError("learning needs more pages of each class that have content and differ from each other")
    arrays, slots, matrix = vocabulary(measured.bags, train, groups, fewest_groups=3)
    is_full, is_login = ~measured.is_text_only, measured.dense[:, DENSE.index("password fields")] > 0
    weights = np.bincount(groups)[groups] ** -0.5 * np.where(is_login & (labels == 0), _LOGIN_WEIGHT, 1)
    full, text_only = (
        train[own] if np.bincount(labels[train[own]], minlength=2).min() >= 100 else train
        for own in (is_full[train], ~is_full[train])
    )

    # The trees learn from scores of pages that the linear models had not seen.
    inner = [train[fold.test] for fold in splits.grouped(labels[train], groups[train], 5)]
    linear, coefficients, biases = np.zeros((len(labels), 2)), np.zeros(len(slots)), np.zeros(2)
    for part, (columns, pages) in enumerate(((slots < TAGS << VIEW_BITS, train), (slots >= TAGS << VIEW_BITS, full))):
        own = matrix[:, columns]
        for held in (*inner, train[:0]):
            if len(set(labels[learned := np.setdiff1d(pages, held)])) == 2 and columns.any():
                coefficients[columns], biases[part] = _fit_linear(own[learned], labels[learned], weights[learned])
                linear[held, part] = own[held] @ coefficients[columns] + biases[part]
    arrays |= {"weights": coefficients.astype(np.float16), "biases": biases}

    rows, directions = (
        np.hstack([linear, measured.dense]),
        tuple((name in _SUSPECT) - (name in _REASSURING) for name in INPUTS),
    )
    for kind, pages, seen in zip(KINDS, (full, text_only), (INPUTS, ("text", "words", *TOPICS)), strict=True):
        trees = XGBClassifier(**_TREES, monotone_constraints=directions, base_score=0.5, random_state=0)
        trees.fit(
            rows[pages] * np.isin(INPUTS, seen), labels[pages], sample_weight=_balanced(weights[pages], labels[pages])
        )
        arrays |= {f"{kind}/{key}": value for key, value in boosted_trees(trees).items()}
    return arrays


def _fit_linear(matrix: Any, labels: Array, weights: Array) -> tuple[Array, Array]:
    weights = _balanced(weights, labels)
    scales = one_sidedness(matrix, labels, weights)[0] ** 0.5
    coefficients, bias = fit_linear(matrix @ sparse.diags(scales), labels, weights, 8)
    return coefficients * scales, bias


def _balanced(weights: Array, labels: Array) -> Array:
    return np.asarray(weights * (weights.sum() / 2 / np.bincount(labels, weights))[labels])
