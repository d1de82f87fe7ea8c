"""Measuring `c2` with whole families and whole benign networks held out."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from threatsift.detectors.c2.weights import Weights
from threatsift.learning.data.labelled_captures import LabelledCapture
from threatsift.learning.recipes.c2.cases import GradedCapture
from threatsift.learning.recipes.c2.channel_weights import fit, score_channels, score_findings
from threatsift.learning.recipes.interface import Scored

# Names under which one family's code has gone.
_ALIASES = {"dreambot": "ursnif", "vidar": "arkei", "deloader": "zloader", "cryptoshield": "mole", "revenge": "mole"}
_FOLDS = 5


class JudgedCapture(NamedTuple):
    """A case's highest score, the highest among its listed controllers, their threshold, and its count of alerts."""

    case: GradedCapture
    score: float
    listed_score: float
    threshold: float
    alerts: int


def name_group(capture: LabelledCapture) -> str:
    """Return what is held out together: an infection's family, or else the network."""
    family = capture.family.lower().removesuffix(" stealer")
    is_named = capture.infected and not family.startswith(("unknown", "mal"))
    return _ALIASES.get(family, family) if is_named else capture.network


def judge_cases(weights: Weights, threshold: float, cases: Sequence[GradedCapture]) -> list[JudgedCapture]:
    """Score each case as a scan would."""
    judged = []
    for case in cases:
        scores = score_channels(case.channels, weights)
        listed = scores[case.is_listed.to_numpy()] if len(scores) else scores
        alerts = int((score_findings(case.channels, scores) >= threshold).sum())
        judged.append(JudgedCapture(case, scores.max(initial=0), listed.max(initial=0), threshold, alerts))
    return judged


def cross_validate(cases: Sequence[GradedCapture], false_alarms: float) -> list[JudgedCapture]:
    """Judge each case by weights and a threshold that were fitted without its group."""
    groups = sorted({name_group(case.capture) for case in cases}, key=lambda name: sha256(name.encode()).digest())
    folds = [groups.index(name_group(case.capture)) % _FOLDS for case in cases]
    judged = []
    for fold in sorted(set(folds)):
        training = [case for case, own in zip(cases, folds, strict=True) if own != fold]
        tested = [case for case, own in zip(cases, folds, strict=True) if own == fold]
        judged += judge_cases(*fit(training, false_alarms), tested)
    return judged


def summarise(judged: Sequence[JudgedCapture]) -> Scored:
    """Gather the judged cases for a report, with notes on what a rate per capture does not show."""
    captures = [each.case.capture for each in judged]
    labels = np.array([capture.infected for capture in captures], bool)
    numbers = [(each.score, each.listed_score, each.threshold, each.alerts) for each in judged]
    scores, listed, thresholds, counts = np.array(numbers).T
    alerts, lists_any = scores >= thresholds, labels & np.array([bool(capture.peers) for capture in captures])
    wrong = [_name_capture(captures[position]) for position in np.flatnonzero(alerts != labels)]
    notes = [
        f"Of the {(alerts & lists_any).sum()} infections found that list their controllers, "
        f"an alert names one in {(lists_any & (listed >= thresholds)).sum()}.",
        f"Judged wrongly: {', '.join(sorted(wrong)) or 'none'}.",
    ]
    days = np.array([capture.host_days for capture in captures]) * ~labels
    if days.any():
        false = int(counts[days > 0].sum())
        notes.insert(
            0, f"False alerts in {days.sum():.1f} benign host-days: {false}, or {false / days.sum():.3f} each."
        )
    return Scored(labels.astype(int), scores, np.array([capture.family for capture in captures]), thresholds, notes)


def _name_capture(capture: LabelledCapture) -> str:
    path = Path(capture.path)
    return path.parent.name if capture.other_paths or capture.host_days else path.name
