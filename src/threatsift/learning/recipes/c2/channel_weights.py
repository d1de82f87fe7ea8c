"""Fitting the weights of `c2` from captures in which only some channel, not every one, is the malware's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import minimize

from threatsift._util.arrays import Array, sigmoid, threshold_for
from threatsift.detectors.c2.families import PROFILE
from threatsift.detectors.c2.first_signs import regrade_as_fitted
from threatsift.detectors.c2.signs import AGGRAVATING, BEHAVIOURS, EXCUSING, SIGNS, TRAITS
from threatsift.detectors.c2.weights import Weights
from threatsift.learning.recipes.c2.cases import Case
from threatsift.learning.recipes.c2.generated import generate_beacons

# Weights start here and are pulled back here, so that a sign that the data lacks still counts.
_PRIOR = {
    **dict.fromkeys(BEHAVIOURS, 6.0),
    **dict.fromkeys((*TRAITS, *AGGRAVATING), 1.0),
    **dict.fromkeys(EXCUSING, -1.5),
    **{"popular_name": -4.0, "shared_server": -5.0, "local_server": -5.0, "file_sharing": -4.0, "udp": -3.0},
    **{"known_service": -2.0, "large_provider": -0.3, "scheduled": -1.0, "long_schedule": -1.0},
    **{"slow_timer": -3.0, "bias": -5.0},
}
# Captures of one host over a few minutes say little of these, so they are held closer to where they start.
_SELDOM_SHOWN = (*BEHAVIOURS, "shared_server", "local_server", "known_service", "large_provider", "udp")
_PULL, _FIRM_PULL = 6.0, 20.0
# How closely the soft maximum over a capture's channels follows the highest.
_SHARPNESS = 4


def fit_weights(cases: Sequence[Case]) -> Weights:
    """Logistic regression on a soft maximum over each capture's channels. No weight may change its sign."""
    cases = [case for case in (*cases, *generate_beacons()) if case.listed.height and _has_something_to_teach(case)]
    bags = [np.unique(case.listed.select(*SIGNS, one=1.0).to_numpy(), axis=0) for case in cases]
    rows, sizes = np.concatenate(bags), np.array([len(bag) for bag in bags])
    starts, labels = np.cumsum(sizes) - sizes, np.array([case.capture.infected for case in cases], float)
    prior = np.array([_PRIOR[name] for name in (*SIGNS, "bias")])
    pull = np.where(np.isin([*SIGNS, "bias"], _SELDOM_SHOWN), _FIRM_PULL, _PULL)
    # A family with many captures counts for more than a rare one, but not in proportion.
    families = pl.Series([case.capture.family if case.capture.infected else None for case in cases])
    counts = families.to_frame("family").select(pl.len().over("family")).to_series().to_numpy()
    importance = np.where(labels, np.minimum(1, np.sqrt(4 / counts)), 1)

    def loss(weights: Array) -> tuple[float, Array]:
        each = _SHARPNESS * rows @ weights
        pooled = np.logaddexp.reduceat(each, starts)
        logits, away = pooled / _SHARPNESS, weights - prior
        value = importance @ np.logaddexp(0, np.where(labels, -logits, logits)) + pull * away @ away / 2
        pulls = np.repeat(importance * (sigmoid(logits) - labels), sizes) * np.exp(each - np.repeat(pooled, sizes))
        return float(value), rows.T @ pulls + pull * away

    bounds = [(0, None) if weight > 0 else (None, 0) for weight in prior]
    *weights, bias = minimize(loss, prior, jac=True, bounds=bounds).x.round(3).tolist()
    return Weights(bias, dict(zip(SIGNS, weights, strict=True)))


def _has_something_to_teach(case: Case) -> bool:
    """An infection that shows no sign at all could only raise the bias."""
    return not case.capture.infected or case.listed.select(pl.max_horizontal(*BEHAVIOURS, *TRAITS).max() >= 0.3).item()


def highest_score(channels: pl.DataFrame, weights: Weights) -> float:
    return regrade_as_fitted(channels, weights).select(weights.score().max()).item() if channels.height else 0.0


def fit(cases: Sequence[Case], false_alarms: float) -> tuple[Weights, float]:
    """The threshold lets at most this share of the benign captures alert, and is never below a half."""
    weights = fit_weights(cases)
    benign = np.array([highest_score(case.channels, weights) for case in cases if not case.capture.infected])
    return weights, max(0.5, threshold_for(benign, false_alarms)) if len(benign) else 0.5


def family_profiles(cases: Sequence[Case]) -> list[dict[str, Any]]:
    """How each named family checks in with its listed controllers."""
    beacons = [
        listed.filter(pl.col("check_ins") >= 0.5).select(*PROFILE, family=pl.lit(capture.family))
        for capture, _, listed in cases
        if capture.infected and capture.peers and listed.height and not capture.family.lower().startswith("un")
    ]
    if not beacons:
        return []
    profiles = pl.concat(beacons, how="vertical_relaxed").drop_nulls().group_by("family", "port", "protocol")
    return profiles.agg(pl.all().median().cast(pl.Float64).round(1)).sort("family", "port").to_dicts()
