"""Measuring `c2` with whole families and whole benign networks held out."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from threatsift.detectors.c2.weights import Weights
from threatsift.learning.data.labelled_captures import LabelledCapture
from threatsift.learning.recipes.c2.cases import Case
from threatsift.learning.recipes.c2.channel_weights import fit, highest_score
from threatsift.learning.recipes.interface import Scored

# Names under which one family's code has gone.
_ALIASES = {"dreambot": "ursnif", "vidar": "arkei", "deloader": "zloader", "cryptoshield": "mole", "revenge": "mole"}
_FOLDS = 5


class Judged(NamedTuple):
    """A case's highest score, the highest among its listed controllers, and the threshold that they face."""

    case: Case
    score: float
    listed_score: float
    threshold: float


def group_of(capture: LabelledCapture) -> str:
    family = capture.family.lower()
    is_named = capture.infected and not family.startswith(("unknown", "mal"))
    return _ALIASES.get(family, family) if is_named else capture.network


def judged_by(weights: Weights, threshold: float, cases: Sequence[Case]) -> list[Judged]:
    return [
        Judged(case, highest_score(case.channels, weights), highest_score(case.listed, weights), threshold)
        for case in cases
    ]


def cross_validated(cases: Sequence[Case], false_alarms: float) -> list[Judged]:
    groups = sorted({group_of(case.capture) for case in cases}, key=lambda name: sha256(name.encode()).digest())
    folds = [groups.index(group_of(case.capture)) % _FOLDS for case in cases]
    judged = []
    for fold in sorted(set(folds)):
        training = [case for case, own in zip(cases, folds, strict=True) if own != fold]
        tested = [case for case, own in zip(cases, folds, strict=True) if own == fold]
        judged += judged_by(*fit(training, false_alarms), tested)
    return judged


def scored(judged: Sequence[Judged]) -> Scored:
    captures = [each.case.capture for each in judged]
    labels = np.array([capture.infected for capture in captures], bool)
    scores, listed, thresholds = np.array([each[1:] for each in judged]).T
    alerts, lists_any = scores >= thresholds, labels & np.array([bool(capture.peers) for capture in captures])
    wrong = [captures[position].path.rpartition("/")[2] for position in np.flatnonzero(alerts != labels)]
    notes = [
        f"Of the {(alerts & lists_any).sum()} infections found that list their controllers, "
        f"an alert names one in {(lists_any & (listed >= thresholds)).sum()}.",
        f"Judged wrongly: {', '.join(sorted(wrong)) or 'none'}.",
    ]
    return Scored(labels.astype(int), scores, np.array([capture.family for capture in captures]), thresholds, notes)
