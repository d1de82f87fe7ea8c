"""What scikit-learn's conventions ask of every classifier of two classes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from threatsift._util.arrays import Array


class BinaryClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass has `fit` and `predict_proba`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def predict(self, X: Any) -> Array:
        """Return the likelier class of each row."""
        is_second = self.predict_proba(X)[:, 1] >= 0.5
        return np.asarray(self.classes_[is_second.astype(int)])

    def _fit_classes(self, y: Array) -> Array:
        """Set `classes_`, and return the labels as 0 and 1."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
            raise ValueError(f"Only binary classification is supported. The labels hold {found}.")
        self.classes_ = classes
        return labels
