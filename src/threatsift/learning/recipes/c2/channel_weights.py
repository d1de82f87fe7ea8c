"""Fitting the weights of `c2` from captures in which only some channel, not every one, is the malware's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import minimize

from threatsift._util.arrays import Array, choose_threshold, sigmoid
from threatsift.detectors.c2.evidence.connections import CLIENT
from threatsift.detectors.c2.families import REQUEST_SHAPE
from threatsift.detectors.c2.scoring import add_company, score_alone
from threatsift.detectors.c2.signs import AGGRAVATING, BEHAVIOURS, EXCUSING, SIGNS, TRAITS
from threatsift.detectors.c2.weights import Weights
from threatsift.learning.recipes.c2.cases import GradedCapture
from threatsift.learning.recipes.c2.generated import generate_beacons
from threatsift.tables.columns import Columns

# What long benign logs may raise, in alerts for each host and day.
ALERTS_PER_HOST_DAY = 0.05
# Weights start here and are pulled back here, so that a sign that the data lacks still counts.
_PRIOR = {
    **dict.fromkeys(BEHAVIOURS, 6.0),
    **dict.fromkeys((*TRAITS, *AGGRAVATING), 1.0),
    **dict.fromkeys(EXCUSING, -1.5),
    **{"popular_name": -4.0, "shared_server": -5.0, "local_server": -5.0, "file_sharing": -4.0, "udp": -3.0},
    **{"known_service": -2.0, "large_provider": -0.3, "scheduled": -1.6, "long_schedule": -1.0},
    **{"mail_client": -2.5, "ftp_download": -2.5, "monitor": -4.0, "lookup_timer": -3.0},
    **{"slow_timer": -3.0, "bias": -5.0},
}
# With this, a channel of 0.4 alerts beside one as strong, and one of 0.2 does not beside two as weak.
_COMPANY = 2.5
# Captures of one host over a few minutes say little of these, so they are held closer to where they start.
_SELDOM_SHOWN = (*BEHAVIOURS, "shared_server", "local_server", "known_service", "large_provider", "udp", "monitor")
_PULL, _FIRM_PULL = 6.0, 20.0
# How closely the soft maximum over a capture's channels follows the highest.
_SHARPNESS = 4


def fit(cases: Sequence[GradedCapture], false_alarms: float) -> tuple[Weights, float]:
    """Fit the weights, and choose the lowest threshold from a half upwards that benign traffic allows.

    Long logs may raise `ALERTS_PER_HOST_DAY`. Of the other captures, the share `false_alarms` may alert.
    """
    weights = fit_weights(cases)
    benign = [case for case in cases if not case.capture.infected]
    thresholds = [0.5]
    if short := [case for case in benign if not case.capture.host_days]:
        highest = np.array([score_channels(case.channels, weights).max(initial=0) for case in short])
        thresholds.append(choose_threshold(highest, false_alarms))
    if long := [case for case in benign if case.capture.host_days]:
        of_cases = (score_findings(case.channels, score_channels(case.channels, weights)) for case in long)
        scores = np.concatenate([np.zeros(1), *of_cases])
        allowed = ALERTS_PER_HOST_DAY * sum(case.capture.host_days for case in long)
        thresholds.append(choose_threshold(scores, allowed / len(scores)))
    return weights, max(thresholds)


def fit_weights(cases: Sequence[GradedCapture]) -> Weights:
    """Run a logistic regression on a soft maximum over each capture's channels. No weight may change its sign."""
    found = [(case.capture, bag) for case in (*cases, *generate_beacons()) for bag in _list_bags(case)]
    captures, bags = zip(*found, strict=True)
    rows, sizes = np.concatenate(bags), np.array([len(bag) for bag in bags])
    starts, labels = np.cumsum(sizes) - sizes, np.array([capture.infected for capture in captures], float)
    prior = np.array([_PRIOR[name] for name in (*SIGNS, "bias")])
    pull = np.where(np.isin([*SIGNS, "bias"], _SELDOM_SHOWN), _FIRM_PULL, _PULL)
    # A family with many captures counts for more than a rare one, but not in proportion.
    families = pl.Series([capture.family if capture.infected else None for capture in captures])
    counts = families.to_frame("family").select(pl.len().over("family")).to_series().to_numpy()
    importance = np.where(labels, np.minimum(1, np.sqrt(4 / counts)), 1)

    def measure_loss(weights: Array) -> tuple[float, Array]:
        each = _SHARPNESS * rows @ weights
        pooled = np.logaddexp.reduceat(each, starts)
        logits, away = pooled / _SHARPNESS, weights - prior
        value = importance @ np.logaddexp(0, np.where(labels, -logits, logits)) + pull * away @ away / 2
        pulls = np.repeat(importance * (sigmoid(logits) - labels), sizes) * np.exp(each - np.repeat(pooled, sizes))
        return float(value), rows.T @ pulls + pull * away

    bounds = [(0, None) if weight > 0 else (None, 0) for weight in prior]
    *weights, bias = minimize(measure_loss, prior, jac=True, bounds=bounds).x.round(3).tolist()
    return Weights(bias, dict(zip(SIGNS, weights, strict=True)), company=_COMPANY)


def _list_bags(case: GradedCapture) -> Iterator[Array]:
    """Yield the signs of channels that share one label: those of a capture, or of a host in a long benign log."""
    if case.channels.is_empty():
        return
    channels = case.channels.filter(case.is_listed)
    strongest = channels.select(pl.max_horizontal(*BEHAVIOURS, *TRAITS).max()).item()
    # An infection that shows no sign at all could only raise the bias.
    if channels.height and (not case.capture.infected or strongest >= 0.3):
        by_host = case.capture.host_days and not case.capture.infected
        for part in channels.partition_by(CLIENT) if by_host else [channels]:
            yield np.unique(part.select(*SIGNS, one=1.0).to_numpy(), axis=0)


def score_channels(channels: pl.DataFrame, weights: Weights) -> Array:
    """Return the score that a scan gives each graded channel."""
    if channels.is_empty():
        return np.zeros(0)
    return add_company(score_alone(Columns.from_frame(channels), weights).to_frame(), weights)["score"].to_numpy()


def score_findings(channels: pl.DataFrame, scores: Array) -> Array:
    """Return the score of each finding that scored channels make, which is one for each host and peer."""
    if channels.is_empty():
        return np.zeros(0)
    return channels.select(*CLIENT, "peer", score=scores).group_by(*CLIENT, "peer").max()["score"].to_numpy()


def list_family_profiles(cases: Sequence[GradedCapture]) -> list[dict[str, Any]]:
    """Describe the check-ins that several captures of one family share, and no capture of another."""
    beacons = [
        case.channels.filter(case.is_listed, pl.col("check_ins") >= 0.5).select(
            "port", "interval_s", request=REQUEST_SHAPE, family=pl.lit(case.capture.family), capture=number
        )
        for number, case in enumerate(cases)
        if case.capture.peers and case.channels.height and not case.capture.family.lower().startswith("un")
    ]
    if not beacons:
        return []
    rows = pl.concat(beacons, how="vertical_relaxed").filter(pl.col("request").str.contains(r"/.*\w{4}"))
    profiles = rows.group_by("request", "port").agg(
        pl.col("family").first(),
        pl.col("interval_s").median().round(1),
        is_telling=(pl.col("capture").n_unique() > 1) & (pl.col("family").str.to_lowercase().n_unique() == 1),
    )
    return profiles.filter("is_telling").drop("is_telling").sort("family", "port", "request").to_dicts()
