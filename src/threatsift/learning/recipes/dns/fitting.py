"""Fitting the model of generated names."""

from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array, choose_threshold
from threatsift.detectors.dns.spelling import FEATURES, compute_features, count_runs, extract_own_labels
from threatsift.learning.estimators import Classifier
from threatsift.learning.fitting import exporting
from threatsift.names.domains import add_sites

FALSE_ALARMS, _LOOSE_FALSE_ALARMS = 0.001, 0.02
_MOST_PER_FAMILY = 1000
# A name is no less suspect for being longer or less familiar. Without that, trees learn each family's length.
_DIRECTIONS = {"cost": 1, "unseen": 1, "length": 1, "digit_runs": 1, "consonant_runs": 1, "log_count": -1}
_TREES = {
    "n_estimators": 120, "max_depth": 4, "learning_rate": 0.15, "max_bin": 64, "colsample_bytree": 0.5,
    "monotone_constraints": tuple(sum(way for part, way in _DIRECTIONS.items() if part in name) for name in FEATURES),
}  # fmt: skip


class FittedSpelling(NamedTuple):
    """The trees, the counts of letter runs that they read, and the two thresholds."""

    trees: Classifier
    counts: Array
    # The scores that few, and very few, benign names reach.
    odd_name: float
    generated_name: float

    def score(self, names: pl.DataFrame) -> Array:
        """Score the `own` label of each name."""
        return np.asarray(self.trees.predict_proba(compute_features(names["own"], self.counts))[:, 1])

    def list_parameters(self) -> dict[str, float]:
        """Return the thresholds as `model.json` holds them."""
        return {"odd_name": self.odd_name, "generated_name": self.generated_name}

    def export_files(self) -> dict[str, bytes]:
        """Return the file of weights by its name."""
        return exporting.export_weight_files(self.trees, {"run_counts": self.counts})


def keep_distinct_labels(names: pl.DataFrame) -> pl.DataFrame:
    """From `name`, `label` and `family`, make a shuffled row for each `own` label. One in both classes is benign."""
    names = names.with_columns(pl.col("name").str.strip_chars(" .").str.to_lowercase()).drop_nulls("name")
    names = add_sites(names)
    # Nobody chose a CDN's label for a customer, and Punycode hides what was chosen. The detector scores neither.
    is_chosen = (pl.col("label") | ~pl.col("is_shared")) & ~pl.col("own").str.contains("^(xn--|$)")
    names = names.with_columns(own=extract_own_labels(names["site"])).filter(is_chosen)
    distinct = names.sort("label", "family", "name").unique("own", keep="first", maintain_order=True)
    return distinct.sample(fraction=1, shuffle=True, seed=0)


def cap_families(generated: pl.DataFrame) -> pl.DataFrame:
    """Keep a limited number of each family's names, so that a few large families do not decide."""
    return generated.filter(pl.int_range(pl.len()).over("family") < _MOST_PER_FAMILY)


def fit(names: pl.DataFrame, false_alarms: float = FALSE_ALARMS) -> FittedSpelling:
    """Fit the trees. A fifth of the benign names is not learned from, and sets the thresholds."""
    benign = names.filter(~pl.col("label"))["own"]
    spare, benign = benign[: len(benign) // 5], benign[len(benign) // 5 :]
    counts, generated = count_runs(benign), cap_families(names.filter("label"))["own"]
    rows = np.concatenate([compute_features(benign, counts, are_counted=True), compute_features(generated, counts)])
    trees = Classifier("xgboost", _TREES).fit(rows, np.arange(len(rows)) >= len(benign))
    scores = trees.predict_proba(compute_features(spare, counts))[:, 1]
    loose = max(_LOOSE_FALSE_ALARMS, false_alarms)
    return FittedSpelling(trees, counts, choose_threshold(scores, loose), choose_threshold(scores, false_alarms))
