"""Logistic regression on the signs, with each weight held to its range in the table of signs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import minimize

from threatsift._util.arrays import Array, sigmoid
from threatsift.detectors.interface import Context
from threatsift.detectors.mail.evidence import gather_evidence
from threatsift.detectors.mail.signs import find_signs
from threatsift.detectors.mail.signs.table import KINDS, POINTS_TO_ALERT
from threatsift.detectors.mail.weighing import Assessment, Scale, choose_deciding, measure_strengths
from threatsift.inputs.interface import group_into_batches
from threatsift.learning.recipes.interface import Scored
from threatsift.records.mail import Mail

THRESHOLD = 0.5
# All honest mail together weighs this many times as much as all unwanted mail, as it outnumbers that in an inbox.
_HONEST_WEIGHT = 10
# The pull towards the middle of its range, which decides a weight that the data says little about.
_PULL = 0.001
_BATCH_MESSAGES = 256


@dataclass(frozen=True)
class MailExamples:
    """Labelled messages with their signs. `table` has the `label` and `source` of each."""

    # For each, the assessments of the message and of those that it encloses, before any weights.
    families: list[list[Assessment]]
    table: pl.DataFrame

    @classmethod
    def of(cls, mails: Sequence[Mail], table: pl.DataFrame) -> "MailExamples":
        """Find the signs of these messages."""
        families, scale = [], Scale(_name_weights(_list_ranges().mean(1)), THRESHOLD)
        for batch in group_into_batches(iter(mails), _BATCH_MESSAGES):
            evidences = iter(gather_evidence([inner for mail in batch for inner in mail.walk()], Context()))
            for mail in batch:
                own = [next(evidences) for _ in mail.walk()]
                families.append([Assessment.of(each, find_signs(each), scale) for each in own])
        return cls(families, table)

    def take(self, is_taken: Array) -> "MailExamples":
        """Return the examples that are marked."""
        return MailExamples([self.families[at] for at in np.flatnonzero(is_taken)], self.table.filter(is_taken))

    def score(self, scale: Scale, threshold: float = THRESHOLD) -> Scored:
        """Score each message as a scan does."""
        scores = [
            choose_deciding([Assessment.of(each.evidence, each.signs, scale) for each in family], scale).score
            for family in self.families
        ]
        kind = pl.when("label").then(pl.lit("unwanted")).otherwise(pl.lit("benign"))
        names = self.table.select(pl.format("{}, {}", "source", kind)).to_series()
        return Scored(self.table["label"].to_numpy(), np.array(scores), names.to_numpy(), threshold)


def fit_weights(examples: MailExamples) -> dict[str, float]:
    """Return the weight of each sign. Each source of a class counts alike, however many messages it has."""
    ranges = _list_ranges()
    middle = ranges.mean(1)
    scale = Scale(_name_weights(middle), THRESHOLD)
    found = [measure_strengths(choose_deciding(family, scale).signs) for family in examples.families]
    rows = np.array([[strengths.get(name, 0.0) for name in KINDS] for strengths in found])
    labels = examples.table["label"].to_numpy()
    share = 1 / pl.len().over("source", "label") / pl.col("source").n_unique().over("label")
    shares = examples.table.select(share * pl.when("label").then(1).otherwise(_HONEST_WEIGHT)).to_series().to_numpy()

    def measure_loss(weights: Array) -> tuple[float, Array]:
        log_odds = rows @ weights - POINTS_TO_ALERT
        loss = shares @ (np.logaddexp(0, log_odds) - labels * log_odds) + _PULL * np.sum((weights - middle) ** 2)
        return float(loss), rows.T @ (shares * (sigmoid(log_odds) - labels)) + 2 * _PULL * (weights - middle)

    return _name_weights(minimize(measure_loss, middle, jac=True, bounds=ranges, method="L-BFGS-B").x)


def score_left_out(examples: MailExamples) -> Scored:
    """Score each source's messages with weights that were learned from the other sources."""
    sources = examples.table["source"]
    order, parts = [], []
    for source in sources.unique().sort():
        is_test = (sources == source).to_numpy()
        order.append(np.flatnonzero(is_test))
        parts.append(examples.take(is_test).score(Scale(fit_weights(examples.take(~is_test)), THRESHOLD)))
    back = np.argsort(np.concatenate(order))
    columns = (
        np.concatenate([getattr(part, name) for part in parts])[back] for name in ("labels", "scores", "families")
    )
    labels, scores, families = columns
    return Scored(labels, scores, families, THRESHOLD)


def list_model_fields(weights: Mapping[str, float]) -> dict[str, Any]:
    """Return what `model.json` says of a model with these weights."""
    fields = {"takes": "mails", "kind": "logistic", "false_alarm_unit": "message", "features": list(weights)}
    return {**fields, "threshold": THRESHOLD, "parameters": {"weights": dict(weights)}}


def _list_ranges() -> Array:
    return np.array([kind.points for kind in KINDS.values()])


def _name_weights(weights: Array) -> dict[str, float]:
    return dict(zip(KINDS, weights.round(2).tolist(), strict=True))
