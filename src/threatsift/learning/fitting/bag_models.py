"""Linear models over bags of tokens."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import SLOTS, Bags

_FEWEST_ITEMS = 4


def build_vocabulary(
    bags: Bags, train: Array, groups: Array, fewest_groups: int
) -> tuple[dict[str, Array], Array, Any]:
    """Return the arrays that `spread_over_slots` reads, the slots in use, and all items as a sparse matrix over those.

    A token must occur in several groups of the training items: one project's or site's own says nothing of the next.
    """
    groups, shape = np.unique(groups[train], return_inverse=True)[1], (len(bags), SLOTS)
    present = sparse.csr_matrix((np.ones(len(bags.tokens), np.float32), bags.tokens["slot"], bags.starts), shape)[train]
    items = np.bincount(present.indices, minlength=SLOTS)
    in_groups = sparse.csr_matrix((np.ones(len(train)), (groups, np.arange(len(train))))) @ present
    is_shared = np.bincount(in_groups.indices, minlength=SLOTS) >= (fewest_groups if groups.max() >= 4 else 1)
    rarities = (np.log((len(train) + 1) / (items + 0.5)) * (is_shared & (items >= _FEWEST_ITEMS))).astype(np.float16)
    used = np.flatnonzero(rarities)
    matrix = sparse.csr_matrix(
        (bags.weigh_tokens(rarities.astype(np.float32)), bags.tokens["slot"], bags.starts), shape
    )
    return {"slot_steps": np.diff(used, prepend=0).astype(np.int32), "rarities": rarities[used]}, used, matrix[:, used]


def fit_linear(matrix: Any, labels: Array, weights: Array, strength: float) -> tuple[Array, Array]:
    """Fit a logistic regression, and return its coefficients and its bias."""
    model = LogisticRegression(C=strength, solver="liblinear", dual=True, tol=0.1, max_iter=2000, random_state=0)
    model.fit(matrix, labels, weights)
    return model.coef_[0], model.intercept_[0]


def measure_one_sidedness(matrix: Any, labels: Array, weights: Array) -> tuple[Array, Array]:
    """Return how far each token leans to one class (Wang and Manning, 2012), and its weight in that class."""
    ones, zeros = ((matrix > 0).astype(np.float32).T @ (weights * (labels == label)) + 2 for label in (1, 0))
    return np.abs(np.log(ones / zeros)), np.maximum(ones, zeros)
