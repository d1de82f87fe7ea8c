"""Every kind of model for fixed-width rows, behind one scikit-learn classifier."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from threatsift._util.arrays import Array, sigmoid
from threatsift.errors import UsageError
from threatsift.learning.binary import BinaryClassifier
from threatsift.models.scaling import Scaling

NETWORK_KINDS = ("mlp", "cnn", "lstm", "transformer")
_TREE_KINDS = ("xgboost", "tree", "forest", "boosting")  # they see only the order of values anyway
_UNWEIGHTED_KINDS = ("knn", "gwo", "abc", *NETWORK_KINDS)
KINDS = ("xgboost", "logistic", "tree", "forest", "boosting", "svm", "knn", "gwo", "abc", *NETWORK_KINDS)
TITLES = {
    "logistic": "Logistic regression", "tree": "Decision tree", "forest": "Random forest", "xgboost": "XGBoost",
    "boosting": "Gradient boosting", "svm": "SVM", "knn": "k-NN", "mlp": "MLP", "cnn": "1D-CNN", "lstm": "LSTM",
    "transformer": "Transformer", "gwo": "Grey wolf", "abc": "Bee colony",
}  # fmt: skip


class Classifier(BinaryClassifier):
    """A model that fills gaps, scales, oversamples and learns, all from the rows that `fit` is given."""

    def __init__(
        self,
        kind: str = "xgboost",
        settings: dict[str, Any] | None = None,
        smote: bool = False,
        by_rank: bool = True,
        random_state: int = 0,
    ) -> None:
        self.kind = kind
        self.settings = settings
        self.smote = smote
        self.by_rank = by_rank
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Learn from these rows and labels, and return the classifier."""
        rows, y = validate_data(self, X, y, ensure_all_finite=False)
        weights = {}
        if sample_weight is not None:
            if self.smote or self.kind in _UNWEIGHTED_KINDS:
                raise ValueError(f"sample_weight cannot be used with {'smote' if self.smote else self.kind}")
            sample_weight = _check_sample_weight(sample_weight, rows)
            # A row without weight must not move the scaling either.
            counts = sample_weight != 0
            rows, y, weights = rows[counts], y[counts], {"sample_weight": sample_weight[counts]}
        labels = self._fit_classes(y)
        self.scaling_ = Scaling.fit(rows, self.by_rank and self.kind not in _TREE_KINDS)
        self.ordinary_ = np.median(self.scaling_.fill_gaps(rows[labels == 0]), axis=0)
        rows = self.scaling_.apply(rows)
        if self.kind in NETWORK_KINDS:
            self._fit_network(rows, labels)
        else:
            self.model_ = _make_estimator(self.kind, self.random_state).set_params(**self.settings or {})
            self.model_.fit(*self._oversample(rows, labels), **weights)
        return self

    def predict_proba(self, X: Array) -> Array:
        """Return the probability of each class for each row."""
        check_is_fitted(self, "model_")
        rows = self.scaling_.apply(validate_data(self, X, reset=False, ensure_all_finite=False))
        if self.kind in NETWORK_KINDS:
            from threatsift.learning.fitting.network_training import compute_logits

            scores = sigmoid(compute_logits(self.model_, rows))
        elif self.kind == "svm":
            scores = sigmoid(self.model_.decision_function(rows))
        else:
            scores = self.model_.predict_proba(rows)[:, 1].astype(np.float64)
        return np.stack([1 - scores, scores], axis=1)

    def compute_scores(self, rows: Array) -> Array:
        return self.predict_proba(rows)[:, 1]

    def _oversample(self, rows: Array, labels: Array) -> tuple[Array, Array]:
        if self.smote and (fewest := np.bincount(labels).min()) > 1:
            from imblearn.over_sampling import SMOTE

            smote = SMOTE(k_neighbors=min(5, fewest - 1), random_state=self.random_state)
            rows, labels = smote.fit_resample(rows, labels)
        self.class_counts_ = np.bincount(labels)
        return rows, labels

    def _fit_network(self, rows: Array, labels: Array) -> None:
        import torch

        from threatsift.learning.fitting.network_training import Schedule, fit_network
        from threatsift.learning.fitting.networks import NETWORKS

        settings = dict(self.settings or {})
        schedule = Schedule(
            **{field.name: settings.pop(field.name) for field in fields(Schedule) if field.name in settings}
        )
        # Held out before oversampling, so that no validation row has a synthetic twin in training.
        rows, held_rows, labels, held_labels = train_test_split(
            rows, labels, test_size=max(2, len(rows) // 10), stratify=labels, random_state=self.random_state
        )
        torch.manual_seed(self.random_state)
        self.model_ = NETWORKS[self.kind](rows.shape[1], **settings)  # type: ignore[operator]
        self.history_ = fit_network(self.model_, self._oversample(rows, labels), (held_rows, held_labels), schedule)


def check_kind(kind: str, kinds: tuple[str, ...] = KINDS) -> None:
    """Refuse a kind of model that is not among `kinds`."""
    if kind not in kinds:
        raise UsageError(f"there is no kind {kind!r} for this detector; choose from {', '.join(kinds)}")


def _make_estimator(kind: str, seed: int) -> Any:
    from sklearn import ensemble, linear_model, neighbors, svm, tree
    from xgboost import XGBClassifier

    check_kind(kind)
    if kind in ("gwo", "abc"):
        from threatsift.learning.swarm import PrototypeClassifier

        return PrototypeClassifier(kind, random_state=seed)
    return {
        "logistic": linear_model.LogisticRegression(solver="liblinear", class_weight="balanced", random_state=seed),
        "tree": tree.DecisionTreeClassifier(random_state=seed),
        "forest": ensemble.RandomForestClassifier(n_jobs=-1, random_state=seed),
        "boosting": ensemble.GradientBoostingClassifier(max_features="sqrt", random_state=seed),
        "svm": svm.SVC(),
        "knn": neighbors.KNeighborsClassifier(),
        "xgboost": XGBClassifier(n_estimators=150, learning_rate=0.15, base_score=0.5, random_state=seed),
    }[kind]
