"""Fitting a model on rows with its selection, tuning and threshold, and measuring that whole procedure."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from threatsift._util.arrays import Array, choose_threshold
from threatsift.errors import InputError
from threatsift.learning.data import splits
from threatsift.learning.estimators import Classifier
from threatsift.learning.fitting.selection import select_features
from threatsift.learning.fitting.tuning import apply_settings, search_settings
from threatsift.learning.measuring import figures, metrics
from threatsift.learning.recipes.interface import Scored, Training
from threatsift.output.report.documents import Section


@dataclass(frozen=True)
class Fitted:
    """A classifier with the columns that it reads and its threshold."""

    classifier: Classifier
    columns: Array
    threshold: float

    def compute_scores(self, rows: Array) -> Array:
        return self.classifier.compute_scores(rows[:, self.columns])


def fit(classifier: Classifier, rows: Array, labels: Array, training: Training) -> Fitted:
    """Select, tune and fit. The threshold comes from a fifth of the rows that the model does not learn from."""
    columns = select_features(rows, labels, training.select) if training.select else np.arange(rows.shape[1])
    rows = rows[:, columns]
    _, train, held = splits.hold_out(labels, seed=training.seed)
    if training.trials:
        best = search_settings(classifier, rows[train], labels[train], training.trials).best_params
        classifier = apply_settings(classifier, best)
    classifier = clone(classifier).fit(rows[train], labels[train])
    benign = classifier.compute_scores(rows[held][labels[held] == 0])
    threshold = choose_threshold(benign, training.false_alarms or 0.01) if len(benign) else 0.5
    # Where the classes lie far apart, the rate alone would put the line right at the edge of the benign rows.
    return Fitted(classifier, columns, min(1.0, threshold if training.false_alarms else max(threshold, 0.5)))


def score_held_out(
    classifier: Classifier,
    rows: Array,
    labels: Array,
    families: Array,
    folds: Iterable[splits.Fold],
    training: Training,
) -> tuple[Scored, list[dict[str, Any]]]:
    """Fit a model for each fold. Return the scores of all test rows, and a report's line for each fold."""
    parts, lines = [], []
    for name, train, test in folds:
        if not len(test) or np.bincount(labels[train], minlength=2).min() < 5:
            training.say(f"{name}: skipped, because too little of one class is left to train on")
            continue
        training.say(f"{name}: training on {len(train):,} rows, testing on {len(test):,}")
        fitted = fit(classifier, rows[train], labels[train], training)
        scores = fitted.compute_scores(rows[test])
        parts.append((labels[test], scores, families[test], np.full(len(test), fitted.threshold)))
        measured = metrics.measure(labels[test], scores, fitted.threshold)
        lines.append(
            {
                "held out": name,
                **{key: measured.get(key) for key in ("count", "accuracy", "recall", "false_alarms", "roc_auc")},
            }
        )
    if not parts:
        raise InputError(f"the {training.split} split leaves no fold with both classes to train on")
    labels, scores, families, thresholds = map(np.concatenate, zip(*parts, strict=True))
    return Scored(labels, scores, families, thresholds), lines


def describe_training(fitted: Fitted, families: Array, text: str) -> Section:
    """Make the section of a report that shows the training data and, for a network, its curves."""
    pictures = {
        "Class counts": figures.draw_bars(
            "Examples by class", {"count": dict(Counter(families.tolist()).most_common())}
        )
    }
    if fitted.classifier.smote:
        counts = dict(zip(("benign", "attack"), fitted.classifier.class_counts_, strict=True))
        pictures["Class counts after SMOTE"] = figures.draw_bars("Training rows after SMOTE", {"count": counts})
    if hasattr(fitted.classifier, "history_"):
        pictures |= figures.draw_training_curves(fitted.classifier.kind, fitted.classifier.history_)
    return Section("Model", text, figures=pictures)
