"""Fitting the default `patch` model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from xgboost import XGBClassifier

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.patch.ensemble import EXPERTS
from threatsift.detectors.patch.features import DENSE, Measured
from threatsift.detectors.patch.tokens import VIEWS
from threatsift.learning.fitting.bag_models import fit_linear, one_sidedness, vocabulary
from threatsift.learning.fitting.exporting import boosted_trees

_VIEW_SCALES = {"subject": 0.7, "message": 1, "phrases": 1, "added": 0.6, "removed": 0.4, "shapes": 0.6, "aside": 0.4}
_TREE_SHARE = 0.55


@dataclass(frozen=True)
class _Design:
    # The weight of the expert's own languages; it learns the rest from the others.
    own_share: float
    # 0 counts commits equally, and 1 projects.
    project_power: float
    # How far a token is scaled by how one-sided it is.
    skew_power: float
    strength: float
    tree_tokens: int
    trees: dict[str, Any]


# There are ten times as many commits in C, so that its expert can afford detail.
_DESIGNS = {
    "other": _Design(
        0.6, 0.5, 0, 0.15, 0, {"n_estimators": 250, "max_depth": 4, "learning_rate": 0.05, "min_child_weight": 30}
    ),
    "c": _Design(
        0.92, 0.15, 0.5, 1.0, 2000, {"n_estimators": 600, "max_depth": 6, "learning_rate": 0.07, "min_child_weight": 2}
    ),
}


def fit_ensemble(measured: Measured, labels: Array, projects: Array, train: Array) -> dict[str, Array]:
    """The arrays of an `Ensemble`, from the commits at the positions `train`."""
    arrays, used, matrix = vocabulary(measured.bags, train, projects, fewest_groups=2)
    matrix, projects = matrix[train], np.unique(projects[train], return_inverse=True)[1]
    for name, is_own in zip(EXPERTS, (~measured.is_c[train], measured.is_c[train]), strict=True):
        weights = _weights(labels[train], projects, is_own, _DESIGNS[name])
        expert = _fit_expert(matrix, used, measured.dense[train], labels[train], weights, _DESIGNS[name])
        arrays |= {f"{name}/{key}": value for key, value in expert.items()}
    return arrays


def _weights(labels: Array, projects: Array, is_own: Array, design: _Design) -> Array:
    """The classes count equally, and large projects less than their size."""
    weights = np.bincount(projects)[projects] ** -design.project_power
    for members, share in ((is_own, design.own_share), (~is_own, 1 - design.own_share)):
        for label in (0, 1):
            if (group := members & (labels == label)).any():
                # Capped, so that a handful of commits in another language cannot take over.
                weights[group] *= min(share * len(labels) / 2, 20 * group.sum()) / weights[group].sum()
    return np.asarray(weights)


def _fit_expert(
    matrix: Any, slots: Array, dense: Array, labels: Array, weights: Array, design: _Design
) -> dict[str, Array]:
    skew, support = one_sidedness(matrix, labels, weights)
    scales = (
        np.array([_VIEW_SCALES.get(view, 0.3) for view in VIEWS])[slots >> VIEW_BITS]
        * (1.5 * skew) ** design.skew_power
    )
    means, dense_scale = np.average(dense, 0, weights), 0.15
    inputs = sparse.hstack([matrix @ sparse.diags(scales), (dense - means) * dense_scale]).tocsr()
    coefficients, bias = fit_linear(inputs, labels, weights, design.strength)

    telling = np.argsort(-skew * np.sqrt(support), kind="stable")[: design.tree_tokens]
    # XGBoost takes what a sparse matrix leaves out as missing. Only tokens are left out, never a dense 0.
    rows = sparse.hstack([np.ones_like(dense), (matrix[:, telling] > 0).astype(np.float32)]).tocsr().sorted_indices()
    rows.data[rows.indices < len(DENSE)] = dense.ravel()
    booster = XGBClassifier(**design.trees, colsample_bytree=0.25, max_bin=32, base_score=0.5, random_state=0)
    trees = boosted_trees(booster.fit(rows, labels, sample_weight=weights), absent_from=len(DENSE))
    return {
        **trees,
        "value": trees["value"] * _TREE_SHARE,
        "tree_slots": slots[telling],
        "weights": (coefficients[: len(slots)] * scales).astype(np.float16),
        "slopes": (coefficients[-len(DENSE) :] * dense_scale).astype(np.float32),
        "means": means.astype(np.float32),
        "bias": bias,
    }
