"""Fitting the default `page` model."""

from typing import Any

import numpy as np
from scipy import sparse
from xgboost import XGBClassifier

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.page.model.ensemble import KINDS, LINEAR
from threatsift.detectors.page.model.features import DENSE, MeasuredPages
from threatsift.detectors.page.model.tokens import TAGS
from threatsift.detectors.page.model.topics import TOPICS
from threatsift.errors import InputError
from threatsift.learning.fitting.bag_models import build_vocabulary, fit_linear, measure_one_sidedness
from threatsift.learning.fitting.exporting import export_boosted_trees

_TREES = {"n_estimators": 150, "max_depth": 2, "learning_rate": 0.12, "colsample_bynode": 0.3, "min_child_weight": 2}
# The trees see only measures with a plain direction, and are held to it, so they cannot learn one collector's habits.
# Scripts and relative links are left out: collectors strip the former and rewrite the latter.
_SUSPECT = (
    "password fields", "card fields", "secret fields", "forms posting to a script file", "forms posting to PHP",
    "share of empty links", "hidden frames", "redirects", "hidden from search engines",
    "brand in any script", "brand's links lead elsewhere", "borrows a brand's files", "copied", "site builder",
    "marks in the title", *TOPICS,
)  # fmt: skip
_REASSURING = (
    "words", "a", "li", "distinct links", "outside sites", "social sites", "describes itself", "navigation", "footer",
    "canonical address", "form token", "search box",
)  # fmt: skip
INPUTS = (*LINEAR, *_SUSPECT, *_REASSURING)
# Trees that are given the linear scores trust them as far as they hold within a collector, which is too far.
_SHARES = np.array([(0.8, 0.1), (0.6, 0)])
# The text and the trees both count that a page is a login page, and honest ones score this much higher than the rest.
_LOGIN_SHIFT = -1.8
# Honest login pages are rare in the data, and the likeliest false alarm. Extracted text is plentiful, and less telling.
_LOGIN_WEIGHT, _TEXT_WEIGHT = 3, 0.3


def fit_ensemble(measured: MeasuredPages, labels: Array, groups: Array, train: Array) -> dict[str, Array]:
    """Fit the arrays of an `Ensemble` from the pages with content at the positions `train`."""
    train = train[[not measured.no_content[position] for position in train]]
    if min(len(set(groups[train][labels[train] == label])) for label in (0, 1)) < 4:
        raise InputError("learning needs more pages of each class that have content and differ from each other")
    arrays, slots, matrix = build_vocabulary(measured.bags, train, groups, fewest_groups=3)
    is_full, is_login = ~measured.is_text_only, measured.is_login
    weights = np.bincount(groups)[groups] ** -0.5 * np.where(is_login & (labels == 0), _LOGIN_WEIGHT, 1)
    full, text_only = (
        train[own] if np.bincount(labels[train[own]], minlength=2).min() >= 100 else train
        for own in (is_full[train], ~is_full[train])
    )

    coefficients, biases, by_kind = np.zeros(len(slots)), np.zeros(2), weights * np.where(is_full, 1, _TEXT_WEIGHT)
    for part, (columns, pages) in enumerate(((slots < TAGS << VIEW_BITS, train), (slots >= TAGS << VIEW_BITS, full))):
        if columns.any():
            coefficients[columns], biases[part] = _fit_linear(matrix[pages][:, columns], labels[pages], by_kind[pages])
    arrays |= {"weights": coefficients.astype(np.float16), "biases": biases}
    arrays |= {"shares": _SHARES, "login_shift": np.array(_LOGIN_SHIFT)}

    rows = np.zeros((len(labels), len(INPUTS)), np.float32)
    rows[:, len(LINEAR) :] = measured.dense[:, [*map(DENSE.index, INPUTS[len(LINEAR) :])]]
    directions = tuple((name in _SUSPECT) - (name in _REASSURING) for name in INPUTS)
    for kind, pages, seen in zip(KINDS, (full, text_only), (INPUTS, ("words", *TOPICS)), strict=True):
        trees = XGBClassifier(**_TREES, monotone_constraints=directions, base_score=0.5, random_state=0)
        trees.fit(
            rows[pages] * np.isin(INPUTS, seen),
            labels[pages],
            sample_weight=_balance_classes(weights[pages], labels[pages]),
        )
        arrays |= {f"{kind}/{key}": value for key, value in export_boosted_trees(trees).items()}
    return arrays


def _fit_linear(matrix: Any, labels: Array, weights: Array) -> tuple[Array, Array]:
    weights = _balance_classes(weights, labels)
    scales = measure_one_sidedness(matrix, labels, weights)[0] ** 0.5
    coefficients, bias = fit_linear(matrix @ sparse.diags(scales), labels, weights, 8)
    return coefficients * scales, bias


def _balance_classes(weights: Array, labels: Array) -> Array:
    return np.asarray(weights * (weights.sum() / 2 / np.bincount(labels, weights))[labels])
