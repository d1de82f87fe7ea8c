"""Fitting a flow model that holds its false alarms on a meter that it has not seen."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from threatsift._util.arrays import Array, choose_threshold
from threatsift.detectors._shared.rows.features import BEGAN_WITH_SYN, FLOW_FEATURES, PAYLOAD
from threatsift.learning.estimators import Classifier
from threatsift.learning.recipes._rows.cic_flows import simulate_other_cuts, simulate_single_tap
from threatsift.learning.recipes._rows.design import Design
from threatsift.learning.recipes._rows.meters import METERS, OURS
from threatsift.learning.recipes.interface import Scored

_BENIGN = pl.col("label") == 0
_PACKETS = pl.col("fwd_packets") + pl.col("bwd_packets")
_EMPTY, _ANSWERED = PAYLOAD == 0, pl.col("bwd_packets") > 0
# These look the same whoever sent them, so an attack's label on them teaches only false alarms.
_IS_UNINFORMATIVE = pl.any_horizontal(
    # A lone packet, and an empty one that the tap recorded twice.
    _PACKETS < 2,
    _EMPTY & ~_ANSWERED & (_PACKETS == 2),
    # The last packets of a connection, or those that keep it alive.
    _EMPTY & (BEGAN_WITH_SYN == 0),
    # A connection that a browser opened in advance, and closed unused some seconds later.
    _EMPTY & _ANSWERED & pl.col("duration_us").is_between(1e6, 1e7),
)
# Meters disagree on these two.
_FEATURES = tuple(name for name in FLOW_FEATURES if name not in ("began_with_syn", "idle_mean_ms"))
_MOST_BENIGN = 16_000
# Each meter's benign rows weigh this much in all, however few they are, and so outweigh its attacks.
_BENIGN_WEIGHT = 32_000
# A margin below the 2% that a default model must hold on a new meter.
_FALSE_ALARMS = 0.015
# A flow is no less suspect for a bare SYN, for sending only full packets, or for getting an empty answer.
_DIRECTIONS = {"syn_without_data": 1, "fwd_payload_min_bytes": 1, "bwd_payload_min_bytes": -1}


class AcrossMeters(Design):
    """The design of trees whose threshold is set on meters that they did not learn from.

    `directions` names further features with which the score may only rise (1) or fall (-1).
    Each split of a tree chooses among `feature_share` of the features.
    """

    is_uninformative = _IS_UNINFORMATIVE

    def __init__(
        self, names: Sequence[str] = _FEATURES, directions: Mapping[str, int] | None = None, feature_share: float = 1
    ) -> None:
        settings = {
            "n_estimators": 50,
            "max_depth": 5,
            "learning_rate": 0.3,
            "max_bin": 64,
            "colsample_bynode": feature_share,
        }
        constraints = tuple({**_DIRECTIONS, **(directions or {})}.get(name, 0) for name in names)
        trees = Classifier("xgboost", {**settings, "monotone_constraints": constraints})
        super().__init__("flow", names, trees, _FALSE_ALARMS, most_per_family=1000)

    def fit(self, flows: pl.DataFrame) -> tuple[Classifier, float, Array]:
        """Fit the trees, and find the lowest threshold that holds the false alarms on each meter that is left out."""
        scores = defaultdict(list)
        for fold in set(METERS) & set(flows["fold"].unique()):
            without = self._learn(flows.filter(pl.col("fold") != fold))[0]
            for meter, benign in flows.filter(_BENIGN, fold=fold).group_by("meter"):
                scores[meter].append(without.compute_scores(self.encode_rows(benign)))
        threshold = max(choose_threshold(np.concatenate(parts), self.false_alarms) for parts in scores.values())
        classifier, rows = self._learn(flows)
        return classifier, threshold, rows

    def leave_each_meter_out(self, flows: pl.DataFrame) -> list[dict[str, Any]]:
        """Measure on each meter with trees and a threshold from the others. Rows keep their repeats, as a user's do."""
        results, ours = [], []
        for meter in METERS:
            fitted = self.fit(flows.filter(pl.col("fold") != meter))
            results.append(self.score(fitted, flows.filter(meter=meter)).to_result(f"{meter}, left out"))
            part = self.score(fitted, flows.filter(meter=OURS, fold=meter))
            ours.append((part.labels, part.scores, part.families, np.full(len(part.labels), part.threshold)))
        labels, scores, families, thresholds = map(np.concatenate, zip(*ours, strict=True))
        pooled = Scored(labels, scores, families, thresholds)
        return [*results, pooled.to_result(f"benign captures through {OURS}, their publishers left out")]

    def simulate_meters(self, flows: pl.DataFrame) -> list[pl.DataFrame]:
        """Return copies of the flows through a single tap, through a double one, and cut in other places."""
        return [
            simulate_single_tap(flows.filter(year=2019)).filter(_PACKETS > 1),
            _simulate_double_tap(flows.filter(BEGAN_WITH_SYN == 1, pl.col("year") != 2019)),
            simulate_other_cuts(flows.filter(year=2017)),
            _simulate_teardowns(flows.filter(_BENIGN)),
        ]

    def _learn(self, flows: pl.DataFrame) -> tuple[Classifier, Array]:
        most = pl.when(_BENIGN).then(_MOST_BENIGN).otherwise(self.most_per_family)
        flows = (
            flows.sample(fraction=1, shuffle=True, seed=0)
            .filter(_BENIGN | ~self.is_uninformative)
            .filter(pl.int_range(pl.len()).over("meter", "family") < most)
            .with_columns(weight=pl.when(_BENIGN).then(_BENIGN_WEIGHT / pl.len().over("meter", "label")).otherwise(1))
        )
        flows = pl.concat([flows, *self.simulate_meters(flows)], how="vertical_relaxed")
        rows = self.encode_rows(flows)
        return clone(self.classifier).fit(rows, flows["label"].to_numpy(), flows["weight"].to_numpy()), rows


def _simulate_double_tap(flows: pl.DataFrame) -> pl.DataFrame:
    """Return the flows as from a mirror port that copies both sides of a switch, and so every packet twice."""
    return flows.with_columns(pl.col("^(fwd|bwd)_(packets|payload_bytes)$") * 2).filter(_BENIGN | ~_IS_UNINFORMATIVE)


def _simulate_teardowns(flows: pl.DataFrame) -> pl.DataFrame:
    """Make the flows of a few empty packets that older meters write after a connection's first FIN."""
    flows = flows.filter(BEGAN_WITH_SYN == 1, ~_EMPTY, _ANSWERED)
    random = np.random.default_rng(0)
    packets, replies = pl.Series(random.integers(2, 4, flows.height)), pl.Series(random.integers(0, 2, flows.height))
    duration = pl.Series(10 ** random.uniform(0, 8, flows.height))
    return flows.with_columns(
        pl.col("^.*_bytes$", "idle_mean_us", "fwd_tcp_flags") * 0,
        fwd_packets=packets - replies,
        bwd_packets=replies,
        duration_us=duration,
        gap_max_us=duration,
    )
