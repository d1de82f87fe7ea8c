"""The array type, and small numerical helpers that need only NumPy."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
# An odd number, 2^64 over the golden ratio, that spreads keys over all bits. Ids and stored files depend on it.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def sigmoid(logits: Array) -> Array:
    """Turn logits into probabilities."""
    return np.asarray(1 / (1 + np.exp(-np.clip(logits.astype(np.float64), -60, 60))))


def take_log_odds(shares: Array, margin: float = 1e-9) -> Array:
    """Turn probabilities into logits. They are kept this far from 0 and 1, whose logits are infinite."""
    shares = np.clip(shares, margin, 1 - margin)
    return np.asarray(np.log(shares / (1 - shares)))


def take_signed_log(values: Array) -> Array:
    """Compress counts and sizes, which span many orders of magnitude, by a logarithm that keeps their sign."""
    return np.asarray(np.sign(values) * np.log1p(np.abs(values)))


def measure_square_distances(rows: Array, others: Array) -> Array:
    """Return the squared distance from each of the rows to each of the others."""
    distances = np.square(rows).sum(1)[:, None] - 2 * rows @ others.T + np.square(others).sum(1)
    return np.asarray(np.maximum(distances, 0))


def choose_threshold(benign_scores: Array, false_alarms: float) -> float:
    """Return the lowest threshold at which at most this share of the scores alert."""
    ranked = np.sort(np.asarray(benign_scores, np.float64))[::-1]
    return float(np.nextafter(ranked[min(int(false_alarms * len(ranked)), len(ranked) - 1)], np.inf))
