"""Measuring scores against labels: false alarms beside recall, with intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from threatsift._util.arrays import Array, choose_threshold

Metrics = dict[str, Any]


def compute_wilson_interval(hits: int, total: int) -> list[float]:
    """Return the 95% Wilson interval of a share."""
    interval = stats.binomtest(hits, total).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]


def measure(labels: Array, scores: Array, threshold: float | Array = 0.5, false_alarms: float = 0.01) -> Metrics:
    """Measure scores against labels. A figure that the labels cannot give, such as recall without attacks, is None."""
    labels, alerts = labels.astype(bool), scores >= threshold
    hits, alarms = int((alerts & labels).sum()), int((alerts & ~labels).sum())
    positives, negatives = int(labels.sum()), int((~labels).sum())
    shares = {
        "accuracy": (hits + negatives - alarms, len(labels)),
        "precision": (hits, hits + alarms),
        "recall": (hits, positives),
        "specificity": (negatives - alarms, negatives),
        "false_alarms": (alarms, negatives),
    }
    metrics: Metrics = {name: part / whole if whole else None for name, (part, whole) in shares.items()}
    metrics["f1"] = 2 * hits / (hits + alarms + positives) if positives else None
    if positives and negatives:
        metrics["roc_auc"] = float(roc_auc_score(labels, scores))
        metrics["pr_auc"] = float(average_precision_score(labels, scores))
        strict = choose_threshold(scores[~labels], false_alarms)
        metrics[f"recall_at_{100 * false_alarms:g}pct_false_alarms"] = float((scores[labels] >= strict).mean())
    return {
        **metrics,
        "majority_accuracy": max(positives, negatives) / len(labels),
        "count": len(labels),
        "confusion": [[negatives - alarms, alarms], [positives - hits, hits]],
        "intervals": {name: compute_wilson_interval(*share) for name, share in shares.items() if share[1]},
    }


def average_folds(folds: Sequence[Metrics]) -> Metrics:
    """Return the means over the folds, with 95% Student intervals."""
    if len(folds) == 1:
        return folds[0]
    means: Metrics = {"intervals": {}, "folds": len(folds)}
    for name in dict.fromkeys(name for fold in folds for name in fold):
        values = [fold[name] for fold in folds if fold.get(name) is not None]
        if name in ("count", "confusion"):
            means[name] = np.sum(values, axis=0).tolist()
        elif name != "intervals":
            means[name] = float(np.mean(values)) if values else None
            if len(values) > 1:
                margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
                means["intervals"][name] = [max(0.0, means[name] - margin), min(1.0, means[name] + margin)]
    return means


def count_by_family(families: Array, labels: Array, alerts: Array) -> list[dict[str, Any]]:
    """Return the share of each family's items that alert: recall for attacks, false alarms for the benign."""
    rows = []
    for label, family in sorted(set(zip(labels.tolist(), families.tolist(), strict=True))):
        members = alerts[(families == family) & (labels == label)]
        interval = compute_wilson_interval(int(members.sum()), len(members))
        rows.append(
            {
                "family": family,
                "attack": bool(label),
                "count": len(members),
                "alerted": float(members.mean()),
                "interval": interval,
            }
        )
    return rows
